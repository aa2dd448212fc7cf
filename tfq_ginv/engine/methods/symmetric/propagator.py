"""Runs invariant layers on Dicke amplitudes."""

import functools
from collections.abc import Sequence

import numpy as np

from tfq_ginv.compilation.angles import Angles
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.methods.symmetric import kernel
from tfq_ginv.engine.methods.symmetric.layers import Layer
from tfq_ginv.engine.methods.symmetric.schedule import Schedule


class Propagator:
    """For `layers` on `n` qubits. Each row of amplitudes has its own row of `angles`."""

    def __init__(self, n: int, layers: Sequence[Layer]) -> None:
        slots = Slots()
        schedule = Schedule(n, n + 1, [layers], slots)
        self.angles, (self._spans,) = Angles(slots.arrays()), schedule.runs
        self._stages = functools.cache(lambda dtype: schedule.stages(schedule.precision(dtype)))

    def advance(self, angles: np.ndarray, states: np.ndarray) -> np.ndarray:
        stages = self._stages(states.dtype)
        for flow, first, last in self._spans:
            states = flow.advance(angles, states) if flow else states
            states = _joined(kernel.advance(stages, first, last, angles, _split(states, stages)))
        return states

    def rewind(
        self, angles: np.ndarray, states: np.ndarray, adjoints: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        """From the final states and their gradient, the start's. Adds the angles' to `slopes`."""
        stages = self._stages(states.dtype)
        for flow, first, last in reversed(self._spans):
            both = _split(states, stages), _split(adjoints, stages)
            states, adjoints = map(
                _joined, kernel.rewind(stages, first, last, angles, *both, slopes)
            )
            if flow:
                states, adjoints = flow.rewind(angles, states, adjoints, slopes)
        return adjoints


def _split(states: np.ndarray, stages: kernel.Stages) -> np.ndarray:
    parts = np.empty((2 * len(states), states.shape[1]), stages.matrices.dtype)
    return np.concatenate([states.real, states.imag], out=parts)


def _joined(parts: np.ndarray) -> np.ndarray:
    return parts[: len(parts) // 2] + 1j * parts[len(parts) // 2 :]
