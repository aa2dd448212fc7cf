"""Runs a batch of blocks through a circuit. Samples that have the same angles share the work."""

from typing import NamedTuple

import numpy as np

from tfq_ginv.engine.methods.blocks.evolution import Evolution
from tfq_ginv.engine.methods.blocks.readouts import BlockReadouts
from tfq_ginv.limits import chunks


class _Evolved(NamedTuple):
    """The final states or, if those are more, the observables carried back to the start."""

    matrices: np.ndarray
    images: np.ndarray | None


class Batch:
    """The Hermitian blocks `start`, [batch, entries], and each sample's `values`."""

    def __init__(
        self,
        evolution: Evolution,
        readouts: BlockReadouts | None,
        values: np.ndarray,
        start: np.ndarray,
    ) -> None:
        self._evolution, self._readouts = evolution, readouts
        self._values, self._start = values, start
        read = values.take(evolution.columns, axis=1)
        self._is_shared = bool((read == read[0]).all())
        self._angles = evolution.angles.of(values[:1] if self._is_shared else values)
        self._whole: _Evolved | None = None

    def forward(self) -> np.ndarray:
        """The readouts' values, or else the final blocks."""
        parts = []
        for rows in self._groups(pools=True):
            observables = self._observables(rows)
            given = self._start[rows] if observables is None else observables
            evolved = _Evolved(
                *self._evolution.forward(
                    self._angles_of(rows), given, of_observables=observables is not None
                )
            )
            self._whole = evolved if self._is_shared else None
            if self._readouts is None:
                parts.append(evolved.matrices)
            elif observables is None:
                parts.append(_inner(evolved.matrices, self._readouts.observables(given.dtype)))
            else:
                parts.append(_inner(self._start[rows], evolved.matrices))
        outputs = np.concatenate(parts)
        return outputs if self._readouts is None else self._readouts.values(outputs)

    def backward(
        self, upstream: np.ndarray, *, for_start: bool, pools: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The gradients for the values and, if `for_start`, for the blocks.

        Args:
            upstream: Hermitian, if it is for the final blocks.
            pools: Whether the first sample may get the angles' gradient of all.
        """
        dtype, groups, parts = self._start.dtype, self._groups(pools=pools), []
        slopes = np.empty((len(groups), self._angles.shape[1]))
        if self._readouts is not None:
            upstream = self._readouts.pulled_back(upstream).astype(np.finfo(dtype).dtype)
        for rows in groups:
            angles, seed, start = self._angles_of(rows), upstream[rows], self._start[rows]
            observables = self._observables(rows)
            images = self._whole.images if self._whole else None
            if observables is None:
                if self._readouts is not None:
                    seed = _combined(seed, self._readouts.observables(dtype))
                slopes[rows.start], part = self._evolution.backward(
                    angles, start, images, seed, of_observables=False
                )
                parts.append(part)
                continue
            slopes[rows.start], _ = self._evolution.backward(
                angles, observables, images, _combined(seed.T, start), of_observables=True
            )
            if for_start:
                evolved = self._whole or self._evolution.forward(
                    angles, observables, of_observables=True
                )
                parts.append(_combined(seed, evolved[0]))
        totals = np.zeros(self._values.shape)
        self._evolution.angles.pull_back(self._values[: len(groups)], slopes, totals[: len(groups)])
        if not for_start:
            return totals, None
        return totals, parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _groups(self, *, pools: bool) -> list[slice]:
        count = len(self._start)
        return chunks(count, budget=count if pools and self._is_shared else 1)

    def _angles_of(self, rows: slice) -> np.ndarray:
        return self._angles if self._is_shared else self._angles[rows]

    def _observables(self, rows: slice) -> np.ndarray | None:
        """They are carried back, in place of the states forwards, if they are fewer."""
        if self._readouts is None or self._readouts.count >= rows.stop - rows.start:
            return None
        return self._readouts.observables(self._start.dtype)


def _inner(states: np.ndarray, observables: np.ndarray) -> np.ndarray:
    """Tr[state observable] for each pair of Hermitian blocks."""
    real = states.real.dtype
    return states.view(real) @ observables.view(real).T


def _combined(weights: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return np.dot(weights, matrices.view(weights.dtype)).view(matrices.dtype)
