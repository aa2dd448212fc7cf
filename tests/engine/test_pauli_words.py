"""The method on Pauli words, against whole states and closed forms."""

import itertools

import cirq
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import tfq_ginv as tg
from tfq_ginv.engine import Program, methods
from tfq_ginv.engine.methods.words import flow, method

v, w, x = sympy.symbols("v w x")
NAMES = {"weights": [v, w], "features": [x]}
ANGLES = [v, w * x, sympy.sin(x) + v, 0.37, 0.5, -1.5, 1.0]
GATES = [
    *(lambda t, gate=gate: gate**t for gate in (cirq.X, cirq.Y, cirq.Z, cirq.XX, cirq.YY, cirq.CZ)),
    *(lambda t, gate=gate: gate for gate in (cirq.H, cirq.CNOT, cirq.SWAP, cirq.ISWAP, cirq.CCX)),
    lambda t: cirq.ISWAP**t,
    lambda t: cirq.rx(t).controlled(control_values=[0]),
    lambda t: cirq.PauliStringPhasorGate(cirq.DensePauliString("XZY"), exponent_neg=t),
    lambda t: cirq.MatrixGate(cirq.testing.random_unitary(2, random_state=1)),
    lambda t: tg.gates.PauliEvolution(["XX", "ZI"], [1, 0.3], t).trotterized(3),
]
CHANNELS = [lambda t: cirq.asymmetric_depolarize(0.1, 0.2, 0.05), lambda t: cirq.depolarize(0.3, 2)]


def only_words(monkeypatch):
    monkeypatch.setattr(methods, "METHODS", [method.PauliWords])
    monkeypatch.setattr(method, "_LEAST_TO_BEAT", 0)
    monkeypatch.setattr(method, "_SEARCH_PASSES", 10**6)


def random_problem(rng, makers):
    qubits = cirq.LineQubit.range(4)
    circuit = cirq.Circuit(cirq.ry(x + k).on(qubits[k]) for k in range(rng.integers(4)))
    for _ in range(rng.integers(1, 16)):
        gate = makers[rng.integers(len(makers))](ANGLES[rng.integers(len(ANGLES))])
        circuit.append(gate.on(*rng.permutation(qubits)[: gate.num_qubits()]))
    words = (cirq.DensePauliString(rng.integers(4, size=4)).on(*qubits) for _ in range(3))
    return circuit, [next(words), 0.5 * next(words) - next(words) + 2], qubits


def outcome(program, features):
    upstream = np.cos(np.arange(2 * len(features))).reshape(-1, 2)
    values, kept = program.forward([0.3, -0.8], features)
    found = [program.gradient(upstream, [0.3, -0.8], features, kept=kept) for _ in range(2)]
    return np.hstack([values.ravel(), *(np.append(g.weights, g.features) for g in found)])


@settings(max_examples=60)
@given(seed=st.integers(0, 10**6), batch=st.sampled_from([0, 1, 3, 11]), noisy=st.booleans())
def test_random_circuits_agree_with_whole_states(seed, batch, noisy):
    rng = np.random.default_rng(seed)
    circuit, readout, qubits = random_problem(rng, GATES + CHANNELS * 2 * noisy)
    features = rng.normal(size=(batch, 1))
    wanted = outcome(Program(circuit, readout, qubits=qubits, **NAMES), features)
    with pytest.MonkeyPatch.context() as patch:
        only_words(patch)
        patch.setattr(flow, "STORED_BYTES", seed % 2 << 30)
        found = outcome(Program(circuit, readout, qubits=qubits, **NAMES), features)
    np.testing.assert_allclose(found, wanted, atol=1e-10)


def ising_chain(qubits, depth):
    bonds = [(cirq.XX**v).on(*pair) for pair in itertools.pairwise(qubits)]
    return cirq.Circuit([bonds[::2], bonds[1::2], cirq.rz(w).on_each(qubits)] * depth)


