"""Readouts other than Pauli sums. Those on several copies of a state are computed from one."""

from tfq_ginv.observables.base import LocalPart, Observable, Setting
from tfq_ginv.observables.entanglement import Entanglement
from tfq_ginv.observables.linear import Hermitian, Probabilities
from tfq_ginv.observables.permutations import LocalPermutations
from tfq_ginv.observables.purity import Moment, SwapTest
from tfq_ginv.observables.subsystem_purities import SubsystemPurities
from tfq_ginv.observables.time_reversal import BellDynamics, BellProjector

__all__ = [
    "BellDynamics",
    "BellProjector",
    "Entanglement",
    "Hermitian",
    "LocalPart",
    "LocalPermutations",
    "Moment",
    "Observable",
    "Probabilities",
    "Setting",
    "SubsystemPurities",
    "SwapTest",
]
