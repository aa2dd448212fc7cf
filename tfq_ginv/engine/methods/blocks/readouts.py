"""Pauli sums as blocks. An average over permutations gives all words of a kind one value."""

import functools

import numpy as np
import scipy.sparse

from tfq_ginv.engine.methods.symmetric.layers import AsymmetricError, invariant_sum
from tfq_ginv.engine.methods.symmetric.subspace import by_kind
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.limits import require_memory
from tfq_ginv.paulis import Word
from tfq_ginv.spin import blocks


def odd_word(readouts: Readouts, n: int) -> Word | None:
    """A word that keeps some readout from treating all qubits alike, if there is one."""
    try:
        invariant_sum(n, [*readouts.columns.items()])
    except AsymmetricError as error:
        return error.word
    return None


class BlockReadouts:
    """The readouts as sums of few observables: themselves, or the kinds of word if those are fewer.

    Attributes:
        count: The number of those observables.
    """

    def __init__(self, readouts: Readouts, n: int) -> None:
        self._n, (self._kinds, weights) = n, by_kind(readouts)
        self._to_observables = weights
        self._to_readouts: scipy.sparse.csr_array | None = None
        if 0 < len(self._kinds) < readouts.count:
            self._to_observables = scipy.sparse.eye_array(len(self._kinds), format="csr")
            self._to_readouts = weights
        self.count = self._to_observables.shape[0]
        self.observables = functools.cache(self._in_precision)

    def values(self, of_observables: np.ndarray) -> np.ndarray:
        """[batch, readouts], from the expectations [batch, observables]."""
        weights = self._to_readouts
        return of_observables if weights is None else (weights @ of_observables.T).T

    def pulled_back(self, upstream: np.ndarray) -> np.ndarray:
        return upstream if self._to_readouts is None else upstream @ self._to_readouts

    def _in_precision(self, dtype: np.dtype) -> np.ndarray:
        """[observables, entries]."""
        shape = self.count, blocks.entry_count(self._n)
        require_memory(4 * shape[0] * shape[1] * dtype.itemsize, f"{self.count} such readouts")
        table = np.empty(shape, dtype)
        for size, place in blocks.places(self._n).items():
            means = np.array([blocks.mean_word(self._n, size, kind) for kind in self._kinds])
            table[:, place] = self._to_observables @ means.reshape(len(self._kinds), size**2)
        return table
