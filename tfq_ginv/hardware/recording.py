"""Calls a Keras model with a backend that only records.

A first call records what each measuring layer is asked. Later calls answer with estimates, so the
classical layers run as they are, however the model is wired. A layer that outputs states returns
an empty tensor, which carries the circuits that prepare them.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np
import tensorflow as tf

from tfq_ginv import ops
from tfq_ginv.backends import Backend, Context, Signal, Stage
from tfq_ginv.backends.gradients import joined
from tfq_ginv.backends.stages import PullBack
from tfq_ginv.compilation.operations import resolve_parameters
from tfq_ginv.groups import Group
from tfq_ginv.hardware import models
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.frameworks import as_inputs
from tfq_ginv.measurement import preparations
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.experiments import Experiments
from tfq_ginv.measurement.preparations import Preparation, Prepared
from tfq_ginv.measurement.trials import Batch
from tfq_ginv.states import States, Zero

_STATE_IS_READ = (
    "This model cannot be a circuit: a classical layer, or the model's output, takes the state "
    "from the layer {name!r}. On a device a state can only go on to another quantum layer, and "
    "the last of them must measure."
)
_NO_SAMPLE = "`inputs` holds no sample."
_FEEDS_FORWARD = (
    "This model cannot be a circuit: the input of the layer {name!r} depends on what an earlier "
    "quantum layer measures, or is random, so its gates are not known before the shots. Export "
    "the two parts one after the other."
)


class Call(NamedTuple):
    """What a quantum layer is given: its weights, and then its features and quantum data."""

    blueprint: Blueprint
    weights: np.ndarray
    arrays: list[np.ndarray]


class Trace:
    """A model on one batch of inputs.

    Attributes:
        requests: What the measuring layers are asked, in the order of the calls.
        calls: Those of all the quantum layers.
    """

    def __init__(self, model: Any, inputs: Any) -> None:
        self._model, self._inputs = model, as_inputs(inputs, model)
        known = None
        # A model may create its layers on its first call.
        while known != (known := models.quantum_layers(model)):
            self.requests: list[Batch] = []
            self.calls: list[Call] = []
            self._run(None)
        if not self.requests:
            raise ValueError(f"{model.name!r} calls no measuring quantum layer: nothing to export.")
        # Other answers must lead to the same questions.
        for sign in (1, -1):
            rng = np.random.default_rng(0)
            self.outputs([sign * rng.normal(size=request.shape) for request in self.requests])

    def outputs(self, estimates: Sequence[np.ndarray]) -> Any:
        """The model's outputs as arrays, if each request is answered with its estimates."""
        return tf.nest.map_structure(ops.to_numpy, self._run(iter(estimates)))

    def _run(self, answers: Iterator[np.ndarray] | None) -> Any:
        self._answers, self._count, self._is_recording = answers, 0, False
        self._unread: set[Prepared] = set()
        self._groups: dict[States, Group | None] = {}
        self._last_state: str | None = None
        with contextlib.ExitStack() as swaps:
            for layer in models.quantum_layers(self._model):
                recorder = _Recorder(functools.partial(self._answer, layer))
                swaps.enter_context(layer.running_on(recorder))
            try:
                outputs = self._model(self._inputs, training=False)
            except (ValueError, TypeError, RuntimeError, tf.errors.InvalidArgumentError) as error:
                if self._unread and not self._is_recording:
                    raise self._state_is_read() from error
                raise
        gives_state = any(tuple(one.shape[:1]) == (0,) for one in tf.nest.flatten(outputs))
        if self._unread or (self._last_state and gives_state):
            raise self._state_is_read()
        return outputs

    def _state_is_read(self) -> ValueError:
        return ValueError(_STATE_IS_READ.format(name=self._last_state))

    def _answer(self, layer: QuantumLayer, blueprint: Blueprint, signal: Signal) -> Signal:
        """What the layer outputs."""
        self._is_recording, name = True, layer.name
        self._check(name, blueprint, signal)
        known = (self._groups.get(one) for one in signal.states)
        group = next(filter(None, [layer.group_for(len(blueprint.data_qubits)), *known]), None)
        for one in signal.states:
            self._unread -= {one, getattr(one, "whole", None)}
        if blueprint.readout is None:
            if self._answers is None:
                states = Prepared.of(_prepared(*_samples(name, blueprint, signal), blueprint))
            else:
                states = Prepared(np.empty(len(signal.features), object))
            self._unread.add(states)
            self._groups[states] = group
            self._last_state, output = name, Signal(states=(states,))
        elif self._answers is None:
            samples, qubits = _samples(name, blueprint, signal)[0], blueprint.data_qubits
            data = [tuple(one.on(qubits) for one in sample) for sample in samples]
            owners = [row if datum else 0 for row, datum in enumerate(data)]
            data = data[: max(owners) + 1]
            self.requests.append(Batch(Experiments(blueprint), data, owners, joined(signal), group))
            output = Signal(values=np.zeros(self.requests[-1].shape))
        else:
            output = Signal(values=next(self._answers))
        self._is_recording = False
        return output

    def _check(self, name: str, blueprint: Blueprint, signal: Signal) -> None:
        """Refuses an input that is not the same in every call of the model."""
        if not len(signal.features):
            raise self._state_is_read() if self._last_state else ValueError(_NO_SAMPLE)
        numbers = [one.array for one in signal.states if not isinstance(one, Prepared)]
        if self._answers is None:
            self.calls.append(Call(blueprint, signal.weights, [signal.features, *numbers]))
        elif self._count >= len(self.calls) or not all(
            map(_same, [signal.features, *numbers], self.calls[self._count].arrays)
        ):
            raise ValueError(_FEEDS_FORWARD.format(name=name))
        self._count += 1


