"""The elements of circuit tensors.

An element of format 2 is a head, the numbers and rows of a `Table`, and three lines of JSON texts
that tabs part: its qubits, its expressions and its rest. A frame puts circuits round any element.
Elements of format 1, which are JSON, and those of TensorFlow Quantum are read too.
"""

import functools
import json
import struct
from collections.abc import Iterable

import cirq
import numpy as np

from tfq_ginv import limits

from . import tables, tabulation, tfq_format
from .formats import JSON_PREFIX, decode
from .tables import ANGLES, COLUMNS, Table

TENSOR_VERSION = 2

_MAGIC = b"\x89tfq_ginv\n"
_TABLE, _FRAME = b"T", b"F"
_START = struct.Struct("<10sBc")  # _MAGIC, the version, and what follows
_TABLE_SIZES = struct.Struct("<3I")  # gates, moments, data qubits
_FRAME_SIZES = struct.Struct("<2I")  # bytes of the elements before and after the framed one
_NUMBERS, _ROWS = np.dtype("<f8"), np.dtype("<i4")


def circuit_to_bytes(
    circuit: cirq.AbstractCircuit, data_qubits: Iterable[cirq.Qid] | None = None
) -> bytes:
    """One element of a circuit tensor.

    Args:
        circuit: Prepares a state from |0...0>.
        data_qubits: The qubits that hold the state, idle ones included; all others are ancillas.
            By default, the circuit's qubits in sorted order.
    """
    if not isinstance(circuit, cirq.AbstractCircuit):
        raise TypeError(f"circuit must be a cirq.Circuit, got {type(circuit).__name__}.")
    table = tabulation.table_of(circuit, None if data_qubits is None else _distinct(data_qubits))
    texts = map(tables.short_text, table.qubits), table.expressions, dict(table.rest).values()
    parts = (
        _START.pack(_MAGIC, TENSOR_VERSION, _TABLE),
        _TABLE_SIZES.pack(len(table.rows), table.depth, table.data),
        table.numbers.astype(_NUMBERS, copy=False).tobytes(),
        table.rows.astype(_ROWS, copy=False).tobytes(),
        b"\n".join(map(b"\t".join, texts)),  # NumPy would strip zeros from the end.
    )
    return b"".join(parts)


def circuit_from_bytes(data: bytes) -> tuple[cirq.Circuit, tuple[cirq.Qid, ...]]:
    """The circuit and the data qubits of one element of a circuit tensor, ours or TFQ's."""
    table = table_from_bytes(data)
    return table.circuit(), table.qubits[: table.data]


def frame(before: cirq.AbstractCircuit, after: cirq.AbstractCircuit) -> bytes:
    """What to put in front of an element, so that its circuit stands between these two."""
    first, last = circuit_to_bytes(before), circuit_to_bytes(after)
    start = _START.pack(_MAGIC, TENSOR_VERSION, _FRAME)
    return start + _FRAME_SIZES.pack(len(first), len(last)) + first + last


def table_from_bytes(data: bytes) -> Table:
    """Any element as a table that is safe for compiled code."""
    if not isinstance(data, bytes):
        raise ValueError(f"Expected the bytes of a circuit, got {data!r:.40}.")
    frames: list[tuple[Table, Table]] = []
    while (form := _form(data)) == _FRAME:
        limits.require_at_most(len(frames) + 1, limits.NESTING_DEPTH, "frames round a circuit")
        (first, last), start = _sizes(_FRAME_SIZES, data)
        middle, end = start + first, start + first + last
        frames.append((_read_table(data[start:middle]), _read_table(data[middle:end])))
        data = data[end:]
    if form:
        table = _read_table(data)
    elif data.startswith(JSON_PREFIX):
        table = tabulation.table_of(*_read_json(data))
    else:
        table = tfq_format.read_table(data)
    for before, after in reversed(frames):
        table = before.then(table) if before.depth else table
        table = table.then(after) if after.depth else table
    return table


def _form(data: bytes) -> bytes | None:
    """What an element of format 2 is, or None for any other."""
    if not data.startswith(_MAGIC) or len(data) < _START.size:
        return None
    _, version, form = _START.unpack_from(data)
    if version > TENSOR_VERSION:
        raise ValueError(
            f"The circuit has format version {version}, but this tfq_ginv reads versions up to "
            f"{TENSOR_VERSION}. Upgrade tfq_ginv."
        )
    _require(version == TENSOR_VERSION and form in (_TABLE, _FRAME), "its head is unknown")
    return form


def _sizes(layout: struct.Struct, data: bytes) -> tuple[tuple[int, ...], int]:
    """The sizes in a head, and where it ends."""
    end = _START.size + layout.size
    _require(len(data) >= end, "it ends early")
    return layout.unpack_from(data, _START.size), end


def _read_table(data: bytes) -> Table:
    _require(_form(data) == _TABLE, "a frame holds no circuit")
    (gates, depth, count), start = _sizes(_TABLE_SIZES, data)
    limits.require_at_most(gates, limits.STORED_OPERATIONS, "gates of a circuit")
    middle = start + gates * ANGLES * _NUMBERS.itemsize
    end = middle + gates * COLUMNS * _ROWS.itemsize
    lines = data[end:].split(b"\n")
    _require(len(lines) == 3, "it ends early, or has too many parts")
    qubits, has_qudits = _read_qubits(lines[0])
    expressions = tuple(lines[1].split(b"\t")) if lines[1] else ()
    # The copies are aligned and writable, as Numba's compiled signatures are.
    numbers = np.ndarray((gates, ANGLES), _NUMBERS, data, start).astype(float)
    rows = np.ndarray((gates, COLUMNS), _ROWS, data, middle).astype(np.int32)
    rest = ((0, lines[2]),) if lines[2] else ()
    table = Table(qubits, count, depth, rows, numbers, expressions, rest)
    _require(count <= len(qubits) and not (gates and has_qudits), "its qubits do not fit it")
    _require(table.is_valid(), "a gate is unknown, out of place or not finite")
    if rest:
        other = tables.rest_from_text(lines[2])
        _require(len(other) == depth and other.all_qubits() <= set(qubits), "a gate is outside it")
    else:
        _require(depth <= gates + tables.FREE_MOMENTS, "its depth is wrong")
    return table


@functools.lru_cache(maxsize=256)
def _read_qubits(line: bytes) -> tuple[tuple[cirq.Qid, ...], bool]:
    """The qubits, and whether any is a qudit."""
    qubits = tuple(map(tables.qubit_from_text, line.split(b"\t"))) if line else ()
    _require(len(set(qubits)) == len(qubits), "a qubit is listed twice")
    return qubits, any(qubit.dimension != 2 for qubit in qubits)


def _read_json(data: bytes) -> tuple[cirq.Circuit, tuple[cirq.Qid, ...] | None]:
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The circuit's bytes are damaged: {error}") from error
    match decode(parsed):
        case [cirq.Circuit() as circuit, None]:
            return circuit, None
        case [cirq.Circuit() as circuit, tuple() as qubits]:
            return circuit, _distinct(qubits)
    raise ValueError("The bytes hold something other than a circuit and its data qubits.")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(f"The circuit's bytes are damaged: {otherwise}.")


def _distinct(data_qubits: Iterable[cirq.Qid]) -> tuple[cirq.Qid, ...]:
    qubits = tuple(data_qubits)
    if not all(isinstance(qubit, cirq.Qid) for qubit in qubits) or len(set(qubits)) < len(qubits):
        raise ValueError(f"data_qubits must be distinct Cirq qubits, got {qubits}.")
    return qubits
