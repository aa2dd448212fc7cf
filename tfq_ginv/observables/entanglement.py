"""Entanglement measures of pure states, each the expectation of an operator on two copies."""

import abc
import dataclasses
import functools
from collections.abc import Iterable

import numpy as np

from tfq_ginv.observables import kernels, subsystems
from tfq_ginv.observables.base import Observable, Setting, bell_setting, parity_sign
from tfq_ginv.observables.purity import SwapTest
from tfq_ginv.observables.subsystem_purities import SubsystemPurities

_PURITY_TOLERANCE = 1e-4


@dataclasses.dataclass(init=False, unsafe_hash=True)
class Entanglement(Observable):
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

    def outputs(self, n: int) -> int:
        self._formula(n).check_size()
        return 1

    def value(self, states: np.ndarray) -> np.ndarray:
        states, n = subsystems.as_states(states)
        self.outputs(n)
        if not self.allow_mixed:
            require_pure(states, repr(self.measure))
        return self._formula(n).value(states)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        states, n = subsystems.as_states(states)
        self.outputs(n)
        return subsystems.scale(upstream, self._formula(n).gradient(states))

    def measurement(self, n: int) -> list[Setting]:
        formula = self._formula(n)
        heads = {_MeyerWallach: None, _Tangle: formula.subset}.get(
            type(formula), formula.subset[:1]
        )
        return [bell_setting(n, lambda singlets: formula.score(singlets[:, formula.subset]), heads)]

    def _formula(self, n: int) -> "_Formula":
        return _MEASURES[self.measure](subsystems.resolve(self.subset, n), n)


def require_pure(states: np.ndarray, measure: str) -> None:
    """Raises if a density matrix among `states` is mixed."""
    if states.ndim == 3:
        purities = subsystems.inner(states, states)[:, 0]
        for index in np.flatnonzero(purities < 1 - _PURITY_TOLERANCE):
            raise ValueError(
                f"{measure} measures entanglement only in pure states, but state {index} of the "
                f"batch is mixed, with purity {purities[index]:.4g}. Pass allow_mixed=True for "
                "the operator's expectation, which then counts classical noise too."
            )


@dataclasses.dataclass
class _Formula(abc.ABC):
    subset: subsystems.Subset
    n: int

    def check_size(self) -> None:
        return

    @abc.abstractmethod
    def value(self, states: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def gradient(self, states: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def score(self, singlets: np.ndarray) -> np.ndarray:
        """The operator's eigenvalue, given which pairs of the subset were singlets."""


class _Impurity(_Formula):
    def value(self, states: np.ndarray) -> np.ndarray:
        return 2 - 2 * SwapTest(self.subset).value(states)

    def gradient(self, states: np.ndarray) -> np.ndarray:
        return SwapTest(self.subset).gradient(states, np.full((len(states), 1), -2.0))

    def score(self, singlets: np.ndarray) -> np.ndarray:
        return 2 - 2 * parity_sign(singlets)


class _MeyerWallach(_Formula):
    def value(self, states: np.ndarray) -> np.ndarray:
        marginals = self._marginals(states)
        return 2 - 2 / len(self.subset) * subsystems.inner(marginals, marginals)

    def gradient(self, states: np.ndarray) -> np.ndarray:
        slopes = -4 / len(self.subset) * self._marginals(states)
        if states.ndim == 2:
            return kernels.apply_qubit_sum(states, self._strides(), 2 * slopes)
        gradient = np.zeros_like(states)
        for column, j in enumerate(self.subset):
            gradient += subsystems.reduce_gradient(states, [j], self.n, slopes[:, column])
        return gradient

    def score(self, singlets: np.ndarray) -> np.ndarray:
        return 4 * singlets.mean(axis=1)

    def _strides(self) -> np.ndarray:
        return 2 ** (self.n - 1 - np.array(self.subset))

    def _marginals(self, states: np.ndarray) -> np.ndarray:
        if states.ndim == 2:
            return kernels.qubit_marginals(states, self._strides())
        return np.stack([subsystems.reduce(states, [j], self.n) for j in self.subset], axis=1)


class _Concentratable(_Formula):
    def check_size(self) -> None:
        SubsystemPurities(self.subset).outputs(self.n)

    def value(self, states: np.ndarray) -> np.ndarray:
        if self._covers_pure(states):
            return 1 - kernels.symmetric_weight(states, self.n)
        return 1 - SubsystemPurities(self.subset).value(states).mean(axis=1, keepdims=True)

    def gradient(self, states: np.ndarray) -> np.ndarray:
        if self._covers_pure(states):
            gradient = np.empty_like(states)
            kernels.symmetric_weight(states, self.n, gradient)
            return -gradient
        count = 2 ** len(self.subset)
        upstream = np.full((len(states), count), -1 / count)
        return SubsystemPurities(self.subset).gradient(states, upstream)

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

    def gradient(self, states: np.ndarray) -> np.ndarray:
        if self._factor_is_smaller(states):
            factor = subsystems.split(states, self.subset, self.n)
            flipped = self._flip(factor)
            slope = flipped.conj() @ (4 * subsystems.long_product(flipped.swapaxes(1, 2), factor))
            return subsystems.unsplit(slope, self.subset, self.n)
        slope = 2 * self._flip_both_sides(subsystems.reduce(states, self.subset, self.n))
        return subsystems.reduce_gradient(states, self.subset, self.n, slope)

    def score(self, singlets: np.ndarray) -> np.ndarray:
        return 2.0 ** len(self.subset) * singlets.all(axis=1)

    def _factor_is_smaller(self, states: np.ndarray) -> bool:
        return states.ndim == 2 and 2 * len(self.subset) > self.n

    def _flip(self, matrices: np.ndarray) -> np.ndarray:
        signs = functools.reduce(np.kron, [np.array([1, -1], np.int8)] * len(self.subset))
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
