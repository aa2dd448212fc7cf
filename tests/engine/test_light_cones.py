import tracemalloc

import cirq
import networkx as nx
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from random_circuits import FEATURES, WEIGHTS, random_gate, reference

from tfq_ginv import gates
from tfq_ginv.engine import NoisyProgram, Program

pytestmark = pytest.mark.usefixtures("general_methods")


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), batch=st.sampled_from([1, 5, 19]))
def test_cones_agree_with_the_full_state(seed, batch):
    rng, qubits = np.random.default_rng(seed), cirq.LineQubit.range(16)
    circuit = cirq.Circuit(cirq.ry(FEATURES[k % 2]).on(q) for k, q in enumerate(qubits))
    for start in (0, 1):
        gate = random_gate(rng, 3)
        while isinstance(gate, gates.ProductFormula):
            gate = random_gate(rng, 3)
        width = cirq.num_qubits(gate)
        circuit.append(gate.on(*qubits[k : k + width]) for k in range(start, 17 - width, width))
    readouts = [
        sum(map(cirq.Z, qubits)) + 2,
        cirq.X(qubits[3]) * cirq.Y(qubits[4]),
        cirq.Y(qubits[0]),
    ]
    program = Program(circuit, readouts, weights=WEIGHTS, features=FEATURES)
    inputs = rng.uniform(-1, 1, 3), rng.uniform(-0.9, 0.9, (batch, 2))
    upstream, zero = rng.normal(size=(batch, 3)), np.eye(1, 2**16).repeat(batch, 0)
    assert program.cost(19).method == "light cones"
    assert program.cost(19, zero).method == "state vector"
    np.testing.assert_allclose(program.run(*inputs), program.run(*inputs, zero), atol=1e-10)
    cones, full = (program.gradient(upstream, *inputs, states) for states in (None, zero))
    values, slopes, _ = program.linearised(*inputs)
    np.testing.assert_allclose(values, program.run(*inputs), atol=1e-12)
    summed = program.gradient(np.ones((batch, 3)), *inputs, zero)
    np.testing.assert_allclose(slopes.sum(0), summed.weights, atol=1e-9)
    np.testing.assert_allclose(cones.weights, full.weights, atol=1e-9)
    np.testing.assert_allclose(cones.features, full.features, atol=1e-9)


def test_an_ising_ring_of_a_hundred_qubits_matches_its_closed_form():
    qubits, t = cirq.LineQubit.range(100), sympy.Symbol("t")
    bonds = sum(cirq.Z(q) * cirq.Z(qubits[q.x - 1]) for q in qubits)
    circuit = cirq.Circuit(cirq.H.on_each(qubits), gates.evolve(bonds, t))
    program = Program(circuit, sum(map(cirq.X, qubits)) / 100, weights=t)
    assert program.cost().amplitudes == 8
    assert program.run([0.3])[0, 0] == pytest.approx(np.cos(0.6) ** 2)
    assert program.gradient([[1.0]], [0.3]).weights[0] == pytest.approx(-2 * np.sin(1.2))


def test_a_wide_cone_is_refused_for_its_memory():
    qubits = cirq.LineQubit.range(100)
    circuit = cirq.Circuit(cirq.rx(q.x).on(q) for q in qubits)
    circuit.append(map(cirq.CNOT, qubits, qubits[1:]))
    with pytest.raises(MemoryError, match="100 qubits"):
        Program(circuit, cirq.Z(qubits[-1])).run()


def test_a_cone_passes_the_control_of_a_cnot():
    qubits = cirq.LineQubit.range(60)
    circuit = cirq.Circuit(cirq.ry(0.1 * q.x + 0.2).on(q) for q in qubits)
    circuit.append(cirq.CNOT(qubits[0], q) for q in qubits[1:])
    program = Program(circuit, cirq.Z(qubits[-1]))
    assert program.cost().amplitudes == 4
    assert program.run()[0, 0] == pytest.approx(np.cos(0.2) * np.cos(6.1))


