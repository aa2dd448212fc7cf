import itertools
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import cirq
import numpy as np
import pytest
import sympy
import threadpoolctl
from hypothesis import given, settings
from hypothesis import strategies as st
from random_circuits import random_states
from test_symmetric_subspace import BLOCKS, evolution, pairs, v, w, x

from tfq_ginv import engine, gates
from tfq_ginv.engine import Program
from tfq_ginv.engine.methods.blocks import coupling, method
from tfq_ginv.engine.methods.blocks.method import TotalSpin
from tfq_ginv.engine.methods.noisy import checkpoints
from tfq_ginv.limits import TooLargeError
from tfq_ginv.states import Densities, Dicke, SpinBlocks, Vectors

GENERAL = [engine.methods.StateVector, engine.methods.DensityMatrices]
OWN = sympy.symbols("y:100")


class Eager(TotalSpin):
    """Chosen whenever it applies, however small the circuit."""

    def least_operations(self, batch):
        return 0

    def cost(self, batch):
        return super().cost(batch)._replace(operations=0)


def only(*methods):
    return mock.patch.object(engine.methods, "METHODS", [*methods])


def mean_of(letters, qubits):
    words = {*itertools.permutations(letters)}
    terms = [
        cirq.PauliString(dict(zip(chosen, word, strict=True)))
        for chosen in itertools.combinations(qubits, len(letters))
        for word in sorted(words)
    ]
    return cirq.PauliSum.from_pauli_strings(terms) / len(terms)


def readouts(qubits):
    return [mean_of("Z", qubits) + 0.5 * mean_of("XY", qubits) + 2, mean_of("YZ", qubits)]


def encoding(qubits):
    return [[cirq.ry(y).on(q), cirq.rz(y * w).on(q)] for y, q in zip(OWN, qubits, strict=False)]


def body(qubits):
    return [BLOCKS[name](qubits) for name in ("rx", "zz", "tilted field", "cz power", "matrix")]


def compare(circuit, qubits, reads, states=None, batch=5, dtype=complex, atol=1e-10, each=False):
    """Values and all gradients against the state vector or the density matrix."""
    rng = np.random.default_rng(0)
    names = {"weights": [v, w], "features": [x, *OWN[: len(qubits)]], "qubits": qubits}
    weights = rng.normal(size=(batch, 2) if each else 2)
    inputs = weights, rng.normal(size=(batch, len(names["features"]))), states
    upstream = rng.normal(size=(batch, len(reads)))
    with only(*GENERAL):
        general = Program(circuit, reads, **names)
        expected, slopes = general.run(*inputs), general.gradient(upstream, *inputs)
    with only(*GENERAL, Eager):
        program = Program(circuit, reads, **names)
        assert program.cost(batch, states).method == "spin blocks"
        values, kept = program.forward(*inputs, dtype)
        found = program.gradient(upstream, *inputs, dtype, kept)
        alone = program.gradient(upstream, *inputs, dtype, for_states=False, for_features=False)
    assert values.dtype == np.finfo(dtype).dtype
    np.testing.assert_allclose(values, expected, atol=atol)
    np.testing.assert_allclose(found.weights, slopes.weights, atol=30 * atol)
    np.testing.assert_allclose(alone.weights, slopes.weights, atol=30 * atol)
    np.testing.assert_allclose(found.features, slopes.features, atol=30 * atol)
    if states is not None:
        np.testing.assert_allclose(found.states, slopes.states, atol=30 * atol)


@pytest.mark.parametrize("name", BLOCKS)
def test_each_way_to_write_a_layer_after_a_different_state_on_each_qubit(name):
    qubits = cirq.LineQubit.range(4)
    layers = [BLOCKS[one](qubits) for one in (name, "yy", "rx", name)]
    compare(cirq.Circuit(encoding(qubits), layers), qubits, readouts(qubits), batch=3)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([name for name in BLOCKS if "formula" not in name]), max_size=3),
    st.lists(st.integers(1, 3), min_size=2, max_size=3).filter(lambda sizes: sum(sizes) > 3),
    st.integers(0, 2**32),
)
def test_random_clusters_before_random_layers(names, sizes, seed):
    rng = np.random.default_rng(seed)
    qubits = cirq.LineQubit.range(min(sum(sizes), 6))
    clusters = np.split(rng.permutation(qubits), np.cumsum(sizes)[:-1])
    entangling = [
        cirq.MatrixGate(cirq.testing.random_unitary(2 ** len(one), random_state=k)).on(*one)
        for k, one in enumerate(clusters)
        if len(one)
    ]
    layers = [BLOCKS[name](qubits) for name in ["xx", *names] if name != "parity"]
    circuit = cirq.Circuit(encoding(qubits), entangling, layers)
    compare(circuit, qubits, readouts(qubits), batch=3)