def test_a_chain_of_a_hundred_from_features_agrees_with_its_majorana_modes():
    n, depth, qubits = 100, 30, cirq.LineQubit.range(100)
    circuit = cirq.Circuit(cirq.ry(x).on_each(qubits)) + ising_chain(qubits, depth)
    program = Program(circuit, sum(map(cirq.Z, qubits)), **NAMES)
    assert program.cost().method == "Pauli words"
    assert program.cost().amplitudes <= n * (2 * n - 1)

    def total_z(bond, field, tilt):
        # The matrix <-i g_a g_b> of the modes g_2j = Z...Z X_j and g_2j+1 = Z...Z Y_j.
        c, s, j = np.cos(tilt), np.sin(tilt), np.arange(n)
        upper = np.zeros((2 * n, 2 * n))
        upper[1::2, ::2] = np.triu(s * s * c ** abs(j - j[:, None] - 1), 1)
        upper[2 * j, 2 * j + 1] = c
        turns = []
        for first, angle in (1, np.pi * bond), (0, field):
            turn, k = np.eye(2 * n), np.arange(first, 2 * n - 1, 2)
            turn[k, k] = turn[k + 1, k + 1] = np.cos(angle)
            turn[k + 1, k], turn[k, k + 1] = np.sin(angle), -np.sin(angle)
            turns.append(turn)
        whole = np.linalg.matrix_power(turns[1] @ turns[0], depth)
        return (whole @ (upper - upper.T) @ whole.T)[2 * j, 2 * j + 1].sum()

    point = np.array([0.21, 0.6, 0.9])
    value, for_weights, for_feature = program.linearised(point[:2], point[None, 2:])
    assert value.item() == pytest.approx(total_z(*point), abs=1e-9)
    slopes = [(total_z(*point + h) - total_z(*point - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(np.append(for_weights, for_feature), slopes, atol=1e-5)


def test_an_anneal_of_a_ring_of_two_hundred_agrees_with_its_momentum_modes():
    n, anneal = 200, tg.feature_maps.Adiabatic(tg.hamiltonians.transverse_ising(200), 12, 60)
    program = Program(anneal.circuit, sum(map(cirq.X, anneal.qubits)) / n, features=anneal.features)
    assert program.cost().method == "Pauli words"

    def mean_x(field):
        # Each pair of momenta +-k is one spin, in the field (0, 0, 1) or (sin k, 0, -cos k).
        k = np.pi * np.arange(1, n, 2) / n
        z, flip = np.diag([1.0, -1.0]), np.array([[0.0, 1], [1, 0]])
        coupling = np.sin(k)[:, None, None] * flip - np.cos(k)[:, None, None] * z
        spins = np.tile([[1 + 0j], [0]], (len(k), 1, 1))
        for s in np.arange(1, 61) / 60:
            for axis, angle in (z, 0.4 * (1 - s + s * field)), (coupling, 0.4 * s):
                spins = np.cos(angle) * spins + 1j * np.sin(angle) * axis @ spins
        return (abs(spins[:, 0]) ** 2 - abs(spins[:, 1]) ** 2).mean()

    value, _, slope = program.linearised(None, [[0.8]])
    assert value.item() == pytest.approx(mean_x(0.8), abs=1e-9)
    assert slope.item() == pytest.approx((mean_x(0.8 + 1e-6) - mean_x(0.8 - 1e-6)) / 2e-6, abs=1e-6)


def test_clifford_gates_and_pauli_noise_add_no_words():
    qubits = cirq.LineQubit.range(300)
    ghz = cirq.Circuit(cirq.H(qubits[0]), map(cirq.CNOT, qubits, qubits[1:]))
    ghz += [cirq.rz(300 * w).on(qubits[77]), cirq.depolarize(0.003).on_each(qubits)]
    program = Program(ghz, cirq.PauliString(cirq.X.on_each(qubits)), weights=[w])
    assert program.cost()[:2] == ("Pauli words", 2)
    value, slope, _ = program.linearised([0.01], None)
    assert value.item() == pytest.approx(0.996**300 * np.cos(3))
    assert slope.item() == pytest.approx(-300 * 0.996**300 * np.sin(3))


@pytest.mark.parametrize("spoiler", [cirq.ZZ**1e-9, cirq.CZ ** (1 + 1e-9), cirq.CNOT ** (1 + 1e-9)])
def test_a_gate_that_breaks_the_structure_slightly_still_counts(spoiler, monkeypatch):
    qubits = cirq.LineQubit.range(6)
    circuit = ising_chain(qubits, 3) + spoiler(*qubits[2:4]) + ising_chain(qubits, 3)
    inputs = {"weights": [0.3, 0.7], "features": [[0]]}
    wanted = Program(circuit, cirq.Z(qubits[1]), **NAMES).run(**inputs)
    only_words(monkeypatch)
    program = Program(circuit, cirq.Z(qubits[1]), **NAMES)
    assert program.cost().amplitudes > 6 * 11
    np.testing.assert_allclose(program.run(**inputs), wanted, rtol=0, atol=1e-13)


def test_a_circuit_with_many_words_keeps_its_amplitudes():
    qubits = cirq.LineQubit.range(18)
    circuit = ising_chain(qubits, 12) + ising_chain(qubits[::2] + qubits[1::2], 6)
    assert Program(circuit, cirq.Z(qubits[9]), **NAMES).cost().method == "parity"


def test_one_sample_on_two_threads_has_the_state_vectors_slopes(monkeypatch):
    qubits = cirq.LineQubit.range(6)
    circuit = cirq.Circuit(cirq.ry(x + k).on(qubits[k]) for k in range(6)) + ising_chain(qubits, 5)
    readout, inputs = cirq.Z(qubits[1]) + 2 * cirq.Z(qubits[4]), ([0.3, 0.7], [[0.4]])
    wanted = Program(circuit, readout, **NAMES).linearised(*inputs)
    only_words(monkeypatch)
    monkeypatch.setattr(method, "_UPDATES_FOR_A_THREAD", 1)
    monkeypatch.setattr(method.limits, "THREADS", 2)
    monkeypatch.delattr(method.PauliWords, "_pass")
    found = Program(circuit, readout, **NAMES).linearised(*inputs)
    np.testing.assert_allclose(np.hstack(found), np.hstack(wanted), atol=1e-12)
