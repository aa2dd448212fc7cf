"""Linear algebra on batches that stays accurate in single precision."""

import math

import numpy as np
import scipy.linalg

from tfq_ginv.limits import chunks

# BLAS adds in the arrays' precision, which leaves three digits of a sum of 2^22 floats.
_LONGEST_SUM = 4096
_CHECKED_TOGETHER = 1 << 16  # entries


def dagger(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)


def scale(factors: np.ndarray, arrays: np.ndarray) -> np.ndarray:
    """Multiplies each sample of `arrays` in place by its one factor."""
    arrays *= np.asarray(factors, arrays.dtype).reshape((-1,) + (1,) * (arrays.ndim - 1))
    return arrays


def kron(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Sample by sample, the Kronecker product of two batches of vectors or of matrices."""
    a, b = np.atleast_3d(left, right)
    sides = np.multiply(left.shape[1:], right.shape[1:])
    return (a[:, :, None, :, None] * b[:, None, :, None, :]).reshape(len(left), *sides)


def long_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right for batches of matrices, accurate even when the inner size is huge."""
    _, rows, length = left.shape
    columns = right.shape[2]
    block = max(_LONGEST_SUM, 16 * max(rows, columns))
    if length <= block:
        return left @ right
    count, end = length // block, length - length % block
    lefts = left[:, :, :end].reshape(len(left), rows, count, block).swapaxes(1, 2)
    products = lefts @ right[:, :end].reshape(len(right), count, block, columns)
    total = products.sum(axis=1, dtype=np.complex128) + left[:, :, end:] @ right[:, end:]
    return total.astype(products.dtype)


def inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Re <first, second> for each sample, [batch, 1]."""
    size = math.prod(first.shape[1:])
    run = math.gcd(size, _LONGEST_SUM)
    shape = len(first), size // run, run
    products = np.vecdot(first.reshape(shape), second.reshape(shape)).real
    return products.sum(axis=1, dtype=float, keepdims=True).astype(products.dtype)


def squared_norms(vectors: np.ndarray) -> np.ndarray:
    """Of each row of `vectors`, in double precision."""
    parts = np.ascontiguousarray(vectors).view(vectors.real.dtype)
    run = parts.shape[1] if parts.shape[1] % _LONGEST_SUM else _LONGEST_SUM
    runs = parts.reshape(len(parts), parts.shape[1] // run, run)
    return np.einsum("ijk,ijk->ij", runs, runs).sum(1, float)


def require_unit(totals: np.ndarray, name: str, array: np.ndarray) -> None:
    """Raises unless each sample's total, its squared norm or its trace, is 1."""
    for sample in np.flatnonzero(~(np.abs(totals - 1) <= tolerance(array))):
        require_finite(array[sample], sample)
        raise ValueError(
            f"State {sample} of the batch is not normalised: its {name} is "
            f"{np.real_if_close(totals[sample]):.6g}, not 1."
        )


def require_positive(matrices: np.ndarray) -> None:
    """Raises unless each matrix is Hermitian, with no negative eigenvalue."""
    slack = tolerance(matrices) / 10
    shift = slack * np.eye(matrices.shape[1], dtype=matrices.real.dtype)
    (cholesky,) = scipy.linalg.get_lapack_funcs(["potrf"], [matrices])
    refusal = "Matrix {} of the batch is no density matrix: {}."
    for rows in chunks(len(matrices), shift.size, budget=_CHECKED_TOGETHER):
        part = matrices[rows]
        for k in np.flatnonzero(~(np.abs(part - dagger(part)).max(axis=(1, 2)) <= slack)):
            require_finite(part[k], rows.start + k)
            raise ValueError(refusal.format(rows.start + k, "not Hermitian"))
        for sample, matrix in enumerate(part + shift, rows.start):
            if cholesky(matrix.T, overwrite_a=True, clean=False)[1]:
                raise ValueError(refusal.format(sample, "it has a negative eigenvalue"))


def require_finite(state: np.ndarray, sample: int) -> None:
    if not np.isfinite(state).all():
        raise ValueError(f"State {sample} of the batch holds NaN or infinity.")


def tolerance(array: np.ndarray) -> float:
    return 1e-3 if array.dtype == np.complex64 else 1e-5
