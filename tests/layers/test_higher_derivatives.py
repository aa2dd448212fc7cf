"""Nested tapes, forward mode and Jacobians, against a dense model in plain TensorFlow."""

import functools

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg

A, B = QUBITS = cirq.LineQubit.range(2)
X, Y, V, W = sympy.symbols("x y v w")
TURNS = [("YI", X), ("IX", V * sympy.sin(Y)), ("ZZ", W + X * Y), ("XY", V), ("IY", W * X)]
CIRCUIT = cirq.Circuit(tg.gates.PauliEvolution([word], [1.0], a).on(A, B) for word, a in TURNS)
READOUTS = [cirq.Z(A) + 0.5 * cirq.X(A) * cirq.Y(B), cirq.X(B)]
POINTS = tf.constant([[0.3, -0.8], [1.1, 0.4], [-0.5, 0.2]], tf.float64)
RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(3, 4)) + 1j * RNG.normal(size=(3, 4))
VECTORS = tf.constant(VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True))

both_modes = pytest.mark.parametrize(
    "wrap", [lambda f: f, functools.partial(tf.function, autograph=False)], ids=["eager", "traced"]
)


def made(kind, *arguments, **options):
    layer = kind(*arguments, dtype="float64", seed=1, **options)
    return layer, getattr(layer.symbol_weights, "value", layer.symbol_weights)


def dense_states(x, weights, start=None):
    states = tf.eye(1, 4, dtype=tf.complex128) if start is None else start
    x, y, v, w = x[:, :1], x[:, 1:], weights[0], weights[1]
    for (word, _), angle in zip(TURNS, [x, v * tf.sin(y), w + x * y, v, w * x], strict=True):
        angle = tf.complex(angle, 0 * angle)
        turned = states @ tf.constant(cirq.unitary(cirq.DensePauliString(word)).T)
        states = tf.cos(angle) * states - 1j * tf.sin(angle) * turned
    return states


def dense_values(states, readouts):
    matrices = (tf.constant(cirq.PauliSum.wrap(one).matrix(QUBITS).T) for one in readouts)
    products = [tf.reduce_sum(tf.math.conj(states) * (states @ one), 1) for one in matrices]
    return tf.math.real(tf.stack(products, 1))


def dense_purity(states):
    halves = tf.reshape(states, [-1, 2, 2])
    return squares(halves @ tf.linalg.adjoint(halves), [1, 2])[:, None]


def squares(tensor, axis=None):
    return tf.reduce_sum(tf.math.real(tensor * tf.math.conj(tensor)), axis)


def nested(function, inputs, weights, order):
    """The gradients of a loss of the gradients of a loss of ..., for `inputs` and `weights`."""
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        inner = [function(*inputs)] if order == 1 else nested(function, inputs, weights, order - 1)
        loss = sum(squares(one + 0.3) for one in inner)
    return tape.gradient(loss, [*inputs, *weights])


def assert_same(found, expected, tolerance=1e-9):
    for own, other in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(own, other, atol=tolerance * max(1, np.abs(other).max()))


@both_modes
@pytest.mark.parametrize("count", [1, 2])
def test_third_order_in_features_and_weights(wrap, count):
    layer, weights = made(tg.layers.PQC, CIRCUIT, READOUTS[:count], [X, Y])

    def dense(x):
        return dense_values(dense_states(x, weights), READOUTS[:count])

    found = wrap(lambda x: nested(layer, [x], [weights], 3))(POINTS)
    assert_same(found, nested(dense, [POINTS], [weights], 3))


def test_third_order_through_states_and_an_observable():
    first, weights = made(tg.layers.State, CIRCUIT, [X, Y])
    purity = tg.layers.PQC(cirq.Circuit(), tg.observables.SwapTest([0]), qubits=2, dtype="float64")
    found = nested(lambda s, x: purity(first([s, x])), [VECTORS, POINTS], [], 3)
    dense = nested(lambda s, x: dense_purity(dense_states(x, weights, s)), [VECTORS, POINTS], [], 3)
    assert_same(found, dense)


