"""What a Cirq operation is: its symbols, controls, parts and matrix, right where Cirq's are not.

Cirq misses the symbols of `PhasedFSimGate` and of a gate that has only `_decompose_`, drops the
global shift when it resolves a `PhasedISwapPowGate`, counts the idle qubits of a
`PauliStringPhasor` in its parity, and builds a wrong matrix for the control values True and False.
So the package asks here, and not Cirq's protocols.
"""

import math
from collections.abc import Iterable, Set
from typing import TypeVar

import cirq
import numpy as np
import sympy
from cirq.ops import AbstractControlValues

from tfq_ginv import display, limits
from tfq_ginv.gates import CompositeGate, PauliEvolution, ProductFormula
from tfq_ginv.values import per_class

Resolvable = TypeVar("Resolvable", bound=cirq.AbstractCircuit | cirq.Operation)

_NOTHING_HIDDEN = (
    PauliEvolution,
    ProductFormula,
    cirq.CliffordGate,
    cirq.CSwapGate,
    cirq.IdentityGate,
    cirq.MatrixGate,
    cirq.QuantumFourierTransformGate,
    cirq.QubitPermutationGate,
)
_WRAPPERS = (cirq.RandomGateChannel, cirq.ParallelGate, cirq.ops.raw_types._InverseCompositeGate)


def parameter_names(value: cirq.AbstractCircuit | cirq.Operation) -> Set[str]:
    """The names of all the symbols that the gates depend on."""
    return cirq.parameter_names(corrected(value))


def is_parameterized(value: cirq.AbstractCircuit | cirq.Operation) -> bool:
    """Whether an angle is a sympy expression, be it only pi / 2."""
    return cirq.is_parameterized(corrected(value))


def resolve_parameters(
    value: Resolvable, values: cirq.ParamResolverOrSimilarType, *, recursive: bool = True
) -> Resolvable:
    """`value` in the same moments, with `values` for its symbols and floats for sympy's numbers."""
    value = corrected(value)
    if not values and not cirq.parameter_names(value):
        values = {"": 0.0}  # With an empty resolver Cirq would leave pi / 2 as it is.
    return cirq.resolve_parameters(value, _ByName(cirq.ParamResolver(values).param_dict), recursive)


class _ByName(cirq.ParamResolver):
    """Within a function, Cirq's resolver tells Symbol("x", real=True) from "x"."""

    def value_of(
        self, value: cirq.TParamKey | cirq.TParamValComplex, recursive: bool = True
    ) -> cirq.TParamValComplex:
        if isinstance(value, sympy.Expr) and value.args and not (value.is_Add or value.is_Mul):
            known = [one for one in value.free_symbols if one.name in self.param_dict]
            value = value.xreplace({one: sympy.Symbol(one.name) for one in known})
        return super().value_of(value, recursive)


def corrected(value: Resolvable) -> Resolvable:
    """An equivalent that Cirq names, resolves and simulates rightly. Mostly it is `value`."""
    if isinstance(value, cirq.Operation):
        return _corrected_operation(value)  # type: ignore[return-value]
    moments = [[_corrected_operation(one) for one in moment] for moment in value]
    if _unchanged(value.all_operations(), (one for moment in moments for one in moment)):
        return value
    return value.from_moments(*map(cirq.Moment, moments))  # type: ignore[return-value]


def _corrected_operation(operation: cirq.Operation) -> cirq.Operation:
    if isinstance(operation, cirq.TaggedOperation):
        inner = _corrected_operation(operation.sub_operation)
        return operation if inner is operation.sub_operation else inner.with_tags(*operation.tags)
    if isinstance(operation, cirq.CircuitOperation):
        circuit = corrected(operation.circuit)
        return operation if circuit is operation.circuit else operation.replace(circuit=circuit)
    if isinstance(operation, cirq.ClassicallyControlledOperation):
        plain = operation.without_classical_controls()
        inner, conditions = _corrected_operation(plain), operation.classical_controls
        return operation if inner is plain else inner.with_classical_controls(*conditions)
    if (controlled := as_controlled(operation)) is not None:
        inner = _corrected_operation(controlled.sub_operation)
        values = _as_integers(controlled.control_values)
        if inner is controlled.sub_operation and values is controlled.control_values:
            return operation
        return cirq.ControlledOperation(controlled.controls, inner, values)
    gate = None if _is_sound(type(operation.gate)) else _replacement(operation)
    return operation if gate is None else gate.on(*operation.qubits)


def _as_integers(values: AbstractControlValues) -> AbstractControlValues:
    if not any(isinstance(value, bool | np.bool_) for group in values for value in group):
        return values
    kind = cirq.ProductOfSums if isinstance(values, cirq.ProductOfSums) else cirq.SumOfProducts
    return kind([[int(value) for value in group] for group in values])


@per_class
def _is_sound(kind: type) -> bool:
    """Whether Cirq is right about every gate of this class."""
    if issubclass(kind, (*_WRAPPERS, cirq.PauliStringPhasorGate, cirq.PhasedISwapPowGate)):
        return False
    declares = kind.__module__.startswith("cirq") and hasattr(kind, "_parameter_names_")
    return issubclass(kind, _NOTHING_HIDDEN) or declares


