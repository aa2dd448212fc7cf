"""Runs stages on Dicke amplitudes: a change of basis by BLAS, then a phase on each amplitude.

States are real arrays [2 * batch, n + 1]: every real part, and then every imaginary part.
"""

from typing import NamedTuple

import numpy as np

from tfq_ginv.jit import jit

_kernel = jit(fastmath={"contract", "reassoc"})


class Stages(NamedTuple):
    """Stage s takes the rows psi to psi (A + i B), then applies exp(-i sum angle * spectrum)."""

    changes: np.ndarray  # [stages, 2]: the places of A and B in `matrices`; -1 where there is none.
    starts: np.ndarray  # Where each stage's `terms` start.
    terms: np.ndarray  # [terms, 2]: the column of the angle, and the row of `spectra`.
    spectra: np.ndarray
    matrices: np.ndarray


@_kernel
def _changed(
    stages: Stages, stage: int, states: np.ndarray, spare: np.ndarray, undo: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The states in the stage's basis, or in the one before it, and the array that is now spare."""
    real, imaginary = stages.changes[stage]
    if real < 0:
        return states, spare
    if undo:
        np.dot(states, stages.matrices[real].T, spare)
    else:
        np.dot(states, stages.matrices[real], spare)
    if imaginary >= 0:
        matrix, batch = stages.matrices[imaginary], len(states) // 2
        other = -np.dot(states, matrix.T) if undo else np.dot(states, matrix)
        for b in range(batch):
            for k in range(states.shape[1]):
                spare[b, k] -= other[batch + b, k]
                spare[batch + b, k] += other[b, k]
    return spare, states


@_kernel
def _set_phases(
    stages: Stages, stage: int, angles: np.ndarray, sample: int, phases: np.ndarray
) -> None:
    """Computes cosines and sines in double precision, unless the sample before had the same."""
    first, last = stages.starts[stage], stages.starts[stage + 1]
    same = sample > 0
    for term in range(first, last):
        column = stages.terms[term, 0]
        same = same and angles[sample, column] == angles[sample - 1, column]
    if same:
        return
    for k in range(phases.shape[1]):
        total = 0.0
        for term in range(first, last):
            column, row = stages.terms[term, 0], stages.terms[term, 1]
            total += angles[sample, column] * stages.spectra[row, k]
        phases[0, k], phases[1, k] = np.cos(total), np.sin(total)


@_kernel
def _turn(states: np.ndarray, sample: int, phases: np.ndarray, undo: bool) -> None:
    real, imaginary = states[sample], states[len(states) // 2 + sample]
    for k in range(len(real)):
        cosine, sine = phases[0, k], -phases[1, k] if undo else phases[1, k]
        a, b = real[k], imaginary[k]
        real[k], imaginary[k] = cosine * a + sine * b, cosine * b - sine * a


@_kernel
def advance(
    stages: Stages, first: int, last: int, angles: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """The states after the stages from `first` up to `last`. Overwrites those given."""
    spare, phases = np.empty_like(states), np.empty((2, states.shape[1]), states.dtype)
    for stage in range(first, last):
        states, spare = _changed(stages, stage, states, spare, False)
        for sample in range(len(angles)):
            _set_phases(stages, stage, angles, sample, phases)
            _turn(states, sample, phases, False)
    return states


@_kernel
def rewind(
    stages: Stages,
    first: int,
    last: int,
    angles: np.ndarray,
    states: np.ndarray,
    adjoints: np.ndarray,
    slopes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Undoes `advance` on states and adjoints, and adds each angle's gradient to `slopes`."""
    batch, size = len(angles), states.shape[1]
    spare, phases = np.empty_like(states), np.empty((2, size), states.dtype)
    for stage in range(last - 1, first - 1, -1):
        for b in range(batch):
            for term in range(stages.starts[stage], stages.starts[stage + 1]):
                spectrum, total = stages.spectra[stages.terms[term, 1]], 0.0
                for k in range(size):
                    flow = adjoints[b, k] * states[batch + b, k]
                    total += spectrum[k] * (flow - adjoints[batch + b, k] * states[b, k])
                slopes[b, stages.terms[term, 0]] += total
            _set_phases(stages, stage, angles, b, phases)
            _turn(states, b, phases, True)
            _turn(adjoints, b, phases, True)
        states, spare = _changed(stages, stage, states, spare, True)
        adjoints, spare = _changed(stages, stage, adjoints, spare, True)
    return states, adjoints
