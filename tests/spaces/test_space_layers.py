"""Encode and InvariantNetwork."""

import copy

import cirq
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from space_cases import SPACES, TILT, draw, outside, rotation, swap, with_values

import tfq_ginv as tg
from tfq_ginv.layers import Chain, Encode, Equivariant, Invariant, InvariantNetwork
from tfq_ginv.spaces import Features, Image, Points, Set
from tfq_ginv.testing import assert_equivariant, assert_invariant

keras = tf.keras
KINDS = ["third turn", "wide set", "turns", "molecules"]
each_kind = pytest.mark.parametrize("space", [SPACES[name] for name in KINDS], ids=KINDS)


def small(space, **options):
    return InvariantNetwork(space, **{"depth": 2, "units": 2, "hidden": 6, "seed": 0} | options)


def shaken(layer, rng):
    layer.set_weights([w + 0.4 * rng.normal(size=w.shape) for w in layer.get_weights()])
    return layer


def model_of(layer, data):
    inputs = tf.nest.map_structure(lambda x: keras.Input(x.shape[1:], dtype=x.dtype.name), data)
    return keras.Model(inputs, layer(inputs))


@st.composite
def feature_spaces(draw):
    if draw(st.booleans()):
        turn = rotation(2 * np.pi / draw(st.integers(1, 7)))
        return Features([turn, *[np.diag([1, -1])] * draw(st.integers(0, 1))])
    f, basis = draw(st.sampled_from([(2, np.eye(2)), (3, np.eye(3)), (3, TILT)]))
    signs = st.lists(st.sampled_from([1, -1]), min_size=f, max_size=f)
    moves = draw(st.lists(st.tuples(st.permutations(range(f)), signs), min_size=1, max_size=2))
    return Features([basis @ (np.eye(f)[order] * signs) @ basis.T for order, signs in moves])


spaces = st.one_of(
    feature_spaces(),
    st.builds(Set, st.integers(1, 4), st.integers(1, 3)),
    st.builds(Points, st.integers(2, 5), species=st.sampled_from([None, (1, 8)])),
    st.text("HO", min_size=2, max_size=5).map(lambda kinds: Points(len(kinds), kinds)),
    st.builds(
        Image,
        st.integers(4, 6),
        st.integers(4, 5),
        st.booleans(),
        st.sampled_from([True, False, "left-right"]),
        st.booleans(),
        channels=st.integers(1, 2),
    ),
)


def check_symmetry_is_exact(space, rng, **options):
    network = shaken(small(space, dtype="float64", **options), rng)
    data = draw(space, rng, masked=rng.random() < 0.5)
    outputs = network(data).numpy()
    for transform in (*space.generators[:3], space.sample(rng)):
        np.testing.assert_allclose(network(transform.act(data)), outputs, atol=1e-9)
    for name, move in outside(space).items():
        assert abs(network(with_values(space, data, move)) - outputs).numpy().max() > 1e-6, name


@settings(max_examples=20)
@given(spaces, st.integers(0, 2**32), st.booleans())
def test_outputs_hold_under_the_group_and_change_outside_it(space, seed, reupload):
    options = {"reupload": reupload} if isinstance(space, Set) else {}
    check_symmetry_is_exact(space, np.random.default_rng(seed), **options)


@pytest.mark.parametrize(
    "name", ["identity", "S6", "many features", "turns", "odd torus", "row", "pixel", "point"]
)
def test_unusual_spaces_have_exactly_their_symmetry(name):
    check_symmetry_is_exact(SPACES[name], np.random.default_rng(0))


def test_even_permutations_are_told_from_odd_ones():
    space = Features([swap(4, 0, 1) @ swap(4, 1, 2), swap(4, 1, 2) @ swap(4, 2, 3)])
    rng = np.random.default_rng(0)
    network, x = shaken(small(space, dtype="float64"), rng), 2 * rng.normal(size=(2, 4))
    assert_invariant(network, space, x, samples=2)
    with pytest.raises(AssertionError, match="not invariant under Features"):
        assert_invariant(network, Features([swap(4, 0, 1)]), x, samples=0)


