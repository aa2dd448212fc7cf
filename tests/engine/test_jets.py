"""Higher derivatives of a program: against Cirq along a curve, closed forms, and each other."""

import itertools
import tracemalloc

import cirq
import numpy as np
import pytest
import sympy
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from random_circuits import (
    FEATURES,
    WEIGHTS,
    random_circuit,
    random_readouts,
    random_states,
    reference,
)
from test_noisy_program import noisy_circuit
from test_noisy_program import reference as noisy_reference

from tfq_ginv import gates, states
from tfq_ginv.engine import Program, methods
from tfq_ginv.engine.jets.parts import along

W, X = WEIGHTS[0], FEATURES[0]


def derivatives(function, radius=0.04, degree=10):
    """Of order 0 to 3 at 0, from the polynomial through a function's values."""
    nodes = np.polynomial.chebyshev.chebpts1(degree + 1)
    values = np.array([function(radius * node) for node in nodes])
    fit = np.polynomial.polynomial.polyfit(nodes, values.reshape(len(nodes), -1), degree)
    return [fit[k].reshape(values[0].shape) * [1, 1, 2, 6][k] / radius**k for k in range(4)]


class Case:
    """A program at a random point, with three random directions."""

    def __init__(self, rng, program, start=None, dtype=complex):
        self.rng, self.program, self.start, self.dtype = rng, program, start, dtype
        self.weights = rng.normal(size=len(program.weights))
        self.features = rng.uniform(-0.6, 0.6, (2, len(program.features)))
        self.directions = [self.direction() for _ in range(3)]

    def direction(self):
        shapes = self.weights.shape, self.features.shape
        change = None if self.start is None else self.rng.normal(size=self.start.array.shape) / 9
        if isinstance(self.start, states.Densities):
            change = np.tril(change, -1) * (1 + 1j)
            change = change + change.conj().swapaxes(1, 2)
        return *(self.rng.uniform(-0.5, 0.5, shape) for shape in shapes), change

    def jets(self, directions):
        parts = None
        if self.start is not None:
            parts = [*map(self.start.like, along(self.start.array, [one[2] for one in directions]))]
        moves = [one[:2] for one in directions]
        return self.program.jets(self.weights, self.features, moves, parts, self.dtype)

    def check_against(self, output):
        """`output` takes the symbols' values and a start, which need not be normalised."""
        weights, features, change = direction = self.directions[0]
        names = self.program.weights + self.program.features

        def on_line(t):
            values = [*self.weights + t * weights, *self.features[1] + t * features[1]]
            start = None if change is None else self.start.array[1] + t * change[1]
            return output(dict(zip(names, values, strict=True)), start)

        found = self.jets([direction] * 3)[0][[0, 4, 6, 7], 1]
        for own, expected in zip(found, derivatives(on_line), strict=True):
            np.testing.assert_allclose(own, expected, atol=2e-7 * max(1, abs(expected).max()))

    def check_mixed(self, tolerance=1e-9):
        """Polarisation gives the mixed derivatives, and each gradient is a derivative further."""
        u, v, w = self.directions
        parts = self.jets([u, v, w])[0]
        tolerance *= max(1, abs(parts).max())
        both = [None if a is None else a + b for a, b in zip(u, v, strict=True)]
        pure = [self.jets([one, one, w])[0][7] for one in (both, u, v)]
        np.testing.assert_allclose(2 * parts[7], pure[0] - pure[1] - pure[2], atol=tolerance)
        for count in (1, 2):
            outputs, gradient = self.jets([u, v][:count])
            upstream = self.rng.normal(size=outputs.shape).astype(outputs.dtype)
            found = gradient(upstream, True)
            slope = found.weights @ w[0] + np.sum(found.features * w[1])
            slope += 0 if self.start is None else np.vdot(found.states[0], w[2]).real
            expected = np.vdot(upstream, parts[4 : 4 + len(outputs)]).real
            assert slope == pytest.approx(expected, abs=tolerance)


def random_case(seed, n, start, measure, make=random_circuit, length=6, dtype=complex):
    rng, qubits = np.random.default_rng(seed), cirq.LineQubit.range(n)
    circuit, readouts = make(rng, qubits, length), random_readouts(rng, qubits) if measure else None
    program = Program(circuit, readouts, qubits=qubits, weights=WEIGHTS, features=FEATURES)
    start = None if start == "zero" else states.of(random_states(rng, 2, n, start == "mixed"))
    return Case(rng, program, start, dtype), circuit, qubits, readouts


STARTS = st.sampled_from(["zero", "pure", "mixed"])


