"""What the engine's exact methods of simulation start from, and what each offers."""

import abc
from typing import NamedTuple

import numpy as np

from tfq_ginv.compilation.primitives import Primitive, Rotation
from tfq_ginv.compilation.slots import Slots

NOTHING_KEPT = np.empty(0)  # What a forward pass hands on when it keeps no state.


class Lowered(NamedTuple):
    """A circuit as primitives, in circuit order and not yet fused."""

    qubits: int
    primitives: list[Primitive]
    phase: Rotation  # All the global phases, which `primitives` leaves out.
    slots: Slots  # The angles.


class Cost(NamedTuple):
    """An estimate for one forward pass over a batch. A gradient takes about three times as long.

    Attributes:
        method: "state vector", "light cones" or "symmetric subspace"; under noise also
            "density matrix" or "trajectories".
        amplitudes: The size of the largest state that is simulated.
        operations: How many times an amplitude is updated, with fixed overheads counted in.
    """

    method: str
    amplitudes: int
    operations: float


class Method(abc.ABC):
    """Runs one circuit with its readouts, if any, on batches.

    `values` is float64 [batch, columns], as in `expressions.py`. `states` is None for |0...0>.
    `real` is float32 or float64. Outputs are expectations [batch, readouts], or else the states.
    """

    @abc.abstractmethod
    def cost(self, batch: int) -> Cost: ...

    @abc.abstractmethod
    def forward(
        self, values: np.ndarray, states: np.ndarray | None, real: np.dtype, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and a flat complex array, possibly empty, to hand to `backward`."""

    @abc.abstractmethod
    def backward(
        self,
        values: np.ndarray,
        states: np.ndarray | None,
        real: np.dtype,
        kept: np.ndarray,
        upstream: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The gradients for `values` and for `states`. `kept` may also be empty."""

    def both_ways(
        self, values: np.ndarray, real: np.dtype, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expectations from |0...0> and the gradient for `values`, when `upstream` is known."""
        outputs, kept = self.forward(values, None, real, True)
        return outputs, self.backward(values, None, real, kept, upstream)[0]
