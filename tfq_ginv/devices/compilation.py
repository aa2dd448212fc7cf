"""From any circuits to ones that a device accepts. Circuits of one shape are compiled once."""

from collections.abc import Iterator, Sequence
from typing import Any

import cirq
import numpy as np

from tfq_ginv.compilation.operations import parameter_names, resolve_parameters
from tfq_ginv.devices.blocks import IDENTITY, Block, light_cone
from tfq_ginv.devices.processor import Processor, ProcessorLike
from tfq_ginv.devices.routing import route
from tfq_ginv.devices.schedules import Layer, Schedule, in_layers
from tfq_ginv.devices.shapes import Circuits, Shape, shapes
from tfq_ginv.devices.sweeps import Sweep
from tfq_ginv.progress import pulse

_MOST_PARTS = 4


def compile_circuit(
    circuit: cirq.AbstractCircuit,
    processor: ProcessorLike = "rainbow",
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
    >>> tg.devices.two_qubit_gates(compile_circuit(bell, "rainbow"))
    2
    """
    processor = Processor.of(processor)
    _check(circuit)
    measurements: list[cirq.Operation] = []
    gates: list[cirq.Operation] = []
    for op in resolve_parameters(circuit, None).all_operations():
        (measurements if isinstance(op.gate, cirq.MeasurementGate) else gates).append(op)
    if not measurements or not circuit.are_all_measurements_terminal():
        raise ValueError("A circuit for a device must measure, and only at its end.")
    whole = cirq.Circuit.from_moments(*gates)
    given = Circuits([whole], cirq.Circuit(), measurements, (), np.empty((1, 0)), [0], [None])
    (shape,) = shapes([given], processor, tolerance)
    (schedule,) = schedules(shape, processor)
    return schedule.sweeps()[0].circuit


def schedules(shape: Shape, processor: Processor) -> Iterator[Schedule]:
    """The circuits of a shape, placed, routed and in native gates.

    Those of a `kin` stay together. Otherwise circuits that need fewer two-qubit gates than the rest
    go apart, unless that would flood a queue with small sweeps.
    """
    pulse()
    measured = [qubit.x for one in shape.measurements for qubit in one.qubits]  # type: ignore[attr-defined]
    blocks = light_cone(shape.blocks, measured)
    couples = [block.entangles() if len(block.wires) == 2 else np.ones(1, bool) for block in blocks]
    parts = shape.split(couples) if shape.kin is None else [shape]
    if len(parts) == 1:
        routed = route(_without_products(blocks, couples, measured), frozenset(measured), processor)
        counts = processor.entangler.counts([one for one in routed.blocks if len(one.wires) == 2])
        parts = shape.split(counts) if shape.kin is None else [shape]
        parts = parts if len(parts) <= _MOST_PARTS else [shape]
    if len(parts) > 1:
        yield from (schedule for part in parts for schedule in schedules(part, processor))
        return
    ends: dict[cirq.Qid, cirq.Qid] = {
        cirq.LineQubit(wire): processor.qubit(place) for wire, place in routed.end.items()
    }
    measurements = [one.transform_qubits(ends) for one in shape.measurements]
    layers = in_layers(routed.blocks, routed.end.values(), processor)
    yield Schedule(layers, measurements, shape.labels, processor)


def _without_products(
    blocks: list[Block], couples: list[np.ndarray], measured: list[int]
) -> list[Block]:
    """A gate that entangles at no point, such as that of an absent edge, needs no coupler."""
    parts = (
        [one] if own.any() else one.factors() for one, own in zip(blocks, couples, strict=True)
    )
    return light_cone([block for part in parts for block in part], measured)


def readout_sweeps(
    qubits: Sequence[cirq.Qid], labels: tuple[Any, Any], processor: Processor, key: str
) -> list[Sweep]:
    """Two circuits that prepare 0 and 1 on each of a processor's `qubits`, and measure them."""
    flips = np.concatenate([IDENTITY, cirq.unitary(cirq.X)[None]])
    layer = Layer({processor.place(qubit): flips for qubit in qubits}, [])
    return Schedule([layer], [cirq.measure(*qubits, key=key)], labels, processor).sweeps()


def _check(circuit: cirq.AbstractCircuit) -> None:
    if not isinstance(circuit, cirq.AbstractCircuit):
        raise TypeError(f"`circuit` must be a cirq.Circuit, not {type(circuit).__name__}.")
    if names := parameter_names(circuit):
        raise ValueError(f"The circuit has the symbols {sorted(names)}: resolve them first.")
    if qudits := sorted(qubit for qubit in circuit.all_qubits() if qubit.dimension != 2):
        raise ValueError(f"A device has only qubits, but the circuit acts on {qudits}.")
