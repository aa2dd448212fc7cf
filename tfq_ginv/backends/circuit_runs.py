"""A batch as sweeps of the experiments' circuits, for a simulator that gives their mean scores."""

import abc
import functools
from typing import Any, NamedTuple

import cirq
import numpy as np

from tfq_ginv.backends.gradients import joined
from tfq_ginv.backends.stages import Signal
from tfq_ginv.compilation.rotations import Rotations, Target
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.experiments import Experiments
from tfq_ginv.states import Circuits, Zero

_CACHED_PREPARATIONS = 4096
NO_STATES = (
    "This backend runs circuits, so it can neither prepare a state that is given as numbers nor "
    "differentiate through it. Join the layer that makes the state to this one with "
    "tfq_ginv.layers.Chain and give the backend to the Chain, or pass the data as circuits "
    "(tfq_ginv.datasets.to_tensor)."
)


class Sweep(NamedTuple):
    """One experiment on one datum, at several `values` [rows, symbols] of the blueprint."""

    experiment: int
    preparation: Any
    values: np.ndarray


class CircuitEstimator(abc.ABC):
    """Estimates a blueprint's outputs by running its experiments. Equal data share a sweep."""

    def __init__(self, blueprint: Blueprint, target: Target) -> None:
        self._experiments = experiments = Experiments(blueprint)
        names = blueprint.weights + blueprint.features
        self._bodies = [
            Rotations(
                experiments.on_copies(blueprint.circuit, one) + one.setting.circuit,
                names,
                target,
            )
            for one in experiments
        ]
        self._preparation = functools.lru_cache(_CACHED_PREPARATIONS)(self._preparation_for)

    @abc.abstractmethod
    def _compile_preparation(self, circuit: cirq.Circuit) -> Any:
        """What a `Sweep` holds of the gates that come before the blueprint's."""

    @abc.abstractmethod
    def _run(self, sweeps: list[Sweep]) -> list[np.ndarray]:
        """For each sweep, the mean scores [rows, the experiment's columns]."""

    def __call__(self, signal: Signal) -> np.ndarray:
        data = [one.array for one in signal.states if isinstance(one, Circuits)]
        if not all(isinstance(one, Circuits | Zero) for one in signal.states):
            raise ValueError(NO_STATES)
        values = joined(signal)
        samples: dict[tuple[bytes, ...], list[int]] = {}
        for row in range(len(values)):
            samples.setdefault(tuple(bytes(one[row]) for one in data), []).append(row)
        places = [(k, datum) for datum in samples for k in range(len(self._experiments))]
        sweeps = [Sweep(k, self._preparation(k, one), values[samples[one]]) for k, one in places]
        outputs = np.tile(self._experiments.offset, (len(values), 1))
        for (k, datum), means in zip(places, self._run(sweeps) if sweeps else (), strict=True):
            outputs[np.ix_(samples[datum], self._experiments[k].columns)] += means
        return outputs

    def _preparation_for(self, experiment: int, datum: tuple[bytes, ...]) -> Any:
        circuit = self._experiments.preparation(self._experiments[experiment], datum)
        return self._compile_preparation(circuit)
