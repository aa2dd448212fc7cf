"""All observables that are invariant under S_n (Theorem 8), without their 4^n Pauli words.

Coupling the qubits one by one gives the basis of total spin. There, an invariant operator is one
small matrix for each spin, repeated for each way in which that spin arises.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv.groups import counting, paulis
from tfq_ginv.observables import subsystems
from tfq_ginv.observables.base import Observable, Setting

Blocks = dict[int, np.ndarray]
"""For each size 2j + 1 of a spin, amplitudes [size, uncoupled qubits, multiplicity, batch]."""


@dataclasses.dataclass(frozen=True)
class CollectiveMoments(Observable):
    """The expectations of `commutant(Symmetric(n), locality=locality)`, in its order.

    Each is the mean of all words with given numbers of X, Y and Z. All of them together take time
    O(n^2 2^n) for a vector and O(n^2 4^n) for a density matrix, and O(n^2) measurement settings.
    """

    locality: int

    def outputs(self, n: int) -> int:
        return len(_counts(min(self.locality, n)))

    def value(self, states: np.ndarray) -> np.ndarray:
        states, n = subsystems.as_states(states)
        values = np.zeros((len(states), self.outputs(n)), states.real.dtype)
        for chunk in subsystems.chunks(len(states), states[0].size):
            kets, bras = _coupled_columns(states[chunk], n)
            for size, table in _tables(n, self.locality).items():
                reduced = kets[size] @ subsystems.dagger(bras[size])
                flat = reduced.reshape(len(reduced), -1)
                values[chunk] += (flat.conj() @ table.reshape(len(table), -1).T).real
        return values

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        states, n = subsystems.as_states(states)
        gradient = np.empty_like(states)
        for chunk in subsystems.chunks(len(states), states[0].size):
            # The gradient is the weighted observable, applied to 2 psi or to the identity.
            part, columns = states[chunk], states[0].size >> n
            start = 2 * part if states.ndim == 2 else np.broadcast_to(np.eye(2**n), part.shape)
            blocks = _by_sample(start, n)
            for size, table in _tables(n, self.locality).items():
                applied = np.tensordot(upstream[chunk], table, 1) @ blocks[size]
                split = applied.reshape(len(part), size, -1, columns).transpose(1, 2, 0, 3)
                blocks[size] = split.reshape(size, 1, -1, len(part) * columns)
            result = _uncouple(blocks, n).reshape(2**n, len(part), columns)
            gradient[chunk] = result.swapaxes(0, 1).reshape(part.shape)
        return gradient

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


@functools.cache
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


def _couple(columns: np.ndarray, n: int) -> Blocks:
    """Changes [2^n, batch] to the basis of total spin."""
    blocks, batch = {1: columns}, columns.shape[1]
    for done in range(n):
        blocks = {
            new: np.concatenate(
                [
                    (
                        _clebsch_gordan(size, new).reshape(new, -1)
                        @ blocks[size].reshape(2 * size, -1)
                    ).reshape(new, 2 ** (n - done - 1), -1, batch)
                    for size in _parents(new, done)
                ],
                axis=2,
            )
            for new in _sizes(done + 1)
        }
    return blocks


def _uncouple(blocks: Blocks, n: int) -> np.ndarray:
    """Undoes `_couple`."""
    for done in reversed(range(n)):
        earlier: Blocks = {}
        for new, block in blocks.items():
            start = 0
            for size in _parents(new, done):
                pairs = (done + 1 - size) // 2
                ways = math.comb(done, pairs) * size // (done - pairs + 1)
                part = block[:, :, start : (start := start + ways)].reshape(new, -1)
                spread = _clebsch_gordan(size, new).reshape(new, -1).T @ part
                earlier[size] = earlier.get(size, 0) + spread.reshape(
                    size, 2 ** (n - done), ways, -1
                )
        blocks = earlier
    return blocks[1]


def _by_sample(states: np.ndarray, n: int) -> Blocks:
    """Each sample's columns in the basis of total spin: [batch, size, multiplicity x columns]."""
    blocks = _couple(states.swapaxes(0, 1).reshape(2**n, -1), n)
    return {
        size: block.reshape(size, block.shape[2], len(states), -1)
        .transpose(2, 0, 1, 3)
        .reshape(len(states), size, -1)
        for size, block in blocks.items()
    }


def _coupled_columns(states: np.ndarray, n: int) -> tuple[Blocks, Blocks]:
    """K and B with rho = K B^dagger."""
    kets = _by_sample(states, n)
    return kets, kets if states.ndim == 2 else _by_sample(np.eye(2**n)[None], n)


@functools.lru_cache(maxsize=4)
def _tables(n: int, locality: int) -> dict[int, np.ndarray]:
    """Each element's matrix in each spin, [elements, size, size].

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
    return tables
