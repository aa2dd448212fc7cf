"""What counts as a batch of quantum states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from tfq_ginv.limits import require_memory


class Dicke(NamedTuple):
    """Symmetric states: `amplitudes[:, k]` is that of the even superposition of k ones in n."""

    amplitudes: np.ndarray

    def expanded(self) -> np.ndarray:
        """The same states as [batch, 2^n]."""
        ones, scales = self._basis()
        return (self.amplitudes * scales).take(ones, axis=1)

    def pulled_back(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient for `amplitudes`, from that for `expanded()`."""
        ones, scales = self._basis()
        return np.stack([gradient[:, ones == k].sum(1) for k in range(len(scales))], 1) * scales

    def _basis(self) -> tuple[np.ndarray, np.ndarray]:
        batch, n = len(self.amplitudes), self.amplitudes.shape[1] - 1
        size = (batch * self.amplitudes.itemsize + 9) << n
        require_memory(size, f"Leaving the symmetric subspace of {n} qubits")
        ones = np.zeros(1, np.uint8)
        for _ in range(n):
            ones = np.concatenate([ones, ones + 1])
        return ones, (np.bincount(ones) ** -0.5).astype(self.amplitudes.real.dtype)


def qubit_count(shape: Sequence[int | None]) -> int:
    """The n of a batch of states [batch, 2^n] or of matrices [batch, 2^n, 2^n]."""
    sides = set(shape[1:])
    size = sides.pop() if len(shape) in (2, 3) and len(sides) == 1 else None
    if size is None or size < 2 or size & (size - 1):
        raise ValueError(
            "Quantum data must have the shape [batch, 2^n] or [batch, 2^n, 2^n], with n known "
            f"and at least 1, but has the shape {list(shape)}."
        )
    return size.bit_length() - 1


def squared_norms(states: np.ndarray) -> np.ndarray:
    """Of each row of `states`, in double precision."""
    parts = np.ascontiguousarray(states).view(states.real.dtype)
    # Short runs are summed first, since one long single-precision sum loses digits.
    run = min(parts.shape[1], 4096)
    runs = parts.reshape(len(parts), parts.shape[1] // run, run)
    return np.einsum("ijk,ijk->ij", runs, runs).sum(1, float)


def check_states(states: np.ndarray) -> None:
    """Raises ValueError unless each sample is a unit vector or a density matrix."""
    tolerance = 1e-3 if states.dtype == np.complex64 else 1e-5
    if states.ndim == 2:
        totals, name = squared_norms(states), "squared norm"
    else:
        totals, name = np.trace(states, axis1=1, axis2=2), "trace"
    for sample in np.flatnonzero(~(np.abs(totals - 1) <= tolerance)):
        _require_finite(states[sample], sample)
        raise ValueError(
            f"State {sample} of the batch is not normalised: its {name} is "
            f"{np.real_if_close(totals[sample]):.6g}, not 1."
        )
    if states.ndim == 3:
        _check_density_matrices(states, tolerance)


def _require_finite(state: np.ndarray, sample: int) -> None:
    if not np.isfinite(state).all():
        raise ValueError(f"State {sample} of the batch holds NaN or infinity.")


def _check_density_matrices(states: np.ndarray, tolerance: float) -> None:
    shift = tolerance / 10 * np.eye(states.shape[1], dtype=states.real.dtype)
    (cholesky,) = scipy.linalg.get_lapack_funcs(["potrf"], [states])
    for sample, matrix in enumerate(states):
        if not np.abs(matrix - matrix.conj().T).max() <= tolerance / 10:
            _require_finite(matrix, sample)
            raise ValueError(f"Matrix {sample} of the batch is no density matrix: not Hermitian.")
        if cholesky((matrix + shift).T, overwrite_a=True, clean=False)[1]:
            raise ValueError(
                f"Matrix {sample} of the batch is no density matrix: it has a negative eigenvalue."
            )
