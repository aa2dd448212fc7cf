"""Chooses the qubits on which a circuit's wires start."""

import functools

import numpy as np

from tfq_ginv.devices.processor import Processor

Loads = tuple[tuple[tuple[int, int], int], ...]

_BEAM = 2000
# One SWAP outweighs any difference in error rates, and a gap between islands any number of SWAPs.
_SWAP_COST, _GAP = 100.0, 1e6


@functools.lru_cache(256)
def best_places(
    processor: Processor, wires: tuple[int, ...], loads: Loads, measured: frozenset[int]
) -> dict[int, int]:
    """A qubit for each wire: first with coupled wires close together, then with least error.

    A beam search adds one wire at a time, each the most strongly tied to those before it.

    Args:
        loads: The number of two-qubit gates on each pair of wires.
        measured: The wires whose readout error counts.
    """
    weights = np.zeros((len(wires), len(wires)))
    for pair, load in loads:
        a, b = map(wires.index, pair)
        weights[a, b] = weights[b, a] = weights[a, b] + load
    prices = processor.gate_errors + _SWAP_COST * (np.minimum(processor.distances, _GAP) - 1)
    order: list[int] = []
    beam, costs = np.zeros((1, 0), int), np.zeros(1)
    for _ in wires:
        wire = max(
            (k for k in range(len(wires)) if k not in order),
            key=lambda k: (np.count_nonzero(weights[k, order]), weights[k].sum()),
        )
        totals = costs[:, None] + processor.readout_errors * (wires[wire] in measured)
        for column in np.flatnonzero(weights[wire, order]):
            totals += weights[wire, order[column]] * prices[beam[:, column]]
        np.put_along_axis(totals, beam, np.inf, axis=1)
        width = min(_BEAM, np.isfinite(totals).sum())
        best = np.argpartition(totals, width - 1, axis=None)[:width]
        rows, places = np.unravel_index(best, totals.shape)
        beam, costs = np.column_stack([beam[rows], places]), totals[rows, places]
        order.append(wire)
    return {wires[k]: int(place) for k, place in zip(order, beam[costs.argmin()], strict=True)}
