"""The k-th order symmetries of a group (Definition 5), by whichever structure it has."""

import bisect
import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse

from tfq_ginv import limits
from tfq_ginv.checks import positive_integer
from tfq_ginv.groups import orbits, sectors
from tfq_ginv.groups.base import Group, check_group
from tfq_ginv.groups.bases import Basis, Operator, listed
from tfq_ginv.groups.twirling import independent_twirls, twirl_terms
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.progress import task

_ALWAYS_BY_WORDS = 6
_CENTRE_QUBITS = 8


def commutant(
    group: Group,
    copies: int = 1,
    *,
    locality: int | None = None,
    numerical: bool = False,
    progress: bool = True,
) -> Basis:
    """A Hermitian basis of the operators that commute with V x ... x V for all V in the group.

    By Proposition 1 these are observables on `copies` copies whose expectation is invariant.
    Each element has `.matrix()` and `.pauli_sum()`, and expectations between -1 and 1.

    Elements are built on demand. U(d), O(d) and local unitaries use permutations of copies and
    Brauer diagrams, and groups that rotate and permute single qubits use orbits of Pauli words,
    most local first. Any other group is solved numerically, on at most 10 qubits over all copies.

    Args:
        locality: Keeps only the span of the twirled words that touch at most this many sites,
            where site j is qubit j of every copy. U(d) and O(d) have no sites and ignore it.
        numerical: Ignores all structure.

    >>> from tfq_ginv.groups import Symmetric
    >>> len(commutant(Symmetric(30)))
    5456
    >>> print(commutant(Symmetric(2))[1].pauli_sum())
    0.500*X(q(0))+0.500*X(q(1))
    """
    check_group(group)
    copies = positive_integer(copies, "copies")
    if locality is not None:
        locality = min(positive_integer(locality, "locality"), group.n)
    if numerical and locality is not None:
        raise ValueError("numerical=True finds the whole commutant, so it takes no locality.")
    with task("Commutant", None, progress):
        if numerical:
            return SectorBasis(group, copies)
        return _by_structure(group, copies, locality, progress)


def _by_structure(group: Group, copies: int, locality: int | None, progress: bool) -> Basis:
    if locality is None:
        group, copies = group.unrolled(copies)
    if (known := group.known_commutant(copies, locality)) is not None:
        return known
    if not group.on_site:
        return _twirled(group, copies, locality) if locality else SectorBasis(group, copies)
    if locality:
        return _by_shells(group, copies, locality, None, progress)
    dimension, qubits = group.known_commutant_dimension(copies), group.n * copies
    by_orbits = orbits.is_clifford(group) and (dimension or 4**qubits <= limits.PAULI_WORDS)
    only_by_words = dimension and qubits > limits.NUMERICAL_COMMUTANT_QUBITS
    if by_orbits or only_by_words or qubits <= _ALWAYS_BY_WORDS:
        return _by_shells(group, copies, group.n, dimension, progress)
    return SectorBasis(group, copies)


def are_central(operators: Sequence[Terms], group: Group) -> bool:
    """Whether Hermitian elements of the commutant are known to commute with all of it.

    Those are the combinations of the group's own elements. Past a few qubits, only combinations of
    swaps, and of Lie generators and their squares, are recognised.
    """
    if not sums.all_commute(itertools.combinations(operators, 2)):
        return False
    if group.n > _CENTRE_QUBITS:
        own = [Terms.parse(["I" * group.n])]
        with contextlib.suppress(limits.TooLargeError):
            own.extend(twirl_terms(terms, group) for terms in _own_operators(group))
        return max(sums.independent([*own, *operators])) < len(own)
    anything = np.random.default_rng(0).normal(size=(2**group.n, 2**group.n))
    generic = sectors.project(anything, sectors.sectors(group, 1))
    matrices = (terms.matrix() for terms in operators)
    return all(np.allclose(one @ generic, generic @ one, rtol=0, atol=1e-6) for one in matrices)


def _own_operators(group: Group) -> Iterator[Terms]:
    """The swaps among the generators, and the fields on single qubits with their squares."""
    for element in group.unitaries:
        moved = [i for i, image in enumerate(element.permutation or ()) if i != image]
        if len(moved) == 2:
            words = np.zeros((3, group.n), np.uint8)
            words[:, moved] = [[1], [2], [3]]
            yield Terms(words, np.ones(3))
    for field in (terms.traceless() for terms in group.lie_terms):
        qubits = np.count_nonzero(field.words.any(axis=0))
        if len(field.words) == np.count_nonzero(field.words) == qubits:  # A letter on each qubit.
            sums.check_word_count(qubits**2 // 2)
            first, second = np.triu_indices(qubits, 1)
            products = field.coefficients[first] * field.coefficients[second]
            yield from (field, Terms(field.words[first] ^ field.words[second], products))


def _twirled(group: Group, copies: int, locality: int) -> Basis:
    shells = [sums.words_on(sites, group.n, copies) for sites in range(locality + 1)]
    seeds = [Terms.single(word) for word in np.concatenate(shells)]
    twirls = independent_twirls(seeds, group, copies, limits.TWIRLED_TERMS // len(seeds))
    return Basis.of(group.on_copies(copies).qubits, twirls)


def _by_shells(
    group: Group, copies: int, locality: int, dimension: int | None, progress: bool
) -> Basis:
    """Lists the invariants on 0, 1, 2, ... sites, as far as an index asks."""
    joint = group.on_copies(copies)
    found: list[Terms] = []
    shells = 0

    def add_shell() -> None:
        nonlocal shells
        with task("Commutant", None, progress):
            found.extend(orbits.invariants(joint, sums.words_on(shells, group.n, copies)))
        shells += 1

    def element(index: int) -> Operator:
        sums.check_word_count(index // group.n)
        while index >= len(found):
            add_shell()
        return listed(joint.qubits, found[index])

    if dimension is None:
        for sites in range(locality + 1):
            sums.check_word_count(math.comb(group.n, sites) * (4**copies - 1) ** sites)
        while shells <= locality:
            add_shell()
        dimension = len(found)
    return Basis(joint.qubits, dimension, element)


class SectorBasis(Basis):
    """The Hermitian matrix units of each sector's multiplicity space, found numerically."""

    def __init__(self, group: Group, copies: int) -> None:
        self._bases = sectors.sectors(group, copies)
        sizes = (basis.shape[2] ** 2 for basis in self._bases)
        self._starts = list(itertools.accumulate(sizes, initial=0))
        super().__init__(group.on_copies(copies).qubits, self._starts[-1], self._operator)

    def canonical(self) -> Basis:
        """A basis of the same space that does not depend on the eigensolver."""
        words, rows = sums.stack([unit.terms.scaled(1 / unit.terms.norm()) for unit in self])
        order = np.argsort(sums.rank(words))
        chosen = scipy.sparse.csr_array(orbits.canonical(rows.toarray()[:, order]))
        return Basis.of(self.qubits, orbits.rows_as_terms(words[order], chosen))

    def _operator(self, index: int) -> Operator:
        sector = bisect.bisect(self._starts, index) - 1
        basis = self._bases[sector]
        row, column = divmod(index - self._starts[sector], basis.shape[2])

        def build() -> Terms:
            unit = Terms.from_matrix(basis[:, :, row] @ basis[:, :, column].conj().T)
            part = unit.coefficients.real if row <= column else unit.coefficients.imag
            return Terms(unit.words, part).without_zeros(unit.norm())

        return Operator(self.qubits, f"entry ({row}, {column}) of sector {sector}", build)
