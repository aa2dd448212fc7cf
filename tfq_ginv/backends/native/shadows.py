"""The stage that estimates a layer's outputs from classical shadows."""

import functools
import hashlib
from collections.abc import Callable
from typing import cast

import cirq
import numpy as np

from tfq_ginv.backends.base import Context
from tfq_ginv.backends.native.circuit import Circuit
from tfq_ginv.backends.stages import Jet, JetPullBack, PullBack, Signal, Stage
from tfq_ginv.limits import require_memory
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.shadows import Shadow
from tfq_ginv.measurement.snapshots import CopyEstimator, collective_moments
from tfq_ginv.observables.base import Observable
from tfq_ginv.observables.collective import CollectiveMoments
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.states import Densities, Shadows

_KEPT_BYTES = 2**28


def shadow_stage(blueprint: Blueprint, context: Context) -> Stage:
    """The whole run, for a batch of shadows."""
    if context.repetitions or context.trajectories or context.noise is not None:
        raise ValueError(Shadows.REFUSAL)
    if blueprint.readout is None:
        raise ValueError(
            "A shadow gives estimates, and no state for a next layer. Join the layers in a Chain "
            "that ends with a readout."
        )
    is_one_state = blueprint.source is None and blueprint.inputs == 1
    if is_one_state and not blueprint.circuit and not blueprint.weights:
        return _Estimates(blueprint, context.dtype)
    spelled = [
        item.spelled_out(blueprint.qubits) if isinstance(item, Observable) else [item]
        for item in blueprint.readout
    ]
    if not is_one_state or not all(spelled):
        raise ValueError(
            "From shadows, only Pauli sums on one copy can be read after a circuit, and it can "
            "have no ancillas. For several copies, use a layer without gates, such as Invariant."
        )
    sums = [total for some in spelled for total in some or ()]
    return _MeanSnapshots(Circuit.of(blueprint, context, sums), context.dtype)


class _Estimates(Stage):
    """Readouts with no circuit before them. Every epoch asks for the same, so they are kept."""

    def __init__(self, blueprint: Blueprint, dtype: np.dtype) -> None:
        self._width, self._dtype = sum(blueprint.widths), np.finfo(dtype).dtype
        self._estimators = _estimators(blueprint)
        self._known: dict[bytes, np.ndarray] = {}

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        samples = cast(Shadows, signal.states[0]).samples()
        values = np.array([*map(self._estimate, samples)], self._dtype).reshape(-1, self._width)
        return Signal(values=values), lambda _: Signal(features=0 * signal.features)

    def _estimate(self, shots: np.ndarray) -> np.ndarray:
        key = hashlib.blake2b(repr(shots.shape).encode() + shots.tobytes()).digest()
        if key in self._known:
            return self._known[key]
        Shadows(shots[None]).check()
        values = np.empty(self._width, self._dtype)
        for estimator, columns in self._estimators:
            values[columns] = estimator(shots)
        if len(self._known) * (values.nbytes + 300) < _KEPT_BYTES:
            self._known[key] = values
        return values


def _estimators(
    blueprint: Blueprint,
) -> list[tuple[Callable[[np.ndarray], np.ndarray], list[int]]]:
    """Functions of one sample's shots, each with the outputs that it gives."""
    found: list[tuple[Callable[[np.ndarray], np.ndarray], list[int]]] = []
    by_copies: dict[int, dict[int, Terms]] = {}
    for item, columns in zip(blueprint.readout or (), blueprint.columns, strict=True):
        if isinstance(item, CollectiveMoments):
            moments = functools.partial(collective_moments, locality=item.locality)
            found.append((moments, columns.tolist()))
        else:
            operators = zip(columns.tolist(), _operators(item, blueprint.qubits), strict=True)
            by_copies.setdefault(getattr(item, "copies", 1), {}).update(operators)
    return found + [(CopyEstimator([*ops.values()], k), [*ops]) for k, ops in by_copies.items()]


def _operators(item: cirq.PauliSum | Observable, qubits: tuple[cirq.Qid, ...]) -> list[Terms]:
    if not isinstance(item, Observable):
        return [Terms.from_pauli_sum(item, qubits)]
    if item.needs_pure_states:
        raise ValueError(
            "A layer cannot tell whether the state behind a shadow was pure. Use "
            "Shadow.entanglement, or a layer that takes mixed states, such as Invariant."
        )
    if (operators := item.pauli_terms(len(qubits))) is None:
        raise ValueError(f"The readout {type(item).__name__} cannot be estimated from shadows.")
    return operators


class _MeanSnapshots(Stage):
    """Runs a circuit on each shadow's estimate of the density matrix.

    That matrix need not be positive, but Pauli sums are linear in it, and so stay unbiased.
    """

    def __init__(self, circuit: Stage, dtype: np.dtype) -> None:
        self._circuit, self._dtype = circuit, dtype

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        return self._circuit.forward(signal._replace(states=(self._matrices(signal),)))

    def jets(self, jet: Jet) -> tuple[Jet, JetPullBack]:
        first = self._matrices(jet[0])
        parts = [first, *[first.like(np.zeros_like(first.array))] * (len(jet) - 1)]
        pairs = zip(jet, parts, strict=True)
        return self._circuit.jets([signal._replace(states=(part,)) for signal, part in pairs])

    def _matrices(self, signal: Signal) -> Densities:
        shadows = cast(Shadows, signal.states[0])
        shadows.check()
        size = 2 * len(shadows) * self._dtype.itemsize << 2 * shadows.n
        require_memory(size, f"Running a circuit on {len(shadows)} shadows of {shadows.n} qubits")
        matrices = [Shadow.decoded(shots).density_matrix() for shots in shadows.samples()]
        return Densities(np.array(matrices, self._dtype).reshape(-1, *Densities.shape(shadows.n)))
