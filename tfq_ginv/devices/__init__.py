"""Placing, routing and compiling circuits for a device. Nothing here uses the network."""

from .compilation import compile_circuit
from .drawing import draw_layout
from .processor import Limits, Processor
from .schedules import two_qubit_gates
from .sweeps import Sweep
from .virtual import noise_model, virtual_sampler

__all__ = [
    "Limits",
    "Processor",
    "Sweep",
    "compile_circuit",
    "draw_layout",
    "noise_model",
    "two_qubit_gates",
    "virtual_sampler",
]
