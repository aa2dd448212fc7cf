"""The distribution of a sum of one frequency from each step, without listing the choices."""

import functools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import scipy.signal
from matplotlib.axes import Axes

from tfq_ginv import limits
from tfq_ginv.display import Plotted
from tfq_ginv.jit import jit
from tfq_ginv.paulis.spectra import distinct_levels
from tfq_ginv.progress import task

_QUICK_WORK = 10**8
_LEVEL = 2.0**400


class Choices(NamedTuple):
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


def differences(values: np.ndarray) -> Choices:
    """The differences between all ordered pairs of distinct, ascending values."""
    offsets, pairs = values - values[0], len(values) ** 2
    if pairs > 2**16 and (unit := common_unit(offsets)) and offsets[-1] < limits.FREQUENCIES * unit:
        present = np.bincount(np.rint(offsets / unit).astype(int)).astype(float)
        counts = np.rint(scipy.signal.fftconvolve(present, present[::-1])).astype(int)
        return Choices(unit * (np.flatnonzero(counts) - (len(present) - 1)), counts[counts > 0])
    limits.require_at_most(pairs, limits.FREQUENCIES, "pairs of eigenvalues on no grid")
    gaps, _, firsts = distinct_levels(np.subtract.outer(offsets, offsets).ravel())
    return Choices(gaps, np.diff(firsts, append=pairs))


