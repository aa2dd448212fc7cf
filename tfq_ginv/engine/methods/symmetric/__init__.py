"""Simulation on Dicke amplitudes."""
