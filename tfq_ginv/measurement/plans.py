"""The sweeps that some batches need on a processor or a sampler, with or without mitigation."""

import abc
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import cirq
import numpy as np

from tfq_ginv.devices import Limits, Processor, Sweep
from tfq_ginv.devices.compilation import readout_sweeps, schedules
from tfq_ginv.devices.schedules import Schedule
from tfq_ginv.devices.shapes import Circuits, shapes
from tfq_ginv.measurement.experiments import KEY
from tfq_ginv.measurement.mitigation import Mitigation
from tfq_ginv.measurement.trials import Batch, Point, Slot, Trial

CALIBRATION = -1

Folded = Callable[[int, int], list[Sweep]]
"""Compiled circuits, as sweeps with some of their layers folded, and some flipped."""

Compiled = dict[tuple[bool, int, int], list[Sweep]]
"""The sweeps by whether they use the symmetry, and by their folds and flips."""


class Compiler(abc.ABC):
    """Writes trials as sweeps that some sampler takes. Their labels are those of the trials.

    Attributes:
        flips: The variants among which an extrapolation shares each circuit's shots.
    """

    limits: Limits | None = None
    flips: tuple[int, ...] = (0,)

    @abc.abstractmethod
    def compile(self, trials: list[Trial]) -> Folded: ...

    @abc.abstractmethod
    def calibration(self, qubits: tuple[cirq.Qid, ...], labels: tuple[Point, Point]) -> list[Sweep]:
        """Circuits that prepare all 0s and all 1s, and measure them. None if it lacks a qubit."""


class ForProcessor(Compiler):
    """Places and routes each shape of circuit once."""

    def __init__(self, processor: Processor, tolerance: float) -> None:
        self.processor, self.limits, self._tolerance = processor, processor.limits, tolerance
        # Folding alone adds up coherent errors, past what a parabola can follow.
        self.flips = (0b01, 0b10) if processor.gateset is None else (0,)

    def compile(self, trials: list[Trial]) -> Folded:
        found = shapes(map(_circuits, trials), self.processor, self._tolerance)
        placed = [one for shape in found for one in schedules(shape, self.processor)]
        return functools.partial(_folded, placed)

    def calibration(self, qubits: tuple[cirq.Qid, ...], labels: tuple[Point, Point]) -> list[Sweep]:
        has_them = self.processor.has(qubits)
        return readout_sweeps(qubits, labels, self.processor, KEY) if has_them else []


def _folded(placed: Iterable[Schedule], folds: int, flips: int) -> list[Sweep]:
    return [sweep for schedule in placed for sweep in schedule.sweeps(folds, flips)]


def _circuits(trial: Trial) -> Circuits:
    batch = trial.batch
    whole = {id(one): one for one in trial.preparations}
    whole = {key: trial.start + one for key, one in whole.items()}
    return Circuits(
        preparations=[whole[id(one)] for one in trial.preparations],
        circuit=batch.experiments.on_copies(trial.body, trial.experiment) + trial.finish,
        measurements=[cirq.measure(*trial.measured, key=KEY)],
        names=batch.names,
        values=batch.values[trial.rows],
        labels=trial.labels,
        kin=[batch.kin and batch.kin[row] for row in trial.rows],
    )


class Request(NamedTuple):
    """Some points of a sweep, each with the same number of shots: one job in a queue."""

    sweep: Sweep
    points: list[int]
    repetitions: int


class Record(NamedTuple):
    """Shots [shots, columns] of one slot, and the qubit that each column was read from."""

    slot: Slot
    qubits: tuple[cirq.Qid, ...]
    bits: np.ndarray


def records(sweep: Sweep, bits: Iterable[np.ndarray]) -> list[Record]:
    """What each point of a sweep gave, with the columns in the order of its slot."""
    measured = sweep.measured
    return [
        Record(slot, tuple(measured[column] for column in columns), own[:, columns])
        for (slot, columns), own in zip(sweep.labels, bits, strict=True)
    ]


