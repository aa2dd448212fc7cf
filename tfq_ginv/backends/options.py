"""Where and how a layer runs, and the stage that this makes of its blueprint."""

import dataclasses
from typing import Any, NoReturn

import cirq
import numpy as np

from tfq_ginv import serialization
from tfq_ginv.backends.base import Backend, Context, Estimator
from tfq_ginv.backends.gradients import EstimatingBackend
from tfq_ginv.backends.native import Native
from tfq_ginv.backends.native.mitigated import Mitigated
from tfq_ginv.backends.native.operators import with_states
from tfq_ginv.backends.operators import ByOperators
from tfq_ginv.backends.samplers import Sampled
from tfq_ginv.backends.stages import Signal, Stage
from tfq_ginv.backends.tfq import loading as tfq
from tfq_ginv.backends.tfq.ops import TfqEstimator
from tfq_ginv.checks import optional_positive_integer
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.estimates import check_draws
from tfq_ginv.measurement.mitigation import Mitigation, MitigationLike
from tfq_ginv.measurement.noise_insertion import with_noise
from tfq_ginv.observables.base import needs_pure_states
from tfq_ginv.observables.subsystems import not_pure

_DIFFERENTIATORS = ("adjoint", "parameter_shift", "spsa")


@dataclasses.dataclass(frozen=True)
class Missing(Stage):
    """Stands for a backend or noise model that a loaded layer lacks, and refuses to run."""

    reason: str

    def _json_dict_(self) -> dict[str, str]:
        return {"reason": self.reason}

    def forward(self, signal: Signal) -> NoReturn:
        raise ValueError(f"{self.reason} Choose one with tfq_ginv.layers.set_backend(model, ...).")


class _Tfq(EstimatingBackend):
    def estimator(self, blueprint: Blueprint, context: Context) -> Estimator:
        return TfqEstimator(blueprint, context.repetitions, context.rng)


_NAMED: dict[str, Backend] = {"native": Native(), "tfq": _Tfq()}


