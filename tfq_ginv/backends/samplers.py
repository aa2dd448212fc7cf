"""Runs experiments on a `cirq.Sampler`: a simulator, the Quantum Virtual Machine or hardware."""

import functools
from typing import Any

import cirq
import numpy as np

from tfq_ginv import devices
from tfq_ginv.backends.circuit_runs import CircuitEstimator, Sweep
from tfq_ginv.backends.rotations import NO_VALUES, Rotations
from tfq_ginv.backends.synthesis import TROTTER_ERROR
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.experiments import KEY


class SamplerEstimator(CircuitEstimator):
    """Sends a whole batch, or all of a gradient's shifts, as sweeps in one `run_batch`.

    For the sampler of a Google processor, each point is compiled for the device instead.
    """

    def __init__(self, blueprint: Blueprint, sampler: cirq.Sampler, repetitions: int) -> None:
        super().__init__(blueprint)
        self._sampler, self._repetitions = sampler, repetitions
        self._takes_any_gate = isinstance(sampler, cirq.SimulatorBase)

    def _compile_preparation(self, circuit: cirq.Circuit) -> cirq.Circuit:
        rotations = self._runnable(Rotations(circuit), NO_VALUES)
        values = zip(rotations.names, rotations.exponents(NO_VALUES)[0].tolist(), strict=True)
        return cirq.resolve_parameters(rotations.circuit, dict(values))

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
        body = self._runnable(self._bodies[sweep.experiment], sweep.values)
        measured = self._experiments[sweep.experiment].setting.measured
        measurement = cirq.Moment(cirq.measure(*measured, key=KEY))
        circuit = sweep.preparation + body.circuit + measurement
        rows = body.exponents(sweep.values).tolist()
        points = cirq.ListSweep(dict(zip(body.names, row, strict=True)) for row in rows)
        if self._processor is None:
            return [(circuit, points)]
        bound = (cirq.resolve_parameters(circuit, point) for point in points)
        return [
            (devices.compile_circuit(one, self._processor, tolerance=TROTTER_ERROR), cirq.UnitSweep)
            for one in bound
        ]

    def _runnable(self, rotations: Rotations, values: np.ndarray) -> Rotations:
        exact = self._takes_any_gate or self._processor is not None
        return rotations if exact else rotations.without_blocks(values)

    @functools.cached_property
    def _processor(self) -> devices.Processor | None:
        remote: Any = getattr(self._sampler, "processor", None)
        if not hasattr(remote, "get_device"):
            return None
        device = remote.get_device()
        # A virtual processor's noise model knows only some gates, and its name gives those.
        for name in {remote.processor_id} & {"rainbow", "weber", "willow_pink"}:
            if type(remote).__name__ == "SimulatedLocalProcessor":
                known = devices.Processor(name)
                if known.device.metadata.qubit_set == device.metadata.qubit_set:  # type: ignore[union-attr]
                    return known
        return devices.Processor(device)
