"""What an observable's experiments give on average when their circuits are noisy."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import opt_einsum

from tfq_ginv.engine import NoisyProgram
from tfq_ginv.engine.methods.noisy.checkpoints import CHUNK_BYTES
from tfq_ginv.engine.methods.noisy.density import EXACT_QUBITS
from tfq_ginv.engine.methods.noisy.trajectories import DEFAULT_TRAJECTORIES
from tfq_ginv.limits import chunks, require_memory
from tfq_ginv.measurement.experiments import bits_of
from tfq_ginv.observables.base import Observable, Setting, register
from tfq_ginv.states import Dense, Densities, Unitaries, Vectors, of
from tfq_ginv.states.arrays import kron
from tfq_ginv.states.base import PullBack

Array = np.ndarray


class _Experiment:
    """One setting's noisy circuit, as a function of the joint state of the copies."""

    def __init__(
        self, setting: Setting, qubits: list[cirq.Qid], outputs: int, **options: Any
    ) -> None:
        ancillas = sorted(setting.circuit.all_qubits().union(setting.measured).difference(qubits))
        self.width, self._size = len(ancillas + qubits), 1 << len(qubits)
        self._measured, self._outcomes = len(setting.measured), setting.outcomes
        require_memory((48 + 16 * self._measured + 8 * outputs) << self.width, "A noisy experiment")
        options |= {"qubits": ancillas + qubits, "measured": setting.measured, "trajectories": 1}
        self._program = NoisyProgram(setting.circuit, **options)

    @functools.cached_property
    def _scores(self) -> Array:
        return self._outcomes(bits_of(np.arange(1 << self._measured), self._measured))

    def operators(self, dtype: np.dtype) -> Iterator[tuple[int, Array]]:
        """Each output's O with mean Tr[O rho]: its scores, taken backwards through the circuit."""
        blank = np.zeros((1, 1 << self.width, 1 << self.width), dtype)
        for output in np.flatnonzero(self._scores.any(axis=0)).tolist():
            found = self._program.gradient(self._scores[None, :, output], None, None, blank, dtype)
            assert found.states is not None
            yield output, found.states[0, : self._size, : self._size]

    def value(self, vectors: Array) -> Array:
        """From one trajectory for each vector."""
        return self._program.run(states=self._padded(vectors), dtype=vectors.dtype) @ self._scores

    def gradient(self, vectors: Array, upstream: Array) -> Array:
        seed, padded = upstream @ self._scores.T, self._padded(vectors)
        found = self._program.gradient(seed, states=padded, dtype=vectors.dtype).states
        assert found is not None
        return found[:, : self._size]

    def _padded(self, vectors: Array) -> Array:
        return np.pad(vectors, [(0, 0), (0, (1 << self.width) - self._size)])


