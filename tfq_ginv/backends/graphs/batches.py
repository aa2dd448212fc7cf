"""Runs a family of blueprints, one for each number of nodes, on batches of graphs."""

import collections
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tfq_ginv.backends.graphs import cones as graph_cones
from tfq_ginv.backends.stages import NOTHING, Jet, JetPullBack, PullBack, Signal, Stage, Wanted
from tfq_ginv.engine import Cost
from tfq_ginv.engine.methods import LightCones, StateVector
from tfq_ginv.states import Zero

PADDING = -1
"""On the diagonal of an adjacency matrix, it marks a row that is no node."""

_SMALLEST_CUT = 13  # nodes; smaller graphs cost less to simulate than to cut
_NO_EDGE_GRADIENT = (
    "Large sparse graphs run on light cones, which give no gradient for the adjacency. Open the "
    "GradientTape inside any tf.function, so that the layer can see that it is wanted and simulate "
    "whole graphs."
)


class _Group(NamedTuple):
    """Graphs, or pieces of graphs, of one size, as indices into the batch."""

    size: int
    pairs: Any = ...
    singles: Any = ...
    owned: Any = None


class Graphs(Stage):
    """Feeds graphs to circuits whose features are a graph's edge weights and node features.

    Features come in the order of `np.triu_indices(n, 1)` and edge type, then of node and column.
    Readouts come in the order of `np.triu_indices(n)` and channel. They are returned as
    [batch, n, n, channels], with nodes on the diagonal.

    Args:
        sized: Gives the stage for graphs of n nodes.
        dtype: The precision of the states.
        channels: The readouts for each node or pair of nodes; 0 if the outputs are not per node.
        compact: Whether to simulate each graph on its own nodes only. Otherwise a padding node is
            a qubit that nothing couples to.
        reach: How far the readouts see, if graphs may be cut into light cones.
        fixed_edges: Whether the adjacency's gradient counts only where there is an edge. Light
            cones give that much.
    """

    def __init__(
        self,
        sized: Callable[[int], Stage],
        dtype: np.dtype,
        channels: int,
        compact: bool,
        reach: graph_cones.Reach | None = None,
        fixed_edges: bool = False,
    ) -> None:
        self._sized, self._dtype = sized, dtype
        self._needs_whole = Wanted.NOTHING if fixed_edges else Wanted.ADJACENCY
        self._channels, self._compact, self._reach = channels, compact, reach

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        graphs = _checked(signal)
        groups = self._groups(graphs)
        passes = [self._sized(group.size).forward(self._piece(graphs, group)) for group in groups]

        def pull_back(gradient: Signal) -> Signal:
            pairs = zip(groups, passes, strict=True)
            found = (way_back(self._share(gradient, group)) for group, (_, way_back) in pairs)
            return self._gathered(graphs, groups, found)

        return self._joined(graphs, groups, [output for output, _ in passes]), pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        graphs = _checked(jet[0])
        parts = [graphs, *(_change(part, graphs) for part in jet[1:])]
        moves_edges = any(part.adjacency.any() for part in parts[1:])
        wanted = graphs.wanted | Wanted.ADJACENCY if moves_edges else graphs.wanted
        groups = self._groups(graphs._replace(wanted=wanted))
        passes = [
            self._sized(group.size).jets([self._piece(part, group) for part in parts])
            for group in groups
        ]

        def pull_back(gradients: Jet) -> Jet:
            found = (
                way_back([self._share(gradient, group) for gradient in gradients])[0]
                for group, (_, way_back) in zip(groups, passes, strict=True)
            )
            return [self._gathered(graphs, groups, found)] * len(jet)

        by_part = ([outputs[k] for outputs, _ in passes] for k in range(len(jet)))
        return [self._joined(graphs, groups, outputs) for outputs in by_part], pull_back

    def _joined(self, graphs: Signal, groups: list[_Group], outputs: list[Signal]) -> Signal:
        """The whole batch's output, from each group's."""
        table = np.zeros((*graphs.adjacency.shape[:3], self._channels), graphs.weights.dtype)
        result = Signal(values=table)
        for group, output in zip(groups, outputs, strict=True):
            if not self._channels:
                result = output
                continue
            rows = output.values.reshape(len(output.values), -1, self._channels)
            squares = rows.take(_pair_numbers(group.size, 0), axis=1)
            if group.owned is None:
                result = Signal(values=squares)
            else:
                places = tuple(axis[group.owned] for axis in np.broadcast_arrays(*group.pairs))
                table[places] = squares[group.owned]
        return result

    def _piece(self, graphs: Signal, group: _Group) -> Signal:
        """What the circuit of the group's size is given."""
        assert graphs.nodes is not None
        features = _features(graphs.adjacency[group.pairs], graphs.nodes[group.singles])
        wanted = Wanted.WEIGHTS if Wanted.WEIGHTS in graphs.wanted else Wanted.NOTHING
        if Wanted.ADJACENCY in graphs.wanted or Wanted.NODES in graphs.wanted:
            wanted |= Wanted.FEATURES
        start = Zero(len(features), group.size, self._dtype)
        return Signal(graphs.weights, features, (start,), wanted=wanted, replays=graphs.replays)

    def _share(self, gradient: Signal, group: _Group) -> Signal:
        """The gradient for a group's output, from that for the whole batch's."""
        if not self._channels:
            return gradient
        share, owned = gradient.values[group.pairs], group.owned
        return Signal(values=_folded(share if owned is None else share * owned[..., None]))

    def _gathered(self, graphs: Signal, groups: list[_Group], slopes: Iterable[Signal]) -> Signal:
        """The gradient for the graphs, from that for each group's piece."""
        assert graphs.nodes is not None
        wants_edges, wants_nodes = Wanted.ADJACENCY in graphs.wanted, Wanted.NODES in graphs.wanted
        for_weights, for_nodes = np.zeros(len(graphs.weights)), np.zeros(graphs.nodes.shape)
        for_edges = np.zeros(graphs.adjacency.shape) if wants_edges else NOTHING
        for (size, pairs, singles, _), found in zip(groups, slopes, strict=True):
            if Wanted.WEIGHTS in graphs.wanted:
                for_weights += found.weights
            count, types = math.comb(size, 2), graphs.adjacency.shape[3]
            if wants_edges:
                halves = np.zeros((len(found.features), count + 1, types))
                halves[:, :count] = (
                    found.features[:, : count * types].reshape(halves[:, :count].shape) / 2
                )
                np.add.at(for_edges, pairs, halves.take(_pair_numbers(size, 1), axis=1))
            if wants_nodes:
                own = found.features[:, count * types :].reshape(for_nodes[singles].shape)
                np.add.at(for_nodes, singles, own)
        if graphs.mask is not None:
            for_nodes *= graphs.mask[..., None]
            for_edges = _without_padding(for_edges, graphs.mask) if wants_edges else NOTHING
        return Signal(weights=for_weights, adjacency=for_edges, nodes=for_nodes)

    def cost(self, signal: Signal) -> Cost:
        graphs = _checked(signal)
        groups = self._groups(graphs)
        found = (self._sized(group.size).cost(self._piece(graphs, group)) for group in groups)
        costs = [cost for cost in found if cost]
        is_cut = any(group.owned is not None and not group.owned.all() for group in groups)
        widest = max((cost.amplitudes for cost in costs), default=0)
        method = LightCones.name if is_cut else StateVector.name
        return Cost(method, widest, sum(cost.operations for cost in costs))

    def _groups(self, graphs: Signal) -> list[_Group]:
        adjacency, mask = graphs.adjacency, graphs.mask
        n = adjacency.shape[1]
        if self._channels and not adjacency.size:
            return []
        unpadded = mask is None or not self._compact or mask.all()
        # The gradient for the adjacency holds absent edges too, which lie in no piece.
        foreseen = graphs.wanted if graphs.replays is None else graphs.replays
        if self._reach and n >= _SMALLEST_CUT and not self._needs_whole & foreseen:
            patterns = adjacency.any(axis=3)
            patterns[:, np.arange(n), np.arange(n)] = True if mask is None else mask
            cuts = [graph_cones.cut(pattern, self._reach) for pattern in patterns]
            if unpadded and all(cut[0].nodes.shape[1] == n for cut in cuts):
                return [_Group(n)]
            if self._needs_whole & graphs.wanted:
                raise ValueError(_NO_EDGE_GRADIENT)
        elif unpadded or mask is None:
            return [_Group(n)]
        else:
            cuts = [graph_cones.whole(live) for live in mask]
        by_size = collections.defaultdict(list)
        for sample, cut in enumerate(cuts):
            for pieces in cut:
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


