"""The one Numba decorator. Its cache on disk only saves time: no fault of it stops a program."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult


class _ForgivingCache(FunctionCache):
    """Compiles again in place of a damaged file, and does without one that cannot be written."""

    def load_overload(self, signature: object, context: object) -> CompileResult | None:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Numba unpickles the file, which can fail with any error.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, result: CompileResult) -> None:
        with contextlib.suppress(Exception):  # A full disk, or a damaged index that is read-only.
            super().save_overload(signature, result)


def jit(function: Callable[..., Any] | None = None, *, cache: bool = True, **options: Any) -> Any:
    """`numba.njit` without the GIL, as `@jit` or as `@jit(fastmath=True)`."""
    if function is None:
        return functools.partial(jit, cache=cache, **options)
    compiled = numba.njit(nogil=True, **options)(function)
    if cache:
        with contextlib.suppress(RuntimeError):  # Numba finds no folder to write to.
            compiled._cache = _ForgivingCache(function)
    return compiled
