import functools
import itertools
from xml.dom import minidom

import cirq
import numpy as np
import pytest
import scipy.linalg
import sympy
from cirq.contrib.svg import circuit_to_svg
from hypothesis import given, settings
from hypothesis import strategies as st

import tfq_ginv
from tfq_ginv.gates import CompositeGate, PauliEvolution, ProductFormula, evolve, json_resolver

x, t = sympy.symbols("x t")
a, b, c = cirq.LineQubit.range(3)
GENERATORS = [[("XI", 1.0), ("IX", 0.5)], [("ZZ", 1.0)], [("YZ", -0.3), ("II", 0.2)]]
FACTORS = [[0], [1, 2], [0]]
SCHEDULE = np.random.default_rng(0).normal(size=(3, 3, 2))
GATES = [
    PauliEvolution(["ZZ", "XI", "II"], [1.0, 0.5, 0.2], 0.7),
    PauliEvolution(["ZZI", "XXI", "IIY", "YYY", "III"], [1.0, 0.5, -2, 0.3, 0.2], 0.7),
    PauliEvolution(["ZZ", "XI"], [x, 2], t),
    PauliEvolution(["X"], [1]),
    ProductFormula(GENERATORS, FACTORS, SCHEDULE, [1, 0.4]),
    ProductFormula(GENERATORS, FACTORS, SCHEDULE, [1, 2 * x]),
    CompositeGate(cirq.FrozenCircuit(cirq.H(a), cirq.CNOT(a, b)), (2, 2), "Bell"),
]


def hamiltonian(terms):
    paulis = {letter: cirq.unitary(getattr(cirq, letter)) for letter in "IXYZ"}
    return sum(
        weight * functools.reduce(np.kron, [paulis[letter] for letter in word])
        for word, weight in terms
    )


def exponential(terms, time=1.0):
    return scipy.linalg.expm(-1j * time * hamiltonian(terms))


def random_terms(width):
    term = st.tuples(st.text("IXYZ", min_size=width, max_size=width), st.floats(-2, 2))
    return st.lists(term, min_size=1, max_size=5)


TERMS = st.integers(1, 3).flatmap(random_terms)


@pytest.mark.filterwarnings("ignore:Skipped assert_qasm")
@pytest.mark.parametrize("gate", GATES, ids=str)
def test_cirq_protocols_agree(gate):
    cirq.testing.assert_implements_consistent_protocols(
        gate, global_vals={"tfq_ginv": tfq_ginv}, ignore_decompose_to_default_gateset=True
    )
    cirq.testing.assert_json_roundtrip_works(
        gate, resolvers=[json_resolver, *cirq.DEFAULT_RESOLVERS]
    )


def test_equality_and_hash():
    tester = cirq.testing.EqualsTester()
    for gate in GATES:
        tester.add_equality_group(gate, gate**1, type(gate)(**gate._json_dict_()))
    zeros = np.zeros((1, 3, 2))
    tester.add_equality_group(
        *(ProductFormula(GENERATORS, FACTORS, schedule, [1, 0.4]) for schedule in (zeros, -zeros))
    )


@settings(max_examples=60)
@given(TERMS, st.floats(-5, 5))
def test_every_view_is_the_matrix_exponential(terms, time):
    gate = PauliEvolution(*zip(*terms, strict=True), time)
    expected = exponential(terms, time)
    qubits = cirq.LineQubit.range(gate.num_qubits())
    np.testing.assert_allclose(cirq.unitary(gate), expected, atol=1e-9)
    np.testing.assert_allclose(cirq.Circuit(gate.on(*qubits)).unitary(), expected, atol=1e-9)
    np.testing.assert_allclose(cirq.unitary(gate**-1), expected.conj().T, atol=1e-9)
    decomposed = cirq.Circuit(cirq.decompose_once(gate.on(*qubits), gate.on(*qubits)))
    np.testing.assert_allclose(decomposed.unitary(qubits), expected, atol=1e-9)


def test_decomposes_only_where_exact():
    assert cirq.decompose_once(evolve(cirq.X(a) + cirq.Z(a), 1), None) is None
    words = ["ZZI", "XXI", "IIY", "YYY", "III"]
    gate = PauliEvolution(words, [x, 1, 2, sympy.sin(x), x], t)
    values = {"x": 0.4, "t": 1.3}
    decomposed = cirq.resolve_parameters(cirq.Circuit(cirq.decompose_once(gate(a, b, c))), values)
    expected = exponential(zip(words, [0.4, 1, 2, np.sin(0.4), 0.4], strict=True), 1.3)
    np.testing.assert_allclose(decomposed.unitary(), expected, atol=1e-9)


def test_simulator_runs_a_gate_too_wide_for_a_matrix():
    qubits = cirq.LineQubit.range(14)
    operation = evolve(sum(cirq.X(q) + 0.1 * q.x * cirq.Z(q) for q in qubits), 0.6)
    state = cirq.Simulator(dtype=np.complex128).simulate(cirq.Circuit(operation))
    factors = [exponential([("X", 1), ("Z", 0.1 * q.x)], 0.6)[:, 0] for q in qubits]
    expected = functools.reduce(np.kron, factors)
    np.testing.assert_allclose(state.final_state_vector, expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"qubits is too large: .* the limit is 13"):
        cirq.unitary(operation)


def test_controlled_and_on_permuted_qubits():
    gate = GATES[0]
    ours = cirq.Circuit(gate(c, a).controlled_by(b))
    reference = cirq.Circuit(cirq.MatrixGate(cirq.unitary(gate))(c, a).controlled_by(b))
    np.testing.assert_allclose(ours.unitary(), reference.unitary(), atol=1e-9)


