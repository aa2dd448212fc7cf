"""Particular gates, angles and ways of calling, which random circuits would miss."""

import concurrent.futures
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cirq
import numpy as np
import pytest
import sympy
from random_circuits import random_circuit, random_states, reference

from tfq_ginv import gates
from tfq_ginv.engine import Program
from tfq_ginv.engine.cpu import buffers, execution

Q = cirq.LineQubit.range(7)
A, B, C, D = Q[:4]
W, X = sympy.symbols("w x")


class Decomposed(cirq.Gate):
    def __init__(self, angle):
        self.angle = angle

    def _num_qubits_(self):
        return 2

    def _parameter_names_(self):
        return cirq.parameter_names(self.angle)

    def _is_parameterized_(self):
        return cirq.is_parameterized(self.angle)

    def _resolve_parameters_(self, resolver, recursive):
        return Decomposed(resolver.value_of(self.angle))

    def _decompose_(self, qubits):
        return [cirq.H(qubits[0]), cirq.CNOT(*qubits) ** self.angle]


class PhaseOnlyInMatrix(cirq.Gate):
    def _num_qubits_(self):
        return 5

    def _unitary_(self):
        return 1j * np.eye(32)

    def _decompose_(self, qubits):
        return []


SHARED = cirq.rx(W).on(C)
LOOP = cirq.CircuitOperation(cirq.FrozenCircuit(cirq.ry(X).on(A), cirq.CZ(A, B)), repetitions=-2)
OPERATIONS = [
    Decomposed(W).on(B, A),
    PhaseOnlyInMatrix().on(*Q[:5]),
    LOOP.with_params({X: 2 * W}).with_qubits(C, A),
    [SHARED.controlled_by(A), SHARED.controlled_by(B, control_values=[0])],
    SHARED.controlled_by(A, B, control_values=cirq.SumOfProducts([[0, 1], [1, 0]])),
    SHARED.controlled_by(A, B, D, *Q[4:6]).with_tags("tag"),
    cirq.global_phase_operation(sympy.exp(sympy.I * W)),
    cirq.global_phase_operation(sympy.cos(W) + sympy.I * sympy.sin(W)),
    cirq.global_phase_operation(1j).controlled_by(A, B, C),
    cirq.ThreeQubitDiagonalGate([W, 0.3, W**2, 1, 2, 3, -W, 0]).on(A, C, B),
    cirq.TwoQubitDiagonalGate([W, 0.3, 1, -W]).on(B, A),
    cirq.PhasedISwapPowGate(phase_exponent=W, exponent=W / 3).on(A, D),
    cirq.PhasedFSimGate(W, 0.1, W / 2, 0.3, -W).on(A, D),
    cirq.PauliStringPhasor(-cirq.X(A) * cirq.Y(C) * cirq.Z(D), exponent_neg=W),
    1j * cirq.X(A) * cirq.Y(B),
    cirq.qft(*Q[:6]),
    cirq.QubitPermutationGate([2, 0, 1, 5, 3, 4]).on(*Q[:6]),
    cirq.MatrixGate(cirq.testing.random_unitary(64, random_state=0)).on(*Q[5::-1]),
    gates.evolve(sum(cirq.X(q) + cirq.Z(q) * cirq.Z(A) for q in Q[1:6]), 9 * W),
    cirq.wait(A, nanos=1),
]


@pytest.mark.parametrize("operations", OPERATIONS, ids=range(len(OPERATIONS)))
@pytest.mark.parametrize("control", [[], Q[6:]], ids=["plain", "controlled"])
def test_gate_with_its_phase_and_derivative(operations, control):
    circuit = cirq.Circuit(op.controlled_by(*control) for op in cirq.flatten_to_ops(operations))
    states, upstream = random_states(np.random.default_rng(0), 2, 7)[:, None]

    def expected(w):
        return reference(circuit, Q, {W: w}, states[0])

    program = Program(circuit, qubits=Q, weights=[W])
    np.testing.assert_allclose(program.run([0.7], states=states)[0], expected(0.7), atol=1e-11)
    slope = np.vdot(upstream, expected(0.7 + 1e-6) - expected(0.7 - 1e-6)).real / 2e-6
    found = program.gradient(upstream, [0.7], states=states)
    assert found.weights[0] == pytest.approx(slope, abs=1e-7)


def test_any_kind_of_qubit_in_sorted_order():
    qubits = [cirq.NamedQubit("b"), cirq.GridQubit(0, 1), cirq.LineQubit(5), cirq.NamedQubit("a")]
    circuit = cirq.Circuit(cirq.rx(k + 1).on(qubit) for k, qubit in enumerate(qubits))
    np.testing.assert_allclose(Program(circuit).run()[0], cirq.unitary(circuit)[:, 0], atol=1e-14)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 1e-6), (np.complex128, 1e-9)])
