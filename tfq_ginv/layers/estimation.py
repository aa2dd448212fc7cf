"""Calls evaluators that draw shots, or whose gradients cost runs, from TensorFlow."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_ginv.layers.bridges.tensorflow import evaluate
from tfq_ginv.measurement.blueprint import Evaluator


class Randomness:
    """A layer's generator, `rng`, and a seed for it in each call.

    TensorFlow merges calls with equal operands, and runs the others in any order. It keeps the
    order in which the seeds are drawn, so shots are both fresh and repeatable.
    """

    def __init__(self, seed: int | None) -> None:
        self._seeds, self.rng = np.random.default_rng(seed).spawn(2)
        self._lock = threading.Lock()

    def next_seed(self) -> tf.Tensor:
        return tf.numpy_function(lambda: self._seeds.integers(2**63), [], tf.int64, stateful=True)

    @contextlib.contextmanager
    def seeded(self, *seed: Any) -> Iterator[None]:
        with self._lock:
            self.rng.bit_generator.state = np.random.PCG64([*map(int, seed)]).state
            yield


class _Seeded:
    """An evaluator with the operand `seed`. Given `like` too, it outputs zeros of that shape."""

    def __init__(self, evaluator: Evaluator, randomness: Randomness) -> None:
        self._evaluator, self._seeded = evaluator, randomness.seeded
        self.hazards = evaluator.hazards

    def forward(self, seed: Any, like: Any = None, **operands: Any) -> tuple[Any, Any]:
        if like is not None:
            return np.zeros_like(like), np.empty(0)
        with self._seeded(seed, 0):
            return self._evaluator.forward(**operands)

    def backward(
        self, upstream: Any, kept: Any, seed: Any, like: Any = None, **operands: Any
    ) -> dict[str, Any]:
        with self._seeded(seed, 1 if like is None else 2):
            found = self._evaluator.backward(upstream, kept, **operands)
        return {**found, "like": np.zeros_like(upstream)}


def estimate(
    evaluator: Evaluator,
    for_inputs: Evaluator | None,
    randomness: Randomness,
    operands: Mapping[str, tf.Tensor],
    shape: Sequence[int | None],
    dtype: tf.DType,
) -> tf.Tensor:
    """`evaluate`, with new draws in every call.

    With `for_inputs`, `evaluator` gives only the weights' gradient. That for the inputs is then a
    step of its own, which TensorFlow takes only if something before the layer is trained.
    """
    operands = {**operands, "seed": randomness.next_seed()}
    if for_inputs is None:
        return evaluate(_Seeded(evaluator, randomness), operands, shape, dtype)
    first = {k: one if k == "weights" else tf.stop_gradient(one) for k, one in operands.items()}
    second = {k: tf.stop_gradient(one) if k == "weights" else one for k, one in operands.items()}
    outputs = evaluate(_Seeded(evaluator, randomness), first, shape, dtype)
    second["like"] = tf.stop_gradient(outputs)
    return outputs + evaluate(_Seeded(for_inputs, randomness), second, shape, dtype)
