import collections
import itertools
import math

import cirq
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from symmetry_cases import GROUPS, null_space
from sympy.combinatorics import Permutation, PermutationGroup

from tfq_ginv import groups, serialization

every_group = pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
a, b, c = cirq.LineQubit.range(3)


def order(group):
    images = [element.permutation for element in group.generators] or [range(group.n)]
    return PermutationGroup([Permutation(image) for image in images]).order()


@every_group
def test_elements_act_as_their_cirq_circuits(group):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(2, 2**group.n, 2)) @ [1, 1j]
    densities = states[:, :, None] * states[:, None].conj()
    for element in (*group.generators, group.sample(1)):
        v = element.circuit().unitary(cirq.LineQubit.range(group.n))
        np.testing.assert_allclose(element.matrix(), v, atol=1e-10)
        np.testing.assert_allclose(element.act(states), states @ v.T, atol=1e-10)
        np.testing.assert_allclose(element.act(densities), v @ densities @ v.conj().T, atol=1e-10)
        assert element.act(states.astype(np.complex64)).dtype == np.complex64


@every_group
def test_samples_are_seeded_and_lie_in_the_group(group):
    v = group.sample(3).matrix()
    np.testing.assert_array_equal(v, group.sample(3).matrix())
    for invariant in null_space(group).T.reshape(-1, *v.shape):
        np.testing.assert_allclose(v @ invariant, invariant @ v, atol=1e-8)


@pytest.mark.parametrize(
    "name", ["unitary", "orthogonal", "local", "su2", "number", "paulis", "direct", "clifford"]
)
def test_mean_squared_character_counts_the_commutant_as_for_uniform_samples(name):
    group, rng = GROUPS[name], np.random.default_rng(0)
    squares = [abs(np.trace(group.sample(rng).matrix())) ** 2 for _ in range(400)]
    assert abs(np.mean(squares) - null_space(group).shape[1]) < 4 * np.std(squares) / 20


@pytest.mark.parametrize(
    ("group", "size"),
    [
        (groups.Symmetric(3), 6),
        (groups.Dihedral(4), 8),
        (groups.Cyclic(5), 5),
        (groups.Generated([cirq.T(a)]), 8),
    ],
)
def test_finite_groups_are_sampled_uniformly(group, size):
    rng = np.random.default_rng(0)
    counts = collections.Counter(group.sample(rng) for _ in range(200 * size))
    assert len(counts) == size
    assert 150 < min(counts.values()) <= max(counts.values()) < 250


def test_orthogonal_samples_reach_both_components():
    signs = {round(np.linalg.det(groups.Orthogonal(2).sample(s).matrix()).real) for s in range(12)}
    assert signs == {-1, 1}


@every_group
def test_groups_survive_serialization(group):
    restored = serialization.decode(serialization.encode(group.on_copies(2))).group
    assert restored == group
    assert hash(restored) == hash(group)
    assert repr(restored) == repr(group)


def test_different_groups_are_unequal():
    assert len(set(GROUPS.values())) == len(GROUPS)
    assert repr(GROUPS["signed"]) == "Product(Parity(3, 'X'), Symmetric(3))"


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.permutations(range(4)), st.integers(0, 100))
def test_graphs_features_and_states_move_together(permutation, seed):
    rng = np.random.default_rng(seed)
    element = groups.Element.from_permutation(permutation)
    graph = {"adjacency": rng.random((1, 4, 4)), "nodes": rng.random((1, 4))}

    def encode(graph):
        bits = np.array(list(itertools.product([0, 1], repeat=4)))
        pairs = np.einsum("si,ij,sj->s", bits, graph["adjacency"][0], bits)
        return np.exp(1j * (pairs + bits @ graph["nodes"][0]))[None]

    np.testing.assert_allclose(encode(element.act(graph)), element.act(encode(graph)))
    moved = element.act([graph["adjacency"], graph["nodes"]])
    np.testing.assert_array_equal(moved[0], element.act(graph)["adjacency"])


