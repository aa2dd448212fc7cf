"""What holds between Keras and the stages: backends, seeds, gradients and lifetimes."""

import gc
import multiprocessing
import sys
import weakref

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg

keras = tf.keras
q, (w, x) = cirq.LineQubit(0), sympy.symbols("w x")
CIRCUIT = cirq.Circuit(cirq.ry(x)(q), cirq.rx(w)(q))
INPUTS = np.linspace(0.5, 1.2, 4, dtype="float32")[:, None]
DAMPED = (1 - 0.8 / 3) ** 2  # by two depolarising channels of 0.2


def pqc(readouts=1, **options):
    layer = tg.layers.PQC(CIRCUIT, [cirq.Z(q)] * readouts, [x], **options)
    layer.set_symbol_values({w: 1.0})
    return layer


@pytest.mark.parametrize("readouts", [1, 2])
def test_everything_traced_follows_a_layer_to_its_new_backend(readouts):
    layer = pqc(readouts)
    inner = keras.Sequential([keras.Input((1,)), layer])
    outer = keras.Sequential([keras.Input((1,)), inner])
    outer.compile(keras.optimizers.SGD(0.0), "mse")
    zeros = np.zeros((len(INPUTS), readouts), "float32")

    @tf.function
    def value_and_slope():
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(layer(INPUTS))
        return total, tape.gradient(total, layer.trainable_weights)[0][0]

    def everything():
        loss = outer.fit(INPUTS, zeros, verbose=0).history["loss"][0]
        squares = [loss, outer.evaluate(INPUTS, zeros, verbose=0)]
        return np.hstack(
            [outer.predict(INPUTS, verbose=0)[:, 0], *value_and_slope(), *np.sqrt(squares)]
        )

    before = everything()
    np.testing.assert_allclose(before[:4], np.cos(1) * np.cos(INPUTS[:, 0]), atol=1e-6)
    tg.layers.set_backend(layer, noise=cirq.depolarize(0.2))
    np.testing.assert_allclose(everything(), DAMPED * before, atol=1e-5)
    tg.layers.set_backend(inner, noise=cirq.depolarize(0.2), differentiator="parameter_shift")
    np.testing.assert_allclose(everything(), DAMPED * before, atol=1e-5)
    tg.layers.set_backend(inner, repetitions=1)
    assert set(abs(outer.predict(INPUTS, verbose=0)).ravel()) == {1}


@pytest.mark.parametrize(
    "options", [{"repetitions": 1000}, {"noise": cirq.bit_flip(0.2), "trajectories": 1000}]
)
def test_the_seed_of_keras_fixes_the_draws(options):
    def draws(seed, layer=None):
        keras.utils.set_random_seed(seed)
        layer = layer or pqc(**options)
        return np.array([layer(INPUTS), tf.function(layer)(INPUTS)])

    kept = pqc(**options)
    np.testing.assert_array_equal(draws(1), draws(1))
    np.testing.assert_array_equal(draws(1, kept), draws(1, kept))
    assert (draws(1) != draws(2)).any()


@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_forked_workers_draw_their_own_shots():
    layer, inputs = pqc(repetitions=10**6), tf.constant(INPUTS)
    noisy = tg.engine.Program(
        CIRCUIT, cirq.Z(q), features=[x, w], noise=cirq.bit_flip(0.2), trajectories=999
    )

    def draws():
        return layer.call(inputs).numpy().tobytes(), noisy.run(features=np.ones((4, 2))).tobytes()

    draws()
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    for _ in range(2):
        worker = context.Process(target=lambda: results.put(draws()))
        worker.start()
        worker.join(60)
        assert worker.exitcode == 0
    for first, second in zip(results.get(), results.get(), strict=True):
        assert first != second


@pytest.mark.parametrize("readouts", [1, 2])
def test_a_trained_model_is_freed(readouts):
    def trained():
        model = keras.Sequential([keras.Input((1,)), pqc(readouts)])
        model.compile("sgd", "mse")
        model.fit(INPUTS, np.zeros((4, readouts)), verbose=0)
        return weakref.ref(model.layers[0]._runner.stage)

    stage = trained()
    keras.backend.clear_session()
    for _ in range(3):  # Each pass frees one more level of graphs.
        gc.collect()
    assert stage() is None


def test_a_layer_needs_no_data():
    a, b = cirq.LineQubit.range(2)
    circuit = cirq.Circuit(cirq.ry(w)(a), cirq.CNOT(a, b))
    energy = tg.layers.PQC(circuit, cirq.Z(a) + cirq.X(a) * cirq.X(b))
    energy.set_symbol_values({w: 0.3})
    with tf.GradientTape() as tape:
        value = energy()
    np.testing.assert_allclose(value, [[np.cos(0.3) + np.sin(0.3)]], atol=1e-6)
    slope = tape.gradient(value, energy.trainable_weights)
    np.testing.assert_allclose(slope, [[np.cos(0.3) - np.sin(0.3)]], atol=1e-6)
    np.testing.assert_allclose(tf.function(energy)(), value, atol=1e-6)
    assert energy.cost().method == "state vector"
    state = tg.layers.State(circuit)
    state.set_symbol_values({w: np.pi / 2})
    np.testing.assert_allclose(state(), [[0.5**0.5, 0, 0, 0.5**0.5]], atol=1e-6)
    purity = tg.layers.Chain([state, tg.layers.SwapTest([0])], cirq.Simulator(seed=0), 4000)
    np.testing.assert_allclose(purity(), [[0.5]], atol=0.06)
    job = tg.hardware.export(energy, np.empty((1, 0), "float32"))
    np.testing.assert_allclose(job.run(cirq.Simulator(seed=0), 4000), value, atol=0.1)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (pqc, r"\[batch, 1\]"),
        (tg.layers.SwapTest, "qubits="),
        (lambda: tg.layers.BellDynamics(qubits=1), "unitaries"),
    ],
)
def test_a_layer_that_needs_data_says_so(layer, message):
    with pytest.raises(ValueError, match=message):
        layer()()


def test_a_call_within_a_loop_and_a_second_gradient_are_right():
    layer = pqc(2)

    def twice(values):
        for _ in tf.range(2):
            values = layer(values)[:, :1]
        return values

    slopes = []
    for function in (twice, tf.function(twice)):
        with tf.GradientTape(persistent=True) as tape:
            outputs = function(tf.constant(INPUTS))
        slopes += [tape.gradient(outputs, layer.trainable_weights)[0].numpy() for _ in range(2)]
    once = np.cos(1) * np.cos(INPUTS)
    wanted = -np.sin(1) * (np.cos(once) - np.cos(1) * np.sin(once) * np.cos(INPUTS))
    np.testing.assert_allclose(np.ravel(slopes), wanted.sum(), atol=1e-5)


def test_a_pipeline_keeps_its_layer_running():
    batches = iter(
        tf.data.Dataset.from_tensors(INPUTS).map(
            tg.layers.FeatureMap(tg.feature_maps.Rotation(1), cirq.Z(q))
        )
    )
    gc.collect()
    np.testing.assert_allclose(next(batches), np.cos(INPUTS), atol=1e-6)
