"""Turning exact evolutions into rotations, with a stated error."""

import math
from typing import NamedTuple

import cirq

from tfq_ginv.compilation.decomposition import Decomposer
from tfq_ginv.compilation.operations import as_controlled, resolve_parameters
from tfq_ginv.gates.base import ValueGate
from tfq_ginv.progress import task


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
    decomposer = Decomposer(_is_cirqs, tolerance=tolerance, order=order)
    with task("Decomposition", None, progress):
        parts = decomposer.decompose([*resolve_parameters(circuit, values).all_operations()])
        return Decomposition(cirq.Circuit(parts), math.fsum(decomposer.errors))


def _is_cirqs(operation: cirq.Operation) -> bool:
    """Whether it holds no gate of ours."""
    operation = operation.untagged
    if (controlled := as_controlled(operation)) is not None:
        return _is_cirqs(controlled.sub_operation)
    if isinstance(operation, cirq.CircuitOperation):
        return all(map(_is_cirqs, operation.circuit.all_operations()))
    return not isinstance(operation.gate, ValueGate)
