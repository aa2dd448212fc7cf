"""Calls NumPy code, with its derivatives, from each framework."""
