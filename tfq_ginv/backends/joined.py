"""Circuits given as data, run as the first gates of the blueprint's own circuit."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import cirq
import numpy as np

from tfq_ginv.backends.parts import InParts, Part
from tfq_ginv.backends.stages import Jet, JetPullBack, PullBack, Signal, Stage, Wanted
from tfq_ginv.measurement import quantum_data, shapes
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.shapes import Group, Shape
from tfq_ginv.observables.base import needs_pure_states
from tfq_ginv.observables.subsystems import not_pure
from tfq_ginv.states import Circuits, Zero

Maker = Callable[[Blueprint], Stage]

_REMEMBERED_SHAPES = 128


def without_data_symbols(blueprint: Blueprint) -> Blueprint:
    """The same weights and features, for data that read none of them."""
    return dataclasses.replace(blueprint, unused_weights=blueprint.weights, data_symbols=())


def joined(blueprint: Blueprint, shape: Shape) -> Blueprint:
    """A blueprint that starts from |0...0> with `shape`, whose features follow its own."""
    quantum_data.require_known(shape.symbols, blueprint.data_symbols)
    table, qubits, laid = shape.table, blueprint.qubits, list[cirq.Moment]()
    if needs_pure_states(blueprint.readout) and (table.ancillas or shape.has_channels):
        raise not_pure("a circuit given as data has symbols, and also ancillas or channels")
    for copy, register in enumerate(blueprint.copy_registers):
        spare = cirq.NamedQubit.range(len(table.ancillas), prefix=f"data ancilla {copy} ")
        places, qubits = (*register, *spare), (*qubits, *spare)
        moved = dict(zip(table.qubits, places, strict=True))
        laid += shape.circuit if places == table.qubits else shape.circuit.transform_qubits(moved)
    return dataclasses.replace(
        without_data_symbols(blueprint).within(qubits),
        circuit=cirq.Circuit.from_moments(*filter(None, laid), *blueprint.circuit),
        features=blueprint.features + shape.features,
        source=None,
        uses=1,
    )


class Joiner:
    """Remembers the stage that `make` gives for the blueprint joined to each shape."""

    def __init__(self, blueprint: Blueprint, make: Maker, dtype: np.dtype) -> None:
        @functools.lru_cache(_REMEMBERED_SHAPES)
        def for_shape(shape: Shape) -> tuple[Stage, int]:
            whole = joined(blueprint, shape)
            return make(whole), len(whole.qubits)

        self._for_shape, self._dtype = for_shape, dtype

    def __call__(self, groups: Sequence[Group]) -> Stage:
        """The stage for one batch, which has these groups."""
        runs = []
        for shape, samples, angles in groups:
            stage, n = self._for_shape(shape)
            runs.append(_Run(stage, samples, angles, Zero(len(samples), n, self._dtype)))
        return InParts(runs)


@dataclasses.dataclass(frozen=True)
class _Run(Part):
    """One group, whose circuits become features."""

    angles: np.ndarray
    start: Zero

    def input(self, signal: Signal, is_change: bool = False) -> Signal:
        angles = np.zeros(self.angles.shape) if is_change else self.angles
        features = np.hstack([signal.features[self.samples], angles])
        wanted = signal.wanted & ~Wanted.STATES
        return signal._replace(features=features, states=(self.start,), wanted=wanted)


class _CircuitByCircuit(Stage):
    def __init__(self, blueprint: Blueprint, make: Maker, dtype: np.dtype) -> None:
        self._qubits, self._joiner = blueprint.data_qubits, Joiner(blueprint, make, dtype)
        self._plain = make(without_data_symbols(blueprint))
        self.hazards = {**data_hazards(blueprint), **self._plain.hazards}

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        return self._route(signal).forward(signal)

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        return self._route(jet[0]).jets(jet)

    def _route(self, signal: Signal) -> Stage:
        if not isinstance(data := signal.states[0], Circuits) or not len(data):
            return self._plain
        return self._joiner(shapes.by_circuit(quantum_data.tables(data, self._qubits)))


def with_data_symbols(blueprint: Blueprint, make: Maker, dtype: np.dtype) -> Stage:
    """The stage that `make` gives, if it cannot itself differentiate the data's circuits."""
    return _CircuitByCircuit(blueprint, make, dtype) if blueprint.data_symbols else make(blueprint)


def data_hazards(blueprint: Blueprint) -> dict[str, str]:
    """`Stage.hazards` for angles that are not known before the data come."""
    reason = "A gradient is not finite: an angle of a circuit given as data may have no derivative."
    operands = {"weights": blueprint.weights, "features": blueprint.features}
    symbols = set(blueprint.data_symbols)
    return {name: reason for name, own in operands.items() if symbols.intersection(own)}
