import itertools
import pickle

import cirq
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC

import tfq_ginv as tg
from tfq_ginv.kernels import FidelityKernel

a, b, c = cirq.LineQubit.range(3)
GROUPS = [
    tg.groups.Symmetric(3),
    tg.groups.Cyclic(3),
    tg.groups.Parity(3),
    tg.groups.Generated([cirq.Circuit(cirq.CNOT(a, b), cirq.S(c)), [1, 0, 2]]),
]


def vectors(count, seed, size=8):
    states = np.random.default_rng(seed).normal(size=(count, size, 2)) @ [1, 1j]
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def projectors(states):
    return np.einsum("bi,bj->bij", states, states.conj())


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("group", GROUPS, ids=lambda group: type(group).__name__)
def test_the_kernel_is_the_inner_product_of_twirled_copies(group, copies):
    x = 0.7 * projectors(vectors(2, 0)) + 0.3 * projectors(vectors(2, 1))
    y = vectors(3, 2)
    twirled = [tg.groups.twirl(cirq.kron(*[rho] * copies), group, copies) for rho in x]
    expected = [[np.vdot(t, cirq.kron(*[s] * copies)).real for s in projectors(y)] for t in twirled]
    kernel = FidelityKernel(group, copies=copies)
    for gram in kernel(x, y), kernel(y, x).T, kernel(x, projectors(y)):
        np.testing.assert_allclose(gram, expected, atol=1e-10)
    np.testing.assert_allclose(kernel(y), kernel(projectors(y)), atol=1e-12)


def test_rotations_give_the_product_of_squared_cosines():
    x = np.random.default_rng(0).uniform(0, 6, (5, 3))
    kernel = FidelityKernel(feature_map=tg.feature_maps.Rotation(3, num_features=3))
    np.testing.assert_allclose(kernel(x), np.prod(np.cos((x[:, None] - x) / 2) ** 2, axis=2))


@settings(max_examples=12)
@given(st.sampled_from(GROUPS), st.integers(1, 3), st.booleans(), st.integers(0, 1000))
def test_gram_matrices_are_positive_and_invariant(group, copies, normalize, seed):
    x, kernel = vectors(6, seed), FidelityKernel(group, copies=copies, normalize=normalize)
    gram = kernel(x)
    assert np.linalg.eigvalsh(gram).min() > -1e-12
    assert np.allclose(gram.diagonal(), 1) == normalize
    np.testing.assert_allclose(kernel(group.sample(seed).act(x), x[:4]), gram[:, :4], atol=1e-12)
    assert not np.allclose(FidelityKernel()(group.generators[0].act(x), x), FidelityKernel()(x))


def test_a_support_vector_machine_learns_orbits_from_one_example_each():
    group, seeds = tg.groups.Symmetric(4), vectors(2, 0, size=16)
    orders = itertools.permutations(range(1, 5))
    x = np.concatenate([seeds.reshape(2, 2, 2, 2, 2).transpose(0, *order) for order in orders])
    x, labels = x.reshape(-1, 16), np.tile([0, 1], 24)
    invariant = SVC(kernel=FidelityKernel(group, normalize=True))
    assert invariant.fit(x[:2], labels[:2]).score(x, labels) == 1
    assert SVC(kernel=FidelityKernel()).fit(x[:2], labels[:2]).score(x, labels) < 0.9
    assert cross_val_score(invariant, x, labels, cv=2).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: FidelityKernel(tg.groups.SU2(2)), "continuous"),
        (lambda: FidelityKernel(tg.groups.Unitary(2)), "continuous"),
        (lambda: FidelityKernel(tg.groups.Symmetric(20)), "too many"),
        (lambda: FidelityKernel(copies=0), "copies"),
        (lambda: FidelityKernel()(np.ones((2, 4))), "not normalised"),
        (lambda: FidelityKernel()(np.ones((2, 3))), "shape"),
        (lambda: FidelityKernel()(np.eye(2), np.eye(4)), "`y` of 2"),
        (lambda: FidelityKernel(tg.groups.Cyclic(3))(np.eye(4)), "acts on 3 qubits"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


RING = tg.spaces.Features([np.roll(np.eye(3), 1, axis=0)])


def test_a_search_finds_the_group_of_the_labels():
    x = np.random.default_rng(0).uniform(0, 2 * np.pi, (60, 4))
    labels = np.cos(x - np.roll(x, 1, axis=1)).sum(axis=1) > 0
    kernel = FidelityKernel(feature_map=tg.feature_maps.Rotation(4, num_features=4))
    grid = {"kernel__group": [None, tg.groups.Dihedral(4)], "kernel__repetitions": [None, 1]}
    search = GridSearchCV(SVC(kernel=kernel, C=100), grid, cv=3, error_score="raise").fit(x, labels)
    best = {"kernel__group": tg.groups.Dihedral(4), "kernel__repetitions": None}
    assert search.best_params_ == best
    assert search.best_estimator_.kernel.group == tg.groups.Dihedral(4)
    assert kernel.group is None


@pytest.mark.parametrize(
    "arguments",
    [
        *({"group": group} for group in GROUPS),
        {"group": RING},
        {"group": RING, "feature_map": tg.feature_maps.Rotation(3, num_features=3)},
        {"feature_map": tg.feature_maps.Adiabatic(tg.hamiltonians.ising(3), time=1, steps=2)},
    ],
)
def test_a_used_kernel_is_cloned_and_pickled(arguments):
    kernel = FidelityKernel(**arguments, repetitions=100, seed=1)
    x = vectors(4, 0)
    if kernel.feature_map or kernel.group == RING:
        x = np.random.default_rng(0).uniform(size=(4, 3 if kernel.group else 1))
    gram = kernel(x)
    for twin in clone(kernel), pickle.loads(pickle.dumps(kernel)):
        assert twin is not kernel
        np.testing.assert_array_equal(twin(x), gram)


def test_refused_parameters_change_nothing():
    kernel = FidelityKernel()
    assert kernel.set_params(copies=2) is kernel
    for params, cause in [({"group": tg.groups.SU2(2)}, "continuous"), ({"gamma": 1}, "'gamma'")]:
        with pytest.raises(ValueError, match=cause):
            kernel.set_params(copies=3, **params)
    assert kernel == FidelityKernel(copies=2)


@pytest.mark.parametrize("mixed", [False, True])
def test_shots_have_the_mean_and_the_variance_of_their_test(mixed):
    x = projectors(vectors(3, 0)) if mixed else vectors(3, 0)
    exact = FidelityKernel(GROUPS[1], copies=2)(x)
    kernels = [FidelityKernel(GROUPS[1], copies=2, repetitions=50, seed=k) for k in range(400)]
    draws = np.array([kernel(x) for kernel in kernels])
    np.testing.assert_array_equal(draws, draws.swapaxes(1, 2))
    variance = (1 - exact**2 if mixed else exact * (1 - exact)) / 50
    assert (abs(draws.mean(axis=0) - exact) < 4 * np.sqrt(variance / 400)).all()
    np.testing.assert_allclose(draws.var(axis=0), variance, rtol=0.35)


def test_other_data_get_other_shots():
    kernel, x = FidelityKernel(repetitions=100, seed=0), vectors(5, 0)
    assert not np.array_equal(kernel(x), kernel(-x))
    with pytest.raises(ValueError, match="Raise `repetitions`"):
        FidelityKernel(repetitions=1, normalize=True, seed=0)(np.array([np.eye(4) / 4] * 20))
