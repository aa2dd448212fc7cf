"""Dynamics as data."""

import functools

import numpy as np
import numpy.typing as npt

from tfq_ginv.states.arrays import dagger
from tfq_ginv.states.base import IS_CHECKED, PullBack, States
from tfq_ginv.states.dense import Densities, Vectors, of


class Unitaries(States):
    """Unitary matrices W, [batch, 2^n, 2^n]. Gradients are taken over all complex matrices."""

    description = "unitaries"

    @classmethod
    def of(cls, matrices: npt.ArrayLike) -> "Unitaries":
        """A user's array, checked."""
        if np.ndim(matrices) != 1 + Densities.sides:
            raise ValueError(
                f"Dynamics must be unitaries, [batch, 2^n, 2^n], got {list(np.shape(matrices))}."
            )
        unitaries = cls(of(matrices).array)
        if IS_CHECKED.get():
            unitaries.check()
        return unitaries

    @property
    def n(self) -> int:
        return self.array.shape[1].bit_length() - 1

    def check(self) -> None:
        """In time O(4^n): only the identity leaves a few generic vectors unchanged."""
        probes = _probes(self.n, self.array.dtype)
        returned = dagger(self.array @ probes) @ self.array
        errors = abs(returned - dagger(probes)).max(axis=(1, 2))
        for index in np.flatnonzero(~(errors < 1e-3)):
            raise ValueError(
                f"Matrix {index} of the batch is not unitary: W^dagger W differs from the identity "
                f"by about {errors[index]:.2g}."
            )

    def on_both_halves(self, starts: np.ndarray) -> tuple[Vectors, PullBack]:
        """(W x W) |start>, for one start [4^n] or one for each W. One W may serve all starts."""
        side, matrices = 1 << self.n, self.array
        squares = starts.astype(matrices.dtype, copy=False).reshape(-1, side, side)
        joint = matrices @ squares @ matrices.swapaxes(1, 2)

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            slopes, conjugates = gradient.reshape(joint.shape), matrices.conj()
            left = slopes @ conjugates @ dagger(squares)
            right = slopes.swapaxes(1, 2) @ conjugates @ squares.conj()
            both = left + right
            return both if len(both) == len(self) else both.sum(axis=0, keepdims=True)

        return Vectors(joint.reshape(len(joint), side**2)), pull_back


@functools.cache
def _probes(n: int, dtype: np.dtype) -> np.ndarray:
    return np.exp(2j * np.pi * np.random.default_rng(0).random((2**n, 4))).astype(dtype)
