"""From a Cirq circuit to its table."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import sympy

from .gate_kinds import CODES, KINDS
from .tables import (
    ANGLES,
    COLUMNS,
    FREE_MOMENTS,
    LARGEST,
    Table,
    from_moments,
    places_of,
    short_text,
    to_text,
)

_ON_QUBITS = cirq.GateOperation, cirq.SingleQubitPauliStringGateOperation
_CHANNELS = {
    cirq.AmplitudeDampingChannel,
    cirq.BitFlipChannel,
    cirq.DepolarizingChannel,
    cirq.PhaseDampingChannel,
    cirq.PhaseFlipChannel,
}
_REALS: Any = float, int, np.floating, np.integer
_NO_EXPRESSIONS = (-1,) * ANGLES


def table_of(circuit: cirq.AbstractCircuit, data: tuple[cirq.Qid, ...] | None) -> Table:
    """The circuit with its state on the qubits `data`, or by default on all of its own."""
    qubits, count, only_qubits = _register(circuit.all_qubits(), data)
    writer = _RowWriter(places_of(qubits))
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
    return to_text(from_moments(moments, tags))


_noise_text = functools.lru_cache(maxsize=64)(_circuit_text)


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
