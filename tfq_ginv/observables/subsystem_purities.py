"""The purities of all subsystems: every local-unitary invariant of two copies."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from tfq_ginv import limits
from tfq_ginv.observables import kernels, subsystems
from tfq_ginv.observables.base import Setting, bell_setting
from tfq_ginv.observables.batches import ChunkedObservable

# The most that the qubits of the state and those of the subset may number together.

# Tr[rho_A^2] is 2^-|A| times the sum of the Pauli weights of all subsets of A.
_WEIGHTS_TO_PURITIES = np.array([[1.0, 0.0], [0.5, 0.5]])


@dataclasses.dataclass(init=False, unsafe_hash=True)
class SubsystemPurities(ChunkedObservable):
    """Tr[rho_A^2] for each of the 2^m subsets A of the m qubits in `subset`, or of all (Eq. 33).

    Output i is for the A whose members are the ones of i in binary, first qubit most significant.
    Time is O(2^(n+m) + m 4^m), memory is that of the input, and n + m is at most 30.

    >>> bell_pair = np.array([[1, 0, 0, 1]]) / np.sqrt(2)
    >>> SubsystemPurities().value(bell_pair).round(6)
    array([[1. , 0.5, 0.5, 1. ]])
    """

    subset: subsystems.Subset | None
    copies = 2

    def __init__(self, subset: Iterable[int] | None = None) -> None:
        self.subset = subsystems.as_subset(subset)

    def outputs(self, n: int) -> int:
        m = len(subsystems.resolve(self.subset, n))
        advice = "Pass a smaller subset."
        limits.require_at_most(
            n + m, limits.SUBSYSTEM_QUBITS, "qubits in the state plus the subset", advice
        )
        return 2**m

    def _value(self, states: np.ndarray, n: int) -> np.ndarray:
        subset, data = self._kernel_input(states, n)
        weights = kernels.pauli_weights(data, states.ndim == 3)
        return kernels.apply_to_each_axis(_WEIGHTS_TO_PURITIES, weights, len(subset))

    def _gradient(self, states: np.ndarray, n: int, upstream: np.ndarray) -> np.ndarray:
        subset, data = self._kernel_input(states, n)
        slopes = kernels.apply_to_each_axis(_WEIGHTS_TO_PURITIES.T, upstream, len(subset))
        gradient = kernels.pauli_weights_gradient(data, states.ndim == 3, slopes)
        if states.ndim == 3:
            return subsystems.reduce_gradient(states, subset, n, gradient)
        return subsystems.unsplit(gradient, subsystems.complement(subset, n), n)

    def _footprint(self, states: np.ndarray, n: int) -> int:
        # The kernels pass over a vector many times, so even a small batch is worth sharing out.
        return max(states[0].size, min(2**n * self.outputs(n), self._chunk_elements))

    def measurement(self, n: int) -> list[Setting]:
        subset = subsystems.resolve(self.subset, n)
        members = np.arange(self.outputs(n)) >> np.arange(len(subset))[::-1, None] & 1
        return [bell_setting(n, lambda singlets: 1 - 2 * (singlets[:, subset] @ members % 2))]

    def _kernel_input(self, states: np.ndarray, n: int) -> tuple[subsystems.Subset, np.ndarray]:
        subset = subsystems.resolve(self.subset, n)
        if states.ndim == 3:
            data = subsystems.reduce(states, subset, n)
        else:
            data = subsystems.split(states, subsystems.complement(subset, n), n)
        return subset, np.ascontiguousarray(data)
