"""Several quantum layers as one circuit."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cirq
import numpy as np

from tfq_ginv import ops
from tfq_ginv.checks import as_qubits
from tfq_ginv.compilation.deferral import scoped
from tfq_ginv.groups import Group
from tfq_ginv.layers import registers
from tfq_ginv.layers.arguments import Backend
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.feeds import Feed, OperatorFeed, PairFeed
from tfq_ginv.layers.keras_glue import WEIGHT_OPTIONS, keras
from tfq_ginv.measurement.blueprint import Blueprint


class Chain(QuantumLayer):
    """Quantum layers joined into one circuit and one plan, with no state stored in between.

    It computes what stacking the layers does, and shares their weights. Qubits are matched by
    position, so layers that name a qubit in common must list the same qubits in the same order.
    The features are those of all the layers, by name, in order of first appearance.
    Where two layers use one name for their weights, the chain calls them "layer_name/name".

    Args:
        layers: Quantum layers. All but the last must output states. One may take several
            copies, as `MultiCopy` does. Those before it act on each copy, and later ones on all.
            The layers after a `Pool` act on the qubits that it keeps.
        **kwargs: See `QuantumLayer`, also for `backend`, `repetitions` and `noise`, which the
            layers must leave to the chain. `dtype` and `qubits` default to the layers'.
    """

    def __init__(
        self,
        layers: Sequence[QuantumLayer],
        backend: Backend = "native",
        repetitions: int | None = None,
        noise: cirq.NOISE_MODEL_LIKE = None,
        **kwargs: Any,
    ) -> None:
        layers = list(layers)
        if not layers or not all(isinstance(layer, QuantumLayer) for layer in layers):
            raise TypeError(
                f"A Chain joins one or more quantum layers, but got {layers}. Put classical "
                "layers before or after it."
            )
        if any(layer.feed.prepares_state for layer in layers[1:]):
            raise ValueError(
                "A graph layer or Encode prepares its own state, so it must come first."
            )
        for layer in layers:
            if not layer._options.is_default:
                raise ValueError(
                    f"The layer {layer.name!r} has a backend, shots or noise of its own, but a "
                    "Chain runs as one circuit. Give them to the Chain."
                )
            if isinstance(layer.feed, PairFeed):
                raise ValueError(f"The layer {layer.name!r} takes two inputs, and a Chain one.")
        if given := [name for name in WEIGHT_OPTIONS if kwargs.get(name) is not None]:
            raise ValueError(f"A Chain has no weights of its own: give `{given[0]}` to its layers.")
        if backend != "native" and repetitions is None and layers[-1]._layout:
            repetitions = layers[-1].blueprint.draws
        kwargs |= {"backend": backend, "repetitions": repetitions, "noise": noise}
        precision = max(layer.dtype for layer in layers)
        super().__init__(**{"dtype": precision, "mixed": layers[0].mixed, **kwargs})
        self.layers = layers
        self.qubits = self.qubits or layers[0].qubits
        sized = [layer.blueprint for layer in layers if layer._size is not None]
        features = {name for blueprint in sized for name in blueprint.features}
        graph = layers[0].feed.prepares_state
        kind = OperatorFeed if isinstance(layers[-1].feed, OperatorFeed) else Feed
        self.feed = layers[0].feed if graph else kind(len(features))
        if graph and (kind is OperatorFeed or any(layer.feed.features for layer in layers[1:])):
            raise ValueError(
                "After a graph layer or Encode, a Chain's layers can take no features or operators."
            )
        if sized and not graph:
            self.set_size(len(self.qubits or sized[0].source or sized[0].qubits))

    def _parts(self, n: int | None) -> list[Blueprint]:
        """Each layer's blueprint, at the size of the state that reaches it."""
        parts: list[Blueprint] = []
        for layer in self.layers:
            layer.set_size(n)
            if layer._size not in (None, n):
                raise ValueError(f"The layer {layer.name!r} is on {layer._size} qubits, not {n}.")
            part = layer.blueprint if n == layer._size else layer.blueprint_for(n)
            if part.readout is not None and len(parts) + 1 < len(self.layers):
                raise ValueError(f"The layer {layer.name!r} measures, so it must end the Chain.")
            if part.encoder and parts:
                raise ValueError(
                    f"The layer {layer.name!r} prepares its own state, so it must come first."
                )
            if part.data_symbols and parts:
                raise ValueError(
                    f"The layer {layer.name!r} has `data_symbols`, so it must come first."
                )
            if part.unitaries:
                raise ValueError(
                    f"The layer {layer.name!r} takes unitaries or gives them, so it cannot "
                    "continue a circuit on one state."
                )
            parts.append(part)
            n = len(part.output_qubits)
        return parts

    def blueprint_for(self, n: int | None) -> Blueprint:
        parts = self._parts(n)
        registers.follow(self, ())
        qubits = tuple(self.qubits or parts[0].source or parts[0].qubits)
        joined = Blueprint(qubits)
        for place, (part, names) in enumerate(zip(parts, self._names(), strict=True)):
            if part.source:
                joined = _copied(joined, part)
            part = part.renamed(joined.output_qubits, names).within(joined.qubits)
            joined = dataclasses.replace(
                part,
                circuit=cirq.Circuit.from_moments(*joined.circuit, *scoped(part.circuit, place)),
                features=tuple(dict.fromkeys(joined.features + part.features)),
                source=joined.source,
                uses=joined.uses,
                encoder=joined.encoder or part.encoder,
                data_symbols=parts[0].data_symbols,
                feature_checks=joined.feature_checks + part.feature_checks,
            )
        return joined

    def group_for(self, n: int) -> Group | None:
        return next(filter(None, (layer.group_for(n) for layer in self.layers)), None)

    def _names(self) -> Iterator[dict[str, str]]:
        """For each layer, what the chain calls its weights."""
        blueprints = [layer.blueprint for layer in dict.fromkeys(self.layers)]
        uses = collections.Counter(
            name for one in blueprints for name in one.weights + one.features
        )
        for layer in self.layers:
            yield {
                name: f"{layer.name}/{name}" if uses[name] > 1 else name
                for name in layer.blueprint.weights
            }

    def make_weights(self) -> None:
        """The layers own the weights. The chain only notes where each stands among theirs."""
        if len({layer.name for layer in self.layers}) < len(set(self.layers)):
            raise ValueError("The layers of a Chain need different names.")
        joined = (name for names in self._names() for name in names.values())
        places = {name: place for place, name in enumerate(joined)}
        self._places = np.array([places[name] for name in self.blueprint.weights])

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        for layer in self.layers:
            features = layer.feed.features
            shapes: Any = (None, features) if features else (None,)
            if isinstance(layer.feed, OperatorFeed):
                shapes = [shapes, (None, None)]
            layer.build(input_shape if layer.feed is self.feed else shapes)

    def _weight_vector(self) -> ops.Tensor:
        parts = [
            ops.cast(layer._weight_vector(), self.dtype)
            for layer in self.layers
            if layer.blueprint.weights
        ]
        return ops.take(ops.concatenate(parts), self._places, axis=0)

    def _assign(self, values: Mapping[str, float]) -> None:
        for layer, names in zip(self.layers, self._names(), strict=True):
            layer._assign({name: values[joined] for name, joined in names.items()})

    def finish(self, outputs: ops.Tensor, operands: Mapping[str, ops.Tensor]) -> ops.Tensor:
        last = self.layers[-1]
        if self.blueprint.readout is None:
            return outputs
        return ops.cast(last.finish(ops.cast(outputs, last.dtype), operands), self.dtype)

    def _live_arguments(self) -> dict[str, Any]:
        return super()._live_arguments() | {"layers": list(self.layers)}

    def get_config(self) -> dict[str, Any]:
        distinct = list(dict.fromkeys(self.layers))
        # Keras marks a shared layer only on meeting it again, too late for a nested first use.
        stored = [
            {"shared_object_id": id(layer), **keras.utils.serialize_keras_object(layer)}
            for layer in distinct
        ]
        order = [distinct.index(layer) for layer in self.layers]
        return super().get_config() | {"layers": stored, "order": order}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> QuantumLayer:
        rest = dict(config)
        # The chain builds its layers: alone, one that takes its size from the chain could not be.
        unbuilt = [{k: v for k, v in one.items() if k != "build_config"} for one in rest["layers"]]
        distinct = [keras.utils.deserialize_keras_object(layer) for layer in unbuilt]
        layers = [distinct[index] for index in rest.pop("order")]
        return super().from_config(rest | {"layers": layers})


def _copied(one: Blueprint, joint: Blueprint) -> Blueprint:
    """`one` on each of the copies in the register of `joint`."""
    if one.source:
        raise ValueError("Only one layer of a Chain may take several copies of its input.")
    ancillas = len(joint.qubits) - joint.uses * len(one.output_qubits)
    # After pooling, each copy still brings the qubits that were dropped.
    qubits = as_qubits(ancillas + joint.uses * len(one.qubits)) if one.kept else joint.qubits
    laid = dataclasses.replace(one, qubits=qubits, source=one.qubits, uses=joint.uses)
    copies = [one.renamed(register, {}) for register in laid.copy_registers]
    circuit = cirq.Circuit().zip(
        *(scoped(copy.circuit, f"copy {k}") for k, copy in enumerate(copies))
    )
    kept = (*qubits[:ancillas], *(qubit for copy in copies for qubit in copy.output_qubits))
    return dataclasses.replace(laid, circuit=circuit, kept=one.kept and kept)
