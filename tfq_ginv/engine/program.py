"""A circuit compiled for batches: the engine's interface."""

import collections
import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import cirq
import numpy as np
import numpy.typing as npt
import sympy

from tfq_ginv import states as kinds
from tfq_ginv.checks import optional_positive_integer
from tfq_ginv.compilation.channels import noisy_operations
from tfq_ginv.compilation.expressions import Expressions
from tfq_ginv.compilation.lowered import lower
from tfq_ginv.engine import methods
from tfq_ginv.engine.jets.kicks import Kicks
from tfq_ginv.engine.jets.method import Jets
from tfq_ginv.engine.jets.parts import NoDerivativeError, along
from tfq_ginv.engine.methods.base import Cost, Method, Problem
from tfq_ginv.engine.methods.cones import WIDEST_CONE, unrolled
from tfq_ginv.engine.methods.noisy.trajectories import Trajectories
from tfq_ginv.engine.reach import ConeFinder, letters
from tfq_ginv.engine.readouts import Probabilities, Readouts, pauli_sums
from tfq_ginv.limits import TooLargeError, chunks
from tfq_ginv.states import Dense, Densities, Dicke, States, Vectors, Zero
from tfq_ginv.states.base import PullBack, unchanged
from tfq_ginv.values import Rebuilt

Numbers: TypeAlias = npt.ArrayLike | None
Start: TypeAlias = npt.ArrayLike | States | None
Directions: TypeAlias = Sequence[tuple[npt.ArrayLike, npt.ArrayLike]]
Symbols: TypeAlias = Iterable[sympy.Symbol | str]

_KICKS = 4  # So many cost as much as one pass with a tangent qubit.
_SLOPES_AT_ONCE = 1 << 20  # amplitudes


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


