"""Breaks any unitary operation into matrices on one and two qubits."""

import functools
from collections.abc import Iterable, Iterator, Mapping

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.circuits.decomposition import to_gates
from tfq_ginv.devices.blocks import Block
from tfq_ginv.gates import PauliEvolution, ProductFormula

# A matrix on n qubits takes about 4^n gates.


def lower(
    operations: Iterable[cirq.Operation], wires: Mapping[cirq.Qid, int], tolerance: float
) -> Iterator[Block]:
    """The operations as blocks, up to a global phase, and to `tolerance` in the spectral norm."""
    operations = list(operations)
    inexact = sum(1 for op in _evolutions(operations) if _is_inexact(op)) if tolerance else 1
    for operation in operations:
        yield from _blocks(operation, wires, tolerance / max(inexact, 1))


def _evolutions(operations: Iterable[cirq.Operation]) -> Iterator[cirq.Operation]:
    for operation in operations:
        if isinstance(operation.gate, PauliEvolution):
            yield operation
        elif len(operation.qubits) > 2:
            yield from _evolutions(cirq.decompose_once(operation, ()))


def _is_inexact(operation: cirq.Operation) -> bool:
    gate = operation.gate
    return isinstance(gate, PauliEvolution) and gate.num_qubits() > 2 and not gate.terms_commute


def _blocks(
    operation: cirq.Operation, wires: Mapping[cirq.Qid, int], tolerance: float
) -> Iterator[Block]:
    operation, qubits = operation.untagged, operation.qubits
    if len(qubits) > 2:
        if stray := set(qubits).difference(wires):
            raise ValueError(f"{operation} borrows the qubits {sorted(stray)}. Decompose it first.")
        for part in _parts(operation, tolerance):
            yield from _blocks(part, wires, tolerance)
    elif qubits:
        yield Block(tuple(wires[qubit] for qubit in qubits), _matrix(operation))


def _matrix(operation: cirq.Operation) -> np.ndarray:
    matrix = cirq.unitary(operation, None)
    if matrix is None:
        # A gate that knows why it has no circuit says so here.
        cirq.decompose_once(operation, None)
        raise ValueError(
            f"{operation} is not a unitary gate, so a device cannot run it. Prepare mixed states "
            "with ancillas, and measure only at the end."
        )
    if not np.isfinite(matrix).all():
        raise ValueError(f"{operation} has an angle that is NaN or infinite.")
    return matrix


def _parts(operation: cirq.Operation, tolerance: float) -> Iterable[cirq.Operation]:
    gate, qubits = operation.gate, operation.qubits
    if isinstance(gate, ProductFormula):
        # Lazily, so that too many steps are refused before all are built.
        return gate._decompose_(qubits)
    if isinstance(gate, PauliEvolution):
        if gate.terms_commute:
            return cirq.decompose_once(operation)
        if len((narrow := _on_support(gate, qubits)).qubits) < len(qubits):
            return [narrow]
        if tolerance or len(qubits) > limits.COMPILED_MATRIX_QUBITS:
            return to_gates(cirq.Circuit(operation), tolerance=tolerance).circuit.all_operations()
    if isinstance(gate, cirq.PauliStringPhasorGate):
        # Cirq would count idle qubits in the parity.
        string = gate.dense_pauli_string.on(*qubits)
        if len(string) < len(qubits):
            turns: dict = {"exponent_neg": gate.exponent_neg, "exponent_pos": gate.exponent_pos}
            return [cirq.PauliStringPhasor(string, **turns)]
    # Cirq decomposes some gates differently, and one wrongly, on qubits that have neighbours.
    named = cirq.NamedQubit.range(len(qubits), prefix="wire")
    back: dict[cirq.Qid, cirq.Qid] = dict(zip(named, qubits, strict=True))
    parts = _checked_parts(operation.with_qubits(*named))
    return (part.transform_qubits(lambda qubit: back.get(qubit, qubit)) for part in parts)


def _on_support(gate: PauliEvolution, qubits: tuple[cirq.Qid, ...]) -> cirq.Operation:
    terms = {k: word for k, word in enumerate(gate.words) if gate.coefficients[k]}
    used = [j for j in range(len(qubits)) if any(word[j] != "I" for word in terms.values())]
    words = ["".join(word[j] for j in used) for word in terms.values()]
    narrow = PauliEvolution(words, [gate.coefficients[k] for k in terms], gate.time)
    return narrow.on(*(qubits[j] for j in used))


def _checked_parts(operation: cirq.Operation) -> list[cirq.Operation]:
    """The operation's own decomposition, unless that contradicts its matrix."""
    qubits, parts = operation.qubits, cirq.decompose_once(operation, None)
    small = len(qubits) <= limits.COMPILED_MATRIX_QUBITS
    if parts is not None and not (small and cirq.has_unitary(operation)):
        return parts
    if not small and cirq.has_unitary(operation):
        raise ValueError(
            f"{type(operation.gate).__name__} on {len(qubits)} qubits has no decomposition, and a "
            f"matrix is compiled on at most {limits.COMPILED_MATRIX_QUBITS}. Give it as a circuit."
        )
    matrix = _matrix(operation)
    if parts is not None and _makes(parts, qubits, matrix):
        return parts
    return _from_matrix(qubits, matrix.astype(complex).tobytes())


@functools.lru_cache(64)
def _from_matrix(qubits: tuple[cirq.Qid, ...], data: bytes) -> list[cirq.Operation]:
    matrix = np.frombuffer(data, complex).reshape(2 ** len(qubits), -1)
    parts = list(cirq.flatten_to_ops(cirq.quantum_shannon_decomposition(list(qubits), matrix)))
    if not _makes(parts, qubits, matrix):
        raise ValueError(
            f"Cirq could not turn a matrix on {len(qubits)} qubits into gates accurately. Give it "
            "as a circuit."
        )
    return parts


def _makes(parts: list[cirq.Operation], qubits: tuple[cirq.Qid, ...], matrix: np.ndarray) -> bool:
    circuit = cirq.Circuit(parts)
    if not circuit.all_qubits() <= set(qubits):
        return False
    made = circuit.unitary(qubits, qubits_that_should_be_present=qubits)
    return cirq.allclose_up_to_global_phase(made, matrix, atol=1e-6)
