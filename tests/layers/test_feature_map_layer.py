import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv import feature_maps as fm
from tfq_ginv.hamiltonians import ising, transverse_ising

keras = tf.keras
QUBITS = a, b = cirq.LineQubit.range(2)
READOUT = [cirq.Z(a) + cirq.X(b), cirq.Y(a) * cirq.Z(b) + 0.5 * cirq.X(a)]
CHAIN = ising(2, h=-0.8, periodic=False)
MAPS = [
    fm.Adiabatic(CHAIN, 3, 10, trainable=[0.1, -0.2]),
    fm.Adiabatic(CHAIN, 3, 10, "exact"),
    fm.GroundState(CHAIN),
    fm.ImaginaryTime(CHAIN, 1.0),
    fm.Variational(CHAIN, "vqe", depth=1, restarts=2),
    fm.FastForward(CHAIN, steps=2),
    fm.Tower(2),
    fm.Reuploading(2, num_features=2),
    fm.Phase(2),
    fm.Amplitude(2),
    fm.Chebyshev(2),
]


def features_for(feature_map):
    return np.random.default_rng(0).uniform(-0.9, 0.9, (3, feature_map.num_features))


def expectations(feature_map, x):
    states, matrices = feature_map.states(x), [term.matrix(QUBITS) for term in READOUT]
    return np.einsum("bi,kij,bj->bk", states.conj(), matrices, states).real


@pytest.mark.parametrize("feature_map", MAPS, ids=repr)
def test_every_map_gives_its_values_and_slopes_alone_and_before_another_layer(feature_map):
    x = features_for(feature_map)
    direct = tg.layers.FeatureMap(feature_map, READOUT, dtype="float64")
    states = tg.layers.FeatureMap(feature_map)
    measure = tg.layers.PQC(cirq.Circuit(), READOUT)
    slopes = [
        (expectations(feature_map, x + step) - expectations(feature_map, x - step)).sum(1) / 2e-4
        for step in 1e-4 * np.eye(x.shape[1])
    ]
    for model, tolerance in (direct, 1e-10), (lambda x: measure(states(x)), 1e-5):
        with tf.GradientTape() as tape:
            tape.watch(inputs := tf.constant(x))
            outputs = model(inputs)
        np.testing.assert_allclose(outputs, expectations(feature_map, x), atol=tolerance)
        np.testing.assert_allclose(tape.gradient(outputs, inputs), np.transpose(slopes), atol=1e-4)


def test_a_model_of_every_map_survives_saving(tmp_path):
    inputs = keras.Input((4,))
    parts = [tg.layers.FeatureMap(one, READOUT)(inputs[:, : one.num_features]) for one in MAPS]
    model, x = keras.Model(inputs, keras.layers.Concatenate()(parts)), features_for(MAPS[-2])
    for weight in model.weights:
        weight.assign(weight + 0.1)
    model.save(tmp_path / "maps.keras")
    np.testing.assert_allclose(tg.load_model(tmp_path / "maps.keras")(x), model(x), atol=1e-6)


def test_a_classical_layer_trains_through_an_eigensolver():
    ground, x = fm.GroundState(CHAIN), np.linspace(-1, 1, 8, dtype="float32")[:, None]
    dense = keras.layers.Dense(1, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((1,)), dense, tg.layers.FeatureMap(ground, READOUT)])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    data = tf.data.Dataset.from_tensors((x, expectations(ground, 0.7 * x + 0.2)))
    model.fit(data.repeat(150), verbose=0, shuffle=False)
    assert [w.item() for w in dense.get_weights()] == pytest.approx([0.7, 0.2], abs=0.01)


def test_training_the_schedule_lowers_the_energy():
    family, x = transverse_ising(4), tf.constant([[0.2]])
    layer = tg.layers.FeatureMap(fm.Adiabatic(family, 2, 20, trainable=2), family(0.2))
    before = layer(x).numpy().item()
    for _ in range(10):
        with tf.GradientTape() as tape:
            energy = layer(x)
        layer.weights[0].assign_sub(0.05 * tape.gradient(energy, layer.trainable_weights)[0])
    (state,) = layer.feature_map.with_weights(layer.symbol_values()).states(x)
    after = np.vdot(state, family(0.2).matrix() @ state).real
    assert after == pytest.approx(layer(x).numpy().item(), abs=1e-5)
    assert after < before - 0.05


def test_observables_read_a_map_without_a_circuit():
    impurity = tg.observables.SwapTest(subset=[0])
    layer = tg.layers.FeatureMap(fm.Amplitude(2), [impurity, cirq.Z(a)])
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant([[0.6, 0, 0, 0.8]]))
        outputs = layer(x)
        purity = outputs[:, 0]
    np.testing.assert_allclose(outputs, [[0.6**4 + 0.8**4, -0.28]], atol=1e-6)
    np.testing.assert_allclose(tape.gradient(purity, x), 4 * (x**3 - purity * x), atol=1e-5)


def test_a_map_without_a_circuit_can_only_start_a_chain():
    measure = tg.layers.PQC(cirq.Circuit(), READOUT)
    ground = fm.GroundState(CHAIN)
    for feature_map in MAPS[0], ground:
        x = tf.constant(features_for(feature_map))
        first = tg.layers.FeatureMap(feature_map)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            joined, stacked = tg.layers.Chain([first, measure])(x), measure(first(x))
        np.testing.assert_allclose(joined, expectations(feature_map, x), atol=1e-5)
        np.testing.assert_allclose(tape.gradient(joined, x), tape.gradient(stacked, x), atol=1e-5)
    with pytest.raises(ValueError, match="must come first"):
        tg.layers.Chain([tg.layers.FeatureMap(MAPS[0]), tg.layers.FeatureMap(ground), measure])


def test_a_long_anneal_keeps_its_accuracy_in_the_default_precision():
    anneal, x = fm.Adiabatic(ising(4), 1000, 10_000), np.linspace(0, 4, 9)[:, None]
    states = tg.layers.FeatureMap(anneal)(x)
    assert states.dtype == tf.complex64
    assert abs(1 - tg.analysis.fidelity(states, anneal.states(x))).max() < 1e-5


def test_the_fourier_series_of_a_keras_model():
    anneal, w = fm.Adiabatic(CHAIN, 3, 4), sympy.Symbol("w")
    circuit = cirq.Circuit(cirq.ry(w).on(a), cirq.CNOT(a, b))
    layers = [
        tg.layers.FeatureMap(anneal, dtype="float64"),
        tg.layers.PQC(circuit, READOUT, dtype="float64", seed=0),
    ]
    model = keras.Sequential([keras.Input((1,), dtype="float64"), *layers])
    x = np.random.default_rng(0).uniform(-9, 9, (5, 1))
    np.testing.assert_allclose(tg.analysis.fourier_series(anneal, model)(x), model(x), atol=1e-10)


def test_errors_name_their_cause():
    with pytest.raises(ValueError, match="outside"):
        tg.layers.FeatureMap(fm.Chebyshev(2))(tf.constant([[1.5]]))
    with pytest.raises(ValueError, match=r"shape \[batch, 4\]"):
        tg.layers.FeatureMap(fm.Amplitude(2))(tf.ones((1, 3)))
    with pytest.raises(ValueError, match="does not hold"):
        tg.layers.FeatureMap(fm.Tower(1), cirq.Z(b))
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant([[2.0]]))
        outputs = tg.layers.FeatureMap(fm.GroundState(ising(4, h=0)), cirq.Z(a))(x)
    with pytest.raises(ValueError, match="no derivative"):
        tape.gradient(outputs, x)
