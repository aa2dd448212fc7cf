"""A group's element as a differentiable function of tensors."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfq_ginv import ops
from tfq_ginv.groups.elements import NODE_AXES, Element
from tfq_ginv.layers import functions
from tfq_ginv.layers.frameworks import as_tensor, keras
from tfq_ginv.layers.guards import is_symbolic
from tfq_ginv.layers.keras_glue import KerasLayer


class Action(KerasLayer):
    """`element.act(inputs, kind)` for one tensor, as a step of a functional model."""

    def __init__(self, element: Element, kind: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.element, self.kind = element, kind

    def call(self, inputs: ops.Tensor) -> ops.Tensor:
        return act(self.element, as_tensor(inputs), self.kind)


@tf.autograph.experimental.do_not_convert
def act(element: Element, tensor: ops.Tensor, kind: str | None) -> ops.Tensor:
    """In the tensor's own framework, which for `tf.data` need not be that of Keras."""
    if is_symbolic(tensor):
        return Action(element, kind)(tensor)
    if isinstance(tensor, getattr(keras, "Variable", ())):
        tensor = as_tensor(tensor)
    tensor = ops.dialect(tensor).convert(tensor)
    kind = element.kind_of(tensor, kind)
    if kind in NODE_AXES:
        for axis in NODE_AXES[kind]:
            tensor = ops.take(tensor, element.sources, axis=axis)
        return tensor
    given = ops.dtype(tensor)
    dtype = np.result_type(given, np.float32 if kind == "vectors" else np.complex64)
    if given.kind != "c":
        tensor = ops.cast(tensor, np.finfo(dtype).dtype)

    def rotated(array: np.ndarray) -> tuple[np.ndarray, functions.PullBack]:
        # The action keeps lengths, so the inverse element pulls gradients back.
        return element.act(array, kind), lambda upstream: [element.inverse().act(upstream, kind)]

    return functions.apply(rotated, [ops.cast(tensor, dtype)], tuple(tensor.shape), dtype)
