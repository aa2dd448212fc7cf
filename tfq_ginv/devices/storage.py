"""A processor as plain data, from which one is made that compiles the same circuits."""

import dataclasses
from typing import Any, NoReturn

import cirq
import networkx as nx

from tfq_ginv.devices import natives
from tfq_ginv.devices.calibrations import Errors
from tfq_ginv.devices.processor import Limits, Processor


def stored(processor: Processor) -> dict[str, Any]:
    """Fields that `serialization.encode` takes."""
    import cirq_google

    device, gate = processor.device, processor.entangler.gate
    is_googles = isinstance(device, cirq_google.GridDevice)
    pairs = sorted(processor.couplers.to_directed().edges)
    return {
        "name": processor.name,
        "specification": device.to_proto().SerializeToString().hex() if is_googles else None,  # type: ignore[attr-defined]
        "qubits": processor.qubits,
        "pairs": [pair for pair in pairs if processor.gateset or processor.accepts(gate(*pair))],
        "entangler": next(k for k, one in natives.ENTANGLERS.items() if one.gate == gate),
        "rotations": next(k for k, one in natives.ROTATIONS.items() if one is processor.rotations),
        "gateset": processor.gateset and type(processor.gateset).__name__,
        "calibration": vars(processor.calibration),
        "limits": dataclasses.asdict(processor.limits),
        "echoes": processor.echoes,
    }


def restored(fields: dict[str, Any]) -> Processor:
    import cirq_google

    device: cirq.Device | None = None
    if fields["specification"]:
        specification = cirq_google.api.v2.device_pb2.DeviceSpecification
        message = specification.FromString(bytes.fromhex(fields["specification"]))
        device = cirq_google.GridDevice.from_proto(message)
    elif fields["qubits"]:
        device = _Couplers(fields["qubits"], fields["pairs"])
    processor = Processor(
        device,
        noise=Errors(**fields["calibration"]),
        gateset=_LostGateset(fields["gateset"]) if fields["gateset"] else fields["entangler"],
        qubits=fields["qubits"],
        limits=Limits(**fields["limits"]),
        echoes=fields["echoes"],
    )
    processor.name, processor.rotations = fields["name"], natives.ROTATIONS[fields["rotations"]]
    return processor


class _Couplers(cirq.Device):
    """What the compiler asked of a device of the user's own class."""

    def __init__(self, qubits: list[cirq.Qid], pairs: list[tuple[cirq.Qid, cirq.Qid]]) -> None:
        self._qubits, self._pairs = qubits, set(pairs)

    @property
    def metadata(self) -> cirq.DeviceMetadata:
        return cirq.DeviceMetadata(self._qubits, nx.Graph(sorted(self._pairs)))

    def validate_operation(self, operation: cirq.Operation) -> None:
        is_coupling = len(operation.qubits) > 1 and not cirq.is_measurement(operation)
        if is_coupling and operation.qubits not in self._pairs:
            raise ValueError(f"The device has no coupler for {operation}.")


class _LostGateset(cirq.CompilationTargetGateset):
    num_qubits = 2

    def __init__(self, name: str) -> None:
        super().__init__(name=name)

    @property
    def preprocess_transformers(self) -> NoReturn:
        raise ValueError(
            f"New circuits need the gate set {self.name}, which is code that no file holds. Load "
            "the job with processor=."
        )

    def decompose_to_target_gateset(self, op: cirq.Operation, moment_idx: int) -> None:
        return None
