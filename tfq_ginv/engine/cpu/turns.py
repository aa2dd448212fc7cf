"""Kernels for many rotations of different qubits, about X or Y, in few passes.

They take the arguments of those in `rotations.py`. cos (1 - i tan P) takes half the arithmetic of
cos - i sin P, as all the rotations can share one multiplication by their cosines.
"""

from tfq_ginv.engine.cpu.plan import LANE_FIELD, NEGATE, SLOT, X, Z
from tfq_ginv.engine.cpu.rotations import cos_sin
from tfq_ginv.engine.cpu.simd import (
    REGISTERS,
    Array,
    Lanes,
    Pack,
    accumulate,
    away_from_zero,
    conjugate,
    exchange,
    inlined,
    kernel,
    lane_count,
    load,
    pack,
    popcount,
    signs,
    splat,
    store,
    times_i,
    zero,
)

QUBITS_A_PASS = 3 if REGISTERS > 16 else 2  # Their amplitudes must leave some registers free.
NEAR_VECTORS = 128  # These and their cotangents stay in the first-level cache.

_SMALLEST_DEFERRED = 1e-9  # of a product of cosines; the state grows by its inverse meanwhile

Packs = tuple[Pack, ...]


@inlined
def _tangent_form(angles: Array, terms: Array, k: int, backwards: int) -> tuple[Lanes, Lanes]:
    """The cosine and tangent of term k's angle, or of 0 past the last term.

    A cosine below rounding error is raised to it.
    """
    if k >= len(terms):
        return splat(angles, 1.0), zero(angles).real
    turn = cos_sin(angles, terms[k, SLOT], terms[k, NEGATE] + backwards)
    cos = away_from_zero(turn.real, 1e-7 if angles.itemsize == 4 else 1e-17)
    return cos, turn.imag / cos


@inlined
def _add_slope(slope: Lanes, terms: Array, k: int, sums: Array) -> None:
    if k < len(terms):
        accumulate(signs(slope, 0, terms[k, NEGATE]) * slope, sums, terms[k, SLOT])


@inlined
def _turn_pair(first: Pack, second: Pack, tan: Lanes, about_y: bool) -> tuple[Pack, Pack]:
    if about_y:
        return first - tan * second, second + tan * first
    return first - tan * times_i(second), second - tan * times_i(first)


@inlined
def _turned_four(
    buffer: Array, i: int, steps: tuple[int, ...], tans: tuple[Lanes, ...], about_y: bool
) -> Packs:
    u, v = steps[0], steps[1]
    a, b = _turn_pair(load(buffer, i), load(buffer, i ^ u), tans[0], about_y)
    c, d = _turn_pair(load(buffer, i ^ v), load(buffer, i ^ v ^ u), tans[0], about_y)
    a, c = _turn_pair(a, c, tans[1], about_y)
    b, d = _turn_pair(b, d, tans[1], about_y)
    return a, b, c, d


@inlined
def _store_four(
    buffer: Array, i: int, steps: tuple[int, ...], values: Packs, scale: Lanes, scales: bool
) -> Packs:
    a, b, c, d = values
    if scales:
        a, b, c, d = scale * a, scale * b, scale * c, scale * d
    store(buffer, i, a)
    store(buffer, i ^ steps[0], b)
    store(buffer, i ^ steps[1], c)
    store(buffer, i ^ steps[1] ^ steps[0], d)
    return a, b, c, d


@inlined
def _turn_eight(
    buffer: Array,
    i: int,
    steps: tuple[int, ...],
    tans: tuple[Lanes, ...],
    scale: Lanes,
    scales: bool,
    about_y: bool,
) -> Packs:
    a, b, c, d = _turned_four(buffer, i, steps, tans, about_y)
    e, f, g, h = _turned_four(buffer, i ^ steps[2], steps, tans, about_y)
    a, e = _turn_pair(a, e, tans[2], about_y)
    b, f = _turn_pair(b, f, tans[2], about_y)
    c, g = _turn_pair(c, g, tans[2], about_y)
    d, h = _turn_pair(d, h, tans[2], about_y)
    low = _store_four(buffer, i, steps, (a, b, c, d), scale, scales)
    return low + _store_four(buffer, i ^ steps[2], steps, (e, f, g, h), scale, scales)


