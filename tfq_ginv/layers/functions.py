"""NumPy functions that are not layers, as differentiable steps of any framework."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from tfq_ginv import ops
from tfq_ginv.layers.calls import Call, Runner
from tfq_ginv.layers.frameworks import bridge

PullBack = Callable[[np.ndarray], Sequence[np.ndarray]]
Function = Callable[..., tuple[np.ndarray, PullBack]]
"""From arrays to a value, and a function from its gradient to theirs."""


def apply(
    function: Function,
    tensors: Sequence[ops.Tensor],
    shape: Sequence[int | None],
    dtype: np.dtype,
    *,
    refusal: str | None = None,
) -> ops.Tensor:
    """The function's value, of `shape` and `dtype`, in the framework of the tensors.

    Args:
        refusal: The error for any derivative but a gradient. None says that the function is
            linear in its one argument, and so has them all.
    """
    operands = {str(k): one for k, one in enumerate(tensors)}
    own = bridge(ops.framework(tensors[0]))
    call = _FunctionCall(function, [*operands], own.watched(operands), refusal)
    return own.run(call, operands, shape, dtype)


class _FunctionCall(Call):
    def __init__(
        self, function: Function, names: list[str], expected: Collection[str], refusal: str | None
    ) -> None:
        super().__init__(Runner(None, np.dtype(complex)), names, {}, expected)
        self._function, self._refusal, self.has_jets = function, refusal, refusal is None
        self._kept: dict[int, PullBack] = {}

    def forward(self, *arrays: np.ndarray, seed: int = -1) -> tuple[np.ndarray, np.ndarray]:
        number, (value, pull_back) = next(self._numbers), self._function(*arrays)
        self._kept = {number: pull_back}
        return value, np.array([number, 0])

    def backward(
        self, names: Collection[str], upstream: np.ndarray, ticket: np.ndarray, *arrays: np.ndarray
    ) -> list[np.ndarray]:
        pull_back = self._kept.pop(int(ticket[0]), None) or self._function(*arrays)[1]
        gradients = pull_back(upstream)
        return [gradients[int(name)] for name in names]

    def derivatives(
        self,
        along: Sequence[str],
        names: Collection[str],
        upstream: np.ndarray,
        ticket: np.ndarray,
        *arrays: np.ndarray,
    ) -> list[np.ndarray]:
        if self._refusal:
            raise ValueError(self._refusal)
        tangent = self._function(arrays[1])[0] if len(along) == 1 else np.zeros_like(upstream)
        return [tangent, *(np.zeros_like(arrays[0]) for _ in names)]
