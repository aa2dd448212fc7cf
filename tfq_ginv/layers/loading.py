"""Loading saved models."""

import os
from typing import Any

import tensorflow as tf


def load_model(path: str | os.PathLike[str], **kwargs: Any) -> Any:
    """Keras's `load_model`, with this package's layers known to it."""
    return tf.keras.models.load_model(os.fspath(path), **kwargs)
