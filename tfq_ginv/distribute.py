"""Data-parallel training on several machines."""

from typing import Any

import tensorflow as tf

__all__ = ["MultiWorkerStrategy"]


class MultiWorkerStrategy(tf.distribute.MultiWorkerMirroredStrategy):
    """`tf.distribute.MultiWorkerMirroredStrategy`, on which `fit` works in Keras 3 as in tf_keras.

    Keras 3 makes two calls of `reduce` that TensorFlow refuses. It averages each scalar metric
    along axis 0, and it averages a whole batch, of any structure and type, to learn its shapes.
    """

    def reduce(self, reduce_op: Any, value: Any, axis: int | None) -> Any:
        """Also takes scalars with any `axis`, and structures.

        Complex, boolean and string parts of a structure cannot be sent, and stay this worker's own.
        """
        whole = super().reduce

        def reduced(part: Any) -> Any:
            own = tf.convert_to_tensor(self.experimental_local_results(part)[0])
            if tf.nest.is_nested(value) and not (own.dtype.is_floating or own.dtype.is_integer):
                return own
            return whole(reduce_op, part, None if own.shape.rank == 0 else axis)

        return tf.nest.map_structure(reduced, value)
