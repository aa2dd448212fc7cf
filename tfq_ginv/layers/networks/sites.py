"""The networks for point clouds and small sets, with a qubit for each point or element."""

import abc
import functools
import math

import cirq
import numpy as np

from tfq_ginv import ops
from tfq_ginv.layers.networks.base import (
    Network,
    Sizes,
    Weights,
    pair_mask,
    pauli_sum,
    shared_rotations,
    silu,
)
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces import Points, Set
from tfq_ginv.spaces.base import Batch
from tfq_ginv.spaces.points import of_pairs, pairs
from tfq_ginv.spaces.sites import SiteSpace
from tfq_ginv.spaces.uploads import Uploads

_LETTERS = "XYZ"
_RADIAL_FUNCTIONS = 16


class SiteNetwork(Network):
    """Each layer turns every qubit by its own data, couples each pair about ZZ, and mixes about X.

    Padding is coupled to nothing, so the outputs do not depend on how much of it there is. X, Y and
    Z of each qubit, and XX, YY and ZZ of each pair, are read out, and summed or averaged after a
    small dense network that all sites, and all pairs, share.
    """

    outputs_offered: tuple[str, ...] = ("invariant", "each", "pairs")
    site_width: int
    pair_width: int
    turn_gain: float  # These two set how strongly the data turn the qubits at first.
    coupling_gain: float

    def __init__(self, space: SiteSpace, sizes: Sizes) -> None:
        self._n, self._sizes = space.n, sizes
        self.qubit_count = space.n

    @abc.abstractmethod
    def site_data(self, batch: Batch) -> Tensor:
        """[batch, n, site_width]."""

    @abc.abstractmethod
    def pair_data(self, batch: Batch) -> Tensor:
        """[batch, n, n, pair_width], symmetric. Where it is zero, a pair does not count."""

    @abc.abstractmethod
    def pooled(self, terms: Tensor, mask: Tensor) -> Tensor:
        """`terms` [batch, ..., n, units] without the axis of n, for `mask` [batch, ..., n]."""

    def blueprint(self) -> Blueprint:
        uploads = Uploads(self._n)
        qubits, sites = uploads.qubits, range(self._n)
        single = {letter: [uploads.word(letter, [k]) for k in sites] for letter in _LETTERS}
        couplings = [uploads.word("ZZ", pair) for pair in pairs(self._n)]
        gates: list[cirq.OP_TREE] = [cirq.H.on_each(qubits)]
        for layer in range(self._sizes.depth):
            gates += [
                uploads.rotations(single["Y"]),
                uploads.rotations(single["Z"] + couplings),
                shared_rotations(uploads, single["X"], f"x_turn_{layer}"),
            ]
        groups = [[qubit] for qubit in qubits] + [[qubits[j], qubits[k]] for j, k in pairs(self._n)]
        readout = [pauli_sum([(1, letter * len(at), at)]) for at in groups for letter in _LETTERS]
        return Blueprint(qubits, cirq.Circuit(gates), readout, tuple(uploads.features))

    def make_weights(self, weights: Weights) -> None:
        depth, hidden, units = self._sizes.depth, self._sizes.hidden, self._sizes.units
        sites, of_pair = self.site_width, functools.partial(weights.dense, offset=None)
        self._turns = weights.dense("turns", sites, 2 * depth, gain=self.turn_gain, offset=0.3)
        self._couplings = of_pair("couplings", self.pair_width, depth, gain=self.coupling_gain)
        self._site = weights.dense("site", len(_LETTERS) + sites, hidden, gain=2.0)
        self._ends = weights.dense("ends", hidden, 2 * hidden)
        self._pair = of_pair("pair", len(_LETTERS), hidden)
        self._gate = of_pair("gate", self.pair_width, hidden)
        self._from_pairs = of_pair("pair_output", hidden, units, gain=0.3)
        if self._sizes.outputs in ("invariant", "each"):
            self._from_sites = weights.dense("site_output", hidden, units, gain=0.3)

    def angles(self, batch: Batch) -> Tensor:
        depth = self._sizes.depth
        turns = self._turns(self.site_data(batch)) * batch.mask[:, :, None]
        couplings = of_pairs(self._couplings(self._live_pairs(batch)))
        layers = ops.concatenate([turns[:, :, :depth], turns[:, :, depth:], couplings], axis=1)
        return ops.reshape(ops.swapaxes(layers, 1, 2), (-1, depth * layers.shape[1]))

    def _live_pairs(self, batch: Batch) -> Tensor:
        return self.pair_data(batch) * pair_mask(batch)[..., None]

    def outputs(self, readouts: Tensor, batch: Batch) -> Tensor:
        n, hidden = self._n, self._sizes.hidden
        readouts = ops.reshape(readouts, (-1, n * (n + 1) // 2, len(_LETTERS)))
        places = np.zeros((n, n), int)
        places[np.triu_indices(n, 1)] = n + np.arange(n * (n - 1) // 2)
        of_sites = ops.concatenate([readouts[:, :n], self.site_data(batch)], axis=2)
        sites = silu(self._site(of_sites))
        ends = self._ends(sites)
        joined = ends[:, :, None, :hidden] + ends[:, None, :, hidden:]
        joined = joined + self._pair(ops.take(readouts, places + places.T, axis=1))
        for_pairs = self._from_pairs(silu(joined) * self._gate(self._live_pairs(batch)))
        if self._sizes.outputs in ("pairs", "vectors"):
            return for_pairs
        each = self._from_sites(sites) * batch.mask[:, :, None]
        each = each + self.pooled(for_pairs, pair_mask(batch))
        return each if self._sizes.outputs == "each" else self.pooled(each, batch.mask)


class SetNetwork(SiteNetwork):
    """All pairs of elements are coupled alike, and outputs are means."""

    pair_width, turn_gain, coupling_gain = 1, 0.7, 0.3

    def __init__(self, space: Set, sizes: Sizes) -> None:
        super().__init__(space, sizes)
        self.site_width = space.features

    def site_data(self, batch: Batch) -> Tensor:
        return batch.values

    def pair_data(self, batch: Batch) -> Tensor:
        return ops.like(np.ones((self._n, self._n, 1)), batch.values)

    def pooled(self, terms: Tensor, mask: Tensor) -> Tensor:
        count = ops.sum(mask, axis=-1, keepdims=True)
        return ops.sum(terms, axis=-2) / ops.maximum(count, ops.ones_like(count))


class PointsNetwork(SiteNetwork):
    """A pair is functions of its distance and its two kinds. Outputs are sums, as energies are."""

    outputs_offered = (*SiteNetwork.outputs_offered, "vectors")
    turn_gain, coupling_gain = 0.3, 0.1

    def __init__(self, space: Points, sizes: Sizes) -> None:
        super().__init__(space, sizes)
        self._space = space
        self.site_width, self.pair_width = space.kind_count, sizes.hidden

    def make_weights(self, weights: Weights) -> None:
        super().make_weights(weights)
        kinds, hidden = self.site_width, self.pair_width
        gain = math.sqrt(_RADIAL_FUNCTIONS)
        self._radial = weights.dense("radial", _RADIAL_FUNCTIONS, hidden, gain=gain, offset=None)
        self._of_kinds = weights.normal("kinds", (kinds, kinds, hidden), 0.5)

    def site_data(self, batch: Batch) -> Tensor:
        return batch.kinds

    def pair_data(self, batch: Batch) -> Tensor:
        # This maps all distances into (0, 1], so no cutoff is needed, and resolves short ones best.
        nearness = 1 / (1 + self._space.squared_distances(batch)[..., None])
        centres = ops.like(np.linspace(0, 1, _RADIAL_FUNCTIONS), nearness)
        offsets = (nearness - centres) * (_RADIAL_FUNCTIONS - 1)
        radial = self._radial(nearness * ops.exp(-offsets * offsets / 2))
        table = (self._of_kinds() + ops.swapaxes(self._of_kinds(), 0, 1)) / 2
        rows = ops.einsum("bjs,sth->bjth", batch.kinds, table)
        return radial * (1 + ops.einsum("bkt,bjth->bjkh", batch.kinds, rows))

    def pooled(self, terms: Tensor, mask: Tensor) -> Tensor:
        return ops.sum(terms, axis=-2)

    def outputs(self, readouts: Tensor, batch: Batch) -> Tensor:
        outputs = super().outputs(readouts, batch)
        if self._sizes.outputs != "vectors":
            return outputs
        offsets = (batch.values[:, :, None] - batch.values[:, None]) / self._space.length
        return ops.einsum("bjku,bjkx->bjux", outputs, offsets)