def _checked(signal: Signal) -> Signal:
    """The graphs with zeros for their padding, node features, and a mask if there is padding."""
    adjacency, nodes, mask = signal.adjacency, signal.nodes, signal.mask
    nodes = np.empty((*adjacency.shape[:2], 0), adjacency.dtype) if nodes is None else nodes
    if nodes.shape[:2] != adjacency.shape[:2] or adjacency.shape[1] != adjacency.shape[2]:
        raise ValueError(
            "The adjacency must be [batch, n, n] and node features [batch, n, f], but they are "
            f"{list(adjacency.shape[:3])} and {list(nodes.shape)}."
        )
    if mask is not None and mask.shape != adjacency.shape[:2]:
        raise ValueError(f"The mask must be {list(adjacency.shape[:2])}, not {list(mask.shape)}.")
    is_marked = adjacency[..., 0].diagonal(axis1=1, axis2=2) == PADDING
    if np.count_nonzero(is_marked):
        mask = ~is_marked if mask is None else mask & ~is_marked
    if mask is not None:
        adjacency, nodes = _without_padding(adjacency, mask), np.where(mask[..., None], nodes, 0)
    _check_values(adjacency, nodes)
    return signal._replace(adjacency=adjacency, nodes=nodes, mask=mask)


def _change(given: Signal, graphs: Signal) -> Signal:
    """A change in the input as one in the checked `graphs`, which are undirected."""
    assert graphs.nodes is not None
    adjacency = (given.adjacency + given.adjacency.swapaxes(1, 2)) / 2
    nodes = graphs.nodes if given.nodes is None else given.nodes
    if graphs.mask is not None:
        adjacency, nodes = _without_padding(adjacency, graphs.mask), nodes * graphs.mask[..., None]
    return given._replace(adjacency=adjacency, nodes=nodes)


def _without_padding(adjacency: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where((mask[:, :, None] & mask[:, None])[..., None], adjacency, 0)


def _check_values(adjacency: np.ndarray, nodes: np.ndarray) -> None:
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
