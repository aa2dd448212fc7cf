"""A run is a pipeline of stages: source, copies, circuit, readout, shots."""

import abc
import enum
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, TypeVar

import numpy as np

from tfq_ginv.engine import Cost
from tfq_ginv.engine.jets.parts import NoDerivativeError, only_last
from tfq_ginv.states import States

NOTHING = np.empty(0)


class Wanted(enum.IntFlag):
    """The fields of a `Signal` for which a gradient will be asked."""

    NOTHING = 0
    WEIGHTS = 1
    FEATURES = 2
    STATES = 4
    ADJACENCY = 8
    NODES = 16


class Signal(NamedTuple):
    """A batch on its way between stages. A gradient or a tangent has the same form.

    Attributes:
        weights: [weights], in the order of the blueprint's.
        features: [batch, features], also where there are none.
        states: The quantum data, `Zero` if there is none. Only an overlap has two.
        values: The readouts' values, [batch, outputs].
        adjacency: With `nodes` and `mask`, a batch of graphs; see `graphs/batches.py`.
        operators: Each sample's own readouts, as the elements [batch, outputs] of their tensor.
        wanted: What a stage has to keep for.
        replays: If the pass is made again only for its pull-back, what the first one `wanted`. A
            last stage then need not pay for its values.
    """

    weights: np.ndarray = NOTHING
    features: np.ndarray = NOTHING
    states: tuple[States, ...] = ()
    values: np.ndarray = NOTHING
    adjacency: np.ndarray = NOTHING
    nodes: np.ndarray | None = None
    mask: np.ndarray | None = None
    wanted: Wanted = Wanted.NOTHING
    replays: Wanted | None = None
    operators: np.ndarray = NOTHING

    def rows(self, rows: slice | np.ndarray) -> "Signal":
        """Some samples of a layer's input that is no graph."""
        states = tuple(one[rows] for one in self.states)
        return self._replace(features=self.features[rows], states=states)


PullBack = Callable[[Signal], Signal]
"""From the gradient for a stage's output to that for its input, in the wanted fields."""

Jet = Sequence[Signal]
"""A signal and then its mixed derivatives along k directions: 2^k parts, as in `engine/jets`.

The weights, features and graphs are linear in the directions. Of a gradient, only the first part
needs to have them.
"""
JetPullBack = Callable[[Jet], Jet]

_Carried = TypeVar("_Carried", Signal, Jet)


class Stage(abc.ABC):
    """A differentiable function from one `Signal` to the next.

    Attributes:
        has_slopes: Whether `slopes` costs no more than `forward` and its pull-back.
        has_jets: Whether `jets` is known to refuse nothing, so that a derivative may be taken along
            with others before it is clear that it is needed.
        hazards: For "weights" and "features", why a gradient may not exist. It is then not finite.
    """

    has_slopes = has_jets = False
    hazards: Mapping[str, str] = MappingProxyType({})

    @abc.abstractmethod
    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        """The output, and a pull-back that holds whatever it needs of this pass."""

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        """`forward` on a jet, which gives all higher derivatives.

        A stage with only a gradient still has the first order, which is that gradient transposed.
        """
        refusal = NoDerivativeError(
            f"{self} has only first derivatives. Higher ones need the native backend, with its "
            "default differentiator."
        )
        if len(jet) > 2:
            raise refusal
        signal, tangent = jet
        wanted = Wanted.WEIGHTS if tangent.weights.any() else Wanted.NOTHING
        wanted |= Wanted.FEATURES if tangent.features.any() else Wanted.NOTHING
        wanted |= (
            Wanted.STATES if any(one.array.any() for one in tangent.states) else Wanted.NOTHING
        )
        output, pull_back = self.forward(signal._replace(wanted=wanted, replays=Wanted.NOTHING))
        if output.states:
            raise refusal
        slopes, (batch, width) = np.zeros(output.values.shape), output.values.shape
        # The weights' gradient is a sum over the batch, so it takes the samples one at a time.
        for rows in np.eye(batch) if Wanted.WEIGHTS in wanted else np.ones((1, batch)):
            for column, picked in enumerate(np.eye(width)):
                gradient = pull_back(Signal(values=np.outer(rows, picked)))
                slopes[:, column] += rows * _paired(gradient, tangent, wanted)

        def refuse(gradients: Jet) -> Jet:
            raise refusal

        return [output, Signal(values=slopes)], refuse

    def last_part(self, jet: Jet, upstream: np.ndarray) -> tuple[Signal, Jet]:
        """The last part of the output of `jets`, and the pull-back of its `upstream` alone.

        Knowing so much beforehand, a last stage may be faster.
        """
        outputs, pull_back = self.jets(jet)
        seeds = [as_gradient(outputs[0], part) for part in only_last(upstream, len(jet))]
        return outputs[-1], pull_back(seeds)

    def __str__(self) -> str:
        return f"The stage {type(self).__name__}"

    def slopes(self, signal: Signal) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For one output from |0...0>: its values, and each sample's gradient of it.

        The gradients are for the weights and for the features, and count only if they are wanted.
        """
        batch = len(signal.features)
        values = np.empty((batch, 1))
        for_weights = np.zeros((batch, len(signal.weights)))
        for_features = np.zeros(signal.features.shape)
        for row in (slice(k, k + 1) for k in range(batch)):
            output, pull_back = self.forward(signal.rows(row))
            values[row], gradient = output.values, pull_back(Signal(values=np.ones((1, 1))))
            if Wanted.WEIGHTS in signal.wanted:
                for_weights[row] = gradient.weights
            if Wanted.FEATURES in signal.wanted:
                for_features[row] = gradient.features
        return values, for_weights, for_features

    def cost(self, signal: Signal) -> Cost | None:
        """What the engine takes for this stage, if it runs a circuit."""
        return None


def as_gradient(output: Signal, array: np.ndarray) -> Signal:
    """`array` as the gradient for the output's states or, if it has none, for its values."""
    return Signal(states=(output.states[0].like(array),)) if output.states else Signal(values=array)


