"""Keras layers. Importing them also lets Keras load models that hold them."""

from tfq_ginv.layers import action, infidelity  # noqa: F401  Saved models may hold these.
from tfq_ginv.layers.add_circuit import AddCircuit
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.chain import Chain
from tfq_ginv.layers.circuit_layers import PQC, Expectation, Sample, State, Unitary
from tfq_ginv.layers.encode import Encode
from tfq_ginv.layers.equivariant import Equivariant
from tfq_ginv.layers.feature_map import FeatureMap
from tfq_ginv.layers.hypothesis_classes import AncillaTest, Dynamics, MultiCopy
from tfq_ginv.layers.invariant import Invariant
from tfq_ginv.layers.invariant_network import InvariantNetwork
from tfq_ginv.layers.learned_entanglement import LearnedEntanglement
from tfq_ginv.layers.loading import load_model
from tfq_ginv.layers.measures import (
    BellDynamics,
    BellMeasurement,
    Entanglement,
    Moment,
    SubsystemPurities,
    SwapTest,
    TimeReversal,
)
from tfq_ginv.layers.overlap import Overlap
from tfq_ginv.layers.pooling import QCNN, Pool
from tfq_ginv.layers.qgcnn import QGCNN
from tfq_ginv.layers.switching import set_backend
from tfq_ginv.layers.wrappers import Forces, GroupAverage

__all__ = [
    "PQC",
    "QCNN",
    "QGCNN",
    "AddCircuit",
    "AncillaTest",
    "BellDynamics",
    "BellMeasurement",
    "Chain",
    "Dynamics",
    "Encode",
    "Entanglement",
    "Equivariant",
    "Expectation",
    "FeatureMap",
    "Forces",
    "GroupAverage",
    "Invariant",
    "InvariantNetwork",
    "LearnedEntanglement",
    "Moment",
    "MultiCopy",
    "Overlap",
    "Pool",
    "QuantumLayer",
    "Sample",
    "State",
    "SubsystemPurities",
    "SwapTest",
    "TimeReversal",
    "Unitary",
    "load_model",
    "set_backend",
]
