"""Shots drawn from states, without simulating all copies wherever that can be avoided."""

import functools
from collections.abc import Callable

import numpy as np
import scipy.linalg

from tfq_ginv.circuits.measurements import bell_basis
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.engine import Program
from tfq_ginv.jit import jit
from tfq_ginv.limits import chunks, require_memory
from tfq_ginv.measurement.experiments import Experiment, bits_of
from tfq_ginv.observables.base import ANCILLA, register
from tfq_ginv.states import Dense, Densities, Vectors
from tfq_ginv.states.dense import marginal

_CHUNK_ELEMENTS = 1 << 19
_TABLE_ELEMENTS = 1 << 22
_SHOTS_AN_OUTCOME = 6  # Past this, a binomial draw for each outcome beats a draw for each shot.


class Tally:
    """An experiment's mean scores [batch, columns] over `repetitions` shots; None is exact.

    An experiment with `draws` gives the bits themselves.
    """

    def __init__(
        self, experiment: Experiment, repetitions: int | None, rng: np.random.Generator
    ) -> None:
        self.experiment, self.repetitions, self.rng = experiment, repetitions, rng
        self._width = len(experiment.setting.measured)
        self._rows = max(1, _TABLE_ELEMENTS // (len(experiment.columns) + self._width))

    def from_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        if self.experiment.draws:
            return drawn_bits(probabilities, self.experiment.draws, self.rng)
        shares = frequencies(probabilities, self.repetitions, self.rng)
        if shares.shape[1] <= self._rows:
            return shares @ self._table
        seen = np.flatnonzero(shares.any(axis=0))
        parts = np.array_split(seen, 1 + len(seen) // self._rows)
        scores = self.experiment.scores
        return np.sum([shares[:, k] @ scores(bits_of(k, self._width)) for k in parts], axis=0)

    def from_bits(self, bits: np.ndarray) -> np.ndarray:
        """For one sample's [shots, measured]."""
        if self.experiment.draws:
            return bits.ravel()
        parts = np.array_split(bits, 1 + len(bits) // self._rows)
        return np.sum([self.experiment.scores(part).sum(0) for part in parts], axis=0) / len(bits)

    @functools.cached_property
    def _table(self) -> np.ndarray:
        return self.experiment.scores(bits_of(np.arange(1 << self._width), self._width))


def frequencies(
    probabilities: np.ndarray, repetitions: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Each outcome's share of so many shots, [batch, outcomes]. None is exact."""
    shares = np.maximum(probabilities, 0, dtype=float)
    shares /= shares.sum(axis=1, keepdims=True)
    if not repetitions:
        return shares
    if repetitions > _SHOTS_AN_OUTCOME * shares.shape[1]:
        return rng.multinomial(repetitions, shares) / repetitions
    gaps = rng.standard_exponential((len(shares), repetitions + 1))
    return _frequencies(np.ascontiguousarray(shares), gaps)


def drawn_bits(probabilities: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """From [batch, 2^k], the bits of `count` independent shots in a row, [batch, count * k]."""
    batch, width = len(probabilities), probabilities.shape[1].bit_length() - 1
    bits = np.empty((batch, count, width), np.uint8)
    _bisect(np.require(probabilities, requirements=["C", "W"]), rng.random((batch, count)), bits)
    return bits.reshape(batch, count * width)


@jit
def _bisect(probabilities: np.ndarray, uniform: np.ndarray, bits: np.ndarray) -> None:
    """Each step of a search for a draw among the running sums decides one bit."""
    sums, width = np.empty(probabilities.shape[1]), bits.shape[2]
    for row in range(len(bits)):
        total = 0.0
        for outcome in range(len(sums)):
            total += max(probabilities[row, outcome], 0)
            sums[outcome] = total
        for shot in range(bits.shape[1]):
            point, low = total * uniform[row, shot], 0
            for place in range(width):
                half = 1 << width - 1 - place
                is_one = point >= sums[low + half - 1]
                bits[row, shot, place] = is_one
                low += half * is_one


@jit
def _frequencies(probabilities: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """A multinomial draw in one walk: running sums of exponential `gaps` are sorted uniforms."""
    shares, shots = np.zeros_like(probabilities), gaps.shape[1] - 1
    for row in range(len(gaps)):
        total, point, outcome = gaps[row].sum(), 0.0, 0
        edge = total * probabilities[row, 0]
        for shot in range(shots):
            point += gaps[row, shot]
            while point >= edge and outcome + 1 < shares.shape[1]:
                outcome += 1
                edge += total * probabilities[row, outcome]
            shares[row, outcome] += 1
    return shares / shots


def drawer(tally: Tally, n: int) -> Callable[[Dense], np.ndarray]:
    """The cheapest function from one copy of a batch of states to the experiment's mean scores."""
    setting, copies = tally.experiment.setting, tally.experiment.copies
    measured, circuit = list(setting.measured), setting.circuit
    registers = [register(n, copy) for copy in range(copies)]
    if copies == 2 and measured == register(2 * n, 0) and circuit == bell_basis(*registers):
        return functools.partial(_bell, tally)
    ancillas = [ANCILLA] * (ANCILLA in circuit.all_qubits().union(measured))
    joint = ancillas + register(copies * n, 0)
    is_local = all(len(operation.qubits) == 1 for operation in circuit.all_operations())
    if copies > 1 and not ancillas and is_local and not holds_channels(circuit):
        programs = [Program(circuit[:, qubits], qubits=qubits) for qubits in registers]
        return functools.partial(_separately, tally, programs)
    program = Program(circuit, qubits=joint, measured=measured, seed=tally.rng)
    return functools.partial(_jointly, tally, program)


def _jointly(tally: Tally, program: Program, states: Dense) -> np.ndarray:
    setting, copies, dtype = tally.experiment.setting, tally.experiment.copies, states.array.dtype
    size, ancillas = (
        1 << len(program.qubits) * states.sides,
        len(program.qubits) - copies * states.n,
    )
    require_memory(4 * dtype.itemsize * size, f"Measuring {copies} copies together")
    means = []
    for rows in chunks(len(states), size, budget=_CHUNK_ELEMENTS):
        joint = states[rows]
        if len(program.qubits) > states.n:
            joint, _ = joint.copies(copies, ancillas)
        if setting.circuit:
            probabilities = program.run(states=joint, dtype=dtype)
        else:
            subset = [program.qubits.index(qubit) for qubit in setting.measured]
            probabilities = marginal(joint.probabilities(), subset)
        means.append(tally.from_probabilities(probabilities))
    return np.concatenate(means)


def _separately(tally: Tally, programs: list[Program], states: Dense) -> np.ndarray:
    """No gate joins two copies, so their bits are independent."""
    qubits = [qubit for program in programs for qubit in program.qubits]
    columns = [qubits.index(qubit) for qubit in tally.experiment.setting.measured]
    finals = (program.run(states=states, dtype=states.array.dtype) for program in programs)
    means = []
    for copies in zip(*(states.like(final).probabilities() for final in finals), strict=True):
        bits = np.hstack([bits_of(_outcomes(tally, one), states.n) for one in copies])
        means.append(tally.from_bits(bits[:, columns]))
    return np.array(means)


def _outcomes(tally: Tally, probabilities: np.ndarray) -> np.ndarray:
    total = np.cumsum(np.maximum(probabilities, 0), dtype=float)
    return total.searchsorted(total[-1] * tally.rng.random(tally.repetitions), "right")


def _bell(tally: Tally, states: Dense) -> np.ndarray:
    """The copies read z and x with the amplitude sum_a (-1)^(z.a) psi_a psi_(a+x)."""
    assert tally.repetitions
    n = states.n
    if isinstance(states, Densities) or 1 << 2 * n <= 16 * tally.repetitions:
        parts = chunks(len(states), 1 << 2 * n, budget=_CHUNK_ELEMENTS)
        return np.concatenate([tally.from_probabilities(_bell_table(states[k])) for k in parts])
    means = []
    for state in states.array:
        weights = np.square(abs(state))
        flips = _outcomes(tally, weights) ^ _outcomes(tally, weights)
        phases = _bell_phases(state, flips, tally.rng.random((len(flips), n)))
        means.append(tally.from_bits(bits_of(phases << n | flips, 2 * n)))
    return np.array(means)


def _bell_table(states: Dense) -> np.ndarray:
    """The probability of every (z, x), up to a factor, in the memory of one density matrix."""
    array, index = states.array, np.arange(1 << states.n)
    partners, signs = index ^ index[:, None], scipy.linalg.hadamard(len(index), array.real.dtype)
    if isinstance(states, Vectors):
        table = np.square(abs(signs @ (array[:, :, None] * array[:, partners])))
    else:
        table = signs @ np.square(array[:, index, partners] @ signs).real @ signs
    return table.reshape(len(states), -1)


@jit(fastmath=True)
def _bell_phases(state: np.ndarray, flips: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Draws z for each x, bit by bit. Each bit halves the vector, so a shot takes O(2^n)."""
    phases, work = np.zeros(len(flips), np.int64), np.empty_like(state)
    for shot, flip in enumerate(flips):
        norm, half = 0.0, len(state)
        for a in range(half):
            work[a] = state[a] * state[a ^ flip]
            norm += work[a].real ** 2 + work[a].imag ** 2
        for draw in uniform[shot]:
            half, overlap = half // 2, 0.0
            for a in range(half):
                overlap += work[a].real * work[a + half].real + work[a].imag * work[a + half].imag
            is_one = 2 * norm * draw >= norm + 2 * overlap
            for a in range(half):
                work[a] += -work[a + half] if is_one else work[a + half]
            norm += -2 * overlap if is_one else 2 * overlap
            phases[shot] = 2 * phases[shot] + is_one
    return phases
