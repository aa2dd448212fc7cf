"""Which number or parity a circuit ends with, against Cirq's final states."""

import cirq
import numpy as np
import pytest
import sympy
from conserving_circuits import body, hopping_words, number_gates, parity_gates, start
from random_circuits import FEATURES, WEIGHTS, random_circuit

from tfq_ginv import gates
from tfq_ginv.compilation.conservation import Conserved, conserved

QUBITS = A, B, C, *_ = cirq.LineQubit.range(7)
W, V = sympy.symbols("w v")
WAYS = range(len(number_gates(np.random.default_rng(0), QUBITS)))


def numbers_seen(circuit, rng):
    values = {symbol: rng.uniform(-1, 1) for symbol in (*WEIGHTS, *FEATURES)}
    resolved = cirq.resolve_parameters(circuit, values)
    state = resolved.final_state_vector(qubit_order=QUBITS, dtype=np.complex128)
    return set(np.bitwise_count(np.flatnonzero(abs(state) > 1e-10)).tolist())


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_writing_a_gate_is_recognised(way):
    gate = number_gates(np.random.default_rng(way), QUBITS)[way]()
    assert conserved(cirq.Circuit(gate), QUBITS, ones=3) == Conserved(3, 1)


@pytest.mark.parametrize("seed", range(8))
def test_the_number_is_that_of_the_final_state(seed):
    rng = np.random.default_rng(seed)
    preparation, ones = start(rng, QUBITS)
    circuit = cirq.Circuit(preparation, body(rng, QUBITS, 8))
    assert conserved(circuit, QUBITS) == Conserved(ones, ones % 2)
    assert numbers_seen(circuit, rng) == {ones}


@pytest.mark.parametrize("seed", range(8))
def test_the_parity_is_that_of_the_final_state(seed):
    rng = np.random.default_rng(seed)
    pairing = parity_gates(rng, QUBITS)[1]()
    circuit = cirq.Circuit(cirq.H(A), cirq.CNOT(A, B), body(rng, QUBITS, 8, parity=True), pairing)
    found = conserved(circuit, QUBITS)
    assert {found.parity} == {ones % 2 for ones in numbers_seen(circuit, rng)}


@pytest.mark.parametrize("seed", range(20))
def test_nothing_false_is_said_of_any_circuit(seed):
    rng = np.random.default_rng(seed)
    circuit = random_circuit(rng, QUBITS, 2)
    found, seen = conserved(circuit, QUBITS), numbers_seen(circuit, rng)
    assert found.ones is None or seen == {found.ones}
    assert found.parity is None or {ones % 2 for ones in seen} == {found.parity}


def formula(error):
    schedule = np.ones((1000, 2, 1))
    schedule[617, 1] += error
    return gates.ProductFormula([[("XX", 1)], [("YY", 1)]], [[0], [1]], schedule, [W])(A, B)


def evolution(error):
    return gates.PauliEvolution(hopping_words(7), [1.0] * 11 + [1 + error], W)(*QUBITS)


@pytest.mark.parametrize(
    ("make", "parity"),
    [
        (lambda error: [cirq.XX(A, B) ** W, cirq.YY(A, B) ** (W * (1 + error))], 1),
        (lambda error: [cirq.XX(A, B) ** W, cirq.YY(A, B) ** (W + error)], 1),
        (lambda error: [cirq.XX(A, B) ** W, cirq.YY(A, B) ** (W + error * V)], 1),
        (lambda error: cirq.rx(error)(B), None),
        (lambda error: cirq.ry(error * W)(B), None),
        (lambda error: cirq.MatrixGate(cirq.unitary(cirq.XX**error))(A, B), 1),
        (formula, 1),
        (evolution, 1),
    ],
)
def test_a_break_by_a_billionth_is_seen(make, parity):
    hops = [cirq.ISWAP(*pair) ** W for pair in zip(QUBITS, QUBITS[1:] + QUBITS[:1], strict=True)]
    assert conserved(cirq.Circuit(cirq.X(A), hops, make(0.0), hops)) == Conserved(1, 1)
    assert conserved(cirq.Circuit(cirq.X(A), hops, make(1e-9), hops)) == Conserved(None, parity)


def test_the_start_matters():
    singlet = cirq.Circuit(cirq.X(A), cirq.H(A), cirq.X(B), cirq.CNOT(A, B))
    assert conserved(singlet) == Conserved(1, 1)
    assert conserved(singlet, ones=0) == Conserved(None, None)
    assert conserved(cirq.Circuit(cirq.H(A), cirq.CNOT(A, B))) == Conserved(None, 0)
    assert conserved(cirq.Circuit(cirq.ry(W)(A), cirq.ISWAP(A, B))) == Conserved(None, None)
    assert conserved(cirq.Circuit(cirq.X(A), cirq.bit_flip(0.1)(A))) == Conserved(None, None)


def test_terms_that_only_look_alike_do_not_conserve():
    all_xx_then_all_yy = [gate.on_each([(A, B), (B, C)]) for gate in (cirq.XX**W, cirq.YY**W)]
    assert conserved(cirq.Circuit(all_xx_then_all_yy), ones=1) == Conserved(None, 1)
    assert conserved(cirq.Circuit(cirq.XX(A, B) ** W, cirq.YY(A, B) ** V), ones=1).ones is None
