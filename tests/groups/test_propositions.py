import cirq
import numpy as np
import pytest
from symmetry_cases import GROUPS, null_space, power, rank

from tfq_ginv import groups
from tfq_ginv.groups import explain_invariance, invariant_observables, vanishing_observables

a, b, c, d = cirq.LineQubit.range(4)
X, Y, Z = cirq.X, cirq.Y, cirq.Z


def commutes(matrix, group, copies=1):
    powers = [power(element.matrix(), copies) for element in group.generators]
    return all(np.allclose(v @ matrix, matrix @ v) for v in powers)


@pytest.mark.parametrize(
    ("first", "second", "copies"),
    [("orthogonal", "unitary", 2), ("cyclic", "number", 1), ("su2", "symmetric", 1)],
)
def test_proposition_3_splits_a_commutant(first, second, copies):
    first, second = GROUPS[first], GROUPS[second]
    both = [e.matrix() for e in invariant_observables([first, second], copies)]
    only = [e.matrix() for e in invariant_observables(first, copies, excluding=second)]
    assert len(both) == null_space(groups.Product(first, second), copies).shape[1]
    assert len(both + only) == rank(both + only) == null_space(first, copies).shape[1]
    assert all(commutes(m, first, copies) and commutes(m, second, copies) for m in both)
    assert all(commutes(m, first, copies) and not commutes(m, second, copies) for m in only)


def test_nothing_is_invariant_under_a_group_but_not_its_subgroup():
    assert not invariant_observables(groups.Symmetric(3), excluding=groups.Cyclic(3))


def test_proposition_2_finds_the_imaginary_observables_of_theorem_3():
    matrices = np.array([e.matrix() for e in vanishing_observables(groups.Orthogonal(2))])
    assert rank(matrices) == 6
    np.testing.assert_allclose(matrices.real, 0)
    assert not vanishing_observables(groups.Unitary(2))


def test_proposition_4_compares_groups():
    real, local = groups.Orthogonal(2), groups.LocalUnitary(2)
    both = {str(e.pauli_sum()) for e in vanishing_observables([real, local])}
    pairs = X(a) * Y(b), Y(a) * X(b), Y(a) * Z(b), Z(a) * Y(b)
    assert both == {str(cirq.PauliSum.wrap(pair)) for pair in pairs}
    assert {e.label for e in vanishing_observables(real, excluding=local)} == {"YI", "IY"}
    assert not vanishing_observables([real, groups.Unitary(2)])


@pytest.mark.parametrize(
    ("observable", "group", "copies", "proposition"),
    [
        (Z(a) + Z(b), groups.Symmetric(2), 1, 1),
        (Z(a), groups.Symmetric(2), 1, None),
        (cirq.unitary(cirq.SWAP), groups.Unitary(1), 2, 1),
        (Z(a) - Z(b), groups.Unitary(1), 2, 1),
        (Z(a) * Z(b), groups.Unitary(1), 2, None),
        (Y(a) * Z(b), groups.Orthogonal(2), 1, 2),
        (Y(a) * X(c) + Z(a) * Y(d), groups.Orthogonal(2), 2, 2),
        (Y(a) * Y(b), groups.Orthogonal(2), 1, None),
        (X(a) * X(b) * Z(c), groups.LocalUnitary(2), 2, 2),
        (X(a), groups.LocalUnitary(2), 1, None),
        (Z(a) + Z(b), groups.SU2(2), 1, 2),
        (X(a), groups.ParticleNumber(2), 1, None),
        (groups.commutant(groups.Cyclic(3))[7], groups.Cyclic(3), 1, 1),
    ],
)
def test_explanations(observable, group, copies, proposition):
    verdict = explain_invariance(observable, group, copies)
    assert verdict.proposition == proposition
    assert bool(verdict) == (proposition == 1)
    assert (f"Proposition {proposition}" if proposition else "not invariant") in verdict.reason


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match="Lie algebra"):
        vanishing_observables(groups.Cyclic(3))
    with pytest.raises(ValueError, match="same number of qubits"):
        invariant_observables(groups.Cyclic(3), excluding=groups.Cyclic(4))
    with pytest.raises(ValueError, match="Hermitian"):
        explain_invariance(1j * X(a), groups.Cyclic(3))
