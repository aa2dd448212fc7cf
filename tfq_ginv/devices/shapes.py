"""Many circuits as a few shapes: the same pairs of wires in the same order, with other matrices."""

import collections
import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.compilation.decomposition import Decomposer, exact_unitary, is_small
from tfq_ginv.compilation.operations import parameter_names, resolve_parameters
from tfq_ginv.compilation.rotations import Rotations, Target
from tfq_ginv.devices.blocks import IDENTITY, Block, compact, merged
from tfq_ginv.devices.processor import Processor
from tfq_ginv.gates import CompositeGate, PauliEvolution

_END = cirq.global_phase_operation(1).with_tags("The parts of one gate end here.")


class Shape(NamedTuple):
    """Circuits that differ only in their matrices.

    Attributes:
        blocks: Blocks on two wires, and then one on each wire.
        measurements: On `cirq.LineQubit(wire)`.
        labels: One for each circuit.
        kin: Only shapes of the same kin are joined.
    """

    blocks: list[Block]
    measurements: tuple[cirq.Operation, ...]
    labels: tuple[Any, ...]
    kin: Hashable = None

    def split(self, marks: Sequence[np.ndarray]) -> list["Shape"]:
        """The circuits that agree in all `marks`, each [points] or [1]."""
        varying = [mark for mark in marks if np.ptp(mark.astype(int))]
        if not varying:
            return [self]
        kinds = np.unique(np.transpose(varying), axis=0, return_inverse=True)[1].ravel()
        return [self._at(np.flatnonzero(kinds == kind)) for kind in dict.fromkeys(kinds)]

    def _at(self, points: np.ndarray) -> "Shape":
        labels = tuple(self.labels[point] for point in points)
        return self._replace(blocks=[block.at(points) for block in self.blocks], labels=labels)


class Circuits(NamedTuple):
    """For each row, its preparation and then `circuit` at its values [rows, names].

    Rows that share a preparation should hold the same object.
    """

    preparations: Sequence[cirq.AbstractCircuit]
    circuit: cirq.AbstractCircuit
    measurements: Sequence[cirq.Operation]
    names: Sequence[str]
    values: np.ndarray
    labels: Sequence[Any]
    kin: Sequence[Hashable]


def shapes(circuits: Iterable[Circuits], processor: Processor, tolerance: float) -> list[Shape]:
    """All the circuits, in as few shapes as they have."""
    alike = collections.defaultdict(list)
    for shape in (shape for one in circuits for shape in _read(one, processor, tolerance)):
        wires = tuple(frozenset(block.wires) for block in shape.blocks)
        alike[wires, shape.measurements, shape.kin].append(shape)
    return [*map(_joined, alike.values())]


def _joined(parts: list[Shape]) -> Shape:
    if len(parts) == 1:
        return parts[0]
    blocks = []
    for column in zip(*(part.blocks for part in parts), strict=True):
        wires = column[0].wires
        matrices = (one.matrix if one.wires == wires else one.on(wires) for one in column)
        rows = [
            np.broadcast_to(matrix, (len(part.labels), *matrix.shape[1:]))
            for matrix, part in zip(matrices, parts, strict=True)
        ]
        blocks.append(Block(wires, compact(np.concatenate(rows))))
    labels = tuple(label for part in parts for label in part.labels)
    return parts[0]._replace(blocks=blocks, labels=labels)


def _stays(operation: cirq.Operation) -> bool:
    """Wide gates have cheaper decompositions than their Pauli rotations, so they stay whole."""
    if not cirq.is_parameterized(operation):
        return not isinstance(operation.untagged, cirq.CircuitOperation)
    is_open = isinstance(operation.gate, PauliEvolution | CompositeGate | None)
    return not is_small(operation) and not is_open