def forwards(function, x, direction):
    with tf.autodiff.ForwardAccumulator(x, direction) as accumulator:
        outputs = function(x)
    return accumulator.jvp(outputs)


def by_tapes(function, x, direction):
    """The same for one output, whose samples are independent."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        outputs = function(x)
    return tf.reduce_sum(tape.gradient(outputs, x) * direction, 1, keepdims=True)


@both_modes
def test_forward_mode_within_and_around_other_modes(wrap):
    layer, weights = made(tg.layers.PQC, CIRCUIT, READOUTS[:1], [X, Y])
    first, second = POINTS**2, 1 - POINTS

    def derivatives(function, along, x):
        with tf.GradientTape() as tape:
            slope = along(function, x, first)
        twice = along(lambda x: along(function, x, first), x, second)
        over_tape = along(lambda x: by_tapes(function, x, first), x, second)
        return slope, tape.gradient(slope, weights), twice, over_tape

    def dense(x):
        return dense_values(dense_states(x, weights), READOUTS[:1])

    found = wrap(functools.partial(derivatives, layer, forwards))(POINTS)
    assert_same(found, derivatives(dense, by_tapes, POINTS))


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("count", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_jacobian_of_a_jacobian(count, traced):
    layer, weights = made(tg.layers.PQC, CIRCUIT, READOUTS[:count], [X, Y])

    def hessians(function, x, **options):
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(x)
            with tf.GradientTape(persistent=True) as inner:
                inner.watch(x)
                outputs = function(x)
            slopes = inner.jacobian(outputs, [x, weights], **options)
        return [outer.jacobian(one, [x, weights], **options) for one in slopes]

    def dense(x):
        return dense_values(dense_states(x, weights), READOUTS[:count])

    own = functools.partial(hessians, layer)
    found = (tf.function(own, autograph=False) if traced else own)(POINTS[:1])
    assert_same(found, hessians(dense, POINTS[:1], experimental_use_pfor=False))


def test_tapes_around_a_traced_layer_and_symbolic_gradients():
    layer, weights = made(tg.layers.PQC, CIRCUIT, READOUTS, [X, Y])

    def dense(x):
        return dense_values(dense_states(x, weights), READOUTS)

    found = nested(tf.function(layer, autograph=False), [POINTS], [weights], 2)
    assert_same(found, nested(dense, [POINTS], [weights], 2))

    def hessian(function):
        return tf.function(lambda x: tf.hessians(function(x) ** 2, x), autograph=False)(POINTS)

    assert_same(hessian(layer), hessian(dense))


def force_gradients(model, x, variables):
    with tf.GradientTape(watch_accessed_variables=False) as outer:
        outer.watch(variables)
        with tf.GradientTape() as inner:
            inner.watch(x)
            energy = model(x)
        loss = squares(inner.gradient(energy, x) - 0.5)
    return outer.gradient(loss, variables)


def test_shots_keep_exact_higher_derivatives():
    exact, weights = made(tg.layers.PQC, CIRCUIT, READOUTS, [X, Y])
    sampled, same = made(tg.layers.PQC, CIRCUIT, READOUTS, [X, Y], repetitions=10)
    assert_same(force_gradients(sampled, POINTS, same), force_gradients(exact, POINTS, weights))


@both_modes
def test_a_head_trains_on_forces_without_second_derivatives(wrap):
    head = tf.Variable([[0.7], [-0.2]], dtype=tf.float64)
    options = {"differentiator": "parameter_shift"}
    layers = [made(tg.layers.PQC, CIRCUIT, READOUTS, [X, Y], **one)[0] for one in ({}, options)]

    def gradients(layer, variable):
        return wrap(lambda x: force_gradients(lambda x: layer(x) @ head, x, variable))(POINTS)

    assert_same(gradients(layers[1], head), gradients(layers[0], head))
    layer, weights = made(tg.layers.PQC, CIRCUIT, READOUTS, [X, Y], **options)
    with pytest.raises((ValueError, tf.errors.OpError), match=r"parameter shifts .* only first"):
        gradients(layer, weights)
