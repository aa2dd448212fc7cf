"""The method for circuits that conserve the number of ones: C(n, ones) amplitudes."""

import functools
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from tfq_ginv import limits
from tfq_ginv.compilation.angles import Angles
from tfq_ginv.engine.cpu.execution import KEPT_BYTES
from tfq_ginv.engine.cpu.threads import in_threads
from tfq_ginv.engine.methods.base import CALL_OVERHEAD, Cost
from tfq_ginv.engine.methods.conserving import Conservative
from tfq_ginv.engine.methods.number import outputs
from tfq_ginv.engine.methods.number.schedule import Schedule
from tfq_ginv.engine.methods.number.tables import Tables
from tfq_ginv.engine.readouts import Probabilities
from tfq_ginv.paulis import bits
from tfq_ginv.states import Sector, States, Zero
from tfq_ginv.states.sector import ranks

_CHUNK = 1 << 17  # amplitudes and angles of the samples that run together
_VISIT_COST = 6  # updates of one amplitude of a state vector
_CALL_OVERHEAD = 4 * CALL_OVERHEAD
_VISITS_FOR_THREADS = 200_000


class ParticleNumber(Conservative):
    """Runs a circuit within the sector that it starts in, with adjoint gradients. See `Method`.

    A gate takes a time in proportion to the amplitudes that it moves. The readouts need not
    conserve anything.
    """

    name, takes, is_parity = "particle number", (Zero, Sector), False

    def least_operations(self, batch: int) -> float:
        return _CALL_OVERHEAD + 100 * batch * len(self.problem.circuit.primitives)

    def cost(self, batch: int) -> Cost:
        visits = self._visits + self._sector.size
        return Cost(self.name, self._sector.size, _CALL_OVERHEAD + _VISIT_COST * batch * visits)

    def forward(
        self, values: np.ndarray, states: States, keep: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        size = self._sector.size
        keep = keep and len(states) * size * states.array.itemsize <= KEPT_BYTES
        results = self._results(states)
        kept = np.empty((len(states), size), states.array.dtype) if keep else None

        def run(rows: slice) -> None:
            final = self._final(self._angles.of(values[rows]), states[rows])
            results[rows] = self._output.value(final)
            if kept is not None:
                kept[rows] = final

        self._in_chunks(run, states)
        return results, kept

    def backward(
        self,
        values: np.ndarray,
        states: States,
        kept: np.ndarray | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        totals = np.zeros(values.shape)
        for_start = np.empty_like(states.array) if for_states and not self._from_zero else None

        def run(rows: slice) -> None:
            angles = self._angles.of(values[rows])
            final = self._final(angles, states[rows]) if kept is None else kept[rows].copy()
            adjoints = self._output.gradient(final, upstream[rows])
            slopes = self._schedule.rewind(angles, final, adjoints)
            self._angles.pull_back(values[rows], slopes, totals[rows])
            if for_start is not None:
                for_start[rows] = adjoints

        self._in_chunks(run, states)
        return totals, for_start

    def both_ways(
        self, values: np.ndarray, states: States, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        results, totals = self._results(states), np.zeros(values.shape)

        def run(rows: slice) -> None:
            angles = self._angles.of(values[rows])
            final = self._final(angles, states[rows])
            results[rows] = self._output.value(final)
            adjoints = self._output.gradient(final, upstream[rows])
            slopes = self._schedule.rewind(angles, final, adjoints)
            self._angles.pull_back(values[rows], slopes, totals[rows])

        self._in_chunks(run, states)
        return results, totals

    def prepared(self, dtype: npt.DTypeLike) -> Sector:
        """The one final state of a circuit that has no symbols, and starts from |0...0>."""
        start = Zero(1, self._sector.qubits, dtype)
        self._require_memory(start, threads=1)
        return self._sector(self._final(self._angles.of(np.ones((1, 1))), start))

    def _require_memory(self, states: States, threads: int) -> None:
        sector = self._sector
        purpose = f"Simulating {sector.ones} ones on {sector.qubits} qubits"
        limits.require_memory(3 * threads * sector.size * states.array.itemsize, purpose)

    def _final(self, angles: np.ndarray, states: States) -> np.ndarray:
        if self._from_zero:
            final = np.zeros((len(states), self._sector.size), states.array.dtype)
            final[:, self._first] = 1
        else:
            final = np.array(states.array, order="C")
        self._schedule.advance(angles, final)
        return final

    def _results(self, states: States) -> np.ndarray:
        array, batch = states.array, len(states)
        dtype = array.real.dtype if self.problem.readouts.count else array.dtype
        size = batch * self._output.width * dtype.itemsize
        limits.require_memory(size, f"The outputs for {batch} states of {states.n} qubits")
        return np.empty((batch, self._output.width), dtype)

    def _in_chunks(self, run: Callable[[slice], None], states: States) -> None:
        """Calls `run` for slices of the batch, on as many threads as the work is worth."""
        batch, sector = len(states), self._sector
        threads = min(limits.THREADS, batch) if batch * self._visits > _VISITS_FOR_THREADS else 1
        self._require_memory(states, threads)
        self._tables.runs  # noqa: B018  (listed once, before the threads start)
        row = sector.size + len(self.problem.circuit.slots)
        parts = limits.chunks(batch, row, budget=min(_CHUNK, row * -(-batch // threads)))

        def task(thread: int) -> None:
            for rows in parts[thread::threads]:
                run(rows)

        in_threads(task, threads)

    @property
    def _from_zero(self) -> bool:
        return self.problem.kind is Zero

    @functools.cached_property
    def _sector(self) -> type[Sector]:
        kind = self.problem.kind
        return (
            kind
            if issubclass(kind, Sector)
            else Sector.of(self.problem.circuit.n, self._steps.gain)
        )

    @functools.cached_property
    def _tables(self) -> Tables:
        return Tables(self._sector)

    @functools.cached_property
    def _schedule(self) -> Schedule:
        return Schedule(self._steps, self.problem.circuit.phase, self._tables)

    @functools.cached_property
    def _output(self) -> outputs.Output:
        readouts = self.problem.readouts
        if isinstance(readouts, Probabilities):
            return outputs.Marginals(readouts, self._sector)
        if readouts.count:
            return outputs.Expectations(readouts, self._tables)
        return (outputs.Expanded if self._from_zero else outputs.Amplitudes)(self._sector)

    @functools.cached_property
    def _visits(self) -> int:
        return self._schedule.visits + self._output.visits

    @functools.cached_property
    def _angles(self) -> Angles:
        return Angles(self.problem.circuit.slots.arrays())

    @functools.cached_property
    def _first(self) -> int:
        """The place of the basis state from which the preparations start."""
        positions = np.array([[bit.bit_length() - 1 for bit in bits(self._schedule.filled)]], int)
        return int(ranks(positions, self._sector.qubits, self._sector.ones)[0])
