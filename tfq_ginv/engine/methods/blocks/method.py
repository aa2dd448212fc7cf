"""The method for circuits that treat all qubits alike, whatever their input."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfq_ginv.engine.cpu.threads import one_blas_thread
from tfq_ginv.engine.methods.base import CALL_OVERHEAD, Cost, Method, Problem
from tfq_ginv.engine.methods.blocks.batches import Batch
from tfq_ginv.engine.methods.blocks.clusters import ClusterStart
from tfq_ginv.engine.methods.blocks.evolution import Evolution
from tfq_ginv.engine.methods.blocks.readouts import BlockReadouts, odd_word
from tfq_ginv.engine.methods.blocks.structure import ObstacleError, Structure
from tfq_ginv.engine.methods.symmetric.blame import spelled
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.limits import chunks, require_memory
from tfq_ginv.paulis import Word
from tfq_ginv.spin import blocks
from tfq_ginv.states import Dense, Densities, Dicke, SpinBlocks, States, Vectors, Zero

_CHUNK_BYTES = 1 << 28  # of the samples that are in flight together
# Costs, in updates of one amplitude.
_FIXED_COST = 6 * CALL_OVERHEAD
_PROJECTION_COST = 12  # for each qubit and amplitude


class _Started(NamedTuple):
    """`pull_back` gives the gradient for the clusters' values, or else for the input states."""

    batch: Batch
    pull_back: Callable[[np.ndarray], np.ndarray]


