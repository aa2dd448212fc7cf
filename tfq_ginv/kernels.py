"""Quantum kernels for scikit-learn."""

import dataclasses
import itertools
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tfq_ginv import states
from tfq_ginv.checks import optional_positive_integer, positive_integer
from tfq_ginv.feature_maps.base import FeatureMap
from tfq_ginv.groups.base import Group, check_group
from tfq_ginv.groups.elements import Element
from tfq_ginv.limits import require_memory
from tfq_ginv.progress import task
from tfq_ginv.spaces.base import Data, Space
from tfq_ginv.states import Dense, Vectors

__all__ = ["FidelityKernel"]


@dataclasses.dataclass(unsafe_hash=True)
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
        repetitions: The shots for each entry, or None for exact values. Each shot takes a random
            element of the group. It tests whether undoing one state's preparation gives |0...0>
            or, if both are density matrices, is a swap test. The matrix is then unbiased, but
            need not be positive.
        seed: With it, the same data give the same shots, and other data give independent ones.

    >>> FidelityKernel(tg.groups.Symmetric(2))(np.eye(4)[1:]).tolist()  # |01>, |10> and |11>
    [[0.5, 0.5, 0.0], [0.5, 0.5, 0.0], [0.0, 0.0, 1.0]]
    """

    group: Group | Space | None = None
    feature_map: FeatureMap | Callable[[ArrayLike], ArrayLike] | None = None
    copies: int = 1
    normalize: bool = False
    progress: bool = True
    repetitions: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        positive_integer(self.copies, "copies")
        optional_positive_integer(self.repetitions, "repetitions")
        if self.seed is not None:
            positive_integer(self.seed, "seed", or_zero=True)
        if self.group is not None:
            (self._on_qubits or self.group).elements()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments by name, for scikit-learn's `clone` and searches. None has its own."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> "FidelityKernel":
        """Changes these arguments in place. If one is refused, nothing changes."""
        if unknown := params.keys() - self.get_params():
            raise ValueError(
                f"FidelityKernel has no parameter {min(unknown)!r}, only {[*self.get_params()]}."
            )
        vars(self).update(vars(dataclasses.replace(self, **params)))
        return self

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
        gram = self._measured(gram, left[0], right[0])
        if right is left:
            gram = np.triu(gram) + np.triu(gram, 1).T
        if self.normalize:
            rows = gram.diagonal() if right is left else self._diagonal(left)
            columns = rows if right is left else self._diagonal(right)
            if (rows <= 0).any() or (columns <= 0).any():
                raise ValueError(
                    "The shots gave a state no overlap with itself, so it cannot be normalized. "
                    "Raise `repetitions`."
                )
            gram /= np.sqrt(np.outer(rows, columns))
        return gram

    def _diagonal(self, views: list[Dense]) -> np.ndarray:
        return self._measured(self._mean(_paired, views, views), views[0], views[0])

    def _measured(self, exact: np.ndarray, left: Dense, right: Dense) -> np.ndarray:
        """What the shots give for each of the `exact` entries."""
        if self.repetitions is None:
            return exact
        # Estimators call a kernel again and again, so the draws follow the data, not the call.
        data = [zlib.crc32(np.ascontiguousarray(one.array).data) for one in (left, right)]
        rng = np.random.default_rng(None if self.seed is None else [self.seed, *data])
        is_swap_test = left.is_mixed and right.is_mixed
        odds = (1 + exact) / 2 if is_swap_test else exact
        shares = rng.binomial(self.repetitions, odds.clip(0, 1)) / self.repetitions
        return 2 * shares - 1 if is_swap_test else shares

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
