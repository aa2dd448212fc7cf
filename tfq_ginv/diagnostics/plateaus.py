"""Barren plateaus: how the variance of the gradient falls with the number of qubits."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from matplotlib.axes import Axes

from tfq_ginv import ops
from tfq_ginv.checks import integer, positive_integer
from tfq_ginv.display import Plotted
from tfq_ginv.groups.base import Seed
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.frameworks import as_inputs, weight_gradients
from tfq_ginv.limits import require_memory
from tfq_ginv.progress import task


@dataclasses.dataclass(frozen=True, eq=False)
class GradientVariance(Plotted):
    """The variance of a derivative over random weights, averaged over the weights.

    Attributes:
        sizes: The numbers of qubits.
        variance: One value for each size.
        standard_error: The uncertainty of each value, from the finite number of draws.
    """

    sizes: np.ndarray
    variance: np.ndarray
    standard_error: np.ndarray

    @property
    def decay(self) -> float:
        """The b of the best fit variance = a b^-n. A barren plateau has b well above 1."""
        if len(set(self.sizes)) < 2 or not self.variance.all():
            raise ValueError("A decay needs at least two sizes, and no variance that is zero.")
        return float(np.exp(-np.polyfit(self.sizes, np.log(self.variance), 1)[0]))

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draws it on a logarithmic axis, where a barren plateau is a falling straight line."""
        ax = ax or plt.subplots()[1]
        ax.errorbar(self.sizes, self.variance, self.standard_error, **{"marker": "o", **style})
        ax.set(xlabel="qubits", ylabel="gradient variance", yscale="log", xticks=self.sizes)
        return ax


def gradient_variance(
    build: Callable[[int], tf.keras.layers.Layer],
    sizes: Iterable[int],
    inputs: Callable[[int], Any] | None = None,
    *,
    loss: Callable[[ops.Tensor], ops.Tensor] = ops.mean,
    samples: int = 100,
    seed: Seed = 0,
    progress: bool = True,
) -> GradientVariance:
    """Draws all circuit weights uniformly from [0, 2 pi), and differentiates a loss by them.

    Other weights stay as they are, and the circuits' own are put back afterwards.

    Args:
        build: Gives the Keras model or layer for n qubits.
        sizes: The values of n.
        inputs: Gives a batch of inputs for n qubits. By default it is the one state |0...0>.
        loss: Turns the outputs into one real number.
        samples: The number of draws at each size.
    """
    integer(samples, "samples", least=2)
    sizes = [positive_integer(n, "Each number of qubits") for n in sizes]
    if not sizes:
        raise ValueError("sizes must hold at least one number of qubits.")
    rng, spreads = np.random.default_rng(seed), np.empty((len(sizes), samples))
    with task("Gradient variance", spreads.size, progress) as advance:
        for spread, n in zip(spreads, sizes, strict=True):
            batch, model = (inputs or _zero_state)(n), build(n)
            gradients = _gradients(model, as_inputs(batch, model), loss, samples, rng, advance)
            spread[:] = np.square(gradients - gradients.mean(axis=0)).mean(axis=1)
    spreads *= samples / (samples - 1)
    error = spreads.std(axis=1, ddof=1) / np.sqrt(samples)
    return GradientVariance(np.array(sizes), spreads.mean(axis=1), error)


def _zero_state(n: int) -> np.ndarray:
    require_memory(16 * 2**n, f"A state of {n} qubits")
    return np.eye(1, 2**n, dtype=np.complex64)


def _gradients(
    model: tf.keras.layers.Layer,
    batch: Any,
    loss: Callable[[ops.Tensor], ops.Tensor],
    samples: int,
    rng: np.random.Generator,
    advance: Callable[[int], object],
) -> np.ndarray:
    """[samples, weights]."""
    value = loss(model(batch))
    if ops.dtype(value).kind == "c":
        raise ValueError("The loss is complex: give the model a readout, or pass loss=.")
    layers = dict.fromkeys(_circuit_layers(model))
    weights: list[Any] = [layer.symbol_weights for layer in layers if layer.trainable]
    if not weights:
        raise ValueError("The model has no quantum layer with trainable circuit weights.")
    saved, rows = [weight.numpy() for weight in weights], []
    try:
        for _ in range(samples):
            for weight in weights:
                weight.assign(rng.uniform(0, 2 * np.pi, weight.shape))
            parts = weight_gradients(lambda: loss(model(batch)), weights)[1]
            if any(part is None for part in parts):
                raise ValueError("The loss has no gradient by the weights of some quantum layer.")
            rows.append(np.concatenate([*map(ops.to_numpy, parts)], dtype=float))
            advance(1)
    finally:
        for weight, old in zip(weights, saved, strict=True):
            weight.assign(old)
    return np.array(rows)


def _circuit_layers(model: tf.keras.layers.Layer) -> Iterator[QuantumLayer]:
    if isinstance(model, QuantumLayer) and model.symbol_weights is not None:
        yield model
    for layer in getattr(model, "layers", ()):
        yield from _circuit_layers(layer)
