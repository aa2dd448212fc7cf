"""The Keras in use, and the framework that it runs on."""

from typing import Any

import tensorflow as tf

from tfq_ginv import ops

keras = tf.keras

FRAMEWORK: str = keras.backend.backend()


def as_tensor(value: Any) -> ops.Tensor:
    """A weight, an array or a tensor as a tensor of Keras's framework, in the same precision."""
    if FRAMEWORK == "tensorflow":
        return tf.convert_to_tensor(value)
    if isinstance(value, keras.Variable):
        return value.value
    return ops.dialect_of(FRAMEWORK).convert(value)
