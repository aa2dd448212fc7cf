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

from tfq_ginv.compilation.expressions import Expressions
from tfq_ginv.compilation.lowering import Lowering
from tfq_ginv.engine.methods.base import NOTHING_KEPT, Cost, Lowered, Method
from tfq_ginv.engine.methods.cones import light_cones
from tfq_ginv.engine.methods.state_vector import StateVector
from tfq_ginv.engine.methods.symmetric.subspace import symmetric_method
from tfq_ginv.engine.readouts import Readouts, pauli_sums
from tfq_ginv.engine.states import Dicke, qubit_count

Array = Any  # What np.asarray takes, or None.

_PLAINLY_LARGE = 20  # qubits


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
        primitives, phase = lowering.without_phases(lowering.lower(circuit.all_operations()))
        self._lowered = Lowered(len(self.qubits), primitives, phase, lowering.slots)
        self._readouts = Readouts.of(sums, lowering.masks)
        self._choices: dict[int, Method] = {}
        self.hazard = self._expressions.hazard

    def run(
        self,
        weights: Array = None,
        features: Array = None,
        states: Array = None,
        dtype: Any = np.complex128,
    ) -> np.ndarray:
        """The expectations [batch, readouts], or the final states.

        Args:
            weights: [weights], or [batch, weights] for different ones in each sample.
            features: [batch, features].
            states: [batch, 2^n], [batch, 2^n, 2^n] or `Dicke`. By default |0...0>.
            dtype: The precision, `np.complex64` or `np.complex128`.
        """
        return self.forward(weights, features, states, dtype, keep=False)[0]

    def forward(
        self,
        weights: Array = None,
        features: Array = None,
        states: Array = None,
        dtype: Any = np.complex128,
        keep: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `run` gives, and a flat array that makes `gradient` on the same inputs faster."""
        values, start, method = self._bind(weights, features, states)
        return method.forward(values, start, _real_type(dtype), keep)

    def gradient(
        self,
        upstream: npt.ArrayLike,
        weights: Array = None,
        features: Array = None,
        states: Array = None,
        dtype: Any = np.complex128,
        kept: np.ndarray = NOTHING_KEPT,
    ) -> Gradients:
        """The gradients of a loss L, by the adjoint method.

        `upstream` is shaped like the outputs: dL/d(expectations), or dL/dRe + i dL/dIm for states.
        The other arguments are those of `forward`, and what it kept.
        """
        values, start, method = self._bind(weights, features, states)
        upstream, count = np.asarray(upstream), self._readouts.count
        if upstream.shape != (shape := (len(values), *self._output_shape(start))):
            raise ValueError(f"`upstream` must have the shape {shape}, not {upstream.shape}.")
        if count and np.iscomplexobj(upstream):
            raise TypeError("`upstream` must be real, as expectations are.")
        totals, for_states = method.backward(values, start, _real_type(dtype), kept, upstream)
        self._expressions.pull_back(values, totals)
        split = 1 + len(self.weights)
        return Gradients(
            self,
            totals[:, 1:split] if np.ndim(weights) == 2 else totals[:, 1:split].sum(0),
            totals[:, split : split + len(self.features)],
            for_states,
        )

    def linearised(
        self, weights: Array, features: Array, dtype: Any = np.complex128
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The expectations from |0...0>, with each sample's gradient of their sum.

        The gradients are [batch, weights] and [batch, features], and not finite where there is no
        derivative. With one readout this is all that training needs, in one visit to each state.
        """
        values, _, method = self._bind(weights, features, None)
        upstream, split = np.empty((len(values), self._readouts.count)), 1 + len(self.weights)
        upstream.fill(1.0)
        outputs, totals = method.both_ways(values, _real_type(dtype), upstream)
        self._expressions.pull_back(values, totals)
        return outputs, totals[:, 1:split], totals[:, split : split + len(self.features)]

    def cost(self, batch: int = 1, states: Array = None) -> Cost:
        """Which method runs a batch from |0...0>, or from `states`, and what that takes."""
        return self._method(batch, states).cost(batch)

    def _output_shape(self, start: np.ndarray | None) -> tuple[int, ...]:
        if self._readouts.count:
            return (self._readouts.count,)
        return (1 << len(self.qubits),) if start is None else start.shape[1:]

    def _method(self, batch: int, states: Array) -> Method:
        """The cheapest of the exact methods that apply."""
        if isinstance(states, Dicke):
            if self._from_dicke is None:
                raise ValueError(
                    "The circuit does not treat all qubits alike, so its output is no symmetric "
                    "state. Give it full states, or join it to its readout in a Chain."
                )
            return self._from_dicke
        if states is not None:
            return self._whole
        size = batch.bit_length()
        if size not in self._choices:
            self._choices[size] = min(self._from_zero, key=lambda one: one.cost(batch).operations)
        return self._choices[size]

    @functools.cached_property
    def _whole(self) -> Method:
        return StateVector(self._lowered, self._readouts)

    @functools.cached_property
    def _from_zero(self) -> list[Method]:
        if not self._readouts.count:
            return [self._whole]
        n, symmetric = len(self.qubits), self._from_dicke
        if symmetric and n > _PLAINLY_LARGE and len(self._lowered.primitives) >= n * (n - 1) / 2:
            return [symmetric]  # With gates on all pairs, even weighing the others takes seconds.
        shortcuts = [light_cones(self._lowered, self._readouts), symmetric]
        return [self._whole, *filter(None, shortcuts)]

    @functools.cached_property
    def _from_dicke(self) -> Method | None:
        return symmetric_method(self._lowered, self._readouts)

    @property
    def is_symmetric(self) -> bool:
        """Whether the circuit treats all qubits alike, and so can run on `Dicke` states."""
        return self._from_dicke is not None

    def _bind(
        self, weights: Array, features: Array, states: Array
    ) -> tuple[np.ndarray, np.ndarray | None, Method]:
        """Checks the inputs; gives each sample's values and state, and what runs them."""
        weights = _numbers(weights, "weights", self.weights)
        features = _numbers(features, "features", self.features)
        start = None
        batches = {len(part) for part in (weights, features) if part.ndim == 2}
        if states is not None:
            is_dicke = isinstance(states, Dicke)
            start = np.asarray(states.amplitudes if is_dicke else states)
            count = start.shape[-1] - 1 if is_dicke else qubit_count(start.shape)
            if count != len(self.qubits):
                raise ValueError(
                    f"The states are of {count} qubits, but the circuit and its readouts are on "
                    f"{len(self.qubits)}. Pass `qubits=` to name idle ones."
                )
            batches.add(len(start))
        if len(batches) > 1:
            raise ValueError(f"The inputs have different batch sizes: {sorted(batches)}.")
        values = np.zeros((batches.pop() if batches else 1, self._expressions.width))
        split = 1 + len(self.weights)
        values[:, 0], values[:, 1:split] = 1, weights
        values[:, split : split + len(self.features)] = features
        if np.count_nonzero(np.isfinite(values)) < values.size:
            _require_finite(weights, "weights", self.weights)
            _require_finite(features, "features", self.features)
        self._expressions.fill(values)
        return values, start, self._method(len(values), states)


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
    return array


def _require_finite(array: np.ndarray, what: str, names: tuple[str, ...]) -> None:
    for *_, column in np.argwhere(~np.isfinite(array)):
        raise ValueError(f"The {what} hold NaN or infinity, for the symbol {names[column]}.")
