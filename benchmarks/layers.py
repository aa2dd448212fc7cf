"""Times each layer through each interface: `python -m benchmarks.layers [QUBITS...]`.

All figures are milliseconds. Steps are value and gradient, at batches of 1, 13 and 1,000.
"""

import functools
import sys
import tempfile
from pathlib import Path

import cirq
import networkx as nx
import numpy as np
import sympy
import tensorflow as tf

import tfq_ginv as tg
from benchmarks.timing import median_seconds, timed

keras = tf.keras
BATCHES = (1, 13, 1000)


def cases(n):
    """Each layer's name, its kind or shape of input, and a function from options to the layer."""
    layers, qubits, x = tg.layers, cirq.LineQubit.range(n), sympy.symbols(f"x:{n}")
    ansatz, z = tg.circuits.hardware_efficient(qubits, 3), cirq.Z(qubits[0])
    encode = cirq.Circuit(cirq.ry(sympy.atan(one)).on(q) for one, q in zip(x, qubits, strict=True))
    anneal = tg.feature_maps.Adiabatic(tg.hamiltonians.ising(n), 10, 100)
    mean_z = sum(map(cirq.Z, qubits)) / n
    yield "PQC, features", "features", lambda **o: layers.PQC(encode + ansatz, mean_z, x, **o)
    yield "PQC, states", "states", lambda **o: layers.PQC(ansatz, z, **o)
    yield "PQC, shots", "states", lambda **o: layers.PQC(ansatz, z, repetitions=1000, **o)
    yield (
        "Chain",
        "features",
        lambda **o: layers.Chain(
            [layers.State(encode + ansatz, x, **o), layers.SwapTest([0], **o)]
        ),
    )
    yield "QGCNN", "graphs", lambda **o: layers.QGCNN(3, **o)
    yield "SwapTest", "states", lambda **o: layers.SwapTest(range(n // 2), **o)
    yield "BellMeasurement", "states", layers.BellMeasurement
    yield "Meyer-Wallach", "states", lambda **o: layers.Entanglement("meyer_wallach", **o)
    yield "Invariant, S_n", "states", lambda **o: layers.Invariant(tg.groups.Symmetric(n), **o)
    yield (
        "Equivariant, cyclic",
        "states",
        lambda **o: layers.Equivariant(tg.groups.Cyclic(n), 3, mean_z, **o),
    )
    yield "FeatureMap, anneal", "scalars", lambda **o: layers.FeatureMap(anneal, mean_z, **o)
    yield "QCNN, SU(2)", "states", lambda **o: layers.QCNN(tg.groups.SU2(n), **o)
    side = 2 ** (n // 3) + 1
    for name, space, shape in [
        ("set", tg.spaces.Set(n, 2), (n, 2)),
        (f"set of {5 * n}", tg.spaces.Set(5 * n, 2), (5 * n, 2)),
        ("points", tg.spaces.Points(n), (n, 3)),
        (f"{side} x {side} image", tg.spaces.Image(side, side), (side, side)),
    ]:
        yield f"Network, {name}", shape, functools.partial(layers.InvariantNetwork, space, 2)


def inputs(kind, n, dtype):
    rng, batch = np.random.default_rng(0), max(BATCHES)
    if isinstance(kind, tuple):
        return rng.normal(size=(batch, *kind)).astype(dtype)
    if kind == "states":
        states = rng.normal(size=(batch, 2 ** (n + 1))).astype(dtype)
        states /= np.linalg.norm(states, axis=1, keepdims=True)
        return states.view(np.result_type(dtype, np.complex64))
    if kind == "graphs":
        graphs = (nx.gnp_random_graph(n, 0.5, seed) for seed in range(batch))
        return np.array([nx.to_numpy_array(graph) for graph in graphs], dtype)
    return rng.random((batch, n if kind == "features" else 1)).astype(dtype)


def step_seconds(layer, data):
    @tf.function(input_signature=[tf.TensorSpec((None, *data.shape[1:]), data.dtype)])
    def step(batch):
        with tf.GradientTape() as tape:
            tape.watch([] if layer.trainable_weights else batch)
            outputs = layer(batch)
        return tape.gradient(outputs, layer.trainable_weights or batch)

    step(data[:1])
    return [
        median_seconds(lambda b=b: step(b), 0.1)
        for b in map(tf.constant, (data[:k] for k in BATCHES))
    ]


def row(make, kind, n):
    data = inputs(kind, n, "float32")
    layer, build = timed(make)
    _, first = timed(layer, data[:13])
    steps = step_seconds(layer, data)
    double = step_seconds(make(dtype="float64"), inputs(kind, n, "float64"))[-1]
    start = keras.Input(data.shape[1:], dtype=data.dtype.name)
    model = keras.Model(start, keras.layers.Dense(1)(layer(start)))
    model.compile("adam", "mse")
    batches = tf.data.Dataset.from_tensor_slices((data, np.zeros(len(data)))).batch(32)
    fit = functools.partial(model.fit, shuffle=False)
    fit(batches.take(1), verbose=0)
    model.predict(batches.take(1), verbose=0)
    epoch, predict = (timed(run, batches, verbose=0)[1] for run in (fit, model.predict))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.keras"
        stored = timed(model.save, path)[1] + timed(tg.load_model, path)[1]
    return [build, first, *steps, double, epoch, predict, stored]


def cell(seconds):
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.01 else f"{1e3 * seconds:.1f}"


def main():
    titles = (
        "build, first call, step of 1, 13, 1000, 1000 in double, fit 1000, predict, save and load"
    )
    print("| layer | qubits | " + titles.replace(", ", " | ") + " |\n|---|" + "--:|" * 10)
    for n in map(int, sys.argv[1:] or (5, 11)):
        for name, kind, make in cases(n):
            cells = map(cell, row(make, kind, n))
            print(f"| {name} | {n} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
