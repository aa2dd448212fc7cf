"""From a blueprint to the circuits that measure it, and from their bits to estimates."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import cirq
import numpy as np

from tfq_ginv.compilation.operations import parameter_names, resolve_parameters
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.quantum_data import read_circuit, require_known, require_pure_circuit
from tfq_ginv.observables.base import Observable, Setting, needs_pure_states, register, to_z_basis
from tfq_ginv.paulis.dense import GATES
from tfq_ginv.paulis.sums import measured_together

KEY = "m"


@dataclasses.dataclass(frozen=True)
class Experiment:
    """One circuit on some copies of the register, and every output that its shots serve.

    Attributes:
        setting: The gates after the copies are ready, and the qubits to measure.
        copies: How many copies of the register it takes.
        scorers: For each readout that shares the circuit, its setting and its output columns.
        draws: If the outputs are the bits themselves, of how many shots.
        is_of_pauli_sums: Whether it was made for those, and not for an observable.
    """

    setting: Setting
    copies: int
    scorers: list[tuple[Setting, np.ndarray]]
    draws: int | None = None
    is_of_pauli_sums: bool = False

    @property
    def columns(self) -> np.ndarray:
        """The outputs that this experiment adds to."""
        return np.concatenate([columns for _, columns in self.scorers])

    def scores(self, bits: np.ndarray) -> np.ndarray:
        """What each shot of `bits` [shots, measured] adds to the `columns`."""
        bits = np.asarray(bits, np.int64)
        return np.hstack([setting.outcomes(bits) for setting, _ in self.scorers])


class Experiments(Sequence[Experiment]):
    """The experiments that estimate a blueprint's outputs.

    Pauli words that commute qubit by qubit share one, and so do observables with the same circuit.
    Qubit j of copy c is `cirq.LineQubit(c * n + j)`. A test's ancilla is `cirq.LineQubit(-1)`, and
    the ancillas of data circuits follow the last copy.

    Attributes:
        offset: The part of each output that needs no measurement.

    >>> a, b = cirq.LineQubit.range(2)
    >>> readout = [cirq.Z(a) + 2, cirq.Z(a) * cirq.Z(b) + cirq.X(b)]
    >>> experiments = Experiments(Blueprint((a, b), cirq.Circuit(cirq.X(a)), readout))
    >>> results = [cirq.sample(circuit, repetitions=9) for circuit in experiments.circuits()]
    >>> values, errors = experiments.estimate([result.measurements[KEY] for result in results])
    >>> len(experiments), float(values[0]), float(errors[0])
    (2, 1.0, 0.0)
    """

    def __init__(self, blueprint: Blueprint) -> None:
        if blueprint.readout is None:
            raise ValueError(
                "Shots cannot give a state or a unitary. Join this layer to a measuring one with "
                "tfq_ginv.layers.Chain, and give the backend to the Chain."
            )
        self.blueprint = blueprint
        self.offset = np.zeros(sum(blueprint.widths))
        self._experiments: list[Experiment] = []
        n, sums = len(blueprint.qubits), {}
        for item, columns in zip(blueprint.readout, blueprint.columns, strict=True):
            if isinstance(item, Observable):
                for setting in item.measurement(n):
                    self._add(setting, item.copies, columns)
            else:
                sums[int(columns[0])] = item
        self._add_pauli_sums(sums)

    def __len__(self) -> int:
        return len(self._experiments)

    def __getitem__(self, index: Any) -> Any:
        return self._experiments[index]

    def circuits(
        self, data: Sequence[Any] = (), values: cirq.ParamResolverOrSimilarType = None
    ) -> list[cirq.Circuit]:
        """For one sample, each experiment's whole circuit. It ends in one measurement, `KEY`.

        Args:
            data: The sample's circuit or element of a circuit tensor, if any. The copies take
                turns among several, as in an overlap.
            values: The weights and features by name. Without them the circuits keep the symbols.
        """
        body = resolve_parameters(self.blueprint.circuit, values or {})
        return [
            cirq.Circuit.from_moments(
                *self.preparation(one, data),
                *self.on_copies(body, one),
                *one.setting.circuit,
                cirq.measure(*one.setting.measured, key=KEY),
            )
            for one in self
        ]

    def preparation(self, experiment: Experiment, data: Sequence[Any]) -> cirq.Circuit:
        """The gates before the blueprint's circuit: the data, laid down anew for each copy."""
        return experiment.setting.preparation + self.laid_down(experiment, data)

    def laid_down(self, experiment: Experiment, data: Sequence[Any]) -> cirq.Circuit:
        """The part of `preparation` that follows the setting's own."""
        blueprint, n = self.blueprint, len(self.blueprint.qubits)
        if isinstance(blueprint.start, np.ndarray):
            raise ValueError("This backend cannot prepare a vector: give initial_state a circuit.")
        source = blueprint.data_qubits
        circuits = [
            one if isinstance(one, cirq.AbstractCircuit) else read_circuit(bytes(one), source)
            for one in data
        ]
        require_known({name for one in circuits for name in parameter_names(one)})
        if blueprint.unitaries and not all(
            cirq.has_unitary(one) and one.all_qubits() <= set(source) for one in circuits
        ):
            raise ValueError("A circuit given as dynamics must be unitary, and without ancillas.")
        for circuit in circuits if needs_pure_states(blueprint.readout) else ():
            require_pure_circuit(circuit, source)
        spare = map(cirq.LineQubit, itertools.count(experiment.copies * n))
        places = [
            register(n, copy, range(n - use * len(source), n - (use - 1) * len(source)))
            for copy in range(experiment.copies)
            for use in range(blueprint.uses, 0, -1)
        ]
        laid = []
        for place, circuit in zip(places, itertools.cycle(circuits)):
            ancillas = sorted(circuit.all_qubits().difference(source))
            moved = dict(zip([*source, *ancillas], itertools.chain(place, spare), strict=False))
            laid.append(_moved(circuit, moved))
        start = self.on_copies(blueprint.start or cirq.Circuit(), experiment)
        return start + cirq.Circuit().zip(*laid)

    def on_copies(self, circuit: cirq.AbstractCircuit, experiment: Experiment) -> cirq.Circuit:
        """A circuit on the blueprint's register, run on each copy at once."""
        qubits = self.blueprint.qubits
        registers = (register(len(qubits), copy) for copy in range(experiment.copies))
        return cirq.Circuit().zip(
            *(_moved(circuit, dict(zip(qubits, one, strict=True))) for one in registers)
        )

    def estimate(self, bits: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Unbiased outputs and their standard errors, from each experiment's [shots, measured].

        A single shot shows no spread, so its standard error is NaN.
        """
        values, variances = self.offset.copy(), np.zeros_like(self.offset)
        for experiment, shots in zip(self, bits, strict=True):
            scores = experiment.scores(shots)
            values[experiment.columns] += scores.mean(axis=0)
            variances[experiment.columns] += scores.var(axis=0) / (len(scores) - 1 or np.nan)
        return values, np.sqrt(variances)

    def _add(
        self, setting: Setting, copies: int, columns: np.ndarray, *, of_sums: bool = False
    ) -> None:
        for known in self._experiments:
            if (
                known.copies == copies
                and columns[0] not in known.columns
                and list(known.setting.measured) == list(setting.measured)
                and known.setting.circuit == setting.circuit
                and known.setting.preparation == setting.preparation
            ):
                known.scorers.append((setting, columns))
                return
        self._experiments.append(
            Experiment(setting, copies, [(setting, columns)], self.blueprint.draws, of_sums)
        )

    def _add_pauli_sums(self, sums: dict[int, cirq.PauliSum]) -> None:
        index = {qubit: j for j, qubit in enumerate(self.blueprint.qubits)}
        words: dict[frozenset, dict[int, float]] = {}
        for column, total in sums.items():
            for term in total:
                word = frozenset((index[qubit], letter) for qubit, letter in term.items())
                words.setdefault(word, {})[column] = complex(term.coefficient).real
        for column, constant in words.pop(frozenset(), {}).items():
            self.offset[column] = constant
        letters, owners = np.zeros((len(words), len(index)), np.uint8), list(words.values())
        for row, word in zip(letters, words, strict=True):
            for j, letter in word:
                row[j] = GATES.index(letter)
        for axes, group in measured_together(letters):
            measured = np.flatnonzero(axes).tolist()
            columns = sorted({column for word in group for column in owners[word]})
            supports = np.sign(letters[np.ix_(group, measured)]).T.astype(float)
            weights = np.array([[owners[word].get(k, 0.0) for k in columns] for word in group])
            qubits = register(0, 0, measured)
            turns = to_z_basis(("IXYZ"[axes[j]] for j in measured), qubits)
            heads = [0] if len(group) == 1 else None
            setting = Setting(turns, qubits, _signed_sums(supports, weights), heads=heads)
            self._add(setting, 1, np.array(columns), of_sums=True)


def bits_of(indices: np.ndarray, width: int) -> np.ndarray:
    """Outcomes as bits [outcomes, width], first bit most significant."""
    return indices[:, None] >> np.arange(width)[::-1] & 1


def _signed_sums(supports: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda bits: (1 - 2 * ((bits @ supports).astype(np.int64) & 1)) @ weights


def _moved(circuit: cirq.AbstractCircuit, qubits: dict[Any, Any]) -> cirq.Circuit:
    if circuit.has_measurements() or cirq.control_keys(circuit):
        raise ValueError(
            "The circuit makes or reads a measurement: remove it, and pass a readout instead."
        )
    return circuit.unfreeze(copy=False).transform_qubits(qubits)
