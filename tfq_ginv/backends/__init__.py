"""The engine, TensorFlow Quantum and Cirq's samplers behind one interface."""

from tfq_ginv.backends.base import Backend, Context
from tfq_ginv.backends.gradients import EstimatingBackend
from tfq_ginv.backends.samplers import Sampled
from tfq_ginv.backends.stages import Signal, Stage, Wanted
from tfq_ginv.backends.tfq.conversion import to_tfq_circuit, to_tfq_measurements, to_tfq_tensor
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.shadows import Shadow

__all__ = [
    "Backend",
    "Blueprint",
    "Context",
    "EstimatingBackend",
    "Sampled",
    "Shadow",
    "Signal",
    "Stage",
    "Wanted",
    "to_tfq_circuit",
    "to_tfq_measurements",
    "to_tfq_tensor",
]
