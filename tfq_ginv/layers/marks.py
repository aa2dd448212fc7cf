"""What a tensor carries from one layer to the next, besides its numbers."""

import weakref
from typing import Generic, TypeVar

from tfq_ginv.ops import Tensor

Value = TypeVar("Value")


class Marks(Generic[Value]):
    """A value for some tensors, for as long as each lives. JAX's tracers take no attributes."""

    def __init__(self) -> None:
        self._by_id: dict[int, Value] = {}

    def __setitem__(self, tensor: Tensor, value: Value) -> None:
        self._by_id[id(tensor)] = value
        weakref.finalize(tensor, self._by_id.pop, id(tensor), None)

    def get(self, tensor: Tensor) -> Value | None:
        return self._by_id.get(id(tensor))
