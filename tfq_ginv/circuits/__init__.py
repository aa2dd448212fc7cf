"""Parameterised Cirq circuits: equivariant, real, convolutional and hardware-efficient."""

from tfq_ginv.circuits.ansatzes import hardware_efficient, qcnn, real
from tfq_ginv.circuits.decomposition import to_gates
from tfq_ginv.circuits.symmetric import equivariant, equivariant_generators

__all__ = [
    "equivariant",
    "equivariant_generators",
    "hardware_efficient",
    "qcnn",
    "real",
    "to_gates",
]
