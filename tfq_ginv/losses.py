"""Keras losses on quantum states. Keras's own cast their input to real."""

from tfq_ginv.layers.infidelity import Infidelity

__all__ = ["Infidelity"]
