"""PQC, State and Chain against Cirq, alone and inside Keras models."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg

keras = tf.keras
Q = cirq.GridQubit.rect(1, 3)
A, B, X, Y = sympy.symbols("a b x y")
ENCODE = cirq.Circuit(cirq.ry(A + B * X).on(Q[0]), cirq.rx(Y).on(Q[1]), cirq.H(Q[2]), cirq.S(Q[2]))
ANSATZ = cirq.Circuit(
    cirq.CNOT(Q[0], Q[2]) ** A, cirq.rx(B).on(Q[1]), cirq.FSimGate(A, 0.3)(*Q[1:])
)
READOUT = [cirq.Z(Q[0]) * cirq.X(Q[2]), cirq.Y(Q[1]) + 0.5 * cirq.Y(Q[2])]
RNG = np.random.default_rng(0)
FEATURES = RNG.uniform(-1, 1, (6, 2))
STATES = np.array([cirq.testing.random_superposition(8, random_state=k) for k in range(6)])
DENSITIES = np.array([cirq.testing.random_density_matrix(8, random_state=k) for k in range(6)])


def expectations(circuit, values, state=None):
    unitary = cirq.resolve_parameters(circuit, values).unitary(Q)
    state = np.eye(8)[0] if state is None else state
    rho = np.outer(state, state.conj()) if state.ndim == 1 else state
    rho = unitary @ rho @ unitary.conj().T
    return [np.trace(cirq.PauliSum.wrap(o).matrix(Q) @ rho).real for o in READOUT]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("data", [None, STATES, DENSITIES], ids=["zero", "pure", "mixed"])
def test_pqc_matches_cirq(data, dtype, tolerance):
    layer = tg.layers.PQC(ENCODE + ANSATZ, READOUT, features=[Y, X], dtype=dtype, seed=1)
    outputs = layer(FEATURES if data is None else [data, FEATURES])
    expected = [
        expectations(ENCODE + ANSATZ, {Y: y, X: x, **layer.symbol_values()}, state)
        for (y, x), state in zip(FEATURES, [None] * 6 if data is None else data, strict=True)
    ]
    assert outputs.dtype == dtype
    np.testing.assert_allclose(outputs, expected, atol=tolerance)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("readouts", [1, 2])
def test_gradients_pass_through_classical_and_quantum_layers(compiled, readouts):
    options = {"dtype": "float64", "seed": 2}
    layers = [
        keras.layers.Dense(2, dtype="float64"),
        tg.layers.State(ENCODE, [X, Y], **options),
        tg.layers.PQC(ANSATZ, [*READOUT, tg.observables.SwapTest([2])], **options),
        keras.layers.Dense(2, "tanh", dtype="float64"),
        tg.layers.PQC(ENCODE, READOUT[-readouts:], [X, Y], **options),
    ]
    model = keras.Sequential([keras.Input((2,), dtype="float64"), *layers])

    def loss_and_gradients():
        with tf.GradientTape() as tape:
            outputs = tf.constant(FEATURES)
            for layer in layers:
                outputs = layer(outputs)
            loss = tf.reduce_sum(outputs**3)
        return loss, tape.gradient(loss, model.trainable_weights)

    step = tf.function(loss_and_gradients) if compiled else loss_and_gradients
    start = model.get_weights()
    ways = [np.random.default_rng(1).normal(size=weight.shape) for weight in start]
    slope = sum(np.vdot(g, way) for g, way in zip(step()[1], ways, strict=True))
    losses = []
    for shift in (1e-6, -1e-6):
        model.set_weights([w + shift * way for w, way in zip(start, ways, strict=True)])
        losses.append(step()[0])
    assert abs(slope) > 1e-3
    assert slope == pytest.approx(float(losses[0] - losses[1]) / 2e-6, abs=1e-7)


def test_chain_equals_stacking_and_keeps_equal_names_apart():
    elsewhere = dict(zip(Q, map(cirq.NamedQubit, "pqr"), strict=True))
    encode = tg.layers.State(ENCODE, [X, Y], seed=0, name="encode")
    repeated = tg.layers.State(ANSATZ.transform_qubits(elsewhere), seed=1, name="repeated")
    measure = tg.layers.PQC(cirq.Circuit(cirq.I.on_each(Q)), READOUT, qubits=Q)
    chain = tg.layers.Chain([encode, repeated, repeated, measure])
    chain.set_symbol_values({"repeated/a": 0.25})
    assert repeated.symbol_values()[A] == 0.25 != encode.symbol_values()[A]
    with tf.GradientTape(persistent=True) as tape:
        joined, stacked = chain(FEATURES), measure(repeated(repeated(encode(FEATURES))))
    np.testing.assert_allclose(joined, stacked, atol=1e-5)
    assert len(chain.trainable_weights) == 2
    gradients = [tape.gradient(outputs, chain.trainable_weights) for outputs in (joined, stacked)]
    for ours, theirs in zip(*gradients, strict=True):
        np.testing.assert_allclose(tf.convert_to_tensor(ours), theirs, atol=1e-4)


def test_weights_bind_by_name():
    names = ["w10", "w2", "b"]
    circuit = cirq.Circuit(cirq.rx(sympy.Symbol(n)).on(q) for n, q in zip(names, Q, strict=True))
    layer = tg.layers.PQC(circuit, [cirq.Z(q) for q in Q])
    layer.set_symbol_values({"w2": 0.2, sympy.Symbol("w10"): 1.0, "b": 3.0})
    np.testing.assert_allclose(layer(np.eye(1, 8, dtype=complex)), np.cos([[1, 0.2, 3]]), atol=1e-6)
    with pytest.raises(ValueError, match="Unknown symbol 'c'"):
        layer.set_symbol_values({"b": 0.0, "c": 1.0})
    assert layer.symbol_values()[B] == 3.0


def test_circuits_as_data():
    circuits = [cirq.resolve_parameters(ENCODE, {A: 0, B: 1, X: x, Y: y}) for x, y in FEATURES]
    circuits += [cirq.Circuit(), cirq.Circuit(cirq.X(Q[1]))]
    layer = tg.layers.PQC(ANSATZ, READOUT)
    expected = [expectations(circuit + ANSATZ, layer.symbol_values()) for circuit in circuits]
    model = keras.Sequential([keras.Input((), dtype="string"), layer])
    data = tf.data.Dataset.from_tensor_slices(tg.datasets.to_tensor(circuits)).batch(3)
    np.testing.assert_allclose(model.predict(data, verbose=0), expected, atol=1e-5)


def test_ancillas_and_channels_give_mixed_states():
    ancilla = cirq.NamedQubit("ancilla")
    circuits = [
        cirq.Circuit(cirq.H(ancilla), cirq.CNOT(ancilla, Q[0])),
        cirq.Circuit(cirq.bit_flip(0.25).on(Q[0])),
        cirq.Circuit(cirq.X(Q[0])),
    ]
    tensor, idle = tg.datasets.to_tensor(circuits, Q[:1]), cirq.Circuit(cirq.I(Q[0]))
    np.testing.assert_allclose(
        tg.layers.PQC(idle, cirq.Z(Q[0]))(tensor), [[0], [0.5], [-1]], atol=1e-6
    )
    expected = [np.diag([p, 1 - p]) for p in (0.5, 0.75, 0)]
    np.testing.assert_allclose(tg.layers.State(idle, mixed=True)(tensor), expected, atol=1e-6)
    with pytest.raises(ValueError, match="mixed=True"):
        tg.layers.State(idle)(tensor)


def test_empty_batch():
    layer = tg.layers.PQC(ANSATZ, READOUT)
    with tf.GradientTape() as tape:
        outputs = layer(STATES[:0])
    assert outputs.shape == (0, 2)
    assert not np.any(tape.gradient(outputs, layer.trainable_weights))


def test_a_missing_derivative_is_an_error_only_when_asked_for():
    layer = tg.layers.PQC(cirq.Circuit(cirq.rx(A * sympy.floor(X)).on(Q[0])), cirq.Z(Q[0]), [X])
    layer.set_symbol_values({A: 0.5})
    x = tf.constant([[2.5]])
    with tf.GradientTape() as tape:
        outputs = layer(x)
    np.testing.assert_allclose(tape.gradient(outputs, layer.weights), [[-2 * np.sin(1)]], 1e-5)
    with tf.GradientTape() as tape:
        tape.watch(x)
        outputs = layer(x)
    with pytest.raises(tf.errors.OpError, match=r"floor\(x\) has no derivative in x"):
        tape.gradient(outputs, x)


def pqc(circuit=ANSATZ, readout=READOUT, **options):
    return tg.layers.PQC(cirq.Circuit(circuit), readout, **options)


NEGATIVE = np.diag([1.5, -0.5, 0, 0, 0, 0, 0, 0j])[None]
BAD_INPUT = {
    r"shape \[batch, 2\^n\]": lambda: pqc()(STATES[:, :7]),
    "2 qubits, but the layer is on 3": lambda: pqc()(STATES[:, :4]),
    r"shape \[batch, 2\]": lambda: pqc(ENCODE, features=[X, Y])(FEATURES[:, :1]),
    "State 0 .* not normalised": lambda: pqc()(2 * STATES),
    "State 0 .* NaN": lambda: pqc()(STATES * np.nan),
    "not Hermitian": lambda: pqc()(DENSITIES + np.eye(8, k=1)),
    "negative eigenvalue": lambda: pqc()(NEGATIVE),
    "NaN or infinity, for the symbol y": lambda: pqc(ENCODE, features=[X, Y])(
        FEATURES * [1, np.nan]
    ),
    "real numbers": lambda: pqc(ENCODE, features=[X, Y])(FEATURES * 1j),
    "batch sizes": lambda: pqc(ENCODE, features=[X, Y])([STATES[:2], FEATURES]),
    r"acos\(x\) .* at x = 2": lambda: pqc(cirq.rx(sympy.acos(X))(Q[0]), features=X)(
        np.array([[2]])
    ),
    "ends in a measurement": lambda: pqc(cirq.measure(Q[1])),
    "readout is not Hermitian": lambda: pqc(readout=cirq.X(Q[0]) * cirq.Y(Q[0])),
    "must be a Pauli": lambda: pqc(readout=cirq.H(Q[0])),
    "`readout` is empty": lambda: pqc(readout=[]),
    r"Unknown symbols \['x'\]": lambda: pqc(features=[X]),
    "50 qubits.*memory": lambda: tg.layers.State(
        cirq.Circuit(cirq.rx(X).on_each(cirq.GridQubit.rect(1, 50))), [X]
    )(FEATURES[:, :1]),
    "qubits=": lambda: pqc()(tg.datasets.to_tensor([cirq.Circuit(cirq.X(cirq.q(7)))])),
    r"unknown symbols \['a', 'b'\]": lambda: pqc()(tg.datasets.to_tensor([ANSATZ])),
    "must end the Chain": lambda: tg.layers.Chain([pqc(), pqc()]),
    "quantum layers": lambda: tg.layers.Chain([keras.layers.Dense(1)]),
    "is on 1 qubits, not 3": lambda: tg.layers.Chain(
        [tg.layers.State(ANSATZ), pqc(cirq.X(Q[0]), cirq.Z(Q[0]))]
    ),
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_names_its_cause(cause):
    with pytest.raises((ValueError, TypeError, MemoryError), match=cause):
        BAD_INPUT[cause]()
