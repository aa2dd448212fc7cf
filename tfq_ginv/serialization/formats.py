"""The versioned envelope, as JSON-ready data and as an element of a circuit tensor."""

import json
from collections.abc import Iterable
from typing import Any

import cirq

from . import tree
from .reading import Reader

FORMAT_VERSION = 1

_FORMAT_NAME = "tfq_ginv"
_BYTES_PREFIX = f'{{"format":"{_FORMAT_NAME}"'.encode()


def encode(value: object) -> dict[str, Any]:
    """JSON-ready data from which `decode` builds an equal value.

    It takes circuits, operations, gates, qubits, Pauli sums, sympy expressions, numbers, numeric
    arrays, this package's objects, and lists, tuples, sets and dicts of them. A gate of an unknown
    class comes back as its decomposition, matrix or Kraus operators, with its global phase.

    >>> import sympy
    >>> circuit = cirq.Circuit(cirq.ry(sympy.acos(sympy.Symbol("x"))).on(cirq.q("a")))
    >>> decode(json.loads(json.dumps(encode(circuit)))) == circuit
    True
    """
    return {"format": _FORMAT_NAME, "version": FORMAT_VERSION, "data": tree.write(value)}


def decode(data: object) -> Any:
    """The value that `encode` stored. Damaged, too deep or too new data raises a ValueError."""
    if not isinstance(data, dict) or data.get("format") != _FORMAT_NAME or "data" not in data:
        raise ValueError("This data was not written by tfq_ginv.serialization.encode.")
    version = data.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"The data has no valid format version: got {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The data has format version {version}, but this tfq_ginv reads versions up to "
            f"{FORMAT_VERSION}. Upgrade tfq_ginv."
        )
    try:
        return Reader().read(data["data"])
    # Cirq's and sympy's constructors report bad arguments with many kinds of exception.
    except Exception as error:
        raise ValueError(f"Cannot decode the data: {error} ({type(error).__name__})") from error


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
    qubits = None if data_qubits is None else _distinct_qubits(data_qubits)
    data = encode([circuit.unfreeze(copy=False), qubits])
    return json.dumps(data, separators=(",", ":")).encode()


def circuit_from_bytes(data: bytes) -> tuple[cirq.Circuit, tuple[cirq.Qid, ...]]:
    """The circuit and the data qubits of an element that `circuit_to_bytes` wrote."""
    if not is_circuit_bytes(data):
        raise ValueError(
            f"Expected a circuit from tfq_ginv.datasets.to_tensor, got {data[:40]!r}. "
            "tfq_ginv.backends.tfq.loading.read_circuit reads TensorFlow Quantum's tensors."
        )
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The circuit's bytes are damaged: {error}") from error
    match decode(parsed):
        case [cirq.Circuit() as circuit, None]:
            return circuit, tuple(sorted(circuit.all_qubits()))
        case [cirq.Circuit() as circuit, tuple() as qubits]:
            return circuit, _distinct_qubits(qubits)
    raise ValueError("The bytes hold something other than a circuit and its data qubits.")


def is_circuit_bytes(data: bytes) -> bool:
    """Whether an element of a circuit tensor has our form, rather than TensorFlow Quantum's."""
    return isinstance(data, bytes) and data.startswith(_BYTES_PREFIX)


def _distinct_qubits(data_qubits: Iterable[cirq.Qid]) -> tuple[cirq.Qid, ...]:
    qubits = tuple(data_qubits)
    if not all(isinstance(qubit, cirq.Qid) for qubit in qubits) or len(set(qubits)) < len(qubits):
        raise ValueError(f"data_qubits must be distinct Cirq qubits, got {qubits}.")
    return qubits
