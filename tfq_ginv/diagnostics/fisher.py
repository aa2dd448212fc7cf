"""The quantum Fisher information: how far, and in how many directions, weights move the state."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from tfq_ginv.checks import positive_integer
from tfq_ginv.circuits.generators import generators
from tfq_ginv.display import Plotted
from tfq_ginv.groups import lie_closure
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.fisher import fisher_matrices
from tfq_ginv.layers.graph_feed import GraphFeed
from tfq_ginv.limits import TooLargeError
from tfq_ginv.progress import mapped

_RANK_TOLERANCE = 1e-10  # of the largest eigenvalue, or of 1 if that is less


def fisher_information(layer: QuantumLayer, inputs: Any = None) -> np.ndarray:
    """F_ij = 4 Re(<d_i psi|d_j psi> - <d_i psi|psi><psi|d_j psi>), [batch, weights, weights].

    psi is the state that the layer's circuit ends in, before any readout, and the weights are
    ordered as in `symbol_values()`. F is 4 times the Fubini-Study metric. For a mixed state it is
    that of the symmetric logarithmic derivative, 4 times the Bures metric. It is exact and in
    double precision, and takes a pass and a state for each weight and sample.

    Args:
        layer: Any quantum layer. Join several in a `Chain`.
        inputs: A batch that the layer takes. Without it the circuit runs once, from |0...0>.

    >>> q, (a, b) = cirq.LineQubit(0), sympy.symbols("a b")
    >>> layer = tg.layers.State(cirq.Circuit(cirq.ry(a).on(q), cirq.rz(b).on(q)))
    >>> layer.set_symbol_values({a: np.pi / 6})
    >>> fisher_information(layer).round(6) + 0
    array([[[1.  , 0.  ],
            [0.  , 0.25]]])
    """
    return fisher_matrices(_checked(layer), layer.signal(inputs))


@dataclasses.dataclass(frozen=True)
class FisherRank(Plotted):
    """The rank of the Fisher information at each depth. Where it stops rising, more is no use.

    Attributes:
        weights: How many the layer has at each depth.
        algebra: The dimension of the deepest circuit's Lie algebra, which bounds the rank. None if
            it is too large to find.
    """

    depths: np.ndarray
    ranks: np.ndarray
    weights: np.ndarray
    algebra: int | None

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draws the rank beside its two bounds."""
        ax = ax or plt.subplots()[1]
        ax.plot(self.depths, self.ranks, **{"marker": "o", "label": "rank", **style})
        ax.plot(self.depths, self.weights, ":", color="gray", label="weights")
        if self.algebra is not None:
            label = f"dimension of the Lie algebra, {self.algebra}"
            ax.axhline(self.algebra, linestyle="--", color="black", label=label)
        ax.set(xlabel="depth", ylabel="rank of the Fisher information", xticks=self.depths)
        ax.legend()
        return ax


def fisher_rank(
    build: Callable[[int], QuantumLayer],
    depths: Iterable[int],
    inputs: Any = None,
    *,
    max_dimension: int = 4096,
    seed: int | np.random.Generator | None = 0,
    progress: bool = True,
) -> FisherRank:
    """The rank of the batch's mean Fisher information, at weights drawn from [0, 2 pi).

    Almost all weights give the same rank. The layers keep their own.

    Args:
        build: Gives the layer or chain of a depth.
        inputs: As in `fisher_information`.
        max_dimension: The search for the Lie algebra gives up past this.
    """
    depths = [positive_integer(depth, "Each depth") for depth in depths]
    if not depths:
        raise ValueError("depths must hold at least one depth.")
    rng, layers = np.random.default_rng(seed), [_checked(build(depth)) for depth in depths]

    def rank(layer: QuantumLayer) -> int:
        signal = layer.signal(inputs)
        weights = rng.uniform(0, 2 * np.pi, signal.weights.shape)
        matrices = fisher_matrices(layer, signal._replace(weights=weights))
        levels = np.linalg.eigvalsh(matrices.sum(axis=0) / max(len(matrices), 1))
        return np.count_nonzero(levels > _RANK_TOLERANCE * levels.max(initial=1))

    ranks = mapped(rank, layers, "Fisher rank", progress)
    deepest, algebra = layers[np.argmax(depths)].blueprint, None
    if isinstance(layers[0].feed, GraphFeed) and layers[0]._size is None:
        deepest = layers[np.argmax(depths)].blueprint_for(
            layers[0].signal(inputs).adjacency.shape[1]
        )
    with contextlib.suppress(TooLargeError):
        sums = generators(deepest.circuit, deepest.weights)
        algebra = (
            len(lie_closure(sums, max_dimension=max_dimension, progress=progress)) if sums else 0
        )
    counts = [len(layer.blueprint.weights) for layer in layers]
    return FisherRank(np.array(depths), np.array(ranks), np.array(counts), algebra)


def _checked(layer: object) -> QuantumLayer:
    if not isinstance(layer, QuantumLayer):
        raise TypeError(
            f"The Fisher information needs one quantum layer, not a {type(layer).__name__}. "
            "Join quantum layers in a Chain, and give it the inputs that reach it."
        )
    return layer
