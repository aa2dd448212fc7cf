"""One progress bar for a task, however deep its work is nested."""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

from numba.core import event
from tqdm.auto import tqdm

DELAY = 2  # seconds

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_outermost: contextvars.ContextVar["tqdm | None"] = contextvars.ContextVar("bar", default=None)


@contextlib.contextmanager
def task(name: str, total: int | None, progress: bool = True) -> Iterator[Callable[[int], object]]:
    """Gives a function that counts finished items. The bar shows from `DELAY` until the end.

    A task within another has no bar: it keeps the outer one's clock running, or is silent with it.
    """
    if _outermost.get() is not None:
        yield lambda count: pulse()
        return
    layout = "{desc}: {elapsed}" if total is None else None
    with tqdm(
        desc=name,
        total=total,
        delay=DELAY,
        disable=not (progress and _is_watched()),
        leave=False,
        miniters=0,
        bar_format=layout,
    ) as bar:
        token = _outermost.set(bar)
        try:
            yield bar.update
        finally:
            _outermost.reset(token)


def _is_watched() -> bool:
    """Whether stderr is a terminal or a notebook's. In a log, each redraw would stay."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


def mapped(
    function: Callable[[_Item], _Result], items: Collection[_Item], name: str, progress: bool = True
) -> list[_Result]:
    """`function` of each item, as one task."""
    results = []
    with task(name, len(items), progress) as advance:
        for item in items:
            results.append(function(item))
            advance(1)
    return results


def pulse() -> None:
    """Lets the current bar, if any, appear and redraw during one long item."""
    if (bar := _outermost.get()) is not None:
        bar.update(0)


class _Compilations(event.Listener):
    """Shows the compilation of this package's kernels as a task. Numba runs one at a time."""

    def __init__(self) -> None:
        self._open: list[contextlib.ExitStack] = []

    def on_start(self, started: event.Event) -> None:
        self._open.append(contextlib.ExitStack())
        if str(started.data["dispatcher"].py_func.__module__).startswith("tfq_ginv."):
            self._open[-1].enter_context(task("Compiling kernels, once after installation", None))

    def on_end(self, ended: event.Event) -> None:
        if self._open:
            pulse()
            self._open.pop().close()


event.register("numba:compile", _Compilations())
