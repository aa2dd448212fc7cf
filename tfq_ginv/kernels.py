"""Quantum kernels for scikit-learn."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfq_ginv import engine
from tfq_ginv.checks import positive_integer
from tfq_ginv.feature_maps.base import FeatureMap
from tfq_ginv.groups.base import Group, check_group
from tfq_ginv.groups.elements import Element
from tfq_ginv.limits import require_memory
from tfq_ginv.progress import pulse, task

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
    feature_map: FeatureMap | Callable[[Any], Any] | None = None
    copies: int = 1
    normalize: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        positive_integer(self.copies, "copies")
        if self.group is not None:
            check_group(self.group).elements()

    def __call__(self, x: Any, y: Any = None) -> np.ndarray:
        """The Gram matrix [len(x), len(y)] in double precision. By default y is x."""
        elements = [] if self.group is None else self.group.elements()
        with task("Gram matrix", len(elements) or 1, self.progress) as advance:
            return self._gram(x, y, elements, advance)

    def _gram(self, x: Any, y: Any, elements: list[Element], advance: Callable) -> np.ndarray:
        left = self._states(x)
        right = left if y is None or y is x else self._states(y)
        n, other = engine.qubit_count(left.shape), engine.qubit_count(right.shape)
        if n != other:
            raise ValueError(f"`x` holds states of {n} qubits, but `y` of {other}.")
        if self.group is not None and self.group.n != n:
            raise ValueError(f"The group acts on {self.group.n} qubits, but the states have {n}.")
        elements = elements or [Element(n, ())]
        require_memory(40 * len(left) * len(right), f"A {len(left)} by {len(right)} Gram matrix")

        gram = np.zeros((len(left), len(right)))
        for element in elements:
            gram += _overlaps(left, element.act(right)) ** self.copies
            advance(1)
        gram /= len(elements)
        if right is left:
            gram = (gram + gram.T) / 2
        if self.normalize:
            rows = gram.diagonal() if right is left else self._diagonal(left, elements)
            columns = rows if right is left else self._diagonal(right, elements)
            gram /= np.sqrt(np.outer(rows, columns))
        return gram

    def _states(self, data: Any) -> np.ndarray:
        encode = self.feature_map
        if encode is not None:
            data = encode.states(data) if isinstance(encode, FeatureMap) else encode(data)
        states = np.asarray(data)
        engine.qubit_count(states.shape)
        # The check's tolerance follows the precision in which the states came.
        engine.check_states(states.astype(np.result_type(states, np.complex64), copy=False))
        return states.astype(complex, copy=False)

    def _diagonal(self, states: np.ndarray, elements: Sequence[Element]) -> np.ndarray:
        total = np.zeros(len(states))
        for element in elements:
            pulse()
            products = np.vecdot(_flat(states), _flat(element.act(states)))
            total += (abs(products) ** 2 if states.ndim == 2 else products.real) ** self.copies
        return total / len(elements)


def _overlaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Tr[rho sigma] of every pair. Either side holds vectors or density matrices."""
    if left.ndim > right.ndim:
        return _overlaps(right, left).T
    if left.ndim < right.ndim:
        columns = [np.vecdot(left, left @ matrix.T).real for matrix in right]
        return np.reshape(columns, (len(right), len(left))).T
    products = _flat(left).conj() @ _flat(right).T
    return products.real**2 + products.imag**2 if left.ndim == 2 else products.real


def _flat(states: np.ndarray) -> np.ndarray:
    return states.reshape(len(states), np.prod(states.shape[1:]))
