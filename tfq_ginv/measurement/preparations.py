"""Every kind of quantum data, and every layer that outputs states, as circuits."""

from collections.abc import Sequence
from typing import NamedTuple

import cirq
import numpy as np
import scipy.linalg

from tfq_ginv import limits
from tfq_ginv.circuits.start_states import symmetric_state
from tfq_ginv.compilation.sector_synthesis import sector_circuit
from tfq_ginv.compilation.synthesis import state_circuit
from tfq_ginv.feature_maps import FeatureMap
from tfq_ginv.measurement.quantum_data import read_circuit
from tfq_ginv.progress import pulse
from tfq_ginv.states import Circuits, Dense, Densities, Dicke, Sector, States, Unitaries

# A vector on n qubits takes up to 2^(n + 1) CNOTs, one after another.
_NEGLIGIBLE_EIGENVALUE = 1e-6


class Preparation(NamedTuple):
    """A circuit that leaves one datum on `qubits`. Its other qubits are ancillas."""

    circuit: cirq.Circuit
    qubits: tuple[cirq.Qid, ...]

    @property
    def ancillas(self) -> list[cirq.Qid]:
        return sorted(self.circuit.all_qubits().difference(self.qubits))

    def on(self, qubits: Sequence[cirq.Qid], copy: int = 0) -> cirq.Circuit:
        """The circuit with the datum on other qubits, matched by position.

        Each `copy` has ancillas of its own.
        """
        spare = cirq.NamedQubit.range(len(self.ancillas), prefix=f"tfq_ginv ancilla {copy} ")
        moved = zip([*self.qubits, *self.ancillas], [*qubits, *spare], strict=True)
        return self.circuit.transform_qubits(dict(moved))


class Amplitudes(cirq.Gate):
    """Takes |0...0> to a vector. It stays whole until its qubits are settled: see `opened`."""

    def __init__(self, vector: np.ndarray) -> None:
        self.vector = vector

    def _num_qubits_(self) -> int:
        return len(self.vector).bit_length() - 1

    def _has_unitary_(self) -> bool:
        return True

    def _parameter_names_(self) -> frozenset[str]:
        return frozenset()

    def _decompose_(self, qubits: Sequence[cirq.Qid]) -> list[cirq.Operation]:
        return [*state_circuit(self.vector, qubits).all_operations()]


def opened(circuit: cirq.Circuit) -> cirq.Circuit:
    """With rotations and CNOTs in place of each `Amplitudes`."""
    operations = [*circuit.all_operations()]
    if not any(isinstance(one.gate, Amplitudes) for one in operations):
        return circuit
    return cirq.Circuit(
        cirq.decompose_once(one) if isinstance(one.gate, Amplitudes) else one for one in operations
    )


class Prepared(States):
    """States that exist only as their circuits: an array of objects, each a `Preparation`.

    Attributes:
        whole: The batch of which these are some rows, if any.
    """

    description = "recorded circuits"
    whole: "Prepared | None" = None

    def like(self, array: np.ndarray) -> "Prepared":
        part = Prepared(array)
        part.whole = self if self.whole is None else self.whole
        return part

    @classmethod
    def of(cls, preparations: Sequence[Preparation]) -> "Prepared":
        return cls(np.fromiter(preparations, object, len(preparations)))

    @property
    def n(self) -> int:
        return len(self.array[0].qubits)

    def check(self) -> None:
        """The circuits are checked when they are compiled."""


def from_data(data: States, qubits: tuple[cirq.Qid, ...]) -> list[Preparation]:
    """A batch of any kind of quantum data on `qubits`, but `Zero`."""
    if isinstance(data, Prepared):
        return list(data.array)
    if isinstance(data, Circuits):
        return [Preparation(read_circuit(bytes(one), qubits), qubits) for one in data.array]
    data.check()
    if isinstance(data, Dicke):
        return [_from_dicke(amplitudes) for amplitudes in data.array.astype(complex)]
    if isinstance(data, Sector) and (data.n > limits.EXPORTED_VECTOR_QUBITS or data.ones <= 2):
        qubits = tuple(cirq.LineQubit.range(data.n))
        circuits = (sector_circuit(type(data), one, qubits) for one in data.array.astype(complex))
        return [Preparation(circuit, qubits) for circuit in circuits]
    if isinstance(data, Unitaries):
        _require_at_most(data.n, limits.COMPILED_MATRIX_QUBITS)
        # Single precision leaves a matrix too far from unitary to compile.
        exact = (scipy.linalg.polar(one.astype(complex))[0] for one in data.array)
        return [Preparation(cirq.Circuit(cirq.MatrixGate(w).on(*qubits)), qubits) for w in exact]
    _require_at_most(data.n, limits.EXPORTED_VECTOR_QUBITS)
    dense = data.to(Dense)[0].astype(complex)
    vectors = map(_purified, dense.array) if isinstance(dense, Densities) else dense.array
    return [_from_vector(vector, data.n) for vector in vectors]


def from_map(feature_map: FeatureMap, x: np.ndarray) -> Preparation:
    """The state of a map that has its own circuit for each point."""
    found = Preparation(feature_map.circuit_at(x), tuple(feature_map.qubits))
    if found.ancillas:
        raise ValueError(
            f"{type(feature_map).__name__} prepares its state only when an ancilla is "
            "post-selected, so it cannot be exported as one circuit."
        )
    return found


def _from_dicke(amplitudes: np.ndarray) -> Preparation:
    qubits = tuple(cirq.LineQubit.range(len(amplitudes) - 1))
    return Preparation(symmetric_state(amplitudes, qubits), qubits)


def _purified(matrix: np.ndarray) -> np.ndarray:
    """A vector, with as few ancillas after the data as the rank allows."""
    weights, vectors = np.linalg.eigh(matrix)
    rank = int(np.count_nonzero(weights > _NEGLIGIBLE_EIGENVALUE))
    purified = np.zeros((len(matrix), 1 << (rank - 1).bit_length()), complex)
    purified[:, :rank] = vectors[:, -rank:] * np.sqrt(weights[-rank:])
    return purified.ravel()


def _from_vector(state: np.ndarray, n: int) -> Preparation:
    pulse()
    qubits = cirq.LineQubit.range(len(state).bit_length() - 1)
    _require_at_most(len(qubits), limits.EXPORTED_VECTOR_QUBITS)
    gate = Amplitudes(state / np.linalg.norm(state))
    return Preparation(cirq.Circuit(gate.on(*qubits)), tuple(qubits[:n]))


def _require_at_most(count: int, limit: int) -> None:
    if count > limit:
        raise limits.TooLargeError(
            f"Preparing this array takes {count} qubits, and its circuit would be too deep: the "
            f"limit is {limit}. Give the data as circuits, with tfq_ginv.datasets.to_tensor."
        )
