"""The engine's threads, on a bare queue: a future's bookkeeping shows in a small step."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator

import threadpoolctl

from tfq_ginv.limits import THREADS

_limiting = threading.Lock()
_libraries = functools.cache(threadpoolctl.ThreadpoolController)


class _Part:
    """One call, made by whichever thread comes first. A later one waits for it to end."""

    def __init__(self, task: Callable[[int], None], number: int) -> None:
        self.task: Callable[[int], None] | None = task
        self.error: Exception | None = None
        self._number, self._lock = number, threading.Lock()

    def finish(self) -> None:
        with self._lock:
            # A finished part may linger in the queue, and must not keep the states alive.
            task, self.task = self.task, None
            try:
                if task:
                    task(self._number)
            except Exception as error:
                self.error = error


def _serve(parts: queue.SimpleQueue[_Part]) -> None:
    while True:
        parts.get().finish()


@functools.cache
def _queue(process: int) -> queue.SimpleQueue[_Part]:
    """Keyed by process, since a forked child has none of its parent's threads."""
    parts: queue.SimpleQueue[_Part] = queue.SimpleQueue()
    for _ in range(max(1, THREADS - 1)):
        threading.Thread(target=_serve, args=[parts], name="tfq_ginv", daemon=True).start()
    return parts


def in_threads(task: Callable[[int], None], threads: int) -> None:
    """Runs task(0) here and the others on the pool, and returns only when all have ended."""
    parts = [_Part(task, number) for number in range(1, threads)]
    try:
        for part in parts:
            _queue(os.getpid()).put(part)
        task(0)
        for part in parts:
            part.finish()
            if part.error:
                raise part.error
    except BaseException:
        for part in parts:
            part.task = None
        for part in parts:
            part.finish()
        raise


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads spin while they wait, and so take the cores from ours.

    Its limit is global, so of several callers only the first sets and restores it.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        # From threadpoolctl 3.8, no other thread could set a limit while this one lives.
        for library in _libraries().lib_controllers:
            if hasattr(library, "clear_controlling_thread"):
                library.clear_controlling_thread()
        _limiting.release()
