"""Gates as Pauli rotations whose exponents are bare symbols, computed from the circuit's own."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import cirq
import numpy as np
import scipy.sparse
import sympy

from tfq_ginv import limits
from tfq_ginv.compilation import operations, synthesis
from tfq_ginv.compilation.angles import Angles
from tfq_ginv.compilation.channels import gates_and_channels
from tfq_ginv.compilation.decomposition import Decomposer, exact_unitary, is_small
from tfq_ginv.compilation.expressions import Expressions, Form, combine, is_constant
from tfq_ginv.compilation.lowering import Lowering
from tfq_ginv.compilation.own_angles import OwnAngle, with_own_angles
from tfq_ginv.compilation.primitives import (
    Evolution,
    Fused,
    Matrix,
    Primitive,
    Repeat,
    Rotation,
    rotations,
)
from tfq_ginv.compilation.reading import Control
from tfq_ginv.gates import CompositeGate, PauliEvolution, ProductFormula
from tfq_ginv.paulis import bits

Words = tuple[str, ...]

NO_VALUES = np.empty((1, 0))
"""The one row of values of a circuit without symbols."""


@dataclasses.dataclass(frozen=True)
class Target:
    """What the receiver of a circuit takes. Each takes rotations, H, CNOT, CZ and channels.

    Attributes:
        keeps: Whether it takes a gate as it is, symbols and all.
        matrices: Whether it takes any matrix, under any controls.
        evolutions: Whether it takes a `PauliEvolution` whose terms do not commute.
        composites: Whether it takes a gate's parts as one gate, so that the moments stay.
        shifts: Whether to prepare for shifts: no column serves twice, gates keep their kind where
            they can, and evolutions get probes.
    """

    keeps: Callable[[cirq.Operation], bool] = lambda operation: False
    matrices: bool = True
    evolutions: bool = True
    composites: bool = True
    shifts: bool = False


ELEMENTARY = Target(matrices=False, evolutions=False, composites=False)
SHIFTS = Target(keeps=lambda operation: not cirq.is_parameterized(operation), shifts=True)


@dataclasses.dataclass
class EvolutionColumns:
    """An evolution under words that do not commute, and the columns of their exponents.

    For shifts it is followed by a `probe` rotation for each word, and then by the `rest` of the
    evolution. Both have the exponents 0.
    """

    words: Words
    columns: list[int] = dataclasses.field(default_factory=list)
    probes: list[int] = dataclasses.field(default_factory=list)
    rest: list[int] = dataclasses.field(default_factory=list)


class Rotations:
    """`circuit`, up to a global phase, with what `target` does not keep as rotations P**t.

    No rotation is controlled. Each t is a symbol, and a column of `exponents`. So are the symbols
    of the gates that are kept.

    Args:
        circuit: Its angles may be any expressions.
        inputs: Its symbols, in the column order of the values.
        prefix: What the new symbols' names start with.
        products: For the words of each evolution, the Trotter product that replaces it.

    Attributes:
        names: The columns' symbols.
        sources: For each column, the symbols of the gate that it comes from.
        degrees: The `OwnAngle.degree` of the columns that are such angles. Any other has 1.
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        inputs: Sequence[str],
        target: Target,
        *,
        prefix: str = "t",
        products: Mapping[Words, ProductFormula] | None = None,
    ) -> None:
        self.rebuilt = functools.partial(Rotations, circuit, inputs, target, prefix=prefix)
        while any(name.startswith(prefix) for name in inputs):
            prefix += "_"
        self.inputs, self.target, self._prefix = tuple(inputs), target, prefix
        self._products, self._expressions = products, Expressions(inputs)
        self.hazard = self._expressions.hazard
        self._lowering = Lowering(sorted(circuit.all_qubits()), self._expressions)
        self._qubits = {mask: qubit for qubit, mask in self._lowering.masks.items()}
        # A column is a slot times a scale. The third entry tells apart those that must not be one.
        self._columns: dict[tuple[int, float, int | str], int] = {}
        self.names: list[str] = []
        self.sources: list[frozenset[str]] = []
        self.degrees: dict[int, int] = {}
        self.evolutions: list[EvolutionColumns] = []
        moments = (new for old in operations.corrected(circuit) for new in self._moments(old))
        self.circuit = cirq.Circuit.from_moments(*moments)
        self._angles = Angles(self._lowering.slots.arrays())
        slots, scales = np.reshape([key[:2] for key in self._columns], (-1, 2)).T
        shape = len(slots), len(self._lowering.slots)
        self._scales = scipy.sparse.csr_array(
            (scales, slots.astype(int), np.arange(len(slots) + 1)), shape
        )

    def exponents(self, values: np.ndarray) -> np.ndarray:
        """[rows, names], from the values [rows, inputs]."""
        return (self._scales @ self._angles.of(self._filled(values)).T).T

    def points(self, values: np.ndarray) -> list[dict[str, float]]:
        """The `exponents` by name, for Cirq to resolve."""
        return [dict(zip(self.names, row, strict=True)) for row in self.exponents(values).tolist()]

    def pull_back(self, values: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """The gradient for `values`, from that for the exponents."""
        filled = self._filled(values)
        totals = np.zeros_like(filled)
        self._angles.pull_back(filled, (self._scales.T @ upstream.T).T, totals)
        self._expressions.pull_back(filled, totals)
        return totals[:, 1 : 1 + len(self.inputs)]

    def forms(self) -> list[Form]:
        """Each column's form."""
        slots = self._lowering.slots
        return [combine((scale, slots.form(slot))) for slot, scale, _ in self._columns]

    def _filled(self, values: np.ndarray) -> np.ndarray:
        for column in np.flatnonzero(~np.isfinite(values).all(axis=0)):
            raise ValueError(f"The symbol {self.inputs[column]} is NaN or infinite.")
        filled = np.ones((len(values), self._expressions.width))
        filled[:, 1 : 1 + len(self.inputs)] = values
        self._expressions.fill(filled)
        return filled

    def _moments(self, moment: cirq.Moment) -> Sequence[cirq.Moment]:
        """A sampler may add noise after each moment, so one stays one wherever it can."""
        found: list[cirq.Operation] = []
        for operation in moment:
            parts = list(self._operation(operation))
            if self.target.composites and len(parts) > 1:
                name = type(operation.gate).__name__
                parts = [CompositeGate.of(parts, operation.qubits, name).on(*operation.qubits)]
            found += parts
        return cirq.Circuit(found).moments or [cirq.Moment()]

    def _operation(self, operation: cirq.Operation) -> Iterator[cirq.Operation]:
        names = cirq.parameter_names(operation)
        if not names and cirq.is_parameterized(operation):
            operation = operations.resolve_parameters(operation, None)
        if operation.gate in synthesis.FIXED_GATES:
            yield operation
        elif isinstance(inner := operation.untagged, cirq.CircuitOperation):
            if self.target.keeps(operation):
                yield from self._kept(operation)
                return
            for part in inner.mapped_circuit().all_operations():
                yield from self._operation(part)
        elif operations.is_channel(operation):
            yield operation
        elif self.target.keeps(operation):
            yield from self._kept(operation)
        else:
            if self.target.shifts and (own := with_own_angles(operation, self._own_column)):
                yield own
            else:
                for primitive in self._lowering.lower([operation]):
                    yield from self._primitive(primitive, 0)
            self.sources += [frozenset(names)] * (len(self.names) - len(self.sources))

    def _own_column(self, angle: OwnAngle) -> cirq.TParamVal:
        form = self._expressions.form(angle.value)
        if is_constant(form):
            return form.get((0, 0), 0.0)
        column = self._column(self._lowering.slots.add(form, periodic=False), 1 / angle.unit)
        self.degrees[column] = angle.degree
        symbol = sympy.Symbol(self.names[column])
        return symbol if angle.unit == 1 else angle.unit * symbol

    def _kept(self, operation: cirq.Operation) -> Iterator[cirq.Operation]:
        """A gate that is kept is read all the same, so that it is refused as the engine would."""
        parts = gates_and_channels([operation])
        list(self._lowering.lower(part for part, is_channel in parts if not is_channel))
        for name in sorted(cirq.parameter_names(operation)):
            key = self._lowering.slots.add(self._expressions.form(sympy.Symbol(name))), 1.0, name
            if self._columns.setdefault(key, len(self.names)) == len(self.names):
                self.names.append(name)
                self.sources.append(frozenset([name]))
        # Within a function, a sweep does not find a symbol with assumptions by its name.
        if plain := {one.name: sympy.Symbol(one.name) for one in self._expressions.assumed}:
            operation = operations.resolve_parameters(operation, plain, recursive=False)
        yield operation

    def _primitive(self, primitive: Primitive, offset: int) -> Iterator[cirq.Operation]:
        if isinstance(primitive, Rotation):
            yield from self._rotation(primitive, offset, 1.0)
        elif isinstance(primitive, Repeat):
            for step, part in itertools.product(range(primitive.steps), primitive.body):
                yield from self._primitive(part, offset + step * primitive.stride)
        elif isinstance(primitive, Evolution):
            yield from self._evolution(primitive.terms, offset)
        elif isinstance(primitive, Fused):
            (term,) = rotations(primitive)
            for mask, weight in Control(*primitive[2:]).projector():
                yield from self._rotation(term._replace(z=term.z | mask), offset, weight)
        elif isinstance(primitive, Matrix):
            yield from self._matrix(primitive)

    def _matrix(self, primitive: Matrix) -> Iterator[cirq.Operation]:
        targets = [self._qubits[mask] for mask in primitive.targets]
        operation = cirq.MatrixGate(primitive.matrix, unitary_check=False).on(*targets)
        if controls := list(bits(primitive.controls)):
            values = [int(bool(bit & primitive.control_values)) for bit in controls]
            qubits = [self._qubits[bit] for bit in controls]
            operation = operation.controlled_by(*qubits, control_values=values)
        if self.target.matrices:
            yield operation
            return
        for part in Decomposer(is_small, widest_matrix=limits.WIDEST_MATRIX).decompose([operation]):
            if isinstance(part.gate, cirq.CZPowGate) or part.gate in synthesis.FIXED_GATES:
                yield from self._operation(part)
            elif part.qubits:
                for gate in synthesis.elementary_gates(exact_unitary(part), part.qubits):
                    yield from self._operation(gate)

    def _evolution(self, terms: Sequence[Rotation], offset: int) -> Iterator[cirq.Operation]:
        masks = list(bits(functools.reduce(int.__or__, (term.x | term.z for term in terms))))
        words = tuple("".join(_letter(term, bit) for bit in masks) for term in terms)
        if self._products:
            for index, share in _rotations_of(self._products[words]):
                yield from self._rotation(terms[index], offset, share)
            return
        self.evolutions.append(found := EvolutionColumns(words))

        def gate(columns: list[int], scale: float) -> cirq.Operation:
            columns += [self._term_column(term, offset, scale) for term in terms]
            symbols = (sympy.Symbol(self.names[column]) for column in columns)
            return PauliEvolution(words, symbols, np.pi / 2).on(
                *map(self._qubits.__getitem__, masks)
            )

        yield gate(found.columns, 1.0)
        if self.target.shifts:
            for term in terms:
                found.probes.append(len(self.names))
                yield from self._rotation(term, offset, 0.0)
            yield gate(found.rest, 0.0)

    def _rotation(self, term: Rotation, offset: int, scale: float) -> Iterator[cirq.Operation]:
        if word := {self._qubits[bit]: _letter(term, bit) for bit in bits(term.x | term.z)}:
            name = self.names[self._term_column(term, offset, scale)]
            yield from synthesis.word_power(word, sympy.Symbol(name))

    def _term_column(self, term: Rotation, offset: int, scale: float) -> int:
        return self._column(term.slot + offset, (-scale if term.negate else scale) * 2 / np.pi)

    def _column(self, slot: int, scale: float) -> int:
        count = len(self.names)
        key = slot, scale, count if self.target.shifts else 0
        if (column := self._columns.setdefault(key, count)) == count:
            self.names.append(f"{self._prefix}{column}")
        return column


def _rotations_of(product: ProductFormula) -> Iterator[tuple[int, float]]:
    """For each rotation, the index of its word and its share of that angle.

    The product is that of an evolution in which word k has the coefficient `Symbol(str(k))`.
    """
    owners = [int(*cirq.parameter_names(parameter)) for parameter in product.parameters]
    for step, factor in itertools.product(product.schedule, product.factors):
        for generator in factor:
            (column,) = np.flatnonzero(step[generator])
            yield owners[column], float(step[generator, column])


def _letter(term: Rotation, bit: int) -> str:
    return "IXZY"[bool(term.x & bit) + 2 * bool(term.z & bit)]
