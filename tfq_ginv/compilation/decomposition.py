"""Wide gates as narrower ones of Cirq's, phase included, with Trotter steps where needed."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import cirq
import numpy as np
import scipy.linalg

from tfq_ginv import limits
from tfq_ginv.checks import non_negative
from tfq_ginv.compilation import operations, synthesis
from tfq_ginv.gates import CompositeGate, PauliEvolution, ProductFormula
from tfq_ginv.gates.base import ValueGate
from tfq_ginv.progress import pulse

Parts = Iterable[cirq.Operation]


class Decomposer:
    """Opens corrected operations until each one `stays`.

    A gate's own decomposition is used, as that takes the fewest gates, unless it contradicts the
    matrix that the engine runs. An evolution under terms that do not commute has none.

    Args:
        widest_matrix: Up to how many qubits a gate is made from its matrix.
        widest_evolution: The same for such an evolution. A wider one becomes a Trotter product.
        tolerance: The error that those products share, in the spectral norm.
        order: Their order.

    Attributes:
        errors: A bound on the error of each product so far.
    """

    def __init__(
        self,
        stays: Callable[[cirq.Operation], bool],
        *,
        widest_matrix: int = limits.COMPILED_MATRIX_QUBITS,
        widest_evolution: int = 0,
        tolerance: float = 0.0,
        order: int = 2,
    ) -> None:
        non_negative(tolerance, "tolerance")
        self._stays, self._tolerance, self._order = stays, tolerance, order
        self._widest_matrix, self._widest_evolution = widest_matrix, widest_evolution
        self._counting, self._products = False, 0
        self.errors: list[float] = []

    def decompose(self, given: Sequence[cirq.Operation]) -> Iterator[cirq.Operation]:
        """The parts come lazily, so that too many can be refused before all are built."""
        if self._tolerance:
            self._counting = True
            for _ in self._opened(given):
                pass
            self._counting = False
        return self._opened(given)

    def _opened(self, given: Parts) -> Iterator[cirq.Operation]:
        for operation in given:
            pulse()
            if self._stays(operation):
                yield operation
            else:
                parts = self._own_parts(operation.untagged)
                yield from self._opened(self._matrix_parts(operation) if parts is None else parts)

    def _own_parts(self, operation: cirq.Operation) -> Parts | None:
        if (controlled := operations.as_controlled(operation)) is not None:
            return self._controlled_parts(controlled)
        if isinstance(gate := operation.gate, PauliEvolution):
            return self._evolution_parts(gate, operation.qubits)
        if isinstance(gate, ProductFormula | CompositeGate):
            return gate._decompose_(operation.qubits)
        if isinstance(operation, cirq.CircuitOperation):
            return operation.mapped_circuit().all_operations()
        # Cirq decomposes some gates differently, and one wrongly, on qubits that have neighbours.
        wires = cirq.NamedQubit.range(len(operation.qubits), prefix="wire")
        back: dict[cirq.Qid, cirq.Qid] = dict(zip(wires, operation.qubits, strict=True))
        moved = operation.with_qubits(*wires)
        is_small_matrix = isinstance(gate, cirq.MatrixGate) and len(wires) <= 3
        parts = _small_matrix_parts(moved) if is_small_matrix else operations.parts(moved)
        if parts is None:
            return None
        return _checked([part.transform_qubits(back) for part in parts], operation)

    def _evolution_parts(self, gate: PauliEvolution, qubits: tuple[cirq.Qid, ...]) -> Parts | None:
        if gate.terms_commute:
            return [] if self._counting else gate._decompose_(qubits)
        if len((narrow := _on_support(gate, qubits)).qubits) < len(qubits):
            return [narrow]
        if len(qubits) <= self._widest_evolution:
            return None
        if self._counting:
            self._products += 1
            return []
        steps = _trotter_steps(gate, self._tolerance / max(self._products, 1), self._order)
        self.errors.append(gate.trotter_error(steps, self._order))
        return [gate.trotterized(steps, self._order).on(*qubits)]

    def _controlled_parts(self, operation: cirq.ControlledOperation) -> Parts | None:
        inner, values = operation.sub_operation.untagged, operation.control_values
        if isinstance(gate := inner.gate, cirq.CZPowGate | cirq.CXPowGate):
            # Its first qubit is one more control, but not of its global shift.
            pauli = cirq.Z if isinstance(gate, cirq.CZPowGate) else cirq.X
            turn = cirq.ControlledOperation(
                inner.qubits[:1], pauli(inner.qubits[1]) ** gate.exponent
            )
            shift = gate.exponent * gate.global_shift
            phases = [cirq.global_phase_operation(1j ** (2 * shift))] if shift else []
            controls = operation.controls
            return [cirq.ControlledOperation(controls, one, values) for one in (turn, *phases)]
        if len(inner.qubits) <= 1 and inner.gate and not isinstance(inner.gate, ValueGate):
            return _checked(list(_multiply_controlled(operation)), operation)
        parts = None if isinstance(inner.gate, cirq.MatrixGate) else self._own_parts(inner)
        if parts is None and len(operation.qubits) <= limits.COMPILED_MATRIX_QUBITS:
            return None
        parts = self._matrix_parts(inner) if parts is None else parts
        return (part.controlled_by(*operation.controls, control_values=values) for part in parts)

    def _matrix_parts(self, operation: cirq.Operation) -> Parts:
        if len(operation.qubits) > self._widest_matrix and cirq.has_unitary(operation):
            raise ValueError(
                f"{type(operation.gate).__name__} on {len(operation.qubits)} qubits has no "
                f"decomposition, and a matrix is compiled on at most {self._widest_matrix}. Give "
                "it as a circuit."
            )
        return synthesis.matrix_gates(exact_unitary(operation), operation.qubits)


def is_small(operation: cirq.Operation) -> bool:
    return len(operation.qubits) <= 2


def exact_unitary(operation: cirq.Operation) -> np.ndarray:
    """The operation's matrix, or the nearest unitary: Cirq's synthesis refuses rounding errors."""
    try:
        matrix = operations.unitary(operation)
    except ValueError as error:
        name = operations.describe(operation)
        raise ValueError(f"Cannot compile the gate {name}. {error}") from None
    is_exact = abs(matrix @ matrix.conj().T - np.eye(len(matrix))).max() < 1e-12
    return matrix if is_exact else scipy.linalg.polar(matrix)[0]


def _checked(parts: list[cirq.Operation], operation: cirq.Operation) -> Parts | None:
    """The parts, with the phase that they lack, unless they contradict the operation's matrix."""
    is_narrow = len(operation.qubits) <= limits.COMPILED_MATRIX_QUBITS
    if is_narrow and cirq.has_unitary(operation):
        return synthesis.with_phase(parts, operation.qubits, exact_unitary(operation))
    return parts


