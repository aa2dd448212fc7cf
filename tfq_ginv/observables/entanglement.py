"""Entanglement measures of pure states, each the expectation of an operator on two copies."""

import abc
import dataclasses
import functools
from collections.abc import Iterable

import numpy as np

from tfq_ginv.observables import kernels, subsystems
from tfq_ginv.observables.base import Setting, bell_setting, parity_sign
from tfq_ginv.observables.batches import ChunkedObservable
from tfq_ginv.observables.purity import SwapTest
from tfq_ginv.observables.subsystem_purities import SubsystemPurities


@dataclasses.dataclass(init=False, unsafe_hash=True)
class Entanglement(ChunkedObservable):
    """An entanglement measure on the m qubits Q of `subset`, or on all n (Theorem 7).

    | measure                   | value                                   | time, pure state    |
    |---------------------------|-----------------------------------------|---------------------|
    | "impurity", "concurrence" | 2 (1 - Tr[rho_Q^2]), Eq. 34 and 36      | 2^(n + min(m, n-m)) |
    | "meyer_wallach"           | mean of 2 (1 - Tr[rho_j^2]), Eq. 35     | m 2^n               |
    | "concentratable"          | 1 - mean of Tr[rho_A^2], A in Q, Eq. 37 | n 3^n for all qubits|
    | "n_tangle"                | <product of (1 - SWAP_j)>               | 2^(n + min(m, n-m)) |

    Eq. 36 of Larocca et al. is the squared concurrence, and their Eq. 38 has a leading 1 - 2^-n
    that the n-tangle does not. "concentratable" has the limits of `SubsystemPurities`, and on a
    subset or a density matrix also its cost.

    These numbers measure entanglement only in pure states, so a mixed one is refused.
    `allow_mixed=True` returns the operator's expectation regardless.

    >>> ghz = np.array([[1, 0, 0, 0, 0, 0, 0, 1]]) / np.sqrt(2)
    >>> Entanglement("concentratable").value(ghz).round(6)
    array([[0.375]])
    """

    measure: str
    subset: subsystems.Subset | None
    allow_mixed: bool
    copies = 2

    def __init__(
        self, measure: str, subset: Iterable[int] | None = None, allow_mixed: bool = False
    ) -> None:
        if measure not in _MEASURES:
            raise ValueError(f"measure must be one of {list(_MEASURES)}, got {measure!r}.")
        if subset is None and _MEASURES[measure] is _Impurity:
            raise ValueError(f"{measure!r} needs a subset: the qubits on one side of the cut.")
        self.measure = measure
        self.subset = subsystems.as_subset(subset)
        self.allow_mixed = allow_mixed
        self.needs_pure_states = not allow_mixed

    def outputs(self, n: int) -> int:
        self._formula(n).check_size()
        return 1

    def _value(self, states: np.ndarray, n: int) -> np.ndarray:
        return self._formula(n).value(states)

    def _gradient(self, states: np.ndarray, n: int, upstream: np.ndarray) -> np.ndarray:
        return self._formula(n).gradient(states, upstream)

    def _footprint(self, states: np.ndarray, n: int) -> int:
        return self._formula(n).footprint(states)

    def measurement(self, n: int) -> list[Setting]:
        formula = self._formula(n)
        return [
            bell_setting(n, lambda bits: formula.score(bits[:, formula.subset]), formula.heads())
        ]

    def _formula(self, n: int) -> "_Formula":
        return _MEASURES[self.measure](subsystems.resolve(self.subset, n), n)


