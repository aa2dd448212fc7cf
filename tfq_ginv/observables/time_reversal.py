"""Observables that are invariant under real rotations, and tell them from complex ones."""

import dataclasses

import numpy as np

from tfq_ginv.circuits.measurements import bell_basis
from tfq_ginv.groups.diagrams import expand
from tfq_ginv.observables.base import Observable, Setting, register
from tfq_ginv.observables.batches import ChunkedObservable
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.states import Dense, Unitaries, Vectors, arrays


@dataclasses.dataclass(frozen=True)
class BellProjector(ChunkedObservable):
    """<Phi+| rho x rho |Phi+> = Tr[rho rho^T] / d, with d = 2^n (Theorem 4).

    Phi+ is normalised, unlike in Eq. 22 and 24 of Larocca et al.: a real pure state gives 1/d, and
    the Haar mean is 2 / (d (d + 1)). Time and memory are linear in the size of the input.
    """

    copies = 2

    def _value(self, states: Dense) -> np.ndarray:
        squares = _sum_of_squares(states)
        return (abs(squares) ** 2 if isinstance(states, Vectors) else squares.real) / 2**states.n

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        factor = 4 * _sum_of_squares(states) if isinstance(states, Vectors) else 2
        return arrays.scale(upstream * factor / 2**states.n, states.array.conj())

    def pauli_terms(self, n: int) -> list[Terms]:
        return [expand([(1, 0, 3, 2)] * n, imaginary=False).scaled(0.5**n)]

    def measurement(self, n: int) -> list[Setting]:
        first, second = register(n, 0), register(n, 1)
        circuit = bell_basis(first, second)
        return [
            Setting(
                circuit, first + second, lambda bits: 1.0 - bits.any(1, keepdims=True), heads=[0]
            )
        ]


@dataclasses.dataclass(frozen=True)
class BellDynamics(Observable):
    """|<Phi+| W x W |Phi+>|^2 = |Tr[W W^T]|^2 / d^2 for unitaries W, [batch, d, d] (Theorem 5).

    A real W gives 1, and the Haar mean is 2 / (d (d + 1)). Time and memory are O(d^2). The
    gradient is taken over all complex matrices.
    """

    copies = 2

    def value(self, states: np.ndarray) -> np.ndarray:
        return BellProjector().value(_flattened(states))

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return BellProjector().gradient(_flattened(states), upstream).reshape(np.shape(states))

    def measurement(self, n: int) -> list[Setting]:
        (setting,) = BellProjector().measurement(n)
        return [dataclasses.replace(setting, preparation=setting.circuit**-1)]


def _flattened(matrices: np.ndarray) -> np.ndarray:
    """Each W as an unnormalised vector of 2n qubits, whose Bell projection is that of W."""
    unitaries = Unitaries.of(matrices)
    return unitaries.array.reshape(len(unitaries), 4**unitaries.n)


def _sum_of_squares(states: Dense) -> np.ndarray:
    flat = states.array.reshape(len(states), -1)
    return arrays.long_product(flat[:, None], flat[:, :, None])[:, 0]
