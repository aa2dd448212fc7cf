"""States in the symmetric subspace."""

from collections.abc import Sequence

import numpy as np

from tfq_ginv.limits import require_memory
from tfq_ginv.states.base import PullBack
from tfq_ginv.states.compact import Compact, ones_of_indices
from tfq_ginv.states.dense import Vectors


class Dicke(Compact):
    """Symmetric states: `amplitudes[:, k]` is that of the even superposition of k ones in n."""

    description, key = "Dicke amplitudes", "dicke"

    def __init__(self, amplitudes: np.ndarray) -> None:
        super().__init__(amplitudes)

    @property
    def n(self) -> int:
        return self.array.shape[-1] - 1

    @staticmethod
    def qubit_count(shape: Sequence[int | None]) -> int:
        if len(shape) != 2 or (size := shape[1] or 0) < 2:
            raise ValueError(f"Dicke amplitudes must be [batch, n + 1], but are {list(shape)}.")
        return size - 1

    def widened(self) -> tuple[Vectors, PullBack]:
        size = (len(self) * self.array.itemsize + 9) << self.n
        require_memory(size, f"Leaving the symmetric subspace of {self.n} qubits")
        ones = ones_of_indices(self.n)
        scales = (np.bincount(ones) ** -0.5).astype(self.array.real.dtype)

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            sums = [gradient[:, ones == count].sum(axis=1) for count in range(self.n + 1)]
            return np.stack(sums, axis=1) * scales

        return Vectors((self.array * scales).take(ones, axis=1)), pull_back
