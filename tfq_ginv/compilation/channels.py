"""From a circuit and a noise model to gates and channels, and what is known of a channel."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence

import cirq
import numpy as np

from tfq_ginv import limits, paulis
from tfq_ginv.compilation.operations import corrected, describe
from tfq_ginv.compilation.primitives import Channel

NEGLIGIBLE = 1e-14  # as a probability

_LAST_KEY = "tfq_ginv readout"


def holds_channels(circuit: cirq.AbstractCircuit) -> bool:
    return any(is_channel for _, is_channel in gates_and_channels(circuit.all_operations()))


def noisy_operations(
    circuit: cirq.AbstractCircuit,
    noise: cirq.NOISE_MODEL_LIKE,
    qubits: Sequence[cirq.Qid],
    measured: Sequence[cirq.Qid] = (),
) -> list[cirq.Operation]:
    """The gates and channels up to a last moment that measures `measured`, if there are any."""
    model = cirq.NoiseModel.from_noise_model_like(noise)
    moments = list(circuit)
    if measured:
        moments.append(cirq.Moment(cirq.measure(*measured, key=_LAST_KEY)))
    if isinstance(model, cirq.devices.NoiseModelFromNoiseProperties) and moments:
        moments = _for_device(moments, qubits, model._noise_properties)
        # Such a model gives noise only to the qubits that some operation names.
        idle = sorted(set(qubits).difference(*(moment.qubits for moment in moments)))
        moments[0] = moments[0].with_operations(cirq.I.on_each(idle))
    noisy = cirq.flatten_to_ops(model.noisy_moments(moments, sorted(qubits)))
    operations = [*map(_restored, _before_measurement(noisy))]
    if strays := sorted({qubit for one in operations for qubit in one.qubits}.difference(qubits)):
        raise ValueError(f"The noise model acts on {strays}, which `qubits` does not hold.")
    return operations


def adds_the_same(
    model: cirq.NoiseModel, first: cirq.AbstractCircuit, second: cirq.AbstractCircuit
) -> bool:
    """Whether the model gives both circuits the same noise, or the same kinds if it is random."""
    qubits = sorted(first.all_qubits())

    def added(circuit: cirq.AbstractCircuit) -> list[cirq.Operation]:
        own = {id(operation.untagged) for operation in circuit.all_operations()}
        noisy = cirq.flatten_to_ops(model.noisy_moments(circuit, qubits))
        return [operation for operation in noisy if id(operation.untagged) not in own]

    def kinds(operations: list[cirq.Operation]) -> list[tuple]:
        return [(type(operation.gate), operation.qubits) for operation in operations]

    one, again, other = added(first), added(first), added(second)
    return one == other if one == again else kinds(one) == kinds(other)


def _before_measurement(operations: Iterable[cirq.Operation]) -> Iterator[cirq.Operation]:
    done: set[cirq.Qid] = set()
    for operation in operations:
        if isinstance(operation.gate, cirq.MeasurementGate) and operation.gate.key == _LAST_KEY:
            done.update(operation.qubits)
        elif done.isdisjoint(operation.qubits):
            yield operation


def gates_and_channels(
    operations: Iterable[cirq.Operation],
) -> Iterator[tuple[cirq.Operation, bool]]:
    """Each operation, opened where it holds both, and whether it is a channel.

    What is neither counts as a gate, for the lowering to refuse.
    """
    for operation in (corrected(one.untagged) for one in operations):
        gate = operation.gate
        if isinstance(gate, cirq.EigenGate):
            yield operation, False
        elif isinstance(operation, cirq.CircuitOperation):
            yield from gates_and_channels(operation.mapped_circuit().all_operations())
        elif isinstance(gate, cirq.RandomGateChannel) and cirq.is_parameterized(operation):
            raise ValueError(f"A channel can have no symbols, but {operation} has.")
        elif (
            cirq.is_parameterized(operation)
            or cirq.has_unitary(operation)
            or isinstance(operation, cirq.PauliString | cirq.ClassicallyControlledOperation)
            or isinstance(gate, cirq.MeasurementGate | cirq.PauliMeasurementGate)
        ):
            yield operation, False
        elif cirq.has_kraus(operation, allow_decompose=False):
            yield operation, True
        elif cirq.has_kraus(operation):
            yield from gates_and_channels(cirq.decompose_once(operation))
        else:
            yield operation, False


def superoperator(operation: cirq.Operation) -> np.ndarray:
    advice = "Give it a `_decompose_` into smaller ones."
    limits.require_at_most(
        len(operation.qubits), limits.CHANNEL_QUBITS, "a channel's qubits", advice
    )
    kraus = np.array(cirq.kraus(operation), complex)
    size = kraus.shape[-1]
    if not np.allclose(np.einsum("kji,kjl->il", kraus.conj(), kraus), np.eye(size), atol=1e-6):
        raise ValueError(f"The channel on {list(operation.qubits)} does not preserve the trace.")
    flat = kraus.reshape(len(kraus), -1)
    return _reshuffled(flat.T @ flat.conj())


def _reshuffled(matrix: np.ndarray) -> np.ndarray:
    """A superoperator's Choi matrix, or the reverse."""
    return matrix.reshape([math.isqrt(len(matrix))] * 4).swapaxes(1, 2).reshape(matrix.shape)