@dataclasses.dataclass
class _Formula(abc.ABC):
    subset: subsystems.Subset
    n: int

    def check_size(self) -> None:
        return

    def footprint(self, states: np.ndarray) -> int:
        return states[0].size

    def heads(self) -> subsystems.Subset | None:
        """See `bell_setting`."""
        return self.subset[:1]

    @abc.abstractmethod
    def value(self, states: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def score(self, singlets: np.ndarray) -> np.ndarray:
        """The operator's eigenvalue, given which pairs of the subset were singlets."""


class _Impurity(_Formula):
    def value(self, states: np.ndarray) -> np.ndarray:
        return 2 - 2 * SwapTest(self.subset).value(states)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return SwapTest(self.subset).gradient(states, -2 * upstream)

    def score(self, singlets: np.ndarray) -> np.ndarray:
        return 2 - 2 * parity_sign(singlets)


class _MeyerWallach(_Formula):
    """A qubit with the Bloch vector r, <I> included, has the purity |r|^2 / 2."""

    def value(self, states: np.ndarray) -> np.ndarray:
        if states.ndim == 3:
            return np.mean([one.value(states) for one in self._qubits()], axis=0)
        vectors = kernels.bloch_vectors(states, self._strides())
        return 2 - subsystems.inner(vectors, vectors) / len(self.subset)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        share = upstream / len(self.subset)
        if states.ndim == 3:
            return functools.reduce(np.add, (one.gradient(states, share) for one in self._qubits()))
        slopes = subsystems.scale(-4 * share, kernels.bloch_vectors(states, self._strides()))
        return kernels.apply_bloch_sum(states, self._strides(), slopes)

    def score(self, singlets: np.ndarray) -> np.ndarray:
        return 4 * singlets.mean(axis=1)

    def heads(self) -> None:
        return None

    def _strides(self) -> np.ndarray:
        return 2 ** (self.n - 1 - np.array(self.subset))

    def _qubits(self) -> list[_Impurity]:
        return [_Impurity((j,), self.n) for j in self.subset]


class _Concentratable(_Formula):
    def check_size(self) -> None:
        SubsystemPurities(self.subset).outputs(self.n)

    def footprint(self, states: np.ndarray) -> int:
        if self._covers_pure(states):
            return 2 * 3**self.n
        return SubsystemPurities(self.subset)._footprint(states, self.n)

    def value(self, states: np.ndarray) -> np.ndarray:
        if self._covers_pure(states):
            return 1 - kernels.symmetric_weight(states, self.n)
        return 1 - SubsystemPurities(self.subset).value(states).mean(axis=1, keepdims=True)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        if self._covers_pure(states):
            return subsystems.scale(-upstream, kernels.symmetric_weight_gradient(states, self.n))
        count = 2 ** len(self.subset)
        return SubsystemPurities(self.subset).gradient(states, (-upstream / count).repeat(count, 1))

    def score(self, singlets: np.ndarray) -> np.ndarray:
        return singlets.any(axis=1)

    def _covers_pure(self, states: np.ndarray) -> bool:
        # Two copies of a pure state hold an even number of singlets, so one pair says nothing new.
        return states.ndim == 2 and len(self.subset) >= self.n - 1


class _Tangle(_Formula):
    """Tr[rho F rho* F^T] for the spin flip F. With rho = M M^dagger it is |M^T F M|^2."""

    def value(self, states: np.ndarray) -> np.ndarray:
        if self._factor_is_smaller(states):
            factor = subsystems.split(states, self.subset, self.n)
            pairing = subsystems.long_product(factor.swapaxes(1, 2), self._flip(factor))
            return subsystems.inner(pairing, pairing)
        rho = subsystems.reduce(states, self.subset, self.n)
        return subsystems.inner(rho, self._flip_both_sides(rho))

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        if self._factor_is_smaller(states):
            factor = subsystems.split(states, self.subset, self.n)
            flipped = self._flip(factor)
            pairing = subsystems.long_product(flipped.swapaxes(1, 2), factor)
            slope = flipped.conj() @ subsystems.scale(4 * upstream, pairing)
            return subsystems.unsplit(slope, self.subset, self.n)
        rho = subsystems.reduce(states, self.subset, self.n)
        slope = subsystems.scale(2 * upstream, self._flip_both_sides(rho))
        return subsystems.reduce_gradient(states, self.subset, self.n, slope)

    def score(self, singlets: np.ndarray) -> np.ndarray:
        return 2.0 ** len(self.subset) * singlets.all(axis=1)

    def heads(self) -> subsystems.Subset:
        return self.subset

    def _factor_is_smaller(self, states: np.ndarray) -> bool:
        return states.ndim == 2 and 2 * len(self.subset) > self.n

    def _flip(self, matrices: np.ndarray) -> np.ndarray:
        signs = 1 - 2 * (np.bitwise_count(np.arange(matrices.shape[1])) & 1).view(np.int8)
        return signs[:, None] * matrices[:, ::-1]

    def _flip_both_sides(self, rho: np.ndarray) -> np.ndarray:
        return self._flip(self._flip(rho).swapaxes(1, 2))


_MEASURES: dict[str, type[_Formula]] = {
    "impurity": _Impurity,
    "meyer_wallach": _MeyerWallach,
    "concurrence": _Impurity,
    "concentratable": _Concentratable,
    "n_tangle": _Tangle,
}
