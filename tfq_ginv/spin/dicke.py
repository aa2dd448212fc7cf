"""Sums of Pauli words in the Dicke basis, whose k-th state is the even sum of all with k ones.

A word's *kind* is its numbers of X, Y and Z. Within the symmetric subspace all words of a kind
have one matrix. Its entries are ratios of exact integers, so they are accurate at any n.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import scipy.sparse

Kind = tuple[int, int, int]


def kind_of(x: int, z: int) -> Kind:
    y = (x & z).bit_count()
    return x.bit_count() - y, y, z.bit_count() - y


@functools.cache
def kinds(longest: int) -> list[Kind]:
    """All kinds of up to `longest` letters: the shorter first, then by number of Z and of Y."""
    return [
        (length - y - z, y, z)
        for length in range(longest + 1)
        for z in range(length + 1)
        for y in range(length - z + 1)
    ]


def word_count(n: int, kind: Kind) -> int:
    """How many words on `n` qubits are of this kind."""
    return math.perm(n, sum(kind)) // math.prod(map(math.factorial, kind))


@functools.lru_cache(maxsize=1024)
def _binomials(n: int) -> np.ndarray:
    return np.array([math.comb(n, k) for k in range(n + 1)], object)


@functools.lru_cache(maxsize=1024)
def sign_sums(qubits: int, signed: int) -> np.ndarray:
    """For each k, the sum of Z^(x signed) over the bit strings with k ones, as exact integers."""
    signs = _binomials(signed) * (-1) ** np.arange(signed + 1)
    return np.convolve(signs, _binomials(qubits - signed))


def spectrum(n: int, weight: int) -> np.ndarray:
    """The diagonal of the sum of all products of `weight` Zs."""
    return whole_spectrum(n, weight).astype(float)


def whole_spectrum(n: int, weight: int) -> np.ndarray:
    """`spectrum` as exact integers."""
    return math.comb(n, weight) * sign_sums(n, weight) // _binomials(n)


@functools.lru_cache(maxsize=128)
def _overlaps(n: int, flips: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, column and size of the part of X^(x flips) with p ones under it and q beside it."""
    under, beside = np.indices((flips + 1, n - flips + 1))
    strings = np.outer(_binomials(flips), _binomials(n - flips))
    shares = np.sqrt((strings / _binomials(n)[under + beside]).astype(float))
    return (flips - under + beside).ravel(), (under + beside).ravel(), shares * shares[::-1]


def kind_matrix(n: int, kind: Kind) -> scipy.sparse.coo_array:
    """<D_j| P |D_k> for any word P of this kind."""
    x, y, z = kind
    rows, columns, sizes = _overlaps(n, x + y)
    under, beside = (
        (sign_sums(qubits, signed) / _binomials(qubits)).astype(float)
        for qubits, signed in ((x + y, y), (n - x - y, z))
    )
    entries = 1j ** (y % 4) * under[:, None] * sizes * beside
    return scipy.sparse.coo_array((entries.ravel(), (rows, columns)), (n + 1, n + 1))


@functools.lru_cache(maxsize=8)
def x_basis(n: int) -> np.ndarray:
    """The Dicke states of the X basis, as real columns. Those of Y have row k times i^k."""
    return np.linalg.eigh(-kind_matrix(n, (1, 0, 0)).toarray().real)[1] if n else np.eye(1)


class Moments:
    """Expectations, on Dicke amplitudes, of sum_k weights[r, k] * (a word of word_kinds[k])."""

    def __init__(self, n: int, word_kinds: Sequence[Kind], weights: scipy.sparse.sparray) -> None:
        self.count, size = weights.shape[0], n + 1
        flat = [kind_matrix(n, kind).reshape(1, size**2) for kind in word_kinds]
        words = scipy.sparse.vstack([scipy.sparse.coo_array((0, size**2)), *flat])
        table = scipy.sparse.csc_array(weights @ words, dtype=complex)
        used = np.flatnonzero(np.diff(table.indptr))
        self._rows, self._columns = np.divmod(used, size)
        self._table = table[:, used]
        self._transposed = self._table.T.tocsr()
        places = self._rows, np.arange(len(used))
        self._to_rows = scipy.sparse.csr_array((np.full(len(used), 2.0), places), (size, len(used)))

    def value(self, states: np.ndarray) -> np.ndarray:
        """[batch, readouts]."""
        pairs = states.T.conj()[self._rows] * states.T[self._columns]
        return (self._table @ pairs).real.T.astype(states.real.dtype)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """dL/dRe + i dL/dIm for L = sum(upstream * value(states))."""
        applied = (self._transposed @ upstream.T) * states.T[self._columns]
        return (self._to_rows @ applied).T.astype(states.dtype)
