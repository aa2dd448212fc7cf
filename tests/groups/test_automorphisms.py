import collections
import itertools
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import groups

SQUARES = list(itertools.product(range(4), repeat=2))
# Two strongly regular graphs that colour refinement cannot tell apart.
ROOK = nx.cartesian_product(nx.complete_graph(4), nx.complete_graph(4))
SHRIKHANDE = nx.Graph(
    ((x, y), ((x + i) % 4, (y + j) % 4)) for x, y in SQUARES for i, j in [(0, 1), (1, 0), (1, 1)]
)


def one_heavier_edge(n, ends):
    graph = nx.complete_graph(n)
    graph.edges[ends]["weight"] = 2
    return graph


@pytest.mark.parametrize(
    ("graph", "order"),
    [
        (one_heavier_edge(50, (0, 1)), 2 * math.factorial(48)),
        (one_heavier_edge(50, (17, 49)), 2 * math.factorial(48)),
        (nx.hoffman_singleton_graph(), 252_000),
        (nx.hypercube_graph(6), 2**6 * 720),
        (nx.disjoint_union_all([nx.path_graph(2)] * 25), 2**25 * math.factorial(25)),
        (nx.disjoint_union_all([ROOK, SHRIKHANDE, ROOK]), 2 * 1152**2 * 192),
        (nx.cycle_graph(200), 400),
    ],
)
def test_large_graphs_have_their_known_orders(graph, order):
    group = groups.Automorphisms(graph)
    assert group.order == order
    for element in (*group.generators, group.sample(0)):
        np.testing.assert_array_equal(element.act(group.adjacency[None])[0], group.adjacency)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 6), st.integers(0, 10**6), st.booleans())
def test_the_elements_are_those_found_by_trying_every_permutation(n, seed, directed):
    matrix = np.random.default_rng(seed).choice([0, 1, -2.5], (n, n), p=[0.1, 0.85, 0.05])
    matrix = matrix if directed else matrix + matrix.T
    orders = itertools.permutations(range(n))
    expected = {p for p in orders if (matrix[np.ix_(p, p)] == matrix).all()}
    group = groups.Automorphisms(matrix)
    assert {element.permutation for element in group.elements()} == expected
    assert group.order == len(expected)


def test_samples_are_uniform():
    group, rng = groups.Automorphisms(one_heavier_edge(5, (1, 3))), np.random.default_rng(0)
    counts = collections.Counter(group.sample(rng) for _ in range(1200))
    assert len(counts) == 12
    assert 65 < min(counts.values()) <= max(counts.values()) < 135
