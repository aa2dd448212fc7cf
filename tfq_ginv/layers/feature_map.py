"""The layer that turns classical features into quantum states."""

from typing import Any

import cirq

from tfq_ginv import feature_maps
from tfq_ginv.feature_maps.base import feature_symbols
from tfq_ginv.layers.arguments import as_readout
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.feeds import Feed
from tfq_ginv.measurement.blueprint import Blueprint, FeatureCheck


class FeatureMap(QuantumLayer):
    """Real [batch, features] -> the map's states [batch, 2^n], or expectations [batch, readouts].

    It is differentiable in the features, so classical layers can stand before it. A map's weights,
    such as a trainable schedule, are the layer's and start at the map's values. A map with no
    circuit can only come first in a `Chain`.

    Args:
        feature_map: Any of `tfq_ginv.feature_maps`.
        readout: One Pauli sum or observable, or a list.
        **kwargs: See `QuantumLayer`.

    >>> import numpy as np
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
        super().__init__(**{"qubits": feature_map.qubits, **kwargs})
        self.feature_map = feature_map
        self.readout = None if readout is None else as_readout(readout)
        self.qubits = self.qubits or tuple(feature_map.qubits)
        self.feed = Feed(feature_map.num_features)
        self.set_size(len(self.qubits))
        self._connect(self._options)

    @property
    def features(self) -> tuple[str, ...]:
        return self.blueprint.features

    def blueprint_for(self, n: int) -> Blueprint:
        feature_map, qubits = self.feature_map, self.register_for(n)
        if isinstance(feature_map, feature_maps.CircuitMap):
            circuit, symbols, encoder = feature_map.circuit.freeze(), feature_map.features, None
        elif qubits != tuple(feature_map.qubits):
            raise ValueError(f"`qubits` must be those of the map, {feature_map.qubits}.")
        else:
            circuit, symbols = cirq.FrozenCircuit(), feature_symbols(feature_map.num_features)
            encoder = feature_map
        names = tuple(map(str, symbols))
        checks = () if encoder else (FeatureCheck(names, feature_map.check),)
        return Blueprint(
            qubits, circuit, self.readout, names, encoder=encoder, feature_checks=checks
        )

    def initial_range(self, name: str) -> tuple[float, float]:
        assert isinstance(self.feature_map, feature_maps.CircuitMap)
        return self.feature_map.weights[name], self.feature_map.weights[name]
