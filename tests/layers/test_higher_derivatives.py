"""Nested tapes, forward mode and Jacobians, against a dense model in plain TensorFlow."""

import functools
import itertools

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


def plain(weight):
    """The TensorFlow variable within one of Keras 3."""
    return weight if isinstance(weight, tf.Variable) else weight.value


def made(kind, *arguments, **options):
    layer = kind(*arguments, dtype="float64", seed=1, **options)
    return layer, plain(layer.symbol_weights)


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
        outer.watch(tf.nest.map_structure(plain, variables))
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


def assert_slopes_of_slopes(function, curve, weights=(), order=2, tolerance=1e-6):
    """Each derivative along `curve`, a function of one number, is the slope of the one before."""

    def derivatives(t, order):
        with tf.GradientTape() as tape:
            tape.watch(t)
            lower = derivatives(t, order - 1) if order > 1 else [squares(function(curve(t)) + 0.3)]
        return [*lower, tape.gradient(lower[-1], t)]

    def at(t):
        return np.array(derivatives(tf.constant(t, tf.float64), order - 1))

    t, step = tf.constant(0.2, tf.float64), 1e-5
    with tf.GradientTape(persistent=True) as tape:
        found = derivatives(t, order)
    expected = (at(0.2 + step) - at(0.2 - step)) / (2 * step)
    assert abs(expected[-1]) > 1e-4
    assert_same(found[1:], [*expected], tolerance)
    for variable in weights:
        slope, saved = tape.gradient(found[order - 1], variable), variable.numpy()
        ends = []
        for side in (step, -step):
            variable.assign(saved + side)
            ends.append(at(0.2)[-1])
        variable.assign(saved)
        assert_same(tf.reduce_sum(slope), (ends[0] - ends[1]) / (2 * step), tolerance)


def rotating(vectors):
    """Unit vectors that move with t."""

    def curve(t):
        moved = vectors + tf.complex(t, t**2) * tf.roll(vectors, 1, axis=1)
        return moved * tf.complex(tf.math.rsqrt(squares(moved, 1)), 0 * t)[:, None]

    return curve


def projectors(t):
    vectors = rotating(VECTORS)(t)
    return vectors[:, :, None] * tf.math.conj(vectors[:, None])


def mixtures(t):
    return 0.7 * projectors(t) + 0.3 * tf.roll(projectors(t * t), 1, axis=0)


def unitaries(t):
    mixer = tf.constant(cirq.testing.random_unitary(2, random_state=0))
    phases = tf.exp(tf.complex(0 * t, t) * tf.constant([1, -2], tf.complex128))
    return (mixer @ tf.linalg.diag(phases) @ mixer)[None]


FIXED = cirq.resolve_parameters(CIRCUIT, {X: 0.4, Y: 0.9})
DOUBLE = {"dtype": "float64", "seed": 0}
SU2 = tg.groups.SU2(2)
ON_STATES = {
    "concurrence": (lambda: tg.layers.Entanglement("concurrence", [0], **DOUBLE), projectors),
    "tangle": (lambda: tg.layers.Entanglement("n_tangle", **DOUBLE), rotating(VECTORS)),
    "concentratable": (lambda: tg.layers.Entanglement("concentratable", **DOUBLE), projectors),
    "bell": (lambda: tg.layers.BellMeasurement(**DOUBLE), mixtures),
    "dynamics": (lambda: tg.layers.BellDynamics(**DOUBLE), unitaries),
    "moment": (lambda: tg.layers.PQC(FIXED, tg.observables.Moment(3, [1]), **DOUBLE), mixtures),
    "invariant": (lambda: tg.layers.Invariant(SU2, copies=2, **DOUBLE), rotating(VECTORS)),
    "copies": (lambda: tg.layers.Equivariant(SU2, 1, copies=2, **DOUBLE), rotating(VECTORS)),
    "noisy": (lambda: tg.layers.SwapTest(noise=cirq.amplitude_damp(0.05), **DOUBLE), mixtures),
    "channels": (lambda: tg.layers.State(FIXED, noise=cirq.depolarize(0.05), **DOUBLE), mixtures),
    "pool": (lambda: tg.layers.Pool(tg.groups.Symmetric(2), [1], **DOUBLE), rotating(VECTORS)),
    "overlap": (
        lambda: tg.layers.Overlap(**DOUBLE),
        lambda t: [rotating(VECTORS)(t), mixtures(-t)],
    ),
}


@pytest.mark.parametrize("name", ON_STATES)
def test_layers_on_quantum_data(name):
    make, curve = ON_STATES[name]
    layer = make()
    layer(curve(tf.constant(0.0, tf.float64)))
    assert_slopes_of_slopes(layer, curve, layer.trainable_weights[:1], order=3)


