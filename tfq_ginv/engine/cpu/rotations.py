"""Kernels for Pauli rotations exp(-i angle P), with angles given in turns.

Each rotates `state` in place. Given a `cotangent` it runs backwards instead: it undoes the rotation
on both, and adds the angle's gradient Im <cotangent|P|state> to `sums`.
"""

from tfq_ginv.engine.cpu.plan import LANE_FIELD, LANE_MASK, NEGATE, SLOT, X, Z
from tfq_ginv.engine.cpu.simd import (
    Array,
    Lanes,
    Pack,
    accumulate,
    away_from_zero,
    conjugate,
    exchange,
    inlined,
    kernel,
    load,
    load_real,
    phasor,
    popcount,
    signs,
    splat,
    store,
    times_i,
    zero,
)

# Single-precision partial sums move to double precision this often.
_FLUSH_MASK = 1023
_LaneTurn = tuple[int, Lanes]  # The lanes that a rotation exchanges, and its signed tangent.
_TIED = -1  # In place of a count of Ys: there are none, and the rotations have one angle.


@inlined
def _cos_sin(angles: Array, slot: int, negate: int) -> Pack:
    return phasor(signs(angles, 0, negate) * load_real(angles, slot))


@inlined
def _partner(value: Pack, lanes: int, odd: int) -> Pack:
    """i P psi at one vector, up to its sign, from psi at the vector that P moves there."""
    if lanes:
        value = exchange(value, lanes)
    return value if odd else times_i(value)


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
    x, z, slot, negate = term[X], term[Z], term[SLOT], term[NEGATE]
    lanes, odd = x & LANE_MASK, popcount(x & z) & 1
    step, z_vectors = x >> LANE_FIELD, z >> LANE_FIELD
    pivot = step & -step
    turn = _cos_sin(angles, slot, 0 if cotangent is None else 1)
    cos, sin, gradient = turn.real, turn.imag, zero(state).real
    i = count = 0
    while i < span:
        j = i ^ step
        sign_i = signs(state, z, negate + popcount(z_vectors & (base | i)))
        sign_j = signs(state, z, negate + popcount(z_vectors & (base | j)))
        a, b = load(state, i), load(state, j)
        to_a, to_b = _partner(b, lanes, odd), _partner(a, lanes, odd)
        store(state, i, cos * a - (sin * sign_i) * to_a)
        if step:
            store(state, j, cos * b - (sin * sign_j) * to_b)
        if cotangent is not None:
            a, b = load(cotangent, i), load(cotangent, j)
            gradient -= sign_i * (conjugate(a) * to_a).real
            store(cotangent, i, cos * a - (sin * sign_i) * _partner(b, lanes, odd))
            if step:
                gradient -= sign_j * (conjugate(b) * to_b).real
                store(cotangent, j, cos * b - (sin * sign_j) * _partner(a, lanes, odd))
            count += 1
            if count & _FLUSH_MASK == 0:
                accumulate(gradient, sums, slot)
                gradient = zero(state).real
        i = ((i | pivot) + 1) & ~pivot
    if cotangent is not None:
        accumulate(gradient, sums, slot)


@inlined
def _tangent_form(angles: Array, terms: Array, k: int, backwards: int) -> tuple[Lanes, Lanes]:
    """The cosine and tangent of term k's angle, or of 0 past the last term.

    cos (1 - i tan P) takes half the arithmetic of cos - i sin P, as the qubits of a pass share
    one multiplication by their cosines. A cosine below rounding error is raised to it.
    """
    if k >= len(terms):
        return splat(angles, 1.0), zero(angles).real
    turn = _cos_sin(angles, terms[k, SLOT], terms[k, NEGATE] + backwards)
    cos = away_from_zero(turn.real, 1e-7 if angles.itemsize == 4 else 1e-17)
    return cos, turn.imag / cos


@inlined
def _add_slope(slope: Lanes, terms: Array, k: int, sums: Array) -> None:
    if k < len(terms):
        accumulate(signs(slope, 0, terms[k, NEGATE]) * slope, sums, terms[k, SLOT])


