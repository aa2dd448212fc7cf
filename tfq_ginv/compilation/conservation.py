"""Which number of ones, or which parity of it, a circuit is certain to end with.

The circuit is read from its end. Gates gather into a patch until their product conserves the
number, whatever the angles. So it does not matter how a conserving gate is written. What is left at
the front must prepare, on a few qubits at a time, a state with a definite number.

"Whatever the angles" is tested at one random choice of the symbols. An entry of the product is an
analytic function of them, so one that vanishes there vanishes everywhere.
"""

import bisect
import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import cirq
import numpy as np

from tfq_ginv import paulis
from tfq_ginv.compilation.angles import Angles
from tfq_ginv.compilation.expressions import Expressions
from tfq_ginv.compilation.lowered import Lowered, lower
from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.compilation.patches import ROUNDING, Factor, Patch, parts_of
from tfq_ginv.compilation.primitives import (
    Channel,
    Evolution,
    Primitive,
    Repeat,
    Rotation,
    moved,
    rotations,
    support,
)
from tfq_ginv.paulis import bits

WIDEST_PATCH = 6
_LONGEST_PATCH = 256  # factors; a double excitation in CNOTs and rotations has half as many
_LONGEST_SEARCH = 200  # patches

Angle = Callable[[int], float]


class Conserved(NamedTuple):
    """What every shot of all qubits has, for all values of the symbols. None is "not certain".

    Attributes:
        ones: The number of ones.
        parity: That number modulo 2.
    """

    ones: int | None
    parity: int | None


def conserved(
    circuit: cirq.AbstractCircuit,
    qubits: Sequence[cirq.Qid] | None = None,
    *,
    ones: int | None = None,
) -> Conserved:
    """What the final state of `circuit` is certain to have, in the basis of Z.

    Args:
        circuit: Gates, with or without symbols. A channel counts as conserving nothing.
        qubits: The register. By default the circuit's qubits.
        ones: If the circuit starts from data and not from |0...0>, the number of ones in them.

    >>> a, b = cirq.LineQubit.range(2)
    >>> conserved(cirq.Circuit(cirq.X(a), cirq.ISWAP(a, b) ** 0.3))
    Conserved(ones=1, parity=1)
    >>> conserved(cirq.Circuit(cirq.X(a), cirq.XX(a, b) ** 0.3), ones=2)
    Conserved(ones=None, parity=1)
    """
    register = sorted(circuit.all_qubits()) if qubits is None else qubits
    expressions = Expressions(sorted(parameter_names(circuit)))
    lowered = lower(circuit.all_operations(), register, expressions)

    def final(parity: bool) -> int | None:
        try:
            total = (ones or 0) + conserving(lowered, parity=parity, from_zero=ones is None).gain
        except NotConservedError:
            return None
        return total % 2 if parity else total

    number = final(parity=False)
    return Conserved(number, final(parity=True) if number is None else number % 2)


class NotConservedError(Exception):
    """The circuit does not conserve, or not in a way that is recognised.

    Attributes:
        culprit: The last primitive that no others around it were found to make up for.
        unread: How many primitives had not been reached.
        prepares: Whether it is only the start that has no definite number.
    """

    def __init__(self, culprit: Primitive | Channel, unread: int, prepares: bool = False) -> None:
        super().__init__()
        self.culprit, self.unread, self.prepares = culprit, unread, prepares


class Step(NamedTuple):
    """A piece of a circuit that adds `gain` to the number of ones, or to its parity.

    A patch that `prepares` does so only from |0...0>, which is what it meets.
    """

    piece: "Patch | Rotation | Evolution | Loop"
    gain: int = 0
    prepares: bool = False


class Loop(NamedTuple):
    """A `Repeat`, with the steps of its body."""

    repeat: Repeat
    body: list[Step]
    angle: Angle  # What the patches of the body were multiplied out with.


class Conserving(NamedTuple):
    """A circuit as steps, in order. `angle` is what its patches were multiplied out with."""

    steps: list[Step]
    angle: Angle

    @property
    def gain(self) -> int:
        return sum(step.gain for step in self.steps)


def conserving(
    circuit: Lowered, *, parity: bool, from_zero: bool, searches: bool = True
) -> Conserving:
    """The circuit in steps that conserve the number, or its parity. Raises `NotConservedError`.

    A `cirq.Circuit` moves each gate to the earliest moment, away from those that it was written
    with. If it `searches` for them, a circuit that conserves nothing takes milliseconds longer.
    """
    reader = _Reader(circuit, parity, searches)
    steps, left = reader.read(circuit.primitives, reader.angle)
    preparations = []
    for piece, place in left:
        may_prepare = from_zero and isinstance(piece, Patch)
        if not may_prepare or (gain := reader.gain(piece.matrix[:, :1])) is None:  # type: ignore[union-attr]
            raise NotConservedError(circuit.primitives[place], len(left), prepares=may_prepare)
        preparations.append(Step(piece, gain, prepares=True))
    return Conserving(preparations + steps, reader.angle)


