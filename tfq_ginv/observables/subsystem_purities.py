"""The purities of all subsystems: every local-unitary invariant of two copies."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfq_ginv import limits
from tfq_ginv.observables import kernels, subsystems
from tfq_ginv.observables.base import Observable, Setting, bell_setting
from tfq_ginv.observables.batches import SubsetObservable
from tfq_ginv.paulis.dense import apply_to_each_axis
from tfq_ginv.states import Dense, Densities
from tfq_ginv.states.base import PullBack

# Tr[rho_A^2] is 2^-|A| times the sum of the Pauli weights of all subsets of A.
_WEIGHTS_TO_PURITIES = np.array([[1.0, 0.0], [0.5, 0.5]])


@dataclasses.dataclass(init=False, unsafe_hash=True)
class SubsystemPurities(SubsetObservable):
    """Tr[rho_A^2] for each of the 2^m subsets A of the m qubits in `subset`, or of all (Eq. 33).

    Output i is for the A whose members are the ones of i in binary, first qubit most significant.
    Time is O(2^(n+m) + m 4^m), memory is that of the input, and n + m is at most 30.

    >>> bell_pair = np.array([[1, 0, 0, 1]]) / np.sqrt(2)
    >>> SubsystemPurities().value(bell_pair).round(6)
    array([[1. , 0.5, 0.5, 1. ]])
    """

    subset: subsystems.Subset | None

    def outputs(self, n: int) -> int:
        m = len(self._qubits(n))
        what, advice = "qubits in the state plus the subset", "Pass a smaller subset."
        limits.require_at_most(n + m, limits.SUBSYSTEM_QUBITS, what, advice)
        return 2**m

    def _value(self, states: Dense) -> np.ndarray:
        data, _ = self._kernel_input(states)
        weights = kernels.pauli_weights(data, isinstance(states, Densities))
        m = len(self._qubits(states.n))
        return apply_to_each_axis(_WEIGHTS_TO_PURITIES, weights, m)

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        data, pull_back = self._kernel_input(states)
        m = len(self._qubits(states.n))
        slopes = apply_to_each_axis(_WEIGHTS_TO_PURITIES.T, upstream, m)
        mixed = isinstance(states, Densities)
        return pull_back(kernels.pauli_weights_gradient(data, mixed, slopes))

    def _footprint(self, states: Dense) -> int:
        # The kernels pass over a vector many times, so even a small batch is worth sharing out.
        work = self.outputs(states.n) << states.n
        return max(super()._footprint(states), min(work, self._chunk_elements))

    def measurement(self, n: int) -> list[Setting]:
        subset = self._qubits(n)
        members = np.arange(self.outputs(n)) >> np.arange(len(subset))[::-1, None] & 1
        return [bell_setting(n, lambda singlets: 1 - 2 * (singlets[:, subset] @ members % 2))]

    def on_subset(self, subset: Sequence[int]) -> Observable:
        # The outputs follow the order of the qubits, and this class takes its own as sorted.
        if list(subset) == sorted(subset):
            return super().on_subset(subset)
        return Observable.on_subset(self, subset)

    def _kernel_input(self, states: Dense) -> tuple[np.ndarray, PullBack]:
        subset = self._qubits(states.n)
        if isinstance(states, Densities):
            rho, pull_back = states.reduced(subset)
            return np.ascontiguousarray(rho.array), pull_back
        rest = subsystems.complement(subset, states.n)
        return np.ascontiguousarray(states.split(rest)), lambda slope: states.unsplit(slope, rest)