@inlined
def _slope(total: Lanes, left: Packs, right: Packs, step: int, about_y: bool) -> Lanes:
    """`total` plus the gradient from the pairs of amplitudes that are `step` apart."""
    if about_y:
        for pair in range(len(left) // 2):
            j = pair + (pair & -step)
            k = j + step
            total += (conjugate(left[k]) * right[j] - conjugate(left[j]) * right[k]).real
    else:
        for k in range(len(left)):
            total += (conjugate(left[k]) * right[k ^ step]).imag
    return total


@inlined
def _tied_slope(total: Lanes, left: Packs, right: Packs, first: int, last: int) -> Lanes:
    """A share of the three `_slope`s of words of Xs. It trades multiplications for additions."""
    for k in range(first, last):
        total += (conjugate(left[k]) * (right[k ^ 1] + right[k ^ 2] + right[k ^ 4])).imag
    return total


@inlined
def _tied_pair_slope(left: Packs, right: Packs, j: int, k: int) -> Lanes:
    """Half of two such `_slope`s. Amplitudes j and 3 - j both have the partners k and 3 - k."""
    return (conjugate(left[j] + left[3 - j]) * (right[k] + right[3 - k])).imag


@inlined
def _pass(
    state: Array,
    cotangent: Array | None,
    span: int,
    steps: tuple[int, ...],
    tans: tuple[Lanes, ...],
    scale: Lanes,
    scales: bool,
    count: int,
    about_y: bool,
    tied: bool,
) -> tuple[Lanes, Lanes, Lanes]:
    """Two or three rotations, and their slopes. The last four arguments must be constants."""
    u, v, w = steps
    i, held = 0, u & -u | v & -v | (w & -w if count == 3 else 0)
    by_u = by_v = by_w = zero(state).real
    while i < span:
        if count == 2:
            turned = _turned_four(state, i, steps, tans, about_y)
            four = _store_four(state, i, steps, turned, scale, scales)
            if cotangent is not None:
                turned = _turned_four(cotangent, i, steps, tans, about_y)
                others = _store_four(cotangent, i, steps, turned, scale, scales)
                if tied:
                    by_u += _tied_pair_slope(others, four, 0, 1)
                    by_v += _tied_pair_slope(others, four, 1, 0)
                else:
                    by_u = _slope(by_u, others, four, 1, about_y)
                    by_v = _slope(by_v, others, four, 2, about_y)
        else:
            right = _turn_eight(state, i, steps, tans, scale, scales, about_y)
            if cotangent is not None:
                left = _turn_eight(cotangent, i, steps, tans, scale, scales, about_y)
                if tied:
                    by_u = _tied_slope(by_u, left, right, 0, 3)
                    by_v = _tied_slope(by_v, left, right, 3, 6)
                    by_w = _tied_slope(by_w, left, right, 6, 8)
                else:
                    by_u = _slope(by_u, left, right, 1, about_y)
                    by_v = _slope(by_v, left, right, 2, about_y)
                    by_w = _slope(by_w, left, right, 4, about_y)
        i = ((i | held) + 1) & ~held
    return by_u, by_v, by_w


@inlined
def _pass_for(
    state: Array,
    cotangent: Array | None,
    span: int,
    terms: Array,
    tans: tuple[Lanes, ...],
    scale: Lanes,
    scales: bool,
) -> tuple[Lanes, Lanes, Lanes]:
    """Each call is compiled for its own constants. A branch in the loop would double its time."""
    u, about_y = terms[0, X] >> LANE_FIELD, terms[0, Z] != 0
    pivot = u & -u
    v = terms[1, X] >> LANE_FIELD if len(terms) > 1 else ~pivot & (pivot + 1)
    steps = u, v, terms[-1, X] >> LANE_FIELD
    if QUBITS_A_PASS == 2 or len(terms) < 3:
        if about_y:
            return _pass(state, cotangent, span, steps, tans, scale, scales, 2, True, False)
        if QUBITS_A_PASS == 2 and cotangent is not None and len(terms) == 2 and _are_tied(terms):
            return _pass(state, cotangent, span, steps, tans, scale, scales, 2, False, True)
        return _pass(state, cotangent, span, steps, tans, scale, scales, 2, False, False)
    if about_y:
        return _pass(state, cotangent, span, steps, tans, scale, scales, 3, True, False)
    if cotangent is not None and _are_tied(terms):
        return _pass(state, cotangent, span, steps, tans, scale, scales, 3, False, True)
    return _pass(state, cotangent, span, steps, tans, scale, scales, 3, False, False)


@inlined
def _are_tied(terms: Array) -> bool:
    for k in range(1, len(terms)):
        if terms[k, SLOT] != terms[0, SLOT] or terms[k, NEGATE] != terms[0, NEGATE]:
            return False
    return True


@inlined
def _group_size(terms: Array) -> int:
    """How many of the first terms take one pass. They share an axis, and leave none alone."""
    alike = 1
    while alike < min(len(terms), 5) and (terms[alike, Z] == 0) == (terms[0, Z] == 0):
        alike += 1
    return 2 if alike == 4 else min(alike, QUBITS_A_PASS)


@kernel
def _turn_run(
    state: Array,
    cotangent: Array | None,
    span: int,
    terms: Array,
    forms: Array,
    sums: Array,
    owed: Lanes,
    defers: bool,
    is_last: bool,
) -> Lanes:
    """All of `terms`. `owed`, also returned, is the factor that the states still have to get."""
    first, one, nought = 0, splat(forms, 1.0), zero(forms).real
    while first < len(terms):
        size = _group_size(terms[first:])
        own = terms[first : first + size]
        a = load(forms, first)
        b = load(forms, first + 1) if size > 1 else pack(one, nought)
        c = load(forms, first + 2) if size > 2 else pack(one, nought)
        tans, owed = (a.imag, b.imag, c.imag), owed * a.real * b.real * c.real
        first += size
        if defers and not (is_last and first == len(terms)):
            slopes = _pass_for(state, cotangent, span, own, tans, owed, False)
        else:
            slopes, owed = _pass_for(state, cotangent, span, own, tans, owed, True), one
        if cotangent is not None:
            for k in range(size):
                _add_slope(owed * owed * slopes[k], own, k, sums)
    return owed


@kernel
def turn_vectors(
    state: Array,
    cotangent: Array | None,
    span: int,
    terms: Array,
    angles: Array,
    sums: Array,
    forms: Array,
) -> None:
    """Rotations on different vector bits: Ys, or words of Xs. `forms` is room for their tangents.

    Those that stay within `NEAR_VECTORS` come last, and run on one such part at a time.
    """
    lanes, one = lane_count(state), splat(state, 1.0)
    cosines, far = one, 0
    for k in range(len(terms)):
        cos, tan = _tangent_form(angles, terms, k, 0 if cotangent is None else 1)
        store(forms, k, pack(cos, tan))
        cosines *= cos
        far += terms[k, X] >> LANE_FIELD >= NEAR_VECTORS
    store(forms, 2 * len(terms), cosines)
    defers = True
    for lane in range(lanes):
        defers &= abs(forms[2 * len(terms) * lanes + lane]) > _SMALLEST_DEFERRED
    if span <= NEAR_VECTORS or len(terms) - far <= QUBITS_A_PASS:
        far = len(terms)
    else:
        far += (len(terms) - far) % QUBITS_A_PASS if far else 0
    owed = _turn_run(
        state, cotangent, span, terms[:far], forms, sums, one, defers, far == len(terms)
    )
    near, forms = terms[far:], forms[2 * lanes * far :]
    for start in range(0, 2 * lanes * span if len(near) else 0, 2 * lanes * NEAR_VECTORS):
        if cotangent is None:
            _turn_run(state[start:], None, NEAR_VECTORS, near, forms, sums, owed, defers, True)
        else:
            part, other = state[start:], cotangent[start:]
            _turn_run(part, other, NEAR_VECTORS, near, forms, sums, owed, defers, True)


@inlined
def _term_on(terms: Array, lane_bit: int) -> int:
    """Its place, or one past the last if no term is on that bit."""
    for k in range(len(terms)):
        if terms[k, X] == lane_bit:
            return k
    return len(terms)


@inlined
def _lane_turn(angles: Array, terms: Array, lane_bit: int, backwards: int) -> tuple[Lanes, Lanes]:
    """The cosine and the signed tangent of the rotation on one lane bit."""
    k = _term_on(terms, lane_bit)
    cos, tan = _tangent_form(angles, terms, k, backwards)
    return cos, signs(angles, terms[k, Z] if k < len(terms) else 0, 0) * tan


@inlined
def _lane_partner(value: Pack, lane_bit: int, about_y: bool | None) -> Pack:
    """The bit is a constant, and a fixed shuffle is several times faster than a variable one."""
    moved = exchange(value, lane_bit)
    return times_i(moved) if about_y is None else moved


@inlined
def _turn_lanes(value: Pack, tans: tuple[Lanes, ...], scale: Lanes, about_y: bool | None) -> Pack:
    value -= tans[0] * _lane_partner(value, 1, about_y)
    value -= tans[1] * _lane_partner(value, 2, about_y)
    if lane_count(scale) > 4:
        value -= tans[2] * _lane_partner(value, 4, about_y)
    if lane_count(scale) > 8:
        value -= tans[3] * _lane_partner(value, 8, about_y)
    return scale * value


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
    """Rotations of different lane bits in one pass: all of them about Y, or all about X."""
    backwards = 0 if cotangent is None else 1
    cos_a, tan_a = _lane_turn(angles, terms, 1, backwards)
    cos_b, tan_b = _lane_turn(angles, terms, 2, backwards)
    cos_c, tan_c = _lane_turn(angles, terms, 4, backwards)
    cos_d, tan_d = _lane_turn(angles, terms, 8, backwards)
    tans, scale = (tan_a, tan_b, tan_c, tan_d), cos_a * cos_b * cos_c * cos_d
    by_a = by_b = by_c = by_d = zero(state).real
    for i in range(span):
        right = _turn_lanes(load(state, i), tans, scale, about_y)
        store(state, i, right)
        if cotangent is not None:
            left = _turn_lanes(load(cotangent, i), tans, scale, about_y)
            store(cotangent, i, left)
            by_a -= (conjugate(left) * _lane_partner(right, 1, about_y)).real
            by_b -= (conjugate(left) * _lane_partner(right, 2, about_y)).real
            if lane_count(state) > 4:
                by_c -= (conjugate(left) * _lane_partner(right, 4, about_y)).real
            if lane_count(state) > 8:
                by_d -= (conjugate(left) * _lane_partner(right, 8, about_y)).real
    if cotangent is not None:
        slopes = by_a, by_b, by_c, by_d
        for k in range(len(terms)):
            slope = slopes[popcount(terms[k, X] - 1)]
            _add_slope(signs(state, terms[k, Z], 0) * slope, terms, k, sums)
