"""Bit strings from the engine: their frequencies, or each shot's."""

import dataclasses
from typing import NoReturn

import numpy as np

from tfq_ginv import limits
from tfq_ginv.backends.base import Context
from tfq_ginv.backends.native.circuit import Circuit
from tfq_ginv.backends.native.exact import Exact, up_to_circuit
from tfq_ginv.backends.stages import Jet, JetPullBack, Pipeline, PullBack, Signal, Stage
from tfq_ginv.engine import Program
from tfq_ginv.engine.methods.noisy.density import EXACT_QUBITS
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.draws import drawn_bits, frequencies
from tfq_ginv.states import Dense, Densities, Shadows, States, Vectors, Zero
from tfq_ginv.states.dense import marginal

_CHUNK_AMPLITUDES = 1 << 20


def bits_stage(blueprint: Blueprint, context: Context) -> Stage:
    """For a blueprint that reads only the bits of its `measured` qubits, with shots."""
    if blueprint.draws is None:
        return Pipeline(Exact(blueprint, context), _Frequencies(context))
    count, advice = len(blueprint.measured), "A `Pool` before it in a Chain chooses fewer."
    limits.require_at_most(count, limits.PROBABILITY_QUBITS, "qubits that Sample reads", advice)
    if not blueprint.has_channels:
        return _Draws(blueprint, context)
    program = Circuit.of(blueprint, context, None).program
    return up_to_circuit(blueprint, context, _NoisyDraws(program, blueprint, context), widens=True)


class _Frequencies(Stage):
    """Takes the place of probabilities, and keeps their derivatives."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        shares = frequencies(signal.values, self._context.repetitions, self._context.rng)
        return Signal(values=shares), lambda gradient: gradient

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        return jet, lambda gradients: gradients


class _Draws(Stage):
    """Each shot's bits, from exact probabilities. A few samples' are held at a time."""

    def __init__(self, blueprint: Blueprint, context: Context) -> None:
        self._count, self._rng = blueprint.draws or 0, context.rng
        self._size, self._width = 1 << len(blueprint.measured), sum(blueprint.widths)
        self._exact = Exact(dataclasses.replace(blueprint, draws=None), context)

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        if isinstance(signal.states[0], Shadows):
            raise ValueError(Shadows.REFUSAL)
        bits = _room(len(signal.features), self._width)
        for rows in limits.chunks(len(bits), self._size, budget=_CHUNK_AMPLITUDES):
            probabilities = self._exact.forward(signal.rows(rows))[0].values
            bits[rows] = drawn_bits(probabilities, self._count, self._rng)
        return Signal(values=bits), _no_gradient


class _NoisyDraws(Circuit):
    """From density matrices where that is cheaper, or else from a trajectory for each shot."""

    def __init__(self, program: Program, blueprint: Blueprint, context: Context) -> None:
        super().__init__(program, gives_states=True)
        self._count, self._rng = blueprint.draws or 0, context.rng
        self._subset = [*map(blueprint.qubits.index, blueprint.measured)]
        self._n = n = len(blueprint.qubits)
        self._prefers_matrices = n <= EXACT_QUBITS and 1 << n <= self._count

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        start, width = signal.states[0], len(self._subset)
        bits, dtype = _room(len(start), self._count * width), start.array.dtype
        if self._prefers_matrices or isinstance(start, Densities):
            for rows in limits.chunks(len(bits), 4**self._n, budget=_CHUNK_AMPLITUDES):
                final = self.program.run(*self._inputs(signal.rows(rows)), dtype)
                bits[rows] = self._bits(Densities(final), self._count)
        else:
            shots = bits.reshape(-1, width)
            for rows in limits.chunks(len(shots), 2**self._n, budget=_CHUNK_AMPLITUDES):
                samples = signal.rows(np.arange(rows.start, rows.stop) // self._count)
                final = self.program.sample(*self._inputs(samples), dtype)
                shots[rows] = self._bits(Vectors(final), 1)
        return Signal(values=bits), _no_gradient

    @staticmethod
    def _inputs(signal: Signal) -> tuple[np.ndarray, np.ndarray, States | None]:
        start = signal.states[0]
        return signal.weights, signal.features, None if isinstance(start, Zero) else start

    def _bits(self, states: Dense, count: int) -> np.ndarray:
        return drawn_bits(marginal(states.probabilities(), self._subset), count, self._rng)


def _room(batch: int, width: int) -> np.ndarray:
    limits.require_memory(10 * batch * width, f"A batch of {batch} times {width:,} bits")
    return np.empty((batch, width), np.uint8)


def _no_gradient(gradient: Signal) -> NoReturn:
    raise ValueError("Bits have no gradient. Read tg.observables.Probabilities instead.")
