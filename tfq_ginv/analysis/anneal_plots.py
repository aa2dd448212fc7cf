"""Plots against a map's one feature. Each returns its axes, so that calls can be overlaid."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tfq_ginv.analysis.annealing import (
    approximate_fidelity,
    basis_functions,
    fidelity,
    minimum_gap,
)
from tfq_ginv.feature_maps import Adiabatic, FeatureMap
from tfq_ginv.hamiltonians import Family


def plot_fidelity(
    feature_map: FeatureMap,
    reference: FeatureMap,
    x: ArrayLike,
    ax: Axes | None = None,
    *,
    progress: bool = True,
    **style: Any,
) -> Axes:
    """Draws `fidelity` solid and `approximate_fidelity` dashed. `style` goes to Matplotlib."""
    pair = feature_map.states(x, progress=progress), reference.states(x, progress=progress)
    ax = _lines(x, fidelity(*pair), "fidelity", ax, style)
    ax.plot(np.ravel(x), approximate_fidelity(*pair), "--", color=ax.lines[-1].get_color())
    return ax


def plot_basis_functions(
    feature_map: FeatureMap,
    x: ArrayLike,
    ax: Axes | None = None,
    *,
    progress: bool = True,
    **style: Any,
) -> Axes:
    """Draws `basis_functions`. Those that symmetry makes equal are drawn once."""
    functions = basis_functions(feature_map, x, progress=progress)
    _, different = np.unique(functions.round(8), axis=1, return_index=True)
    return _lines(x, functions[:, np.sort(different)], "basis functions", ax, style)


def plot_minimum_gap(
    anneal: Adiabatic | Family,
    x: ArrayLike,
    ax: Axes | None = None,
    *,
    progress: bool = True,
    **style: Any,
) -> Axes:
    """Draws `minimum_gap` on a logarithmic axis."""
    ax = _lines(x, minimum_gap(anneal, x, progress=progress).gap, "minimum gap", ax, style)
    ax.set_yscale("log")
    return ax


def _lines(x: ArrayLike, y: np.ndarray, name: str, ax: Axes | None, style: dict) -> Axes:
    if np.size(x) != len(y):
        raise ValueError(f"Only one feature can be plotted, but x has shape {np.shape(x)}.")
    ax = ax or plt.subplots()[1]
    ax.plot(np.ravel(x), y, **style)
    ax.set(xlabel="x", ylabel=name)
    return ax
