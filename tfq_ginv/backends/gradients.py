"""Gradients from values alone: parameter shifts and SPSA."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np

from tfq_ginv.backends.base import Backend, Context, Estimator
from tfq_ginv.backends.stages import NOTHING, PullBack, Signal, Stage, Wanted, hazards_of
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

    def stage(self, blueprint: Blueprint, context: Context) -> Stage:
        if blueprint.encoder is not None:
            raise not_a_circuit(blueprint)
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
                blueprint, lambda one: backend.estimator(one, context)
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

    The rule is applied to the uncontrolled rotations of `Rotations`, and the chain rule does the
    rest, so controls, tied weights and expressions need no rule of their own. A rotation costs two
    circuits for each copy that the readout takes. In an evolution whose terms do not commute, each
    term's rotation is inserted at the nodes of a Gauss rule (Banchi and Crooks' integral).

    Args:
        blueprint: What to differentiate.
        estimator: Makes an `Estimator` for a blueprint.
    """

    def __init__(self, blueprint: Blueprint, estimator: Callable[[Blueprint], Estimator]) -> None:
        self._blueprint, self._make_estimator = blueprint, estimator
        # k copies make the outputs trigonometric polynomials of degree k in each angle.
        degree = max(getattr(item, "copies", 1) for item in blueprint.readout or ())
        turns = np.arange(2 * degree)
        self._shifts = (turns + 0.5) / degree
        self._factors = (
            np.pi * (-1.0) ** turns / (4 * degree * np.sin(np.pi * self._shifts / 2) ** 2)
        )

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
        slopes = np.zeros_like(exponents)
        rules = list(self._rules(set(wanted), exponents))
        size = (exponents.size + sum(one.array.size for one in signal.states)) * len(self._shifts)
        step = max(1, _SWEEP_ELEMENTS // max(size, 1))
        for start in range(0, len(rules), step):
            chunk = rules[start : start + step]
            sweep = np.array([rows for rule in chunk for rows in self._shifted(exponents, rule)])
            rows = np.tile(np.arange(len(values)), len(sweep))
            states = tuple(one[rows] for one in signal.states)
            outputs = self._estimate(Signal(features=np.concatenate(sweep), states=states))
            outputs = outputs.reshape(len(chunk), -1, *upstream.shape)
            found = np.einsum("rsbo,s,bo->rb", outputs, self._factors, upstream)
            for rule, slope in zip(chunk, found, strict=True):
                slopes[:, rule.target] += rule.weight * slope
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
                        yield _Rule(probe, target, weight / 2, evolution, (1 + node) / 2)
            columns -= {*evolution.columns, *evolution.probes, *evolution.rest}
        yield from (_Rule(column, column) for column in sorted(columns))

    def _shifted(self, exponents: np.ndarray, rule: "_Rule") -> np.ndarray:
        rows = np.repeat(exponents[None], len(self._shifts), axis=0)
        rows[:, :, rule.shifted] += self._shifts[:, None]
        if rule.evolution is not None:
            rows[:, :, rule.evolution.rest] = (1 - rule.before) * exponents[
                :, rule.evolution.columns
            ]
            rows[:, :, rule.evolution.columns] *= rule.before
        return rows


@dataclasses.dataclass(frozen=True)
class _Rule:
    """Adds `weight` times the derivative in the column `shifted` to that of `target`."""

    shifted: int
    target: int
    weight: float = 1.0
    evolution: EvolutionColumns | None = None
    before: float = 1.0  # The share of the evolution that acts before the probe.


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