def _replacement(operation: cirq.Operation) -> cirq.Gate | None:
    gate = operation.gate
    if isinstance(gate, cirq.PauliStringPhasorGate):
        word = "".join(map(str, gate.dense_pauli_string))
        if word and "I" not in word:
            return None
        plus, minus = gate.exponent_pos, gate.exponent_neg
        return PauliEvolution([word, "I" * len(word)], [minus - plus, -minus - plus], math.pi / 2)
    if type(gate) is cirq.PhasedFSimGate:
        return None if (named := _named(gate)) is gate else named
    if isinstance(gate, cirq.PhasedISwapPowGate) and not gate.global_shift:
        return None
    if isinstance(gate, cirq.RandomGateChannel):
        inner = _corrected_operation(gate.sub_gate.on(*operation.qubits)).gate
        return None if inner in (None, gate.sub_gate) else inner.with_probability(gate.probability)
    if (given := parts(operation)) is None:
        return None
    found = [_corrected_operation(part) for part in given]
    names = cirq.parameter_names(found)
    resolves = hasattr(gate, "_resolve_parameters_") and names <= cirq.parameter_names(operation)
    loses_shift = isinstance(gate, cirq.PhasedISwapPowGate)
    hides = cirq.is_parameterized(found) and (loses_shift or not resolves)
    matrix_decides = has_own_matrix(operation) and not cirq.is_parameterized(found)
    if hides or not (matrix_decides or _unchanged(given, found)):
        return CompositeGate.of(found, operation.qubits, type(gate or operation).__name__)
    return None


class _NamedPhasedFSim(cirq.PhasedFSimGate):
    def _parameter_names_(self) -> Set[str]:
        return cirq.parameter_names((self.theta, self.zeta, self.chi, self.gamma, self.phi))

    def _resolve_parameters_(
        self, resolver: cirq.ParamResolver, recursive: bool
    ) -> cirq.PhasedFSimGate:
        """Symbols may be left, as when a `CircuitOperation` renames them."""
        return _named(super()._resolve_parameters_(resolver, recursive))


def _named(gate: cirq.PhasedFSimGate) -> cirq.PhasedFSimGate:
    angles = gate.theta, gate.zeta, gate.chi, gate.gamma, gate.phi
    return _NamedPhasedFSim(*angles) if cirq.parameter_names(angles) else gate


def _unchanged(before: Iterable[cirq.Operation], after: Iterable[cirq.Operation]) -> bool:
    return all(old is new for old, new in zip(before, after, strict=True))


def as_controlled(operation: cirq.Operation) -> cirq.ControlledOperation | None:
    """The operation as controls and what they control, if it was built from those."""
    if isinstance(operation, cirq.ControlledOperation):
        return operation
    if not isinstance(gate := operation.gate, cirq.ControlledGate):
        return None
    count = gate.num_controls()
    controls, targets = operation.qubits[:count], operation.qubits[count:]
    return cirq.ControlledOperation(controls, gate.sub_gate.on(*targets), gate.control_values)


def parts(operation: cirq.Operation) -> list[cirq.Operation] | None:
    """One step of the operation's own decomposition, if it has one that borrows no qubit."""
    if isinstance(operation.gate, cirq.MatrixGate) or cirq.control_keys(operation):
        return None  # Cirq drops a matrix's phase.
    found = cirq.decompose_once(operation, None)
    own = set(operation.qubits)
    return found if found is not None and all(own.issuperset(p.qubits) for p in found) else None


def has_own_matrix(operation: cirq.Operation) -> bool:
    """Whether a user's gate states a matrix. Its parts may differ by a phase, and this decides."""
    kind = type(operation.gate or operation)
    return not kind.__module__.startswith(("cirq", "tfq_ginv")) and hasattr(kind, "_unitary_")


def unitary(operation: cirq.Operation) -> np.ndarray:
    """The matrix of a corrected operation, or a ValueError that says why it has none."""
    if len(operation.qubits) <= limits.WIDEST_MATRIX:
        matrix = cirq.unitary(operation, None)
        if matrix is not None:
            if not np.isfinite(matrix).all():
                raise ValueError("It has an angle that is NaN or infinite.")
            if not abs(matrix @ matrix.conj().T - np.eye(len(matrix))).max() <= 2e-5:
                raise ValueError("Its matrix is not unitary.")
            return matrix.astype(complex)
    if cirq.is_measurement(operation) or cirq.control_keys(operation):
        raise ValueError("It makes or reads a measurement, which only a layer can run.")
    if cirq.is_parameterized(operation):
        raise ValueError("It has symbols but no `_decompose_` into gates that take them.")
    if len(operation.qubits) > limits.WIDEST_MATRIX:
        raise ValueError(f"A gate on over {limits.WIDEST_MATRIX} qubits needs a decomposition.")
    if is_channel(operation):
        raise ValueError(
            "It is a noise channel, not a unitary gate, and only unitary gates can run here. "
            "Prepare mixed states with ancillas."
        )
    raise ValueError("It is not unitary, or has neither a matrix nor a decomposition.")


def is_channel(operation: cirq.Operation) -> bool:
    """Whether this is noise, and neither a unitary nor a measurement."""
    is_plain = isinstance(operation.gate, cirq.EigenGate) or isinstance(operation, cirq.PauliString)
    if is_plain or is_parameterized(operation):
        return False
    is_noise = not cirq.has_unitary(operation) and cirq.has_kraus(operation)
    return is_noise and not cirq.is_measurement(operation)


def describe(operation: cirq.Operation) -> str:
    return display.shortened(" ".join(str(operation).split()), 120)
