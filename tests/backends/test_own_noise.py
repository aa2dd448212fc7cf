"""Simulators whose own noise depends on the gate or the qubit."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg

a, b = QUBITS = cirq.GridQubit.rect(1, 2)
w = sympy.Symbol("w")
TURNS = [cirq.MatrixGate(cirq.testing.random_unitary(2, random_state=k)) for k in range(4)]


class ExactBits(cirq.DensityMatrixSimulator):
    """Bits of one measured qubit in their exact proportions."""

    def __init__(self, noise=None):
        super().__init__(noise=noise, dtype=np.complex128)

    def run_sweep(self, program, params, repetitions=1):
        (measurement,) = program[-1]
        results = []
        for point in cirq.to_resolvers(params):
            ones = (1 - mean_z(self, program[:-1], point, *measurement.qubits)) / 2
            bits = (np.arange(repetitions)[:, None] + 0.5) / repetitions < ones
            results.append(cirq.ResultDict(params=point, measurements={measurement.gate.key: bits}))
        return results


def mean_z(simulator, circuit, point, qubit=a):
    return simulator.simulate_expectation_values(circuit, cirq.Z(qubit), point)[0].real


def around(operation):
    first, last = ([one(a), other(b)] for one, other in (TURNS[:2], TURNS[2:]))
    return cirq.Circuit.from_moments(first, operation, last)


def damping_after(kind, *qubits):
    added = {cirq.devices.OpIdentifier(kind, *qubits): cirq.amplitude_damp(0.5).on(a)}
    return cirq.devices.InsertionNoiseModel(added, require_physical_tag=False)


def value_and_slope(circuit, simulator):
    layer = tg.layers.PQC(circuit, cirq.Z(a), backend=simulator, repetitions=20_000)
    layer.set_symbol_values({w: 0.3})
    with tf.GradientTape() as tape:
        value = layer()
    return value.numpy().item(), tape.gradient(value, layer.trainable_weights)[0].numpy().item()


@pytest.mark.parametrize(
    "operation",
    [
        cirq.rx(w)(a),
        cirq.CZ(a, b) ** w,
        cirq.ISWAP(a, b) ** (w * w),
        cirq.ry(w)(a).controlled_by(b, control_values=[0]),
        cirq.FSimGate(w, 2 * w)(a, b),
        cirq.PhasedFSimGate(w, 2 * w, -w, 3 * w, 0.2)(a, b),
        cirq.PhasedXPowGate(exponent=w, phase_exponent=2 * w)(a),
        cirq.PhasedXZGate(x_exponent=w, z_exponent=2 * w, axis_phase_exponent=-w)(a),
    ],
    ids=str,
)
def test_shifts_keep_the_kind_of_gate_and_its_qubits(operation):
    circuit = around(operation)
    simulator = ExactBits(noise=damping_after(type(operation.gate), *operation.qubits))
    low, value, high = (mean_z(simulator, circuit, {w: 0.3 + h}) for h in (-1e-5, 0, 1e-5))
    expected = value, (high - low) / 2e-5
    np.testing.assert_allclose(value_and_slope(circuit, simulator), expected, atol=2e-3)


class Overturning(cirq.NoiseModel):
    def noisy_operation(self, operation):
        return [operation, operation**0.1] if isinstance(operation.gate, cirq.Rx) else operation


@pytest.mark.parametrize(
    ("operation", "noise"),
    [
        (cirq.DiagonalGate([0, w, 1, 2 * w])(a, b), damping_after(cirq.DiagonalGate)),
        (cirq.rx(w)(a), Overturning()),
    ],
)
def test_shifts_that_would_get_other_noise_are_refused(operation, noise):
    with pytest.raises(Exception, match="would be biased"):
        value_and_slope(around(operation), ExactBits(noise=noise))


def test_noise_that_is_drawn_at_random_is_no_bias():
    rng = np.random.default_rng(0)

    class Jitter(cirq.NoiseModel):
        def noisy_operation(self, operation):
            return [operation, cirq.rz(rng.normal(0, 1e-5)).on(a)]

    circuit = around(cirq.rx(w)(a))
    expected = value_and_slope(circuit, ExactBits())
    np.testing.assert_allclose(
        value_and_slope(circuit, ExactBits(noise=Jitter())), expected, atol=1e-3
    )
