"""All observables that are invariant under S_n (Theorem 8), without their 4^n Pauli words."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv.observables.base import Setting
from tfq_ginv.observables.batches import ChunkedObservable
from tfq_ginv.spin.coupling import by_spin, change_basis_in_place, mean_words, spin_rows
from tfq_ginv.spin.dicke import kinds, spectrum, word_count
from tfq_ginv.states import Dense, Vectors, arrays


@dataclasses.dataclass(frozen=True)
class CollectiveMoments(ChunkedObservable):
    """The expectations of `commutant(Symmetric(n), locality=locality)`, in its order.

    Each is the mean of all words with given numbers of X, Y and Z. All of them together take time
    O(n^2 2^n) for a vector and O(n^2 4^n) for a density matrix, and O(n^2) measurement settings.
    """

    locality: int

    def outputs(self, n: int) -> int:
        return len(kinds(min(self.locality, n)))

    def _value(self, states: Dense) -> np.ndarray:
        array, n = states.array, states.n
        kets = by_spin(array, n)
        bras = kets if isinstance(states, Vectors) else by_spin(_identity(array), n)
        reduced = [arrays.long_product(kets[size], arrays.dagger(bras[size])) for size in kets]
        flat = np.hstack([one.reshape(len(states), -1) for one in reduced])
        return flat.view(array.real.dtype) @ _table(n, self.locality, array.dtype).T

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        array, n = states.array, states.n
        # The gradient is the weighted observable, applied to 2 psi or to the identity.
        start, factor = (array, 2) if isinstance(states, Vectors) else (_identity(array), 1)
        batch, rows = len(states), spin_rows(n)
        flat = (factor * upstream @ _table(n, self.locality, array.dtype)).view(array.dtype)
        matrices = np.split(flat, np.cumsum([size**2 for size in rows])[:-1], axis=1)
        coupled = np.empty((2**n, batch, *array.shape[2:]), array.dtype)
        for (size, block), matrix in zip(by_spin(start, n).items(), matrices, strict=True):
            applied = matrix.reshape(batch, size, size) @ block
            coupled[rows[size].ravel()] = applied.reshape(batch, -1, *array.shape[2:]).swapaxes(
                0, 1
            )
        change_basis_in_place(coupled, reversed(range(n)))
        return np.ascontiguousarray(coupled.swapaxes(0, 1))

    def on_symmetric_states(self, qubits: Sequence[cirq.Qid]) -> list[cirq.PauliSum]:
        """There one word stands for the mean of all that are like it."""
        words = ("X" * x + "Y" * y + "Z" * z for x, y, z in kinds(min(self.locality, len(qubits))))
        return [
            cirq.PauliSum.wrap(cirq.PauliString(dict(zip(qubits, w, strict=False)))) for w in words
        ]

    def measurement(self, n: int) -> list[Setting]:
        """Measures all qubits along one axis. Its moments are polynomials in the axis."""
        counts, qubits = np.array(kinds(min(self.locality, n))), cirq.LineQubit.range(n)
        weights = counts.sum(axis=1)
        # A Fibonacci spiral on a hemisphere, with twice the axes that the highest weight needs.
        steps = np.arange(2 * np.count_nonzero(weights == weights.max())) + 0.5
        polar, azimuth = np.arccos(steps / len(steps)), np.pi * (1 + 5**0.5) * steps
        axes = np.c_[
            np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)
        ]
        orders = [word_count(sum(kind), kind) for kind in counts.tolist()]
        design = (axes[:, None] ** counts).prod(axis=2) * orders
        shares = np.vstack([np.linalg.pinv(design[:, weights == w]) for w in np.unique(weights)])
        # For each number of ones among the bits, the mean sign of a product of w of them.
        means = np.array([spectrum(n, w) / math.comb(n, w) for w in range(weights.max() + 1)])
        means = means[weights].T

        def setting(theta: float, phi: float, share: np.ndarray) -> Setting:
            circuit = cirq.Circuit(cirq.rz(-phi).on_each(qubits), cirq.ry(-theta).on_each(qubits))
            return Setting(circuit, qubits, lambda bits: means[bits.sum(axis=1)] * share)

        return list(map(setting, polar, azimuth, shares.T))


def _identity(array: np.ndarray) -> np.ndarray:
    return np.eye(array.shape[1], dtype=array.dtype)[None]


@functools.lru_cache(maxsize=4)
def _table(n: int, locality: int, dtype: np.dtype) -> np.ndarray:
    """Each element's matrix in each spin, as one row of real and imaginary parts."""
    blocks = [block.reshape(len(block), -1) for block in mean_words(n, locality).values()]
    flat = np.hstack(blocks).astype(dtype)
    return flat.view(flat.real.dtype)
