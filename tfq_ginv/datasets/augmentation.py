"""Random symmetries applied to a dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_ginv.groups import Group
from tfq_ginv.spaces.base import Kind, Space, check_symmetry

_MOST_SAMPLES = 128
_CHUNK_ENTRIES = 2**20


def augment(
    dataset: tf.data.Dataset,
    symmetry: Space | Group,
    *,
    kind: str | None = None,
    label_kind: Kind = "invariant",
    seed: int | None = None,
) -> tf.data.Dataset:
    """Gives each sample a uniformly random symmetry, and a new one in every epoch.

    This is the usual baseline for a model without the symmetry. Put it after any `cache()`.

    Args:
        dataset: Unbatched inputs, or tuples of an input, a label and perhaps a weight.
        symmetry: A space, or a group on qubits.
        kind: For a group, what the input is where its shape does not tell; see `Element.act`.
        label_kind: How the labels move, such as "each" or {"forces": "vectors"}; see
            `Transform.act` and `Element.act`.

    >>> images = tf.data.Dataset.from_tensors([[1, 0], [0, 0]]).repeat(50)
    >>> len({image.numpy().argmax() for image in augment(images, tg.spaces.Image(2, 2), seed=0)})
    4
    """
    check_symmetry(symmetry)
    specs = dataset.element_spec
    flat_specs = tf.nest.flatten(specs)
    if label_kind != "invariant" and not (isinstance(specs, tuple) and len(specs) > 1):
        raise ValueError("`label_kind` needs a dataset of (input, label).")

    def moved(rng: np.random.Generator, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        element: Any = symmetry.sample(rng)
        sample = tf.nest.pack_sequence_as(specs, arrays)
        parts = [*sample] if isinstance(specs, tuple) else [sample]
        parts[0] = element.act(parts[0], kind)
        if label_kind != "invariant":
            parts[1] = element.act(parts[1], label_kind)
        return tf.nest.flatten(parts)

    def all_moved(draw: int, *chunk: np.ndarray) -> list[np.ndarray]:
        rng = np.random.default_rng(int(draw) % 2**63)
        rows = [moved(rng, [one[k : k + 1] for one in chunk]) for k in range(len(chunk[0]))]
        return [np.concatenate(column) for column in zip(*rows, strict=True)]

    def apply(draw: tf.Tensor, chunk: Any) -> Any:
        parts = tf.numpy_function(all_moved, [draw, *tf.nest.flatten(chunk)], types, stateful=False)
        parts = tf.nest.flatten(parts)
        for part, spec in zip(parts, flat_specs, strict=True):
            part.set_shape([None, *spec.shape])
        return tf.nest.pack_sequence_as(specs, parts)

    # The first sample shows a wrong shape now, and which integers come out as floats.
    types = [spec.dtype for spec in flat_specs]
    for first in dataset.batch(1).take(1).as_numpy_iterator():
        try:
            types = [tf.as_dtype(one.dtype) for one in all_moved(0, *tf.nest.flatten(first))]
        except ValueError as error:
            raise ValueError(f"Cannot augment these samples. Are they unbatched? {error}") from None
    draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    chunks = tf.data.Dataset.zip(draws, dataset.batch(_chunk_size(flat_specs)))
    samples, count = chunks.map(apply).unbatch(), dataset.cardinality()
    is_known = count != tf.data.UNKNOWN_CARDINALITY
    return samples.apply(tf.data.experimental.assert_cardinality(count)) if is_known else samples


def _chunk_size(specs: Sequence[tf.TensorSpec]) -> int:
    """A call into Python costs more than a transform, so one serves many samples of one shape."""
    sizes = [spec.shape.num_elements() for spec in specs]
    return 1 if None in sizes else int(np.clip(_CHUNK_ENTRIES // sum(sizes), 1, _MOST_SAMPLES))
