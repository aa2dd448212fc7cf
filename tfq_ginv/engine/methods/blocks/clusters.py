"""The blocks of the state that a circuit's leading gates make."""

from collections.abc import Callable, Sequence

import numpy as np

from tfq_ginv.engine.methods.base import Problem
from tfq_ginv.engine.methods.blocks.coupling import Coupling
from tfq_ginv.engine.methods.products import Instruction, ProductStart
from tfq_ginv.spin import blocks
from tfq_ginv.states import SpinBlocks

# Costs, in updates of one amplitude.
_TERM_COST = 12  # for a group of lanes
_CLUSTER_COST = 40_000
_LANES = 16


class ClusterStart:
    """What some of a problem's steps make from |0...0>, if they link only small clusters.

    Attributes:
        columns: Those of the values that the state depends on.
    """

    def __init__(self, problem: Problem, steps: Sequence[Instruction]) -> None:
        self._product = ProductStart(problem, steps)
        shapes = self._product.shapes
        self._widths = [shape.masks[0].bit_count() for shape in shapes]
        self._order = sorted(range(len(shapes)), key=lambda k: -self._widths[k])
        self._coupling = Coupling([self._widths[k] for k in self._order for _ in shapes[k].masks])
        self.columns = {column for shape in shapes for column in shape.columns[:, 1:].flat}

    def operations(self, batch: int) -> float:
        clusters = sum(len(shape.masks) for shape in self._product.shapes)
        group = _TERM_COST * self._coupling.terms + _CLUSTER_COST * clusters
        return self._product.operations(batch) + -(-batch // _LANES) * group

    def forward(
        self, values: np.ndarray, dtype: np.dtype
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The blocks, and what gives the gradient for `values` from a Hermitian one for them."""
        own = [*map(SpinBlocks.of, self._product.forward(values, dtype))]
        parts = [own[k][0].array.reshape(len(values), -1) for k in self._order]
        clusters = np.hstack(parts)

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            ends = np.cumsum([part.shape[1] for part in parts])
            slopes = np.split(self._coupling.backward(clusters, gradient), ends[:-1], axis=1)
            by_shape = {}
            for k, slope in zip(self._order, slopes, strict=True):
                states, way_back = own[k]
                slope = slope.reshape(states.array.shape)
                by_shape[k] = way_back(blocks.hermitian_part(slope, states.n))
            return self._product.backward(values, [by_shape[k] for k in range(len(own))])

        return self._coupling.forward(clusters), pull_back
