"""Purity, higher moments and overlaps: the invariants of the whole unitary group."""

import dataclasses
import itertools
from collections.abc import Iterable

import numpy as np

from tfq_ginv.circuits.measurements import hadamard_test, toffoli_swap_test
from tfq_ginv.observables import subsystems
from tfq_ginv.observables.base import (
    ANCILLA,
    Setting,
    ancilla_setting,
    bell_setting,
    parity_sign,
    register,
)
from tfq_ginv.observables.batches import ChunkedObservable

SWAP_TESTS = ("bell", "hadamard", "toffoli")


@dataclasses.dataclass(init=False, unsafe_hash=True)
class Moment(ChunkedObservable):
    """Tr[rho^k] for k = `copies`, where rho is the state of `subset`, or of all qubits.

    A pure state is reduced to the smaller side of the cut, m qubits: time O(2^(n+m)), memory
    O(2^n). The measurement is a Hadamard test of the cyclic shift of the copies.
    """

    copies: int
    subset: subsystems.Subset | None

    def __init__(self, copies: int, subset: Iterable[int] | None = None) -> None:
        if not isinstance(copies, int | np.integer) or copies < 2:
            raise ValueError(f"copies must be an integer of at least 2, got {copies!r}.")
        self.copies = int(copies)
        self.subset = subsystems.as_subset(subset)

    def outputs(self, n: int) -> int:
        subsystems.resolve(self.subset, n)
        return 1

    def _value(self, states: np.ndarray, n: int) -> np.ndarray:
        rho = subsystems.reduce(states, self._cheaper_side(states, n), n)
        return subsystems.inner(rho, np.linalg.matrix_power(rho, self.copies - 1))

    def _gradient(self, states: np.ndarray, n: int, upstream: np.ndarray) -> np.ndarray:
        side = self._cheaper_side(states, n)
        power = np.linalg.matrix_power(subsystems.reduce(states, side, n), self.copies - 1)
        slope = self.copies * upstream[:, :, None] * power
        return subsystems.reduce_gradient(states, side, n, slope)

    def measurement(self, n: int) -> list[Setting]:
        subset = subsystems.resolve(self.subset, n)
        registers = [register(n, copy, subset) for copy in range(self.copies)]
        swaps = [s for pair in itertools.pairwise(registers) for s in zip(*pair, strict=True)]
        return [ancilla_setting(hadamard_test(ANCILLA, swaps))]

    def _cheaper_side(self, states: np.ndarray, n: int) -> subsystems.Subset:
        subset = subsystems.resolve(self.subset, n)
        # The two sides of a pure state have the same spectrum.
        if states.ndim == 2 and 2 * len(subset) > n:
            return subsystems.complement(subset, n)
        return subset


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
        if method not in SWAP_TESTS:
            raise ValueError(f"method must be one of {SWAP_TESTS}, got {method!r}.")
        super().__init__(2, subset)
        self.method = method

    def measurement(self, n: int) -> list[Setting]:
        subset = subsystems.resolve(self.subset, n)
        if self.method == "bell":
            return [bell_setting(n, lambda singlets: parity_sign(singlets[:, subset]), subset[:1])]
        if self.method == "toffoli":
            circuit = toffoli_swap_test(ANCILLA, register(n, 0, subset), register(n, 1, subset))
            return [ancilla_setting(circuit)]
        return super().measurement(n)

    def overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Tr[rho sigma], [batch, 1]: what the measurement gives when the two copies differ."""
        first, _ = subsystems.as_states(first)
        slope = self.overlap_gradient(first, second, np.ones((len(first), 1)))
        # The overlap is linear in a density matrix and quadratic in a vector.
        return subsystems.inner(first, slope) / (2 if first.ndim == 2 else 1)

    def overlap_gradient(
        self, first: np.ndarray, second: np.ndarray, upstream: np.ndarray
    ) -> np.ndarray:
        """The gradient of sum(upstream * overlap(first, second)) for `first`."""
        (first, n), (second, _) = subsystems.as_states(first), subsystems.as_states(second)
        if first.shape[:2] != second.shape[:2]:
            raise ValueError(
                "An overlap needs equally many states of equally many qubits, got the shapes "
                f"{list(first.shape)} and {list(second.shape)}."
            )
        subset = subsystems.resolve(self.subset, n)
        if first.ndim == second.ndim == 2 and 2 * len(subset) > n:
            a, b = subsystems.split(first, subset, n), subsystems.split(second, subset, n)
            slope = b @ (2 * subsystems.long_product(subsystems.dagger(b), a))
            return subsystems.scale(upstream, subsystems.unsplit(slope, subset, n))
        sigma = subsystems.reduce(second, subset, n)
        return subsystems.scale(upstream, subsystems.reduce_gradient(first, subset, n, sigma))
