"""Circuits that treat all qubits alike, on blocks of total spin, from any input."""
