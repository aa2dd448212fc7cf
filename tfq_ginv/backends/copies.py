"""Runs a circuit on a joint state that is built from several copies, or uses, of the data."""

import abc
import functools
import itertools
from typing import Any

import numpy as np

from tfq_ginv.backends.blueprint import Blueprint
from tfq_ginv.backends.native import NativeEvaluator
from tfq_ginv.backends.quantum_data import as_array
from tfq_ginv.engine.limits import require_memory
from tfq_ginv.observables.time_reversal import as_unitaries


class JointEvaluator(NativeEvaluator, abc.ABC):
    """Evaluates `blueprint` on the joint state of data that lie on the qubits of `source`."""

    def __init__(self, blueprint: Blueprint, source: Blueprint, dtype: np.dtype) -> None:
        super().__init__(blueprint, dtype)
        self._read = functools.partial(as_array, blueprint=source, dtype=dtype, mixed=False)

    @abc.abstractmethod
    def _joint(self, data: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def _pull_back(self, data: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """The gradient for the data, from that for the joint state."""

    def _states(self, data: Any) -> np.ndarray:
        return self._joint(self._read(data))

    def backward(
        self,
        upstream: np.ndarray,
        kept: np.ndarray,
        weights: Any = None,
        features: Any = None,
        data: Any = None,
    ) -> dict[str, Any]:
        data = self._read(data)
        found = super().backward(upstream, kept, weights, features, self._joint(data))
        return found | {"data": self._pull_back(data, found["data"])}

    def _require_memory(self, batch: int, sides: int) -> None:
        count = len(self._blueprint.qubits)
        size = 4 * batch * self._dtype.itemsize << count * sides
        require_memory(size, f"A batch of {batch} joint states of {count} qubits")


class CopiesEvaluator(JointEvaluator):
    """The joint state is |0...0> on the leading qubits, then `copies` copies of the data."""

    def __init__(
        self, blueprint: Blueprint, source: Blueprint, dtype: np.dtype, copies: int
    ) -> None:
        super().__init__(blueprint, source, dtype)
        self._copies = copies

    def _joint(self, data: np.ndarray) -> np.ndarray:
        sides = data.ndim - 1
        self._require_memory(len(data), sides)
        power = functools.reduce(_kron, [np.atleast_3d(data)] * self._copies)
        joint = np.zeros((len(data), *[2 ** len(self._blueprint.qubits)] * sides), data.dtype)
        np.atleast_3d(joint)[:, : power.shape[1], : power.shape[2]] = power
        return joint

    def _pull_back(self, data: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        factor = np.atleast_3d(data).conj()
        batch, rows, columns = factor.shape
        slope = np.atleast_3d(upstream)[:, : rows**self._copies, : columns**self._copies]
        total = np.zeros_like(factor)
        # The copies are peeled off from the last, as the product rule does it.
        for rest in reversed(list(itertools.accumulate([factor] * (self._copies - 1), _kron))):
            slope = slope.reshape(batch, rest.shape[1], rows, rest.shape[2], columns)
            total += np.einsum("bikjl,bij->bkl", slope, rest)
            slope = np.einsum("bikjl,bkl->bij", slope, factor)
        return (total + slope).reshape(data.shape)


class DynamicsEvaluator(JointEvaluator):
    """The joint state is (W x W) |start>, which is W start W^T for `start` as a square matrix."""

    def __init__(
        self, blueprint: Blueprint, source: Blueprint, dtype: np.dtype, start: np.ndarray
    ) -> None:
        super().__init__(blueprint, source, dtype)
        self._start = start.astype(dtype).reshape(2 ** len(source.qubits), -1)

    def _joint(self, data: np.ndarray) -> np.ndarray:
        self._require_memory(len(data), 1)
        joint = as_unitaries(data) @ self._start @ data.swapaxes(1, 2)
        return joint.reshape(len(data), self._start.size)

    def _pull_back(self, data: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        slope, start = upstream.reshape(data.shape), self._start.conj()
        return slope @ data.conj() @ start.T + slope.swapaxes(1, 2) @ data.conj() @ start


def _kron(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    product = left[:, :, None, :, None] * right[:, None, :, None, :]
    return product.reshape(
        len(left), left.shape[1] * right.shape[1], left.shape[2] * right.shape[2]
    )
