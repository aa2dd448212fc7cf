"""Ground states by minimising the energy of a circuit."""

import functools
from collections.abc import Callable, Sequence

import cirq
import numpy as np
import sympy
from numpy.typing import ArrayLike

from tfq_ginv import engine
from tfq_ginv.checks import positive_integer
from tfq_ginv.circuits import hardware_efficient, real
from tfq_ginv.compilation.operations import parameter_names, resolve_parameters
from tfq_ginv.engine.jets.parts import composed, normalised, product
from tfq_ginv.feature_maps import preparation
from tfq_ginv.feature_maps.adiabatic import Adiabatic
from tfq_ginv.feature_maps.base import (
    FeatureMap,
    as_family,
    feature_symbols,
    pure_program,
    remembered,
)
from tfq_ginv.feature_maps.ground_states import GroundState
from tfq_ginv.feature_maps.minima import Minima
from tfq_ginv.gates import PauliEvolution
from tfq_ginv.hamiltonians import Family
from tfq_ginv.hamiltonians.ground import generic_state
from tfq_ginv.hamiltonians.splitting import commuting_groups
from tfq_ginv.progress import pulse

# Slopes and curvatures of the energy, in units of the sum of H's coefficients.
_CONVERGED = 1e-11
_POLISHED = 1e-13  # In a flat valley, a small slope still leaves the angles loose.
_STATIONARY = 1e-8
_SPRING = 1e-6
_ORTHOGONAL = 1e-6
# How much H changes across a cell of the grid, relative to its fixed part. The number and the
# grid's offset keep round values of x, where H has extra symmetry, off the corners.
_CELL = np.pi / 30
_OFFSET = 0.25
_FINER = 16


