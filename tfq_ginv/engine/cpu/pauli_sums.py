"""Kernels for sums of Pauli words, whose coefficients may differ from lane to lane.

Words that flip the same qubits differ only by a diagonal of signs. On a block of vectors those
diagonals add up through one small Walsh-Hadamard transform, so all such words cost one pass.
`terms` come sorted so that they stand together. `block` is room for `WIDE_BLOCK` real vectors.
"""

import math
from typing import Any

import numpy as np

from tfq_ginv.engine.cpu import series
from tfq_ginv.engine.cpu.simd import (
    accumulate,
    conjugate,
    exchange,
    inlined,
    kernel,
    lane_count,
    load,
    load_real,
    pack,
    phasor,
    popcount,
    signs,
    splat,
    store,
    times_i,
    walsh,
    zero,
)
from tfq_ginv.engine.plan import BLOCK, LANE_FIELD, LANE_MASK, NEGATE, SLOT, WIDE_BLOCK, X, Z

Array = np.ndarray

_MANY_TERMS = 10
_LONGEST_EVOLUTION = 1e6
_TOO_LONG = "An evolution under non-commuting terms has |time| * sum |coefficients| above 1e6."


@inlined
def _sign(like: Array, terms: Array, k: int, vector: int) -> Any:
    z = terms[k, Z]
    return signs(like, z, terms[k, NEGATE] + popcount((z >> LANE_FIELD) & vector))


@inlined
def _row(terms: Array, k: int, rows: int) -> int:
    return (terms[k, Z] >> LANE_FIELD) & (rows - 1)


@inlined
def _block_rows(terms: Array, start: int, stop: int) -> int:
    """Each term costs the same on a block of any size, so many terms pay for a wider transform."""
    fits = (start | stop) & (WIDE_BLOCK - 1) == 0
    return WIDE_BLOCK if fits and len(terms) > _MANY_TERMS else BLOCK


@kernel
def _transform(block: Array, rows: int) -> None:
    for first in range(0, rows, BLOCK):
        walsh(block, first, 1)
    for first in range(BLOCK if rows > BLOCK else 0):
        walsh(block, first, BLOCK)


@inlined
def _is_odd(terms: Array, k: int) -> int:
    return popcount(terms[k, X] & terms[k, Z]) & 1


@inlined
def _count_alike(terms: Array, first: int) -> int:
    """How many terms from `first` on differ from it only by signs."""
    last = first + 1
    while (
        last < len(terms)
        and terms[last, X] == terms[first, X]
        and _is_odd(terms, last) == _is_odd(terms, first)
    ):
        last += 1
    return last - first


@kernel
def _spread(block: Array, rows: int, terms: Array, coefficients: Array, vector: int) -> None:
    """Fills `block` with the terms' summed diagonal on the `rows` vectors from `vector` on."""
    total = zero(block).real
    for row in range(rows):
        store(block, row, total)
    row = _row(terms, 0, rows)
    for k in range(len(terms)):
        if _row(terms, k, rows) != row:
            store(block, row, load_real(block, row) + total)
            row, total = _row(terms, k, rows), zero(block).real
        total += _sign(block, terms, k, vector) * load_real(coefficients, terms[k, SLOT])
    store(block, row, load_real(block, row) + total)
    _transform(block, rows)


@kernel
def _collect(block: Array, rows: int, terms: Array, sums: Array, vector: int) -> None:
    """The transpose of `_spread`: adds each term's signed total of `block` to its sum."""
    _transform(block, rows)
    slot, total = terms[0, SLOT], zero(block).real
    for k in range(len(terms)):
        if terms[k, SLOT] != slot:
            accumulate(total, sums, slot)
            slot, total = terms[k, SLOT], zero(block).real
        total += _sign(block, terms, k, vector) * load_real(block, _row(terms, k, rows))
    accumulate(total, sums, slot)


@inlined
def _moved(state: Array, index: int, x: int, odd: int) -> Any:
    value = load(state, index ^ (x >> LANE_FIELD))
    if x & LANE_MASK:
        value = exchange(value, x & LANE_MASK)
    return zero(state) - times_i(value) if odd else value


@kernel
def apply_phase(
    state: Array,
    cotangent: Any,
    span: int,
    base: int,
    terms: Array,
    angles: Array,
    sums: Array,
    block: Array,
) -> None:
    """exp(-i sum angle_k Z-word_k) in place; backwards, with gradients, given a `cotangent`."""
    rows = _block_rows(terms, 0, span)
    for start in range(0, span, rows):
        _spread(block, rows, terms, angles, base | start)
        for row in range(rows):
            factor, value = phasor(load_real(block, row)), load(state, start + row)
            if cotangent is None:
                store(state, start + row, conjugate(factor) * value)
            else:
                left = load(cotangent, start + row)
                store(block, row, (conjugate(left) * value).imag)
                store(state, start + row, factor * value)
                store(cotangent, start + row, factor * left)
        if cotangent is not None:
            _collect(block, rows, terms, sums, base | start)


