"""How well an anneal prepares ground states, and how long it has to be."""

from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.signal
from numpy.typing import ArrayLike

from tfq_ginv.checks import between, positive_integer
from tfq_ginv.feature_maps import Adiabatic, FeatureMap, GroundState
from tfq_ginv.feature_maps.base import as_features
from tfq_ginv.feature_maps.preparation import start_state
from tfq_ginv.hamiltonians import Family
from tfq_ginv.hamiltonians.ground import lowest_levels, stirred
from tfq_ginv.hamiltonians.subspace import Subspace
from tfq_ginv.paulis.strings import spelled_out
from tfq_ginv.progress import mapped, pulse, task

_ROUNDING = 1e-8


class MinimumGap(NamedTuple):
    """For each x, the smallest gap and the s at which it lies."""

    gap: np.ndarray
    s: np.ndarray


def fidelity(states: ArrayLike, reference: ArrayLike) -> np.ndarray:
    """|<reference|state>|^2 for two batches of states, [batch]."""
    states, reference = _paired(states, reference)
    return abs((reference.conj() * states).sum(axis=-1)) ** 2


def approximate_fidelity(states: ArrayLike, reference: ArrayLike) -> np.ndarray:
    """1 - sum_j |p_j - q_j| / 2^n, from the probabilities alone, as in arXiv:2404.07174.

    It is never below 1 - 2 / 2^n, even for orthogonal states.
    """
    states, reference = _paired(states, reference)
    return 1 - abs(abs(states) ** 2 - abs(reference) ** 2).mean(axis=-1)


def basis_functions(feature_map: FeatureMap, x: ArrayLike, *, progress: bool = True) -> np.ndarray:
    """|<j|psi(x)>|^2, [batch, 2^n]."""
    return abs(feature_map.states(x, progress=progress)) ** 2


def minimum_gap(anneal: Adiabatic | Family, x: ArrayLike, *, progress: bool = True) -> MinimumGap:
    """The smallest gap of (1 - s) H0 + s H(x), for s from 0 to 1, that the start state can feel.

    The gap of the whole Hamiltonian says nothing: for the Ising chain it closes at s = 1 / (1 + h),
    between states of different symmetry. This one is within the smallest invariant subspace that
    holds the start state, and infinite if that is one state.

    A family stands for its default anneal.
    """
    anneal = anneal if isinstance(anneal, Adiabatic) else Adiabatic(anneal, steps=1)
    start = start_state(anneal.start_circuit, anneal.qubits)

    def narrowest(point: np.ndarray) -> tuple[float, float]:
        target = spelled_out(anneal.hamiltonian(point), anneal.qubits, "H(x)")
        return _narrowest(Subspace([anneal.driver_terms, target], start))

    found = mapped(narrowest, as_features(x, anneal.num_features), "Minimum gap", progress)
    return MinimumGap(*np.reshape(found, (-1, 2)).T)


def choose_anneal(
    hamiltonian: Family,
    x: ArrayLike,
    fidelity: float = 0.99,
    *,
    max_steps: int = 2**16,
    progress: bool = True,
    **options: Any,
) -> Adiabatic:
    """An anneal whose measured fidelity with the ground state is at least `fidelity` at every x.

    The number of steps doubles until one of a ladder of step lengths is good enough. Read the
    result's `time` and `steps`. `options` go to `Adiabatic`.
    """
    between(fidelity, "fidelity", 0, 1)
    shortest = Adiabatic(hamiltonian, 1, 1, **options)
    x = shortest.check(x)
    unchecked: dict[str, Any] = options | {"strict": False}
    start = start_state(shortest.start_circuit, shortest.qubits)
    wanted = GroundState(hamiltonian, start=start).states(x, progress=progress).conj()
    operators = [shortest.driver_terms, *hamiltonian.operators]
    scales = np.concatenate([[1, 1], abs(x).max(axis=0)])
    fastest = max(s * abs(c) for s, terms in zip(scales, operators, strict=True) for _, c in terms)
    rounds = positive_integer(max_steps, "max_steps").bit_length()
    with task("Trying anneals", None, progress):
        for doublings in range(rounds):
            steps = 2**doublings
            ladder = steps / fastest * 2.0 ** -np.arange(2 * doublings // 3 + 2)
            anneals = [Adiabatic(hamiltonian, time, steps, **unchecked) for time in ladder]
            reached = np.array([abs((wanted * a.states(x)).sum(axis=1)) ** 2 for a in anneals])
            best = reached.min(axis=1).argmax()
            if reached[best].min() >= fidelity:
                return Adiabatic(hamiltonian, ladder[best], steps, **options)
    raise ValueError(
        f"No anneal of up to {max_steps:,} steps reaches a fidelity of {fidelity}: the best has "
        f"{reached[best].min():.4g} at x = {x[reached[best].argmin()].tolist()}. Raise max_steps, "
        "pass order=2, or leave out the x where minimum_gap is small."
    )


def _paired(states: ArrayLike, reference: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    states, reference = np.asarray(states, complex), np.asarray(reference, complex)
    if states.shape != reference.shape:
        raise ValueError(f"states has shape {states.shape}, but reference {reference.shape}.")
    return states, reference


def _narrowest(sector: Subspace) -> tuple[float, float]:
    ends = sector.matrices()
    # The levels that count are those that two generic states of the subspace overlap.
    first = stirred(sector.start, ends, sector.norms)
    probes = np.array([first, stirred(first, ends, sector.norms)])
    if np.linalg.matrix_rank(probes, _ROUNDING) < 2:
        return np.inf, 0.0

    def gap(s: float, count: int = 2) -> float:
        pulse()
        energies, vectors = lowest_levels((1 - s) * ends[0] + s * ends[1], max(sector.norms), count)
        overlaps = probes.conj() @ vectors
        felt = np.flatnonzero(np.linalg.norm(overlaps, axis=0) > _ROUNDING)
        for level in felt[1:]:
            # Within a degenerate level, one state of the subspace can be spread over many vectors.
            if np.linalg.matrix_rank(overlaps[:, : level + 1], _ROUNDING) == 2:
                return energies[level] - energies[felt[0]]
        return gap(s, 2 * len(energies))

    grid = np.linspace(0, 1, 65)
    gaps = [gap(s) for s in grid]
    candidates = list(zip(gaps, grid, strict=True))
    dips, _ = scipy.signal.find_peaks(-np.pad(gaps, 1, constant_values=np.inf), prominence=1e-9)
    for dip in dips - 1:
        bounds = grid[max(dip - 1, 0)], grid[min(dip + 1, len(grid) - 1)]
        refined = scipy.optimize.minimize_scalar(gap, bounds=bounds, options={"xatol": 1e-10})
        candidates.append((refined.fun, refined.x))
    return min(candidates)
