"""Measurements and classical controls, against a sum over all branches and Cirq's own shots."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfq_ginv as tg
from tfq_ginv import layers
from tfq_ginv.compilation.deferral import deferred

Q = a, b, c = cirq.LineQubit.range(3)
w, x, m, k = sympy.symbols("w x m k")
BITS = sympy.IndexedBase("m")
START = cirq.Circuit(cirq.MatrixGate(cirq.testing.random_unitary(8, random_state=1)).on(*Q))
READOUT = [cirq.Z(a) * cirq.Y(c), cirq.X(c) + cirq.Z(b)]
X = np.array([[0.4], [-1.1]])


def mean_state(circuit, qubits=Q):
    """Follows every outcome, and asks Cirq's conditions about its records."""
    size = 1 << len(qubits)
    branches = [(np.diag(np.eye(size)[0]).astype(complex), {})]

    def spread(matrix, targets):
        order = [*targets, *(qubit for qubit in qubits if qubit not in targets)]
        full = np.kron(matrix, np.eye(size // len(matrix))).reshape((2,) * 2 * len(qubits))
        axes = [order.index(qubit) for qubit in qubits]
        return full.transpose(axes + [len(qubits) + j for j in axes]).reshape(size, size)

    for op in circuit.all_operations():
        grown = []
        for rho, records in branches:
            store = cirq.ClassicalDataDictionaryStore(
                _records=records,
                _measured_qubits={key: [Q[: len(r)] for r in rs] for key, rs in records.items()},
            )
            if isinstance(op.gate, cirq.MeasurementGate):
                for index, bits in enumerate(np.ndindex((2,) * len(op.qubits))):
                    p = spread(np.diag(np.eye(1 << len(bits))[index]), op.qubits)
                    read = tuple(int(i) ^ j for i, j in zip(bits, op.gate.full_invert_mask()))  # noqa: B905
                    key = op.gate.mkey
                    grown.append((p @ rho @ p, records | {key: [*records.get(key, []), read]}))
            elif all(condition.resolve(store) for condition in op.classical_controls):
                kraus = [
                    spread(one, op.qubits) for one in cirq.kraus(op.without_classical_controls())
                ]
                grown.append((sum(one @ rho @ one.conj().T for one in kraus), records))
            else:
                grown.append((rho, records))
        branches = grown
    return sum(rho for rho, _ in branches)


def expected(circuit, weight, feature, noise=None):
    circuit = cirq.resolve_parameters(circuit, {w: weight, x: feature})
    rho = mean_state(circuit if noise is None else circuit.with_noise(noise))
    return np.array([np.trace(cirq.PauliSum.wrap(o).matrix(Q) @ rho).real for o in READOUT])


def pqc(circuit, **options):
    layer = layers.PQC(circuit, READOUT, [x], **{"dtype": "float64", **options})
    layer.set_symbol_values({w: 0.7})
    return layer


def with_condition(*conditions):
    return START + cirq.Circuit(
        cirq.measure(a, b, key="m", invert_mask=(False, True)),
        cirq.ry(w * x)(a),
        cirq.measure(a, c, key="m"),
        cirq.H(c),
        cirq.measure(b, key="k", invert_mask=(True,)),
        cirq.rx(w + x)(c).with_classical_controls(*conditions),
    )


KEY = cirq.MeasurementKey("m")
CONDITIONS = {
    "key": ["m"],
    "earlier": [cirq.KeyCondition(KEY, 0)],
    "two": ["m", "k"],
    "mask": [cirq.BitMaskKeyCondition("m", -2, target_value=2, equal_target=True, bitmask=2)],
    "unequal": [cirq.BitMaskKeyCondition("m", target_value=1)],
    "sympy": [m > k],
    "bits": [sympy.Xor(BITS[0], BITS[1])],
    "never": [m > 7],
}
FEED = START + cirq.Circuit(
    cirq.ry(w * x)(a),
    cirq.measure(a, key="m", invert_mask=(True,)),
    cirq.CNOT(a, b) ** 0.5,
    cirq.H(a),
    cirq.rx(w + x)(c).with_classical_controls("m"),
)


@pytest.mark.parametrize("name", CONDITIONS)
def test_each_condition_before_and_after_saving(name):
    circuit = with_condition(*CONDITIONS[name])
    layer = pqc(circuit)
    twin = layers.PQC.from_config(layer.get_config())
    twin.set_weights(layer.get_weights())
    for one in (layer, twin):
        np.testing.assert_allclose(one(X[:1])[0], expected(circuit, 0.7, 0.4), atol=1e-10)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 5), st.permutations(Q), st.booleans()), max_size=7))
