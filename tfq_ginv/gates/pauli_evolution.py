"""Evolution under sums of Pauli words: exact, or in many steps. Each turns into the other."""

import numbers
import operator
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property

import cirq
import numpy as np
import scipy.sparse.linalg
import sympy
from numpy.typing import ArrayLike

from tfq_ginv import limits
from tfq_ginv.checks import finite_reals
from tfq_ginv.paulis import word_matrix
from tfq_ginv.paulis.strings import Real, as_real, as_words, pauli_terms, words_commute

from . import trotter
from .base import ValueGate

_DENSE_IS_FASTER_QUBITS = 6
_TERMS_SHOWN = 4
_CHARACTERS_SHOWN = 24
_NAMED_ROTATIONS = {"X": cirq.rx, "Y": cirq.ry, "Z": cirq.rz}
_NAMED_COUPLINGS: dict[str, type[cirq.EigenGate]] = {
    "XX": cirq.XXPowGate,
    "YY": cirq.YYPowGate,
    "ZZ": cirq.ZZPowGate,
}


class PauliEvolution(ValueGate):
    """exp(-i time sum_k coefficients[k] words[k]), global phase included.

    The gate is exact whether or not its terms commute. It decomposes into rotations only when
    they do; otherwise `trotterized` approximates it, and `trotter_error` says how well.
    Cirq's simulators apply it as a sparse matrix, in O(terms 2^n) memory.

    Args:
        words: Strings over "IXYZ" of one length; letter k acts on the gate's k-th qubit.
        coefficients: A real number or sympy expression for each word.
        time: A real number or sympy expression.

    >>> gate = PauliEvolution(["ZZ", "XI"], [1.0, 0.5], time=sympy.Symbol("t"))
    >>> print(gate)
    exp(-i t (ZZ + 0.5 XI))
    >>> gate.terms_commute
    False
    """

    def __init__(
        self, words: Iterable[str], coefficients: Iterable[Real], time: Real = 1.0
    ) -> None:
        self.words = as_words(words)
        given = tuple(coefficients)
        if len(given) != len(self.words):
            raise ValueError(f"Got {len(self.words)} words but {len(given)} coefficients.")
        self.coefficients = tuple(
            as_real(coefficient, f"The coefficient of {word}")
            for word, coefficient in zip(self.words, given, strict=True)
        )
        self.time = as_real(time, "time")

    @cached_property
    def terms_commute(self) -> bool:
        """Whether the gate is exactly a product of one rotation for each word."""
        return words_commute(tuple(word for word, _ in self._terms))

    def with_time(self, time: Real) -> "PauliEvolution":
        """The same sum for another time. The terms are shared, and not checked again."""
        gate = PauliEvolution(self.words[:1], [0.0], time)
        gate.words, gate.coefficients, gate._terms = self.words, self.coefficients, self._terms
        gate.terms_commute = self.terms_commute
        return gate

    def trotterized(self, steps: int, order: int = 2) -> "ProductFormula":
        """The Trotter-Suzuki approximation of order 1, 2, 4, 6 or 8, which decomposes fully."""
        return ProductFormula(*trotter.formula(self._terms, self.time, steps, order))

    def trotter_error(self, steps: int, order: int = 2) -> float:
        """An upper bound on the spectral norm of `trotterized(steps, order)` minus this gate."""
        if names := cirq.parameter_names(self):
            raise ValueError(f"The error depends on {sorted(names)}: resolve them first.")
        return trotter.error_bound(self._terms, self.time, steps, order)

    @cached_property
    def _terms(self) -> list[tuple[str, Real]]:
        terms = list(zip(self.words, self.coefficients, strict=True))
        return [term for term in terms if term[1] != 0] or terms[:1]

    def _num_qubits_(self) -> int:
        return len(self.words[0])

    def _parameter_names_(self) -> Set[str]:
        return cirq.parameter_names((*set(self.coefficients), self.time))

    def _resolve_parameters_(
        self, resolver: cirq.ParamResolver, recursive: bool
    ) -> "PauliEvolution":
        coefficients = [resolver.value_of(value, recursive) for value in self.coefficients]
        return PauliEvolution(self.words, coefficients, resolver.value_of(self.time, recursive))

    def __pow__(self, exponent: object) -> "PauliEvolution":
        if not isinstance(exponent, numbers.Real | sympy.Expr):
            return NotImplemented
        return self.with_time(self.time * exponent)

    def _decompose_(self, qubits: Sequence[cirq.Qid]) -> list[cirq.Operation] | None:
        if not self.terms_commute:
            return None
        return [_rotation(word, self.time * weight, qubits) for word, weight in self._terms]

    def _has_unitary_(self) -> bool:
        return not self._is_parameterized_()

    def _unitary_(self) -> np.ndarray:
        if self._is_parameterized_():
            return NotImplemented
        advice = "Simulate the circuit instead."
        limits.require_at_most(
            self.num_qubits(), limits.EVOLUTION_MATRIX_QUBITS, "a matrix's qubits", advice
        )
        energies, vectors = np.linalg.eigh(self._hamiltonian().toarray())
        return (vectors * np.exp(-1j * self.time * energies)) @ vectors.conj().T

    def _apply_unitary_(self, args: cirq.ApplyUnitaryArgs) -> np.ndarray:
        if self._is_parameterized_():
            return NotImplemented
        leading = range(len(args.axes))
        tensor = np.moveaxis(args.target_tensor, args.axes, leading)
        states = self._evolved(tensor.reshape(2 ** len(args.axes), -1))
        np.moveaxis(args.available_buffer, args.axes, leading)[...] = states.reshape(tensor.shape)
        return args.available_buffer

    def _evolved(self, columns: np.ndarray) -> np.ndarray:
        if self.terms_commute:
            for word, weight in self._terms:
                angle = self.time * weight
                turned = word_matrix(word) @ columns
                columns = np.cos(angle) * columns - 1j * np.sin(angle) * turned
            return columns
        if self.num_qubits() <= _DENSE_IS_FASTER_QUBITS:
            return self._unitary_() @ columns
        return scipy.sparse.linalg.expm_multiply(-1j * self.time * self._hamiltonian(), columns)

    def _hamiltonian(self) -> scipy.sparse.csr_array:
        return sum(weight * word_matrix(word) for word, weight in self._terms)

    def __str__(self) -> str:
        terms = ""
        if len(self._terms) <= _TERMS_SHOWN:
            terms = " + ".join(f"{_factor(weight)}{word or 'I'}" for word, weight in self._terms)
        if not 0 < len(terms) <= _CHARACTERS_SHOWN:
            kinds = [*dict.fromkeys(word.replace("I", "") or "I" for word, _ in self._terms)]
            kinds[_TERMS_SHOWN:] = ["..."] * (len(kinds) > _TERMS_SHOWN)
            terms = f"{len(self._terms)} term{'s' * (len(self._terms) > 1)}: {', '.join(kinds)}"
        return f"exp(-i {_factor(self.time)}({terms.replace('+ -', '- ')}))"