@pytest.mark.parametrize(
    ("space", "options", "shape"),
    [
        (Set(4, 2), {"outputs": "each"}, (4, 2)),
        (Set(4, 2), {"outputs": "pairs"}, (4, 4, 2)),
        (Set(4, 2), {"outputs": "each", "reupload": False}, (4, 2)),
        (Set(4, 2), {"outputs": "pairs", "reupload": False}, (4, 4, 2)),
        (Points(4, "CHHH"), {"outputs": "each"}, (4, 2)),
        (Points(4, species=[1, 6]), {"outputs": "pairs"}, (4, 4, 2)),
        (Points(4), {"outputs": "vectors"}, (4, 2, 3)),
    ],
)
def test_equivariant_outputs(space, options, shape):
    rng = np.random.default_rng(0)
    network, data = shaken(small(space, **options), rng), draw(space, rng, masked=True)
    outputs = network(data).numpy()
    assert outputs.shape == (3, *shape)
    assert not outputs[~data["mask"]].any()
    assert_equivariant(network, space, data, output_kind=options["outputs"], samples=1)
    with pytest.raises(AssertionError, match="not invariant"):
        assert_invariant(network, space, data, samples=0)


def test_the_assertions_fail_asymmetric_models_and_do_not_guess():
    x = np.random.default_rng(0).normal(size=(2, 3, 3))
    assert_equivariant(lambda x: x.sum(axis=2), Set(3, 3), x)
    assert_equivariant(np.tanh, Features([-np.eye(3)]), x[0])
    assert_equivariant(lambda x: 2 * x - x.mean(1, keepdims=True), Points(3), x, output_kind="data")
    for model in (
        lambda x: (x**2).sum((1, 2)),
        lambda x: np.linalg.det(x[:, [1, 2]] @ x[0].T[:, :2]),
    ):
        with pytest.raises(AssertionError, match=r"not invariant under Points\(3\)"):
            assert_invariant(model, Points(3), x)
    with pytest.raises(AssertionError, match="not equivariant"):
        assert_equivariant(np.tanh, Points(3), x, output_kind="vectors")
    with pytest.raises(ValueError, match="output_kind"):
        assert_equivariant(lambda x: x, Points(3), x)


@each_kind
def test_encode_is_equivariant_for_all_gains_and_trains(space):
    rng = np.random.default_rng(0)
    layer, data = Encode(space), draw(space, rng, masked=True)
    np.testing.assert_allclose(layer(data), space.states(data), atol=1e-5)
    assert_equivariant(shaken(layer, rng), space, data, samples=1)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.math.real(layer(data)))
    assert np.any(tf.convert_to_tensor(tape.gradient(loss, layer.gains)))


@pytest.mark.parametrize("name", ["swap", "third turn", "set", "turns", "water"])
def test_encode_starts_a_chain_of_group_layers(name, tmp_path):
    space = SPACES[name]
    parts = [Encode(space), Equivariant(space.group, 1), Invariant(space.group, locality=2)]
    data = draw(space, np.random.default_rng(0))
    model = model_of(Chain(parts), data)
    assert any(weight is parts[0].gains for weight in model.trainable_weights)
    np.testing.assert_allclose(model(data), parts[2](parts[1](parts[0](data))), atol=1e-5)
    assert_invariant(model, space, data, samples=1)
    if name == "water":
        shaken(model, np.random.default_rng(0)).save(tmp_path / "chain.keras")
        np.testing.assert_allclose(tg.load_model(tmp_path / "chain.keras")(data), model(data))
        with pytest.raises(ValueError, match="must come first"):
            Chain(parts[1::-1])


@each_kind
def test_readouts_are_those_of_cirq(space):
    network = small(space, depth=1, dtype="float64")
    data = draw(space, np.random.default_rng(0), batch=1)
    batch = space.read(data, tf.zeros((), "float64"))
    blueprint, angles = network.blueprint, network.angles(batch).numpy()[0]
    values = network.symbol_values() | dict(zip(blueprint.features, angles, strict=True))
    circuit = cirq.resolve_parameters(network.circuit, values)
    state = cirq.final_state_vector(circuit, dtype=np.complex128)
    places = {qubit: k for k, qubit in enumerate(blueprint.qubits)}
    readouts = [one.expectation_from_state_vector(state, places).real for one in blueprint.readout]
    expected = network.finish(tf.constant([readouts], "float64"), batch._asdict())
    np.testing.assert_allclose(network(data), expected, atol=1e-9)


