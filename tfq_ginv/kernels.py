"""Quantum kernels for scikit-learn."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tfq_ginv import states
from tfq_ginv.checks import positive_integer
from tfq_ginv.feature_maps.base import FeatureMap
from tfq_ginv.groups.base import Group, check_group
from tfq_ginv.groups.elements import Element
from tfq_ginv.limits import require_memory
from tfq_ginv.progress import task
from tfq_ginv.states import Dense, Vectors

__all__ = ["FidelityKernel"]


@dataclasses.dataclass(frozen=True)
class FidelityKernel:
    """k(rho, sigma) = the mean over V in the group of Tr[rho V sigma V†]^copies.

    This is the inner product of the two states' copies after twirling, so it is positive
    semi-definite, and invariant in each argument on its own. For pure states and no group it is
    the fidelity |<psi|phi>|^2. An N by M Gram matrix of state vectors costs O(order N M 2^n).

    Args:
        group: A finite group, within the limits of `Group.elements`. It acts on the states.
        feature_map: What turns a batch of data into states: a feature map, or a function such as
            a layer that outputs states. The kernel is invariant in the data if this is
            equivariant. Without it the data are states [batch, 2^n] or [batch, 2^n, 2^n].
        copies: More copies tell more orbits apart, at no further cost.
        normalize: Whether to divide by sqrt(k(rho, rho) k(sigma, sigma)), for a diagonal of 1.

    >>> FidelityKernel(tg.groups.Symmetric(2))(np.eye(4)[1:]).tolist()  # |01>, |10> and |11>
    [[0.5, 0.5, 0.0], [0.5, 0.5, 0.0], [0.0, 0.0, 1.0]]
    """

    group: Group | None = None
    feature_map: FeatureMap | Callable[[ArrayLike], ArrayLike] | None = None
    copies: int = 1
    normalize: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        positive_integer(self.copies, "copies")
        if self.group is not None:
            check_group(self.group).elements()

    def __call__(self, x: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """The Gram matrix [len(x), len(y)] in double precision. By default y is x."""
        left = self._states(x)
        right = left if y is None or y is x else self._states(y)
        if left.n != right.n:
            raise ValueError(f"`x` holds states of {left.n} qubits, but `y` of {right.n}.")
        if self.group is not None and self.group.n != left.n:
            raise ValueError(
                f"The group acts on {self.group.n} qubits, but the states have {left.n}."
            )
        require_memory(40 * len(left) * len(right), f"A {len(left)} by {len(right)} Gram matrix")
        gram = self._mean(_overlaps, left, right)
        if right is left:
            gram = (gram + gram.T) / 2
        if self.normalize:
            rows = gram.diagonal() if right is left else self._mean(_paired, left, left)
            columns = rows if right is left else self._mean(_paired, right, right)
            gram /= np.sqrt(np.outer(rows, columns))
        return gram

    def _states(self, data: ArrayLike) -> Dense:
        encode = self.feature_map
        if encode is not None:
            data = encode.states(data) if isinstance(encode, FeatureMap) else encode(data)
        batch = states.of(data)
        batch.check()  # Its tolerance follows the precision in which the states came.
        return batch.astype(complex)

    def _mean(
        self, overlaps: Callable[[Dense, Dense], np.ndarray], left: Dense, right: Dense
    ) -> np.ndarray:
        elements = [Element(left.n, ())] if self.group is None else self.group.elements()
        total: np.ndarray | float = 0.0
        with task("Gram matrix", len(elements), self.progress) as advance:
            for element in elements:
                total += overlaps(left, right.like(element.act(right.array))) ** self.copies
                advance(1)
        return np.divide(total, len(elements))


def _overlaps(left: Dense, right: Dense) -> np.ndarray:
    """Tr[rho sigma] of every pair."""
    if left.sides > right.sides:
        return _overlaps(right, left).T
    if left.sides < right.sides:
        columns = [np.vecdot(left.array, left.array @ matrix.T).real for matrix in right.array]
        return np.reshape(columns, (len(right), len(left))).T
    return _as_overlaps(_flat(left).conj() @ _flat(right).T, left)


def _paired(left: Dense, right: Dense) -> np.ndarray:
    """The diagonal of `_overlaps`, for one kind of state."""
    return _as_overlaps(np.vecdot(_flat(left), _flat(right)), left)


def _as_overlaps(products: np.ndarray, batch: Dense) -> np.ndarray:
    return products.real**2 + products.imag**2 if isinstance(batch, Vectors) else products.real


def _flat(batch: Dense) -> np.ndarray:
    return batch.array.reshape(len(batch), 2 ** (batch.n * batch.sides))
