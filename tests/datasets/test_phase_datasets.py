import numpy as np
import pytest
import tensorflow as tf

import tfq_ginv as tg


def arrays(dataset):
    return next(dataset.batch(1000).as_numpy_iterator())


@pytest.mark.parametrize(
    ("model", "critical"), [("ising", 2), ("transverse_ising", 1), ("xxz", 1), ("cluster", 1)]
)
def test_states_are_the_ground_states_of_the_labelled_points(model, critical):
    options = {"periodic": False, "margin": 0.2, "seed": 3}
    x, labels = arrays(tg.datasets.phases(4, 6, model=model, form="features", **options))
    states, _ = arrays(tg.datasets.phases(4, 6, model=model, **options))
    assert labels.tolist() == (x[:, 0] > critical).tolist() == [0, 1] * 3
    assert abs(x[:, 0] - critical).min() >= 0.2
    family = getattr(tg.hamiltonians, model)(4, periodic=False)
    for point, state in zip(x, states, strict=True):
        matrix = family(point).matrix()
        np.testing.assert_allclose(matrix @ state, np.linalg.eigvalsh(matrix)[0] * state, atol=1e-5)


def test_the_seed_fixes_the_data():
    first, again, other = (arrays(tg.datasets.phases(3, 4, seed=seed))[0] for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_any_map_gives_a_dataset_in_either_form():
    anneal = tg.feature_maps.Adiabatic(tg.hamiltonians.ising(2), 1, 3)
    dataset = tg.datasets.ground_states(anneal, [0.5], [7.0], form="density", dtype="complex128")
    assert dataset.element_spec[0] == tf.TensorSpec([4, 4], tf.complex128)
    (state,), (densities, labels) = anneal.states([0.5]), arrays(dataset)
    np.testing.assert_allclose(densities[0], np.outer(state, state.conj()))
    assert labels.tolist() == [7.0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tg.datasets.phases(4, 2, model="potts"), "model must be"),
        (lambda: tg.datasets.phases(4, 2, margin=1), "margin must be"),
        (lambda: tg.datasets.phases(20, 1000), "limit"),
        (lambda: tg.datasets.ground_states(tg.hamiltonians.ising(2), [1, 2], [0]), "2 points"),
    ],
)
def test_bad_requests_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_features_have_no_limit_on_qubits():
    assert arrays(tg.datasets.phases(30, 4, form="features"))[0].shape == (4, 1)