@inlined
def _turn_pairs(values: tuple[Pack, ...], tan: Lanes, about_y: bool) -> tuple[Pack, ...]:
    """Rotates neighbours, unscaled, and reorders them so that the next qubit's are neighbours."""
    a, b, c, d, e, f, g, h = values
    if about_y:
        low = a - tan * b, c - tan * d, e - tan * f, g - tan * h
        return low + (b + tan * a, d + tan * c, f + tan * e, h + tan * g)  # noqa: RUF005
    return (
        a - tan * times_i(b), c - tan * times_i(d), e - tan * times_i(f), g - tan * times_i(h),
        b - tan * times_i(a), d - tan * times_i(c), f - tan * times_i(e), h - tan * times_i(g),
    )  # fmt: skip


@inlined
def _slope(
    total: Lanes, left: tuple[Pack, ...], right: tuple[Pack, ...], step: int, about_y: bool
) -> Lanes:
    """`total` plus the gradient from the pairs of amplitudes that are `step` apart."""
    if about_y:
        for k in range(4):
            j = k + (k & -step)
            total += (
                conjugate(left[j + step]) * right[j] - conjugate(left[j]) * right[j + step]
            ).real
    else:
        for k in range(8):
            total += (conjugate(left[k]) * right[k ^ step]).imag
    return total


@inlined
def _tied_slope(
    total: Lanes, left: tuple[Pack, ...], right: tuple[Pack, ...], first: int, last: int
) -> Lanes:
    """A share of the three `_slope`s of words of Xs. It trades multiplications for additions."""
    for k in range(first, last):
        total += (conjugate(left[k]) * (right[k ^ 1] + right[k ^ 2] + right[k ^ 4])).imag
    return total


@inlined
def _turn_eight(
    buffer: Array,
    i: int,
    steps: tuple[int, ...],
    tans: tuple[Lanes, ...],
    scale: Lanes,
    about_y: tuple[bool, ...],
) -> tuple[Pack, ...]:
    u, v, w = steps
    j, k, m = i ^ v, i ^ w, i ^ w ^ v
    values = (
        load(buffer, i), load(buffer, i ^ u), load(buffer, j), load(buffer, j ^ u),
        load(buffer, k), load(buffer, k ^ u), load(buffer, m), load(buffer, m ^ u),
    )  # fmt: skip
    values = _turn_pairs(_turn_pairs(values, tans[0], about_y[0]), tans[1], about_y[1])
    a, b, c, d, e, f, g, h = _turn_pairs(values, tans[2], about_y[2])
    out = scale * a, scale * b, scale * c, scale * d, scale * e, scale * f, scale * g, scale * h
    store(buffer, i, out[0])
    store(buffer, i ^ u, out[1])
    store(buffer, j, out[2])
    store(buffer, j ^ u, out[3])
    store(buffer, k, out[4])
    store(buffer, k ^ u, out[5])
    store(buffer, m, out[6])
    store(buffer, m ^ u, out[7])
    return out


@inlined
def _turn_vectors(
    state: Array,
    cotangent: Array | None,
    span: int,
    terms: Array,
    angles: Array,
    sums: Array,
    ys: int,
) -> None:
    u, v = terms[0, X] >> LANE_FIELD, terms[1, X] >> LANE_FIELD
    held = u & -u | v & -v
    w = terms[2, X] >> LANE_FIELD if len(terms) > 2 else ~held & (held + 1)
    about_y = ys > 0, ys > 1, ys > 2
    backwards = 0 if cotangent is None else 1
    cos_u, tan_u = _tangent_form(angles, terms, 0, backwards)
    cos_v, tan_v = _tangent_form(angles, terms, 1, backwards)
    cos_w, tan_w = _tangent_form(angles, terms, 2, backwards)
    steps, tans, scale = (u, v, w), (tan_u, tan_v, tan_w), cos_u * cos_v * cos_w
    by_u = by_v = by_w = zero(state).real
    i, held = 0, held | w & -w
    while i < span:
        right = _turn_eight(state, i, steps, tans, scale, about_y)
        if cotangent is not None:
            left = _turn_eight(cotangent, i, steps, tans, scale, about_y)
            if ys == _TIED:
                by_u = _tied_slope(by_u, left, right, 0, 3)
                by_v = _tied_slope(by_v, left, right, 3, 6)
                by_w = _tied_slope(by_w, left, right, 6, 8)
            else:
                by_u = _slope(by_u, left, right, 1, about_y[0])
                by_v = _slope(by_v, left, right, 2, about_y[1])
                by_w = _slope(by_w, left, right, 4, about_y[2])
        i = ((i | held) + 1) & ~held
    if cotangent is not None:
        _add_slope(by_u, terms, 0, sums)
        _add_slope(by_v, terms, 1, sums)
        _add_slope(by_w, terms, 2, sums)


