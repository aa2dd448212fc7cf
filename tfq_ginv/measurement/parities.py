"""The Pauli words that keep a definite value through a circuit, whatever its symbols are.

They start as Z on each qubit. A Clifford gate maps them to other words, and any other gate leaves
the products of them that it commutes with.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv import paulis
from tfq_ginv.compilation.expressions import is_constant
from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import Channel, Fused, Matrix, Primitive, Rotation, rotations
from tfq_ginv.paulis import gather, spread

_ROUNDING = 1e-6
_WIDEST_MATRIX = 3


class Stabilizer(NamedTuple):
    """i^power X^x Z^z, which leaves the state as it is."""

    x: int
    z: int
    power: int = 0

    def times(self, other: "Stabilizer") -> "Stabilizer":
        power = self.power + other.power + 2 * (self.z & other.x).bit_count()
        return Stabilizer(self.x ^ other.x, self.z ^ other.z, power % 4)

    @property
    def parity(self) -> int:
        """That of the bits, when each qubit is measured in the basis of its letter."""
        return (self.power - (self.x & self.z).bit_count()) % 4 // 2


def carried(words: list[Stabilizer], circuit: Lowered) -> list[Stabilizer]:
    """Generators of what is left of `words` after the circuit's gates."""
    for primitive in circuit.gates:
        words = _after(words, primitive, circuit)
    return words


def commuting(words: list[Stabilizer], others: Iterable[Sequence[int]]) -> list[Stabilizer]:
    """Generators of the products of `words` that commute with each of `others`."""
    for other in others:
        clashing = [word for word in words if paulis.anticommute(word, other)]
        if clashing:
            words = [word for word in words if not paulis.anticommute(word, other)]
            words += [a.times(b) for a, b in itertools.pairwise(clashing)]
    return words


def reduced(words: list[Stabilizer], n: int) -> list[Stabilizer]:
    """Independent generators, of which each stays within one unentangled part of the state."""
    basis: dict[int, Stabilizer] = {}
    for word in words:
        for pivot, other in basis.items():
            word = word.times(other) if _packed(word, n) & pivot else word
        if pivot := _packed(word, n) & -_packed(word, n):
            basis = {
                k: one.times(word) if _packed(one, n) & pivot else one for k, one in basis.items()
            }
            basis[pivot] = word
    return [basis[pivot] for pivot in sorted(basis)]


def of_state(state: np.ndarray, masks: Sequence[int]) -> list[Stabilizer]:
    """Those of X, Y and Z on all qubits at once that are definite in a vector."""
    signed = state * (-1.0) ** np.bitwise_count(np.arange(len(state)))
    every, found = sum(masks), []
    for x, z, image in [(0, every, signed), (every, 0, state[::-1]), (every, every, signed[::-1])]:
        if abs(value := np.vdot(state, image)) > 1 - _ROUNDING:
            found.append(Stabilizer(x, z, -_power(value) % 4))
    return found


def _packed(word: Stabilizer, n: int) -> int:
    return word.z << n | word.x


def _power(phase: complex) -> int:
    return round(2 * np.angle(phase) / np.pi)


def _after(
    words: list[Stabilizer], gate: Primitive | Channel, circuit: Lowered
) -> list[Stabilizer]:
    if isinstance(gate, Rotation):
        return _turned(words, gate, circuit)
    if isinstance(gate, Matrix):
        return _mapped(words, gate)
    if isinstance(gate, Fused):
        words = commuting(words, ((0, bit) for bit in paulis.bits(gate.controls)))
        for factor in gate.factors:
            if isinstance(factor, Matrix):
                words = _mapped(words, Matrix(*factor[:2], gate.controls, gate.control_values))
            else:
                words = (
                    commuting(words, [factor]) if gate.controls else _turned(words, factor, circuit)
                )
        return words
    return commuting(words, rotations(gate))


def _turned(words: list[Stabilizer], rotation: Rotation, circuit: Lowered) -> list[Stabilizer]:
    form = circuit.slots.form(rotation.slot)
    eighths = form.get((0, 0), 0.0) * (-4 if rotation.negate else 4) / np.pi
    if not is_constant(form) or abs(eighths - round(eighths)) > _ROUNDING:
        return commuting(words, [rotation])
    # A word Q that anticommutes with P becomes exp(-2i angle P) Q.
    count, (x, z) = round(eighths), rotation[:2]
    factor = Stabilizer(x, z, (x & z).bit_count() - count) if count % 2 else Stabilizer(0, 0, count)
    return [factor.times(word) if paulis.anticommute(word, rotation) else word for word in words]


def _mapped(words: list[Stabilizer], gate: Matrix) -> list[Stabilizer]:
    controls = [*paulis.bits(gate.controls)]
    places = [*controls, *gate.targets]
    if len(places) > _WIDEST_MATRIX:
        return commuting(
            words, [*((0, bit) for bit in places), *((bit, 0) for bit in gate.targets)]
        )
    matrix, size = np.eye(1 << len(places), dtype=complex), len(gate.matrix)
    start = size * gather(gate.control_values, controls)
    matrix[start : start + size, start : start + size] = gate.matrix
    images, obstacles = _images(matrix.tobytes(), len(places))
    words = commuting(words, ((spread(x, places), spread(z, places)) for x, z in obstacles))
    mapped, outside = [], ~sum(places)
    for x, z, power in words:
        image = images[gather(x, places), gather(z, places)]
        x, z = x & outside | spread(image.x, places), z & outside | spread(image.z, places)
        mapped.append(Stabilizer(x, z, (power + image.power) % 4))
    return mapped


@functools.lru_cache(1024)
def _images(data: bytes, width: int) -> tuple[dict[paulis.Word, Stabilizer], list[paulis.Word]]:
    """The words that a matrix maps to words, and those that commute with all of them."""
    size = 1 << width
    matrix, index = np.frombuffer(data, complex).reshape(size, size), np.arange(size)
    words = [(x, z) for x in range(size) for z in range(size)]
    basis = np.array(
        [(index[:, None] == index ^ x) * (-1.0) ** np.bitwise_count(index & z) for x, z in words]
    )
    images = (matrix @ basis @ matrix.conj().T).reshape(len(words), -1)
    overlaps = images @ basis.reshape(len(words), -1).T / size
    # A lenient test would let through words whose products fail it.
    found = {
        words[old]: Stabilizer(new // size, new % size, _power(overlaps[old, new]))
        for old, new in np.argwhere(abs(overlaps) > 1 - _ROUNDING**2).tolist()
    }
    obstacles = [word for word in words if not any(paulis.anticommute(word, k) for k in found)]
    if len(found) * len(obstacles) != len(words):
        return {(0, 0): Stabilizer(0, 0)}, words
    return found, obstacles
