"""Trotter products for backends without exact evolutions, with errors measured on the engine."""

import functools

import cirq
import numpy as np
import sympy

from tfq_ginv.compilation.rotations import Rotations, Words
from tfq_ginv.engine import Program
from tfq_ginv.gates import PauliEvolution

TROTTER_ERROR = 1e-3  # of the state, over a whole circuit

_ORDER, _MOST_STEPS, _ROWS_TRIED = 4, 1024, 16


def runnable(rotations: Rotations, values: np.ndarray) -> Rotations:
    """With each evolution that the target lacks as a product that is accurate at `values`."""
    if rotations.target.evolutions or not rotations.evolutions:
        return rotations
    angles, share = rotations.exponents(values) * np.pi / 2, 1 / len(rotations.evolutions)
    uses: dict[Words, list[np.ndarray]] = {}
    for evolution in rotations.evolutions:
        uses.setdefault(evolution.words, []).append(angles[:, evolution.columns])
    steps = tuple((k, _steps(k, np.vstack(v), share * TROTTER_ERROR)) for k, v in uses.items())
    return _trotterized(rotations, steps)


@functools.lru_cache(maxsize=32)
def _trotterized(rotations: Rotations, steps: tuple[tuple[Words, int], ...]) -> Rotations:
    products = {words: _evolution(words).trotterized(count, _ORDER) for words, count in steps}
    return rotations.rebuilt(products=products)


def _steps(words: Words, angles: np.ndarray, tolerance: float) -> int:
    """The least power of two that keeps the error within `tolerance`.

    The error is measured on a random state, for the largest rows of `angles` [rows, words]. Known
    bounds ask for many times more steps.
    """
    largest = angles[np.argsort(-abs(angles).sum(axis=1))[:_ROWS_TRIED]]
    exact = _program(words, 0)
    exact.run(features=largest[:1])  # This refuses a register that is too large.
    state = cirq.testing.random_superposition(2 ** len(words[0]), random_state=0)
    states = np.tile(state, (len(largest), 1))
    target, steps = exact.run(features=largest, states=states), 1
    while steps <= _MOST_STEPS:
        found = _program(words, steps).run(features=largest, states=states)
        if np.linalg.norm(found - target, axis=1).max() <= tolerance:
            return steps
        steps *= 2
    raise ValueError(
        f"An evolution under {len(words)} terms that do not commute needs over {_MOST_STEPS} "
        "Trotter steps on this backend. Use smaller angles, commuting terms or backend='native'."
    )


@functools.lru_cache(maxsize=256)
def _program(words: Words, steps: int) -> Program:
    exact = _evolution(words)
    gate = exact.trotterized(steps, _ORDER) if steps else exact
    circuit = cirq.Circuit(gate.on(*cirq.LineQubit.range(len(words[0]))))
    return Program(circuit, features=exact.coefficients)


def _evolution(words: Words) -> PauliEvolution:
    return PauliEvolution(words, [sympy.Symbol(str(k)) for k in range(len(words))])
