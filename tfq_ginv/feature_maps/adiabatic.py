"""Ground states by a digitised anneal."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import cirq
import numpy as np
import sympy
from numpy.typing import ArrayLike

from tfq_ginv import limits
from tfq_ginv.checks import one_of, positive_integer, positive_number
from tfq_ginv.feature_maps import preparation
from tfq_ginv.feature_maps.base import (
    CircuitMap,
    SymbolValues,
    as_family,
    as_features,
    feature_symbols,
    remembered,
)
from tfq_ginv.gates import ProductFormula
from tfq_ginv.hamiltonians import Family
from tfq_ginv.hamiltonians.ground import GroundSolver
from tfq_ginv.hamiltonians.reach import SignRules
from tfq_ginv.hamiltonians.splitting import commuting_groups
from tfq_ginv.paulis.strings import Spelled, spelled_out, to_pauli_sum
from tfq_ginv.progress import mapped

Schedule: TypeAlias = Callable[[float], float] | ArrayLike | None

_PROBED_QUBITS = 10
_PROBES = (0.6, 1.7)


class Adiabatic(CircuitMap):
    """Evolves the ground state of H0 under (1 - s) H0 + s H(x), as s goes from 0 to 1.

    This is Eq. 4 of Umeano and Kyriienko (arXiv:2404.07174), whose Eq. 3 lacks a factor -i. The
    anneal is one `ProductFormula` gate, `formula`, however many steps it has.

    An anneal keeps every symmetry that H0 and H(x) share. An x at which the ground state has
    another symmetry than the start is refused: see `can_reach`.

    Args:
        hamiltonian: The family H(x).
        time: The total time T.
        steps: The number of steps M, each of dt = T / M.
        splitting: "gates" splits a step into groups of commuting terms, those of H0 first. That is
            what hardware runs, and a finite Fourier series in x. "exact" applies
            exp(-i dt (1 - s) H0) and then exp(-i dt s H(x)), as Eq. 4 is written; it is neither.
        order: 1 takes s at the end of each step. 2 takes it at the middle, and makes the step
            symmetric, so that the error falls as dt^2.
        driver: H0, a Pauli sum. By default -sum X.
        start: A circuit or vector for the first state. By default the ground state of H0.
        schedule: s as a function of t / T, or one value for each step. By default s = t / T.
        trainable: A number K of weights w_k, which add sum_k w_k sin(k pi t / T) to s. They start
            at zero, or at the values given as a sequence, and leave the ends of the anneal alone.
        strict: Whether to refuse such x. By default it is on unless you pass `driver` or `start`,
            with which you choose the symmetry yourself.
        keep_symmetry: Whether "gates" leaves terms together that a symmetry exchanges but that do
            not commute, such as XY round a ring. False splits them, which breaks that symmetry.

    >>> from tfq_ginv.hamiltonians import ising
    >>> Adiabatic(ising(4), time=100, steps=1000).states([1.0, 2.5]).shape
    (2, 16)
    """

    def __init__(
        self,
        hamiltonian: Family,
        time: float = 100.0,
        steps: int = 1000,
        splitting: str = "gates",
        *,
        order: int = 1,
        driver: cirq.PauliSumLike | None = None,
        start: preparation.Start = None,
        schedule: Schedule = None,
        trainable: int | Sequence[float] = 0,
        strict: bool | None = None,
        keep_symmetry: bool = True,
    ) -> None:
        self.hamiltonian = as_family(hamiltonian)
        self.time, self.steps = positive_number(time, "time"), positive_integer(steps, "steps")
        one_of(splitting, "splitting", ["gates", "exact"])
        one_of(order, "order", [1, 2])
        self.splitting, self.order, self.keep_symmetry = splitting, order, bool(keep_symmetry)
        qubits = hamiltonian.qubits
        self.driver_terms = (
            preparation.transverse_driver(len(qubits))
            if driver is None
            else spelled_out(driver, qubits, "driver")
        )
        self.driver = to_pauli_sum(self.driver_terms, qubits)
        self.start = preparation.as_start(start, qubits)
        if self.start is not None:
            state = preparation.start_state(self.start, qubits)
            GroundSolver([self.driver_terms], state, strict=True).level(np.zeros(0))
        if np.ndim(trainable) == 0:
            trainable = [0.0] * positive_integer(trainable, "trainable", or_zero=True)
        self.trainable = np.array(trainable, float).tolist()

        weights = {f"schedule_{k + 1}": value for k, value in enumerate(self.trainable)}
        features = feature_symbols(hamiltonian.num_features)
        self.formula = self._formula(schedule, features, [*map(sympy.Symbol, weights)])
        self.start_circuit = preparation.start_circuit(self.start, self.driver_terms, qubits)
        super().__init__(self.start_circuit + self.formula.on(*qubits), features, weights)

        self.strict = driver is None and start is None if strict is None else bool(strict)
        self._solved: dict[bytes, np.ndarray] = {}
        if strict is None and not self.strict and self.n <= _PROBED_QUBITS:
            probes = np.outer(_PROBES, np.ones(self.num_features))
            if miss := self._miss(probes):
                warnings.warn(miss, stacklevel=2)

    def check(self, x: ArrayLike) -> np.ndarray:
        x = super().check(x)
        if self.strict and (miss := self._miss(x)):
            raise ValueError(miss)
        return x

    def can_reach(self, x: ArrayLike, *, progress: bool = True) -> np.ndarray:
        """Whether symmetry lets the anneal reach the ground state of H(x), boolean [batch].

        With the default driver, signs decide it on any number of qubits if no entry off H's
        diagonal is positive, or H is an unfrustrated Ising model in a uniform transverse field.
        Otherwise each new x takes an eigensolve, on up to 24 qubits. For the time that the anneal
        then needs, see `analysis.choose_anneal`.

        >>> from tfq_ginv.hamiltonians import transverse_ising
        >>> Adiabatic(transverse_ising(201)).can_reach([-1.0, 1.0]).tolist()
        [False, True]
        """
        x = as_features(x, self.num_features)
        verdicts = self._rules.verdicts(x) if self._rules else np.full(len(x), np.nan)
        if (undecided := np.isnan(verdicts)).any():
            advice = "Pass strict=False to anneal without knowing whether it can arrive."
            limits.require_at_most(self.n, limits.SOLVED_QUBITS, "qubits to solve for", advice)
            solve = functools.partial(self._solve, progress=progress)
            verdicts[undecided] = remembered(self._solved, solve, x[undecided])
        return verdicts == 1

    def with_weights(self, weights: SymbolValues) -> "Adiabatic":
        arguments = self._json_dict_()
        arguments["trainable"] = list(super().with_weights(weights).weights.values())
        return Adiabatic(**arguments)

    @functools.cached_property
    def _rules(self) -> SignRules | None:
        if self.start is None and set(self.driver_terms) == {
            *preparation.transverse_driver(self.n)
        }:
            return SignRules(self.hamiltonian.operators, self.n)
        return None

    @functools.cached_property
    def _solver(self) -> GroundSolver:
        start = preparation.start_state(self.start_circuit, self.qubits)
        return GroundSolver((self.driver_terms, *self.hamiltonian.operators), start, strict=True)

    def _solve(self, x: np.ndarray, progress: bool) -> np.ndarray:
        return np.array(mapped(self._solver.connects, x, "Symmetry", progress))

    def _miss(self, x: np.ndarray) -> str | None:
        if (reached := self.can_reach(x, progress=False)).all():
            return None
        return (
            f"No anneal reaches the ground state at x = {x[reached.argmin()].tolist()}, however "
            "slow: symmetry keeps the state orthogonal to it. Pass a driver= whose own ground "
            "state has the right symmetry, or strict=False to anneal regardless."
        )

    def _formula(
        self, schedule: Schedule, features: Sequence[sympy.Symbol], weights: Sequence[sympy.Symbol]
    ) -> ProductFormula:
        operators = [self.driver_terms, *self.hamiltonian.operators]
        parts = self._parts(operators)
        generators = [terms for part in parts for _, terms in part]
        shape = (self.steps, len(generators), 1 + len(features), 1 + len(weights))
        limits.require_at_most(math.prod(shape), limits.SCHEDULE_ENTRIES, "steps times terms")
        progress = (np.arange(1, self.steps + 1) - (self.order - 1) / 2) / self.steps
        self.schedule = None if schedule is None else _sampled(schedule, progress)
        # s and 1 - s as linear functions of (1, *weights).
        rising = np.sin(np.pi * np.outer(progress, np.arange(1 + len(weights))))
        rising[:, 0] = progress if self.schedule is None else self.schedule
        falling = np.eye(1, 1 + len(weights)) - rising

        angles = np.zeros(shape)
        factors: list[list[int]] = [[] for _ in parts]
        slots = [(place, owner) for place, part in enumerate(parts) for owner, _ in part]
        for index, (place, owner) in enumerate(slots):
            factors[place].append(index)
            applied_twice = self.order == 2 and place < len(parts) - 1
            dt = self.time / self.steps / (1 + applied_twice)
            angles[:, index, max(owner - 1, 0)] = dt * (rising if owner else falling)
        if self.order == 2:
            factors += factors[-2::-1]
        parameters = [x * w for x in (1, *features) for w in (1, *weights)]
        return ProductFormula(generators, factors, angles.reshape(*shape[:2], -1), parameters)

    def _parts(self, operators: list[Spelled]) -> list[list[tuple[int, Spelled]]]:
        """For each factor of a step, (k, terms) for its share of each operators[k]."""
        if self.splitting == "exact":
            shares = list(enumerate(operators))
            parts = [shares[:1], shares[1:]]
        else:
            groups = commuting_groups(operators, keep_symmetry=self.keep_symmetry)
            parts = [
                [
                    (owner, tuple(term for term in terms if term[0] in group))
                    for owner, terms in enumerate(operators)
                ]
                for group in map(set, groups)
            ]
        return [[share for share in part if share[1]] for part in parts]


def _sampled(schedule: Schedule, progress: np.ndarray) -> np.ndarray:
    values = np.array([schedule(t) for t in progress] if callable(schedule) else schedule)
    if values.shape != progress.shape or values.dtype.kind not in "iuf":
        raise ValueError(
            f"schedule must give one real number for each of {len(progress)} steps, but gives "
            f"{values.dtype} of shape {values.shape}."
        )
    return values.astype(float)
