"""Exact noisy simulation: a channel is a constant matrix on a state of twice the qubits."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np

from tfq_ginv.compilation.channels import Channel, Step, stages
from tfq_ginv.compilation.lowering import Lowering
from tfq_ginv.compilation.primitives import Matrix, Primitive, Repeat, mirrored
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.cpu.execution import Execution, lane_bits
from tfq_ginv.engine.cpu.scheduling import Scheduler
from tfq_ginv.engine.fusion import optimise
from tfq_ginv.engine.methods.base import NOTHING_KEPT, Cost, Method
from tfq_ginv.engine.methods.noisy.checkpoints import chunks, rewind
from tfq_ginv.engine.methods.noisy.tail import without_tail
from tfq_ginv.limits import require_memory

_CALL_OVERHEAD = 2_000_000  # operations that take as long as the Python round one pass
_BARRIER = Repeat((), 1, 0)  # The scheduler moves nothing across a Repeat.


class DensityMatrices(Method):
    """See `Method`. States are vectors or density matrices; without readouts, so are outputs.

    Args:
        lowering: Gives a new `Lowering` for the register.
        readouts: Has the `count` of outputs, and the `traces` that give them.
    """

    def __init__(
        self, steps: Sequence[Step], lowering: Callable[[], Lowering], readouts: Any
    ) -> None:
        self._all_steps, self._lowering, self._readouts = steps, lowering, readouts
        self._qubits = len(lowering().masks)
        self._side = 1 << self._qubits

    @functools.cached_property
    def _shortened(self) -> tuple[Sequence[Step], Any]:
        if not self._readouts.count:
            return self._all_steps, None
        return without_tail(self._all_steps, self._readouts.traces, self._lowering().masks)

    @functools.cached_property
    def _whole(self) -> "_Stage":
        return _Stage([self._shortened[0]], self._lowering())

    @functools.cached_property
    def _stages(self) -> list["_Stage"]:
        """Channels come first in a stage, so the backward pass has no more use for the state
        when it meets them. It still applies their adjoints to the cotangent, as it should.
        """

        def side(step: Step) -> int | None:
            if isinstance(step, Channel):
                return 0
            return 1 if cirq.is_parameterized(step) else None

        return [_Stage(pair, self._lowering()) for pair in stages(self._shortened[0], side)]

    def cost(self, batch: int) -> Cost:
        size = self._side**2
        return Cost(
            "density matrix", size, _CALL_OVERHEAD + 4 * batch * len(self._all_steps) * size
        )

    def forward(
        self, values: np.ndarray, states: np.ndarray | None, real: np.dtype, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        count, side = self._readouts.count, self._side
        parts = self._chunks(len(values), states, real, outputs=not count)
        shape, kind = ([count], real) if count else ([side, side], np.result_type(real, 1j))
        outputs = np.empty((len(values), *shape), kind)
        for rows, start in parts:
            final = self._whole.forward(values[rows], start, real, False)[0]
            # Rounding moves the trace the same way at every step of a long circuit.
            before = 1.0 if start is None else start[:, :: side + 1].real.sum(1, float)
            after = final[:, :: side + 1].real.sum(1, float)
            ratio = np.divide(before, after, out=np.ones(len(after)), where=abs(after) > 0.5)
            if count:
                outputs[rows] = (self._traces @ final[:, self._read].T).real.T * ratio[:, None]
            else:
                outputs[rows] = (final * ratio.astype(real)[:, None]).reshape(-1, side, side)
        return outputs, NOTHING_KEPT if count else outputs.ravel()

    def backward(
        self,
        values: np.ndarray,
        states: np.ndarray | None,
        real: np.dtype,
        kept: np.ndarray,
        upstream: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        side, kind = self._side, np.result_type(real, 1j)
        parts = self._chunks(len(values), states, real, states is not None and states.ndim == 3)
        totals = np.zeros(values.shape)
        for_states = None if states is None else np.empty(states.shape, kind)
        for rows, start in parts:
            seed = upstream[rows].reshape(rows.stop - rows.start, -1)
            if self._readouts.count:
                entries, seed = seed @ self._traces.conj(), np.zeros((len(seed), side**2), kind)
                seed[:, self._read] = entries
            size = kind.itemsize * side**2
            totals[rows], slope = rewind(self._stages, values[rows], start, real, seed, size)
            if states is not None and for_states is not None:
                for_states[rows] = from_density(slope.reshape(-1, side, side), states[rows])
        return totals, for_states

    @functools.cached_property
    def _read(self) -> np.ndarray:
        """The few entries that the readouts depend on."""
        return np.unique(self._shortened[1].indices)

    @functools.cached_property
    def _traces(self) -> Any:
        return self._shortened[1][:, self._read]

    def _chunks(
        self, batch: int, states: np.ndarray | None, real: np.dtype, outputs: bool
    ) -> Iterator[tuple[slice, np.ndarray | None]]:
        """Rows of the batch with their flat matrices. `outputs`: whether a matrix a row is kept."""
        size, kind = 2 * real.itemsize * self._side**2, np.result_type(real, 1j)
        require_memory((3 + batch * outputs) * size, f"A density matrix of {self._qubits} qubits")
        return (
            (rows, None if states is None else flat_density(states[rows].astype(kind, copy=False)))
            for rows in chunks(batch, size)
        )


def flat_density(states: np.ndarray) -> np.ndarray:
    """[batch, 4^n], from vectors or density matrices."""
    matrices = states[:, :, None] * states[:, None].conj() if states.ndim == 2 else states
    return matrices.reshape(len(states), states.shape[1] ** 2)


def from_density(slope: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The gradient for `states`, from `slope`, that for their density matrices."""
    if states.ndim == 3:
        return slope
    return (slope @ states[:, :, None])[..., 0] + (states[:, None].conj() @ slope)[:, 0].conj()


