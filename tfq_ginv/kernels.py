"""Quantum kernels for scikit-learn."""

import dataclasses
import itertools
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
from tfq_ginv.spaces.base import Data, Space
from tfq_ginv.states import Dense, Vectors

__all__ = ["FidelityKernel"]


@dataclasses.dataclass(frozen=True)
class FidelityKernel:
    """k(rho, sigma) = the mean over V in the group of Tr[rho V sigma V†]^copies.

    This is the inner product of the two states' copies after twirling, so it is positive
    semi-definite, and invariant in each argument on its own. For pure states and no group it is
    the fidelity |<psi|phi>|^2. An N by M Gram matrix of state vectors costs O(order N M 2^n).

    Args:
        group: A finite group, within the limits of `Group.elements`, which acts on the states. Or
            a space, which makes the kernel invariant in the data whatever the map is.
        feature_map: What turns a batch of data into states: a feature map, or a function such as
            a layer that outputs states. For a group the default is none, so the data are states
            [batch, 2^n] or [batch, 2^n, 2^n]. For a space it is that of `Encode`. Any other map is
            averaged over the space's transforms on both sides, which costs `order` times more.
        copies: More copies tell more orbits apart, at no further cost.
        normalize: Whether to divide by sqrt(k(rho, rho) k(sigma, sigma)), for a diagonal of 1.

    >>> FidelityKernel(tg.groups.Symmetric(2))(np.eye(4)[1:]).tolist()  # |01>, |10> and |11>
    [[0.5, 0.5, 0.0], [0.5, 0.5, 0.0], [0.0, 0.0, 1.0]]
    """

    group: Group | Space | None = None
    feature_map: FeatureMap | Callable[[ArrayLike], ArrayLike] | None = None
    copies: int = 1
    normalize: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        positive_integer(self.copies, "copies")
        if self.group is not None:
            (self._on_qubits or self.group).elements()

    @property
    def _on_qubits(self) -> Group | None:
        """The group that acts on the states, unless the transforms must act on the data."""
        if not isinstance(self.group, Space):
            return self.group and check_group(self.group)
        encodes = self.feature_map is None or getattr(self.feature_map, "space", None) == self.group
        return self.group.group if encodes else None

    def __call__(self, x: Data, y: Data | None = None) -> np.ndarray:
        """The Gram matrix [len(x), len(y)] in double precision. By default y is x."""
        left = self._views(x)
        right = left if y is None or y is x else self._views(y)
        n, group = left[0].n, self._on_qubits
        if n != right[0].n:
            raise ValueError(f"`x` holds states of {n} qubits, but `y` of {right[0].n}.")
        if group is not None and group.n != n:
            raise ValueError(f"The group acts on {group.n} qubits, but the states have {n}.")
        height, width = len(left[0]), len(right[0])
        require_memory(40 * height * width, f"A {height} by {width} Gram matrix")
        gram = self._mean(_overlaps, left, right)
        if right is left:
            gram = (gram + gram.T) / 2
        if self.normalize:
            rows = gram.diagonal() if right is left else self._mean(_paired, left, left)
            columns = rows if right is left else self._mean(_paired, right, right)
            gram /= np.sqrt(np.outer(rows, columns))
        return gram

    def _views(self, data: Data) -> list[Dense]:
        """The states of the data, or of each of its transforms if no group acts on them."""
        if not isinstance(self.group, Space) or self._on_qubits:
            return [self._states(data)]
        first, *others = self.group.elements()
        views = [self._states(first.act(data))]
        require_memory(views[0].array.nbytes * len(others), "The states of all transforms")
        return views + [self._states(transform.act(data)) for transform in others]

    def _states(self, data: Data) -> Dense:
        encode = self.feature_map
        if encode is not None:
            data = encode.states(data) if isinstance(encode, FeatureMap) else encode(data)
        elif isinstance(self.group, Space):
            data = self.group.states(data)
        batch = states.of(data)
        batch.check()  # Its tolerance follows the precision in which the states came.
        return batch.astype(complex)

    def _mean(
        self, overlaps: Callable[[Dense, Dense], np.ndarray], left: list[Dense], right: list[Dense]
    ) -> np.ndarray:
        group = self._on_qubits
        elements = [Element(left[0].n, ())] if group is None else group.elements()
        count = len(elements) * len(left) * len(right)
        total: np.ndarray | float = 0.0
        with task("Gram matrix", count, self.progress) as advance:
            for element, one, other in itertools.product(elements, left, right):
                total += overlaps(one, other.like(element.act(other.array))) ** self.copies
                advance(1)
        return np.divide(total, count)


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
