"""Simulation among the basis states with one number of ones."""
