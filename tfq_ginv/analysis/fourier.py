"""The Fourier coefficients of a model, without aliasing."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import cirq
import matplotlib.pyplot as plt
import numpy as np
import scipy.fft
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tfq_ginv import engine, limits
from tfq_ginv.analysis.anneal_polynomial import sample_period
from tfq_ginv.analysis.convolution import Spectrum
from tfq_ginv.analysis.spectra import Feature, feature_symbol, gap_spectrum
from tfq_ginv.display import Plotted
from tfq_ginv.feature_maps import Adiabatic, CircuitMap
from tfq_ginv.feature_maps.base import as_features
from tfq_ginv.progress import mapped

Readout: TypeAlias = cirq.PauliSum | cirq.PauliString


@dataclasses.dataclass(frozen=True, repr=False)
class FourierSeries(Plotted):
    """f(x) = sum_k coefficients[k] exp(-i frequencies[k] x), with a column for each output."""

    frequencies: np.ndarray
    coefficients: np.ndarray

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """The series at each x, real [batch, outputs]."""
        terms = [np.exp(-1j * self.frequencies * at) @ self.coefficients for at in np.ravel(x)]
        return np.reshape(terms, (-1, self.coefficients.shape[1])).real

    def plot(self, ax: Axes | None = None, output: int = 0) -> Axes:
        """Draws |coefficients| of one output. Past 2,000, each line is the largest of its bin."""
        ax = ax or plt.subplots()[1]
        firsts = np.arange(0, len(self.frequencies), -(-len(self.frequencies) // 2000))
        heights = np.maximum.reduceat(abs(self.coefficients[:, output]), firsts)
        ax.vlines(self.frequencies[firsts], 0, heights)
        ax.set(xlabel="frequency", ylabel="|coefficient|", ylim=(0, None))
        return ax

    def __repr__(self) -> str:
        (count, outputs), degree = self.coefficients.shape, self.frequencies[-1]
        return f"<FourierSeries of degree {degree:g}: {count:,} frequencies, {outputs} output(s)>"


def fourier_series(
    feature_map: CircuitMap,
    model: Readout | Sequence[Readout] | Callable[[np.ndarray], ArrayLike],
    feature: Feature = None,
    *,
    at: ArrayLike | None = None,
    progress: bool = True,
) -> FourierSeries:
    """The Fourier series in x of a model that begins with `feature_map`.

    The model is sampled over its true period at more points than it has frequencies. For an anneal
    that period is pi M^2 / T, not 2 pi, and the state's own coefficients are instead carried
    through the steps within its symmetry sector. Frequencies with no common period are fitted by
    least squares. The series is then checked against the model at other points.

    Args:
        feature_map: A map that has a spectrum.
        model: A Pauli sum or a list of them, read out right after the map. Or a Keras model or
            function, from [batch, features] to [batch, outputs], that is linear in the expectation
            values of the map's state. Give it dtype="float64" for coefficients good to 1e-8.
        feature: Which feature is x, if there are several.
        at: A value for every feature, at which the others are held. By default zero.
        progress: Whether long work shows a progress bar.
    """
    symbol = feature_symbol(feature_map, feature)
    if not isinstance(feature_map, CircuitMap):
        raise TypeError("feature_map is a bare circuit: wrap it as CircuitMap(circuit, features).")
    column, n = feature_map.features.index(symbol), feature_map.n
    held = np.zeros(feature_map.num_features) if at is None else at
    (base,) = as_features(np.reshape(held, (1, -1)), feature_map.num_features)
    values = feature_map.weights | dict(zip(map(str, feature_map.features), base, strict=True))
    spectrum = gap_spectrum(feature_map, symbol, values=values, progress=progress)

    readout: list[Readout] = []
    function: Callable[[np.ndarray], ArrayLike]
    if isinstance(model, Readout | Sequence):
        readout = list(model) if isinstance(model, Sequence) else [model]
        names, weights = list(feature_map.weights), np.array([*feature_map.weights.values()])
        program = engine.Program(
            feature_map.circuit, readout, weights=names, features=feature_map.features
        )
        function = functools.partial(program.run, weights)
    else:
        function = model

    def evaluate(x: np.ndarray) -> np.ndarray:
        rows = np.tile(base, (len(x), 1))
        rows[:, column] = x
        chunks = limits.chunks(len(x), max(2**n, 2**12), budget=2**22)
        outputs = mapped(
            lambda part: np.asarray(function(rows[part])), chunks, "Sampling", progress
        )
        if np.iscomplexobj(outputs[0]):
            raise ValueError("model must give real outputs, but gives states. Add a readout.")
        return np.concatenate(outputs).reshape(len(x), -1)

    period = None
    if readout and isinstance(feature_map, Adiabatic) and spectrum.spacing:
        period = sample_period(feature_map, readout, values, symbol.name, progress)
    series = _from_period(*period) if period else _sampled(spectrum, evaluate, n)
    probes = np.pi * np.cos(np.arange(1.0, 6) ** 2)
    expected = evaluate(probes)
    tolerance = (1e-8 if expected.dtype == np.float64 else 1e-3) * max(1, abs(expected).max())
    if not (error := abs(series(probes) - expected).max()) <= tolerance:
        raise ValueError(
            f"The series misses the model by {error:.1e}. The model must be linear in expectation "
            "values of the map's state, use the map's weights, and be in float64 if it is long."
        )
    return series


def _sampled(
    spectrum: Spectrum, evaluate: Callable[[np.ndarray], np.ndarray], n: int
) -> FourierSeries:
    unit = spectrum.spacing
    if unit and (highest := round(spectrum.degree / unit)) < limits.FREQUENCIES // 2:
        updates = 2 * highest * spectrum.num_steps * 2**n
        limits.require_at_most(updates, limits.SAMPLING_WORK, "amplitude updates to sample it")
        turns = scipy.fft.fftfreq(2 * highest + 1)
        return _from_period(evaluate(2 * np.pi / unit * turns), unit, highest)
    frequencies = spectrum.frequencies
    limits.require_at_most(len(frequencies), limits.FITTED_FREQUENCIES, "aperiodic frequencies")
    reach = 2 * np.pi / np.diff(frequencies).min()
    x = np.random.default_rng(0).uniform(-reach, reach, 3 * len(frequencies))
    waves = np.exp(-1j * np.outer(x, frequencies))
    return FourierSeries(frequencies, np.linalg.lstsq(waves, evaluate(x), rcond=None)[0])


def _from_period(samples: np.ndarray, unit: float, highest: int) -> FourierSeries:
    """From real samples [points, outputs] spread evenly over one period."""
    half = scipy.fft.rfft(samples.astype(float), axis=0, norm="forward")[: highest + 1]
    frequencies = unit * np.arange(-highest, highest + 1)
    return FourierSeries(frequencies, np.concatenate([half[:0:-1], half.conj()]))