class Spectrum(Plotted):
    """Angular frequencies in x, with their degeneracies. Each property is computed on first use.

    The frequencies are the sums of one from each step. Steps that share a unit are convolved on
    that grid, and others are merged one by one. With F frequencies from E eigenvalues over all
    steps, the cost is F * E. The limits are 2 * 10^8 for `counts`, 10^11 for `log_counts`, and
    2^24 for F itself.

    Attributes:
        spacing: The largest unit of which all differences of frequencies are multiples, if any is.
    """

    def __init__(self, steps: Sequence[Choices], progress: bool = True) -> None:
        self.num_steps, self._progress = len(steps), progress
        # The step with the most frequencies comes first, where it costs nothing.
        steps = sorted(steps, key=lambda step: -len(step.counts))
        self._steps = steps = steps or [Choices(np.zeros(1), np.ones(1, int))]
        self._lowest = math.fsum(step.frequencies[0] for step in steps)
        self._highest = math.fsum(step.frequencies[-1] for step in steps)
        offsets = [step.frequencies - step.frequencies[0] for step in steps]
        self.spacing = unit = common_unit(np.concatenate(offsets))
        self._on_grid = False
        if unit is not None:
            self._shifts = [np.rint(offset / unit).astype(np.int64) for offset in offsets]
            self._points = 1 + sum(int(shifts[-1]) for shifts in self._shifts)
            self._on_grid = math.log(self._points / 16) < sum(map(math.log, map(len, offsets)))

    @functools.cached_property
    def frequencies(self) -> np.ndarray:
        """The distinct frequencies, ascending."""
        if not self._on_grid or self.spacing is None:
            return self._merged[0]
        self._require(limits.LOG_COUNT_WORK, "list", "Its degree is still available.")
        reached = self._first_step(bool)
        for shifts, _, used in self._later_steps():
            before = reached[:used].copy()
            for shift in shifts[1:]:
                reached[shift : shift + used] |= before
        places = np.flatnonzero(reached) - (self._points - 1) / 2
        return (self._lowest + self._highest) / 2 + self.spacing * places

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How many ways lead to each frequency, exactly: an array of Python integers."""
        if not self._on_grid:
            return self._merged[1]
        self._require(limits.EXACT_COUNT_WORK, "count exactly", "Use log_counts.")
        counts = self._first_step(object)
        for shifts, ways, used in self._later_steps():
            before, counts = counts[:used], np.zeros(used + shifts[-1], object)
            for shift, way in zip(shifts, ways.tolist(), strict=True):
                counts[shift : shift + used] += before if way == 1 else way * before
        return counts[counts > 0]

    @functools.cached_property
    def log_counts(self) -> np.ndarray:
        """The natural logarithms of `counts`, also past their limit."""
        if not self._on_grid:
            return np.array([math.log(count) for count in self.counts])
        self._require(limits.LOG_COUNT_WORK, "count", "Its degree is still available.")
        mantissas, levels = self._first_step(float), np.zeros(self._points, np.int32)
        for shifts, ways, used in self._later_steps():
            end = used + shifts[-1]
            _convolve_in_place(mantissas[:end], levels[:end], shifts, ways.astype(float))
        reached = mantissas > 0
        return np.log(mantissas[reached]) + levels[reached] * math.log(_LEVEL)

    @property
    def degree(self) -> float:
        """The largest absolute frequency. This has no size limit."""
        return max(abs(self._lowest), abs(self._highest))

    @property
    def width(self) -> float:
        """(number of frequencies - 1) / 2."""
        return (len(self.frequencies) - 1) / 2

    def plot(self, ax: Axes | None = None, unit: float = 1.0) -> Axes:
        """Draws the counts against frequency / unit, or their logarithms if they are huge."""
        ax = ax or plt.subplots()[1]
        huge = self.log_counts.max() > 50
        heights = self.log_counts / np.log(10) if huge else np.exp(self.log_counts)
        if len(heights) <= 1000:
            ax.vlines(self.frequencies / unit, 0, heights, linewidth=min(4, 130 / len(heights)))
        else:
            ax.plot(self.frequencies / unit, heights)
        ax.set(xlabel="frequency", ylabel="log10 count" if huge else "count", ylim=(0, None))
        return ax

    def __repr__(self) -> str:
        return f"<Spectrum of degree {self.degree:g} from {self.num_steps} steps>"

    def _repr_png_(self) -> bytes | None:
        return super()._repr_png_() if self._is_quick() else None

    def _is_quick(self) -> bool:
        """Whether listing and counting are sure to take no more than a moment."""
        if self._on_grid:
            return self._points * max(100, sum(map(len, self._shifts))) <= _QUICK_WORK
        return sum(math.log2(len(step.counts)) for step in self._steps) <= 16

    def _first_step(self, dtype: type) -> np.ndarray:
        """Its counts, on the whole grid."""
        grid: np.ndarray = np.zeros(self._points, dtype)
        grid[self._shifts[0]] = self._steps[0].counts.astype(dtype)
        return grid

    def _later_steps(self) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        """For each: its places on the grid, their counts, and how much of the grid is in use."""
        used = self._shifts[0][-1] + 1
        with task("Spectrum", len(self._steps) - 1, self._progress) as advance:
            for shifts, step in zip(self._shifts[1:], self._steps[1:], strict=True):
                yield shifts, step.counts, used
                used += shifts[-1]
                advance(1)

    def _require(self, limit: int, verb: str, advice: str) -> None:
        terms = sum(map(len, self._shifts[1:]))
        if self._points > limits.FREQUENCIES or self._points * terms > limit:
            raise limits.TooLargeError(
                f"The spectrum is too large to {verb}: it has up to {self._points:,} frequencies "
                f"(limit {limits.FREQUENCIES:,}) from {terms:,} eigenvalues (limit {limit:,} for "
                f"the product). {advice}"
            )

    @functools.cached_property
    def _merged(self) -> tuple[np.ndarray, np.ndarray]:
        frequencies, counts, work = np.zeros(1), np.ones(1, object), 0
        for step in self._steps:
            if (work := work + len(frequencies) * len(step.frequencies)) > limits.IRREGULAR_SUMS:
                raise limits.TooLargeError(
                    "The spectrum is too large to list: its frequencies fill no grid, and merging "
                    f"them passes {limits.IRREGULAR_SUMS:,} sums. Its degree is still available."
                )
            sums = np.add.outer(step.frequencies, frequencies).ravel()
            frequencies, order, firsts = distinct_levels(sums)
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
