"""Calls a layer's NumPy code from PyTorch, with its derivatives of every order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from tfq_ginv.layers.bridges.derivatives import Derivative
from tfq_ginv.layers.calls import NO_EXPORT, NO_TICKET, Call

Tensors = Sequence[torch.Tensor]

as_written = torch.compiler.disable


def watched(operands: Mapping[str, torch.Tensor]) -> list[str]:
    """The operands that autograd follows."""
    return [name for name, one in operands.items() if one.requires_grad and torch.is_grad_enabled()]


@as_written
def run(
    call: Call, operands: Mapping[str, torch.Tensor], shape: Sequence[int], dtype: np.dtype
) -> torch.Tensor:
    """The call's outputs, of `shape` and `dtype`, on the device of its first operand."""
    if torch.compiler.is_exporting() or torch.jit.is_tracing():
        raise ValueError(NO_EXPORT)
    derivative = Derivative(call, tuple(shape), dtype)
    outputs, _ = _Step.apply(derivative, torch.tensor(NO_TICKET), *operands.values())
    return outputs if call.carried is None else outputs.reshape(0, *shape[1:])


def _placeholders(derivative: Derivative, arguments: Tensors) -> tuple[torch.Tensor, ...]:
    results = [
        torch.empty(shape, dtype=getattr(torch, str(dtype).removeprefix("torch.")), device="meta")
        for shape, dtype in derivative.specs(arguments)
    ]
    return tuple(results) if derivative.given else (*results, arguments[0].clone())


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(derivative: Derivative, *arguments: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if any(one.is_meta for one in arguments):  # Keras asks only for shapes.
            return _placeholders(derivative, arguments)
        results = derivative(*(np.ascontiguousarray(one.numpy(force=True)) for one in arguments))
        # These are copies, as a stage may keep a result, and the user may change it in place.
        device = arguments[1].device
        return tuple(torch.from_numpy(np.array(one, order="C")).to(device) for one in results)

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], output: Tensors) -> None:
        context.derivative, ticket, *rest = inputs
        saved = (ticket if context.derivative.given else output[1], *rest)
        context.save_for_backward(*saved)
        context.save_for_forward(*saved)
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, *upstream: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        wanted = context.needs_input_grad[1:]
        return None, *context.derivative.pull(_Step.apply, context.saved_tensors, upstream, wanted)

    @staticmethod
    def jvp(context: Any, _: None, *changes: torch.Tensor | None) -> tuple:
        terms = context.derivative.push(_Step.apply, context.saved_tensors, changes)
        tangents = tuple(_Sum.apply(*parts) for parts in terms)
        return tangents if context.derivative.given else (*tangents, None)

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], *arguments: Any) -> tuple:
        """One call for each row."""
        pairs = [*zip(arguments, axes, strict=True)]
        rows = [
            _Step.apply(*(one if axis is None else one.select(axis, row) for one, axis in pairs))
            for row in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*rows, strict=True))), 0


class _Sum(torch.autograd.Function):
    """Within `jvp`, an outer forward mode takes the tangent of a plain sum to be zero."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*terms: torch.Tensor) -> torch.Tensor:
        return torch.stack(terms).sum(0)

    @staticmethod
    def setup_context(context: Any, inputs: Tensors, output: torch.Tensor) -> None:
        context.count = len(inputs)

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (upstream,) * context.count

    @staticmethod
    def jvp(context: Any, *changes: torch.Tensor) -> torch.Tensor:
        return _Sum.apply(*changes)
