"""Numba kernels on the runs of a sector. They compute in double precision, whatever they store.

A patch's matrix is multiplied out for each sample, and one diagonal entry is taken out as a global
phase. Then only the amplitudes that it treats differently are visited. Going back, the same visit
sums the small Hermitian matrix A = (|state><adjoint| - |adjoint><state|) / 2i over the other
qubits. The slope of a rotation about P is Tr[P A], with A carried back through the later factors.
"""

import functools
from typing import NamedTuple

import numpy as np
from numba import uint64

from tfq_ginv.engine.cpu.simd import BARE, Array, inlined, kernel
from tfq_ginv.engine.methods.number.pairs import mix_pairs
from tfq_ginv.engine.methods.number.tables import Runs
from tfq_ginv.jit import jit

_FAST = {"contract", "reassoc", "nsz"}
_entry = jit(fastmath=_FAST, **BARE)
_kernel = functools.partial(kernel, fastmath=_FAST)
_inlined = functools.partial(inlined, fastmath=_FAST)
_ODD = 0x6996966996696996  # Bit k is the parity of k.
_ONE = np.uint64(1)


class Patches(NamedTuple):
    """A circuit's distinct patches, and the order in which they act.

    Attributes:
        order: Rows of a patch, and how far a repeat has moved its slots.
        heads: Rows of a matrix's side, the entry that is taken out or -1, and where the patch's
            `steps` and `classes` begin. A last row holds the ends.
        steps: Rows of x, z, slot, the power of -i in the word, controls, their values, and
            whether it fails to commute with an earlier step. A constant has the slot -1, and its
            place in `constants` for x.
        classes: Rows of a table, and the place in `members` of the rows that it mixes.
    """

    order: Array
    heads: Array
    steps: Array
    constants: Array
    classes: Array
    members: Array


@_inlined
def _word_entry(step: Array, row: int) -> complex:
    """The one entry of a rotation's word in `row`."""
    power = step[3] + 2 * (_ODD >> (row & step[1]) & 1)
    sign = 1.0 - (power & 2)
    return complex(0.0, -sign) if power & 1 else complex(sign, 0.0)


@_inlined
def _turn(step: Array, cos: float, sin: float, side: int, matrix: Array) -> None:
    """matrix <- (cos - i sin P) matrix, in the rows that the controls select."""
    for row in range(side):
        other = row ^ step[0]
        if other < row or row & step[4] != step[5]:
            continue
        entry = _word_entry(step, row)
        up = complex(sin * entry.imag, -sin * entry.real)
        first, second = uint64(row * side), uint64(other * side)
        if other == row:
            for k in range(first, first + uint64(side)):
                matrix[k] *= cos + up
            continue
        down = complex(-up.real, up.imag)
        for k in range(uint64(side)):
            a, b = matrix[first + k], matrix[second + k]
            matrix[first + k] = complex(cos * a.real, cos * a.imag) + up * b
            matrix[second + k] = complex(cos * b.real, cos * b.imag) + down * a


@_kernel
def _multiply(constant: Array, inverse: bool, side: int, matrix: Array, spare: Array) -> None:
    for k in range(side * side):
        spare[k], matrix[k] = matrix[k], 0
    for row in range(side):
        for inner in range(side):
            if inverse:
                entry = constant[inner * side + row].conjugate()
            else:
                entry = constant[row * side + inner]
            if entry != 0:
                for k in range(side):
                    matrix[uint64(row * side + k)] += entry * spare[uint64(inner * side + k)]


@_inlined
def _act(
    patches: Patches,
    step: Array,
    turns: Array,
    inverse: bool,
    side: int,
    matrix: Array,
    spare: Array,
) -> None:
    """One step, or its inverse, from the left. `turns` holds exp(i angle) for each slot."""
    if step[2] < 0:
        _multiply(patches.constants[step[0] :], inverse, side, matrix, spare)
    else:
        turn = turns[step[2]]
        _turn(step, turn.real, -turn.imag if inverse else turn.imag, side, matrix)


@_inlined
def _multiply_out(patches: Patches, patch: int, turns: Array, work: Array) -> complex:
    """Leaves the patch's matrix in work[0], and gives the phase that is to be taken out of it."""
    side, reference, matrix = patches.heads[patch, 0], patches.heads[patch, 1], work[0]
    for k in range(uint64(side * side)):
        matrix[k] = 0
    for k in range(side):
        matrix[uint64(k * side + k)] = 1
    for k in range(patches.heads[patch, 2], patches.heads[patch + 1, 2]):
        _act(patches, patches.steps[k], turns, False, side, matrix, work[1])
    return matrix[reference * (side + 1)] if reference >= 0 else 1 + 0j


