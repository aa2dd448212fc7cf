"""Simulation in the symmetric subspace, of dimension n + 1, which S_n-invariant circuits keep."""

import functools

import numpy as np
import scipy.sparse

from tfq_ginv.engine.methods.base import Cost, Method, Problem
from tfq_ginv.engine.methods.symmetric.blame import blame
from tfq_ginv.engine.methods.symmetric.layers import AsymmetricError, Layer, symmetric_layers
from tfq_ginv.engine.methods.symmetric.propagator import Propagator
from tfq_ginv.engine.methods.symmetric.schedule import may_flow
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.limits import chunks, require_memory
from tfq_ginv.paulis import Word
from tfq_ginv.spin.dicke import Kind, Moments, kind_of
from tfq_ginv.states import Dicke, States, Zero

_CHUNK = 32  # samples that stay in the cache together
# Costs, in updates of one amplitude.
_PHASE_COST = 40
_CALL_OVERHEAD = 1_000_000


class SymmetricSubspace(Method):
    """Runs a circuit that commutes with every permutation of the qubits on Dicke amplitudes.

    A layer takes O(n^2) a sample. The readouts need no symmetry.
    """

    name, takes = "symmetric subspace", (Zero, Dicke)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._size = problem.circuit.n + 1
        self._odd_word: Word | None = None

    def applies(self) -> bool:
        readouts = self.problem.readouts
        if self.problem.is_noisy or not isinstance(readouts, Readouts):
            return False
        if not readouts.count and self.problem.kind is Zero:
            return False  # The output would be all 2^n amplitudes.
        if self._odd_word is None:
            try:
                return self._layers is not None
            except AsymmetricError as error:
                self._odd_word = error.word
        return False

    @property
    def obstacle(self) -> str | None:  # type: ignore[override]
        return self._blame[0] if self._odd_word else None

    @property
    def nearness(self) -> float:  # type: ignore[override]
        return self._blame[1] if self._odd_word else 0.0

    @functools.cached_property
    def _blame(self) -> tuple[str, float]:
        """Only a refusal needs it, and it takes a pass over the gates."""
        assert self._odd_word is not None
        return blame(self.problem.circuit, self.problem.circuit.gates, self._odd_word)

    @functools.cached_property
    def _layers(self) -> list[Layer]:
        circuit = self.problem.circuit
        phase = [] if self.problem.readouts.count else [circuit.phase]
        return symmetric_layers(circuit.n, [*circuit.gates, *phase], circuit.slots)

    def least_operations(self, batch: int) -> float:
        return _CALL_OVERHEAD

    def cost(self, batch: int) -> Cost:
        size, flows = self._size, sum(map(may_flow, self._layers))
        stages = len(self._layers) * size * (size / 4 + _PHASE_COST)
        diagonalising = flows * size**2 * (10 * size + 1000)
        overhead = _CALL_OVERHEAD * (1 + flows)
        return Cost(self.name, size, overhead + batch * (stages + diagonalising))

    def forward(
        self, values: np.ndarray, states: States, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        require_memory(16 * self._size * len(values), f"A batch of {len(values)} such states")
        final = np.zeros((len(values), self._size), states.array.dtype)
        if isinstance(states, Zero):
            final[:, 0] = 1
        else:
            final[:] = states.array
        real = final.real.dtype
        outputs = np.empty((len(values), self._moments.count), real) if self._moments else final
        propagator, forms = self._propagator, self._propagator.angles
        for chunk in chunks(len(values), budget=_CHUNK):
            final[chunk] = part = propagator.advance(forms.of(values[chunk]), final[chunk])
            if self._moments:
                outputs[chunk] = self._moments.value(part)
        return outputs, final

    def backward(
        self,
        values: np.ndarray,
        states: States,
        kept: np.ndarray | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        final = self.forward(values, states, keep=True)[1] if kept is None else kept
        totals, for_start = np.zeros(values.shape), np.empty_like(final)
        propagator, forms = self._propagator, self._propagator.angles
        for chunk in chunks(len(values), budget=_CHUNK):
            angles, part, adjoints = forms.of(values[chunk]), final[chunk], upstream[chunk]
            if self._moments:
                adjoints = self._moments.gradient(part, adjoints)
            slopes = np.zeros(angles.shape)
            for_start[chunk] = propagator.rewind(angles, part, adjoints, slopes)
            forms.pull_back(values[chunk], slopes, totals[chunk])
        return totals, for_start if for_states and isinstance(states, Dicke) else None

    @functools.cached_property
    def _propagator(self) -> Propagator:
        return Propagator(self._size - 1, self._layers)

    @functools.cached_property
    def _moments(self) -> Moments | None:
        """A symmetric state gives all words of a kind one value."""
        readouts = self.problem.readouts
        if not readouts.count or not isinstance(readouts, Readouts):
            return None
        return Moments(self._size - 1, *by_kind(readouts))


def by_kind(readouts: Readouts) -> tuple[list[Kind], scipy.sparse.csr_array]:
    """The kinds of the readouts' words, and each readout's total weight of each kind."""
    kinds: dict[Kind, list[Word]] = {}
    for word in readouts.columns:
        kinds.setdefault(kind_of(*word), []).append(word)
    return list(kinds), readouts.weights([*kinds.values()])