@pytest.mark.parametrize("batches", [1, 24], ids=["samples in lanes", "qubits in lanes"])
@pytest.mark.parametrize("turn", [cirq.rx, cirq.ry])
def test_every_angle(dtype, tolerance, batches, turn):
    angles = np.concatenate(
        [np.pi / 2 * np.arange(-9, 10), [1e-20, 1e-4, np.pi - 1e-7, 12345.678, 1e6]]
    )
    qubits = cirq.LineQubit.range(8)
    parity = cirq.PauliString(dict.fromkeys(qubits, cirq.Z))
    program = Program(cirq.Circuit(turn(X).on_each(qubits)), parity, features=[X])
    zero = np.eye(1, 256)  # As an input, it keeps to the state vector.
    batches = [(part[:, None], zero.repeat(len(part), 0)) for part in np.split(angles, batches)]
    values = np.vstack([program.run(None, *batch, dtype) for batch in batches])
    slopes = np.vstack(
        [
            program.gradient(np.ones_like(batch[0]), None, *batch, dtype).features
            for batch in batches
        ]
    )
    np.testing.assert_allclose(values[:, 0], np.cos(angles) ** 8, atol=16 * tolerance)
    np.testing.assert_allclose(
        slopes[:, 0], -8 * np.sin(angles) * np.cos(angles) ** 7, atol=16 * tolerance
    )


EXPRESSIONS = [
    W * sympy.acos(X),
    (W + X) ** 3 / (1 + X**2),
    sympy.erf(W * X) + sympy.atan2(W, X),
    sympy.Abs(W - X) * sympy.Max(W, X),
    sympy.Mod(7 * X, W),
    sympy.Piecewise((W * X, X > 0), (W, True)),
    sympy.pi * sympy.sqrt(2) * (W + 1) * (X - 2),
]


@pytest.mark.parametrize("angle", EXPRESSIONS, ids=str)
def test_angle_expressions(angle):
    program = Program(cirq.Circuit(cirq.rx(angle).on(A)), cirq.Z(A), weights=W, features=X)

    def expected(w, x):
        return np.cos(float(angle.subs({W: w, X: x})))

    found = program.gradient([[1.0]], [0.8], [[0.3]])
    assert program.run([0.8], [[0.3]])[0, 0] == pytest.approx(expected(0.8, 0.3))
    for gradient, (dw, dx) in [(found.weights[0], (1e-6, 0)), (found.features[0, 0], (0, 1e-6))]:
        slope = (expected(0.8 + dw, 0.3 + dx) - expected(0.8 - dw, 0.3 - dx)) / 2e-6
        assert gradient == pytest.approx(slope, abs=1e-7)


@pytest.mark.parametrize("angle", [sympy.floor(X), sympy.sign(X), sympy.acos(X) + 1], ids=str)
def test_a_missing_derivative_is_an_error(angle):
    program = Program(cirq.Circuit(cirq.rx(W * angle).on(A)), cirq.Z(A), weights=W, features=X)
    found = program.gradient([[1.0]], [0.5], [[1.0]])
    assert found.weights[0] == pytest.approx(-np.sin(0.5))
    with pytest.raises(ValueError, match="has no derivative in x"):
        _ = found.features


def test_weights_may_differ_by_sample():
    program, weights = Program(cirq.Circuit(cirq.rx(W).on(A)), cirq.Z(A), weights=W), [[0.1], [0.2]]
    np.testing.assert_allclose(program.run(weights), np.cos(weights))
    np.testing.assert_allclose(program.gradient(np.ones((2, 1)), weights).weights, -np.sin(weights))


def test_an_empty_circuit_is_the_identity():
    assert Program(cirq.Circuit(), [cirq.Z(A), cirq.I(A), cirq.X(A)]).run().tolist() == [[1, 1, 0]]


def test_a_long_circuit_keeps_its_norm_in_single_precision():
    generators = [[("XI", 1.0), ("IX", 1.0)], [("ZZ", 1.0)]]
    block = gates.ProductFormula(generators, [(0,), (1,)], np.full((20_000, 2, 1), 1e-3), [1.0])
    for readout in (None, cirq.Z(A) * cirq.Z(B)):
        program = Program(cirq.Circuit(block.on(A, B)), readout)
        np.testing.assert_allclose(program.run(dtype=np.complex64), program.run(), atol=5e-5)


def test_many_threads_at_once():
    rng = np.random.default_rng(0)
    circuit = random_circuit(rng, cirq.LineQubit.range(11), 20)
    program = Program(circuit, cirq.Z(A), weights=["w0", "w1", "w2"], features=["x0", "x1"])
    inputs = [(rng.random(3), rng.random((1 + 3 * k, 2))) for k in range(12)]

    def step(pair):
        values = program.run(*pair)
        return values, program.gradient(values, *pair).weights

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        together = list(pool.map(step, inputs))
    for found, expected in zip(together, map(step, inputs), strict=True):
        np.testing.assert_allclose(np.append(*found), np.append(*expected), atol=1e-12)


