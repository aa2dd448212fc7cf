import itertools

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.engine import Dicke

keras = tf.keras
Q = cirq.LineQubit.range(6)
GROUP = tg.groups.Symmetric(6)
DOUBLE = {"dtype": "float64", "seed": 0}
w, v, x = sympy.symbols("w v x")
TWIST = cirq.Circuit(
    cirq.ry(v).on_each(Q), (cirq.ZZ**w).on_each(itertools.combinations(Q, 2)), cirq.H.on_each(Q)
)


def amplitudes(n, batch=3):
    rng = np.random.default_rng(n)
    states = rng.normal(size=(batch, n + 1)) + 1j * rng.normal(size=(batch, n + 1))
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def value_and_gradients(layers, states, wrap):
    states = tf.constant(states)
    with tf.GradientTape() as tape:
        tape.watch(states)
        outputs = wrap(states)
        for layer in layers:
            outputs = layer(outputs)
        loss = tf.reduce_sum(tf.sin(outputs))
    weights = [weight for layer in layers for weight in layer.trainable_weights]
    return outputs, *tape.gradient(loss, [states, *weights])


STACKS = {
    "pqc": lambda: [tg.layers.PQC(TWIST, [cirq.Z(Q[0]), cirq.X(Q[1]) * cirq.Y(Q[4])], **DOUBLE)],
    "state, then all moments": lambda: [
        tg.layers.State(TWIST, **DOUBLE),
        tg.layers.Invariant(GROUP, units=2, **DOUBLE),
    ],
    "equivariant, then few moments": lambda: [
        tg.layers.Equivariant(GROUP, 2, **DOUBLE),
        tg.layers.Invariant(GROUP, locality=2, **DOUBLE),
    ],
    "chain": lambda: [
        tg.layers.Chain(STACKS["state, then all moments"](), dtype="float64"),
    ],
    "asymmetric": lambda: [
        tg.layers.PQC(TWIST + cirq.Circuit(cirq.rx(w)(Q[0])), cirq.Z(Q[0]), **DOUBLE)
    ],
    "entanglement": lambda: [
        tg.layers.State(TWIST, **DOUBLE),
        tg.layers.Entanglement("meyer_wallach", dtype="float64"),
    ],
}


@pytest.mark.parametrize("name", STACKS)
def test_dicke_amplitudes_give_what_full_states_give(name):
    layers, states = STACKS[name](), Dicke(amplitudes(6))
    found = value_and_gradients(layers, states.amplitudes, lambda part: {"dicke": part})
    full = list(value_and_gradients(layers, states.expanded(), lambda part: part))
    full[1] = states.pulled_back(full[1].numpy())
    assert np.abs(found[2]).max() > 1e-3
    for one, other in zip(found, full, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-10)


def test_features_come_beside_dicke_amplitudes():
    circuit = cirq.Circuit(cirq.rx(x).on_each(Q)) + TWIST
    layer = tg.layers.PQC(circuit, cirq.Z(Q[0]), features=[x], **DOUBLE)
    states, features = amplitudes(6), np.array([[0.1], [0.7], [2.0]])
    expected = layer([Dicke(states).expanded(), features])
    np.testing.assert_allclose(layer([{"dicke": states}, features]), expected, atol=1e-12)


def test_forty_qubits_train_save_and_load(tmp_path):
    group = tg.groups.Symmetric(40)
    inputs = {"dicke": keras.Input((41,), dtype="complex64", name="dicke")}
    states = tg.layers.Equivariant(group, 1, initializer="zeros")(inputs)
    model = keras.Model(inputs, tg.layers.Invariant(group, locality=2, seed=0)(states))
    model.compile(keras.optimizers.Adam(0.02), keras.losses.BinaryCrossentropy(from_logits=True))
    data = tg.datasets.symmetric_states(40, 16, families=["ghz", "coherent"], rotate=False)
    losses = model.fit(data.batch(16).cache().repeat(), steps_per_epoch=20, epochs=3, verbose=0)
    assert losses.history["loss"][-1] < 0.8 * losses.history["loss"][0]
    model.save(tmp_path / "model.keras")
    batch = {"dicke": amplitudes(40).astype(np.complex64)}
    np.testing.assert_allclose(tg.load_model(tmp_path / "model.keras")(batch), model(batch))


def test_a_chain_from_features_reads_moments_of_fifty_qubits():
    qubits = cirq.LineQubit.range(50)
    invariant = tg.layers.Invariant(tg.groups.Symmetric(50), locality=2, initializer="ones")
    chain = tg.layers.Chain(
        [tg.layers.State(cirq.Circuit(cirq.ry(x).on_each(qubits)), [x]), invariant]
    )
    sine, cosine = np.sin(0.7), np.cos(0.7)
    expected = 1 + sine + cosine + sine**2 + sine * cosine + cosine**2
    np.testing.assert_allclose(chain(np.array([[0.7]])), [[expected]], atol=1e-5)


def test_bad_dicke_input_is_named():
    with pytest.raises(ValueError, match="5 qubits"):
        tg.layers.Equivariant(GROUP, 1)({"dicke": amplitudes(5)})
    with pytest.raises(ValueError, match="not normalised"):
        tg.layers.State(TWIST)({"dicke": 2 * amplitudes(6)})
    with pytest.raises(ValueError, match="all qubits alike"):
        tg.layers.State(cirq.Circuit(cirq.X(Q[0])), qubits=Q)({"dicke": amplitudes(6)})
    many = cirq.LineQubit.range(100)
    layer = tg.layers.PQC(cirq.Circuit(cirq.X(many[0])), cirq.Z(many[0]), qubits=many)
    with pytest.raises(MemoryError, match="symmetric subspace"):
        layer({"dicke": amplitudes(100)})
