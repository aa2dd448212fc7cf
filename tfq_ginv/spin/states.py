"""Symmetric states of n qubits, as Dicke amplitudes [..., n + 1].

Amplitude k is that of the even superposition of all bit strings with k ones. The arguments after
`n` broadcast against each other.
"""

import numpy as np
import numpy.typing as npt
import scipy.stats

from tfq_ginv.checks import positive_integer
from tfq_ginv.spin.dicke import x_basis


def dicke_state(n: int, ones: npt.ArrayLike) -> np.ndarray:
    """The even superposition of all bit strings with this many ones. One gives the W state.

    >>> dicke_state(3, ones=[0, 1]).real.tolist()
    [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0]]
    """
    states = np.asarray(ones)[..., None] == _ones(n)
    if not states.any(axis=-1).all():
        raise ValueError(f"ones must be whole numbers from 0 to {n}, got {ones!r}.")
    return states.astype(complex)


def ghz_state(n: int, phase: npt.ArrayLike = 0.0) -> np.ndarray:
    """(|0...0> + exp(i phase) |1...1>) / sqrt(2)."""
    return (dicke_state(n, 0) + np.exp(1j * _angles(phase, "phase")) * dicke_state(n, n)) / 2**0.5


def coherent_state(n: int, polar: npt.ArrayLike, azimuth: npt.ArrayLike = 0.0) -> np.ndarray:
    """Each qubit in cos(polar / 2) |0> + exp(i azimuth) sin(polar / 2) |1>."""
    ones, half = _ones(n), _angles(polar, "polar") / 2
    cosine, sine = np.cos(half), np.sin(half)
    # The rarer outcome's probability has the more digits.
    rarer, chance = np.where(sine**2 < 0.5, ones, n - ones), np.minimum(sine**2, cosine**2)
    signs = np.sign(cosine) ** (n - ones) * np.sign(sine) ** ones
    sizes = signs * np.sqrt(scipy.stats.binom.pmf(rarer, n, chance))
    return sizes * np.exp(1j * _angles(azimuth, "azimuth") * ones)


def squeezed_state(n: int, twist: npt.ArrayLike, azimuth: npt.ArrayLike = 0.0) -> np.ndarray:
    """exp(-i twist J_z^2) on the coherent state of the equator, with J_z = sum_j Z_j / 2.

    The squeezing is greatest near a twist of 3^(1/6) n^(-2/3).
    """
    phases = np.exp(-1j * _angles(twist, "twist") * (n / 2 - _ones(n)) ** 2)
    return phases * coherent_state(n, np.pi / 2, azimuth)


def randomly_turned(rng: np.random.Generator, states: np.ndarray) -> np.ndarray:
    """Applies one Haar-random rotation to all qubits of each state, as Rz Rx Rz."""
    count, n = len(states), states.shape[1] - 1
    first, last = rng.uniform(0, 2 * np.pi, (2, count, 1))
    tilt, ones, basis = np.arccos(rng.uniform(-1, 1, (count, 1))), _ones(n), x_basis(n)
    tilted = (states * np.exp(1j * first * ones)) @ basis * np.exp(1j * tilt * ones)
    return tilted @ basis.T * np.exp(1j * last * ones)


def _ones(n: int) -> np.ndarray:
    return np.arange(positive_integer(n, "n") + 1)


def _angles(given: npt.ArrayLike, name: str) -> np.ndarray:
    angles = np.asarray(given)
    if angles.dtype.kind not in "fiu" or not np.isfinite(angles).all():
        raise ValueError(f"{name} must be real and finite, got {given!r}.")
    return angles.astype(float)[..., None]
