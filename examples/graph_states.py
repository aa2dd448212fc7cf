"""Learns from its graph state whether a graph on 50 nodes is bipartite.

Each graph is a union of short cycles, with its nodes in random order. Every node has two
neighbours, so message passing cannot tell the classes apart, and each single qubit is maximally
mixed. The model treats all qubits alike, so it needs only the states' blocks of total spin: 23,426
numbers in place of 2^50. They are computed once, component by component, and cached.
"""

import argparse
import itertools

import cirq
import networkx as nx
import numpy as np
import sympy
import tensorflow as tf

import tfq_ginv as tg

keras = tf.keras


def cycles(n: int, *, bipartite: bool, rng: np.random.Generator) -> nx.Graph:
    """Cycles of 3 to 6 nodes. The graph is bipartite if all are even."""
    while True:
        lengths = rng.choice([4, 6] if bipartite else [3, 4, 5, 6], n)
        lengths = lengths[np.cumsum(lengths) <= n]
        if lengths.sum() == n and bipartite != (lengths % 2).any():
            graph = nx.disjoint_union_all(map(nx.cycle_graph, lengths))
            return nx.relabel_nodes(graph, dict(enumerate(rng.permutation(n).tolist())))


def graph_states(qubits: list[cirq.LineQubit], size: int, seed: int) -> tf.data.Dataset:
    rng, labels, circuits = np.random.default_rng(seed), np.arange(size) % 2, []
    for label in labels:
        edges = cycles(len(qubits), bipartite=bool(label), rng=rng).edges
        couplings = (cirq.CZ(qubits[a], qubits[b]) for a, b in edges)
        circuits.append(cirq.Circuit(cirq.H.on_each(qubits), couplings))
    data = tg.datasets.from_circuits(circuits, labels, qubits=qubits).batch(32)
    return data.map(lambda batch, labels: (tg.datasets.to_blocks(batch, qubits), labels)).cache()


def on_all_pairs(pauli: cirq.Pauli, qubits: list[cirq.LineQubit]) -> cirq.PauliSum:
    pairs = itertools.combinations(qubits, 2)
    return cirq.PauliSum.from_pauli_strings([pauli(a) * pauli(b) for a, b in pairs])


def build(qubits: list[cirq.LineQubit], depth: int, seed: int) -> keras.Model:
    n, circuit = len(qubits), cirq.Circuit()
    sums = [on_all_pairs(pauli, qubits) for pauli in (cirq.X, cirq.Y, cirq.Z)]
    for layer in range(depth):
        twist, x, y = sympy.symbols(f"twist_{layer} x_{layer} y_{layer}")
        # The other qubits' field on a qubit is about sqrt(n), so this keeps a twist near 1.
        circuit.append(tg.gates.evolve(sums[2], twist / (4 * n**0.5)))
        circuit.append([cirq.rx(x).on_each(qubits), cirq.ry(y).on_each(qubits)])
    readouts = [total / n for total in sums]
    readouts += [sum(map(pauli, qubits)) / n**0.5 for pauli in (cirq.X, cirq.Y, cirq.Z)]
    small = keras.initializers.RandomNormal(stddev=0.3, seed=seed)
    entries = (n + 1) * (n + 2) * (n + 3) // 6
    inputs = {"blocks": keras.Input((entries,), dtype="complex64", name="blocks")}
    values = tg.layers.PQC(circuit, readouts, initializer=small)(inputs)
    # The readouts differ from graph to graph by a few hundredths.
    values = keras.layers.BatchNormalization(momentum=0.5, epsilon=1e-6)(values)
    model = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="zeros")(values))
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    accuracy = keras.metrics.BinaryAccuracy("accuracy", threshold=0.0)
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.05, 150)),
        loss,
        metrics=[accuracy],
    )
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=50, help="an even number, at least 6")
    parser.add_argument("--graphs", type=int, default=128, help="for training, and as many to test")
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.nodes % 2 or options.nodes < 6:
        parser.error("--nodes must be even, and at least 6.")
    qubits = cirq.LineQubit.range(options.nodes)
    train, test = (graph_states(qubits, options.graphs, 2 * options.seed + k) for k in (0, 1))
    print(f"{options.graphs} training and {options.graphs} test graphs on {options.nodes} qubits")
    for name, depth in {
        "readouts alone": 0,
        f"after {options.depth} layers": options.depth,
    }.items():
        model = build(qubits, depth, options.seed)
        model.fit(train.repeat(), steps_per_epoch=170, shuffle=False, verbose=0)
        scores = (model.evaluate(data, verbose=0)[1] for data in (train, test))
        print("{:16} training accuracy {:.3f}, test accuracy {:.3f}".format(name, *scores))


if __name__ == "__main__":
    main()
