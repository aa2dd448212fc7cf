"""A circuit and what to read out after it: all that a backend knows of a layer."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv.compilation import deferral
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.compilation.operations import parameter_names, resolve_parameters
from tfq_ginv.feature_maps import FeatureMap
from tfq_ginv.observables.base import Observable, needs_pure_states
from tfq_ginv.observables.linear import Probabilities, Projectors
from tfq_ginv.observables.subsystems import not_pure


class FeatureCheck(NamedTuple):
    """`check` takes the columns `names` of a batch of features, and raises if they do not fit."""

    names: tuple[str, ...]
    check: Callable[[np.ndarray], object]


@dataclasses.dataclass(frozen=True, eq=False)
class Blueprint:
    """A circuit and what to read out after it.

    Attributes:
        qubits: The register, first qubit most significant.
        circuit: The gates. Each symbol that is not a feature is a weight.
        readout: Pauli sums and observables, or None if the output is the state.
        features: The names of the symbols that are read from the input, in column order.
        unitaries: Whether the quantum data are unitaries, not states. Without a readout the output
            is then the circuit's unitary times theirs.
        unused_weights: Weights that the layer has, though this circuit of it lacks them.
        source: The qubits of one datum, if the register is ancillas and then several data.
        uses: How many times the datum is laid down, on the last qubits of the register.
        start: What the register holds before unitaries act on it, if not |0...0>.
        inputs: How many different quantum data a sample has. The copies take turns among them.
        encoder: A feature map with no circuit, which makes the start from the first features.
        feature_checks: What every batch of features must pass, on any backend.
        kept: The qubits of the output state, if the others are traced out.
        draws: If the outputs are bits, of how many shots. The readout is their `Probabilities`.
        operator_qubits: If each sample brings its own readouts, the qubit that each of their names
            stands for. `readout` is then empty.
        data_symbols: The weights and features that circuits given as data may read.
    """

    qubits: tuple[cirq.Qid, ...]
    circuit: cirq.AbstractCircuit = dataclasses.field(default_factory=cirq.Circuit)
    readout: Sequence[cirq.PauliSum | Observable] | None = None
    features: tuple[str, ...] = ()
    unitaries: bool = False
    unused_weights: tuple[str, ...] = ()
    source: tuple[cirq.Qid, ...] | None = None
    uses: int = 1
    start: cirq.AbstractCircuit | np.ndarray | None = None
    inputs: int = 1
    encoder: FeatureMap | None = None
    feature_checks: tuple[FeatureCheck, ...] = ()
    kept: tuple[cirq.Qid, ...] | None = None
    draws: int | None = None
    operator_qubits: Mapping[cirq.Qid, cirq.Qid] | None = None
    data_symbols: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if any(isinstance(item, Observable) and item.named_qubits for item in self.readout or ()):
            placed = [
                item.placed(self.qubits) if isinstance(item, Observable) else item
                for item in self.readout or ()
            ]
            object.__setattr__(self, "readout", placed)

    @functools.cached_property
    def weights(self) -> tuple[str, ...]:
        """The weights' names. Saved models hold their values in this order: w2 before w10."""
        names = {*parameter_names(self.circuit), *self.unused_weights, *self.data_symbols}
        names -= set(self.features)
        return tuple(sorted(names, key=lambda name: (_numbers_padded(name), name)))

    @functools.cached_property
    def widths(self) -> tuple[int, ...]:
        """How many outputs each readout has."""
        if self.draws:
            return (self.draws * len(self.measured),)
        return tuple(
            item.outputs(len(self.qubits)) if isinstance(item, Observable) else 1
            for item in self.readout or ()
        )

    @property
    def columns(self) -> list[np.ndarray]:
        """Which outputs each readout has."""
        return np.split(np.arange(sum(self.widths)), np.cumsum(self.widths, dtype=int))[:-1]

    @property
    def data_qubits(self) -> tuple[cirq.Qid, ...]:
        """The qubits of one datum."""
        return self.source or self.qubits

    @property
    def copy_registers(self) -> list[tuple[cirq.Qid, ...]]:
        """The qubits on which each copy of the datum lies."""
        n, end = len(self.data_qubits), len(self.qubits)
        return [self.qubits[k : k + n] for k in range(end - self.uses * n, end, n)]

    @property
    def output_qubits(self) -> tuple[cirq.Qid, ...]:
        """The qubits of the output state."""
        return self.kept or self.qubits

    @property
    def pauli_sums(self) -> list[cirq.PauliSum] | None:
        """The readouts, if they are all Pauli sums."""
        sums = [item for item in self.readout or () if not isinstance(item, Observable)]
        return sums if sums and len(sums) == len(self.widths) else None

    @property
    def measured(self) -> tuple[cirq.Qid, ...]:
        """If the only readout is the probabilities of some qubits' bits, those qubits."""
        match self.readout:
            case [Probabilities() as only]:
                return tuple(self.qubits[j] for j in only.subset(len(self.qubits)))
        return ()

    @functools.cached_property
    def has_channels(self) -> bool:
        return holds_channels(self.circuit)

    @functools.cached_property
    def measures(self) -> bool:
        """Whether the circuit itself makes or reads measurements."""
        return deferral.measures(self.circuit)

    def deferred(self) -> "Blueprint":
        """The same without measurements in the circuit. Ancillas may hold their outcomes."""
        if not self.measures:
            return self
        if self.unitaries:
            raise ValueError("A circuit for unitaries cannot make or read a measurement.")
        if needs_pure_states(self.readout):
            raise not_pure("the circuit holds a measurement, which mixes the state")
        circuit, records = deferral.deferred(self.circuit, self._coherences())
        # A condition that never holds takes its gate's symbols away.
        plain = dataclasses.replace(self, circuit=circuit, unused_weights=self.weights)
        if not records:
            return plain
        return dataclasses.replace(plain.within(records + self.qubits), source=self.data_qubits)

    def _coherences(self) -> Collection[cirq.Qid]:
        """The qubits of which the outputs show more than a bit."""
        others = [
            one for one in self.readout or () if not isinstance(one, Probabilities | Projectors)
        ]
        if not self.readout or any(isinstance(item, Observable) for item in others):
            return self.output_qubits
        return deferral.coherences(others)  # type: ignore[arg-type]

    def check_features(self, features: np.ndarray) -> None:
        for names, check in self.feature_checks:
            check(features[:, [self.features.index(name) for name in names]])

    def renamed(self, qubits: Sequence[cirq.Qid], names: Mapping[str, str]) -> "Blueprint":
        """The same on other qubits, matched by position, and with some weights renamed."""
        circuit, readout, kept = self.circuit, self.readout, self.kept
        named = self.operator_qubits
        if changes := {old: sympy.Symbol(new) for old, new in names.items() if old != new}:
            if fixed := sorted(changes.keys() & self.data_symbols):
                raise ValueError(
                    f"The data's circuits read the weights {fixed}, so no other layer of the Chain "
                    "may use those names."
                )
            circuit = resolve_parameters(circuit, changes, recursive=False)
        if tuple(qubits) != self.qubits:
            moved = dict(zip(self.qubits, qubits, strict=True))
            circuit = circuit.unfreeze(copy=False).transform_qubits(moved)
            named = named and {name: moved[qubit] for name, qubit in named.items()}
            kept = kept and tuple(moved[qubit] for qubit in kept)
            readout = readout and [
                item
                if isinstance(item, Observable)
                else item.with_qubits(*(moved[qubit] for qubit in item.qubits))
                for item in readout
            ]
        return dataclasses.replace(
            self,
            qubits=tuple(qubits),
            circuit=circuit,
            readout=readout,
            kept=kept,
            operator_qubits=named,
        )

    def within(self, qubits: tuple[cirq.Qid, ...]) -> "Blueprint":
        """The same in a register that holds other qubits too, and traces those out."""
        if qubits == self.qubits:
            return self
        if self.readout is None:
            return dataclasses.replace(self, qubits=qubits, kept=self.output_qubits)
        if needs_pure_states(self.readout):
            raise not_pure("an earlier layer pools, which mixes the state")
        subset = [qubits.index(qubit) for qubit in self.qubits]
        readout = [
            item.on_subset(subset) if isinstance(item, Observable) else item
            for item in self.readout
        ]
        return dataclasses.replace(self, qubits=qubits, readout=readout)


def _numbers_padded(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)
