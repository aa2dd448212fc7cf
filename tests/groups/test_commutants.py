import itertools
import math

import cirq
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from symmetry_cases import GROUPS, null_space, power, random_pauli_sum, rank

from tfq_ginv import groups
from tfq_ginv.groups import commutant, twirl

CASES = [
    pytest.param(group, copies, id=f"{name}-{copies}")
    for name, group in GROUPS.items()
    for copies in (1, 2)
    if group.n * copies <= 4
] + [(groups.Unitary(1), 4), (groups.Orthogonal(1), 3), (groups.LocalUnitary(1), 3)]
q = cirq.LineQubit.range(100)


@pytest.mark.parametrize("numerical", [False, True])
@pytest.mark.parametrize(
    ("group", "copies", "dimension"),
    [
        *zip([groups.Unitary(1)] * 4, (2, 3, 4, 5), (2, 5, 14, 42), strict=True),
        *zip([groups.Orthogonal(1)] * 4, (2, 3, 4, 5), (3, 10, 35, 126), strict=True),
        (groups.Unitary(2), 2, 2),
        (groups.Orthogonal(2), 2, 3),
        (groups.Orthogonal(2), 3, 15),
        (groups.Generated(lie_generators=groups.Orthogonal(1).lie_generators), 2, 6),
        (groups.Generated(lie_generators=groups.Orthogonal(2).lie_generators), 2, 4),
        (groups.Symmetric(3), 1, 20),
        (groups.Symmetric(4), 1, 35),
        (groups.Symmetric(5), 1, 56),
        (groups.Cyclic(4), 1, 70),
        (groups.Dihedral(4), 1, 55),
        (groups.LocalUnitary(2), 3, 5**2),
        (groups.LocalUnitary(3), 2, 2**3),
        (groups.SU2(7), 1, 429),
        (groups.ParticleNumber(3), 2, 924),
    ],
)
def test_known_dimensions(group, copies, dimension, numerical):
    assert len(commutant(group, copies, numerical=numerical)) == dimension


@pytest.mark.parametrize(("group", "copies"), CASES)
def test_bases_and_twirls_agree_with_a_plain_null_space(group, copies):
    reference = null_space(group, copies)
    for numerical in (False, True):
        matrices = np.array([e.matrix() for e in commutant(group, copies, numerical=numerical)])
        assert len(matrices) == rank(matrices) == reference.shape[1]
        np.testing.assert_allclose(matrices, matrices.conj().swapaxes(1, 2), atol=1e-10)
        flat = matrices.reshape(len(matrices), -1).T
        np.testing.assert_allclose(reference @ (reference.conj().T @ flat), flat, atol=1e-8)

    qubits, rng = group.on_copies(copies).qubits, np.random.default_rng(0)
    operator = random_pauli_sum(qubits, 40, rng) + 1j * random_pauli_sum(qubits, 40, rng)
    matrix = operator.matrix(qubits)
    expected = (reference @ (reference.conj().T @ matrix.ravel())).reshape(matrix.shape)
    np.testing.assert_allclose(twirl(matrix, group, copies), expected, atol=1e-8)
    np.testing.assert_allclose(twirl(operator, group, copies).matrix(qubits), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("group", "copies"),
    [(groups.Orthogonal(1), 5), (groups.Unitary(1), 5), (groups.LocalUnitary(2), 3)],
)
def test_diagrams_stay_independent_when_the_dimension_is_small(group, copies):
    matrices = np.array([element.matrix() for element in commutant(group, copies)])
    v = power(group.sample(0).matrix(), copies)
    assert rank(matrices) == len(matrices)
    np.testing.assert_allclose(v @ matrices, matrices @ v, atol=1e-10)


@pytest.mark.parametrize(
    ("name", "copies", "locality"),
    [
        *((name, 1, 2) for name in ["symmetric", "dihedral", "su2", "number", "product", "paulis"]),
        *((name, 1, 1) for name in ["clifford", "matrix", "mixed"]),
        ("local", 2, 1),
        ("t_gates", 2, 1),
    ],
)
def test_locality_keeps_the_span_of_twirled_local_words(name, copies, locality):
    group = GROUPS[name]
    twirls = [
        twirl(cirq.unitary(cirq.DensePauliString(word)), group, copies)
        for word in itertools.product("IXYZ", repeat=group.n * copies)
        if len({i % group.n for i, letter in enumerate(word) if letter != "I"}) <= locality
    ]
    basis = [element.matrix() for element in commutant(group, copies, locality=locality)]
    assert len(basis) == rank(basis) == rank(twirls) == rank(basis + twirls)


