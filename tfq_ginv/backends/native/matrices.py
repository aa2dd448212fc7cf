"""A circuit's unitary: the engine runs on its rows' index, and leaves that of its columns idle."""

import dataclasses

import cirq
import numpy as np

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.native.circuit import Circuit
from tfq_ginv.backends.native.sources import Source
from tfq_ginv.backends.stages import (
    Jet,
    JetPullBack,
    Pipeline,
    PullBack,
    Signal,
    Stage,
    part_by_part,
)
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.states import States, Unitaries, Vectors, Zero


def matrix_stage(blueprint: Blueprint, context: Context) -> Stage:
    """U W for the unitaries W that come as data, or U if there are none."""
    if blueprint.kept or blueprint.has_channels:
        raise ValueError("A circuit given as dynamics must be unitary, and without ancillas.")
    n = len(blueprint.qubits)
    columns = cirq.NamedQubit.range(n, prefix="tfq_ginv column ")
    doubled = dataclasses.replace(blueprint, qubits=(*blueprint.qubits, *columns))
    return Pipeline(
        Source(blueprint, context, widens=False),
        _Identities(),
        _Reshaped(Vectors, (4**n,)),
        Circuit.of(doubled, context, None),
        _Reshaped(Unitaries, (2**n, 2**n)),
    )


class _Identities(Stage):
    """In the place of no data."""

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        (start,) = signal.states
        size = 3 * len(start) * start.array.itemsize << 2 * start.n
        require_memory(size, f"A batch of {len(start)} unitaries of {start.n} qubits")
        if not isinstance(start, Zero):
            return signal, lambda gradient: gradient
        matrices = np.zeros((len(start), 1 << start.n, 1 << start.n), start.array.dtype)
        np.einsum("bii->bi", matrices)[:] = 1
        return signal._replace(states=(Unitaries(matrices),)), lambda one: one._replace(states=())

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        first, pull_back = self.forward(jet[0])
        later = jet[1:]
        if isinstance(jet[0].states[0], Zero):
            fixed = Unitaries(np.zeros_like(first.states[0].array))
            later = [part._replace(states=(fixed,)) for part in later]
        return [first, *later], lambda gradients: [*map(pull_back, gradients)]


class _Reshaped(Stage):
    """The same numbers as another `kind`, in which a sample has this `shape`."""

    def __init__(self, kind: type[States], shape: tuple[int, ...]) -> None:
        self._kind, self._shape = kind, shape

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        (given,) = signal.states

        def pull_back(gradient: Signal) -> Signal:
            slopes = (given.like(one.array.reshape(given.array.shape)) for one in gradient.states)
            return gradient._replace(states=tuple(slopes))

        reshaped = self._kind(given.array.reshape(len(given), *self._shape))
        return signal._replace(states=(reshaped,)), pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        return part_by_part(self.forward, jet)
