"""Averaging an operator over a group."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.groups import counting, orbits, sectors
from tfq_ginv.groups.base import Copies, Group, check_group
from tfq_ginv.groups.continuous import LocalUnitary
from tfq_ginv.groups.diagrams import DIAGRAM_GROUPS, DiagramBasis
from tfq_ginv.groups.permutations import Symmetric
from tfq_ginv.paulis import dense, sums
from tfq_ginv.paulis.sums import PauliOperator, Terms
from tfq_ginv.progress import task


def twirl(operator: Any, group: Group, copies: int = 1, *, progress: bool = True) -> Any:
    """The average of V operator V† over all V in the group, with V acting on every copy.

    This is the orthogonal projection onto the commutant. It is exact, and never samples or
    enumerates the group: a Pauli sum costs as much as the words that the generators lead to,
    of which there may be 300,000. A matrix on N qubits costs O(8^N), and N is at most 10.

    Args:
        operator: A Cirq Pauli sum or string, which gives a `cirq.PauliSum`; or a matrix, which
            gives a matrix. It acts on `group.on_copies(copies).qubits`. A Pauli sum may instead
            touch exactly as many other qubits, which are then taken in sorted order.

    >>> from tfq_ginv.groups import SU2
    >>> a, b = cirq.LineQubit.range(2)
    >>> print(twirl(3 * cirq.Z(a) * cirq.Z(b), SU2(2)).matrix().real.round(6) + 0)
    [[ 1.  0.  0.  0.]
     [ 0. -1.  2.  0.]
     [ 0.  2. -1.  0.]
     [ 0.  0.  0.  1.]]
    """
    qubits = register(operator, check_group(group).on_copies(copies))
    with task("Twirl", None, progress):
        if isinstance(operator, PauliOperator):
            terms = Terms.from_pauli_sum(operator, qubits)
            return twirl_terms(terms, group, copies).pauli_sum(qubits)
        matrix = dense.matrix_on(operator, len(qubits), "The operator")
        return sectors.project(matrix, sectors.sectors(group, copies))


def register(operator: Any, group: Group) -> Sequence[cirq.Qid]:
    """The qubits that stand for the group's in `operator`."""
    own = operator.qubits if isinstance(operator, PauliOperator) else ()
    return (
        sorted(own) if len(own) == group.n and set(own).isdisjoint(group.qubits) else group.qubits
    )


def twirl_terms(terms: Terms, group: Group, copies: int = 1) -> Terms:
    """`twirl` on arrays, by the cheapest method that the group's structure allows."""
    if isinstance(group, Copies):
        return twirl_terms(terms, group.group, group.copies * copies)
    if not len(terms.words):
        return terms
    if isinstance(group, LocalUnitary) and copies <= 5:
        return _site_by_site(terms, group.n, copies)
    fits_matrix = group.n * copies <= limits.NUMERICAL_COMMUTANT_QUBITS
    with contextlib.suppress(limits.TooLargeError) if fits_matrix else contextlib.nullcontext():
        if isinstance(group, Symmetric):
            return _over_permutations(terms, group.n, copies)
        if isinstance(group, DIAGRAM_GROUPS) and (copies <= 3 or not fits_matrix):
            return project_onto(terms, *_diagram_span(group, copies))
        if group.on_site or orbits.is_clifford(group) or not fits_matrix:
            return orbits.project(terms, group.on_copies(copies))
    average = sectors.project(terms.matrix(), sectors.sectors(group, copies))
    return Terms.from_matrix(average).without_zeros(1e3 * terms.norm())


def asymmetric_part(terms: Terms, group: Group, copies: int = 1) -> Terms:
    """What the twirl removes."""
    return sums.add(terms, twirl_terms(terms, group, copies).scaled(-1))


def keeps_span(operators: Sequence[Terms], group: Group) -> bool:
    """Whether the group maps Hermitian `operators` to combinations of each other."""
    images = [orbits.conjugate(terms, v) for terms in operators for v in group.unitaries]
    images += [sums.commutator(h, terms) for terms in operators for h in group.lie_terms]
    return max(sums.independent([*operators, *images]), default=0) < len(operators)


def project_onto(terms: Terms, words: np.ndarray, rows: Any, solve: Callable) -> Terms:
    """The projection onto the span of real `rows` over `words`; `solve` inverts their Gram."""
    _, stacked = sums.stack([Terms(words, np.zeros(len(words))), terms])
    overlaps = rows @ stacked[[1], : len(words)].toarray()[0]
    return Terms(words, rows.T @ solve(overlaps)).without_zeros(terms.norm())


@functools.lru_cache(maxsize=8)
def _diagram_span(group: Group, copies: int) -> tuple[np.ndarray, Any, Callable]:
    basis = DiagramBasis(group, copies, None)
    sums.check_word_count(len(basis) * len(basis[-1].terms.words) // 16)
    words, rows = sums.stack([element.terms for element in basis])
    return words, rows, np.linalg.inv((rows @ rows.T).toarray()).dot


def _over_permutations(terms: Terms, n: int, copies: int) -> Terms:
    """Shares each coefficient among all orders of its word's sites."""
    letters = terms.words.reshape(-1, copies, n).swapaxes(1, 2)
    kinds, sites = np.arange(4, dtype=np.uint8)[:, None], terms.words
    if copies > 1:  # Numbers the kinds of site that occur, with the identity as 0.
        listed = np.vstack([np.zeros(copies, np.uint8), letters.reshape(-1, copies)])
        kinds, labels = sums.distinct(listed)
        sites = labels[1:].reshape(-1, n).astype(np.min_scalar_type(len(kinds)))
    multisets, members = sums.distinct(np.sort(sites, axis=1))
    totals = np.zeros(len(multisets), terms.coefficients.dtype)
    np.add.at(totals, members, terms.coefficients)
    multisets, totals = Terms(multisets, totals).without_zeros(terms.norm())
    sizes = [*map(counting.count_arrangements, multisets.tolist())]
    sums.check_word_count(sum(sizes))
    sites = np.concatenate([multisets[:0], *map(counting.arrangements, multisets)])
    words = kinds[sites].swapaxes(1, 2).reshape(-1, copies * n)
    return Terms(words, np.repeat(totals / sizes, np.array(sizes, int)))


def _site_by_site(terms: Terms, n: int, copies: int) -> Terms:
    words, rows, solve = _diagram_span(LocalUnitary(1), copies)
    full = np.zeros((rows.shape[0], 4**copies))
    full[:, sums.rank(words)] = rows.toarray()
    images, projector = (np.zeros(len(terms.words), int), terms), full.T @ solve(full)
    for site in range(n):
        images = orbits.transform(images, range(site, n * copies, n), projector)
    return images[1].without_zeros(terms.norm())
