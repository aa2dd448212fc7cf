"""The engine, TensorFlow Quantum and Cirq's samplers behind one interface."""

from tfq_ginv.backends.tfq.conversion import to_tfq_circuit, to_tfq_measurements, to_tfq_tensor
from tfq_ginv.measurement.shadows import Shadow

__all__ = ["Shadow", "to_tfq_circuit", "to_tfq_measurements", "to_tfq_tensor"]
