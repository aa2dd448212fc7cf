"""The Keras in use, and the framework that it runs on."""

import importlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import tensorflow as tf

from tfq_ginv import ops

keras = tf.keras

FRAMEWORK: str = keras.backend.backend()
ON_TENSORFLOW = FRAMEWORK == "tensorflow"

NO_CIRCUITS = (
    f"Circuits as data need TensorFlow, but Keras runs on {FRAMEWORK}, which has no string "
    "tensors. Set KERAS_BACKEND=tensorflow, or give the circuits' states: "
    "tfq_ginv.engine.prepare(circuit, qubits)."
)


def bridge(framework: str) -> ModuleType:
    """The module that calls NumPy code from a framework. Only then is that imported."""
    if framework not in ops.FRAMEWORKS:
        raise ValueError(
            f"Quantum layers run on {', '.join(ops.FRAMEWORKS)}, but KERAS_BACKEND is {framework}."
        )
    return importlib.import_module(f"tfq_ginv.layers.bridges.{framework}")


def as_tensor(value: Any, *, keep_precision: bool = False) -> ops.Tensor:
    """A weight, an array or any framework's tensor as a tensor of Keras's framework.

    Args:
        keep_precision: Whether 64-bit arrays stay so on JAX and PyTorch, as on TensorFlow.
    """
    if ON_TENSORFLOW:
        return tf.convert_to_tensor(value)
    if isinstance(value, keras.Variable):
        return value.value
    if ops.framework(value) == FRAMEWORK or isinstance(value, keras.KerasTensor):
        return value
    array = ops.to_numpy(value)
    if array.dtype.kind in "OSU":
        raise TypeError(NO_CIRCUITS)
    return keras.ops.convert_to_tensor(array, array.dtype if keep_precision else None)


def as_inputs(inputs: Any, model: Any) -> Any:
    """A batch as tensors. Keras would round arrays, and not say why it refuses circuits."""
    is_double = any(layer.dtype == "float64" for layer in model._flatten_layers())
    return tf.nest.map_structure(lambda one: as_tensor(one, keep_precision=is_double), inputs)


def require_precision(dtype: str) -> None:
    """JAX would round 64-bit weights, with only a warning."""
    if FRAMEWORK == "jax" and keras.ops.zeros((), dtype).dtype != dtype:
        raise ValueError(
            f"A {dtype} layer needs JAX's 64-bit numbers. Set KERAS_X64_MODE=explicit_x64, or with "
            "an older Keras or JAX, JAX_ENABLE_X64=1."
        )


def weight_gradients(
    loss: Callable[[], ops.Tensor], weights: Sequence[Any]
) -> tuple[ops.Tensor, list[ops.Tensor | None]]:
    """loss(), and the gradient of its sum for each Keras weight. It is None or 0 if unconnected."""
    if ON_TENSORFLOW:
        with tf.GradientTape() as tape:
            value = loss()
        parts = tape.gradient(value, list(weights))
        return value, [None if one is None else as_tensor(one) for one in parts]

    def with_values(values: Sequence[ops.Tensor]) -> ops.Tensor:
        with keras.StatelessScope([*zip(weights, values, strict=True)]):
            return loss()

    return ops.value_and_gradient(with_values, [weight.value for weight in weights])
