"""Runs layers on a `cirq.Sampler`: a simulator, the Quantum Virtual Machine or hardware."""

import dataclasses
import functools
import time
from collections.abc import Callable, Hashable, Sequence

import cirq
import numpy as np

from tfq_ginv import devices
from tfq_ginv.backends.base import Context, Estimator
from tfq_ginv.backends.circuit_runs import NO_STATES
from tfq_ginv.backends.gradients import (
    Estimated,
    EstimatingBackend,
    ParameterShift,
    joined,
)
from tfq_ginv.backends.sampler_circuits import ForSampler, noise_of
from tfq_ginv.backends.stages import PullBack, Signal, Stage, Wanted
from tfq_ginv.backends.trotter_steps import TROTTER_ERROR
from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.compilation.rotations import SHIFTS, Rotations
from tfq_ginv.devices.calibrations import is_remote
from tfq_ginv.devices.simulator import Simulator
from tfq_ginv.measurement import plans
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.estimates import Estimates
from tfq_ginv.measurement.experiments import Experiments
from tfq_ginv.measurement.mitigation import Mitigation
from tfq_ginv.measurement.trials import Batch
from tfq_ginv.states import Circuits, States, Zero

_CALIBRATION_SECONDS = 3600
_SHIFTED = Wanted.WEIGHTS | Wanted.FEATURES


class Sampled(EstimatingBackend):
    """A sampler as a backend. `backend=sampler` is short for `backend=Sampled(sampler)`.

    Args:
        sampler: Any `cirq.Sampler`.
        processor: What to compile for. By default, a Google processor's sampler gets circuits for
            its present qubits and calibration, and any other sampler the layer's own gates.
    """

    def __init__(self, sampler: cirq.Sampler, processor: devices.Processor | None = None) -> None:
        if not isinstance(sampler, cirq.Sampler):
            raise TypeError(f"`sampler` must be a cirq.Sampler, not {type(sampler).__name__}.")
        self.sampler, self._processor = sampler, processor
        self._expiry = -np.inf if processor is None and is_remote(sampler) else np.inf

    @staticmethod
    def takes(backend: object) -> bool:
        """Whether a layer with this `backend` runs on a sampler."""
        return isinstance(backend, cirq.Sampler | Sampled)

    @property
    def processor(self) -> devices.Processor | None:
        """An Engine processor is asked every hour, since training may outlast a calibration."""
        if time.monotonic() > self._expiry:
            self._processor = devices.Processor(self.sampler)
            self._expiry = time.monotonic() + _CALIBRATION_SECONDS
        return self._processor

    def estimator(self, blueprint: Blueprint, context: Context) -> Estimator:
        runs = Runs(self, blueprint, context)
        return lambda signal: runs.measure([runs.values(signal)])[0]

    def own_noise(self) -> cirq.NoiseModel | None:
        return noise_of(self.sampler) if self.processor is None else None

    def stage(self, blueprint: Blueprint, context: Context) -> Stage:
        if context.noise is not None and self.processor is not None:
            raise ValueError("A processor has its own noise, so the layer takes no `noise=`.")
        return super().stage(blueprint, context)

    def plain(self, blueprint: Blueprint, context: Context) -> Stage:
        return OnSampler(self, blueprint, context)

    @property
    def has_queue(self) -> bool:
        """Whether a request may have to wait, so that one is better than two."""
        is_local = isinstance(self.sampler, cirq.SimulatesSamples | Simulator)
        return self.processor is not None or not (is_local or noise_of(self.sampler))

    def datum(self, states: States, row: int, qubits: tuple[cirq.Qid, ...]) -> Hashable:
        """One sample's quantum data, as `Experiments.preparation` takes them."""
        if not isinstance(states, Circuits):
            raise ValueError(NO_STATES)
        return bytes(states.array[row])

    def measure(
        self, requests: list[plans.Request], batches: Sequence[Batch], context: Context
    ) -> list[np.ndarray]:
        """Each batch's values [rows, outputs], from one `run_batch`."""
        sweeps, records = [one.sweep.at(one.points) for one in requests], []
        shots = [one.repetitions for one in requests]
        circuits, points = [one.circuit for one in sweeps], [one.params for one in sweeps]
        answers = self.sampler.run_batch(circuits, points, shots) if requests else []
        for sweep, count, results in zip(sweeps, shots, answers, strict=True):
            bits = plans.read_bits(results, (len(sweep), count, len(sweep.measured)))
            records += plans.records(sweep, bits)
        estimates = Estimates(records, Mitigation.of(context.mitigation), 0, context.rng)
        return [means[0] for means in estimates.of(batches)]


