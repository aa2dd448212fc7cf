"""Pauli sums on several copies of a state, from the expectations of words on one."""

from collections.abc import Sequence
from typing import Any

import cirq
import numpy as np
import scipy.sparse

from tfq_ginv.engine import Program
from tfq_ginv.observables.base import Setting, to_z_basis
from tfq_ginv.observables.batches import ChunkedObservable
from tfq_ginv.paulis import dense, sums
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.states import Dense, Densities, of


class PauliProducts(ChunkedObservable):
    """Pauli sums on k copies. A word's expectation is the product of those of its k parts."""

    _chunk_elements = 2**19

    def __init__(self, operators: Sequence[Terms], copies: int) -> None:
        self.copies, self._operators = copies, list(operators)
        self._words, self._rows = sums.stack(operators)
        self._n = n = self._words.shape[1] // copies
        parts, places = sums.distinct(self._words.reshape(-1, n))
        self._places = places.reshape(-1, copies).T
        terms = np.arange(len(self._words))
        self._scatters = [
            scipy.sparse.csr_array((np.ones(len(terms)), (terms, row)), (len(terms), len(parts)))
            for row in self._places
        ]
        # One transform of the density matrix gives all 4^n words for the price of n 2^n of them.
        self._parts: _AllWords | PauliSums
        if len(parts) > n * 2**n:
            self._parts = _AllWords(parts)
        else:
            qubits = cirq.LineQubit.range(n)
            singles = [Terms.single(word).pauli_sum(qubits) for word in parts]
            self._parts = PauliSums(singles, qubits)

    def outputs(self, n: int) -> int:
        if n != self._n:
            raise ValueError(f"The operators are for {self._n} qubits, but the states have {n}.")
        return self._rows.shape[0]

    def _value(self, states: Dense) -> np.ndarray:
        return self._factors(states).prod(axis=1) @ self._rows.T

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        slopes = upstream @ self._rows
        factors = self._factors(states) if self.copies > 1 else slopes[:, None]
        part_slopes: Any = sum(
            (slopes * np.delete(factors, copy, axis=1).prod(axis=1)) @ scatter
            for copy, scatter in enumerate(self._scatters)
        )
        return self._parts.gradient(states.array, part_slopes)

    def _footprint(self, states: Dense) -> int:
        return max(len(self._words), 4**states.n * isinstance(self._parts, _AllWords))

    def pauli_terms(self, n: int) -> list[Terms]:
        return self._operators

    def measurement(self, n: int) -> list[Setting]:
        """One setting for each set of words that agree wherever both are not the identity."""
        self.outputs(n)
        return [self._setting(*group) for group in sums.measured_together(self._words)]

    def _setting(self, axes: np.ndarray, chosen: np.ndarray) -> Setting:
        qubits = cirq.LineQubit.range(len(axes))
        turns = to_z_basis(("IXYZ"[axis] for axis in axes), qubits)
        supports, rows = np.sign(self._words[chosen]).T.astype(int), self._rows[:, chosen]
        return Setting(turns, qubits, lambda b: (1 - 2 * (b @ supports % 2)) @ rows.T)

    def _factors(self, states: Dense) -> np.ndarray:
        """[batch, copies, words]."""
        return self._parts.value(states.array)[:, self._places]


class PauliSums:
    """Pauli sums on one copy, read from states by the engine as an `Observable` is."""

    def __init__(self, readout: Sequence[cirq.PauliSum], qubits: Sequence[cirq.Qid]) -> None:
        self._program = Program(cirq.Circuit(), readout, qubits=qubits)

    def value(self, states: np.ndarray) -> np.ndarray:
        return self._program.run(states=states, dtype=states.dtype)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> Any:
        return self._program.gradient(upstream, states=states, dtype=states.dtype).states


class _AllWords:
    def __init__(self, words: np.ndarray) -> None:
        self._ranks, self._size = sums.rank(words), 4 ** words.shape[1]

    def value(self, states: np.ndarray) -> np.ndarray:
        densities, _ = of(states).to(Densities)
        return dense.pauli_traces(densities.array).real[:, self._ranks]

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        coefficients = np.zeros((len(states), self._size))
        coefficients[:, self._ranks] = upstream
        slope = dense.pauli_combination(coefficients)
        if isinstance(of(states), Densities):
            return slope
        return 2 * (slope @ states[..., None])[..., 0]