@each_kind
def test_gradients_match_differences(space):
    rng = np.random.default_rng(0)
    network, data = small(space, dtype="float64"), draw(space, rng, masked=True)
    values = tf.Variable(data[space.keys[0]] if space.keys else data)
    variables = [values, *network.trainable_weights]

    def loss():
        return tf.reduce_sum(network(with_values(space, data, lambda _: values.value())) ** 2)

    with tf.GradientTape() as tape:
        value = loss()
    gradients = [tf.convert_to_tensor(one) for one in tape.gradient(value, variables)]
    assert all(np.any(gradient) for gradient in gradients)
    steps, sides = [1e-6 * rng.normal(size=one.shape) for one in variables], []
    for factor in 1, -2:
        for variable, step in zip(variables, steps, strict=True):
            variable.assign_add(factor * step)
        sides.append(loss())
    expected = sum(np.vdot(*pair) for pair in zip(gradients, steps, strict=True))
    assert (sides[0] - sides[1]).numpy() / 2 == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("space", [Points(12, species=[1, 6, 7, 8]), Set(12, 5), Image(12, 12)])
def test_single_precision_agrees_with_double_on_full_sized_batches(space):
    """TensorFlow's oneDNN kernels serve only single precision, and some fail only when large."""
    single, double = (InvariantNetwork(space, 1, dtype=dtype) for dtype in ("float32", "float64"))
    double.set_weights(single.get_weights())
    data = draw(space, np.random.default_rng(0), batch=5, masked=True)
    np.testing.assert_allclose(single(data), double(data), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("make", [lambda n: Set(n, 2), lambda n: Points(n, species=[1, 6])])
def test_padding_changes_nothing(make):
    rng = np.random.default_rng(0)
    tight, roomy = shaken(small(make(3)), rng), small(make(5))
    roomy.set_weights(tight.get_weights())
    data, key = draw(make(3), rng, masked=True), make(3).keys[0]
    padded = {name: np.insert(part, [1, 3], 0, axis=1) for name, part in data.items()}
    padded[key][~padded["mask"]] = np.nan
    np.testing.assert_allclose(roomy(padded), tight(data), atol=1e-5)


def test_padding_cannot_pass_for_points():
    space = Points(2, species=[1])
    data = {"points": np.eye(3)[None, :2], "kinds": np.array([[1, 0]])}
    with pytest.raises(ValueError, match="none of the species"):
        small(space)(data)
    with pytest.raises(tf.errors.InvalidArgumentError, match="none of the species"):
        model_of(small(space), data).predict_on_batch(data)
    elements = {"elements": np.zeros((1, 2, 1))}
    with pytest.raises(ValueError, match="mask"):
        model_of(small(Set(2)), elements)(elements | {"mask": np.array([[True, False]])})


@pytest.mark.parametrize(
    ("space", "data"),
    [
        (Image(3, 3), np.zeros((1, 3, 3, 1))),
        (Features([-np.eye(2)]), np.zeros((1, 2))),
        (Points(3), np.ones((1, 3, 3))),
        (Points(3), 1e6 * np.eye(3)[None]),
        (Points(2), {"points": np.full((1, 2, 3), np.nan), "mask": np.zeros((1, 2))}),
        (Set(2), {"elements": np.full((1, 2, 1), np.nan), "mask": np.zeros((1, 2))}),
    ],
    ids=["blank", "zero", "coincident", "far apart", "no points", "no elements"],
)
def test_degenerate_data_give_finite_values_and_gradients(space, data):
    for layer in Encode(space), small(space):
        values = tf.Variable(data[space.keys[0]] if isinstance(data, dict) else data)
        with tf.GradientTape() as tape:
            outputs = tf.math.real(layer(with_values(space, data, lambda _, v=values: v.value())))
        gradients = tape.gradient(outputs, [values, *layer.trainable_weights])
        assert all(np.isfinite(tf.convert_to_tensor(one)).all() for one in (outputs, *gradients))


@each_kind
def test_saving_copying_and_an_empty_batch(space, tmp_path):
    rng = np.random.default_rng(0)
    data, network = draw(space, rng, masked=True), shaken(small(space, depth=1), rng)
    model_of(network, data).save(tmp_path / "model.keras")
    for twin in tg.load_model(tmp_path / "model.keras"), copy.deepcopy(network):
        np.testing.assert_allclose(twin(data), network(data))
    assert network(tf.nest.map_structure(lambda x: x[:0], data)).shape == (0, 2)


@pytest.mark.parametrize("name", ["flip", "set", "turns", "water"])
def test_shots_noise_and_export(name):
    space = SPACES[name]
    network, data = small(space, depth=1), draw(space, np.random.default_rng(0), batch=1)
    exact = network(data).numpy()
    job = tg.hardware.export(model_of(network, data), data, processor="rainbow")
    np.testing.assert_allclose(job.run(cirq.Simulator(seed=0), 20_000), exact, atol=0.08)
    tg.layers.set_backend(network, repetitions=200_000)
    assert 0 < abs(network(data) - exact).numpy().max() < 0.03
    tg.layers.set_backend(network, noise=cirq.depolarize(0.05))
    assert abs(network(data) - exact).numpy().max() > 1e-3
    assert_invariant(network, space, data, samples=1)


@pytest.mark.parametrize(
    ("space", "options", "target"),
    [
        (SPACES["third turn"], {}, lambda x: np.sin(3 * np.arctan2(*x.T)) * np.hypot(*x.T)),
        (Set(5, 2), {}, lambda x: (x[..., 0] * x[..., 1]).mean(axis=1)),
        (Set(6), {"reupload": False}, lambda x: x.std(axis=(1, 2))),
        (Points(4), {}, lambda x: x.var(axis=1).sum(axis=1) ** 0.5),
    ],
    ids=["features", "set", "large set", "points"],
)
def test_the_defaults_learn(space, options, target):
    x = np.random.default_rng(0).normal(size=(400, *space.shape)).astype(np.float32)
    y = ((target(x) - target(x).mean()) / target(x).std())[:, None]
    model = model_of(InvariantNetwork(space, depth=2, seed=0, **options), x)
    model.compile(keras.optimizers.Adam(0.01), "mse")
    batches = tf.data.Dataset.from_tensor_slices((x[:320], y[:320])).batch(32)
    model.fit(batches.repeat(15), shuffle=False, verbose=0)
    assert np.mean((model(x[320:]) - y[320:]) ** 2) < 0.15


def test_a_large_set_is_uploaded_once_and_then_treated_alike():
    network = InvariantNetwork(Set(100, features=3), depth=2)
    blueprint, gates = network.blueprint, [op.gate for op in network.circuit.all_operations()]
    assert len(blueprint.qubits) == 100
    assert cirq.parameter_names(gates[:2]) == set(blueprint.features)
    assert all(word.count("I") == 99 for gate in gates[:2] for word in gate.words)
    assert cirq.parameter_names(gates[2:]) == set(blueprint.weights)
    for gate in gates[2:]:
        assert len(set(gate.coefficients)) == 1
        assert len(set(gate.words)) in (100, 4950)


@pytest.mark.parametrize("n", [30, pytest.param(100, marks=pytest.mark.slow)])
def test_a_large_set_trains_on_blocks_of_total_spin(n):
    rng = np.random.default_rng(0)
    is_wide = rng.random((96, 1, 1)) < 0.5
    x = np.float32(rng.normal(size=(96, n, 1)) * np.where(is_wide, 1.4, 0.6))
    network = InvariantNetwork(Set(n), depth=2, seed=0)
    assert network.cost(x[:8]).method == "spin blocks"
    model = model_of(network, x)
    model.compile(keras.optimizers.Adam(0.02), keras.losses.BinaryCrossentropy(from_logits=True))
    batches = tf.data.Dataset.from_tensor_slices((x[:64], is_wide[:64, 0])).batch(8)
    model.fit(batches.repeat(4), shuffle=False, verbose=0)
    assert np.mean((model(x[64:]) > 0) == is_wide[64:, 0]) > 0.9
    assert_invariant(model, Set(n), x[:2], samples=1)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Encode(tg.groups.Symmetric(2)), TypeError, "Expected a space"),
        (lambda: small(Set(2), depth=0), ValueError, "depth"),
        (lambda: small(Set(2), outputs="vectors"), ValueError, "`outputs` must be one of"),
        (lambda: small(Points(2), reupload=False), ValueError, "is for a Set"),
        (lambda: small(Points(60)), MemoryError, "60"),
        (lambda: small(Set(5000)), ValueError, "too large"),
        (lambda: small(Set(2), qubits=3), ValueError, "takes 2 qubits"),
        (lambda: small(Image(4, 4))(np.zeros((1, 16))), ValueError, r"\[batch, 4, 4\]"),
        (lambda: small(Image(4, 4))(keras.Input((4, 5))), ValueError, r"\[batch, 4, 4\]"),
        (lambda: small(Set(2))([np.zeros((1, 2, 1))] * 2), ValueError, "got a list"),
        (lambda: small(Set(2))(np.zeros((1, 2, 1), complex)), TypeError, "real numbers"),
        (lambda: small(Set(2))(np.full((1, 2, 1), np.nan)), ValueError, "NaN or infinity"),
    ],
)
def test_bad_layers_and_inputs_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()
