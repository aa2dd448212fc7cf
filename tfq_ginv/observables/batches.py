"""How the built-in observables go through a batch: in chunks that fit the cache, on all cores."""

import abc
import contextlib
import copy
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tfq_ginv import limits
from tfq_ginv.engine.cpu.threads import in_threads, one_blas_thread
from tfq_ginv.limits import THREADS
from tfq_ginv.observables import subsystems
from tfq_ginv.observables.base import LocalPart, Observable
from tfq_ginv.states import Dense, of

_ELEMENTS_FOR_A_THREAD = 2**15
_ELEMENTS_AT_ONCE = 2**26  # over all threads


class ChunkedObservable(Observable):
    """Checks a batch once, and hands its chunks to `_value` and `_gradient` on several threads.

    Those get states that are contiguous and never empty, and upstream values in the same
    precision. The chunks do not depend on the number of threads.
    """

    _chunk_elements = 2**16

    def value(self, states: np.ndarray) -> np.ndarray:
        batch = of(states)
        values = np.empty((len(batch), self.outputs(batch.n)), batch.array.real.dtype)
        if self.needs_pure_states:
            subsystems.require_pure(batch)
        return self._filled(values, batch, self._value)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        batch = of(states)
        upstream = np.asarray(upstream, batch.array.real.dtype)
        if upstream.shape != (shape := (len(batch), self.outputs(batch.n))):
            raise ValueError(
                f"`upstream` must have the values' shape {list(shape)}, but has "
                f"{list(upstream.shape)}."
            )
        return self._filled(np.empty_like(batch.array), batch, self._gradient, upstream)

    @abc.abstractmethod
    def _value(self, states: Dense) -> np.ndarray: ...

    @abc.abstractmethod
    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray: ...

    def _footprint(self, states: Dense) -> int:
        """About how many numbers one sample's working arrays hold."""
        return states.array[0].size

    def _filled(
        self,
        result: np.ndarray,
        states: Dense,
        compute: Callable[..., np.ndarray],
        *more: np.ndarray,
    ) -> np.ndarray:
        if not len(states):
            return result
        footprint = self._footprint(states)
        half = max(-(-len(states) // 2) * footprint, _ELEMENTS_FOR_A_THREAD)
        budget = min(half, self._chunk_elements)
        if len(states) * footprint <= max(budget, footprint):
            return compute(states, *more).astype(result.dtype, copy=False)
        chunks = limits.chunks(len(states), footprint, budget=budget)
        # The threads share this iterator, so emptying it after an error or Ctrl-C stops them all.
        pending = iter(chunks)

        def work(thread: int) -> None:
            try:
                for rows in pending:
                    result[rows] = compute(states[rows], *(array[rows] for array in more))
            finally:
                list(pending)

        threads = max(1, min(THREADS, len(chunks), _ELEMENTS_AT_ONCE // footprint))
        with one_blas_thread() if threads > 1 else contextlib.nullcontext():
            in_threads(work, threads)
        return result


class SubsetObservable(ChunkedObservable):
    """A function of the state of `subset`, or of all qubits if that is None."""

    copies = 2

    def __init__(self, subset: Iterable[int] | None = None) -> None:
        self.subset = subsystems.as_subset(subset)

    def outputs(self, n: int) -> int:
        self._qubits(n)
        return 1

    def local_parts(self, n: int) -> list[LocalPart] | None:
        if self.subset is None:
            return None
        own = self._with_subset(range(len(self._qubits(n))))
        return [LocalPart(self.subset, own, np.eye(own.outputs(len(self.subset))))]

    def on_subset(self, subset: Sequence[int]) -> Observable:
        return self._with_subset(subset[j] for j in self._qubits(len(subset)))

    def _with_subset(self, subset: Iterable[int]) -> "SubsetObservable":
        moved = copy.copy(self)
        moved.subset = subsystems.as_subset(subset)
        return moved

    def _qubits(self, n: int) -> subsystems.Subset:
        return subsystems.resolve(self.subset, n)
