"""The gates that parameter shift can turn further as they are, without rewriting them.

A sampler's noise may depend on the kind of gate, and one gate takes fewer shifts than its parts.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cirq
import numpy as np

from tfq_ginv.compilation.operations import as_controlled


class OwnAngle(NamedTuple):
    """With `value` = `unit` t, an expectation holds only frequencies pi k in t, k <= `degree`."""

    value: cirq.TParamVal
    unit: float
    degree: int


Replace = Callable[[OwnAngle], cirq.TParamVal]

# For each class, the unit of its angles and the degree of each.
_ANGLES: dict[type, tuple[float, dict[str, int]]] = {
    cirq.FSimGate: (math.pi, {"theta": 2, "phi": 1}),
    cirq.PhasedFSimGate: (math.pi, {"theta": 2, "zeta": 2, "chi": 2, "gamma": 2, "phi": 1}),
    cirq.PhasedXPowGate: (1.0, {"exponent": 1, "phase_exponent": 2}),
    cirq.PhasedXZGate: (1.0, {"x_exponent": 1, "z_exponent": 1, "axis_phase_exponent": 2}),
}


def with_own_angles(operation: cirq.Operation, replace: Replace) -> cirq.Operation | None:
    """The same kind of gate with each angle replaced, or None if its angles have no degree."""
    controlled = as_controlled(operation.untagged)
    gate = (controlled.sub_operation if controlled else operation).gate
    if isinstance(gate, cirq.EigenGate):
        new = _power(gate, replace, is_controlled=controlled is not None)
    else:
        new = None if controlled else _tabled(gate, replace)
    if new is None:
        return None
    if controlled:
        shape = cirq.qid_shape(controlled.controls)
        new = cirq.ControlledGate(new, len(shape), controlled.control_values, shape)
    return new.on(*operation.qubits).with_tags(*operation.tags)


def _power(gate: cirq.EigenGate, replace: Replace, *, is_controlled: bool) -> cirq.Gate | None:
    if cirq.is_parameterized(gate._with_exponent(1.0)):
        return None
    # Where a control is off, the gate has the eigenvalue 1.
    levels = np.unique([*gate._eigen_shifts(), *([-gate.global_shift] if is_controlled else [])])
    gaps = np.diff(levels)
    if len(gaps) not in (1, 2) or gaps[0] != gaps[-1]:
        return None
    return gate._with_exponent(replace(OwnAngle(gate.exponent, 1 / float(gaps[0]), len(gaps))))


def _tabled(gate: cirq.Gate | None, replace: Replace) -> cirq.Gate | None:
    is_users = not type(gate).__module__.startswith(("cirq", "tfq_ginv"))
    for kind, (unit, degrees) in _ANGLES.items():
        if isinstance(gate, kind) and not is_users:
            angles = {name: OwnAngle(getattr(gate, name), unit, k) for name, k in degrees.items()}
            return type(gate)(**{name: replace(angle) for name, angle in angles.items()})
    return None
