"""Runs a family of blueprints, one for each number of nodes, on batches of graphs."""

import collections
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfq_ginv.backends.graphs import cones as graph_cones
from tfq_ginv.engine.methods.base import NOTHING_KEPT, Cost
from tfq_ginv.measurement.blueprint import Evaluator

_SMALLEST_CUT = 13  # nodes; smaller graphs cost less to simulate than to cut
_NO_EDGE_GRADIENT = (
    "The gradient for the adjacency is not finite. Large sparse graphs run on light cones, which "
    "give none. Open the GradientTape inside any tf.function, so that the layer can see that it "
    "is wanted and simulate whole graphs."
)


class _Group(NamedTuple):
    """Graphs, or pieces of graphs, of one size, as indices into the batch."""

    size: int
    pairs: Any = ...
    singles: Any = ...
    owned: Any = None


class GraphEvaluator:
    """Feeds graphs to circuits whose features are a graph's edge weights and node features.

    Features come in the order of `np.triu_indices(n, 1)` and edge type, then of node and column.
    Readouts come in the order of `np.triu_indices(n)` and channel. They are returned as
    [batch, n, n, channels], with nodes on the diagonal.

    Args:
        evaluator: Gives the evaluator for graphs of n nodes.
        channels: The readouts for each node or pair of nodes; 0 if the outputs are not per node.
        compact: Whether to simulate each graph on its own nodes only. Otherwise a padding node is
            a qubit that nothing couples to.
        reach: How far the readouts see, if graphs may be cut into light cones.
    """

    def __init__(
        self,
        evaluator: Callable[[int], Evaluator],
        channels: int,
        compact: bool,
        reach: graph_cones.Reach | None = None,
    ) -> None:
        self._evaluator = functools.cache(evaluator)
        self._channels, self._compact, self._reach = channels, compact, reach
        self.hazards = {"adjacency": _NO_EDGE_GRADIENT} if reach else {}

    def forward(
        self,
        weights: Any,
        adjacency: np.ndarray,
        nodes: Any = None,
        mask: Any = None,
        uncut: Any = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        adjacency, nodes = _without_padding(adjacency, nodes, mask)
        _check(adjacency, nodes)
        outputs = np.zeros((*adjacency.shape[:3], self._channels), weights.dtype)
        for size, pairs, singles, owned in self._groups(adjacency, mask, uncut):
            features = _features(adjacency[pairs], nodes[singles])
            values, kept = self._evaluator(size).forward(weights=weights, features=features)
            if not self._channels:
                return values, kept
            table = values.reshape(len(values), -1, self._channels).take(_pair_numbers(size, 0), 1)
            if owned is None:
                return table, kept
            outputs[tuple(axis[owned] for axis in np.broadcast_arrays(*pairs))] = table[owned]
        return outputs, NOTHING_KEPT

    def backward(
        self,
        upstream: np.ndarray,
        kept: np.ndarray,
        weights: Any,
        adjacency: np.ndarray,
        nodes: Any = None,
        mask: Any = None,
        uncut: Any = False,
    ) -> dict[str, Any]:
        adjacency, nodes = _without_padding(adjacency, nodes, mask)
        for_weights = np.zeros(len(weights))
        for_edges, for_nodes = (np.zeros(one.shape, one.dtype) for one in (adjacency, nodes))
        for size, pairs, singles, owned in self._groups(adjacency, mask, uncut):
            share, own_edges, own_nodes = upstream[pairs], adjacency[pairs], nodes[singles]
            if self._channels:
                share = _folded(share if owned is None else share * owned[..., None])
            found = self._evaluator(size).backward(
                share, kept, weights=weights, features=_features(own_edges, own_nodes)
            )
            for_weights += found["weights"]
            count, types = math.comb(size, 2), adjacency.shape[3]
            split, halves = count * types, np.zeros((len(share), count + 1, types), for_edges.dtype)
            halves[:, :count] = found["features"][:, :split].reshape(len(share), count, types) / 2
            for_edges[pairs] = halves.take(_pair_numbers(size, 1), 1)
            from_nodes = found["features"][:, split:].reshape(own_nodes.shape)
            if owned is None:
                for_nodes += from_nodes
                continue
            np.add.at(for_nodes, singles, from_nodes.astype(nodes.dtype))
            if self._may_cut(adjacency, uncut):
                for_edges[singles[0]] = np.nan  # Absent edges matter too, and no piece holds them.
        for_edges, for_nodes = _without_padding(for_edges, for_nodes, mask)
        return {"weights": for_weights, "adjacency": for_edges, "nodes": for_nodes}

    def cost(self, adjacency: np.ndarray, mask: Any = None, uncut: Any = False, **_: Any) -> Cost:
        adjacency = _without_padding(adjacency, None, mask)[0]
        groups = self._groups(adjacency, mask, uncut)
        costs = [self._evaluator(g.size).cost(features=adjacency[g.pairs]) for g in groups]  # type: ignore[attr-defined]
        is_cut = any(group.owned is not None and not group.owned.all() for group in groups)
        widest = max((cost.amplitudes for cost in costs), default=0)
        method = "light cones" if is_cut else "state vector"
        return Cost(method, widest, sum(cost.operations for cost in costs))

    def _may_cut(self, adjacency: np.ndarray, uncut: Any) -> bool:
        return self._reach is not None and not uncut and adjacency.shape[1] >= _SMALLEST_CUT

    def _groups(self, adjacency: np.ndarray, mask: Any, uncut: Any) -> list[_Group]:
        n = adjacency.shape[1]
        if self._channels and not adjacency.size:
            return []
        unpadded = mask is None or not self._compact or mask.all()
        if self._reach and self._may_cut(adjacency, uncut):
            patterns = adjacency.any(axis=3)
            patterns[:, np.arange(n), np.arange(n)] = True if mask is None else mask
            graphs = [graph_cones.cut(pattern, self._reach) for pattern in patterns]
            if unpadded and all(graph[0].nodes.shape[1] == n for graph in graphs):
                return [_Group(n)]
        elif unpadded:
            return [_Group(n)]
        else:
            graphs = [graph_cones.whole(live) for live in mask]
        by_size = collections.defaultdict(list)
        for sample, graph in enumerate(graphs):
            for pieces in graph:
                by_size[pieces.nodes.shape[1]].append((np.full(len(pieces.nodes), sample), *pieces))
        groups = []
        # The largest first, so that one too large for memory is refused at once.
        for size in sorted(by_size, reverse=True):
            samples, live, owned = map(np.concatenate, zip(*by_size[size], strict=True))
            pairs = samples[:, None, None], live[:, :, None], live[:, None]
            groups.append(_Group(size, pairs, (samples[:, None], live), owned))
        return groups


def _folded(square: np.ndarray) -> np.ndarray:
    """The gradient for a row of readouts, from that for their symmetric table."""
    return _triangle(square * _off_diagonal(square.shape[1]) + square.swapaxes(1, 2), 0)


@functools.cache
def _off_diagonal(size: int) -> np.ndarray:
    return 1 - np.eye(size, dtype=np.float32)[..., None]


def _triangle(square: np.ndarray, offset: int) -> np.ndarray:
    """Each sample's entries in the order of `np.triu_indices(n, offset)`, as one row."""
    batch, size, _, width = square.shape
    places = _upper(size, offset)
    entries = square.reshape(batch, size * size, width).take(places, 1)
    return entries.reshape(batch, len(places) * width)


@functools.cache
def _upper(size: int, offset: int) -> np.ndarray:
    return np.flatnonzero(np.triu(np.ones((size, size), bool), offset))


@functools.cache
def _pair_numbers(size: int, offset: int) -> np.ndarray:
    """Each pair's place in `_triangle`, in either order; -1 for a pair that it leaves out."""
    numbers, places = np.full((size, size), -1), _upper(size, offset)
    numbers.flat[places] = np.arange(len(places))
    return np.maximum(numbers, numbers.T)


def _features(adjacency: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    flat = nodes.reshape(len(nodes), math.prod(nodes.shape[1:]))
    return np.concatenate([_triangle(adjacency, 1), flat], axis=1)


def _without_padding(adjacency: np.ndarray, nodes: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
    nodes = np.empty((*adjacency.shape[:2], 0), adjacency.dtype) if nodes is None else nodes
    if nodes.shape[:2] != adjacency.shape[:2] or adjacency.shape[1] != adjacency.shape[2]:
        raise ValueError(
            "The adjacency must be [batch, n, n] and node features [batch, n, f], but they are "
            f"{list(adjacency.shape[:3])} and {list(nodes.shape)}."
        )
    if mask is None:
        return adjacency, nodes
    if mask.shape != adjacency.shape[:2]:
        raise ValueError(f"The mask must be {list(adjacency.shape[:2])}, not {list(mask.shape)}.")
    live = mask[:, :, None]
    return np.where((live & mask[:, None])[..., None], adjacency, 0), np.where(live, nodes, 0)


def _check(adjacency: np.ndarray, nodes: np.ndarray) -> None:
    for name, values in (("adjacency matrix", adjacency), ("node features", nodes)):
        if np.count_nonzero(np.isfinite(values)) < values.size:
            sample = np.argwhere(~np.isfinite(values))[0, 0]
            raise ValueError(f"Graph {sample} of the batch has NaN or infinity in its {name}.")
    mirrored = adjacency.swapaxes(1, 2)
    if np.count_nonzero(adjacency != mirrored):
        for sample, j, k, kind in np.argwhere(~np.isclose(adjacency, mirrored, 1e-5, 1e-6)):
            raise ValueError(
                f"Graph {sample} of the batch is directed: adjacency[{j}, {k}] is "
                f"{adjacency[sample, j, k, kind]:g} but adjacency[{k}, {j}] is "
                f"{adjacency[sample, k, j, kind]:g}. The matrix must be symmetric."
            )
    if np.count_nonzero(loops := adjacency.diagonal(axis1=1, axis2=2)):
        sample, _, node = np.argwhere(loops)[0]
        raise ValueError(
            f"Graph {sample} of the batch has a self-loop at node {node}. Zero the diagonal, and "
            "give its values as node features."
        )
