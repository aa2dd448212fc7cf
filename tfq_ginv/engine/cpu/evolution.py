"""Kernels for exact evolution under Pauli words that do not commute."""

import math

from tfq_ginv.engine.cpu import series
from tfq_ginv.engine.cpu.pauli_sums import add_overlaps, multiply
from tfq_ginv.engine.cpu.plan import SLOT, X, Z
from tfq_ginv.engine.cpu.simd import Array, inlined, kernel, lane_count, popcount
from tfq_ginv.engine.cpu.transfers import copy_vectors
from tfq_ginv.limits import EVOLUTION_NORM, TooLargeError

_TOO_LONG = f"An evolution under non-commuting terms has |time| * ||H|| above {EVOLUTION_NORM:,}."


@inlined
def _anticommutes_with_all(term: Array, others: Array) -> bool:
    for k in range(len(others)):
        if not popcount(term[X] & others[k, Z] ^ term[Z] & others[k, X]) & 1:
            return False
    return True


@kernel
def _norm_bound(terms: Array, angles: Array) -> float:
    """Over all lanes. In a run of words that anticommute, the coefficients add in squares."""
    lanes, first, total = lane_count(angles), 0, 0.0
    for last in range(1, len(terms) + 1):
        if last < len(terms) and _anticommutes_with_all(terms[last], terms[first:last]):
            continue
        largest = 0.0
        for lane in range(lanes):
            squares = 0.0
            for k in range(first, last):
                squares += angles[terms[k, SLOT] * lanes + lane] ** 2
            largest = max(largest, squares)
        first, total = last, total + 2 * math.pi * math.sqrt(largest)
    if not total <= EVOLUTION_NORM:
        raise TooLargeError(_TOO_LONG)
    return total


@kernel
def _advance(
    state: Array,
    time: float,
    norm: float,
    span: int,
    base: int,
    terms: Array,
    angles: Array,
    block: Array,
    scratch: Array,
) -> None:
    """exp(-i time H) as a polynomial in H, factor by factor, which needs only one spare state."""
    pieces, size = math.ceil(abs(time) * norm / series.NORMS[-1]), 0
    while size < len(series.NORMS) - 1 and series.NORMS[size] * pieces < abs(time) * norm:
        size += 1
    source, target, swapped = state, scratch, False
    for _ in range(pieces):
        for k in range(series.FACTORS.shape[2]):
            step = 2 * math.pi * time / pieces * series.FACTORS[state.itemsize // 8, size, k]
            if step == 0:
                break
            multiply(target, source, 1.0, step, 0, span, base, terms, angles, block)
            source, target, swapped = target, source, not swapped
    if swapped:
        copy_vectors(state, scratch, 0, span)


@kernel
def evolve(
    state: Array,
    cotangent: Array | None,
    span: int,
    base: int,
    terms: Array,
    ratios_vary: int,
    angles: Array,
    sums: Array,
    block: Array,
    scratch: Array,
) -> None:
    """exp(-i sum angle_k P_k) in place; backwards, with gradients, given a `cotangent`.

    The gradient for angle_k is the integral of Im <cotangent|P_k|state> along the evolution. When
    the angles vary only in proportion, their weighted total is constant and one point gives it.
    """
    norm = _norm_bound(terms, angles)
    if cotangent is None:
        _advance(state, 1.0, norm, span, base, terms, angles, block, scratch)
        return
    pieces = nodes = 1
    if ratios_vary:
        pieces = int(norm / series.QUADRATURE_NORM) + 1
        nodes = series.NODES_SINGLE if state.itemsize == 4 else series.NODES_DOUBLE
    reached = 0.0
    for point in range(pieces * nodes + 1):
        piece, node = point // nodes, point % nodes
        time = min(1.0, (piece + series.QUADRATURE[nodes, 0, node]) / pieces)
        _advance(state, reached - time, norm, span, base, terms, angles, block, scratch)
        _advance(cotangent, reached - time, norm, span, base, terms, angles, block, scratch)
        reached = time
        if piece < pieces:
            weight = series.QUADRATURE[nodes, 1, node] / pieces
            add_overlaps(cotangent, state, weight, 0, span, base, terms, sums, block)