@_inlined
def _select(rows: Array, count: int, side: int, phase: complex, work: Array) -> None:
    """Leaves in work[1] the block of work[0] on `rows`, without `phase`."""
    scale = phase.conjugate() * (1 / (phase.real * phase.real + phase.imag * phase.imag))
    for a in range(count):
        for b in range(count):
            work[1, a * count + b] = scale * work[0, rows[a] * side + rows[b]]


@_kernel
def _mix(runs: Runs, table: int, block: Array, state: Array, spare: Array) -> None:
    count, starts = runs.members[table], runs.starts
    a, b, c, d = block[0], block[1], block[2], block[3]
    for stretch in range(runs.stretches[table], runs.stretches[table + 1]):
        length = runs.lengths[stretch]
        first, last = runs.bounds[stretch], runs.bounds[stretch + _ONE]
        entries = range(first, last, count)
        if count == 1:
            for run in entries:
                for i in range(uint64(starts[run]), starts[run] + length):
                    state[i] *= a
        elif count == 2:
            mix_pairs((state,), starts[first:last], length, (a, b, c, d))
        else:
            for run in entries:
                for k in range(length):
                    for m in range(count):
                        spare[m] = state[starts[run + m] + k]
                    for m in range(count):
                        total = 0j
                        for inner in range(count):
                            total += block[m * count + inner] * spare[inner]
                        state[starts[run + m] + k] = total


@_inlined
def _crossed(first: complex, second: complex) -> complex:
    return (first + 0j) * (second + 0j).conjugate()


@_kernel
def _unmix_pairs(
    runs: Runs, table: int, block: Array, state: Array, adjoint: Array, sums: Array
) -> None:
    """Fills `sums` with the block of A, and undoes `_mix`, in one visit."""
    a, b = block[0].conjugate(), block[2].conjugate()
    c, d = block[1].conjugate(), block[3].conjugate()
    upper, lower, corner = 0.0, 0.0, 0j
    for stretch in range(runs.stretches[table], runs.stretches[table + 1]):
        starts = runs.starts[runs.bounds[stretch] : runs.bounds[stretch + _ONE]]
        parts = mix_pairs((state, adjoint), starts, runs.lengths[stretch], (a, b, c, d))
        upper, lower = upper + parts[0], lower + parts[1]
        corner += complex(parts[2], parts[3])
    sums[0], sums[1], sums[2], sums[3] = upper, -0.5j * corner, 0.5j * corner.conjugate(), lower


@_kernel
def _unmix(runs: Runs, table: int, state: Array, adjoint: Array, work: Array) -> None:
    """`_unmix_pairs` for any table. The block is work[1], and the sums go to work[3]."""
    count, starts, block, sums = runs.members[table], runs.starts, work[1], work[3]
    if count == 2:
        _unmix_pairs(runs, table, block, state, adjoint, sums)
        return
    for k in range(count * count):
        sums[k] = 0
    for stretch in range(runs.stretches[table], runs.stretches[table + 1]):
        length = runs.lengths[stretch]
        for run in range(runs.bounds[stretch], runs.bounds[stretch + _ONE], count):
            for a in range(count):
                for b in range(count):
                    i, j, total = uint64(starts[run + a]), uint64(starts[run + b]), 0j
                    for k in range(length):
                        total += _crossed(state[i + k], adjoint[j + k])
                    sums[a * count + b] -= 0.5j * total
                    sums[b * count + a] += 0.5j * total.conjugate()
    _invert(block, count)
    _mix(runs, table, block, state, work[4])
    _mix(runs, table, block, adjoint, work[4])


@_inlined
def _invert(matrix: Array, side: int) -> None:
    """Takes the conjugate transpose, in place."""
    for a in range(uint64(side)):
        for b in range(a + _ONE):
            i, j = a * uint64(side) + b, b * uint64(side) + a
            matrix[i], matrix[j] = matrix[j].conjugate(), matrix[i].conjugate()


@_entry
def advance(
    patches: Patches, runs: Runs, first: int, last: int, turns: Array, states: Array, work: Array
) -> None:
    """Runs order[first:last] in place. `work` is complex [5, the largest matrix's entries]."""
    for sample in range(len(states)):
        state, total = states[sample], 1 + 0j
        for place in range(first, last):
            patch, shift = patches.order[place, 0], patches.order[place, 1]
            phase = _multiply_out(patches, patch, turns[sample, shift:], work)
            total *= phase
            for k in range(patches.heads[patch, 3], patches.heads[patch + 1, 3]):
                table, rows = patches.classes[k, 0], patches.members[patches.classes[k, 1] :]
                _select(rows, int(runs.members[table]), patches.heads[patch, 0], phase, work)
                _mix(runs, table, work[1], state, work[4])
        for i in range(uint64(len(state))):
            state[i] *= total


