"""Cirq circuits: ansatzes with and without symmetry, start states, and multi-copy measurements."""

from tfq_ginv.circuits.ansatzes import hardware_efficient, qcnn, real
from tfq_ginv.circuits.decomposition import to_gates
from tfq_ginv.circuits.measurements import bell_basis, hadamard_test, toffoli_swap_test
from tfq_ginv.circuits.preparations import graph_encoding
from tfq_ginv.circuits.start_states import dicke, filled, singlets
from tfq_ginv.circuits.symmetric import equivariant, equivariant_generators

__all__ = [
    "bell_basis",
    "dicke",
    "equivariant",
    "equivariant_generators",
    "filled",
    "graph_encoding",
    "hadamard_test",
    "hardware_efficient",
    "qcnn",
    "real",
    "singlets",
    "to_gates",
    "toffoli_swap_test",
]
