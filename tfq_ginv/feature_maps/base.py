"""What every feature map offers, and the maps that are one circuit."""

import abc
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import cirq
import numpy as np
import sympy
from numpy.typing import ArrayLike

from tfq_ginv import display, engine, limits
from tfq_ginv.checks import finite_reals
from tfq_ginv.compilation.operations import parameter_names, resolve_parameters
from tfq_ginv.engine.jets.parts import NoDerivativeError
from tfq_ginv.hamiltonians import Family
from tfq_ginv.progress import task
from tfq_ginv.states import Sector
from tfq_ginv.values import Copied, Storable

SymbolValues: TypeAlias = Mapping[str, float] | Mapping[sympy.Symbol, float]

_MOST_REMEMBERED = 2**14
_MOST_DRAWN = 200  # operations


class FeatureMap(Storable, abc.ABC):
    """x -> |psi(x)>, in double precision.

    x is real [batch, num_features], or [batch] for one feature. `circuit` is None unless one
    circuit, with the symbols `features`, serves every x.

    A subclass implements `compute_states` and `compute_gradient`, and may extend `check` to refuse
    some x, and `compute_jets` for higher derivatives. To be saved, it keeps each constructor
    argument in an attribute of that name, and is passed to `serialization.register`.

    Attributes:
        sector: If it is not None, the map computes only the amplitudes of that `Sector`, and a
            layer gives them under its key.
    """

    circuit: cirq.Circuit | None = None
    sector: type[Sector] | None = None

    def __init__(self, qubits: Iterable[cirq.Qid], num_features: int) -> None:
        self.qubits, self.num_features = tuple(qubits), num_features

    @property
    def n(self) -> int:
        return len(self.qubits)

    @property
    def size(self) -> int:
        """How many amplitudes the map computes for a state."""
        return 2**self.n if self.sector is None else self.sector.size

    def states(self, x: ArrayLike, *, progress: bool = True) -> np.ndarray:
        """The states, complex [batch, 2^n]."""
        amplitudes = self.amplitudes(x, progress=progress)
        return amplitudes if self.sector is None else self.sector(amplitudes).expanded()

    def amplitudes(self, x: ArrayLike, *, progress: bool = True) -> np.ndarray:
        """The states as the map computes them, complex [batch, size]."""
        x = self.check(x)
        advice = "Use fewer qubits or a smaller batch."
        limits.require_at_most(len(x) * self.size, limits.MAPPED_AMPLITUDES, "amplitudes", advice)
        states = np.empty((len(x), self.size), complex)
        return self._in_chunks(self.compute_states, states, progress, x)

    def gradient(self, x: ArrayLike, upstream: ArrayLike, *, progress: bool = True) -> np.ndarray:
        """dL/dx, [batch, num_features], from upstream = dL/dRe(psi) + i dL/dIm(psi).

        `upstream` is shaped like `states` or like `amplitudes`.
        """
        x, upstream = self.check(x), np.asarray(upstream, complex)
        if self.sector and upstream.shape == (len(x), 2**self.n):
            upstream = upstream[:, self.sector.indices()]
        if upstream.shape != (expected := (len(x), self.size)):
            raise ValueError(f"upstream must have shape {expected}, but has {upstream.shape}.")
        return self._in_chunks(self.compute_gradient, np.empty_like(x), progress, x, upstream)

    def jets(self, x: ArrayLike, directions: Sequence[ArrayLike]) -> np.ndarray:
        """The amplitudes and their mixed derivatives along k directions in x, [2^k, batch, size].

        Part S is the derivative along the directions whose bits S has.
        """
        x = self.check(x)
        changes = [as_features(one, self.num_features) + 0 * x for one in directions]
        size = len(x) * self.size << len(changes)
        limits.require_at_most(size, limits.MAPPED_AMPLITUDES, "amplitudes", "Use a smaller batch.")
        parts = np.empty((1 << len(changes), len(x), self.size), complex)
        for rows in limits.chunks(len(x), budget=self.chunk_size):
            found = self.compute_jets(x[rows], [change[rows] for change in changes])
            parts[:, rows] = np.reshape(found, parts[:, rows].shape)
        return parts

    def jets_gradient(
        self, x: np.ndarray, directions: Sequence[np.ndarray], upstream: np.ndarray
    ) -> np.ndarray:
        """dL/dx, from the gradient for each part of `jets`."""
        units = np.eye(self.num_features)[:, None]
        slopes = (self.jets(x, [*directions, unit])[len(upstream) :] for unit in units)
        return np.stack([(upstream.conj() * one).real.sum(axis=(0, 2)) for one in slopes], axis=1)

    def circuit_at(self, x: ArrayLike) -> cirq.Circuit:
        """A circuit without symbols that prepares the state of one point from |0...0>."""
        raise ValueError(
            f"{type(self).__name__} has no circuit. Adiabatic, Variational and FastForward prepare "
            "ground states with gates."
        )

    def check(self, x: ArrayLike) -> np.ndarray:
        """x as float64 [batch, num_features], or an error if it is outside the map's domain."""
        return as_features(x, self.num_features)

    @abc.abstractmethod
    def compute_states(self, x: np.ndarray) -> np.ndarray:
        """`amplitudes` for up to `chunk_size` rows that have passed `check`."""

    @abc.abstractmethod
    def compute_gradient(self, x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """`gradient` for such rows."""

    def compute_jets(self, x: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
        """`jets` for such rows. By default only the first order, from 2^(n+1) gradients."""
        if len(directions) > 1:
            raise NoDerivativeError(
                f"The feature map {type(self).__name__} has only first derivatives in its "
                "features. Give it `compute_jets`."
            )
        parts = np.zeros((1 + len(directions), len(x), self.size), complex)
        parts[0] = self.states(x)
        for direction, place, unit in itertools.product(directions, range(self.size), (1, 1j)):
            upstream = np.zeros_like(parts[0])
            upstream[:, place] = unit
            parts[1, :, place] += unit * (self.gradient(x, upstream) * direction).sum(axis=1)
        return parts

    @property
    def chunk_size(self) -> int:
        """How many points are worked on together, between two updates of a progress bar."""
        return min(256, max(2, 2**22 >> self.n))

    def _in_chunks(
        self, function: Callable, result: np.ndarray, progress: bool, *arrays: np.ndarray
    ) -> np.ndarray:
        with task(type(self).__name__, len(result), progress) as advance:
            for rows in limits.chunks(len(result), budget=self.chunk_size):
                result[rows] = np.reshape(function(*(a[rows] for a in arrays)), result[rows].shape)
                advance(len(result[rows]))
        return result

    def _point(self, x: ArrayLike) -> np.ndarray:
        return self.check(np.reshape(x, (1, -1)))[0]

    def __repr__(self) -> str:
        features = display.counted(self.num_features, "feature")
        return f"<{type(self).__name__}: {features} on {display.counted(self.n, 'qubit')}>"

    def _repr_html_(self) -> str:
        """The arguments, and the circuit if it is small."""
        arguments = {
            name: value
            for name in inspect.signature(type(self)).parameters
            if (value := getattr(self, name, None)) is not None
            and not isinstance(value, cirq.AbstractCircuit)
        }
        drawing = ""
        if self.circuit is not None and sum(map(len, self.circuit)) <= _MOST_DRAWN:
            drawing = self.circuit._repr_html_()
        return display.summary(repr(self)[1:-1], arguments) + drawing


class CircuitMap(FeatureMap):
    """The state that `circuit` prepares from |0...0>.

    Args:
        circuit: A unitary circuit.
        features: The symbols, or their names, that are read from the columns of x.
        weights: A value for every other symbol. In a layer they are trainable and start there.

    >>> x = sympy.Symbol("x")
    >>> circuit = cirq.Circuit(cirq.ry(sympy.acos(x)).on(cirq.LineQubit(0)))
    >>> CircuitMap(circuit, [x]).states([0.0]).real.round(3)
    array([[0.707, 0.707]])
    """

    circuit = Copied[cirq.Circuit]()
    weights = Copied[dict[str, float]]()

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        features: Sequence[sympy.Symbol | str],
        weights: SymbolValues | None = None,
    ) -> None:
        self.circuit = circuit.unfreeze()
        self.features = tuple(sympy.Symbol(str(symbol)) for symbol in features)
        super().__init__(sorted(circuit.all_qubits()), len(self.features))
        self.weights = {str(symbol): float(value) for symbol, value in (weights or {}).items()}
        named = [*map(str, self.features), *self.weights]
        if sorted(named) != (present := sorted(parameter_names(circuit))):
            raise ValueError(
                f"features and weights must name each of the circuit's symbols {present} once, "
                f"but name {named}."
            )

    def with_weights(self, weights: SymbolValues) -> "CircuitMap":
        """The same circuit with other values, such as a trained layer's `symbol_values()`."""
        given = {str(symbol): value for symbol, value in weights.items()}
        return CircuitMap(self.circuit, self.features, self.weights | given)

    def circuit_at(self, x: ArrayLike) -> cirq.Circuit:
        values = self.weights | dict(zip(map(str, self.features), self._point(x), strict=True))
        return resolve_parameters(self.circuit, values)

    @functools.cached_property
    def _program(self) -> "engine.Program":
        return pure_program(self.circuit, weights=list(self.weights), features=self.features)

    def compute_states(self, x: np.ndarray) -> np.ndarray:
        return self._program.run(np.array([*self.weights.values()]), x)

    def compute_gradient(self, x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return self._program.gradient(upstream, np.array([*self.weights.values()]), x).features

    def compute_jets(self, x: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
        moves = [(0, direction) for direction in directions]
        return self._program.jets(np.array([*self.weights.values()]), x, moves)[0]


def feature_symbols(count: int) -> tuple[sympy.Symbol, ...]:
    return sympy.symbols(f"x:{count}")


def pure_program(circuit: cirq.Circuit, **arguments: Any) -> "engine.Program":
    program = engine.Program(circuit, **arguments)
    if program.is_noisy:
        raise ValueError("A feature map's states are pure, but its circuit holds noise channels.")
    return program


def as_features(x: ArrayLike, width: int) -> np.ndarray:
    array = np.asarray(x)
    finite_reals(array, "x")
    if array.ndim == 1 and width == 1:
        array = array[:, None]
    if array.shape[1:] != (width,):
        raise ValueError(f"x must have shape [batch, {width}], but has {list(array.shape)}.")
    return array.astype(float)


def remembered(
    memory: dict[bytes, np.ndarray], function: Callable[[np.ndarray], np.ndarray], x: np.ndarray
) -> np.ndarray:
    """`function` of the rows of x, called once on the distinct rows that `memory` lacks."""
    points = {point.tobytes(): point for point in x}
    known = {key: row for key in points if (row := memory.get(key)) is not None}
    if missing := [key for key in points if key not in known]:
        known.update(zip(missing, function(np.array([points[k] for k in missing])), strict=True))
        if len(memory) > _MOST_REMEMBERED:
            memory.clear()
        memory.update(known)
    return np.array([known[point.tobytes()] for point in x])


def as_family(hamiltonian: object) -> Family:
    if not isinstance(hamiltonian, Family):
        raise TypeError(
            f"hamiltonian must be a Family, but is a {type(hamiltonian).__name__}. Build one with "
            "tfq_ginv.hamiltonians.Family(fixed, terms)."
        )
    return hamiltonian


def through_normalization(vector: np.ndarray, upstream: np.ndarray) -> np.ndarray:
    """The gradient for `vector`, given that for vector / |vector|, along the last axis."""
    norm = np.linalg.norm(vector, axis=-1, keepdims=True)
    along = (vector.conj() * upstream).real.sum(-1, keepdims=True) / norm**2
    return (upstream - along * vector) / norm
