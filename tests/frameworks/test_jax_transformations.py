"""A layer under JAX's own transformations, against the same circuit as matrices."""

import cirq
import numpy as np
import pytest
from framework_models import FEATURES, STATES, Q, V, W, X, layers

from tfq_ginv.layers.frameworks import FRAMEWORK

if FRAMEWORK != "jax":
    pytest.skip("for KERAS_BACKEND=jax", allow_module_level=True)

import jax
import jax.numpy as jnp

CIRCUIT = cirq.Circuit(cirq.rx(V * X)(Q[0]), cirq.CNOT(*Q), cirq.ry(W)(Q[0]))
WEIGHTS = np.float32([0.4, 1.3])


def turn(pauli, angle):
    word = np.kron(cirq.unitary(pauli), np.eye(2))
    return jnp.cos(angle / 2) * np.eye(4) - 1j * jnp.sin(angle / 2) * word


def dense(weights, x, states):
    def one(x, state):
        flipped = cirq.unitary(cirq.CNOT) @ turn(cirq.X, weights[0] * x[0]) @ state
        return turn(cirq.Y, weights[1]) @ flipped

    return jax.vmap(one)(x, states)


def ours(weights, x, states):
    return LAYER.stateless_call([weights], [], [states, x])[0]


LAYER = layers.State(CIRCUIT, [X])
LAYER([STATES, FEATURES])


def score(model):
    def scored(weights, x, scales):
        states = model(weights, x, STATES * jnp.exp(1j * scales))
        return (states[:, 0].imag * abs(states[:, 1]) ** 2).sum()

    return scored


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.grad(f, (0, 1, 2)),
        lambda f: jax.jit(jax.jacfwd(f, (0, 1, 2))),
        lambda f: jax.grad(jax.jit(jax.checkpoint(f))),
        lambda f: jax.jit(jax.hessian(f, (0, 2))),
        lambda f: jax.jit(jax.grad(lambda *a: (jax.jacfwd(jax.jacfwd(f, 1), 1)(*a) ** 2).sum())),
    ],
    ids=["grad", "jacfwd", "checkpoint", "hessian", "third"],
)
def test_derivatives(transform):
    point = WEIGHTS, FEATURES, np.float32([0.1, 0.5, 0.9, 1.7])
    actual, expected = transform(score(ours))(*point), jax.jit(transform(score(dense)))(*point)
    for one, other in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        assert abs(other).max() > 1e-4
        np.testing.assert_allclose(one, other, atol=1e-5)


def test_each_row_and_each_turn_of_a_loop_has_its_own_shots():
    def draws(transform):
        circuit = cirq.Circuit(cirq.rx(X)(Q[0]))
        layer = layers.PQC(circuit, cirq.Z(Q[0]), [X], repetitions=10**6, seed=0)
        return transform(layer)(np.ones((4, 1, 1), np.float32)).ravel().tolist()

    def loop(layer):
        return jax.jit(lambda x: jax.lax.map(lambda _: layer(x[0]), x))

    assert draws(loop) == draws(lambda layer: lambda x: jnp.stack([*map(layer, x)]))
    for transform in loop, jax.vmap, lambda layer: jax.jit(jax.vmap(layer)):
        assert len(set(draws(transform))) == 4
        np.testing.assert_allclose(draws(transform), np.cos(1), atol=0.005)


def test_a_compiled_loop_draws_anew_after_set_backend():
    layer = layers.PQC(cirq.Circuit(cirq.rx(X)(Q[0])), cirq.Z(Q[0]), [X], seed=0)
    loop = jax.jit(lambda x: jax.lax.map(lambda _: layer(x[:1]), x).ravel())
    assert len(set(loop(FEATURES).tolist())) == 1
    layers.set_backend(layer, repetitions=10**6)
    assert len(set(loop(FEATURES).tolist())) == 4


def test_an_export_is_refused():
    with pytest.raises(ValueError, match="runs Python code"):
        jax.export.export(jax.jit(ours))(WEIGHTS, FEATURES, STATES)


@pytest.mark.skipif(not hasattr(jax.config, "jax_explicit_x64_dtypes"), reason="needs JAX 0.8")
def test_keras_own_switch_for_double_precision():
    jax.config.update("jax_explicit_x64_dtypes", "allow")
    try:
        layer = layers.State(cirq.Circuit(cirq.rx(W * X)(Q[0])), [X], dtype="float64")
        layer.set_symbol_values({W: 0.1})
        states = [layer(np.array([[0.2]])), jax.jit(layer)(jnp.asarray(np.array([[0.2]]), "f8"))]
    finally:
        jax.config.update("jax_explicit_x64_dtypes", "warn")
    for state in states:
        assert abs(np.asarray(state) - [np.cos(0.01), -1j * np.sin(0.01)]).max() < 1e-15


def test_a_compiled_gradient_runs_the_circuit_forwards_once(monkeypatch):
    stage, calls = LAYER._runner.stage, []
    forward = stage.forward
    monkeypatch.setattr(stage, "forward", lambda signal: calls.append(1) or forward(signal))
    jax.block_until_ready(jax.jit(jax.grad(score(ours), (0, 1)))(WEIGHTS, FEATURES, np.zeros(4)))
    assert len(calls) == 1
