"""Data that are stored by address: the group permutes the basis states of a small register."""

import abc
import dataclasses
import functools
from collections.abc import Iterable, Sequence

import cirq
import numpy as np
import scipy.linalg
import scipy.sparse.csgraph

from tfq_ginv import limits, ops
from tfq_ginv.groups.elements import matrix_gate
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.base import Batch, Space
from tfq_ginv.spaces.uploads import Uploads

_BITS_AT_ONCE = 6


@dataclasses.dataclass(frozen=True)
class Modes:
    """A basis of the address register in which convolutions are diagonal.

    Attributes:
        bases: For consecutive parts of the register, a unitary whose columns are the modes.
        classes: A label for each mode. The group keeps the span of each class.
    """

    bases: Sequence[np.ndarray]
    classes: np.ndarray

    def gates(self, qubits: Sequence[cirq.Qid], *, back: bool) -> list[cirq.Operation]:
        """The change from addresses to modes, or back."""
        operations, first = [], 0
        for basis in self.bases:
            if width := bits_for(len(basis)):
                gate = matrix_gate(basis if back else basis.conj().T)
                operations.append(gate.on(*qubits[first : first + width]))
            first += width
        return operations


class AddressedSpace(Space):
    """A sample is `channels` numbers at each of 2^bits addresses, which the group permutes.

    `Encode` puts the addresses and channels in uniform superposition, and turns one more qubit from
    |+> about Z by 2 atan(g x). No norm is divided out, so the scale and the signs are kept.
    """

    bits: int
    channels: int

    @abc.abstractmethod
    def at_addresses(self, batch: Batch) -> Tensor:
        """[batch, 2^bits, channels], with zeros at unused addresses."""

    @property
    @abc.abstractmethod
    def orbits(self) -> np.ndarray:
        """A label for each address, the same for those that the group exchanges."""

    @property
    @abc.abstractmethod
    def modes(self) -> Modes: ...

    @property
    def regions(self) -> np.ndarray:
        """A label for each address, which joins the orbits into a few to read out."""
        return self.orbits

    def seen_by_networks(self, batch: Batch) -> Tensor:
        """`at_addresses`, and any further channels that rule out a symmetry too many."""
        return self.at_addresses(batch)

    @property
    def qubit_count(self) -> int:  # type: ignore[override]
        return self.bits + bits_for(self.channels) + 1

    @property
    def gain_shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return int(self.orbits.max()) + 1, self.channels

    def encoding_gates(self, uploads: Uploads) -> cirq.OP_TREE:
        words = [word + "Z" for word in z_words(self.qubit_count - 1)]
        return [cirq.H.on_each(uploads.qubits), uploads.rotations(words)]

    def angles(self, batch: Batch, gains: Tensor) -> Tensor:
        room = 2 ** bits_for(self.channels)
        turns = 2 * ops.arctan(ops.take(gains, self.orbits, axis=0) * self.at_addresses(batch))
        padded = ops.pad(turns, [(0, 0), (0, 0), (0, room - self.channels)], "constant")
        return word_angles(ops.reshape(padded, (-1, 2**self.bits * room)))


def bits_for(count: int) -> int:
    return (count - 1).bit_length()


@functools.lru_cache(maxsize=4)
def z_words(bits: int) -> tuple[str, ...]:
    """Every word of I and Z. Word k has Z where k has ones."""
    limits.require_at_most(2**bits, limits.ENCODED_VALUES, "values to encode, with padding,")
    words = [""]
    for _ in range(bits):
        words = [word + letter for word in words for letter in "IZ"]
    return tuple(words)


def word_angles(diagonals: Tensor) -> Tensor:
    """The c with diag(d) = sum_k c[k] z_words[k], for each d along the last axis.

    This is a Walsh-Hadamard transform, as a few small products that any framework differentiates.
    """
    (_, *shape) = diagonals.shape
    size = shape[-1]
    for done in range(0, bits_for(size), _BITS_AT_ONCE):
        side = min(2**_BITS_AT_ONCE, size >> done)
        signs = ops.like(scipy.linalg.hadamard(side) / side, diagonals)
        product = ops.reshape(diagonals, (-1, side)) @ signs
        diagonals = ops.swapaxes(ops.reshape(product, (-1, size // side, side)), 1, 2)
    return ops.reshape(diagonals, (-1, *shape))


def orbit_labels(size: int, images: Iterable[np.ndarray]) -> np.ndarray:
    """Labels 0, 1, ... that join each of `size` things to its image under every map."""
    ends = np.concatenate([np.arange(size), *images])
    links = np.ones(len(ends), bool), (np.arange(len(ends)) % size, ends)
    graph = scipy.sparse.csr_array(links, shape=(size, size))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
