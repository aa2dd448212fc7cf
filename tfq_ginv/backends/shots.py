"""Estimates from shots on the engine, with the distribution that the experiments would have."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import cirq
import numpy as np
import scipy.sparse

from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.engine.methods.base import NOTHING_KEPT
from tfq_ginv.engine.noisy import EXACT_QUBITS
from tfq_ginv.measurement.blueprint import Blueprint, Evaluator
from tfq_ginv.measurement.draws import Tally, drawer
from tfq_ginv.measurement.experiments import Experiment, Experiments
from tfq_ginv.observables.base import Observable

_MOST_DRAWN_QUBITS = 24


class _Coin(NamedTuple):
    """An experiment with two possible scores. The exact output `column` fixes their odds."""

    columns: np.ndarray
    tails: np.ndarray
    rise: np.ndarray
    witness: int  # An index into `columns`, of an output that no other experiment adds to.


class _Draws(Observable):
    """Reads the final states as an observable does, but by drawing shots."""

    def __init__(self, tallies: list[Tally], n: int, width: int) -> None:
        self._drawers = [(tally.experiment.columns, drawer(tally, n)) for tally in tallies]
        self._width = width

    def outputs(self, n: int) -> int:
        return self._width

    def value(self, states: np.ndarray) -> np.ndarray:
        values = np.zeros((len(states), self._width))
        for columns, draw in self._drawers:
            values[:, columns] += draw(states)
        return values

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        raise TypeError("Shots have no gradient.")

    def measurement(self, n: int) -> list:
        raise TypeError("Shots are measured already.")


def shot_evaluator(
    blueprint: Blueprint,
    exact: Callable[[Blueprint], Evaluator],
    repetitions: int,
    rng: np.random.Generator,
) -> Evaluator:
    """Outputs estimated from `repetitions` shots of each experiment, and their exact gradient.

    Args:
        exact: Makes the exact evaluator of a blueprint.
    """
    limit = EXACT_QUBITS if holds_channels(blueprint.circuit) else _MOST_DRAWN_QUBITS
    only_sums = blueprint.readout and all(isinstance(s, cirq.PauliSum) for s in blueprint.readout)
    kind = _WordShots if only_sums and len(blueprint.qubits) > limit else _Shots
    return kind(blueprint, exact, repetitions, rng)


class _WordShots:
    """Gives each Pauli word shots of its own, so that the engine never needs the whole state."""

    def __init__(self, blueprint: Any, exact: Any, repetitions: int, rng: Any) -> None:
        words: dict[cirq.PauliString, int] = {}
        zero: cirq.PauliString = cirq.PauliString(coefficient=0)  # So that no column is empty.
        entries = [
            (words.setdefault(term.with_coefficient(1), len(words)), column, term.coefficient.real)
            for column, total in enumerate(blueprint.readout)
            for term in [*total, zero]
        ]
        rows, columns, weights = zip(*entries, strict=True)
        self._weights = scipy.sparse.csr_array((weights, (rows, columns)))
        self._exact = exact(
            dataclasses.replace(blueprint, readout=[*map(cirq.PauliSum.wrap, words)])
        )
        self.hazards, self._repetitions, self._rng = self._exact.hazards, repetitions, rng

    def forward(self, **operands: Any) -> tuple[np.ndarray, np.ndarray]:
        exact, kept = self._exact.forward(**operands)
        heads = self._rng.binomial(self._repetitions, (1 + exact.clip(-1, 1)) / 2)
        return (2 * heads / self._repetitions - 1) @ self._weights, kept

    def backward(self, upstream: np.ndarray, kept: np.ndarray, **operands: Any) -> Any:
        return self._exact.backward(upstream @ self._weights.T, kept, **operands)


class _Shots:
    """An experiment with two possible scores, such as a swap test, is one binomial draw. The others
    are drawn from one copy of the final state: see `draws`.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        exact: Callable[[Blueprint], Evaluator],
        repetitions: int,
        rng: np.random.Generator,
    ) -> None:
        experiments = Experiments(blueprint)
        self._offset, self._repetitions, self._rng = experiments.offset, repetitions, rng
        self._exact = exact(blueprint)
        self.hazards = self._exact.hazards
        self._coins, rest = _coins(experiments)
        self._drawn = None
        if rest:
            tallies = [Tally(experiment, repetitions, rng) for experiment in rest]
            draws = _Draws(tallies, len(blueprint.qubits), len(self._offset))
            self._drawn = exact(dataclasses.replace(blueprint, readout=[draws]))
        # An observable's exact value also checks that it applies to the states.
        has_observables = any(isinstance(item, Observable) for item in blueprint.readout or ())
        self._runs_exact = bool(self._coins) or has_observables or not rest

    def forward(self, **operands: Any) -> tuple[np.ndarray, np.ndarray]:
        values, kept = self._offset, NOTHING_KEPT
        if self._runs_exact:
            exact, kept = self._exact.forward(**operands)
            values = np.tile(values, (len(exact), 1))
        if self._drawn:
            values = values + self._drawn.forward(**operands)[0]
        for columns, tails, rise, witness in self._coins:
            column = columns[witness]
            odds = (exact[:, column] - self._offset[column] - tails[witness]) / rise[witness]
            heads = self._rng.binomial(self._repetitions, odds.clip(0, 1)) / self._repetitions
            values[:, columns] += tails + heads[:, None] * rise
        return values, kept

    def backward(self, upstream: np.ndarray, kept: np.ndarray, **operands: Any) -> Any:
        if not self._runs_exact:
            kept = self._exact.forward(**operands)[1]
        return self._exact.backward(upstream, kept, **operands)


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
