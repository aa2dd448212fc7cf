"""Classical shadows and randomized measurements: purities from one copy at a time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cirq
import numpy as np
from numpy.typing import ArrayLike

from tfq_ginv import engine, states
from tfq_ginv.checks import positive_integer
from tfq_ginv.compilation.synthesis import TO_Z_BASIS
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.experiments import KEY, bits_of
from tfq_ginv.measurement.quantum_data import require_pure_circuit
from tfq_ginv.observables import Entanglement, SwapTest, subsystems
from tfq_ginv.observables.base import to_z_basis
from tfq_ginv.paulis.dense import apply_to_each_axis
from tfq_ginv.progress import mapped

_TURNS = np.array([cirq.unitary(TO_Z_BASIS.get(letter, cirq.I)) for letter in "XYZ"])
_SIGNS = np.array([[1.0, 1.0], [1.0, -1.0]])
# For each qubit of Q, the factor of a word that is the identity there, and of one that is not.
_PURITY, _MEAN_PURITY, _TANGLE = (0.5, 0.5), (0.75, 0.25), (0.5, -0.5)
_SURE = 5  # standard errors
_TESTED_ENTRIES = 2**23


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
        return float(self._two_copies(chosen, _PURITY, method).mean())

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
            return 1 - float(self._two_copies(chosen, _MEAN_PURITY, method).mean())
        if measure == "n_tangle":
            return float(self._two_copies(chosen, _TANGLE, method).mean())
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
        require_memory((40 * settings << m) + is_shadow * (16 << 2 * m), f"A shadow of {m} qubits")
        outcomes = self.bits[:, :, subset] @ (1 << np.arange(m)[::-1])
        counts = np.array([np.bincount(row, minlength=1 << m) for row in outcomes], float)
        # For each setting and each subset of the qubits, the mean sign of their product.
        signs = apply_to_each_axis(_SIGNS, counts / shots, m)
        supports = bits_of(np.arange(1 << m), m)
        weights, odds = np.take(factors, supports).prod(axis=1), 3.0 ** supports.sum(axis=1)
        if not is_shadow:
            squares = (shots * signs**2 - 1) / (shots - 1)
            return squares @ (weights * odds)
        words = (self.bases[:, subset] + 1) * 4 ** np.arange(m) @ supports.T
        totals = np.bincount(words.ravel(), signs.ravel())
        pairs = signs * (totals[words] - signs)
        return pairs @ (weights * odds**2) / (settings - 1)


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
