"""Points in space, such as the atoms of a molecule."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping

import cirq
import numpy as np
import scipy.stats
from scipy.spatial.transform import Rotation

from tfq_ginv import limits, ops
from tfq_ginv.checks import positive_number
from tfq_ginv.groups.base import Seed
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.base import Batch, Shape, Transform
from tfq_ginv.spaces.sites import SiteSpace
from tfq_ginv.spaces.uploads import Uploads


class Points(SiteSpace):
    """n points, [batch, n, 3], up to rotations, mirrors, translations and their order in a kind.

    Smaller clouds are padded to n, and come as {"points", "mask"}, with a mask [batch, n] that is
    false on the padding.

    `Encode` tilts each point's qubit by its kind, and turns each pair about ZZ by
    pi/2 / (1 + (g r / length)^2) for its distance r. Distances fix the points up to the group, so
    only a change of order acts on the qubits.

    Args:
        kinds: A label for each point, such as ["O", "H", "H"], the same in every sample. By default
            all points are of one kind.
        species: Makes the kinds data instead, so that one model serves many molecules. These are
            the integers, such as atomic numbers, that the input's "kinds" [batch, n] may hold.
        length: A typical distance between neighbours. The default suits Å and standardised data.

    >>> water = Points(3, kinds="OHH")
    >>> water.group.order, water.order
    (2, inf)
    """

    def __init__(
        self,
        n: int,
        kinds: Iterable[int | str] | None = None,
        *,
        species: Iterable[int] | None = None,
        length: float = 2.0,
    ) -> None:
        super().__init__(n, 3, qubits_each=1)
        if kinds is not None and species is not None:
            raise ValueError("Give `kinds` if they are fixed or `species` if they vary, not both.")
        self.kinds = None if kinds is None else _labels(kinds, self.n)
        self.species = None if species is None else _species(species)
        self.length = positive_number(length, "length")
        self.keys = ("points", "kinds", "mask") if self.species else ("points", "mask")
        labels = self.kinds or (0,) * self.n
        self._fixed = np.array([[one == kind for kind in dict.fromkeys(labels)] for one in labels])
        self.blocks = [np.flatnonzero(column) for column in self._fixed.T]
        self.kind_count = len(self.species or self.blocks)
        self.gain_shape = (self.kind_count, self.kind_count)

    @functools.cached_property
    def generators(self) -> tuple[Transform, ...]:
        # One radian is no fraction of a turn, so its multiples come close to every angle.
        about_x, about_z = Rotation.from_rotvec([[1, 0, 0], [0, 0, 1]]).as_matrix()
        return (
            *super().generators,
            Transform(self, "a rotation about x", matrix=about_x),
            Transform(self, "a rotation about z", matrix=about_z),
            Transform(self, "a mirror", matrix=np.diag([-1.0, 1.0, 1.0])),
            Transform(self, "a translation", shift=np.array([1.0, 0.0, 0.0])),
        )

    @property
    def order(self) -> float:
        return math.inf

    def sample(self, seed: Seed = None) -> Transform:
        rng = np.random.default_rng(seed)
        reordering = super().sample(rng)
        return dataclasses.replace(
            reordering,
            name=f"a random motion with {reordering.name}",
            matrix=scipy.stats.ortho_group.rvs(3, random_state=rng),
            shift=rng.normal(size=3),
        )

    def check_shapes(self, shapes: Shape | Mapping[str, Shape]) -> None:
        super().check_shapes(shapes)
        if self.species and "kinds" not in self._named(shapes):
            raise ValueError(f"{self!r} takes a dict of 'points' and 'kinds', but got no 'kinds'.")

    def _batch(self, values: Tensor, parts: Mapping[str, Tensor]) -> Batch:
        batch = super()._batch(values, parts)
        if not self.species:
            return batch._replace(kinds=ops.like(self._fixed, values) * batch.mask[:, :, None])
        matches = ops.equal(
            ops.like(parts["kinds"], values)[:, :, None], ops.like(self.species, values)
        )
        kinds = ops.like(matches, values) * batch.mask[:, :, None]
        ops.require(
            ops.equal(ops.sum(kinds, axis=2), batch.mask),
            f"A point's kind is none of the species {self.species}. If it is padding, the model "
            "needs a 'mask' input that is false there.",
        )
        return batch._replace(kinds=kinds)

    def squared_distances(self, batch: Batch) -> Tensor:
        """(r / length)^2, [batch, n, n]. Unlike r itself, it is smooth where points coincide."""
        offsets = (batch.values[:, :, None] - batch.values[:, None]) / self.length
        return ops.sum(offsets * offsets, axis=3)

    def encoding_gates(self, uploads: Uploads) -> cirq.OP_TREE:
        tilts = [uploads.word("Y", [k]) for k in range(self.n)]
        couplings = [uploads.word("ZZ", pair) for pair in pairs(self.n)]
        return [uploads.rotations(tilts), uploads.rotations(couplings)]

    def angles(self, batch: Batch, gains: Tensor) -> Tensor:
        tilts = np.pi * np.arange(1, self.kind_count + 1) / (self.kind_count + 1)
        polar = ops.sum(batch.kinds * ops.like(tilts, gains), axis=2)
        symmetric = (gains + ops.swapaxes(gains, 0, 1)) / 2
        pair_gains = batch.kinds @ symmetric @ ops.swapaxes(batch.kinds, 1, 2)
        couplings = (np.pi / 2) / (1 + pair_gains**2 * self.squared_distances(batch))
        couplings = couplings * batch.mask[:, :, None] * batch.mask[:, None]
        return ops.concatenate([polar, of_pairs(couplings)], axis=1)


def pairs(n: int) -> list[tuple[int, int]]:
    limits.require_at_most(math.comb(n, 2), limits.PAULI_WORDS, "pairs to couple")
    return list(itertools.combinations(range(n), 2))


def of_pairs(array: Tensor) -> Tensor:
    """From [batch, n, n, ...], the entries of `pairs(n)`."""
    (_, n, _, *rest) = array.shape
    places = np.ravel_multi_index(np.triu_indices(n, 1), (n, n))
    return ops.take(ops.reshape(array, (-1, n * n, *rest)), places, axis=1)


def _labels(kinds: Iterable[int | str], n: int) -> tuple[int | str, ...]:
    labels = tuple(np.array([*kinds]).tolist()) if isinstance(kinds, Iterable) else ()
    if len(labels) != n or not all(isinstance(label, int | str) for label in labels):
        raise ValueError(
            f"`kinds` must hold an integer or a name for each of the {n} points, but is "
            f"{kinds!r:.80}. For kinds that differ between samples, use `species`."
        )
    return labels


def _species(species: Iterable[int]) -> tuple[int, ...]:
    numbers = np.unique([*species] if isinstance(species, Iterable) else [])
    if numbers.dtype.kind not in "iu" or not len(numbers):
        raise ValueError(
            f"`species` must list integers, such as atomic numbers, but is {species!r:.80}."
        )
    return tuple(numbers.tolist())
