"""A circuit for a state with a definite number of ones, in a depth set by its amplitudes."""

from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.states import Sector


def sector_circuit(
    sector: type[Sector], amplitudes: np.ndarray, qubits: Sequence[cirq.Qid]
) -> cirq.Circuit:
    """From |0...0> to one state of `sector`, but for a global phase.

    It walks through the bit strings, moving a single one at each step. A Givens rotation that the
    other ones control acts on just those two strings, and hands on all that the later ones need.
    """
    bits, used = sector.bits(), np.flatnonzero(amplitudes)
    walk = used
    if len(used) > 1:
        advice = "Its circuit would be too deep. Give the data as circuits."
        steps, what = sector.size * sector.ones, "amplitudes times ones in a state to prepare"
        limits.require_at_most(steps, limits.EXPORTED_SECTOR_STEPS, what, advice)
        walk = _revolving_door(bits)
        first, *_, last = np.flatnonzero(amplitudes[walk])
        walk = walk[first : last + 1]
    strings, sizes, phases = bits[walk], abs(amplitudes[walk]), np.angle(amplitudes[walk])
    gates = [cirq.I.on_each(qubits), (cirq.X(qubits[j]) for j in np.flatnonzero(strings[0]))]
    for k in range(len(walk) - 1):
        moves = strings[k + 1] - strings[k]
        source, target = qubits[moves.argmin()], qubits[moves.argmax()]
        controls = [qubits[j] for j in np.flatnonzero(strings[k] & strings[k + 1])]
        angle = 2 * np.arctan2(np.linalg.norm(sizes[k + 1 :]), sizes[k])
        turn = cirq.ry(angle).on(target), cirq.Z(target) ** ((phases[k + 1] - phases[k]) / np.pi)
        move = cirq.CNOT(target, source)
        gates += [move, [gate.controlled_by(source, *controls) for gate in turn], move]
    return cirq.Circuit(gates)


def _revolving_door(bits: np.ndarray) -> np.ndarray:
    """The order of the reflected Gray code, in which neighbours of one weight differ by a move."""
    return np.lexsort(np.bitwise_xor.accumulate(bits, axis=1).T[::-1])
