"""What holds whichever framework Keras runs on."""

import copy

import cirq
import numpy as np
import pytest
import tensorflow as tf
from framework_models import (
    ANSATZ,
    DENSITIES,
    ENCODE,
    FEATURES,
    GRAPHS,
    READOUT,
    STATES,
    Q,
    W,
    X,
    encode,
    keras,
    layers,
    pqc,
)

import tfq_ginv as tg
from tfq_ginv import ops
from tfq_ginv.layers.frameworks import FRAMEWORK, ON_TENSORFLOW, as_tensor, weight_gradients

off_tensorflow = pytest.mark.skipif(ON_TENSORFLOW, reason="for KERAS_BACKEND=jax or torch")


def cosine(weight=0.7, **options):
    """cos(w x)."""
    layer = layers.PQC(cirq.Circuit(cirq.rx(W * X)(Q[0])), cirq.Z(Q[0]), [X], **options)
    layer.set_symbol_values({W: weight})
    return layer


def derivative(function):
    return lambda x: ops.value_and_gradient(function, x)[1]


def assert_close(actual, expected, atol=1e-5):
    np.testing.assert_allclose(ops.to_numpy(actual), expected, atol=atol, rtol=0)


def test_third_derivatives():
    layer, x, w = cosine(), as_tensor(FEATURES), 0.7
    assert_close(derivative(derivative(derivative(layer)))(x), w**3 * np.sin(w * FEATURES))
    (mixed,) = weight_gradients(lambda: derivative(derivative(layer))(x), layer.weights)[1]
    expected = w**2 * FEATURES * np.sin(w * FEATURES) - 2 * w * np.cos(w * FEATURES)
    assert_close(mixed, [expected.sum()])


def test_derivatives_through_complex_states_are_those_of_the_chain():
    first, last, x = encode(), pqc(), as_tensor(FEATURES)
    joined, stacked = layers.Chain([first, last]), lambda x: last(first(x))

    def forces(model):
        return weight_gradients(lambda: derivative(model)(x) ** 2, joined.weights)[1]

    for one, other in zip(forces(joined), forces(stacked), strict=True):
        assert abs(ops.to_numpy(one)).max() > 1e-3
        assert_close(other, ops.to_numpy(one), atol=1e-4)


def test_set_backend_reaches_a_compiled_model():
    model = keras.Sequential([keras.Input((1,)), cosine(seed=0)])
    model.compile("sgd", "mse")
    assert bool(model.jit_compile) == (FRAMEWORK == "jax")
    exact = model.predict_on_batch(FEATURES)
    assert_close(exact, np.cos(0.7 * FEATURES))
    layers.set_backend(model, repetitions=1)
    assert set(model.predict_on_batch(FEATURES).flat) <= {-1, 1}
    layers.set_backend(model, repetitions=10_000)
    assert (model.predict_on_batch(FEATURES) != model.predict_on_batch(FEATURES)).any()
    layers.set_backend(model)
    assert_close(model.predict_on_batch(FEATURES), exact)


def test_sample_draws_anew_in_a_compiled_model():
    layer = layers.Sample(cirq.Circuit(cirq.rx(W * X)(Q[0]), cirq.X(Q[1])), 2001, [X], seed=0)
    layer.set_symbol_values({W: 3.0})
    model = keras.Sequential([keras.Input((1,)), layer])
    first, second = (model.predict_on_batch(FEATURES) for _ in range(2))
    assert (first.shape, first.dtype, (first != second).any()) == ((4, 2001, 2), np.int8, True)
    assert_close(first.mean(axis=1), np.sin(np.c_[1.5 * FEATURES, [np.pi / 2] * 4]) ** 2, 0.04)


def test_second_derivatives_of_a_unitary_and_of_probabilities_after_a_measurement():
    turn, x = cirq.Circuit(cirq.rx(2 * X)(Q[0])), as_tensor(FEATURES)
    matrix = layers.Unitary(turn, [X])
    assert_close(
        derivative(derivative(lambda x: ops.imag(matrix(x)[:, 0, 1])))(x), np.sin(FEATURES)
    )
    copied = [cirq.measure(Q[0], key="m"), cirq.H(Q[0]), cirq.X(Q[1]).with_classical_controls("m")]
    bits = layers.PQC(turn + copied, tg.observables.Probabilities(Q[1]), [X])
    assert_close(derivative(derivative(lambda x: bits(x)[:, 1]))(x), 2 * np.cos(2 * FEATURES))


def test_shots_follow_the_global_seed():
    model = keras.Sequential([keras.Input((1,)), cosine(2.0, repetitions=1000)])

    def draw(seed):
        keras.utils.set_random_seed(seed)
        return model.predict_on_batch(FEATURES).tolist()

    assert draw(1) == draw(1) != draw(2)


