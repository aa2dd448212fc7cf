"""All observables that are invariant under S_n (Theorem 8), without their 4^n Pauli words.

Coupling the qubits one by one gives the basis of total spin. There, an invariant operator is one
small matrix for each spin, repeated for each way in which that spin arises.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence

import cirq
import numpy as np

from tfq_ginv.groups import counting, paulis
from tfq_ginv.observables import kernels, subsystems
from tfq_ginv.observables.base import Setting
from tfq_ginv.observables.batches import ChunkedObservable

Spins = dict[int, np.ndarray]
"""An array for each size 2j + 1 of a spin."""


@dataclasses.dataclass(frozen=True)
class CollectiveMoments(ChunkedObservable):
    """The expectations of `commutant(Symmetric(n), locality=locality)`, in its order.

    Each is the mean of all words with given numbers of X, Y and Z. All of them together take time
    O(n^2 2^n) for a vector and O(n^2 4^n) for a density matrix, and O(n^2) measurement settings.
    """

    locality: int

    def outputs(self, n: int) -> int:
        return len(_counts(min(self.locality, n)))

    def _value(self, states: np.ndarray, n: int) -> np.ndarray:
        kets = _by_spin(states, n)
        bras = kets if states.ndim == 2 else _by_spin(_identity(states), n)
        reduced = [
            subsystems.long_product(kets[size], subsystems.dagger(bras[size])) for size in kets
        ]
        flat = np.hstack([one.reshape(len(states), -1) for one in reduced])
        return flat.view(states.real.dtype) @ _table(n, self.locality, states.dtype).T

    def _gradient(self, states: np.ndarray, n: int, upstream: np.ndarray) -> np.ndarray:
        # The gradient is the weighted observable, applied to 2 psi or to the identity.
        start, factor = (states, 2) if states.ndim == 2 else (_identity(states), 1)
        batch, rows = len(states), _spin_rows(n)
        flat = (factor * upstream @ _table(n, self.locality, states.dtype)).view(states.dtype)
        matrices = np.split(flat, np.cumsum([size**2 for size in rows])[:-1], axis=1)
        coupled = np.empty((2**n, batch, *states.shape[2:]), states.dtype)
        for (size, block), matrix in zip(_by_spin(start, n).items(), matrices, strict=True):
            applied = matrix.reshape(batch, size, size) @ block
            coupled[rows[size].ravel()] = applied.reshape(batch, -1, *states.shape[2:]).swapaxes(
                0, 1
            )
        _change_basis_in_place(coupled, reversed(range(n)))
        return np.ascontiguousarray(coupled.swapaxes(0, 1))

    def on_symmetric_states(self, qubits: Sequence[cirq.Qid]) -> list[cirq.PauliSum]:
        """There one word stands for the mean of all that are like it."""
        words = (
            "X" * x + "Y" * y + "Z" * z for x, y, z in _counts(min(self.locality, len(qubits)))
        )
        return [
            cirq.PauliSum.wrap(cirq.PauliString(dict(zip(qubits, w, strict=False)))) for w in words
        ]

    def measurement(self, n: int) -> list[Setting]:
        """Measures all qubits along one axis. Its moments are polynomials in the axis."""
        counts, qubits = np.array(_counts(min(self.locality, n))), cirq.LineQubit.range(n)
        weights = counts.sum(axis=1)
        # A Fibonacci spiral on a hemisphere, with twice the axes that the highest weight needs.
        steps = np.arange(2 * np.count_nonzero(weights == weights.max())) + 0.5
        polar, azimuth = np.arccos(steps / len(steps)), np.pi * (1 + 5**0.5) * steps
        axes = np.c_[
            np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)
        ]
        orders = [math.comb(x + y + z, z) * math.comb(x + y, y) for x, y, z in counts]
        design = (axes[:, None] ** counts).prod(axis=2) * orders
        shares = np.vstack([np.linalg.pinv(design[:, weights == w]) for w in np.unique(weights)])
        # For each number of ones among the bits, the mean sign of a product of w of them.
        one, zero = np.polynomial.Polynomial([1, -1]), np.polynomial.Polynomial([1, 1])
        sums = np.array([(one**ones * zero ** (n - ones)).coef for ones in range(n + 1)])
        means = (sums / sums[0])[:, weights]

        def setting(theta: float, phi: float, share: np.ndarray) -> Setting:
            circuit = cirq.Circuit(cirq.rz(-phi).on_each(qubits), cirq.ry(-theta).on_each(qubits))
            return Setting(circuit, qubits, lambda bits: means[bits.sum(axis=1)] * share)

        return list(map(setting, polar, azimuth, shares.T))


@functools.cache
def _counts(largest: int) -> list[tuple[int, ...]]:
    """The numbers of X, Y and Z in each element."""
    multisets = (counting.multiset_at(3, i) for i in range(counting.count_multisets(3, largest)))
    return [tuple(letters.count(letter) for letter in (1, 2, 3)) for letters in multisets]


def _clebsch_gordan(size: int, new: int) -> np.ndarray:
    """[new, size, 2], for adding a qubit to a spin. An index counts ones."""
    k, matrix = np.arange(min(size, new)), np.zeros((new, size, 2))
    if new > size:
        matrix[k, k, 0], matrix[k + 1, k, 1] = np.sqrt(size - k), np.sqrt(k + 1)
    else:
        matrix[k, k + 1, 0], matrix[k, k, 1] = np.sqrt(k + 1), -np.sqrt(size - 1 - k)
    return matrix / np.sqrt(size)


def _sizes(qubits: int) -> range:
    return range(qubits + 1, 0, -2)


def _parents(new: int, qubits: int) -> list[int]:
    """The spins of `qubits` that give the spin `new` with one qubit more."""
    return [size for size in (new - 1, new + 1) if size in _sizes(qubits)]


@functools.cache
def _spin_rows(n: int) -> Spins:
    """Where the basis of total spin has each spin's levels: indices [size, multiplicity]."""
    if n == 0:
        return {1: np.zeros((1, 1), np.int32)}

    def grown(rows: np.ndarray, new: int) -> np.ndarray:
        return np.vstack([2 * rows, 2 * rows[-1] + 1]) if new > len(rows) else 2 * rows[:-1] + 1

    return {
        new: np.hstack([grown(_spin_rows(n - 1)[size], new) for size in _parents(new, n - 1)])
        for new in _sizes(n)
    }


