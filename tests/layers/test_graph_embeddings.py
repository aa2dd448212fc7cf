import cirq
import networkx as nx
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfq_ginv as tg

keras = tf.keras
EMBEDDED = {"node_embedding": 3, "edge_embedding": 2}


def qgcnn(depth=1, **options):
    return tg.layers.QGCNN(depth, **{"dtype": "float64", "seed": 0, **options})


def graphs_on(graph, seed=0):
    rng, n = np.random.default_rng(seed), len(graph)
    halves = rng.normal(size=(2, n, n, 3)) * nx.to_numpy_array(graph)[..., None]
    return {"adjacency": halves + halves.swapaxes(1, 2), "nodes": rng.normal(size=(2, n, 2))}


def test_outputs_on_edges_match_cirq():
    adjacency = nx.to_numpy_array(nx.Graph([(0, 1), (1, 2), (1, 3, {"weight": -0.4}), (2, 3)]))
    layer = qgcnn(2, readout=["X", "ZZ", "YZ"], pooling="edges")
    outputs, blueprint = layer(adjacency[None])[0], layer.blueprint_for(4)
    values = dict(zip(blueprint.features, adjacency[np.triu_indices(4, 1)], strict=True))
    circuit = cirq.resolve_parameters(blueprint.circuit, values | layer.symbol_values())
    state, q, expected = circuit.final_state_vector(), blueprint.qubits, np.zeros((4, 4, 4))

    def mean(word, *nodes):
        matrix = cirq.DensePauliString(word).on(*(q[node] for node in nodes)).matrix(q)
        return np.vdot(state, matrix @ state).real

    for j, k in np.argwhere(adjacency):
        mixed = (mean("YZ", j, k) + mean("YZ", k, j)) / 2
        expected[j, k] = mean("X", j), mean("X", k), mean("ZZ", j, k), mixed
    np.testing.assert_allclose(outputs, expected, atol=1e-10)


@settings(max_examples=4, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_edge_outputs_are_equivariant_unless_the_weights_are_untied(seed):
    graphs, group = graphs_on(nx.gnm_random_graph(4, 4, seed), seed), tg.groups.Symmetric(4)
    tied, untied = (qgcnn(pooling="edges", tied=t, seed=seed, **EMBEDDED) for t in (True, False))
    assert tg.testing.assert_equivariant(tied, group, graphs, output_kind="graphs") < 1e-12
    with pytest.raises(AssertionError, match="not equivariant"):
        tg.testing.assert_equivariant(untied, group, graphs, output_kind="graphs")


def test_the_circuit_sees_the_embeddings():
    graphs, layer, plain = graphs_on(nx.path_graph(4)), qgcnn(**EMBEDDED), qgcnn()
    layer(graphs)
    layer.set_weights([one + 0.3 for one in layer.get_weights()])
    symbols, node_kernel, node_bias, edge_kernel, edge_bias = layer.get_weights()
    shares = (1 + np.tanh(graphs["adjacency"] @ edge_kernel + edge_bias)) / 2
    embedded = {
        "adjacency": shares * graphs["adjacency"].any(axis=3, keepdims=True),
        "nodes": np.tanh(graphs["nodes"] @ node_kernel + node_bias),
    }
    plain(embedded)
    plain.set_weights([symbols])
    np.testing.assert_allclose(layer(graphs), plain(embedded), atol=1e-12)


def gradients(layer, graphs):
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(layer(graphs) ** 2)
    return total.numpy(), [one.numpy() for one in tape.gradient(total, layer.weights)]


def test_embeddings_train_on_light_cones():
    graphs, layer = graphs_on(nx.cycle_graph(60)), qgcnn(pooling="edges", **EMBEDDED)
    _, slopes = gradients(layer, graphs)
    start, rng = layer.get_weights(), np.random.default_rng(0)
    for index, slope in enumerate(slopes):
        step, totals = 1e-6 * rng.normal(size=slope.shape), []
        for sign in (1, -1):
            layer.set_weights(
                [one + sign * step if k == index else one for k, one in enumerate(start)]
            )
            totals.append(np.sum(layer(graphs) ** 2))
        assert np.vdot(slope, step) == pytest.approx((totals[0] - totals[1]) / 2, rel=1e-5)


@pytest.mark.parametrize("marked", [True, False])
def test_padding_changes_no_output_or_gradient(marked):
    graphs, layer = graphs_on(nx.path_graph(3)), qgcnn(pooling="edges", **EMBEDDED)
    padded = {
        "adjacency": np.full((2, 4, 4, 3), np.nan),
        "nodes": np.pad(graphs["nodes"], [(0, 0), (0, 1), (0, 0)], constant_values=np.nan),
    }
    padded["adjacency"][:, :3, :3] = graphs["adjacency"]
    if marked:
        padded["adjacency"][:, 3, 3] = -1
    else:
        padded["mask"] = np.array([[1, 1, 1, 0]] * 2, bool)
    found, expected = (tf.nest.flatten(gradients(layer, one)) for one in (padded, graphs))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-12)


def test_bad_graphs_are_still_refused():
    graphs = graphs_on(nx.path_graph(3))
    with pytest.raises(ValueError, match="needs node features"):
        qgcnn(**EMBEDDED)(graphs["adjacency"])
    for key, place, value, message in [
        ("nodes", (0, 0, 0), np.inf, "infinity"),
        ("adjacency", (0, 0, 1, 0), np.nan, "NaN"),
        ("adjacency", (0, 0, 2, 0), 1, "directed"),
        ("adjacency", (0, 1, 1, 0), 1, "self-loop"),
    ]:
        broken = {name: part.copy() for name, part in graphs.items()}
        broken[key][place] = value
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
            qgcnn(**EMBEDDED)(broken)


@pytest.mark.parametrize("chained", [False, True])
def test_training_saving_and_export(chained, tmp_path):
    graphs = {key: part.astype("f4") for key, part in graphs_on(nx.path_graph(3)).items()}
    entry = {key: keras.Input(part.shape[1:], name=key) for key, part in graphs.items()}
    layer = qgcnn(pooling="edges", dtype="float32", **EMBEDDED)
    model = keras.Model(entry, (tg.layers.Chain([layer]) if chained else layer)(entry))
    before = model.get_weights()
    model.compile(keras.optimizers.SGD(1.0), "mse")
    model.train_on_batch(graphs, np.ones((2, 3, 3, 7), "f4"))
    assert len(before) == 5
    assert all((a != b).any() for a, b in zip(before, model.get_weights(), strict=True))
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(tg.load_model(tmp_path / "model.keras")(graphs), model(graphs))
    job = tg.hardware.export(model, graphs, "rainbow")
    found = job.run(cirq.Simulator(seed=0), 10_000, progress=False)
    np.testing.assert_allclose(found, model(graphs), atol=0.04)


def test_shots_and_noise():
    graphs, options = graphs_on(nx.path_graph(3)), {"pooling": "edges", **EMBEDDED}
    noise = {"noise": cirq.depolarize(0.05)}
    exact, noisy, sampled = (
        qgcnn(**options, **more)(graphs).numpy()
        for more in ({}, noise, noise | {"repetitions": 10**5})
    )
    assert 0 < abs(sampled - noisy).max() < 0.02 < abs(noisy - exact).max()
