"""What the compiler needs to know about a device."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import cirq
import networkx as nx
import numpy as np

from tfq_ginv import display
from tfq_ginv.devices import natives, virtual

_TYPICAL_ERROR = 0.01
_ANY_ROTATION = cirq.unitary(
    cirq.PhasedXZGate(x_exponent=0.3, z_exponent=0.2, axis_phase_exponent=0.1)
)


@dataclasses.dataclass(frozen=True)
class Limits:
    """What one request may hold. The defaults are those of Google's Quantum Engine."""

    repetitions: int = 5_000_000
    moments: int = 10_000
    program_bytes: int = 10_000_000

    def __post_init__(self) -> None:
        if min(dataclasses.astuple(self)) < 1:
            raise ValueError(f"Limits must be positive, but got {self}.")


class Processor:
    """A device, its native gates, its error rates and its limits.

    Args:
        device: "rainbow", "weber", "willow_pink" (cirq-google 1.7), or a `cirq.Device` with
            metadata, such as a real Engine processor's `get_device()`.
        noise: A `cirq_google.GoogleNoiseProperties`, by which qubits and the two-qubit gate are
            chosen. A named processor has its own.
        gateset: What to compile to. By default CZ, sqrt-iSWAP or CNOT: the first that the device
            accepts and `noise` has errors for.
        qubits: The qubits that may be used, by default all.
        limits: What one request may hold.

    Attributes:
        qubits: The usable qubits, sorted. The arrays and `graph` index them.
        graph: Which of them are coupled.
        gate_errors: The two-qubit gate's error for each pair.
        readout_errors: Each qubit's chance of a wrong bit, averaged over 0 and 1.

    >>> print(Processor("rainbow"))
    rainbow (23 qubits, ISWAP**0.5)
    """

    def __init__(
        self,
        device: str | cirq.Device,
        *,
        noise: Any = None,
        gateset: cirq.CompilationTargetGateset | None = None,
        qubits: Iterable[cirq.Qid] | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.name = device if isinstance(device, str) else type(device).__name__
        if isinstance(device, str):
            device, noise = virtual.device(device), noise or virtual.noise_properties(device)
        if not isinstance(device, cirq.Device):
            raise TypeError(f"A processor is a name or a cirq.Device, not {type(device).__name__}.")
        if (metadata := device.metadata) is None:
            raise ValueError(
                f"{self.name} has no metadata, so its qubits and couplers are unknown. Give it a "
                "`metadata` property that returns cirq.DeviceMetadata(qubits, graph)."
            )
        self.device, self.limits = device, limits or Limits()
        self.qubits = sorted(metadata.qubit_set if qubits is None else set(qubits))
        if not self.qubits:
            raise ValueError(
                f"A processor needs at least one qubit, but {self.name} is given none."
            )
        if unknown := sorted(set(self.qubits) - metadata.qubit_set):
            raise ValueError(f"{self.name} does not have the qubits {unknown}.")
        self._places = {qubit: place for place, qubit in enumerate(self.qubits)}
        self.couplers = metadata.nx_graph.to_undirected()
        self.couplers.add_nodes_from(self.qubits)
        self.couplers.remove_nodes_from(set(self.couplers).difference(self.qubits))
        self.graph = nx.relabel_nodes(self.couplers, self._places)
        self.distances = nx.floyd_warshall_numpy(self.graph, range(len(self.qubits)), weight=None)
        self._choose_gates(noise, gateset)
        self._read_errors(noise)
        self._has_noise = noise is not None

    @classmethod
    def of(cls, processor: "str | cirq.Device | Processor") -> "Processor":
        """`processor` itself, or that of a name or a device with the default options."""
        return processor if isinstance(processor, Processor) else cls(processor)

    def accepts(self, operation: cirq.Operation) -> bool:
        try:
            self.device.validate_operation(operation)
        except ValueError:
            return False
        return True

    def validate(self, circuit: cirq.AbstractCircuit) -> None:
        """Raises a ValueError unless the device, Google's serializer and the limits allow it.

        The serializer takes only qubits of Cirq's grid and line, and Google's gates. So it checks
        only circuits for Google's devices.
        """
        import cirq_google

        if len(circuit) > self.limits.moments:
            raise self.too_deep(f"{len(circuit):,}")
        self.device.validate_circuit(circuit)
        if isinstance(self.device, cirq_google.GridDevice):
            size = cirq_google.CIRCUIT_SERIALIZER.serialize(circuit).ByteSize()
            if size > self.limits.program_bytes:
                raise ValueError(
                    f"The circuit is too large: its program has {size:,} bytes, but {self.name} "
                    f"takes {self.limits.program_bytes:,}. Use fewer steps, layers or qubits."
                )

    def too_deep(self, moments: str) -> ValueError:
        return ValueError(
            f"The circuit is too deep: it has {moments} moments in native gates, but {self.name} "
            f"takes {self.limits.moments:,}. Use fewer steps or layers."
        )

    def _choose_gates(self, noise: Any, gateset: cirq.CompilationTargetGateset | None) -> None:
        pairs = [*itertools.islice(self.couplers.edges, 1)]
        entanglers = [
            one
            for one in natives.ENTANGLERS
            if all(self.accepts(one.gate(a, b)) or self.accepts(one.gate(b, a)) for a, b in pairs)
        ]
        # A gate without a measured error would get too little noise on a virtual processor.
        measured = {key.gate_type for key in noise.gate_pauli_errors} if noise else set()
        entanglers.sort(key=lambda one: type(one.gate) not in measured)
        rotations = [
            rule
            for rule in natives.ROTATIONS
            if all(self.accepts(gate(q)) for gate in rule(_ANY_ROTATION) for q in self.qubits[:1])
        ]
        if gateset is None and not (entanglers and rotations):
            gateset = next(
                iter(getattr(self.device.metadata, "compilation_target_gatesets", ())), None
            )
            if gateset is None:
                raise ValueError(
                    f"{self.name} does not accept CZ, sqrt-iSWAP or CNOT together with PhasedXZ, "
                    "or rz and rx or ry. Pass Processor(device, gateset=...) with a "
                    "cirq.CompilationTargetGateset for its gates."
                )
        self.gateset = gateset
        self.entangler = natives.CZ if gateset else entanglers[0]
        self.rotations = natives.phased_xz if gateset else rotations[0]

    def _read_errors(self, noise: Any) -> None:
        count = len(self.qubits)
        gates, readouts = np.full((count, count), np.nan), np.full(count, np.nan)
        for key, error in noise.gate_pauli_errors.items() if noise else ():
            places = tuple(self._places.get(qubit) for qubit in key.qubits)
            used = self.gateset is not None or key.gate_type is type(self.entangler.gate)
            if used and len(places) == 2 and None not in places:
                gates[places] = gates[places[::-1]] = error
        for qubit, errors in noise.readout_errors.items() if noise else ():
            if qubit in self._places:
                readouts[self._places[qubit]] = np.mean(errors)
        self.gate_errors, self.readout_errors = _filled(gates), _filled(readouts)

    def __str__(self) -> str:
        return f"{self.name} ({len(self.qubits)} qubits, {self._gates})"

    def __repr__(self) -> str:
        return f"<Processor {self}>"

    def _repr_html_(self) -> str:
        from tfq_ginv.devices import drawing  # It imports this module.

        rows = {
            "qubits": len(self.qubits),
            "couplers": len(self.graph.edges),
            "two-qubit gate": self._gates,
        }
        errors = {
            "two-qubit": [self.gate_errors[edge] for edge in self.graph.edges],
            "readout": self.readout_errors.tolist(),
        }
        for name, rates in errors.items():
            known = rates and self._has_noise
            rows[f"median {name} error"] = f"{np.median(rates):.2%}" if known else "unknown"
        rows["moments, at most"] = f"{self.limits.moments:,}"
        title = f"Processor {self.name}"
        return display.summary(title, rows, lambda ax: drawing.draw_errors(self, ax))

    @property
    def _gates(self) -> str:
        return type(self.gateset).__name__ if self.gateset else str(self.entangler.gate)


def _filled(errors: np.ndarray) -> np.ndarray:
    """What was not measured counts as the worst that was."""
    known = errors[~np.isnan(errors)]
    return np.nan_to_num(errors, nan=known.max() if known.size else _TYPICAL_ERROR)
