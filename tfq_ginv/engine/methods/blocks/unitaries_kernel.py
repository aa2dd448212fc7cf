"""Multiplies out the stages of every block, with the image of a basis vector in each lane.

Images are complex [entries]: in each block, row b is what has become of basis vector b.
"""

from typing import NamedTuple

import numpy as np

from tfq_ginv.engine.cpu import simd
from tfq_ginv.engine.cpu.simd import kernel, lane_count, load, load_real, splat, store, zero
from tfq_ginv.jit import jit

Array = np.ndarray


class Tables(NamedTuple):
    """The `Stages` of all blocks, end to end.

    Attributes:
        stages: For each, where its matrices A and B start, or -1, and the range of its `terms`.
        terms: The column of an angle, and the vector at which its spectrum starts.
        spectra: In turns. Each is padded to whole vectors.
    """

    stages: Array
    terms: Array
    spectra: Array
    matrices: Array


@kernel
def _product(
    matrices: Array, start: int, size: int, undo: bool, source: Array, target: Array, sign: float
) -> None:
    """target = source M or, with a `sign`, target += sign i source M. `undo` transposes M."""
    along, across = (1, size) if undo else (size, 1)
    for i in range(0, size, 4):
        # Four sums at a time stay in registers. Those past the end repeat the last.
        corner, last = start + i * across, min(3, size - 1 - i) * across
        second, third = min(across, last), min(2 * across, last)
        a = b = c = d = zero(source)
        for k in range(size):
            entry, place = load(source, k), corner + k * along
            a += splat(source, matrices[place]) * entry
            b += splat(source, matrices[place + second]) * entry
            c += splat(source, matrices[place + third]) * entry
            d += splat(source, matrices[place + last]) * entry
        _put(target, i, a, sign)
        _put(target, i + 1, b, sign)
        _put(target, i + 2, c, sign)
        _put(target, i + 3, d, sign)


@simd.inlined
def _put(target: Array, index: int, value: object, sign: float) -> None:
    if sign:
        value = load(target, index) + splat(target, sign) * simd.times_i(value)
    store(target, index, value)


@kernel
def _change(
    tables: Tables, stage: int, size: int, undo: bool, source: Array, target: Array
) -> None:
    _product(tables.matrices, tables.stages[stage, 0], size, undo, source, target, 0.0)
    if tables.stages[stage, 1] >= 0:
        sign = -1.0 if undo else 1.0
        _product(tables.matrices, tables.stages[stage, 1], size, undo, source, target, sign)


