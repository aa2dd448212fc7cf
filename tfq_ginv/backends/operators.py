"""Readouts that come with each sample, on any backend."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import cirq
import numpy as np

from tfq_ginv.backends.stages import Jet, JetPullBack, PullBack, Signal, Stage, Wanted
from tfq_ginv.engine import Cost
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.paulis import bits
from tfq_ginv.serialization.operators import OperatorReader, Term

NO_OPERATORS = (
    "The last input must be each sample's operators, as strings [batch, readouts]. Make them with "
    "tfq_ginv.datasets.to_tensor, from a list of Pauli sums for each sample."
)

_KEPT_STAGES = 256
_KEPT_OPERATORS = 1 << 16
_GATES = {(True, False): cirq.X, (True, True): cirq.Y, (False, True): cirq.Z}


def reader_for(blueprint: Blueprint) -> Callable[[bytes], list[Term]]:
    """Reads the elements of the operators' tensor onto the blueprint's register."""
    masks = {qubit: 1 << bit for bit, qubit in enumerate(reversed(blueprint.qubits))}
    names = blueprint.operator_qubits or {}
    reader = OperatorReader({name: masks[qubit] for name, qubit in names.items()})

    @functools.lru_cache(_KEPT_OPERATORS)
    def read(element: bytes) -> list[Term]:
        if not isinstance(element, bytes):
            raise TypeError(NO_OPERATORS)
        return reader.terms(element)

    return read


class ByOperators(Stage):
    """Samples with equal operators run together, as a blueprint that has those for its readouts.

    Args:
        stage_for: Makes the stage of such a blueprint.
    """

    def __init__(self, blueprint: Blueprint, stage_for: Callable[[Blueprint], Stage]) -> None:
        read = reader_for(blueprint)

        def stage(elements: tuple[bytes, ...]) -> Stage:
            return reading([_pauli_sum(read(element), blueprint.qubits) for element in elements])

        def reading(sums: list[cirq.PauliSum]) -> Stage:
            return stage_for(dataclasses.replace(blueprint, readout=sums, operator_qubits=None))

        self._stage = functools.lru_cache(_KEPT_STAGES)(stage)
        # What the backend refuses, it refuses now.
        self.hazards = reading([cirq.PauliSum.wrap(cirq.Z(blueprint.qubits[0]))]).hazards

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        groups = self._groups(signal)
        if len(groups) == 1:
            return groups[0][1].forward(signal)
        values, pull_backs = np.empty(signal.operators.shape), []
        for rows, stage in groups:
            output, pull_back = stage.forward(signal.rows(rows))
            values[rows] = output.values
            pull_backs.append((rows, pull_back))

        def pull_back_all(gradient: Signal) -> Signal:
            parts = [(rows, one(Signal(values=gradient.values[rows]))) for rows, one in pull_backs]
            return _gathered(signal, parts)

        return Signal(values=values), pull_back_all

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        values, pull_backs = np.empty((len(jet), *jet[0].operators.shape)), []
        for rows, stage in self._groups(jet[0]):
            outputs, pull_back = stage.jets([part.rows(rows) for part in jet])
            values[:, rows] = [part.values for part in outputs]
            pull_backs.append((rows, pull_back))

        def pull_back_all(gradients: Jet) -> Jet:
            found = [
                (rows, one([Signal(values=part.values[rows]) for part in gradients]))
                for rows, one in pull_backs
            ]
            parts = ([(rows, own[k]) for rows, own in found] for k in range(len(jet)))
            return [_gathered(jet[0], part) for part in parts]

        return [Signal(values=part) for part in values], pull_back_all

    def cost(self, signal: Signal) -> Cost | None:
        groups = self._groups(signal)
        costs = [cost for rows, stage in groups if (cost := stage.cost(signal.rows(rows)))]
        widest = max(costs, key=lambda cost: cost.amplitudes, default=None)
        return widest and widest._replace(operations=sum(cost.operations for cost in costs))

    def _groups(self, signal: Signal) -> list[tuple[np.ndarray, Stage]]:
        samples: dict[tuple[bytes, ...], list[int]] = {}
        for row, elements in enumerate(signal.operators.tolist()):
            samples.setdefault(tuple(elements), []).append(row)
        return [(np.array(rows), self._stage(key)) for key, rows in samples.items() if key]


def _pauli_sum(terms: Sequence[Term], qubits: Sequence[cirq.Qid]) -> cirq.PauliSum:
    def word(x: int, z: int) -> dict[cirq.Qid, cirq.Pauli]:
        return {qubits[-bit.bit_length()]: _GATES[x & bit > 0, z & bit > 0] for bit in bits(x | z)}

    strings = (cirq.PauliString(word(x, z), coefficient=weight) for x, z, weight in terms)
    return cirq.PauliSum.from_pauli_strings([*strings])


def _gathered(signal: Signal, parts: Sequence[tuple[np.ndarray, Signal]]) -> Signal:
    """The gradient for the whole of `signal`, from those for some rows each."""
    weights, features = np.zeros(signal.weights.shape), np.zeros(signal.features.shape)
    given = signal.states if Wanted.STATES in signal.wanted else ()
    states = tuple(one.like(np.zeros_like(one.array)) for one in given)
    for rows, gradient in parts:
        if Wanted.WEIGHTS in signal.wanted:
            weights += gradient.weights
        if Wanted.FEATURES in signal.wanted:
            features[rows] = gradient.features
        for total, own in zip(states, gradient.states, strict=False):
            total.array[rows] = own.array
    return Signal(weights, features, states)
