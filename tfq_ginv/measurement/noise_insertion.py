"""Writes a noise model's channels into a blueprint, so that every backend runs the same ones."""

import dataclasses
import functools
from typing import Any

import cirq
import numpy as np

from tfq_ginv.compilation.channels import noisy_operations
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.noisy_observables import NoisyDynamics, NoisyObservable
from tfq_ginv.observables.base import Observable, Setting, register


class _Measured(Observable):
    """An observable whose measurement circuits are noisy, readout errors included.

    Noise mixes its states, so `needs_pure_states` holds only for the data.
    """

    def __init__(
        self, ideal: Observable, kind: type, n: int, noise: cirq.NOISE_MODEL_LIKE, **options: Any
    ) -> None:
        self.copies, self._ideal, self._noise = ideal.copies, ideal, noise
        self.needs_pure_states = ideal.needs_pure_states
        self._make = lambda: kind(ideal, n, noise, **options)

    @functools.cached_property
    def mean(self) -> NoisyObservable:
        """The same on the engine. It is built late, as other backends never need it."""
        return self._make()

    def outputs(self, n: int) -> int:
        return self._ideal.outputs(n)

    def value(self, states: np.ndarray) -> np.ndarray:
        return self.mean.value(states)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return self.mean.gradient(states, upstream)

    def overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.mean.joint_value([first, second])

    def overlap_gradients(
        self, first: np.ndarray, second: np.ndarray, upstream: np.ndarray
    ) -> list[np.ndarray]:
        return self.mean.joint_gradients([first, second], upstream)

    def measurement(self, n: int) -> list[Setting]:
        copies = register(self.copies * n, 0)

        def noisy(setting: Setting) -> Setting:
            qubits = sorted(setting.circuit.all_qubits().union(copies, setting.measured))
            after = noisy_operations(setting.circuit, self._noise, qubits, setting.measured)
            before = noisy_operations(setting.preparation, self._noise, copies)
            return dataclasses.replace(
                setting, circuit=cirq.Circuit(after), preparation=cirq.Circuit(before)
            )

        return list(map(noisy, self._ideal.measurement(n)))


def with_noise(
    blueprint: Blueprint,
    noise: cirq.NOISE_MODEL_LIKE,
    trajectories: int | None,
    seed: np.random.Generator | None,
) -> Blueprint:
    """Noise follows the circuit and the observables' circuits. Data and Pauli sums are ideal."""
    if cirq.NoiseModel.from_noise_model_like(noise) is cirq.NO_NOISE:
        return blueprint
    kind = NoisyDynamics if blueprint.unitaries and blueprint.source is None else NoisyObservable
    readout = blueprint.readout and [
        _Measured(item, kind, len(blueprint.qubits), noise, trajectories=trajectories, seed=seed)
        if isinstance(item, Observable) and not (item.is_read_without_noise or blueprint.measured)
        else item
        for item in blueprint.readout
    ]
    operations = noisy_operations(blueprint.circuit, noise, blueprint.qubits, blueprint.measured)
    return dataclasses.replace(blueprint, circuit=cirq.Circuit(operations), readout=readout)
