"""Seeded random circuits that conserve the number of ones, or its parity, however written."""

import itertools

import cirq
import numpy as np
import scipy.linalg
from random_circuits import random_angle

from tfq_ginv import gates


def hopping_words(width, ring=False):
    """XX and YY on each bond."""
    bonds = [(j, (j + 1) % width) for j in range(width if ring else width - 1)]
    return [
        "".join(letter if j in bond else "I" for j in range(width))
        for bond in bonds
        for letter in "XY"
    ]


def number_matrix(rng, width):
    ones = np.bitwise_count(np.arange(2**width))
    entries = rng.normal(size=(2**width, 2**width, 2)) @ [1, 1j] * (ones[:, None] == ones)
    return cirq.MatrixGate(scipy.linalg.expm(entries - entries.conj().T))


def givens_by_hand(angle, a, b):
    return [cirq.CNOT(a, b), cirq.ry(angle).on(a).controlled_by(b), cirq.CNOT(a, b)]


def double_excitation(angle):
    words = ["XXXY", "XXYX", "XYXX", "YXXX", "YYYX", "YYXY", "YXYY", "XYYY"]
    return gates.PauliEvolution(words, [1, 1, -1, -1, -1, -1, 1, 1], angle)


def in_cnots(letters, angle, qubits):
    """exp(-i angle P / 2) as a ladder."""
    turns = {"X": cirq.H, "Y": cirq.X**0.5, "Z": cirq.I}
    ladder = [turns[letter](qubit) for letter, qubit in zip(letters, qubits, strict=True)]
    ladder += cirq.CNOT.on_each(itertools.pairwise(qubits))
    return [ladder, cirq.rz(angle)(qubits[-1]), cirq.inverse(ladder)]


def number_gates(rng, qubits):
    """One maker for each way of writing a conserving gate. They need five qubits or more."""
    a, b, c, d, *rest = qubits
    t, s = random_angle(rng), random_angle(rng)
    string, chain = "Z" * (len(qubits) - 2), hopping_words(5)
    bonds = [[(word, 1.0) for word in chain[k : k + 2]] for k in range(0, 8, 2)]
    terms = [bonds[0] + bonds[2], bonds[1] + bonds[3], [("ZZIII", 0.5), ("IIIZI", 0.2)]]
    schedule = rng.normal(size=(3, 3, 2)) / 2
    return [
        lambda: cirq.rz(t)(a),
        lambda: cirq.T(a),
        lambda: cirq.CZ(a, b) ** t,
        lambda: cirq.CCZ(a, b, c) ** t,
        lambda: cirq.ISWAP(a, b) ** t,
        lambda: cirq.SWAP(a, b) ** t,
        lambda: cirq.SWAP(a, b),
        lambda: cirq.givens(t)(a, b),
        lambda: cirq.FSimGate(t, s)(a, b),
        lambda: cirq.PhasedFSimGate(t, 0.3, s, 0.1, t)(a, b),
        lambda: cirq.PhasedISwapPowGate(phase_exponent=s, exponent=t)(a, b),
        lambda: [cirq.XX(a, b) ** t, cirq.ZZ(a, b) ** s, cirq.YY(a, b) ** t],
        lambda: [gate.on_each([(a, b), (c, d)]) for gate in (cirq.XX**t, cirq.YY**t)],
        lambda: cirq.CSWAP(a, b, c),
        lambda: (cirq.ISWAP(a, b) ** t).controlled_by(c, d, control_values=[0, 1]),
        lambda: number_matrix(rng, 3)(a, b, c),
        lambda: givens_by_hand(t, a, b),
        lambda: [in_cnots("XZY", t, [a, b, c]), in_cnots("YZX", -t, [a, b, c])],
        lambda: double_excitation(t)(a, b, c, d),
        lambda: gates.PauliEvolution([f"X{string}X", f"Y{string}Y"], [1, 1], t)(*qubits),
        lambda: gates.PauliEvolution([f"Z{string}Z"], [0.4], t)(*qubits),
        lambda: gates.PauliEvolution(["XX", "YY", "ZI"], [1, 1, 0.7], t)(a, b),
        lambda: gates.PauliEvolution(["XY", "YX", "ZI"], [t, -t, s])(a, b),
        lambda: gates.PauliEvolution([*chain, "ZZIII"], [0.3] * 9, t)(a, b, c, d, rest[0]),
        lambda: gates.PauliEvolution([*chain, "IIZII"], [t] * 8 + [s], 0.4)(a, b, c, d, rest[0]),
        lambda: gates.ProductFormula(terms, [[0], [1], [2]], schedule, [1.0, t])(*qubits[:5]),
        lambda: gates.ProductFormula(terms, [[0, 1], [2]], schedule, [1.0, t])(*qubits[:5]),
        lambda: cirq.global_phase_operation(1j),
    ]


def parity_gates(rng, qubits):
    a, b, c, d, *_ = qubits
    t = random_angle(rng)
    return [
        lambda: cirq.XX(a, b) ** t,
        lambda: cirq.YY(a, b) ** 0.3,
        lambda: cirq.X(a),
        lambda: cirq.Y(a),
        lambda: in_cnots("XZY", t, [a, b, c]),
        lambda: [cirq.CNOT(a, b), cirq.rx(t)(a), cirq.CNOT(a, b)],
        lambda: gates.PauliEvolution(["XXII", "IYYI", "ZIIZ"], [1, t, 0.3], 0.5)(a, b, c, d),
    ]


def start(rng, qubits):
    """Operations that prepare a definite number of ones, and that number."""
    a, b, c, d, *rest = rng.permutation(qubits)
    singlet = [cirq.X(a), cirq.H(a), cirq.X(b), cirq.CNOT(a, b)]
    dual_rail = [cirq.ry(random_angle(rng))(c), cirq.CNOT(c, d), cirq.X(c)]
    flips = [cirq.rx(np.pi)(qubit) if rng.random() < 0.5 else cirq.X(qubit) for qubit in rest]
    chosen = [part for part in (singlet, dual_rail, *flips) if rng.random() < 0.6]
    return chosen, len(chosen)


def body(rng, qubits, length, parity=False):
    operations = []
    for _ in range(length):
        order = list(rng.permutation(qubits))
        makers = (parity_gates if parity and rng.random() < 0.5 else number_gates)(rng, order)
        operations.append(makers[rng.integers(len(makers))]())
    return operations


def in_order(*operations):
    """A circuit that keeps the operations in the order given."""
    return cirq.Circuit(map(cirq.Moment, cirq.flatten_to_ops(operations)))
