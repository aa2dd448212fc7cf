"""The layer that turns classical features into quantum states."""

import dataclasses
from collections.abc import Mapping, Sequence, Set
from typing import Any, NoReturn

import cirq
import numpy as np

from tfq_ginv import feature_maps
from tfq_ginv.backends.native import NativeEvaluator
from tfq_ginv.feature_maps.base import feature_symbols
from tfq_ginv.layers.circuit_layers import CircuitLayer
from tfq_ginv.measurement.blueprint import Blueprint, Evaluator


class FeatureMap(CircuitLayer):
    """Real [batch, features] -> the map's states [batch, 2^n], or expectations [batch, readouts].

    It is differentiable in the features, so classical layers can stand before it. A map's weights,
    such as a trainable schedule, are the layer's and start at the map's values. Maps that are one
    circuit can also join a `Chain`.

    Args:
        feature_map: Any of `tfq_ginv.feature_maps`.
        readout: One Pauli sum or observable, or a list.
        **kwargs: See `QuantumLayer`.

    >>> layer = FeatureMap(feature_maps.Rotation(1), cirq.Z(cirq.LineQubit(0)))
    >>> layer(np.array([[0.0], [np.pi]])).numpy().round(4).tolist()
    [[1.0], [-1.0]]
    """

    def __init__(
        self, feature_map: feature_maps.FeatureMap, readout: Any = None, **kwargs: Any
    ) -> None:
        if not isinstance(feature_map, feature_maps.FeatureMap):
            raise TypeError(
                f"`feature_map` must be a feature map, not {type(feature_map).__name__}. For a "
                "circuit, use feature_maps.CircuitMap(circuit, features)."
            )
        self.feature_map = feature_map
        if isinstance(feature_map, feature_maps.CircuitMap):
            circuit, features = feature_map.circuit, feature_map.features
        else:
            features = feature_symbols(feature_map.num_features)
            circuit = cirq.Circuit(_NoCircuit(feature_map, features).on(*feature_map.qubits))
        super().__init__(circuit, readout, features, **{"qubits": feature_map.qubits, **kwargs})

    def initial_range(self, name: str) -> tuple[float, float]:
        assert isinstance(self.feature_map, feature_maps.CircuitMap)
        return self.feature_map.weights[name], self.feature_map.weights[name]

    def _compile(self, n: int | None) -> Evaluator:
        needs_gates = self.backend != "native" or self.noise is not None
        if needs_gates and not isinstance(self.feature_map, feature_maps.CircuitMap):
            raise ValueError(
                f"{type(self.feature_map).__name__} is not a circuit, so it runs only on the "
                "native backend, without noise."
            )
        return super()._compile(n)

    def _exact(self, blueprint: Blueprint) -> Evaluator:
        if isinstance(self.feature_map, feature_maps.CircuitMap):
            return super()._exact(blueprint)
        if self.blueprint.qubits != self.feature_map.qubits:
            raise ValueError(f"`qubits` must be those of the map, {self.feature_map.qubits}.")
        reader = None
        if self.readout is not None:
            bare = dataclasses.replace(blueprint, circuit=cirq.Circuit(), features=())
            reader = NativeEvaluator(bare, self._complex)
        return _DirectEvaluator(self.feature_map, reader, self._complex)


class _DirectEvaluator:
    """For a map that computes its states without a circuit."""

    def __init__(
        self, feature_map: feature_maps.FeatureMap, reader: Evaluator | None, dtype: np.dtype
    ) -> None:
        self._map, self._reader, self._dtype = feature_map, reader, dtype
        self.hazards: dict[str, str] = {}

    def forward(self, features: np.ndarray, data: Any = None) -> tuple[np.ndarray, np.ndarray]:
        if data is not None:
            raise ValueError(f"{self._map} prepares its own state, so it takes no quantum data.")
        states = self._map.states(features, progress=False).astype(self._dtype)
        if self._reader is None:
            return states, np.empty(0)
        return self._reader.forward(data=states)[0], states.ravel()

    def backward(self, upstream: np.ndarray, kept: np.ndarray, features: np.ndarray) -> Mapping:
        if self._reader is not None:
            states = kept.reshape(len(features), 2**self._map.n)
            _, reader_kept = self._reader.forward(data=states)
            upstream = self._reader.backward(upstream, reader_kept, data=states)["data"]
        return {"features": self._map.gradient(features, upstream, progress=False)}


class _NoCircuit(cirq.Gate):
    """Holds such a map's place in a blueprint, so that whatever needs its gates is refused."""

    def __init__(self, feature_map: feature_maps.FeatureMap, features: Sequence) -> None:
        self._map, self._names = feature_map, frozenset(map(str, features))

    def _num_qubits_(self) -> int:
        return self._map.n

    def _parameter_names_(self) -> Set[str]:
        return self._names

    def _resolve_parameters_(self, resolver: cirq.ParamResolver, recursive: bool) -> cirq.Gate:
        return self

    def _decompose_(self, qubits: Sequence[cirq.Qid]) -> NoReturn:
        raise ValueError(
            "This feature map is not one unitary circuit for every x, so it cannot join a Chain. "
            "Stack the layers in a Keras model instead."
        )

    def __str__(self) -> str:
        return type(self._map).__name__
