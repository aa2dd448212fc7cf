"""Batches of uniformly random states and unitaries."""

import functools

import numpy as np
import scipy.stats

from tfq_ginv.states.arrays import kron


def haar_states(rng: np.random.Generator, n: int, count: int, real: bool = False) -> np.ndarray:
    """Uniformly random complex or real states, [count, 2^n], in time O(2^n) each."""
    states = rng.standard_normal((count, 2**n if real else 2 ** (n + 1)))
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    return states.astype(complex) if real else states.view(complex)


def haar_unitaries(rng: np.random.Generator, n: int, count: int, real: bool = False) -> np.ndarray:
    """Uniformly random unitary or orthogonal matrices, [count, 2^n, 2^n]."""
    group = scipy.stats.ortho_group if real else scipy.stats.unitary_group
    matrices = [group.rvs(2**n, random_state=rng) for _ in range(count)]
    return np.array(matrices, complex).reshape(count, 2**n, 2**n)


def product_states(qubits: np.ndarray) -> np.ndarray:
    """The tensor products, [count, 2^n], of one-qubit states [count, n, 2]."""
    return functools.reduce(lambda rest, qubit: kron(qubit, rest), qubits.swapaxes(0, 1)[::-1])


def haar_qubits(rng: np.random.Generator, n: int, count: int) -> np.ndarray:
    """Independent random one-qubit states, [count, n, 2]."""
    return haar_states(rng, 1, count * n).reshape(count, n, 2)


def rotate_locally(rng: np.random.Generator, states: np.ndarray) -> np.ndarray:
    """Applies its own uniformly random rotation to each qubit of each state, in their precision."""
    count, size = states.shape
    a, b = haar_qubits(rng, size.bit_length() - 1, count).T.astype(states.dtype)
    rotations = np.array([[a, b], [-b.conj(), a.conj()]]).transpose(2, 3, 0, 1)
    for first in range(0, len(rotations), 3):
        # The first three qubits are rotated by one product, and become the last.
        block = functools.reduce(kron, rotations[first : first + 3])
        block = np.ascontiguousarray(block)  # Otherwise NumPy passes BLAS by.
        width = block.shape[1]
        states = states.reshape(count, width, size // width).swapaxes(1, 2) @ block
    return states.reshape(count, size)