@pytest.mark.parametrize("target", [STATES[0], DENSITIES[0]], ids=["vector", "density"])
def test_infidelity_trains(target):
    noise = cirq.depolarize(0.05) if target.ndim == 2 else None
    model = keras.Sequential([keras.Input((1,)), layers.State(ENCODE + ANSATZ, [X], noise=noise)])
    model.compile(keras.optimizers.SGD(0.01), tg.losses.Infidelity())
    targets = np.stack([target] * 4)

    def loss():
        states = ops.to_numpy(model(FEATURES))
        return 1 - np.mean([cirq.fidelity(one, target, (2, 2)) for one in states])

    (start,) = model.get_weights()
    slope = []
    for step in 0.01 * np.eye(2):
        values = [model.set_weights([start + way * step]) or loss() for way in (1, -1)]
        slope.append((values[0] - values[1]) / 0.02)
    model.set_weights([start])
    assert loss() == pytest.approx(model.train_on_batch(FEATURES, targets), abs=1e-4)
    assert_close((start - model.get_weights()[0]) / 0.01, slope, atol=2e-3)


@off_tensorflow
def test_a_real_loss_refuses_states():
    model = keras.Sequential([keras.Input((1,)), encode()])
    model.compile("sgd", "mse")
    with pytest.raises(Exception, match="drops their imaginary parts"):
        model.fit(FEATURES, STATES.real, verbose=0)


def test_stacked_layers_compare_their_qubits():
    with pytest.raises(ValueError, match="Give both the same `qubits=`"):
        derivative(lambda x: pqc(qubits=Q[::-1])(encode()(x)))(as_tensor(FEATURES))


def test_an_element_acts_on_tensors_and_in_a_dataset():
    element, weights = tg.groups.SU2(2).sample(0), np.arange(4, dtype=np.float32)
    matrix = element.act(np.eye(4, dtype=complex), "states")

    def score(x):
        return ops.abs(element.act(x, "states")) ** 2 * as_tensor(weights)

    form = (matrix * weights @ matrix.conj().T).real
    assert_close(derivative(score)(as_tensor(STATES.real)), 2 * STATES.real @ form)
    assert_close(derivative(derivative(score))(as_tensor(STATES.real)), [2 * form.sum(0)] * 4)
    assert_close(next(iter(tf.data.Dataset.from_tensors(STATES).map(element.act))), STATES @ matrix)
    swap = tg.groups.Symmetric(3).generators[0]
    assert_close(swap.act(as_tensor(GRAPHS)), swap.act(GRAPHS))


def test_assertions_and_diagnostics():
    group = tg.groups.Symmetric(2)
    tg.testing.assert_equivariant(layers.Equivariant(group, 1), group, as_tensor(STATES), samples=1)
    tg.testing.assert_invariant(layers.QGCNN(1), tg.groups.Symmetric(3), GRAPHS, samples=1)
    with pytest.raises(AssertionError, match="not invariant"):
        tg.testing.assert_invariant(pqc(), group, as_tensor(STATES), samples=1)

    # The derivative of cos(w) has the variance 1/2.
    found = tg.diagnostics.gradient_variance(lambda n: cosine(), [1], lambda n: np.ones((1, 1)))
    assert abs(found.variance[0] - 0.5) < 4 * found.standard_error[0]

    def noisy(strength):
        return layers.Equivariant(
            group, 1, cirq.Z(Q[0]) * cirq.Z(Q[1]), noise=cirq.depolarize(strength)
        )

    found = tg.diagnostics.symmetry_breaking(noisy, group, STATES, [0, 0.1], samples=1)
    assert found.breaking[0] < 1e-5 < found.shift[1]


@off_tensorflow
@pytest.mark.parametrize(
    "space",
    [tg.spaces.Set(3), tg.spaces.Image(2, 3), tg.spaces.Points(3, species=[1, 8])],
    ids=repr,
)
def test_a_network_on_a_space_is_invariant(space):
    data = np.random.default_rng(0).random((2, *space.shape), np.float32)
    if "kinds" in space.keys:
        data = {"points": data, "kinds": np.array([[1, 8, 1], [8, 8, 1]], np.int32)}
    inputs = tf.nest.map_structure(lambda a: keras.Input(a.shape[1:], dtype=a.dtype.name), data)
    model = keras.Model(inputs, layers.InvariantNetwork(space, depth=1)(inputs))
    tensors = tf.nest.map_structure(as_tensor, data)
    tg.testing.assert_invariant(model.predict_on_batch, space, tensors, samples=1)
    assert np.ptp(model.predict_on_batch(data)) > 1e-4


