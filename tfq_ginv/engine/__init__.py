"""The simulator: Cirq circuits compiled once, then run on batches with adjoint gradients."""

from tfq_ginv.engine.noisy import NoisyProgram
from tfq_ginv.engine.preparation import prepare
from tfq_ginv.engine.program import Gradients, Program
from tfq_ginv.engine.states import Dicke, check_states, qubit_count

__all__ = [
    "Dicke",
    "Gradients",
    "NoisyProgram",
    "Program",
    "check_states",
    "prepare",
    "qubit_count",
]
