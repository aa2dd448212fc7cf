"""Closed tensor networks over a batch, with reverse-mode derivatives."""

import functools
import math
from collections.abc import Hashable, Sequence

import numpy as np
import opt_einsum

from tfq_ginv import limits
from tfq_ginv.states.arrays import long_product

Legs = tuple[Hashable, ...]
Labelled = tuple[np.ndarray, Legs]


class Network:
    """Tensors [batch, ...] in which every leg joins exactly two of them.

    Attributes:
        largest: The most elements that one sample takes in any intermediate tensor.
    """

    def __init__(self, legs: Sequence[Legs], sizes: dict[Hashable, int]) -> None:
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

    def value(self, tensors: Sequence[np.ndarray]) -> np.ndarray:
        """The contraction, [batch]."""
        return self._forward(tensors)[-1][0]

    def derivatives(self, tensors: Sequence[np.ndarray], factor: np.ndarray) -> list[np.ndarray]:
        """The holomorphic derivatives of factor * value by each tensor."""
        nodes = self._forward(tensors)
        slopes = {len(nodes) - 1: factor}
        for index, (left, right) in reversed(list(enumerate(self._steps, len(tensors)))):
            slope = slopes.pop(index), nodes[index][1]
            for target, other in (left, right), (right, left):
                slopes[target] = _arrange(_join(slope, nodes[other]), nodes[target][1])
        return [slopes[index] for index in range(len(tensors))]

    def _forward(self, tensors: Sequence[np.ndarray]) -> list[Labelled]:
        nodes = list(zip(tensors, self._legs, strict=True))
        for left, right in self._steps:
            nodes.append(_join(nodes[left], nodes[right]))
        return nodes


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