class _Open(NamedTuple):
    """A piece that does not conserve yet, and the place of its last primitive."""

    piece: Patch | Evolution
    place: int


class _Unread:
    """The primitives from the last to the first, without those that were `taken` out of turn."""

    def __init__(self, primitives: Sequence[Primitive | Channel]) -> None:
        self._primitives, self._place = primitives, len(primitives)
        self.taken: set[int] = set()

    def __iter__(self) -> Iterator[tuple[int, Primitive | Channel]]:
        for place in reversed(range(len(self._primitives))):
            if place not in self.taken:
                self._place = place
                yield place, self._primitives[place]

    def last_within(self, qubits: int, without: frozenset[int]) -> list[tuple[int, Factor]]:
        """The factors on only these qubits that no other unread primitive has to follow."""
        lasts = collections.Counter(self._last_on(qubit, without) for qubit in bits(qubits))
        ones = ((k, self._primitives[k], count) for k, count in lasts.items() if k is not None)
        return [
            (place, one)
            for place, one, count in ones
            if isinstance(one, Factor) and support(one).bit_count() == count
        ]

    def _last_on(self, qubit: int, without: frozenset[int]) -> int | None:
        places = self._places[qubit]
        earlier = (places[k] for k in reversed(range(bisect.bisect_left(places, self._place))))
        return next((k for k in earlier if k not in without and k not in self.taken), None)

    @functools.cached_property
    def _places(self) -> dict[int, list[int]]:
        places = collections.defaultdict(list)
        for place, one in enumerate(self._primitives):
            for qubit in bits(support(one)):
                places[qubit].append(place)
        return places


class _Reader:
    def __init__(self, circuit: Lowered, parity: bool, searches: bool) -> None:
        self._slots, self._parity, self._searches = circuit.slots, parity, searches
        self._rng = np.random.default_rng(0)
        self._values = np.r_[1.0, self._rng.uniform(0.5, 1.5, circuit.width - 1)]

    def angle(self, slot: int) -> float:
        terms, values = self._slots.form(slot).items(), self._values
        return sum(scale * values[left] * values[right] for (left, right), scale in terms)

    def gain(self, matrix: np.ndarray) -> int | None:
        """What every entry adds to the ones of its column, if all add the same."""
        return _gain((abs(matrix) > ROUNDING).tobytes(), len(matrix), self._parity)

    def read(
        self, primitives: Sequence[Primitive | Channel], angle: Angle
    ) -> tuple[list[Step], list[_Open]]:
        """The steps, and before them what stayed open, the latest first."""
        steps: list[Step] = []
        waiting: dict[int, _Open] = {}  # By qubit.
        unread = _Unread(primitives)
        for place, one in unread:
            touched = {each.place: each for each in map(waiting.get, bits(support(one))) if each}
            later, last = [each.piece for each in touched.values()], max([place, *touched])
            if isinstance(one, Rotation) and self._keeps(one) and _commutes(one, later):
                steps.append(Step(one))
            elif isinstance(one, Repeat) and not later and (loop := self._loop(one)):
                steps.append(Step(loop))
            elif (piece := _joined(one, later, angle)) is None:
                raise NotConservedError(primitives[last], place)
            elif (step := self._closed(piece, later, unread, angle)) is None:
                waiting.update(dict.fromkeys(_qubits(piece), _Open(piece, last)))
            else:
                steps.append(step)
                for qubit in _qubits(piece) if later else ():
                    waiting.pop(qubit, None)
        left = {each.place: each for each in waiting.values()}
        return steps[::-1], [left[place] for place in sorted(left, reverse=True)]

    def _keeps(self, rotation: Rotation) -> bool:
        return rotation.x.bit_count() % 2 == 0 if self._parity else not rotation.x

    def _closed(
        self,
        piece: Patch | Evolution,
        later: list[Patch | Evolution],
        unread: _Unread,
        angle: Angle,
    ) -> Step | None:
        """The step of a piece that has just grown out of `later`, if it conserves."""
        if isinstance(piece, Evolution):
            keeps = all(map(self._keeps, piece.terms))
            terms = (((x, z), (-1) ** negate * angle(slot)) for x, z, slot, negate in piece.terms)
            keeps = keeps or (not self._parity and commutes_with_number(terms))
            return Step(piece) if keeps else None
        if (gain := self.gain(piece.matrix)) is not None:
            return Step(piece, gain)
        is_wider = all(piece.parts != each[1] for each in later)
        if self._searches and is_wider and len(piece.parts) > 1:
            return self._completed(piece, unread, angle)
        return None

    def _completed(self, patch: Patch, unread: _Unread, angle: Angle) -> Step | None:
        """Takes the fewest unread gates on the patch's own qubits with which it conserves."""
        found = {frozenset[int](): patch}
        queue = collections.deque(found)
        while queue and len(found) < _LONGEST_SEARCH:
            taken = queue.popleft()
            for place, factor in unread.last_within(patch.qubits, taken):
                more = taken | {place}
                if more in found or (longer := _patch(factor, [found[taken]], angle)) is None:
                    continue
                if (gain := self.gain(longer.matrix)) is not None:
                    unread.taken |= more
                    return Step(longer, gain)
                found[more] = longer
                queue.append(more)
        return None

    def _loop(self, repeat: Repeat) -> Loop | None:
        """What holds for a random mixture of the steps' angles holds for each step's."""
        if self._parity and not all(map(self._keeps, rotations(repeat))):
            return None
        weights = self._rng.normal(size=repeat.steps)
        shifts = repeat.stride * np.arange(repeat.steps)
        mixed = functools.cache(lambda slot: weights @ self._all_angles[slot + shifts])
        try:
            body, left = self.read(repeat.body, mixed)
        except NotConservedError:
            return None
        return None if left else Loop(repeat, body, mixed)

    @functools.cached_property
    def _all_angles(self) -> np.ndarray:
        return Angles(self._slots.arrays()).of(self._values[None])[0]


