"""Kernels for sums of Z words, whose coefficients may differ from lane to lane.

On a block of vectors the words' signs add up through one small Walsh-Hadamard transform, so all of
them cost one pass. `block` is room for `WIDE_BLOCK` real vectors.
"""

import numpy as np

from tfq_ginv.engine.cpu.plan import BLOCK, LANE_FIELD, LANE_MASK, NEGATE, SLOT, WIDE_BLOCK, Z
from tfq_ginv.engine.cpu.simd import (
    Array,
    Lanes,
    Pack,
    accumulate,
    conjugate,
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
    walsh,
    zero,
)

_SHARED_SCRATCH = WIDE_BLOCK // 4  # vectors, of at least four lanes each
PHASE_SCRATCH = _SHARED_SCRATCH + WIDE_BLOCK

_MANY_TERMS = 10
_PHASOR_COST = 22  # in additions of one term


@inlined
def sign(like: Array, z: int, negate: int, vector: int) -> Lanes:
    """The signs that the word `z` gives to the lanes of one vector."""
    return signs(like, z, negate + popcount((z >> LANE_FIELD) & vector))


@inlined
def block_rows(count: int, start: int, stop: int) -> int:
    """Each term costs the same on a block of any size, so many terms pay for a wider transform."""
    fits = (start | stop) & (WIDE_BLOCK - 1) == 0
    return WIDE_BLOCK if fits and count > _MANY_TERMS else BLOCK


@kernel
def _transform(block: Array, rows: int) -> None:
    for first in range(0, rows, BLOCK):
        walsh(block, first, 1)
    for first in range(BLOCK if rows > BLOCK else 0):
        walsh(block, first, BLOCK)


@kernel
def spread(
    block: Array, rows: int, terms: Array, coefficients: Array, vector: int, folded: int
) -> None:
    """Fills `block` with the terms' summed diagonal on the `rows` vectors from `vector` on.

    If `folded`, each row holds that many bits more: its lanes stand for consecutive vectors.
    """
    total = zero(block).real
    for row in range(rows):
        store(block, row, total)
    row = 0
    for k in range(len(terms)):
        z = terms[k, Z]
        in_lanes = (z >> LANE_FIELD if folded else z) & LANE_MASK
        z = z >> (LANE_FIELD + folded) << LANE_FIELD | in_lanes
        if (z >> LANE_FIELD) & (rows - 1) != row:
            store(block, row, load_real(block, row) + total)
            row, total = (z >> LANE_FIELD) & (rows - 1), zero(block).real
        coefficient = load_real(coefficients, terms[k, SLOT])
        total += sign(block, z, terms[k, NEGATE], vector >> folded) * coefficient
    store(block, row, load_real(block, row) + total)
    _transform(block, rows)


@kernel
def collect(block: Array, rows: int, terms: Array, sums: Array, vector: int) -> None:
    """The transpose of `spread`: adds each term's signed total of `block` to its sum."""
    _transform(block, rows)
    slot, total = terms[0, SLOT], zero(block).real
    for k in range(len(terms)):
        if terms[k, SLOT] != slot:
            accumulate(total, sums, slot)
            slot, total = terms[k, SLOT], zero(block).real
        row = (terms[k, Z] >> LANE_FIELD) & (rows - 1)
        total += sign(block, terms[k, Z], terms[k, NEGATE], vector) * load_real(block, row)
    accumulate(total, sums, slot)


@inlined
def _is_same_in_all_lanes(terms: Array, angles: Array) -> bool:
    lanes = lane_count(angles)
    for k in range(len(terms)):
        first = terms[k, SLOT] * lanes
        if k == 0 or terms[k, SLOT] != terms[k - 1, SLOT]:
            for lane in range(1, lanes):
                if angles[np.uint64(first + lane)] != angles[np.uint64(first)]:
                    return False
    return True


@inlined
def _across_lanes(terms: Array) -> tuple[int, int]:
    """Where the terms with a lane qubit start, which come last, and their bits within a block."""
    first, rows = len(terms), 0
    while first and terms[first - 1, Z] & LANE_MASK:
        first -= 1
        rows |= (terms[first, Z] >> LANE_FIELD) & (WIDE_BLOCK - 1)
    return first, rows


@kernel
def _tabulate(table: Array, rows: int, terms: Array, angles: Array, vector: int) -> None:
    """The terms' phase factor for each row that has only bits of the mask `rows`."""
    row = 0
    while True:
        total = zero(table).real
        for k in range(len(terms)):
            signed = sign(table, terms[k, Z], terms[k, NEGATE], vector | row)
            total += signed * load_real(angles, terms[k, SLOT])
        store(table, row, phasor(total))
        if row == rows:
            return
        row = (row - rows) & rows


@inlined
def _shift_phase(
    state: Array, cotangent: Array | None, i: int, factor: Pack, block: Array, row: int
) -> None:
    value = load(state, i)
    if cotangent is None:
        store(state, i, conjugate(factor) * value)
    else:
        left = load(cotangent, i)
        store(block, row, (conjugate(left) * value).imag)
        store(state, i, factor * value)
        store(cotangent, i, factor * left)


@kernel
def apply_phase(
    state: Array,
    cotangent: Array | None,
    span: int,
    base: int,
    terms: Array,
    angles: Array,
    sums: Array,
    block: Array,
    scratch: Array,
) -> None:
    """exp(-i sum angle_k Z-word_k) in place; backwards, with gradients, given a `cotangent`.

    Where the samples share the angles, one vector of sines serves as many vectors as it has lanes.
    The few terms that differ from lane to lane then come from a small table.
    """
    lanes, (split, touched) = lane_count(state), _across_lanes(terms)
    even, uneven, table = terms[:split], terms[split:], scratch[2 * lanes * _SHARED_SCRATCH :]
    table_cost = (len(uneven) + _PHASOR_COST) << popcount(touched)
    is_cheap = span >= WIDE_BLOCK and 2 * table_cost < _PHASOR_COST * WIDE_BLOCK
    shared = is_cheap and _is_same_in_all_lanes(even, angles)
    rows = WIDE_BLOCK if shared else block_rows(len(terms), 0, span)
    for start in range(0, span, rows):
        if shared:
            for part in range(0, rows // lanes, BLOCK):
                vector = base | start + part * lanes
                spread(block, BLOCK, even, angles, vector, popcount(lanes - 1))
                for row in range(BLOCK):
                    store(scratch, part + row, phasor(load_real(block, row)))
            if len(uneven):
                _tabulate(table, touched, uneven, angles, base | start)
            for row in range(rows):
                real = np.uint64(row + (row & -lanes))
                imag = real + np.uint64(lanes)
                factor = pack(splat(state, scratch[real]), splat(state, scratch[imag]))
                if len(uneven):
                    factor *= load(table, row & touched)
                _shift_phase(state, cotangent, start + row, factor, block, row)
        else:
            spread(block, rows, terms, angles, base | start, 0)
            for row in range(rows):
                factor = phasor(load_real(block, row))
                _shift_phase(state, cotangent, start + row, factor, block, row)
        if cotangent is not None:
            collect(block, rows, terms, sums, base | start)
