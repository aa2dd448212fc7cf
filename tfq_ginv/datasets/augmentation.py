"""Random symmetries applied to a dataset."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfq_ginv.groups import Group
from tfq_ginv.spaces.base import Kind, Space, check_symmetry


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

    def transformed(draw: int, *arrays: np.ndarray) -> list[np.ndarray]:
        element = symmetry.sample(np.random.default_rng(draw % 2**63))
        sample = tf.nest.pack_sequence_as(specs, [np.asarray(array)[None] for array in arrays])
        parts = [*sample] if isinstance(specs, tuple) else [sample]
        parts[0] = element.act(parts[0], kind)
        if label_kind != "invariant":
            parts[1] = element.act(parts[1], label_kind)
        return [batch[0] for batch in tf.nest.flatten(parts)]

    # One trial shows a wrong shape now, and which integers come out as floats.
    blank = [np.zeros([size or 1 for size in s.shape], s.dtype.as_numpy_dtype) for s in flat_specs]
    if label_kind != "invariant" and not (isinstance(specs, tuple) and len(specs) > 1):
        raise ValueError("`label_kind` needs a dataset of (input, label).")
    try:
        types = [tf.as_dtype(np.asarray(array).dtype) for array in transformed(0, *blank)]
    except ValueError as error:
        raise ValueError(f"Cannot augment these samples. Are they unbatched? {error}") from None

    def apply(draw: tf.Tensor, sample: Any) -> Any:
        parts = tf.numpy_function(
            lambda draw, *arrays: transformed(int(draw), *arrays),
            [draw, *tf.nest.flatten(sample)],
            types,
            stateful=False,
        )
        parts = tf.nest.flatten(parts)
        for part, spec in zip(parts, flat_specs, strict=True):
            part.set_shape(spec.shape)
        return tf.nest.pack_sequence_as(specs, parts)

    draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    return tf.data.Dataset.zip(draws, dataset).map(apply)
