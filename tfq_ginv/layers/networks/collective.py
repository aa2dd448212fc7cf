"""The network for large sets."""

import math

import cirq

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
from tfq_ginv.spaces import Set
from tfq_ginv.spaces.base import Batch
from tfq_ginv.spaces.points import pairs
from tfq_ginv.spaces.uploads import Uploads

_LETTERS = "XYZ"


class CollectiveNetwork(Network):
    """Each element sets the state of its qubit once, and then all qubits are treated alike.

    The layers are ZZ on all pairs and X and Y on all qubits, and the readouts are the means of X,
    Y, Z, XX, YY and ZZ. Such a circuit needs only the blocks of total spin, not 2^n amplitudes.
    Padding enters as |0>.
    """

    outputs_offered = ("invariant", "each", "pairs")

    def __init__(self, space: Set, sizes: Sizes) -> None:
        self._space, self._sizes = space, sizes
        self.qubit_count = space.n

    def blueprint(self) -> Blueprint:
        n = self._space.n
        uploads, linked = Uploads(n), pairs(n)
        single = {letter: [uploads.word(letter, [k]) for k in range(n)] for letter in _LETTERS}
        couplings = [uploads.word("ZZ", pair) for pair in linked]
        gates = [uploads.rotations(single["Y"]), uploads.rotations(single["Z"])]
        for layer in range(self._sizes.depth):
            gates += [
                # With 1 / n, each qubit turns by about the weight in the field of all others.
                shared_rotations(uploads, couplings, f"coupling_{layer}", 1 / n),
                shared_rotations(uploads, single["X"], f"x_turn_{layer}"),
                shared_rotations(uploads, single["Y"], f"y_turn_{layer}"),
            ]
        qubits = uploads.qubits
        readout = [pauli_sum((1 / n, letter, [qubit]) for qubit in qubits) for letter in _LETTERS]
        readout += [
            pauli_sum((1 / len(linked), 2 * letter, [qubits[j], qubits[k]]) for j, k in linked)
            for letter in _LETTERS
        ]
        return Blueprint(qubits, cirq.Circuit(gates), readout, tuple(uploads.features))

    def make_weights(self, weights: Weights) -> None:
        features, hidden, kind = self._space.features, self._sizes.hidden, self._sizes.outputs
        self._embedding = weights.dense("embedding", features, hidden, offset=0.5)
        self._turns = weights.dense("turns", hidden, 2, gain=2.0, offset=0.3)
        self._context = weights.dense("context", 2 * len(_LETTERS) + 1, hidden, gain=2.0)
        if kind != "invariant":
            self._first = weights.dense("first", features, hidden, offset=None)
        if kind == "pairs":
            self._second = weights.dense("second", features, hidden, offset=None)
        self._last = weights.dense("output", hidden, self._sizes.units)

    def angles(self, batch: Batch) -> Tensor:
        turns = self._turns(silu(self._embedding(batch.values)))
        polar, azimuth = math.pi / 2 + turns[:, :, 0], turns[:, :, 1]
        return ops.concatenate([polar * batch.mask, azimuth * batch.mask], axis=1)

    def outputs(self, readouts: Tensor, batch: Batch) -> Tensor:
        means, products = readouts[:, : len(_LETTERS)], readouts[:, len(_LETTERS) :]
        # How the elements differ from each other shows only in these, which shrink with n.
        correlations = (products - means * means) * math.sqrt(self._space.n)
        filling = ops.mean(batch.mask, axis=1, keepdims=True)
        context = self._context(ops.concatenate([means, correlations, filling], axis=1))
        if self._sizes.outputs == "invariant":
            return self._last(silu(context))
        each = context[:, None] + self._first(batch.values)
        if self._sizes.outputs == "each":
            return self._last(silu(each)) * batch.mask[:, :, None]
        both = each[:, :, None] + self._second(batch.values)[:, None]
        return self._last(silu(both)) * pair_mask(batch)[..., None]
