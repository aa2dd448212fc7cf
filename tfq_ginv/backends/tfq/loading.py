"""Loads TensorFlow Quantum, and checks the channels that it is given."""

import importlib
import importlib.util
from typing import Any

import cirq

from tfq_ginv.compilation.operations import is_channel
from tfq_ginv.serialization.tfq_format import NOT_INSTALLED

_CHANNELS = (
    cirq.AmplitudeDampingChannel,
    cirq.AsymmetricDepolarizingChannel,
    cirq.BitFlipChannel,
    cirq.DepolarizingChannel,
    cirq.GeneralizedAmplitudeDampingChannel,
    cirq.PhaseDampingChannel,
    cirq.PhaseFlipChannel,
    cirq.ResetChannel,
)


def is_installed() -> bool:
    return importlib.util.find_spec("tensorflow_quantum") is not None


def load(submodule: str = "") -> Any:
    """The module `tensorflow_quantum`, or one within it such as ".core"."""
    try:
        return importlib.import_module(f"tensorflow_quantum{submodule}")
    except ImportError as error:
        raise ImportError(NOT_INSTALLED) from error


def with_its_channels(circuit: cirq.Circuit) -> cirq.Circuit:
    """The circuit without tags, once it is known to have only channels that TFQ runs rightly."""
    for operation in filter(is_channel, circuit.all_operations()):
        # TFQ would take a two-qubit `depolarize`, and apply it to one qubit.
        if len(operation.qubits) > 1 or not isinstance(operation.gate, _CHANNELS):
            raise ValueError(
                f"TFQ has only Cirq's named channels on one qubit, but got {operation.untagged}. "
                "Use the native backend."
            )
    return circuit.map_operations(lambda operation: operation.untagged)
