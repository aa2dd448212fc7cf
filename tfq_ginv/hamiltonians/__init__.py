"""Families of Hamiltonians H(x) = H_fixed + sum_i x_i H_i."""

from tfq_ginv.hamiltonians.family import Family
from tfq_ginv.hamiltonians.models import (
    alternating_heisenberg,
    cluster,
    ising,
    transverse_ising,
    xxz,
)

__all__ = ["Family", "alternating_heisenberg", "cluster", "ising", "transverse_ising", "xxz"]
