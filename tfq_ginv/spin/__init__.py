"""Total spin: the Dicke basis of the largest one, and the coupling of qubits into all."""