def test_evolve():
    operation = evolve(cirq.PauliString(cirq.Z(c), cirq.X(a), coefficient=x) + cirq.Y(a) + 2, t)
    assert operation.qubits == (a, c)
    resolved = cirq.resolve_parameters(operation, {"x": 0.5, "t": 2})
    expected = exponential([("XZ", 0.5), ("YI", 1), ("II", 2)], 2)
    np.testing.assert_allclose(cirq.unitary(resolved), expected, atol=1e-9)
    scalars = cirq.Circuit(cirq.I(a), evolve(cirq.PauliSum(), 1), evolve(2, 1))
    np.testing.assert_allclose(scalars.unitary(), np.exp(-2j) * np.eye(2))
    assert "exp(-i" in str(scalars) + str(cirq.Circuit(operation))


def test_product_formula_follows_its_definition():
    expected = np.eye(4)
    for angles in SCHEDULE @ [1, 0.4]:
        for factor in FACTORS:
            terms = [(word, angles[g] * weight) for g in factor for word, weight in GENERATORS[g]]
            expected = exponential(terms) @ expected
    gate = cirq.resolve_parameters(GATES[5], {"x": 0.2})
    np.testing.assert_allclose(cirq.unitary(gate), expected, atol=1e-9)
    np.testing.assert_allclose(cirq.unitary(gate**-2) @ expected @ expected, np.eye(4), atol=1e-9)
    np.testing.assert_allclose(cirq.unitary(gate**0), np.eye(4))
    symbolic = cirq.Circuit(cirq.decompose_once(GATES[5](a, b)))
    resolved = cirq.resolve_parameters(symbolic, {"x": 0.2})
    np.testing.assert_allclose(resolved.unitary(), expected, atol=1e-9)
    assert cirq.pow(gate, 0.5, None) is None


@settings(max_examples=40)
@given(TERMS, st.floats(-1, 1), st.integers(1, 4), st.sampled_from([1, 2, 4]))
def test_trotter_error_is_within_its_bound(terms, time, steps, order):
    gate = PauliEvolution(*zip(*terms, strict=True), time)
    difference = cirq.unitary(gate.trotterized(steps, order)) - exponential(terms, time)
    assert np.linalg.norm(difference, 2) <= gate.trotter_error(steps, order) + 1e-9


@pytest.mark.parametrize("order", [1, 2, 4, 6])
def test_trotter_error_falls_at_its_order(order):
    gate = PauliEvolution(["ZZ", "XI", "IX", "YI"], [x, 0.5 * x, 1, 0.7], t)

    def error(steps):
        pair = cirq.resolve_parameters([gate, gate.trotterized(steps, order)], {"x": 0.8, "t": 0.5})
        return np.linalg.norm(cirq.unitary(pair[0]) - cirq.unitary(pair[1]), 2)

    assert error(2) / error(4) == pytest.approx(2**order, rel=0.1)


def test_trotterized_decomposes_into_cirq_gates():
    operations = cirq.decompose(GATES[0].trotterized(2)(a, b))
    assert all(type(op.gate).__module__.startswith("cirq.") for op in operations)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: evolve(1j * cirq.X(a), 1), "Hermitian"),
        (lambda: evolve(cirq.PauliString(cirq.X(a), cirq.Y(a), coefficient=x), 1), "Hermitian"),
        (lambda: evolve(cirq.X(a), 1j), "time must be real"),
        (lambda: cirq.resolve_parameters(GATES[2], {"x": 1j}), "Hermitian"),
        (lambda: PauliEvolution(["X"], [np.nan]), "finite"),
        (lambda: PauliEvolution(["X"], ["x"]), "number or a sympy"),
        (lambda: PauliEvolution("XX", [1, 1]), "sequence of strings"),
        (lambda: PauliEvolution(["X", "XX"], [1, 1]), "one length"),
        (lambda: PauliEvolution(["A"], [1]), "IXYZ"),
        (lambda: PauliEvolution(["X"], [1, 2]), "1 words but 2"),
        (lambda: GATES[0].trotterized(0), "steps"),
        (lambda: GATES[0].trotterized(1, 3), "order"),
        (lambda: GATES[2].trotter_error(1), "resolve"),
        (lambda: ProductFormula(GENERATORS, [[3]], SCHEDULE, [1, 1]), "index the 3"),
        (lambda: ProductFormula(GENERATORS, FACTORS, SCHEDULE, [1]), "shape"),
        (lambda: ProductFormula(GENERATORS, FACTORS, 1j * SCHEDULE, [1, 1]), "real"),
        (lambda: ProductFormula([[("X", x)]], [[0]], [[[1]]], [1]), "symbols in parameters"),
    ],
)
def test_bad_input_is_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_diagrams_stay_narrow_and_their_svg_is_well_formed():
    qubits = cirq.LineQubit.range(8)
    chain = sum(cirq.Z(p) * cirq.Z(q) + cirq.X(p) for p, q in itertools.pairwise(qubits))
    assert str(evolve(chain, t).gate) == "exp(-i t (14 terms: ZZ, X))"
    assert str(evolve(cirq.X(a) - 0.5 * cirq.Z(a) - cirq.Y(a)).gate) == "exp(-i (X - 0.5 Z - Y))"
    long = evolve(cirq.X(a), sum(sympy.symbols("angle:50")))
    assert len(cirq.circuit_diagram_info(long).wire_symbols[0]) == 60
    named = CompositeGate(cirq.FrozenCircuit(cirq.H(a)), (2,), "<b>\n&")
    page = minidom.parseString(circuit_to_svg(cirq.Circuit(evolve(chain, t), named.on(a), long)))
    labels = {text.firstChild.data for text in page.getElementsByTagName("text")}
    assert {"exp(-i t (14 terms: ZZ, X))", "<b> &"} <= labels
