"""Exact noisy simulation: a channel is a constant matrix on a state of twice the qubits."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse

from tfq_ginv.compilation.primitives import Channel, Primitive, Repeat, on_densities
from tfq_ginv.engine.cpu.execution import Executor
from tfq_ginv.engine.fusion import optimise
from tfq_ginv.engine.methods.base import CALL_OVERHEAD, Cost, Method
from tfq_ginv.engine.methods.noisy.checkpoints import CHUNK_BYTES, alternating, rewind
from tfq_ginv.engine.methods.noisy.tail import without_tail
from tfq_ginv.limits import chunks, require_memory
from tfq_ginv.states import Densities, States, Vectors, Zero
from tfq_ginv.states.base import PullBack, unchanged

EXACT_QUBITS = 12

_BARRIER = Repeat((), 1, 0)  # The scheduler moves nothing across a Repeat.


class DensityMatrices(Method):
    """Without readouts its outputs are density matrices. See `Method`."""

    name, takes = "density matrix", (Zero, Vectors, Densities)
    takes_tangent_qubits = True

    def applies(self) -> bool:
        problem, n = self.problem, self.problem.circuit.n - self.problem.tangent_qubits
        is_wanted = problem.trajectories is None and n <= EXACT_QUBITS
        is_needed = problem.kind is Densities or not problem.readouts.count
        return problem.is_noisy and (is_wanted or is_needed)

    def cost(self, batch: int) -> Cost:
        size, passes = self._side**2, 2 * len(self.problem.circuit.primitives)
        return Cost(self.name, size, 4 * CALL_OVERHEAD + batch * passes * size)

    def forward(self, values: np.ndarray, states: States, keep: bool) -> tuple[np.ndarray, None]:
        count, side, real = self.problem.readouts.count, self._side, states.array.real.dtype
        parts = self._chunks(states, keeps_matrices=not count)
        if count:
            outputs = np.empty((len(values), count), real)
        else:
            outputs = np.empty((len(values), side, side), states.array.dtype)
        for rows, start, _ in parts:
            final = self._whole.forward(values[rows], start, keep=False)[0]
            # Rounding moves the trace the same way at every step of a long circuit.
            before = start.probabilities().sum(1, float) if isinstance(start, Densities) else 1.0
            after = final[:, :: side + 1].real.sum(1, float)
            ratio = np.divide(before, after, out=np.ones(len(after)), where=abs(after) > 0.5)
            if count:
                outputs[rows] = (self._traces @ final[:, self._read].T).real.T * ratio[:, None]
            else:
                outputs[rows] = (final * ratio.astype(real)[:, None]).reshape(-1, side, side)
        return outputs, None

    def backward(
        self, values: np.ndarray, states: States, kept: None, upstream: np.ndarray, for_states: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        size, dtype = self._side**2, states.array.dtype
        for_states = for_states and not isinstance(states, Zero)
        parts = self._chunks(states, keeps_matrices=for_states and isinstance(states, Densities))
        totals = np.zeros(values.shape)
        slopes = np.empty(states.array.shape, dtype) if for_states else None
        for rows, start, pull_back in parts:
            seed = upstream[rows]
            if self.problem.readouts.count:
                seed = np.zeros((len(start), size), dtype)
                seed[:, self._read] = upstream[rows] @ self._traces.conj()
            totals[rows], slope = rewind(
                self._passes, values[rows], start, seed, dtype.itemsize * size
            )
            if slopes is not None:
                slopes[rows] = pull_back(slope)
        return totals, slopes

    def _chunks(
        self, states: States, keeps_matrices: bool
    ) -> Iterator[tuple[slice, States, PullBack]]:
        """Rows of the batch with their start, and the way back from it to `states`."""
        size = states.array.itemsize * self._side**2
        matrices = 3 + len(states) * keeps_matrices
        require_memory(matrices * size, f"A density matrix of {self.problem.circuit.n} qubits")
        parts = chunks(len(states), size, budget=CHUNK_BYTES)
        if isinstance(states, Zero):
            return ((rows, states[rows], unchanged) for rows in parts)
        return ((rows, *states[rows].to(Densities)) for rows in parts)

    @property
    def _side(self) -> int:
        return 1 << self.problem.circuit.n

    @functools.cached_property
    def _shortened(self) -> tuple[Sequence[Primitive | Channel], scipy.sparse.csr_array]:
        circuit, readouts = self.problem.circuit, self.problem.readouts
        if not readouts.count:
            return circuit.primitives, scipy.sparse.csr_array((0, 0))
        return without_tail(circuit, readouts.traces)

    @functools.cached_property
    def _read(self) -> np.ndarray:
        """The few entries that the readouts depend on."""
        return np.unique(self._shortened[1].indices)

    @functools.cached_property
    def _traces(self) -> scipy.sparse.csr_array:
        return self._shortened[1][:, self._read]

    @functools.cached_property
    def _whole(self) -> Executor:
        return self._executor(self._shortened[0], [])

    @functools.cached_property
    def _passes(self) -> list[Executor]:
        """Channels come first in a pass, so on the way back the state has served when they are met.

        Their adjoints are still applied to the cotangent, as they should be.
        """

        def side(primitive: Primitive | Channel) -> int | None:
            if isinstance(primitive, Channel):
                return 0
            return 1 if self.problem.circuit.varies(primitive) else None

        return [self._executor(*pair) for pair in alternating(self._shortened[0], side)]

    def _executor(
        self, first: Sequence[Primitive | Channel], second: Sequence[Primitive | Channel]
    ) -> Executor:
        """For two runs, of which the second starts only when the first has ended."""
        part = self.problem.circuit.only([*first, *second])
        primitives: list[Primitive] = []
        for run in filter(None, [part.primitives[: len(first)], part.primitives[len(first) :]]):
            primitives += [_BARRIER] if primitives else []
            primitives += optimise(one for step in run for one in on_densities(step, part.n))
        return Executor(2 * part.n, primitives, part.slots, None)
