"""Moves a trained model to another backend."""

from typing import Any

import cirq

from tfq_ginv.backends.options import Options
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.chain import Chain


def set_backend(
    model: Any,
    backend: Any = "native",
    repetitions: int | None = None,
    noise: cirq.NOISE_MODEL_LIKE = None,
    **options: Any,
) -> None:
    """Makes every measuring layer of a model, or one layer, run with these options, in place.

    The options are those of `QuantumLayer`; any that is not given returns to its default. The
    weights stay. If one layer refuses the options, none changes. Every model and `tf.function` that
    holds the layers follows at once.

    >>> layer = tg.layers.SwapTest(seed=0)
    >>> set_backend(layer, repetitions=100)
    >>> layer.repetitions
    100
    """
    chosen, everything = Options(backend, repetitions, noise, **options), [*model._flatten_layers()]
    joined = {part for layer in everything if isinstance(layer, Chain) for part in layer.layers}
    layers = [one for one in everything if isinstance(one, QuantumLayer) and one not in joined]
    if not layers:
        raise ValueError(f"{model.name!r} holds no quantum layer.")
    states = [one for one in layers if one._layout and one._layout.readout is None]
    if states and (chosen.backend != "native" or noise is not None or states == layers):
        raise ValueError(
            f"The layer {states[0].name!r} outputs states, which shots, noise and other backends "
            "cannot hand to a next layer here. Join the layers with tfq_ginv.layers.Chain."
        )
    before = {layer: layer._options for layer in layers if layer not in states}
    try:
        for layer in before:
            layer._configure(chosen)
    except Exception:
        for layer, own in before.items():
            layer._configure(own)
        raise
