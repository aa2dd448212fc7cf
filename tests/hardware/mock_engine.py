"""An Engine processor whose queue is a folder, and which answers as cirq-google's client does."""

import json
import types
from pathlib import Path

import cirq
import cirq_google
import numpy as np
from cirq_google.cloud import quantum
from cirq_google.engine import virtual_engine_factory as factory
from cirq_google.engine.engine_client import EngineException
from google.api_core import exceptions

from tfq_ginv.devices.simulator import Simulator

State = quantum.ExecutionStatus.State
DEVICE = factory.create_device_from_processor_id("rainbow")


def calibration(day=0, without=()):
    """Rainbow's. On later days the readout errors have moved to other qubits."""
    median = factory.load_median_device_calibration("rainbow")
    metrics = {}
    for name, values in median.items():
        kept = {key: value for key, value in values.items() if set(key).isdisjoint(without)}
        shifted = np.roll(np.array([*kept.values()], object), 7 * day * ("_p11_" in name), axis=0)
        metrics[name] = dict(zip(kept, shifted.tolist(), strict=True))
    found = cirq_google.Calibration(metrics=metrics)
    found.timestamp = median.timestamp + day * 86_400_000
    return found


def refuse(error):
    raise EngineException(error.message) from error


class MockProcessor:
    """`step` is called before and after all that the server does, and may kill the client.

    The jobs whose numbers are in `failing` fail, and those in `waiting` have not run yet.
    """

    project_id, processor_id = "project", "mock"

    def __init__(self, folder, step=lambda: None, failing=(), waiting=(), day=0, without=()):
        self.folder, self.step, self.failing, self.waiting = Path(folder), step, failing, waiting
        self.folder.mkdir(exist_ok=True)
        self.day, self.without = day, without

    def get_device(self):
        return DEVICE

    def get_current_calibration(self):
        return calibration(self.day, self.without)

    def get_sampler(self):
        return cirq_google.ProcessorSampler(processor=self)

    def engine(self):
        return types.SimpleNamespace(get_program=lambda name: MockProgram(self, name))

    async def run_sweep_async(self, program, *, program_id=None, **options):
        name = program_id or f"program-{len(self.jobs())}"
        self.step()
        if (path := self.folder / f"{name}.program").exists():
            refuse(exceptions.AlreadyExists("The program exists."))
        DEVICE.validate_circuit(program)
        path.write_bytes(cirq_google.CIRCUIT_SERIALIZER.serialize(program).SerializeToString())
        self.step()
        return await MockProgram(self, name).run_sweep_async(self.processor_id, **options)

    def jobs(self):
        return [json.loads(path.read_text()) for path in self.folder.glob("*.json")]

    def shots(self):
        """All that the processor has spent on jobs that succeeded."""
        return sum(np.size(job["bits"]) // job["width"] for job in self.jobs() if job["bits"])


class MockProgram:
    def __init__(self, processor, name):
        self.processor, self.path = processor, processor.folder / name

    async def run_sweep_async(self, processor_id, *, params, repetitions, job_id=None, **options):
        processor, path = self.processor, self.path.with_suffix(".json")
        if path.exists():
            refuse(exceptions.AlreadyExists("The job exists."))
        api, number = cirq_google.api.v2, len(processor.jobs())
        proto = api.program_pb2.Program.FromString(self.path.with_suffix(".program").read_bytes())
        circuit = cirq_google.CIRCUIT_SERIALIZER.deserialize(proto)
        bits = []
        if number not in processor.failing and circuit.all_qubits().isdisjoint(processor.without):
            points = api.sweep_from_proto(api.sweep_to_proto(params))
            results = Simulator(seed=number).run_sweep(circuit, points, repetitions)
            bits = [result.measurements["m"].tolist() for result in results]
        path.write_text(
            json.dumps({"number": number, "bits": bits, "width": len(circuit[-1].qubits)})
        )
        processor.step()
        return self.get_job(job_id)

    def get_job(self, job_id):
        return MockJob(self.processor, self.path.with_suffix(".json"))


class MockJob:
    def __init__(self, processor, path):
        self.processor, self.path = processor, path

    def _read(self):
        self.processor.step()
        if not self.path.exists():
            refuse(exceptions.NotFound("No such job."))
        return json.loads(self.path.read_text())

    def execution_status(self):
        job = self._read()
        if job["number"] in self.processor.waiting:
            return State.READY
        return State.SUCCESS if job["bits"] else State.FAILURE

    def failure(self):
        return "SYSTEM_ERROR", "The fridge is warm."

    async def results_async(self):
        if not (bits := self._read()["bits"]):
            raise RuntimeError("Job failed.")
        return [cirq.ResultDict(measurements={"m": np.array(one)}) for one in bits]
