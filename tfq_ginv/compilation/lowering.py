"""From Cirq operations to primitives, with every global phase kept."""

import functools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import sympy

from tfq_ginv import gates, paulis
from tfq_ginv.compilation.expressions import Expressions, Form, combine, is_constant
from tfq_ginv.compilation.primitives import (
    Evolution,
    Fused,
    Matrix,
    Primitive,
    Repeat,
    Rotation,
    support,
)
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.limits import WIDEST_MATRIX
from tfq_ginv.paulis import Word, bits

Terms = Sequence[tuple[Word, Form]]

_NARROW = 4  # Up to this many qubits a gate's matrix beats its decomposition.
_HADAMARD = cirq.unitary(cirq.H)
_Y_TO_Z = cirq.unitary(cirq.X**0.5)
_NOT = cirq.unitary(cirq.X)


class Lowering:
    """Lowers operations on `qubits`, and collects their angles in `slots`."""

    def __init__(self, qubits: Sequence[cirq.Qid], expressions: Expressions) -> None:
        self.masks = {qubit: 1 << bit for bit, qubit in enumerate(reversed(qubits))}
        self.slots = Slots()
        self._form = expressions.form

    def lower(self, operations: Iterable[cirq.Operation]) -> Iterator[Primitive]:
        for operation in operations:
            try:
                yield from self._lower(operation.untagged)
            except ValueError as error:
                raise ValueError(f"Cannot run the gate {describe(operation)}. {error}") from None

    def _lower(self, operation: cirq.Operation, control: Word = (0, 0)) -> Iterator[Primitive]:
        """`control` is a mask of control qubits and the values that they must have."""
        gate, targets = operation.gate, [self.masks[qubit] for qubit in operation.qubits]
        if isinstance(gate, cirq.IdentityGate | cirq.WaitGate):
            return
        if isinstance(gate, cirq.ThreeQubitDiagonalGate):
            # Cirq decomposes this gate wrongly on qubits that are not in line.
            operation = cirq.DiagonalGate(gate.diag_angles_radians).on(*operation.qubits)
        if isinstance(gate, cirq.ControlledGate):
            count = gate.num_controls()
            operation = cirq.ControlledOperation(
                operation.qubits[:count],
                gate.sub_gate.on(*operation.qubits[count:]),
                gate.control_values,
            )
        if isinstance(operation, cirq.ControlledOperation):
            masks = targets[: len(operation.controls)]
            for values in sorted(set(operation.control_values.expand())):
                inner = control[0] | sum(masks), control[1] | sum(map(operator.mul, masks, values))
                yield from self._lower(operation.sub_operation.untagged, inner)
        elif isinstance(gate, gates.ProductFormula) and not control[0]:
            yield self._repeat(gate, targets)
        elif isinstance(gate, gates.PauliEvolution) and not control[0] and gate.terms_commute:
            yield from self._commuting(gate, targets)
        elif (terms := self._generator(gate, targets)) is not None:
            yield from self._exponential(terms, control)
        elif (parts := _decomposition(operation)) is not None:
            for part in parts:
                yield from self._lower(part.untagged, control)
        else:
            yield from self._matrix(_unitary(operation), targets, control)

    def _commuting(self, gate: gates.PauliEvolution, targets: list[int]) -> list[Rotation]:
        """Thousands of words may share a coefficient, and recur in every layer."""
        forms = {c: self._product(gate.time, c) for c in dict.fromkeys(gate.coefficients)}
        slots = {coefficient: self.slots.add(form) for coefficient, form in forms.items() if form}
        terms = zip(paulis.words(gate.words, tuple(targets)), gate.coefficients, strict=True)
        return [Rotation(x, z, slots[c]) for (x, z), c in terms if c in slots]

    def _generator(self, gate: Any, targets: list[int]) -> Terms | None:
        """The H with gate = exp(-i H), where the gate states one that is worth using."""
        if isinstance(gate, gates.PauliEvolution):
            forms = (self._product(gate.time, coefficient) for coefficient in gate.coefficients)
            return list(zip(paulis.words(gate.words, tuple(targets)), forms, strict=True))
        if isinstance(gate, cirq.PauliStringPhasorGate):
            plus, minus = self._form(gate.exponent_pos), self._form(gate.exponent_neg)
            word = paulis.word(gate.dense_pauli_string, targets)
            return [
                ((0, 0), combine((-math.pi / 2, plus), (-math.pi / 2, minus))),
                (word, combine((-math.pi / 2, plus), (math.pi / 2, minus))),
            ]
        if isinstance(gate, cirq.GlobalPhaseGate) and cirq.is_parameterized(gate):
            phase = sympy.expand(gate.coefficient).rewrite(sympy.exp).expand()
            logarithm = sympy.expand_log(sympy.log(phase), force=True)
            return [((0, 0), self._form(sympy.expand(sympy.I * logarithm)))]
        if isinstance(gate, cirq.EigenGate) and len(targets) <= _NARROW:
            if cirq.is_parameterized(gate._with_exponent(1.0)):
                return None
            components = gate._eigen_components()
            generator = sum((turns + gate.global_shift) * part for turns, part in components)
            words, exponent = paulis.expansion(np.asarray(generator)), self._form(gate.exponent)
            moving = sum(1 for (x, _), _ in words if x)
            if is_constant(exponent) and moving and sum(any(word) for word, _ in words) > 1:
                return None
            return self._placed(words, targets, combine((-math.pi, exponent)))
        return None

    def _product(self, first: Any, second: Any) -> Form:
        """The form of a product. Sympy multiplies slowly, so numbers are kept out of it."""
        forms = self._form(first), self._form(second)
        for number, other in (forms, forms[::-1]):
            if is_constant(number):
                return combine((number.get((0, 0), 0.0), other))
        return self._form(first * second)

    @staticmethod
    def _placed(words: list[tuple[Word, float]], targets: Sequence[int], factor: Form) -> Terms:
        return [
            ((paulis.spread(x, targets), paulis.spread(z, targets)), combine((weight, factor)))
            for (x, z), weight in words
        ]

    def _exponential(self, terms: Terms, control: Word) -> Iterator[Primitive]:
        terms = [(word, form) for word, form in terms if form]
        for cluster in paulis.clusters([word for word, _ in terms]):
            part = [terms[k] for k in cluster]
            if len(part) == 1:
                yield from self._rotation(*part[0], control)
                continue
            ratios = _ratios([form for _, form in part])
            targets = [*bits(functools.reduce(operator.or_, (x | z for (x, z), _ in part)))]
            if ratios is not None and len(targets) <= _NARROW:
                generator = sum(
                    ratio * paulis.matrix(word, targets)
                    for (word, _), ratio in zip(part, ratios, strict=True)
                )
                energies, basis = np.linalg.eigh(generator)
                diagonal = self._placed(paulis.expansion(np.diag(energies)), targets, part[0][1])
                yield Matrix(tuple(targets), basis.conj().T)
                yield from self._exponential(diagonal, control)
                yield Matrix(tuple(targets), basis)
            else:
                rotations = (
                    Rotation(*word, self.slots.add(form, periodic=False))
                    for word, form in projected(part, control)
                )
                yield Evolution(tuple(rotations), ratios_vary=ratios is None)

    def _rotation(self, word: Word, form: Form, control: Word) -> Iterator[Primitive]:
        (x, z), (controls, values) = word, control
        if not controls or (not x and controls.bit_count() <= 2):
            for term, share in projected([(word, form)], control):
                yield Rotation(*term, self.slots.add(share))
        elif not x | z:
            # A controlled phase is a rotation of one control qubit, under the others.
            last = controls & -controls
            terms = projected([(word, form)], (last, values & last))
            yield from self._exponential(terms, (controls ^ last, values & ~last))
        elif (x | z).bit_count() <= 2:
            yield Fused(tuple(bits(x | z)), (Rotation(x, z, self.slots.add(form)),), *control)
        else:
            root, *others = bits(x | z)
            change = [Matrix((bit,), _Y_TO_Z if bit & z else _HADAMARD) for bit in bits(x)]
            change += [Matrix((root,), _NOT, bit, bit) for bit in others]
            yield from change
            yield from self._rotation((0, root), form, control)
            yield from (step._replace(matrix=step.matrix.conj().T) for step in reversed(change))

    def _matrix(self, matrix: np.ndarray, targets: list[int], control: Word) -> Iterator[Primitive]:
        diagonal = np.diagonal(matrix)
        if len(targets) <= _NARROW and np.count_nonzero(matrix) == np.count_nonzero(diagonal):
            words = paulis.expansion(np.diag(-np.angle(diagonal)))
            yield from self._exponential(self._placed(words, targets, {(0, 0): 1.0}), control)
            return
        half = len(matrix) // 2
        if len(targets) > 2 and np.array_equal(matrix[:half], np.eye(half, 2 * half)):
            control = control[0] | targets[0], control[1] | targets[0]
            yield from self._matrix(matrix[half:, half:], targets[1:], control)
        else:
            yield Matrix(tuple(targets), matrix, *control)

    def _repeat(self, gate: gates.ProductFormula, targets: list[int]) -> Repeat:
        columns: dict[tuple[int, float, bool], int] = {}
        first, body = len(self.slots), list[Primitive]()
        for factor in gate.factors:
            terms = [
                (paulis.word(letters, targets), generator, weight)
                for generator in factor
                for letters, weight in gate.generators[generator]
            ]
            for cluster in paulis.clusters([word for word, _, _ in terms]):
                alone, part = len(cluster) == 1, [terms[k] for k in cluster]
                rotations = tuple(
                    Rotation(*word, first + columns.setdefault((g, weight, alone), len(columns)))
                    for word, g, weight in part
                )
                mixed = len({generator for _, generator, _ in part}) > 1
                body.append(rotations[0] if alone else Evolution(rotations, ratios_vary=mixed))
        weights = np.array([weight for _, weight, _ in columns])
        table = gate.schedule[:, [generator for generator, _, _ in columns]] * weights[:, None]
        forms = [self._form(parameter) for parameter in gate.parameters]
        self.slots.add_table(table, forms, [alone for _, _, alone in columns])
        return Repeat(tuple(body), len(table), len(columns))

    def without_phases(self, primitives: Iterable[Primitive]) -> tuple[list[Primitive], Rotation]:
        """Takes out the global phases, and returns their product separately."""
        rest, phases = [], []
        for primitive in primitives:
            if isinstance(primitive, Rotation) and not support(primitive):
                phases.append((1.0, self.slots.form(primitive.slot)))
            else:
                rest.append(primitive)
        return rest, Rotation(0, 0, self.slots.add(combine(*phases)))


