"""Gates and angles that Cirq's or sympy's own protocols get wrong."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.compilation.decomposition import Decomposer, is_small
from tfq_ginv.compilation.operations import resolve_parameters
from tfq_ginv.compilation.synthesis import matrix_gates

a, b = cirq.LineQubit.range(2)
w, x = sympy.symbols("w x")


def value_and_slope(layer, at):
    inputs = tf.constant([[at]])
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = layer(inputs)
    return output.numpy().item(), tape.gradient(output, inputs).numpy().item()


@pytest.mark.parametrize("differentiator", [None, "parameter_shift"])
@pytest.mark.parametrize(
    ("angle", "at", "slope"),
    [
        (x**2.0, 0.0, 0.0),
        (x**1.5, 0.0, 0.0),
        (x**2.0, -0.5, -1.0),
        (2.0**x, 0.0, np.log(2)),
        (sympy.sinc(x), 0.0, 0.0),
        (sympy.sinc(x), -1.0, np.sin(1) - np.cos(1)),
    ],
)
def test_slopes_of_angles(angle, at, slope, differentiator):
    circuit = cirq.Circuit(cirq.ry(angle + x)(a))
    layer = tg.layers.PQC(circuit, cirq.X(a), [x], differentiator=differentiator)
    turn = float(angle.subs(x, at)) + at
    expected = np.sin(turn), np.cos(turn) * (slope + 1)
    np.testing.assert_allclose(value_and_slope(layer, at), expected, atol=1e-5)


def test_a_noisy_simulator_gives_what_cirq_gives():
    simulator = cirq.DensityMatrixSimulator(noise=cirq.depolarize(0.05), seed=0)
    circuit = cirq.Circuit(cirq.X(a), cirq.FSimGate(x, x)(a, b))
    state = simulator.simulate(cirq.resolve_parameters(circuit, {"x": 1.1})).final_density_matrix
    layer = tg.layers.PQC(circuit, cirq.Z(a), [x], simulator, 10_000)
    expected = np.trace(cirq.Z(a).matrix([a, b]) @ state).real
    assert layer(np.array([[1.1]])).numpy().item() == pytest.approx(expected, abs=0.035)


def test_a_symbol_with_assumptions_is_found_by_its_name():
    circuit = cirq.Circuit(cirq.rx(np.pi * sympy.cos(sympy.Symbol("x", real=True)))(a))
    resolved = resolve_parameters(circuit, {"x": 0.0})
    np.testing.assert_allclose(resolved.unitary(), cirq.unitary(cirq.rx(np.pi)), atol=1e-12)
    layer = tg.layers.PQC(circuit, cirq.Z(a), ["x"], cirq.Simulator(seed=0), 10)
    assert layer(np.zeros((1, 1))) == -1


@pytest.mark.parametrize("n", [3, 4])
def test_the_fourier_matrix_compiles_in_single_precision(n):
    qubits = cirq.LineQubit.range(n)
    matrix = cirq.unitary(cirq.qft(*qubits)).astype(np.complex64)
    operation = cirq.MatrixGate(matrix, unitary_check=False).on(*qubits)
    parts = cirq.Circuit(Decomposer(is_small).decompose([operation]))
    np.testing.assert_allclose(parts.unitary(qubits), matrix, atol=1e-5)
    circuit = cirq.Circuit(operation, cirq.measure(*qubits, key="m"))
    compiled = tg.devices.compile_circuit(circuit, "rainbow")
    shares = abs(compiled[:-1].final_state_vector()) ** 2
    np.testing.assert_allclose(shares[shares > 1e-6], np.full(2**n, 2.0**-n), atol=1e-4)


def test_groups_and_start_states_read_a_phasor_with_an_idle_qubit():
    phasor = cirq.PauliStringPhasor(cirq.PauliString(cirq.Z(a)), qubits=[a, b], exponent_neg=1)
    (generator,) = tg.groups.Generated([phasor]).unitaries
    np.testing.assert_allclose(generator.matrix(), np.diag([1, 1, -1, -1]), atol=1e-12)
    plus = cirq.Circuit(cirq.H.on_each(a, b), phasor, cirq.Z(a))
    chain = tg.hamiltonians.transverse_ising(2)
    found, expected = (tg.feature_maps.ImaginaryTime(chain, start=one) for one in (plus, None))
    np.testing.assert_allclose(found.states([1.0]), expected.states([1.0]), atol=1e-12)


@pytest.mark.parametrize(
    ("gate", "exponent", "shift", "most"),
    [
        (cirq.CXPowGate, 0.98, 0.3, 10),
        (cirq.CXPowGate, 1, 0, 10),
        (cirq.CZPowGate, 1, 0.3, 10),
        (cirq.ZZPowGate, 1, 0.3, 4),
    ],
)
def test_a_controlled_power_takes_few_gates(gate, exponent, most, shift):
    qubits = cirq.LineQubit.range(3)
    inner = gate(exponent=exponent, global_shift=shift).on(a, b)
    operation = cirq.ControlledOperation(qubits[2:], inner)
    matrix = cirq.MatrixGate(cirq.unitary(operation)).on(*operation.qubits)
    for given in operation, matrix:
        parts = cirq.Circuit(Decomposer(is_small).decompose([given]))
        np.testing.assert_allclose(parts.unitary(qubits), cirq.Circuit(matrix).unitary(), atol=1e-7)
    circuit = cirq.Circuit(cirq.H.on_each(qubits), operation, cirq.H.on_each(qubits))
    compiled = tg.devices.compile_circuit(circuit + cirq.measure(*qubits, key="m"), "rainbow")
    assert tg.devices.two_qubit_gates(compiled) <= most


@pytest.mark.parametrize("value", [False, True])
def test_a_control_value_may_be_a_boolean(value):
    flip = cirq.ControlledOperation([a], cirq.Y(b), control_values=[value])
    circuit = cirq.Circuit(cirq.X(a) ** int(value), flip, cirq.measure(b, key="m"))
    assert cirq.sample(tg.devices.compile_circuit(circuit, "rainbow")).measurements["m"] == 1


def test_a_matrix_that_leaves_qubits_idle_is_synthesised():
    qubits, matrix = tuple(cirq.LineQubit.range(3)), np.kron(cirq.unitary(cirq.X), np.eye(4))
    parts = cirq.Circuit(matrix_gates(matrix, qubits))
    np.testing.assert_allclose(parts.unitary(qubits, qubits), matrix, atol=1e-7)