class Program(Rebuilt):
    """A circuit, with optional readouts, compiled once and run on batches.

    A pass takes O(gates * 2^n) time, or O(gates * 4^n) on density matrices, unless a method that
    uses the circuit's structure is cheaper. A gradient takes about three passes, and at most three
    states for each sample in flight, whatever the depth. One program may run in several threads.

    With channels, a gradient stores a density matrix for each layer of gates with symbols, or
    O(log layers) of them past 1 GiB. Trajectories take O(trajectories * gates * 2^n) time, and
    their values and gradients are unbiased.

    Args:
        circuit: Gates and channels. Its angles may be sympy expressions.
        readout: A Pauli sum or a list of them, taken without noise of their own. Without it, the
            output is the state: a density matrix if there are channels.
        qubits: The register, first qubit most significant. By default the qubits of `circuit`
            and `readout`, sorted.
        weights: The symbols, or their names, whose values are shared by a batch.
        features: The symbols, or their names, whose values differ from sample to sample.
        noise: A `cirq.NoiseModel`, or a one-qubit channel to follow every moment on every qubit.
        measured: In place of a readout, qubits to measure, with the model's readout errors. The
            outputs are the probabilities [batch, 2^len(measured)], first qubit most significant.
        trajectories: How many to average for each sample under noise. By default, registers and
            light cones of up to 12 qubits are exact, and larger ones take 1000. Density matrices,
            in or out, are exact.
        seed: Fixes the sequence of draws. Every call makes new ones.

    >>> q, x = cirq.LineQubit(0), sympy.Symbol("x")
    >>> program = Program(cirq.Circuit(cirq.ry(x).on(q)), cirq.Z(q), features=[x])
    >>> program.run(features=[[0.0], [np.pi]]).round(6).tolist()
    [[1.0], [-1.0]]
    """

    _always_mixes = False

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        readout: object = None,
        *,
        qubits: Sequence[cirq.Qid] | None = None,
        weights: Symbols = (),
        features: Symbols = (),
        noise: cirq.NOISE_MODEL_LIKE = None,
        measured: Sequence[cirq.Qid] = (),
        trajectories: int | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        if not isinstance(circuit, cirq.AbstractCircuit):
            raise TypeError(f"`circuit` must be a cirq.Circuit, not {type(circuit).__name__}.")
        if measured and readout is not None:
            raise ValueError("Give either `readout` or `measured`, but not both.")
        sums = [] if readout is None else pauli_sums(readout)
        used = circuit.all_qubits().union(measured, *(total.qubits for total in sums))
        self.qubits = _register(used, qubits)
        self.weights, self.features = symbol_names(weights), symbol_names(features)
        names = self.weights + self.features
        if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
            raise ValueError(f"The symbols {repeated} are listed twice as weights or features.")
        self._expressions = Expressions(names)
        self.hazard = self._expressions.hazard
        operations: Iterable[cirq.Operation] = circuit.all_operations()
        if noise is not None:
            operations = noisy_operations(circuit, noise, self.qubits, measured)
        lowered = lower(operations, self.qubits, self._expressions)
        per_sample = self._expressions.columns_of(self.features)
        lowered = dataclasses.replace(lowered, per_sample=per_sample)
        masks = self._masks
        bits = Probabilities([masks[qubit] for qubit in measured], lowered.n)
        self.is_noisy = lowered.has_channels or self._always_mixes
        self._problem = Problem(
            circuit=lowered,
            readouts=bits if measured else Readouts.of(sums, masks),
            kind=Zero,
            is_noisy=self.is_noisy,
            trajectories=optional_positive_integer(trajectories, "`trajectories`"),
            rng=None if seed is None else np.random.default_rng(seed),
            choose=methods.choose,
        )
        self._candidates: dict[type[States], methods.Candidates] = {}
        self._jets = functools.cache(Jets)
        self._kicks: dict[type[States], Kicks] = {}

    def run(
        self,
        weights: Numbers = None,
        features: Numbers = None,
        states: Start = None,
        dtype: npt.DTypeLike = np.complex128,
    ) -> np.ndarray:
        """The expectations [batch, readouts], or the final states.

        Args:
            weights: [weights], or [batch, weights] for different ones in each sample.
            features: [batch, features].
            states: [batch, 2^n], [batch, 2^n, 2^n], `Dicke` or `SpinBlocks`. By default |0...0>.
            dtype: The precision, `np.complex64` or `np.complex128`.
        """
        return self.forward(weights, features, states, dtype, keep=False)[0]

    def forward(
        self,
        weights: Numbers = None,
        features: Numbers = None,
        states: Start = None,
        dtype: npt.DTypeLike = np.complex128,
        keep: bool = True,
    ) -> tuple[np.ndarray, Any]:
        """What `run` gives, and something that makes `gradient` on the same inputs faster."""
        values, start = self._bind(weights, features, states, dtype)
        with self._explaining(start):
            method, start, _ = self._route(start)
            return method.forward(values, start, keep)

    def gradient(
        self,
        upstream: npt.ArrayLike,
        weights: Numbers = None,
        features: Numbers = None,
        states: Start = None,
        dtype: npt.DTypeLike = np.complex128,
        kept: Any = None,
        for_states: bool = True,
        for_features: bool = True,
    ) -> Gradients:
        """The gradients of a loss L, by the adjoint method.

        `upstream` is shaped like the outputs: dL/d(expectations), or dL/dRe + i dL/dIm for states.
        The other arguments are those of `forward`, what it kept, and whether the gradients for the
        input states and for the features are wanted. If the latter is not, it means nothing.
        """
        values, start = self._bind(weights, features, states, dtype)
        upstream = np.asarray(upstream)
        if upstream.shape != (shape := (len(values), *self._output_shape(start))):
            raise ValueError(f"`upstream` must have the shape {shape}, not {upstream.shape}.")
        if self._problem.readouts.count and np.iscomplexobj(upstream):
            raise TypeError("`upstream` must be real, as expectations are.")
        with self._explaining(start):
            method, start, pull_back = self._route(start)
            arguments = values, start, kept, upstream, for_states
            if np.ndim(weights) == 2:  # type: ignore[arg-type]
                totals, slopes = method.backward(*arguments)
            else:
                totals, slopes = method.pooled_backward(*arguments, for_features)
        for_weights, per_sample = self._for_symbols(values, totals)
        for_weights = for_weights if np.ndim(weights) == 2 else for_weights.sum(axis=0)  # type: ignore[arg-type]
        return Gradients(
            self, for_weights, per_sample, None if slopes is None else pull_back(slopes)
        )

    def linearised(
        self, weights: Numbers, features: Numbers, dtype: npt.DTypeLike = np.complex128
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The expectations from |0...0>, with each sample's gradient of their sum.

        The gradients are [batch, weights] and [batch, features], and not finite where there is no
        derivative. With one readout this is all that training needs, in one visit to each state.
        """
        values, start = self._bind(weights, features, None, dtype)
        upstream = np.empty((len(values), self._problem.readouts.count))
        upstream.fill(1.0)
        with self._explaining(start):
            method = self._candidates_for(Zero).cheapest(len(start), slopes=True)
            assert method is not None
            outputs, totals = method.both_ways(values, start, upstream)
        return outputs, *self._for_symbols(values, totals)

    def jets(
        self,
        weights: Numbers,
        features: Numbers,
        directions: Directions,
        states: Sequence[States] | None = None,
        dtype: npt.DTypeLike = np.complex128,
    ) -> tuple[np.ndarray, Callable[[np.ndarray, bool], Gradients]]:
        """The outputs with their mixed derivatives along k directions, [2^k, batch, ...].

        Part S is the derivative along the directions whose bits S has: see `engine/jets`. It takes
        about 2^k passes and states.

        Args:
            directions: For each, how fast the weights and the features change.
            states: The 2^k parts of the input states. The first is the states themselves.

        Returns:
            The parts, and a function like `gradient` of their upstream gradient and `for_states`.
            Its `states` have all the parts.

        >>> q, x = cirq.LineQubit(0), sympy.Symbol("x")
        >>> program = Program(cirq.Circuit(cirq.ry(3 * x).on(q)), cirq.Z(q), features=[x])
        >>> program.jets(None, [[0.0]], [(0, 1), (0, 1)])[0][-1].round(6)  # cos(3 x)''
        array([[-9.]])
        """
        values, given = self._bind(weights, features, states[0] if states else None, dtype)
        jet, live = self._bind_jet(values, directions)
        with self._explaining(given):
            method, start, way_back = self._route(given)
            later = [part.to(type(start))[0].array for part in (states or ())[1:]]
            parts = [start.array, *(later or [start.array] * (len(jet) - 1))]
            outputs, pull_back = self._jets(method).forward(
                jet, live, start, np.array(parts, start.array.dtype)
            )

        def gradient(upstream: np.ndarray, for_states: bool) -> Gradients:
            totals, slopes = pull_back(upstream, for_states)
            slopes = None if slopes is None else np.array([*map(way_back, slopes)])
            return self._jet_gradients(weights, jet, totals, slopes)

        return outputs, gradient

    def last_part(
        self,
        upstream: np.ndarray,
        weights: Numbers,
        features: Numbers,
        directions: Directions,
        dtype: npt.DTypeLike = np.complex128,
    ) -> tuple[np.ndarray, Gradients]:
        """The last part of `jets` for readouts from |0...0>, with its gradient, in one visit."""
        values, start = self._bind(weights, features, None, dtype)
        jet, live = self._bind_jet(values, directions)
        with self._explaining(start):
            outputs, totals = self._jets(self._route(start)[0]).both_ways(
                jet, live, start, upstream
            )
        return outputs, self._jet_gradients(weights, jet, totals, None)

    def state_slopes(
        self, weights: np.ndarray, features: np.ndarray, states: States
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The final states, and their derivatives in the weights up to a change of global phase.

        Those are the product of the other two results: the derivatives in some angles, [batch,
        angles, ...], and each angle's slopes, [batch, angles, weights].
        """
        values, start = self._bind(weights, features, states, complex)
        batch, count, kind = len(values), len(weights), type(start)
        if kind in (Zero, Vectors) and not self.is_noisy and kind not in self._kicks:
            problem = dataclasses.replace(self._problem, kind=kind)
            self._kicks[kind] = Kicks(problem, self._expressions.columns_of(self.weights))
        if (kicks := self._kicks.get(kind)) and kicks.count and kicks.count <= _KICKS * count:
            final, rows = kicks.states(values, start), values.repeat(kicks.count, axis=0)
            chain = Gradients(self, *self._for_symbols(rows, kicks.slopes(rows)), None).weights
            return final[:, 0], final[:, 1:], chain.reshape(batch, kicks.count, count)
        given = [start, start.like(np.zeros_like(start.array))]
        slopes = np.empty((batch, count, *self._output_shape(start)), complex)
        for some in chunks(count, slopes[:, 0].size, budget=_SLOPES_AT_ONCE):
            units = np.eye(count)[some]
            rows, moves = np.arange(batch).repeat(len(units)), [(np.tile(units, (batch, 1)), 0)]
            final, found = self.jets(weights, features[rows], moves, [one[rows] for one in given])[
                0
            ]
            slopes[:, some] = found.reshape(slopes[:, some].shape)
        return final[:: len(units)], slopes, np.eye(count)[None]

    def sample(
        self,
        weights: Numbers = None,
        features: Numbers = None,
        states: Start = None,
        dtype: npt.DTypeLike = np.complex128,
    ) -> np.ndarray:
        """The final state of one trajectory for each sample, [batch, 2^n], from state vectors."""
        values, start = self._bind(weights, features, states, dtype)
        if not isinstance(start, Zero | Vectors):
            raise ValueError(f"A trajectory starts from a state vector, not {start.description}.")
        return self._one_trajectory.forward(values, start, keep=False)[0]

    def cost(self, batch: int = 1, states: Start = None) -> Cost:
        """Which method runs a batch from |0...0>, or from `states`, and what that takes."""
        kind = Zero if states is None else type(_typed(states))
        return self._method(kind, batch).cost(batch)

    @functools.cached_property
    def has_slopes(self) -> bool:
        """Whether `linearised` costs no more than `forward` and `gradient`."""
        return self._candidates_for(Zero).have_slopes

    def sees_only_average(self, kind: type[States]) -> bool:
        """Whether spin blocks can give the readouts, for a start of this kind."""
        found = self._candidates_for(kind).of_kind(methods.TotalSpin)
        return bool(self._problem.readouts.count) and any(one.applies() for one in found)

    def keeps(self, kind: type[States]) -> bool:
        """Whether some method runs the circuit on states of this kind as they are."""
        return self._candidates_for(kind).cheapest(1) is not None

    @property
    def is_symmetric(self) -> bool:
        """Whether the circuit treats all qubits alike, and so can run on `Dicke` states."""
        return self.keeps(Dicke)

    def output_kind(self, kind: type[States]) -> type[States]:
        """What the final states are, for a start of this kind."""
        if self.is_noisy and not kind.is_mixed:
            return Densities
        return Vectors if kind is Zero else kind

    def light_cone(self, qubits: Sequence[cirq.Qid]) -> "Program | None":
        """A program on fewer qubits that leaves `qubits` in the same state, if there is one.

        It starts from |0...0>, and has no readouts.
        """
        circuit, masks = self._problem.circuit, self._masks
        mask = sum(masks[qubit] for qubit in qubits)
        primitives, widest = unrolled(circuit), min(circuit.n - 1, WIDEST_CONE)
        cone = ConeFinder(primitives).cone(letters(mask, mask), widest)
        if cone.qubits.bit_count() > widest:
            return None
        gates = (primitives[gate] for gate in sorted(cone.gates))
        part = copy.copy(self)
        cut = circuit.only(gates, cone.qubits)
        part.qubits = tuple(qubit for qubit in self.qubits if masks[qubit] & cone.qubits)
        part.is_noisy, part._candidates = cut.has_channels, {}
        part._problem = dataclasses.replace(
            self._problem, circuit=cut, readouts=Readouts({}, 0, cut.n), is_noisy=part.is_noisy
        )
        return part

    @property
    def _masks(self) -> dict[cirq.Qid, int]:
        return {qubit: 1 << bit for bit, qubit in enumerate(reversed(self.qubits))}

    @functools.cached_property
    def _one_trajectory(self) -> Method:
        nothing = Readouts({}, 0, len(self.qubits))
        return Trajectories(dataclasses.replace(self._problem, readouts=nothing, trajectories=1))

    def _output_shape(self, start: States) -> tuple[int, ...]:
        if count := self._problem.readouts.count:
            return (count,)
        kind = self.output_kind(type(start))
        return kind.shape(start.n) if issubclass(kind, Dense) else start.array.shape[1:]

    def _candidates_for(self, kind: type[States]) -> methods.Candidates:
        if kind not in self._candidates:
            problem = dataclasses.replace(self._problem, kind=kind)
            self._candidates[kind] = methods.Candidates(problem)
        return self._candidates[kind]

    def _method(self, kind: type[States], batch: int) -> Method:
        """The cheapest that applies. Compact states are widened if none takes them as they are."""
        candidates = self._candidates_for(kind)
        if method := candidates.cheapest(batch):
            return method
        if self._problem.readouts.count or self.output_kind(kind) is not kind:
            return self._method(Densities if kind.is_mixed else Vectors, batch)
        raise ValueError(
            f"The circuit's output cannot be {kind.description}. Give it full states, or join it "
            f"to its readout in a Chain.{self._obstacles(kind)}"
        )

    def _obstacles(self, kind: type[States]) -> str:
        lines = self._candidates_for(kind).obstacles
        heading = "\nIn the way of each cheaper method, the nearest first:"
        return "\n- ".join([heading, *lines]) if lines else ""

    @contextlib.contextmanager
    def _explaining(self, start: States) -> Iterator[None]:
        """Adds to a refusal for size what stood in the way of the other methods."""
        try:
            yield
        except TooLargeError as error:
            raise TooLargeError(f"{error}{self._obstacles(type(start))}") from None

    def _route(self, start: States) -> tuple[Method, States, PullBack]:
        """The method, the start as that takes it, and the way back to `start`."""
        method = self._method(type(start), len(start))
        if method.problem.kind is type(start):
            return method, start, unchanged
        return method, *start.to(method.problem.kind)

    def _bind(
        self, weights: Numbers, features: Numbers, states: Start, dtype: npt.DTypeLike
    ) -> tuple[np.ndarray, States]:
        """Checks the inputs, and gives each sample's values and state."""
        weights = _numbers(weights, "weights", self.weights)
        features = _numbers(features, "features", self.features)
        batches = {len(part) for part in (weights, features) if part.ndim == 2}
        start = None if states is None else _typed(states)
        if start is not None:
            if start.n != len(self.qubits):
                raise ValueError(
                    f"The states are of {start.n} qubits, but the circuit and its readouts are on "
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
        if start is None:
            return values, Zero(len(values), len(self.qubits), _complex_type(dtype))
        return values, start.astype(_complex_type(dtype))

    def _bind_jet(
        self, values: np.ndarray, directions: Directions
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values' parts, and which of their columns can be other than zero."""
        jet = along(values, [np.zeros(values.shape)] * len(directions))
        live = np.zeros((len(jet), values.shape[1]), bool)
        live[0], split = True, 1 + len(self.weights)
        groups = slice(1, split), slice(split, split + len(self.features))
        for k, direction in enumerate(directions):
            for columns, change in zip(groups, direction, strict=True):
                jet[1 << k, :, columns], live[1 << k, columns] = change, np.any(change)
        names = self.weights + self.features
        self._expressions.fill_jet(jet, live)
        if not np.isfinite(jet).all():
            _require_finite(jet[:, :, 1 : 1 + len(names)], "directions of a derivative", names)
            moving = [name for k, name in enumerate(names, 1) if live[1:, k].any()]
            raise NoDerivativeError(self.hazard(moving))
        return jet, live

    def _jet_gradients(
        self, weights: Numbers, jet: np.ndarray, totals: np.ndarray, slopes: np.ndarray | None
    ) -> Gradients:
        self._expressions.pull_back_jet(jet, totals)
        for_weights, for_features = self._for_symbols(jet[0], totals[0])
        for_weights = for_weights if np.ndim(weights) == 2 else for_weights.sum(axis=0)  # type: ignore[arg-type]
        return Gradients(self, for_weights, for_features, slopes)

    def _for_symbols(self, values: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's gradient for the weights and for the features, from that for its values."""
        self._expressions.pull_back(values, totals)
        split = 1 + len(self.weights)
        return totals[:, 1:split], totals[:, split : split + len(self.features)]


class NoisyProgram(Program):
    """A `Program` whose final states are density matrices even if no channel turns up.

    >>> q = cirq.LineQubit(0)
    >>> program = NoisyProgram(cirq.Circuit(cirq.X(q)), cirq.Z(q), noise=cirq.amplitude_damp(0.25))
    >>> program.run().round(6).tolist()
    [[-0.5]]
    """

    _always_mixes = True


def _typed(states: npt.ArrayLike | States) -> States:
    return states if isinstance(states, States) else kinds.of(states)


def symbol_names(symbols: Symbols | sympy.Symbol) -> tuple[str, ...]:
    """The names of one symbol or of a sequence of them."""
    if isinstance(symbols, set | frozenset):
        raise TypeError("Symbols name the columns of an array in order, so they cannot be a set.")
    return tuple(map(str, [symbols] if isinstance(symbols, sympy.Symbol | str) else symbols))


def _complex_type(dtype: npt.DTypeLike) -> np.dtype:
    if np.dtype(dtype).char not in "FD":
        raise ValueError(f"`dtype` must be complex64 or complex128, not {np.dtype(dtype)}.")
    return np.dtype(dtype)


def _register(used: frozenset[cirq.Qid], given: Sequence[cirq.Qid] | None) -> tuple[cirq.Qid, ...]:
    qubits = tuple(sorted(used) if given is None else given)
    if missing := sorted(used.difference(qubits)):
        raise ValueError(f"The circuit or a readout uses {missing}, which `qubits` does not hold.")
    if not qubits or len(set(qubits)) < len(qubits):
        raise ValueError(f"A register needs one or more distinct qubits, but got {list(qubits)}.")
    if qudits := [qubit for qubit in qubits if qubit.dimension != 2]:
        raise ValueError(f"Only qubits can be simulated, and {qudits[0]} is not one.")
    return qubits


def _numbers(given: Numbers, what: str, names: tuple[str, ...]) -> np.ndarray:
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
