"""Layers on a processor's sampler, and mitigation on layers."""

import cirq
import cirq_google
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.devices.simulator import Simulator

keras, layers = tf.keras, tg.layers
ALL = ["readout", "symmetry", "extrapolation"]
A, B, C = cirq.LineQubit.range(3)
X, W = sympy.Symbol("x"), sympy.symbols("w:6")
POINTS = np.linspace(0, 2, 8, dtype=np.float32)[:, None]
HOPS = cirq.Circuit(cirq.X(A), cirq.givens(X)(A, B), cirq.givens(W[0])(B, C))


def noiseless():
    processor = cirq_google.engine.SimulatedLocalProcessor(
        processor_id="quiet",
        sampler=Simulator(seed=0),
        device=tg.devices.Processor("rainbow").device,
    )
    return processor, processor.get_sampler()


def sent(processor):
    jobs = (job for program in processor.list_programs() for job in program.list_jobs())
    pairs = (job.get_repetitions_and_sweeps() for job in jobs)
    return [(sum(map(len, sweeps)), shots) for shots, sweeps in pairs]


def step(layer, inputs):
    with tf.GradientTape() as tape:
        values = layer(inputs)
    return values.numpy(), tape.gradient(values, layer.trainable_weights)[0].numpy()


def six_weights(**options):
    turns = [cirq.ry(w)(qubit) for w, qubit in zip(W, [A, B] * 2, strict=False)]
    circuit = cirq.Circuit(cirq.rx(X)(A), turns[:2], cirq.ZZ(A, B) ** W[4], turns[2:])
    circuit.append(cirq.CZ(A, B) ** W[5])
    return layers.PQC(circuit, [cirq.Z(A), cirq.X(A) * cirq.X(B)], [X], seed=0, **options)


def test_a_step_is_one_sweep_for_each_setting_as_previewed():
    processor, sampler = noiseless()
    layer = six_weights(backend=sampler, repetitions=20_000)
    report = tg.hardware.preview(layer, POINTS)
    assert not sent(processor)
    for found, exact in zip(step(layer, POINTS), step(six_weights(), POINTS), strict=True):
        np.testing.assert_allclose(found, exact, atol=0.2)
    assert sum(points for points, _ in sent(processor)) == report.circuits == 2 * 104
    assert sent(processor) == [(len(sweep), shots) for sweep, shots in report.requests]
    assert report.sweeps <= 2
    assert tg.hardware.preview(layer, POINTS, training=False).shots == 2 * 8 * 20_000


@pytest.mark.parametrize(
    ("first", "points"), [(keras.layers.Identity, 104), (lambda: keras.layers.Dense(1), 120)]
)
def test_fit_shifts_the_features_only_after_a_trainable_layer(first, points):
    processor, sampler = noiseless()
    model = keras.Sequential(
        [keras.Input((1,)), first(), six_weights(backend=sampler, repetitions=9)]
    )
    model.compile("sgd", "mse")
    before = model.get_weights()
    report = tg.hardware.preview(model, POINTS)
    np.testing.assert_equal(model.get_weights(), before)
    model.train_on_batch(POINTS, np.zeros((8, 2)))
    assert len(sent(processor)) == report.sweeps <= 2
    assert sum(count for count, _ in sent(processor)) == report.circuits == 2 * points


def with_data_symbols(**options):
    layer = layers.PQC(HOPS[2:], cirq.Z(B), data_symbols=[X], qubits=[A, B, C], **options)
    return layer, tg.datasets.to_tensor([HOPS[:2]])


def with_operators(**options):
    operators = tg.datasets.to_tensor([[cirq.Z(A)], [cirq.X(A) * cirq.X(B)]])
    return layers.Expectation(HOPS, features=[X], **options), [POINTS[:2], operators]


