"""A run of rotations and noise, as it acts on the expectations of a closed set of words."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv import limits
from tfq_ginv.engine.cpu.threads import in_threads
from tfq_ginv.engine.methods.noisy.checkpoints import STORED_BYTES
from tfq_ginv.engine.methods.words import kernels
from tfq_ginv.engine.methods.words.reading import CONSTANT, Noise, Run
from tfq_ginv.paulis import Word

Sines = tuple[np.ndarray, np.ndarray]


def packed(words: Sequence[Word], n: int) -> np.ndarray:
    """Words as the rows that the kernels take."""
    size = 8 * -(-n // 64)
    data = b"".join(mask.to_bytes(size, "little") for word in words for mask in word)
    return np.frombuffer(bytearray(data), np.uint64).reshape(len(words), size // 4)


class _Segment(NamedTuple):
    """Noise, and then the rotations `steps`."""

    noise: Noise
    steps: np.ndarray


class Flow:
    """States are [samples, words], and angles [samples, slots].

    Attributes:
        words: The readouts' and all that they can turn into; none if that is past the budget.
        updates: How many pairs of expectations one pass turns or damps.
    """

    def __init__(
        self,
        run: Run,
        readouts: Sequence[Word],
        n: int,
        most_rows: float = math.inf,
        most_work: float = math.inf,
    ) -> None:
        order, slots, scales = run.columns()
        generators = packed([*run.generators], n)
        self.words, pairs, lengths = kernels.close(
            packed(readouts, n), generators, order, limits.CARRIED_WORDS, most_rows, most_work
        )
        self._n = n
        self.updates = int(lengths.sum()) + len(run.noise) * len(self.words) // 4
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        self._pairs = pairs[:, 1:].astype(np.uint32, order="C")
        firsts = np.searchsorted(pairs[:, 0], np.arange(len(generators)))[order]
        # Rotations by one angle share their sines. Expectations turn twice as fast as states.
        angles, columns = np.unique(slots + 2j * scales, return_inverse=True)
        self._slots, self._scales = angles.real.astype(np.int64), angles.imag
        segments = np.split(np.stack([firsts, firsts + lengths, columns], axis=1), [*run.noise])
        self._segments = [*map(_Segment, [(), *run.noise.values()], segments)]
        self._damping = functools.cache(self._factors)

    def sines(self, angles: np.ndarray) -> Sines:
        with_constant = np.hstack([angles, np.ones((len(angles), 1))])
        turns = with_constant.take(self._slots, axis=1) * self._scales
        return np.cos(turns), np.sin(turns)

    def advance(self, states: np.ndarray, sines: Sines) -> np.ndarray:
        return self._advanced(states.copy(), sines, self._segments)

    def rewind(
        self,
        start: np.ndarray,
        final: np.ndarray,
        sines: Sines,
        upstream: np.ndarray,
        for_angles: np.ndarray,
    ) -> np.ndarray:
        """The gradient for `start`, from that for `final`. Adds the angles' to `for_angles`."""
        both, slopes = final + 1j * upstream, np.zeros(sines[0].shape)
        if self.is_reversible:
            kernels.rewind(both, self._segments[0].steps, self._pairs, *sines, slopes)
        else:
            self._rewind_noisy(start, both, sines, self._segments, slopes)
        self._add_slopes(slopes, for_angles)
        return both.imag.copy()

    @property
    def is_reversible(self) -> bool:
        return len(self._segments) == 1

    def from_both_ends(
        self, start: np.ndarray, sines: Sines, upstream: np.ndarray, for_angles: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`advance` and `rewind` of a reversible flow, on two threads even for one sample.

        The states and the gradient meet in the middle. Then the two go on together, to each end.
        """
        early, late = self._halves
        forwards, backwards = sines, (sines[0], -sines[1])
        middle = start.copy(), upstream.copy()
        ways = (early, self._pairs, *forwards), (late, self._pairs, *backwards)
        in_threads(lambda k: kernels.advance(middle[k], *ways[k]), 2)
        ends = np.array([middle[0] + 1j * middle[1]] * 2)
        slopes = np.zeros((2, *sines[0].shape))
        in_threads(lambda k: kernels.rewind(ends[k], *ways[k], slopes[k]), 2)
        self._add_slopes(slopes[0] + slopes[1], for_angles)
        return ends[1].real, ends[0].imag.copy()

    @functools.cached_property
    def _halves(self) -> tuple[np.ndarray, np.ndarray]:
        """The steps up to half of the work, and the others in reverse."""
        steps = self._segments[0].steps
        middle = np.searchsorted(np.cumsum(steps[:, 1] - steps[:, 0]), self.updates / 2)
        return steps[:middle], steps[middle:][::-1].copy()

    def _add_slopes(self, slopes: np.ndarray, for_angles: np.ndarray) -> None:
        varies = self._slots != CONSTANT
        for total, own in zip(for_angles, (slopes * self._scales)[:, varies], strict=True):
            total += np.bincount(self._slots[varies], own, len(total))

    def _advanced(
        self, states: np.ndarray, sines: Sines, segments: Sequence[_Segment]
    ) -> np.ndarray:
        for noise, steps in segments:
            if noise:
                states *= self._damping(noise)
            kernels.advance(states, steps, self._pairs, *sines)
        return states

    def _rewind_noisy(
        self,
        start: np.ndarray,
        both: np.ndarray,
        sines: Sines,
        segments: Sequence[_Segment],
        slopes: np.ndarray,
    ) -> None:
        """Damping cannot be undone accurately, so states are stored or computed again."""
        if len(segments) > 1 and len(segments) * start.nbytes > STORED_BYTES // limits.THREADS:
            early, late = segments[: len(segments) // 2], segments[len(segments) // 2 :]
            self._rewind_noisy(
                self._advanced(start.copy(), sines, early), both, sines, late, slopes
            )
            self._rewind_noisy(start, both, sines, early, slopes)
            return
        states = start.copy()
        finals = [self._advanced(states, sines, [segment]).copy() for segment in segments]
        for noise, steps in reversed(segments):
            both.real = finals.pop()
            kernels.rewind(both, steps, self._pairs, *sines, slopes)
            if noise:
                both *= self._damping(noise)

    def _factors(self, noise: Noise) -> np.ndarray:
        """What the channels leave of each word's expectation."""
        factors, limbs = np.ones(len(self.words)), self.words.shape[1] // 2
        for errors in noise:
            flipped = np.zeros(len(self.words))
            for error, (_, chance) in zip(
                packed([w for w, _ in errors], self._n), errors, strict=True
            ):
                opposite = np.roll(error, limbs)
                used = np.flatnonzero(opposite)
                clashes = np.bitwise_count(self.words[:, used] & opposite[used]).sum(axis=1)
                flipped += chance * (clashes & 1)
            factors *= 1 - 2 * flipped
        return factors
