"""Observables that are invariant under real rotations, and tell them from complex ones."""

import dataclasses
import functools

import numpy as np

from tfq_ginv.circuits.measurements import bell_basis
from tfq_ginv.observables import subsystems
from tfq_ginv.observables.base import Setting, register
from tfq_ginv.observables.batches import ChunkedObservable


@dataclasses.dataclass(frozen=True)
class BellProjector(ChunkedObservable):
    """<Phi+| rho x rho |Phi+> = Tr[rho rho^T] / d, with d = 2^n (Theorem 4).

    Phi+ is normalised, unlike in Eq. 22 and 24 of Larocca et al.: a real pure state gives 1/d, and
    the Haar mean is 2 / (d (d + 1)). Time and memory are linear in the size of the input.
    """

    copies = 2

    def _value(self, states: np.ndarray, n: int) -> np.ndarray:
        squares = _sum_of_squares(states)
        return (abs(squares) ** 2 if states.ndim == 2 else squares.real) / 2**n

    def _gradient(self, states: np.ndarray, n: int, upstream: np.ndarray) -> np.ndarray:
        factor = 4 * _sum_of_squares(states) if states.ndim == 2 else 2
        return subsystems.scale(upstream * factor / 2**n, states.conj())

    def measurement(self, n: int) -> list[Setting]:
        first, second = register(n, 0), register(n, 1)
        circuit = bell_basis(first, second)
        return [
            Setting(
                circuit, first + second, lambda bits: 1.0 - bits.any(1, keepdims=True), heads=[0]
            )
        ]


@dataclasses.dataclass(frozen=True)
class BellDynamics(ChunkedObservable):
    """|<Phi+| W x W |Phi+>|^2 = |Tr[W W^T]|^2 / d^2 for unitaries W, [batch, d, d] (Theorem 5).

    A real W gives 1, and the Haar mean is 2 / (d (d + 1)). Time and memory are O(d^2). The
    gradient is taken over all complex matrices.
    """

    copies = 2

    def value(self, states: np.ndarray) -> np.ndarray:
        return super().value(as_unitaries(states))

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return super().gradient(as_unitaries(states), upstream)

    def _value(self, states: np.ndarray, n: int) -> np.ndarray:
        return abs(_sum_of_squares(states) / 2**n) ** 2

    def _gradient(self, states: np.ndarray, n: int, upstream: np.ndarray) -> np.ndarray:
        return subsystems.scale(4 * upstream * _sum_of_squares(states) / 4**n, states.conj())

    def measurement(self, n: int) -> list[Setting]:
        (setting,) = BellProjector().measurement(n)
        return [dataclasses.replace(setting, preparation=setting.circuit**-1)]


def as_unitaries(matrices: np.ndarray) -> np.ndarray:
    """`matrices` as a complex array, checked to be unitary in time O(d^2)."""
    if np.ndim(matrices) != 3:
        raise ValueError(
            f"Dynamics must be unitaries, [batch, 2^n, 2^n], got {list(np.shape(matrices))}."
        )
    matrices, n = subsystems.as_states(matrices)
    # W^dagger W leaves a few generic vectors unchanged only if it is the identity.
    probes = _probes(n, matrices.dtype)
    returned = subsystems.dagger(matrices @ probes) @ matrices
    errors = abs(returned - subsystems.dagger(probes)).max(axis=(1, 2))
    for index in np.flatnonzero(~(errors < 1e-3)):
        raise ValueError(
            f"Matrix {index} of the batch is not unitary: W^dagger W differs from the identity "
            f"by about {errors[index]:.2g}."
        )
    return matrices


@functools.cache
def _probes(n: int, dtype: np.dtype) -> np.ndarray:
    return np.exp(2j * np.pi * np.random.default_rng(0).random((2**n, 4))).astype(dtype)


def _sum_of_squares(states: np.ndarray) -> np.ndarray:
    flat = states.reshape(len(states), -1)
    return subsystems.long_product(flat[:, None], flat[:, :, None])[:, 0]
