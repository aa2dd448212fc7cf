"""From Cirq operations to primitives, with every global phase kept."""

import functools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence

import cirq
import numpy as np

from tfq_ginv import gates, paulis
from tfq_ginv.compilation.expressions import ONE, Expressions, Form
from tfq_ginv.compilation.operations import describe
from tfq_ginv.compilation.primitives import (
    Evolution,
    Fused,
    Matrix,
    Primitive,
    Repeat,
    Rotation,
)
from tfq_ginv.compilation.reading import (
    NARROW,
    Constant,
    Control,
    Factor,
    Formula,
    Reader,
    WordForms,
    expanded,
    projected,
)
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.paulis import Word, bits

_HADAMARD = cirq.unitary(cirq.H)
_Y_TO_Z = cirq.unitary(cirq.X**0.5)
_NOT = cirq.unitary(cirq.X)


class Lowering:
    """Lowers operations on `qubits`, and collects their angles in `slots`."""

    def __init__(self, qubits: Sequence[cirq.Qid], expressions: Expressions) -> None:
        self._form = expressions.form
        self._reader = Reader(qubits, self._form)
        self.masks = self._reader.masks
        self.slots = Slots()

    def lower(self, operations: Iterable[cirq.Operation]) -> Iterator[Primitive]:
        for operation in operations:
            try:
                for factor in self._reader.read(operation):
                    yield from self._factor(factor)
            except ValueError as error:
                raise ValueError(f"Cannot run the gate {describe(operation)}. {error}") from None

    def _factor(self, factor: Factor) -> Iterable[Primitive]:
        if isinstance(factor, Formula):
            return [self._repeat(*factor)]
        if isinstance(factor, Constant):
            return self._matrix(*factor)
        if factor.control.mask or not factor.commute:
            return self._exponential(factor.terms, factor.control)
        # Thousands of words may share one form, which is slow to look up.
        forms = {id(form): form for _, form in factor.terms if form}
        slots = {key: self.slots.add(form) for key, form in forms.items()}
        return [Rotation(x, z, slots[id(form)]) for (x, z), form in factor.terms if form]

    def _exponential(self, terms: WordForms, control: Control) -> Iterator[Primitive]:
        terms = [(word, form) for word, form in terms if form]
        for cluster in paulis.clusters([word for word, _ in terms]):
            part = [terms[k] for k in cluster]
            if len(part) == 1:
                yield from self._rotation(*part[0], control)
                continue
            ratios = _ratios([form for _, form in part])
            targets = [*bits(functools.reduce(operator.or_, (x | z for (x, z), _ in part)))]
            if ratios is not None and len(targets) <= NARROW:
                generator = sum(
                    ratio * paulis.matrix(word, targets)
                    for (word, _), ratio in zip(part, ratios, strict=True)
                )
                energies, basis = np.linalg.eigh(generator)
                diagonal = expanded(np.diag(energies), targets, part[0][1])
                yield Matrix(tuple(targets), basis.conj().T)
                yield from self._exponential(diagonal, control)
                yield Matrix(tuple(targets), basis)
            else:
                rotations = (
                    Rotation(*word, self.slots.add(form, periodic=False))
                    for word, form in projected(part, control)
                )
                yield Evolution(tuple(rotations), ratios_vary=ratios is None)

    def _rotation(self, word: Word, form: Form, control: Control) -> Iterator[Primitive]:
        (x, z), (controls, values) = word, control
        if not controls or (not x and controls.bit_count() <= 2):
            for term, share in projected([(word, form)], control):
                yield Rotation(*term, self.slots.add(share))
        elif not x | z:
            # A controlled phase is a rotation of one control qubit, under the others.
            last = controls & -controls
            terms = projected([(word, form)], Control(last, values & last))
            yield from self._exponential(terms, Control(controls ^ last, values & ~last))
        elif (x | z).bit_count() <= 2:
            yield Fused(tuple(bits(x | z)), (Rotation(x, z, self.slots.add(form)),), *control)
        else:
            root, *others = bits(x | z)
            change = [Matrix((bit,), _Y_TO_Z if bit & z else _HADAMARD) for bit in bits(x)]
            change += [Matrix((root,), _NOT, bit, bit) for bit in others]
            yield from change
            yield from self._rotation((0, root), form, control)
            yield from (step._replace(matrix=step.matrix.conj().T) for step in reversed(change))

    def _matrix(
        self, matrix: np.ndarray, targets: list[int], control: Control
    ) -> Iterator[Primitive]:
        diagonal = np.diagonal(matrix)
        if len(targets) <= NARROW and np.count_nonzero(matrix) == np.count_nonzero(diagonal):
            terms = expanded(np.diag(-np.angle(diagonal)), targets, ONE)
            yield from self._exponential(terms, control)
            return
        half = len(matrix) // 2
        if len(targets) > 2 and np.array_equal(matrix[:half], np.eye(half, 2 * half)):
            control = Control(control.mask | targets[0], control.values | targets[0])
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