@settings(max_examples=8, phases=[Phase.generate])
@given(st.integers(0, 2**31), st.integers(1, 4), STARTS, st.booleans())
def test_random_circuits(seed, n, start, measure):
    case, circuit, qubits, readouts = random_case(seed, n, start, measure)
    case.check_against(lambda values, state: reference(circuit, qubits, values, state, readouts))
    case.check_mixed()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_more_random_circuits(seed):
    start = ["zero", "pure", "mixed"][seed % 3]
    case, circuit, qubits, readouts = random_case(seed, 2 + seed % 4, start, seed % 5 > 1)
    case.check_against(lambda values, state: reference(circuit, qubits, values, state, readouts))
    case.check_mixed()


@pytest.mark.parametrize("measure", [True, False])
def test_noisy_circuits(measure):
    case, circuit, qubits, readouts = random_case(3, 2, "zero", measure, noisy_circuit, 4)
    assert case.program.cost().method == "density matrix"
    case.check_against(lambda values, _: noisy_reference(circuit, qubits, values, None, readouts))
    for start in ("zero", "pure", "mixed"):
        random_case(4, 2, start, measure, noisy_circuit, 4)[0].check_mixed()


def test_single_precision():
    single, double = (random_case(1, 4, "pure", True, dtype=one)[0] for one in ("F", "D"))
    for count in (1, 2, 3):
        found, expected = (one.jets(one.directions[:count])[0] for one in (single, double))
        np.testing.assert_allclose(found, expected, atol=2e-5 * abs(expected).max())
    single.check_mixed(tolerance=1e-4)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_any_length_of_direction_and_a_still_angle(dtype, scale):
    q = cirq.LineQubit(0)
    program = Program(cirq.Circuit(cirq.ry(sympy.cos(X)).on(q)), cirq.Z(q), features=[X])
    x = np.array([[0.0], [1e-30], [np.pi], [0.7]])
    exact = sympy.lambdify(X, sympy.cos(sympy.cos(X)).diff(X, 2))(x)
    outputs, gradient = program.jets(None, x, [(0, scale)], None, dtype)
    found = gradient(np.array([0 * x, 1 + 0 * x]), False).features
    np.testing.assert_allclose(found / scale, exact, atol=20 * np.finfo(dtype).eps)
    outputs = program.jets(None, x, [(0, scale)] * 2, None, dtype)[0]
    np.testing.assert_allclose(outputs[3] / scale**2, exact, atol=20 * np.finfo(dtype).eps)


def twisting(n):
    """One-axis twisting of |+...+>: <X_0> = cos(w x)^(n - 1)."""
    qubits = cirq.LineQubit.range(n)
    pairs = [
        "I" * a + "Z" + "I" * (b - a - 1) + "Z" + "I" * (n - b - 1)
        for b in range(n)
        for a in range(b)
    ]
    twist = gates.PauliEvolution(pairs, [0.5] * len(pairs), W * X).on(*qubits)
    circuit = cirq.Circuit(cirq.ry(np.pi / 2).on_each(qubits), twist)
    return circuit, cirq.X(qubits[0]), sympy.cos(W * X) ** (n - 1)


def cluster(n):
    """On a ring, <X_0> sees only its two neighbours."""
    qubits = cirq.LineQubit.range(n)
    bonds = [cirq.ZZ(q, qubits[k - 1]) ** (W * X / np.pi) for k, q in enumerate(qubits)]
    return cirq.Circuit(cirq.H.on_each(qubits), bonds), cirq.X(qubits[0]), sympy.cos(W * X) ** 2


def damped(n):
    circuit, readout, value = cluster(n)
    return circuit + cirq.phase_flip(0.1).on_each(circuit.all_qubits()), readout, 0.8 * value


def uneven(n):
    """Twisting with one qubit turned first, which leaves the symmetric subspace."""
    circuit, _, value = twisting(n)
    circuit.insert(1, cirq.rz(np.pi / 3).on(cirq.LineQubit(0)))
    return circuit, sum(map(cirq.X, circuit.all_qubits())), (n - 0.5) * value


def hopping(n):
    """One particle hops twice, and stays on the middle site if the second hop fails."""
    qubits = cirq.LineQubit.range(n)
    hops = [cirq.ISWAP(a, b) ** (2 * W * X / np.pi) for a, b in itertools.pairwise(qubits)]
    value = 1 - 2 * (sympy.sin(W * X) * sympy.cos(W * X)) ** 2
    return cirq.Circuit(cirq.X(qubits[0]), hops), cirq.Z(qubits[1]), value


