"""Layers that take classical data from a space."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.feeds import Feed
from tfq_ginv.layers.keras_glue import keras
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.spaces.arrays import Array, as_array
from tfq_ginv.spaces.base import Batch, Space, check_space


class _Operands(dict):
    batch: Batch


class SpaceFeed(Feed):
    def __init__(self, space: Space, angles: Callable[[Batch], Array], dtype: str) -> None:
        super().__init__()
        self._space, self._angles, self._dtype = space, angles, dtype

    def split(self, inputs: Any) -> tuple[Any, Any]:
        return None, inputs

    def size(self, shapes: Any, declared: int | None) -> int | None:
        self._space.check_shapes(shapes)
        return declared

    def operands(self, inputs: Any) -> dict[str, tf.Tensor]:
        batch = self._space.read(inputs, tf.zeros((), self._dtype))
        operands = _Operands(features=self._angles(batch))
        operands.batch = batch
        return operands


class SpaceLayer(QuantumLayer):
    """A layer whose features are `angles` of a space's data, and whose circuit is known at once."""

    def __init__(self, space: Space, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.space = check_space(space)
        self.feed = SpaceFeed(space, self.angles, self.dtype)

    def angles(self, batch: Batch) -> Array:
        """The values of the circuit's features, in the order of `blueprint.features`."""
        raise NotImplementedError

    def _fix_register(self, n: int) -> None:
        if self.qubits is not None and len(self.qubits) != n:
            raise ValueError(f"The circuit takes {n} qubits, but `qubits` has {len(self.qubits)}.")
        self.set_size(n)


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
        super().__init__(space, **kwargs)
        self._fix_register(space.qubit_count)

    def blueprint_for(self, n: int) -> Blueprint:
        encoding = self.space.encoding
        blueprint = Blueprint(encoding.qubits, encoding.circuit, None, (*map(str, encoding.features),))
        return blueprint.renamed(self.register_for(n), {})

    def make_weights(self) -> None:
        self.gains = self.new_weight("gains", self.space.gain_shape, keras.initializers.Ones())

    def angles(self, batch: Batch) -> Array:
        return self.space.angles(batch, as_array(self.gains))
