"""Where and how a layer runs, and the evaluator that this makes of its blueprint."""

import dataclasses
import functools
import numbers
from collections.abc import Callable
from typing import Any

import cirq
import numpy as np

from tfq_ginv import serialization
from tfq_ginv.backends.gradients import Estimator, ParameterShift, Spsa
from tfq_ginv.backends.rotations import Rotations
from tfq_ginv.backends.samplers import SamplerEstimator
from tfq_ginv.backends.shots import shot_evaluator
from tfq_ginv.backends.tfq import loading as tfq
from tfq_ginv.backends.tfq.ops import TfqEstimator
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.engine.methods.base import NOTHING_KEPT
from tfq_ginv.engine.noisy import check_trajectories
from tfq_ginv.measurement.blueprint import Blueprint, Evaluator
from tfq_ginv.measurement.experiments import Experiments
from tfq_ginv.measurement.noise_insertion import with_noise
from tfq_ginv.observables.base import needs_pure_states
from tfq_ginv.observables.subsystems import not_pure

Exact = Callable[[Blueprint], Evaluator]

_DIFFERENTIATORS = ("adjoint", "parameter_shift", "spsa")


@dataclasses.dataclass(frozen=True)
class Missing:
    """Stands for a backend or noise model that a loaded layer lacks, and refuses to run."""

    reason: str
    hazards: dict[str, str] = dataclasses.field(default_factory=dict, init=False)

    def _json_dict_(self) -> dict[str, str]:
        return {"reason": self.reason}

    def forward(self, *args: Any, **operands: Any) -> Any:
        raise ValueError(f"{self.reason} Choose one with tfq_ginv.layers.set_backend(model, ...).")

    backward = forward


