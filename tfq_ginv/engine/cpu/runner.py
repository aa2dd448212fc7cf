"""Spreads one call of the interpreter over the cores."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from tfq_ginv.compilation.slots import Forms
from tfq_ginv.engine.cpu.buffers import Arena, Sizes
from tfq_ginv.engine.cpu.diagonals import PHASE_SCRATCH
from tfq_ginv.engine.cpu.interpreter import GAP, START, CallData, interpret
from tfq_ginv.engine.cpu.matrices import FUSED_SCRATCH
from tfq_ginv.engine.cpu.plan import WIDE_BLOCK, Plan
from tfq_ginv.engine.cpu.simd import VECTOR_BYTES
from tfq_ginv.engine.cpu.threads import in_threads
from tfq_ginv.limits import THREADS
from tfq_ginv.progress import pulse

# Work is counted in passes over one vector, of roughly a nanosecond each.
_WORK_FOR_A_THREAD = 100_000
_WORK_BETWEEN_INTERRUPTS = 100_000_000
# From this size threads share one state, which keeps memory low and the state in the last cache.
_SHARED_STATE_BYTES = 1 << 22


class Runner:
    """Runs one plan, whose forward pass on one group of samples takes about `work` passes."""

    def __init__(self, plan: Plan, angles: Forms, readouts: Forms, work: int) -> None:
        scratch = max(plan.scratch_vectors, FUSED_SCRATCH, PHASE_SCRATCH)
        self.plan = plan._replace(scratch_vectors=scratch)
        self._forms = angles, readouts
        self._work = work
        self._real = plan.matrices.dtype
        self._lanes = VECTOR_BYTES // self._real.itemsize
        self.state_bytes = 2 * VECTOR_BYTES << plan.vector_bits
        self._divisions: dict[tuple[int, int, bool], tuple[Sizes, bool, int]] = {}

    def groups(self, batch: int) -> int:
        return -(-batch // (self._lanes >> self.plan.lane_bits))

    def run(self, steps: np.ndarray, data: CallData, backwards: bool) -> None:
        if not (groups := self.groups(len(data.values))):
            return
        key = groups, len(steps), backwards
        if key not in self._divisions:
            self._divisions[key] = self._divided(*key)
        sizes, share, at_once = self._divisions[key]
        arena = Arena.take(sizes.total)
        call = functools.partial(interpret, self.plan, *self._forms, data, arena.memory(sizes))
        if share:
            _on_shared_states(call, steps, groups, sizes.threads)
        elif sizes.threads == 1 and groups <= at_once:
            call(steps, 0, groups, 0, 1)
        else:
            _on_own_states(call, steps, groups, sizes.threads, at_once)
        arena.give_back()  # Not after an error, when a thread may still be writing to it.

    def _divided(self, groups: int, steps: int, backwards: bool) -> tuple[Sizes, bool, int]:
        """The memory, whether the threads share one state, and the groups to run at once if not."""
        work, plan = self._work * (3 if backwards else 1), self.plan
        threads = max(1, min(THREADS, groups * work // _WORK_FOR_A_THREAD))
        share = self.state_bytes >= _SHARED_STATE_BYTES or (
            groups < threads and work // steps > _WORK_FOR_A_THREAD
        )
        threads = threads if share else min(threads, groups)
        angles, readouts = (len(forms.periodic) for forms in self._forms)
        private = WIDE_BLOCK + 2 * (plan.scratch_vectors + GAP) + 4 * plan.tile_vectors
        sizes = Sizes(
            states=1 if share else threads,
            threads=threads,
            shared=VECTOR_BYTES * (angles + readouts + 2 * GAP) + (self.state_bytes << backwards),
            private=VECTOR_BYTES * private,
            sums=8 * self._lanes * max(angles * backwards, readouts, 1),
            real=self._real,
        )
        return sizes, share, threads * max(1, _WORK_BETWEEN_INTERRUPTS // work)


def _on_shared_states(
    call: Callable[..., None], steps: np.ndarray, groups: int, threads: int
) -> None:
    for group, k in itertools.product(range(groups), range(len(steps))):
        task = functools.partial(call, steps[k : k + 1], group, group + 1, parts=threads)
        in_threads(task, 1 if steps[k, 0] < START else threads)
        pulse()


def _on_own_states(
    call: Callable[..., None], steps: np.ndarray, groups: int, threads: int, at_once: int
) -> None:
    def own_groups(first: int, count: int, thread: int) -> None:
        bounds = first + count * thread // threads, first + count * (thread + 1) // threads
        call(steps, *bounds, thread, 1)

    for first in range(0, groups, at_once):
        in_threads(functools.partial(own_groups, first, min(at_once, groups - first)), threads)
        pulse()