def evolve(pauli_sum: cirq.PauliSumLike, time: Real = 1.0) -> cirq.Operation:
    """exp(-i time pauli_sum) as a `PauliEvolution` on the Hermitian sum's sorted qubits.

    >>> a, b = cirq.LineQubit.range(2)
    >>> print(evolve(cirq.Z(a) * cirq.Z(b) + cirq.X(a), 0.3))
    exp(-i 0.3 (ZZ + XI))(q(0), q(1))
    """
    terms = cirq.PauliSum.wrap(pauli_sum)
    words, coefficients = pauli_terms(terms, terms.qubits)
    return PauliEvolution(words or [""], coefficients or [0.0], time).on(*terms.qubits)


def _rotation(word: str, angle: Real, qubits: Sequence[cirq.Qid]) -> cirq.Operation:
    """exp(-i angle word), as the most widely supported Cirq gate."""
    letters = word.replace("I", "")
    support = [qubit for qubit, letter in zip(qubits, word, strict=True) if letter != "I"]
    symbolic = isinstance(angle, sympy.Expr)
    if not letters:
        phase = sympy.exp(-sympy.I * angle) if symbolic else np.exp(-1j * angle)
        return cirq.global_phase_operation(phase)
    if letters in _NAMED_ROTATIONS:
        return _NAMED_ROTATIONS[letters](2 * angle).on(*support)
    half_turns = angle / np.pi
    if letters in _NAMED_COUPLINGS:
        return _NAMED_COUPLINGS[letters](exponent=2 * half_turns, global_shift=-0.5).on(*support)
    return cirq.PauliStringPhasor(
        cirq.DensePauliString(letters).on(*support),
        exponent_neg=half_turns,
        exponent_pos=-half_turns,
    )


def _factor(value: Real) -> str:
    if isinstance(value, float):
        text = f"{value:.3g} "
        return {"1 ": "", "-1 ": "-"}.get(text, text)
    return f"({value}) " if value.is_Add else f"{value} "


