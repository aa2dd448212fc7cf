"""Turning exact evolutions into rotations, with a stated error."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import cirq

from tfq_ginv import limits
from tfq_ginv.checks import non_negative
from tfq_ginv.gates import PauliEvolution
from tfq_ginv.gates.base import ValueGate
from tfq_ginv.progress import pulse, task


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
    progress: bool = True,
) -> Decomposition:
    """Replaces the gates of `tg.gates` by rotations about single Pauli words, wherever they stand.

    That is exact where a gate's terms commute. Elsewhere it takes a Trotter-Suzuki product, which
    breaks the symmetry slightly, so it is refused unless you allow an error.

    Args:
        values: The symbols' values. Gates that are approximated need them.
        tolerance: The largest error allowed in the whole circuit.
        order: The order of the product formula: 1, 2, 4, 6 or 8.
    """
    non_negative(tolerance, "tolerance")
    operations = list(cirq.resolve_parameters(circuit, values or {}).all_operations())
    inexact: list[PauliEvolution] = []
    errors: list[float] = []

    def approximated(gate: PauliEvolution) -> cirq.Gate:
        steps = _steps(gate, tolerance / len(inexact), order)
        errors.append(gate.trotter_error(steps, order))
        return gate.trotterized(steps, order)

    with task("Decomposition", None, progress):
        result = [*_expanded(operations, inexact.append)]
        if inexact:  # Only now is it known how many gates share the tolerance.
            result = [*_expanded(operations, approximated)]
    return Decomposition(cirq.Circuit(result), math.fsum(errors))


def _expanded(
    operations: Iterable[cirq.Operation], replace: Callable[[PauliEvolution], cirq.Gate | None]
) -> Iterator[cirq.Operation]:
    """Opens our gates. One whose terms do not commute gives way to what `replace` returns."""
    for op in operations:
        pulse()
        bare = op.untagged
        if not _holds_our_gate(bare):
            yield op
        elif isinstance(bare, cirq.ControlledOperation):
            for part in _expanded([bare.sub_operation], replace):
                yield part.controlled_by(*bare.controls, control_values=bare.control_values)
        elif isinstance(bare.gate, PauliEvolution) and not bare.gate.terms_commute:
            if (product := replace(bare.gate)) is not None:
                yield from _expanded([product.on(*bare.qubits)], replace)
        elif isinstance(bare, cirq.CircuitOperation):
            yield from _expanded(bare.mapped_circuit().all_operations(), replace)
        else:
            yield from _expanded(cirq.decompose_once(bare), replace)


def _holds_our_gate(op: cirq.Operation) -> bool:
    if isinstance(op, cirq.ControlledOperation):
        return _holds_our_gate(op.sub_operation.untagged)
    if isinstance(op, cirq.CircuitOperation):
        return any(_holds_our_gate(part.untagged) for part in op.circuit.all_operations())
    return isinstance(op.gate, ValueGate)


def _steps(gate: PauliEvolution, tolerance: float, order: int) -> int:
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
