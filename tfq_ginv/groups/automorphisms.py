"""The symmetries of a weighted graph, by colour refinement.

Nodes get colours that depend only on what the graph looks like from them. Pinning a node gives it
a colour of its own, which splits others. An automorphism is known by where it sends a few pinned
nodes, and can send each only to a node of its colour.
"""

import functools

import networkx as nx
import numpy as np
from scipy.sparse import csgraph

from tfq_ginv.checks import finite, sorted_nodes
from tfq_ginv.groups.base import Group
from tfq_ginv.groups.elements import Element
from tfq_ginv.progress import pulse, task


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
        return tuple(map(Element.from_permutation, self._search.generators))

    @property
    def order(self) -> int:
        return self._search.order

    @functools.cached_property
    def _search(self) -> "_Search":
        with task("Automorphisms", None):
            return _Search(self.adjacency)

    def _sample(self, rng: np.random.Generator) -> Element:
        return Element.from_permutation(self._search.sample(rng))

    @property
    def edges(self) -> tuple[tuple[int, int], ...]:
        linked = np.triu(abs(self.adjacency) + abs(self.adjacency.T), 1)
        return tuple((a, b) for a, b in np.argwhere(linked).tolist())

    def _json_dict_(self) -> dict[str, object]:
        return {"graph": self.adjacency}

    def __repr__(self) -> str:
        return f"Automorphisms(<graph of {self.n} nodes and {len(self.edges)} edges>)"


def canonical_orders(adjacency: np.ndarray, draws: int) -> list[tuple[int, ...]]:
    """Some places for the nodes, in which the graph is the same however its nodes were numbered.

    They differ by random automorphisms. Only nodes that are unlike, but that colours cannot tell
    apart even after a pin, as in some strongly regular graphs, make them depend on the numbering.
    """
    search, rng = _Search(adjacency), np.random.default_rng(0)
    places = search.canonical_places()
    return sorted({tuple(places[search.sample(rng)].tolist()) for _ in range(draws)})


class _Search:
    """Finds generators of the group and its order, without listing its elements."""

    def __init__(self, adjacency: np.ndarray) -> None:
        self._adjacency, n = adjacency, len(adjacency)
        distances = csgraph.shortest_path(adjacency != 0, unweighted=True)
        weights = np.unique(adjacency, return_inverse=True)[1].reshape(n, n).astype(np.uint64)
        outgoing = _hashed(_hashed(weights) + distances.view(np.uint64))
        self._links = _hashed(_hashed(outgoing) + outgoing.T)
        # The colours before each pin, and after the last, which leaves no two alike.
        self._colours, self._pins = [self._refined(np.ones(n, np.uint64))], []
        while len(shared := _smallest_class(self._colours[-1])):
            self._pins.append(shared[0])
            self._colours.append(self._pinned(self._colours[-1], shared[0]))

        self.generators: list[list[int]] = []
        self.order, orbits = 1, nx.utils.UnionFind(range(n))
        for level, pin in reversed([*enumerate(self._pins)]):
            colours = self._colours[level]
            missed: list[int] = []
            candidates = self._like_pin(level, colours).tolist()
            for image in candidates:
                if any(orbits[image] == orbits[node] for node in (pin, *missed)):
                    continue
                found = self.completed(level + 1, self._pinned(colours, image))
                if found is None:
                    missed.append(image)
                    continue
                self.generators.append(found)
                for pair in enumerate(found):
                    orbits.union(*pair)
            self.order *= sum(orbits[image] == orbits[pin] for image in candidates)

    def sample(self, rng: np.random.Generator) -> list[int]:
        """Each pin goes to a random one of the nodes that it can reach, which is uniform."""
        return self.completed(0, self._colours[0], rng) or []

    def canonical_places(self) -> np.ndarray:
        """Each pin is the one that gives the least colours, so no node's number matters."""
        colours = self._colours[0]
        while len(shared := _smallest_class(colours)):
            colours = min((self._pinned(colours, node) for node in shared), key=sorted)
        return np.argsort(np.argsort(colours))

    def completed(
        self, level: int, colours: np.ndarray, rng: np.random.Generator | None = None
    ) -> list[int] | None:
        """An automorphism that takes the colours after `level` pins to these, if there is one."""
        pending = [(level, lambda: colours)]
        while pending:
            pulse()
            level, build = pending.pop()
            own, other = self._colours[level], build()
            images = np.empty(len(own), int)
            images[np.argsort(own, kind="stable")] = np.argsort(other, kind="stable")
            if not np.array_equal(other[images], own):
                continue
            # Matching nodes of one colour in their order often works before all pins are set.
            is_last = level == len(self._pins)
            if (is_last or rng is None) and self._keeps_graph(images):
                return images.tolist()
            nodes = images[:0] if is_last else self._like_pin(level, other)
            for node in nodes if rng is None else rng.permutation(nodes):
                pending.append((level + 1, functools.partial(self._pinned, other, node)))
        return None

    def _keeps_graph(self, images: np.ndarray) -> bool:
        return np.array_equal(self._adjacency[np.ix_(images, images)], self._adjacency)

    def _like_pin(self, level: int, colours: np.ndarray) -> np.ndarray:
        return np.flatnonzero(colours == self._colours[level][self._pins[level]])

    def _pinned(self, colours: np.ndarray, node: int) -> np.ndarray:
        return self._refined(colours + (np.arange(len(colours)) == node))

    def _refined(self, colours: np.ndarray) -> np.ndarray:
        """Hashes each colour with all others and the links to them, until that splits none."""
        before, count = 0, len(np.unique(colours))
        while count > before:
            colours = _hashed(colours + self._links @ _hashed(colours))
            before, count = count, len(np.unique(colours))
        return colours


def _smallest_class(colours: np.ndarray) -> np.ndarray:
    """The nodes of the rarest colour that several share."""
    values, counts = np.unique(colours, return_counts=True)
    if counts.max() == 1:
        return np.zeros(0, int)
    return np.flatnonzero(colours == values[counts > 1][counts[counts > 1].argmin()])


def _hashed(values: np.ndarray) -> np.ndarray:
    for _ in range(2):
        values = (values ^ values >> 32) * np.uint64(0x9E3779B97F4A7C15) + 1
    return values ^ values >> 32
