"""The swap test between two different states."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_ginv import observables
from tfq_ginv.layers.feeds import Feed, Shape, is_list
from tfq_ginv.layers.measures import SwapTest
from tfq_ginv.measurement.blueprint import Blueprint, Evaluator
from tfq_ginv.measurement.quantum_data import as_array


class _PairFeed(Feed):
    def split(self, inputs: Any) -> tuple[Any, Any]:
        if not is_list(inputs) or len(inputs) != 2:
            raise ValueError("Overlap takes a list of two inputs, each a batch of quantum data.")
        return inputs[0], inputs[1]

    def size(self, shapes: Any, declared: int | None) -> int | None:
        for shape in sorted(self.split(shapes), key=len, reverse=True):
            declared = Feed().size(shape, declared)
        return declared

    def operands(self, inputs: Any) -> dict[str, tf.Tensor]:
        first, second = map(tf.convert_to_tensor, self.split(inputs))
        return {"first": first, "second": second}

    def output_shape(
        self, operands: Mapping[str, tf.Tensor], blueprint: Blueprint, mixed: bool
    ) -> Shape:
        return operands["first"].shape[0], 1


class _OverlapEvaluator:
    def __init__(self, test: Any, blueprint: Blueprint, dtype: np.dtype) -> None:
        self.hazards: dict[str, str] = {}
        self._test = test
        self._read = lambda data: as_array(data, blueprint, dtype, mixed=False)

    def forward(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._test.overlap(self._read(first), self._read(second)), np.empty(0)

    def backward(
        self, upstream: np.ndarray, kept: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> dict[str, np.ndarray]:
        first, second = self._read(first), self._read(second)
        if not isinstance(self._test, observables.SwapTest):  # Noise tells the copies apart.
            slopes = self._test.overlap_gradients(first, second, upstream)
            return dict(zip(("first", "second"), slopes, strict=True))
        return {
            "first": self._test.overlap_gradient(first, second, upstream),
            "second": self._test.overlap_gradient(second, first, upstream),
        }


class Overlap(SwapTest):
    """Tr[rho sigma] for the inputs [rho, sigma], [batch, 1]: the fidelity if either is pure.

    Each input may be vectors, density matrices or circuits. The arguments are those of `SwapTest`.

    >>> zero, tilted = np.array([[[1, 0]], [[0.6, 0.8j]]], np.complex64)
    >>> round(Overlap()([zero, tilted]).numpy().item(), 4)
    0.36
    """

    feed = _PairFeed()

    def _exact(self, blueprint: Blueprint) -> Evaluator:
        (test,) = blueprint.readout or ()
        return _OverlapEvaluator(test, blueprint, self._complex)
