"""Kernels for Pauli rotations exp(-i angle P), with angles given in turns.

Each rotates `state` in place. Given a `cotangent` it runs backwards instead: it undoes the rotation
on both, and adds the angle's gradient Im <cotangent|P|state> to `sums`.
"""

from tfq_ginv.engine.cpu.plan import LANE_FIELD, LANE_MASK, NEGATE, SLOT, X, Z
from tfq_ginv.engine.cpu.simd import (
    Array,
    Pack,
    accumulate,
    conjugate,
    exchange,
    inlined,
    kernel,
    load,
    load_real,
    phasor,
    popcount,
    signs,
    store,
    times_i,
    zero,
)

# Single-precision partial sums move to double precision this often.
_FLUSH_MASK = 1023


@inlined
def cos_sin(angles: Array, slot: int, negate: int) -> Pack:
    return phasor(signs(angles, 0, negate) * load_real(angles, slot))


@inlined
def _partner(value: Pack, lanes: int, odd: int) -> Pack:
    """i P psi at one vector, up to its sign, from psi at the vector that P moves there."""
    if lanes:
        value = exchange(value, lanes)
    return value if odd else times_i(value)


@inlined
def _rotate_pairs(
    state: Array,
    cotangent: Array | None,
    span: int,
    base: int,
    term: Array,
    turn: Pack,
    sums: Array,
    lanes: int,
    odd: int,
) -> None:
    """A word that moves amplitudes between vectors. `lanes` and `odd` may be constants."""
    z, negate = term[Z], term[NEGATE]
    step, z_vectors = term[X] >> LANE_FIELD, z >> LANE_FIELD
    pivot, cos, nought = step & -step, turn.real, zero(state).real
    sin_a = signs(state, z, negate) * turn.imag
    relative = signs(state, 0, popcount(z_vectors & step))
    by_a = by_b = nought
    i = count = 0
    while i < span:
        j, sign = i ^ step, signs(state, 0, popcount(z_vectors & (base | i)))
        sin_i = sign * sin_a
        sin_j = relative * sin_i
        a, b = load(state, i), load(state, j)
        to_a, to_b = _partner(b, lanes, odd), _partner(a, lanes, odd)
        store(state, i, cos * a - sin_i * to_a)
        store(state, j, cos * b - sin_j * to_b)
        if cotangent is not None:
            a, b = load(cotangent, i), load(cotangent, j)
            by_a += sign * (conjugate(a) * to_a).real
            by_b += sign * (conjugate(b) * to_b).real
            store(cotangent, i, cos * a - sin_i * _partner(b, lanes, odd))
            store(cotangent, j, cos * b - sin_j * _partner(a, lanes, odd))
        i, count = ((i | pivot) + 1) & ~pivot, count + 1
        if cotangent is not None and (count & _FLUSH_MASK == 0 or i >= span):
            accumulate(signs(state, z, negate + 1) * (by_a + relative * by_b), sums, term[SLOT])
            by_a = by_b = nought


@inlined
def _rotate_each(
    state: Array,
    cotangent: Array | None,
    span: int,
    base: int,
    term: Array,
    turn: Pack,
    sums: Array,
    lanes: int,
    odd: int,
) -> None:
    """A word that keeps each amplitude in its vector."""
    z, total = term[Z], zero(state).real
    for i in range(span):
        sign = signs(state, z, term[NEGATE] + popcount(z >> LANE_FIELD & (base | i)))
        sin, value = sign * turn.imag, load(state, i)
        moved = _partner(value, lanes, odd)
        store(state, i, turn.real * value - sin * moved)
        if cotangent is not None:
            value = load(cotangent, i)
            total -= sign * (conjugate(value) * moved).real
            store(cotangent, i, turn.real * value - sin * _partner(value, lanes, odd))
            if i & _FLUSH_MASK == _FLUSH_MASK or i + 1 == span:
                accumulate(total, sums, term[SLOT])
                total = zero(state).real


@kernel
def rotate(
    state: Array,
    cotangent: Array | None,
    span: int,
    base: int,
    term: Array,
    angles: Array,
    sums: Array,
) -> None:
    """Any Pauli word. `base` is the number of the tile's first vector."""
    lanes, odd = term[X] & LANE_MASK, popcount(term[X] & term[Z]) & 1
    turn = cos_sin(angles, term[SLOT], 0 if cotangent is None else 1)
    # The common cases are compiled for their own constants.
    if not term[X]:
        _rotate_each(state, cotangent, span, base, term, turn, sums, 0, 0)
    elif term[X] == lanes:
        _rotate_each(state, cotangent, span, base, term, turn, sums, lanes, odd)
    elif lanes:
        _rotate_pairs(state, cotangent, span, base, term, turn, sums, lanes, odd)
    elif odd:
        _rotate_pairs(state, cotangent, span, base, term, turn, sums, 0, 1)
    else:
        _rotate_pairs(state, cotangent, span, base, term, turn, sums, 0, 0)
