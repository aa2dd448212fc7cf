"""Groups that permute qubits."""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np

from tfq_ginv.checks import finite, sorted_nodes
from tfq_ginv.groups.base import Group
from tfq_ginv.groups.elements import Element
from tfq_ginv.progress import pulse, task


class Cyclic(Group):
    """The rotations of n qubits on a ring."""

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        return (_rotation(self.n),)


class Dihedral(Group):
    """The rotations and reflections of n qubits on a ring."""

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        return _rotation(self.n), Element.from_permutation(range(self.n)[::-1])


class Symmetric(Group):
    """S_n, all permutations of n qubits. Nothing here enumerates its n! elements.

    >>> Symmetric(3).generators[0].act(np.array([[10, 20, 30]]))
    array([[30, 10, 20]])
    """

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        if self.n <= 2:
            return (_rotation(self.n),)
        return _rotation(self.n), Element.from_permutation([1, 0, *range(2, self.n)])

    @property
    def order(self) -> int:
        return math.factorial(self.n)

    def _sample(self, rng: np.random.Generator) -> Element:
        return Element.from_permutation(rng.permutation(self.n).tolist())


class Automorphisms(Group):
    """The permutations of a graph's nodes that keep its edges, their weights and directions.

    Args:
        graph: A networkx graph, whose sorted nodes are the qubits and whose edges may carry a
            "weight"; or an adjacency matrix. Different weights on the diagonal (self-loops) tell
            kinds of node apart.
    """

    def __init__(self, graph: nx.Graph | np.ndarray) -> None:
        if isinstance(graph, np.ndarray) and graph.imag.any():
            raise ValueError("An adjacency matrix must be real.")
        if isinstance(graph, nx.Graph):
            graph = nx.to_numpy_array(graph, nodelist=sorted_nodes(graph))
        adjacency = np.array(np.real(graph), float)
        if adjacency.ndim != 2 or len(set(adjacency.shape)) != 1:
            raise ValueError(f"An adjacency matrix must be square, got shape {adjacency.shape}.")
        finite(adjacency, "An adjacency matrix")
        super().__init__(len(adjacency))
        adjacency.setflags(write=False)
        self.adjacency = adjacency

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        with task("Automorphisms", None):
            return tuple(map(Element.from_permutation, _strong_generators(self.adjacency)))

    @property
    def edges(self) -> tuple[tuple[int, int], ...]:
        linked = np.triu(abs(self.adjacency) + abs(self.adjacency.T), 1)
        return tuple((a, b) for a, b in np.argwhere(linked).tolist())

    def _json_dict_(self) -> dict[str, Any]:
        return {"graph": self.adjacency}

    def __repr__(self) -> str:
        return f"Automorphisms(<graph of {self.n} nodes and {len(self.edges)} edges>)"


def _rotation(n: int) -> Element:
    return Element.from_permutation([*range(1, n), 0])


def _strong_generators(adjacency: np.ndarray) -> list[list[int]]:
    """For each node, automorphisms that fix all earlier nodes and reach the rest of its orbit.

    That takes at most n^2 / 2 isomorphism tests, however large the group is.
    """
    n = len(adjacency)
    graph = nx.from_numpy_array(adjacency, create_using=nx.DiGraph)
    distances = nx.floyd_warshall_numpy(graph, weight=None)
    orbits = nx.utils.UnionFind(range(n))
    generators = []
    for node in reversed(range(n)):
        source = _labels(distances, [*range(node), node])
        for image in range(node + 1, n):
            if orbits[image] == orbits[node]:
                continue
            pulse()
            mapping = _isomorphism(graph, source, _labels(distances, [*range(node), image]))
            if mapping is not None:
                generators.append([mapping[qubit] for qubit in range(n)])
                for pair in mapping.items():
                    orbits.union(*pair)
    return generators


def _labels(distances: np.ndarray, pinned: Sequence[int]) -> list[bytes]:
    """Each node's distances from the pinned nodes, which pins them and prunes the search."""
    return [column.tobytes() for column in distances[pinned].T]


def _isomorphism(graph: nx.DiGraph, source: list[bytes], target: list[bytes]) -> dict | None:
    if collections.Counter(source) != collections.Counter(target):
        return None
    labelled = graph.copy(), graph.copy()
    for copy, labels in zip(labelled, (source, target), strict=True):
        for node, label in enumerate(labels):
            copy.nodes[node]["label"] = label
    matcher = nx.isomorphism.DiGraphMatcher(*labelled, dict.__eq__, dict.__eq__)
    return next(matcher.isomorphisms_iter(), None)