def test_a_natural_step_the_fisher_information_and_a_minimum():
    model, x = keras.Sequential([keras.Input((1,)), cosine()]), FEATURES
    fisher = tg.diagnostics.fisher_information(model.layers[0], as_tensor(x))
    assert_close(np.mean(fisher), np.mean(x**2))
    model.compile(tg.optimizers.NaturalGradient(0.1, damping=0.01), "mse")
    model.train_on_batch(x, 0 * x)
    gradient = np.mean(-x * np.sin(1.4 * x))
    assert_close(model.get_weights()[0], [0.7 - 0.1 * gradient / (np.mean(x**2) / 4 + 0.01)])

    layer = layers.PQC(cirq.Circuit(cirq.ry(W)(Q[0])), 3 * cirq.X(Q[0]) + 4 * cirq.Z(Q[0]))
    assert tg.optimizers.minimize(layer).value == pytest.approx(-5, abs=1e-4)


def test_a_learning_curve():
    def build(seed):
        model = keras.Sequential([keras.Input((1,)), cosine()])
        model.compile(keras.optimizers.SGD(1.0), "mse")
        return model

    data = tf.data.Dataset.from_tensor_slices((FEATURES, np.cos(FEATURES)))
    curve = tg.diagnostics.learning_curve(build, data, data, [4], repeats=1, steps=30)
    assert curve.test_error.item() < np.mean((np.cos(FEATURES) - np.cos(0.7 * FEATURES)) ** 2) / 10


def test_export_to_hardware():
    steps = [keras.layers.Dense(1), encode(), pqc(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((1,)), *steps])
    job = tg.hardware.export(model, FEATURES[:2])
    estimates, errors = job.run(cirq.Simulator(seed=0), 4000, return_errors=True)
    assert (abs(estimates - ops.to_numpy(model(FEATURES[:2]))) < 4 * errors).all()
    reads_state = keras.layers.Lambda(lambda x: ops.abs(x) @ as_tensor(np.ones((4, 1), "f")))
    with pytest.raises(ValueError, match="cannot be a circuit"):
        tg.hardware.export(keras.Sequential([keras.Input((1,)), encode(), reads_state]), FEATURES)


def test_graphs_of_any_size_and_a_copy():
    model = keras.Sequential([keras.Input((None, None)), layers.QGCNN(1, pooling=None)])
    assert model.output_shape == (None, None, 2)
    twin = copy.deepcopy(model.layers[0])
    for graphs in GRAPHS, GRAPHS[:, :2, :2]:
        assert_close(twin(graphs), model.predict_on_batch(graphs))


def test_double_precision():
    if FRAMEWORK == "jax":
        import jax

        with pytest.raises(ValueError, match="JAX_ENABLE_X64"):
            cosine(dtype="float64")
        jax.config.update("jax_enable_x64", True)
    try:
        layer, x = cosine(dtype="float64"), np.array([[0.1], [0.3]])
        assert_close(layer(x), np.cos(0.7 * x), atol=1e-14)
        (gradient,) = weight_gradients(lambda: layer(x), layer.weights)[1]
        assert_close(gradient, [-(x * np.sin(0.7 * x)).sum()], atol=1e-14)
    finally:
        if FRAMEWORK == "jax":
            jax.config.update("jax_enable_x64", False)


@off_tensorflow
def test_circuits_as_data_say_that_they_need_tensorflow():
    circuits = tg.datasets.to_tensor([cirq.Circuit(cirq.X.on_each(Q))])
    for use in (
        lambda: pqc()(circuits),
        lambda: pqc()(keras.Input((), dtype="string")),
        lambda: tg.hardware.export(pqc(), [cirq.Circuit(cirq.X.on_each(Q))]),
    ):
        with pytest.raises(TypeError, match="Circuits as data need TensorFlow"):
            use()


@off_tensorflow
def test_a_gradient_that_does_not_exist_is_an_error():
    import sympy

    layer = layers.PQC(cirq.Circuit(cirq.rx(W * sympy.sqrt(X))(Q[0])), READOUT[1:], [X])
    with pytest.raises(ValueError, match="sqrt"):
        derivative(layer)(as_tensor(np.zeros((1, 1), "f")))


def test_a_circuit_trains_on_shadows():
    shadow = tg.backends.Shadow.measure([1, 0], settings=50, seed=0)
    data = tg.datasets.from_shadows([shadow], labels=[0.0]).batch(1)
    layer = layers.PQC(cirq.Circuit(cirq.ry(W)(Q[0])), cirq.Z(Q[0]), initializer="zeros")
    inputs = {"shadow": keras.Input((None, None, 1), dtype="int8", name="shadow")}
    model = keras.Model(inputs, layer(inputs))
    model.compile(keras.optimizers.SGD(0.5), "mse")
    model.fit(data, shuffle=False, verbose=0)
    z, x = shadow.expectation([cirq.Z(Q[0]), cirq.X(Q[0])], Q[:1]).value
    assert x != 0
    assert layer.symbol_values()[W] == pytest.approx(z * x, abs=1e-5)
