"""A circuit as rotations about Pauli words and Pauli noise, with its Clifford gates taken out.

Each Clifford gate moves to the end of the circuit, and into the readouts. That changes the words
that it passes, and leaves nothing to run.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cirq
import numpy as np
import scipy.linalg

from tfq_ginv import paulis
from tfq_ginv.compilation.channels import pauli_errors
from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import (
    Channel,
    Fused,
    Matrix,
    Primitive,
    Repeat,
    Rotation,
    support,
)
from tfq_ginv.compilation.reading import Control
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.reach import letters
from tfq_ginv.paulis import Word, bits
from tfq_ginv.paulis.spectra import times

CONSTANT = -1
"""In place of a slot, for an angle that is its scale alone."""

_ROUNDING = 1e-13
_WIDEST_MATRIX = 3

Signed = tuple[Word, float]
Noise = tuple[tuple[Signed, ...], ...]
"""Channels in a row, each as the words of its errors with their probabilities."""


class UnfitError(Exception):
    """A gate or channel does not take Pauli words to a few others."""

    def __init__(self, primitive: Primitive | Channel) -> None:
        super().__init__()
        self.primitive = primitive


class Turn(NamedTuple):
    """exp(-i scale * (the angle in `slot`) * word)."""

    word: Word
    slot: int
    scale: float


class Run:
    """Rotations in order, with the noise that stands between them.

    Attributes:
        generators: The number of each distinct word that is turned about.
        noise: For each number of rotations after which channels act, those channels.
    """

    def __init__(self) -> None:
        self.generators: dict[Word, int] = {}
        self.noise: dict[int, Noise] = {}
        self._blocks: list[np.ndarray] = []
        self._rows: list[tuple[int, int, float]] = []
        self._length = 0

    def add(self, turn: Turn) -> None:
        self._rows.append(self._row(turn))
        self._length += 1

    def repeat(self, turns: Sequence[Turn], steps: int, stride: int) -> None:
        once = np.reshape([*map(self._row, turns)], (-1, 3))
        block = np.tile(once, (steps, 1))
        block[:, 1] += np.repeat(np.arange(steps) * stride, len(once))
        self._blocks += [np.reshape(self._rows, (-1, 3)), block]
        self._rows, self._length = [], self._length + len(block)

    def add_channel(self, errors: tuple[Signed, ...]) -> None:
        self.noise[self._length] = (*self.noise.get(self._length, ()), errors)

    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each rotation's generator, slot and scale."""
        generators, slots, scales = np.vstack([*self._blocks, np.reshape(self._rows, (-1, 3))]).T
        return generators.astype(np.int64), slots.astype(np.int64), scales.astype(float)

    def _row(self, turn: Turn) -> tuple[int, int, float]:
        return self.generators.setdefault(turn.word, len(self.generators)), turn.slot, turn.scale


class Frame:
    """The Clifford gates C so far, as the image C^dagger P C of each letter P that they change."""

    def __init__(self) -> None:
        self._images: dict[Word, Signed] = {}
        self._changed = 0

    def image(self, word: Word) -> Signed:
        x, z = word
        if not (x | z) & self._changed:
            return word, 1.0
        return _product([self._images.get(one, (one, 1.0)) for one in letters(x, z)], _phase(word))

    def apply(self, changes: Sequence[tuple[Word, Signed]]) -> None:
        """Follows with a gate that takes each of some letters to a signed word."""
        images = [(letter, self.image(word), sign) for letter, (word, sign) in changes]
        for letter, (word, own_sign), sign in images:
            self._images[letter] = word, own_sign * sign
            self._changed |= letter[0] | letter[1]


def _phase(word: Word) -> complex:
    """A word is this times X^x Z^z."""
    return 1j ** ((word[0] & word[1]).bit_count() % 4)


def _product(factors: Sequence[Signed], coefficient: complex) -> Signed:
    """The coefficient times the factors, which must be Hermitian."""
    terms = ((*word, sign * _phase(word)) for word, sign in factors)
    x, z, total = functools.reduce(times, terms, (0, 0, coefficient))
    return (x, z), (total / _phase((x, z))).real


def read(circuit: Lowered) -> tuple[Run, Run, Frame]:
    """The one-qubit gates that make a product state, the rest, and the frame of the readouts."""
    start, body, frame, joined = Run(), Run(), Frame(), 0
    for primitive in circuit.primitives:
        qubits = support(primitive)
        is_leading = qubits.bit_count() == 1 and not qubits & joined
        if is_leading and not isinstance(primitive, Repeat):
            _add(start, primitive, Frame())
            continue
        joined |= qubits
        if changes := _as_clifford(primitive, circuit.slots):
            frame.apply(changes)
        else:
            _add(body, primitive, frame)
    return start, body, frame


