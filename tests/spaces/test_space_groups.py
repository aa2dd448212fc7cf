"""Spaces without TensorFlow's layers: their transforms, their groups on qubits, their states."""

import itertools
import json
import pickle

import cirq
import numpy as np
import pytest
import tensorflow as tf
from space_cases import FINITE, SPACES, cycle, draw, outside, rotation, swap, with_values

import tfq_ginv as tg
from tfq_ginv.spaces import Features, Image, Points, Set

each_space = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
each_finite = pytest.mark.parametrize(("space", "order"), FINITE.values(), ids=FINITE)


def orbit(space, x):
    return {(one.act(x).round(6) + 0).tobytes() for one in space.elements()}


@each_finite
def test_elements_are_a_group_of_the_known_order(space, order):
    rng = np.random.default_rng(0)
    x = draw(space, rng, batch=1)
    images = orbit(space, x)
    assert space.order == len(space.elements()) == len(images) == space.group.order == order
    for transform in (*space.generators, space.sample(rng)):
        assert orbit(space, transform.act(x)) == images


def test_images_move_as_numpy_moves_them():
    x = np.arange(2 * 9 * 2.0).reshape(2, 3, 3, 2)
    turned = [np.rot90(x, k, (1, 2)) for k in range(4)]
    rolled = [np.roll(x, step, (1, 2)) for step in np.ndindex(3, 3)]
    for options, expected in [
        ({}, turned + [one[:, ::-1] for one in turned]),
        ({"mirrors": False}, turned),
        ({"turns": False}, [x, x[:, ::-1], x[:, :, ::-1], turned[2]]),
        ({"turns": False, "mirrors": "left-right"}, [x, x[:, :, ::-1]]),
        ({"turns": False, "mirrors": "up-down"}, [x, x[:, ::-1]]),
        ({"turns": False, "mirrors": False, "shifts": True}, rolled),
    ]:
        assert orbit(Image(3, 3, channels=2, **options), x) == {one.tobytes() for one in expected}


@pytest.mark.parametrize("name", ["set", "square", "quarter turn", "even torus"])
def test_samples_are_uniform(name):
    space, order = FINITE[name]
    rng = np.random.default_rng(0)
    x = draw(space, rng, batch=1)
    drawn = [space.sample(rng).act(x).round(6).tobytes() for _ in range(40 * order)]
    counts = np.unique(drawn, return_counts=True)[1]
    assert len(counts) == order
    assert 18 < counts.min() <= counts.max() < 65


def test_points_keep_their_distances_and_kinds_but_not_their_handedness():
    space, rng = Points(5, kinds=[6, 1, 1, 8, 1]), np.random.default_rng(0)
    x = rng.normal(size=(1, 5, 3))
    transforms = [space.sample(rng) for _ in range(12)]
    for transform in transforms:
        before, after = (
            np.linalg.norm(p[:, :, None] - p[:, None], axis=3) for p in (x, transform.act(x))
        )
        np.testing.assert_allclose(after, transform.act(before, "pairs"), atol=1e-12)
        assert transform.act(np.array([space.kinds]), "each").tolist() == [[6, 1, 1, 8, 1]]
    assert {round(np.linalg.det(one.matrix)) for one in transforms} == {-1, 1}


@each_space
def test_the_inverse_undoes_a_transform(space):
    rng = np.random.default_rng(0)
    data, transform = draw(space, rng, masked=True), space.sample(rng)
    back = transform.inverse().act(transform.act(data))
    tf.nest.map_structure(np.testing.assert_allclose, back, data)


@each_space
def test_states_are_equivariant_and_cirq_prepares_them(space):
    rng = np.random.default_rng(0)
    data = draw(space, rng, masked=True)
    states = space.states(data)
    assert states.shape == (3, 2**space.group.n)
    for transform in (*space.generators, space.sample(rng)):
        moved = space.states(transform.act(data))
        np.testing.assert_allclose(moved, transform.act(states, "states"), atol=1e-10)
    gains = np.ones(space.gain_shape)
    circuit = space.encoding.circuit_at(space.angles(space.read(data, gains), gains)[1])
    expected = cirq.final_state_vector(circuit, dtype=np.complex128)
    np.testing.assert_allclose(states[1], expected, atol=1e-10)


@each_space
def test_states_lose_nothing_but_the_group(space):
    data = draw(space, np.random.default_rng(1), batch=1)
    images = np.vstack([one.act(space.states(data)) for one in space.group.elements()])
    for name, move in outside(space).items():
        other = space.states(with_values(space, data, move))[0]
        assert abs(images.conj() @ other).max() < 1 - 1e-9, name


def test_states_tell_apart_what_angles_would_wrap_or_padding_would_hide():
    line = np.array([0, 1, 1 + np.pi, 1 + 2 * np.pi, 1 + 4 * np.pi, -1, 100, -100])
    for space in Features([np.eye(1)]), Set(1), Image(1, 1):
        states = space.states(line.reshape(-1, *space.shape))
        assert abs(np.triu(states.conj() @ states.T, 1)).max() < 1 - 1e-5
    zeros = {"elements": np.zeros((2, 2, 1)), "mask": np.array([[1, 1], [1, 0]])}
    assert abs(np.vdot(*Set(2).states(zeros))) == pytest.approx(0.5**0.5)


