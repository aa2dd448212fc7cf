"""Cirq circuits: ansatzes with and without symmetry, encodings, and multi-copy measurements."""

from tfq_ginv.circuits.ansatzes import hardware_efficient, qcnn, real
from tfq_ginv.circuits.decomposition import to_gates
from tfq_ginv.circuits.measurements import bell_basis, hadamard_test, toffoli_swap_test
from tfq_ginv.circuits.preparations import graph_encoding
from tfq_ginv.circuits.symmetric import equivariant, equivariant_generators

__all__ = [
    "bell_basis",
    "equivariant",
    "equivariant_generators",
    "graph_encoding",
    "hadamard_test",
    "hardware_efficient",
    "qcnn",
    "real",
    "to_gates",
    "toffoli_swap_test",
]
