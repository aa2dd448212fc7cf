"""The common gates, which a circuit tensor holds as a number and up to three angles."""

from typing import NamedTuple

import cirq
import numpy as np


class Kind(NamedTuple):
    """The gates of one class and one global shift.

    Attributes:
        arity: How many qubits they act on.
        fields: The constructor's arguments that differ from gate to gate.
        only: The one gate, if there are no fields.
    """

    gate: type
    arity: int
    fields: tuple[str, ...] = ("exponent",)
    shift: float = 0.0
    only: cirq.Gate | None = None

    def build(self, angles: list[cirq.TParamVal]) -> cirq.Gate:
        if self.only is not None:
            return self.only
        shift = {"global_shift": self.shift} if self.shift else {}
        return self.gate(**dict(zip(self.fields, angles, strict=False)), **shift)


def _constant(gate: cirq.Gate) -> Kind:
    return Kind(type(gate), gate.num_qubits(), (), only=gate)


_PAULI_POWERS = (
    *(Kind(gate, 1) for gate in (cirq.XPowGate, cirq.YPowGate, cirq.ZPowGate)),
    *(Kind(gate, 2) for gate in (cirq.XXPowGate, cirq.YYPowGate, cirq.ZZPowGate)),
)

# Tensors store the places in this list, so a new kind goes at its end.
KINDS = (
    *map(_constant, (cirq.I, cirq.X, cirq.Y, cirq.Z, cirq.CSWAP)),
    *(Kind(gate, 1, ("rads",)) for gate in (cirq.Rx, cirq.Ry, cirq.Rz)),
    *_PAULI_POWERS,
    *(kind._replace(shift=-0.5) for kind in _PAULI_POWERS),
    Kind(cirq.HPowGate, 1),
    *(Kind(gate, 2) for gate in (cirq.CZPowGate, cirq.CXPowGate)),
    *(Kind(gate, 2) for gate in (cirq.SwapPowGate, cirq.ISwapPowGate)),
    *(Kind(gate, 3) for gate in (cirq.CCZPowGate, cirq.CCXPowGate)),
    Kind(cirq.PhasedXPowGate, 1, ("exponent", "phase_exponent")),
    Kind(cirq.PhasedISwapPowGate, 2, ("exponent", "phase_exponent")),
    Kind(cirq.FSimGate, 2, ("theta", "phi")),
    Kind(cirq.PhasedXZGate, 1, ("x_exponent", "z_exponent", "axis_phase_exponent")),
)

CODES = {(kind.gate, kind.shift): code for code, kind in enumerate(KINDS)}
"""The place in `KINDS` of each class and global shift."""

ARITIES = np.array([kind.arity for kind in KINDS])
FIELD_COUNTS = np.array([len(kind.fields) for kind in KINDS])
