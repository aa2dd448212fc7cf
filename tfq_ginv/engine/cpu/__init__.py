"""Numba kernels that execute a plan on the processor."""
