"""Mode and gap spectra of feature maps (Umeano and Kyriienko, arXiv:2404.07174)."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import cirq
import matplotlib.pyplot as plt
import numpy as np
import sympy
from matplotlib.axes import Axes

from tfq_ginv.analysis.convolution import Convolution, Step, differences
from tfq_ginv.analysis.encoding import step_eigenvalues
from tfq_ginv.display import Plotted
from tfq_ginv.feature_maps import CircuitMap, FeatureMap

Feature: TypeAlias = int | str | sympy.Symbol | None


class Spectrum(Plotted):
    """Angular frequencies in x, with their degeneracies. Each property is computed on first use.

    With F frequencies from E eigenvalues over all steps, the cost is F * E. The limits are
    2 * 10^8 for `counts`, 10^11 for `log_counts`, and 2^24 for F itself.
    """

    def __init__(self, steps: Sequence[Step], progress: bool = True) -> None:
        self._sums = Convolution(steps, progress)
        self.num_steps = len(steps)

    @functools.cached_property
    def frequencies(self) -> np.ndarray:
        """The distinct frequencies, ascending."""
        return self._sums.frequencies()

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How many ways lead to each frequency, exactly: an array of Python integers."""
        return self._sums.counts()

    @functools.cached_property
    def log_counts(self) -> np.ndarray:
        """The natural logarithms of `counts`, also past their limit."""
        return self._sums.log_counts()

    @property
    def degree(self) -> float:
        """The largest absolute frequency. This has no size limit."""
        return max(abs(self._sums.lowest), abs(self._sums.highest))

    @property
    def width(self) -> float:
        """(number of frequencies - 1) / 2."""
        return (len(self.frequencies) - 1) / 2

    @property
    def spacing(self) -> float | None:
        """The largest unit of which all differences of frequencies are multiples, if any is."""
        return self._sums.unit

    def plot(self, ax: Axes | None = None, unit: float = 1.0) -> Axes:
        """Draws the counts against frequency / unit, or their logarithms if they are huge."""
        ax = ax or plt.subplots()[1]
        huge = self.log_counts.max() > 50
        heights = self.log_counts / np.log(10) if huge else np.exp(self.log_counts)
        if len(heights) <= 1000:
            ax.vlines(self.frequencies / unit, 0, heights, linewidth=min(4, 130 / len(heights)))
        else:
            ax.plot(self.frequencies / unit, heights)
        ax.set(xlabel="frequency", ylabel="log10 count" if huge else "count", ylim=(0, None))
        return ax

    def __repr__(self) -> str:
        return f"<Spectrum of degree {self.degree:g} from {self.num_steps} steps>"

    def _repr_png_(self) -> bytes | None:
        return super()._repr_png_() if self._sums.is_quick() else None


def mode_spectrum(
    feature_map: FeatureMap | cirq.AbstractCircuit,
    feature: Feature = None,
    *,
    values: Mapping[Any, float] | None = None,
    progress: bool = True,
) -> Spectrum:
    """The frequencies w of the state, sum_w exp(-i w x) |psi_w>.

    A step is a maximal run of commuting gates that depend on x, merged into one generator. Each of
    its distinct eigenvalues counts once. An anneal's frequencies are integers only in units of
    dt^2 / T, not as the paper has them.

    Args:
        feature_map: A map or a circuit whose angles are linear in x.
        feature: Which x, if there are several: a map's column, or a symbol.
        values: Numbers for other symbols. Only those that multiply x are needed.
        progress: Whether long work, here or for a property, shows a progress bar.

    >>> from tfq_ginv.feature_maps import Rotation
    >>> mode_spectrum(Rotation(2)).frequencies
    array([-1.,  0.,  1.])
    """
    steps = _step_eigenvalues(feature_map, feature, values, progress)
    return Spectrum([Step(step, np.ones(len(step), int)) for step in steps], progress)


def gap_spectrum(
    feature_map: FeatureMap | cirq.AbstractCircuit,
    feature: Feature = None,
    *,
    values: Mapping[Any, float] | None = None,
    progress: bool = True,
) -> Spectrum:
    """The frequencies of any expectation value: the differences of `mode_spectrum`.

    >>> from tfq_ginv.feature_maps import Rotation
    >>> gap_spectrum(Rotation(2)).counts
    array([1, 2, 3, 2, 1], dtype=object)
    """
    steps = _step_eigenvalues(feature_map, feature, values, progress)
    return Spectrum([*map(differences, steps)], progress)


def feature_symbol(source: FeatureMap | cirq.AbstractCircuit, feature: Feature) -> sympy.Symbol:
    """The symbol that `feature` stands for in a circuit, or in a map that is one."""
    if isinstance(source, CircuitMap):
        names = [str(symbol) for symbol in source.features]
    elif isinstance(source, cirq.AbstractCircuit):
        names = sorted(cirq.parameter_names(source))
    else:
        raise ValueError(
            f"{type(source).__name__} has no spectrum: only a unitary circuit whose angles are "
            "linear in x is a finite Fourier series."
        )
    if feature is None and len(names) == 1:
        feature = 0
    if isinstance(feature, int | np.integer) and 0 <= feature < len(names):
        feature = names[feature]
    if str(feature) not in names:
        raise ValueError(f"feature must say which of {names} is x, but is {feature!r}.")
    return sympy.Symbol(str(feature))


def _step_eigenvalues(
    source: FeatureMap | cirq.AbstractCircuit,
    feature: Feature,
    values: Mapping[Any, float] | None,
    progress: bool,
) -> list[np.ndarray]:
    x = feature_symbol(source, feature)
    given = {str(symbol): float(value) for symbol, value in (values or {}).items()}
    circuit: Any = getattr(source, "circuit", source)
    return step_eigenvalues(circuit, x, getattr(source, "weights", {}) | given, progress)
