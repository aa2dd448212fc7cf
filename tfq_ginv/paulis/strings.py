"""Pauli sums as words over "IXYZ" with real coefficients."""

import cmath
import functools
import numbers
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import cirq
import sympy

from tfq_ginv.paulis import bitmasks

Real: TypeAlias = float | sympy.Expr
Spelled: TypeAlias = Sequence[tuple[str, Real]]
"""A sum as pairs of a word, such as "XIZ", and its coefficient."""

_ROUNDING = 1e-12


def as_real(value: object, role: str) -> Real:
    """A finite float, or a sympy expression that is real when its symbols are."""
    if type(value) is float and cmath.isfinite(value):
        return value
    if isinstance(value, sympy.Expr) and value.free_symbols:
        if value.has(sympy.I):
            real_symbols = {symbol: sympy.Dummy(real=True) for symbol in value.free_symbols}
            if sympy.im(value.xreplace(real_symbols)).simplify() != 0:
                raise ValueError(f"{role} must be real (a Hermitian generator), got {value}.")
        return value
    if not isinstance(value, numbers.Number | sympy.Expr):
        raise TypeError(f"{role} must be a number or a sympy expression, got {value!r}.")
    number = complex(value)  # type: ignore[arg-type]
    if not cmath.isfinite(number):
        raise ValueError(f"{role} must be finite, got {value}.")
    if abs(number.imag) > _ROUNDING * max(1.0, abs(number.real)):
        raise ValueError(f"{role} must be real (a Hermitian generator), got {value}.")
    return number.real


def as_words(words: Iterable[str]) -> tuple[str, ...]:
    """At least one word, all over "IXYZ" and of one length."""
    if isinstance(words, str):
        raise TypeError(f"words must be a sequence of strings, such as [{words!r}].")
    words = tuple(words)
    if not words:
        raise ValueError("At least one Pauli word is needed, to fix the number of qubits.")
    for word in words:
        if not isinstance(word, str) or word.strip("IXYZ"):
            raise ValueError(f"A Pauli word is a string over 'IXYZ', got {word!r}.")
        if len(word) != len(words[0]):
            raise ValueError(f"Pauli words must have one length, got {words[0]!r} and {word!r}.")
    return words


def pauli_terms(
    pauli_sum: cirq.PauliSumLike, qubits: Sequence[cirq.Qid]
) -> tuple[tuple[str, ...], tuple[Real, ...]]:
    """The words and real coefficients of a Hermitian sum; letter k acts on `qubits[k]`.

    >>> a, b = cirq.LineQubit.range(2)
    >>> pauli_terms(cirq.Z(a) * cirq.Z(b) + 0.5 * cirq.X(b), [a, b])
    (('ZZ', 'IX'), (1.0, 0.5))
    """
    terms = cirq.PauliSum.wrap(pauli_sum)
    if missing := set(terms.qubits) - set(qubits):
        raise ValueError(f"The Pauli sum acts on {sorted(missing)}, which are not in {qubits}.")
    words = tuple("".join(str(term.get(qubit, "I")) for qubit in qubits) for term in terms)
    coefficients = tuple(
        as_real(term.coefficient, f"The coefficient of {word or 'I'}")
        for word, term in zip(words, terms, strict=True)
    )
    return words, coefficients


def to_pauli_sum(terms: Iterable[tuple[str, Real]], qubits: Sequence[cirq.Qid]) -> cirq.PauliSum:
    """The sum of (word, coefficient) pairs; letter k acts on `qubits[k]`."""
    return cirq.PauliSum.from_pauli_strings(
        [cirq.DensePauliString(word, coefficient=c).on(*qubits) for word, c in terms]
    )


@functools.lru_cache(maxsize=32)
def words_commute(words: tuple[str, ...]) -> bool:
    """Whether every two of these words commute."""
    letters = "".join(words)
    if sum(letter in letters for letter in "XYZ") <= 1:
        return True
    return bitmasks.commute([bitmasks.masks(word) for word in words])


def spelled_out(operator: cirq.PauliSumLike, qubits: Sequence[cirq.Qid], name: str) -> Spelled:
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
