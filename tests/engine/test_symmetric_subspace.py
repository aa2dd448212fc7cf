import itertools
import math

import cirq
import numpy as np
import pytest
import scipy.stats
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import circuits, gates, groups
from tfq_ginv.engine import Program
from tfq_ginv.spin.dicke import kind_matrix
from tfq_ginv.states import Dicke

v, w, x = sympy.symbols("v w x")
NAMES = {"weights": [v, w], "features": [x]}


def embedding(n):
    """[n + 1, 2^n]: the Dicke states."""
    ones = np.array([index.bit_count() for index in range(2**n)])
    return np.array([(ones == k) / math.sqrt(math.comb(n, k)) for k in range(n + 1)])


def random_states(rng, batch, n):
    states = rng.normal(size=(batch, n + 1)) + 1j * rng.normal(size=(batch, n + 1))
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def pairs(qubits):
    return list(itertools.combinations(qubits, 2))


def orbit(letters, n):
    return sorted(set(map("".join, itertools.permutations(letters.ljust(n, "I")))))


def evolution(qubits, time, **weights):
    terms = [(word, c) for letters, c in weights.items() for word in orbit(letters, len(qubits))]
    return gates.PauliEvolution(*zip(*terms, strict=True), time).on(*qubits)


def anneal(qubits, factors, spoiled=False):
    n = len(qubits)
    generators = [[(word, 1.0) for word in orbit(letters, n)] for letters in ("X", "ZZ")]
    generators += [[(word, 0.5)] for word in orbit("Z", n)]
    schedule = np.random.default_rng(0).normal(size=(3, 3, 2))[:, [0, 1, *[2] * n]]
    schedule[-1, -1, 0] += spoiled
    rest = tuple(range(1, n + 2))
    factors = [(0,), rest] if factors == 2 else [(0, *rest)]
    return gates.ProductFormula(generators, factors, schedule, [w, x]).on(*qubits)


def ladder(a, b, c):
    wrap = [cirq.CNOT(a, b), cirq.CNOT(b, c)]
    return [wrap, cirq.rz(v * x).on(c), wrap[::-1]]


UNITARY = cirq.MatrixGate(cirq.testing.random_unitary(2, random_state=0))
BLOCKS = {
    "rx": lambda q: cirq.rx(w).on_each(q),
    "ry of a feature": lambda q: cirq.ry(v * sympy.sin(x) + 0.3).on_each(q),
    "z power": lambda q: (cirq.Z**x).on_each(q),
    "split rz": lambda q: [cirq.rz(w).on_each([q[0]] * 2), cirq.rz(2 * w).on_each(q[1:])],
    "hadamard": lambda q: cirq.H.on_each(q),
    "hadamard power": lambda q: (cirq.H**w).on_each(q),
    "matrix": lambda q: UNITARY.on_each(q),
    "phased x": lambda q: cirq.PhasedXPowGate(phase_exponent=x, exponent=v).on_each(q),
    "cz": lambda q: cirq.CZ.on_each(pairs(q)),
    "cz power": lambda q: (cirq.CZ**v).on_each(pairs(q)),
    "controlled rz": lambda q: cirq.rz(w).controlled().on_each(itertools.permutations(q, 2)),
    "ccz": lambda q: (cirq.CCZ**w).on_each(itertools.combinations(q, 3)),
    "zz": lambda q: (cirq.ZZ**w).on_each(pairs(q)),
    "xx": lambda q: (cirq.XX ** (v * x)).on_each(pairs(q)),
    "yy": lambda q: (cirq.YY**0.3).on_each(pairs(q)),
    "cnots": lambda q: [[cirq.CNOT(a, b), cirq.rz(w)(b), cirq.CNOT(a, b)] for a, b in pairs(q)],
    "ladders": lambda q: [ladder(*triple) for triple in itertools.combinations(q, 3)],
    "tilted field": lambda q: evolution(q, w, X=0.6, Y=0.8),
    "ising": lambda q: evolution(q, v, X=0.7, ZZ=1.0),
    "xx in a field": lambda q: evolution(q, v, XX=1.0, Y=0.3),
    "two axes": lambda q: evolution(q, x, XY=1.0),
    "varying ratio": lambda q: evolution(q, 0.4, Y=w, ZZ=x, XZ=v * x),
    "shared ratio": lambda q: evolution(q, 0.4, X=w, ZZ=v),
    "parity": lambda q: evolution(q, 1.0, **{"X" * len(q): w, "ZZ": x}),
    "phase": lambda q: cirq.global_phase_operation(sympy.exp(sympy.I * w)),
    "formula": lambda q: anneal(q, 2),
    "exact formula": lambda q: anneal(q, 1),
}