def _qubits(piece: Patch | Evolution) -> Iterator[int]:
    return bits(piece.qubits if isinstance(piece, Patch) else support(piece))


def _commutes(rotation: Rotation, pieces: list[Patch | Evolution]) -> bool:
    factors = (factor for piece in pieces for factor in piece[0])
    return all(isinstance(f, Rotation) and not paulis.anticommute(rotation, f) for f in factors)


def _joined(
    first: Primitive | Channel, later: list[Patch | Evolution], angle: Angle
) -> Patch | Evolution | None:
    """One piece of `first` and the open ones that it touches, if there can be one."""
    patches = [piece for piece in later if isinstance(piece, Patch)]
    if isinstance(first, Evolution) and not patches:
        # A Hamiltonian is lowered in commuting parts, such as two that share XX + YY on a chain.
        terms = [term for piece in later for term in rotations(piece)]  # type: ignore[arg-type]
        if paulis.WordSet(t[:2] for t in terms).clashes(t[:2] for t in first.terms):
            return None
        ratios_vary = any(piece[1] for piece in (first, *later))
        return Evolution((*first.terms, *terms), ratios_vary)
    if isinstance(first, Factor) and len(patches) == len(later):
        return _patch(first, patches, angle)
    return None


def _patch(first: Factor, later: list[Patch], angle: Angle) -> Patch | None:
    if moved(first).bit_count() > WIDEST_PATCH:
        return None
    parts = parts_of([first], (part for patch in later for part in patch.parts))
    if len(parts) > WIDEST_PATCH or sum(len(patch.factors) for patch in later) >= _LONGEST_PATCH:
        return None
    if len(later) == 1 and later[0].parts == parts:
        return Patch.of([first], angle, parts).then(later[0])
    return Patch.of([first, *itertools.chain(*(patch.factors for patch in later))], angle, parts)


@functools.lru_cache(maxsize=512)
def _gain(pattern: bytes, rows: int, parity: bool) -> int | None:
    after, before = np.bitwise_count(np.frombuffer(pattern, bool).reshape(rows, -1).nonzero())
    changes = after.astype(int) - before
    gains = np.unique(changes % 2 if parity else changes)
    return int(gains[0]) if len(gains) == 1 else None


def commutes_with_number(terms: Iterable[tuple[paulis.Word, float]]) -> bool:
    """Whether a sum of words does. The commutator with Z turns X into Y, and Y into -X."""
    commutator: dict[paulis.Word, list[float]] = collections.defaultdict(list)
    for (x, z), weight in terms:
        for qubit in bits(x):
            commutator[x, z ^ qubit].append(-weight if z & qubit else weight)
    return all(abs(sum(parts)) <= ROUNDING * max(map(abs, parts)) for parts in commutator.values())
