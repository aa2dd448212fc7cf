"""Which gates can affect a readout.

A readout, carried backwards through a circuit, is a sum of products of its own words and of those
of the gates that it has met. A gate that commutes with all of them has no effect. So the result
does not depend on the order of gates that commute.
"""

import bisect
import collections
import functools
import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv import paulis
from tfq_ginv.compilation import channels
from tfq_ginv.compilation.primitives import Channel, Fused, Matrix, Primitive, rotations, support
from tfq_ginv.paulis import Word, WordSet, bits, positions

_LARGEST_REMEMBERED = 16  # rows; the cache would keep a copy of a larger matrix alive


class Cone(NamedTuple):
    """The qubits and the gates, by their places in the circuit, that some words depend on."""

    qubits: int
    gates: set[int]
    words: list[Word]


def letters(x: int, z: int) -> list[Word]:
    """X on each qubit of `x` and Z on each of `z`. Their products are all the words there."""
    return [(bit, 0) for bit in bits(x)] + [(0, bit) for bit in bits(z)]


class _Influence(NamedTuple):
    """A gate matters if one of its `words` clashes with the readout, which then gains some."""

    qubits: int
    words: list[Word]
    gained: list[Word]
    gained_if_diagonal: list[Word] | None = None  # Where the readout is so on the gate's qubits.

    def meets(self, readout: WordSet) -> bool:
        """Whether the gate matters. If so, carries `readout` to before it."""
        if not readout.clashes(self.words):
            return False
        fewer = self.gained_if_diagonal
        readout.add(fewer if fewer is not None and not readout.clashes(fewer) else self.gained)
        return True


def _influence(primitive: Primitive | Channel) -> _Influence:
    qubits = support(primitive)
    if isinstance(primitive, Channel):
        words = letters(qubits, qubits)
        if channels.pauli_errors(primitive) is not None:
            return _Influence(qubits, words, [])
        keeps_diagonal = channels.transitions(primitive) is not None
        return _Influence(qubits, words, words, letters(0, qubits) if keeps_diagonal else None)
    if isinstance(primitive, Matrix):
        matrix = primitive.matrix.astype(complex, copy=False)
        is_small = len(matrix) <= _LARGEST_REMEMBERED
        parts = _small_parts(matrix.tobytes(), len(matrix)) if is_small else _parts(matrix)
        words = letters(*(paulis.spread(mask, primitive.targets) for mask in parts))
    else:
        words = [(rotation.x, rotation.z) for rotation in rotations(primitive)]
    if isinstance(primitive, Matrix | Fused):
        words += letters(0, primitive.controls)
    return _Influence(qubits, words, words)


@functools.lru_cache(maxsize=256)
def _small_parts(data: bytes, size: int) -> Word:
    return _parts(np.frombuffer(data, complex).reshape(size, size))


def _parts(matrix: np.ndarray) -> Word:
    """The bits of a matrix's index whose Z, and whose X, it does not commute with."""
    index = np.arange(len(matrix))

    def changes_under_flip(bit: int) -> bool:
        return (matrix[np.ix_(index ^ bit, index ^ bit)] != matrix).any()

    x = np.bitwise_or.reduce(np.bitwise_xor(*matrix.nonzero()))
    return int(x), sum(filter(changes_under_flip, bits(len(matrix) - 1)))


def without_unseen(primitives: Sequence[Primitive], words: Iterable[Word]) -> list[Primitive]:
    """The primitives that can affect any of `words`, whatever the state before them."""
    readout = WordSet(words)
    return [one for one in reversed(primitives) if _influence(one).meets(readout)][::-1]


class ConeFinder:
    """Finds each cone in a time set by its own size, and not by the circuit's."""

    def __init__(self, primitives: Sequence[Primitive | Channel]) -> None:
        self._primitives = primitives
        self._influence = functools.cache(lambda gate: _influence(primitives[gate]))
        self._gates_on: dict[int, list[int]] = collections.defaultdict(list)
        for gate, primitive in enumerate(primitives):
            for position in positions(support(primitive)):
                self._gates_on[position].append(gate)

    def cone(self, words: list[Word], widest: int) -> Cone:
        """That of all `words` together. It is left unfinished once it has over `widest` qubits."""
        readout, gates, qubits = WordSet(words), set[int](), 0
        waiting: list[int] = []  # Negated, so that the latest comes first.

        def queue_before(gate: int, mask: int) -> None:
            for position in positions(mask):
                if earlier := bisect.bisect_left(self._gates_on[position], gate):
                    heapq.heappush(waiting, -self._gates_on[position][earlier - 1])

        for x, z in words:
            qubits |= x | z
        queue_before(gate := len(self._primitives), qubits)
        while waiting and qubits.bit_count() <= widest:
            if (latest := -heapq.heappop(waiting)) == gate:
                continue
            gate, influence = latest, self._influence(latest)
            if influence.meets(readout):
                gates.add(gate)
                qubits |= influence.qubits
            queue_before(gate, influence.qubits & qubits)
        return Cone(qubits or 1, gates, words)

    def cones(self, words: Iterable[Word], widest: int) -> list[Cone]:
        """Cones for all `words`, none within another; or only the first that is too wide."""
        found = []
        for word in words:
            found.append(self.cone([word], widest))
            if found[-1].qubits.bit_count() > widest:
                return found[-1:]
        cones: list[Cone] = []
        covering: dict[int, list[Cone]] = collections.defaultdict(list)
        for cone in sorted(found, key=lambda one: (-one.qubits.bit_count(), -len(one.gates))):
            nearby = covering[cone.qubits.bit_length()]
            if host := next((other for other in nearby if _lies_within(cone, other)), None):
                host.words.extend(cone.words)
                continue
            cones.append(cone)
            for position in positions(cone.qubits):
                covering[position].append(cone)
        return cones


def _lies_within(cone: Cone, other: Cone) -> bool:
    return not cone.qubits & ~other.qubits and cone.gates <= other.gates
