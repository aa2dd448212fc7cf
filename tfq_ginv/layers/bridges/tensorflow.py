"""Calls a layer's NumPy code from TensorFlow, with its gradient."""

import functools
import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record

from tfq_ginv.layers.calls import NO_TICKET, Call

Tensors = Sequence[tf.Tensor]
Gradient = Callable[..., Sequence[tf.Tensor | None]]

_NO_EXPORT = (
    "A quantum layer runs Python code, which a SavedModel cannot hold: the export would fail in "
    "any other process. Save with model.save('model.keras') and load with tfq_ginv.load_model."
)
_gradient_numbers = itertools.count()


def watched(operands: Mapping[str, tf.Tensor]) -> list[str]:
    """The operands that a gradient tape follows. Others' gradients may be taken all the same."""
    return [name for name in _varying(operands) if record.should_record_backprop([operands[name]])]


def run(
    call: Call, operands: Mapping[str, tf.Tensor], shape: Sequence[int | None], dtype: tf.DType
) -> tf.Tensor:
    """The call's outputs, of `shape` and `dtype`, differentiable once."""
    if tf.inside_function():
        tf.compat.v1.get_default_graph().mark_as_unsaveable(_NO_EXPORT)
    inputs = [_checked(one, call.hazards.get(name)) for name, one in operands.items()]
    groups = _groups(call, operands)

    def function() -> tuple[Tensors, Gradient]:
        slopes: dict[str, tf.Tensor] = {}
        if call.prefers_slopes:
            types = [dtype, *(operands[name].dtype for name in call.expected)]
            outputs, *found = _final(call.slopes, inputs, types, stateful=True)
            slopes, ticket = dict(zip(call.expected, found, strict=True)), NO_TICKET
        else:
            outputs, ticket = _call(call.forward, inputs, [dtype, tf.int64], stateful=True)

        def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
            upstream = tf.convert_to_tensor(upstream)
            found = {name: _scaled(name, slope, upstream) for name, slope in slopes.items()}
            for names in groups[bool(slopes) :]:
                backward = functools.partial(call.backward, names)
                types = [operands[name].dtype for name in names]
                results = _final(backward, [upstream, tf.convert_to_tensor(ticket), *inputs], types)
                found.update(zip(names, results, strict=True))
            for name, result in found.items():
                result.set_shape(operands[name].shape)
            return [found.get(name) for name in operands]

        if call.carried is not None:
            return [tf.zeros([0, *shape[1:]], dtype)], gradient
        if not tf.executing_eagerly():
            outputs.set_shape(shape)
        return [outputs], gradient

    return _with_gradient(function, inputs)[0]


def _checked(tensor: tf.Tensor, hazard: str | None) -> tf.Tensor:
    """`tensor`, with an error if its gradient is asked for and is not finite."""
    if hazard is None:
        return tensor

    def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
        return [tf.debugging.check_numerics(upstream, hazard)]

    return _with_gradient(lambda: ([tf.identity(tensor)], gradient), [tensor])[0]


def _groups(call: Call, operands: Mapping[str, tf.Tensor]) -> list[list[str]]:
    """The operands whose gradients are taken together. A graph drops the groups that it never uses.

    A gradient can cost shots, or for the adjacency the light cones, or may not exist.
    """
    varying = _varying(operands)
    if tf.executing_eagerly():
        return [[*call.expected] or varying]
    first = [*call.expected] or [name for name in varying if name != "adjacency"]
    return [first, *([name] for name in varying if name not in first)]


def _scaled(name: str, slopes: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    """With one output, a sample's gradient is its slope times a number."""
    each = tf.cast(upstream, slopes.dtype) * slopes
    return tf.reduce_sum(each, 0) if name == "weights" else each


def _varying(operands: Mapping[str, tf.Tensor]) -> list[str]:
    return [name for name, tensor in operands.items() if _varies(tensor)]


def _varies(tensor: tf.Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def _call(
    function: Callable[..., Sequence[np.ndarray]],
    inputs: Tensors,
    types: list[tf.DType],
    stateful: bool = False,
) -> list[tf.Tensor]:
    """A graph runs `stateful` calls in their order, and never merges or folds them."""
    numpy_types = [kind.as_numpy_dtype for kind in types]

    def typed(*arrays: np.ndarray) -> list[np.ndarray]:
        return [*map(np.asarray, function(*arrays), numpy_types)]

    if tf.executing_eagerly():
        # This spares the copy of every input that tf.numpy_function makes.
        arrays = (t.numpy() if t.dtype == tf.string else np.asarray(memoryview(t)) for t in inputs)
        return [tf.convert_to_tensor(result) for result in typed(*arrays)]
    return tf.numpy_function(typed, inputs, types, stateful=stateful)


def _final(
    function: Callable[..., Sequence[np.ndarray]],
    inputs: Tensors,
    types: list[tf.DType],
    stateful: bool = False,
) -> Tensors:
    """`_call`, whose gradient is an error where TensorFlow would give zero or None."""

    def fail(*_: np.ndarray) -> NoReturn:
        raise ValueError("Quantum layers have no second or forward-mode derivatives.")

    # TensorFlow traces some gradients that it never runs, so this fails only when run.
    def gradient(*upstream: tf.Tensor) -> list[tf.Tensor | None]:
        given = [one for one in upstream if one is not None]
        return [_call(fail, given, [one.dtype])[0] if _varies(one) else None for one in inputs]

    return _with_gradient(lambda: (_call(function, inputs, types, stateful), gradient), inputs)


def _with_gradient(function: Callable[[], tuple[Tensors, Gradient]], inputs: Tensors) -> Tensors:
    """`tf.custom_gradient`, which would keep a graph and its layers until the process ends."""
    if tf.executing_eagerly():
        if not record.could_possibly_record():
            return function()[0]
        return tf.custom_gradient(lambda *_: function())(*inputs)
    outputs, gradient = function()

    def for_all(*upstream: tf.Tensor) -> list[tf.Tensor | None]:
        return [None] * len(outputs) + [*gradient(*upstream[: len(outputs)])]

    name, reference = f"tfq_ginv-{next(_gradient_numbers)}", weakref.ref(for_all)
    tf.RegisterGradient(name)(functools.partial(_weakly, reference))
    graph = tf.compat.v1.get_default_graph()
    with graph.gradient_override_map({"IdentityN": name}), record.stop_recording():
        marked = tf.identity_n([*outputs, *inputs])
    marked[0].op.tfq_ginv_gradient = for_all  # So it lives as long as the graph.
    record.record_operation(name, marked, [*outputs, *inputs], for_all)
    return marked[: len(outputs)]


def _weakly(reference: weakref.ref, op: tf.Operation, *upstream: tf.Tensor) -> Tensors:
    return reference()(*upstream)  # type: ignore[misc]