class _Noisy(Observable):
    """Exact while the outputs' operators on all the copies have at most 4^`_exact_qubits` entries.

    Args:
        observable: The ideal one.
        n: The qubits of one copy.
        noise: This, `trajectories` and `seed` are as in `NoisyProgram`.
    """

    _exact_qubits = EXACT_QUBITS

    def __init__(
        self,
        observable: Observable,
        n: int,
        noise: cirq.NOISE_MODEL_LIKE,
        trajectories: int | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        self._observable, self._outputs, self._side = observable, observable.outputs(n), 1 << n
        self.copies, self._rng = observable.copies, np.random.default_rng(seed)
        self._options: Any = {"qubits": register(self.copies * n, 0), "noise": noise}
        self._options["seed"] = self._rng
        self._settings = observable.measurement(n)
        self._experiments = [
            _Experiment(setting, outputs=self._outputs, **self._options)
            for setting in self._settings
        ]
        self._width = max((one.width for one in self._experiments), default=0)
        small = self._outputs * 4**self._width <= 4**self._exact_qubits
        self._exact = trajectories is None and small
        self._count = trajectories or DEFAULT_TRAJECTORIES
        self._operators = functools.cache(self._summed_operators)

    def outputs(self, n: int) -> int:
        return self._observable.outputs(n)

    def measurement(self, n: int) -> list[Setting]:
        return self._observable.measurement(n)

    def _summed_operators(self, dtype: np.dtype, experiments: Sequence[_Experiment]) -> Array:
        total = np.zeros((self._outputs, *[self._side**self.copies] * 2), dtype)
        for experiment in experiments:
            for output, operator in experiment.operators(dtype):
                total[output] += operator
        return total

    def _rows(self, count: int, dtype: np.dtype) -> list[slice]:
        return chunks(count, dtype.itemsize << self._width, budget=CHUNK_BYTES)


class NoisyObservable(_Noisy):
    """An observable of states, each copy of which is an independent draw."""

    def value(self, states: Array) -> Array:
        return self.joint_value([states] * self.copies)

    def gradient(self, states: Array, upstream: Array) -> Array:
        return np.sum(self.joint_gradients([states] * self.copies, upstream), axis=0)

    def joint_value(self, copies: Sequence[Array]) -> Array:
        """The values when each copy has its own batch of states."""
        dtype, batch = copies[0].dtype, len(copies[0])
        if self._exact:
            return self._contract(copies, None, None).real
        values, mixtures = np.zeros((batch, self._outputs)), _mixtures(copies)
        for sample in range(batch):
            for rows in self._rows(self._count, dtype):
                joint = functools.reduce(
                    kron, [one.draw(sample, rows, self._rng) for one in mixtures]
                )
                values[sample] += sum(one.value(joint).sum(0) for one in self._experiments)
        return (values / self._count).astype(np.finfo(dtype).dtype)

    def joint_gradients(self, copies: Sequence[Array], upstream: Array) -> list[Array]:
        """The gradient of sum(upstream * joint_value(copies)) for each copy."""
        side, dtype = self._side, copies[0].dtype
        if self._exact:
            slopes = (self._contract(copies, upstream, k).conj() for k in range(self.copies))
            return [
                of(states).to(Densities)[1](slope.reshape(-1, side, side))
                for slope, states in zip(slopes, copies, strict=True)
            ]
        totals, mixtures = [np.zeros_like(states) for states in copies], _mixtures(copies)
        for sample, share in enumerate(upstream / self._count):
            for rows in self._rows(self._count, dtype):
                vectors = [one.draw(sample, rows, self._rng) for one in mixtures]
                joint, seed = functools.reduce(kron, vectors), np.tile(share, (len(vectors[0]), 1))
                slope: Any = sum(one.gradient(joint, seed) for one in self._experiments)
                slope = slope.reshape(-1, *[side] * self.copies)
                for k, mixture in enumerate(mixtures):
                    own = _contracted(slope, [0], [one.conj() for one in vectors], k, [])
                    totals[k][sample] += mixture.pull_back(sample, vectors[k], own)
        return totals

    def _contract(self, copies: Sequence[Array], upstream: Array | None, free: int | None) -> Array:
        """The operators on the copies' matrices: the values, or the slope for copy `free`."""
        matrices = (of(states).to(Densities)[0].array for states in copies)
        flat = [one.reshape(len(one), self._side**2) for one in matrices]
        tensor = self._operators(copies[0].dtype, tuple(self._experiments))
        if upstream is None:
            return _contracted(tensor, [1], flat, None, [])
        return _contracted(tensor, [1], flat, free, [upstream.astype(tensor.dtype), [0, 1]])

    def _summed_operators(self, dtype: np.dtype, experiments: Sequence[_Experiment]) -> Array:
        """Conjugated, and with an axis for each copy's flat matrix."""
        operators, copies = super()._summed_operators(dtype, experiments), self.copies
        paired = [1 + copy + side * copies for copy in range(copies) for side in (0, 1)]
        tensor = operators.reshape(-1, *[self._side] * 2 * copies).transpose(0, *paired)
        return tensor.reshape(-1, *[self._side**2] * copies).conj()


class NoisyDynamics(_Noisy):
    """An observable of unitaries W: W x W acts on what each setting's noisy circuit prepares."""

    _exact_qubits = 10

    def value(self, states: Array) -> Array:
        values = np.zeros((len(states), self._outputs), states.real.dtype)
        for sample, experiment, joint, _ in self._joint_states(Unitaries.of(states)):
            if self._exact:
                moved = joint @ self._operators(joint.dtype, (experiment,)).swapaxes(1, 2)
                values[sample] += np.einsum("oij,ij->o", moved, joint.conj()).real
            else:
                values[sample] += experiment.value(joint).sum(axis=0)
        return values

    def gradient(self, states: Array, upstream: Array) -> Array:
        total = np.zeros_like(states)
        for sample, experiment, joint, pull_back in self._joint_states(Unitaries.of(states)):
            if self._exact:
                operators = self._operators(joint.dtype, (experiment,))
                slope = 2 * joint @ np.tensordot(upstream[sample], operators, 1).T
            else:
                slope = experiment.gradient(joint, np.tile(upstream[sample], (len(joint), 1)))
            total[sample] += pull_back(slope)[0]
        return total

    @functools.cached_property
    def _preparations(self) -> list[NoisyProgram]:
        return [NoisyProgram(one.preparation, **self._options) for one in self._settings]

    @functools.cached_property
    def _prepared(self) -> list[Array]:
        return [_Mixture(Densities(one.run())).roots[0].T for one in self._preparations]

    def _joint_states(self, data: Unitaries) -> Iterator[tuple[int, _Experiment, Array, PullBack]]:
        """W x W on vectors whose projectors add up to a start, for each sample and experiment."""
        dtype, side = data.array.dtype, self._side
        for sample in range(len(data)):
            for k, experiment in enumerate(self._experiments):
                for rows in self._rows(side**2 if self._exact else self._count, dtype):
                    if self._exact:
                        start = self._prepared[k][rows]
                    else:
                        blank = np.empty((rows.stop - rows.start, 0))
                        start = self._preparations[k].sample(None, blank, None, dtype)
                        start /= self._count**0.5
                    joint, pull_back = data[sample : sample + 1].on_both_halves(start)
                    yield sample, experiment, joint.array, pull_back


class _Mixture:
    """Draws unit vectors whose mean projector is a given state: eigenvectors at random phases."""

    def __init__(self, states: Dense) -> None:
        self._states, self._is_pure = states.array, isinstance(states, Vectors)
        if not self._is_pure:
            weights, self._basis = np.linalg.eigh(states.array)
            self._weights = weights.clip(0)
            self.roots = self._basis * np.sqrt(self._weights)[:, None]

    def draw(self, sample: int, rows: slice, rng: np.random.Generator) -> Array:
        shape = rows.stop - rows.start, self._states.shape[1]
        if self._is_pure:
            return np.broadcast_to(self._states[sample], shape)
        phases = np.exp(2j * np.pi * rng.random(shape)).astype(self._states.dtype)
        return phases @ self.roots[sample].T

    def pull_back(self, sample: int, vectors: Array, slopes: Array) -> Array:
        """The gradient G for the state, given slopes 2 G v. It solves for G from G rho + rho G.

        That leaves out the block on the kernel of rho, in which no family of states can move.
        """
        if self._is_pure:
            return slopes.sum(axis=0)
        basis, weights = self._basis[sample], self._weights[sample]
        half = basis.conj().T @ slopes.T @ vectors.conj() @ basis / 2
        sums = weights[:, None] + weights
        inverse = np.divide(1, sums, out=np.zeros_like(sums), where=sums > 1e-6)
        return basis @ ((half + half.conj().T) * inverse) @ basis.conj().T


def _mixtures(copies: Sequence[Array]) -> list[_Mixture]:
    distinct = {id(states): states for states in copies}
    mixtures = {key: _Mixture(of(states)) for key, states in distinct.items()}
    return [mixtures[id(states)] for states in copies]


def _contracted(
    tensor: Array, first: list[int], factors: Sequence[Array], free: int | None, more: list[Any]
) -> Array:
    """Sums `tensor`, with an axis a copy after its `first`, against all factors but `free`.

    Axis 0 is the batch and axis 1 the outputs. `more` holds further operands with their axes.
    """
    operands = [tensor, [*first, *range(2, 2 + len(factors))], *more]
    for k, factor in enumerate(factors):
        operands += [] if k == free else [factor, [0, 2 + k]]
    return opt_einsum.contract(*operands, [0, 1 if free is None else 2 + free])
