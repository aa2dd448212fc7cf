"""Propositions 1 to 4 of Larocca et al.: which observables give invariant models, and why."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from tfq_ginv import display, limits
from tfq_ginv.groups import orbits
from tfq_ginv.groups.base import Group, check_group, check_same_size
from tfq_ginv.groups.bases import Basis, Operator, listed
from tfq_ginv.groups.commutants import commutant
from tfq_ginv.groups.generated import Generated
from tfq_ginv.groups.lie import LieAlgebra, orthogonal_complement
from tfq_ginv.groups.twirling import asymmetric_part, operator_qubits, twirl_terms
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.sums import OperatorLike, Terms
from tfq_ginv.progress import mapped, task

_TOLERANCE = 1e-7


@dataclasses.dataclass(frozen=True)
class Invariance:
    """Whether and why Tr[O rho x ... x rho] is invariant. It is true if it is so for all states.

    Attributes:
        proposition: 1 if it is invariant for all states; 2 if it is zero, and so invariant, only
            for the states that `reason` names; None if neither holds.
        reason: The same in words.
        distance: How far O is from the commutant, as a fraction of its Hilbert-Schmidt norm.
    """

    proposition: int | None
    reason: str
    distance: float

    def __bool__(self) -> bool:
        return self.proposition == 1

    def _repr_html_(self) -> str:
        return display.text(self.reason)


def invariant_observables(
    groups: Group | Sequence[Group],
    copies: int = 1,
    *,
    excluding: Group | Sequence[Group] = (),
    locality: int | None = None,
    progress: bool = True,
) -> Basis:
    """A basis of the observables that commute with all `groups` (Propositions 1 and 3).

    Args:
        excluding: Keeps only the part orthogonal to what is also invariant under one of these
            groups, so that no combination of the result is.
        locality: As in `commutant`.

    >>> from tfq_ginv.groups import Orthogonal, Unitary
    >>> len(invariant_observables([Orthogonal(2), Unitary(2)], copies=2))
    2
    >>> len(invariant_observables(Orthogonal(2), copies=2, excluding=Unitary(2)))
    1
    """
    space = functools.partial(commutant, copies=copies, locality=locality)
    with task("Invariant observables", None, progress):
        return _select(groups, excluding, space, functools.partial(asymmetric_part, copies=copies))


def vanishing_observables(
    groups: Group | Sequence[Group],
    *,
    excluding: Group | Sequence[Group] = (),
    progress: bool = True,
) -> Basis:
    """A basis of the observables A that are zero on the states of all `groups` (Props. 2 and 4).

    The states of a Lie group are those in its algebra if that holds the identity, and otherwise
    those in the algebra's complement: the real density matrices, for O(d). The group maps them to
    each other, so the expectation of A, or of A on one copy times anything on others, stays zero.

    Args:
        excluding: As in `invariant_observables`.

    >>> from tfq_ginv.groups import Orthogonal, Unitary
    >>> [str(a.pauli_sum()) for a in vanishing_observables(Orthogonal(1), excluding=Unitary(1))]
    ['1.000*Y(q(0))']
    """
    with task("Vanishing observables", None, progress):
        return _select(groups, excluding, _vanishing, _on_states)


def explain_invariance(
    observable: OperatorLike | Operator, group: Group, copies: int = 1, *, progress: bool = True
) -> Invariance:
    """Tests a Pauli sum, matrix or basis element against Propositions 1 and 2.

    >>> from tfq_ginv.groups import Orthogonal
    >>> explain_invariance(cirq.Y(cirq.LineQubit(0)), Orthogonal(1)).proposition
    2
    """
    if isinstance(observable, Operator):
        observable = observable.pauli_sum()
    qubits = operator_qubits(observable, check_group(group).on_copies(copies))
    terms = sums.as_terms(observable, qubits, "The observable").hermitian("The observable")
    with task("Invariance", None, progress):
        return _explained(terms, group, copies)


def _explained(terms: Terms, group: Group, copies: int) -> Invariance:
    scale = terms.norm() or 1.0
    distance = asymmetric_part(terms, group, copies).norm() / scale
    if distance < _TOLERANCE:
        return Invariance(1, f"It commutes with {group!r} (Proposition 1).", distance)
    if copies > 1:
        # Copies are alike, so the expectation sees only the part that is symmetric among them.
        seen = twirl_terms(terms, _exchanges(group.n, copies))
        if asymmetric_part(seen, group, copies).norm() < _TOLERANCE * scale:
            reason = (
                f"Averaged over the order of copies it commutes with {group!r} (Proposition 1)."
            )
            return Invariance(1, reason, distance)
        terms = seen
    has_states = group.lie_terms and _algebra(group)[1] is not None
    if has_states and _on_states(terms, group).norm() < _TOLERANCE * scale:
        where = "Lie algebra" if _holds_identity(group) else "complement of the Lie algebra"
        reason = f"It is zero on all states in the {where} of {group!r} (Proposition 2)."
        return Invariance(2, reason, distance)
    reason = f"It is not invariant: {distance:.1%} of it lies outside the commutant of {group!r}."
    return Invariance(None, reason, distance)


def _exchanges(n: int, copies: int) -> Group:
    blocks = np.arange(n * copies).reshape(copies, n)
    orders = [*range(1, copies), 0], [1, 0, *range(2, copies)]
    return Generated([blocks[order].ravel().tolist() for order in orders])


def _select(
    groups: Group | Sequence[Group],
    excluding: Group | Sequence[Group],
    space: Callable[[Group], Basis],
    violation: Callable[[Terms, Group], Terms],
) -> Basis:
    """The part of one group's `space` that has no `violation` of the others."""
    groups = [groups] if isinstance(groups, Group) else list(groups)
    excluding = [excluding] if isinstance(excluding, Group) else list(excluding)
    check_same_size(groups)
    check_same_size(groups + excluding)
    smallest, basis = min(((g, space(g)) for g in groups), key=lambda pair: pair[1].dimension)
    if not basis or len(groups + excluding) == 1:
        return basis
    advice = "Use fewer qubits or copies, or a smaller locality, to compare groups."
    limits.require_at_most(basis.dimension, limits.COMPARED_OBSERVABLES, "observables", advice)
    operators = [element.terms for element in basis]
    words, rows = sums.stack(operators)
    # Rows of `kept` are coordinates of orthonormal operators.
    kept = np.linalg.inv(np.linalg.cholesky((rows @ rows.T).toarray()))

    def allowed(group: Group) -> np.ndarray:
        _, violations = sums.stack(mapped(lambda terms: violation(terms, group), operators, ""))
        gram = kept @ (violations @ violations.conj().T).toarray().real @ kept.T
        values, vectors = np.linalg.eigh(gram)
        return vectors[:, values < _TOLERANCE].T

    for group in groups:
        if group is not smallest:
            kept = allowed(group) @ kept
    if excluding and len(kept):
        shared = np.vstack([np.zeros(len(kept)), *map(allowed, excluding)])
        kept = scipy.linalg.null_space(shared, rcond=_TOLERANCE).T @ kept
    chosen = scipy.sparse.csr_array(orbits.canonical(kept @ rows))
    return Basis.of(basis.qubits, orbits.rows_as_terms(words, chosen))


