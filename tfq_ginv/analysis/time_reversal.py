"""Why telling real from Haar-random states takes exponentially many shots, and dynamics one.

Three models from Larocca et al. are covered, with the constants of their Appendix F corrected:

| model      | output                                | real data | Haar mean       |
|------------|---------------------------------------|-----------|-----------------|
| "pauli"    | an imaginary Pauli word (Theorem 3)   | 0         | 0               |
| "bell"     | `BellProjector` (Theorem 4)           | 1/d       | 2 / (d (d + 1)) |
| "dynamics" | `BellDynamics` (Theorem 5)            | 1         | 2 / (d (d + 1)) |
"""

import bisect
import dataclasses
import math
import operator
from collections.abc import Iterable

import matplotlib.pyplot as plt
import numpy as np
import scipy.stats
from matplotlib.axes import Axes

from tfq_ginv import limits
from tfq_ginv.analysis.ensembles import haar_states, haar_unitaries
from tfq_ginv.checks import between, integer, one_of, positive_integer
from tfq_ginv.display import Plotted
from tfq_ginv.observables import BellDynamics, BellProjector
from tfq_ginv.progress import mapped, pulse, task

MODELS = ("pauli", "bell", "dynamics")


def haar_moments(model: str, n: int, purity: float = 1.0) -> tuple[float, float]:
    """The exact mean and variance of a model's output over Haar-random data of `n` qubits.

    For "pauli", the data may be rotations of a mixed state of this `purity`. The variance is then
    (d purity - 1) / (d^2 - 1), which corrects Eq. 72.

    >>> haar_moments("pauli", 2)
    (0.0, 0.2)
    """
    one_of(model, "model", MODELS)
    d = 2 ** positive_integer(n, "n")
    if not (1 / d if model == "pauli" else 1) <= purity <= 1:
        raise ValueError(f'purity must be 1, or from 1/{d} to 1 for "pauli", got {purity}.')
    if model == "pauli":
        return 0.0, (d * purity - 1) / (d**2 - 1)
    mean, square = 2 / (d * (d + 1)), 8 / (d**2 * (d + 1) * (d + 3))
    if model == "dynamics":
        square *= (d**2 + 2 * d - 2) / d**2
    return mean, square - mean**2


@dataclasses.dataclass(frozen=True)
class Concentration(Plotted):
    """The sampled and the exact moments of a model's output, one entry for each size in `n`."""

    model: str
    n: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    exact_mean: np.ndarray
    exact_variance: np.ndarray

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the sampled variance against n, on top of its closed form."""
        ax = ax or plt.subplots()[1]
        (line,) = ax.semilogy(self.n, self.exact_variance, label=f"{self.model}, exact")
        ax.semilogy(self.n, self.variance, "o", c=line.get_color(), label=f"{self.model}, sampled")
        ax.set(xlabel="qubits", ylabel="variance over Haar-random data")
        ax.legend()
        return ax


def concentration(
    model: str,
    n: Iterable[int],
    samples: int = 1000,
    seed: int | None = 0,
    *,
    progress: bool = True,
) -> Concentration:
    """Runs `model` on Haar-random data of each size in `n`, beside `haar_moments` (Appendix F).

    States have up to 24 qubits, and unitaries up to 12.
    """
    most = limits.TIME_REVERSAL_QUBITS
    sizes = _sizes(n, most // 2 if model == "dynamics" else most)
    exact = np.array([haar_moments(model, size) for size in sizes])
    integer(samples, "samples", least=2)
    rng = np.random.default_rng(seed)
    outputs = np.empty((len(sizes), samples))
    with task("Sampling", outputs.size, progress) as advance:
        for row, size in zip(outputs, sizes, strict=True):
            elements = (4 if model == "dynamics" else 2) ** size
            for chunk in limits.chunks(samples, elements, budget=2**19):
                row[chunk] = _sample_outputs(model, size, len(row[chunk]), rng)
                advance(len(row[chunk]))
    return Concentration(model, np.array(sizes), outputs.mean(1), outputs.var(1, ddof=1), *exact.T)


def _sample_outputs(model: str, n: int, count: int, rng: np.random.Generator) -> np.ndarray:
    if model == "dynamics":
        return BellDynamics().value(haar_unitaries(rng, n, count))[:, 0]
    states = haar_states(rng, n, count)
    if model == "bell":
        return BellProjector().value(states)[:, 0]
    return 2 * np.sum(states[:, ::2].conj() * states[:, 1::2], axis=1).imag  # Y on the last qubit


@dataclasses.dataclass(frozen=True)
class ShotsNeeded(Plotted):
    """The fewest `shots` with which a model reaches `accuracy`, for each size in `n`."""

    model: str
    accuracy: float
    n: np.ndarray
    shots: np.ndarray

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the shots against n."""
        ax = ax or plt.subplots()[1]
        ax.semilogy(self.n, self.shots, "o-", label=self.model)
        ax.set(xlabel="qubits", ylabel=f"shots for accuracy {self.accuracy:g}")
        ax.legend()
        return ax