class Runs:
    """Plans and measures the batches of one blueprint. `context.noise` is yet to be inserted."""

    def __init__(self, backend: Sampled, blueprint: Blueprint, context: Context) -> None:
        self._backend, self._blueprint, self._context = backend, blueprint, context
        self._experiments = Experiments(blueprint)
        self._mitigation = Mitigation.of(context.mitigation)
        self._own_gates = ForSampler(backend.sampler, context.noise)

    def values(self, signal: Signal) -> Batch:
        blueprint, context = self._blueprint, self._context
        group = context.group_for(len(blueprint.data_qubits)) if self._mitigation.symmetry else None
        return dataclasses.replace(
            self.batch(self._experiments, signal, self.kin(signal)), group=group
        )

    def batch(self, experiments: Experiments, signal: Signal, kin: Sequence[Hashable]) -> Batch:
        qubits, known = self._blueprint.data_qubits, dict[tuple, int]()
        given = [one for one in signal.states if not isinstance(one, Zero)]
        rows = range(len(signal.features))
        data = (tuple(self._backend.datum(one, row, qubits) for one in given) for row in rows)
        owners = [known.setdefault(datum, len(known)) for datum in data]
        return Batch(experiments, [*known], owners, joined(signal), kin=kin)

    @functools.cached_property
    def rotations(self) -> Rotations:
        blueprint = self._blueprint
        return Rotations(blueprint.circuit, blueprint.weights + blueprint.features, SHIFTS)

    def absent(self, signal: Signal) -> np.ndarray:
        """[rows, rotations]: the couplings that a sample lacks at all weights, such as edges."""
        rotations = self.rotations
        if Wanted.FEATURES in signal.wanted or rotations.evolutions:
            return np.zeros((len(signal.features), len(rotations.names)), bool)
        generic = signal._replace(weights=np.random.default_rng(0).random(len(signal.weights)))
        zeros = (rotations.exponents(joined(signal)) == 0) & (
            rotations.exponents(joined(generic)) == 0
        )
        return zeros & self._couplings

    @functools.cached_property
    def _couplings(self) -> np.ndarray:
        wide = cirq.Circuit(
            op for op in self.rotations.circuit.all_operations() if len(op.qubits) > 1
        )
        return np.isin(self.rotations.names, [*parameter_names(wide)])

    def kin(self, signal: Signal) -> list[Hashable]:
        if self._backend.processor is None:
            return [0] * len(signal.features)
        return [row.tobytes() for row in self.absent(signal)]

    def measure(self, batches: Sequence[Batch]) -> list[np.ndarray]:
        processor, context = self._backend.processor, self._context
        compiler = plans.ForProcessor(processor, TROTTER_ERROR) if processor else self._own_gates
        requests = plans.Plan(batches, compiler).requests(
            context.repetitions or 0, self._mitigation
        )
        return self._backend.measure(requests, batches, context)


class OnSampler(Estimated):
    """Where there is a queue, parameter shifts go out with the values, so a step waits once."""

    def __init__(self, backend: Sampled, blueprint: Blueprint, context: Context) -> None:
        super().__init__(backend, blueprint, context)
        self.runs, self.backend = Runs(backend, blueprint, context), backend
        self._is_spsa = context.differentiator == "spsa"
        self._unchecked_noise = backend.own_noise()
        self._blueprint, self._joins = blueprint, "symmetry" not in context.mitigation

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        if Wanted.STATES in signal.wanted or not self._takes_shifts(signal):
            return super().forward(signal)
        if signal.replays is not None or not self.backend.has_queue:
            shifts = functools.cache(lambda: self._shifts(signal, with_values=False)[1])
            return super().forward(signal)[0], lambda gradient: shifts()(gradient)
        values, pull_back = self._shifts(signal, with_values=True)
        return Signal(values=values), pull_back

    def _takes_shifts(self, signal: Signal) -> bool:
        return bool(signal.wanted & _SHIFTED and len(signal.features)) and not self._is_spsa

    def _batches(self, signal: Signal, *, with_values: bool) -> tuple[list[Batch], np.ndarray]:
        """The shifts, and then the values. Also, which of the rule's rows the shifts are."""
        asked: list[Signal] = []

        def note(rows: Signal) -> np.ndarray:
            asked.append(rows)
            return np.zeros((len(rows.features), self._width))

        batch, runs = len(signal.features), self.runs
        self._rule_with(note)(signal, np.zeros((batch, self._width)))
        self._unchecked_noise = None
        centres, kin = runs.rotations.exponents(joined(signal)), runs.kin(signal)
        exponents = np.vstack([centres[:0], *(one.features for one in asked)])
        samples = np.arange(len(exponents)) % batch
        # To shift a coupling that no weight can switch on would only waste shots.
        is_needed = ~((exponents != centres[samples]) & runs.absent(signal)[samples]).any(axis=1)
        shifted = dataclasses.replace(
            self._blueprint,
            circuit=runs.rotations.circuit,
            features=tuple(runs.rotations.names),
            unused_weights=(),
        )

        def rows(features: np.ndarray, own: np.ndarray) -> Batch:
            part = Signal(features=features, states=tuple(one[own] for one in signal.states))
            return runs.batch(Experiments(shifted), part, [kin[row] for row in own])

        exponents, samples = exponents[is_needed], samples[is_needed]
        if with_values and self._joins:
            whole = np.vstack([exponents, centres]), np.r_[samples, :batch]
            return [rows(*whole)], is_needed
        # A shifted circuit has less symmetry, so the values then keep their own.
        own = [runs.values(signal)] if with_values else []
        return [rows(exponents, samples), *own], is_needed

    def _shifts(self, signal: Signal, *, with_values: bool) -> tuple[np.ndarray, PullBack]:
        batches, is_needed = self._batches(signal, with_values=with_values)
        shifted, values = np.vsplit(np.vstack(self.runs.measure(batches)), [is_needed.sum()])
        answers = np.zeros((len(is_needed), self._width))
        answers[is_needed] = shifted

        def pull_back(gradient: Signal) -> Signal:
            left = iter(answers)
            rule = self._rule_with(lambda rows: np.array([next(left) for _ in rows.features]))
            return rule(signal._replace(replays=None), gradient.values)

        return values, pull_back

    def _rule_with(self, estimator: Callable[[Signal], np.ndarray]) -> ParameterShift:
        rule = ParameterShift(self._blueprint, lambda shifted: estimator, self._unchecked_noise)
        rule.rotations = self.runs.rotations
        return rule
