"""The method for any unitary circuit: all 2^n amplitudes, or all 4^n of a density matrix."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from tfq_ginv.compilation.primitives import Phase, Primitive, Repeat, on_densities
from tfq_ginv.engine.cpu.execution import Executor
from tfq_ginv.engine.fusion import optimise, optimise_with_tangents
from tfq_ginv.engine.methods.base import CALL_OVERHEAD, Cost, Method
from tfq_ginv.engine.reach import without_unseen
from tfq_ginv.engine.readouts import Probabilities, Readouts
from tfq_ginv.states import Densities, States, Vectors, Zero
from tfq_ginv.states.arrays import squared_norms

_LONG_CIRCUIT = 200  # passes


class StateVector(Method):
    """Runs fused gates on the CPU's kernels, with adjoint gradients. See `Method`."""

    name, takes = "state vector", (Zero, Vectors, Densities)
    is_asked_early = True
    takes_tangent_qubits = True

    def applies(self) -> bool:
        return not self.problem.is_noisy

    def least_operations(self, batch: int) -> float:
        return CALL_OVERHEAD + (batch << self._qubits)

    def cost(self, batch: int) -> Cost:
        size = 1 << self._qubits
        passes = (_passes(self._primitives) << self._is_mixed) + self.problem.readouts.passes
        return Cost(self.name, size, CALL_OVERHEAD + batch * passes * size)

    def forward(
        self, values: np.ndarray, states: States, keep: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        readouts = self.problem.readouts
        outputs, kept = self._executor.forward(values, states, keep)
        if self._drifts:
            self._restore_norms(outputs, states)
        if self._words is not None:
            return outputs[:, : readouts.count], kept
        if self._is_mixed and readouts.count:
            return (readouts.traces @ outputs.T).real.T.astype(outputs.real.dtype), kept
        if isinstance(readouts, Probabilities):
            return readouts.of_vectors(outputs), kept
        return outputs.reshape(states.array.shape) if self._is_mixed else outputs, kept

    def backward(
        self,
        values: np.ndarray,
        states: States,
        kept: np.ndarray | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        readouts = self.problem.readouts
        if self._words is not None:
            upstream = self._with_norm(upstream)
        elif readouts.count and self._is_mixed:
            upstream = upstream @ readouts.traces.conj()
        elif isinstance(readouts, Probabilities):
            kept = self._executor.forward(values, states, keep=True)[0] if kept is None else kept
            upstream = readouts.pulled_back(kept, upstream)
        return self._executor.backward(values, states, kept, upstream, for_states)

    def both_ways(
        self, values: np.ndarray, states: States, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._words is None:
            return super().both_ways(values, states, upstream)
        outputs, totals = self._executor.both_ways(values, states, self._with_norm(upstream))
        if self._drifts:
            self._restore_norms(outputs, states)
        return outputs[:, : upstream.shape[1]], totals

    def _with_norm(self, upstream: np.ndarray) -> np.ndarray:
        return np.hstack([upstream, np.zeros((len(upstream), 1))]) if self._drifts else upstream

    def _restore_norms(self, outputs: np.ndarray, states: States) -> None:
        """Rounding moves the norm the same way at every step, but hardly turns the state."""
        before = np.ones(len(states))
        if not isinstance(states, Zero):
            before = squared_norms(states.array.reshape(len(states), 1 << self._qubits))
        after = squared_norms(outputs) if self._words is None else outputs[:, -1]
        ratios = np.divide(before, after, out=np.ones(len(after)), where=after > 0)
        factors = np.sqrt(ratios) if self._words is None else ratios
        outputs *= factors.astype(outputs.real.dtype)[:, None]

    @functools.cached_property
    def _is_mixed(self) -> bool:
        return self.problem.kind is Densities

    @functools.cached_property
    def _qubits(self) -> int:
        return self.problem.circuit.n << self._is_mixed

    @functools.cached_property
    def _primitives(self) -> list[Primitive]:
        gates, readouts = self.problem.circuit.gates, self.problem.readouts
        gates = without_unseen(gates, readouts.span) if readouts.count else gates
        if self.problem.tangent_qubits and self.problem.kind is Zero:
            return optimise_with_tangents(gates, self.problem.circuit, self.problem.tangent_qubits)
        return optimise(gates)

    @functools.cached_property
    def _drifts(self) -> bool:
        return _passes(self._primitives) > _LONG_CIRCUIT

    @functools.cached_property
    def _words(self) -> Readouts | None:
        """What the kernels read out themselves. Without it they give the final states."""
        readouts = self.problem.readouts
        if self._is_mixed or not isinstance(readouts, Readouts) or not readouts.count:
            return None
        return readouts.with_norm() if self._drifts else readouts

    @functools.cached_property
    def _executor(self) -> Executor:
        circuit = self.problem.circuit
        primitives: Sequence[Primitive] = self._primitives
        if self._is_mixed:
            pairs = [on_densities(one, circuit.n) for one in primitives]
            primitives = [pair[side] for side in (0, 1) for pair in pairs]
        elif not self.problem.readouts.count and circuit.slots.form(circuit.phase.slot):
            primitives = [circuit.phase, *primitives]
        return Executor(self._qubits, primitives, circuit.slots, self._words)


def _passes(primitives: Iterable[Primitive]) -> int:
    return sum(
        _passes(one.body) * one.steps if isinstance(one, Repeat) else 1 + 4 * isinstance(one, Phase)
        for one in primitives
    )
