"""Loads TensorFlow Quantum, and reads its circuit tensors."""

import importlib
import importlib.util
from typing import Any

import cirq

from tfq_ginv.backends.rotations import is_channel

NOT_INSTALLED = (
    "TensorFlow Quantum is not installed. Get it with `pip install 'tfq_ginv[tfq]'` or `pip "
    "install -r requirements.txt`; it needs Python 3.10-3.12 on Linux x86-64. The native backend "
    "and tfq_ginv.datasets.to_tensor work without it."
)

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


def read_circuit(data: bytes) -> tuple[cirq.Circuit, tuple[cirq.Qid, ...]]:
    """The circuit in one element of a `tfq.convert_to_tensor` result, and its sorted qubits.

    TFQ keeps no idle qubit unless it carries `cirq.I`, and rounds angles to 6 decimals.
    """
    try:
        from google.protobuf.message import DecodeError
        from tensorflow_quantum.core.proto import program_pb2
        from tensorflow_quantum.core.serialize import serializer
    except ImportError as error:
        raise ImportError(
            "This string is not from tfq_ginv.datasets.to_tensor, so it is read as a circuit of "
            f"TFQ's. {NOT_INSTALLED}"
        ) from error
    try:
        circuit = serializer.deserialize_circuit(program_pb2.Program.FromString(data))
    except (DecodeError, ValueError) as error:
        raise ValueError(
            "Expected a circuit from tfq_ginv.datasets.to_tensor or tfq.convert_to_tensor, got "
            f"{data[:40]!r}: {error}"
        ) from error
    return circuit, tuple(sorted(circuit.all_qubits()))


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
