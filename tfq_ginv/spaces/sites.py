"""Data that are n interchangeable rows, each with qubits of its own."""

import functools
import itertools
import math
from collections.abc import Mapping

import numpy as np

from tfq_ginv import limits, ops
from tfq_ginv.checks import positive_integer
from tfq_ginv.groups.base import Group, Seed
from tfq_ginv.groups.elements import Element
from tfq_ginv.groups.permutations import Symmetric
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.base import Batch, Space, Transform


class SiteSpace(Space):
    """Rows in any order within each of `blocks`. A "mask" [batch, n] is false on padding."""

    def __init__(self, n: int, width: int, qubits_each: int) -> None:
        self.n = positive_integer(n, "n")
        self.shape, self.sites = (self.n, width), (self.n,)
        self.qubit_count = self.n * qubits_each
        limits.require_at_most(self.qubit_count, limits.REGISTER_QUBITS, "qubits")
        self.blocks = [np.arange(self.n)]

    @functools.cached_property
    def generators(self) -> tuple[Transform, ...]:
        cycles = [block for block in self.blocks if len(block) > 2]
        cycles += [block[:2] for block in self.blocks if len(block) > 1]
        return tuple(self._reordering([cycle], [np.roll(cycle, 1)]) for cycle in cycles)

    @property
    def order(self) -> int | float:
        return math.prod(math.factorial(len(block)) for block in self.blocks)

    def sample(self, seed: Seed = None) -> Transform:
        rng = np.random.default_rng(seed)
        return self._reordering(self.blocks, [rng.permutation(block) for block in self.blocks])

    def elements(self) -> list[Transform]:
        if self.order == math.inf:
            raise ValueError(f"The group of {self!r} is continuous, so it cannot be listed.")
        limits.require_at_most(int(self.order), limits.LISTED_PERMUTATIONS, "listed transforms")
        orders = itertools.product(*map(itertools.permutations, self.blocks))
        return [self._reordering(self.blocks, [*map(np.array, order)]) for order in orders]

    def on_qubits(self, transform: Transform) -> Element:
        sources = np.arange(self.n) if transform.sources is None else transform.sources
        places = np.arange(self.qubit_count).reshape(self.n, -1)
        return Element.from_permutation(np.argsort(places[sources].ravel()).tolist())

    @functools.cached_property
    def group(self) -> Group:
        if len(self.blocks) == 1 and self.qubit_count == self.n:
            return Symmetric(self.n)
        return super().group

    def _reordering(self, places: list[np.ndarray], arrivals: list[np.ndarray]) -> Transform:
        sources = np.arange(self.n)
        sources[np.concatenate(places)] = np.concatenate(arrivals)
        return Transform(self, f"the order {np.array2string(sources, threshold=20)}", sources)

    def _batch(self, values: Tensor, parts: Mapping[str, Tensor]) -> Batch:
        if "mask" not in parts:
            return Batch(values, ops.ones_like(values[:, :, 0]))
        present = ops.not_equal(ops.like(parts["mask"], values), 0)
        # Padding may hold anything, NaN included, so it is replaced and not multiplied.
        values = ops.where(present[:, :, None], values, ops.zeros_like(values))
        return Batch(values, ops.like(present, values))
