"""Observables on a few qubits run on light cones, or in the symmetric subspace."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg

v, w, x = sympy.symbols("v w x")
O = tg.observables  # noqa: E741
INPUTS = tf.constant([[0.3], [1.1]], tf.float64)


def line(n, noise=None):
    qubits = cirq.LineQubit.range(n)
    return cirq.Circuit(
        (cirq.ry(x + j / 7)(qubit) for j, qubit in enumerate(qubits)),
        (cirq.ZZ(*qubits[j : j + 2]) ** w for j in range(n - 1)),
        cirq.rx(v).on_each(qubits),
        noise.on_each(qubits) if noise else [],
    )


def outcome(*layers):
    with tf.GradientTape() as tape:
        tape.watch(outputs := INPUTS)
        for layer in layers:
            outputs = layer(outputs)
        loss = tf.reduce_sum(outputs * np.cos(np.arange(outputs.shape[1])))
    gradients = tape.gradient(loss, [*layers[0].trainable_weights, INPUTS])
    return np.hstack([np.ravel(one) for one in (outputs, *gradients)])


READOUTS = {
    "few": [O.SwapTest([3, 4]), cirq.X(cirq.q(7)), O.Moment(3, [0])],
    "many": [O.SwapTest(range(2, 8)), O.SubsystemPurities(range(5))],
    "both": [O.Entanglement("meyer_wallach"), O.Entanglement("concentratable", range(5))],
}


@pytest.mark.parametrize("name", READOUTS)
def test_cones_give_what_the_whole_state_gives(name, general_methods):
    options = {"dtype": "float64", "seed": 0}
    local = tg.layers.PQC(line(18), READOUTS[name], [x], **options)
    state = tg.layers.State(line(18), [x], **options)
    reader = tg.layers.PQC(cirq.Circuit(), READOUTS[name], qubits=18, **options)
    assert local.cost(INPUTS).method == "light cones"
    np.testing.assert_allclose(outcome(local), outcome(state, reader), atol=1e-9)


@pytest.mark.parametrize("subset", [[1, 2], range(5)])
@pytest.mark.parametrize("noise", [None, cirq.amplitude_damp(0.1)])
def test_a_long_line_gives_what_a_short_one_does(subset, noise):
    def chain(n, **options):
        state = tg.layers.State(line(n, noise), [x], dtype="float64", seed=0)
        return tg.layers.Chain([state, tg.layers.SwapTest(subset, dtype="float64")], **options)

    wanted = outcome(chain(7))
    np.testing.assert_allclose(outcome(chain(60)), wanted, atol=1e-9)
    np.testing.assert_allclose(outcome(chain(60, repetitions=10**6, seed=0)), wanted, atol=0.005)


def test_a_qubit_of_a_w_state_of_a_hundred():
    states = {"dicke": tf.constant(np.eye(1, 101, 1), tf.complex128)}
    purity = tg.layers.SwapTest([5], dtype="float64")(states)
    np.testing.assert_allclose(purity, [[0.99**2 + 0.01**2]], atol=1e-12)
