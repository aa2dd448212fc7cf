"""Runs a circuit on a joint state that is built from several copies, or uses, of the data."""

import abc
import functools
import itertools
from typing import Any, NoReturn

import numpy as np

from tfq_ginv.backends.native import NativeEvaluator
from tfq_ginv.backends.noisy import NoisyEvaluator
from tfq_ginv.engine import prepare
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.quantum_data import as_array
from tfq_ginv.states import Unitaries
from tfq_ginv.states.arrays import kron


class JointEvaluator(NativeEvaluator, abc.ABC):
    """Evaluates `blueprint` on the joint state of data that lie on the qubits of its `source`."""

    def __init__(self, blueprint: Blueprint, dtype: np.dtype, **options: Any) -> None:
        super().__init__(blueprint, dtype, **options)
        source = Blueprint(blueprint.source or (), unitaries=blueprint.unitaries)
        self._read = functools.partial(as_array, blueprint=source, dtype=dtype, mixed=False)

    @abc.abstractmethod
    def _joint(self, data: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def _pull_back(self, data: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """The gradient for the data, from that for the joint state."""

    def _states(self, data: Any) -> Any:
        return None if data is None else self._joint(self._read(data))

    def _dicke(self, amplitudes: np.ndarray) -> NoReturn:
        raise ValueError("A circuit on several copies needs all 2^n amplitudes, not Dicke states.")

    @property
    def _stays_symmetric(self) -> bool:
        return False

    def backward(
        self,
        upstream: np.ndarray,
        kept: np.ndarray,
        weights: Any = None,
        features: Any = None,
        data: Any = None,
        dicke: Any = None,
    ) -> dict[str, Any]:
        if data is None:
            return super().backward(upstream, kept, weights, features)
        data = self._read(data)
        found = super().backward(upstream, kept, weights, features, self._joint(data))
        return found | {"data": self._pull_back(data, found["data"])}

    def _require_memory(self, batch: int, sides: int) -> None:
        count = len(self._blueprint.qubits)
        size = 4 * batch * self._dtype.itemsize << count * sides
        require_memory(size, f"A batch of {batch} joint states of {count} qubits")


class CopiesEvaluator(JointEvaluator):
    """The joint state is |0...0> on the leading qubits, then the copies of the data."""

    def _joint(self, data: np.ndarray) -> np.ndarray:
        sides = data.ndim - 1
        self._require_memory(len(data), sides)
        power = functools.reduce(kron, [np.atleast_3d(data)] * self._blueprint.uses)
        joint = np.zeros((len(data), *[2 ** len(self._blueprint.qubits)] * sides), data.dtype)
        np.atleast_3d(joint)[:, : power.shape[1], : power.shape[2]] = power
        return joint

    def _pull_back(self, data: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        factor = np.atleast_3d(data).conj()
        batch, rows, columns = factor.shape
        slope = np.atleast_3d(upstream)[
            :, : rows**self._blueprint.uses, : columns**self._blueprint.uses
        ]
        total = np.zeros_like(factor)
        # The copies are peeled off from the last, as the product rule does it.
        for rest in reversed(
            list(itertools.accumulate([factor] * (self._blueprint.uses - 1), kron))
        ):
            slope = slope.reshape(batch, rest.shape[1], rows, rest.shape[2], columns)
            total += np.einsum("bikjl,bij->bkl", slope, rest)
            slope = np.einsum("bikjl,bkl->bij", slope, factor)
        return (total + slope).reshape(data.shape)


class DynamicsEvaluator(JointEvaluator):
    """The joint state is (W x W) |start>, which is W start W^T for `start` as a square matrix."""

    def __init__(self, blueprint: Blueprint, dtype: np.dtype, **options: Any) -> None:
        super().__init__(blueprint, dtype, **options)
        start: Any = blueprint.start
        vector = start if isinstance(start, np.ndarray) else prepare(start, blueprint.qubits)
        self._start = vector.astype(dtype).reshape(2 ** (len(blueprint.qubits) // 2), -1)

    def _joint(self, data: np.ndarray) -> np.ndarray:
        self._require_memory(len(data), 1)
        joint = Unitaries.of(data).array @ self._start @ data.swapaxes(1, 2)
        return joint.reshape(len(data), self._start.size)

    def _pull_back(self, data: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        slope, start = upstream.reshape(data.shape), self._start.conj()
        return slope @ data.conj() @ start.T + slope.swapaxes(1, 2) @ data.conj() @ start


class NoisyCopiesEvaluator(CopiesEvaluator, NoisyEvaluator):
    """For a circuit with channels."""


class NoisyDynamicsEvaluator(DynamicsEvaluator, NoisyEvaluator):
    """For a circuit with channels."""
