"""Light cones: each local readout is simulated on the qubits and gates that can reach it."""

import collections
import dataclasses
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.primitives import Channel, Primitive, Repeat, mapped
from tfq_ginv.engine.canonical import in_canonical_order
from tfq_ginv.engine.methods.base import Cost, Method
from tfq_ginv.engine.reach import Cone, ConeFinder
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.limits import require_memory
from tfq_ginv.paulis import Word
from tfq_ginv.states import States, Zero

WIDEST_CONE = 34

# Below this, with a density matrix's qubits counted twice, one state costs less than its cones.
_SMALLEST_REGISTER = 10


class _Shape(NamedTuple):
    """Cones that differ only in the values they read. They run as one batch, sharing the lanes."""

    circuit: Lowered
    readouts: Readouts
    # For the columns of values that a cone reads, the words of each such cone. They run once.
    members: dict[tuple[int, ...], list[list[Word]]]


class LightCones(Method):
    """Gives expectations from |0...0>. Each cone runs on whichever method is cheapest for it."""

    name, takes = "light cones", (Zero,)
    takes_tangent_qubits = True
    _is_too_wide = False

    def applies(self) -> bool:
        circuit, readouts = self.problem.circuit, self.problem.readouts
        if not isinstance(readouts, Readouts) or not readouts.columns:
            return False
        if circuit.n << self.problem.is_noisy < _SMALLEST_REGISTER:
            return False
        self._is_too_wide = self._cones[0].qubits.bit_count() > self._widest
        return not self._is_too_wide

    @property
    def obstacle(self) -> str | None:  # type: ignore[override]
        if not self._is_too_wide:
            return None
        if not (gates := self._cones[0].gates):
            return f"A readout is itself on over {self._widest} qubits."
        gate = self.problem.circuit.named(self._primitives[min(gates)])
        return f"{gate} makes a readout depend on over {self._widest} qubits."

    @property
    def is_exact(self) -> bool:  # type: ignore[override]
        return all(method.is_exact for method in self._methods)

    def cost(self, batch: int) -> Cost:
        pairs = zip(self._methods, self._columns, strict=True)
        costs = [method.cost(batch * len(columns)) for method, columns in pairs]
        widest = max(cost.amplitudes for cost in costs)
        return Cost(self.name, widest, sum(cost.operations for cost in costs))

    def forward(self, values: np.ndarray, states: States, keep: bool) -> tuple[np.ndarray, None]:
        # The cones' states are small, and cost less to compute again than to store.
        results = [
            method.forward(rows, start, keep=False)[0]
            for method, rows, start in self._batches(values, states)
        ]
        return self._outputs(results, len(values)).astype(states.array.real.dtype), None

    def backward(
        self, values: np.ndarray, states: States, kept: None, upstream: np.ndarray, for_states: bool
    ) -> tuple[np.ndarray, None]:
        jobs = zip(self._batches(values, states), self._shares(upstream), strict=True)
        parts = [
            method.backward(rows, start, None, share, for_states=False)[0]
            for (method, rows, start), share in jobs
        ]
        return self._totals(parts, values), None

    def both_ways(
        self, values: np.ndarray, states: States, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        jobs = zip(self._batches(values, states), self._shares(upstream), strict=True)
        pairs = (method.both_ways(rows, start, share) for (method, rows, start), share in jobs)
        results, parts = zip(*pairs, strict=True)
        return self._outputs(results, len(values)), self._totals(parts, values)

    def _batches(
        self, values: np.ndarray, states: States
    ) -> Iterator[tuple[Method, np.ndarray, Zero]]:
        """Each shape's method, with its values and start: a row for each cone and sample."""
        require_memory(32 * len(values) * self._to_values.shape[1], "The angles of the light cones")
        for method, columns in zip(self._methods, self._columns, strict=True):
            rows = values.take(columns, axis=1).reshape(-1, columns.shape[1])
            yield method, rows, Zero(len(rows), method.problem.circuit.n, states.array.dtype)

    def _shares(self, upstream: np.ndarray) -> Iterator[np.ndarray]:
        """Each shape's upstream gradient."""
        by_word, first = (self._to_words @ upstream.T).T, 0
        for shape in self._shapes:
            last = first + len(shape.members) * shape.readouts.count
            yield by_word[:, first:last].reshape(-1, shape.readouts.count)
            first = last

    def _totals(self, parts: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
        return (self._to_values @ self._by_sample(parts, len(values)).T).T

    def _outputs(self, results: Sequence[np.ndarray], batch: int) -> np.ndarray:
        return (self._to_readouts @ self._by_sample(results, batch).T).T

    def _by_sample(self, parts: Sequence[np.ndarray], batch: int) -> np.ndarray:
        shapes = zip(parts, self._columns, strict=True)
        return np.hstack([part.reshape(batch, part.shape[1] * len(c)) for part, c in shapes])

    @property
    def _widest(self) -> int:
        """A cone must be much smaller than the register to be worth it."""
        return min(self.problem.circuit.n - (1 if self.problem.is_noisy else 2), WIDEST_CONE)

    @functools.cached_property
    def _primitives(self) -> list[Primitive | Channel]:
        return unrolled(self.problem.circuit)

    @functools.cached_property
    def _cones(self) -> list[Cone]:
        return ConeFinder(self._primitives).cones(self.problem.readouts.span, self._widest)

    @functools.cached_property
    def _shapes(self) -> list[_Shape]:
        shapes: dict[Hashable, _Shape] = {}
        for cone in self._cones:
            gates = (self._primitives[gate] for gate in sorted(cone.gates))
            circuit, columns = self.problem.circuit.cut(gates, cone.qubits)
            readouts = Readouts.of_words(cone.words, cone.qubits)
            signature = circuit.signature, tuple(readouts.columns)
            shape = shapes.setdefault(signature, _Shape(circuit, readouts, {}))
            shape.members.setdefault(tuple(columns), []).append(cone.words)
        return _merged(list(shapes.values()))

    @functools.cached_property
    def _methods(self) -> list[Method]:
        def method(shape: _Shape) -> Method:
            circuit, readouts, _ = shape
            part = dataclasses.replace(
                self.problem, circuit=circuit, readouts=readouts, is_noisy=circuit.has_channels
            )
            return self.problem.choose(part, len(shape.members))

        return [*map(method, self._shapes)]

    @functools.cached_property
    def _columns(self) -> list[np.ndarray]:
        return [np.array([*shape.members]) for shape in self._shapes]

    @functools.cached_property
    def _to_readouts(self) -> scipy.sparse.csr_array:
        """From the value of each word of each cone that runs, to the readouts' values."""
        runs = (cones for shape in self._shapes for cones in shape.members.values())
        equal_words = [equals for cones in runs for equals in zip(*cones, strict=True)]
        assert isinstance(self.problem.readouts, Readouts)
        return self.problem.readouts.weights(equal_words)

    @functools.cached_property
    def _to_words(self) -> scipy.sparse.csr_array:
        return self._to_readouts.T.tocsr()

    @functools.cached_property
    def _to_values(self) -> scipy.sparse.csr_array:
        sources = np.concatenate([columns.ravel() for columns in self._columns])
        places, shape = (
            (sources, np.arange(len(sources))),
            (self.problem.circuit.width, len(sources)),
        )
        return scipy.sparse.csr_array((np.ones(len(sources)), places), shape)


def _merged(shapes: list[_Shape]) -> list[_Shape]:
    """Joins the shapes that differ only in the order of their qubits and of commuting gates."""
    kin = collections.defaultdict(list)
    for shape in shapes:
        kin[shape.circuit.n, len(shape.circuit.primitives), shape.readouts.count].append(shape)
    return [shape for group in kin.values() for shape in _joined(group)]


def _joined(group: list[_Shape]) -> list[_Shape]:
    """The shapes in canonical order if some are then equal, and otherwise as they are."""
    if len(group) == 1:
        return group
    found: dict[Hashable, _Shape] = {}
    for circuit, readouts, members in group:
        ordered, columns, words = in_canonical_order(circuit, readouts.span)
        order = sorted(range(len(words)), key=words.__getitem__)
        own = Readouts.of_words([words[k] for k in order], (1 << circuit.n) - 1)
        shape = found.setdefault((ordered.signature, *own.span), _Shape(ordered, own, {}))
        for read, cones in members.items():
            equals = shape.members.setdefault(tuple(read[k] for k in columns), [])
            equals += ([cone[k] for k in order] for cone in cones)
    return list(found.values()) if len(found) < len(group) else group


def unrolled(circuit: Lowered) -> list[Primitive | Channel]:
    """The primitives, with short repeats opened. A cone crosses the register in a long one."""

    def shifted(gate: Primitive, shift: int) -> Primitive:
        return mapped(gate, lambda mask: mask, lambda one: one._replace(slot=one.slot + shift))

    primitives: list[Primitive | Channel] = []
    for one in circuit.primitives:
        if isinstance(one, Repeat) and one.steps <= min(circuit.n, WIDEST_CONE):
            for step in range(one.steps):
                primitives += (shifted(gate, step * one.stride) for gate in one.body)
        else:
            primitives.append(one)
    return primitives
