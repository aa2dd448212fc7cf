"""Circuits that measure several copies of a state at once. None holds a measurement gate."""

from collections.abc import Iterable, Sequence

import cirq
import numpy as np

Register = Sequence[cirq.Qid]


def bell_basis(first: Register, second: Register) -> cirq.Circuit:
    """Rotates each pair (first[j], second[j]) from the Bell basis to the computational basis.

    The pair then reads 00 for Phi+ and 11 for the singlet, where SWAP is -1.
    """
    pairs = zip(first, second, strict=True)
    return cirq.Circuit([cirq.CNOT(a, b), cirq.H(a)] for a, b in pairs)


def hadamard_test(
    ancilla: cirq.Qid, swaps: Iterable[tuple[cirq.Qid, cirq.Qid]], imaginary: bool = False
) -> cirq.Circuit:
    """Makes <Z> on `ancilla` the real or imaginary part of <P>, where P applies `swaps` in order.

    For disjoint swaps and the real part, this is the swap test: U^dagger Z U = Z x SWAP.
    """
    return cirq.Circuit(
        cirq.H(ancilla),
        (cirq.CSWAP(ancilla, a, b) for a, b in swaps),
        [cirq.S(ancilla) ** -1] if imaginary else [],
        cirq.H(ancilla),
    )


def toffoli_swap_test(ancilla: cirq.Qid, first: Register, second: Register) -> cirq.Circuit:
    """A swap test with four CNOTs a pair, and U^dagger Z U = Z x SWAP like the Hadamard test.

    After a change to the Bell basis, a Toffoli that is right up to signs flips `ancilla` for each
    singlet. For one pair the Schmidt rank across the ancilla is 3; the Hadamard test's is 2. The
    circuit has the properties that Larocca et al., App. D, describe, but is not the published one.
    """
    turn, back = cirq.ry(np.pi / 4).on(ancilla), cirq.ry(-np.pi / 4).on(ancilla)
    circuit = bell_basis(first, second)
    for a, b in zip(first, second, strict=True):
        circuit.append([turn, cirq.CNOT(b, ancilla), turn, cirq.CNOT(a, ancilla)])
        circuit.append([back, cirq.CNOT(b, ancilla), back])
    return circuit