@functools.lru_cache(maxsize=8)
def _algebra(group: Group) -> tuple[Callable[[Terms], Terms], bool | None]:
    """The projection onto the Lie algebra; and whether the identity is in, out or neither."""
    identity = Terms.parse(["I" * group.n])
    inside: Callable = group.known_lie_part
    if inside(identity) is None:
        algebra = LieAlgebra(group)
        inside = sums.projection(algebra.words, algebra.rows)
    overlap = inside(identity).norm()
    holds_identity = overlap > 0.5 if min(overlap, abs(1 - overlap)) < _TOLERANCE else None
    return inside, holds_identity


def _holds_identity(group: Group) -> bool:
    holds_identity = _algebra(group)[1] if group.lie_terms else None
    if holds_identity is None:
        raise ValueError(
            "Propositions 2 and 4 need a Lie algebra that either holds the identity or is "
            f"traceless, and {group!r} has no such algebra."
        )
    return holds_identity


def _vanishing(group: Group) -> Basis:
    basis = orthogonal_complement(group) if _holds_identity(group) else LieAlgebra(group)

    def element(index: int) -> Operator:
        return listed(group.qubits, Terms.from_pauli_sum(basis[index], group.qubits).hermitian("A"))

    return Basis(group.qubits, basis.dimension, element)


def _on_states(terms: Terms, group: Group) -> Terms:
    """The part of `terms` that the group's states see, on every copy."""
    inside, holds_identity, n = _algebra(group)[0], _holds_identity(group), group.n
    for start in range(0, terms.words.shape[1], n):
        rests = terms.words.copy()
        rests[:, start : start + n] = 0
        rests, labels = sums.distinct(rests)
        parts = [terms.scaled(0 if holds_identity else 1)]
        for label, rest in enumerate(rests):
            chosen = labels == label
            part = inside(Terms(terms.words[chosen, start : start + n], terms.coefficients[chosen]))
            placed = part.shifted(start, len(rest)).scaled(1 if holds_identity else -1)
            parts.append(placed._replace(words=placed.words | rest))
        terms = sums.add(*parts)
    return terms
