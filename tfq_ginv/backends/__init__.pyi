from .conversion import to_tfq_circuit, to_tfq_measurements, to_tfq_tensor
from .shadows import Shadow

__all__ = ["Shadow", "to_tfq_circuit", "to_tfq_measurements", "to_tfq_tensor"]
