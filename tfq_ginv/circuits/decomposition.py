"""Turning exact evolutions into rotations, with a stated error."""

import math
from typing import NamedTuple

import cirq

from tfq_ginv.gates import PauliEvolution
from tfq_ginv.gates.base import ValueGate

_MAX_STEPS = 2**14


class Decomposition(NamedTuple):
    """A circuit of rotations, and a bound on the spectral norm of its difference from the original.

    If the original commutes with V, then the commutator of `circuit` with V is at most 2 `error`,
    and the expectation of an invariant O changes under V by at most 4 `error` times the norm of O.
    """

    circuit: cirq.Circuit
    error: float


def to_gates(
    circuit: cirq.AbstractCircuit,
    values: cirq.ParamResolverOrSimilarType = None,
    *,
    tolerance: float = 0.0,
    order: int = 2,
) -> Decomposition:
    """Replaces each `PauliEvolution` by rotations about single Pauli words.

    That is exact where a gate's terms commute. Elsewhere it takes a Trotter-Suzuki product, which
    breaks the symmetry slightly, so it is refused unless you allow an error.

    Args:
        values: The symbols' values. Gates that are approximated need them.
        tolerance: The largest error allowed in the whole circuit.
        order: The order of the product formula: 1, 2, 4, 6 or 8.
    """
    if not tolerance >= 0:
        raise ValueError(f"tolerance must be zero or positive, got {tolerance!r}.")
    operations = list(cirq.resolve_parameters(circuit, values or {}).all_operations())
    inexact = sum(
        isinstance(op.gate, PauliEvolution) and not op.gate.terms_commute for op in operations
    )
    result, error = [], 0.0
    for op in operations:
        if not isinstance(gate := op.gate, PauliEvolution):
            result.append(op)
        elif gate.terms_commute:
            result += cirq.decompose_once(op)
        else:
            steps = _steps(gate, tolerance / inexact, order)
            error += gate.trotter_error(steps, order)
            product = gate.trotterized(steps, order).on(*op.qubits)
            result += cirq.decompose(product, keep=_is_rotation)
    return Decomposition(cirq.Circuit(result), error)


def _is_rotation(op: cirq.Operation) -> bool:
    return not isinstance(op.gate, ValueGate)


def _steps(gate: PauliEvolution, tolerance: float, order: int) -> int:
    if tolerance == 0:
        raise ValueError(
            f"The terms of {gate} do not commute, so rotations can only approximate it, which "
            "breaks its symmetry. Allow an error with tolerance=, or build the circuit with "
            "commuting_only=True."
        )
    # The bound falls as steps^-order.
    least = gate.trotter_error(_MAX_STEPS, order)
    if least > tolerance:
        raise ValueError(
            f"{gate} needs more than {_MAX_STEPS:,} Trotter steps for an error of {tolerance:.2g}. "
            "Raise tolerance= or order=."
        )
    return max(1, math.ceil(_MAX_STEPS * (least / tolerance) ** (1 / order)))