def shots_needed(
    model: str, n: Iterable[int], accuracy: float = 0.9, *, progress: bool = True
) -> ShotsNeeded:
    """How many shots of `model` tell real from Haar-random data, for sizes of up to 24 qubits.

    The classes are equally likely, and the decision is the best one given the counts. Nothing is
    sampled: over Haar-random data, a shot's probability of success follows a scaled beta law. That
    is exact for "pauli" and "bell". For "dynamics" the law matches the first two moments, which
    is exact for up to two shots.

    >>> shots_needed("dynamics", [4, 8, 16]).shots.tolist()
    [1, 1, 1]
    """
    between(accuracy, "accuracy", 0.5, 1)
    sizes = _sizes(n, limits.TIME_REVERSAL_QUBITS)
    shots = mapped(lambda size: _fewest_shots(model, size, accuracy), sizes, "Shots", progress)
    return ShotsNeeded(model, accuracy, np.array(sizes), np.array(shots))


def _fewest_shots(model: str, n: int, accuracy: float) -> int:
    def enough(shots: int) -> bool:
        pulse()
        return 1 - _error(model, n, shots) >= accuracy

    high = 1
    while not enough(high):
        high *= 2
        limits.require_at_most(high, limits.TIME_REVERSAL_SHOTS, f"shots at {n} qubits")
    return bisect.bisect_left(range(high), True, lo=high // 2 + 1, key=enough)


def _error(model: str, n: int, shots: int) -> float:
    """Half the overlap of the two classes' distributions of counts."""
    mean, variance = haar_moments(model, n)
    real, scale = 1.0, 1.0
    if model == "pauli":
        real, mean, variance = 0.5, 0.5, variance / 4
    elif model == "bell":
        real = scale = 2.0**-n
        mean, variance = mean / scale, variance / scale**2
    total = mean * (1 - mean) / variance - 1
    a, b = mean * total, (1 - mean) * total

    # Only counts that real data can give matter, and a wide range of them is smooth.
    low, high = scipy.stats.binom.interval(1 - 1e-12, shots, real)
    stride = math.ceil((high - low + 1) / 500)
    counts = np.arange(low, high + 1, stride)
    if scale == 1:
        haar = scipy.stats.betabinom.pmf(counts, shots, a, b)
    else:
        quantiles = scale * scipy.stats.beta.ppf((np.arange(2000) + 0.5) / 2000, a, b)
        haar = scipy.stats.binom.pmf(counts[:, None], shots, quantiles).mean(axis=1)
    return stride * np.minimum(haar, scipy.stats.binom.pmf(counts, shots, real)).sum() / 2


def _sizes(n: Iterable[int], limit: int) -> list[int]:
    sizes = [operator.index(size) for size in np.ravel(list(n) if isinstance(n, Iterable) else n)]
    if not sizes or min(sizes) < 1 or max(sizes) > limit:
        raise limits.TooLargeError(f"n must list numbers of qubits from 1 to {limit}, got {sizes}.")
    return sizes
