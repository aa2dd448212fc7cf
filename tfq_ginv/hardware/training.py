"""What a training step would send to its layers' samplers."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfq_ginv.backends import Backend, Blueprint, Context, Signal, Stage, Wanted
from tfq_ginv.backends.samplers import Sampled
from tfq_ginv.backends.stages import PullBack
from tfq_ginv.hardware import models
from tfq_ginv.hardware.reports import Report
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.frameworks import as_inputs
from tfq_ginv.measurement.plans import Request
from tfq_ginv.measurement.trials import Batch

Call = tuple[QuantumLayer, Blueprint, Signal]


def preview(model: Any, inputs: Any = None, *, training: bool = True) -> Report:
    """The circuits, sweeps and shots of one step on the batch `inputs`. Nothing is sent.

    It counts the layers whose backend is a sampler.

    Args:
        model: A Keras model, or one layer.
        training: False previews `model.predict` instead.

    >>> q, w = cirq.LineQubit(0), sympy.Symbol("w")
    >>> sampler = tg.devices.virtual_sampler("rainbow")
    >>> layer = tg.layers.PQC(cirq.Circuit(cirq.rx(w)(q)), cirq.Z(q), [], sampler, 100)
    >>> report = preview(layer)
    >>> report.circuits, report.sweeps, report.shots
    (3, 1, 300)
    """
    (batch,) = models.batches(inputs, most=1)
    calls = _calls(model, batch, seed=0)
    if not calls:
        raise ValueError(f"{model.name!r} calls no layer that has a sampler as its backend.")
    # Features need a gradient if they follow a trainable weight, or another layer's values.
    with _nudged(model):
        others = _calls(model, batch, seed=1)
    requests: list[Request] = []
    for (layer, blueprint, signal), (_, _, other) in zip(calls, others, strict=True):
        wanted = Wanted.WEIGHTS if layer.trainable_weights and blueprint.weights else Wanted.NOTHING
        if not np.array_equal(signal.features, other.features):
            wanted |= Wanted.FEATURES
        own = layer.backend if isinstance(layer.backend, Sampled) else Sampled(layer.backend)
        stage = layer.stage_for(blueprint, _Unsent(own, requests))
        wanted = wanted if training else Wanted.NOTHING
        output, pull_back = stage.forward(signal._replace(wanted=wanted))
        if wanted:
            pull_back(output)
    return Report.of(requests, own.processor)


class _Unsent(Sampled):
    """Notes what another backend would send."""

    def __init__(self, other: Sampled, requests: list[Request]) -> None:
        super().__init__(other.sampler, other.processor)
        self._requests = requests

    def measure(
        self, requests: list[Request], batches: Sequence[Batch], context: Context
    ) -> list[np.ndarray]:
        self._requests += requests
        return [np.zeros(batch.shape) for batch in batches]


def _calls(model: Any, batch: Any, seed: int) -> list[Call]:
    calls: list[Call] = []
    rng, known = np.random.default_rng(seed), None
    # A model may create its layers on its first call.
    while known != (known := models.quantum_layers(model)):
        calls.clear()
        with contextlib.ExitStack() as swaps:
            for layer in known:
                if Sampled.takes(layer.backend):
                    swaps.enter_context(layer.running_on(_Listener(layer, calls, rng)))
            model(as_inputs(batch, model), training=False)
    return calls


@contextlib.contextmanager
def _nudged(model: Any) -> Iterator[None]:
    weights, rng = model.get_weights(), np.random.default_rng(0)
    trainable = {id(weight) for weight in model.trainable_weights}
    model.set_weights(
        [
            value + rng.uniform(0.01, 0.1, value.shape) if id(weight) in trainable else value
            for weight, value in zip(model.weights, weights, strict=True)
        ]
    )
    try:
        yield
    finally:
        model.set_weights(weights)


@dataclasses.dataclass
class _Listener(Backend):
    layer: QuantumLayer
    calls: list[Call]
    rng: np.random.Generator

    def stage(self, blueprint: Blueprint, context: Context) -> Stage:
        return _Notes(self, blueprint)


@dataclasses.dataclass
class _Notes(Stage):
    listener: _Listener
    blueprint: Blueprint

    def forward(self, signal: Signal) -> tuple[Signal, PullBack]:
        self.listener.calls.append((self.listener.layer, self.blueprint, signal))
        values = self.listener.rng.random((len(signal.features), sum(self.blueprint.widths)))
        return Signal(values=values), models.no_gradient
