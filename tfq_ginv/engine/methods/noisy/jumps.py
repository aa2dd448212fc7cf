"""Quantum jumps: each state takes one Kraus operator of a channel, with the Born probability."""

from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv import paulis
from tfq_ginv.compilation.channels import NEGLIGIBLE, kraus_operators
from tfq_ginv.compilation.primitives import Channel
from tfq_ginv.jit import jit
from tfq_ginv.states import States
from tfq_ginv.states.arrays import squared_norms

Array = np.ndarray


class Jumps:
    """A pass of channels on state vectors. Their uniform draws are the values from `column` on.

    The backward pass holds the choices and their probabilities fixed. Each is then an importance
    weight that cancels the probability of the draw, so the gradient is unbiased.
    """

    def __init__(self, channels: Sequence[Channel], column: int) -> None:
        self._column, self._sites = column, []
        for channel in channels:
            kraus, targets = kraus_operators(channel), channel.targets
            effects = kraus.conj().swapaxes(1, 2) @ kraus
            spectra = np.linalg.eigvalsh(effects).clip(0)
            offsets = np.array([paulis.spread(index, targets) for index in range(kraus.shape[1])])
            # Scaled to norm 1, so that no run of unlikely jumps underflows.
            kraus /= np.sqrt(spectra[:, -1, None, None])
            self._sites.append((offsets, kraus, effects, spectra[:, 0].copy()))
        # A draw below this takes its channel's first operator, whatever the state.
        self.quiet_below = np.array([floors[0] for *_, floors in self._sites])
        firsts = (kraus[0] for _, kraus, *_ in self._sites)
        self._diagonal = all(cirq.is_diagonal(first, atol=NEGLIGIBLE) for first in firsts)

    def forward(self, values: Array, start: States, keep: bool) -> tuple[Array, Array]:
        """The states after the jumps, and a row each of the choices and the rescaling."""
        states, real = start.array, start.array.real.dtype
        draws = values[:, self._column : self._column + len(self._sites)]
        choices, before = np.zeros(draws.shape[::-1], np.int64), squared_norms(states)
        final, rows = self._without_jumps(states, (draws < self.quiet_below).all(axis=1), False)
        rest = states[rows]
        for k, (offsets, kraus, effects, floors) in enumerate(self._sites):
            choices[k, rows] = _choose(rest, offsets, effects, floors, draws[rows, k])
            _apply(rest, offsets, kraus, choices[k, rows])
        final[rows] = rest
        after = squared_norms(final)
        scale = np.sqrt(np.divide(before, after, out=np.ones(len(after)), where=after > 0))
        final.view(real)[:] *= scale.astype(real)[:, None]
        return final, np.vstack([choices, scale])

    def backward(
        self, values: Array, start: States, kept: Array | None, upstream: Array, for_states: bool
    ) -> tuple[Array, Array]:
        kept = self.forward(values, start, keep=True)[1] if kept is None else kept
        choices, real = kept[:-1].astype(np.int64), start.array.real.dtype
        slope, rows = self._without_jumps(upstream, ~choices.any(axis=0), True)
        rest = upstream[rows]
        for (offsets, kraus, *_), chosen in zip(self._sites[::-1], choices[::-1], strict=True):
            _apply(rest, offsets, kraus.conj().swapaxes(1, 2), chosen[rows])
        slope[rows] = rest
        slope.view(real)[:] *= kept[-1].astype(real)[:, None]
        return np.zeros(()), slope

    def _without_jumps(self, states: Array, quiet: Array, adjoint: bool) -> tuple[Array, Array]:
        """New states that are right in most `quiet` rows, and the rows that are still to do.

        Under weak damping most rows take every first operator, and those make one diagonal.
        """
        if not self._diagonal or quiet.sum() < 2:
            return np.empty_like(states, order="C"), np.arange(len(states))
        diagonal = np.ones((1, states.shape[1]), states.dtype)
        for offsets, kraus, *_ in self._sites:
            _apply(diagonal, offsets, kraus.conj() if adjoint else kraus, np.zeros(1, np.int64))
        return np.multiply(states, diagonal, order="C"), np.flatnonzero(~quiet)


def _apply(states: Array, offsets: Array, matrices: Array, choices: Array) -> None:
    _apply_in_place(states, offsets, np.array(matrices, states.dtype, order="C"), choices)


@jit
def _choose(states: Array, offsets: Array, effects: Array, floors: Array, draws: Array) -> Array:
    """No probability is below its floor, so most draws are settled without reading the state."""
    choices = np.searchsorted(np.cumsum(floors), draws, side="right")
    held, size = offsets[-1], len(offsets)
    for row in np.flatnonzero(choices == len(floors)):
        state, reduced = states[row], np.zeros((size, size), np.complex128)
        for a in range(size):
            for b in range(size):
                i, total = 0, 0j
                while i < len(state):
                    total += np.conj(state[i + offsets[a]]) * state[i + offsets[b]]
                    i = ((i | held) + 1) & ~held
                reduced[a, b] = total
        norm, left = np.trace(reduced).real, draws[row] - floors.sum()
        left, choices[row] = left * norm, 0
        for k in range(len(floors)):
            probability = (effects[k] * reduced).sum().real
            if left >= 0 and probability > NEGLIGIBLE * norm:
                choices[row] = k
            left -= probability - floors[k] * norm
    return choices


@jit(fastmath={"contract"})
def _apply_in_place(states: Array, offsets: Array, matrices: Array, choices: Array) -> None:
    held, size = offsets[-1], len(offsets)
    old = np.empty(size, states.dtype)
    for row in range(len(states)):
        state, matrix = states[row], matrices[choices[row]]
        if size == 2:
            m00, m01, m10, m11 = matrix[0, 0], matrix[0, 1], matrix[1, 0], matrix[1, 1]
            for start in range(0, len(state), 2 * held):
                for low in range(np.uint64(start), np.uint64(start + held)):
                    high = low + np.uint64(held)
                    a, b = state[low], state[high]
                    state[low], state[high] = m00 * a + m01 * b, m10 * a + m11 * b
            continue
        i = 0
        while i < len(state):
            for k in range(size):
                old[k] = state[i + offsets[k]]
            for j in range(size):
                total = matrix[j, 0] * old[0]
                for k in range(1, size):
                    total += matrix[j, k] * old[k]
                state[i + offsets[j]] = total
            i = ((i | held) + 1) & ~held
