"""Models that Keras would run wrongly, or not at all."""

import types

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv import layers

keras = tf.keras
a, b, c = cirq.LineQubit.range(3)
x, w = sympy.symbols("x w")
POINTS = np.array([[0.3], [np.pi]], np.float32)
IS_KERAS_3 = keras.Model.__module__.startswith("keras.")


def flip(*qubits):
    return layers.State(cirq.Circuit(cirq.ry(x).on(qubits[0])), [x], qubits=qubits)


def read(*qubits):
    return layers.PQC(cirq.Circuit(), cirq.Z(qubits[0]), qubits=qubits)


def call_in_turn(stack, data=POINTS):
    for layer in stack:
        data = layer(data)
    return data


JOINS = {
    "chain": lambda stack: layers.Chain(stack)(POINTS),
    "nested chain": lambda stack: stack[-1](layers.Chain(stack[:-1])(POINTS)),
    "eager": call_in_turn,
    "traced": lambda stack: tf.function(lambda data: call_in_turn(stack, data))(POINTS),
    "sequential": lambda stack: keras.Sequential([keras.Input((1,)), *stack])(POINTS),
}
p, q = cirq.GridQubit.rect(1, 2)


@pytest.mark.parametrize("join", JOINS.values(), ids=JOINS)
def test_registers_that_disagree_are_refused(join):
    for stack in (
        [flip(b, a), read(a, b)],
        [flip(a, b), read(a, c)],
        [flip(b, a), layers.TimeReversal(1, cirq.Y(a))],
        [flip(q, p), layers.Equivariant(tg.groups.Symmetric(2), 1), read(p, q)],
    ):
        with pytest.raises(ValueError, match="same `qubits=`"):
            join(stack)
    for stack in ([flip(b, a), read(b, a)], [flip(b, a), read(p, q)]):
        np.testing.assert_allclose(join(stack), np.cos(POINTS), atol=1e-6)
    np.testing.assert_allclose(join([flip(b, a), layers.SwapTest([0])]), 1, atol=1e-6)


def test_export_refuses_registers_that_disagree():
    class Stacked(keras.Model):
        def __init__(self):
            super().__init__()
            self.stack = [flip(b, a), read(a, b)]

        def call(self, inputs):
            return call_in_turn(self.stack, inputs)

    with pytest.raises(ValueError, match="same `qubits=`"):
        tg.hardware.export(Stacked(), POINTS)


def test_two_inputs_must_agree():
    with pytest.raises(ValueError, match="same `qubits=`"):
        layers.Overlap()([flip(b, a)(POINTS), flip(a, b)(POINTS)])


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision(policy):
    keras.mixed_precision.set_global_policy(policy)
    try:
        encode = layers.State(cirq.Circuit(cirq.ry(w * x).on(a)), [x])
        alone = layers.Chain([encode, read(a)])
        invariant = layers.Invariant(tg.groups.Parity(1), dtype=policy, seed=0)
        before, after = (keras.layers.Dense(1, kernel_initializer="ones") for _ in range(2))
        stack = [before, encode, invariant, after]
        model = keras.Sequential([keras.Input((1,)), *stack])
        encode.set_symbol_values({w: 1.2345})
        np.testing.assert_allclose(alone(POINTS), np.cos(1.2345 * POINTS), atol=1e-6)
        model.compile("adam", "mse")
        model.fit(POINTS, POINTS / 10, epochs=20, verbose=0)
        assert encode.symbol_values()[w] != pytest.approx(1.2345, abs=1e-5)
    finally:
        keras.mixed_precision.set_global_policy("float32")


def test_a_lambda_may_make_the_states():
    def model(function):
        stack = [keras.layers.Lambda(function), keras.layers.Identity(), read(a)]
        return keras.Sequential([keras.Input((2,)), *stack])

    vectors = np.array([[0.6, 0.8]], np.float32)
    outputs = model(lambda real: tf.cast(real, tf.complex64)).predict(vectors, verbose=0)
    np.testing.assert_allclose(outputs, [[-0.28]], atol=1e-6)
    with pytest.raises((TypeError, tf.errors.OpError), match="imaginary part"):
        model(lambda real: 1 * real).predict(vectors, verbose=0)


@pytest.mark.skipif(not IS_KERAS_3, reason="tf_keras never picks XLA")
@pytest.mark.parametrize("first", ["fit", "predict"])
def test_a_layer_made_in_build_runs_beside_a_gpu(first, monkeypatch):
    class Late(keras.Model):
        def build(self, shape):
            self.inner = layers.PQC(cirq.Circuit(cirq.ry(w * x).on(a)), cirq.Z(a), [x])

        def call(self, inputs):
            return self.inner(inputs)

    model = Late()
    with monkeypatch.context() as patch:
        gpu = types.SimpleNamespace(device_type="GPU")
        patch.setattr(tf.config, "list_physical_devices", lambda *kinds: [gpu])
        model.compile("adam", "mse")
        assert model.jit_compile
    if first == "fit":
        model.fit(POINTS, POINTS, verbose=0)
    outputs = model.predict(POINTS, verbose=0)
    np.testing.assert_allclose(outputs, np.cos(model.inner.symbol_values()[w] * POINTS), atol=1e-5)
    assert np.isfinite(model.evaluate(POINTS, POINTS, verbose=0))


def test_casting_states_to_real_is_refused():
    state = layers.State(cirq.Circuit(cirq.rx(w * x).on(a)), [x])
    with pytest.raises(TypeError, match="Infidelity"):
        tf.function(lambda data: tf.cast(state(data)[:, :1], tf.float32))(POINTS)
    assert tf.function(lambda data: tf.math.imag(state(data)))(POINTS).shape == (2, 2)
    model = keras.Sequential([keras.Input((1,)), state])
    model.compile("adam", "mse")
    conjugates = np.conj(state(POINTS))
    if IS_KERAS_3:
        for run in (model.evaluate, model.fit):
            with pytest.raises(TypeError, match="Infidelity"):
                run(POINTS, conjugates, verbose=0)
    else:
        error = np.mean(abs(conjugates - state(POINTS).numpy()) ** 2)
        assert model.evaluate(POINTS, conjugates, verbose=0) == pytest.approx(error, abs=1e-5)
