"""Ground states that no circuit prepares: from an eigensolver, and by cooling."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse
import scipy.special
from numpy.typing import ArrayLike

from tfq_ginv import limits
from tfq_ginv.checks import positive_number
from tfq_ginv.engine.jets.parts import normalised
from tfq_ginv.feature_maps import preparation
from tfq_ginv.feature_maps.base import FeatureMap, as_family, through_normalization
from tfq_ginv.hamiltonians import Family
from tfq_ginv.hamiltonians.ground import GroundSolver, Level, NumberSolver
from tfq_ginv.hamiltonians.number import NumberSubspace
from tfq_ginv.hamiltonians.subspace import require_solvable
from tfq_ginv.paulis import bits
from tfq_ginv.progress import pulse
from tfq_ginv.states import Sector

_NEARBY = 1e-3
_DENSE = 128  # Up to this dimension, calling a sparse product costs more than a dense one.


class _SolvedMap(FeatureMap):
    """Solves one point at a time."""

    chunk_size = 1

    def __init__(
        self, hamiltonian: Family, start: preparation.Start, ones: int | None, strict: bool
    ) -> None:
        self.hamiltonian = as_family(hamiltonian)
        super().__init__(hamiltonian.qubits, hamiltonian.num_features)
        self.sector = None if ones is None else Sector.of(self.n, ones)
        self.ones = None if self.sector is None else self.sector.ones
        if self.sector is None or start is not None:
            require_solvable(self.n)
        self.start = preparation.as_start(start, self.qubits)
        self._solver: GroundSolver | NumberSolver
        if self.sector is None:
            state = preparation.start_state(self.start, self.qubits)
            self._solver = GroundSolver(hamiltonian.operators, state, strict)
            return
        subspace = NumberSubspace(hamiltonian.operators, self.sector)
        state = np.full(self.size, self.size**-0.5)
        if self.start is not None:
            state = preparation.start_state(self.start, self.qubits)[self.sector.indices()]
        self._solver = NumberSolver(subspace, state, strict)


class GroundState(_SolvedMap):
    """The ground state of H(x), by a sparse eigensolver, for up to 24 qubits.

    The result is the start state's projection onto the lowest level. So it is the same on every
    run, has the start state's symmetry, and is defined for a degenerate level too. Levels closer
    than about 1e-11 of the sum of H's coefficients count as one. The gradient is exact perturbation
    theory; at a level crossing there is none, and asking for it is an error.

    Args:
        hamiltonian: The family H(x).
        start: A circuit or vector; it is an error if it is orthogonal to the ground state. By
            default the plus state, and a fixed generic state wherever that one is orthogonal.
        ones: For a Hamiltonian that conserves the number of ones, takes the lowest state with this
            many. A layer then gives it as a `Sector`. Without `start`, n may be above 24.

    >>> from tfq_ginv.hamiltonians import ising
    >>> GroundState(ising(4, h=0.0)).energies([0.0, 3.0])
    array([-4., -8.])
    >>> from tfq_ginv.hamiltonians import xxz
    >>> GroundState(xxz(40), ones=2).amplitudes([0.5]).shape
    (1, 780)
    """

    def __init__(
        self, hamiltonian: Family, *, start: preparation.Start = None, ones: int | None = None
    ) -> None:
        super().__init__(hamiltonian, start, ones, strict=start is not None)

    def energies(self, x: ArrayLike, *, progress: bool = True) -> np.ndarray:
        """The ground energy of each point, [batch]."""
        x = self.check(x)
        return self._in_chunks(
            lambda rows: self._solver.level(rows[0]).energy, np.empty(len(x)), progress, x
        )

    def compute_states(self, x: np.ndarray) -> np.ndarray:
        level = self._solver.level(x[0])
        return level.sector.expand(level.state)

    def compute_gradient(self, x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        level = self._solver.level(x[0])
        if level.is_degenerate():
            self._require_continuous(x[0], level)
        # The projector P moves by -(R H_i P + P H_i R), with R the pseudo-inverse of H - E.
        pull = through_normalization(level.state, level.sector.restrict(upstream[0]))
        size = np.linalg.norm(pull) or 1.0
        outside, inside = level.resolve(pull / size), level.project(pull / size)
        excited = level.resolve(level.start) / level.overlap
        slopes = [
            np.vdot(outside, term @ level.state) + np.vdot(inside, term @ excited)
            for term in level.sector.matrices()[1:]
        ]
        return -size * np.real(slopes)

    def compute_jets(self, x: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
        """Kato's series: the projector is minus the residue of (H - E - z)^-1 at z = 0."""
        level = self._solver.level(x[0])
        if level.is_degenerate():
            self._require_continuous(x[0], level)
        changes, nothing = _changes(level, directions), np.zeros(len(level.start), complex)
        # Of each part of (H - E - z)^-1 |start>, the coefficients from its highest pole on.
        series: list[np.ndarray] = []
        for part in range(1 << len(directions)):
            sources = np.array([level.start, *[nothing] * len(directions)])
            if part:
                sources = -np.sum([changes[bit] @ series[part ^ bit].T for bit in bits(part)], 0).T
            terms, carried = [], nothing
            for source in sources:
                terms.append(_scaled(level.resolve, carried) - _scaled(level.project, source))
                carried = source + terms[-1]
            series.append(np.array(terms))
        projected = np.array([-terms[part.bit_count()] for part, terms in enumerate(series)])
        return np.array([*map(level.sector.expand, normalised(projected))])

    def _require_continuous(self, x: np.ndarray, level: Level) -> None:
        steps = _NEARBY * np.eye(len(x))
        nearby = self.amplitudes(np.concatenate([x + steps, x - steps]))
        if abs(nearby.conj() @ level.sector.expand(level.state)).min() < 1 - _NEARBY:
            raise ValueError(
                f"The ground state has no derivative at x = {x.tolist()}: levels cross there. "
                "ImaginaryTime is smooth in x."
            )