def _add(run: Run, primitive: Primitive | Channel, frame: Frame) -> None:
    def in_frame(turn: Turn) -> Turn:
        word, sign = frame.image(turn.word)
        return Turn(word, turn.slot, sign * turn.scale)

    if isinstance(primitive, Channel):
        if (errors := pauli_errors(primitive)) is None:
            raise UnfitError(primitive)
        placed = ((_placed(word, primitive.targets), chance) for word, chance in errors.items())
        run.add_channel(tuple((frame.image(word)[0], chance) for word, chance in placed))
    elif isinstance(primitive, Repeat):
        turns = [in_frame(turn) for gate in primitive.body for turn in _turns(gate)]
        run.repeat(turns, primitive.steps, primitive.stride)
    else:
        for turn in _turns(primitive):
            run.add(in_frame(turn))


def _turns(gate: Primitive) -> Iterator[Turn]:
    if isinstance(gate, Rotation):
        yield Turn((gate.x, gate.z), gate.slot, -1.0 if gate.negate else 1.0)
    elif isinstance(gate, Fused):
        turns = [turn for factor in gate.factors for turn in _turns(factor)]
        projector = Control(gate.controls, gate.control_values).projector()
        for (x, z), slot, scale in turns:
            yield from (Turn((x, z | mask), slot, weight * scale) for mask, weight in projector)
    elif isinstance(gate, Matrix) and (found := _constant(gate)) is not None:
        targets, data = found
        if (terms := _rotations(data, len(targets))) is None:
            raise UnfitError(gate)
        yield from (Turn(_placed(word, targets), CONSTANT, angle) for word, angle in terms)
    else:
        raise UnfitError(gate)


def _as_clifford(primitive: Primitive | Channel, slots: Slots) -> list[tuple[Word, Signed]] | None:
    """What the gate makes of each letter, if it is a Clifford gate."""
    if isinstance(primitive, Matrix) and (found := _constant(primitive)) is not None:
        targets, data = found
        images = _images(data, len(targets)) or ()
        return [(_placed(a, targets), (_placed(b, targets), sign)) for a, (b, sign) in images]
    if not isinstance(primitive, Rotation) or slots.varies(primitive.slot):
        return None
    quarters = slots.form(primitive.slot).get((0, 0), 0.0) / (math.pi / 4)
    if abs(quarters - round(quarters)) > _ROUNDING:
        return None
    own, count = (primitive.x, primitive.z), round(-quarters if primitive.negate else quarters) % 4

    def image(letter: Word) -> Signed:
        if count % 2 == 0:
            return letter, 1.0 - count
        return _product([(own, 1.0), (letter, 1.0)], 1j * (2 - count))

    return [(letter, image(letter)) for letter in letters(primitive.z, primitive.x)]


def _placed(word: Word, targets: Sequence[int]) -> Word:
    return paulis.spread(word[0], targets), paulis.spread(word[1], targets)


def _constant(gate: Matrix) -> tuple[tuple[int, ...], bytes] | None:
    """The qubits and the whole matrix, controls included, if that is small."""
    targets = (*bits(gate.controls), *gate.targets)
    if len(targets) > _WIDEST_MATRIX:
        return None
    matrix, first = (
        np.eye(1 << len(targets), dtype=complex),
        paulis.gather(gate.control_values, targets),
    )
    block = slice(first, first + len(gate.matrix))
    matrix[block, block] = gate.matrix
    return targets, matrix.tobytes()


@functools.lru_cache(maxsize=1024)
def _images(data: bytes, n: int) -> list[tuple[Word, Signed]] | None:
    matrix, targets = np.frombuffer(data, complex).reshape(1 << n, -1), [*bits(2**n - 1)][::-1]
    images = []
    for letter in letters(2**n - 1, 2**n - 1):
        terms = paulis.expansion(matrix.conj().T @ paulis.matrix(letter, targets) @ matrix)
        if len(terms) != 1 or abs(abs(terms[0][1]) - 1) > _ROUNDING:
            return None
        images.append((letter, (terms[0][0], math.copysign(1.0, terms[0][1]))))
    return images


@functools.lru_cache(maxsize=1024)
def _rotations(data: bytes, n: int) -> list[Signed] | None:
    """The matrix as rotations with their angles: three for one qubit, or else commuting ones."""
    matrix = np.frombuffer(data, complex).reshape(1 << n, -1)
    if n == 1:
        angles = cirq.deconstruct_single_qubit_matrix_into_angles(matrix)
        return [
            (word, angle / 2) for word, angle in zip([(0, 1), (1, 1), (0, 1)], angles, strict=True)
        ]
    terms = [term for term in paulis.expansion(1j * scipy.linalg.logm(matrix)) if any(term[0])]
    return terms if paulis.commute([word for word, _ in terms]) else None
