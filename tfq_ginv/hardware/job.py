"""A model and its inputs, as circuits for one processor."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cirq
import numpy as np
import tensorflow as tf

from tfq_ginv import devices, display
from tfq_ginv.checks import positive_integer
from tfq_ginv.datasets.circuits import to_tensor
from tfq_ginv.devices.compilation import readout_circuit
from tfq_ginv.hardware import estimation
from tfq_ginv.hardware.recording import Trace
from tfq_ginv.hardware.shots import Shots
from tfq_ginv.measurement.experiments import KEY
from tfq_ginv.progress import mapped, pulse, task

_RESAMPLES = 200


def export(
    model: Any,
    inputs: Any,
    processor: str | cirq.Device | devices.Processor = "rainbow",
    *,
    tolerance: float = 0.0,
    progress: bool = True,
) -> "Job":
    """Compiles what `model.predict(inputs)` computes into circuits that `processor` accepts.

    Consecutive quantum layers become one circuit. Classical layers before them run now, and those
    after them run on the estimates. What cannot run is refused here, with the reason.

    Args:
        model: A Keras model of any kind, or one layer.
        inputs: A batch, a batched `tf.data.Dataset`, or a list of circuits.
        processor: "rainbow", "weber", "willow_pink", a `cirq.Device` or a `devices.Processor`.
        tolerance: The error allowed in a circuit where an evolution must be approximated. See
            `devices.compile_circuit`.
        progress: Whether to show a bar if the work is long.

    >>> job = export(tg.layers.SwapTest(), np.array([[0.6, 0.8j]], np.complex64))
    >>> job.run(cirq.Simulator(), repetitions=100).tolist()
    [[1.0]]
    """
    if not isinstance(model, tf.keras.layers.Layer):
        raise TypeError(
            f"`model` must be a Keras model or layer, not {type(model).__name__}. For a circuit, "
            "use tfq_ginv.devices.compile_circuit."
        )
    return Job(model, inputs, devices.Processor.of(processor), tolerance, progress)


@dataclasses.dataclass(frozen=True)
class Report:
    """What a job needs. Qubits, depth in moments and gates are the most in any one circuit."""

    processor: str
    circuits: int
    qubits: int
    depth: int
    two_qubit_gates: int
    shots: int

    def __str__(self) -> str:
        return (
            f"{self.circuits:,} circuits for {self.processor}, {self.shots:,} shots in all; "
            f"at most {self.qubits} qubits, depth {self.depth:,} and "
            f"{self.two_qubit_gates:,} two-qubit gates"
        )

    def _repr_html_(self) -> str:
        return display.summary("Report", self._rows())

    def _rows(self) -> dict[str, str]:
        return {
            "processor": self.processor,
            "circuits": f"{self.circuits:,}",
            "qubits, at most": f"{self.qubits:,}",
            "depth, at most": f"{self.depth:,}",
            "two-qubit gates, at most": f"{self.two_qubit_gates:,}",
            "shots": f"{self.shots:,}",
        }


class Job:
    """The result of `export`.

    Attributes:
        circuits: For each measuring layer and sample, a circuit for each measurement setting.
        processor: What they are compiled for.
    """

    def __init__(
        self,
        model: Any,
        inputs: Any,
        processor: devices.Processor,
        tolerance: float,
        progress: bool,
    ) -> None:
        self.processor, self._model = processor, model
        self._traces = mapped(
            lambda batch: Trace(model, batch), _batches(inputs), "Tracing", progress
        )
        if not self._traces:
            raise ValueError("`inputs` holds no sample.")
        self._weights = model.get_weights()
        self._requests = [request for trace in self._traces for request in trace.requests]
        # Batches whose outputs cannot be joined fail now, and not after the shots.
        self._replicas(
            (np.zeros((1, *request.shape)) for request in self._requests), 1, lambda _: None
        )
        self.circuits: list[cirq.Circuit] = []
        total = sum(request.shape[0] * len(request.experiments) for request in self._requests)
        with task("Compiling", total, progress) as advance:
            for circuit in (one for request in self._requests for one in request.circuits()):
                self.circuits.append(
                    devices.compile_circuit(circuit, processor, tolerance=tolerance)
                )
                advance(1)
        self._registers = list(dict.fromkeys(tuple(sorted(c[-1].qubits)) for c in self.circuits))
        self._calibrations = [
            readout_circuit(qubits, bit, processor, KEY)
            for qubits in self._registers
            for bit in (0, 1)
        ]
        self._shots: Shots | None = None
        self._complete = False

    def report(self, repetitions: int = 10_000, correct_readout: bool = False) -> Report:
        """The qubits, depth, gates and shots that `run` takes with these arguments."""
        count = len(self.circuits) + correct_readout * len(self._calibrations)
        return Report(
            processor=str(self.processor),
            circuits=count,
            qubits=max((len(circuit.all_qubits()) for circuit in self.circuits), default=0),
            depth=max(map(len, self.circuits), default=0),
            two_qubit_gates=max(map(devices.two_qubit_gates, self.circuits), default=0),
            shots=count * positive_integer(repetitions, "repetitions"),
        )

    def __repr__(self) -> str:
        return f"<Job of {len(self.circuits):,} circuits for {self.processor}>"

    def _repr_html_(self) -> str:
        """The report with the shots taken so far, beside the layout of the first circuit."""
        unfinished = "" if self._complete else ", in a run that did not finish"
        shots = f"{self._shots.total():,}{unfinished}" if self._shots else "none yet"
        draw = (lambda ax: self.draw(0, ax)) if self.circuits else None
        return display.summary("Job", self.report()._rows() | {"shots": shots}, draw)

    def draw(self, index: int = 0, ax: Any = None) -> Any:
        """Draws where a circuit lies on the processor, and returns the Matplotlib axes."""
        return devices.draw_layout(self.circuits[index], self.processor, ax)

    def to_json(self, path: str | os.PathLike | None = None) -> str:
        """The list of circuits for `cirq.read_json`, also written to `path` if there is one."""
        text = cirq.to_json(self.circuits)
        if path is not None:
            Path(path).write_text(text, encoding="utf-8")
        return text

    def to_qasm(self, folder: str | os.PathLike | None = None) -> list[str]:
        """Each circuit in OpenQASM 2.0, also written to `folder`/circuit_<index>.qasm."""
        texts = [circuit.to_qasm() for circuit in self.circuits]
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
            for index, text in enumerate(texts):
                Path(folder, f"circuit_{index}.qasm").write_text(text, encoding="utf-8")
        return texts

    def run(
        self,
        sampler: cirq.Sampler,
        repetitions: int = 10_000,
        *,
        return_errors: bool = False,
        correct_readout: bool = False,
        checkpoint: str | os.PathLike | None = None,
        resume: bool = True,
        batch_size: int = 1,
        progress: bool = True,
        seed: int | None = 0,
    ) -> Any:
        """What `model.predict(inputs)` gives, estimated from shots.

        Args:
            sampler: Any `cirq.Sampler`, such as an Engine processor's or `devices.virtual_sampler`.
            repetitions: The shots for each circuit.
            return_errors: See `estimate`, also for `seed`.
            correct_readout: Whether to measure each qubit's readout error too, and undo it.
            checkpoint: A folder that gets each batch as it arrives. Shots found there are used.
            resume: Whether to use the shots of the previous run, if that run failed.
            batch_size: The most circuits in one request. A request that fails loses its shots.
            progress: Whether to show a bar if the work is long.
        """
        if not isinstance(sampler, cirq.Sampler):
            raise TypeError(f"`sampler` must be a cirq.Sampler, not {type(sampler).__name__}.")
        count = self.report(repetitions, bool(correct_readout)).circuits
        batch_size = positive_integer(batch_size, "batch_size")
        self._check_weights()
        shots = self._shots
        if shots is None or self._complete or not resume:
            shots = Shots([*self.circuits, *self._calibrations])
        if checkpoint is not None:
            shots.keep_in(Path(checkpoint))
        self._shots, self._complete = shots, False
        wanted = [int(repetitions)] * count
        shots.take(sampler, wanted, self.processor.limits.repetitions, batch_size, progress)
        self._complete = True
        return self.estimate(
            return_errors=return_errors,
            correct_readout=correct_readout,
            seed=seed,
            progress=progress,
        )

    def estimate(
        self,
        *,
        return_errors: bool = False,
        correct_readout: bool = False,
        seed: int | None = 0,
        progress: bool = True,
    ) -> Any:
        """The outputs from the shots of the last run, without taking any more.

        Args:
            return_errors: Whether to return (outputs, standard errors). The errors are the spread
                of the whole model's outputs over 200 resamplings of the shots.
            correct_readout: Whether to undo readout errors. The run must have measured them.
            seed: That of the resampling.
            progress: Whether to show a bar if the work is long.
        """
        if self._shots is None or not self._complete:
            raise ValueError("The job has no complete run: call job.run first.")
        if correct_readout and self.circuits and not self._shots.count(len(self.circuits)):
            raise ValueError(
                "The run did not measure readout errors: pass it correct_readout=True."
            )
        self._check_weights()
        resamples = _RESAMPLES if return_errors else 0
        means = self._means(self._shots, correct_readout, resamples, np.random.default_rng(seed))
        with task("Estimating", len(self._traces) * (resamples + 1), progress) as advance:
            replicas = self._replicas(means, resamples + 1, advance)
        outputs = tf.nest.map_structure(lambda one: one[0], replicas)
        if not return_errors:
            return outputs
        return outputs, tf.nest.map_structure(lambda one: one[1:].std(axis=0, ddof=1), replicas)

    def _means(
        self, shots: Shots, correct_readout: bool, resamples: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """For each request in turn, [replica, sample, readout]."""
        inverses = {}
        for k, register in enumerate(self._registers if correct_readout else ()):
            zeros, ones = (shots.bits(len(self.circuits) + 2 * k + bit) for bit in (0, 1))
            inverses[register] = estimation.inverse_confusion(zeros, ones, resamples, rng)
        circuits = enumerate(self.circuits)
        for request in self._requests:
            means = np.zeros((resamples + 1, *request.shape)) + request.experiments.offset
            for sample in range(request.shape[0]):
                for experiment, (index, circuit) in zip(
                    request.experiments, circuits, strict=False
                ):
                    qubits = circuit[-1].operations[0].qubits
                    register = tuple(sorted(qubits))
                    inverse = inverses.get(register)
                    if inverse is not None:
                        inverse = inverse[:, [register.index(qubit) for qubit in qubits]]
                    means[:, sample, experiment.columns] += estimation.mean_scores(
                        experiment.scores, shots.bits(index), inverse, resamples, rng
                    )
                    pulse()
            yield means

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
            batches.append(tf.nest.map_structure(lambda *parts: np.stack(parts), *outputs))
        return tf.nest.map_structure(lambda *parts: np.hstack(parts), *batches)

    def _check_weights(self) -> None:
        if not all(map(np.array_equal, self._model.get_weights(), self._weights)):
            raise ValueError(
                "The model's weights have changed since it was exported, so its circuits no longer "
                "match its classical layers. Export it again, or restore the weights."
            )


def _batches(inputs: Any) -> list[Any]:
    if not isinstance(inputs, tf.data.Dataset):
        return [_tensors(inputs)]
    if inputs.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The dataset is infinite: export dataset.take(count).")
    return [tf.keras.utils.unpack_x_y_sample_weight(batch)[0] for batch in inputs]


def _tensors(inputs: Any) -> Any:
    if isinstance(inputs, Mapping):
        return {key: _tensors(value) for key, value in inputs.items()}
    if isinstance(inputs, list | tuple) and inputs:
        if all(isinstance(one, cirq.AbstractCircuit) for one in inputs):
            return to_tensor(inputs)
        if any(isinstance(one, Mapping) or len(getattr(one, "shape", ())) for one in inputs):
            return [*map(_tensors, inputs)]
    return tf.convert_to_tensor(inputs)
