"""How well one output tells two classes apart (Larocca et al., Definition 4 and Appendix E)."""

import dataclasses
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tfq_ginv.checks import finite_reals, non_negative
from tfq_ginv.display import Plotted


@dataclasses.dataclass(frozen=True)
class Separability(Plotted):
    """The result of `separability`.

    Attributes:
        kind: "perfect", "noisy" or "none".
        margin: The gap between the ranges of the two classes, negative if they overlap.
        values: The outputs of class 0 and of class 1.
    """

    kind: Literal["perfect", "noisy", "none"]
    margin: float
    values: tuple[np.ndarray, np.ndarray] = dataclasses.field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws a histogram of each class."""
        return _histograms(self.values, f"Separation: {self.kind}", ax)


def separability(outputs: ArrayLike, labels: ArrayLike, resolution: float = 1e-5) -> Separability:
    """Whether `outputs` classify perfectly, noisily or not at all (Definition 4).

    Outputs closer than `resolution` count as the same. A finite sample hardly ever repeats a
    value, so the classes are compared by their ranges, as in Eq. 18: they are separated perfectly
    if the ranges are apart, not at all if every output is the same, and otherwise noisily.

    >>> separability([0.5, 0.6, 1.0], [0, 0, 1]).kind
    'perfect'
    >>> separability([-0.3, 0.2, 0.0], [0, 0, 1]).kind
    'noisy'
    """
    zeros, ones = values = _by_class(outputs, labels, resolution)
    margin = float(max(ones.min() - zeros.max(), zeros.min() - ones.max()))
    if np.ptp(np.concatenate(values)) <= resolution:
        return Separability("none", margin, values)
    return Separability("perfect" if margin > resolution else "noisy", margin, values)


@dataclasses.dataclass(frozen=True)
class Misclassification(Plotted):
    """The result of `misclassification`.

    Attributes:
        constant: c, the output of class 1.
        resolution: How near an output must be to count as c.
        collision: P(c|0), the share of class 0 that gives c.
        probability: P(0|c) = P(c|0) / (1 + P(c|0)) for equally likely classes (Lemma 2).
        bound: Cantelli's bound on both, Var / (Var + delta^2), from class 0 (Eq. 67). delta is
            the distance from that class's mean to the outputs that count as c.
        values: The outputs of class 0 and of class 1.
    """

    constant: float
    resolution: float
    collision: float
    probability: float
    bound: float
    values: tuple[np.ndarray, np.ndarray] = dataclasses.field(repr=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws a histogram of each class, and the band of outputs that count as c."""
        ax = _histograms(self.values, f"P(0|c) = {self.probability:.3g} ≤ {self.bound:.3g}", ax)
        low, high = self.constant - self.resolution, self.constant + self.resolution
        ax.axvspan(low, high, color="gray", alpha=0.3)
        return ax


def misclassification(
    outputs: ArrayLike, labels: ArrayLike, resolution: float = 1e-5
) -> Misclassification:
    """The error of answering "class 1" whenever a model gives that class's constant output c.

    >>> misclassification([0.0, 0.4, 0.6, 1.0, 1.0], [0, 0, 0, 0, 1]).probability
    0.2
    """
    zeros, ones = values = _by_class(outputs, labels, resolution)
    constant = float(ones.max() + ones.min()) / 2
    if np.ptp(ones) > 2 * resolution:
        raise ValueError(
            f"Lemma 2 needs one output for all of class 1, but these span {np.ptp(ones):.3g}, "
            f"more than twice the resolution {resolution:.3g}."
        )
    collision = float(np.mean(abs(zeros - constant) <= resolution))
    delta = abs(zeros.mean() - constant) - resolution
    bound = float(zeros.var() / (zeros.var() + delta**2)) if delta > 0 else 1.0
    probability = collision / (1 + collision)
    return Misclassification(constant, resolution, collision, probability, bound, values)


def _by_class(
    outputs: ArrayLike, labels: ArrayLike, resolution: float
) -> tuple[np.ndarray, np.ndarray]:
    outputs, labels = np.asarray(outputs), np.ravel(labels)
    if outputs.shape not in (labels.shape, (*labels.shape, 1)):
        raise ValueError(
            f"outputs must hold one number for each of the {len(labels)} labels, got shape "
            f"{list(outputs.shape)}."
        )
    finite_reals(outputs, "outputs")
    if set(labels.tolist()) != {0, 1}:
        raise ValueError(f"labels must hold both 0 and 1 and no more, got {np.unique(labels)}.")
    non_negative(resolution, "resolution")
    flat = outputs.ravel().astype(float)
    return flat[labels == 0], flat[labels == 1]


def _histograms(values: tuple[np.ndarray, np.ndarray], title: str, ax: Axes | None) -> Axes:
    ax = ax or plt.subplots()[1]
    low, high = np.percentile(np.concatenate(values), [0, 100])
    padding = max(0.05 * (high - low), 1e-3)
    bins = np.linspace(low - padding, high + padding, 42).tolist()
    for label, outputs in enumerate(values):
        ax.hist(outputs, bins, alpha=0.6, label=f"class {label}")
    ax.set(xlabel="model output", ylabel="samples", title=title)
    ax.legend()
    return ax
