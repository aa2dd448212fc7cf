"""Unbiased noisy estimates from state vectors, each with its own draw of the noise.

A Pauli error is a half turn whose angle is a column of a trajectory's values. So Pauli channels
stay inside one compiled plan, and only other channels cut it into stages.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import scipy.sparse

from tfq_ginv import paulis
from tfq_ginv.compilation.channels import Channel, Step, reshuffled, stages
from tfq_ginv.compilation.lowering import Lowering
from tfq_ginv.compilation.primitives import Primitive, Rotation
from tfq_ginv.engine.methods.base import NOTHING_KEPT, Cost, Lowered, Method
from tfq_ginv.engine.methods.noisy.checkpoints import Probabilities, advance, chunks, rewind
from tfq_ginv.engine.methods.noisy.jumps import NEGLIGIBLE, Jumps
from tfq_ginv.engine.methods.state_vector import StateVector
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.limits import require_memory

_PILOT_SHARE = 8


class _PauliChannel(NamedTuple):
    qubits: tuple[cirq.Qid, ...]
    errors: dict[paulis.Word, float]  # The probability of each word but the identity.


class Trajectories(Method):
    """See `Method`. Every call draws anew, so a gradient is independent of the outputs.

    Args:
        lowering: Gives a new `Lowering` for the register.
        width: How many values a sample has. Columns for jumps, then for errors, are added.
        count: The trajectories for each sample.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        lowering: Callable[[], Lowering],
        readouts: Readouts | Probabilities,
        width: int,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self._count, self._rng, self._outputs = count, rng, readouts.count
        self._qubits, self._passes = len(lowering().masks), len(steps)
        sorted_steps: Any = [_as_pauli(one) if isinstance(one, Channel) else one for one in steps]
        self._jumps = sum(isinstance(step, Channel) for step in sorted_steps)
        self._first_error, self._error_columns = width + self._jumps, 0
        if self._jumps and isinstance(readouts, Readouts) and readouts.count:
            readouts = readouts.with_norm()
        self._errors: list[list[tuple[float, list[int]]]] = []
        self._stages: list[Any] = []
        nothing = Readouts({}, 0, self._qubits)
        pairs: Any = stages(sorted_steps, lambda step: int(not isinstance(step, Channel)))
        for number, (channels, gates) in enumerate(pairs, 1):
            lower = lowering()
            if channels and not self._stages:
                self._stages.append(self._unitary([], lowering(), nothing))
            if channels:
                self._stages.append(Jumps(channels, lower.masks, width))
                width += len(channels)
            reads = readouts if number == len(pairs) and isinstance(readouts, Readouts) else nothing
            self._stages.append(self._unitary(gates, lower, reads))
        if isinstance(readouts, Probabilities):
            self._stages.append(readouts)
        jumps = (stage.quiet_below for stage in self._stages if isinstance(stage, Jumps))
        self._quiet_below = np.concatenate([[], *jumps])

    def _unitary(self, steps: Sequence[Any], lowering: Lowering, readouts: Readouts) -> StateVector:
        primitives: list[Primitive] = []
        for step in steps:
            is_noise = isinstance(step, _PauliChannel)
            primitives += self._half_turns(step, lowering) if is_noise else lowering.lower([step])
        lowered = Lowered(self._qubits, *lowering.without_phases(primitives), lowering.slots)
        return StateVector(lowered, readouts)

    def _half_turns(self, channel: _PauliChannel, lowering: Lowering) -> Iterator[Rotation]:
        """An X and a Z for each qubit that may need them. Notes which ones each error sets off."""
        targets = [lowering.masks[qubit] for qubit in channel.qubits]
        columns: dict[paulis.Word, list[int]] = {word: [] for word in channel.errors}
        for target, axis in itertools.product(targets, (0, 1)):
            if words := [word for word in columns if word[axis] & paulis.gather(target, targets)]:
                for word in words:
                    columns[word].append(self._error_columns)
                form = {(0, self._first_error + self._error_columns): math.pi / 2}
                self._error_columns += 1
                yield Rotation(target * (1 - axis), target * axis, lowering.slots.add(form))
        self._errors.append([(channel.errors[word], columns[word]) for word in columns])

    @functools.cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, scipy.sparse.csr_array]:
        """Each site's chance of an error; where site + draw passes each error; and its columns."""
        chances, bounds, flips = [], [], []
        for site, errors in enumerate(self._errors):
            probabilities = [probability for probability, _ in errors]
            chances.append(sum(probabilities))
            bounds += [site + sum(probabilities[:k]) for k in range(len(errors))]
            flips += [columns for _, columns in errors]
        starts, columns = np.cumsum([0, *map(len, flips)]), [*itertools.chain(*flips)]
        shape = len(flips), self._error_columns
        table = scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), shape)
        return np.array(chances), np.array(bounds), table

    def cost(self, batch: int) -> Cost:
        size = 1 << self._qubits
        return Cost("trajectories", size, batch * self._count * self._passes * size)

    def forward(
        self, values: np.ndarray, states: np.ndarray | None, real: np.dtype, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Without readouts there must be one trajectory, whose final states are the outputs."""
        return self._mean(values, states, real, self._count), NOTHING_KEPT

    def _mean(self, values: np.ndarray, states: Any, real: np.dtype, count: int) -> np.ndarray:
        draws, size = self._draws(values, real, count), 1 << self._qubits
        kind = float if self._outputs else np.result_type(real, 1j)
        outputs = np.zeros((len(values), self._outputs or size), kind)
        for owners, shares, drawn in draws:
            final = advance(self._stages, drawn, None if states is None else states[owners], real)
            _add_rows(outputs, owners, final[:, : outputs.shape[1]] * shares[:, None])
        return outputs.astype(real) if self._outputs else outputs

    def backward(
        self,
        values: np.ndarray,
        states: np.ndarray | None,
        real: np.dtype,
        kept: np.ndarray,
        upstream: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        totals, size = np.zeros(values.shape), 2 * real.itemsize << self._qubits
        for_states = None if states is None else np.zeros(states.shape, np.result_type(real, 1j))
        if self._jumps:
            # A jump's probability has a gradient too, which adds noise in proportion to the loss.
            # The mean norm is constant, so taking a rough loss times the norm off costs no bias.
            rough = np.zeros((len(values), 1))
            if pilots := self._count // _PILOT_SHARE:
                rough += (upstream * self._mean(values, states, real, pilots)).sum(1)[:, None]
            of_bits = isinstance(self._stages[-1], Probabilities)
            upstream = upstream - rough if of_bits else np.hstack([upstream, -rough])
            if states is not None and for_states is not None:
                for_states += 2 * rough * states
        for owners, shares, drawn in self._draws(values, real, self._count):
            start, seed = None if states is None else states[owners], upstream[owners]
            found, slope = rewind(self._stages, drawn, start, real, seed * shares[:, None], size)
            _add_rows(totals, owners, found[:, : values.shape[1]])
            if for_states is not None:
                _add_rows(for_states, owners, slope)
        return totals, for_states

    def _draws(self, values: np.ndarray, real: np.dtype, count: int) -> Iterator[Any]:
        """Chunks of trajectories: their samples, their shares of a mean, and their values."""
        size = 2 * real.itemsize << self._qubits
        require_memory(3 * size, f"A state of {self._qubits} qubits")
        row_bytes = size + 8 * (self._first_error + self._error_columns)
        parts = chunks(len(values) * count, row_bytes)
        return map(functools.partial(self._draw, values, count, self._rng.spawn(1)[0]), parts)

    def _draw(
        self, values: np.ndarray, count: int, rng: np.random.Generator, rows: slice
    ) -> tuple[np.ndarray, ...]:
        chances, bounds, flips = self._table
        owners = np.arange(rows.start, rows.stop) // count
        uniform = rng.random((len(owners), len(chances) + self._jumps))
        hit, sites = np.nonzero(uniform[:, : len(chances)] < chances)
        errors = np.searchsorted(bounds, sites + uniform[hit, sites], side="right") - 1
        # A sample's trajectories with no error and no jump are alike, so one stands for them.
        distinct = (uniform[:, len(chances) :] >= self._quiet_below).any(axis=1)
        distinct[hit] = True
        labels = 2 * len(owners) * owners + distinct * (1 + np.arange(len(owners)))
        _, run, places, counts = np.unique(labels, True, True, True)
        drawn = np.zeros((len(run), self._first_error + self._error_columns))
        drawn[:, : values.shape[1]] = values[owners[run]]
        drawn[:, values.shape[1] : self._first_error] = uniform[run, len(chances) :]
        error, columns = flips[errors].tocoo().coords
        drawn[places[hit[error]], self._first_error + columns] = 1
        return owners[run], counts / count, drawn


def _add_rows(totals: np.ndarray, owners: np.ndarray, rows: np.ndarray) -> None:
    """`owners` are sorted."""
    distinct, starts = np.unique(owners, return_index=True)
    totals[distinct] += rows if len(distinct) == len(rows) else np.add.reduceat(rows, starts)


@functools.cache
def _pauli_basis(qubits: int) -> tuple[list[paulis.Word], np.ndarray]:
    words = [(x, z) for x in range(1 << qubits) for z in range(1 << qubits)]
    targets = [1 << bit for bit in reversed(range(qubits))]
    return words, np.array([paulis.matrix(word, targets).ravel() for word in words]) / 2**qubits


def _as_pauli(channel: Channel) -> _PauliChannel | Channel:
    """The channel as random Pauli errors, if it is that."""
    words, basis = _pauli_basis(len(channel.qubits))
    process = basis.conj() @ reshuffled(channel.superoperator) @ basis.T
    probabilities = process.diagonal().real
    if abs(process - np.diag(probabilities)).max() > NEGLIGIBLE:
        return channel
    errors = zip(words[1:], probabilities[1:].tolist(), strict=True)
    return _PauliChannel(channel.qubits, {word: p for word, p in errors if p > NEGLIGIBLE})
