"""What a quantum layer asks of a backend."""

import abc
import dataclasses
from collections.abc import Callable

import cirq
import numpy as np

from tfq_ginv.backends.stages import Signal, Stage
from tfq_ginv.groups import Group
from tfq_ginv.measurement.blueprint import Blueprint

Estimator = Callable[[Signal], np.ndarray]
"""The readouts' values [batch, outputs], without a gradient."""


@dataclasses.dataclass(frozen=True)
class Context:
    """How a layer is to run. The fields not named below are the arguments of `QuantumLayer`.

    Attributes:
        dtype: complex64 or complex128.
        rng: The source of all draws. The layer seeds it anew for each call.
        group_for: The layer's symmetry on data of n qubits.
    """

    dtype: np.dtype
    rng: np.random.Generator
    mixed: bool = False
    repetitions: int | None = None
    noise: cirq.NOISE_MODEL_LIKE = None
    trajectories: int | None = None
    differentiator: str | None = None
    mitigation: tuple[str, ...] = ()
    group_for: Callable[[int], Group | None] = lambda n: None


class Backend(abc.ABC):
    """Runs blueprints. An instance can be given to any layer as `backend=`.

    One that has only values, and no gradients, derives from `EstimatingBackend`.
    """

    @abc.abstractmethod
    def stage(self, blueprint: Blueprint, context: Context) -> Stage:
        """The whole run. `blueprint` holds the noise model's channels, and no measurement."""
