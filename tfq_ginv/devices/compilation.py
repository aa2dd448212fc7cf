"""From any circuit to one that a device accepts."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.compilation.decomposition import Decomposer, exact_unitary, is_small
from tfq_ginv.compilation.operations import parameter_names, resolve_parameters
from tfq_ginv.devices.blocks import ATOL, Block, light_cone, merged
from tfq_ginv.devices.processor import Processor
from tfq_ginv.devices.routing import route


def compile_circuit(
    circuit: cirq.AbstractCircuit,
    processor: str | cirq.Device | Processor = "rainbow",
    *,
    tolerance: float = 0.0,
) -> cirq.Circuit:
    """The circuit on good, connected qubits of `processor`, in its native gates, and validated.

    The result has the same measurement keys, columns and distribution of bits. Gates that cannot
    change those bits are left out.

    Args:
        circuit: Unitary gates without symbols, and then measurements.
        processor: A `Processor`, or what makes one.
        tolerance: The error allowed, in the spectral norm, where an evolution under terms that do
            not commute becomes a Trotter product. With 0 it is compiled from its matrix.

    >>> a, b = cirq.LineQubit.range(2)
    >>> bell = cirq.Circuit(cirq.H(a), cirq.CNOT(a, b), cirq.measure(a, b, key="m"))
    >>> two_qubit_gates(compile_circuit(bell, "rainbow"))
    2
    """
    processor = Processor.of(processor)
    _check(circuit)
    wires = {qubit: wire for wire, qubit in enumerate(sorted(circuit.all_qubits()))}
    measurements: list[cirq.Operation] = []
    gates: list[cirq.Operation] = []
    for op in resolve_parameters(circuit, None).all_operations():
        (measurements if isinstance(op.gate, cirq.MeasurementGate) else gates).append(op)
    measured = frozenset(wires[qubit] for op in measurements for qubit in op.qubits)
    if not measured or not circuit.are_all_measurements_terminal():
        raise ValueError("A circuit for a device must measure, and only at its end.")
    widest = 2 if tolerance else limits.COMPILED_MATRIX_QUBITS
    parts = Decomposer(is_small, widest_evolution=widest, tolerance=tolerance).decompose(gates)
    blocks = _within_depth(_blocks(parts, wires), processor)
    routed = route(light_cone(blocks, measured), measured, processor)
    ends = {q: processor.qubits[routed.end[wire]] for q, wire in wires.items() if wire in measured}
    return _finished(routed.blocks, (op.transform_qubits(ends) for op in measurements), processor)


def two_qubit_gates(circuit: cirq.AbstractCircuit) -> int:
    """The number of gates on two qubits, measurements aside."""
    operations = circuit.all_operations()
    return sum(len(op.qubits) == 2 and not cirq.is_measurement(op) for op in operations)


def readout_circuit(
    qubits: Sequence[cirq.Qid], bit: int, processor: Processor, key: str
) -> cirq.Circuit:
    """Prepares `bit` on each of a processor's `qubits`, and measures them."""
    flips = [Block((processor.qubits.index(q),), cirq.unitary(cirq.X)) for q in qubits if bit]
    return _finished(flips, [cirq.measure(*qubits, key=key)], processor)


def _finished(
    blocks: list[Block], measurements: Iterable[cirq.Operation], processor: Processor
) -> cirq.Circuit:
    circuit = _in_layers(blocks, processor)
    if processor.gateset is not None:
        circuit = cirq.optimize_for_target_gateset(circuit, gateset=processor.gateset)
    circuit.append(cirq.Moment(measurements))
    processor.validate(circuit)
    return circuit


def _check(circuit: cirq.AbstractCircuit) -> None:
    if not isinstance(circuit, cirq.AbstractCircuit):
        raise TypeError(f"`circuit` must be a cirq.Circuit, not {type(circuit).__name__}.")
    if names := parameter_names(circuit):
        raise ValueError(f"The circuit has the symbols {sorted(names)}: resolve them first.")
    if qudits := sorted(qubit for qubit in circuit.all_qubits() if qubit.dimension != 2):
        raise ValueError(f"A device has only qubits, but the circuit acts on {qudits}.")


def _blocks(gates: Iterable[cirq.Operation], wires: dict[cirq.Qid, int]) -> Iterator[Block]:
    for gate in gates:
        if gate.qubits:
            yield Block(tuple(wires[qubit] for qubit in gate.qubits), exact_unitary(gate))


def _within_depth(blocks: Iterable[Block], processor: Processor) -> list[Block]:
    """The blocks. They are refused as soon as their entangling layers alone pass the limit."""
    blocks, kept = itertools.tee(blocks)
    depths: collections.Counter = collections.Counter()
    for block in merged(blocks):
        # A gate, and the layer of one-qubit gates before it.
        depth = max(depths[wire] for wire in block.wires) + 2 * (len(block.wires) - 1)
        if depth > processor.limits.moments:
            raise processor.too_deep(f"over {processor.limits.moments:,}")
        for wire in block.wires:
            depths[wire] = depth
    return list(kept)


def _in_layers(blocks: list[Block], processor: Processor) -> cirq.Circuit:
    """Moments of one-qubit gates that alternate with moments of the two-qubit gate."""
    qubits, gate = processor.qubits, processor.entangler.gate
    _refuse_depth(blocks, processor)
    layers: list[tuple[list[list[cirq.Operation]], list[cirq.Operation]]] = []
    free: collections.Counter = collections.Counter()
    pending: dict[int, np.ndarray] = {}

    def flush(wires: Iterable[int]) -> Iterator[list[cirq.Operation]]:
        for wire in wires:
            matrix = pending.pop(wire, None)
            if matrix is not None and abs(matrix - matrix[0, 0] * np.eye(2)).max() > ATOL:
                yield [turn.on(qubits[wire]) for turn in processor.rotations(matrix)]

    for wires, matrix in _native_blocks(blocks, processor):
        if len(wires) == 1:
            pending[wires[0]] = matrix @ pending.get(wires[0], np.eye(2))
            continue
        layer = max(free[wire] for wire in wires)
        if layer == len(layers):
            layers.append(([], []))
        layers[layer][0].extend(flush(wires))
        layers[layer][1].append(gate.on(*(qubits[wire] for wire in wires)))
        free[wires[0]] = free[wires[1]] = layer + 1
    layers.append((list(flush(list(pending))), []))
    moments = (ops for turns, pairs in layers for ops in (*zip(*turns, strict=True), pairs))
    return cirq.Circuit(cirq.Moment(ops) for ops in moments if ops)


def _refuse_depth(blocks: list[Block], processor: Processor) -> None:
    """Counting gates is far quicker than making them."""
    coupling = [block for block in blocks if len(block.wires) == 2]
    depths: collections.Counter = collections.Counter()
    for ((a, b), _), count in zip(coupling, processor.entangler.count(coupling), strict=True):
        depths[a] = depths[b] = max(depths[a], depths[b]) + 2 * count
    if (depth := max(depths.values(), default=0)) > processor.limits.moments:
        raise processor.too_deep(f"about {depth:,}")


def _native_blocks(blocks: list[Block], processor: Processor) -> Iterator[Block]:
    for block in blocks:
        if len(block.wires) == 1:
            yield block
        elif processor.accepts(
            processor.entangler.gate(*(processor.qubits[w] for w in block.wires))
        ):
            yield from processor.entangler.synthesize(block)
        else:
            # A coupler may work in one direction only.
            turned = block.wires[::-1]
            yield from processor.entangler.synthesize(Block(turned, block.on(turned)))
