"""The stages that read observables from final states."""

from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np

from tfq_ginv.backends.polynomials import Polynomial
from tfq_ginv.backends.stages import PullBack, Signal, Stage
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.observables import SwapTest
from tfq_ginv.observables.base import Observable
from tfq_ginv.observables.pauli_products import PauliSums
from tfq_ginv.states import Dense, Densities
from tfq_ginv.states.arrays import dagger


class Reader(Protocol):
    """An `Observable`, or Pauli sums that are read as one is."""

    def value(self, states: np.ndarray) -> np.ndarray: ...

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray: ...


class Readout(Polynomial):
    """Each reader's values, in the columns that are listed with it."""

    def __init__(self, readers: Sequence[tuple[Reader, np.ndarray]]) -> None:
        self._readers, self._width = readers, sum(len(columns) for _, columns in readers)

    def degree(self, signal: Signal) -> int:
        copies = max(getattr(reader, "copies", 1) for reader, _ in self._readers)
        return copies if isinstance(signal.states[0], Densities) else 2 * copies

    def __str__(self) -> str:
        return "The readout " + " or ".join({type(one).__name__: 0 for one, _ in self._readers})

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        (states,) = signal.states
        readers = self._readers if len(states) else ()
        values = np.empty((len(states), self._width), states.array.real.dtype)
        for reader, columns in readers:
            values[:, columns] = reader.value(states.array)

        def pull_back(gradient: Signal) -> Signal:
            slopes = [
                reader.gradient(states.array, gradient.values[:, columns])
                for reader, columns in readers
            ]
            total = sum(slopes[1:], slopes[0]) if slopes else np.zeros_like(states.array)
            return Signal(states=(states.like(total),))

        return Signal(values=values), pull_back


class Overlaps(Polynomial):
    """A swap test, or its noisy mean, between two different states."""

    def __init__(self, test: SwapTest) -> None:
        self._test = test

    def degree(self, signal: Signal) -> int:
        return 4

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        first, second = signal.states

        def pull_back(gradient: Signal) -> Signal:
            slopes = self._test.overlap_gradients(first.array, second.array, gradient.values)
            return Signal(states=(first.like(slopes[0]), second.like(slopes[1])))

        return Signal(values=self._test.overlap(first.array, second.array)), pull_back


class Reduction(Polynomial):
    """The density matrices of the qubits `subset`."""

    def __init__(self, subset: Sequence[int]) -> None:
        self._subset = subset

    def degree(self, signal: Signal) -> int:
        return 1 if isinstance(signal.states[0], Densities) else 2

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        states, k = cast(Dense, signal.states[0]), len(self._subset)
        size = 2 * len(states) * states.array.itemsize << 2 * k
        require_memory(size, f"A batch of {len(states)} density matrices of {k} qubits")
        reduced, way_back = states.reduced(self._subset)

        def pull_back(gradient: Signal) -> Signal:
            slope = gradient.states[0].array
            return Signal(states=(states.like(way_back((slope + dagger(slope)) / 2)),))

        return signal._replace(states=(reduced,)), pull_back


def readout_stage(blueprint: Blueprint) -> Stage:
    """What gives the blueprint's outputs from its final states."""
    if blueprint.kept:
        return Reduction([blueprint.qubits.index(qubit) for qubit in blueprint.kept])
    items = [*zip(blueprint.readout or (), blueprint.columns, strict=True)]
    if blueprint.inputs > 1:
        return Overlaps(cast(SwapTest, items[0][0]))
    readers: list[tuple[Reader, np.ndarray]] = [
        (item, columns) for item, columns in items if isinstance(item, Observable)
    ]
    if sums := [(item, columns) for item, columns in items if not isinstance(item, Observable)]:
        totals, places = zip(*sums, strict=True)
        readers.append((PauliSums(totals, blueprint.qubits), np.concatenate(places)))
    return Readout(readers)
