"""Quantum machine learning with symmetry, on Keras and Cirq."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
