"""Estimates from shots on the engine, with the distribution that the experiments would have."""

import dataclasses
from typing import NamedTuple

import cirq
import numpy as np
import scipy.sparse

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.native.circuit import Circuit
from tfq_ginv.backends.native.exact import Exact, up_to_circuit
from tfq_ginv.backends.native.readouts import readout_stage
from tfq_ginv.backends.stages import Jet, JetPullBack, Linear, Pipeline, PullBack, Signal, Stage
from tfq_ginv.engine.methods.noisy.density import EXACT_QUBITS
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.draws import Tally, drawer
from tfq_ginv.measurement.experiments import Experiment, Experiments
from tfq_ginv.spin.dicke import Kind, word_count
from tfq_ginv.states import Dense, Densities, Zero

_MOST_DRAWN_QUBITS = 24


class _Coin(NamedTuple):
    """An experiment with two possible scores. The exact output `column` fixes their odds."""

    columns: np.ndarray
    tails: np.ndarray
    rise: np.ndarray
    witness: int  # An index into `columns`, of an output that no other experiment adds to.


def with_shots(blueprint: Blueprint, context: Context) -> Stage:
    """Outputs estimated from `repetitions` shots of each experiment, and their exact gradient."""
    limit = EXACT_QUBITS if blueprint.has_channels else _MOST_DRAWN_QUBITS
    if blueprint.pauli_sums is not None and len(blueprint.qubits) > limit:
        return _word_by_word(blueprint, context)
    experiments = Experiments(blueprint)
    coins, others = _coins(experiments)
    if not others:
        return _Shots(Exact(blueprint, context), experiments, coins, others, context)
    states = up_to_circuit(blueprint, context, Circuit.of(blueprint, context, None), widens=True)
    return Pipeline(states, _Shots(readout_stage(blueprint), experiments, coins, others, context))


def _word_by_word(blueprint: Blueprint, context: Context) -> Stage:
    """Gives each Pauli word shots of its own, so that the engine never needs the whole state."""
    words: dict[cirq.PauliString, int] = {}
    zero: cirq.PauliString = cirq.PauliString(coefficient=0)  # So that no column is empty.
    entries = [
        (words.setdefault(term.with_coefficient(1), len(words)), column, term.coefficient.real)
        for column, total in enumerate(blueprint.pauli_sums or ())
        for term in [*total, zero]
    ]
    rows, columns, weights = zip(*entries, strict=True)
    by_word = dataclasses.replace(blueprint, readout=[*map(cirq.PauliSum.wrap, words)])
    to_sums = Linear(scipy.sparse.csr_array((weights, (rows, columns))))
    exact = _by_kind(blueprint, context, [*words]) or Exact(by_word, context)
    return Pipeline(exact, _Signs(context), to_sums)


def _by_kind(blueprint: Blueprint, context: Context, words: list[cirq.PauliString]) -> Stage | None:
    """Spin blocks give only each word's mean over all orders of the qubits.

    That is its value if every shot has the qubits in a random order, which changes no readout.
    """
    kinds: dict[Kind, list[int]] = {}
    for place, word in enumerate(words):
        letters = [*word.values()]
        kind = letters.count(cirq.X), letters.count(cirq.Y), letters.count(cirq.Z)
        kinds.setdefault(kind, []).append(place)
    if any(len(places) != word_count(len(blueprint.qubits), k) for k, places in kinds.items()):
        return None
    program = Circuit.of(blueprint, context, blueprint.pauli_sums).program
    if not (program.sees_only_average(Zero) or program.sees_only_average(Densities)):
        return None
    means, to_words = [], np.zeros((len(kinds), len(words)))
    for row, places in zip(to_words, kinds.values(), strict=True):
        means.append(cirq.PauliSum.from_pauli_strings([words[k] for k in places]) / len(places))
        row[places] = 1
    return Pipeline(Exact(dataclasses.replace(blueprint, readout=means), context), Linear(to_words))


class _Signs(Stage):
    """The mean of shots that are 1 or -1, from its exact value."""

    def __init__(self, context: Context) -> None:
        self._repetitions, self._rng = context.repetitions or 0, context.rng

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        heads = self._rng.binomial(self._repetitions, (1 + signal.values.clip(-1, 1)) / 2)
        return Signal(values=2 * heads / self._repetitions - 1), lambda gradient: gradient

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        return jet, lambda gradients: gradients


class _Shots(Stage):
    """Takes the place of the stage `exact`, and keeps its gradient.

    An experiment with two possible scores, such as a swap test, is one binomial draw. The `others`
    are drawn from one copy of the final states, which must then be the input: see `draws`.
    """

    def __init__(
        self,
        exact: Stage,
        experiments: Experiments,
        coins: list[_Coin],
        others: list[Experiment],
        context: Context,
    ) -> None:
        self._exact, self._offset, self._coins = exact, experiments.offset, coins
        self.hazards = exact.hazards
        self._repetitions, self._rng = context.repetitions or 0, context.rng
        n, self._drawers = len(experiments.blueprint.qubits), []
        for experiment in others:
            tally = Tally(experiment, self._repetitions, self._rng)
            self._drawers.append((experiment.columns, drawer(tally, n)))
        # An observable's exact value also checks that it applies to the states.
        self._needs_exact = bool(coins) or not others or experiments.blueprint.pauli_sums is None

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        states = signal.states[0]
        if self._needs_exact:
            exact, pull_back = self._exact.forward(signal)
        else:

            def pull_back(gradient: Signal) -> Signal:
                return self._exact.forward(signal)[1](gradient)

        values = np.tile(self._offset, (len(states), 1))
        for columns, draw in self._drawers if len(states) else ():
            values[:, columns] += draw(states.to(Dense)[0])
        for columns, tails, rise, witness in self._coins:
            column = columns[witness]
            above_tails = exact.values[:, column] - self._offset[column] - tails[witness]
            odds = (above_tails / rise[witness]).clip(0, 1)
            heads = self._rng.binomial(self._repetitions, odds) / self._repetitions
            values[:, columns] += tails + heads[:, None] * rise
        return Signal(values=values), pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        return self._exact.jets(jet)


def _coins(experiments: Experiments) -> tuple[list[_Coin], list[Experiment]]:
    """The experiments that can be tossed as coins, and the rest."""
    sides = [_sides(experiment) for experiment in experiments]
    contributors = np.zeros(len(experiments.offset), int)
    for experiment, scores in zip(experiments, sides, strict=True):
        contributors[experiment.columns] += 1 if scores is None else scores.any(axis=0)
    coins, rest = [], []
    for experiment, scores in zip(experiments, sides, strict=True):
        if scores is not None:
            rise = scores[1] - scores[0]
            witnesses = np.flatnonzero((rise != 0) & (contributors[experiment.columns] == 1))
            if len(witnesses):
                coins.append(_Coin(experiment.columns, scores[0], rise, witnesses[0]))
                continue
        rest.append(experiment)
    return coins, rest


def _sides(experiment: Experiment) -> np.ndarray | None:
    """The only two scores [2, columns] that a shot can have, if there are only two."""
    bits = np.zeros((2, len(experiment.setting.measured)), int)
    heads = [0] if bits.shape[1] == 1 else experiment.setting.heads
    if heads is None or (len(experiment.scorers) > 1 and bits.shape[1] > 1):
        return None
    bits[1, list(heads)] = 1
    return experiment.scores(bits)
