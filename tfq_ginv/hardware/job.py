"""A job: exporting it, running it on a sampler or through a queue, and loading it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cirq

from tfq_ginv import devices, display
from tfq_ginv.checks import optional_positive_integer, positive_integer
from tfq_ginv.devices.processor import ProcessorLike
from tfq_ginv.hardware import files, journal, models
from tfq_ginv.hardware.exported import chosen
from tfq_ginv.hardware.ledger import Order
from tfq_ginv.hardware.queues import EngineQueue, Queue, origin_of
from tfq_ginv.hardware.recording import Trace
from tfq_ginv.hardware.stored import Stored
from tfq_ginv.measurement.estimates import check_draws
from tfq_ginv.measurement.mitigation import Mitigation, MitigationLike
from tfq_ginv.measurement.plans import Request
from tfq_ginv.progress import task


def export(
    model: Any,
    inputs: Any = None,
    processor: ProcessorLike = "rainbow",
    *,
    gateset: str | cirq.CompilationTargetGateset | None = None,
    echoes: bool = False,
    tolerance: float = 0.0,
    progress: bool = True,
) -> "Job":
    """Compiles what `model.predict(inputs)` computes into circuits that `processor` accepts.

    Consecutive quantum layers become one circuit. Classical layers before them run now, and those
    after them run on the estimates. What cannot run is refused here, with the reason.

    Args:
        model: A Keras model of any kind, or one layer.
        inputs: A batch, a batched `tf.data.Dataset`, or a list of circuits. None for a layer
            that takes no data.
        processor: "rainbow", "weber", "willow_pink", an Engine processor or its sampler, a
            `cirq.Device`, a `devices.Processor`, or None for no device.
        gateset: See `devices.Processor`, also for `echoes`.
        tolerance: The error allowed in a circuit where an evolution must be approximated. See
            `devices.compile_circuit`.
        progress: Whether to show a bar if the work is long.

    >>> job = export(tg.layers.SwapTest(), np.array([[0.6, 0.8j]], np.complex64))
    >>> job.run(cirq.Simulator(), repetitions=100).tolist()
    [[1.0]]
    """
    models.check(model)
    if not isinstance(processor, devices.Processor):
        processor = devices.Processor(processor, gateset=gateset, echoes=echoes)
    elif gateset is not None or echoes:
        raise ValueError("Give `gateset` and `echoes` to the Processor that you pass.")
    job = Job(model, models.batches(inputs), tolerance, progress)
    job._compile(processor, {}, progress)
    return job


def load(
    path: str | os.PathLike,
    *,
    model: Any = None,
    custom_objects: Mapping[str, Any] | None = None,
    processor: ProcessorLike = None,
    progress: bool = True,
) -> "Job":
    """The job that `Job.save` wrote. It goes on writing to that file. No code in the file runs.

    Args:
        model: Takes the place of a model that holds code, as a `Lambda` does. It gets the saved
            weights.
        custom_objects: Classes of your own, as in Keras's `load_model`.
        processor: Today's. If it lacks a qubit or coupler of the saved circuits, the missing shots
            are compiled for it.
    """
    path = Path(path).absolute()
    entries = journal.read(path)
    if "model/inputs" not in entries:
        raise ValueError(f"{path} holds only shots: pass its folder to job.run as `checkpoint`.")
    if model is None:
        model = _saved_model(entries["model/model"], custom_objects)
    models.check(model)
    batches = models.restored_inputs(entries["model/inputs"])
    Trace(model, batches[0])  # This builds it.
    model.set_weights(models.restored_weights(entries["model/weights"]))
    job = Job(model, batches, entries[files.IDENTITY].fields["tolerance"], progress)
    if not files.is_same(job._identity, entries[files.IDENTITY]):
        raise ValueError(f"{path} holds the shots of other circuits than this model's.")
    stored, compiled = files.last_compiled(entries)
    present = None if processor is None else devices.Processor.of(processor)
    if present is None or files.still_runs(stored, compiled, present):
        job._compile(stored, compiled, progress)
    else:
        job._compile(present, {}, progress)
    job._ledger.entries, job._ledger.files, job.path = entries, [path], path
    return job


def _saved_model(entry: journal.Entry, custom_objects: Mapping[str, Any] | None) -> Any:
    if not entry.fields and not entry.arrays:
        raise ValueError("The job was saved without its model: pass `model`.")
    try:
        return models.restored_model(entry, custom_objects)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "The job's model cannot be built from the file alone. Pass the classes that it needs "
            f"as `custom_objects`, or the model itself as `model`. {error}"
        ) from error


class Job(Stored):
    """The result of `export`: circuits for a processor, and the shots taken so far."""

    def run(
        self,
        sampler: cirq.Sampler,
        repetitions: int = 10_000,
        *,
        mitigation: MitigationLike = None,
        return_errors: bool = False,
        correct_readout: bool = False,
        checkpoint: str | os.PathLike | None = None,
        resume: bool = True,
        origin: str | None = None,
        batch_size: int | None = None,
        progress: bool = True,
        seed: int | None = 0,
    ) -> Any:
        """What `model.predict(inputs)` gives, estimated from shots.

        Shots that this sampler has already given count, unless the job has no file and its last
        run was complete. If a request fails, the error is raised and all other shots are kept.

        Args:
            sampler: Any `cirq.Sampler`, such as an Engine processor's or `devices.virtual_sampler`.
            repetitions: The shots for each circuit.
            mitigation: Any of "readout", "symmetry" and "extrapolation".
            return_errors: See `estimate`, also for `seed`.
            correct_readout: Short for the mitigation "readout".
            checkpoint: A folder that keeps the shots, without the model. Those in it always count.
            resume: False starts a new run. The earlier shots stay in `shots`.
            origin: A name for the sampler, if its class, noise model and processor do not identify
                it.
            batch_size: The most requests that wait at once: by default 1, or the Engine's.
            progress: Whether to show a bar if the work is long.
        """
        methods, origin = chosen(mitigation, correct_readout), _origin(sampler, origin)
        batch_size = optional_positive_integer(batch_size, "batch_size")
        with self._checkpoint(checkpoint) as stored:
            order = self._order(origin, repetitions, methods, resume, stored, progress)
            queue = Queue.of(sampler, self._ledger, origin)
            queue.take(order, self._missing(order, queue), batch_size, progress)
            self._ledger.finish(order)
        return self._outputs(self._ledger.records(order), methods, return_errors, seed, progress)

    def submit(
        self,
        sampler: cirq.Sampler,
        repetitions: int | None = None,
        *,
        mitigation: MitigationLike = None,
        resume: bool = True,
        origin: str | None = None,
        progress: bool = True,
    ) -> int:
        """Puts what is missing into an Engine's queue, and gives the number of new Engine jobs.

        It does not wait for shots. After `save`, the process may exit or be killed at any time.

        Args:
            sampler: An Engine processor's. The other arguments are those of `run`.
            repetitions: By default those of the last call for this sampler, with its mitigation
                unless another is given; at first 10,000.
        """
        origin = _origin(sampler, origin)
        queue = self._engine(sampler, origin)
        earlier = [order for order in self._ledger.orders(origin) if order.repetitions]
        if repetitions is None and earlier:
            repetitions = earlier[-1].repetitions
            mitigation = earlier[-1].mitigation if mitigation is None else mitigation
        repetitions = 10_000 if repetitions is None else repetitions
        order = self._order(origin, repetitions, Mitigation.of(mitigation), resume, [], progress)
        queue.submit(order, requests := self._missing(order, queue), progress)
        return len(requests)

    def collect(
        self,
        sampler: cirq.Sampler,
        *,
        wait: bool = True,
        return_errors: bool = False,
        origin: str | None = None,
        progress: bool = True,
        seed: int | None = 0,
    ) -> Any:
        """Fetches the shots of `submit`, and gives the mitigated outputs. It sends nothing.

        Args:
            wait: False fetches only the jobs that have ended, and gives None if others have not.

        Raises:
            RuntimeError: A job failed, or was never sent. All other shots are kept, and `submit`
                sends what is missing.
        """
        origin = _origin(sampler, origin)
        queue = self._engine(sampler, origin)
        orders = [order for order in self._ledger.orders(origin) if order.repetitions]
        if not orders:
            raise ValueError(f"Nothing was submitted to {origin}: call job.submit first.")
        order, waiting = orders[-1], 0 if wait else queue.leave_waiting()
        queue.take(order, [], None, progress)
        if waiting and not queue.failures:
            return None
        if missing := self._missing(order, queue):
            shots = sum(len(one.points) * one.repetitions for one in missing)
            reason = " ".join(queue.failures) or "Their jobs failed, or never reached the Engine."
            raise RuntimeError(
                f"{shots:,} shots are missing. {reason} All others are kept, and "
                "job.submit(sampler) sends only what is not on its way."
            )
        self._ledger.finish(order)
        methods = Mitigation.of(order.mitigation)
        return self._outputs(self._ledger.records(order), methods, return_errors, seed, progress)

    def estimate(
        self,
        *,
        mitigation: MitigationLike = None,
        return_errors: bool = False,
        correct_readout: bool = False,
        origin: cirq.Sampler | str | None = None,
        seed: int | None = 0,
        progress: bool = True,
    ) -> Any:
        """The outputs from the shots of the last run, without taking any more.

        Args:
            mitigation: Any that the run measured for. By default none, whatever the run had.
            return_errors: Whether to return (outputs, standard errors). The errors are the spread
                of the whole model's outputs over 200 resamplings of the shots.
            correct_readout: Short for the mitigation "readout".
            origin: The sampler or name whose last run to use. By default, the one last used.
            seed: That of the resampling.
            progress: Whether to show a bar if the work is long.
        """
        methods, orders = chosen(mitigation, correct_readout), self._orders(origin)
        if not orders or not self._is_complete(orders[-1]):
            raise ValueError("The job has no complete run: call job.run or job.collect first.")
        return self._outputs(
            self._ledger.records(orders[-1]), methods, return_errors, seed, progress
        )

    def _is_complete(self, order: Order) -> bool:
        if not order.repetitions or self._ledger.is_done(order):
            return True
        return not self._plan.requests(
            order.repetitions, Mitigation.of(order.mitigation), self._ledger.counts(order)
        )

    def _engine(self, sampler: cirq.Sampler, origin: str) -> EngineQueue:
        self._synchronize()
        queue = Queue.of(sampler, self._ledger, origin)
        if not isinstance(queue, EngineQueue):
            raise TypeError(
                f"{type(sampler).__name__} has no queue to leave jobs in. Pass an Engine "
                "processor's get_sampler(), or call job.run."
            )
        return queue

    def _order(
        self,
        origin: str,
        repetitions: int,
        methods: Mitigation,
        resume: bool,
        stored: Sequence[Order],
        progress: bool,
    ) -> Order:
        """Compiles, which may refuse, and then writes down what is wanted."""
        repetitions = positive_integer(repetitions, "repetitions")
        for batch in self._asked:
            check_draws(batch.experiments.blueprint.draws, repetitions, methods.names)
        self._check_weights()
        with task("Compiling", None, progress):
            self._plan.requests(repetitions, methods)
        self._synchronize()
        orders = self._ledger.orders(origin)
        kept = [order for order in stored if order.origin == origin]
        if orders and resume and (self.path or not self._ledger.is_done(orders[-1])):
            kept = kept or orders
        run = kept[-1].run if kept else max((order.run + 1 for order in orders), default=0)
        return self._ledger.order(origin, run, repetitions, methods.names)

    def _missing(self, order: Order, queue: Queue) -> list[Request]:
        have = self._ledger.counts(order, queue.live)
        return self._plan.requests(order.repetitions, Mitigation.of(order.mitigation), have)

    def __repr__(self) -> str:
        return f"<Job of {self._plan.size:,} circuits for {self.processor}>"

    def _repr_html_(self) -> str:
        """The report with the shots of the last run, beside the layout of the first circuit."""
        rows = {"shots": "none yet"}
        for order in self._ledger.orders()[-1:]:
            unfinished = "" if self._is_complete(order) else ", in a run that did not finish"
            count = sum(count for *_, count in self._ledger.counts(order))
            rows = {"shots": f"{count:,}{unfinished}", "from": order.origin}
        draw = (lambda ax: self.draw(0, ax)) if self._plan.size and self.processor.qubits else None
        return display.summary("Job", self.report().rows() | rows, draw)


def _origin(sampler: cirq.Sampler, name: str | None) -> str:
    if not isinstance(sampler, cirq.Sampler):
        raise TypeError(f"`sampler` must be a cirq.Sampler, not {type(sampler).__name__}.")
    return origin_of(name or sampler)
