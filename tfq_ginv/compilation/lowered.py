"""A whole circuit as primitives, and parts of it as circuits of their own."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence

import cirq

from tfq_ginv.compilation import channels
from tfq_ginv.compilation.expressions import Expressions, Form, combine
from tfq_ginv.compilation.lowering import Lowering
from tfq_ginv.compilation.operations import describe
from tfq_ginv.compilation.primitives import (
    Channel,
    Matrix,
    Primitive,
    Repeat,
    Rotation,
    mapped,
    rotations,
    support,
)
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.paulis import bits


@dataclasses.dataclass(frozen=True)
class Lowered:
    """Gates and channels in circuit order, not yet fused.

    Attributes:
        n: The number of qubits.
        phase: All the global phases, which `primitives` leaves out.
        slots: The angles.
        width: How many values a sample has; see `expressions.py`.
        per_sample: The columns of those that depend on features.
        origins: Each operation with its primitives, for messages. A part has none.
    """

    n: int
    primitives: Sequence[Primitive | Channel]
    phase: Rotation
    slots: Slots
    width: int
    per_sample: frozenset[int] = frozenset()
    origins: Sequence[tuple[cirq.Operation, Sequence[Primitive | Channel]]] = ()

    @functools.cached_property
    def gates(self) -> list[Primitive]:
        return [one for one in self.primitives if not isinstance(one, Channel)]

    @property
    def has_channels(self) -> bool:
        return len(self.gates) < len(self.primitives)

    @property
    def signature(self) -> Hashable:
        """Equal for circuits that do the same with the same values, but for a global phase."""

        def key(primitive: Primitive | Channel) -> tuple:
            if isinstance(primitive, Matrix | Channel):
                return primitive.targets, primitive[1].tobytes(), *primitive[2:]
            return primitive

        angles = tuple(array.tobytes() for array in self.slots.arrays())
        return self.n, tuple(map(key, self.primitives)), angles

    def varies(self, primitive: Primitive | Channel) -> bool:
        """Whether it may depend on a weight or a feature."""
        slots = (rotation.slot for rotation in rotations(primitive))
        return isinstance(primitive, Repeat) or any(map(self.slots.varies, slots))

    def named(self, primitive: Primitive | Channel) -> str:
        """The gate that `primitive` came from, as the subject of a sentence.

        A copy, or a rotation within another primitive, is traced by its Pauli word.
        """
        pairs = [(operation, one) for operation, parts in self.origins for one in parts]
        exact = (operation for operation, one in pairs if one is primitive)
        words = {rotation[:2] for rotation in rotations(primitive)}
        alike = (gate for gate, one in pairs if words & {turn[:2] for turn in rotations(one)})
        noun = "channel" if isinstance(primitive, Channel) else "gate"
        operation = next(itertools.chain(exact, alike), None)
        if operation is None:
            return f"A {noun}"
        # Cirq prints the angle w of a rotation as w/pi times π.
        return f"The {noun} {describe(operation).replace('/piπ', '')}"

    def only(self, primitives: Iterable[Primitive | Channel], qubits: int = 0) -> "Lowered":
        """Some of the primitives, with only their own angles and no global phase.

        With a mask of `qubits`, the register is only those.
        """
        return self._part(primitives, qubits or (1 << self.n) - 1, lambda form: form)

    def cut(
        self, primitives: Iterable[Primitive | Channel], qubits: int
    ) -> "tuple[Lowered, list[int]]":
        """`only`, with its values numbered afresh, and the columns that they had."""
        columns = {0: 0}

        def column(old: int) -> int:
            return columns.setdefault(old, len(columns))

        def renamed(form: Form) -> Form:
            return {(column(left), column(right)): scale for (left, right), scale in form.items()}

        part = self._part(primitives, qubits, renamed)
        # Cuts of one shape run as one batch, in which any value may differ from row to row.
        varying = frozenset(range(1, len(columns)))
        return dataclasses.replace(part, width=len(columns), per_sample=varying), list(columns)

    def _part(
        self,
        primitives: Iterable[Primitive | Channel],
        qubits: int,
        renamed: Callable[[Form], Form],
    ) -> "Lowered":
        places = {bit: 1 << place for place, bit in enumerate(bits(qubits))}

        @functools.cache
        def move(mask: int) -> int:
            return sum(places[bit] for bit in bits(mask))

        slots = Slots()

        def copied(rotation: Rotation) -> Rotation:
            return rotation._replace(slot=slots.copy(self.slots, rotation.slot, renamed))

        def own(primitive: Primitive | Channel) -> Primitive | Channel:
            if not isinstance(primitive, Repeat) or not primitive.body:
                return mapped(primitive, move, copied)
            shift = slots.copy_table(self.slots, next(rotations(primitive)).slot, renamed)
            return mapped(primitive, move, lambda one: one._replace(slot=one.slot + shift))

        moved = [*map(own, primitives)]
        phase = Rotation(0, 0, slots.add({}))
        return Lowered(len(places), moved, phase, slots, self.width, self.per_sample)


def lower(
    operations: Iterable[cirq.Operation], qubits: Sequence[cirq.Qid], expressions: Expressions
) -> Lowered:
    """The operations on the register `qubits`, whose first is the most significant."""
    lowering = Lowering(qubits, expressions)
    origins: list[tuple[cirq.Operation, Sequence[Primitive | Channel]]] = []
    for operation, is_channel in channels.gates_and_channels(operations):
        if is_channel:
            targets = tuple(lowering.masks[qubit] for qubit in operation.qubits)
            origins.append((operation, [Channel(targets, channels.superoperator(operation))]))
        else:
            origins.append((operation, [*lowering.lower([operation])]))
    primitives = [one for _, parts in origins for one in parts]
    phases = [one for one in primitives if isinstance(one, Rotation) and not support(one)]
    slots = lowering.slots
    phase = Rotation(0, 0, slots.add(combine(*((1.0, slots.form(one.slot)) for one in phases))))
    rest = [one for one in primitives if not isinstance(one, Rotation) or support(one)]
    if any(isinstance(one, Channel) for one in rest):
        rest = _merged(rest)
    return Lowered(len(qubits), rest, phase, slots, expressions.width, origins=origins)


def _merged(primitives: Iterable[Primitive | Channel]) -> list[Primitive | Channel]:
    """Multiplies out channels that follow each other on the same qubits, as on an idle one."""
    merged: list[Primitive | Channel] = []
    latest: dict[int, int] = {}
    for one in primitives:
        qubits = [*bits(support(one))]
        places = {latest.get(qubit) for qubit in qubits}
        if isinstance(one, Channel) and len(places) == 1 and (place := places.pop()) is not None:
            earlier = merged[place]
            if isinstance(earlier, Channel) and earlier.targets == one.targets:
                merged[place] = Channel(one.targets, one.superoperator @ earlier.superoperator)
                continue
        latest.update(dict.fromkeys(qubits, len(merged)))
        merged.append(one)
    return merged
