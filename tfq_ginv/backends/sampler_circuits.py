"""Trials as sweeps for a sampler that is no processor: the user's gates in the user's moments."""

import collections
import functools
from collections.abc import Iterator, Sequence

import cirq
import numpy as np

from tfq_ginv.backends.trotter_steps import runnable
from tfq_ginv.compilation.channels import holds_channels, noisy_operations
from tfq_ginv.compilation.operations import as_controlled, corrected, is_channel
from tfq_ginv.compilation.rotations import NO_VALUES, Rotations, Target
from tfq_ginv.devices import Sweep
from tfq_ginv.devices.simulator import Simulator
from tfq_ginv.measurement.experiments import KEY
from tfq_ginv.measurement.plans import Compiler, Folded
from tfq_ginv.measurement.trials import Point, Trial
from tfq_ginv.observables.base import register

_CACHED_CIRCUITS = 4096
_EXACT = "read exactly: "


class ForSampler(Compiler):
    """The moments stay, since the sampler may add noise after each.

    Args:
        noise: A layer's `noise=`, to insert after the folding. As in `noise_insertion.with_noise`,
            data and Pauli sums get none.
    """

    def __init__(self, sampler: cirq.Sampler, noise: cirq.NOISE_MODEL_LIKE = None) -> None:
        self._noise, self._has_own_noise = noise, noise_of(sampler) is not None
        if isinstance(sampler, cirq.SimulatorBase | Simulator):
            self._target = Target(keeps=lambda operation: True)
        else:
            decomposes = isinstance(sampler, cirq.SimulatesSamples)
            self._target = Target(keeps=_is_cirqs_gate, evolutions=False, composites=decomposes)
        self._remembered = functools.lru_cache(_CACHED_CIRCUITS)(Rotations)

    def compile(self, trials: list[Trial]) -> Folded:
        return lambda folds, flips: [
            sweep for trial in trials for sweep in self._sweeps(trial, folds)
        ]

    def calibration(self, qubits: tuple[cirq.Qid, ...], labels: tuple[Point, Point]) -> list[Sweep]:
        is_noisy = not str(qubits[0]).startswith(_EXACT)
        errors = self._noisy(cirq.Circuit(), qubits, qubits) if is_noisy else cirq.Circuit()
        # Without a moment of its own for the 0s, only the 1s would get a simulator's gate noise.
        return [
            Sweep(
                cirq.Circuit(gate.on_each(qubits)) + errors + _measure(qubits), (), NO_VALUES, (k,)
            )
            for gate, k in zip((cirq.I, cirq.X), labels, strict=True)
        ]

    def _sweeps(self, trial: Trial, folds: int) -> Iterator[Sweep]:
        experiments, values = trial.batch.experiments, trial.batch.values
        experiment = trial.experiment
        qubits = experiments.blueprint.qubits
        start, finish = _folded(trial.start, folds), _folded(trial.finish, folds)
        is_noisy = not experiment.is_of_pauli_sums
        if is_noisy:
            copies = register(experiment.copies * len(qubits), 0)
            start = self._noisy(start, copies)
            finish = self._noisy(
                finish, sorted(finish.all_qubits() | {*copies, *trial.measured}), trial.measured
            )
        body = experiments.on_copies(self._noisy(_folded(trial.body, folds), qubits), experiment)
        rest = self._rotations(body + finish, trial.batch.names)
        alike = collections.defaultdict(list)
        for place, preparation in enumerate(trial.preparations):
            alike[id(preparation)].append(place)
        for places in alike.values():
            data, own = trial.preparations[places[0]], values[[trial.rows[k] for k in places]]
            # The channels of a datum make it what it is, so they are not repeated.
            data = start + (data if holds_channels(data) else _folded(data, folds))
            first = runnable(self._rotations(data, ()), NO_VALUES)
            second = runnable(rest, own)
            prepared = cirq.resolve_parameters(first.circuit, first.points(NO_VALUES)[0])
            circuit = prepared + second.circuit + _measure(trial.measured)
            if self._has_own_noise:
                circuit = circuit.transform_qubits(_own_names(qubits))
            elif self._noise is not None and not is_noisy:
                # These qubits are read without error, so they need a calibration of their own.
                circuit = circuit.transform_qubits(lambda qubit: cirq.q(f"{_EXACT}{qubit}"))
            points = second.points(own)
            table = np.array([[*point.values()] for point in points])
            yield Sweep(circuit, tuple(points[0]), table, tuple(trial.labels[k] for k in places))

    def _rotations(self, circuit: cirq.Circuit, names: tuple[str, ...]) -> Rotations:
        frozen = circuit.freeze()
        try:
            hash(frozen)
        except TypeError:  # Some gates have none, such as a Kraus channel.
            return Rotations(frozen, names, self._target)
        return self._remembered(frozen, names, self._target)

    def _noisy(
        self,
        circuit: cirq.Circuit,
        qubits: Sequence[cirq.Qid],
        measured: Sequence[cirq.Qid] = (),
    ) -> cirq.Circuit:
        if self._noise is None:
            return circuit
        return cirq.Circuit(noisy_operations(circuit, self._noise, qubits, measured))


def noise_of(sampler: cirq.Sampler) -> cirq.NoiseModel | None:
    """A simulator's own noise model."""
    noise = getattr(sampler, "noise", None)
    return noise if isinstance(noise, cirq.NoiseModel) and noise is not cirq.NO_NOISE else None


def _own_names(qubits: tuple[cirq.Qid, ...]) -> dict[cirq.Qid, cirq.Qid]:
    """Gives the first copy its own qubits back, as noise may differ from qubit to qubit."""
    line: list[cirq.Qid] = [*cirq.LineQubit.range(len(qubits))]
    taken, freed = sorted(set(qubits).difference(line)), sorted(set(line).difference(qubits))
    return dict(zip([*line, *taken], [*qubits, *freed], strict=True))


def _measure(qubits: Sequence[cirq.Qid]) -> cirq.Moment:
    return cirq.Moment(cirq.measure(*qubits, key=KEY))


def _folded(circuit: cirq.AbstractCircuit, folds: int) -> cirq.Circuit:
    """With the even or odd moments M as M M^-1 M. A channel is noise, so it comes thrice."""
    if not folds:
        return circuit.unfreeze(copy=False)
    moments = []
    for place, moment in enumerate(corrected(circuit)):
        moments.append(moment)
        if folds >> place % 2 & 1:
            inverse = (one if is_channel(one) else cirq.inverse(one) for one in moment)
            moments += [cirq.Moment(inverse), moment]
    return cirq.Circuit.from_moments(*moments)


def _is_cirqs_gate(operation: cirq.Operation) -> bool:
    if (controlled := as_controlled(operation.untagged)) is not None:
        operation = controlled.sub_operation
    is_cirqs = isinstance(operation.gate, cirq.PhasedFSimGate)  # With symbols it is a subclass.
    is_cirqs |= type(operation.gate).__module__.startswith("cirq")
    return is_cirqs and len(operation.qubits) > 0
