"""Gates of every class in Cirq and cirq-google, each as a function of an angle."""

import cirq
import cirq_google
import numpy as np
import sympy
from cirq.circuits import qasm_output
from cirq.contrib import acquaintance
from cirq.interop.quirk import cells

import tfq_ginv as tg

a, b, c = cirq.LineQubit.range(3)
NANOSECONDS = cirq.Duration(nanos=5)


def phase(t):
    return sympy.exp(sympy.I * t) if isinstance(t, sympy.Expr) else np.exp(1j * t)


def random_matrix(qubits):
    return cirq.testing.random_unitary(2**qubits, random_state=qubits)


def shifted(kind):
    return lambda t: kind(exponent=t, global_shift=0.3)


def phased_fsim(t):
    return cirq.PhasedFSimGate(t, 0.2, 2 * t, 0.4, -t)


def idle_phasor(t):
    return cirq.PauliStringPhasorGate(cirq.DensePauliString("YI"), exponent_neg=t, exponent_pos=0.2)


class OnlyParts(cirq.Gate):
    """A user's gate that tells Cirq nothing about its symbols."""

    def __init__(self, angle):
        self.angle = angle

    def _num_qubits_(self):
        return 2

    def _decompose_(self, qubits):
        first, second = qubits
        return [cirq.ry(self.angle)(first), cirq.CNOT(first, second), cirq.rz(self.angle)(second)]


class Adder(cirq.ArithmeticGate):
    def registers(self):
        return (2, 2), 1

    def with_registers(self, *registers):
        return self

    def apply(self, target, step):
        return target + step


def quirk_increment():
    (operation,) = cirq.quirk_json_to_circuit({"cols": [["inc2"]]}).all_operations()
    return operation.gate


def subcircuit(t):
    inner = sympy.Symbol("inner")
    body = cirq.FrozenCircuit(OnlyParts(inner)(a, b), phased_fsim(inner)(b, a))
    if not isinstance(t, sympy.Expr):
        body = cirq.FrozenCircuit(OnlyParts(t)(a, b), phased_fsim(t)(b, a))
    return cirq.CircuitOperation(body, repetitions=2, param_resolver={inner: t})


POWERS = "XPowGate YPowGate ZPowGate HPowGate CXPowGate CYPowGate CZPowGate XXPowGate YYPowGate"
POWERS += " ZZPowGate SwapPowGate ISwapPowGate CCXPowGate CCYPowGate CCZPowGate"
UNITARY = {name: shifted(getattr(cirq, name)) for name in POWERS.split() if hasattr(cirq, name)}
UNITARY |= {
    "Rx": cirq.rx,
    "Ry": cirq.ry,
    "Rz": cirq.rz,
    "MSGate": cirq.ms,
    "Pauli": lambda t: cirq.Y,
    "FSimGate": lambda t: cirq.FSimGate(t, 2 * t),
    "PhasedFSimGate": phased_fsim,
    "PhasedISwapPowGate": lambda t: cirq.PhasedISwapPowGate(
        phase_exponent=t, exponent=2 * t, global_shift=0.3
    ),
    "PhasedXPowGate": lambda t: cirq.PhasedXPowGate(
        phase_exponent=t, exponent=2 * t, global_shift=0.3
    ),
    "PhasedXZGate": lambda t: cirq.PhasedXZGate(
        x_exponent=t, z_exponent=2 * t, axis_phase_exponent=-t
    ),
    "PauliInteractionGate": lambda t: cirq.PauliInteractionGate(
        cirq.X, True, cirq.Y, False, exponent=t
    ),
    "PauliStringPhasorGate": lambda t: cirq.PauliStringPhasorGate(
        -cirq.DensePauliString("XZY"), exponent_neg=t, exponent_pos=0.2
    ),
    "DensePauliString": lambda t: cirq.DensePauliString("XIY", coefficient=1j),
    "MutableDensePauliString": lambda t: cirq.MutableDensePauliString("ZY"),
    "GlobalPhaseGate": lambda t: cirq.GlobalPhaseGate(phase(t)),
    "DiagonalGate": lambda t: cirq.DiagonalGate([t, 0.2, 2 * t, 1, 0, -t, 0.5, 3]),
    "TwoQubitDiagonalGate": lambda t: cirq.TwoQubitDiagonalGate([t, 0.2, 3 * t, 1]),
    "ThreeQubitDiagonalGate": lambda t: cirq.ThreeQubitDiagonalGate(
        [t, 0.2, 2 * t, 1, 0, -t, 0.5, 3]
    ),
    "PhaseGradientGate": lambda t: cirq.PhaseGradientGate(num_qubits=3, exponent=t),
    "BooleanHamiltonianGate": lambda t: cirq.BooleanHamiltonianGate(
        ["p", "q"], ["p & q", "p ^ q"], t
    ),
    "ControlledGate": lambda t: cirq.ControlledGate(phased_fsim(t), control_values=[0]),
    "ParallelGate": lambda t: cirq.ParallelGate(qasm_output.QasmUGate(t, 0.2, 0.3), 2),
    "QasmUGate": lambda t: qasm_output.QasmUGate(t, 0.2, 2 * t),
    "QasmTwoQubitGate": lambda t: qasm_output.QasmTwoQubitGate.from_matrix(random_matrix(2)),
    "MatrixGate": lambda t: cirq.MatrixGate(random_matrix(3)),
    "CSwapGate": lambda t: cirq.CSWAP,
    "IdentityGate": lambda t: cirq.IdentityGate(2),
    "WaitGate": lambda t: cirq.WaitGate(NANOSECONDS),
    "CliffordGate": lambda t: cirq.CliffordGate.from_op_list(
        [cirq.H(a), cirq.CNOT(a, b), cirq.S(b)], [a, b]
    ),
    "SingleQubitCliffordGate": lambda t: cirq.SingleQubitCliffordGate.Y_sqrt,
    "QuantumFourierTransformGate": lambda t: cirq.QuantumFourierTransformGate(3),
    "QubitPermutationGate": lambda t: cirq.QubitPermutationGate([1, 2, 0]),
    "UniformSuperpositionGate": lambda t: cirq.UniformSuperpositionGate(5, 3),
    "QuirkQubitPermutationGate": lambda t: cells.QuirkQubitPermutationGate("id", "name", [2, 0, 1]),
    "QuirkArithmeticGate": lambda t: quirk_increment(),
    "SwapPermutationGate": lambda t: acquaintance.SwapPermutationGate(),
    "LinearPermutationGate": lambda t: acquaintance.LinearPermutationGate(3, {0: 1, 1: 2, 2: 0}),
    "CircularShiftGate": lambda t: acquaintance.CircularShiftGate(3, 1),
    "SwapNetworkGate": lambda t: acquaintance.SwapNetworkGate([1, 2], 2),
    "SycamoreGate": lambda t: cirq_google.SYC,
    # These are no classes of Cirq's gates.
    "idle phasor": idle_phasor,
    "only parts": OnlyParts,
    "inverse": lambda t: cirq.inverse(OnlyParts(t)),
    "arithmetic": lambda t: Adder(),
    "sympy number": lambda t: cirq.rx(sympy.pi / 3 if isinstance(t, sympy.Expr) else np.pi / 3),
    "subcircuit": subcircuit,
    "tagged": lambda t: OnlyParts(t)(c, a).with_tags("tag"),
    "Pauli string": lambda t: -cirq.X(a) * cirq.Y(c),
    "evolution": lambda t: tg.gates.PauliEvolution(["ZZ", "XI", "II"], [t, 0.3, t], 0.5),
}
if hasattr(cirq_google, "WILLOW"):
    import tunits

    UNITARY["WillowGate"] = lambda t: cirq_google.WILLOW
    UNITARY["LeakageISWAP"] = lambda t: cirq_google.LeakageISWAP()
    UNITARY["WaitGateWithUnit"] = lambda t: cirq_google.WaitGateWithUnit(5 * tunits.ns)

