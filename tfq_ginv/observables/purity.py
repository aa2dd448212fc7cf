"""Purity, higher moments and overlaps: the invariants of the whole unitary group."""

import dataclasses
import itertools
from collections.abc import Iterable

import numpy as np

from tfq_ginv.checks import integer, one_of
from tfq_ginv.circuits.measurements import hadamard_test, toffoli_swap_test
from tfq_ginv.observables import subsystems
from tfq_ginv.observables.base import (
    ANCILLA,
    Setting,
    ancilla_setting,
    bell_setting,
    register,
)
from tfq_ginv.observables.batches import SubsetObservable
from tfq_ginv.observables.permutations import LocalPermutations
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.states import Dense, Vectors, arrays, of

SWAP_TESTS = ("bell", "hadamard", "toffoli")


@dataclasses.dataclass(init=False, unsafe_hash=True)
class Moment(SubsetObservable):
    """Tr[rho^k] for k = `copies`, where rho is the state of `subset`, or of all qubits.

    A pure state is reduced to the smaller side of the cut, m qubits: time O(2^(n+m)), memory
    O(2^n). The measurement is a Hadamard test of the cyclic shift of the copies.
    """

    copies: int
    subset: subsystems.Subset | None

    def __init__(self, copies: int, subset: Iterable[int] | None = None) -> None:
        self.copies = integer(copies, "copies", least=2)
        super().__init__(subset)

    def _value(self, states: Dense) -> np.ndarray:
        rho, _ = states.reduced(self._cheaper_side(states))
        return arrays.inner(rho.array, np.linalg.matrix_power(rho.array, self.copies - 1))

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        rho, pull_back = states.reduced(self._cheaper_side(states))
        power = np.linalg.matrix_power(rho.array, self.copies - 1)
        return pull_back(self.copies * upstream[:, :, None] * power)

    def measurement(self, n: int) -> list[Setting]:
        registers = [register(n, copy, self._qubits(n)) for copy in range(self.copies)]
        swaps = [s for pair in itertools.pairwise(registers) for s in zip(*pair, strict=True)]
        return [ancilla_setting(hadamard_test(ANCILLA, swaps))]

    def pauli_terms(self, n: int) -> list[Terms]:
        order, subset = [*range(self.copies)], self._qubits(n)
        moves = [order[1:] + order[:1] if j in subset else order for j in range(n)]
        return LocalPermutations([moves]).pauli_terms(n)

    def _cheaper_side(self, states: Dense) -> subsystems.Subset:
        subset = self._qubits(states.n)
        # The two sides of a pure state have the same spectrum.
        return subsystems.complement(subset, states.n) if states.outgrown_by(subset) else subset


@dataclasses.dataclass(init=False, unsafe_hash=True)
class SwapTest(Moment):
    """The purity Tr[rho^2] = Tr[(rho x rho) SWAP] of `subset`, or of all qubits (Theorems 2, 9).

    `method` picks the measurement: "bell" needs no ancilla and has depth 2, "hadamard" uses
    controlled swaps, and "toffoli" uses an ancilla and four CNOTs a qubit.

    >>> bell_pair = np.array([[1, 0, 0, 1]]) / np.sqrt(2)
    >>> SwapTest(subset=[0]).value(bell_pair).round(6)
    array([[0.5]])
    """

    copies: int = dataclasses.field(init=False, repr=False)
    method: str

    def __init__(self, subset: Iterable[int] | None = None, method: str = "bell") -> None:
        one_of(method, "method", SWAP_TESTS)
        super().__init__(2, subset)
        self.method = method

    def measurement(self, n: int) -> list[Setting]:
        subset = self._qubits(n)
        if self.method == "bell":
            return [
                bell_setting(n, lambda singlets: (-1) ** singlets[:, subset].sum(1), subset[:1])
            ]
        if self.method == "toffoli":
            circuit = toffoli_swap_test(ANCILLA, register(n, 0, subset), register(n, 1, subset))
            return [ancilla_setting(circuit)]
        return super().measurement(n)

    def overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Tr[rho sigma], [batch, 1]: what the measurement gives when the two copies differ."""
        states = of(first)
        slope = self.overlap_gradient(first, second, np.ones((len(states), 1)))
        # The overlap is linear in a density matrix and quadratic in a vector.
        return arrays.inner(states.array, slope) / (2 if isinstance(states, Vectors) else 1)

    def overlap_gradients(
        self, first: np.ndarray, second: np.ndarray, upstream: np.ndarray
    ) -> list[np.ndarray]:
        """The gradients of sum(upstream * overlap(first, second)) for both."""
        pairs = (first, second), (second, first)
        return [self.overlap_gradient(own, other, upstream) for own, other in pairs]

    def overlap_gradient(
        self, first: np.ndarray, second: np.ndarray, upstream: np.ndarray
    ) -> np.ndarray:
        """The gradient of sum(upstream * overlap(first, second)) for `first`."""
        own, other = of(first), of(second)
        if (len(own), own.n) != (len(other), other.n):
            raise ValueError(
                "An overlap needs equally many states of equally many qubits, got the shapes "
                f"{list(own.array.shape)} and {list(other.array.shape)}."
            )
        subset = self._qubits(own.n)
        if own.outgrown_by(subset) and other.outgrown_by(subset):
            a, b = own.split(subset), other.split(subset)
            slope = b @ (2 * arrays.long_product(arrays.dagger(b), a))
            return arrays.scale(upstream, own.unsplit(slope, subset))
        sigma, _ = other.reduced(subset)
        return arrays.scale(upstream, own.reduction_gradient(subset, sigma.array))
