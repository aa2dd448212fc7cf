"""Files move between this backend and TensorFlow, and both train them to the same weights."""

import os
import subprocess
import sys

import framework_models as models
import numpy as np
import pytest

import tfq_ginv as tg
from tfq_ginv.layers.frameworks import ON_TENSORFLOW

pytestmark = pytest.mark.skipif(ON_TENSORFLOW, reason="for KERAS_BACKEND=jax or torch")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def trained(folder):
    """For each case its first weights, and the model as trained here and by TensorFlow."""
    models.keras.utils.set_random_seed(0)
    built = {case: models.build(case) for case in models.CASES}
    for case, model in built.items():
        model.save(folder / f"{case}.keras")
    command = [sys.executable, models.__file__, folder]
    with subprocess.Popen(command, env=os.environ | {"KERAS_BACKEND": "tensorflow"}) as other:
        own = {case: (one.get_weights(), models.train(one, case)) for case, one in built.items()}
    assert other.returncode == 0
    return {case: (*own[case], tg.load_model(folder / f"trained_{case}.keras")) for case in own}


def test_the_cases_hold_every_layer_that_trains_on_numbers(trained):
    used = {type(layer) for _, model, _ in trained.values() for layer in model._flatten_layers()}
    public = {getattr(tg.layers, name) for name in tg.layers.__all__ if name[0].isupper()}
    on_strings = {tg.layers.AddCircuit, tg.layers.Expectation}
    assert public - used == {tg.layers.QuantumLayer, tg.layers.Sample, *on_strings}


@pytest.mark.parametrize("case", models.CASES)
def test_same_weights(case, trained):
    first, own, theirs = trained[case]
    moves = [abs(end - start).max() for start, end in zip(first, own.get_weights(), strict=True)]
    # No force depends on the energy's bias.
    assert sum(move < 2e-5 for move in moves) == (case == "forces")
    for here, there in zip(own.get_weights(), theirs.get_weights(), strict=True):
        np.testing.assert_allclose(here, there, atol=1e-5, rtol=0, equal_nan=False)


@pytest.mark.parametrize("case", sorted(models.CASES.keys() - {"shots"}))
def test_tensorflows_file_predicts_as_it_did_there(case, trained, folder):
    predictions = trained[case][2].predict(models.CASES[case][1], verbose=0)
    np.testing.assert_allclose(predictions, np.load(folder / f"{case}.npy"), atol=1e-5)
