"""Closed tensor networks over a batch, with reverse-mode derivatives."""

import functools
import math
from collections.abc import Hashable, Sequence

import numpy as np
import opt_einsum

from tfq_ginv import limits
from tfq_ginv.states.arrays import dagger, long_product

Legs = tuple[Hashable, ...]
Labelled = tuple[np.ndarray, Legs]


class CopyNetwork:
    """Copies of one state with their indices joined: the trace of a diagram with rho^(x k).

    The state's index is cut into groups of the sizes `shape`. `kets[c]` and `bras[c]` name the leg
    of each group of copy c, on its two sides. Each name comes twice.

    Attributes:
        largest: The most elements that one sample takes in any intermediate tensor.
    """

    def __init__(
        self, kets: Sequence[Legs], bras: Sequence[Legs], shape: Sequence[int], *, vectors: bool
    ) -> None:
        self._copies, self._shape, self._vectors = len(kets), shape, vectors
        legs = [*kets, *bras]
        sizes = {leg: size for side in legs for leg, size in zip(side, shape, strict=True)}
        # A leg may not join a tensor to itself, so a partial trace runs through an identity matrix.
        self._traces: list[int] = []
        if not vectors:
            legs = []
            identities: list[tuple[Hashable, Hashable]] = []
            for ket, bra in zip(kets, bras, strict=True):
                spares = {leg: (leg, "traced") for leg in bra if leg in ket}
                legs.append((*ket, *(spares.get(leg, leg) for leg in bra)))
                identities += spares.items()
            legs += identities
            sizes |= {spare: sizes[leg] for leg, spare in identities}
            self._traces = [sizes[leg] for leg, _ in identities]
        self._plan(legs, sizes)

    def _plan(self, legs: Sequence[Legs], sizes: dict[Hashable, int]) -> None:
        symbols = {leg: opt_einsum.get_symbol(i) for i, leg in enumerate(sizes)}
        equation = ",".join("".join(symbols[leg] for leg in tensor) for tensor in legs) + "->"
        shapes = [tuple(sizes[leg] for leg in tensor) for tensor in legs]
        path, cost = opt_einsum.contract_path(equation, *shapes, shapes=True, optimize="greedy")
        self.largest = max(int(cost.largest_intermediate), *map(math.prod, shapes))
        advice = "Use fewer copies or permute fewer qubits."
        elements = int(cost.largest_intermediate)
        limits.require_at_most(elements, limits.CONTRACTION_ELEMENTS, "tensor entries", advice)
        self._legs = legs
        # Each step joins two earlier tensors and takes the next free number.
        self._steps: list[tuple[int, int]] = []
        alive = list(range(len(legs)))
        for positions in path:
            joined = [alive.pop(position) for position in sorted(positions, reverse=True)]
            alive.append(functools.reduce(self._add_step, joined))

    def _add_step(self, left: int, right: int) -> int:
        self._steps.append((left, right))
        return len(self._legs) + len(self._steps) - 1

    def value(self, array: np.ndarray) -> np.ndarray:
        """The contraction, [batch]."""
        return self._forward(array)[-1][0]

    def gradient(self, array: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """The gradient of Re(factor * value), which is Hermitian for density matrices."""
        nodes = self._forward(array)
        slopes = {len(nodes) - 1: factor}
        for index, (left, right) in reversed(list(enumerate(self._steps, len(self._legs)))):
            upstream = slopes.pop(index), nodes[index][1]
            for target, other in (left, right), (right, left):
                slopes[target] = _arrange(_join(upstream, nodes[other]), nodes[target][1])
        derivatives = [slopes[index] for index in range(len(self._legs))]
        slope = np.conj(sum(derivatives[: self._copies]))
        if self._vectors:
            return (slope + sum(derivatives[self._copies :])).reshape(array.shape)
        slope = slope.reshape(array.shape)
        return (slope + dagger(slope)) / 2

    def _forward(self, array: np.ndarray) -> list[Labelled]:
        nodes = list(zip(self._tensors(array), self._legs, strict=True))
        for left, right in self._steps:
            nodes.append(_join(nodes[left], nodes[right]))
        return nodes

    def _tensors(self, array: np.ndarray) -> list[np.ndarray]:
        if self._vectors:
            psi = array.reshape(-1, *self._shape)
            return [psi] * self._copies + [psi.conj()] * self._copies
        rho = array.reshape(-1, *self._shape, *self._shape)
        return [rho] * self._copies + [np.eye(size, dtype=rho.dtype)[None] for size in self._traces]


def _arrange(tensor: Labelled, order: Legs) -> np.ndarray:
    array, legs = tensor
    return array.transpose(0, *(1 + legs.index(leg) for leg in order))


def _join(left: Labelled, right: Labelled) -> Labelled:
    """Sums over the shared legs with a matrix product, which einsum does not use on a batch."""
    shared = tuple(leg for leg in left[1] if leg in right[1])
    rows = tuple(leg for leg in left[1] if leg not in shared)
    columns = tuple(leg for leg in right[1] if leg not in shared)
    a, b = _arrange(left, rows + shared), _arrange(right, shared + columns)
    row_shape, column_shape = a.shape[1 : 1 + len(rows)], b.shape[1 + len(shared) :]
    a = a.reshape(len(a), math.prod(row_shape), -1)
    product = long_product(a, b.reshape(len(b), -1, math.prod(column_shape)))
    return product.reshape(len(product), *row_shape, *column_shape), rows + columns
