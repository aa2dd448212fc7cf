"""Learning curves: the error on unseen data against the size of the training set."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from matplotlib.axes import Axes

from tfq_ginv.checks import positive_integer
from tfq_ginv.display import Plotted
from tfq_ginv.groups.base import Seed
from tfq_ginv.progress import task


@dataclasses.dataclass(frozen=True, eq=False)
class LearningCurve(Plotted):
    """Errors after training, each of shape [sizes, repeats].

    Attributes:
        sizes: The numbers of training examples.
        measure: What the errors are: "1 - accuracy", or "loss".
    """

    sizes: np.ndarray
    train_error: np.ndarray
    test_error: np.ndarray
    measure: str

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draws the mean test error with its range over repeats, and the training error dashed."""
        ax = ax or plt.subplots()[1]
        (line,) = ax.plot(self.sizes, self.test_error.mean(axis=1), **{"marker": "o", **style})
        low, high = self.test_error.min(axis=1), self.test_error.max(axis=1)
        ax.fill_between(self.sizes, low, high, color=line.get_color(), alpha=0.2)
        ax.plot(self.sizes, self.train_error.mean(axis=1), "--", color=line.get_color())
        ax.set(xlabel="training examples", ylabel=f"test error ({self.measure})", xscale="log")
        return ax


def learning_curve(
    build: Callable[[int], tf.keras.Model],
    train: tf.data.Dataset,
    test: tf.data.Dataset,
    sizes: Iterable[int],
    *,
    repeats: int = 3,
    steps: int = 200,
    batch_size: int = 32,
    seed: Seed = 0,
    progress: bool = True,
) -> LearningCurve:
    """Trains fresh models on random subsets of `train`, and evaluates them on `test`.

    Every model gets the same number of steps, whatever its size. Two calls with one `seed` use the
    same subsets and batches, so their curves can be compared.

    Args:
        build: Gives a new compiled Keras model from an integer seed. If it has an accuracy metric
            the error is 1 - accuracy, and otherwise the loss.
        train: A finite, unbatched dataset of (input, label), which is held in memory.
        test: The same, for evaluation.
        sizes: The numbers of training examples to try.
        repeats: The number of models, each with its own subset, at each size.
        steps: The number of optimiser steps.
    """
    counts = sorted(positive_integer(size, "Each size") for size in sizes)
    for name, value in {"repeats": repeats, "steps": steps, "batch_size": batch_size}.items():
        positive_integer(value, name)
    if tf.data.INFINITE_CARDINALITY in (train.cardinality(), test.cardinality()):
        raise ValueError("train and test must be finite: use .take(count).")
    pool: Any = next(iter(train.batch(2**31 - 1)), ())
    examples = max((len(part) for part in tf.nest.flatten(pool)), default=0)
    if not counts or counts[-1] > examples:
        raise ValueError(f"sizes must be from 1 to the {examples} examples, got {counts}.")
    test = test.batch(batch_size).cache()

    def batches(indices: np.ndarray, size: int) -> tf.data.Dataset:
        chosen = tf.data.Dataset.from_tensor_slices(indices).batch(size)
        return chosen.map(lambda rows: tf.nest.map_structure(lambda t: tf.gather(t, rows), pool))

    rng, errors = np.random.default_rng(seed), np.empty((2, len(counts), repeats))
    with task("Learning curve", errors[0].size * steps, progress) as advance:
        counter = tf.keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: advance(1)
        )
        for repeat in range(repeats):
            order, model_seed = rng.permutation(examples), int(rng.integers(2**31))
            for row, count in enumerate(counts):
                model, subset, size = build(model_seed), order[:count], min(batch_size, count)
                passes = [rng.permutation(subset) for _ in range(steps * size // count + 1)]
                data = batches(np.concatenate(passes)[: steps * size], size)
                model.fit(data, shuffle=False, verbose=0, callbacks=[counter] * progress)
                measure, errors[0, row, repeat] = _error(model, batches(subset, batch_size))
                measure, errors[1, row, repeat] = _error(model, test)
    return LearningCurve(np.array(counts), errors[0], errors[1], measure)


def _error(model: tf.keras.Model, data: tf.data.Dataset) -> tuple[str, float]:
    scores = model.evaluate(data, verbose=0, return_dict=True)
    for name, score in scores.items():
        if name.endswith(("accuracy", "acc")):
            return "1 - accuracy", 1 - score
    return "loss", scores["loss"]
