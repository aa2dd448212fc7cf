"""Readouts that come with each sample, on any backend."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import cirq
import numpy as np

from tfq_ginv.backends.parts import InParts, Part
from tfq_ginv.backends.stages import Routed, Signal, Stage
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


class ByOperators(Routed):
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

    def _route(self, signal: Signal) -> Stage:
        samples: dict[tuple[bytes, ...], list[int]] = {}
        for row, elements in enumerate(signal.operators.tolist()):
            samples.setdefault(tuple(elements), []).append(row)
        if not samples:
            return self._stage((b"",) * signal.operators.shape[1])  # These are empty sums.
        parts = [Part(self._stage(key), np.array(rows)) for key, rows in samples.items()]
        return InParts(parts) if len(parts) > 1 else parts[0].stage


def _pauli_sum(terms: Sequence[Term], qubits: Sequence[cirq.Qid]) -> cirq.PauliSum:
    def word(x: int, z: int) -> dict[cirq.Qid, cirq.Pauli]:
        return {qubits[-bit.bit_length()]: _GATES[x & bit > 0, z & bit > 0] for bit in bits(x | z)}

    strings: list[cirq.PauliString] = [
        cirq.PauliString(word(x, z), weight) for x, z, weight in terms
    ]
    return cirq.PauliSum.from_pauli_strings(strings)
