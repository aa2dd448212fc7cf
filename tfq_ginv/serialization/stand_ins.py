"""Storable equivalents of gates, operations and qubits whose classes the reader will not have."""

import dataclasses
import enum
import math
from typing import Any

import cirq
import numpy as np

from tfq_ginv import limits

from ..gates import CompositeGate, PauliEvolution


class StoredQid(cirq.Qid):
    """A qubit that equals, and sorts as, the qubit of a user's class that it was stored from."""

    def __init__(self, label: str, order: tuple) -> None:
        self._label = label
        self._order = order
        _, _, self._key, self._dimension = order
        self.validate_dimension(self._dimension)

    def _cmp_tuple(self) -> tuple:
        return self._order

    def _comparison_key(self) -> object:
        return self._key

    @property
    def dimension(self) -> int:
        return self._dimension

    def __repr__(self) -> str:
        return self._label


def qid_parts(qubit: cirq.Qid) -> tuple[str, tuple]:
    """The arguments of the qubit's `StoredQid`."""
    return str(qubit), _plain_key(qubit._cmp_tuple())


def for_gate(gate: cirq.Gate) -> cirq.Gate:
    """A gate of a known class with the same action, global phase included."""
    return _equivalent(cirq.GateOperation(gate, cirq.LineQid.for_gate(gate)), gate)


def for_operation(operation: cirq.Operation) -> cirq.Operation:
    """An operation of a known class with the same action, global phase included."""
    return cirq.GateOperation(_equivalent(operation, operation), operation.qubits)


def _plain_key(key: Any) -> Any:
    if isinstance(key, enum.Enum):
        return key.value
    if dataclasses.is_dataclass(key) and not isinstance(key, cirq.Qid):
        key = tuple(getattr(key, field.name) for field in dataclasses.fields(key) if field.compare)
    return tuple(map(_plain_key, key)) if isinstance(key, tuple) else key


def _equivalent(operation: cirq.Operation, source: cirq.Gate | cirq.Operation) -> cirq.Gate:
    shape, name = cirq.qid_shape(operation), type(source).__name__
    on_qubits = set(shape) <= {2}
    fits_matrix = math.prod(shape) <= limits.STORED_MATRIX_SIDE
    symbolic = cirq.is_parameterized(operation)
    composite = _decomposed(operation, name)
    # A gate's own matrix is what Cirq simulates, and its decomposition may differ by a phase.
    has_own_matrix = hasattr(source, "_unitary_") or hasattr(source, "_apply_unitary_")
    if fits_matrix and not symbolic and (has_own_matrix or composite is None):
        matrix = cirq.unitary(operation, None)
        if matrix is not None and not _has_matrix(composite, matrix):
            return cirq.MatrixGate(matrix, name=name, qid_shape=shape, unitary_check=False)
    if composite is not None:
        return composite
    if fits_matrix and on_qubits and symbolic and isinstance(source, cirq.EigenGate):
        return _as_evolution(source)
    if fits_matrix and on_qubits and not symbolic and not cirq.is_measurement(operation):
        if (mixture := cirq.mixture(operation, None)) is not None:
            return cirq.MixedUnitaryChannel(mixture)
        if (operators := cirq.kraus(operation, None)) is not None:
            return cirq.KrausChannel(operators)
    raise TypeError(
        f"Cannot store {name}: it has no decomposition on its own qubits, and no fixed matrix or "
        f"channel of side up to {limits.STORED_MATRIX_SIDE}. Give it a _decompose_ method, or a "
        "_json_dict_ method and pass its class to tfq_ginv.serialization.register."
    )


def _decomposed(operation: cirq.Operation, name: str) -> CompositeGate | None:
    parts, own = cirq.decompose_once(operation, None), set(operation.qubits)
    if parts is None or not all(own.issuperset(part.qubits) for part in parts):
        return None
    return CompositeGate.of(parts, operation.qubits, name)


def _has_matrix(gate: cirq.Gate | None, matrix: np.ndarray) -> bool:
    return cirq.has_unitary(gate) and np.allclose(cirq.unitary(gate), matrix, rtol=0, atol=1e-12)


def _as_evolution(gate: cirq.EigenGate) -> PauliEvolution:
    """The gate is exp(i pi exponent G), where G has its eigenvectors and shifted eigenvalues."""
    generator = sum(
        (half_turns + gate.global_shift) * projector
        for half_turns, projector in gate._eigen_components()
    )
    basis = cirq.kron_bases(cirq.PAULI_BASIS, repeat=cirq.num_qubits(gate))
    terms = cirq.expand_matrix_in_orthogonal_basis(np.asarray(generator), basis).clean(atol=1e-14)
    words = list(terms) or ["I" * cirq.num_qubits(gate)]
    return PauliEvolution(words, [terms[word] for word in words], -np.pi * gate.exponent)
