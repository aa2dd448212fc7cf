"""Runs experiments on a `cirq.Sampler`: a simulator, the Quantum Virtual Machine or hardware."""

from typing import Any

import cirq
import numpy as np

from tfq_ginv import devices
from tfq_ginv.backends.circuit_runs import CircuitEstimator, Sweep
from tfq_ginv.backends.trotter_steps import TROTTER_ERROR, runnable
from tfq_ginv.compilation.operations import as_controlled
from tfq_ginv.compilation.rotations import NO_VALUES, Rotations, Target
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.experiments import KEY


class SamplerEstimator(CircuitEstimator):
    """Sends a whole batch, or all of a gradient's shifts, as sweeps in one `run_batch`.

    The sampler gets the user's gates in the user's moments, since it may add noise to either. For
    the sampler of a Google processor, each point is compiled for the device instead.
    """

    def __init__(self, blueprint: Blueprint, sampler: cirq.Sampler, repetitions: int) -> None:
        self._sampler, self._repetitions = sampler, repetitions
        self._processor = _processor_of(sampler)
        if isinstance(sampler, cirq.SimulatorBase) or self._processor is not None:
            self._target = Target(keeps=lambda operation: True)
        else:
            decomposes = isinstance(sampler, cirq.SimulatesSamples)
            self._target = Target(keeps=_is_cirqs_gate, evolutions=False, composites=decomposes)
        self._names = {} if noise_of(sampler) is None else _own_names(blueprint.qubits)
        super().__init__(blueprint, self._target)

    def _compile_preparation(self, circuit: cirq.Circuit) -> cirq.Circuit:
        rotations = runnable(Rotations(circuit, (), self._target), NO_VALUES)
        return cirq.resolve_parameters(rotations.circuit, rotations.points(NO_VALUES)[0])

    def _run(self, sweeps: list[Sweep]) -> list[np.ndarray]:
        jobs = [job for sweep in sweeps for job in self._jobs(sweep)]
        circuits, points = map(list, zip(*jobs, strict=True))
        batches = self._sampler.run_batch(circuits, points, self._repetitions)
        results = (result.measurements[KEY] for batch in batches for result in batch)
        means = []
        for sweep in sweeps:
            scores = self._experiments[sweep.experiment].scores
            means.append(np.array([scores(next(results)).mean(axis=0) for _ in sweep.values]))
        return means

    def _jobs(self, sweep: Sweep) -> list[tuple[cirq.Circuit, cirq.Sweep]]:
        body = runnable(self._bodies[sweep.experiment], sweep.values)
        measured = self._experiments[sweep.experiment].setting.measured
        measurement = cirq.Moment(cirq.measure(*measured, key=KEY))
        circuit = sweep.preparation + body.circuit + measurement
        if self._names:
            circuit = circuit.transform_qubits(lambda qubit: self._names.get(qubit, qubit))
        points = cirq.ListSweep(body.points(sweep.values))
        if self._processor is None:
            return [(circuit, points)]
        bound = (cirq.resolve_parameters(circuit, point) for point in points)
        return [
            (devices.compile_circuit(one, self._processor, tolerance=TROTTER_ERROR), cirq.UnitSweep)
            for one in bound
        ]


def noise_of(sampler: cirq.Sampler) -> cirq.NoiseModel | None:
    """A simulator's own noise model."""
    noise = getattr(sampler, "noise", None)
    return noise if isinstance(noise, cirq.NoiseModel) and noise is not cirq.NO_NOISE else None


def _own_names(qubits: tuple[cirq.Qid, ...]) -> dict[cirq.Qid, cirq.Qid]:
    """Gives the first copy its own qubits back, as noise may differ from qubit to qubit."""
    line: list[cirq.Qid] = [*cirq.LineQubit.range(len(qubits))]
    taken, freed = sorted(set(qubits).difference(line)), sorted(set(line).difference(qubits))
    return dict(zip([*line, *taken], [*qubits, *freed], strict=True))


def _is_cirqs_gate(operation: cirq.Operation) -> bool:
    if (controlled := as_controlled(operation.untagged)) is not None:
        operation = controlled.sub_operation
    is_cirqs = isinstance(operation.gate, cirq.PhasedFSimGate)  # With symbols it is a subclass.
    is_cirqs |= type(operation.gate).__module__.startswith("cirq")
    return is_cirqs and len(operation.qubits) > 0


def _processor_of(sampler: cirq.Sampler) -> devices.Processor | None:
    remote: Any = getattr(sampler, "processor", None)
    if not hasattr(remote, "get_device"):
        return None
    device = remote.get_device()
    # A virtual processor's noise model knows only some gates, and its name gives those.
    is_virtual = type(remote).__name__ == "SimulatedLocalProcessor"
    if is_virtual and remote.processor_id in ("rainbow", "weber", "willow_pink"):
        known = devices.Processor(remote.processor_id)
        if set(known.qubits) == device.metadata.qubit_set:
            return known
    return devices.Processor(device)
