"""Any circuit as Pauli rotations whose exponents are bare symbols, computed from its own."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import scipy.sparse
import sympy

from tfq_ginv.backends import synthesis
from tfq_ginv.compilation.expressions import Expressions
from tfq_ginv.compilation.lowering import Lowering
from tfq_ginv.compilation.primitives import Evolution, Fused, Matrix, Repeat, Rotation
from tfq_ginv.gates import PauliEvolution
from tfq_ginv.paulis import bits

Words = tuple[str, ...]

NO_VALUES = np.empty((1, 0))
"""The one row of values of a circuit without symbols."""


class Block(NamedTuple):
    """An evolution under words that do not commute, and the columns of their exponents.

    An opened one is followed by a `probe` rotation for each word, and then by the `rest` of the
    evolution. Both have the exponents 0.
    """

    words: Words
    columns: list[int]
    probes: list[int]
    rest: list[int]


class Rotations:
    """`circuit`, up to a global phase, with each symbolic gate as rotations P**t.

    No rotation is controlled, and channels stay. Each t is a symbol, and a column of `exponents`.

    Args:
        circuit: Its angles may be any expressions.
        names: Its symbols, in the column order of the values.
        prefix: What the new symbols' names start with.
        elementary: Whether constant gates too become rotations, H and CNOT.
        opened: Whether to prepare for shifts: no column serves twice, and each `Block` is opened.
        steps: For the words of each `Block`, the Trotter steps that replace it.

    Attributes:
        sources: For each column, the symbols of the gate that it comes from.
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        names: Sequence[str] = (),
        prefix: str = "t",
        elementary: bool = False,
        opened: bool = False,
        steps: Mapping[Words, int] | None = None,
    ) -> None:
        self._rebuild = functools.partial(Rotations, circuit, names, prefix, elementary)
        self._prefix, self._elementary = prefix, elementary
        self._opened, self._steps = opened, steps
        self._inputs, self._expressions = tuple(names), Expressions(names)
        self.hazard = self._expressions.hazard
        self._lowering = Lowering(sorted(circuit.all_qubits()), self._expressions)
        self._qubits = {mask: qubit for qubit, mask in self._lowering.masks.items()}
        self._columns: dict[Any, int] = {}
        self._trotterized: dict[tuple[int, ...], Rotations] = {}
        self.sources: list[frozenset[str]] = []
        self.blocks: list[Block] = []
        operations: list[cirq.Operation] = []
        for operation in _unrolled(circuit.all_operations()):
            operations += self._operation(operation)
            used = frozenset(cirq.parameter_names(operation))
            self.sources += [used] * (len(self._columns) - len(self.sources))
        self.circuit = cirq.Circuit(operations)
        self.names = tuple(f"{prefix}{column}" for column in range(len(self._columns)))
        starts, self._left, self._right, scales, _ = self._lowering.slots.arrays()
        terms = np.arange(len(scales))
        slots = scipy.sparse.csr_array((scales, terms, starts), (len(starts) - 1, len(terms)))
        keys = np.reshape(list(self._columns), (-1, 3))
        self._matrix = slots[keys[:, 0].astype(int)].multiply(keys[:, 1:2] * 2 / np.pi).tocsr()

    def exponents(self, values: np.ndarray) -> np.ndarray:
        """[rows, columns], from the original symbols' values [rows, names]."""
        filled = self._filled(values)
        return (self._matrix @ (filled[:, self._left] * filled[:, self._right]).T).T

    def pull_back(self, values: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """The gradient for `values`, from that for the exponents."""
        filled, slopes = self._filled(values), self._matrix.T @ upstream.T
        totals = np.zeros_like(filled)
        np.add.at(totals.T, self._left, slopes * filled.T[self._right])
        np.add.at(totals.T, self._right, slopes * filled.T[self._left])
        self._expressions.pull_back(filled, totals)
        return totals[:, 1 : 1 + len(self._inputs)]

    def multiples(self, column: int) -> list[Any]:
        """The column as a sum of numbers and multiples of the original symbols."""
        row, factors = self._matrix[[column]], [1, *map(sympy.Symbol, self._inputs)]
        left, right = self._left[row.indices], self._right[row.indices]
        if left.any() or (right >= len(factors)).any():
            raise ValueError(
                f"An angle is not linear in {sorted(self.sources[column])}, and TFQ's layers take "
                "no other. Use a layer of this package with backend='tfq', which computes it."
            )
        return [float(scale) * factors[k] for scale, k in zip(row.data, right, strict=True)]

    def without_blocks(self, values: np.ndarray) -> "Rotations":
        """The same with each `Block` as a Trotter product that is accurate at `values`."""
        if not self.blocks:
            return self
        angles, count = self.exponents(values) * np.pi / 2, len(self.blocks)
        uses: dict[Words, list[np.ndarray]] = {}
        for block in self.blocks:
            uses.setdefault(block.words, []).append(angles[:, block.columns])
        steps = {k: synthesis.trotter_steps(k, np.vstack(v), count) for k, v in uses.items()}
        if (key := tuple(steps.values())) not in self._trotterized:
            self._trotterized[key] = self._rebuild(steps=steps)
        return self._trotterized[key]

    def _filled(self, values: np.ndarray) -> np.ndarray:
        for column in np.flatnonzero(~np.isfinite(values).all(axis=0)):
            raise ValueError(f"The symbol {self._inputs[column]} is NaN or infinite.")
        filled = np.ones((len(values), self._expressions.width))
        filled[:, 1 : 1 + len(self._inputs)] = values
        self._expressions.fill(filled)
        return filled

    def _operation(self, operation: cirq.Operation) -> Iterator[cirq.Operation]:
        if _stays(operation, self._elementary):
            yield operation
        else:
            for primitive in self._lowering.lower([operation]):
                yield from self._primitive(primitive, 0)

    def _primitive(self, primitive: Any, offset: int) -> Iterator[cirq.Operation]:
        if isinstance(primitive, Rotation):
            yield from self._rotation(primitive, offset, 1.0)
        elif isinstance(primitive, Repeat):
            for step, part in itertools.product(range(primitive.steps), primitive.body):
                yield from self._primitive(part, offset + step * primitive.stride)
        elif isinstance(primitive, Evolution):
            yield from self._block(primitive.terms, offset)
        elif isinstance(primitive, Fused):
            # Under controls, a rotation is one of P times each word of their projector.
            (factor,), controls = primitive.factors, list(bits(primitive.controls))
            for chosen in itertools.product(*((0, bit) for bit in controls)):
                sign = (-1) ** (sum(chosen) & primitive.control_values).bit_count()
                term = factor._replace(z=factor.z | sum(chosen))  # type: ignore[union-attr,call-arg]
                yield from self._rotation(term, offset, sign / 2 ** len(controls))  # type: ignore[arg-type]
        else:
            yield from self._matrix_gates(primitive)

    def _matrix_gates(self, primitive: Matrix) -> Iterator[cirq.Operation]:
        controls = list(bits(primitive.controls))
        targets = [self._qubits[mask] for mask in primitive.targets]
        operation = cirq.MatrixGate(primitive.matrix, unitary_check=False).on(*targets)
        if controls:
            values = [int(bool(bit & primitive.control_values)) for bit in controls]
            qubits = [self._qubits[bit] for bit in controls]
            operation = operation.controlled_by(*qubits, control_values=values)
        for part in synthesis.simple_gates(operation) if self._elementary else [operation]:
            yield from self._operation(part)

    def _block(self, terms: Sequence[Rotation], offset: int) -> Iterator[cirq.Operation]:
        masks = list(bits(functools.reduce(int.__or__, (term.x | term.z for term in terms))))
        words = tuple("".join(_letter(term, bit) for bit in masks) for term in terms)
        if self._steps:
            for index, share in synthesis.trotter_sequence(words, self._steps[words]):
                yield from self._rotation(terms[index], offset, share)
            return
        block = Block(words, [], [], [])
        self.blocks.append(block)

        def evolution(columns: list[int], scale: float) -> cirq.Operation:
            columns += [self._column(term, offset, scale) for term in terms]
            gate = PauliEvolution(words, map(self._symbol, columns), np.pi / 2)
            return gate.on(*(self._qubits[bit] for bit in masks))

        yield evolution(block.columns, 1.0)
        if self._opened:
            for term in terms:
                block.probes.append(len(self._columns))
                yield from self._rotation(term, offset, 0.0)
            yield evolution(block.rest, 0.0)

    def _rotation(self, term: Rotation, offset: int, scale: float) -> Iterator[cirq.Operation]:
        if word := {self._qubits[bit]: _letter(term, bit) for bit in bits(term.x | term.z)}:
            yield from synthesis.power(word, self._symbol(self._column(term, offset, scale)))

    def _column(self, term: Rotation, offset: int, scale: float) -> int:
        use = len(self._columns) if self._opened else 0
        key = term.slot + offset, -scale if term.negate else scale, use
        return self._columns.setdefault(key, len(self._columns))

    def _symbol(self, column: int) -> sympy.Symbol:
        return sympy.Symbol(f"{self._prefix}{column}")


def is_channel(operation: cirq.Operation) -> bool:
    """Whether this is noise, and neither a unitary nor a measurement."""
    if cirq.is_parameterized(operation) or cirq.has_unitary(operation):
        return False
    return cirq.has_kraus(operation) and not cirq.is_measurement(operation)


def _stays(operation: cirq.Operation, elementary: bool) -> bool:
    if is_channel(operation) or operation.gate in synthesis.FIXED_GATES:
        return True
    is_plain = type(operation.gate).__module__.startswith("cirq") and len(operation.qubits) > 0
    return is_plain and not elementary and cirq.has_unitary(operation)


def _unrolled(operations: Iterable[cirq.Operation]) -> Iterator[cirq.Operation]:
    for operation in operations:
        if isinstance(operation.untagged, cirq.CircuitOperation):
            yield from _unrolled(cirq.decompose_once(operation.untagged))
        else:
            yield operation


def _letter(term: Rotation, bit: int) -> str:
    return "IXZY"[bool(term.x & bit) + 2 * bool(term.z & bit)]
