"""The network for images and feature vectors."""

import itertools

import cirq
import numpy as np

from tfq_ginv import ops
from tfq_ginv.layers.networks.base import (
    Network,
    Sizes,
    Weights,
    pauli_sum,
    shared_rotations,
    silu,
)
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.addresses import AddressedSpace, word_angles, z_words
from tfq_ginv.spaces.base import Batch
from tfq_ginv.spaces.uploads import Uploads

_COLOURS = 3
_NEGLIGIBLE = 1e-12


class AddressedNetwork(Network):
    """All addresses in superposition, beside a few colour qubits that the group leaves alone.

    Each layer turns the colours by the data at each address, and then by a weight for each class
    of modes, which is a convolution. The readouts are the colours' words within each region.
    """

    outputs_offered = ("invariant",)

    def __init__(self, space: AddressedSpace, sizes: Sizes) -> None:
        self._space, self._sizes = space, sizes
        self.qubit_count = space.bits + _COLOURS
        self._words = z_words(space.bits)
        classes = space.modes.classes
        generic = np.random.default_rng(0).normal(size=(1, classes.max() + 1))
        self._filter_words = np.flatnonzero(abs(word_angles(generic[:, classes])) > _NEGLIGIBLE)
        pairs = list(itertools.combinations(range(_COLOURS), 2))
        self._colour_words = [(letter, [c]) for c in range(_COLOURS) for letter in "XYZ"]
        self._colour_words += [(2 * letter, [*pair]) for pair in pairs for letter in "XYZ"]

    def blueprint(self) -> Blueprint:
        uploads, modes = Uploads(self.qubit_count), self._space.modes
        colours = range(self._space.bits, len(uploads.qubits))
        endings = [uploads.word("Z", [c])[-_COLOURS:] for c in colours]
        everywhere = [word + ending for ending in endings for word in self._words]
        filtered = [self._words[k] + ending for ending in endings for k in self._filter_words]

        def mixing(name: str, letters: str) -> list[cirq.OP_TREE]:
            places = enumerate(itertools.combinations(colours, len(letters)))
            words = ((k, uploads.word(letters, place)) for k, place in places)
            return [shared_rotations(uploads, [word], f"{name}_{k}") for k, word in words]

        gates: list[cirq.OP_TREE] = [cirq.H.on_each(uploads.qubits)]
        for layer in range(self._sizes.depth):
            gates += [
                uploads.rotations(everywhere),
                mixing(f"x_turn_{layer}", "X"),
                modes.gates(uploads.qubits, back=False),
                uploads.rotations(filtered),
                modes.gates(uploads.qubits, back=True),
                mixing(f"coupling_{layer}", "ZZ"),
                mixing(f"y_turn_{layer}", "Y"),
            ]
        readout = self._readout(uploads.qubits)
        return Blueprint(uploads.qubits, cirq.Circuit(gates), readout, tuple(uploads.features))

    def _readout(self, qubits: tuple[cirq.Qid, ...]) -> list[cirq.PauliSum]:
        """Each region's projector times each colour word, scaled to a mean over the region."""
        regions, bits = self._space.regions, self._space.bits
        members = regions == np.arange(regions.max() + 1)[:, None]
        sums = []
        for row in word_angles(members / members.mean(axis=1, keepdims=True)):
            present = np.flatnonzero(abs(row) > _NEGLIGIBLE)
            for letters, colours in self._colour_words:
                places = [*qubits[:bits], *(qubits[bits + colour] for colour in colours)]
                sums.append(pauli_sum((row[k], self._words[k] + letters, places) for k in present))
        return sums

    def make_weights(self, weights: Weights) -> None:
        space, sizes = self._space, self._sizes
        orbits, turns = int(space.orbits.max()) + 1, (sizes.depth, _COLOURS)
        channels = space.seen_by_networks(Batch(np.zeros((1, *space.shape)))).shape[2]
        self._shared = weights.normal("gains", (*turns, 1, channels), 0.5 / channels**0.5)
        self._local = weights.normal("local_gains", (*turns, orbits, channels), 0.1 / channels**0.5)
        self._offsets = weights.normal("offsets", (*turns, orbits), 0.3)
        classes = int(space.modes.classes.max()) + 1
        self._filters = weights.normal("filters", (*turns, classes), 1.0)
        readouts = (int(space.regions.max()) + 1) * len(self._colour_words)
        self._hidden = weights.dense("hidden", readouts, sizes.hidden, gain=2.0)
        self._last = weights.dense("output", sizes.hidden, sizes.units)

    def angles(self, batch: Batch) -> Tensor:
        space = self._space
        gains = ops.take(self._shared() + self._local(), space.orbits, axis=2)
        turns = ops.einsum("bak,dcak->bdca", space.seen_by_networks(batch), gains)
        data = word_angles(turns + ops.take(self._offsets(), space.orbits, axis=2))
        filters = word_angles(ops.take(self._filters(), space.modes.classes, axis=2))
        filters = ops.take(filters, self._filter_words, axis=2)
        data = ops.reshape(data, (-1, self._sizes.depth, _COLOURS * len(self._words)))
        filters = ops.reshape(filters, (self._sizes.depth, -1)) + ops.zeros_like(data[:, :, :1])
        layers = ops.concatenate([data, filters], axis=2)
        return ops.reshape(layers, (-1, layers.shape[1] * layers.shape[2]))

    def outputs(self, readouts: Tensor, batch: Batch) -> Tensor:
        return self._last(silu(self._hidden(readouts)))
