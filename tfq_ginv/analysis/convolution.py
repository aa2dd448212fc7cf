"""The distribution of a sum of one frequency from each step, without listing the choices."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import scipy.signal

from tfq_ginv import limits
from tfq_ginv.jit import jit
from tfq_ginv.paulis.spectra import distinct
from tfq_ginv.progress import task

_QUICK_WORK = 10**8
_LEVEL = 2.0**400


class Step(NamedTuple):
    """Distinct frequencies, ascending, and how often each is counted."""

    frequencies: np.ndarray
    counts: np.ndarray


def common_unit(values: np.ndarray) -> float | None:
    """The largest number of which all of these non-negative values are multiples, if any is."""
    values = values[values > 1e-12 * values.max(initial=0)]
    unit = values.min() if len(values) else 1.0
    while values.max(initial=0) < 1e12 * unit:
        ratios = values / unit
        stray = ratios[abs(ratios - ratios.round()) > 1e-11 * ratios]
        if not len(stray):
            return float(values.sum() / ratios.round().sum()) if len(values) else 1.0
        fraction = Fraction(stray[0]).limit_denominator(10_000)
        if abs(fraction - stray[0]) > 1e-11 * stray[0]:
            break
        unit /= fraction.denominator
    return None


def differences(values: np.ndarray) -> Step:
    """The differences between all ordered pairs of distinct, ascending values."""
    offsets, pairs = values - values[0], len(values) ** 2
    if pairs > 2**16 and (unit := common_unit(offsets)) and offsets[-1] < limits.FREQUENCIES * unit:
        present = np.bincount(np.rint(offsets / unit).astype(int)).astype(float)
        counts = np.rint(scipy.signal.fftconvolve(present, present[::-1])).astype(int)
        return Step(unit * (np.flatnonzero(counts) - (len(present) - 1)), counts[counts > 0])
    limits.require_at_most(pairs, limits.FREQUENCIES, "pairs of eigenvalues on no grid")
    gaps, _, firsts = distinct(np.subtract.outer(offsets, offsets).ravel())
    return Step(gaps, np.diff(firsts, append=pairs))


class Convolution:
    """All sums of one frequency from each of `steps`, and the number of ways to each.

    Steps whose frequencies share a unit are convolved on that grid. Others are merged one by one.
    """

    def __init__(self, steps: Sequence[Step], progress: bool = True) -> None:
        self._progress = progress
        # The step with the most frequencies comes first, where it costs nothing.
        steps = sorted(steps, key=lambda step: -len(step.counts))
        self.steps = steps = steps or [Step(np.zeros(1), np.ones(1, int))]
        self.lowest = math.fsum(step.frequencies[0] for step in steps)
        self.highest = math.fsum(step.frequencies[-1] for step in steps)
        offsets = [step.frequencies - step.frequencies[0] for step in steps]
        self.unit = common_unit(np.concatenate(offsets))
        self._on_grid = False
        if self.unit is not None:
            self._shifts = [np.rint(offset / self.unit).astype(np.int64) for offset in offsets]
            self._points = 1 + sum(int(shifts[-1]) for shifts in self._shifts)
            self._on_grid = math.log(self._points / 16) < sum(map(math.log, map(len, offsets)))

    def frequencies(self) -> np.ndarray:
        if not self._on_grid or self.unit is None:
            return self._merged()[0]
        self._require(limits.LOG_COUNT_WORK, "list", "Its degree is still available.")
        reached = np.zeros(self._points, bool)
        reached[self._shifts[0]], used = True, self._shifts[0][-1] + 1
        with self._task() as advance:
            for shifts in self._shifts[1:]:
                before, used = reached[:used].copy(), used + shifts[-1]
                for shift in shifts[1:]:
                    reached[shift : shift + len(before)] |= before
                advance(1)
        places = np.flatnonzero(reached)
        return (self.lowest + self.highest) / 2 + self.unit * (places - (self._points - 1) / 2)

    def counts(self) -> np.ndarray:
        if not self._on_grid:
            return self._merged()[1]
        self._require(limits.EXACT_COUNT_WORK, "count exactly", "Use log_counts.")
        counts = np.zeros(self._shifts[0][-1] + 1, object)
        counts[self._shifts[0]] = self.steps[0].counts.tolist()
        with self._task() as advance:
            for shifts, step in zip(self._shifts[1:], self.steps[1:], strict=True):
                before, counts = counts, np.zeros(len(counts) + shifts[-1], object)
                for shift, ways in zip(shifts, step.counts.tolist(), strict=True):
                    counts[shift : shift + len(before)] += before if ways == 1 else ways * before
                advance(1)
        return counts[counts > 0]

    def log_counts(self) -> np.ndarray:
        if not self._on_grid:
            return np.array([math.log(count) for count in self._merged()[1]])
        self._require(limits.LOG_COUNT_WORK, "count", "Its degree is still available.")
        mantissas, levels = np.zeros(self._points), np.zeros(self._points, np.int32)
        mantissas[self._shifts[0]], used = self.steps[0].counts, self._shifts[0][-1] + 1
        with self._task() as advance:
            for shifts, step in zip(self._shifts[1:], self.steps[1:], strict=True):
                used, ways = used + shifts[-1], step.counts.astype(float)
                _convolve_in_place(mantissas[:used], levels[:used], shifts, ways)
                advance(1)
        reached = mantissas > 0
        return np.log(mantissas[reached]) + levels[reached] * math.log(_LEVEL)

    def is_quick(self) -> bool:
        """Whether listing and counting are sure to take no more than a moment."""
        if self._on_grid:
            return self._points * max(100, sum(map(len, self._shifts))) <= _QUICK_WORK
        return sum(math.log2(len(step.counts)) for step in self.steps) <= 16

    def _task(self) -> AbstractContextManager[Callable[[int], object]]:
        return task("Spectrum", len(self.steps) - 1, self._progress)

    def _require(self, limit: int, task: str, advice: str) -> None:
        terms = sum(map(len, self._shifts[1:]))
        if self._points > limits.FREQUENCIES or self._points * terms > limit:
            raise limits.TooLargeError(
                f"The spectrum is too large to {task}: it has up to {self._points:,} frequencies "
                f"(limit {limits.FREQUENCIES:,}) from {terms:,} eigenvalues (limit {limit:,} for "
                f"the product). {advice}"
            )

    def _merged(self) -> tuple[np.ndarray, np.ndarray]:
        frequencies, counts, work = np.zeros(1), np.ones(1, object), 0
        for step in self.steps:
            if (work := work + len(frequencies) * len(step.frequencies)) > limits.IRREGULAR_SUMS:
                raise limits.TooLargeError(
                    "The spectrum is too large to list: its frequencies fill no grid, and merging "
                    f"them passes {limits.IRREGULAR_SUMS:,} sums. Its degree is still available."
                )
            sums = np.add.outer(step.frequencies, frequencies).ravel()
            frequencies, order, firsts = distinct(sums)
            ways = np.multiply.outer(step.counts.astype(object), counts).ravel()
            counts = np.add.reduceat(ways[order], firsts)
        return frequencies, counts


@jit
def _convolve_in_place(
    mantissas: np.ndarray, levels: np.ndarray, shifts: np.ndarray, ways: np.ndarray
) -> None:
    """Counts are mantissa * _LEVEL ** level: the range of logarithms at the cost of sums."""
    for end in range(len(mantissas), 0, -2048):
        begin = max(end - 2048, 0)
        total, top = np.zeros(end - begin), np.zeros(end - begin, np.int32)
        for shift in shifts[shifts < end]:
            first = max(begin, shift)
            source, target = levels[first - shift : end - shift], top[first - begin :]
            for k in range(len(target)):
                target[k] = max(target[k], source[k])
        for j in np.flatnonzero(shifts < end):
            shift, way, first = shifts[j], ways[j], max(begin, shifts[j])
            source, target = levels[first - shift : end - shift], top[first - begin :]
            values, sums = mantissas[first - shift : end - shift], total[first - begin :]
            for k in range(len(sums)):
                behind = target[k] - source[k]
                sums[k] += values[k] * (way if behind == 0 else way / _LEVEL * (behind == 1))
        values, target = mantissas[begin:end], levels[begin:end]
        for k in range(len(total)):
            full = total[k] >= _LEVEL
            values[k], target[k] = total[k] * (1 / _LEVEL if full else 1.0), top[k] + full
