"""Gradients from values alone: parameter shifts and SPSA."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.backends.base import Backend, Context, Estimator
from tfq_ginv.backends.joined import with_data_symbols
from tfq_ginv.backends.stages import NOTHING, PullBack, Signal, Stage, Wanted, hazards_of
from tfq_ginv.compilation.channels import adds_the_same
from tfq_ginv.compilation.operations import resolve_parameters
from tfq_ginv.compilation.rotations import SHIFTS, EvolutionColumns, Rotations
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.experiments import Experiments

SPSA_STEP = 0.1

_SWEEP_ELEMENTS = 1 << 22


class EstimatingBackend(Backend):
    """A backend that has only values. Its gradients come from further runs."""

    @abc.abstractmethod
    def estimator(self, blueprint: Blueprint, context: Context) -> Estimator:
        """A function from a batch to the values of the blueprint's readouts."""

    def own_noise(self) -> cirq.NoiseModel | None:
        """The model by which the backend itself adds noise to each circuit, if it is known."""
        return None

    def stage(self, blueprint: Blueprint, context: Context) -> Stage:
        if blueprint.encoder is not None:
            raise not_a_circuit(blueprint)
        return with_data_symbols(blueprint, lambda one: self.plain(one, context), context.dtype)

    def plain(self, blueprint: Blueprint, context: Context) -> Stage:
        """The stage of a blueprint whose data hold no symbols."""
        return Estimated(self, blueprint, context)


def not_a_circuit(blueprint: Blueprint) -> ValueError:
    return ValueError(
        f"{type(blueprint.encoder).__name__} is not a circuit, so it runs only on the native "
        "backend, without noise."
    )


class Estimated(Stage):
    """A backend's values, with the gradients of the context's differentiator.

    Args:
        for_states: Gives the gradient for states that come as numbers, which no rule can.
    """

    def __init__(
        self,
        backend: EstimatingBackend,
        blueprint: Blueprint,
        context: Context,
        for_states: Stage | None = None,
    ) -> None:
        Experiments(blueprint)  # This refuses a layer that outputs states.
        self._estimate, self._for_states = backend.estimator(blueprint, context), for_states
        self._width = sum(blueprint.widths)
        self._rule: Callable[[Signal, np.ndarray], Signal]
        if context.differentiator == "spsa":
            self._rule = functools.partial(_spsa, self._estimate, context.rng)
        else:
            self._rule = shift = ParameterShift(
                blueprint, lambda one: backend.estimator(one, context), backend.own_noise()
            )
            self.hazards = hazards_of(shift.rotations.hazard, blueprint.weights, blueprint.features)

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        if signal.replays is not None:
            values = np.zeros((len(signal.features), self._width))
        else:
            values = self._estimate(signal._replace(wanted=Wanted.NOTHING))
        return Signal(values=values), functools.partial(self._pull_back, signal)

    def __str__(self) -> str:
        return "A layer whose gradients come from parameter shifts or SPSA"

    def _pull_back(self, signal: Signal, gradient: Signal) -> Signal:
        found = Signal(np.zeros(signal.weights.shape), np.zeros(signal.features.shape))
        if len(signal.features) and signal.wanted & (Wanted.WEIGHTS | Wanted.FEATURES):
            found = self._rule(signal._replace(replays=None), gradient.values)
        if Wanted.STATES not in signal.wanted:
            return found
        if self._for_states is None:
            raise ValueError("Only the native backend has a gradient for the input states.")
        pull_back = self._for_states.forward(signal._replace(wanted=Wanted.STATES))[1]
        return found._replace(states=pull_back(gradient).states)


def joined(signal: Signal) -> np.ndarray:
    """Each sample's weights and then its features, [batch, symbols]."""
    weights = np.broadcast_to(signal.weights, (len(signal.features), len(signal.weights)))
    return np.hstack([weights, signal.features], dtype=float)


