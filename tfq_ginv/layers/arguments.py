"""The arguments that several layers take, checked."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import cirq
import numpy as np

from tfq_ginv.compilation.deferral import coherences, measured_last, measures
from tfq_ginv.engine.readouts import pauli_sums
from tfq_ginv.observables.base import Observable
from tfq_ginv.observables.linear import Hermitian, of_projectors
from tfq_ginv.paulis.sums import PauliOperator
from tfq_ginv.values import detached

Backend: TypeAlias = Literal["native", "tfq"] | cirq.Sampler
_Projectors: TypeAlias = cirq.ProjectorSum | cirq.ProjectorString
_OneReadout: TypeAlias = PauliOperator | cirq.Operation | _Projectors | np.ndarray | Observable
Readout: TypeAlias = _OneReadout | Sequence[_OneReadout]


def as_readout(readout: Readout) -> tuple[cirq.PauliSum | Observable, ...]:
    """One readout or a list, as Pauli sums and observables that nobody can change."""
    items = readout if isinstance(readout, list | tuple) and readout else [readout]
    return detached([*map(_one_readout, items)])


def _one_readout(item: object) -> cirq.PauliSum | Observable:
    if isinstance(item, _Projectors):
        return of_projectors(item)
    if isinstance(item, np.ndarray):
        return Hermitian(item)
    if isinstance(item, Hermitian) and (sums := item.as_pauli_sum(item.named_qubits)):
        return sums[0]
    return item if isinstance(item, Observable) else pauli_sums(item)[0]


def named_qubits(readout: Sequence[object] | None) -> set[cirq.Qid]:
    """The qubits that the readouts know by name."""
    sums = (one.qubits for one in readout or () if isinstance(one, cirq.PauliSum))
    others = (one.named_qubits for one in readout or () if isinstance(one, Observable))
    return set().union(*sums, *others)


def used_qubits(
    circuit: cirq.AbstractCircuit, readout: Sequence[cirq.PauliSum | Observable] | None
) -> list[cirq.Qid]:
    """The sorted qubits of a user's circuit and of its readouts."""
    if not isinstance(circuit, cirq.AbstractCircuit):
        raise TypeError(f"`circuit` must be a cirq.Circuit, not {type(circuit).__name__}.")
    sums = [one for one in readout or () if isinstance(one, cirq.PauliSum)]
    # A measurement left at the end by habit would silently make these 0.
    if measures(circuit) and (erased := sorted(measured_last(circuit) & coherences(sums))):
        raise ValueError(
            f"The circuit ends in a measurement of {erased[0]}, after which X and Y there are 0. "
            "Remove it: the readout says what to measure."
        )
    return sorted(circuit.all_qubits() | named_qubits(readout))
