"""What every kind of quantum data offers."""

import abc
import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import ClassVar, TypeVar

import numpy as np
import numpy.typing as npt

PullBack = Callable[[np.ndarray], np.ndarray]
"""From the gradient for a result's array to that for the original's, both as dL/dRe + i dL/dIm."""

_Kind = TypeVar("_Kind", bound="States")

IS_CHECKED = contextvars.ContextVar("is_checked", default=True)
"""Whether observables insist on pure states and on unitary matrices."""


@contextlib.contextmanager
def unchecked() -> Iterator[None]:
    """Lets observables be evaluated as the polynomials that they are, on any array."""
    token = IS_CHECKED.set(False)
    try:
        yield
    finally:
        IS_CHECKED.reset(token)


class States(abc.ABC):
    """A batch of one kind of quantum data. `array` has a row for each sample.

    Attributes:
        description: What messages call this kind.
        is_mixed: Whether it can hold mixed states, so that noise leaves the kind as it is.
    """

    description: ClassVar[str]
    is_mixed: ClassVar[bool] = False

    def __init__(self, array: npt.ArrayLike) -> None:
        self.array = np.asarray(array)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self: _Kind, rows: slice | np.ndarray) -> _Kind:
        return self.like(self.array[rows])

    @property
    @abc.abstractmethod
    def n(self) -> int:
        """The number of qubits."""

    def like(self: _Kind, array: np.ndarray) -> _Kind:
        """Other states of this kind."""
        return type(self)(array)

    def astype(self: _Kind, dtype: npt.DTypeLike) -> _Kind:
        return self if self.array.dtype == dtype else self.like(self.array.astype(dtype))

    @abc.abstractmethod
    def check(self) -> None:
        """Raises ValueError unless every sample is what the kind says."""

    def widened(self) -> "tuple[States, PullBack] | None":
        """The same states in the next more general kind, if there is one."""
        return None

    def to(self, kind: type[_Kind]) -> tuple[_Kind, PullBack]:
        """The same states as `kind`, which must be as general as this one or more."""
        if isinstance(self, kind):
            return self, unchanged
        if (step := self.widened()) is None:
            raise ValueError(f"This needs {kind.description}, but got {self.description}.")
        wider, first_back = step
        result, second_back = wider.to(kind)
        return result, lambda gradient: first_back(second_back(gradient))


class Zero(States):
    """|0...0> for every sample: the start of a circuit that is given no quantum data."""

    description = "no quantum data"

    def __init__(self, batch: int, n: int, dtype: npt.DTypeLike = complex) -> None:
        self.array, self._n = np.empty((batch, 0), dtype), n

    @property
    def n(self) -> int:
        return self._n

    def like(self, array: np.ndarray) -> "Zero":
        return Zero(len(array), self._n, array.dtype)

    def check(self) -> None:
        """It holds no numbers that could be wrong."""


def unchanged(gradient: np.ndarray) -> np.ndarray:
    return gradient
