"""Layers that take classical data from a space."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfq_ginv.groups import Group
from tfq_ginv.layers import guards
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.feeds import Feed, Operands, is_list
from tfq_ginv.layers.frameworks import as_tensor, keras
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.base import Batch, Space, check_space


class SpaceFeed(Feed):
    """The data of a space, which `angles` turns into the features of a circuit on n qubits."""

    prepares_state = True

    def __init__(self, space: Space, n: int, angles: Callable[[Batch], Tensor], dtype: str) -> None:
        super().__init__()
        self._space, self._n, self._angles, self._dtype = space, n, angles, dtype

    def _parts(self, inputs: Any) -> tuple[Any, Any]:
        if is_list(inputs):
            raise ValueError(f"{self._space!r} takes one array or a dict, but got a list.")
        return None, inputs

    def size(self, shapes: Any, declared: int | None) -> int:
        self._space.check_shapes(self._parts(shapes)[1])
        return self._n

    def operands(self, inputs: Any, blueprint: Blueprint) -> Operands:
        if "mask" in self._space.keys and not (isinstance(inputs, Mapping) and "mask" in inputs):
            guards.refuse_dropped_mask()
        batch = self._space.read(inputs, as_tensor(np.zeros((), self._dtype)))
        return Operands({"features": self._angles(batch)}, {}, batch._asdict())


class SpaceLayer(QuantumLayer):
    """A layer whose features are `angles` of a space's data, and whose circuit is known at once."""

    def set_space(self, space: Space, n: int) -> None:
        """Fixes the space and the number of qubits, and creates the weights."""
        if self.qubits is not None and len(self.qubits) != n:
            raise ValueError(f"The circuit takes {n} qubits, but `qubits` has {len(self.qubits)}.")
        self.space, self.feed = space, SpaceFeed(space, n, self.angles, self.dtype)
        self.set_size(n)

    def group_for(self, n: int) -> Group | None:
        return self.space.group if n == self.space.qubit_count else None

    def angles(self, batch: Batch) -> Tensor:
        """The values of the circuit's features, in the order of `blueprint.features`."""
        raise NotImplementedError


class Encode(SpaceLayer):
    """A space's data -> states [batch, 2^n], such that `space.group` acts as its group does.

    So `Equivariant(space.group, ...)` and `Invariant(space.group)` after it make an invariant model
    of the data. It is a circuit, and can start a `Chain`. Each space says which gates it takes.

    Data that no symmetry relates get states that none relates, whatever their scale and signs,
    as long as no gain is zero. Gains of 1 resolve standardised data best.

    Args:
        space: Any of `tfq_ginv.spaces`.
        **kwargs: See `QuantumLayer`.

    Attributes:
        gains: The weights, which scale the data and are at first 1.

    >>> tuple(Encode(tg.spaces.Image(8, 8))(np.zeros((5, 8, 8))).shape)
    (5, 128)
    """

    def __init__(self, space: Space, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.set_space(check_space(space), space.qubit_count)

    def blueprint_for(self, n: int) -> Blueprint:
        encoding = self.space.encoding
        features = tuple(map(str, encoding.features))
        blueprint = Blueprint(encoding.qubits, encoding.circuit, None, features)
        return blueprint.renamed(self.register_for(n), {})

    def make_weights(self) -> None:
        self.gains = self.new_weight("gains", self.space.gain_shape, keras.initializers.Ones())

    def angles(self, batch: Batch) -> Tensor:
        return self.space.angles(batch, as_tensor(self.gains))
