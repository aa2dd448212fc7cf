import functools
import json

import cirq
import numpy as np
import pytest
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv import layers
from tfq_ginv.analysis.ensembles import (
    haar_qubits,
    haar_states,
    haar_unitaries,
    product_states,
    rotate_locally,
)
from tfq_ginv.observables.permutations import distinct_terms

keras = tf.keras
RNG = np.random.default_rng(0)
Q = cirq.LineQubit.range(5)
PURE, OTHER, UNITARIES = haar_states(RNG, 2, 3), haar_states(RNG, 2, 3), haar_unitaries(RNG, 2, 3)
MIXED = np.array([cirq.testing.random_density_matrix(4, random_state=k) for k in range(3)])
START = haar_states(RNG, 4, 1)[0]
NAMELESS = json.dumps(tg.serialization.encode([None]))
READOUT = [cirq.Y(Q[0]), cirq.X(Q[1]) * cirq.Z(Q[3]) + 1]
ansatz = functools.partial(tg.circuits.hardware_efficient, depth=1)

CASES = {
    "swap": (functools.partial(layers.SwapTest, [1], "toffoli"), MIXED),
    "moment": (functools.partial(layers.Moment, 3), MIXED),
    "purities": (layers.SubsystemPurities, PURE),
    "entanglement": (functools.partial(layers.Entanglement, "concurrence", [0]), PURE),
    "bell": (layers.BellMeasurement, PURE),
    "bell_dynamics": (layers.BellDynamics, UNITARIES),
    "time_reversal": (functools.partial(layers.TimeReversal, 1, READOUT[:1]), PURE),
    "overlap": (functools.partial(layers.Overlap, [0]), [PURE, MIXED]),
    "pure_overlap": (layers.Overlap, [PURE, OTHER]),
    "learned": (functools.partial(layers.LearnedEntanglement, 3, units=2), PURE),
    "copies": (functools.partial(layers.MultiCopy, ansatz(6), READOUT, 3), PURE),
    "ancilla": (functools.partial(layers.AncillaTest, ansatz(5)), MIXED),
    "dynamics": (functools.partial(layers.Dynamics, ansatz(4), READOUT, START), UNITARIES),
}


def density(state):
    return state if state.ndim == 2 else np.outer(state, state.conj())


def cirq_expectations(layer, states):
    unitary = cirq.unitary(cirq.resolve_parameters(layer.circuit, layer.symbol_values()))
    readouts = [unitary.conj().T @ item.matrix(layer.register) @ unitary for item in layer.readout]
    return [[np.trace(density(state) @ item).real for item in readouts] for state in states]


@pytest.mark.parametrize("case", CASES)
def test_trains_saves_and_loads(case, tmp_path):
    make, data = CASES[case]
    data = tf.nest.map_structure(lambda array: array.astype(np.complex64), data)
    inputs = tf.nest.map_structure(lambda x: keras.Input(x.shape[1:], dtype="complex64"), data)
    model = keras.Model(inputs, keras.layers.Dense(1)(make()(inputs)))
    model.compile(keras.optimizers.SGD(0.1), "mse")
    before = model.get_weights()
    model.train_on_batch(data, np.full((3, 1), 2, np.float32))
    assert all((a != b).any() for a, b in zip(before, model.get_weights(), strict=True))
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(tg.load_model(tmp_path / "model.keras")(data), model(data))


@pytest.mark.parametrize("case", CASES)
def test_gradients_for_data_and_weights_match_finite_differences(case):
    make, data = CASES[case]
    layer, rng = make(dtype="float64", seed=0), np.random.default_rng(0)
    data = tf.nest.map_structure(tf.Variable, data)

    def loss():
        return tf.reduce_sum(tf.sin(layer(tf.nest.map_structure(tf.convert_to_tensor, data))))

    with tf.GradientTape() as tape:
        value = loss()
    variables = tf.nest.flatten(data) + layer.trainable_weights
    for variable, gradient in zip(variables, tape.gradient(value, variables), strict=True):
        start, direction = variable.numpy(), rng.normal(size=variable.shape)
        if np.iscomplexobj(start):
            direction = direction + 1j * rng.normal(size=variable.shape)
        if start.ndim == 3 and "dynamics" not in case:
            direction = direction + direction.conj().swapaxes(1, 2)
        losses = []
        for step in 1e-8, -1e-8, 0:
            variable.assign(start + step * direction)
            losses.append(loss().numpy())
        expected = (losses[0] - losses[1]) / 2e-8
        assert np.vdot(gradient, direction).real == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("states", [PURE, MIXED], ids=["pure", "mixed"])
@pytest.mark.parametrize(("copies", "ancillas"), [(1, 2), (2, 0), (2, 1), (3, 0)])
def test_hypothesis_classes_1_and_3_agree_with_cirq(states, copies, ancillas):
    layer = layers.MultiCopy(
        ansatz(2 * copies + ancillas), READOUT, copies, ancillas, dtype="float64"
    )
    zero = np.eye(2**ancillas)[0]
    joint = [cirq.kron(density(zero), *[density(state)] * copies) for state in states]
    np.testing.assert_allclose(layer(states), cirq_expectations(layer, joint), atol=1e-10)


