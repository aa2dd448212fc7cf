"""Aligned memory that is used again, since fresh pages can cost more than the circuit."""

import collections
import functools
import weakref
from typing import NamedTuple, TypeVar

import numpy as np

from tfq_ginv.engine.cpu.interpreter import Memory
from tfq_ginv.engine.cpu.simd import VECTOR_BYTES
from tfq_ginv.limits import require_memory

_SMALLEST_RECYCLED = 1 << 22  # Below this the system's allocator does it.
_LARGEST_REUSED = 1 << 26

_Spare = TypeVar("_Spare")

# Not one for each thread: TensorFlow's threads lose their Python locals after every call.
_idle: collections.deque["Arena"] = collections.deque(maxlen=4)
_released: collections.deque[np.ndarray] = collections.deque(maxlen=1)


def _aligned(size: int) -> np.ndarray:
    buffer = np.empty(size + VECTOR_BYTES, np.uint8)
    shift = -buffer.__array_interface__["data"][0] % VECTOR_BYTES
    return buffer[shift : shift + size]


def _popped(spares: collections.deque[_Spare]) -> _Spare | None:
    try:
        return spares.pop()
    except IndexError:  # Testing first would race with other threads.
        return None


def result_bytes(size: int) -> np.ndarray:
    """Memory to hand to a caller. The last to be dropped serves the next request of its size."""
    if not _SMALLEST_RECYCLED <= size <= _LARGEST_REUSED:
        return _aligned(size)
    buffer = _popped(_released)
    if buffer is None or len(buffer) != size:
        buffer = _aligned(size)
    # NumPy's views keep alive the array that wraps foreign memory, so this outlives them all.
    lent = np.frombuffer(buffer.data, np.uint8)
    weakref.finalize(lent, _released.append, buffer)
    return lent


class Sizes(NamedTuple):
    """The rows, and the bytes in a row, of each array of a `Memory`."""

    states: int
    threads: int
    shared: int
    private: int
    sums: int
    real: np.dtype

    @property
    def total(self) -> int:
        return self.states * self.shared + self.threads * (self.private + self.sums)


def _carved(arena: np.ndarray, sizes: Sizes) -> Memory:
    states, threads, shared, private, sums, real = sizes
    return Memory(
        np.ndarray((states, shared // real.itemsize), real, arena),
        np.ndarray((threads, private // real.itemsize), real, arena, states * shared),
        np.ndarray((threads, sums // 8), float, arena, states * shared + threads * private),
    )


class Arena:
    """Working memory for one call at a time. It is used again only if it is given back."""

    def __init__(self, size: int) -> None:
        require_memory(size, "Simulating this circuit")
        self.size = size
        self.memory = functools.lru_cache(functools.partial(_carved, _aligned(size)))

    @staticmethod
    def take(size: int) -> "Arena":
        arena = _popped(_idle)
        if arena and arena.size >= size:
            return arena
        del arena  # Or both would be held at once.
        return Arena(size)

    def give_back(self) -> None:
        if self.size <= _LARGEST_REUSED:
            _idle.append(self)
