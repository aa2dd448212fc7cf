"""Each sample's own Pauli sums, read from its final state. New ones need no compiling."""

import itertools

import numpy as np

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.native.circuit import Circuit
from tfq_ginv.backends.native.exact import up_to_circuit
from tfq_ginv.backends.native.readouts import Readout
from tfq_ginv.backends.operators import reader_for
from tfq_ginv.backends.stages import Pipeline, Routed, Signal, Stage
from tfq_ginv.engine.methods.noisy.density import EXACT_QUBITS
from tfq_ginv.jit import jit
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.paulis.closure_kernel import bit_count
from tfq_ginv.serialization.operators import Term
from tfq_ginv.states import Shadows

_POWERS_OF_I = np.array([1, 1j, -1, -1j])
_MOST_QUBITS = 20
_SMALLEST_COMPILED = 12  # qubits from which a batch with one list of operators is worth compiling


def with_states(blueprint: Blueprint, context: Context, compiled: Stage) -> Stage:
    """A faster stage than `compiled`, for exact values where the register is small."""
    if len(blueprint.qubits) > (EXACT_QUBITS if blueprint.has_channels else _MOST_QUBITS):
        return compiled
    return _FromStates(blueprint, context, compiled)


class _FromStates(Routed):
    has_jets = True

    def __init__(self, blueprint: Blueprint, context: Context, compiled: Stage) -> None:
        circuit = Circuit.of(blueprint, context, None)
        self._states = up_to_circuit(blueprint, context, circuit, widens=True)
        self._compiled, self.hazards = compiled, compiled.hazards
        self._is_large = len(blueprint.qubits) >= _SMALLEST_COMPILED
        self._read = reader_for(blueprint)

    def _route(self, signal: Signal) -> Stage:
        operators = signal.operators
        are_equal = self._is_large and len(operators) > 1 and (operators == operators[0]).all()
        if are_equal or isinstance(signal.states[0], Shadows):
            return self._compiled
        reader = _OwnSums([*map(self._read, operators.ravel().tolist())], operators.shape)
        return Pipeline(self._states, Readout([(reader, np.arange(operators.shape[1]))]))


class _OwnSums:
    """A sum for each sample and column. A word is X^x Z^z, times i for each Y."""

    def __init__(self, sums: list[list[Term]], shape: tuple[int, ...]) -> None:
        terms, self._shape = [*itertools.chain(*sums)], shape
        self._x, self._z = (np.array([term[k] for term in terms], np.int64) for k in (0, 1))
        phases = _POWERS_OF_I[[(x & z).bit_count() % 4 for x, z, _ in terms]]
        self._factors = phases * [term[2] for term in terms]
        self._owners = np.repeat(np.arange(len(sums)), [*map(len, sums)])
        self._rows = self._owners // max(1, shape[1])

    def value(self, states: np.ndarray) -> np.ndarray:
        traces = np.zeros(len(self._x), complex)
        _add_traces(_flat(states), states.shape[1], self._rows, self._x, self._z, traces)
        terms = (self._factors * traces).real
        return np.bincount(self._owners, terms, np.prod(self._shape)).reshape(self._shape)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        slopes, weights = np.zeros(states.shape, states.dtype), upstream.ravel()[self._owners]
        terms = self._rows, self._x, self._z, weights * self._factors
        _add_slopes(_flat(states), states.shape[1], *terms, _flat(slopes))
        return slopes


def _flat(states: np.ndarray) -> np.ndarray:
    return np.require(states.reshape(len(states), -1), requirements=["C", "W"])


@jit
def _sign(mask: int) -> int:
    """-1 to the number of its ones."""
    return 1 - 2 * (bit_count(np.uint64(mask)) & 1)


@jit(fastmath=True)
def _add_traces(
    states: np.ndarray,
    side: int,
    rows: np.ndarray,
    xs: np.ndarray,
    zs: np.ndarray,
    traces: np.ndarray,
) -> None:
    """Tr[X^x Z^z rho] for each term. Rows of `states` that are longer than `side` are matrices."""
    for term in range(len(rows)):
        state, x, z, total = states[rows[term]], xs[term], zs[term], 0j
        if len(state) > side:
            for i in range(side):
                total += _sign(i & z) * state[i * side + (i ^ x)]
        else:
            for i in range(side):
                total += _sign(i & z) * (state[np.uint64(i)] * state[np.uint64(i ^ x)].conjugate())
        traces[term] += total


@jit(fastmath=True)
def _add_slopes(
    states: np.ndarray,
    side: int,
    rows: np.ndarray,
    xs: np.ndarray,
    zs: np.ndarray,
    factors: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """For each term O, adds O to a matrix's slope, and 2 O psi to a vector's."""
    for term in range(len(rows)):
        state, slope, x, z = states[rows[term]], slopes[rows[term]], xs[term], zs[term]
        for i in range(side):
            entry = _sign(i & z) * factors[term]
            if len(state) > side:
                slope[(i ^ x) * side + i] += entry
            else:
                slope[np.uint64(i ^ x)] += 2 * entry * state[np.uint64(i)]
