"""Real vector spaces of Hermitian operators, whose elements are built on demand."""

import contextlib
import dataclasses
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import numpy.typing as npt

from tfq_ginv import display, limits
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.values import state_with_closures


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

    __getstate__ = state_with_closures

    @functools.cached_property
    def terms(self) -> Terms:
        return self.build()

    def pauli_sum(self) -> cirq.PauliSum:
        """Its Pauli terms, if there are at most 300,000."""
        return self.terms.pauli_sum(self.qubits)

    def matrix(self) -> np.ndarray:
        """Its matrix on all the qubits, if there are at most 12."""
        return self.terms.matrix()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.matrix(), dtype)

    def __repr__(self) -> str:
        return f"<Operator: {self.label}>"

    def _repr_html_(self) -> str:
        return display.table(self.label, self._formula())

    def _formula(self) -> str:
        try:
            return display.formula(*self.terms, self.qubits)
        except limits.TooLargeError:
            return "(too many Pauli terms to write out)"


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

    __getstate__ = state_with_closures

    def __len__(self) -> int:
        if self.dimension > sys.maxsize:
            raise limits.TooLargeError(f"{self!r} is too large for len(): use .dimension.")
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
        return f"<{self._summary} on {display.counted(len(self.qubits), 'qubit')}>"

    @property
    def _summary(self) -> str:
        return f"Basis of {display.counted(self.dimension, 'operator')}"

    def _repr_html_(self) -> str:
        rows = []
        with contextlib.suppress(limits.TooLargeError):
            for index, item in enumerate(itertools.islice(self, display.MAX_ROWS)):
                if not isinstance(item, Operator):
                    terms = Terms.from_pauli_sum(item, self.qubits)
                    rows.append([str(index), display.formula(*terms, self.qubits)])
                else:
                    rows.append([str(index), display.shortened(item.label, 70), item._formula()])
        detail = f"on {display.counted(len(self.qubits), 'qubit')}"
        return display.table(self._summary, detail, rows, self.dimension - len(rows))


def listed(qubits: Sequence[cirq.Qid], terms: Terms) -> Operator:
    """The operator of `terms`, scaled so that the sizes of its coefficients add up to 1."""
    first, others = Terms.single(terms.words[0]).strings()[0], len(terms.words) - 1
    label = f"{first} and {display.counted(others, 'other word')}" if others else first
    return Operator(qubits, label, lambda: terms.scaled(1 / abs(terms.coefficients).sum()))
