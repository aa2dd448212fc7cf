"""Array maths that is written once, for NumPy's arrays and for a framework's tensors."""

import sys
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Array: TypeAlias = Any  # A NumPy array or a tensor.


def namespace(array: Array) -> ModuleType:
    """The module that has NumPy's functions for this array. Whoever holds a tensor imported it."""
    tf = sys.modules.get("tensorflow")
    return tf.experimental.numpy if tf and tf.is_tensor(array) else np


def as_array(value: ArrayLike) -> Array:
    return namespace(value).asarray(value)


def like(value: ArrayLike, model: Array) -> Array:
    """`value` in the framework and the dtype of `model`."""
    return namespace(model).asarray(value, dtype=model.dtype)


def as_floats(value: ArrayLike) -> Array:
    """`value` in its own precision, or in single precision if it holds integers."""
    array = as_array(value)
    return namespace(array).asarray(array, dtype=np.float32) if _kind(array) in "biu" else array


def require_real(array: Array, what: str) -> None:
    if _kind(array) in "cOSU":
        raise TypeError(f"{what} must be real numbers, but got {array.dtype.name}.")


def _kind(array: Array) -> str:
    return np.dtype(getattr(array.dtype, "as_numpy_dtype", array.dtype)).kind


def require(holds: Array, message: str) -> None:
    """Raises unless all of `holds` is true; in a traced function, when that runs."""
    xp, tf = namespace(holds), sys.modules.get("tensorflow")
    if tf and tf.is_symbolic_tensor(holds):
        tf.debugging.Assert(xp.all(holds), [message])
    elif not xp.all(holds):
        raise ValueError(message)