def test_random_circuits_give_the_mean_state(steps):
    circuit, made = START + cirq.Circuit(cirq.measure(a, key="m")), 1
    for kind, (p, q, _), flag in steps:
        condition = cirq.KeyCondition(KEY, made // 2 if flag else -1)
        circuit += [
            cirq.measure(p, key="m", invert_mask=(flag,)),
            cirq.H(p),
            cirq.ISWAP(p, q) ** 0.3,
            (cirq.CNOT(p, q) ** 0.6).with_classical_controls(condition),
            cirq.amplitude_damp(0.4)(p).with_classical_controls(condition),
            cirq.reset(p),
        ][kind]
        made += kind == 0
    rho = mean_state(circuit)
    if made < 5:
        np.testing.assert_allclose(layers.State(circuit, dtype="float64")()[0], rho, atol=1e-10)
    bits = layers.PQC(circuit, tg.observables.Probabilities(), dtype="float64")
    np.testing.assert_allclose(bits()[0], rho.diagonal().real, atol=1e-10)


def test_agrees_with_cirqs_shots_on_subcircuits_confusion_and_pauli_measurements():
    inner = cirq.FrozenCircuit(
        cirq.H(a), cirq.measure(a, key="m"), cirq.ry(1).on(b).with_classical_controls("m", "p")
    )
    confusion = {(0,): np.array([[0.9, 0.1], [0.4, 0.6]])}
    circuit = START + cirq.Circuit(
        cirq.measure_single_paulistring(-cirq.X(a) * cirq.Y(b), key="p"),
        cirq.CircuitOperation(inner, repetitions=2),
        cirq.measure(b, key="k", invert_mask=(True,), confusion_map=confusion),
        cirq.X(c).with_classical_controls("k"),
    )
    shots = cirq.Simulator(seed=0).run(circuit + cirq.measure(*Q, key="end"), repetitions=600)
    shares = np.bincount(shots.records["end"][:, 0] @ [4, 2, 1], minlength=8) / 600
    layer = layers.PQC(circuit, tg.observables.Probabilities())
    np.testing.assert_allclose(layer()[0], shares, atol=0.05)
    np.testing.assert_allclose(layers.PQC.from_config(layer.get_config())(), layer(), atol=1e-6)


def test_a_subcircuit_keeps_the_index_and_the_mask():
    circuit = with_condition(*CONDITIONS["mask"])
    nested = cirq.CircuitOperation(circuit.freeze(), measurement_key_map={"m": "k", "k": "m"})
    np.testing.assert_allclose(pqc(cirq.Circuit(nested))(X), pqc(circuit)(X), atol=1e-10)


def test_a_qubit_that_is_left_alone_needs_no_ancilla():
    line = cirq.LineQubit.range(60)
    circuit = cirq.Circuit(cirq.ry(w).on_each(line))
    for j in range(0, 60, 2):
        circuit += cirq.measure(line[j], key=f"m{j}")
        circuit += cirq.X(line[j + 1]).with_classical_controls(f"m{j}")
    assert not deferred(circuit, line[1::2])[1]
    layer = layers.PQC(circuit, [cirq.Z(line[1]), cirq.X(line[2])])
    layer.set_symbol_values({w: 0.7})
    np.testing.assert_allclose(layer()[0], [np.cos(0.7) ** 2, 0], atol=1e-6)


ROUTES = {
    "native": ({}, 1e-8),
    "shift": ({"differentiator": "parameter_shift"}, 1e-8),
    "noise": ({"noise": cirq.amplitude_damp(0.1)}, 1e-8),
    "shots": ({"repetitions": 10**6, "seed": 0}, 0.01),
    "sampler": ({"backend": cirq.Simulator(seed=0), "repetitions": 10**4}, 0.06),
    "tfq": ({"backend": "tfq"}, 1e-4),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_has_the_values_and_the_gradient(route):
    if route == "tfq":
        pytest.importorskip("tensorflow_quantum")
    options, tolerance = ROUTES[route]
    layer, noise = pqc(FEED, **options), options.get("noise")
    with tf.GradientTape() as tape:
        values = layer(X[:1])[0]
    slope = (expected(FEED, 0.70001, 0.4, noise) - expected(FEED, 0.69999, 0.4, noise)) / 2e-5
    np.testing.assert_allclose(values, expected(FEED, 0.7, 0.4, noise), atol=tolerance)
    np.testing.assert_allclose(tape.gradient(values, layer.weights)[0], slope.sum(), atol=tolerance)


def test_export_defers_too():
    job = tg.hardware.export(pqc(FEED), X[:1], progress=False)
    found = job.run(cirq.Simulator(seed=0), 10**4, progress=False)
    np.testing.assert_allclose(found[0], expected(FEED, 0.7, 0.4), atol=0.05)


def test_second_derivative_and_fisher_information():
    layer, point = pqc(FEED), tf.constant(X[:1])
    with tf.GradientTape() as outer:
        outer.watch(point)
        with tf.GradientTape() as inner:
            inner.watch(point)
            values = layer(point)
        slope = inner.gradient(values, point)
    curve = [expected(FEED, 0.7, 0.4 + step).sum() for step in (-1e-3, 0, 1e-3)]
    np.testing.assert_allclose(outer.gradient(slope, point), np.diff(curve, 2)[0] / 1e-6, atol=1e-5)
    # A measurement in the basis of Z keeps all that ry tells, and none of what rz does.
    measured = cirq.Circuit(cirq.ry(w)(a), cirq.rz(x)(a), cirq.measure(a))
    found = tg.diagnostics.fisher_information(layers.State(measured, seed=0))
    np.testing.assert_allclose(found[0], [[1, 0], [0, 0]], atol=1e-6)


def test_layers_of_a_chain_and_their_copies_have_keys_of_their_own():
    first = cirq.KeyCondition(KEY, 0)
    turn = cirq.Circuit(
        cirq.ry(w)(a), cirq.measure(a, key="m"), cirq.H(b).with_classical_controls(first)
    )
    one, two = (layers.State(turn, dtype="float64", seed=seed) for seed in (0, 1))
    states = np.array([cirq.testing.random_superposition(4, random_state=0)])
    joint = layers.MultiCopy(tg.circuits.hardware_efficient(4, 1), cirq.Z(b), dtype="float64")
    for last in (layers.SwapTest(dtype="float64"), joint):
        chain = layers.Chain([one, two, last])
        np.testing.assert_allclose(chain(states), last(two(one(states))), atol=1e-10)


def test_circuits_given_as_data_may_measure():
    teleport = cirq.Circuit(
        [cirq.ry(0.8)(a), cirq.H(b), cirq.CNOT(b, c), cirq.CNOT(a, b), cirq.H(a)],
        [cirq.measure(a, key="k"), cirq.measure(b, key="m")],
        [cirq.X(c).with_classical_controls("m"), cirq.Z(c).with_classical_controls("k")],
    )
    data, readout = tg.datasets.to_tensor([teleport], [c]), [cirq.Z(c), cirq.X(c)]
    for options in ({}, {"backend": cirq.Simulator(seed=0), "repetitions": 10**4}):
        found = layers.PQC(cirq.Circuit(), readout, **options)(data)
        np.testing.assert_allclose(found[0], [np.cos(0.8), np.sin(0.8)], atol=0.03)
    layer = layers.PQC(cirq.Circuit(), READOUT, [x], data_symbols=[w, x], dtype="float64")
    layer.set_symbol_values({w: 0.7})
    found = layer([tg.datasets.to_tensor([FEED]), X[:1]])
    np.testing.assert_allclose(found[0], expected(FEED, 0.7, 0.4), atol=1e-10)
    with pytest.raises(ValueError, match="ends in a measurement"):
        layer([tg.datasets.to_tensor([START + cirq.measure(a)]), X[:1]])


def loop():
    body = cirq.FrozenCircuit(cirq.H(a), cirq.measure(a, key="m"))
    return cirq.CircuitOperation(
        body, use_repetition_ids=False, repeat_until=cirq.KeyCondition(KEY)
    )


BAD = {
    "made 0 measurements with the key 'm'": [cirq.X(a).with_classical_controls("m")],
    "made 1 measurements": [
        cirq.measure(a, key="m"),
        cirq.X(b).with_classical_controls(cirq.KeyCondition(KEY, 1)),
    ],
    "repeat_until": [loop()],
    "bits that one gate depends on": [
        cirq.measure(*cirq.LineQubit.range(3, 43), key="m"),
        cirq.X(b).with_classical_controls("m"),
    ],
    "ends in a measurement": [cirq.H(c), cirq.measure(c)],
}


@pytest.mark.parametrize("cause", BAD)
def test_refusals_name_their_cause(cause):
    with pytest.raises(ValueError, match=cause):
        layers.PQC(cirq.Circuit(BAD[cause]), READOUT)


def test_what_needs_a_pure_state_or_a_unitary_is_refused():
    with pytest.raises(ValueError, match="holds a measurement"):
        layers.PQC(FEED, tg.observables.Entanglement("meyer_wallach"))
    with pytest.raises(ValueError, match="unitaries cannot make"):
        layers.Unitary(FEED)
