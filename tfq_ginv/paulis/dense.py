"""Between dense matrices and the coefficients of all 4^n Pauli words."""

import functools

import cirq
import numpy as np
import numpy.typing as npt

from tfq_ginv import limits
from tfq_ginv.checks import finite

GATES: tuple = (cirq.I, cirq.X, cirq.Y, cirq.Z)
LETTERS = np.array([cirq.unitary(gate) for gate in GATES])
_MATRICES = LETTERS.reshape(4, 4)


def check_matrix_size(qubits: int) -> None:
    advice = "Use fewer qubits or copies."
    limits.require_at_most(qubits, limits.OPERATOR_MATRIX_QUBITS, "a dense matrix's qubits", advice)


def as_matrix(value: npt.ArrayLike, name: str) -> np.ndarray:
    """`value` as a finite complex matrix on one or more qubits."""
    if np.ndim(value) != 2:
        raise TypeError(f"{name} must be a Pauli sum or a matrix, got {value!r:.80}.")
    rows, columns = np.shape(value)
    if rows != columns or rows < 2 or rows & (rows - 1):
        raise ValueError(f"{name} must have shape [2^n, 2^n], got [{rows}, {columns}].")
    check_matrix_size(rows.bit_length() - 1)
    matrix = np.asarray(value, complex)
    finite(matrix, name)
    return matrix


def matrix_on(value: npt.ArrayLike, n: int, name: str) -> np.ndarray:
    matrix = as_matrix(value, name)
    if len(matrix) != 2**n:
        raise ValueError(
            f"{name} has size {len(matrix)}, but must act on {n} qubits, with size {2**n}."
        )
    return matrix


def pauli_traces(matrices: np.ndarray) -> np.ndarray:
    """Tr[P M] for all words P in alphabetical order: [..., 2^n, 2^n] to [..., 4^n], in O(n 4^n)."""
    n = matrices.shape[-1].bit_length() - 1
    pairs = matrices.reshape(-1, *[2] * (2 * n)).transpose(_interleaved_axes(n))
    traces = apply_to_each_axis(_MATRICES.conj(), np.asarray(pairs, complex).reshape(-1, 4**n), n)
    return traces.reshape(*matrices.shape[:-2], 4**n)


def pauli_combination(coefficients: np.ndarray) -> np.ndarray:
    """sum_P c_P P over all words in alphabetical order: [..., 4^n] to [..., 2^n, 2^n]."""
    n = coefficients.shape[-1].bit_length() // 2
    pairs = apply_to_each_axis(_MATRICES.T, np.asarray(coefficients, complex).reshape(-1, 4**n), n)
    matrices = pairs.reshape(-1, *[2] * (2 * n)).transpose(np.argsort(_interleaved_axes(n)))
    return matrices.reshape(*coefficients.shape[:-1], 2**n, 2**n)


def _interleaved_axes(n: int) -> list[int]:
    return [0, *(1 + qubit + side for qubit in range(n) for side in (0, n))]


def apply_to_each_axis(matrix: np.ndarray, vectors: np.ndarray, n: int) -> np.ndarray:
    """The n-th Kronecker power of `matrix` times vectors [batch, columns^n], in their dtype."""
    batch, together = len(vectors), 3 if len(matrix) < 4 else 2
    for done in range(0, n, together):
        block = _kronecker_power(tuple(map(tuple, matrix)), min(together, n - done), vectors.dtype)
        width = block.shape[1]
        # The leading axes are multiplied and moved to the end, so n of them restore the order.
        leading = vectors.reshape(batch, width, vectors.shape[1] // width)
        vectors = (leading.swapaxes(1, 2) @ block.T).reshape(batch, leading.shape[2] * len(block))
    return vectors


@functools.cache
def _kronecker_power(matrix: tuple, power: int, dtype: np.dtype) -> np.ndarray:
    return functools.reduce(np.kron, [np.array(matrix)] * power).astype(dtype)


def walsh_hadamard(values: np.ndarray) -> np.ndarray:
    """sum_j (-1)^(k . j) values[j] for each k."""
    for _ in range(len(values).bit_length() - 1):
        values = np.concatenate([values[::2] + values[1::2], values[::2] - values[1::2]])
    return values
