"""The derivative of a state in every angle, at one pass each.

d/da exp(-i a P) = exp(-i (a + pi / 2) P), so a run whose rotation gets a *kick* of pi / 2 ends in
the derivative. That takes half the amplitudes of a tangent qubit, and no companions.
"""

import dataclasses
import math
from collections.abc import Collection

import numpy as np

from tfq_ginv.compilation.angles import Angles
from tfq_ginv.compilation.primitives import Primitive, Repeat, Rotation, rotations
from tfq_ginv.compilation.slots import Slots
from tfq_ginv.engine.methods import Candidates
from tfq_ginv.engine.methods.base import Problem
from tfq_ginv.states import States


class Kicks:
    """For the rotations that depend on the values `columns`. The global phase is left out.

    Attributes:
        count: How many there are, or None if other gates depend on those values too.
    """

    def __init__(self, problem: Problem, columns: Collection[int]) -> None:
        circuit = problem.circuit.only(problem.circuit.primitives)
        slots, own = circuit.slots, Slots()
        self._places: list[int] = []

        def depends(rotation: Rotation) -> bool:
            return any(column in columns for pair in slots.form(rotation.slot) for column in pair)

        def kicked(gate: Primitive) -> Primitive:
            if not isinstance(gate, Rotation) or not depends(gate):
                return gate
            form, kick = slots.form(gate.slot), (0, circuit.width + len(self._places))
            self._places.append(own.add(form))
            return gate._replace(slot=slots.add({**form, kick: math.pi / 2}))

        gates = [*map(kicked, circuit.gates)]
        others = (one for one in circuit.gates if not isinstance(one, Rotation))
        fits = not any(
            isinstance(one, Repeat) or any(map(depends, rotations(one))) for one in others
        )
        self.count = len(self._places) if fits else None
        self._angles, self._slots = Angles(own.arrays()), len(own)
        width = circuit.width + len(self._places)
        circuit = dataclasses.replace(circuit, primitives=gates, width=width)
        self._candidates = Candidates(dataclasses.replace(problem, circuit=circuit))

    def states(self, values: np.ndarray, start: States) -> np.ndarray:
        """Each sample's final state and then its derivatives, [batch, 1 + count, amplitudes]."""
        count = len(self._places)
        samples = np.repeat(np.arange(len(values)), 1 + count)
        kicks = np.tile(np.eye(1 + count, count, -1), (len(values), 1))
        method = self._candidates.cheapest(len(samples))
        assert method is not None
        final = method.forward(np.hstack([values[samples], kicks]), start[samples], False)[0]
        return final.reshape(len(values), 1 + count, final.shape[1])

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """Each angle's gradient for the values, which have a row for each sample and angle."""
        picked = np.eye(self._slots)[self._places]
        totals = np.zeros(values.shape)
        self._angles.pull_back(values, np.tile(picked, (len(values) // len(picked), 1)), totals)
        return totals