@pytest.mark.parametrize("n", [4, 40])
def test_dicke_amplitudes(n):
    qubits = cirq.LineQubit.range(n)
    circuit = cirq.Circuit(cirq.rx(V / n).on_each(qubits), cirq.rz(W / n).on_each(qubits))
    layer = tg.layers.PQC(circuit, [cirq.X(A), tg.observables.SwapTest([0])], **DOUBLE)
    amplitudes = rotating(tf.constant(np.exp(1j * np.arange(n + 1) ** 2)[None]))
    assert_slopes_of_slopes(layer, lambda t: {"dicke": amplitudes(t)}, layer.trainable_weights)


def test_an_observable_on_light_cones():
    qubits = cirq.LineQubit.range(30)
    bonds = [cirq.ZZ(a, b) ** V for a, b in itertools.pairwise(qubits)]
    circuit = cirq.Circuit(cirq.ry(X).on_each(qubits), bonds)
    purities = [tg.observables.SwapTest([3]), tg.observables.SwapTest(range(5))]
    layer = tg.layers.PQC(circuit, purities, [X], **DOUBLE)
    assert_slopes_of_slopes(layer, lambda t: t * POINTS[:, :1], layer.trainable_weights)


@pytest.mark.parametrize(("n", "order"), [(4, 3), (13, 2)])
def test_edge_weights_and_node_features(n, order):
    ring = np.roll(np.eye(n), 1, axis=0) * RNG.uniform(0.5, 1, (2, n, n))
    ring, nodes = tf.constant(ring + ring.swapaxes(1, 2)), tf.constant(RNG.normal(size=(2, n, 1)))
    mask = tf.constant(np.tri(2, n, n - 2, bool))
    layer = tg.layers.QGCNN(1, **DOUBLE)

    def graphs(t):
        return {"adjacency": ring * tf.exp(-t * ring), "nodes": nodes * t, "mask": mask}

    layer(graphs(0.0))
    assert_slopes_of_slopes(layer, graphs, layer.trainable_weights[:1], order)


class Tilted(tg.feature_maps.FeatureMap):
    """A user's map, with only a gradient."""

    def __init__(self):
        super().__init__(QUBITS, 1)

    def compute_states(self, x):
        return np.exp(1j * x * np.arange(4)) / 2

    def compute_gradient(self, x, upstream):
        return (upstream.conj() * 1j * np.arange(4) * self.compute_states(x)).real.sum(axis=1)


def encoded(feature_map):
    layers = [tg.layers.FeatureMap(feature_map, **DOUBLE), tg.layers.PQC(FIXED, READOUTS, **DOUBLE)]
    return tg.layers.Chain(layers)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tg.feature_maps.Chebyshev(2),
        lambda: tg.feature_maps.GroundState(tg.hamiltonians.transverse_ising(2)),
        lambda: tg.feature_maps.Adiabatic(tg.hamiltonians.transverse_ising(2), 2, 4, trainable=1),
    ],
)
def test_feature_maps(make):
    chain = encoded(make())
    assert_slopes_of_slopes(
        chain, lambda t: t * POINTS[:, :1] + 0.5, chain.trainable_weights[:1], 3
    )


@both_modes
def test_a_users_map_trains_on_forces_but_has_no_curvature(wrap):
    circuit = cirq.Circuit(cirq.H.on_each(QUBITS), cirq.rz(2 * X)(A), cirq.rz(X)(B))
    own, same = encoded(Tilted()), encoded(tg.feature_maps.CircuitMap(circuit, [X]))

    def gradients(chain):
        return wrap(lambda x: force_gradients(chain, x, chain.trainable_weights))(POINTS[:, :1])

    assert_same(gradients(own), gradients(same))
    with pytest.raises((ValueError, tf.errors.OpError), match="Tilted has only first derivatives"):
        wrap(lambda x: nested(own, [x], [], 2))(POINTS[:, :1])


class Entropy(tg.observables.Observable):
    """Of the bits' distribution, so it is no polynomial."""

    def value(self, states):
        return -(abs(states) ** 2 * np.log(abs(states) ** 2)).sum(axis=1, keepdims=True)

    def gradient(self, states, upstream):
        return -2 * upstream * states * (1 + np.log(abs(states) ** 2))

    def measurement(self, n):
        return []


def test_an_observable_that_is_no_polynomial_is_refused():
    layer = tg.layers.PQC(CIRCUIT, Entropy(), [X, Y], **DOUBLE)
    with pytest.raises(ValueError, match="The readout Entropy has no higher derivatives"):
        force_gradients(layer, POINTS, layer.trainable_weights)


def test_circuits_as_data_and_an_empty_batch():
    layer = tg.layers.PQC(CIRCUIT, READOUTS, [X, Y], **DOUBLE)
    circuits = tg.datasets.to_tensor([cirq.Circuit(cirq.H(A), cirq.CNOT(A, B))] * 3)
    weights, bell = layer.trainable_weights, np.array([[1, 0, 0, 1 + 0j]] * 3) / np.sqrt(2)
    found = force_gradients(lambda x: layer([circuits, x]), POINTS, weights)
    assert_same(found, force_gradients(lambda x: layer([bell, x]), POINTS, weights))
    assert not np.any(force_gradients(layer, POINTS[:0], weights))
