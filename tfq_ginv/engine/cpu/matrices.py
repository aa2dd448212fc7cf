"""Kernels for dense gates, which act on vector bits only. Controls may sit anywhere."""

import numpy as np

from tfq_ginv.engine.cpu.plan import (
    CONTROL_VALUES,
    CONTROLS,
    FIRST,
    KIND,
    LANE_FIELD,
    LANE_MASK,
    LAST,
    OFFSETS,
    ROTATE,
    SPAN,
    TARGETS,
    VARIES,
    Plan,
)
from tfq_ginv.engine.cpu.rotations import rotate
from tfq_ginv.engine.cpu.simd import (
    Array,
    Lanes,
    conjugate,
    exchange,
    inlined,
    kernel,
    lane_count,
    load,
    matching,
    pack,
    popcount,
    splat,
    store,
    times_i,
    zero,
)

_ENTRIES = 16  # of a two-qubit matrix
FUSED_SCRATCH = 3 * _ENTRIES + 4


@inlined
def _controlled_lanes(like: Array, operation: Array) -> Lanes:
    return matching(like, operation[CONTROLS] & LANE_MASK, operation[CONTROL_VALUES] & LANE_MASK)


@inlined
def _walk(operation: Array, base: int) -> tuple[int, int]:
    """The first vector of the tile that the gate acts on, and the bits to hold while counting."""
    span = operation[SPAN]
    controls, values = operation[CONTROLS] >> LANE_FIELD, operation[CONTROL_VALUES] >> LANE_FIELD
    if (base ^ values) & controls & -span:
        return span, 0
    return values & (span - 1), (controls & (span - 1)) | operation[TARGETS]


@inlined
def _next(i: int, held: int) -> int:
    return (((i | held) + 1) & ~held) | (i & held)


@kernel
def _multiply_constant(
    state: Array, base: int, operation: Array, matrix: Array, offsets: Array, scratch: Array
) -> None:
    size, active = 1 << popcount(operation[TARGETS]), _controlled_lanes(state, operation)
    idle = splat(state, 1.0) - active
    i, held = _walk(operation, base)
    while i < operation[SPAN]:
        for row in range(size):
            store(scratch, row, load(state, i + offsets[row]))
        for row in range(size):
            by_real = by_imag = zero(state)
            for column in range(size):
                entry, value = np.uint64(2 * (row * size + column)), load(scratch, column)
                by_real += splat(state, matrix[entry]) * value
                by_imag += splat(state, matrix[entry + np.uint64(1)]) * value
            result = active * (by_real + times_i(by_imag)) + idle * load(scratch, row)
            store(state, i + offsets[row], result)
        i = _next(i, held)


@kernel
def apply_matrix(
    state: Array, cotangent: Array | None, base: int, operation: Array, plan: Plan, scratch: Array
) -> None:
    """A constant matrix of any size in place; its inverse, given a `cotangent`."""
    offsets = plan.offsets[operation[OFFSETS] :]
    matrix = plan.matrices[operation[FIRST] if cotangent is None else operation[LAST] :]
    _multiply_constant(state, base, operation, matrix, offsets, scratch)
    if cotangent is not None:
        _multiply_constant(cotangent, base, operation, matrix, offsets, scratch)


@kernel
def _multiply_small(
    state: Array, base: int, operation: Array, matrix: Array, offsets: Array
) -> None:
    """A 2 x 2 or 4 x 4 matrix of vectors, stored by columns."""
    span, low = operation[SPAN], offsets[1]
    i, held = _walk(operation, base)
    if low == operation[TARGETS]:
        m00, m10, m01, m11 = load(matrix, 0), load(matrix, 1), load(matrix, 2), load(matrix, 3)
        while i < span:
            a, b = load(state, i), load(state, i + low)
            store(state, i, m00 * a + m01 * b)
            store(state, i + low, m10 * a + m11 * b)
            i = _next(i, held)
        return
    high = offsets[2]
    while i < span:
        a, b = load(state, i), load(state, i + low)
        c, d = load(state, i + high), load(state, i + high + low)
        for row in range(4):
            half = load(matrix, row) * a + load(matrix, 4 + row) * b
            result = half + load(matrix, 8 + row) * c + load(matrix, 12 + row) * d
            store(state, i + (row & 1) * low + (row >> 1) * high, result)
        i = _next(i, held)


