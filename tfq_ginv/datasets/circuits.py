"""Circuits as string tensors."""

from collections.abc import Iterable, Sequence
from typing import Any

import cirq
import tensorflow as tf

from tfq_ginv.engine.readouts import pauli_sums
from tfq_ginv.paulis.sums import PauliOperator
from tfq_ginv.progress import mapped
from tfq_ginv.serialization import circuit_to_bytes
from tfq_ginv.serialization.operators import operator_to_bytes


def to_tensor(
    circuits: Iterable[cirq.AbstractCircuit] | Iterable[Sequence[PauliOperator]],
    data_qubits: Iterable[cirq.Qid] | None = None,
    *,
    progress: bool = True,
) -> tf.Tensor:
    """A string tensor [len(circuits)] of state preparations, with any gates and exact angles.

    A list of Pauli sums for each sample gives the operators for `tg.layers.Expectation` instead.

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
    items: list[Any] = [*circuits]
    if items and isinstance(items[0], list | tuple):
        return _operators(items, progress)
    qubits = None if data_qubits is None else tuple(data_qubits)
    encoded = mapped(lambda one: circuit_to_bytes(one, qubits), items, "Encoding", progress)
    return tf.constant(encoded, tf.string)


def _operators(rows: list[Sequence[PauliOperator]], progress: bool) -> tf.Tensor:
    sums = mapped(
        lambda row: [*map(operator_to_bytes, pauli_sums(row))], rows, "Encoding", progress
    )
    if len(counts := {*map(len, sums)}) > 1:
        raise ValueError(f"Each sample needs as many operators, but they have {sorted(counts)}.")
    return tf.constant(sums, tf.string)
