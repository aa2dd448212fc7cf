"""Every kind of quantum data, and every layer that outputs states, as circuits."""

from collections.abc import Sequence
from typing import NamedTuple

import cirq
import numpy as np
import scipy.linalg

from tfq_ginv import engine
from tfq_ginv.backends.blueprint import Blueprint
from tfq_ginv.backends.quantum_data import REAL_DATA, read_circuit
from tfq_ginv.devices.lowering import MAX_MATRIX_QUBITS
from tfq_ginv.engine.states import Dicke
from tfq_ginv.feature_maps import FeatureMap
from tfq_ginv.feature_maps.preparation import prepare
from tfq_ginv.observables.base import Observable
from tfq_ginv.observables.time_reversal import as_unitaries

# A vector on n qubits takes up to 2^(n + 1) CNOTs, one after another.
_MAX_VECTOR_QUBITS = 10
_NEGLIGIBLE_EIGENVALUE = 1e-6


class Preparation(NamedTuple):
    """A circuit that leaves one datum on `qubits`. Its other qubits are ancillas."""

    circuit: cirq.Circuit
    qubits: tuple[cirq.Qid, ...]

    @property
    def ancillas(self) -> list[cirq.Qid]:
        return sorted(self.circuit.all_qubits().difference(self.qubits))

    def on(self, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
        """The circuit with the datum on other qubits, matched by position."""
        spare = cirq.NamedQubit.range(len(self.ancillas), prefix="tfq_ginv ancilla ")
        moved = zip([*self.qubits, *self.ancillas], [*qubits, *spare], strict=True)
        return self.circuit.transform_qubits(dict(moved))


def from_data(data: np.ndarray, blueprint: Blueprint, dicke: bool) -> list[Preparation]:
    """A batch of circuits, vectors, density matrices, unitaries or Dicke amplitudes."""
    qubits = blueprint.source or blueprint.qubits
    if data.dtype.kind in "OS":
        return [Preparation(read_circuit(bytes(one), qubits), qubits) for one in data]
    if data.dtype.kind != "c":
        raise TypeError(REAL_DATA.format(dtype=data.dtype))
    _require_at_most(len(qubits), MAX_MATRIX_QUBITS if blueprint.unitaries else _MAX_VECTOR_QUBITS)
    data = Dicke(data).expanded() if dicke else data
    if blueprint.unitaries:
        # Single precision leaves a matrix too far from unitary to compile.
        exact = (scipy.linalg.polar(one.astype(complex))[0] for one in as_unitaries(data))
        return [Preparation(cirq.Circuit(cirq.MatrixGate(w).on(*qubits)), qubits) for w in exact]
    engine.check_states(data)
    return [_from_state(state.astype(complex), len(qubits)) for state in data]


def from_map(feature_map: FeatureMap, x: np.ndarray) -> Preparation:
    """The state of a map that has its own circuit for each point."""
    found = Preparation(feature_map.circuit_at(x), tuple(feature_map.qubits))
    if found.ancillas:
        raise ValueError(
            f"{type(feature_map).__name__} prepares its state only when an ancilla is "
            "post-selected, so it cannot be exported as one circuit."
        )
    return found


def check_if_mixed(preparation: Preparation, blueprint: Blueprint) -> None:
    """Lets observables that hold only for pure states refuse a mixed one, if it is small."""
    width = len(preparation.qubits) + len(preparation.ancillas)
    observables = [item for item in blueprint.readout or () if isinstance(item, Observable)]
    whole = len(preparation.qubits) == len(blueprint.qubits) and not blueprint.unitaries
    if observables and whole and preparation.ancillas and width <= _MAX_VECTOR_QUBITS:
        state = engine.prepare(preparation.circuit, preparation.qubits)
        for observable in observables:
            observable.value(state[None])


def _from_state(state: np.ndarray, n: int) -> Preparation:
    if state.ndim == 2:
        weights, vectors = np.linalg.eigh(state)
        rank = int(np.count_nonzero(weights > _NEGLIGIBLE_EIGENVALUE))
        purified = np.zeros((len(state), 1 << (rank - 1).bit_length()), complex)
        purified[:, :rank] = vectors[:, -rank:] * np.sqrt(weights[-rank:])
        state = purified.ravel()
    qubits = cirq.LineQubit.range(len(state).bit_length() - 1)
    _require_at_most(len(qubits), _MAX_VECTOR_QUBITS)
    return Preparation(prepare(state / np.linalg.norm(state), qubits), tuple(qubits[:n]))


def _require_at_most(count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(
            f"Preparing this array takes {count} qubits, and its circuit would be too deep: the "
            f"limit is {limit}. Give the data as circuits, with tfq_ginv.datasets.to_tensor."
        )
