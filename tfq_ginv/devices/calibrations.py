"""What is known of a device's errors, and what an Engine processor says of itself."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import cirq
import numpy as np

Pair = tuple[cirq.Qid, ...]


@dataclasses.dataclass(frozen=True)
class Errors:
    """The error rates by which qubits and the two-qubit gate are chosen.

    Attributes:
        gates: For the name of each class of two-qubit gates, the Pauli error on each pair.
        readouts: Each qubit's chance of a wrong bit, averaged over 0 and 1.
        timestamp: When they were measured, in milliseconds since 1970.
    """

    gates: Mapping[str, Mapping[Pair, float]] = dataclasses.field(default_factory=dict)
    readouts: Mapping[cirq.Qid, float] = dataclasses.field(default_factory=dict)
    timestamp: int | None = None

    @classmethod
    def of(cls, noise: Any) -> "Errors":
        """From a `cirq_google.Calibration`, a `cirq_google.GoogleNoiseProperties` or None."""
        if noise is None or isinstance(noise, Errors):
            return noise or cls()
        if isinstance(noise, Mapping):
            return cls._of_calibration(noise)
        gates: dict[str, dict[Pair, float]] = {}
        for key, error in noise.gate_pauli_errors.items():
            if len(key.qubits) == 2:
                gates.setdefault(key.gate_type.__name__, {})[key.qubits] = float(error)
        return cls(gates, {q: float(np.mean(both)) for q, both in noise.readout_errors.items()})

    @classmethod
    def _of_calibration(cls, calibration: Any) -> "Errors":
        from cirq_google.engine.calibration_to_noise_properties import GATE_PREFIX_PAIRS

        def metric(name: str) -> dict[Pair, float]:
            return {key: float(value[0]) for key, value in calibration.get(name, {}).items()}

        gates = {
            kind.__name__: errors
            for kind, prefix in GATE_PREFIX_PAIRS.items()
            if (errors := metric(f"{prefix}_xeb_pauli_error_per_cycle"))
        }
        rises, falls = metric("single_qubit_p00_error"), metric("single_qubit_p11_error")
        readouts = {key[0]: (rises.get(key, 0) + falls.get(key, 0)) / 2 for key in rises | falls}
        return cls(gates, readouts, int(calibration.timestamp))


class Remote(NamedTuple):
    """An Engine processor as it is today. `qubits` is None if all the device's may be used."""

    name: str
    device: cirq.Device
    errors: Errors
    qubits: frozenset[cirq.Qid] | None


def is_remote(source: object) -> bool:
    """Whether it is an Engine processor, one of its configurations, or the sampler of one."""
    processor = getattr(source, "processor", source)
    return hasattr(processor, "get_device") or hasattr(source, "effective_device")


def remote(source: Any) -> Remote:
    """The device and calibration that a job sent through `source` would meet."""
    processor = getattr(source, "processor", source)
    name = processor.processor_id
    config = source if hasattr(source, "effective_device") else _configuration(processor, source)
    if config is not None:
        return Remote(name, config.effective_device, Errors.of(config.calibration), None)
    device, errors = processor.get_device(), Errors.of(processor.get_current_calibration())
    # Without a configuration to ask, a qubit that was not calibrated counts as lacking from it.
    metadata = device.metadata
    calibrated = metadata and metadata.qubit_set.intersection(errors.readouts)
    return Remote(name, device, errors, calibrated or None)


def _configuration(processor: Any, sampler: Any) -> Any:
    """cirq-google 1.5 has no way to ask for one, and virtual processors have none."""
    import cirq_google

    if not hasattr(processor, "get_config"):
        return None
    revision = None
    if snapshot := getattr(sampler, "snapshot_id", ""):
        revision = cirq_google.Snapshot(snapshot)  # type: ignore[attr-defined]
    elif run := getattr(sampler, "run_name", ""):
        revision = cirq_google.Run(run)  # type: ignore[attr-defined]
    return processor.get_config(revision, getattr(sampler, "device_config_name", ""))
