"""Sends requests to a sampler, and keeps each answer the moment that it arrives.

cirq-google is imported late, because it is slow to load and may print warnings.
"""

import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any

import cirq
import duet

from tfq_ginv.backends.sampler_circuits import noise_of
from tfq_ginv.devices import Sweep
from tfq_ginv.hardware.ledger import Ledger, Order
from tfq_ginv.measurement.plans import Request, read_bits
from tfq_ginv.progress import task

_FAILED = ("FAILURE", "CANCELLED")
_ARRIVAL_SECONDS = 120
_CONCURRENT_JOBS = 10  # As in cirq-google 1.5, whose sampler does not show its own number.


def origin_of(sampler: cirq.Sampler | str) -> str:
    """What tells one source of shots from another, alike in every process."""
    import cirq_google

    if isinstance(sampler, str):
        return sampler
    if not isinstance(sampler, cirq.Sampler):
        raise TypeError(f"`sampler` must be a cirq.Sampler, not {type(sampler).__name__}.")
    remote: Any = getattr(sampler, "processor", None)
    if isinstance(remote, cirq_google.engine.SimulatedLocalProcessor):
        return f"virtual {remote.processor_id} on {origin_of(remote._sampler._sampler)}"
    if hasattr(remote, "processor_id"):
        return f"{getattr(remote, 'project_id', type(remote).__name__)}/{remote.processor_id}"
    if (noise := noise_of(sampler)) is None:
        return type(sampler).__name__
    # The default text of an object holds its address.
    text = type(noise).__name__ if " at 0x" in repr(noise) else repr(noise)
    return f"{type(sampler).__name__} with {text}"


class Queue:
    """A sampler that answers each request while the process waits.

    Attributes:
        live: The jobs that wait in an Engine's queue, or whose results do, by their tickets' names.
    """

    width = 1  # How many requests wait at once, by default.

    def __init__(self, sampler: Any, ledger: Ledger, origin: str) -> None:
        self._sampler, self._ledger, self._origin = sampler, ledger, origin
        self.live: dict[str, Any] = {}
        self._errors: list[Exception] = []
        self._is_broken = False

    @staticmethod
    def of(sampler: cirq.Sampler, ledger: Ledger, origin: str) -> "Queue":
        import cirq_google

        is_engine = isinstance(sampler, cirq_google.ProcessorSampler)
        return (EngineQueue if is_engine else Queue)(sampler, ledger, origin)

    def take(
        self, order: Order, requests: Sequence[Request], width: int | None, progress: bool
    ) -> None:
        """Waits for the live jobs, and for `requests`. It raises the first error at the end."""
        tickets = self._ledger.open_tickets(self._origin)
        sizes = {
            name: len(tickets[name]["points"]) * tickets[name]["repetitions"] for name in self.live
        }
        total = sum(sizes.values()) + sum(len(one.points) * one.repetitions for one in requests)
        with task("Shots", total, progress) as advance:

            async def fetch(name: str) -> None:
                await self._guarded(lambda: self._fetch(name))
                advance(sizes[name])

            async def run(request: Request) -> None:
                sweep = request.sweep.at(request.points)
                if not self._is_broken:
                    await self._guarded(lambda: self._run(order, sweep, request.repetitions))
                    advance(len(sweep) * request.repetitions)

            async def everything() -> None:
                async with duet.new_scope() as scope:
                    for name in sizes:
                        scope.spawn(fetch, name)
                    await duet.pmap_async(run, requests, width or self.width)

            duet.run(everything)
        if self._errors:
            raise self._errors[0]

    async def _guarded(self, step: Callable[[], Any]) -> None:
        """An error must not cancel the requests beside it, whose shots would be lost."""
        try:
            await step()
        except Exception as error:
            self._errors.append(error)
            self._is_broken |= not isinstance(error, FailedJobError)

    async def _run(self, order: Order, sweep: Sweep, repetitions: int) -> None:
        name = self._ledger.issue(order, sweep, repetitions, self.live)
        self.live[name] = None
        results = await self._sampler.run_sweep_async(sweep.circuit, sweep.params, repetitions)
        self._keep(name, results)

    async def _fetch(self, name: str) -> None:
        self._keep(name, await self.live[name].results_async())

    def _keep(self, name: str, results: Sequence[cirq.Result]) -> None:
        own = self._ledger.entries[f"ticket/{name}"].fields
        bits = read_bits(results, (len(own["points"]), own["repetitions"], len(own["measured"])))
        self._ledger.receive({name: (own, bits)})
        del self.live[name]


