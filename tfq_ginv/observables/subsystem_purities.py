"""The purities of all subsystems: every local-unitary invariant of two copies."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from tfq_ginv.observables import kernels, subsystems
from tfq_ginv.observables.base import Observable, Setting, bell_setting

# The most that the qubits of the state and those of the subset may number together.
MAX_QUBIT_SUM = 30

# Tr[rho_A^2] is 2^-|A| times the sum of the Pauli weights of all subsets of A.
_WEIGHTS_TO_PURITIES = np.array([[1.0, 0.0], [0.5, 0.5]])


@dataclasses.dataclass(init=False, unsafe_hash=True)
class SubsystemPurities(Observable):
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
        if n + m > MAX_QUBIT_SUM:
            raise ValueError(
                f"All subsystems of {m} qubits in a state of {n} are too many to simulate: the "
                f"two numbers may add up to {MAX_QUBIT_SUM}. Pass a smaller subset."
            )
        return 2**m

    def value(self, states: np.ndarray) -> np.ndarray:
        states, n = subsystems.as_states(states)
        subset, data = self._kernel_input(states, n)
        weights = kernels.pauli_weights(data, states.ndim == 3)
        purities = kernels.apply_to_each_axis(_WEIGHTS_TO_PURITIES, weights, len(subset))
        return purities.astype(states.real.dtype)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        states, n = subsystems.as_states(states)
        subset, data = self._kernel_input(states, n)
        upstream = subsystems.as_upstream(upstream, states)
        slopes = kernels.apply_to_each_axis(_WEIGHTS_TO_PURITIES.T, upstream, len(subset))
        gradient = kernels.pauli_weights_gradient(data, states.ndim == 3, slopes)
        if states.ndim == 3:
            return subsystems.reduce_gradient(states, subset, n, gradient)
        return subsystems.unsplit(gradient, subsystems.complement(subset, n), n)

    def measurement(self, n: int) -> list[Setting]:
        subset = subsystems.resolve(self.subset, n)
        members = np.arange(self.outputs(n)) >> np.arange(len(subset))[::-1, None] & 1
        return [bell_setting(n, lambda singlets: 1 - 2 * (singlets[:, subset] @ members % 2))]

    def _kernel_input(self, states: np.ndarray, n: int) -> tuple[subsystems.Subset, np.ndarray]:
        self.outputs(n)
        subset = subsystems.resolve(self.subset, n)
        if states.ndim == 3:
            data = subsystems.reduce(states, subset, n)
        else:
            data = subsystems.split(states, subsystems.complement(subset, n), n)
        return subset, np.ascontiguousarray(data)
