"""The stage that runs a circuit on the engine."""

from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.stages import (
    Jet,
    JetPullBack,
    PullBack,
    Signal,
    Stage,
    Wanted,
    hazards_of,
    part_by_part,
)
from tfq_ginv.engine import Cost, Program
from tfq_ginv.engine.jets.parts import order_of
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.states import Unitaries, Zero


class Circuit(Stage):
    """Gives the values of the program's readouts or, if it has none, its final states."""

    def __init__(self, program: Program, gives_states: bool, is_idle: bool = False) -> None:
        self.program, self._gives_states, self._is_idle = program, gives_states, is_idle
        self.hazards = hazards_of(program.hazard, program.weights, program.features)

    @classmethod
    def of(
        cls,
        blueprint: Blueprint,
        context: Context,
        sums: Sequence[cirq.PauliSum] | None,
        measured: Sequence[cirq.Qid] = (),
    ) -> "Circuit":
        """The blueprint's circuit, with `sums` or the `measured` qubits for its readouts."""
        program = Program(
            blueprint.circuit,
            sums,
            qubits=blueprint.qubits,
            weights=blueprint.weights,
            features=blueprint.features,
            measured=measured,
            trajectories=context.trajectories,
            seed=context.rng,
        )
        gives_states = sums is None and not measured
        is_idle = gives_states and not blueprint.circuit and not blueprint.weights
        return cls(program, gives_states=gives_states, is_idle=is_idle)

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        start, wanted = signal.states[0], signal.wanted
        from_zero = isinstance(start, Zero)
        if self._is_idle and not from_zero:
            return signal, lambda gradient: gradient._replace(features=0 * signal.features)
        inputs = signal.weights, signal.features, None if from_zero else start, start.array.dtype
        outputs, kept = self.program.forward(*inputs, keep=bool(wanted))

        def pull_back(gradient: Signal) -> Signal:
            upstream = gradient.states[0].array if self._gives_states else gradient.values
            needs = Wanted.STATES in wanted, Wanted.FEATURES in wanted
            found = self.program.gradient(upstream, *inputs, kept, *needs)
            states = () if found.states is None else (start.like(found.states),)
            return Signal(*found.unchecked(), states)

        return self._output(signal, outputs), pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        first, start = jet[0], jet[0].states[0]
        if self._is_idle and not isinstance(start, Zero):
            return part_by_part(self.forward, jet)
        states = None if isinstance(start, Zero) else [part.states[0] for part in jet]
        outputs, gradient = self.program.jets(
            first.weights, first.features, _directions(jet), states, start.array.dtype
        )

        def pull_back(gradients: Jet) -> Jet:
            parts = [one.states[0].array if self._gives_states else one.values for one in gradients]
            found = gradient(np.array(parts), Wanted.STATES in first.wanted)
            if found.states is None:
                return [Signal(*found.unchecked())] * len(jet)
            return [Signal(*found.unchecked(), (start.like(part),)) for part in found.states]

        return [self._output(first, part) for part in outputs], pull_back

    def last_part(self, jet: Jet, upstream: np.ndarray) -> tuple[Signal, Jet]:
        first, start = jet[0], jet[0].states[0]
        if self._gives_states or not isinstance(start, Zero):
            return super().last_part(jet, upstream)
        values, found = self.program.last_part(
            upstream, first.weights, first.features, _directions(jet), start.array.dtype
        )
        return Signal(values=values), [Signal(*found.unchecked())] * len(jet)

    def _output(self, signal: Signal, outputs: np.ndarray) -> Signal:
        if not self._gives_states:
            return Signal(values=outputs)
        final = self.program.output_kind(type(signal.states[0]))(outputs)
        return Signal(states=(final,), wanted=Wanted.STATES if signal.wanted else signal.wanted)

    def slopes(self, signal: Signal) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        dtype = signal.states[0].array.dtype
        return self.program.linearised(signal.weights, signal.features, dtype)

    def cost(self, signal: Signal) -> Cost | None:
        start = signal.states[0]
        return None if isinstance(start, Unitaries) else self.program.cost(len(start), start)


def _directions(jet: Jet) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(jet[1 << k].weights, jet[1 << k].features) for k in range(order_of(jet))]
