"""A scheduled circuit's forward and backward passes, as lists of steps for the interpreter."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from tfq_ginv.compilation.primitives import Matrix, Primitive
from tfq_ginv.compilation.slots import Forms, Slots
from tfq_ginv.engine.cpu import interpreter as steps
from tfq_ginv.engine.cpu.buffers import result_bytes
from tfq_ginv.engine.cpu.interpreter import CallData
from tfq_ginv.engine.cpu.plan import BLOCK_BITS, Plan
from tfq_ginv.engine.cpu.runner import Runner
from tfq_ginv.engine.cpu.scheduling import Scheduler
from tfq_ginv.engine.cpu.simd import VECTOR_BYTES
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.limits import THREADS, require_memory
from tfq_ginv.states import States, Zero

# Final states are kept for the backward pass up to this size, and computed again beyond it.
KEPT_BYTES = 1 << 27
# With samples in all the lanes, a state of more qubits than this would outgrow a tile.
_SAMPLE_LANE_QUBITS = 12
_NO_TOTALS = np.empty((0, 0))
_BOTH_WAYS = (
    *(steps.SET_ANGLES, steps.START, steps.ADVANCE, steps.MEASURE, steps.GET_EXPECTATIONS),
    *(steps.SET_UPSTREAM, steps.SEED_FROM_READOUTS, steps.REWIND, steps.GET_GRADIENTS),
)


def _lane_bits(qubits: int, widest_matrix: int, batch: int, real: np.dtype) -> int:
    """How many qubits go into the vector lanes. The remaining lanes hold different samples."""
    most = (VECTOR_BYTES // real.itemsize).bit_length() - 1
    samples_a_thread = max(1, batch // THREADS if qubits > 2 * BLOCK_BITS else batch)
    wanted = max(qubits - _SAMPLE_LANE_QUBITS, most - (samples_a_thread - 1).bit_length())
    return max(0, min(wanted, most, qubits - max(BLOCK_BITS, widest_matrix)))


class Executor:
    """Runs fused primitives on `qubits`, with a plan for each layout of the lanes that it meets.

    Its passes are those of a `Method`. States are flattened, so a density matrix is one of twice
    the qubits. The outputs are the expectations of `readouts`, or without them the flat states.
    """

    def __init__(
        self, qubits: int, primitives: Sequence[Primitive], slots: Slots, readouts: Readouts | None
    ) -> None:
        self._qubits, self._primitives, self._slots = qubits, primitives, slots
        self._readouts = readouts or Readouts({}, 0, qubits)
        widths = (len(one.targets) for one in primitives if isinstance(one, Matrix))
        self._widest_matrix = max(widths, default=0)
        self._execution = functools.cache(self._schedule)

    def forward(
        self, values: np.ndarray, states: States, keep: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        execution, start = self._bind(states)
        return execution.forward(values, start, keep)

    def backward(
        self,
        values: np.ndarray,
        states: States,
        kept: np.ndarray | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        execution, start = self._bind(states)
        for_states = for_states and start is not None
        totals, slopes = execution.backward(values, start, kept, upstream, for_states)
        return totals, slopes.reshape(states.array.shape) if for_states else None

    def both_ways(
        self, values: np.ndarray, states: States, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        execution, start = self._bind(states)
        return execution.both_ways(values, start, upstream)

    def _bind(self, states: States) -> "tuple[_Execution, np.ndarray | None]":
        real, from_zero = states.array.real.dtype, isinstance(states, Zero)
        lane_bits = _lane_bits(self._qubits, self._widest_matrix, len(states), real)
        return self._execution(lane_bits, real, from_zero), None if from_zero else states.array

    def _schedule(self, lane_bits: int, real: np.dtype, from_zero: bool) -> "_Execution":
        require_memory(2 * real.itemsize << self._qubits, f"A state of {self._qubits} qubits")
        words, coefficients = self._readouts.as_slots()
        scheduler = Scheduler(self._qubits, lane_bits, from_zero, self._slots.varies)
        plan = scheduler.plan(self._primitives, words, real)
        forms = self._angles, coefficients.arrays()
        return _Execution(plan, *forms, self._readouts.count, scheduler.work)

    @functools.cached_property
    def _angles(self) -> Forms:
        return self._slots.arrays()


class _Execution:
    """Runs one plan. Its outputs are `readouts` expectations, or the states if that is 0."""

    def __init__(
        self, plan: Plan, angles: Forms, readout_forms: Forms, readouts: int, work: int
    ) -> None:
        self._runner = Runner(plan, angles, readout_forms, work)
        self._readouts = readouts
        self._real = plan.matrices.dtype
        self._complex = np.result_type(self._real, np.complex64)
        self._size = plan.used_vectors << plan.lane_bits
        self._nothing = np.empty((0, 0), self._real)
        self._steps: dict[tuple[int, ...], np.ndarray] = {}

    def forward(
        self, values: np.ndarray, states: np.ndarray | None, keep: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The outputs, and the final states, which spare `backward` a pass, if that is worth it."""
        batch, kept, out = len(values), self._nothing, self._nothing
        upstream = self._upstream(batch, 1.0)
        totals = np.zeros(upstream.shape)
        actions = (steps.SET_ANGLES, steps.START, steps.ADVANCE)
        if not self._readouts:
            out = self._allocate(batch, 2 * self._size)
            ending: tuple[int, ...] = (steps.GET_STATES,)
        else:
            ending = (steps.MEASURE, steps.GET_EXPECTATIONS)
            groups, plan = self._runner.groups(batch), self._runner.plan
            # An evolution's scratch already is the third state.
            keep &= plan.scratch_vectors < 1 << max(plan.vector_bits, 12)
            if keep and groups * self._runner.state_bytes <= KEPT_BYTES:
                kept = self._allocate(groups, self._runner.state_bytes // self._real.itemsize)
                ending += (steps.KEEP,)
        job = CallData(
            values, upstream, totals, _NO_TOTALS, self._reals(states), kept, self._nothing, out
        )
        self._runner.run(self._listed(actions + ending), job, backwards=False)
        if self._readouts:
            return totals[:, 1:].astype(self._real), kept.view(self._complex) if kept.size else None
        return out.view(self._complex), out.view(self._complex)

    def backward(
        self,
        values: np.ndarray,
        states: np.ndarray | None,
        kept: np.ndarray | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradients for `values` and for `states`."""
        batch, cotangents = len(values), self._nothing
        weights = self._upstream(batch, upstream if self._readouts else 1.0)
        actions: tuple[int, ...] = (steps.SET_ANGLES, steps.START, steps.ADVANCE)
        if kept is not None:
            actions = (
                steps.SET_ANGLES,
                steps.RESTORE if self._readouts else steps.SET_FINAL_STATES,
            )
        if self._readouts:
            actions += (steps.SET_UPSTREAM, steps.SEED_FROM_READOUTS)
        else:
            cotangents = self._reals(upstream)
            actions += (steps.SEED_FROM_STATES,)
        actions += (steps.REWIND, steps.GET_GRADIENTS)
        out = self._nothing
        if for_states:
            out = self._allocate(batch, 2 * self._size)
            actions += (steps.GET_STATE_GRADIENTS,)
        totals = np.zeros(values.shape)
        start, final = self._reals(states if kept is None else None), self._reals(kept)
        job = CallData(values, weights, _NO_TOTALS, totals, start, final, cotangents, out)
        self._runner.run(self._listed(actions), job, backwards=True)
        return totals, out.view(self._complex)

    def both_ways(
        self, values: np.ndarray, states: np.ndarray | None, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Expectations and the gradient for `values`, in one visit to each state."""
        weights = self._upstream(len(values), upstream)
        expectations, totals = np.zeros(weights.shape), np.zeros(values.shape)
        job = CallData(
            values, weights, expectations, totals, self._reals(states), *[self._nothing] * 3
        )
        self._runner.run(self._listed(_BOTH_WAYS), job, backwards=True)
        return expectations[:, 1:], totals

    def _upstream(self, batch: int, upstream: np.ndarray | float) -> np.ndarray:
        table = np.empty((batch, 1 + self._readouts))
        table[:, 0], table[:, 1:] = 1.0, upstream
        return table

    def _allocate(self, rows: int, columns: int) -> np.ndarray:
        size = rows * columns * self._real.itemsize
        require_memory(size, f"A batch of {rows} such states")
        return result_bytes(size).view(self._real).reshape(rows, columns)

    def _reals(self, states: np.ndarray | None) -> np.ndarray:
        if states is None:
            return self._nothing
        # A read-only array is another type to Numba, and would be compiled for separately.
        rows = states.reshape(len(states), math.prod(states.shape[1:]))
        return np.require(rows, self._complex, ["C", "W"]).view(self._real)

    def _listed(self, actions: tuple[int, ...]) -> np.ndarray:
        if actions not in self._steps:
            forwards = range(len(self._runner.plan.segments))
            segments = {steps.ADVANCE: forwards, steps.REWIND: forwards[::-1]}
            rows = (zip(itertools.repeat(a), segments.get(a, [0]), strict=False) for a in actions)
            self._steps[actions] = np.array([*itertools.chain(*rows)], np.int64)
        return self._steps[actions]
