"""Hamiltonians that conserve the number of ones, among the states that have one number."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from tfq_ginv import limits
from tfq_ginv.compilation.conservation import commutes_with_number
from tfq_ginv.engine.methods.number.operators import Operators
from tfq_ginv.engine.methods.number.tables import Tables
from tfq_ginv.paulis import masks
from tfq_ginv.paulis.strings import Spelled
from tfq_ginv.states import Sector


class NumberSubspace:
    """What a `Subspace` offers, for a sector. Its coordinates are the sector's amplitudes."""

    def __init__(self, operators: Sequence[Spelled], sector: type[Sector]) -> None:
        self.norms = np.array([sum(abs(c) for _, c in terms) for terms in operators])
        self.dimension, tables = sector.size, Tables(sector)
        self._operators = []
        for place, spelled in enumerate(operators):
            terms = [(masks(word), coefficient) for word, coefficient in spelled]
            if not commutes_with_number(terms):
                name = f"terms[{place - 1}]" if place else "fixed"
                raise ValueError(
                    f"The Hamiltonian's `{name}` changes the number of ones, so its ground state "
                    "lies in no sector. Leave out `ones`."
                )
            weights = np.array([coefficient for _, coefficient in terms], float)
            self._operators.append((Operators([word for word, _ in terms], tables), weights))
        entries = sum(words.off_diagonal + sector.size for words, _ in self._operators)
        limits.require_at_most(entries, limits.HAMILTONIAN_ENTRIES, "entries of the Hamiltonian")
        self._matrices: list[scipy.sparse.csr_array] = []

    def restrict(self, amplitudes: np.ndarray) -> np.ndarray:
        return amplitudes

    def expand(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates

    def matrix(self, weights: np.ndarray) -> scipy.sparse.csr_array:
        first, *others = (w * part for w, part in zip(weights, self.matrices(), strict=True))
        return sum(others, first)

    def matrices(self) -> list[scipy.sparse.csr_array]:
        if not self._matrices:
            self._matrices = [words.matrix(weights) for words, weights in self._operators]
        return self._matrices
