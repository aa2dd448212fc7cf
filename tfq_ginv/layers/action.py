"""A group's element as a differentiable function of tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_ginv.groups.elements import NODE_AXES, Element
from tfq_ginv.layers.keras_glue import KerasLayer


class Action(KerasLayer):
    """`element.act(inputs, kind)` for one tensor. `Element.act` calls it."""

    def __init__(self, element: Element, kind: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.element, self.kind = element, kind

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        inputs = tf.convert_to_tensor(inputs)
        kind = self.element.kind_of(inputs, self.kind)
        if kind in NODE_AXES:
            for axis in NODE_AXES[kind]:
                inputs = tf.gather(inputs, self.element.sources, axis=axis)
            return inputs
        narrowest = np.float32 if kind == "vectors" else np.complex64
        dtype = tf.as_dtype(np.result_type(inputs.dtype.as_numpy_dtype, narrowest))
        if not inputs.dtype.is_complex:
            inputs = tf.cast(inputs, dtype.real_dtype)
        return _rotated(self.element, kind, tf.cast(inputs, dtype))


def _rotated(element: Element, kind: str, batch: tf.Tensor) -> tf.Tensor:
    """The action is linear and keeps lengths, so the inverse element pulls gradients back."""

    @tf.custom_gradient
    def apply(tensor: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def pull_back(upstream: tf.Tensor) -> tf.Tensor:
            return _rotated(element.inverse(), kind, tf.convert_to_tensor(upstream))

        moved = tf.numpy_function(
            lambda array: element.act(array, kind), [tensor], tensor.dtype, stateful=False
        )
        return tf.ensure_shape(moved, tensor.shape), pull_back

    return apply(batch)
