"""A model and its inputs, as circuits for one processor."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cirq
import numpy as np

from tfq_ginv import devices
from tfq_ginv.checks import positive_integer
from tfq_ginv.hardware import models
from tfq_ginv.hardware.recording import Trace
from tfq_ginv.hardware.reports import Report
from tfq_ginv.measurement.estimates import Estimates
from tfq_ginv.measurement.mitigation import Mitigation, MitigationLike
from tfq_ginv.measurement.plans import CALIBRATION, Compiled, ForProcessor, Plan, Record
from tfq_ginv.progress import mapped, task

_RESAMPLES = 200


class Exported:
    """The half of a `Job` that needs no sampler: its circuits, and outputs from their bits.

    Attributes:
        model: The model or layer.
        processor: What the circuits are compiled for.
    """

    def __init__(self, model: Any, batches: list[Any], tolerance: float, progress: bool) -> None:
        self.model, self._batches, self._tolerance = model, batches, tolerance
        self._traces = mapped(lambda batch: Trace(model, batch), batches, "Tracing", progress)
        if not self._traces:
            raise ValueError("`inputs` holds no sample.")
        self._weights = model.get_weights()
        self._asked = [request for trace in self._traces for request in trace.requests]
        # Batches whose outputs cannot be joined fail now, and not after the shots.
        self._replicas((np.zeros((1, *one.shape)) for one in self._asked), 1, lambda _: None)

    def _compile(self, processor: devices.Processor, compiled: Compiled, progress: bool) -> None:
        plan = Plan(self._asked, ForProcessor(processor, self._tolerance))
        plan.compiled |= compiled
        with task("Compiling", None, progress):
            plan.sweeps()
        self.processor, self._plan = processor, plan
        self._circuits: list[cirq.Circuit] | None = None

    @property
    def sweeps(self) -> list[devices.Sweep]:
        """`circuits` as they are sent: a sweep for each shape."""
        return self._plan.sweeps()

    @property
    def circuits(self) -> list[cirq.Circuit]:
        """For each measuring layer and sample, a circuit for each measurement setting."""
        if self._circuits is None:
            self._circuits = self.circuits_for(None)
        return self._circuits

    def circuits_for(self, mitigation: MitigationLike) -> list[cirq.Circuit]:
        """All that a run with this mitigation takes, for a service that has no Cirq sampler."""
        points = self._points(Mitigation.of(mitigation))
        resolved = {sweep: [*sweep.circuits()] for sweep in {sweep for sweep, _ in points}}
        return [resolved[sweep][point] for sweep, point in points]

    def _points(self, mitigation: Mitigation) -> list[tuple[devices.Sweep, int]]:
        """In the order of their slots, and then the calibrations in that of their first use."""
        requests = self._plan.requests(1, mitigation._replace(readout=False))
        points = {one.sweep.labels[k].slot: (one.sweep, k) for one in requests for k in one.points}
        ordered = [points[slot] for slot in sorted(points) if slot.circuit != CALIBRATION]
        registers = dict.fromkeys(tuple(sorted(sweep.measured)) for sweep, _ in ordered)
        for register in registers if mitigation.readout else ():
            ordered += [
                (one, k) for one in self._plan.calibration(register) for k in range(len(one))
            ]
        return ordered

    def report(
        self,
        repetitions: int = 10_000,
        correct_readout: bool = False,
        *,
        mitigation: MitigationLike = None,
    ) -> Report:
        """The circuits, sweeps and shots that a whole run takes with these arguments."""
        repetitions = positive_integer(repetitions, "repetitions")
        with task("Compiling", None):
            requests = self._plan.requests(repetitions, chosen(mitigation, correct_readout))
        return Report.of(requests, self.processor)

    def draw(self, index: int = 0, ax: Any = None) -> Any:
        """Draws where a circuit lies on the processor, and returns the Matplotlib axes."""
        sweep, _ = self._points(Mitigation())[index]
        return devices.draw_layout(sweep.circuit, self.processor, ax)

    def to_json(
        self, path: str | os.PathLike | None = None, *, mitigation: MitigationLike = None
    ) -> str:
        """The list of circuits for `cirq.read_json`, also written to `path` if there is one."""
        text = cirq.to_json(self.circuits_for(mitigation))
        if path is not None:
            Path(path).write_text(text, encoding="utf-8")
        return text

    def to_qasm(
        self, folder: str | os.PathLike | None = None, *, mitigation: MitigationLike = None
    ) -> list[str]:
        """Each circuit in OpenQASM 2.0, also written to `folder`/circuit_<index>.qasm."""
        texts = [circuit.to_qasm() for circuit in self.circuits_for(mitigation)]
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
            for index, text in enumerate(texts):
                Path(folder, f"circuit_{index}.qasm").write_text(text, encoding="utf-8")
        return texts

    def _outputs(
        self,
        records: list[Record],
        mitigation: Mitigation,
        return_errors: bool,
        seed: int | None,
        progress: bool,
    ) -> Any:
        self._check_weights()
        resamples = _RESAMPLES if return_errors else 0
        estimates = Estimates(records, mitigation, resamples, np.random.default_rng(seed))
        means = estimates.of(self._asked)
        with task("Estimating", len(self._traces) * (resamples + 1), progress) as advance:
            replicas = self._replicas(means, resamples + 1, advance)
        outputs = models.map_structure(lambda one: one[0], replicas)
        if not return_errors:
            return outputs
        return outputs, models.map_structure(lambda one: one[1:].std(axis=0, ddof=1), replicas)

    def _replicas(
        self, means: Iterator[np.ndarray], count: int, advance: Callable[[int], object]
    ) -> Any:
        """The model's outputs, each with a first axis of `count` replicas."""
        batches = []
        for trace in self._traces:
            own = [next(means) for _ in trace.requests]
            outputs = []
            for replica in range(count):
                outputs.append(trace.outputs([one[replica] for one in own]))
                advance(1)
            batches.append(models.map_structure(lambda *parts: np.stack(parts), *outputs))
        return models.map_structure(lambda *parts: np.hstack(parts), *batches)

    def _check_weights(self) -> None:
        if not all(map(np.array_equal, self.model.get_weights(), self._weights)):
            raise ValueError(
                "The model's weights have changed since it was exported, so its circuits no longer "
                "match its classical layers. Export it again, or restore the weights."
            )


def chosen(mitigation: MitigationLike, correct_readout: bool) -> Mitigation:
    found = Mitigation.of(mitigation)
    return found._replace(readout=found.readout or bool(correct_readout))