@kernel
def multiply(
    out: Array,
    state: Array,
    start: int,
    stop: int,
    base: int,
    terms: Array,
    coefficients: Array,
    block: Array,
) -> None:
    """out = (sum_k coefficient_k P_k) state, on the vectors from `start` to `stop`."""
    for i in range(start, stop):
        store(out, i, zero(out))
    first = 0
    while first < len(terms):
        alike = terms[first : first + _count_alike(terms, first)]
        x, odd = terms[first, X], _is_odd(terms, first)
        if len(alike) == 1:
            coefficient = load_real(coefficients, alike[0, SLOT])
            for i in range(start, stop):
                weight = _sign(out, alike, 0, base | i) * coefficient
                store(out, i, load(out, i) + weight * _moved(state, i, x, odd))
        else:
            rows = _block_rows(alike, start, stop)
            for corner in range(start, stop, rows):
                _spread(block, rows, alike, coefficients, base | corner)
                for i in range(corner, corner + rows):
                    weight = load_real(block, i - corner)
                    store(out, i, load(out, i) + weight * _moved(state, i, x, odd))
        first += len(alike)


@kernel
def add_overlaps(
    left: Array,
    state: Array,
    weight: complex,
    start: int,
    stop: int,
    base: int,
    terms: Array,
    sums: Array,
    block: Array,
) -> None:
    """sums_k += Re(weight <left|P_k|state>), over the vectors from `start` to `stop`."""
    factor = pack(splat(state, weight.real), splat(state, weight.imag))
    first = 0
    while first < len(terms):
        alike = terms[first : first + _count_alike(terms, first)]
        x, odd = terms[first, X], _is_odd(terms, first)
        rows = _block_rows(alike, start, stop)
        for corner in range(start, stop, rows):
            total = zero(state).real
            for i in range(corner, corner + rows):
                overlap = (factor * (conjugate(load(left, i)) * _moved(state, i, x, odd))).real
                if len(alike) == 1:
                    total += _sign(state, alike, 0, base | i) * overlap
                else:
                    store(block, i - corner, overlap)
            if len(alike) == 1:
                accumulate(total, sums, alike[0, SLOT])
            else:
                _collect(block, rows, alike, sums, base | corner)
        first += len(alike)


@kernel
def _norm_bound(terms: Array, angles: Array) -> float:
    lanes, largest = lane_count(angles), 0.0
    for lane in range(lanes):
        total = 0.0
        for k in range(len(terms)):
            total += abs(angles[terms[k, SLOT] * lanes + lane])
        largest = max(largest, 2 * math.pi * total)
    if not largest <= _LONGEST_EVOLUTION:
        raise ValueError(_TOO_LONG)
    return largest


@kernel
def _advance(
    state: Array,
    time: float,
    span: int,
    base: int,
    terms: Array,
    angles: Array,
    block: Array,
    scratch: Array,
) -> None:
    """exp(-i time H) as a polynomial in H, factor by factor, which needs only one spare state."""
    norm = abs(time) * _norm_bound(terms, angles)
    pieces, size = int(norm / series.NORMS[-1]) + 1, 0
    while series.NORMS[size] < norm / pieces:
        size += 1
    for _ in range(pieces):
        for k in range(series.FACTORS.shape[2]):
            step = 2 * math.pi * time / pieces * series.FACTORS[state.itemsize // 8, size, k]
            if step == 0:
                break
            factor = pack(splat(state, step.real), splat(state, step.imag))
            multiply(scratch, state, 0, span, base, terms, angles, block)
            for i in range(span):
                store(state, i, load(state, i) + factor * load(scratch, i))


@kernel
def evolve(
    state: Array,
    cotangent: Any,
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
    if cotangent is None:
        _advance(state, 1.0, span, base, terms, angles, block, scratch)
        return
    pieces = nodes = 1
    if ratios_vary:
        pieces = int(_norm_bound(terms, angles) / series.QUADRATURE_NORM) + 1
        nodes = series.NODES_SINGLE if state.itemsize == 4 else series.NODES_DOUBLE
    reached = 0.0
    for point in range(pieces * nodes + 1):
        piece, node = point // nodes, point % nodes
        time = min(1.0, (piece + series.QUADRATURE[nodes, 0, node]) / pieces)
        _advance(state, reached - time, span, base, terms, angles, block, scratch)
        _advance(cotangent, reached - time, span, base, terms, angles, block, scratch)
        reached = time
        if piece < pieces:
            weight = -1j * series.QUADRATURE[nodes, 1, node] / pieces
            add_overlaps(cotangent, state, weight, 0, span, base, terms, sums, block)
