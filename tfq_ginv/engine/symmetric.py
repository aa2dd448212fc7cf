"""Simulation in the symmetric subspace, of dimension n + 1, which S_n-invariant circuits keep."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from tfq_ginv.engine import symmetric_kernel as kernel
from tfq_ginv.engine.limits import require_memory
from tfq_ginv.engine.methods import Cost, Lowered, Method
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.engine.symmetric_layers import AsymmetricError, Layer, symmetric_layers
from tfq_ginv.engine.symmetric_operators import Kind, Moments, kind_of
from tfq_ginv.engine.symmetric_stages import Flow, Schedule

_CHUNK = 32  # samples that stay in the cache together
_MOST_SINGLE_STAGES = 200  # Beyond this rounding adds up, so double precision is used within.


def symmetric_method(lowered: Lowered, readouts: Readouts, from_zero: bool) -> Method | None:
    """The method for a circuit that commutes with every permutation of the qubits, or None.

    Its states, in and out, are Dicke amplitudes [batch, n + 1]. The readouts need no symmetry.
    From |0...0> there must be some, since the output would otherwise be 2^n amplitudes.
    """
    if from_zero and not readouts.count:
        return None
    primitives = lowered.primitives if readouts.count else [*lowered.primitives, lowered.phase]
    try:
        layers = symmetric_layers(lowered.qubits, primitives, lowered.slots.arrays())
    except AsymmetricError:
        return None
    return SymmetricSubspace(lowered.qubits, layers, readouts)


class SymmetricSubspace:
    """Runs invariant layers on Dicke amplitudes, in O(n^2) a layer and sample."""

    def __init__(self, n: int, layers: list[Layer], readouts: Readouts) -> None:
        self._size, self._schedule = n + 1, Schedule(n, layers)
        self._stages = functools.cache(self._schedule.stages)
        self._moments = _moments(n, readouts) if readouts.count else None
        self._forms = forms = self._schedule.slots.arrays()
        entries = np.arange(len(forms.scales))
        shape = len(self._schedule.slots), len(entries)
        self._sums = scipy.sparse.csr_array((forms.scales, entries, forms.starts), shape)
        self._shares = self._sums.T.tocsr()
        self._columns, places = np.unique(np.r_[forms.left, forms.right], return_inverse=True)
        self._to_columns = scipy.sparse.csr_array(
            (np.ones(len(places)), (places, np.arange(len(places)))),
            (len(self._columns), len(places)),
        )
        flows = self._schedule.flows
        ends = [*(flow.stage for flow in flows), len(self._schedule)]
        self._segments: list[tuple[Flow | None, int, int]] = list(
            zip([None, *flows], [0, *ends], ends, strict=False)
        )

    def cost(self, batch: int) -> Cost:
        size, flows = self._size, len(self._schedule.flows)
        stages = len(self._schedule) * size * (size / 4 + 40)
        diagonalising = flows * (size**2 * (10 * size + 1000) + 300_000 / max(batch, 1))
        readouts = 30 * self._moments.entries if self._moments else 0
        return Cost("symmetric subspace", size, batch * (stages + diagonalising + readouts) + 1e6)

    def forward(
        self, values: np.ndarray, states: np.ndarray | None, real: np.dtype, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        require_memory(16 * self._size * len(values), f"A batch of {len(values)} such states")
        final = np.zeros((len(values), self._size), np.result_type(real, np.complex64))
        if states is None:
            final[:, 0] = 1
        else:
            final[:] = states
        outputs = np.empty((len(values), self._moments.count), real) if self._moments else final
        stages = self._stages(self._precision(real))
        for chunk in _chunks(len(values)):
            angles, part = self._angles(values[chunk]), final[chunk]
            for flow, first, last in self._segments:
                part = flow.advance(angles, part) if flow else part
                part = _joined(kernel.advance(stages, first, last, angles, _split(part, stages)))
            final[chunk] = part
            if self._moments:
                outputs[chunk] = self._moments.value(part)
        return outputs, final.ravel()

    def backward(
        self,
        values: np.ndarray,
        states: np.ndarray | None,
        real: np.dtype,
        kept: np.ndarray,
        upstream: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        final = kept if kept.size else self.forward(values, states, real, True)[1]
        final = final.reshape(len(values), self._size)
        totals, for_states = np.zeros(values.shape), np.empty_like(final)
        stages = self._stages(self._precision(real))
        for chunk in _chunks(len(values)):
            angles, part, adjoints = self._angles(values[chunk]), final[chunk], upstream[chunk]
            if self._moments:
                adjoints = self._moments.gradient(part, adjoints)
            slopes = np.zeros(angles.shape)
            for flow, first, last in reversed(self._segments):
                both = _split(part, stages), _split(adjoints, stages)
                both = kernel.rewind(stages, first, last, angles, *both, slopes)
                part, adjoints = map(_joined, both)
                if flow:
                    part, adjoints = flow.rewind(angles, part, adjoints, slopes)
            for_states[chunk] = adjoints
            shares, columns = self._shares @ slopes.T, values[chunk].T
            products = [shares * columns[side] for side in (self._forms.right, self._forms.left)]
            totals[chunk, self._columns] = (self._to_columns @ np.concatenate(products)).T
        return totals, None if states is None else for_states

    def _precision(self, real: np.dtype) -> np.dtype:
        return np.dtype(real if len(self._schedule) <= _MOST_SINGLE_STAGES else float)

    def _angles(self, values: np.ndarray) -> np.ndarray:
        products = values.T[self._forms.left] * values.T[self._forms.right]
        return np.ascontiguousarray((self._sums @ products).T)


def _moments(n: int, readouts: Readouts) -> Moments:
    """A symmetric state gives all words of a kind one value, so their coefficients add up."""
    kinds: dict[Kind, int] = {}
    entries = [
        (weight, column - 1, kinds.setdefault(kind_of(*word), len(kinds)))
        for word, form in readouts.columns.items()
        for (_, column), weight in form.items()
    ]
    weights, *places = np.array(entries).reshape(-1, 3).T
    table = scipy.sparse.csr_array((weights, np.array(places, int)), (readouts.count, len(kinds)))
    return Moments(n, list(kinds), table)


def _chunks(batch: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, batch, _CHUNK))


def _split(states: np.ndarray, stages: kernel.Stages) -> np.ndarray:
    parts = np.empty((2 * len(states), states.shape[1]), stages.matrices.dtype)
    return np.concatenate([states.real, states.imag], out=parts)


def _joined(parts: np.ndarray) -> np.ndarray:
    return parts[: len(parts) // 2] + 1j * parts[len(parts) // 2 :]
