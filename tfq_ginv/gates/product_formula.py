"""Many steps of one shape, held as one gate."""

import numbers
import operator
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from typing import Any

import cirq
import numpy as np
from numpy.typing import ArrayLike

from tfq_ginv.checks import finite_reals
from tfq_ginv.paulis.strings import Real, as_real, as_words

from .base import ValueGate
from .pauli_evolution import PauliEvolution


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

    def __pow__(self, exponent: Any) -> "ProductFormula":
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


def _as_number(weight: Any, word: str) -> float:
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
