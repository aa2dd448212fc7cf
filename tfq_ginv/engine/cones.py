"""Light cones: each local readout is simulated on the qubits and gates that can reach it."""

import functools
import operator
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from tfq_ginv.engine.methods import Cost, Lowered, Method
from tfq_ginv.engine.primitives import (
    Evolution,
    Fused,
    Matrix,
    Primitive,
    Repeat,
    Rotation,
    moved,
    support,
)
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.engine.slots import Slots
from tfq_ginv.engine.state_vector import StateVector
from tfq_ginv.gates.paulis import Word, bits

_SMALLEST_REGISTER = 10  # Below this, one state costs less than the calls for its cones.
_WIDEST_CONE = 34


class _Cone(NamedTuple):
    qubits: int
    gates: set[int]  # Places in the circuit's primitives.
    words: list[Word]


class _Shape(NamedTuple):
    """Cones that differ only in the values they read. They run as one batch, sharing the lanes."""

    method: StateVector
    columns: list[list[int]]  # For each cone, the columns of the values that it reads.
    words: list[Word]


class LightCones(Method):
    """See `Method`. It starts from |0...0> and gives expectations."""

    def __init__(self, lowered: Lowered, readouts: Readouts, cones: Sequence[_Cone]) -> None:
        shapes: dict[Hashable, _Shape] = {}
        for cone in cones:
            cut = _Cut(lowered, cone)
            if cut.signature not in shapes:
                shapes[cut.signature] = _Shape(cut.method(), [], [])
            shapes[cut.signature].columns.append(list(cut.columns))
            shapes[cut.signature].words.extend(cone.words)
        self._methods = [shape.method for shape in shapes.values()]
        self._columns = [np.array(shape.columns) for shape in shapes.values()]
        self._ends = np.cumsum([len(shape.words) for shape in shapes.values()])
        words = (word for shape in shapes.values() for word in shape.words)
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
        return self._outputs(results, len(values)).astype(real), np.empty(0)

    def backward(
        self, values: np.ndarray, states: Any, real: np.dtype, kept: np.ndarray, upstream: Any
    ) -> tuple[np.ndarray, None]:
        return self.both_ways(values, real, upstream)[1], None

    def both_ways(
        self, values: np.ndarray, real: np.dtype, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        batch, results, parts = len(values), [], []
        shares = np.split((self._to_words @ upstream.T).T, self._ends[:-1], axis=1)
        for method, columns, share in zip(self._methods, self._columns, shares, strict=True):
            rows = share.reshape(batch * len(columns), share.shape[1] // len(columns))
            words, found = method.both_ways(_rows(values, columns), real, rows)
            results.append(words)
            parts.append(found.reshape(batch, columns.size))
        totals = np.zeros(values.shape)
        totals[:, : self._to_values.shape[0]] = (self._to_values @ np.hstack(parts).T).T
        return self._outputs(results, batch), totals

    def _outputs(self, results: list[np.ndarray], batch: int) -> np.ndarray:
        shapes = zip(results, self._columns, strict=True)
        words = [out.reshape(batch, out.shape[1] * len(columns)) for out, columns in shapes]
        return (self._to_readouts @ np.hstack(words).T).T


def _rows(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return values.take(columns, axis=1).reshape(-1, columns.shape[1])


def light_cones(lowered: Lowered, readouts: Readouts) -> Any:
    """The method, or None if some readout's cone is not much smaller than the register."""
    if lowered.qubits < _SMALLEST_REGISTER or not readouts.columns:
        return None
    reaches = [(k, *_reach(one)) for k, one in enumerate(lowered.primitives)][::-1]
    repeats = {k for k, one in enumerate(lowered.primitives) if isinstance(one, Repeat)}
    found = []
    for word in readouts.columns:
        # The word, carried backwards, is a sum of words with X parts in x and Z parts in z.
        (x, z), gates = word, set()
        for gate, gate_x, gate_z in reaches:
            if gate_x & z or gate_z & x:
                x, z = x | gate_x, z | gate_z
                gates.add(gate)
        if (x | z).bit_count() > min(lowered.qubits - 2, _WIDEST_CONE) or gates & repeats:
            return None
        found.append(_Cone(x | z or 1, gates, [word]))
    cones: list[_Cone] = []
    for cone in sorted(found, key=lambda one: (-one.qubits.bit_count(), -len(one.gates))):
        hosts = (c for c in cones if not cone.qubits & ~c.qubits and cone.gates <= c.gates)
        if host := next(hosts, None):
            host.words.extend(cone.words)
        else:
            cones.append(cone)
    return LightCones(lowered, readouts, cones)


def _reach(primitive: Primitive) -> Word:
    """The qubits on which the primitive's generators can have an X part, and a Z part."""
    if isinstance(primitive, Rotation):
        return primitive.x, primitive.z
    if isinstance(primitive, Evolution):
        return moved(primitive), functools.reduce(operator.or_, (t.z for t in primitive.terms))
    return moved(primitive), support(primitive)


class _Cut:
    """One cone as a circuit of its own, with its qubits and its values numbered afresh."""

    def __init__(self, lowered: Lowered, cone: _Cone) -> None:
        self._source, self._slots = lowered.slots, Slots()
        self._bits = {bit: 1 << k for k, bit in enumerate(bits(cone.qubits))}
        self.columns = {0: 0}
        gates = (lowered.primitives[gate] for gate in sorted(cone.gates))
        self._primitives = [self._moved(gate) for gate in gates]
        self._words = [(self._mask(x), self._mask(z)) for x, z in cone.words]
        forms = tuple(tuple(form.items()) for form in self._slots.forms.values())
        gate_keys = tuple(map(_key, self._primitives))
        self.signature = len(self._bits), gate_keys, forms, tuple(self._words)

    def method(self) -> StateVector:
        count, phase = len(self._bits), Rotation(0, 0, self._slots.add({}))
        columns = {word: {(0, k): 1.0} for k, word in enumerate(self._words, 1)}
        lowered = Lowered(count, self._primitives, phase, self._slots)
        return StateVector(lowered, Readouts(columns, len(columns), count))

    def _mask(self, mask: int) -> int:
        return sum(self._bits[bit] for bit in bits(mask))

    def _column(self, column: int) -> int:
        return self.columns.setdefault(column, len(self.columns))

    def _moved(self, gate: Any, periodic: bool = True) -> Any:
        if isinstance(gate, Rotation):
            form = self._source.forms[gate.slot]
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
