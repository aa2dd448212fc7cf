"""The versioned envelope of JSON-ready data."""

from typing import Any

from . import tree
from .reading import Reader

FORMAT_VERSION = 1

_FORMAT_NAME = "tfq_ginv"
JSON_PREFIX = f'{{"format":"{_FORMAT_NAME}"'.encode()


def encode(value: object) -> dict[str, Any]:
    """JSON-ready data from which `decode` builds an equal value.

    It takes circuits, operations, gates, qubits, Pauli sums, sympy expressions, numbers, numeric
    arrays, this package's objects, and lists, tuples, sets and dicts of them. A gate of an unknown
    class comes back as its decomposition, matrix or Kraus operators, with its global phase.

    >>> import json, cirq, sympy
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
    return from_tree(data["data"])


def from_tree(node: object) -> Any:
    """The value of a tree without its envelope."""
    try:
        return Reader().read(node)
    # Cirq's and sympy's constructors report bad arguments with many kinds of exception.
    except Exception as error:
        raise ValueError(f"Cannot decode the data: {error} ({type(error).__name__})") from error