@dataclasses.dataclass(frozen=True, eq=False)
class Options:
    """The arguments of the same names in `layers.QuantumLayer`, checked."""

    backend: str | cirq.Sampler | Backend | Missing = "native"
    repetitions: int | None = None
    noise: cirq.NOISE_MODEL_LIKE | Missing = None
    trajectories: int | None = None
    differentiator: str | None = None
    mitigation: MitigationLike = None

    def __post_init__(self) -> None:
        is_named = isinstance(self.backend, str) and self.backend in _NAMED
        if not is_named and not isinstance(self.backend, cirq.Sampler | Backend | Missing):
            raise ValueError(
                "`backend` must be 'native', 'tfq', a cirq.Sampler or a tfq_ginv.backends.Backend, "
                f"but is {self.backend!r}."
            )
        optional_positive_integer(self.repetitions, "`repetitions`")
        optional_positive_integer(self.trajectories, "`trajectories`")
        if Sampled.takes(self.backend) and self.repetitions is None:
            raise ValueError("A sampler gives only shots: pass `repetitions`.")
        object.__setattr__(self, "mitigation", Mitigation.of(self.mitigation).names or None)
        if self.mitigation and self.repetitions is None:
            raise ValueError("`mitigation` works on shots: pass `repetitions`.")
        has_bits = Sampled.takes(self.backend) or isinstance(self.backend, Missing)
        if self.mitigation and not (
            has_bits or (self.backend == "native" and not self.trajectories)
        ):
            raise ValueError(
                "`mitigation` needs a sampler, or the native backend without `trajectories`."
            )
        if self.differentiator not in (None, *_DIFFERENTIATORS):
            raise ValueError(
                f"`differentiator` must be one of {_DIFFERENTIATORS}, not {self.differentiator!r}."
            )
        if self.backend != "native" and (self.differentiator == "adjoint" or self.trajectories):
            raise ValueError("Only the native backend has the adjoint method and `trajectories`.")
        if not isinstance(self.noise, Missing):
            cirq.NoiseModel.from_noise_model_like(self.noise)
        if self.backend == "tfq" and not tfq.is_installed():
            raise ImportError(tfq.NOT_INSTALLED)

    @property
    def is_default(self) -> bool:
        """Whether the engine gives exact values and gradients, without noise."""
        is_adjoint = self.backend == "native" and self.differentiator in (None, "adjoint")
        return is_adjoint and (self.repetitions, self.noise, self.trajectories) == (None,) * 3

    def stored(self) -> dict[str, Any]:
        """The options as they are saved. What cannot be is replaced by a `Missing`."""
        fields = dict(vars(self))
        for name, kind in ("backend", "backend"), ("noise", "noise model"):
            try:
                serialization.decode(serialization.encode(fields[name]))
            except (TypeError, ValueError):
                own = type(fields[name]).__name__
                fields[name] = Missing(
                    f"The layer was saved with the {kind} {own}, which no file holds."
                )
        return fields

    @staticmethod
    def restored(arguments: dict[str, Any]) -> dict[str, Any]:
        """A saved layer's arguments. It loads without TFQ, so that its backend can be changed."""
        lacking = arguments.get("backend") == "tfq" and not tfq.is_installed()
        return arguments | {"backend": Missing(tfq.NOT_INSTALLED)} if lacking else arguments

    def context(self, dtype: np.dtype, rng: np.random.Generator, mixed: bool) -> Context:
        noise = cirq.depolarize(0) if isinstance(self.noise, Missing) else self.noise
        options = self.repetitions, noise, self.trajectories, self.differentiator
        return Context(dtype, rng, mixed, *options, Mitigation.of(self.mitigation).names)

    def stage(self, blueprint: Blueprint, context: Context) -> Stage:
        backend = self.backend
        if isinstance(backend, Missing):
            return backend
        if isinstance(self.noise, Missing):
            return self.noise
        if blueprint.operator_qubits:
            return self._with_operators(blueprint, context)
        _check_outputs(blueprint, context)
        if blueprint.draws:  # More may be asked for the sake of a model's other layers.
            context = dataclasses.replace(context, repetitions=blueprint.draws)
        sees_state = backend == "native" and self.noise is None and not self.mitigation
        if not sees_state and needs_pure_states(blueprint.readout) and blueprint.has_channels:
            raise not_pure("the layer's circuit holds channels")
        if isinstance(backend, str):
            backend = Mitigated() if self.mitigation else _NAMED[backend]
        elif isinstance(backend, cirq.Sampler):
            backend = Sampled(backend)
        if self.mitigation:
            # The noise must follow the folding, so the backend inserts it.
            return backend.stage(blueprint.deferred(), context)
        if isinstance(backend, Sampled):
            inserted = dataclasses.replace(context, noise=None)
            return backend.stage(noisy(blueprint, context), inserted)
        return backend.stage(noisy(blueprint, context), context)

    def _with_operators(self, blueprint: Blueprint, context: Context) -> Stage:
        stage = ByOperators(blueprint, lambda one: self.stage(one, context))
        if blueprint.encoder or not dataclasses.replace(self, noise=None).is_default:
            return stage
        return with_states(noisy(blueprint, context), context, stage)


def noisy(blueprint: Blueprint, context: Context) -> Blueprint:
    """The blueprint with the noise model's channels in it, and then its measurements deferred."""
    return with_noise(blueprint, context.noise, context.trajectories, context.rng).deferred()


def _check_outputs(blueprint: Blueprint, context: Context) -> None:
    check_draws(blueprint.draws, context.repetitions, context.mitigation)
    if blueprint.draws and context.trajectories:
        raise ValueError("Each of Sample's shots has noise of its own: leave out `trajectories`.")
    gives_unitary = blueprint.unitaries and blueprint.readout is None
    if gives_unitary and (context.noise is not None or blueprint.has_channels):
        raise ValueError("A circuit with noise or channels has no unitary. Use State.")
