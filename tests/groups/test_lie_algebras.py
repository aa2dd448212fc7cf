import itertools

import cirq
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from symmetry_cases import GROUPS, random_pauli_sum, rank

from tfq_ginv import groups
from tfq_ginv.groups import lie_closure, orthogonal_complement
from tfq_ginv.paulis import closure

X, Y, Z = cirq.X, cirq.Y, cirq.Z


def all_to_all(q):
    pairs = itertools.combinations(q, 2)
    return [sum(map(X, q)), sum(map(Y, q)), sum(Z(a) * Z(b) for a, b in pairs)]


def ring(q, field=X, coupling=Z):
    bonds = zip(q, q[1:] + q[:1], strict=True)
    return [sum(map(field, q)), sum(coupling(a) * coupling(b) for a, b in bonds)]


def heisenberg(q):
    return [X(a) * X(b) + Y(a) * Y(b) + Z(a) * Z(b) for a, b in itertools.pairwise(q)]


def dense_closure(matrices):
    basis = []
    pending = list(matrices)
    while pending:
        candidate = pending.pop(0)
        for _ in range(2):
            candidate = candidate - sum(np.vdot(old, candidate) * old for old in basis)
        if np.linalg.norm(candidate) > 1e-7:
            candidate /= np.linalg.norm(candidate)
            pending += [1j * (old @ candidate - candidate @ old) for old in basis]
            basis.append(candidate)
    return basis


@pytest.mark.parametrize(
    ("model", "n", "dimension"),
    [
        *zip([all_to_all] * 4, (3, 4, 5, 6), (19, 33, 54, 81), strict=True),
        *((ring, n, 3 * n - 1) for n in (3, 4, 9, 70)),
        (heisenberg, 6, 129),
    ],
)
def test_known_dimensions_under_any_labels_order_and_scale(model, n, dimension):
    assert len(lie_closure(model(cirq.LineQubit.range(n)))) == dimension
    names = [cirq.NamedQubit(f"q{i}") for i in np.random.default_rng(n).permutation(n)]
    scaled = [h * 1e-7 * np.pi ** (9 * i) for i, h in enumerate(model(names))]
    assert len(lie_closure(scaled[::-1])) == dimension


def test_irrational_coefficients_add_no_dimensions():
    cos, sin = np.cos(0.4), np.sin(0.4)
    tilted = ring(
        cirq.LineQubit.range(9),
        lambda q: cos * X(q) + sin * Z(q),
        lambda q: cos * Z(q) - sin * X(q),
    )
    assert len(lie_closure(tilted)) == 26


def test_a_long_chain_of_commutators_does_not_turn_rounding_into_dimensions():
    q = cirq.LineQubit.range(6)
    field, coupling = ring(q)
    algebra = lie_closure([field, coupling + np.sqrt(2) * sum(map(Z, q))])
    reference = lie_closure([field, coupling, sum(map(Z, q))])
    assert len(algebra) == len(reference) < len(groups.commutant(groups.Dihedral(6)))
    assert all(groups.explain_invariance(h, groups.Dihedral(6)) for h in algebra[::40])


def test_a_small_term_still_breaks_a_symmetry():
    a, b = cirq.LineQubit.range(2)
    assert len(lie_closure([X(a) + (1 + 1e-8) * X(b), Z(a) * Z(b)])) == 6


def test_a_disordered_chain_gives_all_free_fermion_generators():
    q, rng = cirq.LineQubit.range(8), np.random.default_rng(0)
    field = sum(rng.uniform(0.5, 1) * X(a) for a in q)
    coupling = sum(rng.uniform(0.5, 1) * Z(a) * Z(b) for a, b in itertools.pairwise(q))
    assert len(lie_closure([field, coupling])) == 16 * 15 // 2


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 3))
def test_closure_and_complement_against_dense_matrices(seed, terms):
    q, rng = cirq.LineQubit.range(3), np.random.default_rng(seed)
    generators = [random_pauli_sum(q, terms, rng) for _ in range(2)]
    algebra = lie_closure(generators, qubits=q)
    inside = [h.matrix(q) for h in algebra]
    reference = dense_closure([h.matrix(q) for h in generators])
    assert len(inside) == len(reference) == rank(inside + reference)
    outside = [h.matrix(q) for h in orthogonal_complement(algebra)]
    assert len(inside + outside) == rank(inside + outside) == 64
    np.testing.assert_allclose(np.einsum("aij,bji->ab", inside, outside), 0, atol=1e-9)


def test_the_algebras_of_groups():
    assert len(lie_closure(groups.Unitary(4))) == 16**2
    assert len(lie_closure(groups.Orthogonal(4))) == 16 * 15 // 2
    assert len(lie_closure(groups.Symmetric(3))) == 0
    assert len(orthogonal_complement(groups.Unitary(2))) == 0
    words = [next(iter(h)) for h in orthogonal_complement(groups.LocalUnitary(3))]
    assert sorted(map(len, words)) == [2] * 27 + [3] * 27
    assert orthogonal_complement(groups.SU2(40)).dimension == 4**40 - 3


def test_discrete_generators_enlarge_the_algebra():
    assert len(lie_closure(groups.Generated([[1, 2, 0]], [Z(cirq.LineQubit(0))]))) == 3
    assert len(lie_closure(GROUPS["product"])) == 1


def test_bad_requests_are_refused():
    a = cirq.LineQubit(0)
    with pytest.raises(ValueError, match="too large"):
        lie_closure(groups.Unitary(30), max_dimension=1000)
    with pytest.raises(ValueError, match="Hermitian"):
        lie_closure([X(a) + 1j * Z(a)])
    with pytest.raises(ValueError, match="own qubits"):
        lie_closure(groups.SU2(2), qubits=3)


def test_two_generic_sums_give_every_traceless_operator():
    q, rng = cirq.LineQubit.range(6), np.random.default_rng(0)
    field = sum(rng.normal() * X(a) + rng.normal() * Z(a) for a in q)
    coupling = sum(rng.normal() * Z(a) * Z(b) for a, b in itertools.pairwise(q))
    assert len(lie_closure([field, coupling])) == 4**6 - 1


def test_an_interrupt_stops_the_kernel(monkeypatch):
    close, found = closure.closure_kernel.close, []

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(closure.futures, "wait", interrupt)
    monkeypatch.setattr(closure.closure_kernel, "close", lambda *given: found.append(close(*given)))
    with pytest.raises(KeyboardInterrupt):
        lie_closure(groups.Unitary(200))
    assert len(found[0][1]) < closure.MAX_DIMENSION
