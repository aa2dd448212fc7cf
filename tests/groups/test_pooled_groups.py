import cirq
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import circuits, groups, limits
from tfq_ginv.groups import SU2, Cyclic, Dihedral, Generated, Product, Symmetric, pooled

Q = cirq.LineQubit.range(5)
COUNTER = Generated([np.roll(np.eye(8), 1, axis=0)])
SMALL = [
    Cyclic(4),
    Dihedral(4),
    Symmetric(4),
    groups.Parity(3, "Y"),
    Product(Cyclic(4), Generated([[3, 2, 1, 0]])),
    COUNTER,
    Generated([cirq.Circuit(cirq.SWAP(*Q[:2]), cirq.S(Q[0]), cirq.H(Q[2]))]),
    Generated([cirq.CNOT(*Q[:2]), cirq.SWAP(*Q[:2])], qubits=3),
]


def kept_factor(matrix, keep):
    """A if the matrix is A x B, or else None."""
    n = len(matrix).bit_length() - 1
    rest = [j for j in range(n) if j not in keep]
    axes = [j + side for part in (keep, rest) for side in (0, n) for j in part]
    left, values, _ = np.linalg.svd(
        matrix.reshape([2] * 2 * n).transpose(axes).reshape(4 ** len(keep), -1)
    )
    return left[:, 0] if values[1] < 1e-9 else None


def same_up_to_phases(first, second):
    unit = [np.array([np.ravel(m) / np.linalg.norm(m) for m in one]) for one in (first, second)]
    matches = np.isclose(abs(unit[0].conj() @ unit[1].T), 1)
    return matches.any(axis=0).all() and matches.any(axis=1).all()


@pytest.mark.parametrize("group", SMALL, ids=repr)
@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.data())
def test_exactly_the_elements_that_factorise_survive(group, data):
    keep = sorted(data.draw(st.sets(st.integers(0, group.n - 1), min_size=1, max_size=group.n - 1)))
    pooling = pooled(group, keep)
    matrices = [v.matrix() for v in group.elements()]
    expected = [matrix for matrix in matrices if kept_factor(matrix, keep) is not None]
    assert same_up_to_phases([v.matrix() for v in pooling.surviving.elements()], expected)
    factors = [kept_factor(matrix, keep) for matrix in expected]
    assert same_up_to_phases([v.matrix() for v in pooling.output.elements()], factors)


@pytest.mark.parametrize(
    ("group", "keep", "output"),
    [
        (SU2(5), (0, 2, 4), SU2(3)),
        (Cyclic(9), (0, 3, 6), Cyclic(3)),
        (Symmetric(30), tuple(range(0, 30, 2)), Symmetric(15)),
        (Product(SU2(8), Dihedral(8)), (0, 2, 4, 6), Product(SU2(4), Dihedral(4))),
        (Product(SU2(20), Symmetric(20)), tuple(range(0, 20, 2)), Product(SU2(10), Symmetric(10))),
        (Generated([[7, 6, 5, 4, 3, 2, 1, 0]]), (0, 2, 5, 7), Generated([[3, 2, 1, 0]])),
    ],
    ids=str,
)
def test_the_default_levels(group, keep, output):
    assert pooled(group)[::2] == (keep, output)


def test_a_torus_keeps_a_checkerboard():
    keep = pooled(groups.Automorphisms(nx.grid_2d_graph(4, 4, periodic=True))).keep
    assert keep == tuple(j for j in range(16) if sum(divmod(j, 4)) % 2 == 0)


def test_lie_generators_survive_unless_they_couple_the_parts():
    x, z = cirq.X, cirq.Z
    group = Generated([[1, 2, 3, 0]], [z(Q[1]), x(Q[0]) * x(Q[1])], qubits=4)
    output = pooled(group, [0, 2]).output
    # Only 1, Z + Z and ZZ commute with a swap and a phase on each qubit.
    matrices = [element.matrix() for element in groups.commutant(output)]
    assert len(matrices) == 3
    assert all(np.allclose(matrix, np.diag(matrix.diagonal())) for matrix in matrices)


@pytest.mark.parametrize("keep", [[], [0, 0], [0, 1, 2, 3], [4], [-1], [0.5]], ids=str)
def test_bad_indices_are_refused(keep):
    with pytest.raises(ValueError, match="`keep`"):
        pooled(Cyclic(4), keep)


def test_a_group_that_cannot_be_pooled_is_refused():
    with pytest.raises(ValueError, match="no coarser level"):
        pooled(Cyclic(7))
    with pytest.raises(limits.TooLargeError, match="subsystems"):
        pooled(Generated([v.permutation for v in Symmetric(12).unitaries]), range(6))


def test_a_spin_ring_gets_generators_for_all_that_it_allows():
    ring = Product(SU2(6), Cyclic(6))
    assert len(circuits.equivariant_generators(ring, locality=2)) == 1
    generators = circuits.equivariant_generators(ring)
    # The commutant has four blocks of size 2, and its other blocks are only phases.
    multiplicities = [basis.shape[2] for basis in groups.sectors.sectors(ring, 1)]
    assert sorted(multiplicities)[-5:] == [1, 2, 2, 2, 2]
    assert len(groups.lie_closure(generators)) >= 4 * 3
    mirror = Generated([[5, 4, 3, 2, 1, 0]]).generators[0].matrix()
    matrices = [one.matrix(ring.qubits) for one in generators]
    for v in ring.generators:
        assert all(np.allclose(v.matrix() @ m, m @ v.matrix()) for m in matrices)
    assert not all(np.allclose(mirror @ m, m @ mirror) for m in matrices)


@pytest.mark.parametrize("group", [SU2(4), Cyclic(4), Product(SU2(4), Cyclic(4))], ids=repr)
def test_other_groups_keep_their_neighbour_terms(group):
    assert circuits.equivariant(group, 1) == circuits.equivariant(group, 1, locality=2)
