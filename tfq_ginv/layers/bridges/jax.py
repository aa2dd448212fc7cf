"""Calls a layer's NumPy code from JAX, as a primitive that every transformation knows.

`jax.custom_vjp` would allow no forward mode, and `jax.pure_callback` refuses 64-bit numbers when
it is Keras that has enabled them.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tfq_ginv.layers.bridges.derivatives import Derivative
from tfq_ginv.layers.calls import NO_EXPORT, NO_TICKET, Call

Arrays = Sequence[jax.Array]

# JAX may have no 64-bit integers, so a ticket travels as the halves of its two.
_TICKET = jax.core.ShapedArray((4,), np.uint32)

_primitive = Primitive("tfq_ginv")
_primitive.multiple_results = True


def as_written(function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX rewrites no Python code."""
    return function


def watched(operands: Mapping[str, jax.Array]) -> list[str]:
    """None, as a traced function may be differentiated later. `_jvp` finds them."""
    return []


def run(
    call: Call, operands: Mapping[str, jax.Array], shape: Sequence[int], dtype: np.dtype
) -> jax.Array:
    """The call's outputs, of `shape` and `dtype`."""
    ticket = NO_TICKET.view(np.uint32)
    if call.is_random and isinstance(jax.lax.iota(np.int32, 1), jax.core.Tracer):
        # The primitive is pure, so JAX may reorder it, or run it once for a whole loop.
        ticket = io_callback(lambda: call.new_ticket().view(np.uint32), _TICKET, ordered=True)
    outputs, _ = _bind(Derivative(call, tuple(shape), dtype), ticket, *operands.values())
    return outputs if call.carried is None else jnp.zeros([0, *shape[1:]], dtype)


def _bind(derivative: Derivative, *arguments: jax.Array) -> Arrays:
    return _primitive.bind(*arguments, derivative=derivative)


def _on_host(derivative: Derivative, ticket: Any, *arrays: Any) -> list[np.ndarray]:
    results = derivative(np.asarray(ticket).view(np.int64), *map(np.asarray, arrays))
    return results if derivative.given else [results[0], results[1].view(np.uint32)]


@_primitive.def_impl
def _eagerly(*arguments: jax.Array, derivative: Derivative) -> Arrays:
    # `jnp.array` would copy too, but round 64-bit numbers.
    return [jnp.asarray(one.copy(), one.dtype) for one in _on_host(derivative, *arguments)]


@_primitive.def_abstract_eval
def _abstractly(*arguments: Any, derivative: Derivative) -> list[Any]:
    results = [jax.core.ShapedArray(*spec) for spec in derivative.specs(arguments)]
    return results if derivative.given else [*results, _TICKET]


def _lowered(context: mlir.LoweringRuleContext, *arguments: Any, derivative: Derivative) -> Any:
    """The results come as 32-bit words, which no setting of JAX's rounds."""
    if context.module_context.lowering_parameters.for_export:
        raise ValueError(NO_EXPORT)
    results = context.avals_out
    words = [jax.core.ShapedArray((one.size * one.dtype.itemsize // 4,), "u4") for one in results]

    def callback(*arrays: np.ndarray) -> tuple[np.ndarray, ...]:
        # XLA reuses its buffers, and a stage may keep its input for the backward pass.
        found = _on_host(derivative, *map(np.array, arrays))
        return tuple(np.ravel(one).view(np.uint32) for one in found)

    # After `set_backend` any call may draw shots. XLA cannot spread an effect over devices.
    has_effect = not derivative.given and jax.device_count() == 1
    inner = context.replace(avals_out=words)
    found, *_ = mlir.emit_python_callback(
        inner, callback, None, [*arguments], context.avals_in, words, has_side_effect=has_effect
    )
    numbers = mlir.lower_fun(lambda *found: [*map(_from_words, found, results)])
    return numbers(context.replace(avals_in=words), *found)


def _from_words(words: jax.Array, like: Any) -> jax.Array:
    part = np.finfo(like.dtype).dtype if like.dtype.kind == "c" else like.dtype
    grouped = words.reshape(len(words) // 2, 2) if part.itemsize == 8 else words
    numbers = jax.lax.bitcast_convert_type(grouped, part)
    if like.dtype.kind == "c":
        numbers = jax.lax.complex(numbers[::2], numbers[1::2])
    return numbers.reshape(like.shape)


def _jvp(arguments: Arrays, tangents: Sequence[Any], *, derivative: Derivative) -> tuple:
    changes = [*map(_unless_zero, tangents)]
    if derivative.given:
        terms = derivative.push(_bind, arguments, changes)
        return _bind(derivative, *arguments), [sum(rest, first) for first, *rest in terms]
    expected = [name for name, one in derivative.split(changes)[1].items() if one is not None]
    derivative = dataclasses.replace(derivative, call=derivative.call.expecting(expected))
    outputs, ticket = _bind(derivative, *arguments)
    tangent = derivative.push(_bind, [ticket, *arguments[1:]], changes)[0][0]
    return [outputs, ticket], [tangent, ad.Zero(_TICKET.to_tangent_aval())]


def _transposed(upstream: Sequence[Any], *arguments: Any, derivative: Derivative) -> list[Any]:
    """JAX's gradients are the conjugates of ours."""
    given = [_conjugate(_unless_zero(one)) for one in upstream]
    wanted = [*map(ad.is_undefined_primal, arguments)]
    return [*map(_conjugate, derivative.pull(_bind, arguments, given, wanted))]


def _batched(arguments: Arrays, axes: Sequence[int | None], *, derivative: Derivative) -> tuple:
    """One call for each row."""
    pairs = enumerate(zip(arguments, axes, strict=True))
    rows = {k: jnp.moveaxis(one, axis, 0) for k, (one, axis) in pairs if axis is not None}
    if not derivative.given:
        # Each row needs shots of its own, so it adds to the seed, if there is one.
        size = len(next(iter(rows.values())))
        tickets = jnp.broadcast_to(rows.get(0, arguments[0]), (size, 4))
        seeded = tickets.at[:, 2].multiply(2 * size + 1).at[:, 2].add(jnp.arange(size, dtype="u4"))
        rows[0] = jnp.where(tickets[:, 3:] < np.uint32(2**31), seeded, tickets)

    def for_row(row: Mapping[int, jax.Array]) -> Arrays:
        return _bind(derivative, *(row.get(k, one) for k, one in enumerate(arguments)))

    results = jax.lax.map(for_row, rows)
    return results, [0] * len(results)


def _unless_zero(tangent: Any) -> jax.Array | None:
    is_zero = isinstance(tangent, ad.Zero) or tangent.dtype == jax.dtypes.float0
    return None if is_zero else tangent


def _conjugate(array: jax.Array | None) -> jax.Array | None:
    return None if array is None else jnp.conj(array)


mlir.register_lowering(_primitive, _lowered)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transposed
batching.primitive_batchers[_primitive] = _batched
