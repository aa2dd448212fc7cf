"""Subsets of qubits: checking them, and reducing states to them."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tfq_ginv.engine import qubit_count

Subset = tuple[int, ...]

# Working arrays of this many elements stay near the cache.
_CHUNK_ELEMENTS = 2**19
# BLAS adds in the arrays' precision, which leaves three digits of a sum of 2^22 floats.
_LONGEST_SUM = 4096
_PURITY_TOLERANCE = 1e-4


def as_states(states: np.ndarray) -> tuple[np.ndarray, int]:
    """`states` as a contiguous complex array, and its number of qubits."""
    states = np.asarray(states)
    n = qubit_count(states.shape)
    return np.ascontiguousarray(states, np.result_type(states.dtype, np.complex64)), n


def require_pure(states: np.ndarray) -> None:
    """Raises if a density matrix among `states` is mixed."""
    if states.ndim == 3:
        for index, purity in enumerate(inner(states, states)[:, 0].tolist()):
            check_purity(purity, f"state {index} of the batch")


def check_purity(purity: float, state: str) -> None:
    if purity < 1 - _PURITY_TOLERANCE:
        raise not_pure(f"{state} is mixed, with purity {purity:.4g}")


def not_pure(reason: str) -> ValueError:
    return ValueError(
        f"The readout measures entanglement only in pure states, but {reason}. Pass "
        "allow_mixed=True for the operator's expectation, which then counts classical noise too."
    )


def scale(factors: np.ndarray, arrays: np.ndarray) -> np.ndarray:
    """Multiplies each sample of `arrays` in place by its one factor."""
    arrays *= np.asarray(factors, arrays.dtype).reshape((-1,) + (1,) * (arrays.ndim - 1))
    return arrays


def as_subset(subset: Iterable[int] | int | None) -> Subset | None:
    """A user's choice of qubit indices as a sorted tuple. None stands for all qubits."""
    if subset is None:
        return None
    try:
        indices = sorted(map(operator.index, subset if isinstance(subset, Iterable) else [subset]))
    except TypeError:
        raise TypeError(f"subset must hold integer qubit indices, got {subset!r}.") from None
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"subset must name at least one qubit and none twice, got {indices}.")
    if indices[0] < 0:
        raise ValueError(f"subset {indices} is out of range: qubit indices start at 0.")
    return tuple(indices)


def resolve(subset: Subset | None, n: int) -> Subset:
    """The indices that `subset` stands for in a state of `n` qubits."""
    if subset is None:
        return tuple(range(n))
    if subset[-1] >= n:
        raise ValueError(
            f"subset {list(subset)} is out of range: a state of {n} qubits has indices "
            f"0 to {n - 1}."
        )
    return subset


def complement(subset: Sequence[int], n: int) -> Subset:
    return tuple(j for j in range(n) if j not in subset)


def chunks(batch: int, elements: int) -> Iterator[slice]:
    """Slices of a batch whose working arrays, of `elements` a sample, stay small."""
    step = max(1, _CHUNK_ELEMENTS // elements)
    return (slice(start, start + step) for start in range(0, batch, step))


def split(states: np.ndarray, subset: Sequence[int], n: int) -> np.ndarray:
    """Gives each index of the states one axis for `subset`, in its order, and one for the rest."""
    sides = states.ndim - 1
    tensor = states.reshape((len(states),) + (2,) * (n * sides))
    shape = (2 ** len(subset), 2 ** (n - len(subset))) * sides
    return tensor.transpose(_axes(subset, n, sides)).reshape(len(states), *shape)


def unsplit(parts: np.ndarray, subset: Sequence[int], n: int) -> np.ndarray:
    """Undoes `split`."""
    sides = parts.ndim // 2
    tensor = parts.reshape((len(parts),) + (2,) * (n * sides))
    shape = (2**n,) * sides
    return tensor.transpose(np.argsort(_axes(subset, n, sides))).reshape(len(parts), *shape)


def _axes(subset: Sequence[int], n: int, sides: int) -> list[int]:
    order = (*subset, *complement(subset, n))
    return [0, *(1 + side * n + j for side in range(sides) for j in order)]


def kron(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Sample by sample, the Kronecker product of two batches of vectors or of matrices."""
    a, b = np.atleast_3d(left, right)
    sides = np.multiply(left.shape[1:], right.shape[1:])
    return (a[:, :, None, :, None] * b[:, None, :, None, :]).reshape(len(left), *sides)


def dagger(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)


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


def reduce(states: np.ndarray, subset: Sequence[int], n: int) -> np.ndarray:
    """The density matrices of `subset`, [batch, 2^m, 2^m]."""
    parts = split(states, subset, n)
    if states.ndim == 2:
        return long_product(parts, dagger(parts))
    return np.einsum("birjr->bij", parts)


def reduce_gradient(
    states: np.ndarray, subset: Sequence[int], n: int, upstream: np.ndarray
) -> np.ndarray:
    """Carries a Hermitian gradient of `reduce(states, subset, n)` back to `states`."""
    if states.ndim == 2:
        return unsplit(2 * upstream @ split(states, subset, n), subset, n)
    identity = np.eye(2 ** (n - len(subset)), dtype=states.dtype)
    return unsplit(upstream[:, :, None, :, None] * identity[:, None, :], subset, n)


def inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Re <first, second> for each sample, [batch, 1]."""
    size = math.prod(first.shape[1:])
    run = math.gcd(size, _LONGEST_SUM)
    shape = len(first), size // run, run
    products = np.vecdot(first.reshape(shape), second.reshape(shape)).real
    return products.sum(axis=1, dtype=float, keepdims=True).astype(products.dtype)
