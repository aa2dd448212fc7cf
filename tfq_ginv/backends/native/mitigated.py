"""Mitigation on the engine, which then builds the experiments' circuits as for a sampler."""

import dataclasses
from collections.abc import Hashable, Sequence

import cirq
import numpy as np

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.gradients import Estimated
from tfq_ginv.backends.native.exact import Exact
from tfq_ginv.backends.samplers import Sampled
from tfq_ginv.backends.stages import Jet, JetPullBack, PullBack, Signal, Stage
from tfq_ginv.compilation.operations import is_channel
from tfq_ginv.devices.simulator import Simulator
from tfq_ginv.measurement import preparations
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.plans import Request
from tfq_ginv.measurement.trials import Batch
from tfq_ginv.states import Circuits, States


class Mitigated(Sampled):
    """The adjoint gradient is that of the circuit without noise, which the values estimate."""

    def __init__(self) -> None:
        super().__init__(Simulator())

    def plain(self, blueprint: Blueprint, context: Context) -> Stage:
        gates = cirq.Circuit(op for op in blueprint.circuit.all_operations() if not is_channel(op))
        noiseless = dataclasses.replace(blueprint, circuit=gates, unused_weights=blueprint.weights)
        exact = Exact(noiseless, dataclasses.replace(context, noise=None))
        estimated = Estimated(self, blueprint, context, for_states=exact)
        return (
            _Adjoint(estimated, exact) if context.differentiator in (None, "adjoint") else estimated
        )

    def datum(self, states: States, row: int, qubits: tuple[cirq.Qid, ...]) -> Hashable:
        if isinstance(states, Circuits):
            return super().datum(states, row, qubits)
        (found,) = preparations.from_data(states[row : row + 1], qubits)
        return found.on(qubits).freeze()

    def measure(
        self, requests: list[Request], batches: Sequence[Batch], context: Context
    ) -> list[np.ndarray]:
        seeded = Sampled(Simulator(seed=int(context.rng.integers(2**32))))
        return seeded.measure(requests, batches, context)


class _Adjoint(Stage):
    def __init__(self, estimated: Stage, exact: Stage) -> None:
        self._estimated, self._exact, self.hazards = estimated, exact, exact.hazards

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        def pull_back(gradient: Signal) -> Signal:
            return self._exact.forward(signal)[1](gradient)

        return self._estimated.forward(signal)[0], pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        return self._exact.jets(jet)
