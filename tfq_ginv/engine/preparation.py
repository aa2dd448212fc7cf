"""States from the circuits that prepare them."""

from collections.abc import Sequence

import cirq
import numpy as np
import numpy.typing as npt

from tfq_ginv import states
from tfq_ginv.compilation.expressions import Expressions
from tfq_ginv.compilation.lowered import lower
from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.engine.methods import ParticleNumber, choose
from tfq_ginv.engine.methods.base import Problem
from tfq_ginv.engine.methods.blocks.coupling import Coupling
from tfq_ginv.engine.methods.products import ProductStart
from tfq_ginv.engine.program import Program
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.limits import TooLargeError, require_memory


def prepare(
    circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], dtype: npt.DTypeLike = np.complex128
) -> np.ndarray:
    """The state of `qubits` after `circuit` has run on |0...0>.

    It is a vector, or a density matrix if the circuit has other qubits or noise channels.
    """
    ancillas = _ancillas(circuit, qubits)
    final = Program(circuit, qubits=[*qubits, *ancillas]).run(dtype=dtype)
    if not ancillas:
        return final[0]
    require_memory(
        final.itemsize << 2 * len(qubits), "The density matrix of a circuit with ancillas"
    )
    return states.of(final).reduced(range(len(qubits)))[0].array[0]


def prepare_blocks(
    circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], dtype: npt.DTypeLike = np.complex128
) -> np.ndarray:
    """What `prepare` gives, as a row of `SpinBlocks`. Only its clusters have to fit in memory."""
    ancillas = _ancillas(circuit, qubits)
    problem = _problem(circuit, [*qubits, *ancillas])
    product = ProductStart(problem, problem.circuit.primitives)
    try:
        found = product.forward(np.ones((1, 1)), dtype)
    except TooLargeError as error:
        widest = max(shape.masks[0].bit_count() for shape in product.shapes)
        reason = f"A circuit given as data links {widest} qubits in one cluster."
        raise TooLargeError(f"{reason} {error}") from None
    clusters = []
    for shape, batch in zip(product.shapes, found, strict=True):
        for row, mask in enumerate(shape.masks):
            # The ancillas have the lowest bits, so they come last in their cluster.
            own, width = batch[row : row + 1], (mask >> len(ancillas)).bit_count()
            if width:
                own = own if width == own.n else own.reduced(range(width))[0]
                clusters.append(states.SpinBlocks.of(own)[0])
    clusters.sort(key=lambda one: -one.n)
    coupling = Coupling([one.n for one in clusters])
    return coupling.forward(np.hstack([one.array for one in clusters]))[0]


def prepare_sector(
    circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid], dtype: npt.DTypeLike = np.complex128
) -> states.Sector | None:
    """What `prepare` gives, as a batch of one, if it is pure with a definite number of ones."""
    if _ancillas(circuit, qubits):
        return None
    method = ParticleNumber(_problem(circuit, qubits))
    return method.prepared(dtype) if method.applies() else None


def _problem(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid]) -> Problem:
    lowered = lower(circuit.all_operations(), qubits, Expressions(()))
    nothing = Readouts({}, 0, lowered.n)
    return Problem(lowered, nothing, states.Zero, lowered.has_channels, None, None, choose)


def _ancillas(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid]) -> list[cirq.Qid]:
    if names := sorted(parameter_names(circuit)):
        raise ValueError(f"A circuit given as data has the unknown symbols {names}: resolve them.")
    return sorted(circuit.all_qubits().difference(qubits))
