"""Compiled code that runs the rows of tables, each on its own state.

A gate is a few *steps* exp(i pi t (g0 + g1 P)), under controls, for a Pauli word P. The lowest
qubits of a state lie in the vector lanes.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tfq_ginv.engine.cpu.simd import (
    BARE,
    Array,
    exchange,
    kernel,
    lane_count,
    load,
    matching,
    pack,
    popcount,
    signs,
    splat,
    store,
    zero,
)
from tfq_ginv.jit import jit
from tfq_ginv.serialization.tables import ANGLES, CONTROL, CONTROL_VALUE, EXPRESSION, KIND, QUBIT


class Steps(NamedTuple):
    """Kind k has the steps from `starts[k]` to `starts[k + 1]`.

    Attributes:
        masks: [steps, 4]: P's X and Z and the controls, with bit j for the gate's qubit j, and
            which of the gate's angles the step reads.
        weights: [steps, 4]: t is the first times that angle plus the second. Then g0 and g1.
    """

    starts: Array
    masks: Array
    weights: Array


@kernel
def _combine(
    state: Array, x: int, z: int, controls: int, values: int, alpha: complex, beta: complex
) -> None:
    """state = alpha state + beta P state, where the controls have their values."""
    low = lane_count(state) - 1
    shift = popcount(low)
    vectors = len(state) >> shift + 1
    for _ in range(popcount(x & z)):
        beta = complex(beta.imag, -beta.real)
    active = matching(state, controls & low, values & low)
    idle, signed = splat(state, 1.0) - active, active * signs(state, z & low, 0)
    keep = pack(active * splat(state, alpha.real) + idle, active * splat(state, alpha.imag))
    mix = pack(signed * splat(state, beta.real), signed * splat(state, beta.imag))
    high_x, high_z, low_x = x >> shift, z >> shift, x & low
    held, i = (controls >> shift) | (high_x & -high_x), values >> shift
    while i < vectors:
        a, own = load(state, i), signs(state, 0, popcount(high_z & i)) * mix
        if not x:
            store(state, i, (keep + own) * a)
        elif not high_x:
            store(state, i, keep * a + own * exchange(a, low_x))
        else:
            j = i ^ high_x
            b, other = load(state, j), signs(state, 0, popcount(high_z & j)) * mix
            store(state, i, keep * a + own * exchange(b, low_x))
            store(state, j, keep * b + other * exchange(a, low_x))
        i = (((i | held) + 1) & ~held) | (i & held)


@kernel
def _move(packed: Array, plain: Array, inwards: bool) -> None:
    """Between amplitudes in Cirq's order and vectors of real and of imaginary parts."""
    lanes = lane_count(packed)
    if inwards:
        store(packed, 0, zero(packed))
    for k in range(len(plain) // 2):
        place = np.uint64(k + (k & -lanes))
        real, imag = np.uint64(2 * k), np.uint64(2 * k + 1)
        if inwards:
            packed[place], packed[place + np.uint64(lanes)] = plain[real], plain[imag]
        else:
            plain[real], plain[imag] = packed[place], packed[place + np.uint64(lanes)]


@kernel
def _slope(cotangent: Array, state: Array, moved: Array) -> float:
    """Re <cotangent | moved - state>."""
    total = 0.0
    for k in range(len(state)):
        total += cotangent[k] * (moved[k] - state[k])
    return total


@kernel
def _spread(mask: int, row: Array, top: int) -> int:
    """A mask of a gate's own qubits, in the register."""
    placed = 0
    for k in range(ANGLES):
        if mask >> k & 1:
            placed |= 1 << top - row[QUBIT + k]
    return placed


@jit(**BARE, fastmath={"reassoc", "contract"})
def run(
    steps: Steps,
    rows: Array,
    numbers: Array,
    starts: Array,
    states: Array,
    cotangents: Array,
    slopes: Array,
    work: Array,
    first: int,
    last: int,
) -> None:
    """Applies each sample's rows to the leading qubits of its state, in place.

    Given `cotangents`, it instead rewinds from these final states, and adds to `slopes` the
    gradient for each number that has an expression. States are complex, viewed as real.
    """
    backwards, top = len(cotangents) > 0, popcount(states.shape[1] // 2 - 1) - 1
    state, cotangent, moved = work[0], work[1 if backwards else 0], work[2 if backwards else 0]
    for sample in range(first, last):
        _move(state, states[sample], True)
        if backwards:
            _move(cotangent, cotangents[sample], True)
        for count in range(starts[sample + 1] - starts[sample]):
            gate = starts[sample + 1] - 1 - count if backwards else starts[sample] + count
            row = rows[gate]
            control = 1 << top - row[CONTROL] if row[CONTROL] >= 0 else 0
            start, stop = steps.starts[row[KIND]], steps.starts[row[KIND] + 1]
            for k in range(stop - start):
                step = stop - 1 - k if backwards else start + k
                masks, weights = steps.masks[step], steps.weights[step]
                x, z = _spread(masks[0], row, top), _spread(masks[1], row, top)
                ones = _spread(masks[2], row, top)
                controls, values = ones | control, ones | control * row[CONTROL_VALUE]
                angle = math.pi * (weights[0] * numbers[gate, masks[3]] + weights[1])
                if backwards and weights[0] and row[EXPRESSION + masks[3]] >= 0:
                    for place in range(len(state)):
                        moved[place] = state[place]
                    _combine(moved, x, z, controls, values, 1 + 1j * weights[2], 1j * weights[3])
                    slope = _slope(cotangent, state, moved)
                    slopes[gate, masks[3]] += math.pi * weights[0] * slope
                turn = cmath.rect(1.0, (-angle if backwards else angle) * weights[3])
                # g0 is either 0 or -g1.
                phase = turn.conjugate() if weights[2] else 1 + 0j
                alpha, beta = phase * turn.real, phase * 1j * turn.imag
                _combine(state, x, z, controls, values, alpha, beta)
                if backwards:
                    _combine(cotangent, x, z, controls, values, alpha, beta)
        if not backwards:
            _move(state, states[sample], False)