def test_cones_pass_through_a_short_product_formula():
    def ising(n):
        def along(word):
            return [((k * "I" + word).ljust(n, "I"), 1.0) for k in range(n + 1 - len(word))]

        schedule = np.random.default_rng(0).normal(size=(3, 2, 2))
        gate = gates.ProductFormula(
            [along("X"), along("ZZ")], [[0], [1]], schedule, [1, WEIGHTS[0]]
        )
        return cirq.Circuit(gate.on(*cirq.LineQubit.range(n)))

    q = cirq.LineQubit.range(8)
    program = Program(ising(80), cirq.Y(q[2]), weights=WEIGHTS[0])
    assert program.cost().method == "light cones"
    value, above, below = (
        reference(ising(8), q, {WEIGHTS[0]: 0.4 + step}, readouts=[cirq.Y(q[2])])[0]
        for step in (0, 1e-6, -1e-6)
    )
    assert program.run([0.4])[0, 0] == pytest.approx(value)
    assert program.gradient([[1.0]], [0.4]).weights[0] == pytest.approx((above - below) / 2e-6)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_noisy_cones_agree_with_the_whole_density_matrix(seed):
    rng, qubits = np.random.default_rng(seed), cirq.LineQubit.range(8)
    circuit = cirq.Circuit(cirq.ry(FEATURES[k % 2]).on(q) for k, q in enumerate(qubits))
    channels = [cirq.depolarize(0.2, 2), cirq.amplitude_damp(0.3), cirq.H.with_probability(0.3)]
    for gate in (random_gate(rng, 2), channels[seed % 3], cirq.CZ, channels[seed // 3 % 3]):
        width, start = cirq.num_qubits(gate), gate in (cirq.CZ, channels[0])
        circuit.append(gate.on(*qubits[k : k + width]) for k in range(start, 9 - width, width))
    readouts = [sum(map(cirq.Z, qubits)) + 2, cirq.X(qubits[0]) * cirq.Y(qubits[1])]
    program = NoisyProgram(circuit, readouts, weights=WEIGHTS, features=FEATURES)
    inputs = rng.uniform(-1, 1, 3), rng.uniform(-0.9, 0.9, (3, 2))
    upstream, zero = rng.normal(size=(3, 2)), np.eye(1, 2**8).repeat(3, 0)
    assert program.cost(3).method == "light cones"
    np.testing.assert_allclose(program.run(*inputs), program.run(*inputs, zero), atol=1e-10)
    cones, full = (program.gradient(upstream, *inputs, states) for states in (None, zero))
    np.testing.assert_allclose(cones.weights, full.weights, atol=1e-9)
    np.testing.assert_allclose(cones.features, full.features, atol=1e-9)


@pytest.mark.parametrize(("trajectories", "tolerance"), [(None, 1e-9), (4000, 0.05)])
def test_a_noisy_cluster_state_of_fifty_qubits_matches_its_closed_form(trajectories, tolerance):
    qubits, t = cirq.LineQubit.range(50), sympy.Symbol("t")
    bricks = (map(cirq.CZ, qubits[k::2], qubits[k + 1 :: 2]) for k in (0, 1))
    circuit = cirq.Circuit.from_moments(cirq.ry(t).on_each(qubits), *bricks)
    options = {"noise": cirq.phase_flip(0.1), "trajectories": trajectories, "seed": 0}
    program = NoisyProgram(circuit, cirq.X(qubits[20]), weights=t, **options)
    assert program.cost().amplitudes == (8 if trajectories else 64)
    sin, cos = np.sin(0.4), np.cos(0.4)
    assert program.run([0.4])[0, 0] == pytest.approx(0.8**3 * sin * cos**2, abs=tolerance)
    slope = program.gradient([[1.0]], [0.4]).weights[0]
    assert slope == pytest.approx(0.8**3 * (cos**3 - 2 * sin**2 * cos), abs=tolerance)


def yy_line(n):
    qubits, w = cirq.LineQubit.range(n), sympy.Symbol("w")
    couplings = (cirq.YY(*qubits[j : j + 2]) ** w for j in range(n - 1))
    return cirq.Circuit(cirq.rx(0.4).on_each(qubits), couplings), [*map(cirq.Z, qubits)]


def test_cones_do_not_depend_on_the_order_of_commuting_gates():
    short, long = (Program(*yy_line(n), weights=["w"]) for n in (5, 40))
    assert long.cost().amplitudes == 8
    wanted = short.run([0.3])[0]
    np.testing.assert_allclose(long.run([0.3])[0], np.repeat(wanted, [1, 1, 36, 1, 1]), atol=1e-12)


def test_equal_cones_run_once():
    short, long = (Program(*yy_line(n), weights=["w"]).cost(1000) for n in (20, 200))
    assert long.operations == short.operations


def lattice_model(graph, depth, tied):
    qubits = dict(zip(graph, cirq.LineQubit.range(len(graph)), strict=True))
    circuit = cirq.Circuit(cirq.ry(FEATURES[0]).on_each(qubits.values()))
    for layer in range(depth):
        for k, edge in enumerate(graph.edges):
            circuit.append(cirq.ZZ(*map(qubits.get, edge)) ** WEIGHTS[0 if tied else k % 2])
        circuit.append(cirq.rx(WEIGHTS[2] + layer).on_each(qubits.values()))
    return circuit, [*map(cirq.Z, qubits.values())]


@pytest.mark.parametrize(
    ("graph", "depth"), [(nx.cycle_graph(100), 3), (nx.grid_2d_graph(7, 7, periodic=True), 2)]
)
def test_a_uniform_ring_or_torus_costs_one_cone(graph, depth):
    circuit, readouts = lattice_model(graph, depth, tied=True)
    every, one = (
        Program(circuit, r, weights=WEIGHTS, features=FEATURES) for r in (readouts, readouts[0])
    )
    assert every.cost(32) == one.cost(32)
    inputs = [0.3, 0.0, 0.5], [[0.7, 0.0]]
    np.testing.assert_allclose(every.run(*inputs), one.run(*inputs).item(), atol=1e-12)


@pytest.mark.parametrize("tied", [True, False])
def test_cones_that_are_alike_in_another_order_keep_their_own_values(tied):
    graph = nx.relabel_nodes(nx.random_regular_graph(3, 18, seed=1), str)
    circuit, readouts = lattice_model(graph, 1, tied)
    pairs = [cirq.X(cirq.q(k)) * cirq.Y(cirq.q(k + 1)) for k in range(17)]
    program = Program(circuit, readouts + pairs, weights=WEIGHTS, features=FEATURES)
    inputs, zero = ([0.3, 0.9, 0.5], [[0.7, 0.0]]), np.eye(1, 2**18)
    assert program.cost().method == "light cones"
    np.testing.assert_allclose(program.run(*inputs), program.run(*inputs, zero), atol=1e-10)
    upstream = np.arange(35.0)[None]
    cones, full = (program.gradient(upstream, *inputs, states) for states in (None, zero))
    np.testing.assert_allclose(cones.weights, full.weights, atol=1e-8)


def test_noisy_cones_take_memory_in_proportion_to_their_own_angles():
    qubits, features = cirq.LineQubit.range(400), sympy.symbols("x:400")
    circuit = cirq.Circuit(cirq.ry(one)(qubit) for one, qubit in zip(features, qubits, strict=True))
    program = Program(circuit, [*map(cirq.Z, qubits)], features=features, noise=cirq.bit_flip(0.1))
    angles = np.random.default_rng(0).random((256, 400))
    tracemalloc.start()
    slopes = program.gradient(np.ones((256, 400)), features=angles).features
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(slopes, -0.8 * np.sin(angles), atol=1e-12)
    assert peak < 2**27  # All 400 angles for each cone would be 2**28.3.


def test_noisy_cones_round_a_ring_agree_with_the_whole_density_matrix():
    qubits = cirq.LineQubit.range(8)
    bonds = [*zip(qubits, [*qubits[1:], qubits[0]], strict=True)]
    circuit = cirq.Circuit.from_moments(
        cirq.ry(0.8).on_each(qubits),
        cirq.CNOT.on_each(bonds[::2]),
        (cirq.CNOT**0.3).on_each(bonds[1::2]),
    )
    readouts = [pauli(qubit) for pauli in (cirq.X, cirq.Z) for qubit in qubits]
    program = Program(circuit, readouts, noise=cirq.amplitude_damp(0.1))
    assert program.cost().method == "light cones"
    np.testing.assert_allclose(program.run(), program.run(states=np.eye(1, 2**8)), atol=1e-10)
