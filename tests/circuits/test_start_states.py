import math

import cirq
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import circuits, groups, hamiltonians


def vector(circuit):
    return circuit.final_state_vector(dtype=np.complex128)


def is_kept(state, group):
    return all(np.isclose(abs(np.vdot(state, v.apply(state))), 1) for v in group.generators)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.permutations(range(6)))
def test_each_pair_is_a_singlet(order):
    pairs = list(zip(order[::2], order[1::2], strict=True))
    state = vector(circuits.singlets(6, pairs))
    pair = np.array([0, 1, -1, 0]) / np.sqrt(2)
    expected = np.kron(np.kron(pair, pair), pair).reshape([2] * 6).transpose(np.argsort(order))
    np.testing.assert_allclose(state, expected.ravel(), atol=1e-12)
    assert is_kept(state, groups.SU2(6))


def test_only_opposite_singlets_are_kept_by_the_ring():
    assert is_kept(vector(circuits.singlets(6, [(0, 3), (1, 4), (2, 5)])), groups.Dihedral(6))
    assert not is_kept(vector(circuits.singlets(6)), groups.Dihedral(6))


@pytest.mark.parametrize(("n", "k"), [(1, 0), (1, 1), (4, 0), (4, 2), (5, 2), (6, 5), (3, 3)])
def test_fixed_fillings(n, k):
    has_k_ones = np.array([index.bit_count() == k for index in range(2**n)])
    expected = has_k_ones / math.comb(n, k) ** 0.5
    np.testing.assert_allclose(vector(circuits.dicke(n, k)), expected, atol=1e-12)
    assert vector(circuits.filled(n, k))[int("1" * k + "0" * (n - k), 2)] == 1


def test_named_qubits_are_sorted():
    b, a = cirq.NamedQubit("b"), cirq.NamedQubit("a")
    assert circuits.filled([b, a], [1]) == cirq.Circuit(cirq.I(a), cirq.X(b))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: circuits.singlets(3), "even number"),
        (lambda: circuits.singlets(4, [(0, 1), (1, 2)]), "once"),
        (lambda: circuits.singlets(4, [(0, 1, 2, 3)]), "pairs"),
        (lambda: circuits.filled(3, 4), "at most 3"),
        (lambda: circuits.filled(3, [0, 0]), "distinct"),
        (lambda: circuits.filled(3, [3]), "from 0 to 2"),
        (lambda: circuits.dicke(3, 1.5), "integer"),
        (lambda: circuits.dicke(200, 100), "too deep"),
        (lambda: hamiltonians.alternating_heisenberg(5), "even number"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_alternating_chain_starts_from_singlets():
    ring, state = hamiltonians.alternating_heisenberg(4), vector(circuits.singlets(4))
    np.testing.assert_allclose(ring(0).matrix(ring.qubits) @ state, -1.5 * state, atol=1e-12)
    chain = hamiltonians.alternating_heisenberg(4, periodic=False)
    lowest = [np.linalg.eigvalsh(one(1).matrix())[0] for one in (ring, chain)]
    np.testing.assert_allclose(lowest, [-2, -(3 + 2 * np.sqrt(3)) / 4])
