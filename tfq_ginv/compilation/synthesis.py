"""States, words and matrices as gates on one or two qubits."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import cirq
import numpy as np
import scipy.linalg

from tfq_ginv import limits
from tfq_ginv.paulis.dense import walsh_hadamard

TO_Z_BASIS: dict[str, cirq.Gate] = {"X": cirq.H, "Y": cirq.X**0.5}
FIXED_GATES = (cirq.H, cirq.CNOT, cirq.CZ, cirq.X**0.5, cirq.X**-0.5)

_POWERS: dict[str, cirq.Gate] = {"X": cirq.X, "Y": cirq.Y, "Z": cirq.Z}
_POWERS |= {"XX": cirq.XX, "YY": cirq.YY, "ZZ": cirq.ZZ}


def word_power(word: Mapping[cirq.Qid, str], exponent: cirq.TParamVal) -> list[cirq.Operation]:
    """The Pauli word to a power, which is exp(-i pi exponent word / 2) up to a phase."""
    if (letters := "".join(word.values())) in _POWERS:
        return [cirq.pow(_POWERS[letters], exponent).on(*word)]
    change = [TO_Z_BASIS[letter](qubit) for qubit, letter in word.items() if letter != "Z"]
    change += [cirq.CNOT(*pair) for pair in itertools.pairwise(word)]
    undone = [cirq.inverse(one) for one in reversed(change)]
    return [*change, cirq.Z([*word][-1]) ** exponent, *undone]


def elementary_gates(matrix: np.ndarray, qubits: Sequence[cirq.Qid]) -> Iterator[cirq.Operation]:
    """A unitary on one or two qubits, up to a phase, as rotations about Y and Z, and CZ."""
    if len(qubits) == 1:
        angles = cirq.deconstruct_single_qubit_matrix_into_angles(matrix)
        for gate, angle in zip((cirq.rz, cirq.ry, cirq.rz), angles, strict=True):
            # Small but not zero, so that circuits of one shape give the same gates.
            yield gate(angle or 1e-30).on(*qubits)
        return
    first, second = qubits
    for part in cirq.two_qubit_matrix_to_cz_operations(
        first, second, matrix, allow_partial_czs=False, clean_operations=False
    ):
        is_cz = len(part.qubits) == 2
        yield from [part] if is_cz else elementary_gates(cirq.unitary(part), part.qubits)


def matrix_gates(matrix: np.ndarray, qubits: tuple[cirq.Qid, ...]) -> list[cirq.Operation]:
    """A unitary, phase included, as about 4^n gates on fewer qubits."""
    return _matrix_gates(matrix.astype(complex).tobytes(), qubits)


@functools.lru_cache(64)
def _matrix_gates(data: bytes, qubits: tuple[cirq.Qid, ...]) -> list[cirq.Operation]:
    matrix = np.frombuffer(data, complex).reshape(2 ** len(qubits), -1)
    # Cirq's takes the fewest gates, but it fails where eigenvalues nearly coincide.
    try:
        parts = list(cirq.quantum_shannon_decomposition(list(qubits), matrix))
    except (ValueError, ArithmeticError, IndexError):  # The last, where it leaves a qubit idle.
        parts = []
    return with_phase(parts, qubits, matrix) or list(_shannon_step(matrix, qubits))


def _shannon_step(matrix: np.ndarray, qubits: tuple[cirq.Qid, ...]) -> Iterator[cirq.Operation]:
    """Four matrices on all qubits but the first, between three multiplexed rotations of that."""
    first, *others = qubits

    def multiplexed(if_zero: np.ndarray, if_one: np.ndarray) -> Iterator[cirq.Operation]:
        # Schur's basis is unitary however close the eigenvalues lie.
        squares, basis = scipy.linalg.schur(if_zero @ if_one.conj().T, output="complex")
        roots = np.sqrt(np.diagonal(squares))
        yield cirq.MatrixGate(roots[:, None] * basis.conj().T @ if_one).on(*others)
        yield from _uniformly_controlled(cirq.rz, -2 * np.angle(roots), others, first)
        yield cirq.MatrixGate(basis).on(*others)

    half = len(matrix) // 2
    after, angles, before = scipy.linalg.cossin(matrix, half, half, separate=True)
    yield from multiplexed(*before)
    yield from _uniformly_controlled(cirq.ry, 2 * angles, others, first)
    yield from multiplexed(*after)


def with_phase(
    parts: list[cirq.Operation], qubits: tuple[cirq.Qid, ...], matrix: np.ndarray
) -> list[cirq.Operation] | None:
    """`parts` and the global phase with which they make `matrix`, or None if they do not."""
    made = cirq.Circuit(parts).unitary(qubits, qubits_that_should_be_present=qubits)
    phase = np.exp(1j * np.angle(np.vdot(made, matrix)))
    if not abs(phase * made - matrix).max() <= 1e-6:
        return None
    return parts if abs(phase - 1) < 1e-12 else [*parts, cirq.global_phase_operation(phase)]


def state_circuit(state: np.ndarray, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """A circuit from |0...0> to `state`, phase included.

    It holds uniformly controlled rotations: under 2^n CNOTs for a real state, else twice that.
    """
    require_preparable(len(qubits))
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


def require_preparable(n: int) -> None:
    limits.require_at_most(n, limits.PREPARED_QUBITS, "qubits of an arbitrary state to prepare")