def test_vectors_turn_like_bloch_vectors():
    element = groups.Product(groups.LocalUnitary(3), groups.Cyclic(3)).sample(0)
    state = cirq.testing.random_superposition(8, random_state=0)

    def bloch(state):
        return np.array([[cirq.bloch_vector_from_state_vector(state, q) for q in range(3)]])

    expected = bloch(element.act(state[None])[0])
    np.testing.assert_allclose(element.act(bloch(state), "vectors"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("graph", "size"),
    [
        (nx.petersen_graph(), 120),
        (nx.complete_graph(12), 479_001_600),
        (nx.grid_2d_graph(3, 3), 8),
        (nx.frucht_graph(), 1),
        (nx.cycle_graph(5, nx.DiGraph), 5),
        (nx.disjoint_union(nx.cycle_graph(3), nx.empty_graph(3)), 36),
        (np.array([[0, 1, 1], [1, 0, 2], [1, 2, 0]]), 2),
        (np.diag([1, 1, 2, 2]), 4),
    ],
)
def test_automorphism_groups_have_the_known_order(graph, size):
    group = groups.Automorphisms(graph)
    assert order(group) == size
    np.testing.assert_array_equal(group.sample(0).act(group.adjacency[None])[0], group.adjacency)


def test_swaps_and_permutation_matrices_are_recognised():
    shift = cirq.Circuit(cirq.SWAP(a, b), cirq.SWAP(b, c))
    group = groups.Generated([shift, shift.unitary()])
    assert [element.permutation for element in group.generators] == [(2, 0, 1)] * 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: groups.Generated([np.diag([1, 2])]), "not unitary"),
        (lambda: groups.Generated([cirq.Circuit(cirq.measure(a))]), "not unitary"),
        (lambda: groups.Generated([2 * cirq.X(a)]), "not unitary"),
        (lambda: groups.Generated([np.eye(2), np.eye(4)]), "mismatched"),
        (lambda: groups.Generated([np.eye(2), cirq.CZ(a, b)]), "size"),
        (lambda: groups.Generated([np.eye(3)]), r"2\^n"),
        (lambda: groups.Generated([np.full((2, 2), np.nan)]), "finite"),
        (lambda: groups.Generated([[0, 0, 1]]), "not a permutation"),
        (lambda: groups.Generated([cirq.X(c)], qubits=2), "outside"),
        (lambda: groups.Generated(np.eye(2)), "list of generators"),
        (lambda: groups.Generated(lie_generators=[np.triu(np.ones((2, 2)))]), "Hermitian"),
        (lambda: groups.Generated(), "at least one"),
        (lambda: groups.Symmetric(0), "positive integer"),
        (lambda: groups.Symmetric([a, a]), "distinct"),
        (lambda: groups.Parity(2, "W"), "axis"),
        (lambda: groups.PauliSymmetry(["XX", "ZZZ"]), "mismatched"),
        (lambda: groups.Product(groups.SU2(2), groups.Cyclic(3)), "same number of qubits"),
        (lambda: groups.Product(groups.SU2([a]), groups.SU2([b])), "DirectProduct"),
        (lambda: groups.Automorphisms(np.ones((2, 3))), "square"),
        (lambda: groups.Unitary(20).sample(0), "too large"),
        (lambda: groups.Cyclic(3).sample(0).act(np.ones((1, 16), complex)), "3 qubits"),
        (lambda: groups.SU2(3).sample(0).act(np.ones((1, 3, 3))), "Only permutations"),
    ],
)
def test_bad_input_is_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize("name", ["dihedral", "path", "paulis", "signed", "clifford", "trivial"])
def test_the_order_counts_matrices_that_differ_by_more_than_a_phase(name):
    group = GROUPS[name]
    matrices = np.array([element.matrix().ravel() for element in group.elements()])
    same = abs(matrices @ matrices.conj().T) > 2**group.n - 1e-6
    assert same.sum() == len(matrices) == group.order == group.on_copies(2).order


def test_orders_past_what_can_be_listed():
    assert groups.Symmetric(100).order == math.factorial(100)
    assert groups.Automorphisms(nx.complete_bipartite_graph(6, 7)).order == 720 * 5040
    assert groups.DirectProduct(groups.Parity(40), groups.Dihedral(30)).order == 120
    assert groups.SU2(2).order == math.inf
    with pytest.raises(ValueError, match="too many"):
        GROUPS["matrix"].order  # noqa: B018
    with pytest.raises(ValueError, match="limit is 100,000"):
        groups.Symmetric(3).on_copies(10**12)