class FailedJobError(RuntimeError):
    """An Engine job failed or was cancelled. The next `submit` or `run` asks for it again."""


class EngineQueue(Queue):
    """An Engine processor, whose jobs outlive this process and are found again by their IDs."""

    def __init__(self, sampler: Any, ledger: Ledger, origin: str) -> None:
        super().__init__(sampler, ledger, origin)
        self.width = getattr(sampler, "max_concurrent_jobs", _CONCURRENT_JOBS)
        self.failures: list[str] = []
        for name in ledger.open_tickets(origin):
            if (job := self._find(name)) is not None:
                self.live[name] = job
                self.failures += filter(None, [self._failure(name)])

    def submit(self, order: Order, requests: Sequence[Request], progress: bool) -> None:
        """Returns once the Engine has them all. cirq-google sends them from another thread."""
        names = []
        with task("Submitting", len(requests), progress) as advance:
            for request in requests:
                sweep = request.sweep.at(request.points)
                names.append(duet.run(self._send, order, sweep, request.repetitions))
                advance(1)
        deadline = time.monotonic() + _ARRIVAL_SECONDS
        while names := [name for name in names if self._find(name) is None]:
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"The Engine has not taken the jobs {names}. Submit again, or call job.run to "
                    "see why it refuses them."
                )
            time.sleep(1)

    def leave_waiting(self) -> int:
        """Forgets the live jobs that have not ended, and gives their number."""
        from cirq_google.engine.local_simulation_type import LocalSimulationType

        # A virtual processor's job runs only when it is asked for its results.
        waiting = [
            name
            for name, job in self.live.items()
            if job.execution_status().name not in ("SUCCESS", *_FAILED)
            and getattr(job, "_type", None) is not LocalSimulationType.SYNCHRONOUS
        ]
        self.live = {name: job for name, job in self.live.items() if name not in waiting}
        return len(waiting)

    async def _run(self, order: Order, sweep: Sweep, repetitions: int) -> None:
        await self._fetch(await self._send(order, sweep, repetitions))

    async def _send(self, order: Order, sweep: Sweep, repetitions: int) -> str:
        sampler, name = self._sampler, self._ledger.issue(order, sweep, repetitions, self.live)
        self.live[name] = None
        options = {
            key: getattr(sampler, key) for key in ("run_name", "snapshot_id", "device_config_name")
        }
        options |= {"job_id": name, "params": sweep.params, "repetitions": repetitions}
        try:
            job = await sampler.processor.run_sweep_async(sweep.circuit, program_id=name, **options)
        except Exception as error:
            if _status(error) != HTTPStatus.CONFLICT:
                raise
            # Another process made the program, and was killed before or after making its job.
            job = self._find(name)
            if job is None:
                program, place = self._program(name), sampler.processor.processor_id
                job = await program.run_sweep_async(processor_id=place, **options)
        self.live[name] = job
        return name

    async def _fetch(self, name: str) -> None:
        try:
            results = await self.live[name].results_async()
        except Exception as error:
            # After a lost connection the job goes on, so its ticket stays open.
            if reason := self._failure(name):
                raise FailedJobError(reason) from error
            raise
        self._keep(name, results)

    def _failure(self, name: str) -> str | None:
        """Closes the ticket of a job that has failed, and says why."""
        job = self.live[name]
        if (state := job.execution_status().name) not in _FAILED:
            return None
        reason = f"The job {name} ended in {state}. {': '.join(job.failure() or ())}".strip()
        self._ledger.fail(name, reason)
        del self.live[name]
        return reason

    def _program(self, name: str) -> Any:
        processor = self._sampler.processor
        return (processor if hasattr(processor, "get_program") else processor.engine()).get_program(
            name
        )

    def _find(self, name: str) -> Any:
        """The job, or None if the Engine says that there is none. Any other error is raised."""
        try:
            job = self._program(name).get_job(name)
            job.execution_status()
        except KeyError:
            return None
        except Exception as error:
            if _status(error) == HTTPStatus.NOT_FOUND:
                return None
            raise
        return job


def _status(error: Exception) -> int | None:
    """The Engine's answer, which cirq-google gives as the cause of its own error."""
    return getattr(error.__cause__, "code", None)
