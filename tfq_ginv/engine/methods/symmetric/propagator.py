"""Runs invariant layers on vectors of one spin."""

import functools
from collections.abc import Sequence

import numpy as np

from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.methods.symmetric import kernel
from tfq_ginv.engine.methods.symmetric.layers import Layer
from tfq_ginv.engine.methods.symmetric.schedule import Schedule

_MOST_SINGLE_STAGES = 200  # Beyond this rounding adds up, so double precision is used within.


class Propagator:
    """Applies any of some `runs` of layers on `n` qubits to rows of the spin of this `size`.

    The forms of its angles are added to `slots`. Each row has its own row of those angles.
    """

    def __init__(self, n: int, size: int, runs: Sequence[Sequence[Layer]], slots: Slots) -> None:
        self._schedule = Schedule(n, size, runs, slots)
        self._stages = functools.cache(self._in_precision)

    def advance(self, run: int, angles: np.ndarray, states: np.ndarray) -> np.ndarray:
        stages = self._stages(states.dtype)
        for flow, first, last in self._schedule.runs[run]:
            states = flow.advance(angles, states) if flow else states
            states = _joined(kernel.advance(stages, first, last, angles, _split(states, stages)))
        return states

    def rewind(
        self,
        run: int,
        angles: np.ndarray,
        states: np.ndarray,
        adjoints: np.ndarray,
        slopes: np.ndarray,
    ) -> np.ndarray:
        """From the final states and their gradient, the start's. Adds the angles' to `slopes`."""
        stages = self._stages(states.dtype)
        for flow, first, last in reversed(self._schedule.runs[run]):
            both = _split(states, stages), _split(adjoints, stages)
            states, adjoints = map(
                _joined, kernel.rewind(stages, first, last, angles, *both, slopes)
            )
            if flow:
                states, adjoints = flow.rewind(angles, states, adjoints, slopes)
        return adjoints

    def _in_precision(self, dtype: np.dtype) -> kernel.Stages:
        is_short = len(self._schedule) <= _MOST_SINGLE_STAGES
        return self._schedule.stages(np.finfo(dtype if is_short else float).dtype)


def _split(states: np.ndarray, stages: kernel.Stages) -> np.ndarray:
    parts = np.empty((2 * len(states), states.shape[1]), stages.matrices.dtype)
    return np.concatenate([states.real, states.imag], out=parts)


def _joined(parts: np.ndarray) -> np.ndarray:
    return parts[: len(parts) // 2] + 1j * parts[len(parts) // 2 :]
