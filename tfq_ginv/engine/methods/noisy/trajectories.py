"""Unbiased noisy estimates from state vectors, each with its own draw of the noise.

A Pauli error is a half turn whose angle is a column of a trajectory's values. So Pauli channels
stay inside one compiled plan, and only other channels cut it into passes.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tfq_ginv import paulis
from tfq_ginv.compilation.channels import pauli_errors
from tfq_ginv.compilation.primitives import Channel, Primitive, Rotation
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.methods.base import Cost, Method, Problem
from tfq_ginv.engine.methods.noisy.checkpoints import (
    CHUNK_BYTES,
    Pass,
    advance,
    alternating,
    rewind,
)
from tfq_ginv.engine.methods.noisy.density import EXACT_QUBITS
from tfq_ginv.engine.methods.noisy.jumps import Jumps
from tfq_ginv.engine.methods.state_vector import StateVector
from tfq_ginv.engine.readouts import Probabilities, Readouts
from tfq_ginv.limits import chunks, require_memory
from tfq_ginv.states import States, Vectors, Zero

DEFAULT_TRAJECTORIES = 1000

_PILOT_SHARE = 8


class _Draws(NamedTuple):
    """Distinct trajectories: the sample that each is of, its share of that mean, and its values."""

    samples: np.ndarray
    shares: np.ndarray
    values: np.ndarray


class Trajectories(Method):
    """Every call draws anew, so a gradient is independent of the outputs. See `Method`.

    Without readouts there must be one trajectory, whose final states are the outputs.
    """

    name, takes, is_exact = "trajectories", (Zero, Vectors), False
    takes_tangent_qubits = True

    def applies(self) -> bool:
        problem = self.problem
        is_wanted = problem.trajectories is not None or problem.circuit.n > EXACT_QUBITS
        return problem.is_noisy and is_wanted and problem.readouts.count > 0

    def cost(self, batch: int) -> Cost:
        circuit = self.problem.circuit
        size = 1 << circuit.n
        return Cost(self.name, size, batch * self._count * len(circuit.primitives) * size)

    def forward(self, values: np.ndarray, states: States, keep: bool) -> tuple[np.ndarray, None]:
        return self._mean(values, states, self._count), None

    def backward(
        self, values: np.ndarray, states: States, kept: None, upstream: np.ndarray, for_states: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        totals, size = np.zeros(values.shape), states.array.itemsize << self.problem.circuit.n
        for_states = for_states and not isinstance(states, Zero)
        slopes = np.zeros_like(states.array) if for_states else None
        if self._unravelling.jumps:
            # A jump's probability has a gradient too, which adds noise in proportion to the loss.
            # The mean norm is constant, so taking a rough loss times the norm off costs no bias.
            rough = np.zeros((len(values), 1))
            if pilots := self._count // _PILOT_SHARE:
                rough += (upstream * self._mean(values, states, pilots)).sum(axis=1)[:, None]
            of_bits = isinstance(self.problem.readouts, Probabilities)
            upstream = upstream - rough if of_bits else np.hstack([upstream, -rough])
            if slopes is not None:
                slopes += 2 * rough * states.array
        for samples, shares, drawn in self._draws(values, states, self._count):
            seed = upstream[samples] * shares[:, None]
            found, slope = rewind(self._unravelling.passes, drawn, states[samples], seed, size)
            _add_rows(totals, samples, found[:, : values.shape[1]])
            if slopes is not None:
                _add_rows(slopes, samples, slope)
        return totals, slopes

    @property
    def _count(self) -> int:
        return self.problem.trajectories or DEFAULT_TRAJECTORIES

    @functools.cached_property
    def _unravelling(self) -> "_Unravelling":
        return _Unravelling(self.problem)

    def _mean(self, values: np.ndarray, states: States, count: int) -> np.ndarray:
        draws, readouts = self._draws(values, states, count), self.problem.readouts.count
        width = readouts or 1 << self.problem.circuit.n
        outputs = np.zeros((len(values), width), float if readouts else states.array.dtype)
        for samples, shares, drawn in draws:
            final = advance(self._unravelling.passes, drawn, states[samples])
            _add_rows(outputs, samples, final[:, :width] * shares[:, None])
        return outputs.astype(states.array.real.dtype) if readouts else outputs

    def _draws(self, values: np.ndarray, states: States, count: int) -> Iterator[_Draws]:
        n = self.problem.circuit.n
        size = states.array.itemsize << n
        require_memory(3 * size, f"A state of {n} qubits")
        rng = np.random.default_rng(np.random.default_rng(self.problem.rng).integers(2**63))
        parts = chunks(len(values) * count, size + 8 * self._unravelling.width, budget=CHUNK_BYTES)
        return (self._unravelling.draw(values, count, rows, rng) for rows in parts)


class _Unravelling:
    """A noisy circuit as passes on state vectors.

    A trajectory's values are the sample's, a uniform draw for each jump, and a 0 or 1 for each
    half turn.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, circuit, readouts = problem, problem.circuit, problem.readouts
        pairs = alternating(circuit.primitives, lambda one: 0 if _is_jump(one) else 1)
        self.jumps = sum(len(jumps) for jumps, _ in pairs)
        self.width = self._first_turn = circuit.width + self.jumps
        if self.jumps and isinstance(readouts, Readouts) and readouts.count:
            readouts = readouts.with_norm()
        # For each Pauli channel and each of its errors, the probability and the turns it sets off.
        self._errors: list[list[tuple[float, list[int]]]] = []
        self.passes: list[Pass] = [self._unitary([], None)] if pairs[0][0] else []
        quiet_below: list[float] = []
        for number, (channels, gates) in enumerate(pairs, 1):
            if channels:
                jumps = Jumps(channels, circuit.width + len(quiet_below))  # type: ignore[arg-type]
                quiet_below.extend(jumps.quiet_below)
                self.passes.append(jumps)
            self.passes.append(self._unitary(gates, readouts if number == len(pairs) else None))
        self._quiet_below = np.array(quiet_below)

    def _unitary(
        self, run: Sequence[Primitive | Channel], readouts: Readouts | Probabilities | None
    ) -> StateVector:
        """Only the last pass has `readouts`, and it also takes the global phase."""
        whole = self._problem.circuit
        part, gates = whole.only(run), list[Primitive]()
        for one in part.primitives:
            gates += self._half_turns(one, part.slots) if isinstance(one, Channel) else [one]
        angle = whole.slots.form(whole.phase.slot) if readouts else {}
        phase = Rotation(0, 0, part.slots.add(angle))
        problem = dataclasses.replace(
            self._problem,
            circuit=dataclasses.replace(part, primitives=gates, phase=phase),
            readouts=readouts or Readouts({}, 0, whole.n),
            is_noisy=False,
        )
        return StateVector(problem)

    def _half_turns(self, channel: Channel, slots: Slots) -> Iterator[Rotation]:
        """An X and a Z for each qubit that may need them. Notes which ones each error sets off."""
        errors = pauli_errors(channel) or {}
        turns: dict[paulis.Word, list[int]] = {word: [] for word in errors}
        for target, axis in itertools.product(channel.targets, (0, 1)):
            bit = paulis.gather(target, channel.targets)
            if words := [word for word in errors if word[axis] & bit]:
                for word in words:
                    turns[word].append(self.width - self._first_turn)
                slot = slots.add({(0, self.width): math.pi / 2})
                self.width += 1
                yield Rotation(0, target, slot) if axis else Rotation(target, 0, slot)
        self._errors.append([(errors[word], turns[word]) for word in errors])

    @functools.cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, scipy.sparse.csr_array]:
        """Each site's chance of an error; where site + draw passes each error; and its turns."""
        chances, bounds, turns = [], [], []
        for site, errors in enumerate(self._errors):
            probabilities = [probability for probability, _ in errors]
            chances.append(sum(probabilities))
            bounds += [site + sum(probabilities[:k]) for k in range(len(errors))]
            turns += [columns for _, columns in errors]
        starts, columns = np.cumsum([0, *map(len, turns)]), [*itertools.chain(*turns)]
        shape = len(turns), self.width - self._first_turn
        table = scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), shape)
        return np.array(chances), np.array(bounds), table

    def draw(self, values: np.ndarray, count: int, rows: slice, rng: np.random.Generator) -> _Draws:
        """Some `rows` of all the trajectories, of which each sample has `count` in a row."""
        chances, bounds, turns = self._table
        samples = np.arange(rows.start, rows.stop) // count
        for_errors, for_jumps = np.hsplit(
            rng.random((len(samples), len(chances) + self.jumps)), [len(chances)]
        )
        hit, sites = np.nonzero(for_errors < chances)
        errors = np.searchsorted(bounds, sites + for_errors[hit, sites], side="right") - 1
        is_eventful = (for_jumps >= self._quiet_below).any(axis=1)
        is_eventful[hit] = True
        # A sample's trajectories with no error and no jump are alike, so they share the number 0.
        number_in_chunk = np.where(is_eventful, 1 + np.arange(len(samples)), 0)
        keys = samples * (len(samples) + 1) + number_in_chunk
        _, run, places, counts = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        drawn = np.zeros((len(run), self.width))
        drawn[:, : values.shape[1]] = values[samples[run]]
        drawn[:, values.shape[1] : self._first_turn] = for_jumps[run]
        error, columns = turns[errors].tocoo().coords
        drawn[places[hit[error]], self._first_turn + columns] = 1
        return _Draws(samples[run], counts / count, drawn)


def _is_jump(primitive: Primitive | Channel) -> bool:
    return isinstance(primitive, Channel) and pauli_errors(primitive) is None


def _add_rows(totals: np.ndarray, samples: np.ndarray, rows: np.ndarray) -> None:
    """`samples` are sorted, and skip none."""
    distinct, starts = np.unique(samples, return_index=True)
    sums = rows if len(distinct) == len(rows) else np.add.reduceat(rows, starts)
    totals[distinct[0] : distinct[-1] + 1] += sums
