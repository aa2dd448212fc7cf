"""A batch without samples has an empty gradient, whatever reads it."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv import groups, layers

TURNS = cirq.Circuit(cirq.rx(sympy.Symbol("w")).on_each(cirq.LineQubit.range(2)))
LAYERS = {
    "swap test": layers.SwapTest,
    "subset": lambda: layers.SwapTest(subset=[0]),
    "noise": lambda: layers.SwapTest(noise=cirq.depolarize(0.1)),
    "shots": lambda: layers.SwapTest(repetitions=10),
    "bell": layers.BellMeasurement,
    "meyer_wallach": lambda: layers.Entanglement("meyer_wallach"),
    "concentratable": lambda: layers.Entanglement("concentratable"),
    "n_tangle": lambda: layers.Entanglement("n_tangle"),
    "diagrams": lambda: layers.Invariant(groups.Orthogonal(2), copies=2),
    "words": lambda: layers.Invariant(groups.Symmetric(2), copies=2),
    "permutations": layers.LearnedEntanglement,
    "after a circuit": lambda: layers.PQC(TURNS, tg.observables.SwapTest([0])),
}
CASES = [(name, shape) for name in LAYERS for shape in [(0, 4), (0, 4, 4)]]
LAYERS["dynamics"] = layers.BellDynamics


@pytest.mark.parametrize(("name", "shape"), [*CASES, ("dynamics", (0, 4, 4))], ids=str)
def test_an_empty_batch_has_an_empty_gradient(name, shape):
    layer, states = LAYERS[name](), tf.zeros(shape, tf.complex64)
    with tf.GradientTape() as tape:
        tape.watch(states)
        outputs = layer(states)
    for_states, *for_weights = tape.gradient(outputs, [states, *layer.trainable_weights])
    assert outputs.shape[0] == 0
    assert for_states.shape == shape
    assert not any(np.any(gradient) for gradient in for_weights)
