"""Calls a layer's NumPy code from TensorFlow, with its derivatives of every order."""

import functools
import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import forwardprop_util, record

from tfq_ginv.layers.calls import NO_EXPORT, NO_TICKET, Call

Tensors = Sequence[tf.Tensor]
Gradient = Callable[[Tensors, Tensors, int, tf.Tensor], Sequence[tf.Tensor | None]]
"""From an op's inputs, its outputs, the place of one and its upstream gradient, the inputs'."""

_OUTPUTS = (
    "outputs"  # Among operands' names, it stands for the outputs and their upstream gradient.
)
_OP_TYPES = ("PyFunc", "PyFuncStateless", "Identity")
_gradient_numbers = itertools.count()

as_written = tf.autograph.experimental.do_not_convert


def watched(operands: Mapping[str, tf.Tensor]) -> list[str]:
    """The operands that a tape or forward mode follows. Others' gradients may be taken anyway."""
    if not record.could_possibly_record():
        return []
    return [
        name
        for name in _varying(operands)
        if record.should_record_backprop([operands[name]]) or _has_tangent(operands[name])
    ]


def run(
    call: Call, operands: Mapping[str, tf.Tensor], shape: Sequence[int | None], dtype: np.dtype
) -> tf.Tensor:
    """The call's outputs, of `shape` and `dtype`."""
    if tf.inside_function():
        tf.compat.v1.get_default_graph().mark_as_unsaveable(NO_EXPORT)
    inputs = [_checked(one, call.hazards.get(name)) for name, one in operands.items()]
    expected = [*call.expected]

    def gradient(
        inputs: Tensors, outputs: Tensors, place: int, upstream: tf.Tensor
    ) -> list[tf.Tensor | None]:
        point = _Point(call, outputs[1], upstream, dict(zip(call.names, inputs, strict=True)))
        return [*map(point.gradients(expected).get, call.names)]

    results = [(tf.as_dtype(dtype), shape)]
    # Forward mode would differentiate the slopes too, whether or not that is needed.
    if call.prefers_slopes and not any(map(_has_tangent, inputs)):
        results += [(operands[k].dtype, (shape[0], operands[k].shape[-1])) for k in expected]
        for_slopes = functools.partial(_gradient_with_slopes, call)
        return _call(call.slopes, inputs, results, for_slopes, stateful=True)[0]
    outputs, _ = _call(call.forward, inputs, [*results, (tf.int64, [2])], gradient, stateful=True)
    return outputs if call.carried is None else tf.zeros([0, *shape[1:]], dtype)


class _Point(NamedTuple):
    """The arguments of `Call.derivatives`, or without tangents those of `Call.backward`."""

    call: Call
    ticket: tf.Tensor
    upstream: tf.Tensor
    operands: Mapping[str, tf.Tensor]
    tangents: Sequence[tuple[str, tf.Tensor]] = ()

    def gradients(self, first: Sequence[str], *more: str) -> dict[str, tf.Tensor]:
        """Those of the operands `first`, in one pass, and of `more`. A graph has the others too.

        A gradient can cost shots, or for the adjacency the light cones, or may not exist. So one
        that is not known to be needed is an op of its own, which a graph drops if it is never used.
        """
        varying = _varying(self.operands)
        if tf.executing_eagerly():
            return self.evaluated([*more, *first] or varying)
        together = [*more, *(first or (name for name in varying if name != "adjacency"))]
        if self.tangents and not self.call.has_jets:
            together = []
        found = self.evaluated(together) if together else {}
        for name in (*more, *varying):
            found |= {} if name in together else {name: self.evaluated([name])[name]}
        return found

    def evaluated(self, wanted: Sequence[str]) -> dict[str, tf.Tensor]:
        """The gradients for the operands `wanted` and, if there are tangents, the `_OUTPUTS`."""
        call, along = self.call, [name for name, _ in self.tangents]
        names = [name for name in wanted if name != _OUTPUTS]
        function, keys = functools.partial(call.backward, names), names
        if along:
            function, keys = functools.partial(call.derivatives, along, names), [_OUTPUTS, *names]
        likes = {_OUTPUTS: self.upstream, **self.operands}
        results = [(likes[key].dtype, likes[key].shape) for key in keys]
        gradient = functools.partial(_higher_gradient, call, along, keys, watched(self.operands))
        inputs = [self.upstream, self.ticket, *self.operands.values()]
        inputs += [tangent for _, tangent in self.tangents]
        return dict(zip(keys, _call(function, inputs, results, gradient), strict=True))


def _higher_gradient(
    call: Call,
    along: Sequence[str],
    keys: Sequence[str],
    expected: Sequence[str],
    inputs: Tensors,
    outputs: Tensors,
    place: int,
    change: tf.Tensor,
) -> list[tf.Tensor | None]:
    """Each result is a derivative of upstream . (D^k outputs)[tangents], and so is its gradient."""
    upstream, ticket, *rest = inputs
    operands = dict(zip(call.names, rest, strict=False))
    tangents = [*zip(along, rest[len(operands) :], strict=True)]
    point = _Point(call, ticket, upstream, operands, tangents)
    if keys[place] == _OUTPUTS:
        point = point._replace(upstream=change)
        found = {} if tf.executing_eagerly() and not expected else point.gradients(expected)
        found.pop(_OUTPUTS, None)
    else:
        point = point._replace(tangents=[*tangents, (keys[place], change)])
        found = point.gradients(expected, _OUTPUTS)
    for_tangents = [
        point._replace(tangents=[*point.tangents[:k], *point.tangents[k + 1 :]]).evaluated([name])
        for k, name in enumerate(along)
    ]
    for_operands = map(found.get, call.names)
    return [found.get(_OUTPUTS), None, *for_operands, *map(dict.get, for_tangents, along)]