def check_against_full_simulation(circuit, qubits, seed=0):
    n, rng = len(qubits), np.random.default_rng(seed)
    inputs = rng.normal(size=2), rng.normal(size=(3, 1))
    states, basis = random_states(rng, 3, n), embedding(n)
    program = Program(circuit, qubits=qubits, **NAMES)
    resolved = cirq.resolve_parameters(
        circuit, {v: inputs[0][0], w: inputs[0][1], x: inputs[1][0, 0]}
    )
    final = program.run(*inputs, Dicke(states))
    np.testing.assert_allclose(
        final[0] @ basis, resolved.unitary(qubits) @ (states[0] @ basis), atol=1e-11
    )
    upstream = random_states(rng, 3, n)
    found = program.gradient(upstream, *inputs, Dicke(states))
    full = program.gradient(upstream @ basis, *inputs, states @ basis)
    np.testing.assert_allclose(found.weights, full.weights, atol=1e-9)
    np.testing.assert_allclose(found.features, full.features, atol=1e-9)
    np.testing.assert_allclose(found.states @ basis, full.states, atol=1e-10)


@pytest.mark.parametrize("n", [2, 3, 5])
@pytest.mark.parametrize("name", BLOCKS)
def test_each_way_to_write_a_symmetric_layer(name, n):
    q = cirq.LineQubit.range(n)
    circuit = cirq.Circuit(cirq.ry(0.4).on_each(q), BLOCKS[name](q), cirq.rx(v).on_each(q))
    check_against_full_simulation(circuit, q)


@settings(max_examples=25)
@given(st.lists(st.sampled_from(sorted(BLOCKS)), max_size=5), st.integers(2, 5), st.integers(0, 99))
def test_any_sequence_of_layers_in_any_order_of_qubits(names, n, seed):
    q, rng = cirq.LineQubit.range(n), np.random.default_rng(seed)
    circuit = cirq.Circuit(BLOCKS[name]([q[k] for k in rng.permutation(n)]) for name in names)
    check_against_full_simulation(circuit, q, seed)


def test_commuting_gates_may_be_shuffled_across_layers():
    q = cirq.LineQubit.range(4)
    diagonal = [*(cirq.ZZ**w).on_each(pairs(q)), *cirq.rz(x).on_each(q), *cirq.CZ.on_each(pairs(q))]
    order = np.random.default_rng(0).permutation(len(diagonal))
    circuit = cirq.Circuit(cirq.H.on_each(q), [diagonal[k] for k in order], cirq.rx(v).on_each(q))
    check_against_full_simulation(circuit, q)
    around = [cirq.rz(w)(q[0]), evolution(q, v, ZZ=1.0), cirq.rz(w).on_each(q[1:])]
    check_against_full_simulation(cirq.Circuit(cirq.H.on_each(q), around), q)


SPOILED = {
    "idle qubit": lambda q: cirq.rx(w).on_each(q[1:]),
    "another symbol": lambda q: [cirq.rx(w).on_each(q[1:]), cirq.rx(v)(q[0])],
    "nearly equal": lambda q: [cirq.rx(w).on_each(q[1:]), cirq.rx(w * (1 + 1e-9))(q[0])],
    "ring": lambda q: (cirq.ZZ**w).on_each(zip(q, q[1:] + q[:1], strict=True)),
    "order on one qubit": lambda q: [
        cirq.rz(v)(q[0]),
        cirq.rx(w).on_each(q),
        cirq.rz(v).on_each(q[1:]),
    ],
    "pairs that do not commute": lambda q: (cirq.ISWAP**w).on_each(pairs(q)),
    "constant such pairs": lambda q: cirq.SQRT_ISWAP.on_each(pairs(q)),
    "cnots": lambda q: cirq.CNOT.on_each(pairs(q)),
    "controlled rx": lambda q: cirq.rx(w).controlled().on_each(itertools.permutations(q, 2)),
    "last step": lambda q: anneal(q, 2, spoiled=True),
}


@pytest.mark.parametrize("name", SPOILED)
def test_a_circuit_that_breaks_the_symmetry_leaves_the_subspace(name):
    q, start = cirq.LineQubit.range(4), Dicke(np.eye(1, 5, 1))
    circuit = cirq.Circuit(cirq.H.on_each(q), SPOILED[name](q))
    program = Program(circuit, cirq.Z(q[0]), **NAMES)
    assert not program.is_symmetric
    assert program.cost(1, start).method == "state vector"
    found, wanted = (program.run([0.1, 0.2], [[0.3]], one) for one in (start, start.expanded()))
    np.testing.assert_allclose(found, wanted, atol=1e-12)
    with pytest.raises(ValueError, match="symmetric"):
        Program(circuit, **NAMES).run([0.1, 0.2], [[0.3]], start)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex128, 1e-10), (np.complex64, 3e-4)])
def test_readouts_need_no_symmetry(dtype, tolerance):
    n, rng = 6, np.random.default_rng(1)
    q, circuit = cirq.LineQubit.range(n), circuits.equivariant(groups.Symmetric(n), 2)
    names = sorted(cirq.parameter_names(circuit))
    strings = [cirq.DensePauliString(rng.integers(4, size=n).tolist()).on(*q) for _ in range(12)]
    readout = [*strings, 0.5 * strings[0] - strings[1] + 2, cirq.PauliSum()]
    program = Program(circuit, readout, weights=names)
    batch, basis = 35, embedding(n)
    weights, states = rng.normal(size=(batch, len(names))), random_states(rng, batch, n)
    outputs, kept = program.forward(weights, None, Dicke(states), dtype)
    assert outputs.dtype == np.finfo(dtype).dtype
    np.testing.assert_allclose(outputs, program.run(weights, None, states @ basis), atol=tolerance)
    upstream = rng.normal(size=outputs.shape)
    found = program.gradient(upstream, weights, None, Dicke(states), dtype, kept)
    full = program.gradient(upstream, weights, None, states @ basis)
    np.testing.assert_allclose(found.weights, full.weights, atol=tolerance)
    np.testing.assert_allclose(found.states, full.states @ basis.T, atol=tolerance)
    assert program.run(weights[:0], None, Dicke(states[:0])).shape == (0, len(readout))


