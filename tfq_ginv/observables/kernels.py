"""Array kernels for functions of two copies. None builds the second copy."""

import functools

import numba
import numpy as np

from tfq_ginv.observables.subsystems import chunks

_kernel = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})

# Three directions v whose squares v x v span the symmetric subspace of two qubits, and the
# inverse of the Gram matrix of those squares.
_TRINE = np.array([[np.cos(angle), np.sin(angle)] for angle in np.pi * np.arange(3) / 3])
_TRINE_METRIC = np.linalg.inv((_TRINE @ _TRINE.T) ** 2)


def apply_to_each_axis(matrix: np.ndarray, vectors: np.ndarray, n: int) -> np.ndarray:
    """Multiplies real vectors [batch, columns^n] by the n-th Kronecker power of `matrix`."""
    batch = len(vectors)
    for done in range(0, n, 3):
        block = functools.reduce(np.kron, [matrix] * min(3, n - done)).astype(vectors.dtype)
        width = block.shape[1]
        # The leading axes are multiplied and moved to the end, so n of them restore the order.
        leading = vectors.reshape(batch, width, vectors.shape[1] // width)
        vectors = (leading.swapaxes(1, 2) @ block.T).reshape(batch, leading.shape[2] * len(block))
    return vectors


def symmetric_weight(states: np.ndarray, n: int, gradient: np.ndarray | None = None) -> np.ndarray:
    """The probability that psi x psi holds no singlet, [batch, 1]. Fills `gradient` if given.

    The part of psi x psi without singlets is fixed by its 3^n overlaps <v|psi>^2, v a product of
    trine directions. So this takes time O(n 3^n), where a sum over subsets takes O(n 4^n).
    """

    def transform(matrix: np.ndarray, parts: list[np.ndarray]) -> list[np.ndarray]:
        return [apply_to_each_axis(matrix, np.ascontiguousarray(part), n) for part in parts]

    weights = np.empty((len(states), 1), states.real.dtype)
    for chunk in chunks(len(states), 4 * 3**n):
        re, im = transform(_TRINE, [states[chunk].real, states[chunk].imag])
        squares = [re * re - im * im, 2 * re * im]
        dual_re, dual_im = transform(_TRINE_METRIC, squares)
        weights[chunk, 0] = (squares[0] * dual_re + squares[1] * dual_im).sum(axis=1)
        if gradient is not None:
            slopes = transform(_TRINE.T, [re * dual_re + im * dual_im, re * dual_im - im * dual_re])
            gradient[chunk] = 4 * (slopes[0] + 1j * slopes[1])
    return weights


@_kernel
def qubit_marginals(states: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """The density matrices [batch, qubits, 2, 2] of the qubits with these index strides."""
    batch, size = states.shape
    marginals = np.empty((batch, len(strides), 2, 2), states.dtype)
    for sample in range(batch):
        psi = states[sample]
        for qubit, stride in enumerate(strides):
            zero, one, coherence = 0.0, 0.0, 0j
            for pair in range(size // 2):
                i = pair + (pair & -stride)
                a, b = psi[i], psi[i + stride]
                zero += a.real * a.real + a.imag * a.imag
                one += b.real * b.real + b.imag * b.imag
                coherence += a * b.conjugate()
            rho = marginals[sample, qubit]
            rho[0, 0], rho[0, 1], rho[1, 0], rho[1, 1] = zero, coherence, coherence.conjugate(), one
    return marginals


@_kernel
def apply_qubit_sum(states: np.ndarray, strides: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """sum_j M_j psi, where matrices[sample, j] acts on the qubit with index stride strides[j]."""
    result = np.zeros_like(states)
    for sample in range(len(states)):
        psi, total = states[sample], result[sample]
        for qubit, stride in enumerate(strides):
            m00, m01, m10, m11 = matrices[sample, qubit].ravel()
            for pair in range(len(psi) // 2):
                i = pair + (pair & -stride)
                a, b = psi[i], psi[i + stride]
                total[i] += m00 * a + m01 * b
                total[i + stride] += m10 * a + m11 * b
    return result


# The Pauli words that flip the qubits x have the expectations +-WHT(Re f + Im f)[z], where
# f[i] = rho[i, i ^ x] and z marks their Z and Y factors. One real transform serves for both
# parts, because Re f is even under i -> i ^ x and Im f is odd. In the kernels below, `data` is
# [batch, rows, 2^m]: rho itself if `mixed`, else unnormalised vectors whose projectors sum to rho.


@_kernel
def pauli_weights(data: np.ndarray, mixed: bool) -> np.ndarray:
    """For each set of qubits, the sum of <P>^2 over the Pauli words P with just that support."""
    batch, _, size = data.shape
    weights = np.zeros((batch, size))
    work = np.empty((2, size), data.real.dtype)
    for sample in range(batch):
        for x in range(size):
            expectations = work[_expectations_into(work, data[sample], mixed, x)]
            for z in range(size):
                weights[sample, x | z] += expectations[z] * expectations[z]
    return weights


@_kernel
def pauli_weights_gradient(data: np.ndarray, mixed: bool, upstream: np.ndarray) -> np.ndarray:
    """The gradient of sum(upstream * pauli_weights(data, mixed))."""
    batch, rows, size = data.shape
    gradient = np.zeros_like(data)
    work = np.empty((2, size), data.real.dtype)
    slopes = np.empty(size, data.dtype)
    for sample in range(batch):
        for x in range(size):
            side = _expectations_into(work, data[sample], mixed, x)
            for z in range(size):
                work[0, z] = work[side, z] * upstream[sample, x | z]
            real = work[_walsh_hadamard_in_place(work)]
            for i in range(size):
                slopes[i] = complex(real[i] + real[i ^ x], real[i] - real[i ^ x])
            if mixed:
                for i in range(size):
                    gradient[sample, i, i ^ x] = slopes[i]
            else:
                for row in range(rows):
                    psi, total = data[sample, row], gradient[sample, row]
                    for i in range(size):
                        total[i] += slopes[i] * psi[i ^ x]
    if not mixed:
        gradient *= 2
    return gradient


@_kernel
def _expectations_into(work: np.ndarray, data: np.ndarray, mixed: bool, x: int) -> int:
    rows, size = data.shape
    values = work[0]
    if mixed:
        for i in range(size):
            values[i] = data[i, i ^ x].real + data[i, i ^ x].imag
    else:
        values[:] = 0
        for row in range(rows):
            psi = data[row]
            for i in range(size):
                product = psi[i] * psi[i ^ x].conjugate()
                values[i] += product.real + product.imag
    return _walsh_hadamard_in_place(work)


@_kernel
def _walsh_hadamard_in_place(work: np.ndarray) -> int:
    """Transforms work[0] and returns which of the two rows holds the result."""
    half = work.shape[1] // 2
    side, length = 0, 1
    # Every pass has the same shape, so that even the first ones fill the vector lanes.
    while length <= half:
        source, sums, differences = work[side], work[1 - side, :half], work[1 - side, half:]
        for i in range(half):
            sums[i] = source[2 * i] + source[2 * i + 1]
            differences[i] = source[2 * i] - source[2 * i + 1]
        side, length = 1 - side, 2 * length
    return side
