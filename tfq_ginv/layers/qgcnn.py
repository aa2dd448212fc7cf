"""The quantum graph convolutional network."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import cirq

from tfq_ginv import ops
from tfq_ginv.backends.graphs.cones import Reach
from tfq_ginv.checks import one_of, optional_positive_integer, positive_integer
from tfq_ginv.circuits.graph_network import graph_network, parse_words
from tfq_ginv.groups import Group, Symmetric
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.graph_feed import Embedding, GraphFeed, are_edges, live_edges, live_nodes
from tfq_ginv.layers.keras_glue import keras
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint

_SMALLEST_GRAPH = 2  # with every kind of weight


class QGCNN(QuantumLayer):
    """Features of a graph that do not depend on how its nodes are numbered (Eq. 76-78).

    Each node is a qubit in |+>. Each of `depth` layers applies, by default,

        exp(-i b/2 sum_v X_v) exp(-i a/2 sum_{j<k} A_jk Z_j Z_k)

    with its own weights a and b. Each edge type has its own a. Node features x turn their qubit at
    the start, by Ry(w . x), and add w . x to its b. Larocca et al. fix the graph, which leaves only
    its automorphisms as symmetries. Here it is an input, so the layer is invariant under S_n.

    The input is an adjacency matrix [batch, n, n] or [batch, n, n, edge types], or a dict with
    "adjacency" and optionally "nodes" [batch, n, f] and "mask" [batch, n]. A row is padding if the
    mask is false there, or if the diagonal holds -1. n may change from batch to batch.

    A graph costs O(2^m) for its own m nodes or, if that is less, the same for the nodes
    within `depth` edges of each readout. So sparse graphs can have hundreds of nodes.

    Args:
        depth: The number of layers.
        generators: What each layer evolves under, in order. Two Pauli letters are an edge term and
            one is a node term. A sum such as "XX+YY" is evolved exactly, as one Hamiltonian.
        readout: Node and edge terms. The output has a column for each node term, and then one for
            each edge term and edge type. "auto" is X and ZZ, and also Y and Z where there are node
            features or other generators; without them these two are always zero. None outputs
            the state.
        pooling: "mean" averages over nodes, and over edges by their weights. "sum" adds up. None
            gives [batch, n, columns], which is equivariant; a node gets the sum over its edges.
            "edges" gives [batch, n, n, columns], also equivariant, and 0 where there is no edge.
            Edge (j, k) has the node terms of j, those of k, and each edge term once, unweighted.
        tied: False gives each node and pair its own weights (Eq. 77). That QGNN is not invariant.
        node_embedding: The circuit sees this many learned features, tanh(x W + b), for a node's x.
        edge_embedding: It sees this many learned edge types m, (1 + tanh(a W + b)) / m, for the
            weights or features a of an edge. A pair whose a are all 0 stays without an edge.
        **kwargs: See `QuantumLayer`.

    >>> import numpy as np
    >>> triangles = np.ones((5, 3, 3)) - np.eye(3)
    >>> tuple(QGCNN(depth=2)(triangles).shape)
    (5, 2)
    """

    depth: int
    generators: tuple[str, ...]
    readout: Any
    pooling: str | None
    tied: bool
    feed: GraphFeed

    def __init__(
        self,
        depth: int,
        generators: Sequence[str] = ("ZZ", "X"),
        readout: Sequence[str] | str | None = "auto",
        pooling: str | None = "mean",
        tied: bool = True,
        node_embedding: int | None = None,
        edge_embedding: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        one_of(pooling, "`pooling`", ["mean", "sum", "edges", None])
        self.node_embedding = optional_positive_integer(node_embedding, "`node_embedding`")
        self.edge_embedding = optional_positive_integer(edge_embedding, "`edge_embedding`")
        if self.qubits is not None:
            raise ValueError("A QGCNN has one qubit for each node, so it takes no `qubits`.")
        self.depth, self.pooling, self.tied = positive_integer(depth, "depth"), pooling, tied
        self.generators = _sums(generators, "generators")
        self.readout = readout if readout in ("auto", None) else _sums(readout, "readout")
        if self.readout != "auto" and any("+" in text for text in self.readout or ()):
            raise ValueError(f"`readout` takes single terms, not sums, but is {readout!r}.")
        self.feed = GraphFeed(self._channels, self._reach, any_size=tied and readout is not None)

    def blueprint_for(self, n: int | None) -> Blueprint:
        """The circuit and readouts of the built layer on graphs of `n` nodes.

        The features are `a_j_k_t`, the weight of type t on the pair j < k, and `x_v_f`.
        """
        if not self.feed.edge_types:
            raise ValueError("The gates depend on the kind of graph: call the layer on one first.")
        n = n or _SMALLEST_GRAPH
        require_memory(self._complex.itemsize << n, f"A graph or light cone of {n} nodes")
        if self.node_embedding and not self.feed.node_features:
            raise ValueError(
                "`node_embedding` needs node features, but the graphs have no 'nodes'."
            )
        widths = self._edge_types, self.node_embedding or self.feed.node_features
        circuit, features = graph_network(n, self.depth, self.generators, *widths, self.tied)
        qubits = self.register_for(n)
        readout = [
            _term(word, (j,) if j == k else (j, k), qubits)
            for j, k in itertools.combinations_with_replacement(range(n), 2)
            for word, _ in itertools.zip_longest(self._words(1 + (j != k)), range(self._channels()))
        ]
        unused = self.blueprint.weights if self.tied and self._layout else ()
        return Blueprint(qubits, circuit, readout or None, features, unused_weights=unused)

    @property
    def _edge_types(self) -> int:
        return self.edge_embedding or self.feed.edge_types

    def make_weights(self) -> None:
        super().make_weights()
        feed = self.feed
        feed.node_embedding = self._embedding("node", feed.node_features, self.node_embedding)
        feed.edge_embedding = self._embedding("edge", feed.edge_types, self.edge_embedding)

    def _embedding(self, name: str, features: int, width: int | None) -> Embedding | None:
        if width is None:
            return None
        glorot = keras.initializers.GlorotUniform(self.seed)
        kernel = self.new_weight(f"{name}_kernel", (features, width), glorot)
        bias = self.new_weight(f"{name}_bias", (width,), "zeros")
        return Embedding(kernel, bias)

    def group_for(self, n: int) -> Group | None:
        return Symmetric(n) if self.tied else None

    def _words(self, length: int) -> list[str]:
        """The readouts of nodes (length 1) or of edges (length 2)."""
        words = self.readout or ()
        if words == "auto":
            used = {word for text in self.generators for word in parse_words(text, "generators")}
            # Flipping every qubit negates Y and Z, so they are zero while that is a symmetry.
            flips_matter = self.feed.node_features or any(
                (len(word) - word.count("X")) % 2 for word in used
            )
            words = ("X", "Y", "Z", "ZZ") if flips_matter else ("X", "ZZ")
        return [word for word in words if len(word) == length]

    def _channels(self) -> int:
        return max(len(self._words(1)), len(self._words(2)))

    def _reach(self) -> Reach:
        """A generator spreads a readout by one edge if its terms commute, or else unboundedly."""
        sums = [parse_words(text, "generators") for text in self.generators]
        coupling = ["".join(words) for words in sums if any(len(word) == 2 for word in words)]
        commute = all(len(set(letters)) == 1 for letters in coupling)
        return Reach(self.depth * len(coupling) if commute else sys.maxsize, bool(self._words(2)))

    def initial_range(self, name: str) -> tuple[float, float]:
        # Angles near 0 barely see the graph, and large ones scramble it.
        return (-0.5, 0.5) if "feature" in name or "input" in name else (0.3, 1.2)

    def finish(self, outputs: ops.Tensor, operands: Mapping[str, ops.Tensor]) -> ops.Tensor:
        if self.readout is None:
            return outputs
        adjacency = ops.like(live_edges(operands), outputs)
        if self.pooling == "edges":
            return ops.where(are_edges(adjacency), self._on_pairs(outputs), 0)
        node_weights = ops.diagonal_matrices(ops.like(live_nodes(operands), outputs))[..., None]
        axes = (2,) if self.pooling is None else (1, 2)
        if self.pooling == "mean":
            node_weights, adjacency = (
                ops.divide_no_nan(part, ops.sum(abs(part), axes, keepdims=True))
                for part in (node_weights, adjacency)
            )
        elif self.pooling == "sum":
            adjacency = adjacency / 2
        types, nodes, edges = self._edge_types, len(self._words(1)), len(self._words(2))
        weights = ops.concatenate([node_weights] * nodes + [adjacency] * edges, axis=-1)
        if self._channels() > 1:  # One channel broadcasts, which is cheaper.
            channels = [*range(nodes), *(k for k in range(edges) for _ in range(types))]
            outputs = ops.take(outputs, channels, axis=3)
        return ops.sum(outputs * weights, axes)

    def _on_pairs(self, table: ops.Tensor) -> ops.Tensor:
        """The readouts of each pair's two nodes, which lie on the diagonal, and then its own."""
        nodes = table[..., : len(self._words(1))]
        own = ops.swapaxes(ops.diagonal(nodes, axis1=1, axis2=2), 1, 2)
        ends = [end + ops.zeros_like(nodes) for end in (own[:, :, None], own[:, None])]
        return ops.concatenate([*ends, table[..., : len(self._words(2))]], axis=-1)


def _sums(texts: Any, argument: str) -> tuple[str, ...]:
    texts = [texts] if isinstance(texts, str) else texts
    if not texts:
        raise ValueError(f"`{argument}` is empty.")
    return tuple("+".join(parse_words(text, argument)) for text in texts)


def _term(word: str | None, nodes: tuple[int, ...], qubits: Sequence[cirq.Qid]) -> cirq.PauliSum:
    """`word` on `nodes`, averaged over both directions of an edge; zero if there is none."""
    ways = sorted({word, word[::-1]}) if word else []
    return cirq.PauliSum.from_pauli_strings(
        [
            cirq.PauliString(
                {qubits[node]: letter for node, letter in zip(nodes, way, strict=True)},
                coefficient=1 / len(ways),
            )
            for way in ways
        ]
    )
