"""Between dense matrices and the coefficients of all 4^n Pauli words."""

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
    return _on_each_qubit(_MATRICES.conj(), pairs, n).reshape(*matrices.shape[:-2], 4**n)


def pauli_combination(coefficients: np.ndarray) -> np.ndarray:
    """sum_P c_P P over all words in alphabetical order: [..., 4^n] to [..., 2^n, 2^n]."""
    n = coefficients.shape[-1].bit_length() // 2
    pairs = _on_each_qubit(_MATRICES.T, coefficients, n).reshape(-1, *[2] * (2 * n))
    matrices = pairs.transpose(np.argsort(_interleaved_axes(n)))
    return matrices.reshape(*coefficients.shape[:-1], 2**n, 2**n)


def _interleaved_axes(n: int) -> list[int]:
    return [0, *(1 + qubit + side for qubit in range(n) for side in (0, n))]


def _on_each_qubit(matrix: np.ndarray, values: np.ndarray, n: int) -> np.ndarray:
    # Each pass handles the leading qubit and leaves it last.
    for _ in range(n):
        values = values.reshape(-1, 4, 4 ** (n - 1)).swapaxes(1, 2) @ matrix.T
    return values


def walsh_hadamard(values: np.ndarray) -> np.ndarray:
    """sum_j (-1)^(k . j) values[j] for each k."""
    for _ in range(len(values).bit_length() - 1):
        values = np.concatenate([values[::2] + values[1::2], values[::2] - values[1::2]])
    return values