class ImaginaryTime(_SolvedMap):
    """exp(-tau H(x)) |start>, normalised, for up to 24 qubits.

    It is a Chebyshev series of about 9 sqrt(tau |H|) sparse products within the start state's
    symmetry sector. A start state orthogonal to the ground state is an error, since cooling would
    never arrive: the plus state is one for an Ising ring of odd length at x = 0.

    Args:
        hamiltonian: The family H(x).
        tau: The imaginary time.
        start: A circuit or vector. By default the plus state.
    """

    def __init__(
        self, hamiltonian: Family, tau: float = 20.0, *, start: preparation.Start = None
    ) -> None:
        self.tau = positive_number(tau, "tau")
        super().__init__(hamiltonian, start, ones=None, strict=True)

    @functools.cached_property
    def _terms(self) -> list[scipy.sparse.csr_array]:
        return self._solver.sector.matrices()[1:]

    def compute_states(self, x: np.ndarray) -> np.ndarray:
        cooled = self._cooled(x[0], [], [])[:, 0]
        return self._solver.sector.expand(cooled / np.linalg.norm(cooled))

    def compute_gradient(self, x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        links = [(1 + k, k, 0) for k in range(self.num_features)]
        columns = self._cooled(x[0], self._terms, links)
        pull = through_normalization(columns[:, 0], self._solver.sector.restrict(upstream[0]))
        return (pull.conj() @ columns[:, 1:]).real

    def compute_jets(self, x: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
        changes = _changes(self._solver.level(x[0]), directions)
        parts = range(1 << len(directions))
        links = [(part, bit.bit_length() - 1, part ^ bit) for part in parts for bit in bits(part)]
        cooled = self._cooled(x[0], [*changes.values()], links)
        return np.array([*map(self._solver.sector.expand, normalised(cooled.T))])

    def _cooled(
        self,
        x: np.ndarray,
        directions: Sequence[scipy.sparse.csr_array],
        links: Sequence[tuple[int, int, int]],
    ) -> np.ndarray:
        """Columns: exp(-tau (H - E)) |start>, and then derivatives as H moves in `directions`.

        A link (a, k, b) says that column a is the derivative of column b in direction k.
        """
        level = self._solver.level(x)
        if (reach := self.tau * level.norm) > limits.COOLING:
            raise limits.TooLargeError(
                f"tau |H| = {reach:g} is past the limit of {limits.COOLING:g}. "
                "GroundState is the limit of large tau."
            )
        coefficients = scipy.special.ive(np.arange(9 * np.sqrt(reach) + 20), reach)
        identity = scipy.sparse.eye_array
        parts = [level.matrix, *directions]
        if len(level.start) <= _DENSE:
            identity, parts = np.eye, [part.toarray() for part in parts]
        shifted = (level.norm + level.energy) * identity(len(level.start)) - parts[0]

        def doubled(columns: np.ndarray) -> np.ndarray:
            """2 (1 - (H - E) / |H|) on each column, with its derivatives."""
            moved = shifted @ columns
            for target, k, source in links:
                moved[:, target] -= parts[1 + k] @ columns[:, source]
            return moved * (2 / level.norm)

        previous = np.outer(level.start, np.eye(1, 1 + (links[-1][0] if links else 0)))
        current, total = doubled(previous) / 2, coefficients[0] * previous
        for coefficient in (2 * coefficients[1:]).tolist():
            total = total + coefficient * current
            previous, current = current, doubled(current) - previous
            pulse()
        return total


def _changes(level: Level, directions: Sequence[np.ndarray]) -> dict[int, scipy.sparse.csr_array]:
    """How H changes along each direction of one point, by that direction's bit."""
    return {1 << k: level.sector.matrix(np.r_[0, one[0]]) for k, one in enumerate(directions)}


def _scaled(solve: Callable[[np.ndarray], np.ndarray], vector: np.ndarray) -> np.ndarray:
    """The sparse solvers' tolerances are for unit vectors."""
    size = np.linalg.norm(vector)
    return size * solve(vector / size) if size else vector
