"""Kinds of classical data, each with the way that a group acts on it."""

from tfq_ginv.spaces.base import Space, Transform
from tfq_ginv.spaces.features import Features
from tfq_ginv.spaces.images import Image
from tfq_ginv.spaces.points import Points
from tfq_ginv.spaces.sets import Set

__all__ = ["Features", "Image", "Points", "Set", "Space", "Transform"]