@inlined
def _are_tied(terms: Array) -> bool:
    for k in range(1, len(terms)):
        if terms[k, SLOT] != terms[0, SLOT] or terms[k, NEGATE] != terms[0, NEGATE]:
            return False
    return len(terms) == 3


@kernel
def turn_vectors(
    state: Array, cotangent: Array | None, span: int, terms: Array, angles: Array, sums: Array
) -> None:
    """Two or three rotations on different vector bits in one pass: Ys, and then words of Xs."""
    # Each call is compiled for its own constant: a branch within the loop would double its time.
    if cotangent is not None and terms[0, Z] == 0 and _are_tied(terms):
        _turn_vectors(state, cotangent, span, terms, angles, sums, _TIED)
    elif terms[0, Z] == 0:
        _turn_vectors(state, cotangent, span, terms, angles, sums, 0)
    elif terms[1, Z] == 0:
        _turn_vectors(state, cotangent, span, terms, angles, sums, 1)
    elif terms[-1, Z] == 0:
        _turn_vectors(state, cotangent, span, terms, angles, sums, 2)
    else:
        _turn_vectors(state, cotangent, span, terms, angles, sums, 3)


@inlined
def _lane_turn(angles: Array, terms: Array, k: int, backwards: int) -> tuple[Lanes, _LaneTurn]:
    """Term k's cosine, and what `_turn_lanes` needs of it."""
    cos, tan = _tangent_form(angles, terms, k, backwards)
    lanes, z = (terms[k, X], terms[k, Z]) if k < len(terms) else (0, 0)
    return cos, (lanes, signs(angles, z, 0) * tan)


@inlined
def _lane_partner(value: Pack, turn: _LaneTurn, about_y: bool | None) -> Pack:
    moved = exchange(value, turn[0])
    return times_i(moved) if about_y is None else moved


@inlined
def _turn_lanes(
    value: Pack, turns: tuple[_LaneTurn, ...], scale: Lanes, about_y: bool | None
) -> Pack:
    value -= turns[0][1] * _lane_partner(value, turns[0], about_y)
    value -= turns[1][1] * _lane_partner(value, turns[1], about_y)
    value -= turns[2][1] * _lane_partner(value, turns[2], about_y)
    return scale * (value - turns[3][1] * _lane_partner(value, turns[3], about_y))


@kernel
def turn_lanes(
    state: Array,
    cotangent: Array | None,
    span: int,
    terms: Array,
    angles: Array,
    sums: Array,
    about_y: bool | None,
) -> None:
    """Rotations on different lane bits in one pass: all of them Ys, or all words of Xs."""
    backwards = 0 if cotangent is None else 1
    cos_a, a = _lane_turn(angles, terms, 0, backwards)
    cos_b, b = _lane_turn(angles, terms, 1, backwards)
    cos_c, c = _lane_turn(angles, terms, 2, backwards)
    cos_d, d = _lane_turn(angles, terms, 3, backwards)
    scale = cos_a * cos_b * cos_c * cos_d
    by_a = by_b = by_c = by_d = zero(state).real
    for i in range(span):
        right = _turn_lanes(load(state, i), (a, b, c, d), scale, about_y)
        store(state, i, right)
        if cotangent is not None:
            left = _turn_lanes(load(cotangent, i), (a, b, c, d), scale, about_y)
            store(cotangent, i, left)
            by_a -= (conjugate(left) * _lane_partner(right, a, about_y)).real
            by_b -= (conjugate(left) * _lane_partner(right, b, about_y)).real
            by_c -= (conjugate(left) * _lane_partner(right, c, about_y)).real
            by_d -= (conjugate(left) * _lane_partner(right, d, about_y)).real
    if cotangent is not None:
        slopes = by_a, by_b, by_c, by_d
        for k in range(len(terms)):
            _add_slope(signs(state, terms[k, Z], 0) * slopes[k], terms, k, sums)