def _change_basis_in_place(columns: np.ndarray, order: Iterable[int]) -> None:
    """Takes [2^n, ...] to the basis of total spin qubit by qubit, or back in reverse `order`."""
    for qubit in order:
        data = columns.reshape(2 << qubit, -1).view(columns.real.dtype)
        for rows in _spin_rows(qubit).values():
            kernels.couple_in_place(data, rows)


def _by_spin(states: np.ndarray, n: int) -> Spins:
    """Each sample's columns in the basis of total spin: [batch, size, multiplicity x columns]."""
    columns = states.swapaxes(0, 1).copy()
    _change_basis_in_place(columns, range(n))
    coupled = np.ascontiguousarray(columns.swapaxes(0, 1))
    return {
        size: coupled.take(rows, axis=1).reshape(len(states), size, -1)
        for size, rows in _spin_rows(n).items()
    }


def _identity(states: np.ndarray) -> np.ndarray:
    return np.eye(states.shape[1], dtype=states.dtype)[None]


@functools.lru_cache(maxsize=4)
def _table(n: int, locality: int, dtype: np.dtype) -> np.ndarray:
    """Each element's matrix in each spin, as one row of real and imaginary parts.

    A mean of words is the mean, over its last letter, of a shorter mean times that letter. This
    recursion adds no cancellation, so it is accurate at any n.
    """
    letters = paulis.pauli_combination(np.eye(4))
    tables = {1: np.ones((1, 1, 1), complex)}
    for done in range(n):
        shorter = {count: row for row, count in enumerate(_counts(min(locality, done)))}
        counts = np.array(_counts(min(locality, done + 1)))
        shares = np.c_[done + 1 - counts.sum(axis=1), counts] / (done + 1)
        rows = [[shorter.get(tuple(c - last), 0) for last in np.eye(4, 3, -1)] for c in counts]
        earlier, tables = tables, {}
        for new in _sizes(done + 1):
            size = _parents(new, done)[0]
            joint = np.einsum(
                "el,elij,lst->eisjt", shares, earlier[size][rows], letters, optimize=True
            )
            change = _clebsch_gordan(size, new).reshape(new, -1)
            tables[new] = change @ joint.reshape(-1, 2 * size, 2 * size) @ change.T
    flat = np.hstack([table.reshape(len(table), -1) for table in tables.values()]).astype(dtype)
    return flat.view(flat.real.dtype)