def test_hypothesis_class_2_agrees_with_cirq():
    layer = layers.Dynamics(ansatz(4), READOUT, START, dtype="float64")
    joint = [np.kron(w, w) @ START for w in UNITARIES]
    np.testing.assert_allclose(layer(UNITARIES), cirq_expectations(layer, joint), atol=1e-10)


def test_each_copy_of_a_mixed_circuit_has_its_own_ancillas():
    circuits, labels = next(iter(tg.datasets.purity(2, 4, b=0.3, form="circuits").batch(4)))
    (setting,) = tg.observables.SwapTest(method="hadamard").measurement(2)
    for layer in layers.SwapTest(qubits=2), layers.AncillaTest(setting.circuit):
        np.testing.assert_allclose(layer(circuits)[:, 0], np.where(labels, 1, 0.3), atol=1e-5)


@pytest.mark.parametrize("first", [PURE, MIXED], ids=["pure", "mixed"])
@pytest.mark.parametrize("subset", [None, [1]])
def test_overlap_is_what_the_swap_test_measures_on_two_states(first, subset):
    layer = layers.Overlap(subset, "hadamard", dtype="float64")
    (setting,) = layer.observable.measurement(2)
    qubits = [*setting.measured, *Q[:4]]
    unitary = setting.circuit.unitary(qubits)[:, :16]
    operator = unitary.conj().T @ cirq.Z(qubits[0]).matrix(qubits) @ unitary
    pairs = zip(first, OTHER, strict=True)
    expected = [[np.trace(operator @ np.kron(density(a), density(b))).real] for a, b in pairs]
    np.testing.assert_allclose(layer([first, OTHER]), expected, atol=1e-10)
    np.testing.assert_allclose(layer([OTHER, first]), expected, atol=1e-10)


@pytest.mark.parametrize("copies", [2, 3])
def test_learned_entanglement_is_invariant_and_zero_only_on_product_states(copies):
    layer, rng = layers.LearnedEntanglement(copies, 3, 2, dtype="float64"), np.random.default_rng(0)
    states = haar_states(rng, 3, 4)
    rotated = rotate_locally(rng, states)
    np.testing.assert_allclose(layer(rotated), layer(states), atol=1e-12)
    assert not np.allclose(layers.BellMeasurement()(rotated), layers.BellMeasurement()(states))
    assert np.min(layer(states)) > 0.01
    np.testing.assert_allclose(layer(product_states(haar_qubits(rng, 3, 4))), 0, atol=1e-12)


def test_distinct_terms_lose_no_value():
    states = np.array([cirq.testing.random_density_matrix(4, random_state=0)])
    six = [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]
    everything = tg.observables.LocalPermutations([(a, b) for a in six for b in six][1:])
    distinct = tg.observables.LocalPermutations(distinct_terms(2, 3, 2))
    expected = np.unique(everything.value(states).round(10))
    np.testing.assert_allclose(np.sort(distinct.value(states)[0]), expected, atol=1e-9)


def test_a_measure_trains_the_circuit_before_it():
    circuit = tg.circuits.real(2, 1)
    stacked = [layers.State(circuit, seed=0), layers.Entanglement("meyer_wallach")]
    model = keras.Sequential([keras.Input((4,), dtype="complex64"), layers.Chain(stacked)])
    model.compile(keras.optimizers.Adam(0.1), "mse")
    data = tg.datasets.from_arrays([[1, 0, 0, 0]], [0.3]).repeat(150).batch(1)
    model.fit(data, shuffle=False, verbose=0)
    assert model.evaluate(data.take(1), verbose=0) < 1e-4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: layers.Entanglement("meyer_wallach")(MIXED), "is mixed"),
        (lambda: layers.Entanglement("impurity", [2])(PURE), "out of range"),
        (lambda: layers.SwapTest()(UNITARIES), "not normalised"),
        (lambda: layers.BellDynamics()(MIXED), "not unitary"),
        (lambda: layers.TimeReversal(1, cirq.Z(Q[0])), "not imaginary"),
        (lambda: layers.LearnedEntanglement()(MIXED), "is mixed"),
        (lambda: layers.LearnedEntanglement(copies=1), "Theorem 6"),
        (lambda: layers.LearnedEntanglement(copies=6)(PURE), "too many terms"),
        (lambda: layers.Overlap()(PURE), "two inputs"),
        (lambda: layers.Overlap()([PURE, PURE[:2]]), "different batch sizes"),
        (lambda: layers.MultiCopy(ansatz(5), READOUT), "2 copies"),
        (lambda: layers.MultiCopy(ansatz(6), READOUT)(PURE), "2 qubits"),
        (lambda: layers.MultiCopy(ansatz(2), READOUT, register=[cirq.q(0)] * 2), "`register`"),
        (lambda: layers.SwapTest.from_config({"arguments": NAMELESS}), "damaged"),
        (lambda: layers.AncillaTest(ansatz(5), READOUT), "only on the ancilla"),
        (lambda: layers.Dynamics(ansatz(4), READOUT, PURE[0]), "initial_state"),
        (lambda: layers.Dynamics(ansatz(4), READOUT)(MIXED), "not unitary"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
