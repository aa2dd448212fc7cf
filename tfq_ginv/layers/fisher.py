"""A layer's quantum Fisher information on a batch that has reached its stage."""

import dataclasses
import functools
import weakref
from typing import cast

import numpy as np

from tfq_ginv.backends.fisher import fisher_stage
from tfq_ginv.backends.graphs.batches import Graphs
from tfq_ginv.backends.options import Missing
from tfq_ginv.backends.stages import Signal, Stage, Wanted
from tfq_ginv.layers.base import QuantumLayer
from tfq_ginv.layers.graph_feed import GraphFeed

# By the stage on which a layer runs, so that they go when its noise changes.
_stages: weakref.WeakKeyDictionary[Stage, Stage] = weakref.WeakKeyDictionary()


def fisher_matrices(layer: QuantumLayer, signal: Signal) -> np.ndarray:
    """[batch, weights, weights], exact and in double precision on whatever backend it runs."""
    count, is_graph = len(layer.blueprint.weights), isinstance(layer.feed, GraphFeed)
    matrices = np.zeros((len(signal.adjacency if is_graph else signal.features), count, count))
    if not matrices.size:
        return matrices
    if (own := layer._runner.stage) not in _stages or isinstance(own, Missing):
        _stages[own] = _stage(cast(QuantumLayer, weakref.proxy(layer)))
    stage, signal = _stages[own], signal._replace(wanted=Wanted.NOTHING, replays=None)
    if not is_graph:
        return stage.forward(signal)[0].values
    # Graphs of different sizes have states of different sizes, so each runs alone.
    for k, matrix in enumerate(matrices):
        fields = {name: getattr(signal, name) for name in ("adjacency", "nodes", "mask")}
        graph = {name: one[k : k + 1] for name, one in fields.items() if one is not None}
        if (found := stage.forward(signal._replace(**graph))[0].values).size:
            matrix[:] = found[0]
    return matrices


def _stage(layer: QuantumLayer) -> Stage:
    if isinstance(layer.noise, Missing):
        return layer.noise
    context = layer._options.context(np.dtype(complex), layer._runner.rng, layer.mixed)
    context = dataclasses.replace(context, trajectories=None)

    @functools.cache
    def sized(n: int | None) -> Stage:
        return fisher_stage(
            layer.blueprint if n == layer._size else layer._blueprint_on(n), context
        )

    if isinstance(layer.feed, GraphFeed):
        return Graphs(sized, context.dtype, channels=0, compact=layer._size is None)
    return sized(layer._size)
