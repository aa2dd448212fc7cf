"""The orders of a sample's qubits that a group makes equivalent, and which of them to measure.

Renaming qubits never changes what an experiment gives without noise. Under uneven noise, the mean
is invariant if x and g x are measured through the same set of circuits. So the set is chosen by
what the renamed circuit looks like: its couplings have the least of some fixed random score.
Those circuits have one shape, and so they share a sweep. Where all permutations are too many to
score, colour refinement finds such orders.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence

import cirq
import numpy as np
from sympy.combinatorics import Permutation, PermutationGroup

from tfq_ginv import limits, paulis
from tfq_ginv.compilation.angles import Angles
from tfq_ginv.compilation.expressions import Expressions
from tfq_ginv.compilation.lowered import lower
from tfq_ginv.compilation.primitives import Matrix, rotations, support
from tfq_ginv.gates import PauliEvolution
from tfq_ginv.groups import Group
from tfq_ginv.groups.automorphisms import canonical_orders
from tfq_ginv.measurement.preparations import Amplitudes

MOST_PLACEMENTS = 24

Order = tuple[int, ...]
"""Where each qubit goes."""


def placements(
    group: Group,
    circuit: cirq.Circuit,
    qubits: Sequence[cirq.Qid],
    names: Sequence[str],
    values: np.ndarray,
) -> list[list[Order]]:
    """For each row of `values`, the orders of the group's `qubits` in which to run `circuit`."""
    orders, size = _orders(group)
    if len(orders) < size == math.factorial(group.n):
        couplings, angles = _tables(circuit, qubits, names, values)
        return [canonical_orders(one, MOST_PLACEMENTS) for one in angles << 16 | couplings]
    if size == 1 or len(orders) < size:
        return [[*map(tuple, orders.tolist())]] * len(values)
    chosen, alike = [], {}
    for couplings, angles in zip(*_tables(circuit, qubits, names, values), strict=True):
        if (key := couplings.tobytes()) not in alike:
            scores = _scores(couplings, orders)
            alike[key] = orders[scores == scores.min()]
        own = alike[key]
        if len(own) > MOST_PLACEMENTS:
            # Where the angles tell nothing apart, a fixed shuffle spreads the choice.
            own = np.random.default_rng(0).permutation(own)
            own = own[np.argsort(_scores(angles, own), kind="stable")[:MOST_PLACEMENTS]]
        chosen.append(sorted(map(tuple, own.tolist())))
    return chosen


@functools.lru_cache(16)
def _orders(group: Group) -> tuple[np.ndarray, int]:
    """The group's permutations of qubits, or a random few of too many, and their number."""
    images = [one.permutation for one in group.unitaries if one.permutation] or [(*range(group.n),)]
    generated = PermutationGroup([Permutation(list(image)) for image in images])
    if (count := int(generated.order())) <= limits.LISTED_PERMUTATIONS:
        return np.array(sorted(generated.generate(af=True))), count
    ranks = (int(share * count) for share in np.random.default_rng(0).random(MOST_PLACEMENTS))
    return np.array([generated.coset_unrank(rank, af=True) for rank in ranks]), count


def _scores(table: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """A hash of the table under each order. Integers keep equal tables' hashes equal."""
    weights = np.random.default_rng(0).integers(1 << 62, size=table.shape)
    scores = np.zeros(len(orders), np.int64)
    for a, b in np.argwhere(table):
        scores += table[a, b] * weights[orders[:, a], orders[:, b]]
    return scores


def _tables(
    circuit: cirq.Circuit, qubits: Sequence[cirq.Qid], names: Sequence[str], values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row and pair of qubits, how many gates couple them, and the sum of their angles."""
    register = [*sorted(circuit.all_qubits().difference(qubits)), *reversed(qubits)]
    gates = (one for one in circuit.all_operations() if not isinstance(one.gate, Amplitudes))
    lowered = lower(gates, register, expressions := Expressions(names))
    filled = np.ones((len(values), expressions.width))
    filled[:, 1 : 1 + len(names)] = values
    expressions.fill(filled)
    slots = Angles(lowered.slots.arrays()).of(filled)
    couplings, angles = np.zeros((2, len(values), len(qubits), len(qubits)), np.int64)
    for gate in lowered.gates:
        for part in [gate] if isinstance(gate, Matrix) else rotations(gate):
            size = np.ones(1) if isinstance(part, Matrix) else slots[:, part.slot]
            mask = (support(part) | getattr(gate, "controls", 0)) & (1 << len(qubits)) - 1
            places = [bit.bit_length() - 1 for bit in paulis.bits(mask)]
            for a, b in itertools.product(places, repeat=2):
                couplings[:, a, b] += (size != 0) & (a != b)
                angles[:, a, b] += np.rint(size % (2 * np.pi) * 1e6).astype(np.int64)
    return couplings, angles


def renamed(circuit: cirq.AbstractCircuit, moves: Mapping[cirq.Qid, cirq.Qid]) -> cirq.Circuit:
    """The circuit on other qubits, written so that a symmetric part stays as it is."""
    moments = (
        sorted((_renamed(one, moves) for one in moment), key=lambda one: sorted(one.qubits))
        for moment in circuit
    )
    return cirq.Circuit.from_moments(*map(cirq.Moment, moments))


def _renamed(operation: cirq.Operation, moves: Mapping[cirq.Qid, cirq.Qid]) -> cirq.Operation:
    gate, qubits = operation.gate, [moves.get(qubit, qubit) for qubit in operation.qubits]
    axes = sorted(range(len(qubits)), key=qubits.__getitem__)
    if isinstance(gate, PauliEvolution):
        words = ("".join(word[axis] for axis in axes) for word in gate.words)
        terms = sorted(
            zip(words, gate.coefficients, strict=True), key=lambda one: one[0], reverse=True
        )
        gate = PauliEvolution([word for word, _ in terms], [size for _, size in terms], gate.time)
    elif isinstance(gate, Amplitudes):
        gate = Amplitudes(gate.vector.reshape((2,) * len(axes)).transpose(axes).ravel())
    elif isinstance(gate, cirq.MatrixGate):
        tensor = cirq.unitary(gate).reshape((2,) * 2 * len(axes))
        tensor = tensor.transpose([*axes, *(axis + len(axes) for axis in axes)])
        gate = cirq.MatrixGate(tensor.reshape(1 << len(axes), -1), unitary_check=False)
    else:
        return operation.with_qubits(*qubits)
    return gate.on(*sorted(qubits))
