"""Shots drawn from states, without simulating all copies wherever that can be avoided."""

import functools
from collections.abc import Callable, Sequence

import cirq
import numba
import numpy as np
import scipy.linalg

from tfq_ginv.circuits.measurements import bell_basis
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.engine import Program
from tfq_ginv.engine.noisy import NoisyProgram
from tfq_ginv.limits import chunks, require_memory
from tfq_ginv.measurement.experiments import Experiment, bits_of
from tfq_ginv.observables.base import ANCILLA, register
from tfq_ginv.states import Vectors, arrays

_TABLE_ELEMENTS = 1 << 22
_SHOTS_AN_OUTCOME = 6  # Past this, a binomial draw for each outcome beats a draw for each shot.


class Tally:
    """An experiment's mean scores [batch, columns] over `repetitions` shots; None is exact."""

    def __init__(
        self, experiment: Experiment, repetitions: int | None, rng: np.random.Generator
    ) -> None:
        self.experiment, self.repetitions, self.rng = experiment, repetitions, rng
        self._width = len(experiment.setting.measured)
        self._rows = max(1, _TABLE_ELEMENTS // (len(experiment.columns) + self._width))

    def from_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        shares = np.maximum(probabilities, 0, dtype=float)
        shares /= shares.sum(axis=1, keepdims=True)
        if self.repetitions and self.repetitions <= _SHOTS_AN_OUTCOME * shares.shape[1]:
            gaps = self.rng.standard_exponential((len(shares), self.repetitions + 1))
            shares = _frequencies(np.ascontiguousarray(shares), gaps)
        elif self.repetitions:
            shares = self.rng.multinomial(self.repetitions, shares) / self.repetitions
        if shares.shape[1] <= self._rows:
            return shares @ self._table
        seen = np.flatnonzero(shares.any(axis=0))
        parts = np.array_split(seen, 1 + len(seen) // self._rows)
        scores = self.experiment.scores
        return np.sum([shares[:, k] @ scores(bits_of(k, self._width)) for k in parts], axis=0)

    def from_bits(self, bits: np.ndarray) -> np.ndarray:
        """For one sample's [shots, measured]."""
        parts = np.array_split(bits, 1 + len(bits) // self._rows)
        return np.sum([self.experiment.scores(part).sum(0) for part in parts], axis=0) / len(bits)

    @functools.cached_property
    def _table(self) -> np.ndarray:
        return self.experiment.scores(bits_of(np.arange(1 << self._width), self._width))


@numba.njit(cache=True, nogil=True)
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


def marginal(
    probabilities: np.ndarray, qubits: Sequence[cirq.Qid], measured: Sequence[cirq.Qid]
) -> np.ndarray:
    """From the distribution [batch, 2^qubits], that of `measured` in their order."""
    if list(measured) == list(qubits):
        return probabilities
    subset = [qubits.index(qubit) for qubit in measured]
    return Vectors(probabilities).split(subset).sum(axis=2, dtype=float)


def drawer(tally: Tally, n: int) -> Callable[[np.ndarray], np.ndarray]:
    """The cheapest function from one copy of a batch of states to the experiment's mean scores."""
    setting, copies = tally.experiment.setting, tally.experiment.copies
    measured, circuit = list(setting.measured), setting.circuit
    registers = [register(n, copy) for copy in range(copies)]
    if copies == 2 and measured == register(2 * n, 0) and circuit == bell_basis(*registers):
        return functools.partial(_bell, tally, n)
    ancillas = [ANCILLA] * (ANCILLA in circuit.all_qubits().union(measured))
    joint = ancillas + register(copies * n, 0)
    if holds_channels(circuit):
        noisy = NoisyProgram(circuit, qubits=joint, measured=measured, seed=tally.rng)
        return functools.partial(_jointly, tally, noisy)
    if copies > 1 and not ancillas and all(len(op.qubits) == 1 for op in circuit.all_operations()):
        programs = [Program(circuit[:, qubits], qubits=qubits) for qubits in registers]
        return functools.partial(_separately, tally, n, programs)
    return functools.partial(_jointly, tally, Program(circuit, qubits=joint))


def _probabilities(program: Program, states: np.ndarray, is_idle: bool = False) -> np.ndarray:
    final = states if is_idle else program.run(states=states, dtype=states.dtype)
    if final.ndim == 3:
        return final.diagonal(axis1=1, axis2=2).real
    return np.square(final.real) + np.square(final.imag)


def _jointly(tally: Tally, program: Program, states: np.ndarray) -> np.ndarray:
    setting, copies, sides = tally.experiment.setting, tally.experiment.copies, states.ndim - 1
    size = 1 << len(program.qubits)
    require_memory(4 * states.itemsize * size**sides, f"Measuring {copies} copies together")
    means = []
    for chunk in chunks(len(states), size**sides, budget=2**19):
        joint = states[chunk]
        if size > states.shape[1]:
            powers = functools.reduce(arrays.kron, [joint] * copies)
            joint = np.pad(powers, [(0, 0)] + [(0, size - powers.shape[1])] * sides)
        if isinstance(program, NoisyProgram):
            probabilities = program.run(states=joint, dtype=joint.dtype)
        else:
            everything = _probabilities(program, joint, not setting.circuit)
            probabilities = marginal(everything, program.qubits, setting.measured)
        means.append(tally.from_probabilities(probabilities))
    return np.concatenate(means)


def _separately(tally: Tally, n: int, programs: list[Program], states: np.ndarray) -> np.ndarray:
    """No gate joins two copies, so their bits are independent."""
    columns = [qubit.x for qubit in tally.experiment.setting.measured]  # type: ignore[attr-defined]
    means = []
    for copies in zip(*(_probabilities(program, states) for program in programs), strict=True):
        bits = np.hstack([bits_of(_outcomes(tally, one), n) for one in copies])
        means.append(tally.from_bits(bits[:, columns]))
    return np.array(means)


def _outcomes(tally: Tally, probabilities: np.ndarray) -> np.ndarray:
    total = np.cumsum(np.maximum(probabilities, 0), dtype=float)
    return total.searchsorted(total[-1] * tally.rng.random(tally.repetitions), "right")


def _bell(tally: Tally, n: int, states: np.ndarray) -> np.ndarray:
    """The copies read z and x with the amplitude sum_a (-1)^(z.a) psi_a psi_(a+x)."""
    assert tally.repetitions
    if states.ndim == 3 or 1 << 2 * n <= 16 * tally.repetitions:
        parts = chunks(len(states), 1 << 2 * n, budget=2**19)
        return np.concatenate([tally.from_probabilities(_bell_table(states[k])) for k in parts])
    means = []
    for state in states:
        weights = np.square(abs(state))
        flips = _outcomes(tally, weights) ^ _outcomes(tally, weights)
        phases = _bell_phases(state, flips, tally.rng.random((len(flips), n)))
        means.append(tally.from_bits(bits_of(phases << n | flips, 2 * n)))
    return np.array(means)


def _bell_table(states: np.ndarray) -> np.ndarray:
    """The probability of every (z, x), up to a factor, in the memory of one density matrix."""
    index = np.arange(states.shape[1])
    partners, signs = index ^ index[:, None], scipy.linalg.hadamard(len(index), states.real.dtype)
    if states.ndim == 2:
        table = np.square(abs(signs @ (states[:, :, None] * states[:, partners])))
    else:
        table = signs @ np.square(states[:, index, partners] @ signs).real @ signs
    return table.reshape(len(states), -1)


@numba.njit(cache=True, nogil=True, fastmath=True)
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
