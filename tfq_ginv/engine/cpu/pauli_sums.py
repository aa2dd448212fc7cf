"""Kernels for sums of Pauli words, whose coefficients may differ from lane to lane.

Words that flip the same qubits differ only by a diagonal of signs. Large groups of such words come
first in `terms`, and each takes one pass. The single words follow, and are summed in
registers: those with an odd number of Ys first, and within each part those that flip lanes first.
`block` is room for `WIDE_BLOCK` real vectors.
"""

from tfq_ginv.engine.cpu.diagonals import block_rows, collect, sign, spread
from tfq_ginv.engine.cpu.plan import ALIKE, LANE_FIELD, LANE_MASK, NEGATE, SLOT, WIDE_BLOCK, X, Z
from tfq_ginv.engine.cpu.simd import (
    Array,
    Lanes,
    Pack,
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


@inlined
def _is_odd(term: Array) -> int:
    return popcount(term[X] & term[Z]) & 1


@inlined
def _flipped(state: Array, index: int, x: int, in_lanes: bool) -> Pack:
    value = load(state, index ^ (x >> LANE_FIELD))
    return exchange(value, x & LANE_MASK) if in_lanes else value


@inlined
def _add_to_eight(
    totals: tuple[Pack, ...],
    state: Array,
    i: int,
    x: int,
    weights: tuple[Lanes, ...],
    in_lanes: bool,
) -> tuple[Pack, ...]:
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
def _weights(term: Array, coefficients: Array, vector: int) -> tuple[Lanes, ...]:
    """The word's coefficient with its signs, on eight vectors from `vector` on."""
    z = term[Z] >> LANE_FIELD
    a = sign(coefficients, term[Z], term[NEGATE], vector) * load_real(coefficients, term[SLOT])
    b, v, w = a * signs(a, 0, z), signs(a, 0, z >> 1), signs(a, 0, z >> 2)
    return a, b, a * v, b * v, a * w, b * w, a * v * w, b * v * w


@inlined
def _add_words(
    totals: tuple[Pack, ...], state: Array, i: int, base: int, terms: Array, coefficients: Array
) -> tuple[Pack, ...]:
    """`totals` plus the words, without their factors of -i, on eight vectors from `i` on."""
    k = 0
    while k < len(terms) and terms[k, X] & LANE_MASK:
        weights = _weights(terms[k], coefficients, base | i)
        totals, k = _add_to_eight(totals, state, i, terms[k, X], weights, True), k + 1
    while k < len(terms):
        weights = _weights(terms[k], coefficients, base | i)
        totals, k = _add_to_eight(totals, state, i, terms[k, X], weights, False), k + 1
    return totals


@inlined
def _over_i(value: Pack) -> Pack:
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
            x, odd = alike[0, X], _is_odd(alike[0])
            rows = block_rows(len(alike), low, high)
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
def _overlap(left: Array, state: Array, i: int, x: int, in_lanes: bool, imaginary: int) -> Lanes:
    value = _flipped(state, i, x, in_lanes)
    return (conjugate(load(left, i)) * (_over_i(value) if imaginary else value)).real


@inlined
def _word_overlap(
    left: Array,
    state: Array,
    walk: tuple[int, int, int],
    base: int,
    term: Array,
    in_lanes: bool,
    imaginary: int,
) -> Lanes:
    """Summed over the vectors from `i` to `stop` that lack the bit `pivot`."""
    i, stop, pivot = walk
    x, z, negate = term[X], term[Z], term[NEGATE]
    total = other = zero(state).real
    while i < stop:
        overlap = _overlap(left, state, i, x, in_lanes, imaginary)
        total, other = other + sign(state, z, negate, base | i) * overlap, total
        i = ((i | pivot) + 1) & ~pivot
    return total + other


@kernel
def add_overlaps(
    cotangent: Array | None,
    state: Array,
    scale: float,
    start: int,
    stop: int,
    base: int,
    terms: Array,
    sums: Array,
    block: Array,
) -> None:
    """sums_k += scale <state|P_k|state>, or scale Im <cotangent|P_k|state>, on some vectors."""
    left, imaginary = (state, 0) if cotangent is None else (cotangent, 1)
    for low in range(start, stop, WIDE_BLOCK):
        high, first = min(low + WIDE_BLOCK, stop), 0
        while first < len(terms):
            term, count = terms[first], terms[first, ALIKE]
            x, odd = term[X], _is_odd(term)
            weight = splat(state, -scale if odd & imaginary else scale)
            part = odd ^ imaginary
            # In an expectation, two vectors that the word exchanges add the same.
            pivot = 0 if imaginary else x >> LANE_FIELD & -(x >> LANE_FIELD)
            if count:
                rows = block_rows(count, low, high)
                for corner in range(low, high, rows):
                    for i in range(corner, corner + rows):
                        overlap = _overlap(left, state, i, x, x & LANE_MASK != 0, part)
                        store(block, i - corner, weight * overlap)
                    collect(block, rows, terms[first : first + count], sums, base | corner)
            else:
                walk = (low | pivot - 1) + 1 if low & pivot else low, high, pivot
                if part:
                    total = _word_overlap(left, state, walk, base, term, True, 1)
                elif x & LANE_MASK:
                    total = _word_overlap(left, state, walk, base, term, True, 0)
                else:
                    total = _word_overlap(left, state, walk, base, term, False, 0)
                accumulate((weight + weight if pivot else weight) * total, sums, term[SLOT])
            first += max(count, 1)
