"""Start states, as vectors and as circuits."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import cirq
import numpy as np
from numpy.typing import ArrayLike

from tfq_ginv.compilation.operations import corrected
from tfq_ginv.compilation.synthesis import require_preparable, state_circuit
from tfq_ginv.hamiltonians.ground import GroundSolver, plus_state
from tfq_ginv.hamiltonians.subspace import require_solvable
from tfq_ginv.paulis.strings import Spelled

Start: TypeAlias = cirq.AbstractCircuit | ArrayLike | None


def as_start(start: Start, qubits: Sequence[cirq.Qid]) -> cirq.Circuit | np.ndarray | None:
    """Checks a circuit that prepares the start state from |0...0>, or the state itself."""
    if start is None:
        return None
    if isinstance(start, cirq.AbstractCircuit):
        if not start.all_qubits() <= set(qubits) or not all(
            map(cirq.has_unitary, start.all_operations())
        ):
            raise ValueError(f"start must be a unitary circuit without symbols on {list(qubits)}.")
        return start.unfreeze()
    state = np.array(start, complex)
    if state.shape != (2 ** len(qubits),):
        raise ValueError(f"start must have shape {(2 ** len(qubits),)}, but has {state.shape}.")
    if not abs((norm := np.linalg.norm(state)) - 1) < 1e-5:
        raise ValueError(f"start must be normalised, but has norm {norm}.")
    return state / norm


def start_state(start: Start, qubits: Sequence[cirq.Qid]) -> np.ndarray:
    """The vector of a checked start. None is the plus state."""
    if start is None:
        return plus_state(len(qubits))
    require_solvable(len(qubits))
    if isinstance(start, cirq.AbstractCircuit):
        return corrected(start).final_state_vector(qubit_order=qubits, dtype=np.complex128)
    return np.asarray(start)


def start_circuit(start: Start, driver: Spelled, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """The circuit of a checked start. None is the ground state of `driver`."""
    if isinstance(start, cirq.AbstractCircuit):
        return start.unfreeze()
    if start is not None:
        return state_circuit(np.asarray(start), qubits)
    if all(len(word.replace("I", "")) <= 1 for word, _ in driver):
        return cirq.Circuit(_against_fields(driver, qubits))
    require_preparable(len(qubits))
    level = GroundSolver([driver], plus_state(len(qubits)), strict=False).level(np.zeros(0))
    return state_circuit(level.sector.expand(level.state), qubits)


def transverse_driver(n: int) -> Spelled:
    """-sum X, whose ground state is the plus state."""
    return tuple(("I" * j + "X" + "I" * (n - j - 1), -1.0) for j in range(n))


def _against_fields(driver: Spelled, qubits: Sequence[cirq.Qid]) -> Iterator[cirq.Operation]:
    """Turns each qubit against its own field. A qubit without one takes the plus state."""
    for j, qubit in enumerate(qubits):
        x, y, z = (-sum(c for word, c in driver if word[j] == letter) for letter in "XYZ")
        yield cirq.ry(np.arctan2(np.hypot(x, y), z) if x or y or z else np.pi / 2).on(qubit)
        if y or x < 0:
            yield cirq.rz(np.arctan2(y, x)).on(qubit)
