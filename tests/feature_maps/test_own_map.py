import cirq
import numpy as np
import pytest
import tensorflow as tf

import tfq_ginv as tg

QUBIT = cirq.LineQubit(0)


@tg.serialization.register
class Coin(tg.feature_maps.FeatureMap):
    """sqrt(1 - p) |0> + sqrt(p) |1>, with p = x / scale."""

    def __init__(self, scale):
        super().__init__([QUBIT], num_features=1)
        self.scale = scale

    def check(self, x):
        x = super().check(x)
        if ((x <= 0) | (x >= self.scale)).any():
            raise ValueError("x is no probability.")
        return x

    def compute_states(self, x):
        return np.sqrt(np.hstack([1 - x / self.scale, x / self.scale]))

    def compute_gradient(self, x, upstream):
        return upstream.real / self.compute_states(x) @ [-1, 1] / (2 * self.scale)


def test_a_user_s_map_has_values_gradients_refusals_and_is_saved(tmp_path):
    layer, x = tg.layers.FeatureMap(Coin(4.0), cirq.Z(QUBIT)), tf.constant([[1.0], [3.0]])
    tf.keras.Sequential([tf.keras.Input((1,)), layer]).save(tmp_path / "coin.keras")
    model = tg.load_model(tmp_path / "coin.keras")
    with tf.GradientTape() as tape:
        tape.watch(x)
        outputs = model(x)
    np.testing.assert_allclose(outputs, 1 - x / 2, atol=1e-6)
    np.testing.assert_allclose(tape.gradient(outputs, x), -0.5, atol=1e-6)
    with pytest.raises(ValueError, match="no probability"):
        model(2 * x)
