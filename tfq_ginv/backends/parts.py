"""A batch whose samples need different stages."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfq_ginv.backends.stages import Jet, JetPullBack, PullBack, Signal, Stage, Wanted
from tfq_ginv.engine import Cost


@dataclasses.dataclass(frozen=True)
class Part:
    """Some samples' stage, and their share of what goes in and comes back."""

    stage: Stage
    samples: np.ndarray

    def input(self, signal: Signal, is_change: bool = False) -> Signal:
        """A subclass may add features after the signal's own."""
        return signal.rows(self.samples)

    def upstream(self, gradient: Signal) -> Signal:
        if gradient.states:
            return Signal(states=(gradient.states[0][self.samples],))
        return Signal(values=gradient.values[self.samples])


class InParts(Stage):
    """Runs each part by itself, and puts the samples back in their order."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._order = np.argsort(np.concatenate([part.samples for part in parts]))

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        passes = [part.stage.forward(part.input(signal)) for part in self._parts]

        def pull_back(gradient: Signal) -> Signal:
            pairs = zip(self._parts, passes, strict=True)
            return self._total(signal, [back(part.upstream(gradient)) for part, (_, back) in pairs])

        return self._output([output for output, _ in passes]), pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        passes = [
            part.stage.jets([part.input(one, is_change=k > 0) for k, one in enumerate(jet)])
            for part in self._parts
        ]

        def pull_back(gradients: Jet) -> Jet:
            pairs = zip(self._parts, passes, strict=True)
            found = [back([*map(part.upstream, gradients)]) for part, (_, back) in pairs]
            if Wanted.STATES not in jet[0].wanted:
                return [self._total(jet[0], [own[0] for own in found])] * len(jet)
            return [self._total(jet[0], own) for own in zip(*found, strict=True)]

        outputs = zip(*(own for own, _ in passes), strict=True)
        return [*map(self._output, outputs)], pull_back

    def cost(self, signal: Signal) -> Cost | None:
        costs = [cost for part in self._parts if (cost := part.stage.cost(part.input(signal)))]
        if not costs:
            return None
        widest = max(costs, key=lambda cost: cost.amplitudes)
        return widest._replace(operations=sum(cost.operations for cost in costs))

    def _output(self, outputs: Sequence[Signal]) -> Signal:
        if not outputs[0].states:
            return Signal(values=np.concatenate([one.values for one in outputs])[self._order])
        whole = np.concatenate([one.states[0].array for one in outputs])[self._order]
        return Signal(states=(outputs[0].states[0].like(whole),))

    def _total(self, signal: Signal, gradients: Sequence[Signal]) -> Signal:
        weights, features = np.zeros(signal.weights.shape), np.zeros(signal.features.shape)
        for part, gradient in zip(self._parts, gradients, strict=True):
            if Wanted.WEIGHTS in signal.wanted:
                weights += gradient.weights
            if Wanted.FEATURES in signal.wanted:
                features[part.samples] = gradient.features[:, : features.shape[1]]
        has_states = Wanted.STATES in signal.wanted and gradients[0].states
        return Signal(weights, features, self._output(gradients).states if has_states else ())