class TotalSpin(Method):
    """Runs on the input's average over all permutations: a matrix of size 2j + 1 for each spin j.

    That is all that invariant readouts see. The input may be any states, or small clusters that the
    leading gates make. A layer takes O(n^4), and only once for a batch that shares its angles.
    """

    name, takes = "spin blocks", (Zero, Dicke, SpinBlocks, Vectors, Densities)
    has_slopes = False

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._n, self._entries = problem.circuit.n, blocks.entry_count(problem.circuit.n)
        self._from_zero = problem.kind is Zero

    def applies(self) -> bool:
        # The readouts are quickest to look at, and only noise can excuse odd ones from |0...0>.
        may_be_alike = self.problem.is_noisy or self.problem.kind is SpinBlocks
        is_hopeless = not self._is_of_use or (not may_be_alike and self._odd_word is not None)
        return not is_hopeless and self._fault is None and not self._stays_symmetric

    @property
    def obstacle(self) -> str | None:  # type: ignore[override]
        return self._fault.explain()[0] if self._is_of_use and self._fault else None

    @property
    def nearness(self) -> float:  # type: ignore[override]
        return self._fault.explain()[1] if self._is_of_use and self._fault else 0.0

    @functools.cached_property
    def _is_of_use(self) -> bool:
        readouts, kind = self.problem.readouts, self.problem.kind
        if not isinstance(readouts, Readouts) or (kind is Dicke and not self.problem.is_noisy):
            return False
        if self.problem.is_noisy and self.problem.trajectories and not kind.is_mixed:
            return False  # The user has asked for them.
        return kind is SpinBlocks or bool(readouts.count and self._n > 1)

    @functools.cached_property
    def _stays_symmetric(self) -> bool:
        """If so, it stays in the largest block, which has a method of its own."""
        return self._from_zero and not self.problem.is_noisy and self._structure.starts_alike

    @functools.cached_property
    def _fault(self) -> ObstacleError | None:
        if self._stays_symmetric:
            return None
        try:
            self._structure.check()
        except ObstacleError as error:
            return error.with_traceback(None)
        differs = issubclass(self.problem.kind, Dense) or not self._structure.starts_alike
        if differs and self._odd_word is not None:
            reason = (
                "The input may differ from qubit to qubit, so each readout has to treat them all "
                f"alike, but the term {spelled(self._n, self._odd_word)} stands out."
            )
            return ObstacleError(lambda: (reason, 1.0))
        return None

    def least_operations(self, batch: int) -> float:
        return _FIXED_COST + batch * self._entries

    def cost(self, batch: int) -> Cost:
        groups = min(batch, 1) if self._shares_layers else batch
        matrices = batch if self._shares_layers else 1
        if self._readouts is not None:
            matrices = min(matrices, self._readouts.count)
        runs = CALL_OVERHEAD * len(self._structure.runs)
        operations = groups * (runs + Evolution.operations(self._n, self._structure, matrices))
        if issubclass(kind := self.problem.kind, Dense):
            operations += batch * _PROJECTION_COST * kind.sides * self._n << kind.sides * self._n
        elif self._from_zero:
            operations += self._clusters.operations(batch)
        return Cost(self.name, self._entries, self.least_operations(batch) + operations)

    @one_blas_thread()
    def forward(
        self, values: np.ndarray, states: States, keep: bool
    ) -> tuple[np.ndarray, _Started | None]:
        count, dtype = self.problem.readouts.count, states.array.dtype
        parts, started = self._chunks(states), None
        outputs = np.empty(
            (len(values), count or self._entries), np.finfo(dtype).dtype if count else dtype
        )
        for rows in parts:
            started = self._started(values[rows], states[rows])
            outputs[rows] = started.batch.forward()
        return outputs, started if keep and len(parts) == 1 else None

    def backward(
        self,
        values: np.ndarray,
        states: States,
        kept: _Started | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        for_start = bool(self._clusters.columns) if self._from_zero else for_states
        return self._backward(values, states, kept, upstream, for_start=for_start, pools=False)

    def pooled_backward(
        self,
        values: np.ndarray,
        states: States,
        kept: _Started | None,
        upstream: np.ndarray,
        for_states: bool,
        for_features: bool,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        for_start, pools = for_states, self._shares_layers or not for_features
        if self._from_zero:
            unwanted = frozenset() if for_features else self.problem.circuit.per_sample
            for_start = not self._clusters.columns <= unwanted
        return self._backward(values, states, kept, upstream, for_start=for_start, pools=pools)

    @one_blas_thread()
    def _backward(
        self,
        values: np.ndarray,
        states: States,
        kept: _Started | None,
        upstream: np.ndarray,
        *,
        for_start: bool,
        pools: bool,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        totals, dtype = np.zeros(values.shape), states.array.dtype
        slopes = np.empty(states.array.shape, dtype) if for_start and not self._from_zero else None
        for rows in self._chunks(states):
            batch, pull_back = kept or self._started(values[rows], states[rows])
            seed = upstream[rows]
            if self._readouts is None:
                seed = blocks.hermitian_part(seed.astype(dtype, copy=False), self._n)
            totals[rows], for_blocks = batch.backward(seed, for_start=for_start, pools=pools)
            if for_blocks is not None and slopes is not None:
                slopes[rows] = pull_back(for_blocks)
            elif for_blocks is not None:
                totals[rows] += pull_back(for_blocks)
        return totals, slopes

    def _chunks(self, states: States) -> list[slice]:
        size = states.array.itemsize * self._entries
        parts = chunks(len(states), size, budget=_CHUNK_BYTES)
        held = 3 * max((rows.stop for rows in parts), default=0) + 8
        require_memory(held * size, f"Running the spin blocks of {self._n} qubits")
        return parts

    def _started(self, values: np.ndarray, states: States) -> _Started:
        if self._from_zero:
            start, pull_back = self._clusters.forward(values, states.array.dtype)
        else:
            average, pull_back = SpinBlocks.of(states)
            start = np.ascontiguousarray(average.array)
        return _Started(Batch(self._evolution, self._readouts, values, start), pull_back)

    @functools.cached_property
    def _structure(self) -> Structure:
        return Structure(self.problem.circuit, from_zero=self._from_zero)

    @functools.cached_property
    def _shares_layers(self) -> bool:
        """Whether no feature enters after the clusters."""
        return self.problem.circuit.per_sample.isdisjoint(self._structure.columns)

    @functools.cached_property
    def _odd_word(self) -> Word | None:
        assert isinstance(self.problem.readouts, Readouts)
        return odd_word(self.problem.readouts, self._n)

    @functools.cached_property
    def _clusters(self) -> ClusterStart:
        return ClusterStart(self.problem, self._structure.first)

    @functools.cached_property
    def _evolution(self) -> Evolution:
        return Evolution(self._n, self._structure)

    @functools.cached_property
    def _readouts(self) -> BlockReadouts | None:
        readouts = self.problem.readouts
        assert isinstance(readouts, Readouts)
        return BlockReadouts(readouts, self._n) if readouts.count else None