def read_bits(results: Sequence[cirq.Result], expected: tuple[int, int, int]) -> np.ndarray:
    """A sampler's answer as [points, shots, measured], if that is the shape that was asked for."""
    bits = [np.asarray(result.measurements[KEY], np.uint8) for result in results]
    if len(bits) != expected[0] or any(one.shape != expected[1:] for one in bits):
        found = [len(bits), *(bits[0].shape if bits else ())]
        raise ValueError(
            f"The sampler gave bits of the shape {found} for a sweep's [points, shots, qubits], "
            f"not {list(expected)}."
        )
    return np.array(bits)


class Plan:
    """Batches, compiled as late as possible and only once."""

    def __init__(self, batches: Sequence[Batch], compiler: Compiler) -> None:
        self.batches, self.compiler = batches, compiler
        *self._firsts, self.size = itertools.accumulate((one.size for one in batches), initial=0)
        self.compiled: Compiled = {}
        self._makers: dict[bool, Folded] = {}
        self._calibrations: dict[tuple[cirq.Qid, ...], list[Sweep]] = {}

    def sweeps(self, *, symmetric: bool = False, folds: int = 0, flips: int = 0) -> list[Sweep]:
        if (key := (symmetric, folds, flips)) not in self.compiled:
            if symmetric not in self._makers:
                ways = (batch.symmetric if symmetric else batch.plain for batch in self.batches)
                trials = [one for way, k in zip(ways, self._firsts, strict=True) for one in way(k)]
                self._makers[symmetric] = self.compiler.compile(trials)
            self.compiled[key] = [
                dataclasses.replace(sweep, labels=tuple(_varied(sweep.labels, folds, flips)))
                for sweep in self._makers[symmetric](folds, flips)
            ]
        return self.compiled[key]

    def requests(
        self, repetitions: int, mitigation: Mitigation, have: Iterable[tuple[Slot, tuple, int]] = ()
    ) -> list[Request]:
        """What is still to be sent, calibrations first.

        Args:
            have: The slot, qubits and number of any shots that are taken or on their way.
        """
        variants = self.compiler.flips if mitigation.extrapolation else (0,)
        sweeps = [
            sweep
            for folds, flips in itertools.product(mitigation.folds, variants)
            for sweep in self.sweeps(symmetric=mitigation.symmetry, folds=folds, flips=flips)
        ]
        shares = {slot: len(variants) for sweep in sweeps for slot, _ in sweep.labels}
        if mitigation.symmetry:
            counts = [len(one.placements) for batch in self.batches for one in batch.symmetries]
            shares = {slot: share * counts[slot.circuit] for slot, share in shares.items()}
        taken, registers = dict.fromkeys(shares, 0), [sweep.measured for sweep in sweeps]
        for slot, qubits, count in have:
            taken[slot] = taken.get(slot, 0) + count
            registers += [qubits] * (slot in shares)
        if mitigation.readout:
            distinct = dict.fromkeys(tuple(sorted(one)) for one in registers)
            sweeps = [sweep for one in distinct for sweep in self.calibration(one)] + sweeps

        def missing(slot: Slot) -> int:
            # One shot of a placement would show no spread.
            count = shares.get(slot, 1)
            weight = 1 if slot.circuit == CALIBRATION else abs(mitigation.folds[slot.folds])
            wanted = max(math.ceil(weight * repetitions / count), min(count, 2))
            return max(wanted - taken.get(slot, 0), 0)

        return [
            Request(sweep, *part)
            for sweep in sweeps
            for part in self._split(sweep, [missing(slot) for slot, _ in sweep.labels])
        ]

    def calibration(self, register: tuple[cirq.Qid, ...]) -> list[Sweep]:
        if register not in self._calibrations:
            columns = tuple(range(len(register)))
            zeros, ones = (Point(Slot(CALIBRATION, bit, 0, register), columns) for bit in (0, 1))
            self._calibrations[register] = self.compiler.calibration(register, (zeros, ones))
        return self._calibrations[register]

    def _split(self, sweep: Sweep, shots: list[int]) -> Iterator[tuple[list[int], int]]:
        if (limits := self.compiler.limits) is None:
            return sweep.requests(shots, np.iinfo(int).max, np.iinfo(int).max)
        return sweep.requests(shots, limits.repetitions, limits.program_bytes)


def _varied(labels: Iterable[Point], folds: int, flips: int) -> Iterator[Point]:
    return (Point(slot._replace(folds=folds, flips=flips), columns) for slot, columns in labels)