@pytest.mark.parametrize(
    ("make", "n", "name"),
    [
        (twisting, 5, "state vector"),
        (twisting, 30, "symmetric subspace"),
        (cluster, 40, "light cones"),
        (damped, 3, "density matrix"),
        (damped, 40, "light cones"),
        (uneven, 26, "spin blocks"),
        (cluster, 40, "Pauli words"),
        (hopping, 40, "particle number"),
        (hopping, 8, "parity"),
    ],
)
def test_closed_forms_on_each_method(make, n, name, monkeypatch):
    names = {name, "state vector", "density matrix"} if n > 10 else {name}
    monkeypatch.setattr(methods, "METHODS", [one for one in methods.METHODS if one.name in names])
    circuit, readout, value = make(n)
    program = Program(circuit, readout, weights=[W], features=[X])
    assert program.cost(2).method == name
    x = np.array([[0.3], [-0.1]])

    def exact(*symbols):
        return sympy.lambdify([W, X], value.diff(*symbols))(0.8, x)

    outputs, gradient = program.jets([0.8], x, [(0, 1), (0, 1)])
    found = gradient(np.eye(4)[3, :, None, None] + 0 * outputs, False)
    np.testing.assert_allclose(outputs[1], exact(X), rtol=1e-9)
    np.testing.assert_allclose(outputs[3], exact(X, X), rtol=1e-8)
    np.testing.assert_allclose(found.features, exact(X, X, X), rtol=1e-8)
    np.testing.assert_allclose(found.weights, exact(X, X, W).sum(), rtol=1e-8)


def symmetric_circuit(qubits):
    turns = cirq.rx(WEIGHTS[1] * sympy.sin(X)).on_each(qubits)
    return twisting(len(qubits))[0] + turns, cirq.Y(qubits[0]) * cirq.Z(qubits[1])


def conserving_circuit(qubits):
    hops = [cirq.FSimGate(W * X, WEIGHTS[1]).on(*pair) for pair in itertools.pairwise(qubits)]
    return cirq.Circuit(hops), cirq.X(qubits[0]) * cirq.X(qubits[1]) + cirq.Z(qubits[2])


@pytest.mark.parametrize("measure", [True, False])
@pytest.mark.parametrize(
    ("make", "kind", "size"),
    [(symmetric_circuit, states.Dicke, 5), (conserving_circuit, states.Sector.of(4, 2), 6)],
)
def test_compact_states_against_cirq(make, kind, size, measure):
    rng, qubits = np.random.default_rng(0), cirq.LineQubit.range(4)
    circuit, readout = make(qubits)
    readouts = [readout] if measure else None
    program = Program(circuit, readouts, weights=WEIGHTS[:2], features=[X])
    amplitudes = rng.normal(size=(2, size, 2)) @ [1, 1j]
    case = Case(rng, program, kind(amplitudes / np.linalg.norm(amplitudes, axis=1)[:, None]))
    basis = kind(np.eye(size, dtype=complex)).expanded()

    def output(values, state):
        found = reference(circuit, qubits, values, state @ basis, readouts)
        return found if measure else basis @ found

    case.check_against(output)


def test_trajectories_are_unbiased():
    q = cirq.LineQubit(0)
    circuit = cirq.Circuit(cirq.ry(X).on(q), cirq.amplitude_damp(0.4).on(q), cirq.ry(X).on(q))
    found, expected = (
        Program(circuit, cirq.Z(q), features=[X], trajectories=count, seed=0).jets(
            None, [[0.9]], [(0, 1), (0, 1)]
        )[0]
        for count in (20_000, None)
    )
    np.testing.assert_allclose(found, expected, atol=0.05)


def test_only_a_moving_angle_needs_a_derivative():
    q = cirq.LineQubit(0)
    circuit = cirq.Circuit(cirq.ry(W * sympy.acos(X)).on(q), cirq.ry(W).on(q))
    program = Program(circuit, cirq.Z(q), weights=[W], features=[X])
    outputs = program.jets([0.4], [[1.0]], [(1, 0), (1, 0)])[0]
    assert outputs[3].item() == pytest.approx(-np.cos(0.4))
    with pytest.raises(ValueError, match=r"acos\(x0\) has no derivative in x0"):
        program.jets([0.4], [[1.0]], [(0, 1)])


def test_memory_does_not_grow_with_depth():
    qubits = cirq.LineQubit.range(14)
    layer = cirq.Circuit(cirq.ry(W * X).on_each(qubits), map(cirq.CZ, qubits, qubits[1:]))

    def peak(depth):
        program = Program(layer * depth, weights=[W], features=[X])
        for _ in range(2):  # The first run compiles.
            tracemalloc.start()
            outputs, gradient = program.jets([0.5], [[0.3]], [(0, 1), (1, 0)])
            gradient(outputs, False)
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return most

    assert peak(12) < 1.1 * peak(2)