def test_large_commutants_are_counted_and_indexed_without_listing():
    basis = commutant(groups.Symmetric(30))
    assert len({element.label for element in basis}) == len(basis) == math.comb(33, 3)
    assert basis[-1].pauli_sum() == cirq.PauliSum.wrap(cirq.DensePauliString("Z" * 30).sparse())
    with pytest.raises(ValueError, match="too large"):
        basis[3000].pauli_sum()
    with pytest.raises(IndexError):
        basis[len(basis)]
    local = commutant(groups.LocalUnitary(40), 3)
    assert local.dimension == 5**40
    assert local[5**40 - 1].label.count("permutation") == 40
    with pytest.raises(ValueError, match="dimension"):
        len(local)
    ring = commutant(groups.Cyclic(23))
    assert len(ring) == (4**23 + 22 * 4) // 23
    assert len(ring[10].pauli_sum()) == 23
    assert len(commutant(groups.SU2(20), locality=2)) == 1 + math.comb(20, 2)


def test_twirls_on_many_qubits():
    result = twirl(cirq.X(q[3]) * cirq.Z(q[7]), groups.Symmetric(50))
    pairs = itertools.permutations(q[:50], 2)
    assert {t.with_coefficient(1) for t in result} == {cirq.X(i) * cirq.Z(j) for i, j in pairs}
    assert [term.coefficient for term in result] == pytest.approx([1 / 2450] * 2450)
    heisenberg = twirl(cirq.Z(q[0]) * cirq.Z(q[40]), groups.SU2(50))
    assert [term.coefficient for term in heisenberg] == pytest.approx([1 / 3] * 3)
    assert len(twirl(cirq.Z(q[0]) * cirq.Z(q[50]), groups.LocalUnitary(50), copies=2)) == 3
    assert twirl(cirq.Z(q[0]) + 2, groups.Unitary(50)) == cirq.PauliSum() + 2


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.permutations(range(4)), min_size=1, max_size=2), st.integers(0, 1000))
def test_any_permutation_group_against_the_numerical_method(permutations, seed):
    group = groups.Generated(permutations)
    basis = commutant(group)
    assert len(basis) == len(commutant(group, numerical=True)) == len(list(basis))
    operator = random_pauli_sum(group.qubits, 5, np.random.default_rng(seed))
    expected = twirl(operator.matrix(group.qubits), group)
    np.testing.assert_allclose(twirl(operator, group).matrix(group.qubits), expected, atol=1e-9)


def test_single_precision_generators_keep_their_symmetry():
    rotation = cirq.testing.random_unitary(8, random_state=0)
    rotated = [rotation @ e.matrix() @ rotation.conj().T for e in groups.Symmetric(3).generators]
    assert len(commutant(groups.Generated([v.astype(np.complex64) for v in rotated]))) == 20


def test_a_pauli_sum_on_other_qubits_keeps_them():
    left, right = cirq.GridQubit.rect(1, 2)
    result = twirl(2 * cirq.X(left) * cirq.Z(right), groups.Symmetric(2))
    expected = cirq.X(left) * cirq.Z(right) + cirq.Z(left) * cirq.X(right)
    np.testing.assert_allclose(result.matrix([left, right]), expected.matrix([left, right]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: commutant(GROUPS["matrix"], copies=6), "too large"),
        (lambda: commutant(groups.Unitary(2), copies=40), "too large"),
        (lambda: commutant(groups.Automorphisms(nx.star_graph(14))), "too large"),
        (lambda: commutant(groups.Cyclic(30), locality=6), "too large"),
        (lambda: commutant(groups.Cyclic(30))[-1], "too large"),
        (lambda: commutant(groups.Cyclic(3), copies=0), "copies"),
        (lambda: commutant("S3"), "Expected a group"),
        (lambda: twirl(np.eye(4), groups.Cyclic(3)), "size 4"),
        (lambda: twirl(cirq.Z(q[5]), groups.Cyclic(3)), "not among"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(("n", "copies"), [(1, 1), (5, 1), (3, 2), (2, 5)])
def test_the_twirl_over_all_permutations_is_their_mean(n, copies):
    group, qubits = groups.Symmetric(n), cirq.LineQubit.range(n * copies)
    operator = 1j * cirq.X(qubits[0]) + random_pauli_sum(qubits, 6, np.random.default_rng(n)) + 2
    orders = [*itertools.permutations(range(n))]
    moves = [{q: qubits[q.x // n * n + order[q.x % n]] for q in qubits} for order in orders]
    mean = sum(term.map_qubits(move) for move in moves for term in operator) / len(orders)
    error = groups.twirl(operator, group, copies) - mean
    assert max((abs(term.coefficient) for term in error), default=0) < 1e-12


def test_a_twirl_over_permutations_can_cancel_or_be_too_large():
    q = cirq.LineQubit.range(60)
    assert len(groups.twirl(cirq.X(q[0]) - cirq.X(q[7]), groups.Symmetric(60))) == 0
    with pytest.raises(ValueError, match="too large"):
        groups.twirl(cirq.PauliString(cirq.Z.on_each(q[:30])), groups.Symmetric(60))