@dataclasses.dataclass
class _Recorder(Backend):
    answer: Callable[[Blueprint, Signal], Signal]

    def stage(self, blueprint: Blueprint, context: Context) -> Stage:
        return _Answers(functools.partial(self.answer, blueprint))


@dataclasses.dataclass
class _Answers(Stage):
    answer: Callable[[Signal], Signal]

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        return self.answer(signal), models.no_gradient


def _samples(
    name: str, blueprint: Blueprint, signal: Signal
) -> tuple[list[tuple[Preparation, ...]], list[dict[str, float]]]:
    """Each sample's data, and its symbols' values."""
    if not np.isfinite(signal.features).all():
        raise ValueError(f"The features of the layer {name!r} hold NaN or infinity.")
    given = [one for one in signal.states if not isinstance(one, Zero)]
    parts = [preparations.from_data(one, blueprint.data_qubits) for one in given]
    if encoder := blueprint.encoder:
        if parts:
            raise ValueError(f"{encoder} prepares its own state, so it takes no quantum data.")
        points = signal.features[:, : encoder.num_features]
        parts = [[preparations.from_map(encoder, point) for point in points]]
    names = blueprint.weights + blueprint.features
    values = [dict(zip(names, row, strict=True)) for row in joined(signal).tolist()]
    if blueprint.data_symbols and parts:
        for k, (one, own) in enumerate(zip(parts[0], values, strict=True)):
            known = {name: own[name] for name in blueprint.data_symbols}
            parts[0][k] = one._replace(circuit=resolve_parameters(one.circuit, known))
    return [tuple(part[k] for part in parts) for k in range(len(values))], values


def _prepared(
    samples: list[tuple[Preparation, ...]], values: list[dict[str, float]], blueprint: Blueprint
) -> list[Preparation]:
    """Each sample's final state."""
    states, places = [], [*enumerate(blueprint.copy_registers)]
    for sample, own in zip(samples, values, strict=True):
        circuit = cirq.Circuit(one.on(qubits, k) for one in sample for k, qubits in places)
        circuit += resolve_parameters(blueprint.circuit, own).unfreeze()
        states.append(Preparation(circuit, blueprint.output_qubits))
    return states


def _same(left: np.ndarray, right: np.ndarray) -> bool:
    return np.array_equal(left, right, equal_nan=left.dtype.kind in "fc")
