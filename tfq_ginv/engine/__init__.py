"""The simulator: Cirq circuits compiled once, then run on batches with adjoint gradients."""

from tfq_ginv.engine.methods import METHODS
from tfq_ginv.engine.methods.base import Cost, Method, Problem
from tfq_ginv.engine.preparation import prepare
from tfq_ginv.engine.program import Gradients, NoisyProgram, Program
from tfq_ginv.states import Dicke
from tfq_ginv.states.dense import check_states, qubit_count

__all__ = [
    "METHODS",
    "Cost",
    "Dicke",
    "Gradients",
    "Method",
    "NoisyProgram",
    "Problem",
    "Program",
    "check_states",
    "prepare",
    "qubit_count",
]
