"""What every observable offers: an exact value, its gradient, and a way to measure it."""

import abc
import dataclasses
from collections.abc import Callable, Sequence

import cirq
import numpy as np


@dataclasses.dataclass(frozen=True)
class Setting:
    """One circuit to run on the copies, and how to read its bits.

    Qubit j of copy c is `cirq.LineQubit(c * n + j)`. Any other qubit is an ancilla in |0>.

    Attributes:
        circuit: The gates to apply once the copies are prepared. It holds no measurement.
        measured: The qubits to measure afterwards, in the column order of the bits.
        outcomes: Maps bits [shots, len(measured)] to what each shot scores, [shots, outputs].
    """

    circuit: cirq.Circuit
    measured: Sequence[cirq.Qid]
    outcomes: Callable[[np.ndarray], np.ndarray]


class Observable(abc.ABC):
    """One or more real functions Tr[O rho^(x k)] of an n-qubit state.

    `states` is complex, [batch, 2^n] or [batch, 2^n, 2^n]. Results have its precision.

    Attributes:
        copies: k, the number of copies that a measurement consumes. Simulation needs only one.
    """

    copies: int = 1

    def outputs(self, n: int) -> int:
        """The number of values for a state of `n` qubits. Raises if `n` does not fit."""
        return 1

    @abc.abstractmethod
    def value(self, states: np.ndarray) -> np.ndarray:
        """The exact values, [batch, outputs]."""

    @abc.abstractmethod
    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """dL/dRe + i dL/dIm for L = sum(upstream * value(states)), shaped like `states`.

        Density matrices vary only among Hermitian matrices, so their gradient is Hermitian.
        """

    @abc.abstractmethod
    def measurement(self, n: int) -> list[Setting]:
        """The experiments that estimate the values: add up each one's mean outcome."""
