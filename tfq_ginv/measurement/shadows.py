"""Classical shadows and randomized measurements: purities from one copy at a time."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import cirq
import numpy as np

from tfq_ginv import engine
from tfq_ginv.checks import positive_integer
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.experiments import KEY, bits_of
from tfq_ginv.observables import Entanglement, kernels, subsystems
from tfq_ginv.observables.base import TO_Z_BASIS, to_z_basis
from tfq_ginv.progress import mapped

_TURNS = [cirq.unitary(TO_Z_BASIS.get(letter, cirq.I)) for letter in "XYZ"]
_SIGNS = np.array([[1.0, 1.0], [1.0, -1.0]])
# For each qubit of Q, the factor of a word that is the identity there, and of one that is not.
_PURITY, _MEAN_PURITY, _TANGLE = (0.5, 0.5), (0.75, 0.25), (0.5, -0.5)


class Shadow(NamedTuple):
    """Shots of one state in random Pauli bases: a conventional experiment (Def. 2).

    Attributes:
        bases: [settings, n], with 0, 1 and 2 for X, Y and Z.
        bits: [settings, repetitions, n]. Each shot consumes one copy.

    >>> bell = np.array([1, 0, 0, 1]) / np.sqrt(2)
    >>> round(Shadow.measure(bell, settings=2000, repetitions=10, seed=0).purity([0]), 1)
    0.5
    """

    bases: np.ndarray
    bits: np.ndarray

    @classmethod
    def measure(
        cls,
        state: Any,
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
        rng, is_circuit = np.random.default_rng(seed), isinstance(state, cirq.AbstractCircuit)
        if is_circuit:
            register = sorted(state.all_qubits()) if qubits is None else list(qubits)
            state = state if sampler else engine.prepare(state, register)
        elif sampler:
            raise ValueError("A sampler cannot prepare a state given as numbers: pass a circuit.")
        else:
            state = np.asarray(state, complex)
            register = list(cirq.LineQubit.range(engine.qubit_count((1, *state.shape))))
            engine.check_states(state[None])
        require_memory(8 * settings * shots * len(register), "The shadow")
        bases = rng.integers(3, size=(settings, len(register)))
        distinct, places = np.unique(bases, axis=0, return_inverse=True)
        rows = [np.flatnonzero(places.ravel() == k) for k in range(len(distinct))]
        counts = [len(chosen) * shots for chosen in rows]
        if sampler:
            circuits = [_measured(state, register, basis) for basis in distinct]
            results = sampler.run_batch(circuits, repetitions=counts)
            draws = [result.measurements[KEY] for (result,) in results]
        else:
            jobs = list(zip(distinct, counts, strict=True))
            draws = mapped(lambda job: _drawn(state, *job, rng), jobs, "Measuring", progress)
        bits = np.empty((settings, shots, len(register)), np.int8)
        for chosen, draw in zip(rows, draws, strict=True):
            bits[chosen] = draw.reshape(len(chosen), shots, -1)
        return cls(bases, bits)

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
        return self._two_copies(chosen, _PURITY, method)

    def entanglement(
        self, measure: str, subset: Iterable[int] | None = None, method: str = "shadow"
    ) -> float:
        """An unbiased estimate of `observables.Entanglement(measure, subset)`, as for `purity`."""
        chosen = subsystems.resolve(Entanglement(measure, subset).subset, self.bases.shape[1])
        if measure == "meyer_wallach":
            return 2 - 2 * float(np.mean([self.purity([j], method) for j in chosen]))
        if measure == "concentratable":
            return 1 - self._two_copies(chosen, _MEAN_PURITY, method)
        if measure == "n_tangle":
            return self._two_copies(chosen, _TANGLE, method)
        return 2 - 2 * self.purity(chosen, method)

    def _two_copies(self, subset: tuple[int, ...], factors: tuple, method: str) -> float:
        """The sum over Pauli words P on `subset` of <P>^2, times a factor for each qubit."""
        (settings, shots, _), m = self.bits.shape, len(subset)
        if method not in ("shadow", "randomized"):
            raise ValueError(f"`method` must be 'shadow' or 'randomized', but is {method!r}.")
        is_shadow = method == "shadow"
        if (settings if is_shadow else shots) < 2:
            raise ValueError(
                f"{method!r} needs two or more {'settings' if is_shadow else 'repetitions'}."
            )
        require_memory((40 * settings << m) + is_shadow * (16 << 2 * m), f"A shadow of {m} qubits")
        outcomes = self.bits[:, :, subset] @ (1 << np.arange(m)[::-1])
        counts = np.array([np.bincount(row, minlength=1 << m) for row in outcomes], float)
        # For each setting and each subset of the qubits, the mean sign of their product.
        signs = kernels.apply_to_each_axis(_SIGNS, counts / shots, m)
        supports = bits_of(np.arange(1 << m), m)
        weights, odds = np.take(factors, supports).prod(axis=1), 3.0 ** supports.sum(axis=1)
        if not is_shadow:
            squares = (shots * signs**2 - 1) / (shots - 1)
            return float(squares.mean(axis=0) @ (weights * odds))
        words = (self.bases[:, subset] + 1) * 4 ** np.arange(m) @ supports.T
        totals = np.bincount(words.ravel(), signs.ravel())
        pairs = signs * (totals[words] - signs)
        return float(pairs.sum(axis=0) @ (weights * odds**2) / (settings * (settings - 1)))


def _measured(circuit: Any, register: list[cirq.Qid], basis: np.ndarray) -> cirq.Circuit:
    turns = to_z_basis(("XYZ"[k] for k in basis), register)
    return cirq.Circuit.from_moments(*circuit, *turns, cirq.measure(*register, key=KEY))


def _drawn(state: np.ndarray, basis: np.ndarray, count: int, rng: Any) -> np.ndarray:
    # Each axis is turned and moved to the end. A density matrix's columns take the conjugates.
    turns = [_TURNS[k] for k in basis]
    turned = state
    for turn in itertools.chain(turns, map(np.conj, turns if state.ndim == 2 else ())):
        turned = (turn @ turned.reshape(2, -1)).T
    turned = turned.reshape(state.shape)
    shares = abs(turned) ** 2 if state.ndim == 1 else turned.diagonal().real.clip(0)
    return bits_of(rng.choice(len(shares), count, p=shares / shares.sum()), len(basis))
