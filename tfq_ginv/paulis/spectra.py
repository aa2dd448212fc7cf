"""Commutation and eigenvalues of Pauli sums, at a cost set by their terms, not by the register."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

import networkx as nx
import numpy as np

from tfq_ginv import limits
from tfq_ginv.paulis import bitmasks
from tfq_ginv.paulis.dense import walsh_hadamard

Term: TypeAlias = tuple[int, int, complex]  # (flips, signs, c) is c X^flips Z^signs.
Sum: TypeAlias = tuple[Term, ...]


def from_words(terms: Iterable[tuple[str, complex]], places: list[int]) -> Sum:
    """The sum whose words have letter k on the qubit that has bit `places[k]`."""
    targets = [1 << place for place in places]
    return collected(
        (*bitmasks.word(word, targets), coefficient * 1j ** word.count("Y"))
        for word, coefficient in terms
    )


def collected(terms: Iterable[Term]) -> Sum:
    """Adds up equal words, and drops those that cancel."""
    totals: defaultdict[tuple[int, int], complex] = defaultdict(complex)
    largest = 0.0
    for flips, signs, coefficient in terms:
        totals[flips, signs] += coefficient
        largest = max(largest, abs(coefficient))
    return tuple((*word, c) for word, c in sorted(totals.items()) if abs(c) > 1e-12 * largest)


def scaled(terms: Sum, factor: float) -> Sum:
    return tuple((flips, signs, factor * coefficient) for flips, signs, coefficient in terms)


def times(first: Term, second: Term) -> Term:
    sign = (-1) ** (first[1] & second[0]).bit_count()
    return first[0] ^ second[0], first[1] ^ second[1], sign * first[2] * second[2]


@functools.lru_cache(maxsize=4096)
def support(terms: Sum) -> tuple[int, ...]:
    touched = {bit for flips, signs, _ in terms for bit in bitmasks.bits(flips | signs)}
    return tuple(sorted(bit.bit_length() - 1 for bit in touched))


@functools.lru_cache(maxsize=4096)
def commute(first: Sum, second: Sum) -> bool:
    pairs = itertools.product(first, second)
    return not collected(times(a, b) for a, b in pairs if bitmasks.anticommute(a, b))


@functools.lru_cache(maxsize=256)
def eigenvalues(terms: Sum) -> np.ndarray:
    """The distinct eigenvalues of a Hermitian sum, ascending. Disjoint parts are solved apart."""
    linked = nx.utils.UnionFind()
    for flips, signs, _ in terms:
        linked.union(*bitmasks.bits(flips | signs))
    parts = defaultdict(list)
    for term in terms:
        parts[linked[next(bitmasks.bits(term[0] | term[1]), 0)]].append(term)
    values = np.zeros(1)
    for part in parts.values():
        commuting = bitmasks.commute([term[:2] for term in part])
        own = distinct_levels(
            _commuting_eigenvalues(part) if commuting else _dense_eigenvalues(part)
        )[0]
        limits.require_at_most(len(values) * len(own), 2**limits.COMMUTING_RANK, "eigenvalues")
        values = distinct_levels(np.add.outer(own, values).ravel())[0]
    return values


def _commuting_eigenvalues(terms: list[Term]) -> np.ndarray:
    """Writes each word as a product of independent ones, which take every pattern of signs."""
    independent: list[Term] = []
    products = []
    for term in terms:
        used = 0
        for k, word in enumerate(independent):
            if (reduced := times(term, word))[:2] < term[:2]:
                term, used = reduced, used | 1 << k
        if term[:2] != (0, 0):
            used |= 1 << len(independent)
            independent.append((term[0], term[1], 1j ** (term[0] & term[1]).bit_count()))
            term = times(term, independent[-1])
        products.append((used, term[2].real))
    limits.require_at_most(len(independent), limits.COMMUTING_RANK, "linked commuting terms")
    places, coefficients = zip(*products, strict=True)
    return walsh_hadamard(np.bincount(places, coefficients, 2 ** len(independent)))


def _dense_eigenvalues(terms: list[Term]) -> np.ndarray:
    places = support(tuple(terms))
    limits.require_at_most(len(places), limits.GENERATOR_QUBITS, "qubits that a generator links")
    rows, targets = np.arange(2 ** len(places)), [1 << place for place in places]
    matrix = np.zeros((len(rows),) * 2, complex)
    for flips, signs, coefficient in terms:
        x, z = bitmasks.gather(flips, targets), bitmasks.gather(signs, targets)
        weight = coefficient * (-1j) ** (x & z).bit_count()
        matrix[rows, rows ^ x] += weight * bitmasks.row_entries((x, z), rows)
    return np.linalg.eigvalsh(matrix)


def distinct_levels(
    values: np.ndarray, tolerance: float = 1e-12
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorts values and merges those equal up to rounding: (distinct, order, first of each)."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    firsts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > tolerance * abs(ordered).max())
    return ordered[firsts], order, firsts
