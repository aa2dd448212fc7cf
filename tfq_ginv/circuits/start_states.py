"""Circuits from |0...0> to states that a symmetry keeps.

Each takes a number of line qubits, or the qubits, which it sorts. Integers index that order.
"""

import numbers
from collections.abc import Iterable, Sequence

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.checks import as_qubits, integer
from tfq_ginv.groups.base import Qubits


def singlets(n: Qubits, pairs: Iterable[tuple[int, int]] | None = None) -> cirq.Circuit:
    """(|01> - |10>) / sqrt(2) on each pair: a state of total spin 0, which `SU2` keeps.

    Args:
        pairs: They hold each qubit once. By default (0, 1), (2, 3) and so on. Each qubit with the
            opposite one, (j, j + n / 2), gives a state that `Dihedral(n)` keeps too, up to a sign.

    >>> print(cirq.dirac_notation(singlets(2).final_state_vector()))
    0.71|01⟩ - 0.71|10⟩
    """
    qubits = sorted(as_qubits(n))
    if len(qubits) % 2:
        raise ValueError(f"Singlets need an even number of qubits, got {len(qubits)}.")
    chosen = [(j, j + 1) for j in range(0, len(qubits), 2)] if pairs is None else [*pairs]
    paired = sorted(index for pair in chosen for index in pair)
    if paired != list(range(len(qubits))) or any(len(pair) != 2 for pair in chosen):
        raise ValueError(
            f"`pairs` must be pairs that hold each of 0 to {len(qubits) - 1} once, got {chosen}."
        )
    return cirq.Circuit(
        cirq.X.on_each(qubits),
        (cirq.H(qubits[first]) for first, _ in chosen),
        (cirq.CNOT(qubits[first], qubits[second]) for first, second in chosen),
    )


def filled(n: Qubits, particles: int | Iterable[int]) -> cirq.Circuit:
    """The basis state with ones on the first `particles` qubits, or on those that it lists.

    `ParticleNumber` keeps it, up to a phase.

    >>> print(cirq.dirac_notation(filled(4, [0, 2]).final_state_vector()))
    |1010⟩
    """
    qubits = sorted(as_qubits(n))
    if isinstance(particles, numbers.Number):
        particles = range(_filling(particles, len(qubits)))
    places = [*particles]  # type: ignore[misc]
    ones = set(places)
    if len(ones) < len(places) or not ones <= set(range(len(qubits))):
        raise ValueError(
            f"`particles` must list distinct places from 0 to {len(qubits) - 1}, got {places}."
        )
    return cirq.Circuit((cirq.X if j in ones else cirq.I)(qubit) for j, qubit in enumerate(qubits))


def dicke(n: Qubits, particles: int) -> cirq.Circuit:
    """The even superposition of all basis states with that many ones.

    `Symmetric` keeps it, and `ParticleNumber` up to a phase. With k the number of ones or of zeros,
    whichever is less, it takes under 6 k n CNOTs, and k n may be 2,500.

    >>> print(cirq.dirac_notation(dicke(3, 1).final_state_vector()))
    0.58|001⟩ + 0.58|010⟩ + 0.58|100⟩
    """
    qubits = sorted(as_qubits(n))
    ones = _filling(particles, len(qubits))
    fewer = min(ones, len(qubits) - ones)
    circuit = symmetric_state(np.eye(1, len(qubits) + 1, fewer)[0], qubits)
    return circuit if fewer == ones else circuit + cirq.X.on_each(qubits)


def _filling(particles: object, n: int) -> int:
    count = integer(particles, "`particles`", least=0)
    if count > n:
        raise ValueError(f"{n} qubits hold at most {n} particles, but `particles` is {count}.")
    return count


def symmetric_state(amplitudes: np.ndarray, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """The state with these Dicke amplitudes, up to a phase.

    It writes the number k of ones in unary, and spreads them out (Baertschi and Eidenbenz).
    With up to k ones among n, that takes under 6 k n CNOTs.
    """
    n, most = len(amplitudes) - 1, int(np.flatnonzero(amplitudes)[-1])
    if most * n > limits.EXPORTED_DICKE_STEPS:
        raise limits.TooLargeError(
            f"Preparing up to {most} ones among {n} qubits takes too deep a circuit: the product "
            f"of the two may be {limits.EXPORTED_DICKE_STEPS:,}."
        )
    sizes, gates = abs(amplitudes), cirq.I.on_each(qubits)
    for k, qubit in enumerate(qubits[:most]):
        turn = cirq.ry(2 * np.arctan2(np.linalg.norm(sizes[k + 1 :]), sizes[k])).on(qubit)
        twist = cirq.rz(np.angle(amplitudes[k + 1]) - np.angle(amplitudes[k])).on(qubit)
        gates += [turn.controlled_by(*qubits[:k][-1:]), twist]
    # Of m qubits that start with k ones, the first keeps its one with the probability k / m.
    for first, *others in (qubits[start:] for start in range(n - 1)):
        for k, target in enumerate(others[:most], 1):
            angle = np.arccos(np.sqrt(k / (len(others) + 1)))
            move = cirq.CNOT(target, first)
            gates += [move, *_controlled_ry(2 * angle, target, first, *others[: k - 1][-1:]), move]
    return cirq.Circuit(gates)


def _controlled_ry(angle: float, target: cirq.Qid, *controls: cirq.Qid) -> list[cirq.Operation]:
    """For one control or two."""
    share, flips = angle / 2 ** len(controls), [cirq.CNOT(one, target) for one in controls] * 2
    return [op for k, flip in enumerate(flips) for op in (cirq.ry((-1) ** k * share)(target), flip)]