@kernel
def _set_phases(tables: Tables, stage: int, size: int, angles: Array, phases: Array) -> None:
    """exp(i sum angle * spectrum), in double precision."""
    for vector in range(-(-size // lane_count(phases))):
        turns = splat(phases, 0.0)
        for term in range(tables.stages[stage, 2], tables.stages[stage, 3]):
            spectrum = load_real(tables.spectra, tables.terms[term, 1] + vector)
            turns += splat(phases, angles[tables.terms[term, 0]]) * spectrum
        store(phases, vector, simd.phasor(turns))


@kernel
def _turn(phases: Array, size: int, sign: float, states: Array) -> None:
    lanes = lane_count(phases)
    for k in range(size):
        place = k + k // lanes * lanes
        phase = simd.pack(splat(states, phases[place]), splat(states, sign * phases[place + lanes]))
        store(states, k, phase * load(states, k))


@kernel
def _copy(images: Array, start: int, size: int, row: int, states: Array, to_lanes: bool) -> None:
    """Between the lanes and the rows of a block from `row` on."""
    lanes = lane_count(states)
    for k in range(size):
        if to_lanes:
            store(states, k, zero(states))
        for lane in range(min(lanes, size - row)):
            entry, real = start + (row + lane) * size + k, 2 * lanes * k + lane
            if to_lanes:
                states[real], states[real + lanes] = images[entry].real, images[entry].imag
            else:
                images[entry] = complex(states[real], states[real + lanes])


@jit(**simd.BARE)
def advance(
    tables: Tables, spans: Array, angles: Array, images: Array, room: Array, phases: Array
) -> None:
    """Takes `images` in place through the stages. `room` and `phases` are scratch.

    Args:
        spans: For each block its start, its size, and a range of stages.
    """
    for block in range(len(spans)):
        start, size = spans[block, 0], spans[block, 1]
        for row in range(0, size, lane_count(room)):
            states, spare = room[0], room[1]
            _copy(images, start, size, row, states, True)
            for stage in range(spans[block, 2], spans[block, 3]):
                if tables.stages[stage, 0] >= 0:
                    _change(tables, stage, size, False, states, spare)
                    states, spare = spare, states
                _set_phases(tables, stage, size, angles, phases)
                _turn(phases, size, -1.0, states)
            _copy(images, start, size, row, states, False)


@jit(**simd.BARE)
def rewind(
    tables: Tables,
    spans: Array,
    angles: Array,
    images: Array,
    gradient: Array,
    room: Array,
    phases: Array,
    sums: Array,
) -> None:
    """Undoes `advance` on the images and their gradient.

    It adds each angle's gradient, lane by lane and in turns, to its row of `sums`.
    """
    for block in range(len(spans)):
        start, size = spans[block, 0], spans[block, 1]
        for row in range(0, size, lane_count(room)):
            states, adjoints, spare = room[0], room[1], room[2]
            _copy(images, start, size, row, states, True)
            _copy(gradient, start, size, row, adjoints, True)
            for stage in range(spans[block, 3] - 1, spans[block, 2] - 1, -1):
                for term in range(tables.stages[stage, 2], tables.stages[stage, 3]):
                    total, first = splat(room, 0.0), tables.terms[term, 1] * lane_count(phases)
                    for k in range(size):
                        flow = simd.conjugate(load(adjoints, k)) * load(states, k)
                        total += splat(room, tables.spectra[first + k]) * flow.imag
                    simd.accumulate(total, sums, tables.terms[term, 0])
                _set_phases(tables, stage, size, angles, phases)
                _turn(phases, size, 1.0, states)
                _turn(phases, size, 1.0, adjoints)
                if tables.stages[stage, 0] >= 0:
                    _change(tables, stage, size, True, states, spare)
                    _change(tables, stage, size, True, adjoints, states)
                    states, adjoints, spare = spare, states, adjoints
            _copy(images, start, size, row, states, False)
            _copy(gradient, start, size, row, adjoints, False)


@jit
def _turned(image: Array, size: int, of_observables: bool) -> Array:
    """The V of V A V^dagger from a block's image, or the reverse."""
    square = image.reshape(size, size)
    return np.conj(square) if of_observables else square.T.copy()


@jit
def conjugate(n: int, images: Array, of_observables: bool, matrices: Array) -> Array:
    """U A U^dagger for each row A of `matrices`, or U^dagger A U if they are observables."""
    result, end = np.empty_like(matrices), 0
    for size in range(n + 1, 0, -2):
        start, end = end, end + size * size
        turn = _turned(images[start:end], size, of_observables)
        inverse = np.conj(turn).T
        for row in range(len(matrices)):
            half = np.dot(turn, matrices[row, start:end].reshape(size, size))
            np.dot(half, inverse, result[row, start:end].reshape(size, size))
    return result


@jit
def conjugate_back(
    n: int, images: Array, of_observables: bool, matrices: Array, upstream: Array, earlier: Array
) -> Array:
    """The gradient for the images. That for the matrices fills `earlier`, unless it is empty."""
    result, end = np.empty_like(images), 0
    for size in range(n + 1, 0, -2):
        start, end = end, end + size * size
        turn = _turned(images[start:end], size, of_observables)
        inverse, total = np.conj(turn).T, np.zeros_like(turn)
        for row in range(len(matrices)):
            pulled = np.dot(upstream[row, start:end].reshape(size, size), turn)
            total += np.dot(pulled, matrices[row, start:end].reshape(size, size))
            if len(earlier):
                np.dot(inverse, pulled, earlier[row, start:end].reshape(size, size))
        total += total
        result[start:end] = _turned(total.ravel(), size, of_observables).ravel()
    return result
