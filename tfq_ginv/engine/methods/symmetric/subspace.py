"""Simulation in the symmetric subspace, of dimension n + 1, which S_n-invariant circuits keep."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from tfq_ginv.compilation.slots import Forms
from tfq_ginv.engine.methods.base import Cost, Lowered, Method
from tfq_ginv.engine.methods.symmetric import kernel
from tfq_ginv.engine.methods.symmetric.layers import AsymmetricError, Layer, symmetric_layers
from tfq_ginv.engine.methods.symmetric.schedule import Flow, Schedule, may_flow
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.limits import require_memory
from tfq_ginv.spin.dicke import Kind, Moments, kind_of

_CHUNK = 32  # samples that stay in the cache together
_MOST_SINGLE_STAGES = 200  # Beyond this rounding adds up, so double precision is used within.
# Costs, in updates of one amplitude.
_PHASE_COST = 40
_CALL_OVERHEAD = 1_000_000


def symmetric_method(lowered: Lowered, readouts: Readouts) -> Method | None:
    """The method for a circuit that commutes with every permutation of the qubits, or None.

    Its states, in and out, are Dicke amplitudes [batch, n + 1]. The readouts need no symmetry.
    """
    primitives = lowered.primitives if readouts.count else [*lowered.primitives, lowered.phase]
    try:
        layers = symmetric_layers(lowered.qubits, primitives, lowered.slots)
    except AsymmetricError:
        return None
    return SymmetricSubspace(lowered.qubits, layers, readouts)


class SymmetricSubspace(Method):
    """Runs invariant layers on Dicke amplitudes, in O(n^2) a layer and sample. See `Method`.

    Nothing is built until it runs, so asking for its cost is cheap.
    """

    def __init__(self, n: int, layers: list[Layer], readouts: Readouts) -> None:
        self._size, self._layers, self._readouts = n + 1, layers, readouts
        self._stages = functools.cache(lambda real: self._schedule.stages(self._precision(real)))

    def cost(self, batch: int) -> Cost:
        size, flows = self._size, sum(map(may_flow, self._layers))
        stages = len(self._layers) * size * (size / 4 + _PHASE_COST)
        diagonalising = flows * size**2 * (10 * size + 1000)
        overhead = _CALL_OVERHEAD * (1 + flows)
        return Cost("symmetric subspace", size, overhead + batch * (stages + diagonalising))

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
        stages = self._stages(real)
        for chunk in _chunks(len(values)):
            angles, part = self._angles.of(values[chunk]), final[chunk]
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
        stages = self._stages(real)
        for chunk in _chunks(len(values)):
            angles, part, adjoints = self._angles.of(values[chunk]), final[chunk], upstream[chunk]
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
            self._angles.pull_back(values[chunk], slopes, totals[chunk])
        return totals, None if states is None else for_states

    def _precision(self, real: np.dtype) -> np.dtype:
        return np.dtype(real if len(self._schedule) <= _MOST_SINGLE_STAGES else float)

    @functools.cached_property
    def _schedule(self) -> Schedule:
        return Schedule(self._size - 1, self._layers)

    @functools.cached_property
    def _angles(self) -> "_Angles":
        return _Angles(self._schedule.slots.arrays())

    @functools.cached_property
    def _moments(self) -> Moments | None:
        return _by_kind(self._size - 1, self._readouts) if self._readouts.count else None

    @functools.cached_property
    def _segments(self) -> list[tuple[Flow | None, int, int]]:
        """Each range of stages, after the flow that precedes it."""
        flows = self._schedule.flows
        cuts = [flow.stage for flow in flows]
        return list(zip([None, *flows], [0, *cuts], [*cuts, len(self._schedule)], strict=True))


class _Angles:
    """Evaluates forms, as sparse products."""

    def __init__(self, forms: Forms) -> None:
        self._left, self._right, count = forms.left, forms.right, len(forms.scales)
        shape = len(forms.periodic), count
        self._sums = scipy.sparse.csr_array((forms.scales, np.arange(count), forms.starts), shape)
        self._shares = self._sums.T.tocsr()
        self._columns, places = np.unique(np.r_[forms.left, forms.right], return_inverse=True)
        self._to_columns = scipy.sparse.csr_array(
            (np.ones(2 * count), (places, np.arange(2 * count))), (len(self._columns), 2 * count)
        )

    def of(self, values: np.ndarray) -> np.ndarray:
        """[batch, slots]."""
        return np.ascontiguousarray((self._sums @ (values.T[self._left] * values.T[self._right])).T)

    def pull_back(self, values: np.ndarray, slopes: np.ndarray, totals: np.ndarray) -> None:
        """Writes the gradient for `values` into `totals`, from that for the slots."""
        shares = self._shares @ slopes.T
        products = [shares * values.T[other] for other in (self._right, self._left)]
        totals[:, self._columns] = (self._to_columns @ np.concatenate(products)).T


def _by_kind(n: int, readouts: Readouts) -> Moments:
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
