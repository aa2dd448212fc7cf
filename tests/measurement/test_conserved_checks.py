"""The numbers and parities that shots are held to, against Cirq's simulator."""

import cirq
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv.circuits import dicke, singlets
from tfq_ginv.compilation.synthesis import state_circuit
from tfq_ginv.gates import PauliEvolution
from tfq_ginv.measurement.experiments import bits_of
from tfq_ginv.measurement.postselection import Check, selection
from tfq_ginv.observables.base import to_z_basis

Q = a, b, c, d = tuple(cirq.LineQubit.range(4))
T = sympy.Symbol("t")
NOTHING = cirq.Circuit()
HOPS = cirq.Circuit(
    cirq.givens(T)(a, b), cirq.givens(T)(c, d), cirq.XX(b, c) ** T, cirq.YY(b, c) ** T
)
ISING = cirq.Circuit(PauliEvolution(["ZZII", "IZZI", "IIZZ", "XIII", "IXII"], [T] * 5).on(*Q))
GATES = [
    *(cirq.H, cirq.S, cirq.X, cirq.Y**0.5, cirq.X**-0.5, cirq.T, cirq.rx(T), cirq.rz(T)),
    *(cirq.CNOT, cirq.CZ, cirq.SWAP, cirq.ISWAP, cirq.ISWAP**T, cirq.YY**T, cirq.XX**0.5),
    *(cirq.CCZ, cirq.CSWAP, cirq.ry(T).controlled(), cirq.Y.controlled(control_values=[0])),
    *(cirq.MatrixGate(cirq.unitary(cirq.S) @ cirq.unitary(cirq.H)), cirq.rx(np.pi).controlled()),
]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(GATES), st.permutations(Q)), max_size=9), st.integers(1, 4)
)
def test_no_shot_of_a_noiseless_circuit_fails_a_check(gates, width):
    circuit = cirq.Circuit(gate.on(*qubits[: gate.num_qubits()]) for gate, qubits in gates)
    checks, extra = selection(NOTHING, circuit, Q[:width])
    circuit += to_z_basis([letter for _, letter in extra], [qubit for qubit, _ in extra])
    state = cirq.resolve_parameters(circuit, {T: 0.37}).final_state_vector(qubit_order=Q)
    possible = bits_of(np.flatnonzero(abs(state) > 1e-5), 4)
    for check in checks:
        assert set(check.qubits) <= {*Q[:width], *dict(extra)}
        assert check.passes(possible, Q).all()


@pytest.mark.parametrize(
    ("data", "ones"),
    [
        (cirq.Circuit(cirq.X(a)), 1),
        (singlets(4), 2),
        (dicke(4, 3), 3),
        (state_circuit((np.eye(16)[3] + 1j * np.eye(16)[9]) / np.sqrt(2), Q), 2),
    ],
)
def test_the_number_comes_from_the_data_and_needs_every_qubit(data, ones):
    assert selection(data, HOPS, [a]) == (
        (Check("number", Q, ones),),
        ((b, "Z"), (c, "Z"), (d, "Z")),
    )


def test_a_parity_in_another_basis_is_read_where_the_readout_allows():
    plus, turns = cirq.Circuit(cirq.H.on_each(Q)), cirq.Circuit(cirq.H(a), cirq.H(b))
    assert selection(plus, ISING + turns, [a, b]) == (
        (Check("parity", Q, 0),),
        ((c, "X"), (d, "X")),
    )
    assert not selection(plus, ISING, [a, b]).checks
    rng = np.random.default_rng(0)
    vector = rng.normal(size=16)
    odd = state_circuit((vector - vector[::-1]) / np.linalg.norm(vector - vector[::-1]) + 0j, Q)
    assert selection(odd, ISING + turns, [a, b]).checks == (Check("parity", Q, 1),)


@pytest.mark.parametrize(
    ("data", "rest"),
    [
        (cirq.Circuit(cirq.rx(0.3)(a)), HOPS),
        (cirq.Circuit(cirq.X(a)), HOPS + cirq.rx(T)(a)),
        (cirq.Circuit(cirq.bit_flip(0.1)(a)), HOPS),
    ],
)
def test_what_is_not_conserved_is_not_checked(data, rest):
    assert not selection(data, rest, Q).checks
