"""Noise through Keras, and the study of how it breaks invariance."""

import cirq
import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.diagnostics import symmetry_breaking

A, B = cirq.LineQubit.range(2)
W, X = sympy.symbols("w x")
GROUP = tg.groups.SU2(2)
HEISENBERG = sum(pauli(A) * pauli(B) for pauli in (cirq.X, cirq.Y, cirq.Z))
STATES = np.array([[1, 0, 0, 0], [0, 1, 0, 0]], np.complex64)


@pytest.mark.parametrize("trajectories", [None, 20_000])
def test_values_and_gradients_match_the_closed_form(trajectories):
    circuit = cirq.Circuit(cirq.ry(W * X)(A))
    options = {"noise": cirq.amplitude_damp(0.2), "trajectories": trajectories, "seed": 0}
    layer = tg.layers.PQC(circuit, cirq.Z(A), features=[X], **options)
    features = tf.constant([[2.0]])
    layer(features)
    layer.set_symbol_values({W: 0.5})
    with tf.GradientTape() as tape:
        tape.watch(features)
        value = layer(features)
    found = [value, *tape.gradient(value, [layer.trainable_weights[0], features])]
    wanted = [0.2 + 0.8 * np.cos(1), -1.6 * np.sin(1), -0.4 * np.sin(1)]
    tolerance = 0.05 if trajectories else 1e-5
    np.testing.assert_allclose([one.numpy().item() for one in found], wanted, atol=tolerance)


def test_shots_of_a_noisy_swap_test_agree_with_its_mean():
    noise = cirq.depolarize(0.1)
    mean = tg.layers.SwapTest(noise=noise)(STATES).numpy()
    shots = tg.layers.SwapTest(noise=noise, repetitions=10_000, seed=0)(STATES).numpy()
    assert mean.min() < 0.9
    assert 0 < abs(shots - mean).max() < 0.04


def test_a_noisy_state_is_a_density_matrix_for_the_next_layer():
    first = tg.layers.State(cirq.Circuit(cirq.rx(X)(A), cirq.depolarize(0.3)(A)), features=[X])
    states = first(np.ones((3, 1), np.float32))
    assert states.shape == (3, 2, 2)
    np.testing.assert_allclose(tg.layers.SwapTest()(states), (1 + 0.6**2) / 2, atol=1e-5)


def study(channel, strengths=(0, 0.02, 0.1), weights=None, **options):
    def build(strength):
        return tg.layers.Equivariant(GROUP, 1, HEISENBERG, noise=channel(strength), **options)

    return symmetry_breaking(build, GROUP, STATES, strengths, weights=weights, samples=3)


def test_covariant_noise_keeps_the_invariance_and_damping_breaks_it():
    kept, broken = study(cirq.depolarize), study(cirq.amplitude_damp)
    assert kept.breaking.max() < 1e-5 < kept.shift[1] < kept.shift[2]
    assert kept.signal[0] == pytest.approx(2, abs=1e-5)
    assert broken.breaking[0] < 1e-5
    assert 0.01 < broken.breaking[1] < broken.breaking[2]
    assert not broken.scatter.any()
    assert len(broken.plot().lines) == 3
    plt.close()


def test_sampling_shows_as_scatter():
    found = study(cirq.depolarize, [0.1], trajectories=100, seed=0)
    assert 0 < found.breaking[0] < 4 * found.scatter[0]


def test_every_strength_runs_the_same_weights():
    def build(_):
        return tg.layers.PQC(cirq.Circuit(cirq.rx(W)(A)), cirq.Z(A), qubits=[A, B])

    assert not symmetry_breaking(build, GROUP, STATES, [0, 1], samples=1).shift.any()
    states, upright = np.eye(4, dtype=np.complex64), [np.array([np.pi / 3])]
    found = symmetry_breaking(build, GROUP, states, [0], weights=upright, samples=1)
    assert found.signal[0] == pytest.approx(1, abs=1e-5)


def test_bad_studies_are_refused():
    with pytest.raises(ValueError, match="one or more"):
        study(cirq.depolarize, [])
    with pytest.raises(ValueError, match="give it a readout"):
        symmetry_breaking(
            lambda _: tg.layers.Equivariant(GROUP, 1, strict=False), GROUP, STATES, [0]
        )