class ProductFormula(ValueGate):
    """Steps m = 0, 1, ... that each apply, for every factor in order,

        exp(-i sum_{g in factor} (schedule[m, g] . parameters) generators[g]).

    Building, hashing and saving it cost one pass over `schedule`. It decomposes exactly into one
    `PauliEvolution` for each step and factor.

    Args:
        generators: Pauli sums, each a sequence of (word, real number).
        factors: For each factor, the indices of the generators that it evolves under together.
        schedule: Real array [steps, generators, parameters].
        parameters: Real numbers or sympy expressions. Include 1.0 for angles that are constant.

    An anneal from X + X to x ZZ:

    >>> import sympy
    >>> ramp = np.linspace(0, 1, 1000)
    >>> schedule = np.zeros((1000, 2, 2))
    >>> schedule[:, 0, 0], schedule[:, 1, 1] = 0.1 * (1 - ramp), 0.1 * ramp
    >>> generators = [[("XI", 1), ("IX", 1)], [("ZZ", 1)]]
    >>> print(ProductFormula(generators, [[0], [1]], schedule, [1, sympy.Symbol("x")]))
    ProductFormula(1000 steps, x)
    """

    def __init__(
        self,
        generators: Iterable[Iterable[tuple[str, float]]],
        factors: Iterable[Iterable[int]],
        schedule: ArrayLike,
        parameters: Iterable[Real],
    ) -> None:
        self.generators = tuple(
            tuple((word, _as_number(weight, word)) for word, weight in generator)
            for generator in generators
        )
        self._width = len(as_words(word for terms in self.generators for word, _ in terms)[0])
        self.factors = tuple(tuple(map(operator.index, factor)) for factor in factors)
        for factor in self.factors:
            if not all(0 <= index < len(self.generators) for index in factor):
                raise ValueError(
                    f"The factor {factor} must index the {len(self.generators)} generators."
                )
        self.parameters = tuple(as_real(parameter, "A parameter") for parameter in parameters)
        self.schedule = _as_schedule(schedule, len(self.generators), len(self.parameters))

    @cached_property
    def _value(self) -> tuple:
        return self.generators, self.factors, self.schedule.tobytes(), self.parameters

    def _num_qubits_(self) -> int:
        return self._width

    def _parameter_names_(self) -> Set[str]:
        return cirq.parameter_names(self.parameters)

    def _resolve_parameters_(
        self, resolver: cirq.ParamResolver, recursive: bool
    ) -> "ProductFormula":
        parameters = [resolver.value_of(parameter, recursive) for parameter in self.parameters]
        return ProductFormula(self.generators, self.factors, self.schedule, parameters)

    def __pow__(self, exponent: object) -> "ProductFormula":
        if not isinstance(exponent, numbers.Real) or not float(exponent).is_integer():
            return NotImplemented
        repeats = int(float(exponent))
        factors, schedule = self.factors, self.schedule
        if repeats < 0:
            factors, schedule = factors[::-1], -schedule[::-1]
        schedule = np.tile(schedule, (abs(repeats), 1, 1))
        return ProductFormula(self.generators, factors, schedule, self.parameters)

    def _decompose_(self, qubits: Sequence[cirq.Qid]) -> Iterator[cirq.Operation]:
        for step in self.schedule.tolist():
            angles = [
                sum(
                    weight * value
                    for weight, value in zip(row, self.parameters, strict=True)
                    if weight
                )
                for row in step
            ]
            for factor in self.factors:
                terms = [
                    (word, weight * angles[index])
                    for index in factor
                    for word, weight in self.generators[index]
                ]
                if terms:
                    words, coefficients = zip(*terms, strict=True)
                    yield PauliEvolution(words, coefficients).on(*qubits)

    def _has_unitary_(self) -> bool:
        return not self._is_parameterized_()

    def __str__(self) -> str:
        details = [f"{len(self.schedule)} steps", *sorted(self._parameter_names_())]
        return f"ProductFormula({', '.join(details)})"


def _as_number(weight: object, word: str) -> float:
    number = as_real(weight, f"The coefficient of {word}")
    if not isinstance(number, float):
        raise ValueError(
            f"The coefficient of {word} must be a number, got {weight}. Put symbols in parameters."
        )
    return number


def _as_schedule(schedule: ArrayLike, generators: int, parameters: int) -> np.ndarray:
    array = np.asarray(schedule)
    finite_reals(array, "schedule")
    if array.shape == (0,):
        array = array.reshape(0, generators, parameters)
    if array.shape[1:] != (generators, parameters):
        raise ValueError(
            f"schedule must have the shape [steps, {generators} generators, {parameters} "
            f"parameters], got {list(array.shape)}."
        )
    # Adding zero makes a copy, and turns -0.0 into 0.0 so that equal schedules have equal bytes.
    array = np.add(array, 0.0, dtype=np.float64, order="C")
    array.flags.writeable = False
    return array
