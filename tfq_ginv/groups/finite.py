"""Finite groups from their generators, which may have been rounded.

A matrix in single precision, or typed to seven decimals, has infinite order as it stands. It is
replaced by the exact one that lies within its rounding, so that nothing else needs a tolerance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cirq
import numpy as np
import scipy.linalg

from tfq_ginv import limits
from tfq_ginv.groups.elements import Element, matrix_gate
from tfq_ginv.progress import pulse

_EXACT = 1e-13
_ROUNDED = 3e-7  # What rounding changes in one gate.
_SAME, _DISTINCT = 1e-9, 1e-5  # Distances between elements. Only rounding leads in between.
_ORDERS = np.arange(1, 201)[:, None]
_AVERAGED_ENTRIES = 2**25


class _Table(NamedTuple):
    paths: list[tuple[int, ...]]  # For each element, generators that give it, first to last.
    products: np.ndarray  # [elements, generators]: the element followed by the generator.
    error: float  # The largest distance between two products that were taken as equal.


def elements(generators: Sequence[Element], n: int) -> list[Element] | None:
    """All elements up to phase, or None if there are too many."""
    table = _table(generators, n, limits.LISTED_ELEMENTS)
    if table is None or table.error > _SAME:
        return None
    return [
        Element.chain(n, [generators[i] for i in path], f"generators {list(path)}")
        for path in table.paths
    ]


def made_exact(generators: Sequence[Element], n: int) -> Sequence[Element]:
    """Generators within rounding of these, whose orders and relations hold exactly."""
    exact = [Element(n, tuple(map(_exact_gate, v.operations)), v.name) for v in generators]
    most = min(limits.LISTED_ELEMENTS, _AVERAGED_ENTRIES >> 2 * n)
    table = _table(exact, n, most) if most and exact != list(generators) else None
    if table is None or table.error < 100 * _EXACT:
        return exact
    # Each element's matrix is off in its own way. The mean of V(g h) V(h)† over all h is off by one
    # change of basis for all g, up to second order, and that keeps every relation.
    matrices = [v.matrix() for v in exact]
    known = {table.paths[0]: np.eye(2**n)}
    for path in table.paths[1:]:
        known[path] = matrices[path[-1]] @ known[path[:-1]]
    products, line = list(known.values()), cirq.LineQubit.range(n)
    for index, matrix in enumerate(matrices):
        total = np.zeros_like(matrix)
        for before, after in zip(products, table.products[:, index], strict=True):
            guess = products[after] @ before.conj().T
            total += guess * np.vdot(guess, matrix)  # The overlap aligns the phase.
        gate = matrix_gate(scipy.linalg.polar(total)[0])
        exact[index] = Element(n, (gate.on(*line),), exact[index].name)
    return exact


def _exact_gate(op: cirq.Operation) -> cirq.Operation:
    """For a rounded matrix or angle, the nearest unitary, with a finite order if one is near."""
    if not isinstance(op.gate, cirq.MatrixGate | cirq.EigenGate):
        return op
    if isinstance(op.gate, cirq.EigenGate) and op.gate.exponent % 0.125 == 0:
        return op
    matrix = cirq.unitary(op).astype(complex)
    probe = np.random.default_rng(0).random(len(matrix))
    is_unitary = abs(matrix.conj().T @ (matrix @ probe) - probe).max() < _EXACT
    if is_unitary and isinstance(op.gate, cirq.MatrixGate):
        return op
    triangle, basis = scipy.linalg.schur(matrix, output="complex")
    values = triangle.diagonal()
    turns = np.angle(values / values[0]) / (2 * np.pi)
    fractions = np.round(_ORDERS * turns) / _ORDERS
    errors = 2 * np.pi * abs(fractions - turns).max(axis=1)
    closest = np.argmax(errors < _ROUNDED)
    if errors[closest] < _ROUNDED and fractions[closest].any():
        if is_unitary and errors[closest] < _EXACT:
            return op
        turns = fractions[closest]
    elif is_unitary:
        return op
    phases = np.exp(1j * (np.angle(values[0]) + 2 * np.pi * turns))
    return matrix_gate(basis * phases @ basis.conj().T).on(*op.qubits)


def _table(generators: Sequence[Element], n: int, most: int) -> _Table | None:
    """Tells elements apart by what they do to a generic state. None if there are over `most`."""
    start, *probes = np.random.default_rng(0).normal(size=(7, 2**n, 2)) @ [1, 1j]
    found: list[tuple[tuple[int, ...], np.ndarray]] = [((), start / np.linalg.norm(start))]
    readers = np.array(probes)
    marks = np.empty((most + len(generators), len(readers)))
    marks[0] = abs(readers @ found[0][1])
    products, error = [], 0.0
    for path, state in found:
        pulse()
        for index, generator in enumerate(generators):
            image = generator.apply(state)
            marks[len(found)] = mark = abs(readers @ image)
            distances = abs(marks[: len(found) + 1] - mark).max(axis=1)
            match = np.argmax(distances < _DISTINCT)
            products.append(match)
            error = max(error, distances[match])
            if match == len(found):
                found.append(((*path, index), image))
        if len(found) > most:
            return None
    table = np.reshape(products, (len(found), len(generators)))
    return _Table([path for path, _ in found], table, error)
