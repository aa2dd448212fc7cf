"""The arguments that several layers take, checked."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import cirq

from tfq_ginv.engine.readouts import pauli_sums
from tfq_ginv.observables.base import Observable
from tfq_ginv.values import detached

Backend: TypeAlias = Literal["native", "tfq"] | cirq.Sampler
_OneReadout: TypeAlias = cirq.PauliSum | cirq.PauliString | cirq.Operation | Observable
Readout: TypeAlias = _OneReadout | Sequence[_OneReadout]


def as_readout(readout: Readout) -> tuple[cirq.PauliSum | Observable, ...]:
    """One Pauli sum or observable, or a list of them, as copies that nobody can change."""
    items = readout if isinstance(readout, list | tuple) and readout else [readout]
    return detached([one if isinstance(one, Observable) else pauli_sums(one)[0] for one in items])


def used_qubits(
    circuit: cirq.AbstractCircuit, readout: Sequence[cirq.PauliSum | Observable] | None
) -> list[cirq.Qid]:
    """The sorted qubits of a user's circuit and of the Pauli sums among the readouts."""
    if not isinstance(circuit, cirq.AbstractCircuit):
        raise TypeError(f"`circuit` must be a cirq.Circuit, not {type(circuit).__name__}.")
    read = [item.qubits for item in readout or () if isinstance(item, cirq.PauliSum)]
    return sorted(circuit.all_qubits().union(*read))
