"""Which gates can affect a readout.

A readout, carried backwards through a circuit, is a sum of Pauli words. Only the qubits on which
those words can have an X part, and a Z part, are followed. A gate that commutes with all such words
has no effect.
"""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv import paulis
from tfq_ginv.compilation.primitives import Fused, Matrix, Primitive, Rotation, support
from tfq_ginv.paulis import Word, bits

_LARGEST_REMEMBERED = 16  # rows; the cache would keep a copy of a larger matrix alive


class Reach(NamedTuple):
    """The qubits on which a gate's Pauli words can have an X part, and a Z part."""

    x: int
    z: int
    keeps_diagonal: bool = False  # Whether it takes every diagonal readout to a diagonal one.


class Cone(NamedTuple):
    """The qubits and the gates, by their places in the circuit, that some words depend on."""

    qubits: int
    gates: set[int]
    words: list[Word]


def reach(primitive: Primitive) -> Reach:
    if isinstance(primitive, Rotation):
        return Reach(primitive.x, primitive.z)
    if isinstance(primitive, Matrix):
        matrix = primitive.matrix.astype(complex, copy=False)
        is_small = len(matrix) <= _LARGEST_REMEMBERED
        parts = _small_parts(matrix.tobytes(), len(matrix)) if is_small else _parts(matrix)
        x, z = (paulis.spread(mask, primitive.targets) for mask in parts)
    else:
        x, z = union(
            map(reach, primitive.factors if isinstance(primitive, Fused) else primitive[0])
        )
    return Reach(x, z | support(primitive) & ~x | getattr(primitive, "controls", 0))


@functools.lru_cache(maxsize=256)
def _small_parts(data: bytes, size: int) -> Word:
    return _parts(np.frombuffer(data, complex).reshape(size, size))


def _parts(matrix: np.ndarray) -> Word:
    """The bits of a matrix's index whose Z, and whose X, it does not commute with."""
    size, index = len(matrix), np.arange(len(matrix))
    x = np.bitwise_or.reduce(np.bitwise_xor(*matrix.nonzero()))
    z = (
        bit for bit in bits(size - 1) if (matrix[np.ix_(index ^ bit, index ^ bit)] != matrix).any()
    )
    return int(x), sum(z)


def union(words: Iterable[Word | Reach]) -> Word:
    xs, zs = zip((0, 0), *(word[:2] for word in words), strict=True)
    return functools.reduce(operator.or_, xs), functools.reduce(operator.or_, zs)


def without_unseen(primitives: Sequence[Primitive], words: Iterable[Word]) -> list[Primitive]:
    """The primitives that can affect any of `words`, whatever the state before them."""
    cone = _cone(union(words), [*map(reach, primitives)], None)
    return [primitives[gate] for gate in sorted(cone.gates)]


def find_cones(reaches: Sequence[Reach], words: Iterable[Word], widest: int) -> list[Cone]:
    """Cones for all `words`, none within another; or none if one has more than `widest` qubits."""
    found = []
    for word in words:
        found.append(_cone(word, reaches, widest))
        if found[-1].qubits.bit_count() > widest:
            return []
    cones: list[Cone] = []
    for cone in sorted(found, key=lambda one: (-one.qubits.bit_count(), -len(one.gates))):
        hosts = (c for c in cones if not cone.qubits & ~c.qubits and cone.gates <= c.gates)
        if host := next(hosts, None):
            host.words.extend(cone.words)
        else:
            cones.append(cone)
    return cones


def _cone(word: Word, reaches: Sequence[Reach], widest: int | None) -> Cone:
    """It is left unfinished once it has more than `widest` qubits."""
    (x, z), gates = word, set()
    for gate in reversed(range(len(reaches))):
        gate_x, gate_z, keeps_diagonal = reaches[gate]
        if gate_x & z or gate_z & x:
            x, z = x if keeps_diagonal and not gate_x & x else x | gate_x, z | gate_z
            gates.add(gate)
            if widest is not None and (x | z).bit_count() > widest:
                break
    return Cone(x | z or 1, gates, [word])
