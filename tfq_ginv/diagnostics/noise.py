"""How far noise breaks a model's invariance."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from matplotlib.axes import Axes

from tfq_ginv import ops
from tfq_ginv.checks import positive_integer
from tfq_ginv.display import Plotted
from tfq_ginv.groups.base import Group, Seed, check_group
from tfq_ginv.layers.frameworks import as_inputs
from tfq_ginv.progress import mapped, pulse
from tfq_ginv.testing import assert_invariant, check_batch


@dataclasses.dataclass(frozen=True, eq=False)
class SymmetryBreaking(Plotted):
    """For each strength of noise, the largest of four differences between a model's outputs.

    Attributes:
        breaking: Between an input and its images under the group.
        scatter: Between runs on one input. It is zero unless the model samples, and a `breaking`
            of about this size shows nothing.
        signal: Between the inputs of the batch. A `breaking` that nears it can change predictions.
        shift: From the outputs at the first strength.
    """

    strengths: np.ndarray
    breaking: np.ndarray
    scatter: np.ndarray
    signal: np.ndarray
    shift: np.ndarray

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draws each difference against the strength."""
        ax = ax or plt.subplots()[1]
        for name in ("breaking", "signal", "shift", "scatter")[: 3 + bool(self.scatter.any())]:
            ax.plot(self.strengths, getattr(self, name), **{"marker": "o", "label": name, **style})
        ax.set(xlabel="noise strength", ylabel="largest difference in an output")
        ax.legend()
        return ax


def symmetry_breaking(
    build: Callable[[float], tf.keras.layers.Layer],
    group: Group,
    inputs: Any,
    strengths: Iterable[float],
    *,
    weights: Sequence[np.ndarray] | None = None,
    kind: str | None = None,
    samples: int = 8,
    seed: Seed = 0,
    progress: bool = True,
) -> SymmetryBreaking:
    """Compares model(V x) with model(x) at each strength, for the same weights and elements V.

    Args:
        build: Gives the Keras model or layer with noise of some strength.
        inputs: One batch. This, `kind` and `samples` are as in `testing.assert_invariant`.
        strengths: What to pass to `build`. Start at 0, so that `shift` is from the ideal model.
        weights: A trained model's `get_weights()`. By default, those of the first model built.
    """
    levels = np.array(list(strengths), float)
    if levels.ndim != 1 or not len(levels):
        raise ValueError("`strengths` must be a sequence of one or more numbers.")
    comparisons = len(check_group(group).generators) + positive_integer(samples, "samples")
    seed = int(np.random.default_rng(seed).integers(2**63))
    check_batch(inputs)
    ideal = None

    def differences(level: float) -> list[float]:
        nonlocal ideal, weights
        model = build(level)
        batch = as_inputs(inputs, model)
        _outputs(model, batch)  # This creates the weights.
        weights = model.get_weights() if weights is None else weights
        model.set_weights(weights)
        outputs = _outputs(model, batch)
        ideal = outputs if ideal is None else ideal
        scatter = abs(_outputs(model, batch) - outputs).max()
        # A maximum grows with the number of draws, so both get as many.
        for _ in range(comparisons - 1 if scatter else 0):
            scatter = max(scatter, abs(_outputs(model, batch) - outputs).max())
        breaking = assert_invariant(
            model, group, batch, kind=kind, samples=samples, seed=seed, atol=np.inf
        )
        return [breaking, scatter, np.ptp(outputs, axis=0).max(), abs(outputs - ideal).max()]

    rows = mapped(differences, levels.tolist(), "Symmetry breaking", progress)
    return SymmetryBreaking(levels, *np.array(rows, float).T)


def _outputs(model: tf.keras.layers.Layer, batch: Any) -> np.ndarray:
    """[batch, outputs]."""
    pulse()
    parts = [ops.to_numpy(part) for part in tf.nest.flatten(model(batch))]
    if any(map(np.iscomplexobj, parts)):
        raise ValueError("The model outputs states, which are never invariant: give it a readout.")
    return np.hstack([part.reshape(len(part), -1) for part in parts])
