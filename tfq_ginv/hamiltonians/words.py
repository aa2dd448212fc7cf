"""Hermitian Pauli sums as tuples of (word, coefficient), and their commuting groups."""

import warnings
from collections.abc import Sequence

import cirq

from tfq_ginv import paulis
from tfq_ginv.gates.words import pauli_terms, words_commute

Terms = tuple[tuple[str, float], ...]


def to_terms(operator: cirq.PauliSumLike, qubits: Sequence[cirq.Qid], name: str) -> Terms:
    """Spells out a Hermitian Pauli sum on `qubits`. Errors call it `name`."""
    try:
        words, coefficients = pauli_terms(as_pauli_sum(operator, name), qubits)
    except ValueError as error:
        raise ValueError(f"{name} is not a Hermitian sum on these qubits. {error}") from None
    if symbols := cirq.parameter_names(coefficients):
        raise ValueError(f"{name} must have numbers as coefficients, but has {sorted(symbols)}.")
    return tuple(sorted(zip(words, coefficients, strict=True)))


def as_pauli_sum(operator: cirq.PauliSumLike, name: str) -> cirq.PauliSum:
    """Widens a number or a Pauli string to a sum."""
    if not isinstance(operator, cirq.PauliSum | cirq.PauliString | int | float | complex):
        raise TypeError(f"{name} must be a cirq.PauliSum, but is a {type(operator).__name__}.")
    return cirq.PauliSum.wrap(operator)


def commuting_groups(operators: Sequence[Terms]) -> list[list[str]]:
    """Splits the words of `operators` into groups that commute within themselves.

    Words with the same letters (all XX, all ZXZ) stay together, so that a group keeps every
    permutation and Pauli symmetry of the operators. Warns where that is impossible.
    """
    kinds: dict[str, list[str]] = {}
    for word in dict.fromkeys(word for terms in operators for word, _ in terms):
        kinds.setdefault("".join(sorted(word.replace("I", ""))), []).append(word)
    pieces = []
    for letters, words in kinds.items():
        if words_commute(tuple(words)):
            pieces.append(words)
        else:
            warnings.warn(
                f"The {letters} terms do not commute with each other, so splitting them into gates "
                "may break a symmetry of the Hamiltonian. Exact evolution keeps it.",
                stacklevel=3,
            )
            pieces += [[word] for word in words]
    parts = paulis.commuting_parts([[*map(paulis.masks, piece)] for piece in pieces])
    return [[word for index in part for word in pieces[index]] for part in parts]
