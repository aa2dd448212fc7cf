"""Layers that run another model: averaged over a group, or with its gradient as forces."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfq_ginv import limits, ops
from tfq_ginv.groups import Group
from tfq_ginv.layers.feeds import real_tensor
from tfq_ginv.layers.keras_glue import KerasLayer, keras
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.base import Data, Kind, Space, check_symmetry


class Wrapper(KerasLayer):
    """A layer whose weights are those of `model`, which it saves with itself."""

    _size = None

    def __init__(self, model: Any, **kwargs: Any) -> None:
        if not isinstance(model, keras.layers.Layer):
            raise TypeError(f"`model` must be a Keras model or layer, not {type(model).__name__}.")
        super().__init__(**{"dtype": model.dtype, **kwargs})
        self.model = model

    def _stored_arguments(self) -> dict[str, Any]:
        return {name: one for name, one in super()._stored_arguments().items() if name != "model"}

    def _live_arguments(self) -> dict[str, Any]:
        return super()._live_arguments() | {"model": self.model}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"model": keras.utils.serialize_keras_object(self.model)}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Wrapper":
        model = keras.utils.deserialize_keras_object(config["model"])
        return super().from_config({**config, "model": model})


class GroupAverage(Wrapper):
    """The mean of model(g x) over a finite group, which makes any Keras model invariant.

    This is the usual classical baseline. It runs `model` once, on a batch that is as many times
    larger as the group has elements, of which there may be 1,024.

    Args:
        symmetry: A space, or a group on qubits.
        kind: For a group, what the input is where its shape does not tell; see `Element.act`.
        output_kind: Any kind of `Transform.act` or `Element.act` averages g^-1 model(g x) instead,
            which is equivariant.

    >>> corner = keras.layers.Lambda(lambda images: images[:, 0, 0])
    >>> GroupAverage(corner, tg.spaces.Image(2, 2))(np.array([[[1.0, 2], [3, 4]]])).numpy().tolist()
    [2.5]
    """

    def __init__(
        self,
        model: Any,
        symmetry: Space | Group,
        *,
        kind: str | None = None,
        output_kind: Kind = "invariant",
        **kwargs: Any,
    ) -> None:
        super().__init__(model, **kwargs)
        self.symmetry, self.kind, self.output_kind = check_symmetry(symmetry), kind, output_kind
        if symmetry.order < math.inf:
            limits.require_at_most(int(symmetry.order), limits.AVERAGED_ELEMENTS, "group elements")
        elements: Sequence[Any] = symmetry.elements()
        self._elements = lambda: elements  # Keras would walk a stored list.

    def call(self, inputs: Data, training: bool | None = None) -> Data:
        elements = self._elements()
        moved = [element.act(inputs, self.kind) for element in elements]
        stacked = tf.nest.map_structure(lambda *parts: ops.concatenate(parts), *moved)
        outputs = self.model(stacked, training=training)
        pieces = [ops.split(part, len(elements)) for part in tf.nest.flatten(outputs)]
        results = [tf.nest.pack_sequence_as(outputs, parts) for parts in zip(*pieces, strict=True)]
        if self.output_kind != "invariant":
            undone = zip(elements, results, strict=True)
            results = [
                element.inverse().act(result, self.output_kind) for element, result in undone
            ]
        return tf.nest.map_structure(lambda *parts: sum(parts) / len(parts), *results)


class Forces(Wrapper):
    """{"energy": [batch], "forces": [batch, n, 3]} from a model that gives one energy a sample.

    The forces are minus the gradient for the points, which are the input or its "points". So they
    conserve energy, and turn with the points if the energy is invariant. A loss on them trains the
    model through second derivatives.

    >>> field = Forces(tg.layers.InvariantNetwork(tg.spaces.Points(2), depth=1))
    >>> forces = field(np.array([[[0.0, 0.0, 0.0], [0.0, 0.0, 1.0]]]))["forces"]
    >>> np.allclose(forces[0, 0], -forces[0, 1])
    True
    """

    def call(self, inputs: Data, training: bool | None = None) -> Data:
        named = isinstance(inputs, Mapping)

        def energy_at(points: Tensor) -> Tensor:
            moved = {**inputs, "points": points} if named else points
            energy = self.model(moved, training=training)
            if ops.shape(energy)[1:] not in ((), (1,)):
                raise ValueError(f"The model must give one energy a sample, not {energy.shape}.")
            return ops.reshape(energy, (-1,))

        points = real_tensor(inputs["points"] if named else inputs, "Points")
        energy, gradient = ops.value_and_gradient(energy_at, points)
        return {"energy": energy, "forces": -gradient}
