"""One channel on every qubit, within the blocks.

If the channel is exp(L), then all its copies together are exp(sum_q L_q). That sum is a sparse
matrix on the blocks, and its exponential is applied as a Taylor series.
"""

import functools
import itertools
import math

import numpy as np
import scipy.linalg
import scipy.sparse

from tfq_ginv.limits import require_memory
from tfq_ginv.spin import blocks

_LEAST_EIGENVALUE = 1e-15  # A reset or a full dephasing has zeros, which have no logarithm.
_ROUNDING = 1e-13
_MOST_GROWTH = 1e4  # of rounding errors, if the way to the channel leads through unphysical maps
_LONGEST_STEP = 5.0  # as the norm of an exponent
_BYTES_AN_ENTRY = 1500  # while the matrix is built


class TooStrongError(Exception):
    """The channel has no logarithm along which rounding errors stay small."""


class CollectiveNoise:
    """The channel with this `superoperator` on each of `n` qubits. Raises `TooStrongError`."""

    def __init__(self, n: int, superoperator: np.ndarray) -> None:
        logarithm = _logarithm(superoperator)
        on_the_way = (scipy.linalg.expm(time * logarithm) for time in np.linspace(0, 1, 9))
        exponent = n * math.log(max(map(_norm_bound, on_the_way)))
        if exponent > math.log(_MOST_GROWTH):
            raise TooStrongError
        # Without its mean the sum has a smaller norm, and its series hardly alternates.
        mean = np.trace(logarithm).real / 4
        centred = logarithm - mean * np.eye(4)
        norm = n * _norm_bound(centred)
        self._n, self._growth, self._steps = n, math.exp(exponent), 1 + int(norm / _LONGEST_STEP)
        self._generator, self._norm = centred / self._steps, norm / self._steps
        self._decay = math.exp(n * mean / self._steps)

    def products(self, dtype: np.dtype) -> int:
        """How many products with the sparse matrix this precision takes."""
        return self._steps * self._order(dtype)

    def apply(self, rows: np.ndarray, *, adjoint: bool) -> np.ndarray:
        """On states [count, entries], or as the `adjoint` on observables."""
        matrix = self._adjoint if adjoint else self._matrix
        columns = np.array(rows.T, complex, order="C")
        total = columns.view(matrix.dtype)
        for _ in range(self._steps):
            term = total = total * self._decay
            for power in range(1, self._order(rows.dtype) + 1):
                term = matrix @ term
                term /= power
                total += term
        return np.array(total.view(complex).T, rows.dtype, order="C")

    def _order(self, dtype: np.dtype) -> int:
        allowed = np.finfo(dtype).eps / (8 * self._growth * self._steps * self._decay)
        orders = itertools.count(int(self._norm))
        return next(k for k in orders if self._norm ** (k + 1) / math.factorial(k + 1) < allowed)

    @functools.cached_property
    def _matrix(self) -> scipy.sparse.csr_array:
        size = _BYTES_AN_ENTRY * blocks.entry_count(self._n)
        require_memory(size, f"Noise on the spin blocks of {self._n} qubits")
        parts = np.stack([self._generator.real, self._generator.imag])
        parts[np.abs(parts) < 1e-17] = 0
        return blocks.summed_over_qubits(
            self._n, parts[0] + 1j * parts[1] if parts[1].any() else parts[0]
        )

    @functools.cached_property
    def _adjoint(self) -> scipy.sparse.csr_array:
        return self._matrix.conj().T.tocsr()


def _logarithm(superoperator: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eig(
        superoperator if superoperator.imag.any() else superoperator.real
    )
    values = np.where(np.abs(values) < _LEAST_EIGENVALUE, _LEAST_EIGENVALUE, values)
    logarithm = vectors * np.log(values.astype(complex)) @ np.linalg.pinv(vectors)
    if not np.abs(scipy.linalg.expm(logarithm) - superoperator).max() <= _ROUNDING:
        raise TooStrongError
    return logarithm


def _norm_bound(superoperator: np.ndarray) -> float:
    """At least the diamond norm, and equal to it for a channel."""
    choi = superoperator.reshape(2, 2, 2, 2).swapaxes(1, 2).reshape(4, 4)
    left, values, right = np.linalg.svd(choi)
    moduli = left * values @ left.conj().T, right.conj().T * values @ right
    marginals = (np.einsum("aiaj->ij", one.reshape(2, 2, 2, 2)) for one in moduli)
    return float(np.mean([np.linalg.norm(one, 2) for one in marginals]))
