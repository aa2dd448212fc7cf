import cirq
import numpy as np
import pytest
import sympy

from tfq_ginv.backends.trotter_steps import TROTTER_ERROR, runnable
from tfq_ginv.compilation import synthesis
from tfq_ginv.compilation.rotations import ELEMENTARY, SHIFTS, Rotations
from tfq_ginv.gates import PauliEvolution

a, b, c, d = QUBITS = cirq.LineQubit.range(4)
e = cirq.LineQubit(4)
w, x = sympy.symbols("w x")
VALUES = np.array([[0.7, -0.4]])
WIDE = cirq.MatrixGate(cirq.testing.random_unitary(8, random_state=0))
GATES = {
    "cswap": cirq.CSWAP(c, a, d),
    "toffoli": cirq.TOFFOLI(d, a, b) ** w,
    "matrix": WIDE(b, d, a),
    "controlled matrix": cirq.SWAP(a, b).controlled_by(c, d, control_values=[0, 1]),
    "many controls": cirq.H(a).controlled_by(b, c, d, control_values=[0, 1, 1]),
    "phased": cirq.PhasedXZGate(x_exponent=w, z_exponent=x * w, axis_phase_exponent=0.3)(a),
    "phasor": cirq.PauliStringPhasor(cirq.X(a) * cirq.Y(c) * cirq.Z(d), exponent_neg=sympy.sin(x)),
    "controlled rotation": cirq.ry(w + x).on(a).controlled_by(d, b, control_values=[1, 0]),
    "subcircuit": cirq.CircuitOperation(
        cirq.FrozenCircuit(cirq.rx(w)(a), cirq.CZ(a, b)), repetitions=2
    ),
    "phase": cirq.global_phase_operation(1j),
    "fsim": cirq.FSimGate(w, x)(c, a),
    "evolution": PauliEvolution(["ZZI", "IXX", "XIY"], [w, x, 0.3])(a, d, b),
    "formula": PauliEvolution(["ZZ", "XI"], [w, x]).trotterized(2)(b, c),
}


@pytest.mark.parametrize("elementary", [False, True])
@pytest.mark.parametrize("name", GATES)
def test_the_rotations_make_the_same_unitary(name, elementary):
    circuit = cirq.Circuit(GATES[name])
    rotations = Rotations(circuit, ["w", "x"], ELEMENTARY if elementary else SHIFTS)
    if elementary:
        rotations = runnable(rotations, VALUES)
        for operation in rotations.circuit.all_operations():
            assert operation.gate in synthesis.FIXED_GATES or operation.gate.exponent.is_Symbol
    exponents = dict(zip(rotations.names, rotations.exponents(VALUES)[0], strict=True))
    cirq.testing.assert_allclose_up_to_global_phase(
        cirq.resolve_parameters(rotations.circuit, exponents).unitary(QUBITS),
        cirq.resolve_parameters(circuit, {"w": 0.7, "x": -0.4}).unitary(QUBITS),
        atol=2 * TROTTER_ERROR if name == "evolution" and elementary else 1e-7,
    )


def test_an_evolution_that_needs_too_many_steps_is_refused():
    rotations = Rotations(
        cirq.Circuit(PauliEvolution(["XIIII", "ZZZZZ"], [w, x])(*QUBITS, e)), "wx", ELEMENTARY
    )
    with pytest.raises(ValueError, match="Trotter steps"):
        runnable(rotations, np.array([[3000.0, 4000.0]]))
