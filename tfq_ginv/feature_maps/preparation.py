"""Start states, as vectors and as circuits."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import cirq
import numpy as np
from numpy.typing import ArrayLike

from tfq_ginv import limits
from tfq_ginv.hamiltonians.ground import GroundSolver, plus_state
from tfq_ginv.hamiltonians.sector import require_solvable
from tfq_ginv.paulis.dense import walsh_hadamard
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
        return start.final_state_vector(qubit_order=qubits, dtype=np.complex128)
    return np.asarray(start)


def start_circuit(start: Start, driver: Spelled, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """The circuit of a checked start. None is the ground state of `driver`."""
    if isinstance(start, cirq.AbstractCircuit):
        return start.unfreeze()
    if start is not None:
        return prepare(np.asarray(start), qubits)
    if all(len(word.replace("I", "")) <= 1 for word, _ in driver):
        return cirq.Circuit(_against_fields(driver, qubits))
    _require_preparable(len(qubits))
    level = GroundSolver([driver], plus_state(len(qubits)), strict=False).level(np.zeros(0))
    return prepare(level.sector.expand(level.state), qubits)


def transverse_driver(n: int) -> Spelled:
    """-sum X, whose ground state is the plus state."""
    return tuple(("I" * j + "X" + "I" * (n - j - 1), -1.0) for j in range(n))


def prepare(state: np.ndarray, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """A circuit from |0...0> to `state`, phase included.

    It holds uniformly controlled rotations: under 2^n CNOTs for a real state, else twice that.
    """
    _require_preparable(len(qubits))
    phases = np.angle(state) if state.imag.any() else np.zeros(len(state))
    sizes = abs(state) if state.imag.any() else state.real
    stages = []
    for target in reversed(range(len(qubits))):
        turns = 2 * np.arctan2(sizes[1::2], sizes[::2])
        twists = phases[1::2] - phases[::2]
        stages.append(
            [
                _uniformly_controlled(cirq.ry, turns, qubits[:target], qubits[target]),
                _uniformly_controlled(cirq.rz, twists, qubits[:target], qubits[target]),
            ]
        )
        sizes, phases = np.hypot(sizes[::2], sizes[1::2]), (phases[::2] + phases[1::2]) / 2
    phase = [cirq.global_phase_operation(np.exp(1j * phases[0]))] if phases[0] else []
    return cirq.Circuit(cirq.I.on_each(qubits), stages[::-1], phase)


def _uniformly_controlled(
    rotation: Callable[[float], cirq.Gate],
    angles: np.ndarray,
    controls: Sequence[cirq.Qid],
    target: cirq.Qid,
) -> Iterator[cirq.Operation]:
    """rotation(angles[j]) on `target` where the controls hold j, along a Gray code."""
    if not angles.any():
        return
    shares = walsh_hadamard(angles) / len(angles)
    codes = [k ^ (k >> 1) for k in range(len(angles))]
    for code, following in zip(codes, [*codes[1:], 0], strict=True):
        yield rotation(shares[code]).on(target)
        if controls:
            yield cirq.CNOT(controls[-(code ^ following).bit_length()], target)


def _against_fields(driver: Spelled, qubits: Sequence[cirq.Qid]) -> Iterator[cirq.Operation]:
    """Turns each qubit against its own field. A qubit without one takes the plus state."""
    for j, qubit in enumerate(qubits):
        x, y, z = (-sum(c for word, c in driver if word[j] == letter) for letter in "XYZ")
        yield cirq.ry(np.arctan2(np.hypot(x, y), z) if x or y or z else np.pi / 2).on(qubit)
        if y or x < 0:
            yield cirq.rz(np.arctan2(y, x)).on(qubit)


def _require_preparable(n: int) -> None:
    limits.require_at_most(n, limits.PREPARED_QUBITS, "qubits of an arbitrary state to prepare")