class ParameterShift:
    """Unbiased derivatives from circuits in which one rotation at a time is turned further.

    The rule is applied to the columns of `Rotations`, and the chain rule does the rest, so tied
    weights and expressions need no rule of their own. A rotation costs two circuits for each copy
    that the readout takes. In an evolution whose terms do not commute, each term's rotation is
    inserted at the nodes of a Gauss rule (Banchi and Crooks' integral).

    Args:
        blueprint: What to differentiate.
        estimator: Makes an `Estimator` for a blueprint.
        noise: What that estimator adds to each circuit. It must add the same to the shifted ones.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        estimator: Callable[[Blueprint], Estimator],
        noise: cirq.NoiseModel | None = None,
    ) -> None:
        self._blueprint, self._make_estimator, self._unchecked_noise = blueprint, estimator, noise
        self._copies = max(getattr(item, "copies", 1) for item in blueprint.readout or ())

    @functools.cached_property
    def rotations(self) -> Rotations:
        blueprint = self._blueprint
        return Rotations(blueprint.circuit, blueprint.weights + blueprint.features, SHIFTS)

    @functools.cached_property
    def _estimate(self) -> Estimator:
        circuit, names = self.rotations.circuit, tuple(self.rotations.names)
        return self._make_estimator(
            dataclasses.replace(self._blueprint, circuit=circuit, features=names, unused_weights=())
        )

    def __call__(self, signal: Signal, upstream: np.ndarray) -> Signal:
        """The gradient of sum(upstream * outputs) for the weights and features that are wanted."""
        blueprint, values = self._blueprint, joined(signal)
        wanted = [*blueprint.weights] if Wanted.WEIGHTS in signal.wanted else []
        wanted += blueprint.features if Wanted.FEATURES in signal.wanted else ()
        exponents = self.rotations.exponents(values)
        if self._unchecked_noise is not None:
            self._require_same_noise(self._unchecked_noise, values[0], exponents[0])
            self._unchecked_noise = None
        slopes = np.zeros_like(exponents)
        rules = list(self._rules(set(wanted), exponents))
        size = exponents.size + sum(one.array.size for one in signal.states)
        for part in limits.chunks(len(rules), size, budget=_SWEEP_ELEMENTS):
            chunk = rules[part]
            sweep = np.concatenate([rule.applied(exponents) for rule in chunk])
            rows = np.tile(np.arange(len(values)), len(chunk))
            states = tuple(one[rows] for one in signal.states)
            outputs = self._estimate(Signal(features=sweep, states=states))
            found = np.einsum("rbo,bo->rb", outputs.reshape(len(chunk), *upstream.shape), upstream)
            for rule, value in zip(chunk, found, strict=True):
                slopes[:, rule.target] += rule.weight * value
        gradient, split = self.rotations.pull_back(values, slopes), len(blueprint.weights)
        return Signal(gradient[:, :split].sum(axis=0), gradient[:, split:])

    def _rules(self, wanted: set[str], exponents: np.ndarray) -> Iterator["_Rule"]:
        columns = {k for k, used in enumerate(self.rotations.sources) if used & wanted}
        for evolution in self.rotations.evolutions:
            if evolution.columns[0] in columns:
                norm = abs(exponents[:, evolution.columns]).sum(axis=1).max() * np.pi / 2
                nodes, weights = np.polynomial.legendre.leggauss(int(0.6 * norm) + 4)
                for target, probe in zip(evolution.columns, evolution.probes, strict=True):
                    for node, weight in zip(nodes, weights, strict=True):
                        for shift, factor in _shift_rule(self._copies):
                            share = factor * weight / 2
                            yield _Rule(probe, shift, target, share, evolution, (1 + node) / 2)
            columns -= {*evolution.columns, *evolution.probes, *evolution.rest}
        for column in sorted(columns):
            # k copies multiply the degree of the outputs, as trigonometric polynomials, by k.
            degree = self._copies * self.rotations.degrees.get(column, 1)
            yield from (_Rule(column, shift, column, share) for shift, share in _shift_rule(degree))

    def _require_same_noise(
        self, noise: cirq.NoiseModel, values: np.ndarray, exponents: np.ndarray
    ) -> None:
        blueprint, rotations = self._blueprint, self.rotations
        given = dict(zip(rotations.inputs, values.tolist(), strict=True))
        turned = dict(zip(rotations.names, (exponents + 0.5).tolist(), strict=True))
        plain = resolve_parameters(blueprint.circuit, given)
        if not adds_the_same(noise, plain, resolve_parameters(rotations.circuit, turned)):
            raise ValueError(
                "The sampler's own noise depends on a gate's angle, or on the kind of a gate that "
                "parameter shift has to rewrite, so the gradient would be biased. Pass "
                "differentiator='spsa', or give the noise model to the layer as `noise=`."
            )


@functools.cache
def _shift_rule(degree: int) -> list[tuple[float, float]]:
    """Shifts of t, and their factors in the derivative of a polynomial in exp(+-i pi t)."""
    turns = np.arange(2 * degree)
    shifts = (turns + 0.5) / degree
    factors = np.pi * (-1.0) ** turns / (4 * degree * np.sin(np.pi * shifts / 2) ** 2)
    return list(zip(shifts.tolist(), factors.tolist(), strict=True))


@dataclasses.dataclass(frozen=True)
class _Rule:
    """Adds `weight` times the outputs, with `shift` on `column`, to the derivative in `target`."""

    column: int
    shift: float
    target: int
    weight: float
    evolution: EvolutionColumns | None = None
    before: float = 1.0  # The share of the evolution that acts before the probe.

    def applied(self, exponents: np.ndarray) -> np.ndarray:
        rows = exponents.copy()
        rows[:, self.column] += self.shift
        if self.evolution is not None:
            rows[:, self.evolution.rest] = (1 - self.before) * exponents[:, self.evolution.columns]
            rows[:, self.evolution.columns] *= self.before
        return rows


def _spsa(
    estimate: Estimator, rng: np.random.Generator, signal: Signal, upstream: np.ndarray
) -> Signal:
    """A noisy gradient from two runs, with every value moved at once by +-`SPSA_STEP`.

    Its bias is of second order in the step. Weights and features take two runs each.
    """
    plain = signal._replace(wanted=Wanted.NOTHING)

    def slopes(centre: np.ndarray, moved: Callable[[np.ndarray], Signal]) -> np.ndarray:
        step = SPSA_STEP * rng.choice([-1.0, 1.0], centre.shape)
        change = estimate(moved(centre + step)) - estimate(moved(centre - step))
        return (upstream * change).sum(axis=1, keepdims=True) / (2 * step)

    weights = features = NOTHING
    if Wanted.WEIGHTS in signal.wanted:
        weights = slopes(signal.weights, lambda one: plain._replace(weights=one)).sum(axis=0)
    if Wanted.FEATURES in signal.wanted:
        features = slopes(signal.features, lambda one: plain._replace(features=one))
    return Signal(weights, features)
