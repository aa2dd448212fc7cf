"""A circuit as arrays that compiled code reads, and the way from and to Cirq."""

import functools
import json
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv.jit import jit

from . import tree
from .formats import from_tree
from .gate_kinds import ARITIES, CODES, FIELD_COUNTS, KINDS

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

_ON_QUBITS = cirq.GateOperation, cirq.SingleQubitPauliStringGateOperation
_CHANNELS = {
    cirq.AmplitudeDampingChannel,
    cirq.BitFlipChannel,
    cirq.DepolarizingChannel,
    cirq.PhaseDampingChannel,
    cirq.PhaseFlipChannel,
}
_REALS = float, int, np.floating, np.integer
_NO_EXPRESSIONS = (-1,) * ANGLES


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
        places = _places(qubits)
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
        return _from_moments(moments, tags)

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


def table_of(circuit: cirq.AbstractCircuit, data: tuple[cirq.Qid, ...] | None) -> Table:
    """The circuit with its state on the qubits `data`, or by default on all of its own."""
    qubits, count, only_qubits = _register(circuit.all_qubits(), data)
    writer = _RowWriter(_places(qubits))
    rest: list[list[cirq.Operation]] = []
    for place, moment in enumerate(circuit.moments):
        rest.append(
            [one for one in moment.operations if not (only_qubits and writer.add(one, place))]
        )
    tags = getattr(circuit, "tags", ())
    is_sparse = len(rest) > len(writer.rows) // COLUMNS + FREE_MOMENTS
    texts = ((0, rest_text(rest, tags)),) if tags or is_sparse or any(rest) else ()
    rows = np.array(writer.rows, np.int32).reshape(-1, COLUMNS)
    numbers = np.array(writer.numbers, float).reshape(-1, ANGLES)
    expressions = tuple(map(short_text, writer.expressions))
    return Table(qubits, count, len(rest), rows, numbers, expressions, texts)


def rest_text(moments: Sequence[Sequence[cirq.Operation]], tags: Sequence[object] = ()) -> bytes:
    """The text of a circuit with these moments."""
    # Samples tend to share their noise. Other gates may be equal though their phases are not.
    if not tags and all(type(one.gate) in _CHANNELS for moment in moments for one in moment):
        return _noise_text(tuple(map(tuple, moments)))
    return _circuit_text(moments, tags)


def _circuit_text(
    moments: Sequence[Sequence[cirq.Operation]], tags: Sequence[object] = ()
) -> bytes:
    return to_text(_from_moments(moments, tags))


_noise_text = functools.lru_cache(maxsize=64)(_circuit_text)


def _from_moments(
    moments: Sequence[Sequence[cirq.Operation]], tags: Sequence[object]
) -> cirq.Circuit:
    circuit: Any = cirq.Circuit.from_moments(*(cirq.Moment.from_ops(*one) for one in moments))
    return circuit.with_tags(*tags) if tags else circuit


class _RowWriter:
    def __init__(self, places: dict[cirq.Qid, int]) -> None:
        self._places = places
        self.rows: list[int] = []
        self.numbers: list[float] = []
        self.expressions: dict[sympy.Expr, int] = {}

    def add(self, operation: Any, moment: int) -> bool:
        """Whether the operation fits in a row."""
        control, value = -1, 0
        if type(operation) is cirq.ControlledOperation and len(operation.controls) == 1:
            choices = [*operation.control_values.expand()]
            if type(operation.control_values) is not cirq.ProductOfSums or len(choices) > 1:
                return False
            control, value = self._places[operation.controls[0]], int(choices[0][0])
            operation = operation.sub_operation
        if type(operation) not in _ON_QUBITS:
            return False
        gate, qubits = operation.gate, operation.qubits
        layout = _LAYOUTS.get((type(gate), getattr(gate, "_global_shift", 0.0)))
        if layout is None or len(qubits) != layout.arity:
            return False
        angles, named = layout.angles(gate), _NO_EXPRESSIONS
        for angle in angles:
            if not isinstance(angle, _REALS) or not abs(angle) < LARGEST:
                if (found := self._split(angles)) is None:
                    return False
                angles, named = found
                break
        self.rows += layout.code, moment, *map(self._places.__getitem__, qubits)
        self.rows += *layout.no_qubits, control, value, *named
        self.numbers += *angles, *layout.no_angles
        return True

    def _split(self, angles: Sequence[Any]) -> tuple[Sequence[float], Any] | None:
        """The numbers, and the places of the expressions."""
        numbers, named = [*angles], [*_NO_EXPRESSIONS]
        for k, angle in enumerate(angles):
            if isinstance(angle, sympy.Expr):
                numbers[k], expression = _number_and_expression(angle)
                named[k] = self.expressions.setdefault(expression, len(self.expressions))
            elif not isinstance(angle, _REALS) or not abs(angle) < LARGEST:
                return None
        return numbers, named


def _number_and_expression(angle: sympy.Expr) -> tuple[float, sympy.Expr]:
    """So that all multiples of a symbol share one expression."""
    if angle.is_Mul and len(angle.args) == 2:
        factor, symbol = angle.args
        is_double = factor.is_Float and factor._prec == 53
        if is_double and symbol.is_Symbol and 0 < abs(float(factor)) < LARGEST and factor != 1.0:
            return float(factor), symbol
    return 1.0, angle


class _Layout(NamedTuple):
    """How a kind's gates are written."""

    code: int
    arity: int
    angles: Callable[[cirq.Gate], Sequence[Any]]
    no_qubits: tuple[int, ...]
    no_angles: tuple[float, ...]


def _layouts() -> dict[tuple[type, float], _Layout]:
    layouts = {}
    for (gate, shift), code in CODES.items():
        _, arity, fields, *_ = KINDS[code]
        if fields == ("rads",):  # These have no public attribute for it, and a shift of their own.
            fields, shift = ("_rads",), -0.5
        padding = (-1,) * (ANGLES - arity), (0.0,) * (ANGLES - len(fields))
        layouts[gate, shift] = _Layout(code, arity, _getter(fields), *padding)
    return layouts


def _getter(names: Sequence[str]) -> Callable[[cirq.Gate], Sequence[Any]]:
    if len(names) > 1:
        return operator.attrgetter(*names)
    return (lambda gate: (getattr(gate, names[0]),)) if names else (lambda gate: ())


_LAYOUTS = _layouts()


@functools.lru_cache(maxsize=256)
def _register(
    used: frozenset[cirq.Qid], data: tuple[cirq.Qid, ...] | None
) -> tuple[tuple[cirq.Qid, ...], int, bool]:
    """The qubits in a table's order, how many hold data, and whether none is a qudit."""
    data = tuple(sorted(used)) if data is None else data
    qubits = (*data, *sorted(used.difference(data)))
    return qubits, len(data), all(qubit.dimension == 2 for qubit in qubits)


@functools.lru_cache(maxsize=256)
def _places(qubits: tuple[cirq.Qid, ...]) -> dict[cirq.Qid, int]:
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