class _Stage:
    """Lists of steps, run strictly one after another on flat density matrices."""

    def __init__(self, parts: Iterable[Sequence[Step]], lowering: Lowering) -> None:
        self._qubits, self._slots = 2 * len(lowering.masks), lowering.slots
        self._primitives: list[Primitive] = []
        for part in filter(None, parts):
            self._primitives += [_BARRIER] * bool(self._primitives)
            self._primitives += optimise(_doubled(part, lowering))
        dense = (len(one.targets) for one in self._primitives if isinstance(one, Matrix))
        self._widest = max(dense, default=0)
        self._executions: dict[tuple[Any, ...], Execution] = {}

    def forward(self, values: np.ndarray, states: Any, real: np.dtype, keep: bool) -> Any:
        return self._execution(len(values), states, real).forward(values, states, keep)

    def backward(
        self, values: np.ndarray, states: Any, real: np.dtype, kept: np.ndarray, upstream: Any
    ) -> Any:
        return self._execution(len(values), states, real).backward(values, states, kept, upstream)

    def _execution(self, batch: int, states: Any, real: np.dtype) -> Execution:
        key = lane_bits(self._qubits, self._widest, batch, real), states is None, real
        if key not in self._executions:
            scheduler = Scheduler(self._qubits, *key[:2], self._slots.varies)
            plan = scheduler.plan(self._primitives, (), real)
            forms = self._slots.arrays(), Slots().arrays()
            self._executions[key] = Execution(plan, *forms, 0, scheduler.work)
        return self._executions[key]


def _doubled(steps: Iterable[Step], lowering: Lowering) -> Iterator[Primitive]:
    shift = len(lowering.masks)
    for step in steps:
        if isinstance(step, Channel):
            columns = [lowering.masks[qubit] for qubit in step.qubits]
            yield Matrix((*(bit << shift for bit in columns), *columns), step.superoperator)
        else:
            gates, _ = lowering.without_phases(lowering.lower([step]))
            yield from (mirrored(gate, shift, False) for gate in gates)
            yield from (mirrored(gate, 0, True) for gate in gates)
