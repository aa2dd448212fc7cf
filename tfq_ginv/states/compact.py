"""Pure states that are held as their amplitudes in a subspace."""

import numpy as np

from tfq_ginv.states import arrays
from tfq_ginv.states.base import States
from tfq_ginv.states.dense import Vectors


class Compact(States):
    """`array` holds the amplitudes in an orthonormal basis, and `widened` gives `Vectors`."""

    @property
    def amplitudes(self) -> np.ndarray:
        return self.array

    def check(self) -> None:
        arrays.require_unit(arrays.squared_norms(self.array), "squared norm", self.array)

    def expanded(self) -> np.ndarray:
        """The same states as [batch, 2^n]."""
        return self.to(Vectors)[0].array

    def pulled_back(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient for `amplitudes`, from that for `expanded()`."""
        return self.to(Vectors)[1](gradient)


def ones_of_indices(n: int) -> np.ndarray:
    """The number of ones in each index of a state vector."""
    ones = np.zeros(1, np.uint8)
    for _ in range(n):
        ones = np.concatenate([ones, ones + 1])
    return ones
