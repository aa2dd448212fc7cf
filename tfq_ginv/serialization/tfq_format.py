"""Reads the circuit tensors of TensorFlow Quantum."""

from typing import Any

import cirq

NOT_INSTALLED = (
    "TensorFlow Quantum is not installed. Get it with `pip install 'tfq_ginv[tfq]'` or `pip "
    "install -r requirements.txt`; it needs Python 3.10-3.12 on Linux x86-64. The native backend "
    "and tfq_ginv.datasets.to_tensor work without it."
)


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
        program = program_pb2.Program.FromString(data)
        _refuse_text(program)
        circuit = serializer.deserialize_circuit(program)
    except (DecodeError, ValueError) as error:
        raise ValueError(
            "Expected a circuit from tfq_ginv.datasets.to_tensor or tfq.convert_to_tensor, got "
            f"{data[:40]!r}: {error}"
        ) from error
    return circuit, tuple(sorted(circuit.all_qubits()))


def _refuse_text(program: Any) -> None:
    """TFQ hands an argument to the gate whatever its type. Only controls are written as text."""
    operations = (one for moment in program.circuit.moments for one in moment.operations)
    for operation in operations:
        for name, argument in operation.args.items():
            is_text = argument.arg_value.WhichOneof("arg_value") == "string_value"
            if argument.HasField("func") or (is_text and not name.startswith("control_")):
                raise ValueError(f"the {name} of a gate must be a number or a symbol")