def test_the_subspace_is_chosen_from_zero_and_agrees():
    q, rng = cirq.LineQubit.range(14), np.random.default_rng(2)
    circuit = cirq.Circuit(BLOCKS[name](q) for name in ("ry of a feature", "zz", "rx", "cz", "xx"))
    program = Program(circuit, [cirq.X(q[0]), cirq.Y(q[1]) * cirq.Z(q[5])], **NAMES)
    assert program.cost(4)[:2] == ("symmetric subspace", 15)
    inputs, zeros = (rng.normal(size=2), rng.normal(size=(4, 1))), np.eye(1, 2**14).repeat(4, 0)
    np.testing.assert_allclose(program.run(*inputs), program.run(*inputs, zeros), atol=1e-11)
    found, full = (program.gradient(np.ones((4, 2)), *inputs, start) for start in (None, zeros))
    np.testing.assert_allclose(found.weights, full.weights, atol=1e-9)
    np.testing.assert_allclose(found.features, full.features, atol=1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex128, 1e-11), (np.complex64, 1e-5)])
def test_one_axis_twisting_of_hundreds_of_qubits_has_its_closed_form(dtype, tolerance):
    n, q = 200, cirq.LineQubit.range(200)
    words = ["".join("IY"[k in pair] for k in range(n)) for pair in pairs(range(n))]
    twist = gates.PauliEvolution(words, [1.0] * len(words), x / 2).on(*q)
    readout = [cirq.Z(q[0]), cirq.X(q[0]) * cirq.Y(q[1])]
    program, times = Program(cirq.Circuit(twist), readout, features=[x]), np.c_[[0.02, 0.1, 3.1]]
    cosine, sine = np.cos(times), np.sin(times)
    expected = np.c_[cosine ** (n - 1), sine * cosine ** (n - 2)]
    np.testing.assert_allclose(program.run(features=times, dtype=dtype), expected, atol=tolerance)
    slope = program.gradient([[1.0, 0.0]] * 3, features=times, dtype=dtype).features
    np.testing.assert_allclose(slope, (1 - n) * sine * cosine ** (n - 2), atol=n * tolerance)


def test_a_thousand_qubits_turn_into_a_binomial():
    n, q = 1000, cirq.LineQubit.range(1000)
    final = Program(cirq.Circuit(cirq.ry(1.0).on_each(q))).run(states=Dicke(np.eye(1, n + 1)))
    expected = np.sqrt(scipy.stats.binom.pmf(range(n + 1), n, np.sin(0.5) ** 2))
    np.testing.assert_allclose(final[0], expected, atol=1e-11)


def test_long_words_lose_no_digits():
    """On a product state a word is a product, though its matrix holds huge alternating sums."""
    n, polar, azimuth = 400, 0.05, 0.7
    ones = np.arange(n + 1)
    state = np.sqrt(scipy.stats.binom.pmf(ones, n, np.sin(polar / 2) ** 2)) * np.exp(
        1j * azimuth * ones
    )
    bloch = np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)
    for kind in (0, 0, 200), (1, 2, 197), (100, 100, 100):
        value = np.vdot(state, kind_matrix(n, kind) @ state)
        assert value == pytest.approx(np.prod(np.power(bloch, kind)), abs=1e-13)


def test_a_deep_ansatz_on_a_hundred_qubits_has_the_slope_of_its_values():
    circuit, rng = circuits.equivariant(groups.Symmetric(100), 3), np.random.default_rng(3)
    names = sorted(cirq.parameter_names(circuit))
    program = Program(circuit, cirq.Z(cirq.LineQubit(0)), weights=names)
    weights, direction = rng.normal(size=(2, 18))
    above, below = program.run(weights + np.outer([1e-7, -1e-7], direction))[:, 0]
    slope = program.gradient([[1.0]], weights).weights @ direction
    assert slope == pytest.approx((above - below) / 2e-7, rel=1e-4)


def test_a_symbol_of_one_gate_ends_the_search_before_any_matrix_is_passed(monkeypatch):
    qubits, symbols = cirq.LineQubit.range(9), sympy.symbols("v:9")
    circuit = cirq.Circuit(map(cirq.CNOT, qubits[::2], qubits[1::2]))
    circuit.append(cirq.ry(symbol).on(qubit) for symbol, qubit in zip(symbols, qubits, strict=True))
    monkeypatch.delattr("tfq_ginv.engine.methods.symmetric.layers._Frame.passed")
    assert not Program(circuit, cirq.Z(qubits[0]), weights=symbols).is_symmetric