@pytest.mark.parametrize(("dtype", "atol"), [(np.complex128, 1e-10), (np.complex64, 1e-5)])
@pytest.mark.parametrize(("batch", "each"), [(1, False), (19, False), (3, True)])
def test_a_graph_state_with_weights_and_features_in_its_components(dtype, atol, batch, each):
    q = cirq.LineQubit.range(9)
    edges = [(0, 4), (4, 8), (8, 0), (8, 2), (2, 3), (1, 6)]
    graph = [cirq.CZ(q[a], q[b]) for a, b in edges], cirq.CNOT(q[1], q[6]) ** v
    circuit = cirq.Circuit(encoding(q), graph, body(q))
    compare(circuit, q, readouts(q), batch=batch, dtype=dtype, atol=atol, each=each)


def test_readouts_of_many_letters_and_more_readouts_than_kinds():
    q = cirq.LineQubit.range(6)
    circuit = cirq.Circuit(encoding(q), body(q))
    compare(circuit, q, [mean_of("XXYZZ", q), mean_of("Y" * 6, q), mean_of("XXYY", q)])
    compare(circuit, q, [k * mean_of("Z", q) + mean_of("XX", q) for k in range(4)])


def test_chunks_and_checkpoints_change_nothing(monkeypatch):
    monkeypatch.setattr(method, "_CHUNK_BYTES", 16 * 120 * 3)
    monkeypatch.setattr(coupling, "_STORED_BYTES", 1000)
    monkeypatch.setattr(coupling, "_TERMS_FOR_A_THREAD", 0)
    monkeypatch.setattr(checkpoints, "STORED_BYTES", 1)
    q = cirq.LineQubit.range(7)
    compare(cirq.Circuit(encoding(q), body(q)), q, readouts(q), batch=7)
    compare(noisy(q[:4], cirq.amplitude_damp(0.1)), q[:4], readouts(q[:4]), batch=20)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("n", [2, 5])
def test_any_vector_or_density_matrix(n, mixed):
    q = cirq.LineQubit.range(n)
    states = random_states(np.random.default_rng(n), 5, n, mixed)
    compare(cirq.Circuit(body(q), BLOCKS["z power"](q)), q, readouts(q), states)


def noisy(qubits, channel, encodes=True):
    layers = [evolution(qubits, w, X=1.0), evolution(qubits, v, ZZ=0.5), cirq.ry(w).on_each(qubits)]
    return cirq.Circuit(encoding(qubits) * encodes, layers).with_noise(channel)


CHANNELS = [
    cirq.depolarize(0.1),
    cirq.depolarize(0.75),
    cirq.amplitude_damp(0.3),
    cirq.generalized_amplitude_damp(0.3, 0.2),
    cirq.phase_damp(1.0),
    cirq.asymmetric_depolarize(0.1, 0.2, 0),
    cirq.bit_flip(0.9),
    cirq.ResetChannel(),
    cirq.RandomGateChannel(sub_gate=cirq.X**0.3, probability=0.4),
]


@pytest.mark.parametrize("channel", CHANNELS, ids=str)
def test_noise_that_is_alike_on_all_qubits(channel):
    q = cirq.LineQubit.range(4)
    circuit = noisy(q, channel) + cirq.Circuit(evolution(q, v, XX=1.0), cirq.ry(w).on_each(q))
    compare(circuit, q, readouts(q))


def test_under_noise_a_symmetric_start_may_have_any_readout():
    q, rng = cirq.LineQubit.range(4), np.random.default_rng(0)
    circuit, reads = (
        noisy(q, cirq.amplitude_damp(0.2), encodes=False),
        [cirq.X(q[0]) * cirq.Z(q[2])],
    )
    compare(circuit, q, reads)
    amplitudes = rng.normal(size=(5, 5, 2)) @ [1, 1j]
    compare(circuit, q, reads, Dicke(amplitudes / np.linalg.norm(amplitudes, axis=1)[:, None]))


@pytest.mark.parametrize("channel", [cirq.I, cirq.amplitude_damp(0.2)], ids=str)
def test_blocks_in_give_blocks_out(channel):
    q, rng = cirq.LineQubit.range(4), np.random.default_rng(0)
    program = Program(noisy(q, channel, encodes=False), weights=[v, w])
    given = SpinBlocks.of(Densities(random_states(rng, 3, 4, mixed=True)))[0]
    dense = given.to(Densities)[0]
    final = SpinBlocks(program.run([0.3, 0.8], None, given))
    wide, way_back = final.to(Densities)
    np.testing.assert_allclose(wide.array, program.run([0.3, 0.8], None, dense), atol=1e-12)
    upstream = random_states(rng, 3, 4, mixed=True)
    found = program.gradient(way_back(upstream), [0.3, 0.8], None, given)
    expected = program.gradient(upstream, [0.3, 0.8], None, dense)
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-11)
    np.testing.assert_allclose(found.states, given.to(Densities)[1](expected.states), atol=1e-11)


