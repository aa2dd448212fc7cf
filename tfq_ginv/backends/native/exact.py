"""Exact values and gradients of a blueprint: which stages it takes."""

import functools

import numpy as np

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.joined import data_hazards
from tfq_ginv.backends.native.circuit import Circuit
from tfq_ginv.backends.native.local import local_stage
from tfq_ginv.backends.native.readouts import readout_stage
from tfq_ginv.backends.native.shadows import shadow_stage
from tfq_ginv.backends.native.sources import Copies, Source
from tfq_ginv.backends.native.symbols import Symbols
from tfq_ginv.backends.native.wide_data import WideData
from tfq_ginv.backends.stages import Jet, Pipeline, Routed, Signal, Stage
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.states import Circuits, Dense, Shadows, States, Unitaries, Zero


def up_to_circuit(blueprint: Blueprint, context: Context, circuit: Circuit, widens: bool) -> Stage:
    """The source, the copies if the register holds several, and `circuit`."""
    stages: list[Stage] = [Source(blueprint, context, widens, circuit.program)]
    if blueprint.source is not None:
        stages = [Source(blueprint, context, widens=True), Copies(blueprint)]
    if blueprint.data_symbols:
        stages.insert(0, Symbols(blueprint, context, lambda one: Exact(one, context)))
    return Pipeline(*stages, circuit)


class Exact(Routed):
    """Pauli readouts run within the circuit's own plan.

    Other observables read its final states, or only the few qubits that they depend on if that is
    cheaper: see `local.py`. Circuits given as data may join the blueprint's, so that every method
    applies to them: see `wide_data.py`.
    """

    has_jets = True

    def __init__(self, blueprint: Blueprint, context: Context) -> None:
        self._blueprint, self._context = blueprint, context
        self._reads_states = blueprint.readout is not None and blueprint.pauli_sums is None
        # The engine reads bits itself, so that trajectories and sectors can give them too.
        measured = blueprint.measured
        self._circuit = Circuit.of(blueprint, context, blueprint.pauli_sums, measured)
        needs_amplitudes = (self._reads_states and not measured) or bool(blueprint.kept)
        self._whole = up_to_circuit(blueprint, context, self._circuit, widens=needs_amplitudes)
        if needs_amplitudes:
            self._whole = Pipeline(self._whole, readout_stage(blueprint))
        self.hazards = {**data_hazards(blueprint), **self._circuit.hazards}
        program = self._circuit.program
        source = Source(blueprint, context, needs_amplitudes, program)
        self._for_circuits = WideData(
            blueprint, context, self._whole, source, program, lambda one: Exact(one, context)
        )
        self._routes: dict[tuple[type[States], int], Stage] = {}
        self._local: dict[type[States], Stage | None] = {}

    @functools.cached_property
    def has_slopes(self) -> bool:  # type: ignore[override]
        has_one_sum = not self._reads_states and self._blueprint.widths == (1,)
        return has_one_sum and self._circuit.program.has_slopes

    def last_part(self, jet: Jet, upstream: np.ndarray) -> tuple[Signal, Jet]:
        return self._route(jet[0]).last_part(jet, upstream)

    def slopes(self, signal: Signal) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._circuit.slopes(signal) if self.has_slopes else super().slopes(signal)

    @functools.cached_property
    def _on_shadows(self) -> Stage:
        return shadow_stage(self._blueprint, self._context)

    def _route(self, signal: Signal) -> Stage:
        start = signal.states[0]
        if isinstance(start, Shadows):
            return self._on_shadows
        if isinstance(start, Circuits):
            return self._for_circuits.stage(signal, start)
        if not self._reads_states or isinstance(start, Dense | Unitaries):
            return self._whole
        if (key := (type(start), len(start).bit_length())) not in self._routes:
            self._routes[key] = self._cheaper(signal)
        return self._routes[key]

    def _cheaper(self, signal: Signal) -> Stage:
        blueprint, start = self._blueprint, signal.states[0]
        from_zero = isinstance(start, Zero)
        if not from_zero and (blueprint.source or blueprint.inputs > 1):
            return self._whole
        if (kind := type(start)) not in self._local:
            self._local[kind] = local_stage(blueprint, self._context, self._circuit, kind)
        local = self._local[kind]
        if local is None or (cost := local.cost(signal)) is None:
            return self._whole
        # Weighing the whole register takes long if it is large, and then its size alone decides.
        size = 1 << len(blueprint.qubits)
        if from_zero and cost.operations > len(start) * size:
            if cost.operations > self._circuit.program.cost(len(start)).operations:
                return self._whole
        elif cost.amplitudes >= size:
            return self._whole
        return Pipeline(Source(blueprint, self._context, widens=False), local)
