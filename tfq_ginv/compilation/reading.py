"""The one reading of a gate: as exponentials of Pauli sums and as matrices, with its phase."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv import gates, limits, paulis
from tfq_ginv.compilation import operations
from tfq_ginv.compilation.expressions import Form, combine, is_constant
from tfq_ginv.paulis import Word, bits
from tfq_ginv.paulis.dense import walsh_hadamard

NARROW = 4  # Up to this many qubits a gate's matrix beats its decomposition.

WordForms = Sequence[tuple[Word, Form]]

# These come by the thousand, and have nothing but an exponent and a shift.
_POWERS = cirq.XXPowGate, cirq.YYPowGate, cirq.ZZPowGate, cirq.CZPowGate, cirq.CXPowGate
_PLAIN_GATES: dict[type, type] = {kind: kind for kind in (*_POWERS, cirq.ISwapPowGate)}
_PLAIN_GATES |= {cirq.Rx: cirq.XPowGate, cirq.Ry: cirq.YPowGate, cirq.Rz: cirq.ZPowGate}
_DIAGONAL_GATES = (cirq.DiagonalGate, cirq.TwoQubitDiagonalGate, cirq.ThreeQubitDiagonalGate)


class Control(NamedTuple):
    """A mask of control qubits, and the values that they must have."""

    mask: int = 0
    values: int = 0

    def projector(self) -> list[tuple[int, float]]:
        """The projector onto those values, as masks of Z with their weights."""
        terms = [(0, 1.0)]
        for bit in bits(self.mask):
            halves = (0, 0.5), (bit, -0.5 if bit & self.values else 0.5)
            terms = [(z | extra, weight * half) for z, weight in terms for extra, half in halves]
        return terms


class Exponential(NamedTuple):
    """exp(-i terms). Where it is known that they `commute`, nobody need compare them."""

    terms: WordForms
    control: Control
    commute: bool = False


class Constant(NamedTuple):
    """A unitary matrix. The first of `targets` is the most significant qubit of its index."""

    matrix: np.ndarray
    targets: list[int]
    control: Control


class Formula(NamedTuple):
    """An uncontrolled product formula, whose many steps stay in one table."""

    gate: gates.ProductFormula
    targets: list[int]


Factor = Exponential | Constant | Formula


class Reader:
    """Reads operations on `qubits`. `form` turns each angle into a form."""

    def __init__(self, qubits: Sequence[cirq.Qid], form: Callable[[cirq.TParamVal], Form]) -> None:
        self.masks = {qubit: 1 << bit for bit, qubit in enumerate(reversed(qubits))}
        self._form = form

    def read(self, operation: cirq.Operation) -> Iterator[Factor]:
        """The factors in the order in which they act."""
        return self._read(operations.corrected(operation.untagged), Control())

    def _read(self, operation: cirq.Operation, control: Control) -> Iterator[Factor]:
        targets = [self.masks[qubit] for qubit in operation.qubits]
        if (controlled := operations.as_controlled(operation)) is not None:
            masks = targets[: len(controlled.controls)]
            for values in sorted(set(controlled.control_values.expand())):
                ones = sum(map(operator.mul, masks, values))
                inner = Control(control.mask | sum(masks), control.values | ones)
                yield from self._read(controlled.sub_operation.untagged, inner)
        elif isinstance(gate := operation.gate, cirq.IdentityGate | cirq.WaitGate):
            return
        elif isinstance(gate, gates.ProductFormula) and not control.mask:
            yield Formula(gate, targets)
        elif isinstance(gate, gates.PauliEvolution):
            # Thousands of words may share a coefficient, and recur in every layer.
            forms = {c: self._product(gate.time, c) for c in dict.fromkeys(gate.coefficients)}
            terms = zip(paulis.words(gate.words, tuple(targets)), gate.coefficients, strict=True)
            yield Exponential([(word, forms[c]) for word, c in terms], control, gate.terms_commute)
        elif (generator := self._generator(gate, targets)) is not None:
            yield Exponential(generator, control)
        elif not _is_matrix(operation) and (parts := operations.parts(operation)) is not None:
            for part in parts:
                yield from self._read(part.untagged, control)
        else:
            yield Constant(operations.unitary(operation), targets, control)

    def _generator(self, gate: cirq.Gate | None, targets: list[int]) -> WordForms | None:
        """The H with gate = exp(-i H), where Cirq's gate states one that is worth using."""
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
        if isinstance(gate, _DIAGONAL_GATES):
            return _diagonal([*map(self._form, gate.diag_angles_radians)], targets)
        if isinstance(gate, cirq.EigenGate) and len(targets) <= NARROW:
            plain = _PLAIN_GATES.get(type(gate))
            unit = _plain_words(plain, gate.global_shift) if plain else _unit_words(gate)
            if unit is None:
                return None
            exponent = self._form(gate.exponent)
            terms = _placed(unit, targets, combine((-math.pi, exponent)))
            words = [word for word, _ in terms if word != (0, 0)]
            if is_constant(exponent) and len(words) > 1 and any(x for x, _ in words):
                return None
            return terms
        return None

    def _product(self, first: cirq.TParamVal, second: cirq.TParamVal) -> Form:
        """The form of a product. Sympy multiplies slowly, so numbers are kept out of it."""
        forms = self._form(first), self._form(second)
        for number, other in (forms, forms[::-1]):
            if is_constant(number):
                return combine((number.get((0, 0), 0.0), other))
        return self._form(first * second)


def _unit_words(gate: cirq.EigenGate) -> list[tuple[Word, float]] | None:
    """The G with gate = exp(i pi exponent G), unless that has symbols too."""
    if cirq.is_parameterized(gate._with_exponent(1.0)):
        return None
    parts = ((turns + gate.global_shift) * part for turns, part in gate._eigen_components())
    return paulis.expansion(np.asarray(sum(parts)))


@functools.lru_cache(maxsize=256)
def _plain_words(kind: type[cirq.EigenGate], shift: float) -> list[tuple[Word, float]] | None:
    return _unit_words(kind(global_shift=shift))


def expanded(hermitian: np.ndarray, targets: Sequence[int], factor: Form) -> WordForms:
    """`factor` times a matrix on `targets`, as words."""
    return _placed(paulis.expansion(hermitian), targets, factor)


def _placed(words: list[tuple[Word, float]], targets: Sequence[int], factor: Form) -> WordForms:
    return [
        ((paulis.spread(x, targets), paulis.spread(z, targets)), combine((weight, factor)))
        for (x, z), weight in words
    ]


def projected(terms: WordForms, control: Control) -> WordForms:
    """The terms times the projector onto the controls' values."""
    if not control.mask:
        return terms
    pairs = itertools.product(terms, control.projector())
    return [((x, z | mask), combine((weight, form))) for ((x, z), form), (mask, weight) in pairs]


def _diagonal(phases: list[Form], targets: list[int]) -> WordForms:
    """The generator of diag(exp(i phases))."""
    keys = list(dict.fromkeys(key for phase in phases for key in phase))
    table = np.array([[phase.get(key, 0.0) for key in keys] for phase in phases])
    return [
        ((0, paulis.spread(z, targets)), {k: s for k, s in zip(keys, scales, strict=True) if s})
        for z, scales in enumerate((-walsh_hadamard(table) / len(table)).tolist())
    ]


def _is_matrix(operation: cirq.Operation) -> bool:
    """Whether the operation's matrix is a better way to run it than its parts."""
    if operation.gate is None or cirq.is_parameterized(operation):
        return False
    widest = limits.WIDEST_MATRIX if operations.has_own_matrix(operation) else NARROW
    return len(operation.qubits) <= widest
