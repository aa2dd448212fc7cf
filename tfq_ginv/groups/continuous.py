"""The named Lie groups."""

import functools
import math
from collections.abc import Callable, Iterable

import cirq
import numpy as np
import scipy.stats

from tfq_ginv import limits
from tfq_ginv.groups import orbits
from tfq_ginv.groups.base import Group
from tfq_ginv.groups.diagrams import DiagramBasis
from tfq_ginv.groups.elements import Element, matrix_gate
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.dense import check_matrix_size
from tfq_ginv.paulis.sums import Terms, add


class _DiagramGroup(Group):
    """A group whose commutant is spanned by permutations of copies, or by Brauer diagrams."""

    _real = False

    def known_commutant(self, copies: int, locality: int | None) -> DiagramBasis:
        return DiagramBasis(self.on_copies(copies).qubits, copies, real=self._real, locality=None)

    def known_twirl(self, terms: Terms, copies: int) -> Terms | None:
        if copies > 3 and self.n * copies <= limits.NUMERICAL_COMMUTANT_QUBITS:
            return None  # A matrix is cheaper.
        return _onto_diagrams(self, copies)(terms)


class Unitary(_DiagramGroup):
    """U(2^n), all unitaries on n qubits. A sample is a dense matrix, on at most 12 qubits."""

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        return _along_chain(["X", "Z", "ZZ"], self.n) + _phase(self.n)

    def known_lie_part(self, terms: Terms) -> Terms:
        return terms

    def _sample(self, rng: np.random.Generator) -> Element:
        return _haar(scipy.stats.unitary_group, self.n, rng, "a Haar-random unitary")


class Orthogonal(_DiagramGroup):
    """O(2^n), the real unitaries on n qubits. A sample is a dense matrix, on at most 12 qubits.

    It is not connected, so unlike in Section IV.2 of Larocca et al. its generators include a
    reflection.
    """

    _real = True

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        target, *controls = cirq.LineQubit.range(self.n)
        return (Element(self.n, (cirq.Z(target).controlled_by(*controls),), "a reflection"),)

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        return _along_chain(["Y", "XY", "YX", "YZ", "ZY"], self.n)

    def known_lie_part(self, terms: Terms) -> Terms:
        is_imaginary = np.count_nonzero(terms.words == 2, axis=1) % 2
        return Terms(terms.words, terms.coefficients * is_imaginary)

    def _sample(self, rng: np.random.Generator) -> Element:
        return _haar(scipy.stats.ortho_group, self.n, rng, "a Haar-random orthogonal matrix")


class LocalUnitary(_DiagramGroup):
    """U(2) x ... x U(2), an independent unitary on each of n qubits."""

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        return _along_chain(["X", "Z"], self.n) + _phase(self.n)

    def known_commutant(self, copies: int, locality: int | None) -> DiagramBasis:
        qubits = self.on_copies(copies).qubits
        return DiagramBasis(qubits, copies, real=False, locality=locality or self.n)

    def known_twirl(self, terms: Terms, copies: int) -> Terms | None:
        """Twirls one site after another."""
        if copies > 5:
            return super().known_twirl(terms, copies)
        images = np.zeros(len(terms.words), int), terms
        for site in range(self.n):
            columns = range(site, self.n * copies, self.n)
            images = orbits.transform(images, columns, _site_twirl(copies))
        return images[1].without_zeros(terms.norm())

    def _sample(self, rng: np.random.Generator) -> Element:
        gates = [matrix_gate(_special_unitary(rng)) for _ in range(self.n)]
        phase = cirq.global_phase_operation(np.exp(2j * np.pi * rng.random()))
        rotations = (gate.on(cirq.LineQubit(index)) for index, gate in enumerate(gates))
        return Element(self.n, (*rotations, phase), "a Haar-random unitary on each qubit")


class SU2(Group):
    """Global spin rotations: the same SU(2) matrix on each of n qubits."""

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        return tuple(add(*_along_chain([letter], self.n)) for letter in "XYZ")

    def _sample(self, rng: np.random.Generator) -> Element:
        rotations = matrix_gate(_special_unitary(rng)).on_each(cirq.LineQubit.range(self.n))
        return Element(self.n, tuple(rotations), "a Haar-random global rotation")

    def known_commutant_dimension(self, copies: int) -> int:
        spins = self.n * copies
        return math.comb(2 * spins, spins) // (spins + 1)


class ParticleNumber(Group):
    """U(1), the phases exp(i angle N), where N counts the qubits in the state |1>."""

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        vacancies = add(*_along_chain(["Z"], self.n)).scaled(-0.5)
        return (add(vacancies, _phase(self.n)[0].scaled(self.n / 2)),)

    def _sample(self, rng: np.random.Generator) -> Element:
        half_turns = rng.uniform(0, 2)
        phases = (cirq.Z**half_turns).on_each(cirq.LineQubit.range(self.n))
        return Element(self.n, tuple(phases), f"a phase of {half_turns:.3g} pi for each particle")

    def known_commutant_dimension(self, copies: int) -> int:
        return math.comb(2 * self.n * copies, self.n * copies)


@functools.lru_cache(maxsize=8)
def _onto_diagrams(group: _DiagramGroup, copies: int) -> Callable[[Terms], Terms]:
    basis = group.known_commutant(copies, None)
    sums.check_word_count(len(basis) * len(basis[-1].terms.words) // 16)
    return sums.projection(*sums.stack([element.terms for element in basis]))


@functools.cache
def _site_twirl(copies: int) -> np.ndarray:
    """The twirl over U(2) as a matrix, on the words of one qubit's copies."""
    basis = LocalUnitary(1).known_commutant(copies, None)
    words, coefficients = sums.stack([element.terms for element in basis])
    rows = np.zeros((len(basis), 4**copies))
    rows[:, sums.rank(words)] = coefficients.toarray()
    return rows.T @ np.linalg.solve(rows @ rows.T, rows)


def _along_chain(patterns: Iterable[str], n: int) -> tuple[Terms, ...]:
    return tuple(
        Terms.parse([pattern]).shifted(offset, n)
        for pattern in patterns
        for offset in range(n - len(pattern) + 1)
    )


def _phase(n: int) -> tuple[Terms]:
    return (Terms.parse(["I" * n]),)


def _special_unitary(rng: np.random.Generator) -> np.ndarray:
    a, b = rng.normal(size=(2, 2)) @ [1, 1j]
    return np.array([[a, -b.conjugate()], [b, a.conjugate()]]) / np.hypot(abs(a), abs(b))


def _haar(ensemble: type, n: int, rng: np.random.Generator, name: str) -> Element:
    check_matrix_size(n)
    gate = matrix_gate(ensemble(2**n, seed=rng).rvs())
    return Element(n, (gate.on(*cirq.LineQubit.range(n)),), name)
