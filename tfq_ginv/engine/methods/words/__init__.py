"""Simulation on the expectations of the few Pauli words that the readouts can turn into."""
