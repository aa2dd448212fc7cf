"""Ground states that do not depend on an eigensolver's luck.

A solver is trusted only for the lowest energy. The state is the projection of a start state onto
that level, which fixes its phase and picks one state out of a degenerate level.
"""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from tfq_ginv.hamiltonians.sector import Sector, require_solvable
from tfq_ginv.paulis.strings import Spelled
from tfq_ginv.progress import pulse

DENSE_DIMENSION = 256
DEGENERATE = 1e-11  # Levels closer than this, relative to the Hamiltonian's norm, are one level.
ORTHOGONAL = 1e-10


def plus_state(n: int) -> np.ndarray:
    require_solvable(n)
    return np.full(2**n, 2.0 ** (-n / 2))


def generic_state(dimension: int) -> np.ndarray:
    """A fixed real state with no symmetry."""
    state = np.cos(np.arange(1.0, dimension + 1) ** 2)
    return state / np.linalg.norm(state)


def lowest_energies(matrix: scipy.sparse.csr_array, norm: float, count: int = 1) -> np.ndarray:
    """The lowest eigenvalues, ascending, of a Hermitian matrix whose norm is at most `norm`."""
    dimension = matrix.shape[0]
    if dimension <= DENSE_DIMENSION:
        return np.linalg.eigvalsh(matrix.toarray())[:count]
    shift = 2 * norm or 1.0  # ARPACK's tolerance is relative, so it cannot find a zero.
    energies = scipy.sparse.linalg.eigsh(
        _shifted(matrix, shift),
        count,
        which="SA",
        v0=generic_state(dimension),
        tol=1e-13,
        return_eigenvectors=False,
    )
    return np.sort(energies) + shift


class Level:
    """The lowest level of the sum of weights[k] operators[k] within a sector.

    Once anchored, `state` is the normalised projection of `start`, and `overlap` its norm before.
    """

    def __init__(self, sector: Sector, weights: np.ndarray) -> None:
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
            self.energy = lowest_energies(self.matrix, self.norm)[0]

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
    def sector(self) -> Sector:
        return Sector(self._operators, self._start)

    @functools.cached_property
    def _whole_space(self) -> Sector:
        return Sector(self._operators, generic_state(len(self._start)))

    def level(self, x: np.ndarray) -> Level:
        weights = np.concatenate([[1.0], x])
        level = Level(self.sector, weights)
        if not self._is_ground(level, weights):
            level = Level(self._whole_space, weights)
        elif level.anchor(self.sector.start):
            return level
        if not self._strict and level.anchor(generic_state(level.sector.dimension)):
            return level
        place = f" at x = {x.tolist()}" if len(x) else ""
        raise ValueError(
            f"The start state is orthogonal to the ground state{place} (overlap below "
            f"{ORTHOGONAL:g}), so it never reaches it. Pass a start= with the ground state's "
            "symmetry, or use GroundState without start=."
        )

    def connects(self, first: np.ndarray, last: np.ndarray) -> bool:
        """Whether evolving under two sums of the operators can reach the last's ground level.

        A few generic steps give the start state a share of all that no common symmetry forbids.
        """
        level, driver = Level(self.sector, last), self.sector.matrix(first)
        scales = float(abs(first) @ self.sector.norms) or 1.0, level.norm
        state, reach = self.sector.start, np.log2(len(self._start))
        for k in range(1, 7):
            generator = (driver, level.matrix)[k % 2] * (reach * np.cos(k**2) / scales[k % 2])
            state = scipy.sparse.linalg.expm_multiply(-1j * generator, state)
        return self._is_ground(level, last) and level.anchor(state)

    def _is_ground(self, level: Level, weights: np.ndarray) -> bool:
        if self.sector.dimension == len(self._start):
            return True
        floor = level.energy - DEGENERATE * level.norm
        return bool(
            lowest_energies(self.sector.stoquastic_matrix(weights), level.norm)[0] >= floor
            or lowest_energies(self._whole_space.matrix(weights), level.norm)[0] >= floor
        )


def _shifted(matrix: scipy.sparse.csr_array, shift: float) -> scipy.sparse.linalg.LinearOperator:
    def product(vector: np.ndarray) -> np.ndarray:
        pulse()
        return matrix @ vector - shift * vector

    return scipy.sparse.linalg.LinearOperator(matrix.shape, product, dtype=matrix.dtype)
