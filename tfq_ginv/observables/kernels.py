"""Array kernels for functions of two copies. None builds the second copy."""

import numpy as np

from tfq_ginv.jit import jit
from tfq_ginv.paulis.dense import apply_to_each_axis

_kernel = jit(fastmath={"reassoc", "contract"})

# The amplitudes that one inner loop runs over.
_TILE = 1024

# Three directions v whose squares v x v span the symmetric subspace of two qubits, and the
# inverse of the Gram matrix of those squares.
_TRINE = np.array([[np.cos(angle), np.sin(angle)] for angle in np.pi * np.arange(3) / 3])
_TRINE_METRIC = np.linalg.inv((_TRINE @ _TRINE.T) ** 2)


def symmetric_weight(states: np.ndarray, n: int) -> np.ndarray:
    """The probability that psi x psi holds no singlet, [batch, 1].

    The part of psi x psi without singlets is fixed by its 3^n overlaps <v|psi>^2, v a product of
    trine directions. So this takes time O(n 3^n), where a sum over subsets takes O(n 4^n).
    """
    return _weights_and_slopes(states, n)[0]


def symmetric_weight_gradient(states: np.ndarray, n: int) -> np.ndarray:
    slopes = 4 * apply_to_each_axis(_TRINE.T, _weights_and_slopes(states, n)[1], n)
    return slopes[::2] + 1j * slopes[1::2]


def _weights_and_slopes(states: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Here and in its kernels, each sample has a row of real parts and one of imaginary parts."""
    parts = np.stack([states.real, states.imag], axis=1).reshape(2 * len(states), -1)
    overlaps = apply_to_each_axis(_TRINE, parts, n)
    duals = apply_to_each_axis(_TRINE_METRIC, _squared(overlaps), n)
    return _weigh_in_place(overlaps, duals), duals


@_kernel
def _squared(overlaps: np.ndarray) -> np.ndarray:
    squares = np.empty_like(overlaps)
    for row in range(0, len(overlaps), 2):
        re, im, new_re, new_im = overlaps[row], overlaps[row + 1], squares[row], squares[row + 1]
        for i in range(len(re)):
            a, b = re[i], im[i]
            new_re[i], new_im[i] = a * a - b * b, a * b + a * b
    return squares


@_kernel
def _weigh_in_place(overlaps: np.ndarray, duals: np.ndarray) -> np.ndarray:
    """Re <overlaps^2, duals>. It multiplies `duals` by the conjugate overlaps."""
    weights = np.empty((len(overlaps) // 2, 1), overlaps.dtype)
    for row in range(0, len(overlaps), 2):
        re, im, dual_re, dual_im = overlaps[row], overlaps[row + 1], duals[row], duals[row + 1]
        total = 0.0
        for i in range(len(re)):
            a, b, c, d = re[i], im[i], dual_re[i], dual_im[i]
            c, d = a * c + b * d, a * d - b * c
            dual_re[i], dual_im[i] = c, d
            total += a * c + b * d
        weights[row // 2, 0] = total
    return weights


# The two kernels below run straight through the amplitudes, whatever a qubit's index stride is, so
# that their loops fill the vector lanes. A table says which amplitudes have that qubit in |0>.


@_kernel
def bloch_vectors(states: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """<I>, <X>, <Y> and <Z> of the qubits with these index strides, [batch, qubits, 4]."""
    parts, zeros, tile = _workspace(states, strides)
    vectors = np.zeros((len(states), len(strides), 4))
    for sample in range(len(states)):
        _separate_into(parts, states[sample], tile)
        for start in range(0, states.shape[1], tile):
            re, im = parts[0, tile + start :], parts[1, tile + start :]
            norm = parts.dtype.type(0)
            for i in range(tile):
                norm += re[i] * re[i] + im[i] * im[i]
            for qubit, stride in enumerate(strides):
                x = y = up = parts.dtype.type(0)
                if not start & stride:
                    is_zero, next_re, next_im = zeros[qubit], re[stride:], im[stride:]
                    for i in range(tile):
                        a, b = is_zero[i] * re[i], is_zero[i] * im[i]
                        x += a * next_re[i] + b * next_im[i]
                        y += a * next_im[i] - b * next_re[i]
                        up += a * a + b * b
                for axis, term in enumerate((norm, x + x, y + y, up + up - norm)):
                    vectors[sample, qubit, axis] += term
    return vectors.astype(parts.dtype)


@_kernel
def apply_bloch_sum(states: np.ndarray, strides: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """sum_j (t I + x X_j + y Y_j + z Z_j) psi, with (t, x, y, z) = vectors[sample, j]."""
    parts, zeros, tile = _workspace(states, strides)
    result, (sum_re, sum_im) = np.empty_like(states), np.empty((2, tile), parts.dtype)
    for sample in range(len(states)):
        _separate_into(parts, states[sample], tile)
        for start in range(0, states.shape[1], tile):
            here = tile + start
            re, im = parts[0, here:], parts[1, here:]
            sum_re[:], sum_im[:] = 0, 0
            for qubit, stride in enumerate(strides):
                t, x, y, z = vectors[sample, qubit]
                if start & stride:
                    ahead, behind, y, z = here - stride, here, -y, -z
                else:
                    ahead, behind = here + stride, here - stride % tile
                is_zero, next_re, next_im = zeros[qubit], parts[0, ahead:], parts[1, ahead:]
                last_re, last_im = parts[0, behind:], parts[1, behind:]
                for i in range(tile):
                    # A branch here would compile to gathers.
                    zero, one = is_zero[i], parts.dtype.type(1) - is_zero[i]
                    a, b = (
                        zero * next_re[i] + one * last_re[i],
                        zero * next_im[i] + one * last_im[i],
                    )
                    turn, own = (zero - one) * y, t + (zero - one) * z
                    sum_re[i] += own * re[i] + x * a + turn * b
                    sum_im[i] += own * im[i] + x * b - turn * a
            total = result[sample, start:]
            for i in range(tile):
                total[i] = complex(sum_re[i], sum_im[i])
    return result


@_kernel
def _workspace(states: np.ndarray, strides: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Room for one state's real and imaginary parts, with a tile of zeros at each end."""
    tile = min(_TILE, states.shape[1])
    zeros = np.empty((len(strides), tile), states.real.dtype)
    for qubit, stride in enumerate(strides):
        for i in range(tile):
            zeros[qubit, i] = not i & stride
    return np.zeros((2, states.shape[1] + 2 * tile), zeros.dtype), zeros, tile


@_kernel
def _separate_into(parts: np.ndarray, state: np.ndarray, margin: int) -> None:
    re, im = parts[0, margin:], parts[1, margin:]
    for i in range(len(state)):
        re[i], im[i] = state[i].real, state[i].imag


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
