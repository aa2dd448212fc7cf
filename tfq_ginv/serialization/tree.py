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

_JSON_SCALARS = frozenset({type(None), bool, int, str})
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_NUMERIC_KINDS = "biufc"
_GATES_ON_QUBITS = (cirq.GateOperation, cirq.SingleQubitPauliStringGateOperation)


def write(value: Any, depth: int = 0) -> Any:
    """The tree of a value."""
    kind: type = type(value)
    if kind in _JSON_SCALARS:
        return value
    if kind is float:
        return value if math.isfinite(value) else ["float", repr(value)]
    depth = _deeper(depth)
    if isinstance(value, sympy.Basic):
        name, literals, arguments = expressions.split(value)
        return ["sympy", name, literals, *(write(argument, depth) for argument in arguments)]
    if isinstance(value, cirq.AbstractCircuit):
        return _write_circuit(value, depth)
    if class_name := classes.stored_name(kind):
        fields = classes.fields(value)
        if kind is cirq.TaggedOperation:
            fields["tags"] = _storable_tags(value.tags)
        return ["object", class_name, {key: write(field, depth) for key, field in fields.items()}]
    if isinstance(value, cirq.Qid):
        return ["qid", *(write(part, depth) for part in stand_ins.qid_parts(value))]
    if isinstance(value, cirq.Gate):
        return write(stand_ins.for_gate(value), depth)
    if isinstance(value, cirq.Operation):
        return write(stand_ins.for_operation(value), depth)
    return _write_plain(value, depth)


def read(node: Any, depth: int = 0) -> Any:
    """The value of a tree."""
    if type(node) in _JSON_SCALARS or type(node) is float:
        return node
    depth = _deeper(depth)
    match node:
        case ["object", str(name), dict(fields)]:
            return classes.build(name, {key: read(field, depth) for key, field in fields.items()})
        case ["sympy", str(name), [*literals], *arguments]:
            return expressions.join(name, literals, [read(item, depth) for item in arguments])
        case [str(tag), *items] if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](read(item, depth) for item in items)
        case ["dict", *pairs]:
            return {read(key, depth): read(value, depth) for key, value in pairs}
        case ["complex", real, imaginary]:
            return complex(read(real, depth), read(imaginary, depth))
        case ["float", "nan" | "inf" | "-inf" as text]:
            return float(text)
        case ["array", str(dtype), [*shape], str(text)] if np.dtype(dtype).kind in _NUMERIC_KINDS:
            return np.frombuffer(base64.b64decode(text, validate=True), dtype).reshape(shape).copy()
        case ["qid", *parts]:
            return stand_ins.StoredQid(*(read(part, depth) for part in parts))
        case ["circuit", bool(frozen), tags, [*qubits], [*gates], [*moments]]:
            circuit = _read_moments(qubits, gates, moments, depth)
            restored: Any = circuit.freeze() if frozen else circuit
            labels = read(tags, depth)
            # Before Cirq 1.6 only frozen circuits have tags.
            return restored.with_tags(*labels) if labels and hasattr(restored, "tags") else restored
    raise ValueError(f"{node!r:.80} is not a known kind of entry")


def _deeper(depth: int) -> int:
    if depth >= limits.NESTING_DEPTH:
        raise limits.TooLargeError(
            f"The value is nested more than {limits.NESTING_DEPTH} levels deep."
        )
    return depth + 1


def _write_plain(value: Any, depth: int) -> Any:
    for tag, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            items = [write(item, depth) for item in value]
            return [tag, *(sorted(items, key=repr) if tag.endswith("set") else items)]
    if isinstance(value, Mapping):
        return ["dict", *([write(key, depth), write(item, depth)] for key, item in value.items())]
    if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC_KINDS:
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


def _read_moments(qubit_trees: list, gate_trees: list, moments: list, depth: int) -> cirq.Circuit:
    qubits = {index: read(qubit, depth) for index, qubit in enumerate(qubit_trees)}
    gates = {index: read(gate, depth) for index, gate in enumerate(gate_trees)}

    def operation(gate_index: int, *qubit_indices: int) -> cirq.Operation:
        gate, targets = gates[gate_index], [qubits[index] for index in qubit_indices]
        if isinstance(gate, cirq.Operation) and not targets:
            return gate
        if not isinstance(gate, cirq.Gate):
            raise ValueError(f"{gate!r:.80} is not a gate")
        if isinstance(gate, cirq.Pauli):
            return gate.on(*targets)
        return cirq.GateOperation(gate, targets)

    return cirq.Circuit.from_moments(
        *(cirq.Moment.from_ops(*(operation(*entry) for entry in moment)) for moment in moments)
    )
