"""States with all their amplitudes: vectors and density matrices."""

import abc
import functools
import itertools
from collections.abc import Sequence
from typing import ClassVar, TypeVar

import numpy as np
import numpy.typing as npt

from tfq_ginv.states import arrays
from tfq_ginv.states.base import PullBack, States

_Dense = TypeVar("_Dense", bound="Dense")


class Dense(States):
    """Vectors or density matrices, whose arrays have `sides` axes of size 2^n after the batch's."""

    description = "vectors or density matrices"
    sides: ClassVar[int]

    @classmethod
    def shape(cls, n: int) -> tuple[int, ...]:
        """That of one sample."""
        return (1 << n,) * cls.sides

    @property
    def n(self) -> int:
        return self.array.shape[1].bit_length() - 1

    @abc.abstractmethod
    def probabilities(self) -> np.ndarray:
        """Of each bit string, [batch, 2^n]."""

    @abc.abstractmethod
    def reduced(self, subset: Sequence[int]) -> "tuple[Densities, PullBack]":
        """The density matrices of `subset`. The pull-back takes Hermitian gradients."""

    @abc.abstractmethod
    def reduction_gradient(self, subset: Sequence[int], gradient: np.ndarray) -> np.ndarray:
        """The pull-back of `reduced` alone, for a caller that needs no reduced matrices."""

    def outgrown_by(self, subset: Sequence[int]) -> bool:
        """Whether the density matrices of `subset` are larger than these states."""
        return 2 * len(subset) > self.sides * self.n

    def split(self, subset: Sequence[int]) -> np.ndarray:
        """The array with each side as an axis for `subset`, in its order, and one for the rest."""
        tensor = self.array.reshape((len(self),) + (2,) * (self.n * self.sides))
        shape = (2 ** len(subset), 2 ** (self.n - len(subset))) * self.sides
        return tensor.transpose(self._axes(subset)).reshape(len(self), *shape)

    def unsplit(self, parts: np.ndarray, subset: Sequence[int]) -> np.ndarray:
        """An array that is shaped like `split(subset)`, in the shape of this one."""
        tensor = parts.reshape((len(self),) + (2,) * (self.n * self.sides))
        return tensor.transpose(np.argsort(self._axes(subset))).reshape(self.array.shape)

    def _axes(self, subset: Sequence[int]) -> list[int]:
        order = [*subset, *(j for j in range(self.n) if j not in subset)]
        return [0, *(1 + side * self.n + j for side in range(self.sides) for j in order)]

    def copies(self: _Dense, count: int, ancillas: int = 0) -> tuple[_Dense, PullBack]:
        """|0...0> on `ancillas` leading qubits, and then `count` copies of each state."""
        size = 1 << count * self.n
        corner = (slice(None), *[slice(size)] * self.sides)
        joint = np.zeros((len(self), *[size << ancillas] * self.sides), self.array.dtype)
        joint[corner] = functools.reduce(arrays.kron, [self.array] * count)

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            factor, slope = np.atleast_3d(self.array.conj(), gradient[corner])
            batch, rows, columns = factor.shape
            total = np.zeros_like(factor)
            # The copies are peeled off from the last, as the product rule does it.
            for rest in reversed([*itertools.accumulate([factor] * (count - 1), arrays.kron)]):
                slope = slope.reshape(batch, rest.shape[1], rows, rest.shape[2], columns)
                total += np.einsum("bikjl,bij->bkl", slope, rest)
                slope = np.einsum("bikjl,bkl->bij", slope, factor)
            return (total + slope).reshape(self.array.shape)

        return self.like(joint), pull_back


class Vectors(Dense):
    """Pure states, [batch, 2^n]."""

    description, sides = "state vectors", 1

    def check(self) -> None:
        arrays.require_unit(arrays.squared_norms(self.array), "squared norm", self.array)

    def widened(self) -> "tuple[Densities, PullBack]":
        kets, bras = self.array[:, :, None], self.array[:, None].conj()

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            return (gradient @ kets)[..., 0] + (bras @ gradient)[:, 0].conj()

        return Densities(kets * bras), pull_back

    def probabilities(self) -> np.ndarray:
        return np.square(self.array.real) + np.square(self.array.imag)

    def reduced(self, subset: Sequence[int]) -> "tuple[Densities, PullBack]":
        parts = self.split(subset)
        matrices = arrays.long_product(parts, arrays.dagger(parts))
        return Densities(matrices), lambda gradient: self.unsplit(2 * gradient @ parts, subset)

    def reduction_gradient(self, subset: Sequence[int], gradient: np.ndarray) -> np.ndarray:
        return self.unsplit(2 * gradient @ self.split(subset), subset)


class Densities(Dense):
    """Density matrices, [batch, 2^n, 2^n]."""

    description, sides, is_mixed = "density matrices", 2, True

    def check(self) -> None:
        arrays.require_unit(np.trace(self.array, axis1=1, axis2=2), "trace", self.array)
        arrays.require_positive(self.array)

    def probabilities(self) -> np.ndarray:
        return self.array.diagonal(axis1=1, axis2=2).real

    def reduced(self, subset: Sequence[int]) -> "tuple[Densities, PullBack]":
        matrices = np.einsum("birjr->bij", self.split(subset))
        return Densities(matrices), functools.partial(self.reduction_gradient, subset)

    def reduction_gradient(self, subset: Sequence[int], gradient: np.ndarray) -> np.ndarray:
        identity = np.eye(2 ** (self.n - len(subset)), dtype=self.array.dtype)
        return self.unsplit(gradient[:, :, None, :, None] * identity[:, None, :], subset)


def marginal(probabilities: np.ndarray, subset: Sequence[int]) -> np.ndarray:
    """From the distribution [batch, 2^n] of all bits, that of `subset` in its order."""
    parts = Vectors(probabilities).split(subset)
    if parts.shape[2] == 1:
        return parts[..., 0]
    return parts.sum(axis=2, dtype=float).astype(parts.dtype)


def qubit_count(shape: Sequence[int | None]) -> int:
    """The n of a batch of states [batch, 2^n] or of matrices [batch, 2^n, 2^n]."""
    sides = set(shape[1:])
    size = sides.pop() if len(shape) in (2, 3) and len(sides) == 1 else None
    if size is None or size < 2 or size & (size - 1):
        raise ValueError(
            "Quantum data must have the shape [batch, 2^n] or [batch, 2^n, 2^n], with n known "
            f"and at least 1, but has the shape {list(shape)}."
        )
    return size.bit_length() - 1


def dense_kind(shape: Sequence[int | None]) -> type[Dense]:
    """The one place where a shape decides what an array is."""
    qubit_count(shape)
    return Vectors if len(shape) == 2 else Densities


def of(array: npt.ArrayLike) -> Dense:
    """A user's array as vectors or density matrices, complex and contiguous."""
    array = np.asarray(array)
    return dense_kind(array.shape)(np.ascontiguousarray(array, np.result_type(array, np.complex64)))


def check_states(states: np.ndarray) -> None:
    """Raises ValueError unless each sample is a unit vector or a density matrix."""
    of(states).check()
