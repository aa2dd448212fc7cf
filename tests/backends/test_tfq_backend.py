"""TFQ's limits and silent faults do not reach a user, and our objects work in its layers."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf
from backend_cases import FEATURES, L, a, assert_agree, b, c, circuits, v, w, x

import tfq_ginv as tg

tfq = pytest.importorskip("tensorflow_quantum")

NAMED = cirq.NamedQubit("n")
SHARED = cirq.rx(w).on(c)
TRAPS = {
    "idle qubit": [cirq.ry(w)(a)],
    "named qubit": [cirq.ry(w)(NAMED), cirq.CNOT(NAMED, c)],
    "refused gates": [
        cirq.ry(w).on_each(a, b),
        cirq.CSWAP(a, b, c),
        cirq.TOFFOLI(c, a, b),
        cirq.CCZ(a, b, c),
        cirq.PhasedXZGate(x_exponent=v, z_exponent=0.1, axis_phase_exponent=0.2)(c),
        cirq.PauliStringPhasor(cirq.X(a) * cirq.Y(c), exponent_neg=v),
        cirq.CircuitOperation(cirq.FrozenCircuit(cirq.H(c))),
        cirq.global_phase_operation(1j),
    ],
    "one operation under two controls": [
        cirq.X(a),
        cirq.ControlledOperation([a], SHARED),
        cirq.ControlledOperation([b], SHARED),
    ],
    "evolution": [tg.gates.PauliEvolution(["ZZ", "XI", "IY"], [w / 4, x, v / 4])(a, c)],
}


@pytest.mark.parametrize("name", TRAPS)
def test_circuits_that_tfq_refuses_or_gets_wrong(name):
    circuit = cirq.Circuit(cirq.rx(x)(a), TRAPS[name])
    readout = [cirq.Z(a), cirq.Z(c), cirq.X(c) * cirq.Z(b)]
    tolerance = 2e-3 if name == "evolution" else 2e-5
    assert_agree(lambda **k: L.PQC(circuit, readout, [x], **k), FEATURES, tolerance, backend="tfq")


def test_an_empty_circuit_does_not_give_minus_two():
    layer = L.PQC(cirq.Circuit(), [cirq.Z(a), cirq.X(a)], backend="tfq")
    np.testing.assert_allclose(layer(tfq.convert_to_tensor([cirq.Circuit()])), [[1, 0]], atol=1e-6)


def test_numbers_are_not_rounded_to_six_decimals():
    circuit = cirq.Circuit(cirq.Y(a) ** (4e-7 * x), cirq.Y(b) ** 4e-7)
    layer = L.PQC(circuit, cirq.X(a), [x], backend="tfq")
    np.testing.assert_allclose(layer(np.array([[1e6]])), [[np.sin(0.4 * np.pi)]], atol=1e-5)


@pytest.mark.parametrize("backend", ["tfq", cirq.Simulator()])
def test_a_measurement_is_not_dropped(backend):
    circuit = cirq.Circuit(cirq.H(a), cirq.measure(a), cirq.H(a))
    options = {"backend": backend, "repetitions": 1000}
    # Without the measurement both would be 1.
    assert abs(L.PQC(circuit, cirq.Z(a), **options)()) < 0.2
    purity = L.SwapTest(qubits=1, **options)(tg.datasets.to_tensor([circuit]))
    assert abs(purity - 0.5) < 0.2


def test_one_qubit_channels_run_and_wider_ones_are_refused():
    flip = cirq.Circuit(cirq.rx(x)(a), cirq.X(b))
    options = {"backend": "tfq", "repetitions": 4000}
    layer = L.PQC(flip, cirq.Z(b), [x], noise=cirq.amplitude_damp(0.3), **options)
    np.testing.assert_allclose(layer(FEATURES), -0.4, atol=0.1)
    wide = flip + cirq.depolarize(0.5, n_qubits=2)(a, b)
    with pytest.raises(ValueError, match="on one qubit"):
        L.PQC(wide, cirq.Z(b), [x], **options)(FEATURES)
    with pytest.raises(ValueError, match="repetitions"):
        L.PQC(flip, cirq.Z(b), [x], backend="tfq", noise=cirq.bit_flip(0.1))(FEATURES)


def test_it_trains_in_a_graph_and_its_shots_are_seeded():
    def trained():
        circuit = cirq.Circuit(cirq.rx(x)(a), cirq.ry(w)(a))
        layer = L.PQC(circuit, cirq.Z(a), [x], "tfq", 100, seed=1)
        model = tf.keras.Sequential([tf.keras.Input((1,)), layer])
        model.compile(tf.keras.optimizers.SGD(0.5), "mse")
        return [model.train_on_batch(FEATURES, tf.zeros((2, 1))) for _ in range(6)]

    losses = trained()
    assert losses[-1] < losses[0]
    assert losses == trained()


@pytest.mark.parametrize(
    "circuit",
    [
        tg.circuits.hardware_efficient(3, 1),
        tg.circuits.real(3, 1),
        tg.circuits.qcnn(2),
        tg.circuits.equivariant(tg.groups.Symmetric(3), 1),
        cirq.Circuit(cirq.H(a), cirq.rx(2 * w + v + 1).on(b).controlled_by(a), cirq.H(a)),
    ],
)
def test_our_circuits_have_the_right_shift_gradient_in_tfqs_layer(circuit):
    qubits = sorted(circuit.all_qubits())
    readout, data = cirq.Z(qubits[0]) + cirq.X(qubits[-1]), circuits(0, len(qubits))
    ours = L.PQC(circuit, readout, seed=0)
    symbols, values = zip(*ours.symbol_values().items(), strict=True)
    weights = tf.constant(values)
    programs = tfq.layers.AddCircuit()(
        tg.backends.to_tfq_tensor(data), append=tg.backends.to_tfq_circuit(circuit)
    )
    layer = tfq.layers.Expectation(differentiator=tfq.differentiators.ParameterShift())
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(weights)
        found = layer.call(
            programs,
            symbol_names=list(symbols),
            symbol_values=tf.stack([weights] * 2),
            operators=readout,
        )
        exact = ours(data)
    np.testing.assert_allclose(found, exact, atol=2e-4)
    np.testing.assert_allclose(
        tape.gradient(found, weights), tape.gradient(exact, ours.symbol_weights), atol=2e-3
    )


@pytest.mark.parametrize(
    "observable", [tg.observables.SubsystemPurities(), tg.observables.SwapTest([1], "hadamard")]
)
def test_our_observables_and_mixed_data_work_in_tfqs_layer(observable):
    data = circuits(1, 2, mixed=True)
    copies = tg.backends.to_tfq_tensor(data, observable.copies)
    found = sum(
        tfq.layers.Expectation().call(
            tfq.layers.AddCircuit()(copies, append=circuit), operators=sums
        )
        for circuit, sums in tg.backends.to_tfq_measurements(observable, 2)
    )
    np.testing.assert_allclose(found, L.PQC(cirq.Circuit(), observable, qubits=2)(data), atol=2e-4)


def test_what_tfqs_layers_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="not linear"):
        tg.backends.to_tfq_circuit(cirq.Circuit(cirq.rx(sympy.sin(w))(a)))
    with pytest.raises(ValueError, match="do not commute"):
        tg.backends.to_tfq_circuit(cirq.Circuit(TRAPS["evolution"]))
    with pytest.raises(ValueError, match="line and grid"):
        tg.backends.to_tfq_circuit(cirq.Circuit(TRAPS["named qubit"]))