def _gradient_with_slopes(
    call: Call, inputs: Tensors, outputs: Tensors, place: int, upstream: tf.Tensor
) -> list[tf.Tensor | None]:
    """With one output, a sample's gradient is its slope times a number."""
    operands, expected = dict(zip(call.names, inputs, strict=True)), [*call.expected]
    values, *slopes = outputs
    ticket = tf.constant(NO_TICKET)
    if place:
        # The slopes are each sample's gradient, as if it had weights of its own.
        name = expected[place - 1]
        own = {name: operands[name] + tf.zeros_like(upstream)} if name == "weights" else {}
        point = _Point(call, ticket, tf.ones_like(values), operands | own, [(name, upstream)])
        found = point.gradients(expected)
    else:
        pairs = zip(expected, slopes, strict=True)
        found = {name: tf.cast(upstream, one.dtype) * one for name, one in pairs}
        point = _Point(call, ticket, upstream, operands)
        for name in () if tf.executing_eagerly() else _varying(operands):
            found |= {} if name in expected else point.evaluated([name])
    if "weights" in found and found["weights"].shape.rank == 2:
        found["weights"] = tf.reduce_sum(found["weights"], 0)
    return [*map(found.get, call.names)]


def _checked(tensor: tf.Tensor, hazard: str | None) -> tf.Tensor:
    """`tensor`, with an error if its gradient is asked for and is not finite."""
    if hazard is None:
        return tensor

    def gradient(inputs: Tensors, outputs: Tensors, place: int, upstream: tf.Tensor) -> Tensors:
        return [tf.debugging.check_numerics(upstream, hazard)]

    return _with_gradient(lambda: [tf.identity(tensor)], [tensor], gradient)[0]


def _varying(operands: Mapping[str, tf.Tensor]) -> list[str]:
    return [name for name, tensor in operands.items() if _varies(tensor)]


def _varies(tensor: tf.Tensor) -> bool:
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def _has_tangent(tensor: tf.Tensor) -> bool:
    return bool(forwardprop_util.pack_tangents([tensor]).tangents)


def _call(
    function: Callable[..., Sequence[np.ndarray]],
    inputs: Tensors,
    results: Sequence[tuple[tf.DType, Sequence[int | None]]],
    gradient: Gradient,
    stateful: bool = False,
) -> Tensors:
    """A graph runs `stateful` calls in their order, and never merges or folds them."""
    numpy_types = [kind.as_numpy_dtype for kind, _ in results]

    def typed(*arrays: np.ndarray) -> list[np.ndarray]:
        return [*map(np.asarray, function(*arrays), numpy_types)]

    def eagerly() -> Tensors:
        # This spares the copy of every input that tf.numpy_function makes.
        arrays = (t.numpy() if t.dtype == tf.string else np.asarray(memoryview(t)) for t in inputs)
        return [tf.convert_to_tensor(result) for result in typed(*arrays)]

    def traced() -> Tensors:
        outputs = tf.numpy_function(typed, inputs, [kind for kind, _ in results], stateful=stateful)
        for output, (_, shape) in zip(outputs, results, strict=True):
            output.set_shape(shape)
        return outputs

    return _with_gradient(eagerly if tf.executing_eagerly() else traced, inputs, gradient)


def _with_gradient(make: Callable[[], Tensors], inputs: Tensors, gradient: Gradient) -> Tensors:
    """The outputs of the one op that `make` makes.

    `tf.custom_gradient` would keep a graph and its layers until the process ends, and ask for the
    gradients of unused outputs. It also marks a further op, which a Jacobian's vectorising drops.
    """
    name = "tfq_ginv"
    if tf.executing_eagerly():
        if not record.could_possibly_record():
            return make()
        with record.stop_recording():
            outputs = make()
    else:
        name += f"-{next(_gradient_numbers)}"
        tf.RegisterGradient(name)(functools.partial(_for_op, weakref.ref(gradient)))
        graph = tf.compat.v1.get_default_graph()
        with graph.gradient_override_map(dict.fromkeys(_OP_TYPES, name)), record.stop_recording():
            outputs = make()
        outputs[0].op.tfq_ginv_gradient = gradient  # So it lives as long as the graph.
    for place, output in enumerate(outputs):
        if _varies(output):
            backward = functools.partial(_for_output, gradient, inputs, outputs, place)
            record.record_operation(name, [output], [*inputs], backward)
    return outputs


def _for_output(
    gradient: Gradient, inputs: Tensors, outputs: Tensors, place: int, upstream: tf.Tensor
) -> list[tf.Tensor | None]:
    return [*gradient(inputs, outputs, place, tf.convert_to_tensor(upstream))]


def _for_op(
    reference: weakref.ref, op: tf.Operation, *upstream: tf.Tensor | None
) -> list[tf.Tensor | None]:
    found = [
        _for_output(reference(), [*op.inputs], op.outputs, place, one)  # type: ignore[arg-type]
        for place, one in enumerate(upstream)
        if one is not None and _varies(op.outputs[place])
    ]
    given = ([one for one in parts if one is not None] for parts in zip(*found, strict=True))
    return [tf.add_n(parts) if parts else None for parts in given]
