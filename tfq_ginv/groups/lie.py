"""Lie algebras of Pauli sums: closure, and the orthogonal complement (Definition 6)."""

import bisect
from collections.abc import Iterable

import cirq
import numpy as np

from tfq_ginv.checks import positive_integer
from tfq_ginv.groups import orbits
from tfq_ginv.groups.base import Group, Qubits
from tfq_ginv.groups.bases import Basis
from tfq_ginv.groups.generated import Generated
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.closure import MAX_DIMENSION, closure
from tfq_ginv.paulis.sums import OperatorLike, Terms
from tfq_ginv.progress import task


class LieAlgebra(Basis):
    """A basis of Hermitian `cirq.PauliSum`s H; the algebra itself is the span of the iH.

    The basis is in reduced echelon form: each element has a word that no other holds.
    """

    def __init__(self, group: Group, max_dimension: int = MAX_DIMENSION) -> None:
        generators = _with_conjugates(group)
        self.words, self.rows, self._pivots = closure(generators, group.n, max_dimension)
        super().__init__(group.qubits, len(self._pivots), self._pauli_sum)

    def _pauli_sum(self, index: int) -> cirq.PauliSum:
        span = slice(*self.rows.indptr[index : index + 2])
        terms = Terms(self.words[self.rows.indices[span]], self.rows.data[span])
        return terms.pauli_sum(self.qubits)

    @property
    def _summary(self) -> str:
        return f"Lie algebra of dimension {self.dimension:,}"

    def complement(self) -> Basis:
        """See `orthogonal_complement`."""
        n, columns = len(self.qubits), self.rows.tocsc()
        places = {_place(word): column for column, word in enumerate(self.words)}
        pivots = sorted(_place(word) for word in self.words[self._pivots])
        skipped_before = [place - index for index, place in enumerate(pivots)]

        def element(index: int) -> cirq.PauliSum:
            # Any word that is not a pivot, with pivots added to cancel its overlaps.
            place = index + bisect.bisect(skipped_before, index)
            word = np.array([[place >> 2 * digit & 3 for digit in range(n)][::-1]], np.uint8)
            column = places.get(place)
            span = slice(0) if column is None else slice(*columns.indptr[column : column + 2])
            words = np.concatenate([word, self.words[self._pivots[columns.indices[span]]]])
            return Terms(words, np.append(1, -columns.data[span])).pauli_sum(self.qubits)

        return Basis(self.qubits, 4**n - self.dimension, element)


def lie_closure(
    pauli_sums: Iterable[OperatorLike] | Group,
    *,
    qubits: Qubits | None = None,
    max_dimension: int = MAX_DIMENSION,
    progress: bool = True,
) -> LieAlgebra:
    """The smallest Lie algebra that holds the generators, as a sequence of Pauli sums.

    The span does not depend on how qubits are named or ordered, or on the generators' order and
    scale. Cancellations among rational coefficients are found exactly, so rounding does not add
    dimensions. Time is O(dimension x words in an element x words in all generators).

    Args:
        pauli_sums: Hermitian or skew-Hermitian Pauli sums or matrices; or a group.
        qubits: The qubits, or their number. By default those of the generators.
        max_dimension: A larger algebra is refused, as is one whose basis, while it is being
            found, needs over 3 million terms.

    >>> a, b = cirq.LineQubit.range(2)
    >>> len(lie_closure([cirq.X(a) + cirq.X(b), cirq.Z(a) * cirq.Z(b)]))
    4
    """
    positive_integer(max_dimension, "max_dimension")
    if not isinstance(pauli_sums, Group):
        pauli_sums = Generated(lie_generators=pauli_sums, qubits=qubits)
    elif qubits is not None:
        raise ValueError(f"{pauli_sums!r:.80} has its own qubits, so it takes no qubits=.")
    with task("Lie closure", None, progress):
        return LieAlgebra(pauli_sums, max_dimension)


def orthogonal_complement(
    algebra: LieAlgebra | Group | Iterable[OperatorLike],
    *,
    qubits: Qubits | None = None,
    progress: bool = True,
) -> Basis:
    """Pauli sums A with Tr[A H] = 0 for all H in a Lie algebra: a lazy basis of all of them.

    Unlike in Eq. 31 of Larocca et al., the complement of the local algebra is not trivial: it
    holds every word of weight two or more.

    Args:
        algebra: The result of `lie_closure`, or anything that `lie_closure` takes.

    >>> from tfq_ginv.groups import LocalUnitary
    >>> len(orthogonal_complement(LocalUnitary(2)))
    9
    """
    if not isinstance(algebra, LieAlgebra):
        algebra = lie_closure(algebra, qubits=qubits, progress=progress)
    return algebra.complement()


def _with_conjugates(group: Group) -> list[Terms]:
    """The Lie generators, and all that the discrete generators turn them into."""
    found = list(group.lie_terms)
    if not found or group.known_lie_part(found[0]) is not None:
        return found
    fresh = found
    while fresh and group.unitaries:
        images = [orbits.conjugate(terms, v) for terms in fresh for v in group.unitaries]
        new = sums.independent(found + images)
        fresh = [images[index - len(found)] for index in new if index >= len(found)]
        found += fresh
    return found


def _place(word: np.ndarray) -> int:
    """A word's place in alphabetical order, however long it is."""
    return int("".join(map(str, word)), 4)