@pytest.mark.parametrize(
    "make",
    [
        with_data_symbols,
        with_operators,
        lambda **options: (six_weights(differentiator="spsa", **options), POINTS[:1]),
    ],
)
def test_a_preview_is_what_a_mitigated_step_sends(make):
    processor, sampler = noiseless()
    layer, inputs = make(backend=sampler, repetitions=20, mitigation=ALL[:2])
    report = tg.hardware.preview(layer, inputs)
    assert not sent(processor)
    step(layer, inputs)
    assert sent(processor) == [(len(sweep), shots) for sweep, shots in report.requests]


def test_a_graph_pays_only_for_its_own_edges():
    graphs = np.array([[[0, 1, 0], [1, 0, 1], [0, 1, 0]], [[0, 1, 0], [1, 0, 0], [0, 0, 0]]], "f")
    layer = layers.QGCNN(1, readout="X", seed=0, backend=noiseless()[1], repetitions=20_000)
    report = tg.hardware.preview(layer, graphs)
    assert (report.sweeps, report.two_qubit_gates) == (2, 4)
    assert report.circuits == (1 + 2 * (2 + 3)) + (1 + 2 * (1 + 3))
    exact = step(layers.QGCNN(1, readout="X", seed=0), graphs)
    np.testing.assert_allclose(step(layer, graphs)[1], exact[1], atol=0.03)


BACKENDS = {
    "processor": lambda: {"backend": tg.devices.virtual_sampler("rainbow", seed=0)},
    "simulator": lambda: {"backend": Simulator(noise=cirq.depolarize(0.02), seed=0)},
    "native": lambda: {"noise": cirq.depolarize(0.02)},
    "native shifts": lambda: {"noise": cirq.depolarize(0.02), "differentiator": "parameter_shift"},
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_mitigation_on_a_layer_serves_values_and_gradients(backend):
    layer, inputs = layers.PQC(HOPS, [cirq.Z(A), -2 * cirq.Z(B)], [X], seed=0), POINTS[3:5]
    layer.set_symbol_values({W[0]: 0.6})
    exact, errors = step(layer, inputs), []
    for mitigation in None, ALL:
        layers.set_backend(layer, repetitions=200_000, mitigation=mitigation, **BACKENDS[backend]())
        errors.append([abs(a - b).mean() for a, b in zip(step(layer, inputs), exact, strict=True)])
    assert (2 * np.array(errors[1]) < errors[0]).all()


def test_the_engine_mitigates_states_that_come_as_numbers():
    states = tf.constant([[0.6, 0.8]], tf.complex64)
    options = {"noise": cirq.depolarize(0.03), "repetitions": 100_000, "seed": 0}
    assert layers.BellMeasurement(**options)(states) < 0.485
    layer = layers.BellMeasurement(mitigation=ALL, **options)
    with tf.GradientTape() as tape:
        tape.watch(states)
        value = layer(states)
    np.testing.assert_allclose(value, 0.5, atol=0.01)
    np.testing.assert_allclose(tape.gradient(value, states), 2 * states, atol=1e-5)


def test_mitigated_shots_have_the_second_derivatives_of_the_noiseless_circuit():
    options = {"noise": cirq.depolarize(0.03), "repetitions": 10, "mitigation": ALL}
    layer, x = layers.PQC(HOPS, cirq.Z(A), [X], **options), tf.constant([[0.3]])
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            value = layer(x)
        slope = inner.gradient(value, x)
    np.testing.assert_allclose(outer.gradient(slope, x), 4 * np.cos(0.6), atol=1e-5)


def test_the_option_is_checked_and_saved(tmp_path):
    layer = layers.PQC(HOPS, cirq.Z(A), [X], repetitions=10, mitigation="symmetry")
    keras.Sequential([keras.Input((1,)), layer]).save(tmp_path / "model.keras")
    assert tg.load_model(tmp_path / "model.keras").layers[0].mitigation == ("symmetry",)
    for options, message in [
        ({"mitigation": "readout"}, "repetitions"),
        ({"mitigation": ["twirl"], "repetitions": 1}, "any of"),
        ({"mitigation": ALL, "repetitions": 1, "trajectories": 5}, "trajectories"),
    ]:
        with pytest.raises(ValueError, match=message):
            layers.PQC(HOPS, cirq.Z(A), [X], **options)