# Cirq's own matrices are wrong for these.
CLOSED_FORMS = {
    "idle phasor": lambda t: cirq.MatrixGate(
        np.kron(np.exp(0.2j * np.pi) * cirq.unitary(cirq.Y ** (t - 0.2)), np.eye(2))
    )
}

CHANNELS = {
    "AmplitudeDampingChannel": cirq.amplitude_damp(0.3),
    "AsymmetricDepolarizingChannel": cirq.asymmetric_depolarize(0.1, 0.2, 0.05),
    "BitFlipChannel": cirq.bit_flip(0.2),
    "DepolarizingChannel": cirq.depolarize(0.2),
    "GeneralizedAmplitudeDampingChannel": cirq.generalized_amplitude_damp(0.2, 0.4),
    "PhaseDampingChannel": cirq.phase_damp(0.3),
    "PhaseFlipChannel": cirq.phase_flip(0.2),
    "ResetChannel": cirq.ResetChannel(),
    "KrausChannel": cirq.KrausChannel(list(cirq.kraus(cirq.amplitude_damp(0.3)))),
    "MixedUnitaryChannel": cirq.MixedUnitaryChannel([(0.7, np.eye(4)), (0.3, random_matrix(2))]),
    "RandomGateChannel": cirq.CNOT.with_probability(0.3),
    "StatePreparationChannel": cirq.StatePreparationChannel(np.array([0.6, 0.8j])),
}
for name in ("LZSResetViaResonator", "MultilevelResetViaResonator"):
    if hasattr(cirq_google, name):
        CHANNELS[name] = getattr(cirq_google, name)()

# These are pulses and labels without a stated action.
REFUSED = {
    "MappingDisplayGate": acquaintance.permutation.MappingDisplayGate([0, 1]),
    "AcquaintanceOpportunityGate": acquaintance.AcquaintanceOpportunityGate(2),
    "ShiftSwapNetworkGate": acquaintance.ShiftSwapNetworkGate([1], [2]),
    "BipartiteSwapNetworkGate": acquaintance.BipartiteSwapNetworkGate("COMPLETE", 1),
    "InternalGate": cirq_google.InternalGate("name", "module"),
    "CouplerPulse": cirq_google.experimental.CouplerPulse(NANOSECONDS, 20.0),
}
if hasattr(cirq_google, "AnalogDetuneQubit"):
    time = 5 * tunits.ns
    REFUSED["AnalogDetuneQubit"] = cirq_google.AnalogDetuneQubit(time, time)
    REFUSED["AnalogDetuneCouplerOnly"] = cirq_google.AnalogDetuneCouplerOnly(
        time, time, 0 * tunits.MHz, 5 * tunits.MHz
    )
