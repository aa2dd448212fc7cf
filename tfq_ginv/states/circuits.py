"""Quantum data that come as the circuits that prepare them."""

import numpy as np

from tfq_ginv.states.base import States


class Circuits(States):
    """The elements of a circuit tensor, [batch], not yet decoded. Their data are `n` qubits."""

    description = "circuits"

    def __init__(self, array: np.ndarray, n: int) -> None:
        self.array, self._n = array, n

    @property
    def n(self) -> int:
        return self._n

    def like(self, array: np.ndarray) -> "Circuits":
        return type(self)(array, self._n)

    def check(self) -> None:
        """Each circuit is checked when it is read."""
