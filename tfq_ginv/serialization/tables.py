"""A circuit as arrays that compiled code reads, and the way back to Cirq."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv.jit import jit

from . import tree
from .formats import from_tree
from .gate_kinds import ARITIES, FIELD_COUNTS, KINDS

ANGLES = 3
"""The most angles, and the most qubits besides a control, that a row has."""

FREE_MOMENTS = 100
"""Further empty ones are listed in the rest, so that a few bytes cannot stand for millions."""

LARGEST = 1e30
"""A row's numbers are smaller, so that no multiple of one overflows."""

# Columns of `Table.rows`. A qubit or an expression that is absent is -1.
KIND, MOMENT, QUBIT, CONTROL, CONTROL_VALUE, EXPRESSION = 0, 1, 2, 5, 6, 7
COLUMNS = EXPRESSION + ANGLES
QUBIT_COLUMNS = slice(QUBIT, CONTROL + 1)


class Table(NamedTuple):
    """A circuit with a row for each gate of `KINDS`. Whatever is not an array stays JSON text.

    Attributes:
        qubits: First those that hold the data, and then the ancillas.
        data: How many hold the data.
        depth: The number of moments.
        rows: int32 [gates, COLUMNS], in the order of their moments.
        numbers: [gates, ANGLES]. An angle is its number, times its expression if it has one.
        expressions: Those that the rows name.
        rest: Circuits with all other operations, each with the moment at which it starts.
    """

    qubits: tuple[cirq.Qid, ...]
    data: int
    depth: int
    rows: np.ndarray
    numbers: np.ndarray
    expressions: tuple[bytes, ...] = ()
    rest: tuple[tuple[int, bytes], ...] = ()

    @property
    def ancillas(self) -> tuple[cirq.Qid, ...]:
        return self.qubits[self.data :]

    def on(self, data: Sequence[cirq.Qid], ancillas: Sequence[cirq.Qid]) -> "Table":
        """The same circuit in a register that holds all of its qubits."""
        qubits = (*data, *ancillas)
        if qubits == self.qubits:
            return self._replace(qubits=qubits, data=len(data))
        places = places_of(qubits)
        moved = np.array([*map(places.__getitem__, self.qubits), -1], np.int32)
        rows = self.rows.copy()
        rows[:, QUBIT_COLUMNS] = moved[rows[:, QUBIT_COLUMNS]]
        return self._replace(qubits=qubits, data=len(data), rows=rows)

    def then(self, later: "Table") -> "Table":
        """This circuit and then `later`. Their ancillas stay ancillas."""
        ancillas = dict.fromkeys(self.ancillas + later.ancillas)
        data = [one for one in dict.fromkeys(self.qubits + later.qubits) if one not in ancillas]
        first, second = self.on(data, [*ancillas]), later.on(data, [*ancillas])
        rows = np.concatenate([first.rows, second.rows])
        rows[len(first.rows) :, MOMENT] += self.depth
        if self.expressions:
            named = rows[len(first.rows) :, EXPRESSION:]
            named[named >= 0] += len(self.expressions)
        return first._replace(
            depth=self.depth + later.depth,
            rows=rows,
            numbers=np.concatenate([self.numbers, later.numbers]),
            expressions=self.expressions + later.expressions,
            rest=self.rest + tuple((self.depth + start, text) for start, text in later.rest),
        )

    def circuit(self) -> cirq.Circuit:
        moments: list[list[cirq.Operation]] = [[] for _ in range(self.depth)]
        expressions = [*map(expression_from_text, self.expressions)]
        for row, angles in zip(self.rows.tolist(), self.numbers.tolist(), strict=True):
            for k, place in enumerate(row[EXPRESSION:] if expressions else ()):
                if place >= 0:
                    factor = angles[k]
                    angles[k] = expressions[place] if factor == 1 else factor * expressions[place]
            kind = KINDS[row[KIND]]
            qubits = [self.qubits[place] for place in row[QUBIT : QUBIT + kind.arity]]
            operation = kind.build(angles).on(*qubits)
            if row[CONTROL] >= 0:
                control, value = self.qubits[row[CONTROL]], row[CONTROL_VALUE]
                operation = cirq.ControlledOperation([control], operation, [value])
            moments[row[MOMENT]].append(operation)
        tags: list[object] = []
        for start, text in self.rest:
            rest = rest_from_text(text)
            tags += getattr(rest, "tags", ())
            for place, moment in enumerate(rest, start):
                moments[place] += moment.operations
        return from_moments(moments, tags)

    def is_valid(self) -> bool:
        """Whether every index is in range, every number finite, and no qubit twice in a moment."""
        sizes = len(self.qubits), self.depth, len(self.expressions)
        return bool(_is_valid(self.rows, self.numbers, *sizes, ARITIES, FIELD_COUNTS))


@jit
def _is_valid(
    rows: np.ndarray,
    numbers: np.ndarray,
    qubits: int,
    depth: int,
    expressions: int,
    arities: np.ndarray,
    field_counts: np.ndarray,
) -> bool:
    last_used, moment = np.empty(qubits, np.int64), 0
    for qubit in range(qubits):
        last_used[qubit] = -1
    for gate in range(len(rows)):
        row = rows[gate]
        if not (0 <= row[KIND] < len(arities) and moment <= row[MOMENT] < depth):
            return False
        moment = row[MOMENT]
        for column in range(QUBIT, CONTROL + 1):
            qubit = row[column]
            if column < QUBIT + arities[row[KIND]] or (column == CONTROL and qubit != -1):
                if not 0 <= qubit < qubits or last_used[qubit] == moment:
                    return False
                last_used[qubit] = moment
            elif qubit != -1:
                return False
        for k in range(ANGLES):
            known = expressions if k < field_counts[row[KIND]] else 0
            if not (-1 <= row[EXPRESSION + k] < known and abs(numbers[gate, k]) < LARGEST):
                return False
        if not 0 <= row[CONTROL_VALUE] <= 1:
            return False
    return True


def from_moments(
    moments: Sequence[Sequence[cirq.Operation]], tags: Sequence[object]
) -> cirq.Circuit:
    circuit: Any = cirq.Circuit.from_moments(*(cirq.Moment.from_ops(*one) for one in moments))
    # Before Cirq 1.6 only frozen circuits have tags.
    return circuit.with_tags(*tags) if tags and hasattr(circuit, "tags") else circuit


@functools.lru_cache(maxsize=256)
def places_of(qubits: tuple[cirq.Qid, ...]) -> dict[cirq.Qid, int]:
    return {qubit: place for place, qubit in enumerate(qubits)}


def to_text(value: object) -> bytes:
    """JSON without a tab or a line break."""
    return json.dumps(tree.write(value), separators=(",", ":")).encode()


short_text = functools.lru_cache(maxsize=1 << 14, typed=True)(to_text)
"""`to_text` for a qubit or an expression, which many circuits share."""


def _from_text(kind: type, what: str, text: bytes) -> Any:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The circuit's bytes are damaged: {error}") from error
    if not isinstance(value := from_tree(parsed), kind):
        raise ValueError(f"The circuit's bytes are damaged: {value!r:.80} is not {what}.")
    return value


def _reader(kind: type, what: str, remembered: int) -> Callable[[bytes], Any]:
    return functools.lru_cache(remembered)(functools.partial(_from_text, kind, what))


qubit_from_text = _reader(cirq.Qid, "a qubit", 1 << 14)
expression_from_text = _reader(sympy.Expr, "an angle", 1 << 14)
rest_from_text = _reader(cirq.Circuit, "a circuit", 128)
