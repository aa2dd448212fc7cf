"""Calls NumPy code from TensorFlow, with its gradient."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record

from tfq_ginv.backends.native import NativeEvaluator
from tfq_ginv.measurement.blueprint import Evaluator

_NO_EXPORT = (
    "A quantum layer runs Python code, which a SavedModel cannot hold: the export would fail in "
    "any other process. Save with model.save('model.keras') and load with tfq_ginv.load_model."
)
_NO_SECOND_DERIVATIVE = "Quantum layers have no second or forward-mode derivatives."


def evaluate(
    evaluator: Evaluator,
    operands: Mapping[str, tf.Tensor],
    shape: Sequence[int | None],
    dtype: tf.DType,
) -> tf.Tensor:
    """`evaluator.forward(**operands)`, of `shape` and `dtype`, differentiable once."""
    if tf.inside_function():
        tf.compat.v1.get_default_graph().mark_as_unsaveable(_NO_EXPORT)
    hazards = evaluator.hazards
    operands = {k: _checked(t, hazards[k]) if k in hazards else t for k, t in operands.items()}
    if (
        isinstance(evaluator, NativeEvaluator)
        and evaluator.is_one_expectation
        and operands.keys() <= {"features", "weights"}
        and is_watched(*operands.values())
    ):
        return _linearised(evaluator, [*operands.values()], shape, dtype)
    kept_type = tf.complex128 if dtype.real_dtype == tf.float64 else tf.complex64
    types = {name: tensor.dtype for name, tensor in operands.items()}
    varying = [name for name, tensor in operands.items() if _varies(tensor)]

    def forward(*arrays: np.ndarray) -> list[np.ndarray]:
        results = evaluator.forward(**dict(zip(types, arrays, strict=True)))
        return _cast(results, [dtype, kept_type])

    def backward(upstream: np.ndarray, kept: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        found = evaluator.backward(upstream, kept, **dict(zip(types, arrays, strict=True)))
        return _cast([found[name] for name in varying], [types[name] for name in varying])

    @tf.custom_gradient
    def function(*tensors: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        outputs, kept = _call(forward, tensors, [dtype, kept_type])
        outputs.set_shape(shape)

        def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
            inputs = [tf.convert_to_tensor(upstream), kept, *tensors]
            results = _final(backward, inputs, [types[name] for name in varying])
            found = dict(zip(varying, results, strict=True))
            for name, result in found.items():
                result.set_shape(operands[name].shape)
            return [found.get(name) for name in types]

        return outputs, gradient

    return function(*operands.values())


def is_watched(*tensors: tf.Tensor) -> bool:
    """Whether a gradient tape follows any of the tensors. Gradients may be taken all the same."""
    return record.should_record_backprop(tensors)


def _linearised(
    evaluator: NativeEvaluator, inputs: list[tf.Tensor], shape: Any, dtype: tf.DType
) -> tf.Tensor:
    """One output's gradient is its slope times a number, so one call into Python is enough."""
    types = [dtype, dtype, inputs[0].dtype]

    @tf.custom_gradient
    def function(*tensors: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        outputs, for_weights, for_features = _final(
            lambda *arrays: _cast(evaluator.linearised(*arrays), types), [*tensors], types
        )
        outputs.set_shape(shape)
        for_features.set_shape(tensors[0].shape)
        for_weights.set_shape([shape[0], sum(weights.shape[0] for weights in tensors[1:])])

        def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
            weights = [tf.reduce_sum(upstream * for_weights, 0) for _ in tensors[1:]]
            return [tf.cast(upstream, types[2]) * for_features, *weights]

        return outputs, gradient

    return function(*inputs)


def _cast(arrays: Sequence[Any], types: Sequence[tf.DType]) -> list[np.ndarray]:
    return [np.asarray(a, kind.as_numpy_dtype) for a, kind in zip(arrays, types, strict=True)]


def _call(function: Callable[..., Any], inputs: Sequence[Any], types: list[tf.DType]) -> list[Any]:
    if tf.executing_eagerly():
        # This spares the copy of every input that tf.numpy_function makes.
        arrays = (t.numpy() if t.dtype == tf.string else np.asarray(memoryview(t)) for t in inputs)
        return [tf.convert_to_tensor(result) for result in function(*arrays)]
    return tf.numpy_function(function, inputs, types, stateful=False)


def _checked(tensor: tf.Tensor, reason: str) -> tf.Tensor:
    """`tensor`, with an error if its gradient is asked for and is not finite."""

    @tf.custom_gradient
    def identity(value: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        return tf.identity(value), lambda gradient: tf.debugging.check_numerics(gradient, reason)

    return identity(tensor)


def _final(function: Callable[..., Any], inputs: list[Any], types: list[tf.DType]) -> list[Any]:
    """`_call`, whose gradient is an error where TensorFlow would give zero or None."""

    def fail(*_: Any) -> Any:
        raise ValueError(_NO_SECOND_DERIVATIVE)

    @tf.custom_gradient
    def guarded(*tensors: tf.Tensor) -> tuple[Any, Callable[..., Any]]:
        # TensorFlow traces some gradients that it never runs, so this fails only when run.
        def gradient(*upstream: tf.Tensor) -> list[Any]:
            return [_call(fail, upstream, [t.dtype])[0] if _varies(t) else None for t in tensors]

        return _call(function, tensors, types), gradient

    return guarded(*inputs)


def _varies(tensor: tf.Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex
