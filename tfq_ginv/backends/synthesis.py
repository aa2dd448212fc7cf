"""Words, matrices and evolutions as gates that every backend knows."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import cirq
import numpy as np
import sympy

from tfq_ginv.engine import Program
from tfq_ginv.gates import PauliEvolution
from tfq_ginv.observables.base import to_z_basis

FIXED_GATES = (cirq.H, cirq.CNOT, cirq.CZ, cirq.X**0.5, cirq.X**-0.5)
TROTTER_ERROR = 1e-3  # of the state, over a whole circuit

_ORDER, _MOST_STEPS, _ROWS_TRIED = 4, 1024, 16
_POWERS: dict[str, Any] = {"X": cirq.X, "Y": cirq.Y, "Z": cirq.Z}
_POWERS |= {"XX": cirq.XX, "YY": cirq.YY, "ZZ": cirq.ZZ}


def power(word: Mapping[cirq.Qid, str], exponent: Any) -> list[cirq.Operation]:
    """The Pauli word to a power, which is exp(-i pi exponent word / 2) up to a phase."""
    if (letters := "".join(word.values())) in _POWERS:
        return [(_POWERS[letters] ** exponent).on(*word)]
    turns: list[Any] = [*to_z_basis(word.values(), word).all_operations()]
    ladder = [cirq.CNOT(*pair) for pair in itertools.pairwise(word)]
    return [
        *turns,
        *ladder,
        cirq.Z([*word][-1]) ** exponent,
        *ladder[::-1],
        *(t**-1 for t in turns),
    ]


def simple_gates(operation: cirq.Operation) -> Iterator[cirq.Operation]:
    """A constant unitary, up to a phase, as one-qubit rotations and powers of CZ."""
    qubits = operation.qubits
    if len(qubits) > 2 and isinstance(operation, cirq.ControlledOperation):
        parts = _controlled_parts(operation)
    elif len(qubits) > 2:
        parts = cirq.quantum_shannon_decomposition(list(qubits), _unitary(operation))
    elif len(qubits) == 2 and not isinstance(operation.gate, cirq.CZPowGate):
        parts = cirq.two_qubit_matrix_to_cz_operations(
            *qubits, _unitary(operation), allow_partial_czs=False, clean_operations=False
        )
    elif len(qubits) == 1:
        angles = cirq.deconstruct_single_qubit_matrix_into_angles(_unitary(operation))
        for gate, angle in zip((cirq.rz, cirq.ry, cirq.rz), angles, strict=True):
            # Small but not zero, so that circuits of one shape give the same gates.
            yield gate(angle or 1e-30).on(*qubits)
        return
    else:
        yield from [operation] if qubits else []
        return
    for part in parts:
        yield from simple_gates(part)


def _controlled_parts(operation: cirq.ControlledOperation) -> Any:
    if len(operation.sub_operation.qubits) > 1:
        return cirq.quantum_shannon_decomposition(list(operation.qubits), _unitary(operation))
    (values,), controls = operation.control_values.expand(), list(operation.controls)
    flips = [cirq.X(qubit) for qubit, value in zip(controls, values, strict=True) if not value]
    matrix, target = _unitary(operation.sub_operation), operation.qubits[-1]
    return [*flips, *cirq.decompose_multi_controlled_rotation(matrix, controls, target), *flips]


def _unitary(operation: cirq.Operation) -> np.ndarray:
    """The nearest exact unitary, since Cirq's decompositions refuse rounding errors."""
    left, _, right = np.linalg.svd(cirq.unitary(operation))
    return left @ right


def trotter_sequence(words: tuple[str, ...], steps: int) -> Iterator[tuple[int, float]]:
    """For each rotation of the product, the index of its word and its share of that angle."""
    symbols = _symbols(words)
    gate = PauliEvolution(words, symbols).trotterized(steps, _ORDER)
    owners = [symbols.index(*cirq.parameter_symbols(parameter)) for parameter in gate.parameters]
    for step, factor in itertools.product(gate.schedule, gate.factors):
        for generator in factor:
            (column,) = np.flatnonzero(step[generator])
            yield owners[column], float(step[generator, column])


def trotter_steps(words: tuple[str, ...], angles: np.ndarray, gates: int) -> int:
    """The steps, a power of two, that keep one of `gates` evolutions within its share of the error.

    The error is measured on a random state, for the largest rows of `angles` [rows, words]. Known
    bounds ask for many times more steps.
    """
    largest = angles[np.argsort(-abs(angles).sum(axis=1))[:_ROWS_TRIED]]
    exact = _evolution(words, 0)
    exact.run(features=largest[:1])  # This refuses a register that is too large.
    state = cirq.testing.random_superposition(2 ** len(words[0]), random_state=0)
    inputs: dict[str, Any] = {"features": largest, "states": np.tile(state, (len(largest), 1))}
    target, steps = exact.run(**inputs), 1
    while steps <= _MOST_STEPS:
        errors = np.linalg.norm(_evolution(words, steps).run(**inputs) - target, axis=1)
        if errors.max() <= TROTTER_ERROR / gates:
            return steps
        steps *= 2
    raise ValueError(
        f"An evolution under {len(words)} terms that do not commute needs over {_MOST_STEPS} "
        "Trotter steps on this backend. Use smaller angles, commuting terms or backend='native'."
    )


@functools.lru_cache(maxsize=256)
def _evolution(words: tuple[str, ...], steps: int) -> Program:
    exact = PauliEvolution(words, _symbols(words))
    gate = exact.trotterized(steps, _ORDER) if steps else exact
    circuit = cirq.Circuit(gate.on(*cirq.LineQubit.range(len(words[0]))))
    return Program(circuit, features=_symbols(words))


def _symbols(words: tuple[str, ...]) -> tuple[sympy.Symbol, ...]:
    return sympy.symbols(f"c:{len(words)}")
