"""Where each framework differs from NumPy."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import scipy

Tensor: TypeAlias = Any
Function: TypeAlias = Callable[[Tensor], Tensor]


class Dialect:
    """The functions of a module that is like NumPy, and a few that NumPy lacks."""

    def __init__(self, numpy: ModuleType) -> None:
        self._numpy = numpy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._numpy, name)

    def holds(self, value: Any) -> bool:
        return isinstance(value, self._numpy.ndarray)

    def convert(self, value: Any) -> Tensor:
        return self._numpy.asarray(value)

    def cast(self, tensor: Tensor, to: np.dtype) -> Tensor:
        return self._numpy.asarray(tensor, dtype=to)

    def like(self, value: Any, model: Tensor) -> Tensor:
        # JAX would round a list of Python's numbers on the way.
        return self.cast(value if self.holds(value) else np.asarray(value), model.dtype)

    def to_numpy(self, tensor: Tensor) -> np.ndarray:
        return np.asarray(tensor)

    def take(self, tensor: Tensor, indices: Any, axis: int) -> Tensor:
        return self._numpy.take(tensor, self.convert(indices), axis=axis)

    def diagonal_matrices(self, diagonals: Tensor) -> Tensor:
        identity = self._numpy.eye(diagonals.shape[-1])
        return diagonals[..., None] * self.like(identity, diagonals)

    def stop_gradient(self, tensor: Tensor) -> Tensor:
        return tensor

    def softmax(self, tensor: Tensor, axis: int) -> Tensor:
        return scipy.special.softmax(tensor, axis)

    def divide_no_nan(self, numerator: Tensor, denominator: Tensor) -> Tensor:
        is_zero = denominator == 0
        return self.where(is_zero, 0, numerator / self.where(is_zero, 1, denominator))

    def require(self, holds: Tensor, message: str) -> None:
        if not np.all(self.to_numpy(holds)):
            raise ValueError(message)


class TensorFlow(Dialect):
    def __init__(self, tf: ModuleType) -> None:
        super().__init__(tf.experimental.numpy)
        self._tf = tf
        vars(self).update(
            cast=tf.cast,
            convert=tf.convert_to_tensor,
            diagonal_matrices=tf.linalg.diag,
            divide_no_nan=tf.math.divide_no_nan,
            holds=tf.is_tensor,
            softmax=tf.nn.softmax,
            stop_gradient=tf.stop_gradient,
        )

    def like(self, value: Any, model: Tensor) -> Tensor:
        if self.holds(value):
            return self._tf.cast(value, model.dtype)
        return self._tf.constant(np.asarray(value, model.dtype.as_numpy_dtype))

    def take(self, tensor: Tensor, indices: Any, axis: int) -> Tensor:
        if axis == 0:  # The gradient would come as IndexedSlices.
            return self._tf.gather(tensor[None], indices, axis=1)[0]
        return self._tf.gather(tensor, indices, axis=axis)

    def diagonal(self, tensor: Tensor, axis1: int, axis2: int) -> Tensor:
        rank = len(tensor.shape)
        pair = [axis1 % rank, axis2 % rank]
        order = [axis for axis in range(rank) if axis not in pair] + pair
        moved = tensor if order == sorted(order) else self._tf.transpose(tensor, order)
        return self._tf.linalg.diag_part(moved)

    def split(self, tensor: Tensor, sections: int, axis: int = 0) -> Sequence[Tensor]:
        return self._tf.split(tensor, sections, axis)

    def value_and_gradient(self, function: Function, x: Tensor) -> tuple[Tensor, Tensor]:
        with self._tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(x)
            value = function(x)
        return value, tape.gradient(value, x)

    def require(self, holds: Tensor, message: str) -> None:
        if self._tf.is_symbolic_tensor(holds):
            self._tf.debugging.Assert(self._tf.reduce_all(holds), [message])
        else:
            super().require(holds, message)


class Jax(Dialect):
    def __init__(self, jax: ModuleType) -> None:
        super().__init__(jax.numpy)
        self._jax = jax
        vars(self).update(softmax=jax.nn.softmax, stop_gradient=jax.lax.stop_gradient)

    def value_and_gradient(self, function: Function, x: Tensor) -> tuple[Tensor, Tensor]:
        value, pull_back = self._jax.vjp(function, x)
        return value, pull_back(self.ones_like(value))[0]

    def require(self, holds: Tensor, message: str) -> None:
        check = super().require
        if isinstance(holds, self._jax.core.Tracer):
            self._jax.debug.callback(lambda value: check(value, message), holds.all())
        else:
            check(holds, message)


class Torch(Dialect):
    def __getattr__(self, name: str) -> Any:
        function = getattr(
            self._numpy, {"equal": "eq", "max": "amax", "min": "amin"}.get(name, name)
        )

        def with_arrays(*args: Any, **kwargs: Any) -> Tensor:
            device = next((one.device for one in args if self.holds(one)), None)
            given = [self.convert(a).to(device) if isinstance(a, np.ndarray) else a for a in args]
            return function(*given, **kwargs)

        return with_arrays

    def holds(self, value: Any) -> bool:
        return isinstance(value, self._numpy.Tensor)

    def convert(self, value: Any) -> Tensor:
        # PyTorch cannot share an array that is read-only or runs backwards.
        return value if self.holds(value) else self._numpy.from_numpy(np.array(value, order="C"))

    def cast(self, tensor: Tensor, to: np.dtype) -> Tensor:
        return tensor.to(getattr(self._numpy, to.name))

    def like(self, value: Any, model: Tensor) -> Tensor:
        return self.convert(value).to(model)

    def to_numpy(self, tensor: Tensor) -> np.ndarray:
        return tensor.numpy(force=True)

    def take(self, tensor: Tensor, indices: Any, axis: int) -> Tensor:
        places = self.convert(indices).to(tensor.device, self._numpy.int64)
        return tensor[(slice(None),) * (axis % tensor.ndim) + (places,)]

    def stop_gradient(self, tensor: Tensor) -> Tensor:
        return tensor.detach()

    def softmax(self, tensor: Tensor, axis: int) -> Tensor:
        return tensor.softmax(axis)

    def maximum(self, tensor: Tensor, other: Any) -> Tensor:
        return tensor.maximum(self.like(other, tensor))

    def minimum(self, tensor: Tensor, other: Any) -> Tensor:
        return tensor.minimum(self.like(other, tensor))

    def diagonal(self, tensor: Tensor, axis1: int, axis2: int) -> Tensor:
        return tensor.diagonal(0, axis1, axis2)

    def transpose(self, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        return tensor.permute(*axes)

    def split(self, tensor: Tensor, sections: int, axis: int = 0) -> Sequence[Tensor]:
        return tensor.tensor_split(sections, axis)

    def pad(self, tensor: Tensor, widths: Sequence[Sequence[int]], mode: str) -> Tensor:
        last_first = [int(width) for pair in reversed(widths) for width in pair]
        return self._numpy.nn.functional.pad(tensor, last_first, mode)

    def value_and_gradient(self, function: Function, x: Tensor) -> tuple[Tensor, Tensor]:
        # `predict` turns gradients off, but here one is the result.
        torch, is_training = self._numpy, self._numpy.is_grad_enabled()
        with torch.enable_grad():
            parts = [
                one.clone() if one.requires_grad else one.detach().requires_grad_()
                for one in ([x] if self.holds(x) else x)
            ]
            value = function(parts[0] if self.holds(x) else parts)
            found = torch.autograd.grad(
                value.sum(), parts, create_graph=is_training, materialize_grads=True
            )
        return value if is_training else value.detach(), found[0] if self.holds(x) else [*found]

    def require(self, holds: Tensor, message: str) -> None:
        if not holds.is_meta:
            super().require(holds, message)
