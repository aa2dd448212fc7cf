"""The part of Hilbert space that a start state's symmetry confines it to."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from tfq_ginv import limits
from tfq_ginv.jit import jit
from tfq_ginv.paulis import masks
from tfq_ginv.paulis.strings import Spelled
from tfq_ginv.progress import pulse


def require_solvable(n: int) -> None:
    limits.require_at_most(n, limits.SOLVED_QUBITS, "qubits of a Hamiltonian to solve")


class Subspace:
    """A subspace that holds `start` and that every one of `operators` maps to itself.

    Basis states that neither the start state nor the operators can tell apart are merged, by
    colour refinement. That finds the lattice symmetries and spin flips without being told them:
    the 2^20 states of an Ising ring become 27,012. Time is a few dozen passes over 2^n integers.
    """

    def __init__(self, operators: Sequence[Spelled], start: np.ndarray) -> None:
        self.norms = np.array([sum(abs(c) for _, c in terms) for terms in operators])
        words = [
            (*masks(word), owner, coefficient * (-1j) ** word.count("Y"))
            for owner, terms in enumerate(operators)
            for word, coefficient in terms
        ]
        flips = np.unique([0, *(word[0] for word in words)])
        first, self._labels, sizes = _classes(words, start)
        self.dimension = len(first)
        count = len(operators) * self.dimension * len(flips)
        limits.require_at_most(count, limits.HAMILTONIAN_ENTRIES, "entries of the Hamiltonian")
        self._root_sizes = np.sqrt(sizes)
        self._columns = self._labels[first[:, None] ^ flips]
        real = all(value.imag == 0 for *_, value in words)
        self._entries = np.zeros((len(operators), *self._columns.shape), float if real else complex)
        for flip, sign, owner, value in words:
            self._entries[owner, :, np.searchsorted(flips, flip)] += _sign(first & sign) * (
                value.real if real else value
            )
        self._entries *= self._root_sizes[:, None] / self._root_sizes[self._columns]
        self.start = self.restrict(start)

    def restrict(self, state: np.ndarray) -> np.ndarray:
        """The coordinates of a state's projection onto the sector."""
        total = np.bincount(self._labels, state.real)
        if state.imag.any():
            total = total + 1j * np.bincount(self._labels, state.imag)
        return total / self._root_sizes

    def expand(self, coordinates: np.ndarray) -> np.ndarray:
        """From [..., dimension] to [..., 2^n]."""
        return (coordinates / self._root_sizes)[..., self._labels]

    def matrix(self, weights: np.ndarray) -> scipy.sparse.csr_array:
        """The sum of weights[k] operators[k], within the sector."""
        return self._sparse(np.tensordot(weights, self._entries, 1))

    def matrices(self) -> list[scipy.sparse.csr_array]:
        """Each operator within the sector."""
        return [self._sparse(entries.copy()) for entries in self._entries]

    def stoquastic_matrix(self, weights: np.ndarray) -> scipy.sparse.csr_array:
        """`matrix` with each off-diagonal entry h replaced by -|h|.

        By the Perron-Frobenius theorem its lowest eigenvalue is a lower bound on the energy of
        every state, inside the sector or not.
        """
        entries = np.tensordot(weights, self._entries, 1)
        entries[:, 1:] = -abs(entries[:, 1:])
        return self._sparse(np.ascontiguousarray(entries.real))

    def _sparse(self, entries: np.ndarray) -> scipy.sparse.csr_array:
        rows = np.arange(0, entries.size + 1, entries.shape[1], dtype=np.int32)
        matrix = scipy.sparse.csr_array(
            (entries.ravel(), self._columns.flatten(), rows), shape=(self.dimension,) * 2
        )
        matrix.eliminate_zeros()
        return matrix


def _classes(
    words: list[tuple[int, int, int, complex]], start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One member of each class, the class of each basis state, and the size of each class."""
    words = sorted(words, key=lambda word: word[0])
    flips, signs = (np.array([word[i] for word in words], np.int64) for i in (0, 1))
    # Integer stand-ins for the coefficients: sums of them do not depend on the order of terms.
    rng = np.random.default_rng(0)
    tags: dict[tuple[int, str, bool], int] = {}
    stand_ins = np.zeros(len(words), np.int64)
    for k, (_, _, owner, value) in enumerate(words):
        tag = tags.setdefault((owner, f"{abs(value):.12e}", value.imag == 0), rng.integers(2**62))
        stand_ins[k] = tag if value.real + value.imag > 0 else -tag
    rounded = np.round(start * 2.0**44)
    colours = _mix(rounded.real.astype(np.int64)) + rounded.imag.astype(np.int64)
    count = 0
    while (refined_count := np.count_nonzero(np.diff(np.sort(colours))) + 1) > count:
        count, colours = refined_count, _refine(colours, flips, signs, stand_ins)
        pulse()
    _, first, labels, sizes = np.unique(
        colours, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(first)  # Nearby basis states stay nearby, for the cache.
    return first[order], np.argsort(order).astype(np.int32)[labels], sizes[order]


@jit
def _refine(
    colours: np.ndarray, flips: np.ndarray, signs: np.ndarray, stand_ins: np.ndarray
) -> np.ndarray:
    """Hashes each state's colour with the multiset of (matrix entry, neighbour's colour)."""
    refined = _mix(colours)
    entries = np.zeros_like(colours)
    for k in range(len(flips)):
        flip, sign, stand_in = flips[k], signs[k], stand_ins[k]
        for state in range(len(colours)):
            entries[state] += _sign(state & sign) * stand_in
        if k + 1 == len(flips) or flips[k + 1] != flip:
            for state in range(len(colours)):
                if entries[state]:
                    refined[state] += _mix(entries[state] + colours[state ^ flip] + (flip == 0))
                    entries[state] = 0
    return refined


@jit
def _mix(value: np.ndarray) -> np.ndarray:
    value = (value ^ ((value >> 32) & 0xFFFFFFFF)) * 0x5851F42D4C957F2D
    value = (value ^ ((value >> 32) & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D
    return value ^ ((value >> 32) & 0xFFFFFFFF)


@jit
def _sign(bits: np.ndarray) -> np.ndarray:
    """-1 to the number of set bits, of at most 32."""
    bits = bits ^ (bits >> 16)
    bits = bits ^ (bits >> 8)
    bits = bits ^ (bits >> 4)
    bits = bits ^ (bits >> 2)
    return 1 - 2 * ((bits ^ (bits >> 1)) & 1)
