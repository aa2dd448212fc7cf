"""Polynomials and quadrature rules for exact evolution, tabulated when the package loads."""

import numpy as np
import scipy.special

# An evolution is cut into pieces, each within the least of these norms that will do.
NORMS = np.r_[8.0 / np.sqrt(2) ** np.arange(16)[::-1], 11, 14, 17, 20]
# Its gradient is integrated over pieces of this norm, by enough nodes to reach rounding error.
QUADRATURE_NORM = 2.0
NODES_SINGLE, NODES_DOUBLE = 5, 9

_HIGHEST_ORDER = 56


def _factors(norm: float, tolerance: float) -> np.ndarray:
    """The f_k with prod_k (1 + f_k x) = exp(-i x) on [-norm, norm], padded with zeros.

    They come from the roots of the Chebyshev series. In Leja's order, each root far from those
    before it, the partial products stay near 1.
    """
    orders = np.arange(_HIGHEST_ORDER)
    series = np.where(orders, 2, 1) * (-1j) ** orders * scipy.special.jv(orders, norm)
    roots = norm * np.polynomial.chebyshev.chebroots(
        np.polynomial.chebyshev.chebtrim(series, tolerance)
    )
    ordered, distances = [], np.ones(len(roots))
    for _ in roots:
        ordered.append(roots[distances.argmax()])
        distances *= np.abs(roots - ordered[-1])
    return np.pad(-1 / np.array(ordered), (0, _HIGHEST_ORDER - len(ordered)))


def _quadrature_rules() -> np.ndarray:
    """Row n holds the n Gauss-Legendre nodes on [0, 1] and their weights."""
    table = np.zeros((NODES_DOUBLE + 1, 2, NODES_DOUBLE))
    table[1, 1, 0] = 1  # A constant may be read anywhere, and costs least at the start.
    for count in (NODES_SINGLE, NODES_DOUBLE):
        nodes, weights = np.polynomial.legendre.leggauss(count)
        table[count, :, :count] = (nodes + 1) / 2, weights / 2
    return table


# By precision, single first, and then by norm.
FACTORS = np.array([[_factors(norm, tolerance) for norm in NORMS] for tolerance in (1e-8, 1e-16)])
QUADRATURE = _quadrature_rules()
