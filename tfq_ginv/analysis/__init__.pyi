from .anneal_plots import plot_basis_functions, plot_fidelity, plot_minimum_gap
from .annealing import approximate_fidelity, basis_functions, choose_anneal, fidelity, minimum_gap
from .classification import misclassification, separability
from .convolution import Spectrum
from .fourier import FourierSeries, fourier_series
from .spectra import gap_spectrum, mode_spectrum
from .time_reversal import concentration, haar_moments, shots_needed

__all__ = [
    "FourierSeries",
    "Spectrum",
    "approximate_fidelity",
    "basis_functions",
    "choose_anneal",
    "concentration",
    "fidelity",
    "fourier_series",
    "gap_spectrum",
    "haar_moments",
    "minimum_gap",
    "misclassification",
    "mode_spectrum",
    "plot_basis_functions",
    "plot_fidelity",
    "plot_minimum_gap",
    "separability",
    "shots_needed",
]
