"""Studies of whole Keras models: whether they can be trained, and how much data they need."""

from tfq_ginv.diagnostics.fisher import FisherRank, fisher_information, fisher_rank
from tfq_ginv.diagnostics.generalization import LearningCurve, learning_curve
from tfq_ginv.diagnostics.noise import SymmetryBreaking, symmetry_breaking
from tfq_ginv.diagnostics.plateaus import GradientVariance, gradient_variance

__all__ = [
    "FisherRank",
    "GradientVariance",
    "LearningCurve",
    "SymmetryBreaking",
    "fisher_information",
    "fisher_rank",
    "gradient_variance",
    "learning_curve",
    "symmetry_breaking",
]
