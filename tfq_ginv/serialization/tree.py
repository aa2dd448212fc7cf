"""Values as JSON trees: a JSON scalar stands for itself, and all else is [tag, *contents]."""

import base64
import contextlib
import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import cirq
import numpy as np
import sympy

from tfq_ginv import limits

from . import classes, expressions, stand_ins

JSON_SCALARS = frozenset({type(None), bool, int, str})
COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
NUMERIC_KINDS = "biufc"
_GATES_ON_QUBITS = (cirq.GateOperation, cirq.SingleQubitPauliStringGateOperation)


def write(value: Any, depth: int = 0) -> Any:
    """The tree of a value."""
    kind: type = type(value)
    if kind in JSON_SCALARS:
        return value
    if kind is float:
        return value if math.isfinite(value) else ["float", repr(value)]
    depth = deeper(depth)
    if isinstance(value, sympy.Basic):
        name, literals, arguments = expressions.split(value)
        return ["sympy", name, literals, *(write(argument, depth) for argument in arguments)]
    if isinstance(value, cirq.AbstractCircuit):
        return _write_circuit(value, depth)
    if class_name := classes.stored_name(kind):
        fields = classes.fields(value, class_name)
        if kind in (cirq.TaggedOperation, cirq.Moment) and "tags" in fields:
            fields["tags"] = _storable_tags(value.tags)
        return ["object", class_name, {key: write(field, depth) for key, field in fields.items()}]
    if isinstance(value, type):
        place = value.__module__.partition(".")[0], value.__name__
        classes.gate_class(*place)
        return ["class", *place]
    if isinstance(value, cirq.Qid):
        return ["qid", *(write(part, depth) for part in stand_ins.qid_parts(value))]
    if isinstance(value, cirq.Gate):
        return write(stand_ins.for_gate(value), depth)
    if isinstance(value, cirq.Operation):
        return write(stand_ins.for_operation(value), depth)
    return _write_plain(value, depth)


def deeper(depth: int) -> int:
    if depth >= limits.NESTING_DEPTH:
        raise limits.TooLargeError(
            f"The value is nested more than {limits.NESTING_DEPTH} levels deep."
        )
    return depth + 1


def _write_plain(value: object, depth: int) -> Any:
    for tag, collection in COLLECTIONS.items():
        if isinstance(value, collection):
            items = [write(item, depth) for item in value]
            return [tag, *(sorted(items, key=repr) if tag.endswith("set") else items)]
    if isinstance(value, Mapping):
        return ["dict", *([write(key, depth), write(item, depth)] for key, item in value.items())]
    if isinstance(value, np.ndarray) and value.dtype.kind in NUMERIC_KINDS:
        text = base64.b64encode(value.tobytes()).decode()
        return ["array", value.dtype.str, list(value.shape), text]
    if isinstance(value, np.generic):
        return write(value.item(), depth)
    if isinstance(value, complex):
        return ["complex", write(value.real, depth), write(value.imag, depth)]
    raise TypeError(
        f"Cannot store {value!r:.80} of type {type(value).__name__}. Give its class a "
        "_json_dict_ method and pass the class to tfq_ginv.serialization.register."
    )


def _storable_tags(tags: Iterable[Hashable]) -> list[Hashable]:
    """Tags do not change what a circuit does, so one of an unknown class is kept as its text."""
    storable: list[Hashable] = []
    for tag in tags:
        storable.append(str(tag))
        with contextlib.suppress(TypeError):
            write(tag)
            storable[-1] = tag
    return storable


def _write_circuit(circuit: cirq.AbstractCircuit, depth: int) -> list:
    """Tables of qubits and gates, and for each operation [gate index, *qubit indices].

    An operation that is more than a gate on qubits goes whole into the table of gates.
    """
    qubit_index = {qubit: index for index, qubit in enumerate(sorted(circuit.all_qubits()))}
    # Cirq's equality ignores some global phases, so gates are shared by identity or equal trees.
    index_by_identity: dict[int, int] = {}
    index_by_tree: dict[str, int] = {}
    gates: list[Any] = []

    def entry(operation: cirq.Operation) -> list[int]:
        plain = type(operation) in _GATES_ON_QUBITS
        gate, qubits = (operation.gate, operation.qubits) if plain else (operation, ())
        if id(gate) not in index_by_identity:
            written = write(gate, depth)
            index_by_identity[id(gate)] = index_by_tree.setdefault(repr(written), len(gates))
            if len(index_by_tree) > len(gates):
                gates.append(written)
        return [index_by_identity[id(gate)], *(qubit_index[qubit] for qubit in qubits)]

    moments = [[entry(operation) for operation in moment.operations] for moment in circuit]
    tags = write(_storable_tags(getattr(circuit, "tags", ())), depth)
    qubits = [write(qubit, depth) for qubit in qubit_index]
    return ["circuit", isinstance(circuit, cirq.FrozenCircuit), tags, qubits, gates, moments]