@dataclasses.dataclass(frozen=True, eq=False)
class Options:
    """The arguments of the same names in `layers.QuantumLayer`, checked."""

    backend: Any = "native"
    repetitions: int | None = None
    noise: Any = None
    trajectories: int | None = None
    differentiator: str | None = None

    def __post_init__(self) -> None:
        is_sampler, shots = isinstance(self.backend, cirq.Sampler), self.repetitions
        if not (
            is_sampler or isinstance(self.backend, Missing) or self.backend in ("native", "tfq")
        ):
            raise ValueError(
                f"`backend` must be 'native', 'tfq' or a cirq.Sampler, but is {self.backend!r}."
            )
        if shots is not None and (
            isinstance(shots, bool) or not isinstance(shots, numbers.Integral) or shots < 1
        ):
            raise ValueError(f"`repetitions` must be a positive integer or None, but is {shots!r}.")
        if is_sampler and shots is None:
            raise ValueError("A sampler gives only shots: pass `repetitions`.")
        if self.differentiator not in (None, *_DIFFERENTIATORS):
            raise ValueError(
                f"`differentiator` must be one of {_DIFFERENTIATORS}, not {self.differentiator!r}."
            )
        if self.backend != "native" and (self.differentiator == "adjoint" or self.trajectories):
            raise ValueError("Only the native backend has the adjoint method and `trajectories`.")
        if not isinstance(self.noise, Missing):
            cirq.NoiseModel.from_noise_model_like(self.noise)
        check_trajectories(self.trajectories)
        if self.backend == "tfq" and not tfq.is_installed():
            raise ImportError(tfq.NOT_INSTALLED)

    @property
    def is_default(self) -> bool:
        return self.is_exact and self.noise is None and self.trajectories is None

    @property
    def is_adjoint(self) -> bool:
        return self.backend == "native" and self.differentiator in (None, "adjoint")

    @property
    def is_exact(self) -> bool:
        """Whether the engine gives both values and gradients, without shots."""
        return self.is_adjoint and self.repetitions is None

    def stored(self) -> dict[str, Any]:
        """The options as they are saved. What cannot be is replaced by a `Missing`."""
        fields = dict(vars(self))
        if isinstance(self.backend, cirq.Sampler):
            fields["backend"] = _left_out("sampler", self.backend)
        try:
            serialization.decode(serialization.encode(self.noise))
        except (TypeError, ValueError):
            fields["noise"] = _left_out("noise model", self.noise)
        return fields

    @staticmethod
    def restored(arguments: dict[str, Any]) -> dict[str, Any]:
        """A saved layer's arguments. It loads without TFQ, so that its backend can be changed."""
        lacking = arguments.get("backend") == "tfq" and not tfq.is_installed()
        return arguments | {"backend": Missing(tfq.NOT_INSTALLED)} if lacking else arguments

    def noisy(self, blueprint: Blueprint, rng: np.random.Generator | None = None) -> Blueprint:
        """The blueprint with the noise model's channels in it."""
        noise = cirq.depolarize(0) if isinstance(self.noise, Missing) else self.noise
        return with_noise(blueprint, noise, self.trajectories, rng)

    def evaluator(self, blueprint: Blueprint, exact: Exact, rng: np.random.Generator) -> Any:
        """`exact` makes the engine's evaluator of a blueprint."""
        for option in (self.backend, self.noise):
            if isinstance(option, Missing):
                return option
        sees_state = self.backend == "native" and self.noise is None
        if (
            not sees_state
            and needs_pure_states(blueprint.readout)
            and holds_channels(blueprint.circuit)
        ):
            raise not_pure("the layer's circuit holds channels")
        blueprint = self.noisy(blueprint, rng)
        if self.is_exact:
            return exact(blueprint)
        if self.is_adjoint:
            return shot_evaluator(blueprint, exact, self.repetitions or 0, rng)
        Experiments(blueprint)  # This refuses a layer that outputs states.
        estimator = functools.partial(self._estimator, exact=exact, rng=rng)
        estimate = estimator(blueprint)
        is_spsa = self.differentiator == "spsa"
        rule = Spsa(estimate, rng) if is_spsa else ParameterShift(blueprint, estimator)
        native = exact(blueprint) if self.backend == "native" else None
        return Estimated(estimate, rule, native, native.hazards if native else _hazards(blueprint))

    def _estimator(self, blueprint: Blueprint, exact: Exact, rng: np.random.Generator) -> Estimator:
        if self.backend == "tfq":
            return TfqEstimator(blueprint, self.repetitions, rng)
        if self.backend != "native":
            return SamplerEstimator(blueprint, self.backend, self.repetitions or 0)
        shots = self.repetitions
        evaluator = shot_evaluator(blueprint, exact, shots, rng) if shots else exact(blueprint)
        return lambda **operands: evaluator.forward(**operands)[0]


@dataclasses.dataclass
class Estimated:
    """An evaluator whose gradients cost runs, so it finds the weights' or the inputs', not both.

    Attributes:
        rule: The gradient for one operand, from (its name, upstream, **operands).
        native: Gives the gradient for states that come as numbers, which no rule can.
    """

    estimate: Estimator
    rule: Callable[..., np.ndarray]
    native: Evaluator | None
    hazards: dict[str, str]
    for_inputs: bool = False

    def toward_inputs(self) -> "Estimated":
        """The same, with the inputs' gradient in place of the weights'."""
        return dataclasses.replace(self, for_inputs=True)

    def forward(self, **operands: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.estimate(**operands), NOTHING_KEPT

    def backward(self, upstream: np.ndarray, kept: np.ndarray, **operands: Any) -> dict[str, Any]:
        found = {name: np.zeros_like(operand) for name, operand in operands.items()}
        if self.for_inputs and self.native and any(map(np.iscomplexobj, operands.values())):
            kept = self.native.forward(**operands)[1]
            found |= self.native.backward(upstream, kept, **operands)
        wanted = "features" if self.for_inputs else "weights"
        if wanted in operands and len(upstream):
            found[wanted] = self.rule(wanted, upstream, **operands)
        return found


def _hazards(blueprint: Blueprint) -> dict[str, str]:
    hazard = Rotations(blueprint.circuit, blueprint.weights + blueprint.features).hazard
    return {k: why for k in ("weights", "features") if (why := hazard(getattr(blueprint, k)))}


def _left_out(kind: str, value: Any) -> Missing:
    return Missing(
        f"The layer was saved with the {kind} {type(value).__name__}, which no file holds."
    )
