"""Entanglement measures of pure states, each the expectation of an operator on two copies."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np

from tfq_ginv.checks import one_of
from tfq_ginv.observables import kernels, subsystems
from tfq_ginv.observables.base import LocalPart, Setting, bell_setting
from tfq_ginv.observables.batches import SubsetObservable
from tfq_ginv.observables.purity import SwapTest
from tfq_ginv.observables.subsystem_purities import SubsystemPurities
from tfq_ginv.states import Dense, Vectors, arrays


@dataclasses.dataclass(init=False, unsafe_hash=True)
class Entanglement(SubsetObservable):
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

    def __init__(
        self, measure: str, subset: Iterable[int] | None = None, allow_mixed: bool = False
    ) -> None:
        one_of(measure, "measure", _MEASURES)
        self._offset, self._slope, self._kind = _MEASURES[measure]
        if subset is None and self._kind is SwapTest:
            raise ValueError(f"{measure!r} needs a subset: the qubits on one side of the cut.")
        super().__init__(subset)
        self.measure = measure
        self.allow_mixed = allow_mixed
        self.needs_pure_states = not allow_mixed

    @property
    def _simpler(self) -> SubsetObservable:
        return _built(self._kind, self.subset)

    def outputs(self, n: int) -> int:
        return self._simpler.outputs(n)

    def _value(self, states: Dense) -> np.ndarray:
        return self._offset + self._slope * self._simpler._value(states)

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        return self._simpler._gradient(states, self._slope * upstream)

    def _footprint(self, states: Dense) -> int:
        return self._simpler._footprint(states)

    def measurement(self, n: int) -> list[Setting]:
        (setting,) = self._simpler.measurement(n)

        def outcomes(bits: np.ndarray) -> np.ndarray:
            return self._offset + self._slope * setting.outcomes(bits)

        return [dataclasses.replace(setting, outcomes=outcomes)]

    def local_parts(self, n: int) -> list[LocalPart] | None:
        qubits = self._qubits(n)
        if self._kind is _MeanQubitPurity:
            impurity = Entanglement("impurity", [0], allow_mixed=True)
            return [LocalPart((j,), impurity, np.full((1, 1), 1 / len(qubits))) for j in qubits]
        if self.subset is None:
            return None
        own = Entanglement(self.measure, range(len(qubits)), allow_mixed=True)
        return [LocalPart(qubits, own, np.ones((1, 1)))]


@functools.lru_cache(maxsize=4096)
def _built(kind: type[SubsetObservable], subset: subsystems.Subset | None) -> SubsetObservable:
    return kind(subset)


class _MeanQubitPurity(SubsetObservable):
    """A qubit with the Bloch vector r, <I> included, has the purity |r|^2 / 2."""

    def _value(self, states: Dense) -> np.ndarray:
        qubits = self._qubits(states.n)
        if not isinstance(states, Vectors):
            return np.mean([_built(SwapTest, (j,))._value(states) for j in qubits], axis=0)
        vectors = kernels.bloch_vectors(states.array, _strides(qubits, states.n))
        return arrays.inner(vectors, vectors) / (2 * len(qubits))

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        qubits = self._qubits(states.n)
        share = upstream / len(qubits)
        if not isinstance(states, Vectors):
            slopes = (_built(SwapTest, (j,))._gradient(states, share) for j in qubits)
            return functools.reduce(np.add, slopes)
        strides = _strides(qubits, states.n)
        vectors = arrays.scale(2 * share, kernels.bloch_vectors(states.array, strides))
        return kernels.apply_bloch_sum(states.array, strides, vectors)

    def measurement(self, n: int) -> list[Setting]:
        qubits = self._qubits(n)
        return [bell_setting(n, lambda singlets: 1 - 2 * singlets[:, qubits].mean(axis=1))]


def _strides(qubits: subsystems.Subset, n: int) -> np.ndarray:
    return np.array([1 << (n - 1 - j) for j in qubits])


class _MeanPurity(SubsetObservable):
    """The mean purity of all parts of the subset: the probability that it holds no singlet."""

    def outputs(self, n: int) -> int:
        SubsystemPurities(self.subset).outputs(n)
        return 1

    def _value(self, states: Dense) -> np.ndarray:
        if self._covers_pure(states):
            return kernels.symmetric_weight(states.array, states.n)
        return SubsystemPurities(self.subset)._value(states).mean(axis=1, keepdims=True)

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        if self._covers_pure(states):
            return arrays.scale(upstream, kernels.symmetric_weight_gradient(states.array, states.n))
        count = 2 ** len(self._qubits(states.n))
        return SubsystemPurities(self.subset)._gradient(states, (upstream / count).repeat(count, 1))

    def _footprint(self, states: Dense) -> int:
        if self._covers_pure(states):
            return 2 * 3**states.n
        return SubsystemPurities(self.subset)._footprint(states)

    def measurement(self, n: int) -> list[Setting]:
        qubits = self._qubits(n)
        return [bell_setting(n, lambda singlets: ~singlets[:, qubits].any(axis=1), qubits[:1])]

    def _covers_pure(self, states: Dense) -> bool:
        # Two copies of a pure state hold an even number of singlets, so one pair says nothing new.
        return isinstance(states, Vectors) and len(self._qubits(states.n)) >= states.n - 1


class _Tangle(SubsetObservable):
    """Tr[rho F rho* F^T] for the spin flip F. With rho = M M^dagger it is |M^T F M|^2."""

    def _value(self, states: Dense) -> np.ndarray:
        qubits = self._qubits(states.n)
        if states.outgrown_by(qubits):
            factor = states.split(qubits)
            pairing = arrays.long_product(factor.swapaxes(1, 2), _flipped(factor))
            return arrays.inner(pairing, pairing)
        rho, _ = states.reduced(qubits)
        return arrays.inner(rho.array, _flipped_on_both_sides(rho.array))

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        qubits = self._qubits(states.n)
        if states.outgrown_by(qubits):
            factor = states.split(qubits)
            flipped = _flipped(factor)
            pairing = arrays.long_product(flipped.swapaxes(1, 2), factor)
            return states.unsplit(flipped.conj() @ arrays.scale(4 * upstream, pairing), qubits)
        rho, pull_back = states.reduced(qubits)
        return pull_back(arrays.scale(2 * upstream, _flipped_on_both_sides(rho.array)))

    def measurement(self, n: int) -> list[Setting]:
        qubits = self._qubits(n)
        score = 2.0 ** len(qubits)
        return [bell_setting(n, lambda singlets: score * singlets[:, qubits].all(axis=1), qubits)]


def _flipped(matrices: np.ndarray) -> np.ndarray:
    signs = 1 - 2 * (np.bitwise_count(np.arange(matrices.shape[1])) & 1).view(np.int8)
    return signs[:, None] * matrices[:, ::-1]


def _flipped_on_both_sides(rho: np.ndarray) -> np.ndarray:
    return _flipped(_flipped(rho).swapaxes(1, 2))


# Each measure is an offset plus a slope times a simpler observable.
_MEASURES: dict[str, tuple[int, int, type[SubsetObservable]]] = {
    "impurity": (2, -2, SwapTest),
    "meyer_wallach": (2, -2, _MeanQubitPurity),
    "concurrence": (2, -2, SwapTest),
    "concentratable": (1, -1, _MeanPurity),
    "n_tangle": (0, 1, _Tangle),
}
