"""All observables that are invariant under S_n (Theorem 8), without their 4^n Pauli words."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv.observables.base import Setting
from tfq_ginv.observables.batches import ChunkedObservable
from tfq_ginv.spin.coupling import mean_words
from tfq_ginv.spin.dicke import kinds, spectrum, word_count
from tfq_ginv.states import Dense
from tfq_ginv.states.blocks import SpinBlocks, projection_gradient

_PAULIS = cirq.X, cirq.Y, cirq.Z
_MOST_SPELLED_WORDS = 100_000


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
        blocks = SpinBlocks.of(states)[0].array
        return blocks.view(blocks.real.dtype) @ _table(states.n, self.locality, blocks.dtype).T

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        dtype = states.array.dtype
        weighted = (upstream @ _table(states.n, self.locality, dtype)).view(dtype)
        return projection_gradient(states, weighted)

    def on_symmetric_states(self, qubits: Sequence[cirq.Qid]) -> list[cirq.PauliSum]:
        """There one word stands for the mean of all that are like it."""
        words = ("X" * x + "Y" * y + "Z" * z for x, y, z in kinds(min(self.locality, len(qubits))))
        return [
            cirq.PauliSum.wrap(cirq.PauliString(dict(zip(qubits, w, strict=False)))) for w in words
        ]

    def spelled_out(self, qubits: Sequence[cirq.Qid]) -> list[cirq.PauliSum] | None:
        counts = {
            kind: word_count(len(qubits), kind) for kind in kinds(min(self.locality, len(qubits)))
        }
        if sum(counts.values()) > _MOST_SPELLED_WORDS:
            return None
        means: dict[tuple[int, ...], list[cirq.PauliString]] = {kind: [] for kind in counts}
        for length in range(min(self.locality, len(qubits)) + 1):
            for letters in itertools.product(_PAULIS, repeat=length):
                means[tuple(map(letters.count, _PAULIS))] += (
                    cirq.PauliString(qubit_pauli_map=dict(zip(chosen, letters, strict=True)))
                    for chosen in itertools.combinations(qubits, length)
                )
        return [cirq.PauliSum.from_pauli_strings(words) / len(words) for words in means.values()]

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


@functools.lru_cache(maxsize=4)
def _table(n: int, locality: int, dtype: np.dtype) -> np.ndarray:
    """Each element's matrix in each spin, as one row of real and imaginary parts."""
    blocks = [block.reshape(len(block), -1) for block in mean_words(n, locality).values()]
    flat = np.hstack(blocks).astype(dtype)
    return flat.view(flat.real.dtype)
