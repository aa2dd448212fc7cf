"""Ground states that do not depend on an eigensolver's luck.

A solver is trusted only for the lowest energy. The state is the projection of a start state onto
that level, which fixes its phase and picks one state out of a degenerate level.
"""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from tfq_ginv.hamiltonians.number import NumberSubspace
from tfq_ginv.hamiltonians.subspace import Subspace, require_solvable
from tfq_ginv.paulis.strings import Spelled
from tfq_ginv.progress import pulse

DENSE_DIMENSION = 256
DEGENERATE = 1e-11  # Levels closer than this, relative to the Hamiltonian's norm, are one level.
ORTHOGONAL = 1e-10

_STIRRING = 12.0


def plus_state(n: int) -> np.ndarray:
    require_solvable(n)
    return np.full(2**n, 2.0 ** (-n / 2))


def generic_state(dimension: int) -> np.ndarray:
    """A fixed real state with no symmetry."""
    state = np.cos(np.arange(1.0, dimension + 1) ** 2)
    return state / np.linalg.norm(state)


def stirred(
    state: np.ndarray, matrices: Sequence[scipy.sparse.csr_array], norms: np.ndarray
) -> np.ndarray:
    """A few generic steps under two matrices, which reach all that no common symmetry forbids."""
    for k in range(6):
        time = _STIRRING * np.cos((k + 1) ** 2) / (norms[k % 2] or 1.0)
        state = scipy.sparse.linalg.expm_multiply(-1j * time * matrices[k % 2], state)
    return state


