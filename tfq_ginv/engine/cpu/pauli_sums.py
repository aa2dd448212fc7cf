"""Kernels for sums of Pauli words, whose coefficients may differ from lane to lane.

Words that flip the same qubits differ only by a diagonal of signs. Large groups of such words come
first in `terms`, and each takes one pass. The single words follow, those with an odd number of Ys
first, and are summed in registers. `block` is room for `WIDE_BLOCK` real vectors.
"""

from typing import Any

import numpy as np

from tfq_ginv.engine.cpu.diagonals import block_rows, collect, sign, spread
from tfq_ginv.engine.cpu.simd import (
    accumulate,
    conjugate,
    exchange,
    inlined,
    kernel,
    load,
    load_real,
    pack,
    popcount,
    signs,
    splat,
    store,
    zero,
)
from tfq_ginv.engine.plan import ALIKE, LANE_FIELD, LANE_MASK, NEGATE, SLOT, WIDE_BLOCK, X, Z

Array = np.ndarray


@inlined
def _is_odd(term: Array) -> int:
    return popcount(term[X] & term[Z]) & 1


@inlined
def _flipped(state: Array, index: int, x: int, in_lanes: bool) -> Any:
    value = load(state, index ^ (x >> LANE_FIELD))
    return exchange(value, x & LANE_MASK) if in_lanes else value


@inlined
def _add_to_eight(totals: Any, state: Array, i: int, x: int, weights: Any, in_lanes: bool) -> Any:
    return (
        totals[0] + weights[0] * _flipped(state, i, x, in_lanes),
        totals[1] + weights[1] * _flipped(state, i | 1, x, in_lanes),
        totals[2] + weights[2] * _flipped(state, i | 2, x, in_lanes),
        totals[3] + weights[3] * _flipped(state, i | 3, x, in_lanes),
        totals[4] + weights[4] * _flipped(state, i | 4, x, in_lanes),
        totals[5] + weights[5] * _flipped(state, i | 5, x, in_lanes),
        totals[6] + weights[6] * _flipped(state, i | 6, x, in_lanes),
        totals[7] + weights[7] * _flipped(state, i | 7, x, in_lanes),
    )


@inlined
def _add_words(
    totals: Any, state: Array, i: int, base: int, terms: Array, coefficients: Array
) -> Any:
    """`totals` plus the words, without their factors of -i, on eight vectors from `i` on."""
    for k in range(len(terms)):
        x, z = terms[k, X], terms[k, Z]
        a = sign(state, z, terms[k, NEGATE], base | i) * load_real(coefficients, terms[k, SLOT])
        if z >> LANE_FIELD & 7:
            u, v, w = (
                signs(state, 0, z >> LANE_FIELD),
                signs(state, 0, z >> LANE_FIELD + 1),
                signs(state, 0, z >> LANE_FIELD + 2),
            )
            b, c, d = a * u, a * v, a * u * v
            weights = a, b, c, d, a * w, b * w, c * w, d * w
        else:
            weights = a, a, a, a, a, a, a, a
        if x & LANE_MASK:
            totals = _add_to_eight(totals, state, i, x, weights, True)
        else:
            totals = _add_to_eight(totals, state, i, x, weights, False)
    return totals


@inlined
def _over_i(value: Any) -> Any:
    return conjugate(pack(value.imag, value.real))


@kernel
def multiply(
    out: Array,
    state: Array,
    keep: float,
    factor: complex,
    start: int,
    stop: int,
    base: int,
    terms: Array,
    coefficients: Array,
    block: Array,
) -> None:
    """out = (keep + factor sum_k coefficient_k P_k) state, on the vectors `start` to `stop`."""
    own, weight = splat(state, keep), pack(splat(state, factor.real), splat(state, factor.imag))
    for low in range(start, stop, WIDE_BLOCK):
        high, first = min(low + WIDE_BLOCK, stop), 0
        while first < len(terms) and terms[first, ALIKE]:
            alike = terms[first : first + terms[first, ALIKE]]
            x, odd, rows = alike[0, X], _is_odd(alike[0]), block_rows(len(alike), low, high)
            for corner in range(low, high, rows):
                spread(block, rows, alike, coefficients, base | corner, 0)
                for i in range(corner, corner + rows):
                    value = load_real(block, i - corner) * _flipped(state, i, x, x & LANE_MASK != 0)
                    value = _over_i(value) if odd else value
                    store(out, i, load(out, i) + value if first else value)
            first += len(alike)
        if first and first == len(terms) and keep == 0 and factor == 1:
            continue
        even = first
        while even < len(terms) and _is_odd(terms[even]):
            even += 1
        for i in range(low, high, 8):
            a = zero(state)
            a, b, c, d, e, f, g, h = _add_words(
                (a, a, a, a, a, a, a, a), state, i, base, terms[first:even], coefficients
            )
            a, b, c, d = _over_i(a), _over_i(b), _over_i(c), _over_i(d)
            totals = a, b, c, d, _over_i(e), _over_i(f), _over_i(g), _over_i(h)
            totals = _add_words(totals, state, i, base, terms[even:], coefficients)
            for row in range(8):
                total = totals[row] + load(out, i + row) if first else totals[row]
                store(out, i + row, own * load(state, i + row) + weight * total)


@inlined
def _overlap(left: Array, state: Array, i: int, x: int, imaginary: int) -> Any:
    value = _flipped(state, i, x, x & LANE_MASK != 0)
    return (conjugate(load(left, i)) * (_over_i(value) if imaginary else value)).real


@kernel
def add_overlaps(
    left: Array,
    state: Array,
    scale: float,
    imaginary: int,
    start: int,
    stop: int,
    base: int,
    terms: Array,
    sums: Array,
    block: Array,
) -> None:
    """sums_k += scale times the real or imaginary part of <left|P_k|state>, on some vectors."""
    for low in range(start, stop, WIDE_BLOCK):
        high, first = min(low + WIDE_BLOCK, stop), 0
        while first < len(terms):
            x, z, slot, negate, count = terms[first]
            odd = _is_odd(terms[first])
            weight, part = splat(state, -scale if odd & imaginary else scale), odd ^ imaginary
            if count:
                rows = block_rows(count, low, high)
                for corner in range(low, high, rows):
                    for i in range(corner, corner + rows):
                        store(block, i - corner, weight * _overlap(left, state, i, x, part))
                    collect(block, rows, terms[first : first + count], sums, base | corner)
            else:
                a = b = zero(state).real
                for i in range(low, high, 2):
                    both = sign(state, z, negate, base | i)
                    a += both * _overlap(left, state, i, x, part)
                    b += both * _overlap(left, state, i + 1, x, part)
                accumulate(weight * (a - b if z >> LANE_FIELD & 1 else a + b), sums, slot)
            first += max(count, 1)
