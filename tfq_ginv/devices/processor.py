"""What the compiler needs to know about a device."""

import dataclasses
import functools
import itertools
import math
import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import cirq
import networkx as nx
import numpy as np

from tfq_ginv import display
from tfq_ginv.checks import one_of
from tfq_ginv.devices import calibrations, maps, natives, virtual
from tfq_ginv.devices.calibrations import Errors

ProcessorLike: TypeAlias = Any
"""A `Processor`, or what the first argument of one may be."""

_TYPICAL_ERROR = 0.01
_ANY_ROTATION = cirq.unitary(
    cirq.PhasedXZGate(x_exponent=0.3, z_exponent=0.2, axis_phase_exponent=0.1)
)[None]


@dataclasses.dataclass(frozen=True)
class Limits:
    """What one request may hold. The defaults are those of Google's Quantum Engine.

    `microseconds` is for the gates of one circuit, on a device that says how long they take.
    """

    repetitions: int = 5_000_000
    moments: int = 10_000
    program_bytes: int = 10_000_000
    microseconds: float = 40.0

    def __post_init__(self) -> None:
        if not all(limit > 0 for limit in dataclasses.astuple(self)):
            raise ValueError(f"Limits must be positive, but got {self}.")


class Processor:
    """A device, its native gates, its error rates and its limits.

    Args:
        device: "rainbow", "weber", "willow_pink" (cirq-google 1.7), or a `cirq.Device` with
            metadata. An Engine processor, its sampler or one of its configurations gives today's
            qubits and calibration. None is no device: any two line qubits are coupled.
        noise: A `cirq_google.Calibration` or `GoogleNoiseProperties`, by which qubits and the
            two-qubit gate are chosen. A named or an Engine processor has its own.
        gateset: "cz", "sqrt_iswap", "sqrt_iswap_inv", "cnot" or a `cirq.CompilationTargetGateset`.
            By default the first that the device accepts and `noise` has errors for, and "cnot"
            for no device.
        qubits: The qubits that may be used, by default all.
        limits: What one request may hold.
        echoes: Whether to flip a waiting qubit halfway, and back, which cancels a slow drift of
            its phase.

    Attributes:
        calibration: The error rates that were given, and their `timestamp`.
        qubits: The usable qubits, sorted. The arrays and `graph` index them.
        graph: Which of them are coupled.
        gate_errors: The two-qubit gate's error for each pair.
        readout_errors: Each qubit's chance of a wrong bit, averaged over 0 and 1.

    >>> print(Processor("rainbow"))
    rainbow (23 qubits, ISWAP**0.5)
    """

    def __init__(
        self,
        device: ProcessorLike,
        *,
        noise: Any = None,
        gateset: str | cirq.CompilationTargetGateset | None = None,
        qubits: Iterable[cirq.Qid] | None = None,
        limits: Limits | None = None,
        echoes: bool = False,
    ) -> None:
        self.name, self.echoes, self.limits = type(device).__name__, echoes, limits or Limits()
        if device is None:
            self.name, device, gateset = "no device", cirq.UNCONSTRAINED_DEVICE, gateset or "cnot"
            self.limits = limits or Limits(moments=sys.maxsize)
            self.device, self.qubits, self.couplers = device, list[cirq.Qid](), nx.Graph()
        else:
            if isinstance(device, str):
                self.name, device = device, virtual.device(device)
                noise = noise or virtual.noise_properties(self.name)
            elif calibrations.is_remote(device):
                self.name, device, errors, present = calibrations.remote(device)
                noise, qubits = noise or errors, present if qubits is None else qubits
            self._read_device(device, qubits)
        self._places = {qubit: place for place, qubit in enumerate(self.qubits)}
        self.graph = nx.relabel_nodes(self.couplers, self._places)
        self.distances = nx.floyd_warshall_numpy(self.graph, range(len(self.qubits)), weight=None)
        self.calibration = Errors.of(noise)
        self._choose_gates(gateset)
        self._read_errors()

    def _read_device(self, device: object, qubits: Iterable[cirq.Qid] | None) -> None:
        if not isinstance(device, cirq.Device):
            raise TypeError(
                "A processor is a name, a cirq.Device, or an Engine processor or its sampler, not "
                f"{type(device).__name__}."
            )
        if (metadata := device.metadata) is None:
            raise ValueError(
                f"{self.name} has no metadata, so its qubits and couplers are unknown. Give it a "
                "`metadata` property that returns cirq.DeviceMetadata(qubits, graph)."
            )
        self.device = device
        self.qubits = sorted(metadata.qubit_set if qubits is None else set(qubits))
        if not self.qubits:
            raise ValueError(
                f"A processor needs at least one qubit, but {self.name} is given none."
            )
        if unknown := sorted(set(self.qubits) - metadata.qubit_set):
            raise ValueError(f"{self.name} does not have the qubits {unknown}.")
        self.couplers = metadata.nx_graph.to_undirected()
        self.couplers.add_nodes_from(self.qubits)
        self.couplers.remove_nodes_from(set(self.couplers).difference(self.qubits))

    @classmethod
    def of(cls, processor: ProcessorLike) -> "Processor":
        """`processor` itself, or one made from it with the default options."""
        return processor if isinstance(processor, Processor) else cls(processor)

    def qubit(self, place: int) -> cirq.Qid:
        return self.qubits[place] if self.qubits else cirq.LineQubit(place)

    def place(self, qubit: Any) -> int:
        return self._places[qubit] if self.qubits else qubit.x

    def has(self, qubits: Iterable[cirq.Qid]) -> bool:
        """Whether all of them may be used."""
        if not self.qubits:
            return all(isinstance(qubit, cirq.LineQubit) for qubit in qubits)
        return all(qubit in self._places for qubit in qubits)

    def microseconds(self, circuit: cirq.AbstractCircuit) -> float:
        """How long the gates before the measurement take; 0 if the device does not say."""
        durations = getattr(self.device.metadata, "gate_durations", None) or {}
        known: dict[type, float] = {}
        for operation in circuit.all_operations():
            if type(operation.gate) not in known and not cirq.is_measurement(operation):
                own = [time for family, time in durations.items() if operation in family]
                known[type(operation.gate)] = max(own, default=cirq.Duration()).total_micros()
        moments = ([known.get(type(one.gate), 0.0) for one in moment] for moment in circuit)
        return math.fsum(max(times, default=0.0) for times in moments)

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
        if (duration := self.microseconds(circuit)) > self.limits.microseconds:
            raise ValueError(
                f"The circuit is too long: its gates take {duration:.3g} microseconds, but "
                f"{self.name} takes {self.limits.microseconds:g}. Use fewer steps or layers, give "
                "data as circuits, or pass a Processor with other Limits(microseconds=)."
            )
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

    def _choose_gates(self, gateset: str | cirq.CompilationTargetGateset | None) -> None:
        pairs = [*itertools.islice(self.couplers.edges, 1)]
        entanglers = [
            name
            for name, one in natives.ENTANGLERS.items()
            if all(self.accepts(one.gate(a, b)) or self.accepts(one.gate(b, a)) for a, b in pairs)
        ]
        # A gate without a measured error would get too little noise on a virtual processor.
        entanglers.sort(key=lambda name: _class_name(name) not in self.calibration.gates)
        if isinstance(gateset, str):
            one_of(gateset, "`gateset`", natives.ENTANGLERS)
            if gateset not in entanglers:
                raise ValueError(
                    f"{self.name} does not accept {gateset!r}. To compile for no device, pass None "
                    "as the processor."
                )
            entanglers, gateset = [gateset], None
        rotations = [
            rule
            for rule in natives.ROTATIONS.values()
            if all(self.accepts(g(q)) for g in rule(_ANY_ROTATION, np.sum) for q in self.qubits[:1])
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
        self.entangler = natives.ENTANGLERS["cz" if gateset else entanglers[0]]
        self.rotations = natives.ROTATIONS["phased_xz"] if gateset else rotations[0]

    def _read_errors(self) -> None:
        count, places = len(self.qubits), self._places
        gates, readouts = np.full((count, count), np.nan), np.full(count, np.nan)
        for name, errors in self.calibration.gates.items():
            if self.gateset is not None or name == type(self.entangler.gate).__name__:
                for (a, b), error in errors.items():
                    if a in places and b in places:
                        gates[places[a], places[b]] = gates[places[b], places[a]] = error
        for qubit, error in self.calibration.readouts.items():
            if qubit in places:
                readouts[places[qubit]] = error
        self.gate_errors, self.readout_errors = _filled(gates), _filled(readouts)

    def __str__(self) -> str:
        size = f"{len(self.qubits)} qubits, " if self.qubits else ""
        return f"{self.name} ({size}{self._gates})"

    def __repr__(self) -> str:
        return f"<Processor {self}>"

    def _repr_html_(self) -> str | None:
        if not self.qubits:
            return None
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
            known = rates and self.calibration != Errors()
            rows[f"median {name} error"] = f"{np.median(rates):.2%}" if known else "unknown"
        rows["moments, at most"] = f"{self.limits.moments:,}"
        title = f"Processor {self.name}"
        graph = self.graph, self.qubits
        draw = functools.partial(maps.draw_errors, *graph, self.gate_errors, self.readout_errors)
        return display.summary(title, rows, draw)

    @property
    def _gates(self) -> str:
        return type(self.gateset).__name__ if self.gateset else str(self.entangler.gate)


def _class_name(entangler: str) -> str:
    return type(natives.ENTANGLERS[entangler].gate).__name__


def _filled(errors: np.ndarray) -> np.ndarray:
    """What was not measured counts as the worst that was."""
    known = errors[~np.isnan(errors)]
    return np.nan_to_num(errors, nan=known.max() if known.size else _TYPICAL_ERROR)