class Variational(FeatureMap):
    """U(angles(x)) |start>, where the angles minimise the energy of H(x).

    Which of many minima a search ends in depends chaotically on x. So searches are made only on a
    fixed grid, by BFGS from seeded angles. The minima of the two grid points around x are followed
    to x, and the lower is kept. The state is then smooth in x, but for jumps where another minimum
    takes over. Over the last short stretch a weak spring holds the angles, so that they cannot
    drift along a flat valley. The gradient follows the minimum (implicit differentiation); it is an
    error where no minimum was reached.

    Args:
        hamiltonian: The family H(x).
        ansatz: "qaoa" evolves under each commuting group of H(x) and then under -sum X, with two
            angles a layer. "vqe" is `circuits.real`, or for a complex H(x)
            `circuits.hardware_efficient`. Or a circuit with symbols.
        depth: The number of layers of a named ansatz.
        start: A circuit or vector. By default the plus state for "qaoa", otherwise |0...0>.
        restarts: How many starting angles a search tries. The lowest energy wins.
        iterations: The most energy evaluations for each.
        seed: For the starting angles.
        strict: Whether "qaoa" without `start` refuses an x where symmetry keeps it from the
            ground state.
        keep_symmetry: For the groups of "qaoa", as in `Adiabatic`.
    """

    chunk_size = 64

    def __init__(
        self,
        hamiltonian: Family,
        ansatz: str | cirq.AbstractCircuit = "qaoa",
        depth: int = 4,
        *,
        start: preparation.Start = None,
        restarts: int = 8,
        iterations: int = 2000,
        seed: int = 0,
        strict: bool = True,
        keep_symmetry: bool = True,
    ) -> None:
        self.hamiltonian, self.ansatz = as_family(hamiltonian), ansatz
        super().__init__(hamiltonian.qubits, hamiltonian.num_features)
        self.depth = positive_integer(depth, "depth")
        self.restarts = positive_integer(restarts, "restarts")
        self.iterations = positive_integer(iterations, "iterations")
        self.seed = positive_integer(seed, "seed", or_zero=True)
        self.strict, self.keep_symmetry = bool(strict), bool(keep_symmetry)
        self.start = preparation.as_start(start, self.qubits)
        self._circuit = cirq.Circuit(cirq.I.on_each(self.qubits))
        if start is not None or ansatz == "qaoa":
            driver = preparation.transverse_driver(self.n)
            self._circuit += preparation.start_circuit(self.start, driver, self.qubits)
        self._circuit += self._ansatz()
        features = [*map(str, feature_symbols(self.num_features))]
        self.angle_names = sorted(parameter_names(self._circuit) - set(features))
        if not self.angle_names or self._circuit.all_qubits() != set(self.qubits):
            raise ValueError(f"ansatz must have symbols, and act only on {list(self.qubits)}.")
        self._columns = features + self.angle_names
        self._norms = np.array([sum(abs(c) for _, c in terms) for terms in hamiltonian.operators])
        sizes = np.where(self._norms > 0, self._norms, self._norms.max() or 1)
        self._cell = _CELL * sizes[0] / sizes[1:]
        self._searched: dict[bytes, np.ndarray] = {}
        self._approached: dict[bytes, np.ndarray] = {}
        self._solved: dict[bytes, np.ndarray] = {}

    def angles(self, x: ArrayLike, *, progress: bool = True) -> np.ndarray:
        """The best angles, [batch, len(angle_names)]."""
        x = self.check(x)
        angles = np.empty((len(x), len(self.angle_names)))
        return self._in_chunks(lambda rows: self._solve(rows)[0], angles, progress, x)

    def energies(self, x: ArrayLike, *, progress: bool = True) -> np.ndarray:
        """The energies reached, [batch]."""
        x = self.check(x)
        parts = self._energy_program.run(features=np.hstack([x, self.angles(x, progress=progress)]))
        return parts[:, 0] + (parts[:, 1:] * x).sum(axis=1)

    def energy_error(self, x: ArrayLike, *, progress: bool = True) -> np.ndarray:
        """How far `energies` lie above the exact ground energies, [batch]."""
        exact = GroundState(self.hamiltonian).energies(x, progress=progress)
        return self.energies(x, progress=progress) - exact

    def circuit_at(self, x: ArrayLike) -> cirq.Circuit:
        """The ansatz at its best angles. Its global phase differs from that of `states`."""
        row = [*(point := self._point(x)), *self.angles([point])[0]]
        return resolve_parameters(self._circuit, dict(zip(self._columns, row, strict=True)))

    def _ansatz(self) -> cirq.Circuit:
        if isinstance(self.ansatz, cirq.AbstractCircuit):
            return self.ansatz.unfreeze()
        if self.ansatz == "vqe":
            used = (word for terms in self.hamiltonian.operators for word, _ in terms)
            is_complex = any(word.count("Y") % 2 for word in used)
            return (hardware_efficient if is_complex else real)(self.qubits, self.depth)
        if self.ansatz != "qaoa":
            raise ValueError(f"ansatz must be 'qaoa', 'vqe' or a circuit, but is {self.ansatz!r}.")
        operators = [dict(terms) for terms in self.hamiltonian.operators]
        scales = list(zip((1, *feature_symbols(self.num_features)), operators, strict=True))
        split = commuting_groups(self.hamiltonian.operators, keep_symmetry=self.keep_symmetry)
        groups = [
            (group, [sum(x * terms.get(word, 0) for x, terms in scales) for word in group])
            for group in split
        ]
        words, ones = zip(*preparation.transverse_driver(self.n), strict=True)
        gates = []
        for layer in range(self.depth):
            gamma, beta = sympy.symbols(f"gamma_{layer} beta_{layer}")
            gates += [PauliEvolution(*group, gamma) for group in groups]
            gates.append(PauliEvolution(words, ones, beta))
        return cirq.Circuit(gate.on(*self.qubits) for gate in gates)

    @functools.cached_property
    def _state_program(self) -> "engine.Program":
        return pure_program(self._circuit, features=self._columns)

    @functools.cached_property
    def _energy_program(self) -> "engine.Program":
        parts = [self.hamiltonian.fixed, *self.hamiltonian.terms]
        return pure_program(self._circuit, readout=parts, features=self._columns)

    def _energy(
        self, x: np.ndarray, angles: np.ndarray, rest: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scaled energy, with springs towards the angles `rest`, and its slope along angles."""
        weights = np.hstack([np.ones((len(x), 1)), x])
        weights /= np.maximum(abs(weights) @ self._norms, np.finfo(float).tiny)[:, None]
        rows = np.hstack([x, angles])
        parts, kept = self._energy_program.forward(features=rows)
        slope = self._energy_program.gradient(weights, features=rows, kept=kept).features
        pulse()
        energy, slope = (parts * weights).sum(axis=1), slope[:, self.num_features :]
        if rest is None:
            return energy, slope
        stretch = angles - rest
        return energy + _SPRING / 2 * (stretch**2).sum(axis=1), slope + _SPRING * stretch

    def _solve(self, x: np.ndarray) -> np.ndarray:
        """The best angles and their slopes. They are remembered, as a gradient often follows."""
        return remembered(self._solved, self._follow, x).swapaxes(0, 1)

    def _follow(self, x: np.ndarray) -> np.ndarray:
        # A minimum may vanish on the way, and the fall to the next is chaotic too. So all but the
        # last short stretch ends on a finer grid.
        near = np.round(x / self._cell * _FINER - _OFFSET) + _OFFSET
        rest = remembered(self._approached, self._approach, near)
        angles = rest.copy()
        _minimize_in_place(
            lambda rows, trial: self._energy(x[rows], trial, rest[rows]),
            angles,
            self.iterations,
            _POLISHED,
        )
        _, slopes = self._energy(x, angles, rest)
        if self.strict and self.start is None and self.ansatz == "qaoa":
            self._require_reachable(x, angles)
        return np.stack([angles, slopes], axis=1)

    @functools.cached_property
    def _anneal(self) -> Adiabatic:
        return Adiabatic(self.hamiltonian, steps=1, splitting="exact")

    def _require_reachable(self, x: np.ndarray, angles: np.ndarray) -> None:
        # QAOA keeps at most an anneal's symmetries. Splitting H(x) into groups can break some.
        for row in np.flatnonzero(~self._anneal.can_reach(x, progress=False)):
            state = self._state_program.run(features=np.hstack([x, angles])[[row]])
            if abs(np.vdot(GroundState(self.hamiltonian).states(x[[row]]), state)) < _ORTHOGONAL:
                raise ValueError(
                    f"Symmetry keeps QAOA orthogonal to the ground state at x = {x[row].tolist()}. "
                    'Pass a start= with the ground state\'s symmetry, or ansatz="vqe".'
                )

    def _approach(self, near: np.ndarray) -> np.ndarray:
        """The best angles at points of the finer grid, given in its own units."""
        below = np.floor(near / _FINER - _OFFSET)
        corners = self._cell * (np.stack([below, below + 1], axis=1) + _OFFSET)
        guesses = remembered(self._searched, self._search, np.concatenate(corners))
        return self._lowest(near * self._cell / _FINER, guesses.reshape(len(near), 2, -1))

    def _search(self, x: np.ndarray) -> np.ndarray:
        shape = (self.restarts, len(self.angle_names))
        guesses = np.random.default_rng(self.seed).uniform(-0.2, 0.8, shape)
        return self._lowest(x, np.tile(guesses, (len(x), 1, 1)))

    def _lowest(self, x: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        """The angles at the lowest of the minima below guesses [batch, tries, angles]."""
        tries, angles = guesses.shape[1], np.concatenate(guesses)
        energies = _minimize_in_place(
            lambda rows, trial: self._energy(x[rows // tries], trial), angles, self.iterations
        ).reshape(len(x), tries)
        # The first of equal minima, so that rounding does not choose.
        best = (energies <= energies.min(axis=1, keepdims=True) + 1e-10).argmax(axis=1)
        return angles[np.arange(len(x)) * tries + best]

    def _raw_states(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The states, the vector that fixes their phase (the energy does not), and the overlaps."""
        states = self._state_program.run(features=rows)
        anchor = generic_state(states.shape[1])
        return states, anchor, (states @ anchor)[:, None]

    def compute_states(self, x: np.ndarray) -> np.ndarray:
        states, _, overlaps = self._raw_states(np.hstack([x, self._solve(x)[0]]))
        return states * np.exp(-1j * np.angle(overlaps))

    def _minima(self, x: np.ndarray) -> Minima:
        angles, slopes = self._solve(x)
        if (unsettled := abs(slopes).max(axis=1) > _STATIONARY).any():
            raise ValueError(
                f"The state has no derivative at x = {x[unsettled][0].tolist()}: the optimiser "
                "reached no minimum. Raise iterations=."
            )
        return Minima(self._energy_program, self._norms, _SPRING, x, angles)

    def compute_gradient(self, x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        slopes = self._minima(x).slopes()
        rows, split = np.hstack([x, self._solve(x)[0]]), self.num_features
        states, anchor, overlaps = self._raw_states(rows)
        pull = upstream * np.exp(1j * np.angle(overlaps))
        along_phase = (pull.conj() * states).imag.sum(axis=1, keepdims=True)
        pull = pull + along_phase * 1j * anchor / overlaps.conj()
        direct = self._state_program.gradient(pull, features=rows).features
        return direct[:, :split] + (direct[:, None, split:] @ slopes)[:, 0]

    def compute_jets(self, x: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
        jet = self._minima(x).jets(directions)

        def derivative(changes: Sequence[np.ndarray]) -> np.ndarray:
            if not changes:
                return self._state_program.run(features=jet[0])
            return self._state_program.jets(None, jet[0], [(0, one) for one in changes])[0][-1]

        states = np.array([composed(derivative, jet, part) for part in range(len(jet))])
        overlaps = (states @ generic_state(states.shape[2]))[..., None]
        return product(states, normalised(overlaps).conj())


def _minimize_in_place(
    objective: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    rows: np.ndarray,
    iterations: int,
    tolerance: float = _CONVERGED,
) -> np.ndarray:
    """BFGS on every row, with one call of objective(row numbers, trial rows) an iteration."""
    values, slopes = objective(np.arange(len(rows)), rows)
    count = slopes.shape[1]
    inverses = np.tile(np.eye(count), (len(rows), 1, 1))
    lengths = np.ones(len(rows))
    for _ in range(iterations):
        active = np.flatnonzero((abs(slopes).max(axis=1) > tolerance) & (lengths > 1e-12))
        if not len(active):
            break
        steps = -np.einsum("bij,bj->bi", inverses[active], slopes[active])
        steps *= (lengths[active] / np.maximum(1, 2 * abs(steps).max(axis=1)))[:, None]
        trial = rows[active] + steps
        new_values, new_slopes = objective(active, trial)
        # Near the minimum, rounding hides the descent while the slope still shows it.
        expected = 1e-4 * (steps * slopes[active]).sum(axis=1) + 1e-14
        accepted = new_values <= values[active] + expected
        turns = new_slopes - slopes[active]
        bends = (steps * turns).sum(axis=1)

        curved = accepted & (bends > 0)
        scaled = steps[curved] / bends[curved, None]
        left = np.eye(count) - scaled[:, :, None] * turns[curved, None]
        inverses[active[curved]] = (
            left @ inverses[active[curved]] @ left.transpose(0, 2, 1)
            + scaled[:, :, None] * steps[curved, None]
        )
        inverses[active[accepted & ~curved]] *= 2
        lengths[active] = np.where(accepted, 1, lengths[active] / 3)
        moved = active[accepted]
        rows[moved], values[moved] = trial[accepted], new_values[accepted]
        slopes[moved] = new_slopes[accepted]
    return values
