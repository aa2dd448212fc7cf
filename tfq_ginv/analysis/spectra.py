"""Mode and gap spectra of feature maps (Umeano and Kyriienko, arXiv:2404.07174)."""

from typing import TypeAlias, cast

import cirq
import numpy as np
import sympy

from tfq_ginv.analysis.convolution import Choices, Spectrum, differences
from tfq_ginv.analysis.encoding import step_eigenvalues
from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.feature_maps import CircuitMap, FeatureMap
from tfq_ginv.feature_maps.base import SymbolValues

Feature: TypeAlias = int | str | sympy.Symbol | None


def mode_spectrum(
    feature_map: FeatureMap | cirq.AbstractCircuit,
    feature: Feature = None,
    *,
    values: SymbolValues | None = None,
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
    return Spectrum([Choices(step, np.ones(len(step), int)) for step in steps], progress)


def gap_spectrum(
    feature_map: FeatureMap | cirq.AbstractCircuit,
    feature: Feature = None,
    *,
    values: SymbolValues | None = None,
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
        names = sorted(parameter_names(source))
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
    values: SymbolValues | None,
    progress: bool,
) -> list[np.ndarray]:
    x = feature_symbol(source, feature)
    given = {str(symbol): float(value) for symbol, value in (values or {}).items()}
    if isinstance(source, CircuitMap):
        return step_eigenvalues(source.circuit, x, source.weights | given, progress)
    return step_eigenvalues(cast(cirq.AbstractCircuit, source), x, given, progress)
