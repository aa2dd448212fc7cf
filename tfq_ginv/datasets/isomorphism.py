"""The graph isomorphism dataset of Larocca et al., Section V.1."""

import cirq
import networkx as nx
import numpy as np
import tensorflow as tf

from tfq_ginv.checks import positive_number, sorted_nodes
from tfq_ginv.circuits.preparations import graph_encoding
from tfq_ginv.datasets import streams
from tfq_ginv.engine import Program
from tfq_ginv.progress import mapped


def graph_isomorphism(
    graph0: nx.Graph,
    graph1: nx.Graph,
    size: int,
    seed: int | None = 0,
    *,
    time: float = 1.0,
    form: str = "states",
    dtype: str = "complex64",
    progress: bool = True,
) -> tf.data.Dataset:
    """Randomly relabelled copies of `graph0`, label 0, and of `graph1`, label 1 (Eq. 42).

    Args:
        time: How long `circuits.graph_encoding` evolves.
        form: "states", "density" or "circuits" for the encoded graph; "graphs" for its float32
            adjacency matrix. Only the two references are simulated, so a state costs O(2^n).
    """
    n = len(graph0)
    if len(graph1) != n:
        raise ValueError(f"The graphs must have equally many nodes, got {n} and {len(graph1)}.")
    streams.check_request(n, size, form, (*streams.FORMS, "graphs"))
    positive_number(time, "time")
    encodings = [graph_encoding(graph, time) for graph in (graph0, graph1)]
    same_weight = nx.isomorphism.numerical_edge_match("weight", 1)
    if nx.is_isomorphic(graph0, graph1, edge_match=same_weight):
        raise ValueError("The reference graphs are isomorphic, so the two classes are the same.")
    adjacencies = [nx.to_numpy_array(graph, sorted_nodes(graph)) for graph in (graph0, graph1)]

    def relabel(rng: np.random.Generator, label: int) -> np.ndarray:
        order = rng.permutation(n)
        return adjacencies[label][np.ix_(order, order)]

    def graphs(rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        return np.array([relabel(rng, label) for _ in range(count)])

    def circuit(rng: np.random.Generator, label: int) -> cirq.Circuit:
        return graph_encoding(nx.from_numpy_array(relabel(rng, label)), time)

    if form == "graphs":
        return streams.stream(graphs, tf.TensorSpec([n, n], tf.float32), size, seed)
    if form == "circuits":
        return streams.stream_circuits(circuit, n, size, seed)
    references = mapped(lambda c: Program(c).run().reshape((2,) * n), encodings, "Graphs", progress)

    def states(rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        tensors = [references[label].transpose(rng.permutation(n)) for _ in range(count)]
        return np.reshape(tensors, (count, 2**n))

    return streams.stream_states(states, n, size, seed, form, dtype)
