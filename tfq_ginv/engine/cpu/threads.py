"""The engine's threads, on a bare queue: a future's bookkeeping shows in a small step."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable

import threadpoolctl

from tfq_ginv.limits import THREADS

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


class _OneBlasThread(contextlib.ContextDecorator):
    """BLAS's own threads spin while they wait, and so take the cores from ours.

    Its limit is global, so the first caller to come sets it and the last to leave restores it.
    """

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0
        self._limit = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.close()


one_blas_thread = _OneBlasThread()
