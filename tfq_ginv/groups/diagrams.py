"""Commutants of U(d), O(d) and local unitaries: permutations of copies and Brauer diagrams.

A diagram on k copies joins 2k legs in pairs, and is stored as each leg's partner. Leg c is the
output of copy c and leg 2k - 1 - c is its input, so the adjoint reverses the legs.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.groups.bases import Basis, Operator
from tfq_ginv.groups.counting import count_by_support, support_at
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.sums import Terms

Diagram = tuple[int, ...]


class DiagramBasis(Basis):
    """The Hermitian parts of independent diagrams, one diagram for each qubit.

    All k! permutations and (2k - 1)!! Brauer diagrams are dependent when d < k, and local
    unitaries have Catalan(k)^n invariants, not the (k!)^n of Eq. 39 of Larocca et al.
    """

    def __init__(
        self, qubits: Sequence[cirq.Qid], copies: int, *, real: bool, locality: int | None
    ) -> None:
        """With a `locality` the unitaries are local, and at most so many qubits are permuted."""
        self.copies, self._n, self._local = copies, len(qubits) // copies, locality is not None
        self._diagrams = independent_diagrams(copies, 2 if self._local else 2**self._n, brauer=real)
        dimension = len(self._diagrams)
        if locality is not None:
            dimension = count_by_support(self._n, dimension - 1, locality)
        super().__init__(qubits, dimension, self._operator)

    def diagrams(self, index: int) -> tuple[tuple[Diagram, ...], bool]:
        """Each qubit's diagram, and whether element `index` is (D - D†) / 2i or (D + D†) / 2."""
        if self._local:
            choices = support_at(self._n, len(self._diagrams) - 1, index)
        else:
            choices = [index] * self._n
        diagrams = tuple(self._diagrams[choice] for choice in choices)
        return diagrams, diagrams > tuple(map(adjoint, diagrams))

    def _operator(self, index: int) -> Operator:
        diagrams, imaginary = self.diagrams(index)
        shown = _describe(diagrams[0])
        if self._local and index:
            moved = [(j, d) for j, d in enumerate(diagrams) if d != self._diagrams[0]]
            shown = ", ".join(f"{_describe(diagram)} on qubit {j}" for j, diagram in moved)
        label = f"{'imaginary' if imaginary else 'real'} part of {shown}"
        return Operator(self.qubits, label, lambda: expand(diagrams, imaginary))


@functools.lru_cache(maxsize=16)
def independent_diagrams(copies: int, d: int, *, brauer: bool) -> list[Diagram]:
    """A basis that is closed under adjoints, with the identity first.

    Those diagrams are kept whose partners have no increasing subsequence longer than d.
    """
    factors = range(1, 2 * copies, 2) if brauer else range(1, copies + 1)
    if math.prod(factors[:20]) > limits.DIAGRAMS:
        raise limits.TooLargeError(
            f"The commutant of {copies} copies is too large to compute: it needs more than "
            f"{limits.DIAGRAMS:,} diagrams. The limit is {7 if brauer else 8} copies."
        )
    diagrams = (
        tuple(partners[leg] for leg in range(2 * copies))
        for partners in _pairings(list(range(2 * copies)), 0 if brauer else copies)
    )
    return [diagram for diagram in diagrams if _longest_increasing(diagram) <= d]


def adjoint(diagram: Diagram) -> Diagram:
    return tuple(len(diagram) - 1 - partner for partner in reversed(diagram))


def as_permutation(diagram: Diagram) -> tuple[int, ...] | None:
    """The copy to which each copy moves, or None if the diagram joins two inputs."""
    images = diagram[::-1][: len(diagram) // 2]
    return images if max(images) < len(images) else None


def of_permutation(images: Sequence[int]) -> Diagram:
    """The inverse of `as_permutation`."""
    last = 2 * len(images) - 1
    return (*(last - images.index(copy) for copy in range(len(images))), *reversed(images))


def _pairings(legs: list[int], lowest_partner: int) -> Iterator[dict[int, int]]:
    if not legs:
        yield {}
    for partner in reversed(legs[1:]):
        if partner >= lowest_partner:
            for rest in _pairings([leg for leg in legs[1:] if leg != partner], lowest_partner):
                yield {legs[0]: partner, partner: legs[0], **rest}


def _longest_increasing(values: Sequence[int]) -> int:
    tails: list[int] = []
    for value in values:
        place = bisect.bisect(tails, value)
        tails[place : place + 1] = [value]
    return len(tails)


def _describe(diagram: Diagram) -> str:
    permutation = as_permutation(diagram)
    return f"Brauer diagram {diagram}" if permutation is None else f"permutation {permutation}"


@functools.lru_cache(maxsize=1024)
def _on_one_qubit(diagram: Diagram) -> Terms:
    copies = len(diagram) // 2
    legs = np.array(list(itertools.product(range(2), repeat=2 * copies)))
    tensor = (legs == legs[:, diagram]).all(axis=1).reshape([2] * (2 * copies))
    axes = [*range(copies), *range(2 * copies - 1, copies - 1, -1)]
    return Terms.from_matrix(tensor.transpose(axes).reshape(2**copies, -1).astype(float))


def expand(diagrams: Sequence[Diagram], imaginary: bool) -> Terms:
    """The Pauli terms of the real or imaginary part of one diagram for each qubit."""
    factors = [_on_one_qubit(diagram) for diagram in diagrams]
    sums.check_word_count(math.prod(len(factor.words) for factor in factors))
    words, coefficients = factors[0].words[:, :, None], factors[0].coefficients
    for factor in factors[1:]:
        old, new = np.indices((len(words), len(factor.words))).reshape(2, -1)
        words = np.dstack([words[old], factor.words[new]])
        coefficients = coefficients[old] * factor.coefficients[new]
    part = coefficients.imag if imaginary else coefficients.real
    return Terms(words.reshape(len(words), -1), part).without_zeros(abs(part).max())
