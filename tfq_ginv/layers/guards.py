"""What Keras and TensorFlow would do wrong with a quantum layer, caught where it is called."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

import tensorflow as tf

from tfq_ginv import ops
from tfq_ginv.layers.feeds import REAL_DATA
from tfq_ginv.layers.frameworks import NO_CIRCUITS, ON_TENSORFLOW, keras

_KERAS = keras.layers.Layer.__module__.partition(".")[0]
_OTHER_KERAS = "tf_keras" if _KERAS == "keras" else "keras"
# Operations after which a state's amplitudes are still there, unchanged.
_MOVES = {
    *("Identity", "IdentityN", "Cast", "Reshape", "Squeeze", "ExpandDims", "Transpose"),
    *("StridedSlice", "GatherV2", "ConcatV2", "Pack", "EnsureShape", "StopGradient"),
}


def check_call(data: Any) -> None:
    """Before a layer runs on this quantum data, which is None if it takes none."""
    if _OTHER_KERAS in sys.modules:
        _refuse_other_keras()
    if tf.inside_function():
        _leave_xla()
    if is_symbolic(data):
        dtype = tf.as_dtype(data.dtype)
        if len(data.shape) == 1 and not ON_TENSORFLOW:
            raise TypeError(NO_CIRCUITS)
        is_quantum = dtype == tf.string if len(data.shape) == 1 else dtype.is_complex
        if not is_quantum and not _may_be_complex(data):
            raise TypeError(REAL_DATA.format(dtype=dtype.name))


def refuse_cast_to_real(outputs: Any, layer: str) -> None:
    """Once the function that is being traced is complete, sees what became of these states."""
    for tensor in tf.nest.flatten(outputs):
        if tf.is_symbolic_tensor(tensor) and tensor.dtype.is_complex and tf.inside_function():
            tensor.graph._add_scope_exit_callback(functools.partial(_check_uses, tensor, layer))


def refuse_dropped_mask() -> None:
    """Keras drops the keys that a model's inputs lack, and padding would then count as nodes."""
    for _, frame in _callers():
        variables = frame.f_locals if frame.f_code.co_name == "__call__" else {}
        if not isinstance(model := variables.get("self"), keras.Model):
            continue
        given, declared = (*variables.get("args", ()), None)[0], getattr(model, "inputs", None)
        if not isinstance(given, Mapping) or "mask" not in given or not declared:
            continue
        if len(declared) < len(given) and "mask" not in _input_names(model):
            raise ValueError(
                "The data come with a 'mask', but the model has no such input, so their padding "
                "would count as nodes or points. Give the model a dict of inputs with "
                "'mask': keras.Input((None,), dtype='bool')."
            )


def _input_names(model: Any) -> list[str]:
    inputs = model.input if hasattr(model, "input") else None
    return [*inputs] if isinstance(inputs, Mapping) else [one.name for one in model.inputs]


def _check_uses(states: tf.Tensor, layer: str) -> None:
    for operation in states.consumers():
        if operation.type not in _MOVES:
            continue
        result = operation.outputs[0]
        if operation.type == "Cast" and not result.dtype.is_complex:
            raise _cast_to_real(f"The states of the layer {layer!r}", result.dtype.name)
        if result.dtype.is_complex:
            _check_uses(result, layer)


def _cast_to_real(states: str, dtype: str) -> TypeError:
    return TypeError(
        f"{states} are cast to {dtype}, which drops their imaginary parts. Keras's losses, metrics "
        "and classical layers do that. Use tfq_ginv.losses.Infidelity(), a readout, or their real "
        "and imaginary parts."
    )


def _refusing_states(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def checked(loss: Any, y_true: Any, y_pred: Any, *args: Any, **kwargs: Any) -> Any:
        tensors = filter(ops.is_tensor, tf.nest.flatten(y_pred))
        if "complex" not in loss.dtype and any("complex" in str(one.dtype) for one in tensors):
            raise _cast_to_real(f"The complex outputs for the loss {loss.name!r}", loss.dtype)
        return call(loss, y_true, y_pred, *args, **kwargs)

    return checked


# JAX and PyTorch leave no graph in which to find the cast, and at most warn of it.
if not ON_TENSORFLOW:
    keras.losses.Loss.__call__ = _refusing_states(keras.losses.Loss.__call__)


def _callers() -> Iterator[tuple[str, FrameType]]:
    """Each calling frame, with its top-level package."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame.f_globals.get("__name__", "").partition(".")[0], frame


def _refuse_other_keras() -> None:
    """A model of the other Keras would run this layer, but never see or train its weights."""
    for package, frame in _callers():
        if package == _OTHER_KERAS and frame.f_code.co_name == "__call__":
            raise TypeError(
                f"This layer belongs to tf.keras, but is called in a model of `{_OTHER_KERAS}`, "
                "which would never train its weights. Build the model with tf.keras, or change "
                "TF_USE_LEGACY_KERAS before importing TensorFlow."
            )


def _leave_xla() -> None:
    """Takes the step of Keras's that is being traced out of XLA, which cannot call the engine.

    With a GPU, `compile` picks XLA unless a layer objects, and one made in `build` comes too late.
    """
    for package, frame in _callers():
        caller = frame.f_locals.get("self") if package in ("tensorflow", _KERAS) else None
        if isinstance(caller, keras.Model) and caller._jit_compile:
            caller.jit_compile = False
        elif (
            isinstance(caller, tf.types.experimental.PolymorphicFunction)
            and caller._jit_compile
            and caller.python_function.__module__.startswith(f"{_KERAS}.")
        ):
            caller._jit_compile = None
            for marker in ("_XlaMustCompile", "_noinline"):
                caller._variable_creation_config.attributes.pop(marker, None)


def is_symbolic(data: Any) -> bool:
    return "KerasTensor" in type(data).__name__


def _may_be_complex(data: Any) -> bool:
    """Keras 3 reports float32 for a `Lambda` or a user's layer, whatever it gives."""
    pending, seen = [data] if is_symbolic(data) and _KERAS == "keras" else [], set()
    while pending:
        history = getattr(pending.pop(), "_keras_history", None)
        if history is None or history in seen:
            continue
        seen.add(history)
        operation = history.operation
        inner = operation._flatten_layers() if isinstance(operation, keras.Model) else [operation]
        if any(map(_hides_dtype, inner)):
            return True
        pending += operation._inbound_nodes[history.node_index].input_tensors
    return False


def _hides_dtype(operation: Any) -> bool:
    package = type(operation).__module__.partition(".")[0]
    return isinstance(operation, keras.layers.Lambda) or package not in (_KERAS, "tfq_ginv")
