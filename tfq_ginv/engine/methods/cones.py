"""Light cones: each local readout is simulated on the qubits and gates that can reach it."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from tfq_ginv.compilation.primitives import Evolution, Fused, Matrix, Primitive, Repeat, Rotation
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.methods.base import NOTHING_KEPT, Cost, Lowered, Method
from tfq_ginv.engine.methods.state_vector import StateVector
from tfq_ginv.engine.reach import Cone, find_cones, reach
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.paulis import Word, bits

WIDEST_CONE = 34
_SMALLEST_REGISTER = 10  # Below this, one state costs less than the calls for its cones.


class Shape(NamedTuple):
    """Cones that differ only in the values they read. They run as one batch, sharing the lanes."""

    method: Method  # Gives the value of each of one cone's words.
    columns: list[list[int]]  # For each cone, the columns of the values that it reads.
    words: list[Word]  # Those of each cone in turn.


class LightCones(Method):
    """See `Method`. It starts from |0...0> and gives expectations."""

    def __init__(self, shapes: Sequence[Shape], readouts: Readouts) -> None:
        self._methods = [shape.method for shape in shapes]
        self._columns = [np.array(shape.columns) for shape in shapes]
        self._ends = np.cumsum([len(shape.words) for shape in shapes])
        words = (word for shape in shapes for word in shape.words)
        rows, columns, weights = zip(
            *(
                (column - 1, k, weight)
                for k, word in enumerate(words)
                for (_, column), weight in readouts.columns[word].items()
            ),
            strict=True,
        )
        size = readouts.count, self._ends[-1]
        self._to_readouts = scipy.sparse.csr_array((weights, (rows, columns)), size)
        self._to_words = self._to_readouts.T.tocsr()
        sources = np.concatenate([columns.ravel() for columns in self._columns])
        self._to_values = scipy.sparse.csr_array(
            (np.ones(len(sources)), (sources, np.arange(len(sources))))
        )

    def cost(self, batch: int) -> Cost:
        pairs = zip(self._methods, self._columns, strict=True)
        costs = [method.cost(batch * len(columns)) for method, columns in pairs]
        widest = max(cost.amplitudes for cost in costs)
        return Cost("light cones", widest, sum(cost.operations for cost in costs))

    def forward(
        self, values: np.ndarray, states: Any, real: np.dtype, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        # The cones' states are small, and cost less to compute again than to store.
        results = [
            method.forward(_rows(values, columns), None, real, keep=False)[0]
            for method, columns in zip(self._methods, self._columns, strict=True)
        ]
        return self._outputs(results, len(values)).astype(real), NOTHING_KEPT

    def backward(
        self, values: np.ndarray, states: Any, real: np.dtype, kept: np.ndarray, upstream: Any
    ) -> tuple[np.ndarray, None]:
        parts = [
            method.backward(rows, None, real, NOTHING_KEPT, share)[0]
            for method, rows, share in self._shares(values, upstream)
        ]
        return self._totals(parts, values), None

    def both_ways(
        self, values: np.ndarray, real: np.dtype, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shares = self._shares(values, upstream)
        pairs = (method.both_ways(rows, real, share) for method, rows, share in shares)
        results, parts = zip(*pairs, strict=True)
        return self._outputs(results, len(values)), self._totals(parts, values)

    def _shares(
        self, values: np.ndarray, upstream: np.ndarray
    ) -> Iterator[tuple[Method, np.ndarray, np.ndarray]]:
        """Each method with its values and its upstream gradient, a row for each cone and sample."""
        shares = np.split((self._to_words @ upstream.T).T, self._ends[:-1], axis=1)
        for method, columns, share in zip(self._methods, self._columns, shares, strict=True):
            yield method, _rows(values, columns), share.reshape(-1, share.shape[1] // len(columns))

    def _totals(self, parts: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
        totals, joined = np.zeros(values.shape), self._by_sample(parts, len(values))
        totals[:, : self._to_values.shape[0]] = (self._to_values @ joined.T).T
        return totals

    def _outputs(self, results: Sequence[np.ndarray], batch: int) -> np.ndarray:
        return (self._to_readouts @ self._by_sample(results, batch).T).T

    def _by_sample(self, parts: Sequence[np.ndarray], batch: int) -> np.ndarray:
        shapes = zip(parts, self._columns, strict=True)
        return np.hstack([part.reshape(batch, part.shape[1] * len(c)) for part, c in shapes])


def _rows(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return values.take(columns, axis=1).reshape(-1, columns.shape[1])


def light_cones(lowered: Lowered, readouts: Readouts) -> Method | None:
    """The method, or None if some readout's cone is not much smaller than the register."""
    if lowered.qubits < _SMALLEST_REGISTER:
        return None
    primitives = [*_unrolled(lowered.primitives, lowered.qubits)]
    widest = min(lowered.qubits - 2, WIDEST_CONE)
    shapes: dict[Hashable, Shape] = {}
    for cone in find_cones([*map(reach, primitives)], readouts.columns, widest):
        gates = [primitives[gate] for gate in sorted(cone.gates)]
        if any(isinstance(gate, Repeat) for gate in gates):
            return None
        cut = _Cut(gates, lowered.slots, cone)
        if cut.signature not in shapes:
            shapes[cut.signature] = Shape(cut.method(), [], [])
        shapes[cut.signature].columns.append(list(cut.columns))
        shapes[cut.signature].words.extend(cone.words)
    return LightCones([*shapes.values()], readouts) if shapes else None


