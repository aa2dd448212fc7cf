import cirq
import numpy as np
import pytest

from tfq_ginv import groups
from tfq_ginv.testing import assert_equivariant, assert_invariant

RNG = np.random.default_rng(0)
FEATURES = RNG.random((3, 4))
STATES = np.array([cirq.testing.random_superposition(4, random_state=s) for s in range(3)])


def neighbours(x):
    return (x * np.roll(x, 1, axis=1) ** 2).sum(axis=1)


def test_the_worst_element_and_sample_are_named():
    features = np.array([[0.0, 0, 0, 0], [1, 2, 3, 5]])
    assert assert_invariant(neighbours, groups.Cyclic(4), features) == 0
    change = abs(neighbours(features) - neighbours(features[:, ::-1]))[1]
    message = rf"1 of 2 .* generator 1, permutation \[3, 2, 1, 0\].* {change:.3g} on sample 1"
    with pytest.raises(AssertionError, match=message):
        assert_invariant(neighbours, groups.Dihedral(4), features, samples=0)


def test_the_reflection_of_the_orthogonal_group_is_checked():
    def orientation(states):
        return (states[:, 0].conj() * states[:, 1]).imag

    states = np.array([[0.6, 0.8j]])
    rotations = groups.Generated(lie_generators=groups.Orthogonal(1).lie_generators)
    assert_invariant(orientation, rotations, states)
    with pytest.raises(AssertionError, match="reflection"):
        assert_invariant(orientation, groups.Orthogonal(1), states, samples=0)


def test_random_elements_catch_what_generators_miss():
    def only_far_away(x):
        return x[:, 2]

    one_hot = np.eye(1, 4)
    assert_invariant(only_far_away, groups.Cyclic(4), one_hot, samples=0)
    with pytest.raises(AssertionError, match="random element"):
        assert_invariant(only_far_away, groups.Cyclic(4), one_hot)


def test_equivariance_between_kinds_of_data():
    graph = {"adjacency": RNG.random((2, 4, 4)), "nodes": RNG.random((2, 4, 4))}
    group = groups.Symmetric(4)
    assert_equivariant(lambda g: g["adjacency"] @ g["nodes"], group, graph, output_kind="features")
    with pytest.raises(AssertionError, match="not equivariant"):
        assert_equivariant(lambda x: x.cumsum(axis=1), group, FEATURES)


def test_states_are_compared_up_to_phase_and_on_copies():
    def twice(states):
        return np.einsum("bi,bj->bij", states, states).reshape(len(states), -1)

    assert_equivariant(twice, groups.Unitary(2), STATES, copies=2)
    assert_equivariant(lambda s: s * np.exp(1j * abs(s[:, :1])), groups.Unitary(2), STATES)
    with pytest.raises(AssertionError, match="not equivariant"):
        assert_equivariant(np.conj, groups.Unitary(2), STATES)


def test_every_output_is_checked_and_nan_never_passes():
    group = groups.Symmetric(4)
    with pytest.raises(AssertionError, match="not invariant"):
        assert_invariant(lambda x: {"sum": x.sum(1), "sign": x[:, 0] > x[:, 1]}, group, FEATURES)
    with pytest.raises(AssertionError, match="NaN"):
        assert_invariant(lambda x: x.sum(axis=1) * np.nan, group, FEATURES)
    with pytest.raises(AssertionError, match="off by inf"):
        assert_invariant(lambda x: np.where(x[:, 0] == FEATURES[:, 0], 0, np.nan), group, FEATURES)
    with pytest.raises(ValueError, match="empty"):
        assert_invariant(lambda x: x.sum(axis=1), group, FEATURES[:0])
    with pytest.raises(ValueError, match="acts on 3 qubits"):
        assert_invariant(neighbours, groups.Cyclic(3), FEATURES)
