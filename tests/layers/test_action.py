import cirq
import numpy as np
import pytest
import tensorflow as tf

import tfq_ginv as tg

RNG = np.random.default_rng(0)
SHIFT = tg.groups.Cyclic(3).generators[0]
TURN = tg.groups.Element.chain(3, [tg.groups.LocalUnitary(3).sample(0), SHIFT], "a turn")
FLOW = tg.groups.Generated(lie_generators=[cirq.testing.random_density_matrix(8, random_state=0)])
CASES = pytest.mark.parametrize(
    ("element", "kind", "data"),
    [
        (TURN, None, RNG.normal(size=(2, 8, 2)) @ [1, 1j]),
        (FLOW.generators[0], None, RNG.normal(size=(2, 8, 8, 2)) @ [1, 1j]),
        (SHIFT, None, RNG.normal(size=(2, 3, 3))),
        (SHIFT, "features", RNG.normal(size=(2, 3, 3))),
        (TURN, "vectors", RNG.normal(size=(2, 3, 3))),
    ],
    ids=["states", "density", "graphs", "features", "vectors"],
)


@CASES
def test_gradients_of_two_orders_are_those_of_the_matrix(element, kind, data):
    basis = np.eye(data[0].size, dtype=data.dtype).reshape(-1, *data.shape[1:])
    matrix = element.act(basis, kind).reshape(len(basis), -1)
    weights, tensor = RNG.normal(size=data.size), tf.constant(data)

    def derivatives(act):
        with tf.GradientTape() as outer:
            outer.watch(tensor)
            with tf.GradientTape() as inner:
                inner.watch(tensor)
                loss = tf.reduce_sum(weights * tf.math.real(tf.reshape(act(tensor), [-1])) ** 3)
            first = inner.gradient(loss, tensor)
            size = tf.reduce_sum(tf.abs(first) ** 2)
        return first, outer.gradient(size, tensor)

    expected = derivatives(lambda x: tf.reshape(x, [2, -1]) @ matrix)
    np.testing.assert_allclose(derivatives(lambda x: element.act(x, kind)), expected, atol=1e-8)


@CASES
def test_it_runs_in_datasets_and_in_models_that_save(element, kind, data, tmp_path):
    expected = element.act(data, kind)
    dataset = tf.data.Dataset.from_tensor_slices(data).batch(5).map(lambda x: element.act(x, kind))
    assert dataset.element_spec.shape[1:] == data.shape[1:]
    np.testing.assert_allclose(dataset.get_single_element(), expected)
    inputs = tf.keras.Input(data.shape[1:], dtype=data.dtype.name)
    tf.keras.Model(inputs, element.act(inputs, kind)).save(tmp_path / "model.keras")
    np.testing.assert_allclose(tg.load_model(tmp_path / "model.keras")(data), expected)


def test_dictionaries_and_variables_keep_their_types():
    graph = {"adjacency": RNG.random((2, 3, 3)), "mask": np.array([[True, True, False]] * 2)}
    moved = tf.data.Dataset.from_tensors(graph).map(SHIFT.act).get_single_element()
    tf.nest.map_structure(np.testing.assert_array_equal, moved, SHIFT.act(graph))
    assert moved["mask"].dtype == tf.bool
    dicke = tf.keras.Input((4,), dtype="complex64")
    assert SHIFT.act({"dicke": dicke})["dicke"] is dicke
    amplitudes = tf.Variable(np.ones((1, 8), np.float32))
    with tf.GradientTape() as tape:
        norm = tf.reduce_sum(tf.abs(TURN.act(amplitudes, "states")) ** 2)
    np.testing.assert_allclose(tape.gradient(norm, amplitudes), 2 * amplitudes, rtol=1e-5)