@_inlined
def _add_slopes(patches: Patches, patch: int, turns: Array, slopes: Array, work: Array) -> None:
    """From the matrix A in work[2]."""
    side, first, matrix = patches.heads[patch, 0], patches.heads[patch, 2], work[2]
    for k in range(patches.heads[patch + 1, 2] - 1, first - 1, -1):
        step = patches.steps[k]
        if step[2] >= 0:
            slope = 0.0
            for row in range(side):
                if row & step[4] == step[5]:
                    slope += (_word_entry(step, row) * matrix[(row ^ step[0]) * side + row]).real
            slopes[step[2]] += slope
        if k > first and step[6]:
            _act(patches, step, turns, True, side, matrix, work[1])
            _invert(matrix, side)
            _act(patches, step, turns, True, side, matrix, work[1])


@_entry
def rewind(
    patches: Patches,
    runs: Runs,
    first: int,
    last: int,
    turns: Array,
    states: Array,
    adjoints: Array,
    slopes: Array,
    work: Array,
) -> None:
    """Undoes `advance` on both, and adds to the slots' `slopes`."""
    for sample in range(len(states)):
        state, adjoint, whole, total = states[sample], adjoints[sample], 0.0, 1 + 0j
        for i in range(uint64(len(state))):
            whole += _crossed(state[i], adjoint[i]).imag
        for place in range(last - 1, first - 1, -1):
            patch, shift = patches.order[place, 0], patches.order[place, 1]
            side, reference = patches.heads[patch, 0], patches.heads[patch, 1]
            phase, unvisited = _multiply_out(patches, patch, turns[sample, shift:], work), whole
            total *= phase.conjugate()
            for k in range(side * side):
                work[2, k] = 0
            for k in range(patches.heads[patch, 3], patches.heads[patch + 1, 3]):
                table, rows = patches.classes[k, 0], patches.members[patches.classes[k, 1] :]
                count = int(runs.members[table])
                _select(rows, count, side, phase, work)
                _unmix(runs, table, state, adjoint, work)
                for a in range(count):
                    unvisited -= work[3, a * count + a].real
                    for b in range(count):
                        work[2, rows[a] * side + rows[b]] = work[3, a * count + b]
            if reference >= 0:
                work[2, reference * (side + 1)] = unvisited
            _add_slopes(patches, patch, turns[sample, shift:], slopes[sample, shift:], work)
        for i in range(uint64(len(state))):
            state[i] *= total
            adjoint[i] *= total


@_entry
def add_applied(runs: Runs, tables: Array, entries: Array, states: Array, results: Array) -> None:
    """Adds to `results` each sample's operator times its state. See `Operators`."""
    for sample in range(len(states)):
        state, result = states[sample], results[sample]
        for place, table in enumerate(tables):
            entry, count = entries[sample, place], runs.members[table]
            for stretch in range(runs.stretches[table], runs.stretches[table + _ONE]):
                length = runs.lengths[stretch] if entry != 0 else uint64(0)
                for run in range(runs.bounds[stretch], runs.bounds[stretch + _ONE], count):
                    i, j = uint64(runs.starts[run]), uint64(runs.starts[run + count - _ONE])
                    if count == 1:
                        for k in range(i, i + length):
                            result[k] += entry * state[k]
                    else:
                        for k in range(length):
                            result[i + k] += entry * state[j + k]
                            result[j + k] += entry.conjugate() * state[i + k]


@_entry
def overlaps(runs: Runs, tables: Array, bras: Array, kets: Array, sums: Array) -> None:
    """Fills `sums` so that Re <bra| operator |ket> is the real part of entries . sums."""
    for sample in range(len(kets)):
        bra, ket = bras[sample], kets[sample]
        for place, table in enumerate(tables):
            count, total = runs.members[table], 0j
            for stretch in range(runs.stretches[table], runs.stretches[table + _ONE]):
                length = runs.lengths[stretch]
                for run in range(runs.bounds[stretch], runs.bounds[stretch + _ONE], count):
                    i, j = uint64(runs.starts[run]), uint64(runs.starts[run + count - _ONE])
                    if count == 1:
                        for k in range(i, i + length):
                            total += _crossed(ket[k], bra[k]).real
                    else:
                        for k in range(length):
                            total += _crossed(ket[j + k], bra[i + k])
                            total += _crossed(bra[j + k], ket[i + k])
            sums[sample, place] = total
