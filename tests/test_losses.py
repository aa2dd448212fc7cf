import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfq_ginv as tg

keras = tf.keras
a, b = cirq.LineQubit.range(2)
w = sympy.Symbol("w")


def random_state(rank, rng):
    """A vector for rank 0, or else a density matrix."""
    factor = rng.normal(size=(4, max(rank, 1), 2)) @ [1, 1j]
    factor /= np.linalg.norm(factor)
    return factor @ factor.conj().T if rank else factor[:, 0]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 4), st.integers(0, 4), st.integers(0, 99), st.sampled_from(["c8", "c16"]))
def test_against_cirq(first, second, seed, dtype):
    rng = np.random.default_rng(seed)
    target, output = random_state(first, rng), random_state(second, rng)
    loss = tg.losses.Infidelity()(target[None].astype(dtype), output[None].astype(dtype))
    assert float(loss) == pytest.approx(1 - cirq.fidelity(target, output, (2, 2)), abs=1e-5)


@pytest.mark.parametrize("ranks", [(0, 0), (0, 4), (4, 0), (4, 4), (1, 4), (2, 2)])
def test_gradients_of_both_sides(ranks):
    rng = np.random.default_rng(0)
    states = [random_state(rank, rng) for rank in ranks]
    generator = 1j * cirq.unitary(cirq.DensePauliString("XY"))

    def loss(angles):
        turned = []
        for angle, state in zip(tf.unstack(tf.cast(angles, tf.complex128)), states, strict=True):
            turn = tf.cos(angle) * np.eye(4) + tf.sin(angle) * generator
            half = tf.tensordot(turn, state, 1)
            turned.append((half if state.ndim == 1 else half @ tf.linalg.adjoint(turn))[None])
        return tg.losses.Infidelity()(*turned)

    angles = tf.Variable([0.3, 0.9], dtype=tf.float64)
    with tf.GradientTape() as tape:
        value = loss(angles)
    slopes = [(loss(angles + step) - loss(angles - step)) / 0.01 for step in 0.005 * np.eye(2)]
    np.testing.assert_allclose(tape.gradient(value, angles), slopes, atol=1e-4)


@pytest.mark.parametrize("kind", ["vector", "density", "dicke"])
def test_trains_and_saves(kind, tmp_path):
    state = tg.layers.State(cirq.Circuit(cirq.rx(w).on_each(a, b)))
    zero = np.eye(1, 4, dtype=np.complex64)
    data = {"vector": zero, "density": np.diag([0.7, 0.2, 0.1, 0]).astype("c8")[None]}.get(
        kind, {"dicke": zero[:, :3]}
    )
    inputs = tf.nest.map_structure(lambda one: keras.Input(one.shape[1:], dtype="complex64"), data)
    model = keras.Model(inputs, state(inputs))
    state.set_symbol_values({w: 1.0})
    target = model(data)
    state.set_symbol_values({w: 0.2})
    model.compile(keras.optimizers.SGD(0.8), tg.losses.Infidelity())
    expected = float(tg.losses.Infidelity()(target, model(data)))
    model.save(tmp_path / "model.keras")
    model = tg.load_model(tmp_path / "model.keras")
    pairs = tf.data.Dataset.from_tensors((data, target)).repeat(40)
    assert model.evaluate(pairs.take(1), verbose=0) == pytest.approx(expected, abs=1e-6)
    model.fit(pairs, shuffle=False, verbose=0)
    assert model.layers[-1].symbol_values()[w] == pytest.approx(1, abs=1e-2)


def test_weights_and_bad_input():
    states = np.eye(2, dtype=complex)
    loss = tg.losses.Infidelity()(states, 3j * states[[0, 0]], [5.0, 0.5])
    assert float(loss) == pytest.approx(0.25)
    with pytest.raises(TypeError, match="complex states"):
        tg.losses.Infidelity()(states, states.real)
    with pytest.raises(ValueError, match="one d"):
        tg.losses.Infidelity()(states[:, :1], states)
