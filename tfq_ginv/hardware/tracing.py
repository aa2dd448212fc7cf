"""Calls a Keras model with its quantum layers replaced.

A first call records what each measuring layer is asked. Later calls answer with estimates, so the
classical layers run as they are, however the model is wired. A layer that outputs states returns
an empty tensor, which stands for the circuits that prepare them.
"""

import contextlib
import dataclasses
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import tensorflow as tf

from tfq_ginv import feature_maps, serialization
from tfq_ginv.hardware import preparations
from tfq_ginv.hardware.preparations import Preparation
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.chain import copy_registers
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.experiments import Experiments

_STATE_IS_READ = (
    "This model cannot be a circuit: a classical layer, or the model's output, takes the state "
    "from the layer {name!r}. On a device a state can only go on to another quantum layer, and "
    "the last of them must measure."
)
_FEEDS_FORWARD = (
    "This model cannot be a circuit: the input of the layer {name!r} depends on what an earlier "
    "quantum layer measures, or is random, so its gates are not known before the shots. Export "
    "the two parts one after the other."
)


@dataclasses.dataclass(frozen=True)
class Request:
    """What a measuring layer is asked: for each sample, its data and its symbols' values."""

    experiments: Experiments
    data: list[tuple[Preparation, ...]]
    values: list[dict[str, float]]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), len(self.experiments.offset)

    def circuits(self) -> Iterator[cirq.Circuit]:
        """Each sample's circuit for each experiment."""
        blueprint = self.experiments.blueprint
        qubits = blueprint.source or blueprint.qubits
        for data, values in zip(self.data, self.values, strict=True):
            elements = [serialization.circuit_to_bytes(one.on(qubits), qubits) for one in data]
            yield from self.experiments.circuits(elements, values)


class Trace:
    """A model on one batch of inputs.

    Attributes:
        requests: What the measuring layers are asked, in the order of the calls.
    """

    def __init__(self, model: Any, inputs: Any) -> None:
        self._model, self._inputs = model, inputs
        known = None
        # A model may create its layers on its first call.
        while known != (known := _quantum_layers(model)):
            self.requests: list[Request] = []
            self._seen: list[dict[str, np.ndarray]] = []
            self._run(None)
        if not self.requests:
            raise ValueError(f"{model.name!r} calls no measuring quantum layer: nothing to export.")
        # Other answers must lead to the same questions.
        for sign in (1, -1):
            rng = np.random.default_rng(0)
            self.outputs([sign * rng.normal(size=request.shape) for request in self.requests])

    def outputs(self, estimates: Sequence[np.ndarray]) -> Any:
        """The model's outputs as arrays, if each request is answered with its estimates."""
        return tf.nest.map_structure(np.asarray, self._run(iter(estimates)))

    def _run(self, answers: Iterator[np.ndarray] | None) -> Any:
        self._answers, self._calls, self._in_quantum_layer = answers, 0, False
        # By a stand-in's id: the stand-in, which keeps the id unique, and its circuits.
        self._states: dict[int, tuple[tf.Tensor, Any]] = {}
        self._unread: set[int] = set()
        self._last_state = ""
        with _replaced(_quantum_layers(self._model), self._call):
            try:
                outputs = self._model(self._inputs, training=False)
            except (ValueError, tf.errors.InvalidArgumentError) as error:
                if self._unread and not self._in_quantum_layer:
                    raise ValueError(_STATE_IS_READ.format(name=self._last_state)) from error
                raise
        if self._unread or (self._states and any(map(_is_empty, tf.nest.flatten(outputs)))):
            raise ValueError(_STATE_IS_READ.format(name=self._last_state))
        return outputs

    def _call(self, layer: QuantumLayer, inputs: Any, training: bool | None = None) -> Any:
        if not tf.executing_eagerly():
            return type(layer).call(layer, inputs)
        self._in_quantum_layer = True
        layer._check_shapes(tf.nest.map_structure(lambda tensor: tensor.shape, inputs))
        tensors = layer.feed.operands(inputs)

        def sized(n: int | None) -> Any:
            return types.SimpleNamespace(forward=functools.partial(self._forward, layer, n))

        evaluator = layer.feed.evaluator(sized, layer._size)
        found, _ = evaluator.forward(weights=np.empty(0), **self._operands(layer, tensors))
        if layer.blueprint.readout is None:
            shape = layer.feed.output_shape(tensors, layer.blueprint, layer.mixed)
            if layer._mixes:  # Its noise is not exported, but the next layer was built for it.
                shape = 0, *[1 << len(layer.blueprint.qubits)] * 2
            outputs = tf.zeros([0, *shape[1:]], layer._complex)
            self._states[id(outputs)] = outputs, found
            self._unread.add(id(outputs))
            self._last_state = layer.name
        else:
            outputs = layer.finish(tf.constant(found, layer.dtype), tensors)
        self._in_quantum_layer = False
        return outputs if layer._mixes else layer.feed.wrap(outputs, tensors, layer.blueprint)

    def _operands(self, layer: QuantumLayer, tensors: dict[str, tf.Tensor]) -> dict[str, Any]:
        arrays, states = {}, {}
        for name, tensor in tensors.items():
            if id(tensor) in self._states:
                states[name] = self._states[id(tensor)][1]
                self._unread.discard(id(tensor))
            elif not _is_empty(tensor):
                arrays[name] = tensor.numpy()
            elif self._states:
                raise ValueError(_STATE_IS_READ.format(name=self._last_state))
            else:
                raise ValueError("`inputs` holds no sample.")
        if self._answers is None:
            self._seen.append(arrays)
        elif not all(map(_same, arrays.values(), self._seen[self._calls].values())):
            raise ValueError(_FEEDS_FORWARD.format(name=layer.name))
        self._calls += 1
        return arrays | states

    def _forward(
        self, layer: QuantumLayer, n: int | None, weights: Any, features: Any = None, **data: Any
    ) -> tuple[Any, None]:
        if self._answers is not None:
            return (None if layer.blueprint.readout is None else next(self._answers)), None
        blueprint = layer.blueprint if n == layer._size else layer.blueprint_for(n)
        blueprint, samples, values = _samples(layer, blueprint, features, data)
        if blueprint.readout is not None:
            self.requests.append(Request(Experiments(blueprint), samples, values))
            return np.zeros(self.requests[-1].shape), None
        states = []
        for sample, own in zip(samples, values, strict=True):
            places = list(enumerate(copy_registers(blueprint)))
            circuit = cirq.Circuit(one.on(qubits, k) for one in sample for k, qubits in places)
            circuit += cirq.resolve_parameters(blueprint.circuit, own).unfreeze()
            states.append(Preparation(circuit, blueprint.qubits))
        return states, None


