"""Runs a family of blueprints, one for each number of nodes, on batches of graphs."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfq_ginv.backends.blueprint import Evaluator

_NOTHING_KEPT = np.empty(0)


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
    """

    def __init__(self, evaluator: Callable[[int], Evaluator], channels: int, compact: bool) -> None:
        self._evaluator = functools.cache(evaluator)
        self._channels, self._compact = channels, compact
        self.hazards: dict[str, str] = {}

    def forward(
        self, weights: Any, adjacency: np.ndarray, nodes: Any = None, mask: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        adjacency, nodes = _without_padding(adjacency, nodes, mask)
        _check(adjacency, nodes)
        outputs = np.zeros((*adjacency.shape[:3], self._channels), weights.dtype)
        kept = _NOTHING_KEPT
        for size, pairs, singles in self._groups(adjacency, mask):
            features = _features(adjacency[pairs], nodes[singles])
            values, kept = self._evaluator(size).forward(weights=weights, features=features)
            if not self._channels:
                return values, kept
            table = values.reshape(len(values), -1, self._channels)
            outputs[pairs] = table[:, _pair_numbers(size)]
            kept = kept if pairs is ... else _NOTHING_KEPT
        return outputs, kept

    def backward(
        self,
        upstream: np.ndarray,
        kept: np.ndarray,
        weights: Any,
        adjacency: np.ndarray,
        nodes: Any = None,
        mask: Any = None,
    ) -> dict[str, Any]:
        adjacency, nodes = _without_padding(adjacency, nodes, mask)
        for_weights = np.zeros(len(weights))
        for_edges, for_nodes = np.zeros_like(adjacency), np.zeros_like(nodes)
        for size, pairs, singles in self._groups(adjacency, mask):
            share, own_edges, own_nodes = upstream[pairs], adjacency[pairs], nodes[singles]
            if self._channels:
                j, k = _upper(size, 0)
                share = (share[:, j, k] + share[:, k, j] * (j != k)[:, None]).reshape(
                    len(share), -1
                )
            found = self._evaluator(size).backward(
                share, kept, weights=weights, features=_features(own_edges, own_nodes)
            )
            for_weights += found["weights"]
            j, k = _upper(size, 1)
            split = len(j) * adjacency.shape[3]
            half = found["features"][:, :split].reshape(len(share), len(j), adjacency.shape[3]) / 2
            symmetric = np.zeros_like(own_edges)
            symmetric[:, j, k] = symmetric[:, k, j] = half
            for_edges[pairs] = symmetric
            for_nodes[singles] = found["features"][:, split:].reshape(own_nodes.shape)
        for_edges, for_nodes = _without_padding(for_edges, for_nodes, mask)
        return {"weights": for_weights, "adjacency": for_edges, "nodes": for_nodes}

    def _groups(self, adjacency: np.ndarray, mask: Any) -> Iterator[tuple[int, Any, Any]]:
        """Each size in the batch, with indices for its graphs' pairs of nodes and their nodes."""
        if self._channels and not adjacency.size:
            return
        if mask is None or not self._compact or mask.all():
            yield adjacency.shape[1], ..., ...
            return
        sizes = mask.sum(axis=1)
        for size in np.unique(sizes[sizes > 0]).tolist():
            samples = np.flatnonzero(sizes == size)[:, None]
            live = np.nonzero(mask[samples[:, 0]])[1].reshape(-1, size)
            yield size, (samples[:, None], live[:, :, None], live[:, None]), (samples, live)


@functools.cache
def _upper(size: int, offset: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(size, offset)


@functools.cache
def _pair_numbers(size: int) -> np.ndarray:
    numbers, (j, k) = np.zeros((size, size), int), _upper(size, 0)
    numbers[j, k] = numbers[k, j] = np.arange(len(j))
    return numbers


def _features(adjacency: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    j, k = _upper(adjacency.shape[1], 1)
    edges = adjacency[:, j, k]
    return np.hstack(
        [part.reshape(len(part), math.prod(part.shape[1:])) for part in (edges, nodes)]
    )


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
        if not np.isfinite(values).all():
            sample = np.argwhere(~np.isfinite(values))[0, 0]
            raise ValueError(f"Graph {sample} of the batch has NaN or infinity in its {name}.")
    mirrored = adjacency.swapaxes(1, 2)
    if (adjacency != mirrored).any():
        for sample, j, k, kind in np.argwhere(~np.isclose(adjacency, mirrored, 1e-5, 1e-6)):
            raise ValueError(
                f"Graph {sample} of the batch is directed: adjacency[{j}, {k}] is "
                f"{adjacency[sample, j, k, kind]:g} but adjacency[{k}, {j}] is "
                f"{adjacency[sample, k, j, kind]:g}. The matrix must be symmetric."
            )
    if (loops := adjacency.diagonal(axis1=1, axis2=2)).any():
        sample, _, node = np.argwhere(loops)[0]
        raise ValueError(
            f"Graph {sample} of the batch has a self-loop at node {node}. Zero the diagonal, and "
            "give its values as node features."
        )
