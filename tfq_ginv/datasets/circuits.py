"""Circuits as string tensors."""

from collections.abc import Iterable

import cirq
import tensorflow as tf

from tfq_ginv.progress import mapped
from tfq_ginv.serialization import circuit_to_bytes


def to_tensor(
    circuits: Iterable[cirq.AbstractCircuit],
    data_qubits: Iterable[cirq.Qid] | None = None,
    *,
    progress: bool = True,
) -> tf.Tensor:
    """A string tensor [len(circuits)] of state preparations, with any gates and exact angles.

    Args:
        circuits: Each prepares one sample from |0...0>.
        data_qubits: The qubits that hold each sample, idle ones included; all others are ancillas.
            By default, each circuit's own qubits.

    >>> a, ancilla = cirq.LineQubit.range(2)
    >>> to_tensor([cirq.Circuit(cirq.H(a), cirq.CNOT(a, ancilla))], data_qubits=[a]).shape
    TensorShape([1])
    """
    if isinstance(circuits, cirq.AbstractCircuit):
        raise TypeError("circuits must be a list of circuits: pass [circuit] for one.")
    qubits = None if data_qubits is None else tuple(data_qubits)
    encoded = mapped(lambda one: circuit_to_bytes(one, qubits), [*circuits], "Encoding", progress)
    return tf.constant(encoded, tf.string)
