"""States from the circuits that prepare them."""

from collections.abc import Sequence

import cirq
import numpy as np
import numpy.typing as npt

from tfq_ginv import states
from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.engine.program import Program
from tfq_ginv.limits import require_memory


def prepare(
    circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], dtype: npt.DTypeLike = np.complex128
) -> np.ndarray:
    """The state of `qubits` after `circuit` has run on |0...0>.

    It is a vector, or a density matrix if the circuit has other qubits or noise channels.
    """
    if names := sorted(parameter_names(circuit)):
        raise ValueError(f"A circuit given as data has the unknown symbols {names}: resolve them.")
    ancillas = sorted(circuit.all_qubits().difference(qubits))
    final = Program(circuit, qubits=[*qubits, *ancillas]).run(dtype=dtype)
    if not ancillas:
        return final[0]
    require_memory(
        final.itemsize << 2 * len(qubits), "The density matrix of a circuit with ancillas"
    )
    return states.of(final).reduced(range(len(qubits)))[0].array[0]
