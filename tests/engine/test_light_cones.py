import cirq
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from random_circuits import FEATURES, WEIGHTS, random_gate

from tfq_ginv import gates
from tfq_ginv.engine import Program


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), batch=st.sampled_from([1, 5, 19]))
def test_cones_agree_with_the_full_state(seed, batch):
    rng, qubits = np.random.default_rng(seed), cirq.LineQubit.range(16)
    circuit = cirq.Circuit(cirq.ry(FEATURES[k % 2]).on(q) for k, q in enumerate(qubits))
    for start in (0, 1):
        gate = random_gate(rng, 3)
        while isinstance(gate, gates.ProductFormula):
            gate = random_gate(rng, 3)
        width = cirq.num_qubits(gate)
        circuit.append(gate.on(*qubits[k : k + width]) for k in range(start, 17 - width, width))
    readouts = [
        sum(map(cirq.Z, qubits)) + 2,
        cirq.X(qubits[3]) * cirq.Y(qubits[4]),
        cirq.Y(qubits[0]),
    ]
    program = Program(circuit, readouts, weights=WEIGHTS, features=FEATURES)
    inputs = rng.uniform(-1, 1, 3), rng.uniform(-0.9, 0.9, (batch, 2))
    upstream, zero = rng.normal(size=(batch, 3)), np.eye(1, 2**16).repeat(batch, 0)
    assert program.cost(19).method == "light cones"
    assert program.cost(19, zero).method == "state vector"
    np.testing.assert_allclose(program.run(*inputs), program.run(*inputs, zero), atol=1e-10)
    cones, full = (program.gradient(upstream, *inputs, states) for states in (None, zero))
    values, slopes, _ = program.linearised(*inputs)
    np.testing.assert_allclose(values, program.run(*inputs), atol=1e-12)
    summed = program.gradient(np.ones((batch, 3)), *inputs, zero)
    np.testing.assert_allclose(slopes.sum(0), summed.weights, atol=1e-9)
    np.testing.assert_allclose(cones.weights, full.weights, atol=1e-9)
    np.testing.assert_allclose(cones.features, full.features, atol=1e-9)


def test_an_ising_ring_of_a_hundred_qubits_matches_its_closed_form():
    qubits, t = cirq.LineQubit.range(100), sympy.Symbol("t")
    bonds = sum(cirq.Z(q) * cirq.Z(qubits[q.x - 1]) for q in qubits)
    circuit = cirq.Circuit(cirq.H.on_each(qubits), gates.evolve(bonds, t))
    program = Program(circuit, sum(map(cirq.X, qubits)) / 100, weights=t)
    assert program.cost().amplitudes == 8
    assert program.run([0.3])[0, 0] == pytest.approx(np.cos(0.6) ** 2)
    assert program.gradient([[1.0]], [0.3]).weights[0] == pytest.approx(-2 * np.sin(1.2))


def test_a_wide_cone_is_refused_for_its_memory():
    qubits = cirq.LineQubit.range(100)
    circuit = cirq.Circuit(cirq.rx(q.x).on(q) for q in qubits)
    circuit.append(map(cirq.CNOT, qubits, qubits[1:]))
    with pytest.raises(MemoryError, match="100 qubits"):
        Program(circuit, cirq.Z(qubits[-1])).run()
