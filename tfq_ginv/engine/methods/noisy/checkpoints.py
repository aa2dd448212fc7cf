"""Runs passes one after another, and differentiates through them from stored states.

The adjoint method undoes gates to get earlier states back. A channel cannot be undone, so a noisy
circuit is cut into passes, and each starts its way back from its own final state.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from tfq_ginv.compilation.primitives import Channel, Primitive, support
from tfq_ginv.limits import THREADS, require_memory
from tfq_ginv.paulis import bits
from tfq_ginv.states import States, Vectors

STORED_BYTES = 1 << 30  # Past this, states are computed again from a few checkpoints.

CHUNK_BYTES = THREADS << 22  # of the states that run together

_Sides = tuple[list[Primitive | Channel], list[Primitive | Channel]]


class Pass(Protocol):
    """The two passes of a `Method`. All but the last of a sequence output flat states."""

    def forward(
        self, values: np.ndarray, states: States, keep: bool, /
    ) -> tuple[np.ndarray, Any]: ...

    def backward(
        self,
        values: np.ndarray,
        states: States,
        kept: Any,
        upstream: np.ndarray,
        for_states: bool,
        /,
    ) -> tuple[np.ndarray, Any]: ...


def alternating(
    primitives: Iterable[Primitive | Channel], side: Callable[[Primitive | Channel], int | None]
) -> list[_Sides]:
    """The fewest pairs of runs that hold the primitives in order, on their sides: 0, 1 or any."""
    reached: dict[int, int] = {}
    pairs: list[_Sides] = [([], [])]
    for primitive in primitives:
        qubits, wanted = [*bits(support(primitive))], side(primitive)
        level = max((reached.get(qubit, 0) for qubit in qubits), default=0)
        if wanted is not None and level % 2 != wanted:
            level += 1
        reached.update(dict.fromkeys(qubits, level))
        if level // 2 == len(pairs):
            pairs.append(([], []))
        pairs[level // 2][level % 2].append(primitive)
    return pairs


def advance(passes: Sequence[Pass], values: np.ndarray, states: States) -> np.ndarray:
    for one in passes:
        states = Vectors(one.forward(values, states, False)[0])
    return states.array


def rewind(
    passes: Sequence[Pass], values: np.ndarray, states: States, upstream: np.ndarray, row_bytes: int
) -> tuple[np.ndarray, Any]:
    """The gradients for `values` and `states`. A row's state takes `row_bytes`."""
    size = len(values) * row_bytes
    if len(passes) > 2 and len(passes) * size > STORED_BYTES:
        early, late = passes[: len(passes) // 2], passes[len(passes) // 2 :]
        require_memory((4 + len(passes).bit_length()) * size, "A noisy circuit's gradient")
        middle = Vectors(advance(early, values, states))
        later, upstream = rewind(late, values, middle, upstream, row_bytes)
        del middle
        totals, upstream = rewind(early, values, states, upstream, row_bytes)
        return totals + later, upstream
    trail = []
    for one in passes[:-1]:
        outputs, kept = one.forward(values, states, True)
        trail.append((states, kept))
        states = Vectors(outputs)
    trail.append((states, None))
    totals = np.zeros(values.shape)
    for one in reversed(passes):
        states, kept = trail.pop()
        found, upstream = one.backward(values, states, kept, upstream, True)
        totals += found
    return totals, upstream
