"""Maps from classical features x to quantum states."""

from tfq_ginv.feature_maps.adiabatic import Adiabatic
from tfq_ginv.feature_maps.amplitudes import Amplitude, Chebyshev
from tfq_ginv.feature_maps.base import CircuitMap, FeatureMap
from tfq_ginv.feature_maps.fast_forward import FastForward
from tfq_ginv.feature_maps.ground_states import GroundState, ImaginaryTime
from tfq_ginv.feature_maps.rotations import Phase, Reuploading, Rotation, Tower
from tfq_ginv.feature_maps.variational import Variational

__all__ = [
    "Adiabatic",
    "Amplitude",
    "Chebyshev",
    "CircuitMap",
    "FastForward",
    "FeatureMap",
    "GroundState",
    "ImaginaryTime",
    "Phase",
    "Reuploading",
    "Rotation",
    "Tower",
    "Variational",
]
