"""The simulator: Cirq circuits compiled once, then run on batches with adjoint gradients."""

from tfq_ginv.engine.methods import METHODS
from tfq_ginv.engine.methods.base import Cost, Method, Problem
from tfq_ginv.engine.preparation import prepare, prepare_blocks, prepare_sector
from tfq_ginv.engine.program import Gradients, NoisyProgram, Program
from tfq_ginv.states import Dicke, Sector, SpinBlocks, qubit_count

__all__ = [
    "METHODS",
    "Cost",
    "Dicke",
    "Gradients",
    "Method",
    "NoisyProgram",
    "Problem",
    "Program",
    "Sector",
    "SpinBlocks",
    "prepare",
    "prepare_blocks",
    "prepare_sector",
    "qubit_count",
]
