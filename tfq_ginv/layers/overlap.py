"""The swap test between two different states."""

import dataclasses

from tfq_ginv.layers.feeds import PairFeed
from tfq_ginv.layers.measures import SwapTest
from tfq_ginv.measurement.blueprint import Blueprint


class Overlap(SwapTest):
    """Tr[rho sigma] for the inputs [rho, sigma], [batch, 1]: the fidelity if either is pure.

    Each input may be vectors, density matrices or circuits. The arguments are those of `SwapTest`.

    >>> import numpy as np
    >>> zero, tilted = np.array([[[1, 0]], [[0.6, 0.8j]]], np.complex64)
    >>> round(Overlap()([zero, tilted]).numpy().item(), 4)
    0.36
    """

    feed = PairFeed()

    def blueprint_for(self, n: int) -> Blueprint:
        return dataclasses.replace(super().blueprint_for(n), inputs=2)
