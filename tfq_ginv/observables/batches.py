"""How the built-in observables go through a batch: in chunks that fit the cache, on all cores."""

import abc
import functools
import threading
from collections.abc import Callable

import numpy as np
import threadpoolctl

from tfq_ginv.engine.cpu.threads import THREADS, in_threads
from tfq_ginv.observables import subsystems
from tfq_ginv.observables.base import Observable

_ELEMENTS_FOR_A_THREAD = 2**15
_ELEMENTS_AT_ONCE = 2**26  # over all threads

_cores = threading.Lock()
_libraries = functools.cache(threadpoolctl.ThreadpoolController)


class ChunkedObservable(Observable):
    """Checks a batch once, and hands its chunks to `_value` and `_gradient` on several threads.

    Those get complex states that are contiguous and never empty, and upstream values in the same
    precision. The chunks do not depend on the number of threads.
    """

    _chunk_elements = 2**16

    def value(self, states: np.ndarray) -> np.ndarray:
        states, n = subsystems.as_states(states)
        values = np.empty((len(states), self.outputs(n)), states.real.dtype)
        if self.needs_pure_states:
            subsystems.require_pure(states)
        found = self._filled(values, states, n, lambda k: self._value(states[k], n))
        return found.astype(values.dtype, copy=False)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        states, n = subsystems.as_states(states)
        upstream = np.asarray(upstream, states.real.dtype)
        if upstream.shape != (shape := (len(states), self.outputs(n))):
            raise ValueError(
                f"`upstream` must have the values' shape {list(shape)}, but has "
                f"{list(upstream.shape)}."
            )
        found = self._filled(
            np.empty_like(states), states, n, lambda k: self._gradient(states[k], n, upstream[k])
        )
        return found.astype(states.dtype, copy=False)

    @abc.abstractmethod
    def _value(self, states: np.ndarray, n: int) -> np.ndarray: ...

    @abc.abstractmethod
    def _gradient(self, states: np.ndarray, n: int, upstream: np.ndarray) -> np.ndarray: ...

    def _footprint(self, states: np.ndarray, n: int) -> int:
        """About how many numbers one sample's working arrays hold."""
        return states[0].size

    def _filled(
        self, result: np.ndarray, states: np.ndarray, n: int, part: Callable[[slice], np.ndarray]
    ) -> np.ndarray:
        if not (batch := len(states)):
            return result
        footprint = self._footprint(states, n)
        half = max(-(-batch // 2), _ELEMENTS_FOR_A_THREAD // footprint)
        step = max(1, min(half, self._chunk_elements // footprint))
        if step >= batch:
            return part(slice(None))
        starts = range(0, batch, step)
        threads = max(1, min(THREADS, len(starts), _ELEMENTS_AT_ONCE // footprint))
        # The threads share this iterator, so emptying it after an error or Ctrl-C stops them all.
        pending = iter(starts)

        def work(thread: int) -> None:
            try:
                for start in pending:
                    result[start : start + step] = part(slice(start, start + step))
            finally:
                list(pending)

        _spread(work, threads)
        return result


def _spread(work: Callable[[int], None], threads: int) -> None:
    """BLAS would start threads within ours. Its limit is global, so one caller sets it."""
    if threads == 1 or not _cores.acquire(blocking=False):
        return work(0)
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            in_threads(work, threads)
    finally:
        _cores.release()
