"""Lie algebras of Pauli sums: closure, and the orthogonal complement (Definition 6)."""

import bisect
import functools
from collections.abc import Iterable
from concurrent import futures
from fractions import Fraction
from typing import Any

import cirq
import numpy as np
import scipy.sparse

from tfq_ginv import limits
from tfq_ginv.checks import positive_integer
from tfq_ginv.groups import lie_kernel, orbits, paulis
from tfq_ginv.groups.base import Group, Qubits
from tfq_ginv.groups.continuous import Orthogonal
from tfq_ginv.groups.generated import Generated
from tfq_ginv.groups.paulis import Terms
from tfq_ginv.groups.spaces import Basis
from tfq_ginv.progress import pulse, task

MAX_DIMENSION = 100_000


class LieAlgebra(Basis):
    """A basis of Hermitian `cirq.PauliSum`s H; the algebra itself is the span of the iH.

    The basis is in reduced echelon form: each element has a word that no other holds.
    """

    def __init__(self, group: Group, max_dimension: int = MAX_DIMENSION) -> None:
        self.words, self.rows, self._pivots = _closed(group, max_dimension)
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
    pauli_sums: Iterable[Any] | Group,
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
    algebra: LieAlgebra | Group | Iterable[Any],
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


def _closed(
    group: Group, max_dimension: int
) -> tuple[np.ndarray, scipy.sparse.csr_array, np.ndarray]:
    """The words, the basis as rows over them, and each row's pivot."""
    if not group.lie_terms:
        return np.zeros((0, group.n), np.uint8), scipy.sparse.csr_array((0, 0)), np.zeros(0, int)
    scaled = [terms.scaled(1 / abs(terms.coefficients).max()) for terms in _with_conjugates(group)]
    words, generators = paulis.stack(scaled)
    terms = np.empty(generators.nnz, lie_kernel.ENTRY)
    terms["word"], terms["value"] = generators.indices, generators.data
    terms["residue"] = [_residue(value) for value in generators.data.tolist()]
    given = np.split(terms, generators.indptr[1:-1])

    def close(masks: np.ndarray, sums: list[np.ndarray], exact: bool = False) -> tuple:
        arguments = masks, *_joined(sums), len(given), exact, max_dimension, limits.LIE_TERMS
        masks, rows, status = _watched(arguments)
        if status == lie_kernel.TOO_LARGE:
            raise limits.TooLargeError(
                f"The Lie algebra is too large: it has at least {len(rows):,} dimensions over "
                f"{len(masks):,} Pauli words, and the limits are max_dimension={max_dimension:,} "
                f"and {limits.LIE_TERMS:,} terms."
            )
        return masks, rows, status == lie_kernel.CLOSED

    masks, rows, stable = close(_packed(words), given)
    if not stable:
        # [g, g] usually has a basis of small fractions, whatever the generators' coefficients are.
        # Closing again from there adds the centre, and checks the fractions.
        masks, rows, _ = close(masks, given, exact=True)
        for row in rows:
            residues, positions = np.unique(row["residue"], return_inverse=True)
            row["value"] = np.array([_fraction(r) for r in residues.tolist()])[positions]
        masks, rows, stable = close(masks, rows + given)
    if not stable:
        raise ValueError(
            "The Lie closure is ill-conditioned: rounding cannot be told from new directions. Give "
            "generators with simple rational coefficients, or split them into more generators."
        )
    entries, bounds = _joined(rows)
    shape = (len(rows), len(masks))
    matrix = scipy.sparse.csr_array((entries["value"], entries["word"], bounds), shape, copy=True)
    return _unpacked(masks, group.n), matrix, entries["word"][bounds[:-1]]


def _watched(arguments: tuple) -> tuple:
    """Runs the kernel on another thread, so that this one shows progress and answers Ctrl-C."""
    stop = np.zeros(1, bool)
    with futures.ThreadPoolExecutor(1) as pool:
        try:
            result = pool.submit(functools.partial(lie_kernel.close, *arguments), stop)
            while futures.wait([result], timeout=0.2).not_done:
                pulse()
        finally:
            stop[0] = True
    return result.result()


def _joined(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    # Joining bytes is much faster than concatenating arrays of records.
    entries = np.frombuffer(bytearray().join(row.tobytes() for row in rows), lie_kernel.ENTRY)
    return entries, np.cumsum([0, *map(len, rows)])


def _with_conjugates(group: Group) -> list[Terms]:
    """The Lie generators, and all that the discrete generators turn them into."""
    found = list(group.lie_terms)
    if isinstance(group, Orthogonal):  # Its reflection is a wide gate that keeps the algebra.
        return found
    fresh = found
    while fresh and group.unitaries:
        images = [orbits.conjugate(terms, v) for terms in fresh for v in group.unitaries]
        new = paulis.independent(found + images)
        fresh = [images[index - len(found)] for index in new if index >= len(found)]
        found += fresh
    return found


@functools.lru_cache(maxsize=1024)
def _residue(value: float) -> int:
    """The simple fraction that `value` stands for, or else its leading digits, modulo the prime."""
    fraction = Fraction(value).limit_denominator(10**5)
    if abs(fraction - value) > 1e-14 * abs(value):
        fraction = Fraction(f"{value:.11e}")
    return fraction.numerator * pow(fraction.denominator, -1, lie_kernel.PRIME) % lie_kernel.PRIME


@functools.lru_cache(maxsize=2**16)
def _fraction(residue: int) -> float:
    """The fraction of small integers that has this residue, by Euclid's algorithm."""
    previous, numerator, before, denominator = lie_kernel.PRIME, residue, 0, 1
    while 2 * numerator**2 > lie_kernel.PRIME:
        quotient = previous // numerator
        previous, numerator = numerator, previous - quotient * numerator
        before, denominator = denominator, before - quotient * denominator
    return numerator / denominator


def _packed(words: np.ndarray) -> np.ndarray:
    padded = np.pad(words, ((0, 0), (0, -words.shape[1] % 64)))
    bits = np.hstack([(padded ^ padded >> 1) & 1, padded >> 1])
    return np.packbits(bits, axis=1).view(np.uint64)


def _unpacked(masks: np.ndarray, n: int) -> np.ndarray:
    x, z = (np.unpackbits(half, axis=1, count=n) for half in np.hsplit(masks.view(np.uint8), 2))
    return x ^ 3 * z


def _place(word: np.ndarray) -> int:
    """A word's place in alphabetical order, however long it is."""
    return int("".join(map(str, word)), 4)
