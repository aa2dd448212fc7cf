"""Graphs as a layer's input."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from tfq_ginv import ops
from tfq_ginv.backends.base import Context
from tfq_ginv.backends.graphs.batches import PADDING, Graphs
from tfq_ginv.backends.graphs.cones import Reach
from tfq_ginv.backends.native.exact import Exact
from tfq_ginv.backends.stages import Stage
from tfq_ginv.layers import guards
from tfq_ginv.layers.feeds import Feed, Operands, Output, is_list, real_tensor
from tfq_ginv.layers.frameworks import as_tensor
from tfq_ginv.measurement.blueprint import Blueprint


@dataclasses.dataclass(eq=False)
class Embedding:
    """tanh(x kernel + bias) along the last axis, with a layer's weights."""

    kernel: Any
    bias: Any

    @property
    def width(self) -> int:
        return self.kernel.shape[1]

    def __call__(self, features: ops.Tensor) -> ops.Tensor:
        kernel, bias = as_tensor(self.kernel), as_tensor(self.bias)
        mixed = ops.sum(ops.like(features, kernel)[..., None] * kernel, -2) + bias
        # tanh would hide an infinite feature from the checks.
        return ops.where(ops.isfinite(mixed), ops.tanh(mixed), mixed)


class GraphFeed(Feed):
    """An adjacency matrix, or {"adjacency", "nodes", "mask"}. See `backends.graphs.Graphs`.

    Attributes:
        edge_types: With `node_features`, the widths of the input.
        node_embedding: With `edge_embedding`, what the features pass through before the circuit.
    """

    prepares_state = True

    def __init__(
        self, channels: Callable[[], int], reach: Callable[[], Reach], any_size: bool
    ) -> None:
        super().__init__()
        self._channels, self._reach, self._any_size = channels, reach, any_size
        self.edge_types = self.node_features = 0
        self.node_embedding: Embedding | None = None
        self.edge_embedding: Embedding | None = None

    def _parts(self, inputs: Any) -> tuple[Any, Any]:
        graph = dict(inputs) if isinstance(inputs, Mapping) else {"adjacency": inputs}
        if is_list(inputs) or not {"adjacency"} <= set(graph) <= {"adjacency", "nodes", "mask"}:
            raise ValueError(
                "A graph is an adjacency matrix, or a dict with 'adjacency' and optionally "
                f"'nodes' and 'mask', but got {'a list' if is_list(inputs) else sorted(graph)}. "
                "For networkx graphs, use tfq_ginv.datasets.from_networkx."
            )
        return None, graph

    def size(self, shapes: Any, declared: int | None) -> int | None:
        graph = self.split(shapes)[1]
        adjacency, nodes = tuple(graph["adjacency"]), tuple(graph.get("nodes", (None, None, 0)))
        sides = set(adjacency[1:3]) - {None}
        if len(adjacency) not in (3, 4) or len(sides) > 1 or None in adjacency[3:]:
            raise ValueError(
                "The adjacency must have the shape [batch, n, n] or [batch, n, n, edge types], "
                f"but has {list(adjacency)}."
            )
        if len(nodes) != 3 or nodes[2] is None:
            raise ValueError(f"Node features must be [batch, n, f], but are {list(nodes)}.")
        widths = (*adjacency, 1)[3], nodes[2]
        if self.edge_types and widths != (self.edge_types, self.node_features):
            raise ValueError(
                f"The layer was built for {self.edge_types} edge types and {self.node_features} "
                f"node features, but got {widths[0]} and {widths[1]}. Convert all graphs with the "
                "same `edge_categories` and `node_categories`."
            )
        self.edge_types, self.node_features = widths
        if self._any_size:
            return None
        if not sides or declared not in (None, *sides):
            raise ValueError(
                "A graph layer that is untied or outputs states needs one fixed number of nodes, "
                f"but got the shape {list(adjacency)}. Pad the graphs to one size."
            )
        return sides.pop()

    def operands(self, inputs: Any, blueprint: Blueprint) -> Operands:
        graph = self.split(inputs)[1]
        adjacency = real_tensor(graph["adjacency"], "The adjacency")
        tensors = {"adjacency": adjacency if len(adjacency.shape) == 4 else adjacency[..., None]}
        if "nodes" in graph:
            tensors["nodes"] = real_tensor(graph["nodes"], "Node features")
        if "mask" in graph:
            tensors["mask"] = ops.cast(as_tensor(graph["mask"]), bool)
        else:
            guards.refuse_dropped_mask()
        return Operands(tensors | self._embedded(tensors), {})

    def _embedded(self, graph: Mapping[str, ops.Tensor]) -> dict[str, ops.Tensor]:
        """The embeddings, with the padding and the absent edges that the graph has."""
        changed = {}
        if self.node_embedding:
            nodes = ops.where(live_nodes(graph)[..., None], graph["nodes"], 0)
            changed["nodes"] = self.node_embedding(nodes)
        if self.edge_embedding:
            edges = live_edges(graph)
            # Positive couplings that start with a sum near 1, as those of one edge type have.
            shares = (1 + self.edge_embedding(edges)) / self.edge_embedding.width
            changed["adjacency"] = ops.where(are_edges(edges), shares, 0)
            changed["mask"] = live_nodes(graph)
        return changed

    def stage(
        self, sized: Callable[[int | None], Stage], size: int | None, context: Context
    ) -> Stage:
        # Shots and noise are defined on the whole graph's circuit, so only exact runs are cut.
        is_exact = isinstance(sized(size), Exact) and context.noise is None
        reach = self._reach() if self._any_size and is_exact else None
        fixed_edges = self.edge_embedding is not None
        graphs = Graphs(sized, context.dtype, self._channels(), self._any_size, reach, fixed_edges)
        graphs.hazards, graphs.has_jets = sized(size).hazards, sized(size).has_jets
        return graphs

    def output(self, operands: Operands, blueprint: Blueprint, mixed: bool, noisy: bool) -> Output:
        if self._channels():
            return Output((*operands.tensors["adjacency"].shape[:3], self._channels()))
        return super().output(operands, blueprint, mixed, noisy)


def live_nodes(operands: Mapping[str, ops.Tensor]) -> ops.Tensor:
    """Which rows are nodes and not padding, bool [batch, n]."""
    unmarked = ops.diagonal(operands["adjacency"][..., 0], axis1=1, axis2=2) != PADDING
    return unmarked & operands["mask"] if "mask" in operands else unmarked


def live_edges(operands: Mapping[str, ops.Tensor]) -> ops.Tensor:
    """The adjacency with zeros in the padding, [batch, n, n, edge types]."""
    live = live_nodes(operands)
    return ops.where((live[:, :, None] & live[:, None])[..., None], operands["adjacency"], 0)


def are_edges(adjacency: ops.Tensor) -> ops.Tensor:
    """Which pairs have an edge of any type, bool [batch, n, n, 1]."""
    return ops.any(adjacency != 0, -1)[..., None]