def _unrolled(primitives: Sequence[Primitive], qubits: int) -> Iterator[Primitive]:
    """Short repeats, step by step. A cone crosses the register in a long one."""

    def shifted(gate: Any, shift: int) -> Any:
        if isinstance(gate, Rotation):
            return gate._replace(slot=gate.slot + shift)
        return gate._replace(terms=tuple(shifted(term, shift) for term in gate.terms))

    for one in primitives:
        if isinstance(one, Repeat) and one.steps <= min(qubits, WIDEST_CONE):
            yield from (shifted(g, k * one.stride) for k in range(one.steps) for g in one.body)
        else:
            yield one


class _Cut:
    """One cone as a circuit of its own, with its qubits and its values numbered afresh."""

    def __init__(self, gates: Sequence[Primitive], slots: Slots, cone: Cone) -> None:
        self._source, self._slots = slots, Slots()
        self._bits = {bit: 1 << k for k, bit in enumerate(bits(cone.qubits))}
        self.columns = {0: 0}
        self._primitives = [self._moved(gate) for gate in gates]
        self._readouts = Readouts.of_words(cone.words, cone.qubits)
        forms = tuple(tuple(self._slots.form(slot).items()) for slot in range(len(self._slots)))
        gate_keys = tuple(map(_key, self._primitives))
        self.signature = len(self._bits), gate_keys, forms, tuple(self._readouts.columns)

    def method(self) -> StateVector:
        phase = Rotation(0, 0, self._slots.add({}))
        lowered = Lowered(len(self._bits), self._primitives, phase, self._slots)
        return StateVector(lowered, self._readouts)

    def _mask(self, mask: int) -> int:
        return sum(self._bits[bit] for bit in bits(mask))

    def _column(self, column: int) -> int:
        return self.columns.setdefault(column, len(self.columns))

    def _moved(self, gate: Any, periodic: bool = True) -> Any:
        if isinstance(gate, Rotation):
            form = self._source.form(gate.slot)
            own = {(self._column(a), self._column(b)): scale for (a, b), scale in form.items()}
            slot = self._slots.add(own, periodic)
            return Rotation(self._mask(gate.x), self._mask(gate.z), slot, gate.negate)
        if isinstance(gate, Evolution):
            return gate._replace(terms=tuple(self._moved(term, False) for term in gate.terms))
        targets, content, *control = gate
        content = tuple(map(self._moved, content)) if isinstance(gate, Fused) else content
        return type(gate)(tuple(map(self._mask, targets)), content, *map(self._mask, control))


def _key(primitive: Primitive) -> Any:
    if isinstance(primitive, Matrix):
        return primitive.targets, primitive.matrix.tobytes(), *primitive[2:]
    return primitive