def _small_matrix_parts(operation: cirq.Operation) -> list[cirq.Operation] | None:
    try:
        return cirq.decompose_once(operation, None)
    except (ValueError, ArithmeticError, IndexError):
        return None


def _multiply_controlled(operation: cirq.ControlledOperation) -> Iterator[cirq.Operation]:
    """A gate on at most one qubit, under any controls."""
    matrix, (*controls, target) = exact_unitary(operation.sub_operation), operation.qubits
    if len(matrix) == 1:
        matrix = np.diag([1, matrix.item()])
    for values in sorted(set(operation.control_values.expand())):
        flips = [
            cirq.X(q) for q, value in zip(operation.controls, values, strict=True) if not value
        ]
        yield from flips
        yield from cirq.decompose_multi_controlled_rotation(matrix, controls, target)
        yield from flips


def _on_support(gate: PauliEvolution, qubits: tuple[cirq.Qid, ...]) -> cirq.Operation:
    terms = {k: word for k, word in enumerate(gate.words) if gate.coefficients[k]}
    used = [j for j in range(len(qubits)) if any(word[j] != "I" for word in terms.values())]
    words = ["".join(word[j] for j in used) for word in terms.values()]
    narrow = PauliEvolution(words, [gate.coefficients[k] for k in terms], gate.time)
    return narrow.on(*(qubits[j] for j in used))


def _trotter_steps(gate: PauliEvolution, tolerance: float, order: int) -> int:
    if tolerance == 0:
        raise ValueError(
            f"The terms of {gate} do not commute, so rotations can only approximate it, which "
            "breaks its symmetry. Allow an error with tolerance=, or build the circuit with "
            "commuting_only=True."
        )
    # The bound falls as steps^-order.
    least = gate.trotter_error(limits.TROTTER_STEPS, order)
    if least > tolerance:
        raise limits.TooLargeError(
            f"{gate} needs more than {limits.TROTTER_STEPS:,} Trotter steps for an error of "
            f"{tolerance:.2g}. Raise tolerance= or order=."
        )
    return max(1, math.ceil(limits.TROTTER_STEPS * (least / tolerance) ** (1 / order)))
