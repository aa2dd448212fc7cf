"""Real vector spaces of Hermitian operators, whose elements are built on demand."""

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np

from tfq_ginv.groups.paulis import Terms, TooLargeError


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Operator:
    """A Hermitian operator that is written out only on request, as it may have 10^16 terms.

    Attributes:
        qubits: The qubits of its matrix, most significant first.
        label: What it is, in a few words.
    """

    qubits: Sequence[cirq.Qid]
    label: str
    build: Callable[[], Terms]

    @functools.cached_property
    def terms(self) -> Terms:
        return self.build()

    def pauli_sum(self) -> cirq.PauliSum:
        """Its Pauli terms, if there are at most 300,000."""
        return self.terms.pauli_sum(self.qubits)

    def matrix(self) -> np.ndarray:
        """Its matrix on all the qubits, if there are at most 12."""
        return self.terms.matrix()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.matrix(), dtype)

    def __repr__(self) -> str:
        return f"<Operator: {self.label}>"


class Basis(Sequence):
    """Linearly independent Hermitian operators, as a lazy sequence.

    Attributes:
        qubits: The qubits on which they act.
        dimension: How many there are. Unlike `len`, it may exceed 2^63.
    """

    def __init__(
        self, qubits: Sequence[cirq.Qid], dimension: int, element: Callable[[int], Any]
    ) -> None:
        self.qubits, self.dimension, self._element = tuple(qubits), dimension, element

    @staticmethod
    def of(qubits: Sequence[cirq.Qid], operators: Sequence[Terms]) -> "Basis":
        return Basis(qubits, len(operators), lambda index: listed(qubits, operators[index]))

    def __len__(self) -> int:
        if self.dimension > sys.maxsize:
            raise TooLargeError(f"{self!r} is too large for len(): use .dimension.")
        return self.dimension

    def __bool__(self) -> bool:
        return self.dimension > 0

    def __getitem__(self, index: Any) -> Any:
        indices = range(self.dimension)
        if isinstance(index, slice):
            return [self._element(position) for position in indices[index]]
        if not -self.dimension <= operator.index(index) < self.dimension:
            raise IndexError(f"Index {index} is out of range for {self!r}.")
        return self._element(indices[index])

    def __iter__(self) -> Iterator[Any]:
        return map(self._element, range(self.dimension))

    def __repr__(self) -> str:
        return f"<Basis of {self.dimension} operators on {len(self.qubits)} qubits>"


def listed(qubits: Sequence[cirq.Qid], terms: Terms) -> Operator:
    """The operator of `terms`, scaled so that the sizes of its coefficients add up to 1."""
    (first,) = Terms(terms.words[:1], terms.coefficients[:1]).strings()
    label = first if len(terms.words) == 1 else f"{first} and {len(terms.words) - 1} more words"
    return Operator(qubits, label, lambda: terms.scaled(1 / abs(terms.coefficients).sum()))
