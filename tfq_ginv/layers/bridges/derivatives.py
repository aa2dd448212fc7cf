"""A layer's outputs and all their derivatives as one family of functions, for any framework.

For the outputs f(x), an upstream gradient u and directions v_1 ... v_k, take the number

    S = Re <u, D^k f(x)[v_1, ..., v_k]>.

Call u and each v_i a slot. A `Derivative` is the gradient of S for one slot, given x and the other
slots: for k = 0 the outputs, and for k = 1 a gradient or a tangent. S is linear in each slot and a
derivative for x is one more slot, so the derivatives of a `Derivative` are of the same family.
Complex gradients are dS/dRe + i dS/dIm.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tfq_ginv.layers.calls import Call
from tfq_ginv.ops import Tensor

OUTPUTS = "outputs"

Slot = dict[str, Tensor]
"""{OUTPUTS: u}, or a direction, with a tensor for each operand that it changes."""
Bind = Callable[..., Sequence[Tensor]]
"""Runs a `Derivative` on tensors, as one differentiable step of a framework."""


@dataclasses.dataclass(frozen=True, eq=False)
class Derivative:
    """A function of a ticket, the call's operands, and the tensors of the `given` slots.

    It returns those of the slot `result`. The outputs themselves come with their ticket.

    Attributes:
        shape: With `dtype`, that of the outputs.
    """

    call: Call
    shape: tuple[int, ...]
    dtype: np.dtype
    given: tuple[tuple[str, ...], ...] = ()
    result: tuple[str, ...] = (OUTPUTS,)

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        ticket, operands, slots = self.split(arrays)
        if not slots:
            outputs, ticket = self.call.forward(*operands.values(), seed=int(ticket[1]))
            return [np.asarray(outputs, self.dtype), ticket]
        results = self._evaluated(ticket, [*operands.values()], slots)
        for name, result in zip(self.result, results, strict=True):
            if name in self.call.hazards and not np.isfinite(result).all():
                raise ValueError(self.call.hazards[name])
        pairs = zip(results, self.specs(arrays), strict=True)
        return [np.asarray(result, dtype) for result, (_, dtype) in pairs]

    def _evaluated(
        self, ticket: np.ndarray, operands: list[np.ndarray], slots: list[Slot]
    ) -> Sequence[np.ndarray]:
        directions = [slot.items() for slot in slots if OUTPUTS not in slot]
        given = [slot[OUTPUTS] for slot in slots if OUTPUTS in slot]
        upstream = given[0] if given else np.zeros(self.shape, self.dtype)
        names = self.result if given else ()
        if not directions:
            return self.call.backward(names, upstream, ticket, *operands)
        terms = []
        for choice in itertools.product(*directions):
            along, tangents = zip(*choice, strict=True)
            found = self.call.derivatives(along, names, upstream, ticket, *operands, *tangents)
            terms.append(found[1:] if given else found[:1])
        return [np.sum(parts, axis=0) for parts in zip(*terms, strict=True)]

    def specs(self, arguments: Sequence[Any]) -> list[tuple[tuple[int, ...], Any]]:
        """The shape and dtype of each result. The outputs' is NumPy's, an operand's is its own."""
        likes = {OUTPUTS: self, **self.split(arguments)[1]}
        return [(likes[name].shape, likes[name].dtype) for name in self.result]

    def split(self, arguments: Iterable[Any]) -> tuple[Any, Slot, list[Slot]]:
        """The ticket, the operands and the slots."""
        ticket, *rest = arguments
        items = iter(rest)
        parts = [{name: next(items) for name in names} for names in (self.call.names, *self.given)]
        return ticket, parts[0], parts[1:]

    def push(
        self, bind: Bind, arguments: Sequence[Tensor], changes: Sequence[Tensor | None]
    ) -> list[tuple[Tensor, ...]]:
        """The terms of each result's tangent, from the arguments', of which some are not None."""
        slots = self.split(arguments)[2]
        _, of_operands, of_slots = self.split(changes)
        terms = [
            self._bound(bind, arguments, [*slots[:k], *slots[k + 1 :], direction], self.result)
            for k, change in enumerate([*of_slots, of_operands])
            if (direction := _present(change))
        ]
        return [*zip(*terms, strict=True)]

    def pull(
        self,
        bind: Bind,
        arguments: Sequence[Tensor],
        upstream: Sequence[Tensor | None],
        wanted: Sequence[bool],
    ) -> list[Tensor | None]:
        """The gradient for each `wanted` argument, from those for the results."""
        slots = self.split(arguments)[2]
        _, of_operands, of_slots = self.split(wanted)
        own = _present(dict(zip(self.result, upstream, strict=False)))
        gradients: list[Tensor | None] = [None]
        for k, flags in [(len(slots), of_operands), *enumerate(of_slots)]:
            names = tuple(name for name, is_wanted in flags.items() if is_wanted and own)
            others = [*slots[:k], *slots[k + 1 :], own]
            found = self._bound(bind, arguments, others, names) if names else ()
            gradients += map(dict(zip(names, found, strict=True)).get, flags)
        return gradients

    def _bound(
        self, bind: Bind, arguments: Sequence[Tensor], slots: list[Slot], result: tuple[str, ...]
    ) -> Sequence[Tensor]:
        other = dataclasses.replace(self, given=tuple(map(tuple, slots)), result=result)
        tensors = [tensor for slot in slots for tensor in slot.values()]
        return bind(other, *arguments[: 1 + len(self.call.names)], *tensors)


def _present(slot: Slot) -> Slot:
    return {name: tensor for name, tensor in slot.items() if tensor is not None}