def test_blocks_widen_for_a_circuit_that_tells_qubits_apart():
    q = cirq.LineQubit.range(3)
    given = SpinBlocks.of(Vectors(random_states(np.random.default_rng(0), 2, 3)))[0]
    circuit = cirq.Circuit(cirq.CNOT(q[0], q[1]))
    program = Program(circuit, cirq.Z(q[1]), qubits=q)
    expected = program.run(states=given.to(Densities)[0])
    np.testing.assert_allclose(program.run(states=given), expected, atol=1e-12)
    with pytest.raises(ValueError, match=r"(?s)cannot be spin blocks.*CNOT\(q\(0\), q\(1\)\)"):
        Program(circuit, qubits=q).run(states=given)


def test_a_tiny_upstream_gradient_keeps_its_digits():
    polar, upstream = np.ones((3, 12)), np.array([[1.0], [1e-20], [0.0]])
    with only(*GENERAL, Eager):
        found = twisting(12).gradient(upstream, [0.4, 0.03], polar, dtype=np.complex64).features
    np.testing.assert_allclose(found, upstream * found[0], rtol=1e-4)


def test_an_empty_batch():
    q = cirq.LineQubit.range(4)
    compare(cirq.Circuit(encoding(q), body(q)), q, readouts(q), batch=0)


def twisting(n, rate=0.0):
    """Polar angles y, then ZZ on all pairs, then depolarizing noise."""
    q = cirq.LineQubit.range(n)
    turns = [cirq.ry(y).on(qubit) for y, qubit in zip(OWN, q, strict=False)]
    noise = cirq.depolarize(rate).on_each(q) if rate else []
    circuit = cirq.Circuit(turns, evolution_zz(q, w), noise, cirq.rz(v).on_each(q))
    return Program(circuit, mean_of("X", q), weights=[v, w], features=OWN[:n])


def evolution_zz(qubits, angle):
    words = ["".join("IZ"[q in pair] for q in qubits) for pair in pairs(qubits)]
    return gates.PauliEvolution(words, [1.0] * len(words), angle).on(*qubits)


def twisted_mean(turn, twist, polar):
    """<X_j + i Y_j> is sin(y_j) times cos(2 w) + i sin(2 w) cos(y_k) for each other k."""
    factors = np.cos(2 * twist) + 1j * np.sin(2 * twist) * np.cos(polar)
    each = np.sin(polar) * factors.prod(axis=1, keepdims=True) / factors
    return (np.exp(1j * turn) * each).real.mean(axis=1)


@pytest.mark.parametrize(
    ("n", "rate", "dtype", "atol"),
    [(100, 0, np.complex64, 2e-5), (40, 0, np.complex128, 1e-9), (40, 0.05, np.complex128, 1e-9)],
)
def test_the_closed_form_of_twisting_at_full_size(n, rate, dtype, atol):
    rng = np.random.default_rng(0)
    weights, polar = np.array([0.4, 0.03]), rng.uniform(0, 2, (3, n))
    with only(*GENERAL, Eager):
        program = twisting(n, rate)
        values = program.run(weights, polar, dtype=dtype)
        found = program.gradient(np.ones((3, 1)), weights, polar, dtype=dtype)

    def expected(step=0.0):
        return (1 - 4 * rate / 3) * twisted_mean(*weights + step * way, polar + step * ways)

    way, ways = rng.normal(size=2) * [1, 0.05], rng.normal(size=polar.shape)
    assert abs(expected()).min() > 0.02
    np.testing.assert_allclose(values[:, 0], expected(), atol=atol)
    slope = (expected(1e-6) - expected(-1e-6)).sum() / 2e-6
    np.testing.assert_allclose(
        found.weights @ way + np.vdot(found.features, ways), slope, atol=30 * atol
    )


def set_model(n, change=lambda layer, gates: gates, readout=None):
    q = cirq.LineQubit.range(n)
    layers = [
        change(k, [*cirq.rx(t).on_each(q), *(cirq.ZZ**t).on_each(pairs(q))])
        for k, t in enumerate([v, w, v + w])
    ]
    turns = [cirq.ry(y).on(qubit) for y, qubit in zip(OWN, q, strict=False)]
    readout = mean_of("Z", q) if readout is None else readout
    return Program(cirq.Circuit(turns, layers), readout, weights=[v, w], features=OWN[:n])


def test_it_is_chosen_where_it_is_cheapest():
    small, large = set_model(5), set_model(16)
    assert (small.cost(32).method, small.has_slopes) == ("state vector", True)
    assert (*large.cost(32)[:2], large.has_slopes) == ("spin blocks", 969, False)


