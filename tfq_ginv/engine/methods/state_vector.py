"""The method that always applies: all 2^n amplitudes, or all 4^n of a density matrix."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfq_ginv.compilation.primitives import Matrix, Phase, Primitive, Repeat, mirrored
from tfq_ginv.engine.cpu.execution import Execution, lane_bits
from tfq_ginv.engine.cpu.scheduling import Scheduler
from tfq_ginv.engine.fusion import optimise
from tfq_ginv.engine.methods.base import Cost, Lowered, Method
from tfq_ginv.engine.reach import without_unseen
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.engine.states import squared_norms
from tfq_ginv.limits import require_memory

_LONG_CIRCUIT = 200  # passes
_CALL_OVERHEAD = 500_000  # operations that take as long as the Python round one pass


class StateVector(Method):
    """See `Method`. States are [batch, 2^n] or [batch, 2^n, 2^n]."""

    def __init__(self, lowered: Lowered, readouts: Readouts) -> None:
        self._lowered, self._outputs = lowered, readouts.count
        seen = lowered.primitives
        if readouts.count:
            seen = without_unseen(seen, readouts.columns)
        self._primitives = optimise(seen)
        self._passes = _passes(self._primitives)
        dense = (len(one.targets) for one in seen if isinstance(one, Matrix))
        self._widest = max(dense, default=0)
        # Rounding moves the norm the same way at every step of a long circuit, but hardly turns
        # the state. So the norm is read out too, and put right.
        self._drifts = self._passes > _LONG_CIRCUIT
        self._readouts = readouts.with_norm() if self._drifts and readouts.count else readouts
        self._executions: dict[tuple[Any, ...], Execution] = {}

    def cost(self, batch: int) -> Cost:
        size = 1 << self._lowered.qubits
        passes = self._passes + 2 * len({x for x, _ in self._readouts.columns}) + 1
        return Cost("state vector", size, _CALL_OVERHEAD + batch * passes * size)

    def forward(
        self, values: np.ndarray, states: np.ndarray | None, real: np.dtype, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        start, mixed, execution = self._bind(len(values), states, real)
        outputs, kept = execution.forward(values, start, keep)
        if self._drifts:
            before = 1.0 if start is None else squared_norms(start)[:, None]
            measured = self._outputs and not mixed
            after = outputs[:, -1:] if measured else squared_norms(outputs)[:, None]
            ratio = np.divide(before, after, out=np.ones(after.shape), where=after > 0)
            outputs *= (ratio if measured else np.sqrt(ratio)).astype(real)
        if not self._outputs:
            return outputs if states is None else outputs.reshape(states.shape), kept
        if mixed:
            outputs = (self._readouts.traces @ outputs.T).real.T.astype(real)
        return outputs[:, : self._outputs], kept

    def backward(
        self,
        values: np.ndarray,
        states: np.ndarray | None,
        real: np.dtype,
        kept: np.ndarray,
        upstream: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        start, mixed, execution = self._bind(len(values), states, real)
        if self._outputs < self._readouts.count:
            upstream = np.hstack([upstream, np.zeros((len(upstream), 1))])
        if mixed:
            upstream = upstream @ self._readouts.traces.conj() if self._outputs else upstream
            upstream = upstream.reshape(len(values), 4**self._lowered.qubits)
        totals, for_states = execution.backward(values, start, kept, upstream)
        if states is None or for_states is None:
            return totals, None
        return totals, for_states.reshape(states.shape)

    def both_ways(
        self, values: np.ndarray, real: np.dtype, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        execution = self._bind(len(values), None, real)[2]
        if not self._drifts:
            return execution.both_ways(values, upstream)
        outputs, totals = execution.both_ways(values, np.pad(upstream, [(0, 0), (0, 1)]))
        return outputs[:, :-1] / outputs[:, -1:], totals

    def _bind(
        self, batch: int, states: np.ndarray | None, real: np.dtype
    ) -> tuple[np.ndarray | None, bool, Execution]:
        """The flat states, whether they are density matrices, and what runs them."""
        mixed = states is not None and states.ndim == 3
        qubits = self._lowered.qubits << mixed
        key = lane_bits(qubits, self._widest, batch, real), real, states is None, mixed
        if key not in self._executions:
            require_memory(2 * real.itemsize << qubits, f"A state of {qubits} qubits")
            self._executions[key] = self._schedule(*key)
        flat = None if states is None else states.reshape(batch, 1 << qubits)
        return flat, mixed, self._executions[key]

    def _schedule(self, lane_bits: int, real: np.dtype, from_zero: bool, mixed: bool) -> Execution:
        primitives, (qubits, _, phase, slots) = self._primitives, self._lowered
        readouts = 0 if mixed else self._readouts.count
        if mixed:
            sides = (qubits, False), (0, True)
            primitives = [mirrored(one, *side) for side in sides for one in primitives]
        elif not readouts and slots.form(phase.slot):
            primitives = [phase, *primitives]
        scheduler = Scheduler(qubits << mixed, lane_bits, from_zero, slots.varies)
        plan = scheduler.plan(primitives, self._readouts.words if readouts else (), real)
        return Execution(plan, self._angles, self._readouts.forms, readouts, scheduler.work)

    @functools.cached_property
    def _angles(self) -> Any:
        return self._lowered.slots.arrays()


def _passes(primitives: Iterable[Primitive]) -> int:
    return sum(
        _passes(one.body) * one.steps if isinstance(one, Repeat) else 1 + 4 * isinstance(one, Phase)
        for one in primitives
    )
