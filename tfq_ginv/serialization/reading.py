"""The values of JSON trees, which may come from anyone."""

import base64
import math
from itertools import starmap
from typing import Any

import cirq
import numpy as np
import sympy

from tfq_ginv import limits

from . import classes, expressions, stand_ins
from .tree import COLLECTIONS, JSON_SCALARS, NUMERIC_KINDS, deeper


class Reader:
    """Reads one tree, and counts its operations, since a few bytes can repeat them endlessly."""

    def __init__(self) -> None:
        self._operations = 0
        # Numbers of repetitions that hold symbols, which an enclosing operation may resolve.
        self._open_repeats: list[sympy.Expr] = []

    def read(self, node: Any, depth: int = 0) -> Any:
        if type(node) in JSON_SCALARS or type(node) is float:
            return node
        depth = deeper(depth)
        match node:
            case ["object", str(name), dict(fields)]:
                return self._object(name, fields, depth)
            case ["sympy", str(name), [*literals], *arguments]:
                return expressions.join(name, literals, self._each(arguments, depth))
            case [str(tag), *items] if tag in COLLECTIONS:
                return COLLECTIONS[tag](self._each(items, depth))
            case ["dict", *pairs]:
                return {self.read(key, depth): self.read(value, depth) for key, value in pairs}
            case ["complex", real, imaginary]:
                return complex(self.read(real, depth), self.read(imaginary, depth))
            case ["float", "nan" | "inf" | "-inf" as text]:
                return float(text)
            case ["array", str(dtype), [*shape], str(text)]:
                return _array(dtype, shape, text)
            case ["qid", *parts]:
                return stand_ins.StoredQid(*self._each(parts, depth))
            case ["class", str(package), str(name)]:
                return classes.gate_class(package, name)
            case ["circuit", bool(frozen), tags, [*qubits], [*gates], [*moments]]:
                circuit = self._circuit(qubits, gates, moments, depth)
                restored: Any = circuit.freeze() if frozen else circuit
                labels = self.read(tags, depth)
                # Before Cirq 1.6 only frozen circuits have tags.
                is_tagged = labels and hasattr(restored, "tags")
                return restored.with_tags(*labels) if is_tagged else restored
        raise ValueError(f"{node!r:.80} is not a known kind of entry")

    def _each(self, nodes: list, depth: int) -> list:
        return [self.read(node, depth) for node in nodes]

    def _count(self, operations: float) -> None:
        limits.require_at_most(
            math.ceil(operations), limits.STORED_OPERATIONS, "operations with their repetitions"
        )
        self._operations = math.ceil(operations)

    def _object(self, name: str, fields: dict[str, Any], depth: int) -> Any:
        before, first_open = self._operations, len(self._open_repeats)
        arguments = {key: self.read(field, depth) for key, field in fields.items()}
        if name in ("cirq.CircuitOperation", "cirq.ParallelGate"):
            own = arguments.get("repetitions", arguments.get("num_copies"))
            repeats = [own] if isinstance(own, int | float | sympy.Expr) else []
            repeats += self._open_repeats[first_open:]
            if isinstance(resolver := arguments.get("param_resolver"), cirq.ParamResolver):
                repeats = [resolver.value_of(one, recursive=False) for one in repeats]
            self._open_repeats[first_open:] = filter(cirq.is_parameterized, repeats)
            known = [abs(one) for one in repeats if _is_number(one)]
            inside = max(self._operations - before, 1)
            self._count(before + inside * math.prod(max(float(one), 1) for one in known))
        return classes.build(name, arguments)

    def _circuit(
        self, qubit_nodes: list, gate_nodes: list, moments: list, depth: int
    ) -> cirq.Circuit:
        qubits = dict(enumerate(self._each(qubit_nodes, depth)))
        if not all(isinstance(qubit, cirq.Qid) for qubit in qubits.values()):
            raise ValueError("the qubits of a circuit must be Cirq's")
        before, gates, sizes = self._operations, {}, {}
        for index, node in enumerate(gate_nodes):
            self._operations = before
            gates[index] = self.read(node, depth)
            sizes[index] = max(self._operations - before, 1)
        self._count(before + sum(sizes[entry[0]] for moment in moments for entry in moment))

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
            *(cirq.Moment.from_ops(*starmap(operation, moment)) for moment in moments)
        )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) or (isinstance(value, sympy.Expr) and value.is_number)


def _array(dtype: str, shape: list, text: str) -> np.ndarray:
    if np.dtype(dtype).kind not in NUMERIC_KINDS:
        raise ValueError(f"an array must hold numbers, not {dtype:.20}")
    array = np.frombuffer(base64.b64decode(text, validate=True), dtype).reshape(shape).copy()
    # An empty array takes no bytes, however many rows it has.
    if not array.size:
        limits.require_at_most(math.prod(filter(None, array.shape)), limits.STORED_SIZE, "rows")
    return array
