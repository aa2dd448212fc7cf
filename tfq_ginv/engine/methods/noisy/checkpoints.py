"""Runs methods one after another, and differentiates through them from stored states.

The adjoint method undoes gates to get earlier states back. A channel cannot be undone, so a noisy
circuit is cut into stages, and each stage starts its backward pass from its own final state.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from tfq_ginv.engine.cpu.threads import THREADS
from tfq_ginv.engine.methods.base import NOTHING_KEPT
from tfq_ginv.limits import require_memory

STORED_BYTES = 1 << 30  # Past this, states are computed again from a few checkpoints.

_CHUNK_BYTES = THREADS << 22


def chunks(rows: int, row_bytes: int) -> Iterator[slice]:
    """Runs of rows whose states take little memory together."""
    step = max(1, _CHUNK_BYTES // row_bytes)
    return (slice(first, min(first + step, rows)) for first in range(0, rows, step))


def advance(stages: Sequence[Any], values: np.ndarray, states: Any, real: np.dtype) -> np.ndarray:
    for stage in stages:
        states = stage.forward(values, states, real, False)[0]
    return states


def rewind(
    stages: Sequence[Any],
    values: np.ndarray,
    states: np.ndarray | None,
    real: np.dtype,
    upstream: Any,
    state_bytes: int,
) -> tuple[np.ndarray, Any]:
    """The gradients for `values` and `states`. A row's state takes `state_bytes`."""
    size = len(values) * state_bytes
    if len(stages) > 2 and len(stages) * size > STORED_BYTES:
        early, late = stages[: len(stages) // 2], stages[len(stages) // 2 :]
        require_memory((4 + len(stages).bit_length()) * size, "A noisy circuit's gradient")
        middle = advance(early, values, states, real)
        later, upstream = rewind(late, values, middle, real, upstream, state_bytes)
        del middle
        totals, upstream = rewind(early, values, states, real, upstream, state_bytes)
        return totals + later, upstream
    trail = []
    for stage in stages[:-1]:
        outputs, kept = stage.forward(values, states, real, True)
        trail.append((states, kept))
        states = outputs
    trail.append((states, NOTHING_KEPT))
    totals = np.zeros(values.shape)
    for stage in reversed(stages):
        states, kept = trail.pop()
        found, upstream = stage.backward(values, states, real, kept, upstream)
        totals += found
    return totals, upstream


class Probabilities:
    """The readout of each value of some qubits, the first of `targets` most significant.

    It serves density matrices as `Readouts` does, and state vectors as a last stage.
    """

    def __init__(self, targets: Sequence[int], qubits: int) -> None:
        self.count, self._targets, self._size = 1 << len(targets), targets, 1 << qubits

    @functools.cached_property
    def _outcomes(self) -> np.ndarray:
        index, outcomes = np.arange(self._size), np.zeros(self._size, int)
        for target in self._targets:
            outcomes = 2 * outcomes + (index & target > 0)
        return outcomes

    def _summing(self, stride: int) -> scipy.sparse.csr_array:
        places = self._outcomes, np.arange(self._size) * stride
        shape = self.count, places[1][-1] + 1
        return scipy.sparse.csr_array((np.ones(self._size), places), shape)

    @functools.cached_property
    def traces(self) -> scipy.sparse.csr_array:
        return self._summing(self._size + 1)

    @functools.cached_property
    def _marginals(self) -> scipy.sparse.csr_array:
        return self._summing(1)

    def forward(self, values: np.ndarray, states: np.ndarray, *_: Any) -> tuple[np.ndarray, ...]:
        return (self._marginals @ (states.real**2 + states.imag**2).T).T, NOTHING_KEPT

    def backward(
        self, values: np.ndarray, states: np.ndarray, real: np.dtype, _: Any, upstream: np.ndarray
    ) -> tuple[float, np.ndarray]:
        return 0.0, states * (2 * upstream).astype(real)[:, self._outcomes]