def lowest_levels(
    matrix: scipy.sparse.csr_array, norm: float, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """At least `count` of the lowest eigenvalues, ascending, and their vectors as columns.

    The matrix is Hermitian, and its norm is at most `norm`.
    """
    dimension = matrix.shape[0]
    if dimension <= max(DENSE_DIMENSION, 4 * count):
        return np.linalg.eigh(matrix.toarray())
    shift = 2 * norm or 1.0  # ARPACK's tolerance is relative, so it cannot find a zero.
    energies, vectors = scipy.sparse.linalg.eigsh(
        _shifted(matrix, shift), count, which="SA", v0=generic_state(dimension), tol=1e-13
    )
    order = np.argsort(energies)
    return energies[order] + shift, vectors[:, order]


def lowest_energy(matrix: scipy.sparse.csr_array, norm: float) -> float:
    if matrix.shape[0] <= DENSE_DIMENSION:
        return np.linalg.eigvalsh(matrix.toarray())[0]
    return lowest_levels(matrix, norm)[0][0]


class Level:
    """The lowest level of the sum of weights[k] operators[k] within a sector.

    Once anchored, `state` is the normalised projection of `start`, and `overlap` its norm before.
    """

    def __init__(self, sector: Subspace | NumberSubspace, weights: np.ndarray) -> None:
        self.sector = sector
        self.norm = float(abs(weights) @ sector.norms) or 1.0
        self.matrix = sector.matrix(weights)
        self._vectors = None
        self._noise = ORTHOGONAL
        if sector.dimension <= DENSE_DIMENSION:
            energies, self._vectors = np.linalg.eigh(self.matrix.toarray())
            self.energy, gaps = energies[0], energies - energies[0]
            self._inverse_gaps = 1 / np.where(gaps > DEGENERATE * self.norm, gaps, np.inf)
            self._noise = max(ORTHOGONAL, 1e-15 * self.norm * self._inverse_gaps.max())
        else:
            self.energy = lowest_energy(self.matrix, self.norm)

    def anchor(self, start: np.ndarray) -> bool:
        """Sets `start`, `state` and `overlap`, unless the overlap cannot be told from rounding."""
        projection = self.project(start)
        if (overlap := np.linalg.norm(projection)) <= self._noise:
            return False
        # A second projection removes the error that dividing by a small overlap magnified.
        projection = self.project(projection / overlap)
        if (kept := np.linalg.norm(projection)) < 0.5:
            return False
        self.start, self.state, self.overlap = start, projection / kept, float(overlap * kept)
        return True

    def project(self, vector: np.ndarray) -> np.ndarray:
        """The part of `vector` in this level."""
        if self._vectors is None:
            return vector - self._solve(self.matrix @ vector - self.energy * vector)
        lowest = self._vectors[:, self._inverse_gaps == 0]
        return lowest @ (vector @ lowest.conj())

    def resolve(self, vector: np.ndarray) -> np.ndarray:
        """The pseudo-inverse of H - E, applied to `vector`."""
        if self._vectors is None:
            return self._solve(vector - self.project(vector), tolerance=1e-11)
        return self._vectors @ (self._inverse_gaps * (vector @ self._vectors.conj()))

    def is_degenerate(self) -> bool:
        other = self.project(generic_state(self.sector.dimension))
        return bool(np.linalg.norm(other - self.state * np.vdot(self.state, other)) > 1e-6)

    def _solve(self, vector: np.ndarray, tolerance: float = 1e-13) -> np.ndarray:
        # From zero, conjugate gradients never enter the null space: this is the least solution.
        solution, failed = scipy.sparse.linalg.cg(
            _shifted(self.matrix, self.energy),
            vector,
            rtol=0,
            atol=tolerance * self.norm,
            maxiter=20_000,
        )
        if failed:
            raise RuntimeError("The lowest levels are too close to separate in double precision.")
        return solution


class GroundSolver:
    """Finds the ground level of operators[0] + sum_i x_i operators[i + 1] from a start state.

    With `strict`, a start state orthogonal to that level is an error. Otherwise a fixed generic
    state stands in for it there.
    """

    def __init__(self, operators: Sequence[Spelled], start: np.ndarray, strict: bool) -> None:
        self._operators, self._start, self._strict = operators, start, strict

    @functools.cached_property
    def sector(self) -> Subspace:
        return Subspace(self._operators, self._start)

    @functools.cached_property
    def _whole_space(self) -> Subspace:
        return Subspace(self._operators, generic_state(len(self._start)))

    def level(self, x: np.ndarray) -> Level:
        weights = np.concatenate([[1.0], x])
        level = Level(self.sector, weights)
        if not self._is_ground(level, weights):
            level = Level(self._whole_space, weights)
        elif level.anchor(self.sector.start):
            return level
        return _missed(level, x, self._strict)

    def connects(self, x: np.ndarray) -> bool:
        """Whether an anneal from operators[0] can reach the ground level of the others' family."""
        weights = np.concatenate([[0.0, 1.0], x])
        level, start = Level(self.sector, weights), self.sector.start
        if not self._is_ground(level, weights):
            return False
        try:
            if level.anchor(start):
                return True
            ends = [level.matrix, self.sector.matrices()[0]]
            return level.anchor(stirred(start, ends, np.array([level.norm, self.sector.norms[0]])))
        except RuntimeError:  # The lowest levels cannot be told apart, so none of them is a miss.
            return True

    def _is_ground(self, level: Level, weights: np.ndarray) -> bool:
        if self.sector.dimension == len(self._start):
            return True
        floor = level.energy - DEGENERATE * level.norm
        return bool(
            lowest_energy(self.sector.stoquastic_matrix(weights), level.norm) >= floor
            or lowest_energy(self._whole_space.matrix(weights), level.norm) >= floor
        )


class NumberSolver:
    """As `GroundSolver`, for the lowest level of one sector."""

    def __init__(self, subspace: NumberSubspace, start: np.ndarray, strict: bool) -> None:
        self.sector, self._start, self._strict = subspace, start, strict

    def level(self, x: np.ndarray) -> Level:
        level = Level(self.sector, np.concatenate([[1.0], x]))
        return level if level.anchor(self._start) else _missed(level, x, self._strict)


def _missed(level: Level, x: np.ndarray, strict: bool) -> Level:
    """A level that the start state does not reach, anchored at a generic state if allowed."""
    if not strict and level.anchor(generic_state(level.sector.dimension)):
        return level
    place = f" at x = {x.tolist()}" if len(x) else ""
    raise ValueError(
        f"The start state is orthogonal to the ground state{place} (overlap below "
        f"{ORTHOGONAL:g}), so it never reaches it. Pass a start= with the ground state's "
        "symmetry, or use GroundState without start=."
    )


def _shifted(matrix: scipy.sparse.csr_array, shift: float) -> scipy.sparse.linalg.LinearOperator:
    def product(vector: np.ndarray) -> np.ndarray:
        pulse()
        return matrix @ vector - shift * vector

    return scipy.sparse.linalg.LinearOperator(matrix.shape, product, dtype=matrix.dtype)
