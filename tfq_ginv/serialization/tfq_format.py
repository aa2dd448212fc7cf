"""Reads the circuit tensors of TensorFlow Quantum."""

import contextlib
import functools
import re
from typing import Any

import cirq
import numpy as np
import sympy

from . import tables, tabulation, tfq_parser
from .gate_kinds import KINDS
from .tables import ANGLES, COLUMNS, CONTROL, EXPRESSION, KIND, MOMENT, QUBIT, Table

_START = b"\n\x0e\n\x0ctfq_gate_set"
_QUBIT = re.compile(rb"(-?[0-9]{1,9})(?:_(-?[0-9]{1,9}))?")
NOT_INSTALLED = (
    "TensorFlow Quantum is not installed. Get it with `pip install 'tfq_ginv[tfq]'` or `pip "
    "install -r requirements.txt`; it needs Python 3.10-3.12 on Linux x86-64. The native backend "
    "and tfq_ginv.datasets.to_tensor work without it."
)


def read_table(data: bytes) -> Table:
    """One element of a `tfq.convert_to_tensor` result.

    TFQ itself is asked only for several controls on one gate, and for rare global shifts.
    """
    if not data.startswith(_START):
        raise _not_a_circuit(data, "it starts as neither does")
    with contextlib.suppress(tfq_parser.UnusualError, ValueError):
        depth, rows, numbers, names, symbols = tfq_parser.parse(data)
        qubits, expressions = _qubits(names), tuple(map(_symbol_text, symbols))
        table = Table(qubits, len(qubits), depth, rows, numbers, expressions)
        if (is_noise := rows[:, KIND] >= len(KINDS)).any():
            text = _noise_text(qubits, depth, rows[is_noise].tobytes(), numbers[is_noise].tobytes())
            table = table._replace(
                rows=rows[~is_noise], numbers=numbers[~is_noise], rest=((0, text),)
            )
        if table.is_valid():
            return table.on(_sorted(frozenset(qubits)), ())
    return tabulation.table_of(*read_circuit(data))


@functools.lru_cache(maxsize=64)
def _noise_text(qubits: tuple[cirq.Qid, ...], depth: int, rows: bytes, numbers: bytes) -> bytes:
    """The channels of a table as its rest. Samples tend to share theirs."""
    moments: list[list[cirq.Operation]] = [[] for _ in range(depth)]
    places = np.frombuffer(rows, np.int32).reshape(-1, COLUMNS).tolist()
    for row, own in zip(places, np.frombuffer(numbers).reshape(-1, ANGLES).tolist(), strict=True):
        make, count = tfq_parser.CHANNELS[row[KIND]]
        if row[QUBIT] < 0 or max(row[QUBIT + 1 : CONTROL + 1] + row[EXPRESSION:]) >= 0:
            raise tfq_parser.UnusualError
        moments[row[MOMENT]].append(make(*own[:count]).on(qubits[row[QUBIT]]))
    return tabulation.rest_text(moments)


_sorted = functools.lru_cache(maxsize=256)(sorted)


def _qubits(names: list[bytes]) -> tuple[cirq.Qid, ...]:
    qubits = tuple(map(_qubit, names))
    if len(set(qubits)) < len(qubits):
        raise tfq_parser.UnusualError
    return qubits


@functools.lru_cache(maxsize=4096)
def _qubit(name: bytes) -> cirq.Qid:
    if (match := _QUBIT.fullmatch(name)) is None:
        raise tfq_parser.UnusualError
    row, column = match.groups()
    return cirq.LineQubit(int(row)) if column is None else cirq.GridQubit(int(row), int(column))


@functools.lru_cache(maxsize=4096)
def _symbol_text(name: bytes) -> bytes:
    return tables.to_text(sympy.Symbol(name.decode()))


def _not_a_circuit(data: bytes, reason: object) -> ValueError:
    return ValueError(
        "Expected a circuit from tfq_ginv.datasets.to_tensor or tfq.convert_to_tensor, got "
        f"{data[:40]!r}: {reason}"
    )


def read_circuit(data: bytes) -> tuple[cirq.Circuit, tuple[cirq.Qid, ...]]:
    """An element's circuit and its sorted qubits, as TFQ reads them.

    TFQ keeps no idle qubit unless it carries `cirq.I`, and rounds angles to 6 decimals.
    """
    try:
        from google.protobuf.message import DecodeError
        from tensorflow_quantum.core.proto import program_pb2
        from tensorflow_quantum.core.serialize import serializer
    except ImportError as error:
        raise ImportError(
            "This circuit of TFQ's has several controls or a rare global shift on a gate, or is "
            f"damaged, so only TFQ can read it. {NOT_INSTALLED}"
        ) from error
    try:
        program = program_pb2.Program.FromString(data)
        _refuse_text(program)
        circuit = serializer.deserialize_circuit(program)
    except (DecodeError, ValueError) as error:
        raise _not_a_circuit(data, error) from error
    return circuit, tuple(sorted(circuit.all_qubits()))


def _refuse_text(program: Any) -> None:
    """TFQ hands an argument to the gate whatever its type. Only controls are written as text."""
    operations = (one for moment in program.circuit.moments for one in moment.operations)
    for operation in operations:
        for name, argument in operation.args.items():
            is_text = argument.arg_value.WhichOneof("arg_value") == "string_value"
            if argument.HasField("func") or (is_text and not name.startswith("control_")):
                raise ValueError(f"the {name} of a gate must be a number or a symbol")
