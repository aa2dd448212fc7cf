from .conversion import to_tfq_circuit, to_tfq_measurements, to_tfq_tensor

__all__ = ["to_tfq_circuit", "to_tfq_measurements", "to_tfq_tensor"]
