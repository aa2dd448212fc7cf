"""The named Lie groups."""

import functools
import math
from collections.abc import Iterable

import cirq
import numpy as np
import scipy.stats

from tfq_ginv.groups.base import Group
from tfq_ginv.groups.elements import Element, matrix_gate
from tfq_ginv.paulis.dense import check_matrix_size
from tfq_ginv.paulis.sums import Terms, add


class Unitary(Group):
    """U(2^n), all unitaries on n qubits. A sample is a dense matrix, on at most 12 qubits."""

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        return _along_chain(["X", "Z", "ZZ"], self.n) + _phase(self.n)

    def _sample(self, rng: np.random.Generator) -> Element:
        return _haar(scipy.stats.unitary_group, self.n, rng, "a Haar-random unitary")


class Orthogonal(Group):
    """O(2^n), the real unitaries on n qubits. A sample is a dense matrix, on at most 12 qubits.

    It is not connected, so unlike in Section IV.2 of Larocca et al. its generators include a
    reflection.
    """

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        target, *controls = cirq.LineQubit.range(self.n)
        return (Element(self.n, (cirq.Z(target).controlled_by(*controls),), "a reflection"),)

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        return _along_chain(["Y", "XY", "YX", "YZ", "ZY"], self.n)

    def _sample(self, rng: np.random.Generator) -> Element:
        return _haar(scipy.stats.ortho_group, self.n, rng, "a Haar-random orthogonal matrix")


class LocalUnitary(Group):
    """U(2) x ... x U(2), an independent unitary on each of n qubits."""

    @functools.cached_property
    def lie_terms(self) -> tuple[Terms, ...]:
        return _along_chain(["X", "Z"], self.n) + _phase(self.n)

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

    def _commutant_dimension(self, copies: int) -> int:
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

    def _commutant_dimension(self, copies: int) -> int:
        return math.comb(2 * self.n * copies, self.n * copies)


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