def _paired(gradient: Signal, tangent: Signal, wanted: Wanted) -> np.ndarray:
    """How fast a loss with this gradient changes along `tangent`, for each sample."""
    total = np.zeros(len(tangent.features))
    if Wanted.WEIGHTS in wanted:
        total += gradient.weights @ tangent.weights
    if Wanted.FEATURES in wanted:
        total += (gradient.features * tangent.features).sum(axis=1)
    if Wanted.STATES in wanted:
        for slope, change in zip(gradient.states, tangent.states, strict=True):
            total += (slope.array.conj() * change.array).real.reshape(len(total), -1).sum(axis=1)
    return total


def hazards_of(
    hazard: Callable[[Sequence[str]], str | None], weights: Sequence[str], features: Sequence[str]
) -> dict[str, str]:
    """A stage's `hazards`, from a function that gives the reason for some symbols."""
    reasons = {"weights": hazard(weights), "features": hazard(features)}
    return {name: reason for name, reason in reasons.items() if reason}


class Routed(Stage):
    """Hands each batch to the stage that `_route` picks for it."""

    @abc.abstractmethod
    def _route(self, signal: Signal) -> Stage: ...

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        return self._route(signal).forward(signal)

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        return self._route(jet[0]).jets(jet)

    def cost(self, signal: Signal) -> Cost | None:
        return self._route(signal).cost(signal)


class Pipeline(Stage):
    """Stages, one after another."""

    def __init__(self, *stages: Stage) -> None:
        self._stages = stages
        self.hazards = {name: why for stage in stages for name, why in stage.hazards.items()}

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        return _in_turn([stage.forward for stage in self._stages], signal)

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        return _in_turn([stage.jets for stage in self._stages], jet)

    def last_part(self, jet: Jet, upstream: np.ndarray) -> tuple[Signal, Jet]:
        jet, pull_back = _in_turn([stage.jets for stage in self._stages[:-1]], jet)
        output, gradients = self._stages[-1].last_part(jet, upstream)
        return output, pull_back(gradients)

    def cost(self, signal: Signal) -> Cost | None:
        for stage in self._stages:
            if found := stage.cost(signal):
                return found
            signal = stage.forward(signal)[0]
        return None


def _in_turn(
    steps: Sequence[Callable[[_Carried], tuple[_Carried, Callable[[_Carried], _Carried]]]],
    carried: _Carried,
) -> tuple[_Carried, Callable[[_Carried], _Carried]]:
    pull_backs = []
    for step in steps:
        carried, pull_back = step(carried)
        pull_backs.append(pull_back)

    def pull_back_all(gradient: _Carried) -> _Carried:
        for pull_back in reversed(pull_backs):
            gradient = pull_back(gradient)
        return gradient

    return carried, pull_back_all


def part_by_part(
    linear: Callable[[Signal], tuple[Signal, PullBack]], jet: Jet
) -> tuple[Jet, JetPullBack]:
    """`Stage.jets` for a linear function."""
    outputs, pull_backs = zip(*map(linear, jet), strict=True)
    return outputs, lambda gradients: [f(one) for f, one in zip(pull_backs, gradients, strict=True)]


class Linear(Stage):
    """values @ matrix."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix = matrix

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        def pull_back(gradient: Signal) -> Signal:
            return Signal(values=gradient.values @ self._matrix.T)

        return Signal(values=signal.values @ self._matrix), pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        return part_by_part(self.forward, jet)
