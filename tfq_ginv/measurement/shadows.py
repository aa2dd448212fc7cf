"""Classical shadows and randomized measurements: estimates from one copy at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
from numpy.typing import ArrayLike

from tfq_ginv import engine, states
from tfq_ginv.checks import as_qubits, positive_integer
from tfq_ginv.compilation.synthesis import TO_Z_BASIS
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.experiments import KEY, bits_of
from tfq_ginv.measurement.quantum_data import require_pure_circuit
from tfq_ginv.measurement.snapshots import snapshots
from tfq_ginv.observables import Entanglement, SwapTest, subsystems
from tfq_ginv.observables.base import to_z_basis
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.dense import apply_to_each_axis, pauli_combination
from tfq_ginv.progress import mapped

_TURNS = np.array([cirq.unitary(TO_Z_BASIS.get(letter, cirq.I)) for letter in "XYZ"])
_SIGNS = np.array([[1.0, 1.0], [1.0, -1.0]])
# For each qubit of Q, the factor of a word that is the identity there, and of one that is not.
_PURITY, _MEAN_PURITY, _TANGLE = (0.5, 0.5), (0.75, 0.25), (0.5, -0.5)
_SURE = 5  # standard errors
_TESTED_ENTRIES = 2**23


class Estimate(NamedTuple):
    """Unbiased values and their standard errors: numbers, or arrays for a list of readouts."""

    value: float | np.ndarray
    error: float | np.ndarray


class Shadow(NamedTuple):
    """Shots of one state in random Pauli bases: a conventional experiment (Def. 2).

    Attributes:
        bases: [settings, n], with 0, 1 and 2 for X, Y and Z.
        bits: [settings, repetitions, n]. Each shot consumes one copy.
        is_pure: Whether the state was pure, or None if only the shots can tell.

    >>> bell = np.array([1, 0, 0, 1]) / np.sqrt(2)
    >>> round(Shadow.measure(bell, settings=2000, repetitions=10, seed=0).purity([0]), 1)
    0.5
    """

    bases: np.ndarray
    bits: np.ndarray
    is_pure: bool | None = None

    @classmethod
    def measure(
        cls,
        state: ArrayLike | cirq.AbstractCircuit,
        settings: int,
        repetitions: int = 1,
        *,
        qubits: Iterable[cirq.Qid] | None = None,
        sampler: cirq.Sampler | None = None,
        seed: int | None = None,
        progress: bool = True,
    ) -> "Shadow":
        """Measures a vector, a density matrix or a circuit in `settings` random bases.

        Args:
            repetitions: The shots in each basis.
            qubits: A circuit's data qubits, by default all of its own. Others are ancillas.
            sampler: Runs a circuit in place of the engine.
        """
        settings = positive_integer(settings, "settings")
        shots = positive_integer(repetitions, "repetitions")
        if isinstance(state, cirq.AbstractCircuit):
            circuit, register = (
                state,
                tuple(sorted(state.all_qubits()) if qubits is None else qubits),
            )
            dense = None if sampler else states.of(engine.prepare(circuit, register)[None])
        elif sampler:
            raise ValueError("A sampler cannot prepare a state given as numbers: pass a circuit.")
        else:
            dense = states.of(np.asarray(state, complex)[None])
            dense.check()
        n, rng = len(register) if dense is None else dense.n, np.random.default_rng(seed)
        require_memory(8 * settings * shots * n, "The shadow")
        bases = rng.integers(3, size=(settings, n))
        distinct, places = np.unique(bases, axis=0, return_inverse=True)
        rows = [np.flatnonzero(places.ravel() == k) for k in range(len(distinct))]
        counts = [len(chosen) * shots for chosen in rows]
        if sampler:
            circuits = [_measured(circuit, register, basis) for basis in distinct]
            results = sampler.run_batch(circuits, repetitions=counts)
            draws = [result.measurements[KEY] for (result,) in results]
        elif dense is not None:
            jobs = list(zip(distinct, counts, strict=True))
            draws = mapped(lambda job: _drawn(dense, *job, rng), jobs, "Measuring", progress)
        bits = np.empty((settings, shots, n), np.int8)
        for chosen, draw in zip(rows, draws, strict=True):
            bits[chosen] = draw.reshape(len(chosen), shots, -1)
        try:
            if dense is None:
                require_pure_circuit(circuit, register)
            else:
                subsystems.check_purity(SwapTest().value(dense.array).item(), "the state")
        except ValueError:
            return cls(bases, bits, is_pure=False)
        return cls(bases, bits, is_pure=None if sampler else True)  # A sampler may add noise.

    @classmethod
    def from_shots(cls, bases: ArrayLike, bits: ArrayLike) -> "Shadow":
        """Checks and holds what a device measured.

        Args:
            bases: For each setting a word such as "XZY", or a row of 0, 1 and 2 for those letters.
                Each letter must have been drawn uniformly and on its own.
            bits: [settings, n] or [settings, repetitions, n], with 0 for the eigenvalue 1.

        >>> Shadow.from_shots(["XZ", "ZZ", "YX"], [[0, 1], [1, 1], [0, 0]]).copies
        3
        """
        bases, bits = np.asarray(bases), np.asarray(bits)
        if bases.dtype.kind == "U":
            bases = np.array([["XYZ".find(letter) for letter in "".join(row)] for row in bases])
        shadow = cls(bases, bits[:, None] if bits.ndim == 2 else bits)
        return cls.decoded(shadow.encoded())

    def encoded(self) -> np.ndarray:
        """The shots as layers take them, int8 [settings, repetitions, n]: see `states.Shadows`."""
        bases, bits = np.asarray(self.bases), np.asarray(self.bits)
        if bits.ndim != 3 or not bits.size or bases.shape != bits.shape[::2]:
            raise ValueError(
                "`bases` must be [settings, n] and `bits` [settings, repetitions, n], but they are "
                f"{list(bases.shape)} and {list(bits.shape)}."
            )
        if not np.isin(bases, (0, 1, 2)).all():
            raise ValueError("`bases` must hold only X, Y and Z, or 0, 1 and 2 for them.")
        if not np.isin(bits, (0, 1)).all():
            raise ValueError("`bits` must hold only 0 and 1, for the eigenvalues 1 and -1.")
        shots = (bases[:, None].astype(np.int8) + 1) * (1 - 2 * bits.astype(np.int8))
        states.Shadows(shots[None]).check()
        return shots

    @classmethod
    def decoded(cls, shots: np.ndarray) -> "Shadow":
        """The inverse of `encoded`."""
        return cls(abs(shots[:, 0]) - 1, (shots < 0).astype(np.int8))

    def expectation(
        self,
        readout: cirq.PauliSumLike | Sequence[cirq.PauliSumLike],
        qubits: Iterable[cirq.Qid] | None = None,
    ) -> Estimate:
        """Estimates one Pauli sum, or each of a list, on any number of qubits.

        A word on w qubits has an error of about sqrt(3^w / settings). If no setting fits a word,
        it adds its whole coefficient to the error.

        Args:
            qubits: Those of the shadow's columns. By default `cirq.LineQubit.range(n)`.

        >>> shadow = Shadow.measure([1, 0], settings=3000, seed=0)
        >>> np.round(shadow.expectation(cirq.Z(cirq.LineQubit(0))), 1).tolist()
        [1.0, 0.0]
        """
        shots = self.encoded()
        settings, _, n = shots.shape
        register = as_qubits(n if qubits is None else qubits)
        if len(register) != n:
            raise ValueError(f"The shadow is of {n} qubits, but `qubits` names {len(register)}.")
        is_list = isinstance(readout, list | tuple)
        listed: Any = readout if is_list else [readout]
        operators = [sums.Terms.from_pauli_sum(one, register) for one in listed]
        words, rows = sums.stack([one.hermitian("A readout") for one in operators])
        require_memory(16 * len(operators) * settings, f"Estimating {len(operators)} readouts")
        single = snapshots(shots, words)
        by_setting = (rows @ single).toarray()
        variance = by_setting.var(axis=1, ddof=1) / settings if settings > 1 else np.inf
        unseen = rows**2 @ (np.diff(single.indptr) == 0)
        values, errors = by_setting.mean(axis=1), np.sqrt(variance + unseen)
        return Estimate(values, errors) if is_list else Estimate(values.item(), errors.item())

    def density_matrix(self, subset: Iterable[int] | None = None) -> np.ndarray:
        """An unbiased estimate of the state of `subset`, or of all. It need not be positive."""
        chosen = subsystems.resolve(subsystems.as_subset(subset), self.bases.shape[1])
        m = len(chosen)
        self.encoded()  # This checks the bases.
        signs, words, supports = self._signs(chosen, 64 << 2 * m)
        totals = np.bincount(words.ravel(), (signs * 3.0 ** supports.sum(axis=1)).ravel(), 4**m)
        return pauli_combination(totals / len(signs) / 2**m)

    @property
    def copies(self) -> int:
        """How many copies of the state were consumed."""
        return self.bits.shape[0] * self.bits.shape[1]

    def purity(self, subset: Iterable[int] | None = None, method: str = "shadow") -> float:
        """An unbiased estimate of Tr[rho^2] on the m qubits of `subset`, or on all.

        "shadow" pairs shots of different settings, in memory 4^m. "randomized" pairs the shots
        within each setting, in memory 2^m a setting, and never reads the bases.
        """
        chosen = subsystems.resolve(subsystems.as_subset(subset), self.bases.shape[1])
        return self._estimate(chosen, _PURITY, method)

    def entanglement(
        self,
        measure: str,
        subset: Iterable[int] | None = None,
        method: str = "shadow",
        *,
        allow_mixed: bool = False,
    ) -> float:
        """An unbiased estimate of `observables.Entanglement`, as for `purity`.

        Without `allow_mixed`, a state is refused if it was mixed, or its shots show that it was.
        """
        chosen = subsystems.resolve(Entanglement(measure, subset).subset, self.bases.shape[1])
        if not allow_mixed and not self.is_pure:
            self._refuse_mixed()
        if measure == "meyer_wallach":
            return 2 - 2 * float(np.mean([self.purity([j], method) for j in chosen]))
        if measure == "concentratable":
            return 1 - self._estimate(chosen, _MEAN_PURITY, method)
        if measure == "n_tangle":
            return self._estimate(chosen, _TANGLE, method)
        return 2 - 2 * self.purity(chosen, method)

    def _refuse_mixed(self) -> None:
        if self.is_pure is not None:
            raise subsystems.not_pure("the measured state is mixed, or too large to check")
        n = self.bases.shape[1]
        settings = min(len(self.bases), _TESTED_ENTRIES >> n)
        # Rare pairs of settings add up to this to the variance, which the sample would not show.
        if settings < 2 or (unseen := 2 * 8.5**n / (settings * (settings - 1))) > _SURE**-2:
            return
        tested = Shadow(self.bases[:settings], self.bits[:settings])
        shares = tested._two_copies(tuple(range(n)), _PURITY, "shadow")
        error = np.sqrt(4 * shares.var() / settings + unseen)
        if shares.mean() + _SURE * error < 1:
            raise subsystems.not_pure(
                f"the shots show a purity of {shares.mean():.2f} ± {error:.2f}"
            )

    def _estimate(
        self, subset: tuple[int, ...], factors: tuple[float, float], method: str
    ) -> float:
        if method == "shadow":
            Shadow(self.bases[:, subset], self.bits[:, :, subset]).encoded()  # This checks them.
        return float(self._two_copies(subset, factors, method).mean())

    def _two_copies(
        self, subset: tuple[int, ...], factors: tuple[float, float], method: str
    ) -> np.ndarray:
        """By setting, the sum over words P on `subset` of <P>^2, times a factor for each qubit."""
        (settings, shots, _), m = self.bits.shape, len(subset)
        if method not in ("shadow", "randomized"):
            raise ValueError(f"`method` must be 'shadow' or 'randomized', but is {method!r}.")
        is_shadow = method == "shadow"
        if (settings if is_shadow else shots) < 2:
            raise ValueError(
                f"{method!r} needs two or more {'settings' if is_shadow else 'repetitions'}."
            )
        signs, words, supports = self._signs(subset, is_shadow * (16 << 2 * m))
        weights, odds = np.take(factors, supports).prod(axis=1), 3.0 ** supports.sum(axis=1)
        if not is_shadow:
            squares = (shots * signs**2 - 1) / (shots - 1)
            return squares @ (weights * odds)
        totals = np.bincount(words.ravel(), signs.ravel())
        pairs = signs * (totals[words] - signs)
        return pairs @ (weights * odds**2) / (settings - 1)

    def _signs(self, subset: Sequence[int], more_bytes: int) -> tuple[np.ndarray, ...]:
        """For each setting and each part of `subset`, the mean sign and the rank of its word.

        The parts come third, as rows of bits.
        """
        (settings, shots, _), m = self.bits.shape, len(subset)
        require_memory((40 * settings << m) + more_bytes, f"A shadow of {m} qubits")
        outcomes = self.bits[:, :, subset] @ (1 << np.arange(m)[::-1])
        counts = np.array([np.bincount(row, minlength=1 << m) for row in outcomes], float)
        supports = bits_of(np.arange(1 << m), m)
        words = (self.bases[:, subset] + 1) * 4 ** np.arange(m)[::-1] @ supports.T
        return apply_to_each_axis(_SIGNS, counts / shots, m), words, supports


def _measured(
    circuit: cirq.AbstractCircuit, register: Sequence[cirq.Qid], basis: np.ndarray
) -> cirq.Circuit:
    turns = to_z_basis(("XYZ"[k] for k in basis), register)
    return cirq.Circuit.from_moments(*circuit, *turns, cirq.measure(*register, key=KEY))


def _drawn(
    state: states.Dense, basis: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    # Each axis is turned and moved to the end. A density matrix's columns take the conjugates.
    turned = state.array
    for turns in [_TURNS[basis], _TURNS[basis].conj()][: state.sides]:
        for turn in turns:
            turned = (turn @ turned.reshape(2, -1)).T
    shares = state.like(turned.reshape(state.array.shape)).probabilities()[0].clip(0)
    return bits_of(rng.choice(len(shares), count, p=shares / shares.sum()), len(basis))