def _read(circuits: Circuits, processor: Processor, tolerance: float) -> Iterator[Shape]:
    """Rotations are evaluated for all rows at once, and wide gates for each distinct row."""
    operations, columns = [*circuits.circuit.all_operations()], {}
    if circuits.names:
        target = Target(keeps=_stays, composites=False)
        rotations = Rotations(circuits.circuit, circuits.names, target)
        operations = [*rotations.circuit.all_operations()]
        columns = dict(zip(rotations.names, rotations.exponents(circuits.values).T, strict=True))
    wide = [operation for operation in operations if not _is_simple(operation)]
    names = sorted(parameter_names(cirq.Circuit(wide)))
    alike = collections.defaultdict(list)
    for row, preparation in enumerate(circuits.preparations):
        values = tuple(columns[name][row] for name in names)
        alike[id(preparation), circuits.kin[row], values].append(row)
    simple = [_matrices(one, columns) if _is_simple(one) else None for one in operations]
    measured = [qubit for one in circuits.measurements for qubit in one.qubits]
    for (_, kin, values), rows in alike.items():
        preparation = circuits.preparations[rows[0]]
        qubits = preparation.all_qubits().union(circuits.circuit.all_qubits(), measured)
        wires = {qubit: wire for wire, qubit in enumerate(sorted(qubits))}
        point = dict(zip(names, values, strict=True))
        gates = [[*preparation.all_operations()], *([resolve_parameters(g, point)] for g in wide)]
        parts = iter(_decomposed(gates, wires, processor, tolerance))
        blocks = next(parts)
        for operation, matrices in zip(operations, simple, strict=True):
            if matrices is None:
                blocks += next(parts)
            elif own := tuple(wires[qubit] for qubit in operation.qubits):
                blocks.append(Block(own, matrices).at(np.array(rows)))
        lines: dict[cirq.Qid, cirq.Qid] = {
            qubit: cirq.LineQubit(wire) for qubit, wire in wires.items()
        }
        measurements = tuple(one.transform_qubits(lines) for one in circuits.measurements)
        labels = tuple(circuits.labels[row] for row in rows)
        yield Shape(_paired(blocks, len(wires)), measurements, labels, kin)


def _is_simple(operation: cirq.Operation) -> bool:
    """A small constant gate, or a power of a Pauli word."""
    is_evolution = isinstance(operation.gate, PauliEvolution) and cirq.is_parameterized(operation)
    return is_small(operation) and not is_evolution


def _matrices(operation: Any, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    if not cirq.is_parameterized(operation):
        return exact_unitary(operation)[None]
    word = _word(operation.gate.__class__)
    phases = np.exp(1j * np.pi * compact(columns[operation.gate.exponent.name]))[:, None, None]
    return ((1 + phases) * np.eye(len(word)) + (1 - phases) * word) / 2


@functools.cache
def _word(kind: type[cirq.Gate]) -> np.ndarray:
    return cirq.unitary(kind())


def _decomposed(
    groups: list[list[cirq.Operation]],
    wires: Mapping[cirq.Qid, int],
    processor: Processor,
    tolerance: float,
) -> list[list[Block]]:
    """Each group's blocks. They are refused as soon as their entangling layers pass the limit."""
    widest = 2 if tolerance else limits.COMPILED_MATRIX_QUBITS
    decomposer = Decomposer(is_small, widest_evolution=widest, tolerance=tolerance)
    found: list[list[Block]] = [[]]

    def blocks() -> Iterator[Block]:
        for gate in decomposer.decompose([gate for group in groups for gate in (*group, _END)]):
            if gate is _END:
                found.append([])
            elif own := tuple(wires[qubit] for qubit in gate.qubits):
                found[-1].append(Block(own, exact_unitary(gate)[None]))
                yield found[-1][-1]

    depths: collections.Counter = collections.Counter()
    for block in merged(blocks()):
        # A gate, and the layer of one-qubit gates before it.
        depth = max(depths[wire] for wire in block.wires) + 2 * (len(block.wires) - 1)
        if depth > processor.limits.moments:
            raise processor.too_deep(f"over {processor.limits.moments:,}")
        for wire in block.wires:
            depths[wire] = depth
    return found


def _paired(blocks: Iterable[Block], width: int) -> list[Block]:
    """Each one-qubit block goes into the next pair on its wire, so that it changes no shape."""
    waiting, pairs = dict[int, Block](), []
    for block in blocks:
        matrix = block.matrix
        for earlier in (waiting.pop(wire) for wire in block.wires if wire in waiting):
            matrix = matrix @ (earlier.on(block.wires) if len(block.wires) == 2 else earlier.matrix)
        if len(block.wires) == 2:
            pairs.append(Block(block.wires, matrix))
        else:
            waiting[block.wires[0]] = Block(block.wires, matrix)
    return pairs + [waiting.get(wire, Block((wire,), IDENTITY)) for wire in range(width)]
