"""What some requests take, before any is sent."""

import dataclasses
from collections.abc import Sequence

from tfq_ginv import devices, display
from tfq_ginv.measurement.plans import Request


@dataclasses.dataclass(frozen=True)
class Report:
    """What a job or a training step needs. Sizes are the most in any one circuit.

    Attributes:
        circuits: The points of all the sweeps.
        depth: In moments.
        requests: Each `devices.Sweep` as it is sent, with its repetitions. It is one Engine job.
        microseconds: The time of the gates, or 0 if the device does not say.
    """

    processor: str
    circuits: int
    qubits: int
    depth: int
    two_qubit_gates: int
    shots: int
    requests: Sequence[tuple[devices.Sweep, int]] = dataclasses.field(
        default=(), compare=False, repr=False
    )
    microseconds: float = dataclasses.field(default=0.0, compare=False)

    @classmethod
    def of(cls, requests: Sequence[Request], processor: devices.Processor | None) -> "Report":
        circuits = [sweep.circuit for sweep in dict.fromkeys(one.sweep for one in requests)]
        return cls(
            processor=str(processor or "a sampler"),
            circuits=len({(id(one.sweep), point) for one in requests for point in one.points}),
            qubits=max((len(circuit.all_qubits()) for circuit in circuits), default=0),
            depth=max(map(len, circuits), default=0),
            two_qubit_gates=max(map(devices.two_qubit_gates, circuits), default=0),
            shots=sum(len(one.points) * one.repetitions for one in requests),
            requests=[(one.sweep.at(one.points), one.repetitions) for one in requests],
            microseconds=max(map(processor.microseconds, circuits), default=0) if processor else 0,
        )

    @property
    def sweeps(self) -> int:
        return len(self.requests)

    def __str__(self) -> str:
        circuits = display.counted(self.circuits, "circuit")
        return (
            f"{circuits} in {display.counted(self.sweeps, 'sweep')} for {self.processor}, "
            f"{self.shots:,} shots in all; at most {self.qubits} qubits, depth {self.depth:,} and "
            f"{self.two_qubit_gates:,} two-qubit gates"
        )

    def _repr_html_(self) -> str:
        return display.summary("Report", self.rows())

    def rows(self) -> dict[str, str]:
        return {
            "processor": self.processor,
            "circuits": f"{self.circuits:,}",
            "sweeps": f"{self.sweeps:,}",
            "qubits, at most": f"{self.qubits:,}",
            "depth, at most": f"{self.depth:,}",
            "two-qubit gates, at most": f"{self.two_qubit_gates:,}",
            "microseconds, at most": f"{self.microseconds:.3g}" if self.microseconds else "unknown",
            "shots": f"{self.shots:,}",
        }
