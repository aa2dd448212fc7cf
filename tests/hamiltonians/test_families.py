import cirq
import networkx as nx
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import serialization
from tfq_ginv.feature_maps import Adiabatic
from tfq_ginv.groups import Automorphisms, twirl
from tfq_ginv.hamiltonians import Family, cluster, ising, transverse_ising, xxz
from tfq_ginv.hamiltonians.ground import plus_state
from tfq_ginv.hamiltonians.splitting import commuting_groups
from tfq_ginv.hamiltonians.subspace import Subspace
from tfq_ginv.paulis.strings import to_pauli_sum

X, Y, Z = cirq.X, cirq.Y, cirq.Z
a, b, c = cirq.LineQubit.range(3)


def test_built_in_families_are_their_formulas():
    bonds = [(a, b), (b, c), (c, a)]
    xx, yy, zz = (sum(p(u) * p(v) for u, v in bonds) for p in (X, Y, Z))
    x, z = (p(a) + p(b) + p(c) for p in (X, Z))
    assert ising(3, h=0.5)(2.0) == zz + 2 * z + 0.5 * x
    assert transverse_ising(3)(0.5) == -zz - 0.5 * x
    assert xxz(3)(0.5) == xx + yy + 0.5 * zz
    stabilizers = X(a) * Z(b) + Z(a) * X(b) * Z(c) + Z(b) * X(c)
    chain = X(a) * X(b) + X(b) * X(c)
    assert cluster(3, periodic=False)([2, 3]) == -stabilizers - 2 * x - 3 * chain


def test_a_graph_has_sorted_nodes_and_keeps_its_weights_and_isolated_nodes():
    graph = nx.Graph([("z", "a", {"weight": 2.0})])
    graph.add_node("m")
    family = xxz(graph)
    assert family.qubits == (a, b, c)
    assert family.terms == [cirq.PauliSum.wrap(2 * Z(a) * Z(c))]


def test_a_graph_s_family_has_the_graph_s_automorphisms():
    path = nx.Graph([(1, 0), (1, 2)])  # Its own order of nodes is 1, 0, 2.
    matrix = ising(path)(0.5).matrix()
    np.testing.assert_allclose(twirl(matrix, Automorphisms(path)), matrix, atol=1e-12)


def test_a_family_prints_as_a_short_formula():
    family = Family(0.3 * X(a) * Y(b) - 1.5, [-Z(a), 0])
    assert repr(family) == "<Family on 2 qubits: 0.3 X0 Y1 - 1.5 + x0 (- Z0) + x1 (0)>"
    assert ising(50, periodic=False)._repr_latex_() == (
        r"$H(x) = Z_{0} Z_{1} + Z_{1} Z_{2} + Z_{2} Z_{3} + \dots + 0.2 X_{0} + 0.2 X_{1} + "
        r"0.2 X_{2} + \dots + x_{0} \left(Z_{0} + Z_{1} + Z_{2} + \dots\right)$"
    )


def test_a_family_survives_saving():
    family = Family(0.3 * X(a) * Y(b) + 1.5, [Z(a), Z(b) - X(a)], qubits=[c, b, a])
    assert serialization.decode(serialization.encode(family)) == family != ising(3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Family(1j * Z(a), X(a)), "fixed is not a Hermitian"),
        (lambda: Family(Z(a), [X(a), X(a) * Z(a)]), r"terms\[1\] is not a Hermitian"),
        (lambda: Family(float("nan") * Z(a), X(a)), "finite"),
        (
            lambda: Family(Z(a), cirq.PauliString(X(a), coefficient=sympy.Symbol("w"))),
            "numbers as coefficients",
        ),
        (lambda: Family(Z(a), X(b), qubits=[a]), "not in"),
        (lambda: Family(Z(a), []), "empty"),
        (lambda: ising(1), "2 or more"),
        (lambda: ising(nx.DiGraph([(0, 1)])), "undirected"),
        (lambda: ising(3)([1, 2]), "1 real number"),
    ],
)
def test_bad_families_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("family", "dimension"),
    [
        (ising(4), 6),
        (ising(10), 78),  # binary bracelets
        (ising(4, periodic=False), 10),
        (transverse_ising(4), 4),
        (ising(nx.complete_graph(7)), 8),
    ],
)
def test_the_sector_has_one_state_for_each_orbit(family, dimension):
    assert Subspace(family.operators, plus_state(len(family.qubits))).dimension == dimension


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.text("IXYZ", min_size=4, max_size=4), st.sampled_from([1.0, -1.0, 0.3])),
        min_size=1,
        max_size=3,
    )
)
def test_the_sector_is_invariant_and_bounds_the_energy(seeds):
    terms = tuple((word[k:] + word[:k], weight) for word, weight in seeds for k in range(4))
    qubits = cirq.LineQubit.range(4)
    dense = to_pauli_sum(terms, qubits).matrix(qubits)
    sector = Subspace([terms], plus_state(4))
    basis = sector.expand(np.eye(sector.dimension)).T
    assert sector.dimension <= 6
    np.testing.assert_allclose(dense @ basis, basis @ sector.matrices()[0].toarray(), atol=1e-12)
    bound = np.linalg.eigvalsh(sector.stoquastic_matrix(np.ones(1)).toarray())[0]
    assert bound <= np.linalg.eigvalsh(dense)[0] + 1e-12


def test_commuting_groups_keep_like_terms_together():
    groups = commuting_groups(xxz(5).operators)
    assert [{word.replace("I", "") for word in g} for g in groups] == [{"XX"}, {"YY"}, {"ZZ"}]
    assert len(commuting_groups(Family(X(a) * Y(b) + X(b) * Y(c), Z(a)).operators)) == 2


def test_an_anneal_in_gates_keeps_the_symmetry_of_terms_that_do_not_commute():
    ring = X(a) * Y(b) + X(b) * Y(c) + X(c) * Y(a)
    family = Family(ring, Z(a) + Z(b) + Z(c))
    (state,) = Adiabatic(family, time=3, steps=6, strict=False).states([[0.7]])
    np.testing.assert_allclose(state.reshape(4, 2).T.ravel(), state, atol=1e-10)
