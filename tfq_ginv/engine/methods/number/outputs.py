"""What is read from a sector's final amplitudes, and the way back."""

import functools
from typing import Protocol

import numpy as np
import scipy.sparse

from tfq_ginv.engine.methods.number.operators import Operators
from tfq_ginv.engine.methods.number.tables import Tables
from tfq_ginv.engine.readouts import Probabilities, Readouts
from tfq_ginv.states import Sector
from tfq_ginv.states.sector import occupied


class Output(Protocol):
    """`width` numbers for each row of amplitudes, for about `visits` visits to one."""

    width: int
    visits: int

    def value(self, states: np.ndarray) -> np.ndarray: ...

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """A new array."""


class Expectations:
    def __init__(self, readouts: Readouts, tables: Tables) -> None:
        words = list(readouts.columns)
        self._sums = Operators(words, tables, readouts.weights([[word] for word in words]))
        self.width, self.visits = readouts.count, self._sums.amplitudes

    def value(self, states: np.ndarray) -> np.ndarray:
        return self._sums.between(states, states)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return self._sums.applied(self._sums.entries(2.0 * upstream), states)


class Marginals:
    def __init__(self, measured: Probabilities, sector: type[Sector]) -> None:
        self._measured, self._sector = measured, sector
        self.width, self.visits = measured.count, 4 * sector.size + measured.count

    def value(self, states: np.ndarray) -> np.ndarray:
        return (self._to_outcomes @ (np.square(states.real) + np.square(states.imag)).T).T

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        factors = 2 * upstream.take(self._to_outcomes.indices, axis=1)
        return states * factors.astype(states.real.dtype)

    @functools.cached_property
    def _to_outcomes(self) -> scipy.sparse.csc_array:
        sector, worth = self._sector, np.zeros(self._sector.qubits, int)
        for place, (_, target) in enumerate(reversed(self._measured.span)):
            worth[target.bit_length() - 1] += 1 << place
        outcomes = np.zeros(sector.size, int)
        for positions in occupied(sector.qubits, sector.ones).T:
            outcomes += worth[positions]
        entries = np.ones(sector.size), outcomes, np.arange(sector.size + 1)
        return scipy.sparse.csc_array(entries, (self.width, sector.size))


class Amplitudes:
    """The final states as they are."""

    def __init__(self, sector: type[Sector]) -> None:
        self.width = self.visits = sector.size

    def value(self, states: np.ndarray) -> np.ndarray:
        return states

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return np.array(upstream, states.dtype, order="C")


class Expanded:
    """The final states with all 2^n amplitudes."""

    def __init__(self, sector: type[Sector]) -> None:
        self._indices = functools.cache(sector.indices)
        self.width = self.visits = 1 << sector.qubits

    def value(self, states: np.ndarray) -> np.ndarray:
        vectors = np.zeros((len(states), self.width), states.dtype)
        vectors[:, self._indices()] = states
        return vectors

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return np.array(upstream.take(self._indices(), axis=1), states.dtype, order="C")
