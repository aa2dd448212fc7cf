"""Kernels for Pauli rotations exp(-i angle P), with angles given in turns.

Each rotates `state` in place. Given a `cotangent` it runs backwards instead: it undoes the rotation
on both, and adds the angle's gradient Im <cotangent|P|state> to `sums`.
"""

from typing import Any

import numpy as np

from tfq_ginv.engine.cpu.simd import (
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
    splat,
    store,
    times_i,
    zero,
)
from tfq_ginv.engine.plan import LANE_FIELD, LANE_MASK, NEGATE, SLOT, X, Z

Array = np.ndarray

# Single-precision partial sums move to double precision this often.
_FLUSH_MASK = 1023


@inlined
def _cos_sin(angles: Array, slot: int, negate: int) -> Any:
    return phasor(signs(angles, 0, negate) * load_real(angles, slot))


@inlined
def _partner(value: Any, lanes: int, odd: int) -> Any:
    """i P psi at one vector, up to its sign, from psi at the vector that P moves there."""
    if lanes:
        value = exchange(value, lanes)
    return value if odd else times_i(value)


@kernel
def rotate(
    state: Array,
    cotangent: Any,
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
def _turn(a: Any, b: Any, turn: Any, about_y: Any) -> Any:
    """One qubit's rotation on its two amplitudes: about X if `about_y` is None."""
    cos, sin = turn.real, turn.imag
    if about_y is None:
        return cos * a - sin * times_i(b), cos * b - sin * times_i(a)
    return cos * a - sin * b, cos * b + sin * a


@inlined
def _slope(left_a: Any, left_b: Any, a: Any, b: Any, about_y: Any) -> Any:
    if about_y is None:
        return (conjugate(left_a) * b + conjugate(left_b) * a).imag
    return (conjugate(left_b) * a - conjugate(left_a) * b).real


@inlined
def _turn_four(
    buffer: Array, i: int, low: int, high: int, first: Any, second: Any, about_y: Any
) -> Any:
    a, b = _turn(load(buffer, i), load(buffer, i + low), first, about_y)
    c, d = _turn(load(buffer, i + high), load(buffer, i + high + low), first, about_y)
    a, c = _turn(a, c, second, about_y)
    b, d = _turn(b, d, second, about_y)
    store(buffer, i, a)
    store(buffer, i + low, b)
    store(buffer, i + high, c)
    store(buffer, i + high + low, d)
    return a, b, c, d


@kernel
def turn_two(
    state: Array, cotangent: Any, span: int, terms: Array, angles: Array, sums: Array, about_y: Any
) -> None:
    """Rotations of two vector bits about one axis, in one pass."""
    low, high = terms[0, X] >> LANE_FIELD, terms[1, X] >> LANE_FIELD
    backwards = 0 if cotangent is None else 1
    first = _cos_sin(angles, terms[0, SLOT], terms[0, NEGATE] + backwards)
    second = _cos_sin(angles, terms[1, SLOT], terms[1, NEGATE] + backwards)
    first_slope = second_slope = zero(state).real
    i, both = 0, low | high
    while i < span:
        a, b, c, d = _turn_four(state, i, low, high, first, second, about_y)
        if cotangent is not None:
            e, f, g, h = _turn_four(cotangent, i, low, high, first, second, about_y)
            first_slope += _slope(e, f, a, b, about_y) + _slope(g, h, c, d, about_y)
            second_slope += _slope(e, g, a, c, about_y) + _slope(f, h, b, d, about_y)
        i = ((i | both) + 1) & ~both
    if cotangent is not None:
        accumulate(signs(state, 0, terms[0, NEGATE]) * first_slope, sums, terms[0, SLOT])
        accumulate(signs(state, 0, terms[1, NEGATE]) * second_slope, sums, terms[1, SLOT])


@kernel
def turn_lanes(
    state: Array, cotangent: Any, span: int, terms: Array, angles: Array, sums: Array
) -> None:
    """Two commuting rotations that stay within each vector, in one pass."""
    lanes, other_lanes = terms[0, X], terms[1, X]
    odd = popcount(lanes & terms[0, Z]) & 1
    backwards = splat(state, 1.0 if cotangent is None else -1.0)
    sign = signs(state, terms[0, Z], terms[0, NEGATE])
    other_sign = signs(state, terms[1, Z], terms[1, NEGATE])
    turn = phasor(backwards * sign * load_real(angles, terms[0, SLOT]))
    other = phasor(backwards * other_sign * load_real(angles, terms[1, SLOT]))
    slope = other_slope = zero(state).real
    for i in range(span):
        a = load(state, i)
        to_a = _partner(a, lanes, odd)
        b = turn.real * a - turn.imag * to_a
        to_b = _partner(b, other_lanes, odd)
        store(state, i, other.real * b - other.imag * to_b)
        if cotangent is not None:
            c = load(cotangent, i)
            d = turn.real * c - turn.imag * _partner(c, lanes, odd)
            store(cotangent, i, other.real * d - other.imag * _partner(d, other_lanes, odd))
            slope -= (conjugate(c) * to_a).real
            other_slope -= (conjugate(d) * to_b).real
    if cotangent is not None:
        accumulate(sign * slope, sums, terms[0, SLOT])
        accumulate(other_sign * other_slope, sums, terms[1, SLOT])
