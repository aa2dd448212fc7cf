"""Batches of quantum data that say what they are, with their conversions and pull-backs."""

from tfq_ginv.states.base import States, Zero
from tfq_ginv.states.blocks import SpinBlocks
from tfq_ginv.states.circuits import Circuits
from tfq_ginv.states.dense import Dense, Densities, Vectors, of
from tfq_ginv.states.dicke import Dicke
from tfq_ginv.states.sector import Sector
from tfq_ginv.states.shadows import Shadows
from tfq_ginv.states.unitaries import Unitaries

KEYED: dict[str, type[Dicke | SpinBlocks | Shadows]] = {
    Dicke.key: Dicke,
    SpinBlocks.key: SpinBlocks,
    Shadows.key: Shadows,
}
"""The compact kinds, which layers take and give as a dict with one key. See `keyed` too."""


def keyed(key: str) -> type[Dicke | SpinBlocks | Shadows | Sector] | None:
    """The compact kind that has this key, if any. Each sector has its own."""
    return KEYED.get(key) or Sector.named(key)


__all__ = [
    "Circuits",
    "Dense",
    "Densities",
    "Dicke",
    "Sector",
    "Shadows",
    "SpinBlocks",
    "States",
    "Unitaries",
    "Vectors",
    "Zero",
    "of",
]
