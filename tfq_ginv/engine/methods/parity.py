"""The method for circuits that conserve the parity of the number of ones: one qubit fewer.

The left-out qubit is the parity of the others, plus that of the state. So its Z is a string of
theirs, and its X is nothing. A constant matrix cannot be written that way, so before one acts on
that qubit, another takes its turn at being left out.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tfq_ginv.compilation.conservation import Loop, Step
from tfq_ginv.compilation.expressions import ONE, Form, combine
from tfq_ginv.compilation.lowered import Lowered
from tfq_ginv.compilation.patches import Patch
from tfq_ginv.compilation.primitives import Primitive, Rotation, mapped
from tfq_ginv.engine.methods.base import CALL_OVERHEAD, Cost
from tfq_ginv.engine.methods.conserving import Conservative
from tfq_ginv.engine.methods.state_vector import StateVector
from tfq_ginv.engine.readouts import Readouts
from tfq_ginv.paulis import Word, bits
from tfq_ginv.states import States, Zero

_CALL_OVERHEAD = 8 * CALL_OVERHEAD  # A smaller run would not repay a second plan.


class Parity(Conservative):
    """Gives expectations from |0...0> with half a state vector. See `Method`."""

    name, takes, is_parity = "parity", (Zero,), True

    def applies(self) -> bool:
        readouts = self.problem.readouts
        if not isinstance(readouts, Readouts) or not readouts.count or not super().applies():
            return False
        return all(_held(step) != (1 << self._n) - 1 for step in self._steps.steps)

    def least_operations(self, batch: int) -> float:
        return _CALL_OVERHEAD + (batch << self._n + 1)

    def cost(self, batch: int) -> Cost:
        _, amplitudes, operations = self._half.cost(batch)
        return Cost(self.name, amplitudes, _CALL_OVERHEAD + operations)

    def forward(
        self, values: np.ndarray, states: States, keep: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return self._half.forward(values, self._start(states), keep)

    def backward(
        self,
        values: np.ndarray,
        states: States,
        kept: np.ndarray | None,
        upstream: np.ndarray,
        for_states: bool,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return self._half.backward(values, self._start(states), kept, upstream, for_states)

    def both_ways(
        self, values: np.ndarray, states: States, upstream: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._half.both_ways(values, self._start(states), upstream)

    def _start(self, states: States) -> Zero:
        return Zero(len(states), self._n - 1, states.array.dtype)

    @property
    def _n(self) -> int:
        return self.problem.circuit.n

    @functools.cached_property
    def _half(self) -> StateVector:
        circuit, readouts = self.problem.circuit, self.problem.readouts
        assert isinstance(readouts, Readouts)
        slots = circuit.slots.copied()
        register = _Register(self._n, eighth_turn=slots.add(combine((math.pi / 4, ONE))))
        primitives = [*register.rewritten(self._steps.steps)]
        columns: dict[Word, Form] = {(0, 0): {}}
        for word, form in readouts.columns.items():
            if word[0].bit_count() % 2 == 0:
                own, negate = register.word(word)
                columns[own] = combine((1.0, columns.get(own, {})), (1.0 - 2 * negate, form))
        half = dataclasses.replace(
            self.problem,
            circuit=Lowered(self._n - 1, primitives, circuit.phase, slots, circuit.width),
            readouts=Readouts(columns, readouts.count, self._n - 1),
        )
        return StateVector(half)


class _Register:
    """Which bit of n - 1 holds each qubit, as the circuit goes on."""

    def __init__(self, n: int, eighth_turn: int) -> None:
        self._all, self._eighth_turn, self._parity = (1 << n - 1) - 1, eighth_turn, 0
        self._left_out = 1 << n - 1
        self._bits = {qubit: qubit for qubit in bits(self._all)}

    def rewritten(self, steps: Sequence[Step]) -> Iterator[Primitive]:
        held = [*map(_held, steps)]
        for place, (piece, gain, _) in enumerate(steps):
            if isinstance(piece, Patch):
                if piece.qubits & self._left_out:
                    yield from self._leave_out(_needed_last(sum(self._bits), held, place))
                yield from (mapped(factor, self._moved) for factor in piece.factors)
                self._parity ^= gain
            else:
                whole = piece.repeat if isinstance(piece, Loop) else piece
                yield mapped(whole, lambda mask: mask, self._rotation)

    def word(self, word: Word) -> tuple[Word, bool]:
        """What a word with an even number of X and Y is here, and whether it is negated."""
        x, z = map(self._moved, word)
        is_string = bool(word[1] & self._left_out)
        z ^= self._all * is_string
        # A word is i^(its number of Y) times its X times its Z.
        turns = ((word[0] & word[1]).bit_count() - (x & z).bit_count()) // 2
        return (x, z), (turns + is_string * self._parity) % 2 == 1

    def _rotation(self, rotation: Rotation) -> Rotation:
        word, negate = self.word(rotation[:2])
        return Rotation(*word, rotation.slot, rotation.negate ^ negate)

    def _moved(self, mask: int) -> int:
        return sum(self._bits[qubit] for qubit in bits(mask & ~self._left_out))

    def _leave_out(self, qubit: int) -> list[Rotation]:
        """Flips the qubit's bit where the other bits and the state have an odd parity together."""
        bit = self._bits[self._left_out] = self._bits.pop(qubit)
        self._left_out, others, is_odd = qubit, self._all ^ bit, bool(self._parity)
        return [
            Rotation(0, others, self._eighth_turn, is_odd),
            Rotation(bit, 0, self._eighth_turn),
            Rotation(bit, others, self._eighth_turn, not is_odd),
        ]


def _held(step: Step) -> int:
    """The qubits that the step needs a bit for."""
    return step.piece.qubits if isinstance(step.piece, Patch) else 0


def _needed_last(qubits: int, held: Sequence[int], place: int) -> int:
    for later in range(place, len(held)):
        if not qubits & ~held[later]:
            break
        qubits &= ~held[later]
    return 1 << qubits.bit_length() - 1