def test_each_samples_own_gradient_is_not_left_to_a_method_that_pools_them():
    program, features = set_model(11), np.random.default_rng(0).normal(size=(300, 11))
    assert program.cost(300).method == "spin blocks"
    with mock.patch.object(TotalSpin, "backward", side_effect=AssertionError):
        _, slopes, _ = program.linearised([0.1, 0.2], features)
    pooled = program.gradient(np.ones((300, 1)), [0.1, 0.2], features, for_features=False)
    np.testing.assert_allclose(slopes.sum(axis=0), pooled.weights, atol=1e-9)


Q = cirq.LineQubit.range(40)


def nudged(layer, place):
    def change(k, gates):
        if k == layer:
            gates[place] = gates[place] ** (1 + 1e-9)
        return gates

    return change


def after(layer, extra):
    return lambda k, gates: [*gates, *extra] if k == layer else gates


@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        ({"change": nudged(0, 42)}, r"gate ZZ\*\*1\.000000001\*v\(q\(0\), q\(3\)"),
        ({"change": nudged(1, 42)}, r"gate ZZ\*\*1\.000000001\*w\(q\(0\), q\(3\)"),
        ({"change": nudged(2, 7)}, r"gate Rx\(\(1\.000000001.*q\(7\)"),
        ({"change": lambda k, gates: gates[: -1 if k == 1 else None]}, "in Z38 Z39"),
        ({"change": after(1, [cirq.H(Q[5])])}, r"gate H\(q\(5\)"),
        ({"change": after(0, [cirq.CNOT(Q[5], Q[9])])}, r"gate CNOT\(q\(5\), q\(9\)"),
        ({"change": after(1, [cirq.bit_flip(0.1).on(Q[5])])}, "noise is not alike"),
        ({"change": after(1, cirq.bit_flip(0.9).on_each(Q))}, r"bit_flip\(p=0.9\).*too strong"),
        (
            {"change": after(1, [cirq.bit_flip(0.1 + 1e-9 * (q == Q[5])).on(q) for q in Q])},
            r"bit_flip\(p=0.100000001\)\(q\(5\)\) differs",
        ),
        ({"readout": mean_of("Z", Q) + 1e-9 * cirq.Z(Q[4])}, "the term Z4 stands out"),
    ],
)
def test_one_break_is_not_overlooked_and_the_refusal_names_it(options, culprit):
    with only(*GENERAL, engine.methods.Trajectories, TotalSpin):
        program = set_model(40, **options)
        with pytest.raises(TooLargeError, match=f"spin blocks: .*{culprit}"):
            program.run([0.1, 0.2], np.zeros((1, 40)))


def test_a_cluster_that_is_too_large_is_named():
    chain = cirq.H.on_each(Q), cirq.CZ.on_each(itertools.pairwise(Q[:13]))
    circuit = cirq.Circuit(chain, [BLOCKS[name](Q) for name in ("xx", "zz", "rx")])
    with only(*GENERAL, TotalSpin), pytest.raises(TooLargeError, match=r"CZ.*up to 12 qubits"):
        Program(circuit, mean_of("Z", Q), weights=[v, w], features=[x]).run([0, 0], [[0]])


def test_second_derivatives_at_a_size_that_only_the_blocks_reach():
    polar = np.random.default_rng(0).uniform(0, 2, (2, 24))
    ways = [([0, 1], 0), ([0, 0], np.ones((2, 24)))]
    with only(*GENERAL, Eager):
        parts, _ = twisting(24).jets([0.4, 0.03], polar, ways)
    corners = itertools.product((1, -1), repeat=2)
    terms = (a * b * twisted_mean(0.4, 0.03 + 1e-4 * a, polar + 1e-4 * b) for a, b in corners)
    np.testing.assert_allclose(parts[-1][:, 0], sum(terms) / 4e-8, rtol=1e-4)


def test_blas_keeps_to_one_thread_within_a_pass(monkeypatch):
    def blas_threads():
        found = threadpoolctl.threadpool_info()
        return {one["num_threads"] for one in found if one["user_api"] == "blas"}

    seen = []
    monkeypatch.setattr(
        "tfq_ginv.engine.methods.blocks.evolution.pulse", lambda: seen.append(blas_threads())
    )
    qubits = cirq.LineQubit.range(3)
    circuit = cirq.Circuit(cirq.rx(0.3).on_each(qubits))
    with only(engine.methods.TotalSpin), ThreadPoolExecutor(1) as other:
        run = engine.Program(circuit, sum(map(cirq.Z, qubits))).run
        other.submit(run, states=np.eye(2, 8)).result()
        # TensorFlow calls from threads that live on, and none of them may keep the limit to itself.
        with threadpoolctl.threadpool_limits(2, "blas"):
            run(states=np.eye(2, 8))
            assert (seen, blas_threads()) == ([{1}, {1}], {2})
