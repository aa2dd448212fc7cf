"""Averaging an operator over a group."""

import contextlib
from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.groups import orbits, sectors
from tfq_ginv.groups.base import Group, check_group
from tfq_ginv.paulis import dense, sums
from tfq_ginv.paulis.sums import OperatorLike, PauliOperator, Terms
from tfq_ginv.progress import pulse, task


def twirl(
    operator: OperatorLike, group: Group, copies: int = 1, *, progress: bool = True
) -> cirq.PauliSum | np.ndarray:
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
    qubits = operator_qubits(operator, check_group(group).on_copies(copies))
    with task("Twirl", None, progress):
        if isinstance(operator, PauliOperator):
            terms = Terms.from_pauli_sum(operator, qubits)
            return twirl_terms(terms, group, copies).pauli_sum(qubits)
        matrix = dense.matrix_on(operator, len(qubits), "The operator")
        return sectors.project(matrix, sectors.sectors(group, copies))


def operator_qubits(operator: OperatorLike, group: Group) -> Sequence[cirq.Qid]:
    """The qubits that stand for the group's in `operator`."""
    own = operator.qubits if isinstance(operator, PauliOperator) else ()
    are_others = len(own) == group.n and set(own).isdisjoint(group.qubits)
    return sorted(own) if are_others else group.qubits


def twirl_terms(terms: Terms, group: Group, copies: int = 1) -> Terms:
    """`twirl` on arrays, by the cheapest method that the group's structure allows."""
    group, copies = group.unrolled(copies)
    if not len(terms.words):
        return terms
    fits_matrix = group.n * copies <= limits.NUMERICAL_COMMUTANT_QUBITS
    with contextlib.suppress(limits.TooLargeError) if fits_matrix else contextlib.nullcontext():
        if (known := group.known_twirl(terms, copies)) is not None:
            return known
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


def independent_twirls(
    seeds: Sequence[Terms], group: Group, copies: int, max_terms: int
) -> list[Terms]:
    """The twirls of Hermitian `seeds`, without those that earlier ones already span."""
    advice = "Use a smaller locality."
    limits.require_at_most(len(seeds), limits.TWIRLED_OPERATORS, "operators to twirl", advice)
    nonzero, covered, clifford = [], set(), orbits.is_clifford(group)
    for seed in seeds:
        if len(seed.words) == 1 and seed.words.tobytes() in covered:
            continue
        pulse()
        terms = twirl_terms(seed, group, copies).hermitian("A generator")
        advice = "Use fewer qubits or copies."
        limits.require_at_most(len(terms.words), max_terms, "Pauli terms of a twirl", advice)
        nonzero += [terms] if len(terms.words) else []
        if len(seed.words) == 1 and clifford:  # One twirl serves a whole orbit.
            covered.update(sums.keys(terms.words).tolist())
    return [nonzero[index] for index in sums.independent(nonzero)] if nonzero else []
