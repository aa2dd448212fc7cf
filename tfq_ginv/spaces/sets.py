"""Sets of vectors."""

import cirq
import numpy as np

from tfq_ginv import ops
from tfq_ginv.checks import positive_integer
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.base import Batch
from tfq_ginv.spaces.sites import SiteSpace
from tfq_ginv.spaces.uploads import Uploads


class Set(SiteSpace):
    """n elements in any order: [batch, n, features].

    Smaller sets are padded to n, and come as {"elements", "mask"}, with a mask [batch, n] that is
    false on the padding.

    `Encode` gives each element a qubit for every two features x and y, at the polar angle
    pi/2 + atan(g x) and the azimuth 2 atan(g' y). Padding stays at |0>, which no element reaches.

    >>> Set(3).generators[0].act(np.array([[[1], [2], [3]]]))[..., 0]
    array([[3, 1, 2]])
    >>> Set(3).group
    Symmetric(3)
    """

    keys = ("elements", "mask")

    def __init__(self, n: int, features: int = 1) -> None:
        self.features = positive_integer(features, "features")
        super().__init__(n, self.features, qubits_each=(self.features + 1) // 2)
        self.gain_shape = (self.features,)

    def encoding_gates(self, uploads: Uploads) -> cirq.OP_TREE:
        firsts = range(0, self.qubit_count, self.qubit_count // self.n)
        return [
            uploads.rotations([uploads.word("YZ"[feature % 2], [k + feature // 2]) for k in firsts])
            for feature in range(self.features)
        ]

    def angles(self, batch: Batch, gains: Tensor) -> Tensor:
        is_polar = np.arange(self.features) % 2 == 0
        middle, reach = ops.like(is_polar * np.pi / 2, gains), ops.like(2 - is_polar, gains)
        angles = (middle + reach * ops.arctan(gains * batch.values)) * batch.mask[:, :, None]
        return ops.reshape(ops.swapaxes(angles, 1, 2), (-1, self.n * self.features))