@kernel
def _outer_product(
    out: Array, cotangent: Array, state: Array, base: int, operation: Array, offsets: Array
) -> None:
    """The gradient for the matrix of `_multiply_small`, two rows and two columns a pass."""
    span, low, size = operation[SPAN], offsets[1], 1 << popcount(operation[TARGETS])
    active = _controlled_lanes(state, operation)
    for column in range(0, size, 2):
        for row in range(0, size, 2):
            g00 = g01 = g10 = g11 = zero(state)
            rows, columns = offsets[row], offsets[column]
            i, held = _walk(operation, base)
            while i < span:
                a = conjugate(load(state, i + columns))
                b = conjugate(load(state, i + columns + low))
                c, d = load(cotangent, i + rows), load(cotangent, i + rows + low)
                g00, g01, g10, g11 = g00 + c * a, g01 + c * b, g10 + d * a, g11 + d * b
                i = _next(i, held)
            corner = column * size + row
            store(out, corner, active * g00)
            store(out, corner + 1, active * g10)
            store(out, corner + size, active * g01)
            store(out, corner + size + 1, active * g11)


@inlined
def _apply_factor(
    matrix: Array,
    gradient: Array | None,
    factor: Array,
    plan: Plan,
    angles: Array,
    sums: Array,
    scratch: Array,
) -> None:
    if factor[KIND] == ROTATE:
        rotate(matrix, gradient, factor[SPAN], 0, plan.terms[factor[FIRST]], angles, sums)
    else:
        apply_matrix(matrix, gradient, 0, factor, plan, scratch)


@kernel
def apply_fused(
    state: Array,
    cotangent: Array | None,
    base: int,
    operation: Array,
    plan: Plan,
    angles: Array,
    sums: Array,
    scratch: Array,
) -> None:
    """A product of gates on one or two qubits; backwards, with gradients, given a `cotangent`.

    The product's matrix is itself a small state: the identity, with the factors applied to its
    rows. So the same kernels build it, and carry its gradient back to the angles.
    """
    room = 2 * _ENTRIES * lane_count(state)
    matrix, inverse = scratch, scratch[room:]
    gradient, spare = scratch[2 * room :], scratch[3 * room :]
    offsets, size = plan.offsets[operation[OFFSETS] :], 1 << popcount(operation[TARGETS])
    active, nought = _controlled_lanes(state, operation), zero(state).real
    for entry in range(size * size):
        store(matrix, entry, zero(state) if entry % (size + 1) else pack(active, nought))
    for k in range(operation[FIRST], operation[LAST]):
        _apply_factor(matrix, None, plan.operations[k], plan, angles, sums, spare)
    for entry in range(0, size * size, size + 1):
        store(matrix, entry, load(matrix, entry) + pack(splat(state, 1.0) - active, nought))
    if cotangent is None:
        _multiply_small(state, base, operation, matrix, offsets)
        return
    for row in range(size):
        for column in range(size):
            store(inverse, row * size + column, conjugate(load(matrix, column * size + row)))
    _multiply_small(state, base, operation, inverse, offsets)
    if operation[VARIES]:
        _outer_product(gradient, cotangent, state, base, operation, offsets)
        for k in range(operation[LAST] - 1, operation[FIRST] - 1, -1):
            _apply_factor(matrix, gradient, plan.operations[k], plan, angles, sums, spare)
    _multiply_small(cotangent, base, operation, inverse, offsets)


@kernel
def swap_with_lane(state: Array, span: int, targets: int) -> None:
    """Exchanges the qubits at the lane bit and the vector bit that the mask `targets` names."""
    lane, step = targets & LANE_MASK, targets >> LANE_FIELD
    lower, upper = matching(state, lane, 0), matching(state, lane, lane)
    i = 0
    while i < span:
        a, b = load(state, i), load(state, i + step)
        store(state, i, lower * a + upper * exchange(b, lane))
        store(state, i + step, upper * b + lower * exchange(a, lane))
        i = _next(i, step)