@pytest.mark.parametrize(("depth", "batch"), [(1, 1), (6, 1), (1, 4)])
def test_a_gradient_holds_at_most_three_states(depth, batch, monkeypatch):
    qubits = cirq.LineQubit.range(20)
    state_bytes = 8 << len(qubits)
    monkeypatch.setattr(execution, "KEPT_BYTES", state_bytes)
    layer = [cirq.rx(W * X).on_each(qubits), map(cirq.CZ, qubits, qubits[1:])]
    circuit = cirq.Circuit(layer) * (depth + 2)
    everywhere = cirq.PauliString(dict.fromkeys(qubits, cirq.Z))
    program = Program(circuit, everywhere, weights=W, features=X)
    inputs = [0.3], np.ones((batch, 1)), None, np.complex64
    Program(circuit, everywhere, weights=W, features=X).run(*inputs)  # Loads the kernels.

    def step():
        values, kept = program.forward(*inputs)
        program.gradient(values, *inputs, kept)

    buffers._idle.clear()
    buffers._released.clear()
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 2 * state_bytes <= peak < 3 * state_bytes + (os.cpu_count() + 2) * 2**20


BAD_INPUT = {
    "Unknown symbol 'w'": lambda: Program(cirq.Circuit(cirq.rx(W).on(A))),
    "listed twice": lambda: Program(cirq.Circuit(cirq.rx(W).on(A)), weights=W, features=W),
    "real and finite": lambda: Program(cirq.Circuit(cirq.rx(sympy.I * W).on(A)), weights=W),
    "cannot be evaluated": lambda: Program(
        cirq.Circuit(cirq.rx(sympy.Function("f")(W)).on(A)), weights=W
    ),
    "Only qubits": lambda: Program(cirq.Circuit(cirq.IdentityGate(1, (3,)).on(cirq.LineQid(0, 3)))),
    "reads a measurement": lambda: Program(cirq.Circuit(cirq.X(A).with_classical_controls("m"))),
    "not unitary": lambda: Program(cirq.Circuit(2 * cirq.X(A) * cirq.X(B))),
    "does not hold": lambda: Program(cirq.Circuit(cirq.X(A)), qubits=[B]),
    "needs .* GiB of memory": lambda: Program(
        cirq.Circuit(cirq.H.on_each(cirq.LineQubit.range(39)))
    ).run(),
    "above 1,000,000": lambda: Program(
        cirq.Circuit(gates.PauliEvolution(["X", "Z"], [W, 1.0]).on(A)), weights=W
    ).run([1e9]),
    "must be real": lambda: Program(cirq.Circuit(), cirq.Z(A)).gradient([[1j]]),
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_names_its_cause(cause):
    with pytest.raises((ValueError, TypeError, MemoryError), match=cause):
        BAD_INPUT[cause]()


def test_runs_without_tensorflow():
    script = "import sys, tfq_ginv.engine; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"], ids=["portable", "avx2"])
def test_narrower_vectors(features):
    if features and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX2")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    tests = Path(__file__).with_name("test_against_cirq.py")
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not slow", tests]
    subprocess.run(command, env=os.environ | target, check=True)


def test_a_result_is_never_overwritten_while_any_view_of_it_lives():
    qubits = cirq.LineQubit.range(18)
    program = Program(cirq.Circuit(cirq.ry(W).on(qubits[-1])), qubits=qubits, weights=[W])
    views = [program.run([angle])[0, :2].real for angle in (0.0, 1.0, 2.0)]
    program.run([3.0])
    program.run([3.0])
    np.testing.assert_allclose([view[0] for view in views], np.cos([0.0, 0.5, 1.0]))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 3e-5), (np.complex128, 1e-11)])
@pytest.mark.parametrize("batch", [1, 16])
@pytest.mark.parametrize("bond", [["XY"], ["XX", "YY", "ZZ"], ["XZ", "ZX", "YI"]])
def test_evolutions_of_every_length(bond, batch, dtype, tolerance):
    words = [np.roll([*word.ljust(7, "I")], k) for word in bond for k in range(7)]
    words = ["".join(word) for word in words]
    matrix = sum(cirq.unitary(cirq.DensePauliString(word)) for word in words)
    energies, basis = np.linalg.eigh(matrix)
    program = Program(cirq.Circuit(gates.PauliEvolution(words, [1] * len(words), W)(*Q)), weights=W)
    states = random_states(np.random.default_rng(0), batch, 7)
    for time in [0.0, *np.geomspace(0.003, 9, 40)]:
        expected = (states @ basis.conj() * np.exp(-1j * time * energies)) @ basis.T
        found = program.run([time], states=states, dtype=dtype)
        assert np.linalg.norm(found - expected, axis=1).max() < tolerance


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_phases_agree_whether_or_not_the_samples_share_them(dtype):
    rng, qubits = np.random.default_rng(0), cirq.LineQubit.range(10)
    couplings = (cirq.ZZ(a, b) ** (rng.normal() * W) for a in qubits for b in qubits[: a.x])
    circuit = cirq.Circuit(cirq.H.on_each(qubits), couplings, cirq.CCZ(*qubits[::4]) ** W)
    program = Program(circuit, weights=W)
    expected = [reference(circuit, qubits, {W: value}) for value in (0.7, 0.2)]
    for odd_one in ([], [0], [15], [36]):
        which = np.isin(np.arange(37), odd_one)
        found = program.run(np.where(which, 0.2, 0.7)[:, None], dtype=dtype)
        np.testing.assert_allclose(found, np.take(expected, which, 0), atol=2e-6)
