import cirq
import numpy as np
import pytest
import tensorflow as tf

import tfq_ginv as tg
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model",
    [
        lambda x: np.stack([1e4 + x.sum(1), 0.9 * (x[:, 0] > x[:, 1])], axis=1),
        lambda x: 1e-6 * x[:, 0],
        lambda x: np.stack([x.sum(1), 1e-9 * x[:, 0]], axis=1),
        lambda x: 1e4 + 0.9 * (x[:, 0] > x[:, 1]),
        lambda x: np.r_[1e4, 0.9 * (x[1:, 0] > x[1:, 1])],
    ],
    ids=["beside a large column", "tiny", "tiny column", "large bias", "beside a large sample"],
)
def test_no_scale_hides_a_broken_output(model, dtype):
    with pytest.raises(AssertionError, match="not invariant"):
        assert_invariant(model, groups.Symmetric(4), FEATURES.astype(dtype))


@pytest.mark.parametrize("scale", [1e-8, 1, 1e6])
@pytest.mark.parametrize("seed", range(5))
def test_outputs_that_are_only_rounding_pass(scale, seed):
    def model(x):
        return scale * np.stack([x.sum(1), x.sum(1) - np.sort(x).sum(1)], axis=1)

    features = np.random.default_rng(seed).random((1 + seed, 7), np.float32)
    assert_invariant(model, groups.Symmetric(7), features)


def test_real_data_are_states_only_if_they_are_normalised():
    def ends(x):  # It does not see a swap of the middle amplitudes.
        return abs(x.reshape(len(x), -1)[:, 0])

    group = groups.Symmetric(2)
    for features in FEATURES, tf.constant(FEATURES), RNG.random((3, 4, 4)):
        with pytest.raises(ValueError, match="not known to be normalised states"):
            assert_invariant(lambda x: ends(np.asarray(x)), group, features)
    assert_invariant(ends, group, FEATURES, kind="states")
    assert_invariant(ends, group, np.eye(4))


def test_rounding_in_a_layer_passes_and_a_tiny_asymmetry_fails():
    group, (a, b) = groups.Orthogonal(2), cirq.LineQubit.range(2)
    detour = cirq.Circuit(cirq.rx(1)(a), cirq.CNOT(a, b) ** 0.3, cirq.ry(2)(b))
    layer = tg.layers.PQC(detour + detour**-1, cirq.Y(a))
    real = cirq.Circuit(cirq.ry(1)(a), cirq.CNOT(a, b), cirq.ry(2)(b))
    for inputs in real.final_state_vector()[None], tg.datasets.to_tensor([real], [a, b]):
        assert assert_invariant(layer, group, inputs, samples=2) > 0
    with pytest.raises(AssertionError, match="not invariant"):
        assert_invariant(lambda x: 1e-7 * layer(x), group, tg.datasets.to_tensor([detour], [a, b]))
