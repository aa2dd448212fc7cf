"""A circuit compiled for batches: the engine's interface."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import cirq
import numpy as np
import numpy.typing as npt
import sympy

from tfq_ginv.engine.execution import Execution, lane_bits
from tfq_ginv.engine.expressions import Expressions
from tfq_ginv.engine.fusion import optimise
from tfq_ginv.engine.limits import MOST_QUBITS, require_memory
from tfq_ginv.engine.lowering import Lowering
from tfq_ginv.engine.primitives import Matrix, Primitive, Repeat, mirrored
from tfq_ginv.engine.readouts import Readouts, pauli_sums
from tfq_ginv.engine.scheduling import Scheduler
from tfq_ginv.engine.states import qubit_count, squared_norms

Array = Any  # What np.asarray takes, or None.

_NOTHING_KEPT = np.empty(0)
_LONG_CIRCUIT = 200  # passes


@dataclasses.dataclass(frozen=True)
class Gradients:
    """The gradients of sum(upstream * outputs). Asking for one that does not exist is an error.

    Attributes:
        states: dL/dRe + i dL/dIm for the input states, or None if there were none.
    """

    _program: "Program"
    _weights: np.ndarray
    _features: np.ndarray
    states: np.ndarray | None

    @property
    def weights(self) -> np.ndarray:
        """Shaped like the weights that were given."""
        return self._finite(self._weights, self._program.weights)

    @property
    def features(self) -> np.ndarray:
        """[batch, features]."""
        return self._finite(self._features, self._program.features)

    def _finite(self, gradient: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        bad = [names[k] for k in np.flatnonzero(~np.isfinite(np.atleast_2d(gradient)).all(0))]
        if bad and (reason := self._program.hazard(bad)):
            raise ValueError(reason)
        return gradient

    def unchecked(self) -> tuple[np.ndarray, np.ndarray]:
        """`weights` and `features`, with NaN or infinity where there is no derivative."""
        return self._weights, self._features


class Program:
    """A unitary circuit, with optional readouts, compiled once and run on batches.

    A pass takes O(gates * 2^n) time, or O(gates * 4^n) on density matrices. A gradient takes
    about three passes, and at most three states for each sample in flight, whatever the depth.
    One program may run in several threads at once.

    Args:
        circuit: Any unitary circuit. Its angles may be sympy expressions.
        readout: A Pauli sum or a list of them. Without it, the output is the state.
        qubits: The register, first qubit most significant. By default the qubits of `circuit`
            and `readout`, sorted.
        weights: The symbols, or their names, whose values are shared by a batch.
        features: The symbols, or their names, whose values differ from sample to sample.

    >>> q, x = cirq.LineQubit(0), sympy.Symbol("x")
    >>> program = Program(cirq.Circuit(cirq.ry(x).on(q)), cirq.Z(q), features=[x])
    >>> program.run(features=[[0.0], [np.pi]]).round(6).tolist()
    [[1.0], [-1.0]]
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        readout: Any = None,
        *,
        qubits: Sequence[cirq.Qid] | None = None,
        weights: Iterable[sympy.Symbol | str] = (),
        features: Iterable[sympy.Symbol | str] = (),
    ) -> None:
        if not isinstance(circuit, cirq.AbstractCircuit):
            raise TypeError(f"`circuit` must be a cirq.Circuit, not {type(circuit).__name__}.")
        sums = [] if readout is None else pauli_sums(readout)
        self.qubits = _register(circuit.all_qubits().union(*(s.qubits for s in sums)), qubits)
        self.weights, self.features = symbol_names(weights), symbol_names(features)
        names = self.weights + self.features
        if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
            raise ValueError(f"The symbols {repeated} are listed twice as weights or features.")
        self._expressions = Expressions(names)
        lowering = Lowering(self.qubits, self._expressions)
        primitives, self._phase = lowering.without_phases(lowering.lower(circuit.all_operations()))
        self._primitives = optimise(primitives)
        self._widest = max((len(p.targets) for p in primitives if isinstance(p, Matrix)), default=0)
        self._slots, self._angles = lowering.slots, lowering.slots.arrays()
        self._outputs = len(sums)
        # Rounding moves the norm the same way at every step of a long circuit, but hardly turns
        # the state. So the norm is read out too, and put right.
        self._drifts = _length(self._primitives) > _LONG_CIRCUIT
        norm = [cirq.PauliSum() + 1] if sums and self._drifts else []
        self._readouts = Readouts(sums + norm, lowering.masks)
        self._executions: dict[tuple[Any, ...], Execution] = {}
        self.hazard = self._expressions.hazard

    def run(
        self,
        weights: Array = None,
        features: Array = None,
        states: Array = None,
        dtype: npt.DTypeLike = np.complex128,
    ) -> np.ndarray:
        """The expectations [batch, readouts], or the final states.

        Args:
            weights: [weights], or [batch, weights] for different ones in each sample.
            features: [batch, features].
            states: [batch, 2^n] or [batch, 2^n, 2^n]. By default |0...0>.
            dtype: The precision, `np.complex64` or `np.complex128`.
        """
        return self.forward(weights, features, states, dtype, keep=False)[0]

    def forward(
        self,
        weights: Array = None,
        features: Array = None,
        states: Array = None,
        dtype: npt.DTypeLike = np.complex128,
        keep: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `run` gives, and a flat array that makes `gradient` on the same inputs faster."""
        values, start, mixed, execution = self._bind(weights, features, states, dtype)
        outputs, kept = execution.forward(values, start, keep)
        if self._drifts:
            before = 1.0 if start is None else squared_norms(start)[:, None]
            measured = self._outputs and not mixed
            after = outputs[:, -1:] if measured else squared_norms(outputs)[:, None]
            ratio = np.divide(before, after, out=np.ones(after.shape), where=after > 0)
            outputs *= (ratio if measured else np.sqrt(ratio)).astype(outputs.real.dtype)
        if mixed and self._outputs:
            outputs = (self._readouts.traces @ outputs.T).real.T.astype(outputs.real.dtype)
        elif mixed:
            outputs = outputs.reshape(np.shape(states))
        return outputs[:, : self._outputs or None], kept

    def gradient(
        self,
        upstream: npt.ArrayLike,
        weights: Array = None,
        features: Array = None,
        states: Array = None,
        dtype: npt.DTypeLike = np.complex128,
        kept: np.ndarray = _NOTHING_KEPT,
    ) -> Gradients:
        """The gradients of a loss L, by the adjoint method.

        `upstream` is shaped like the outputs: dL/d(expectations), or dL/dRe + i dL/dIm for states.
        The other arguments are those of `forward`, and what it kept.
        """
        values, start, mixed, execution = self._bind(weights, features, states, dtype)
        upstream, size = np.asarray(upstream), 1 << len(self.qubits)
        count = self._outputs
        shape = (len(values), count) if count else (len(values), *[size] * (1 + mixed))
        if upstream.shape != shape:
            raise ValueError(f"`upstream` must have the shape {shape}, not {upstream.shape}.")
        if count and np.iscomplexobj(upstream):
            raise TypeError("`upstream` must be real, as expectations are.")
        if count < self._readouts.count:
            upstream = np.pad(upstream, [(0, 0), (0, 1)])
        if mixed:
            upstream = upstream @ self._readouts.traces.conj() if count else upstream
            upstream = upstream.reshape(len(values), size**2)
        totals, for_states = execution.backward(values, start, kept, upstream)
        self._expressions.pull_back(values, totals)
        split = 1 + len(self.weights)
        return Gradients(
            self,
            totals[:, 1:split] if np.ndim(weights) == 2 else totals[:, 1:split].sum(0),
            totals[:, split : split + len(self.features)],
            None if for_states is None else for_states.reshape(np.shape(states)),
        )

    def _bind(
        self, weights: Array, features: Array, states: Array, dtype: Any
    ) -> tuple[np.ndarray, np.ndarray | None, bool, Execution]:
        """Checks the inputs; gives each sample's values and flat state, and what runs them."""
        weights = _numbers(weights, "weights", self.weights)
        features = _numbers(features, "features", self.features)
        start, mixed = None, False
        batches = {len(part) for part in (weights, features) if part.ndim == 2}
        if states is not None:
            start = np.asarray(states)
            if (count := qubit_count(start.shape)) != len(self.qubits):
                raise ValueError(
                    f"The states are of {count} qubits, but the circuit and its readouts are on "
                    f"{len(self.qubits)}. Pass `qubits=` to name idle ones."
                )
            mixed = start.ndim == 3
            start = start.reshape(len(start), start.shape[1] ** (1 + mixed))
            batches.add(len(start))
        if len(batches) > 1:
            raise ValueError(f"The inputs have different batch sizes: {sorted(batches)}.")
        values = np.empty((batches.pop() if batches else 1, self._expressions.width))
        split = 1 + len(self.weights)
        values[:, 0], values[:, 1:split] = 1, weights
        values[:, split : split + len(self.features)] = features
        self._expressions.fill(values)
        real, qubits = _real_type(dtype), len(self.qubits) << mixed
        key = lane_bits(qubits, self._widest, len(values), real), real, start is None, mixed
        if key not in self._executions:
            require_memory(2 * real.itemsize << qubits, f"A state of {qubits} qubits")
            self._executions[key] = self._schedule(*key)
        return values, start, mixed, self._executions[key]

    def _schedule(self, lane_bits: int, real: np.dtype, from_zero: bool, mixed: bool) -> Execution:
        primitives: list[Primitive] = self._primitives
        qubits, readouts = len(self.qubits), 0 if mixed else self._readouts.count
        if mixed:
            sides = (qubits, False), (0, True)
            primitives = [mirrored(one, *side) for side in sides for one in primitives]
        elif not readouts and self._slots.forms[self._phase.slot]:
            primitives = [self._phase, *primitives]
        scheduler = Scheduler(qubits << mixed, lane_bits, from_zero, self._slots.varies)
        plan = scheduler.plan(primitives, self._readouts.words if readouts else (), real)
        return Execution(plan, self._angles, self._readouts.forms, readouts, scheduler.work)


def _length(primitives: Iterable[Primitive]) -> int:
    return sum(len(one.body) * one.steps if isinstance(one, Repeat) else 1 for one in primitives)


def symbol_names(symbols: Any) -> tuple[str, ...]:
    """The names of one symbol or of a sequence of them."""
    if isinstance(symbols, set | frozenset):
        raise TypeError("Symbols name the columns of an array in order, so they cannot be a set.")
    return tuple(map(str, [symbols] if isinstance(symbols, sympy.Symbol | str) else symbols))


@functools.cache
def _real_type(dtype: Any) -> np.dtype:
    if np.dtype(dtype) not in (np.complex64, np.complex128):
        raise ValueError(f"`dtype` must be complex64 or complex128, not {np.dtype(dtype)}.")
    return np.finfo(np.dtype(dtype)).dtype


def _register(used: frozenset[cirq.Qid], given: Sequence[cirq.Qid] | None) -> tuple[cirq.Qid, ...]:
    qubits = tuple(sorted(used) if given is None else given)
    if missing := sorted(used.difference(qubits)):
        raise ValueError(f"The circuit or a readout uses {missing}, which `qubits` does not hold.")
    if not qubits or len(set(qubits)) < len(qubits):
        raise ValueError(f"A register needs one or more distinct qubits, but got {list(qubits)}.")
    if qudits := [qubit for qubit in qubits if qubit.dimension != 2]:
        raise ValueError(f"Only qubits can be simulated, and {qudits[0]} is not one.")
    if len(qubits) > MOST_QUBITS:
        raise MemoryError(
            f"A state of {len(qubits)} qubits is too large for memory: the limit is {MOST_QUBITS}."
        )
    return qubits


def _numbers(given: Array, what: str, names: tuple[str, ...]) -> np.ndarray:
    array = np.asarray(() if given is None else given)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"The {what} must be real numbers, but are {array.dtype}.")
    if array.ndim not in (1, 2) or array.shape[-1] != len(names):
        listed = ", ".join(names[:6]) + (", ..." if len(names) > 6 else "")
        raise ValueError(
            f"The {what} must have {len(names)} columns ({listed}), but have the shape "
            f"{list(array.shape)}."
        )
    if not np.isfinite(array).all():
        name = names[np.argwhere(~np.isfinite(array))[0, -1]]
        raise ValueError(f"The {what} hold NaN or infinity, for the symbol {name}.")
    return array
