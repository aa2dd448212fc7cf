import cirq
import networkx as nx
import numpy as np
import pytest
import tensorflow as tf

import tfq_ginv as tg

GRAPHS = [nx.path_graph(2), nx.empty_graph(0), nx.star_graph(3), nx.empty_graph(3)]
for graph in GRAPHS:
    nx.set_edge_attributes(graph, {edge: sum(edge) % 2 for edge in graph.edges}, "kind")


def batch(graphs, edge_type=None):
    dataset = tg.datasets.from_networkx(graphs, edge_type=edge_type, edge_categories=[0, 1])
    return next(iter(dataset.batch(len(graphs))))


@pytest.mark.parametrize("edge_type", [None, "kind"])
@pytest.mark.parametrize("pooling", ["mean", "sum"])
def test_a_model_without_the_mask_sees_each_graph_as_if_alone(edge_type, pooling):
    layer, adjacency = (
        tg.layers.QGCNN(2, pooling=pooling, seed=0),
        batch(GRAPHS, edge_type)["adjacency"],
    )
    model = tf.keras.Sequential([tf.keras.Input(adjacency.shape[1:]), layer])
    for graph, outputs in zip(GRAPHS, model(adjacency), strict=True):
        alone = layer(batch([graph], edge_type))[0] if graph else 0
        np.testing.assert_allclose(outputs, alone, atol=1e-5)
    tg.testing.assert_invariant(model, tg.groups.Symmetric(4), adjacency)


def test_export_leaves_marked_padding_out():
    layer, adjacency = tg.layers.QGCNN(1, seed=0), batch(GRAPHS)["adjacency"]
    model = tf.keras.Sequential([tf.keras.Input((4, 4)), layer])
    job = tg.hardware.export(model, adjacency, processor="rainbow")
    estimates = job.run(cirq.Simulator(seed=0), repetitions=4000)
    np.testing.assert_allclose(estimates, layer(batch(GRAPHS)), atol=0.05)


def test_marked_padding_is_no_node_to_other_readers():
    edge = batch(GRAPHS)["adjacency"][0].numpy()
    assert len(tg.groups.Automorphisms(edge).elements()) == 4
    with pytest.raises(ValueError, match="self-loop"):
        tg.circuits.graph_encoding(nx.from_numpy_array(edge))
