"""States from the circuits that prepare them."""

from collections.abc import Sequence
from typing import Any

import cirq
import numpy as np

from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.engine.noisy import NoisyProgram
from tfq_ginv.engine.program import Program
from tfq_ginv.limits import require_memory


def prepare(
    circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], dtype: Any = np.complex128
) -> np.ndarray:
    """The state of `qubits` after `circuit` has run on |0...0>.

    It is a vector, or a density matrix if the circuit has other qubits or noise channels.
    """
    if names := sorted(cirq.parameter_names(circuit)):
        raise ValueError(f"A circuit given as data has the unknown symbols {names}: resolve them.")
    register = [*qubits, *sorted(circuit.all_qubits().difference(qubits))]
    size, rest = 1 << len(qubits), 1 << len(register) - len(qubits)
    itemsize = np.dtype(dtype).itemsize
    if holds_channels(circuit):
        joint = NoisyProgram(circuit, qubits=register).run(dtype=dtype)[0]
        return np.einsum("iaja->ij", joint.reshape(size, rest, size, rest))
    state = Program(circuit, qubits=register).run(dtype=dtype)[0]
    if rest == 1:
        return state
    require_memory(itemsize * size**2, "The density matrix of a circuit with ancillas")
    return state.reshape(size, rest) @ state.reshape(size, rest).conj().T
