"""From a circuit and a noise model to gates and channels, and those cut into stages."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np

from tfq_ginv import limits

_LAST_KEY = "tfq_ginv readout"


class Channel(NamedTuple):
    """rho -> sum_k K rho K^dagger, as the matrix sum_k K x conj(K) on rho flattened by rows."""

    qubits: tuple[cirq.Qid, ...]
    superoperator: np.ndarray


Step = cirq.Operation | Channel


def holds_channels(circuit: cirq.AbstractCircuit) -> bool:
    return any(isinstance(step, Channel) for step in _steps(circuit.all_operations()))


def noisy_operations(
    circuit: cirq.AbstractCircuit,
    noise: Any,
    qubits: Sequence[cirq.Qid],
    measured: Sequence[cirq.Qid] = (),
) -> list[cirq.Operation]:
    """The gates and channels up to a last moment that measures `measured`, if there are any."""
    model = cirq.NoiseModel.from_noise_model_like(noise)
    moments = list(circuit)
    if measured:
        moments.append(cirq.Moment(cirq.measure(*measured, key=_LAST_KEY)))
    if isinstance(model, cirq.devices.NoiseModelFromNoiseProperties) and moments:
        _check_for_device(circuit, qubits, model._noise_properties)
        # Such a model gives noise only to the qubits that some operation names.
        idle = sorted(set(qubits).difference(*(moment.qubits for moment in moments)))
        moments[0] = moments[0].with_operations(cirq.I.on_each(idle))
    noisy = cirq.flatten_to_ops(model.noisy_moments(moments, sorted(qubits)))
    operations = list(_before_measurement(noisy))
    if strays := sorted({qubit for one in operations for qubit in one.qubits}.difference(qubits)):
        raise ValueError(f"The noise model acts on {strays}, which `qubits` does not hold.")
    return operations


def as_steps(operations: Iterable[cirq.Operation]) -> list[Step]:
    return _merged(_steps(operations))


def stages(
    steps: Iterable[Step], side: Callable[[Step], int | None]
) -> list[tuple[list[Step], list[Step]]]:
    """As few pairs of lists as hold `steps` in a valid order, each on its `side`: 0, 1 or any."""
    reached: dict[cirq.Qid, int] = {}
    pairs: list[tuple[list[Step], list[Step]]] = [([], [])]
    for step in steps:
        level, wanted = max((reached.get(qubit, 0) for qubit in step.qubits), default=0), side(step)
        level += wanted is not None and level % 2 != wanted
        reached.update(dict.fromkeys(step.qubits, level))
        if level // 2 == len(pairs):
            pairs.append(([], []))
        pairs[level // 2][level % 2].append(step)
    return pairs


def _before_measurement(operations: Iterable[cirq.Operation]) -> Iterator[cirq.Operation]:
    done: set[cirq.Qid] = set()
    for operation in operations:
        if isinstance(operation.gate, cirq.MeasurementGate) and operation.gate.key == _LAST_KEY:
            done.update(operation.qubits)
        elif done.isdisjoint(operation.qubits):
            yield operation


def _steps(operations: Iterable[cirq.Operation]) -> Iterator[Step]:
    """What is neither a gate nor a channel is left as it is, for the lowering to refuse."""
    for operation in (one.untagged for one in operations):
        if isinstance(operation, cirq.CircuitOperation):
            yield from _steps(operation.mapped_circuit().all_operations())
        elif isinstance(operation.gate, cirq.RandomGateChannel) and cirq.is_parameterized(
            operation
        ):
            raise ValueError(f"A channel can have no symbols, but {operation} has.")
        elif (
            cirq.is_parameterized(operation)
            or cirq.has_unitary(operation)
            or isinstance(operation, cirq.PauliString)
            or isinstance(operation.gate, cirq.MeasurementGate | cirq.PauliMeasurementGate)
        ):
            yield operation
        elif cirq.has_kraus(operation, allow_decompose=False):
            yield _channel(operation)
        elif cirq.has_kraus(operation):
            yield from _steps(cirq.decompose_once(operation))
        else:
            yield operation


def _channel(operation: cirq.Operation) -> Channel:
    advice = "Give it a `_decompose_` into smaller ones."
    limits.require_at_most(
        len(operation.qubits), limits.CHANNEL_QUBITS, "a channel's qubits", advice
    )
    kraus = np.array(cirq.kraus(operation), complex)
    size = kraus.shape[-1]
    if not np.allclose(np.einsum("kji,kjl->il", kraus.conj(), kraus), np.eye(size), atol=1e-6):
        raise ValueError(f"The channel on {list(operation.qubits)} does not preserve the trace.")
    flat = kraus.reshape(len(kraus), -1)
    return Channel(operation.qubits, reshuffled(flat.T @ flat.conj()))


def reshuffled(matrix: np.ndarray) -> np.ndarray:
    """A superoperator's Choi matrix, or the reverse."""
    return matrix.reshape([math.isqrt(len(matrix))] * 4).swapaxes(1, 2).reshape(matrix.shape)


def _merged(steps: Iterable[Step]) -> list[Step]:
    """Multiplies out channels that follow each other on the same qubits, as on an idle one."""
    merged: list[Step] = []
    latest: dict[cirq.Qid, int] = {}
    for step in steps:
        places = {latest.get(qubit) for qubit in step.qubits}
        if isinstance(step, Channel) and len(places) == 1 and (place := places.pop()) is not None:
            earlier = merged[place]
            if isinstance(earlier, Channel) and earlier.qubits == step.qubits:
                merged[place] = Channel(step.qubits, step.superoperator @ earlier.superoperator)
                continue
        latest.update(dict.fromkeys(step.qubits, len(merged)))
        merged.append(step)
    return merged


def _check_for_device(
    circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], properties: Any
) -> None:
    if not isinstance(properties, cirq.devices.SuperconductingQubitsNoiseProperties):
        return
    if foreign := sorted(set(qubits).difference(properties.qubits)):
        raise ValueError(
            f"The noise model is a device's, which does not have the qubits {foreign}. Put the "
            "circuit on its qubits, or let tfq_ginv.hardware.export place and compile it."
        )
    known = (*properties.expected_gates(), *properties.gate_times_ns, cirq.WaitGate)
    gates = (operation.gate for operation in circuit.all_operations())
    if names := {type(gate).__name__ for gate in gates if not isinstance(gate, known)}:
        warnings.warn(
            f"The device's noise model has no errors for {', '.join(sorted(names))}, so it "
            "understates the noise. tfq_ginv.hardware.export compiles to native gates.",
            stacklevel=2,
        )