def kraus_operators(channel: Channel) -> np.ndarray:
    """The fewest that make up `channel`, the likeliest first."""
    weights, vectors = np.linalg.eigh(_reshuffled(channel.superoperator))
    used, size = np.flatnonzero(weights > NEGLIGIBLE)[::-1], 1 << len(channel.targets)
    return (vectors[:, used] * np.sqrt(weights[used])).T.reshape(-1, size, size)


def pauli_errors(channel: Channel) -> dict[paulis.Word, float] | None:
    """The probability of each word but the identity, if the channel is random Pauli errors."""
    words, basis = _pauli_basis(len(channel.targets))
    process = basis.conj() @ _reshuffled(channel.superoperator) @ basis.T
    probabilities = process.diagonal().real
    if abs(process - np.diag(probabilities)).max() > NEGLIGIBLE:
        return None
    errors = zip(words[1:], probabilities[1:].tolist(), strict=True)
    return {word: chance for word, chance in errors if chance > NEGLIGIBLE}


@functools.cache
def _pauli_basis(qubits: int) -> tuple[list[paulis.Word], np.ndarray]:
    words = [(x, z) for x in range(1 << qubits) for z in range(1 << qubits)]
    targets = [1 << bit for bit in reversed(range(qubits))]
    return words, np.array([paulis.matrix(word, targets).ravel() for word in words]) / 2**qubits


def transitions(channel: Channel) -> np.ndarray | None:
    """The chances [bits after, bits before], if coherences have no effect on them."""
    diagonal = np.s_[:: (1 << len(channel.targets)) + 1]
    rows = channel.superoperator[diagonal]
    if abs(np.delete(rows, diagonal, axis=1)).max(initial=0) > NEGLIGIBLE:
        return None
    return rows[:, diagonal].real


@dataclasses.dataclass(frozen=True, eq=False)
class _StandsFor:
    """The tag of a native gate that draws a device's noise in the place of `operation`."""

    operation: cirq.Operation


def _restored(operation: cirq.Operation) -> cirq.Operation:
    tags = (tag for tag in operation.tags if isinstance(tag, _StandsFor))
    return next((tag.operation for tag in tags), operation)


def _for_device(
    moments: list[cirq.Moment], qubits: Sequence[cirq.Qid], properties: cirq.devices.NoiseProperties
) -> list[cirq.Moment]:
    """The moments in gates that the device has errors for. Any other would get too little noise."""
    if not isinstance(properties, cirq.devices.SuperconductingQubitsNoiseProperties):
        return moments
    if foreign := sorted(set(qubits).difference(properties.qubits)):
        raise ValueError(
            f"The noise model is a device's, which does not have the qubits {foreign}. Put the "
            "circuit on its qubits, or let tfq_ginv.hardware.export place and compile it."
        )
    free: tuple[type, ...] = (*properties.single_qubit_gates(), cirq.WaitGate, cirq.IdentityGate)

    def native(operation: cirq.Operation) -> cirq.Operation:
        if not operation.qubits or isinstance(operation.gate, free):
            return operation
        is_noise = all(is_channel for _, is_channel in gates_and_channels([operation]))
        if is_noise or any(operation in known for known in properties.gate_pauli_errors):
            return operation
        if len(operation.qubits) > 1:
            raise ValueError(
                f"The device's noise model has no errors for {describe(operation)}. Use its native "
                "gates on coupled qubits, or let tfq_ginv.hardware.export compile the circuit."
            )
        # The device runs every gate on one qubit as one gate of this kind.
        turn = cirq.PhasedXZGate(x_exponent=1, z_exponent=0, axis_phase_exponent=0)
        return turn.on(*operation.qubits).with_tags(_StandsFor(operation))

    return [cirq.Moment(map(native, moment)) for moment in moments]
