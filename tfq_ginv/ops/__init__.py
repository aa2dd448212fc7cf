"""Array maths that is written once, for NumPy, TensorFlow, JAX and PyTorch.

Each function has NumPy's name and meaning, and runs in the framework of the tensors that it is
given. `keras.ops` would not do: tf_keras lacks it, and on JAX and PyTorch it rounds 64-bit numbers.
No framework is imported here, as whoever holds a tensor has done that.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tfq_ginv.ops.dialects import Dialect, Jax, TensorFlow, Torch

Tensor: TypeAlias = Any  # Of any framework, or a NumPy array.

# PyTorch gives some of NumPy's names another meaning, so a new one needs its test.
FUNCTIONS = frozenset(
    """abs all any arctan concatenate conj cos diagonal diagonal_matrices einsum equal exp
    imag isfinite log max maximum mean min minimum not_equal ones_like pad real reshape sin softmax
    split sqrt square stack stop_gradient sum swapaxes take tanh transpose where
    zeros_like""".split()  # noqa: SIM905
)
_NUMPY = Dialect(np)
FRAMEWORKS = {"tensorflow": TensorFlow, "jax": Jax, "torch": Torch}


def __getattr__(name: str) -> Callable[..., Tensor]:
    if name not in FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def function(*args: Any, **kwargs: Any) -> Tensor:
        return getattr(dialect(*args), name)(*args, **kwargs)

    function.__name__ = function.__qualname__ = name
    return function


def dialect(*values: Any) -> Dialect:
    """The functions for the first tensor among some values or lists of them, or else NumPy's."""
    for value in values:
        if isinstance(value, list | tuple):
            if (found := dialect(*value)) is not _NUMPY:
                return found
        elif (name := framework(value)) != "numpy":
            return dialect_of(name)
    return _NUMPY


def framework(value: Any) -> str:
    """Which of the `FRAMEWORKS` this is a tensor of, or else "numpy"."""
    imported = () if isinstance(value, np.ndarray) else filter(sys.modules.get, FRAMEWORKS)
    return next((name for name in imported if dialect_of(name).holds(value)), "numpy")


@functools.cache
def dialect_of(framework: str) -> Dialect:
    """The functions of a framework that has been imported."""
    return FRAMEWORKS[framework](sys.modules[framework])


def is_tensor(value: Any) -> bool:
    """Whether this is one tensor of some framework, and not a NumPy array or a list."""
    return framework(value) != "numpy"


def dtype(tensor: Tensor) -> np.dtype:
    """As NumPy's, in which strings are objects. Keras's symbolic tensors have one too."""
    if isinstance(tensor.dtype, np.dtype):
        return tensor.dtype
    name = getattr(tensor.dtype, "name", None) or str(tensor.dtype).removeprefix("torch.")
    return np.dtype(object if name == "string" else name)


def shape(tensor: Tensor) -> tuple[int | None, ...]:
    """With None for each size that is not known while tracing."""
    return tuple(size if isinstance(size, int) else None for size in tensor.shape)


def cast(tensor: Tensor, to: DTypeLike) -> Tensor:
    return dialect(tensor).cast(tensor, np.dtype(to))


def like(value: Any, model: Tensor) -> Tensor:
    """`value` in the framework, on the device and with the dtype of `model`."""
    return dialect(model).like(value, model)


def to_numpy(value: Any) -> np.ndarray:
    """The numbers of a tensor, even one that is on a GPU or needs a gradient."""
    return dialect(value).to_numpy(value) if is_tensor(value) else np.asarray(value)


def divide_no_nan(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, which is 0 where the denominator is, with its gradient."""
    return dialect(numerator, denominator).divide_no_nan(numerator, denominator)


def value_and_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
    """function(x), and the gradient of its sum for a real tensor or a list. Both have gradients."""
    return dialect(x).value_and_gradient(function, x)


def require(holds: Tensor, message: str) -> None:
    """Raises unless all of `holds` is true; in a traced function, when that runs."""
    dialect(holds).require(holds, message)
