"""Backends, shots and noise in Keras models: saving, switching and seeds."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.backends.tfq import loading as tfq

q, (w, x) = cirq.LineQubit(0), sympy.symbols("w x")
CIRCUIT = cirq.Circuit(cirq.ry(x)(q), cirq.rx(w)(q))
INPUTS = np.linspace(0.5, 2.5, 8, dtype="float32")[:, None]


class OwnNoise(cirq.NoiseModel):
    def noisy_operation(self, operation):
        return [operation, cirq.bit_flip(0.1).on_each(operation.qubits)]


def pqc(**options):
    return tg.layers.PQC(CIRCUIT, cirq.Z(q), [x], seed=5, **options)


def model_of(*layers):
    return tf.keras.Sequential([tf.keras.Input((1,)), *layers])


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return tg.load_model(folder / "model.keras")


def test_options_survive_saving(tmp_path):
    options = {"repetitions": 50, "noise": cirq.depolarize(0.1), "differentiator": "spsa"}
    parts = [tg.layers.State(CIRCUIT, [x]), tg.layers.SwapTest()]
    model = model_of(tg.layers.Chain(parts, seed=1, **options))
    loaded = reloaded(model, tmp_path)
    assert {name: getattr(loaded.layers[0], name) for name in options} == options
    np.testing.assert_array_equal(loaded(INPUTS), model(INPUTS))


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"backend": cirq.Simulator(), "repetitions": 9}, "Simulator"),
        ({"noise": OwnNoise()}, "OwnNoise"),
    ],
)
def test_what_cannot_be_saved_is_not_swapped_for_something_else(tmp_path, options, name):
    loaded = reloaded(model_of(pqc(**options)), tmp_path)
    with pytest.raises(ValueError, match=f"{name}.*set_backend"):
        loaded(INPUTS)
    tg.layers.set_backend(loaded)
    np.testing.assert_allclose(loaded(INPUTS), pqc()(INPUTS), atol=1e-6)


def test_without_tfq_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(tfq, "is_installed", lambda: True)
    config = tg.layers.SwapTest(backend="tfq", qubits=1).get_config()
    monkeypatch.setattr(tfq, "is_installed", lambda: False)
    with pytest.raises(ImportError, match="pip install"):
        pqc(backend="tfq")
    with pytest.raises(ValueError, match="pip install"):
        tg.layers.SwapTest.from_config(config)(tg.datasets.to_tensor([cirq.Circuit(cirq.X(q))]))


def test_a_trained_model_moves_to_a_sampler_and_trains_on():
    model = model_of(pqc())
    model.layers[0].set_symbol_values({w: 1.0})
    exact = model.predict(INPUTS, verbose=0)
    tg.layers.set_backend(model, cirq.Simulator(seed=0), repetitions=2000)
    assert 0 < abs(model.predict(INPUTS, verbose=0) - exact).max() < 0.1
    model.compile(tf.keras.optimizers.SGD(1.0), "mse")
    losses = model.fit(INPUTS, np.cos(INPUTS), epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


def test_shots_are_seeded_and_new_in_each_call():
    def two_calls():
        layer = pqc(repetitions=100)
        return tf.function(lambda inputs: tf.stack([layer(inputs), layer(inputs)]))(INPUTS).numpy()

    first, second = two_calls()
    assert (first != second).any()
    np.testing.assert_array_equal([first, second], two_calls())
    assert pqc(repetitions=100)(INPUTS[:0]).shape == (0, 1)


def test_a_noisy_state_layer_outputs_density_matrices():
    noise = cirq.depolarize(0.2)
    states = tg.layers.State(CIRCUIT, [x], noise=noise, seed=5)
    stacked = model_of(states, tg.layers.PQC(cirq.Circuit(), cirq.Z(q)))
    assert states(INPUTS).shape == (8, 2, 2)
    np.testing.assert_allclose(stacked(INPUTS), pqc(noise=noise)(INPUTS), atol=1e-6)
    np.testing.assert_allclose(stacked(INPUTS), pqc()(INPUTS) * (1 - 0.8 / 3) ** 2, atol=1e-6)
    with pytest.raises(ValueError, match="Chain"):
        tg.layers.set_backend(stacked, cirq.Simulator(), 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "qsim"}, "cirq.Sampler"),
        ({"backend": cirq.Simulator()}, "pass `repetitions`"),
        ({"repetitions": 0}, "positive integer"),
        ({"repetitions": 1e3}, "positive integer"),
        ({"differentiator": "exact"}, "one of"),
        ({"backend": cirq.Simulator(), "repetitions": 1, "differentiator": "adjoint"}, "native"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pqc(**options)


def test_a_refused_change_of_backend_changes_no_layer():
    ground = tg.feature_maps.GroundState(tg.hamiltonians.ising(3))
    first = pqc()
    model = model_of(first, tg.layers.FeatureMap(ground, cirq.Z(cirq.q(0))))
    expected = model(INPUTS)
    with pytest.raises(ValueError, match="not a circuit"):
        tg.layers.set_backend(model, cirq.Simulator(), repetitions=10)
    assert first.backend == "native"
    np.testing.assert_array_equal(model(INPUTS), expected)


def test_qubits_must_be_qubits():
    with pytest.raises(TypeError, match="Cirq's qubits"):
        tg.layers.SwapTest(qubits=[3])


def test_a_chain_does_not_ignore_the_options_of_its_layers():
    with pytest.raises(ValueError, match="Give them to the Chain"):
        tg.layers.Chain([pqc(repetitions=10)])
    with pytest.raises(ValueError, match="two inputs"):
        tg.layers.Chain([tg.layers.State(CIRCUIT, [x]), tg.layers.Overlap()])