def _samples(
    layer: QuantumLayer, blueprint: Blueprint, features: np.ndarray | None, data: dict[str, Any]
) -> tuple[Blueprint, list[tuple[Preparation, ...]], list[dict[str, float]]]:
    """The blueprint to run, and each sample's data and symbols' values."""
    parts = [
        one if isinstance(one, list) else preparations.from_data(one, blueprint, name == "dicke")
        for name, one in data.items()
    ]
    rows = np.empty((len(parts[0]), 0)) if features is None else features
    if not np.isfinite(rows).all():
        raise ValueError(f"The features of the layer {layer.name!r} hold NaN or infinity.")
    if any(len(part) != len(rows) for part in parts):
        raise ValueError(f"The inputs of the layer {layer.name!r} differ in their batch size.")
    weights = {str(symbol): value for symbol, value in layer.symbol_values().items()}
    values = [weights | dict(zip(blueprint.features, row, strict=True)) for row in rows.tolist()]
    feature_map = getattr(layer, "feature_map", None)
    if feature_map is not None and not isinstance(feature_map, feature_maps.CircuitMap):
        if parts:
            raise ValueError(f"{feature_map} prepares its own state, so it takes no quantum data.")
        parts = [[preparations.from_map(feature_map, row) for row in rows]]
        blueprint = dataclasses.replace(blueprint, circuit=cirq.Circuit())
    return blueprint, [tuple(part[k] for part in parts) for k in range(len(rows))], values


def _same(left: np.ndarray, right: np.ndarray) -> bool:
    return np.array_equal(left, right, equal_nan=left.dtype.kind in "fc")


def _is_empty(tensor: tf.Tensor) -> bool:
    return tuple(tensor.shape[:1]) == (0,)


def _quantum_layers(model: Any) -> list[QuantumLayer]:
    return [layer for layer in model._flatten_layers() if isinstance(layer, QuantumLayer)]


@contextlib.contextmanager
def _replaced(layers: list[Any], call: Callable[..., Any]) -> Iterator[None]:
    for layer in layers:
        vars(layer)["call"] = functools.partial(call, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["call"]
