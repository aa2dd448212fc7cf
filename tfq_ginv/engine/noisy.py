"""A circuit with channels or a noise model, compiled for batches."""

import functools
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import cirq
import numpy as np
import numpy.typing as npt
import sympy

from tfq_ginv.compilation.channels import Channel, Step, as_steps, noisy_operations
from tfq_ginv.compilation.lowering import Lowering
from tfq_ginv.engine.methods.base import Method
from tfq_ginv.engine.methods.cones import WIDEST_CONE, LightCones, Shape
from tfq_ginv.engine.methods.noisy.checkpoints import Probabilities
from tfq_ginv.engine.methods.noisy.density import DensityMatrices
from tfq_ginv.engine.methods.noisy.tail import transitions
from tfq_ginv.engine.methods.noisy.trajectories import Trajectories
from tfq_ginv.engine.program import Array, Program, _real_type
from tfq_ginv.engine.reach import Cone, Reach, find_cones, reach, union
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.engine.states import Dicke

EXACT_QUBITS = 12
DEFAULT_TRAJECTORIES = 1000

_SMALLEST_REGISTER = 6  # Below this, one density matrix costs less than the calls for its cones.


class NoisyProgram(Program):
    """A `Program` whose circuit may hold channels. Without a readout it gives density matrices.

    An exact pass takes O(gates * 4^n) time, and a gradient stores a density matrix for each layer
    of gates with symbols, or O(log layers) of them past 1 GiB. Trajectories take
    O(trajectories * gates * 2^n) time, and their values and gradients are unbiased. From |0...0>,
    a local readout runs on its light cone, and n is then the size of that cone.

    Args:
        circuit: Gates and channels. This, `readout`, `qubits`, `weights` and `features` are
            otherwise as in `Program`. Readouts are taken without noise of their own.
        noise: A `cirq.NoiseModel`, or a one-qubit channel to follow every moment on every qubit.
        measured: In place of a readout, qubits to measure, with the model's readout errors. The
            outputs are the probabilities [batch, 2^len(measured)], first qubit most significant.
        trajectories: How many to average for each sample. By default, registers of up to 12
            qubits are exact and larger ones take 1000. Density matrices, in or out, are exact.
        seed: Fixes the sequence of draws. Every call makes new ones.

    >>> q = cirq.LineQubit(0)
    >>> program = NoisyProgram(cirq.Circuit(cirq.X(q)), cirq.Z(q), noise=cirq.amplitude_damp(0.25))
    >>> program.run().round(6).tolist()
    [[-0.5]]
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        readout: Any = None,
        *,
        qubits: Sequence[cirq.Qid] | None = None,
        weights: Iterable[sympy.Symbol | str] = (),
        features: Iterable[sympy.Symbol | str] = (),
        noise: Any = None,
        measured: Sequence[cirq.Qid] = (),
        trajectories: int | None = None,
        seed: Any = None,
    ) -> None:
        if not isinstance(circuit, cirq.AbstractCircuit):
            raise TypeError(f"`circuit` must be a cirq.Circuit, not {type(circuit).__name__}.")
        if measured and readout is not None:
            raise ValueError("Give either `readout` or `measured`, but not both.")
        self._trajectories = check_trajectories(trajectories)
        self._rng = np.random.default_rng(seed)
        used = cirq.Circuit(cirq.I.on_each(circuit.all_qubits().union(measured)))
        register = Program(used, readout, qubits=qubits).qubits
        self._steps = as_steps(noisy_operations(circuit, noise, register, measured))
        # The gates alone are checked, and their angles known, before any method is built.
        gates = (cirq.Moment(step) for step in self._steps if not isinstance(step, Channel))
        bare = cirq.Circuit.from_moments(*gates)
        super().__init__(bare, readout, qubits=register, weights=weights, features=features)
        self._masks = masks = Lowering(register, self._expressions).masks
        if measured:
            bits: Any = Probabilities([masks[qubit] for qubit in measured], len(register))
            self._readouts = bits

    def sample(
        self,
        weights: Array = None,
        features: Array = None,
        states: Array = None,
        dtype: npt.DTypeLike = np.complex128,
    ) -> np.ndarray:
        """The final state of one trajectory for each sample, [batch, 2^n], from state vectors."""
        values, start, _ = self._bind(weights, features, states)
        if start is not None and start.ndim != 2:
            raise ValueError("A trajectory starts from a state vector, not a density matrix.")
        return self._single.forward(values, start, _real_type(np.dtype(dtype)), False)[0]

    @property
    def is_symmetric(self) -> bool:
        return False

    def _output_shape(self, start: np.ndarray | None) -> tuple[int, ...]:
        return (self._readouts.count,) if self._readouts.count else (1 << len(self.qubits),) * 2

    def _method(self, batch: int, states: Array) -> Method:
        if isinstance(states, Dicke):
            raise ValueError(
                "Noise takes a state out of the symmetric subspace: give all its 2^n amplitudes."
            )
        if not self._readouts.count or np.ndim(states) == 3:
            return self._exact
        return super()._method(batch, states)

    @functools.cached_property
    def _exact(self) -> Method:
        return self._simulation(self._steps, self.qubits, self._readouts, None)

    @functools.cached_property
    def _whole(self) -> Method:
        count = self._count(len(self.qubits))
        if count is None:
            return self._exact
        return self._simulation(self._steps, self.qubits, self._readouts, count)

    @functools.cached_property
    def _single(self) -> Method:
        return self._simulation(self._steps, self.qubits, Readouts({}, 0, len(self.qubits)), 1)

    @functools.cached_property
    def _from_zero(self) -> list[Method]:
        n, readouts = len(self.qubits), self._readouts
        if n < _SMALLEST_REGISTER or not isinstance(readouts, Readouts):
            return [self._whole]
        lowering = Lowering(self.qubits, self._expressions)
        reaches = [_reach(step, lowering) for step in self._steps]
        if not (cones := find_cones(reaches, readouts.columns, min(n - 1, WIDEST_CONE))):
            return [self._whole]
        cut = LightCones([*map(self._shape, cones)], readouts)
        # An exact value is never given up for an estimate, whatever it costs.
        widest = max(cone.qubits.bit_count() for cone in cones)
        return [cut] if self._count(widest) != self._count(n) else [self._whole, cut]

    def _shape(self, cone: Cone) -> Shape:
        steps = [self._steps[step] for step in sorted(cone.gates)]
        qubits = [qubit for qubit in self.qubits if self._masks[qubit] & cone.qubits]
        readouts = Readouts.of_words(cone.words, cone.qubits)
        method = self._simulation(steps, qubits, readouts, self._count(len(qubits)))
        return Shape(method, [[*range(self._expressions.width)]], cone.words)

    def _count(self, n: int) -> int | None:
        """How many trajectories `n` qubits take; None if they are exact."""
        return self._trajectories or (None if n <= EXACT_QUBITS else DEFAULT_TRAJECTORIES)

    def _simulation(
        self, steps: Sequence[Step], qubits: Sequence[cirq.Qid], readouts: Any, count: int | None
    ) -> Method:
        lowering = functools.partial(Lowering, qubits, self._expressions)
        if count is None:
            return DensityMatrices(steps, lowering, readouts)
        return Trajectories(steps, lowering, readouts, self._expressions.width, count, self._rng)


def _reach(step: Step, lowering: Lowering) -> Reach:
    qubits = sum(lowering.masks[qubit] for qubit in step.qubits)
    if isinstance(step, Channel):
        return Reach(qubits, qubits, keeps_diagonal=transitions(step) is not None)
    x, z = union(map(reach, lowering.lower([step])))
    return Reach(x, z | qubits & ~x)


def check_trajectories(count: Any) -> int | None:
    if count is None:
        return None
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
        raise ValueError(f"`trajectories` must be a positive integer or None, but is {count!r}.")
    return int(count)
