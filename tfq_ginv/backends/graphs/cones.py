"""Cuts a sparse graph into the small subgraphs that its local readouts depend on."""

import collections
import functools
import operator
import threading
from typing import NamedTuple

import cachetools
import numpy as np

from tfq_ginv.paulis import bits

_CACHE_BYTES = 1 << 28


class Reach(NamedTuple):
    """How far a readout sees: `radius` edges from its node, or from either end if `edges`."""

    radius: int
    edges: bool


class Pieces(NamedTuple):
    """Induced subgraphs of one size, and which of their readouts count for the whole graph."""

    nodes: np.ndarray  # [pieces, size]
    owned: np.ndarray  # bool [pieces, size, size]; a node's own readouts are on the diagonal


def whole(live: np.ndarray) -> list[Pieces]:
    """The graph on the nodes marked `live`, uncut."""
    nodes = np.flatnonzero(live)
    return [Pieces(nodes[None], np.ones((1, len(nodes), len(nodes)), bool))] if len(nodes) else []


def cut(pattern: np.ndarray, reach: Reach) -> list[Pieces]:
    """The cheapest pieces. `pattern` is bool [n, n]: the edges, and live nodes on the diagonal."""
    return _cut(np.packbits(pattern, axis=1, bitorder="little").tobytes(), len(pattern), reach)


def _size(groups: list[Pieces]) -> int:
    return sum(9 * pieces.owned.size + 512 for pieces in groups) + 512


@cachetools.cached(cachetools.LRUCache(_CACHE_BYTES, getsizeof=_size), lock=threading.Lock())
def _cut(packed: bytes, n: int, reach: Reach) -> list[Pieces]:
    width = len(packed) // n
    rows = (int.from_bytes(packed[v * width : (v + 1) * width], "little") for v in range(n))
    neighbours = {1 << v: row for v, row in enumerate(rows) if row}

    def ball(nodes: int, radius: int) -> int:
        frontier = nodes
        for _ in range(radius):
            grown = functools.reduce(operator.or_, (neighbours[v] for v in bits(frontier)), nodes)
            nodes, frontier = grown, grown & ~nodes
            if not frontier:
                break
        return nodes

    balls = {node: ball(node, reach.radius) for node in neighbours}
    owners: dict[int, list[tuple[int, int]]] = {}
    unseen = sum(neighbours)
    while unseen:
        component = ball(unseen & -unseen, n)
        unseen &= ~component
        sites = [
            (a, b)
            for a in bits(component)
            for b in bits(neighbours[a] if reach.edges else a)
            if a <= b
        ]
        own = _hosts(sites, balls)
        cheaper = sum(map(_work, own)) < _work(component)
        owners |= own if cheaper else {component: sites}
    return _grouped(owners)


def _work(nodes: int) -> int:
    return nodes.bit_count() << nodes.bit_count()


def _hosts(sites: list[tuple[int, int]], balls: dict[int, int]) -> dict[int, list[tuple[int, int]]]:
    """The sites' cones, without those that lie within another, and the sites that each serves."""
    served: dict[int, list[tuple[int, int]]] = {}
    covering: dict[int, list[int]] = collections.defaultdict(list)
    for a, b in sorted(sites, key=lambda site: -(balls[site[0]] | balls[site[1]]).bit_count()):
        cone = balls[a] | balls[b]
        host = next((other for other in covering[a] if not cone & ~other), None)
        if host is None:
            host, served[cone] = cone, []
            for node in bits(cone):
                covering[node].append(cone)
        served[host].append((a, b))
    return served


def _grouped(owners: dict[int, list[tuple[int, int]]]) -> list[Pieces]:
    by_size = collections.defaultdict(list)
    for piece, sites in owners.items():
        places = {node: place for place, node in enumerate(bits(piece))}
        owned = np.zeros((len(places), len(places)), bool)
        for a, b in sites:
            owned[places[a], places[b]] = owned[places[b], places[a]] = True
        by_size[len(places)].append(([node.bit_length() - 1 for node in places], owned))
    return [Pieces(*map(np.array, zip(*group, strict=True))) for group in by_size.values()]