@pytest.mark.parametrize("name", ["third turn", "wide set", "one mirror", "molecules"])
def test_transforms_act_on_tensors_in_a_dataset_and_with_gradients(name):
    space, rng = SPACES[name], np.random.default_rng(0)
    data, transform = draw(space, rng, masked=True), space.sample(3)
    mapped = tf.data.Dataset.from_tensor_slices(data).batch(3).map(transform.act)
    tf.nest.map_structure(np.testing.assert_allclose, next(iter(mapped)), transform.act(data))

    key = space.keys[0] if space.keys else None
    values, upstream = tf.constant(data[key] if key else data), rng.normal(size=(3, *space.shape))
    with tf.GradientTape() as tape:
        tape.watch(values)
        moved = transform.act(with_values(space, data, lambda _: values))
    gradient = tape.gradient(moved[key] if key else moved, values, tf.constant(upstream))
    np.testing.assert_allclose(gradient, transform.inverse().act(upstream, "vectors"), atol=1e-12)


@each_space
def test_spaces_are_values(space):
    stored = tg.serialization.decode(json.loads(json.dumps(tg.serialization.encode(space))))
    assert stored == pickle.loads(pickle.dumps(space)) == space
    assert hash(stored) == hash(space)
    assert sum(space == other for other in SPACES.values()) == 1
    if not isinstance(space, Features):
        assert eval(repr(space)) == space


def test_rounded_matrices_keep_their_order_and_the_callers_stay_theirs():
    for order in 3, 7, 12, 60:
        matrix = rotation(2 * np.pi / order).astype(np.float32)
        space = Features([matrix])
        matrix[:] = 0
        assert space.order == order
    assert (
        Features([cycle(12), swap(12, 0, 1), np.diag([-1] + [1] * 11)]).order == 2**12 * 479001600
    )


def test_a_large_image_is_only_refused_as_a_circuit():
    space = Image(600, 600)
    assert space.sample(0).act(np.zeros((1, 600, 600))).shape == (1, 600, 600)
    with pytest.raises(ValueError, match="values to encode"):
        tg.layers.Encode(space)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Features([[[1, 1], [0, 1]]]), "not orthogonal"),
        (lambda: Features([rotation(2).round(2)]), "not orthogonal"),
        (lambda: Features([rotation(1.0)]), "no finite group"),
        (lambda: Features([rotation(1.0).astype(np.float32)]), "no finite group"),
        (lambda: Features([np.diag([1, -1]), rotation(1) @ np.diag([1, -1])]), "no finite group"),
        (lambda: Features(np.eye(2)), "Put a single matrix"),
        (lambda: Features([]), "list of square matrices"),
        (lambda: Features([np.eye(2), np.eye(3)]), "of one size"),
        (lambda: Features([np.full((2, 2), np.nan)]), "finite"),
        (lambda: Features([1j * np.eye(2)]), "real"),
        (lambda: Set(0), "positive integer"),
        (lambda: Set(10).elements(), "too large"),
        (lambda: Image(8, 8, 3), "channels="),
        (lambda: Image(8, 8, mirrors="both"), "left-right"),
        (lambda: Image(10**12, 1), "too large"),
        (lambda: Points(3, kinds=[1, 1]), "each of the 3 points"),
        (lambda: Points(3, kinds=2), "use `species`"),
        (lambda: Points(2, kinds=[1, 1], species=[1]), "not both"),
        (lambda: Points(2, species=["H"]), "atomic numbers"),
        (lambda: Points(2).elements(), "continuous"),
        (lambda: Set(3).states(np.zeros((2, 3))), r"\[batch, 3, 1\], but got \[2, 3\]"),
        (lambda: Set(1).states({"points": np.zeros((1, 1, 1))}), "keys"),
        (lambda: Set(1).states(np.full((1, 1, 1), np.inf)), "NaN or infinity"),
        (lambda: Image(2, 2).sample().act(np.zeros((2, 2))), r"\[batch, 2, 2\]"),
        (lambda: Set(2).sample().act(np.zeros((1, 3)), "each"), "permutes axes"),
        (lambda: Set(2).sample().act(np.zeros((1, 2)), "rows"), "kind must be"),
        (lambda: Points(1, species=[1]).states(np.zeros((1, 1, 3))), "no 'kinds'"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("name", ["third turn", "set", "odd", "even torus", "molecules"])
def test_the_kernel_of_a_space_is_invariant_in_each_argument(name):
    space, rng = SPACES[name], np.random.default_rng(0)
    kernel, x, y = tg.kernels.FidelityKernel(space), draw(space, rng, 4), draw(space, rng, 2)
    gram = kernel(x, y)
    np.testing.assert_allclose(kernel(space.sample(rng).act(x), y), gram, atol=1e-10)
    assert abs(kernel(with_values(space, x, lambda v: 2 * v), y) - gram).max() > 1e-3
    layer = tg.layers.Encode(space, dtype="float64")
    np.testing.assert_allclose(tg.kernels.FidelityKernel(space, layer)(x, y), gram, atol=1e-10)


def test_a_space_makes_the_kernel_of_any_map_invariant():
    space, encode = Features([cycle(3)]), tg.feature_maps.Amplitude(2, num_features=3)
    x = np.random.default_rng(0).normal(size=(4, 3))
    units = [np.roll(x, k, axis=1) / np.linalg.norm(x, axis=1, keepdims=True) for k in range(3)]
    expected = np.mean([(a @ b.T) ** 4 for a, b in itertools.product(units, units)], axis=0)
    np.testing.assert_allclose(tg.kernels.FidelityKernel(space, encode, copies=2)(x), expected)
    with pytest.raises(ValueError, match="continuous"):
        tg.kernels.FidelityKernel(Points(2), encode)
