"""Simulation of circuits with channels."""
