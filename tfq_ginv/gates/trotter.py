"""Trotter-Suzuki splittings of a Pauli sum, and bounds on their error."""

import math

import cirq
import numpy as np

from tfq_ginv import paulis
from tfq_ginv.checks import one_of, positive_integer
from tfq_ginv.paulis.strings import Real, Spelled, to_pauli_sum

_ORDERS = (1, 2, 4, 6, 8)


def formula(
    terms: Spelled, time: Real, steps: int, order: int
) -> tuple[list, list, np.ndarray, list]:
    """The arguments of the `ProductFormula` that splits exp(-i time terms) into commuting parts."""
    fractions = np.tile(_stage_fractions(steps, order), steps) / steps
    parts = _commuting_parts(terms)
    # One generator for the terms of a part that share their symbolic factor.
    generators: dict[tuple[int, Real], list[tuple[str, float]]] = {}
    for part_index, part in enumerate(parts):
        for word, weight in part:
            number, symbolic = (weight, 1) if isinstance(weight, float) else weight.as_coeff_Mul()
            generators.setdefault((part_index, symbolic), []).append((word, float(number)))
    symbolic_factors = list(dict.fromkeys(symbolic for _, symbolic in generators))
    schedule = np.zeros((len(fractions), len(generators), len(symbolic_factors)))
    factors: list[list[int]] = [[] for _ in parts]
    for index, (part_index, symbolic) in enumerate(generators):
        applied_twice = order > 1 and part_index < len(parts) - 1
        schedule[:, index, symbolic_factors.index(symbolic)] = fractions / (1 + applied_twice)
        factors[part_index].append(index)
    if order > 1:
        factors += factors[-2::-1]
    parameters = [time * symbolic for symbolic in symbolic_factors]
    return list(generators.values()), factors, schedule, parameters


def error_bound(terms: Spelled, time: float, steps: int, order: int) -> float:
    """Bounds the spectral-norm error of `formula`, with sum_k |c_k| for the norm of a Pauli sum.

    Orders 1 and 2 use nested commutators. Higher orders use Taylor's remainder, which is looser.
    """
    fractions = _stage_fractions(steps, order)
    qubits = cirq.LineQubit.range(len(terms[0][0]))
    parts = [to_pauli_sum(part, qubits) for part in _commuting_parts(terms)]
    if len(parts) == 1:
        return 0.0
    if order > 2:
        stretch = np.abs(fractions).sum()
        norm = sum(_norm(part) for part in parts)
        constant = (1 + stretch ** (order + 1)) * norm ** (order + 1) / math.factorial(order + 1)
    else:
        constant = 0.0
        for index, part in enumerate(parts):
            rest = sum(parts[index + 1 :], cirq.PauliSum())
            inner = _commutator(rest, part)
            if order == 1:
                constant += _norm(inner) / 2
            else:
                constant += _norm(_commutator(rest, inner)) / 12
                constant += _norm(_commutator(part, inner)) / 24
    return min(2.0, float(constant * steps * abs(time / steps) ** (order + 1)))


def _stage_fractions(steps: int, order: int) -> np.ndarray:
    """The share of one step that each first- or second-order stage takes (Suzuki's recursion)."""
    steps = positive_integer(steps, "steps")
    one_of(order, "order", _ORDERS)
    fractions = np.ones(1)
    for reached in range(4, order + 1, 2):
        outer = 1 / (4 - 4 ** (1 / (reached - 1)))
        fractions = np.kron([outer, outer, 1 - 4 * outer, outer, outer], fractions)
    return fractions


def _commuting_parts(terms: Spelled) -> list[list[tuple[str, Real]]]:
    parts = paulis.commuting_parts([[paulis.masks(word)] for word, _ in terms])
    return [[terms[index] for index in part] for part in parts]


def _commutator(left: cirq.PauliSum, right: cirq.PauliSum) -> cirq.PauliSum:
    return left * right - right * left


def _norm(pauli_sum: cirq.PauliSum) -> float:
    return sum(abs(term.coefficient) for term in pauli_sum)