def projected(terms: Terms, control: Word) -> Terms:
    """The terms times the projector onto the controls' values."""
    for bit in bits(control[0]):
        half = -0.5 if bit & control[1] else 0.5
        terms = [
            ((x, z | extra), combine((weight, form)))
            for (x, z), form in terms
            for extra, weight in ((0, 0.5), (bit, half))
        ]
    return terms


def _ratios(forms: Sequence[Form]) -> list[float] | None:
    """Each form as a multiple of the first, if all are."""
    first = forms[0]
    columns = next(iter(first))
    ratios = [form.get(columns, 0.0) / first[columns] for form in forms]
    for form, ratio in zip(forms, ratios, strict=True):
        if form.keys() != first.keys() or not all(
            math.isclose(form[key], ratio * first[key], rel_tol=1e-14) for key in first
        ):
            return None
    return ratios


def _decomposition(operation: cirq.Operation) -> list[cirq.Operation] | None:
    """The operation's parts, unless its matrix is the better or the only way to run it."""
    if operation.gate is not None and not cirq.is_parameterized(operation):
        # A user's decomposition may differ from the matrix by a phase, and the matrix decides.
        foreign = not type(operation.gate).__module__.startswith(("cirq", "tfq_ginv"))
        own_matrix = foreign and hasattr(operation.gate, "_unitary_")
        if len(operation.qubits) <= (WIDEST_MATRIX if own_matrix else _NARROW):
            return None
    if cirq.control_keys(operation) or isinstance(operation.gate, cirq.MatrixGate):
        return None
    parts = cirq.decompose_once(operation, None)
    own = set(operation.qubits)
    return parts if parts is not None and all(own.issuperset(p.qubits) for p in parts) else None


def _unitary(operation: cirq.Operation) -> np.ndarray:
    if len(operation.qubits) <= WIDEST_MATRIX:
        matrix = cirq.unitary(operation, None)
        if matrix is not None:
            if not np.allclose(matrix @ matrix.conj().T, np.eye(len(matrix)), atol=1e-5):
                raise ValueError("Its matrix is not unitary.")
            return matrix.astype(complex)
    if cirq.is_measurement(operation) or cirq.control_keys(operation):
        raise ValueError("It makes or reads a measurement: remove it, and pass a readout instead.")
    if cirq.is_parameterized(operation):
        raise ValueError("It has symbols but no `_decompose_` into gates that take them.")
    if len(operation.qubits) > WIDEST_MATRIX:
        raise ValueError(f"A gate on more than {WIDEST_MATRIX} qubits needs a decomposition.")
    if cirq.has_kraus(operation) and not isinstance(operation, cirq.PauliString):
        raise ValueError("It is a noise channel, and only unitary gates can run here.")
    raise ValueError("It is not unitary, or has neither a matrix nor a decomposition.")


def describe(operation: cirq.Operation) -> str:
    text = " ".join(str(operation).split())
    return text if len(text) <= 120 else text[:117] + "..."
