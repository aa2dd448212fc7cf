"""Brings the wires of each two-qubit block together, with as few native gates as can be found."""

import collections
import functools
from collections.abc import Iterator
from typing import NamedTuple

import cirq
import networkx as nx

from tfq_ginv.devices.blocks import SWAP, Block, light_cone, merged
from tfq_ginv.devices.placement import Loads, best_places
from tfq_ginv.devices.processor import Processor

Pairs = tuple[tuple[int, ...], ...]


class Route(NamedTuple):
    """Where wires start, and the order of gates: each a pair's number, or two wires to swap."""

    start: dict[int, int]
    steps: list[int | tuple[int, ...]]


class Routed(NamedTuple):
    """Blocks on a processor's qubits, where each wire ends, and the native gates on each pair."""

    blocks: list[Block]
    end: dict[int, int]
    loads: Loads


def route(blocks: list[Block], measured: frozenset[int], processor: Processor) -> Routed:
    """The cheapest of several routes, moved to the best qubits that have its shape.

    Cirq's default route is always among them, unless one needs no SWAP at all. Without a
    device, the wires stay as they are.
    """
    compact = list(merged(blocks))
    if not processor.qubits:
        return Routed(light_cone(compact, measured), {wire: wire for wire in measured}, ())
    wires = tuple(sorted(measured.union(*(block.wires for block in blocks))))
    if len(wires) > len(processor.qubits):
        raise ValueError(
            f"Too many qubits: the circuit needs {len(wires)}, copies and ancillas included, but "
            f"{processor.name} has {len(processor.qubits)}."
        )
    options = [(compact, way) for way in _routes(processor, wires, _pairs(compact), measured)]
    if len(options) > 1 and nx.is_connected(processor.graph):
        options.append((blocks, _cirq_route(processor, wires, _pairs(blocks), None)))
    routed = (_follow(source, way, measured, processor) for source, way in options)
    return _relocated(min(routed, key=lambda one: sum(n for _, n in one.loads)), processor)


def _pairs(blocks: list[Block]) -> Pairs:
    return tuple(block.wires for block in blocks if len(block.wires) == 2)


@functools.lru_cache(256)
def _routes(
    processor: Processor, wires: tuple[int, ...], pairs: Pairs, measured: frozenset[int]
) -> list[Route]:
    start = best_places(processor, wires, tuple(collections.Counter(pairs).items()), measured)
    if all(processor.graph.has_edge(start[a], start[b]) for a, b in pairs):
        return [Route(start, [*range(len(pairs))])]
    start = _connected(start, pairs, processor)
    routes = []
    # Where a circuit's reverse leaves the wires is a good place for the circuit to start.
    for order in (pairs, pairs[::-1], pairs, pairs[::-1], pairs):
        routes.append(_cirq_route(processor, wires, order, tuple(start.items())))
        start = dict(start)
        for a, b in (step for step in routes[-1].steps if isinstance(step, tuple)):
            start[a], start[b] = start[b], start[a]
    return routes[::2]


def _connected(start: dict[int, int], pairs: Pairs, processor: Processor) -> dict[int, int]:
    """`start` with spare wires, numbered below zero, on the qubits that SWAPs must cross."""
    start = dict(start)
    for a, b in dict.fromkeys(pairs):
        if not nx.has_path(processor.graph, start[a], start[b]):
            largest = max(map(len, nx.connected_components(processor.graph)))
            raise ValueError(
                f"Too many qubits: those that the circuit couples do not fit on a connected part "
                f"of {processor.name}, the largest of which has {largest}."
            )
        if not nx.has_path(processor.graph.subgraph(start.values()), start[a], start[b]):
            for place in nx.shortest_path(processor.graph, start[a], start[b]):
                if place not in start.values():
                    start[-len(start)] = place
    return start


@functools.lru_cache(256)
def _cirq_route(
    processor: Processor,
    wires: tuple[int, ...],
    pairs: Pairs,
    start: tuple[tuple[int, int], ...] | None,
) -> Route:
    line, qubits = cirq.LineQubit, processor.qubits
    skeleton = cirq.Circuit.from_moments(
        cirq.I.on_each(map(line, wires)),
        *(cirq.CZ(line(a), line(b)).with_tags(k) for k, (a, b) in enumerate(pairs)),
    )
    mapper = start and cirq.HardCodedInitialMapper({line(w): qubits[place] for w, place in start})
    routed, first, _ = cirq.RouteCQC(processor.couplers).route_circuit(
        skeleton, initial_mapper=mapper or None
    )
    held = {qubit: wire.x for wire, qubit in first.items()}  # type: ignore[attr-defined]
    found = Route({wire: qubits.index(qubit) for qubit, wire in held.items()}, [])
    for operation in routed.all_operations():
        if operation.gate == cirq.SWAP:
            a, b = operation.qubits
            held[a], held[b] = held[b], held[a]
            found.steps.append((held[a], held[b]))
        elif operation.tags:
            found.steps.append(operation.tags[0])  # type: ignore[arg-type]
    return found


def _follow(
    blocks: list[Block], way: Route, measured: frozenset[int], processor: Processor
) -> Routed:
    waiting: dict[int, list[Block]] = collections.defaultdict(list)
    groups = []
    for block in blocks:
        if len(block.wires) == 1:
            waiting[block.wires[0]].append(block)
        else:
            groups.append([*(one for w in block.wires for one in waiting.pop(w, ())), block])
    places = dict(way.start)

    def placed() -> Iterator[Block]:
        for step in way.steps:
            if isinstance(step, tuple):
                a, b = step
                places[a], places[b] = places[b], places[a]
                yield Block(step, SWAP[None]).moved(places)
            else:
                yield from (block.moved(places) for block in groups[step])
        yield from (block.moved(places) for rest in waiting.values() for block in rest)

    result = light_cone(list(merged(placed())), [places[wire] for wire in measured])
    coupling = [block for block in result if len(block.wires) == 2]
    loads: collections.Counter = collections.Counter()
    for block, counts in zip(coupling, processor.entangler.counts(coupling), strict=True):
        loads[tuple(sorted(block.wires))] += processor.entangler.enough(counts)
    return Routed(result, {wire: places[wire] for wire in measured}, tuple(sorted(loads.items())))


def _relocated(routed: Routed, processor: Processor) -> Routed:
    read = frozenset(routed.end.values())
    used = tuple(sorted(read.union(*(block.wires for block in routed.blocks))))
    places = best_places(processor, used, routed.loads, read)
    loads = tuple(((places[a], places[b]), load) for (a, b), load in routed.loads)
    if not all(processor.graph.has_edge(*pair) for pair, _ in loads):
        return routed
    end = {wire: places[place] for wire, place in routed.end.items()}
    return Routed([block.moved(places) for block in routed.blocks], end, loads)
