"""The stage that runs circuits given as data, if they may read weights and features."""

import dataclasses

import numpy as np

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.gradients import joined
from tfq_ginv.backends.joined import Joiner, Maker
from tfq_ginv.backends.native.sources import gives_mixed_states, require_mixed_output
from tfq_ginv.backends.stages import Jet, JetPullBack, PullBack, Signal, Stage, Wanted
from tfq_ginv.engine import tables as direct
from tfq_ginv.measurement import quantum_data, shapes
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.serialization.tables import Table
from tfq_ginv.states import Circuits, Vectors

_NUMBERS = Wanted.WEIGHTS | Wanted.FEATURES


class Symbols(Stage):
    """Turns circuits into states, and adds their share to the gradients. Other data pass.

    Args:
        exact: Makes the stage that gives a blueprint's final states, with all derivatives.
    """

    def __init__(self, blueprint: Blueprint, context: Context, exact: Maker) -> None:
        self._blueprint, self._context = blueprint, context
        self._is_mixed = gives_mixed_states(blueprint, context)
        names, qubits = blueprint.weights + blueprint.features, blueprint.data_qubits
        self._columns = [names.index(name) for name in blueprint.data_symbols]
        pure = Blueprint(
            qubits,
            features=blueprint.features,
            unused_weights=blueprint.weights,
            data_symbols=blueprint.data_symbols,
        )
        self._pure = Joiner(pure, exact, context.dtype)
        self._mixed = Joiner(dataclasses.replace(pure, kept=qubits), exact, context.dtype)

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        if not (tables := self._tables(signal)):
            return signal, lambda gradient: gradient
        names = self._blueprint.data_symbols
        if not self._is_mixed and all(direct.takes(t, names) and not t.ancillas for t in tables):
            output, way_back = self._directly(tables, signal)
        else:
            output, way_back = self._planned(tables).forward(signal)
        return _started(signal, output), lambda gradient: _sum(gradient, way_back(gradient))

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        if not (tables := self._tables(jet[0])):
            return jet, lambda gradients: gradients
        outputs, way_back = self._planned(tables).jets(jet)

        def pull_back(gradients: Jet) -> Jet:
            return [_sum(gradients[0], way_back(gradients)[0])] * len(jet)

        return [*map(_started, jet, outputs)], pull_back

    def _tables(self, signal: Signal) -> list[Table]:
        if not isinstance(data := signal.states[0], Circuits):
            return []
        return quantum_data.tables(data, self._blueprint.data_qubits)

    def _directly(self, tables: list[Table], signal: Signal) -> tuple[Signal, PullBack]:
        values = joined(signal)
        if not np.isfinite(values).all():
            raise ValueError("The weights or features hold NaN or infinity.")
        batch = direct.Bound(tables, self._blueprint.data_symbols, values[:, self._columns])
        final = batch.states(tables[0].data, self._context.dtype)

        def pull_back(gradient: Signal) -> Signal:
            totals, split = np.zeros(values.shape), len(signal.weights)
            totals[:, self._columns] = batch.gradient(final, gradient.states[0].array)
            return Signal(totals[:, :split].sum(axis=0), totals[:, split:])

        return Signal(states=(Vectors(final),)), pull_back

    def _planned(self, tables: list[Table]) -> Stage:
        groups = shapes.by_shape(tables)
        mixes = any(one.shape.table.ancillas or one.shape.has_channels for one in groups)
        if mixes:
            require_mixed_output(self._blueprint, self._context)
        return (self._mixed if mixes or self._is_mixed else self._pure)(groups)


def _started(signal: Signal, output: Signal) -> Signal:
    wanted = signal.wanted | Wanted.STATES if signal.wanted & _NUMBERS else signal.wanted
    return signal._replace(states=output.states, wanted=wanted)


def _sum(later: Signal, own: Signal) -> Signal:
    """The gradient through the layer's circuit, if it has one, and that through the data's."""
    weights = own.weights + later.weights if later.weights.size else own.weights
    features = own.features + later.features if later.features.size else own.features
    return Signal(weights, features)
