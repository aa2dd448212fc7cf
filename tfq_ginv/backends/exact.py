"""Picks the engine's evaluator for a blueprint."""

from typing import Any

import numpy as np

from tfq_ginv.backends import copies
from tfq_ginv.backends.native import NativeEvaluator
from tfq_ginv.backends.noisy import NoisyEvaluator
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.measurement.blueprint import Blueprint, Evaluator


def exact_evaluator(
    blueprint: Blueprint, dtype: np.dtype, mixed: bool, **sampling: Any
) -> Evaluator:
    """`sampling` is the `trajectories` and `seed` of a circuit with channels."""
    kinds: Any = NativeEvaluator, NoisyEvaluator
    if blueprint.source and blueprint.unitaries:
        kinds = copies.DynamicsEvaluator, copies.NoisyDynamicsEvaluator
    elif blueprint.source:
        kinds = copies.CopiesEvaluator, copies.NoisyCopiesEvaluator
    if holds_channels(blueprint.circuit):
        return kinds[1](blueprint, dtype, mixed=mixed, **sampling)
    return kinds[0](blueprint, dtype, mixed=mixed)
