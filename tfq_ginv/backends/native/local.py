"""Observables from the few qubits that they depend on, so that every method can serve them.

The state of a few qubits follows from the expectations of their Pauli words. That of more is part
of their light cone's.
"""

import itertools
from collections.abc import Sequence

import cirq
import numpy as np

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.native.circuit import Circuit
from tfq_ginv.backends.native.readouts import Readout
from tfq_ginv.backends.polynomials import Polynomial
from tfq_ginv.backends.stages import Jet, JetPullBack, Linear, Pipeline, PullBack, Signal, Stage
from tfq_ginv.engine import Cost, Program
from tfq_ginv.engine.methods import LightCones, StateVector
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.observables.base import LocalPart, Observable, needs_pure_states
from tfq_ginv.paulis.dense import pauli_combination, pauli_traces
from tfq_ginv.states import Sector, States, Zero

_MOST_QUBITS_FROM_WORDS = 4
_SMALLEST_REGISTER = 14  # Below this, finding the parts takes longer than they can save.


def local_stage(
    blueprint: Blueprint, context: Context, whole: Circuit, kind: type[States]
) -> Stage | None:
    """The blueprint's outputs without its whole final state, if all its readouts allow that."""
    qubits, program, from_zero = blueprint.qubits, whole.program, kind is Zero
    if program.is_noisy and needs_pure_states(blueprint.readout):
        return None
    linear: list[tuple[cirq.PauliSum, int]] = []
    parts: list[tuple[LocalPart, np.ndarray]] = []
    for item, columns in zip(blueprint.readout or (), blueprint.columns, strict=True):
        if not isinstance(item, Observable):
            linear.append((item, columns[0]))
        elif sums := _as_sums(item, program, kind):
            linear += zip(sums, columns, strict=True)
        elif len(qubits) >= _SMALLEST_REGISTER and (own := item.local_parts(len(qubits))):
            parts += ((part, columns) for part in own)
        else:
            return None
    width = sum(blueprint.widths)
    small = [one for one in parts if len(one[0].subset) <= _MOST_QUBITS_FROM_WORDS]
    stages: list[Stage] = []
    for part, columns in (one for one in parts if len(one[0].subset) > _MOST_QUBITS_FROM_WORDS):
        subset = [qubits[j] for j in part.subset]
        if not from_zero or (cone := program.light_cone(subset)) is None:
            return None
        observable = part.observable.on_subset([cone.qubits.index(qubit) for qubit in subset])
        weights = np.zeros((len(part.weights), width))
        weights[:, columns] = part.weights
        readout = Readout([(observable, np.arange(len(weights)))])
        stages.append(Pipeline(Circuit(cone, gives_states=True), readout, Linear(weights)))
    if linear or small:
        words = (word for part, _ in small for word in _all_words(qubits, part.subset))
        circuit = Circuit.of(blueprint, context, [*(total for total, _ in linear), *words])
        stages.append(Pipeline(circuit, _FromWords([k for _, k in linear], small, width)))
    return _Sum(stages, len(qubits))


def _as_sums(item: Observable, program: Program, kind: type[States]) -> list[cirq.PauliSum] | None:
    qubits = program.qubits
    if issubclass(kind, Sector):  # Its states need not be symmetric, even if the circuit is.
        return item.spelled_out(qubits) if len(qubits) >= _SMALLEST_REGISTER else None
    if (sums := item.on_symmetric_states(qubits)) and program.is_symmetric:
        return sums
    return item.spelled_out(qubits) if kind is Zero and len(qubits) >= _SMALLEST_REGISTER else None


def _all_words(qubits: Sequence[cirq.Qid], subset: Sequence[int]) -> list[cirq.PauliSum]:
    chosen = [qubits[j] for j in subset]
    return [
        cirq.PauliSum.wrap(cirq.DensePauliString(letters).on(*chosen))
        for letters in itertools.product("IXYZ", repeat=len(chosen))
    ]


class _FromWords(Polynomial):
    """Takes the values of the output `columns` themselves, and then all words of each part."""

    def __init__(
        self, columns: list[int], parts: Sequence[tuple[LocalPart, np.ndarray]], width: int
    ) -> None:
        self._columns, self._parts, self._width = columns, parts, width
        self._bounds = np.cumsum([len(columns), *(4 ** len(part.subset) for part, _ in parts)])

    def degree(self, signal: Signal) -> int:
        return max((part.observable.copies for part, _ in self._parts), default=1)

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        linear, *words = np.split(signal.values.astype(float), self._bounds[:-1], axis=1)
        values = np.zeros((len(linear), self._width))
        values[:, self._columns] = linear
        reduced = [pauli_combination(one) / one.shape[1] ** 0.5 for one in words]
        for (part, columns), matrices in zip(self._parts, reduced, strict=True):
            values[:, columns] += part.observable.value(matrices) @ part.weights

        def pull_back(gradient: Signal) -> Signal:
            slopes = [gradient.values[:, self._columns]]
            for (part, columns), matrices in zip(self._parts, reduced, strict=True):
                upstream = gradient.values[:, columns] @ part.weights.T
                slope = part.observable.gradient(matrices, upstream)
                slopes.append(pauli_traces(slope).real / matrices.shape[1])
            return Signal(values=np.hstack(slopes))

        return Signal(values=values), pull_back


class _Sum(Stage):
    """Adds up the values of stages that all take the same input, on a register of `n` qubits."""

    def __init__(self, stages: Sequence[Stage], n: int) -> None:
        self._stages, self._n = stages, n

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        outputs, pull_backs = zip(*(stage.forward(signal) for stage in self._stages), strict=True)

        def pull_back(gradient: Signal) -> Signal:
            return _total_gradient([one(gradient) for one in pull_backs])

        return _total(outputs), pull_back

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        outputs, pull_backs = zip(*(stage.jets(jet) for stage in self._stages), strict=True)

        def pull_back(gradients: Jet) -> Jet:
            return [
                *map(_total_gradient, zip(*(one(gradients) for one in pull_backs), strict=True))
            ]

        return [*map(_total, zip(*outputs, strict=True))], pull_back

    def cost(self, signal: Signal) -> Cost:
        costs = [cost for stage in self._stages if (cost := stage.cost(signal))]
        widest = max(costs, key=lambda cost: cost.amplitudes)
        is_cut = widest.method == StateVector.name and widest.amplitudes < 1 << self._n
        operations = sum(cost.operations for cost in costs)
        return Cost(LightCones.name if is_cut else widest.method, widest.amplitudes, operations)


def _total(outputs: Sequence[Signal]) -> Signal:
    return Signal(values=np.sum([one.values for one in outputs], axis=0))


def _total_gradient(gradients: Sequence[Signal]) -> Signal:
    """Only the last stage can start from anything but |0...0>."""
    *others, last = gradients
    weights = sum((one.weights for one in others), last.weights)
    features = sum((one.features for one in others), last.features)
    return last._replace(weights=weights, features=features)
