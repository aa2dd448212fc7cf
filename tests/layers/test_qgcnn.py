import cirq
import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfq_ginv as tg

GENERATORS = [("ZZ", "X"), ("XX", "YY", "Z"), ("XX+YY", "Z"), ("ZZ+X",), ("XZ", "Y")]


def random_graphs(seed, batch, n, types=2, features=2):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((batch, types, n, n)) * (rng.random((batch, types, n, n)) < 0.6), 1)
    adjacency = np.moveaxis(upper + upper.swapaxes(2, 3), 1, 3)
    return {"adjacency": adjacency, "nodes": rng.normal(size=(batch, n, features))}


def relabelled(graphs, order):
    moved = {key: value[:, order] for key, value in graphs.items()}
    return moved | {"adjacency": moved["adjacency"][:, :, order]}


def qgcnn(*arguments, **options):
    return tg.layers.QGCNN(*arguments, dtype="float64", seed=0, **options)


def dense_outputs(layer, adjacency, nodes):
    """The mean-pooled X, Y, Z and ZZ of one graph, from dense exponentials."""
    n, _, types = adjacency.shape
    qubits, w = cirq.LineQubit.range(n), {str(k): v for k, v in layer.symbol_values().items()}

    def pauli(word, *sites):
        return cirq.DensePauliString(word).on(*(qubits[site] for site in sites)).matrix(qubits)

    def dot(stem, values):
        return sum(w[f"{stem}{k}"] * value for k, value in enumerate(values))

    def term(name, word):
        if len(word) == 1:
            angles = [w[name] + dot(f"{name}_feature", x) for x in nodes]
            return sum(angle * pauli(word, v) for v, angle in enumerate(angles))
        pairs = [
            (j, k) for j in range(n) for k in range(n) if j < k or (j > k and len({*word}) > 1)
        ]
        return sum(dot(f"{name}_type", adjacency[j, k]) * pauli(word, j, k) for j, k in pairs)

    hamiltonians = [sum(dot("encode_input", x) * pauli("Y", v) for v, x in enumerate(nodes))]
    for p in range(layer.depth):
        for q, generator in enumerate(layer.generators):
            hamiltonians.append(sum(term(f"w_{p}_{q}_{s}", s) for s in generator.split("+")))
    state = np.full(2**n, 2 ** (-n / 2))
    for hamiltonian in hamiltonians:
        state = scipy.linalg.expm(-0.5j * hamiltonian) @ state
    observables = [sum(pauli(letter, v) for v in range(n)) / n for letter in "XYZ"]
    for weights in np.moveaxis(adjacency, 2, 0):
        edges = sum(weights[j, k] * pauli("ZZ", j, k) for j, k in np.argwhere(weights))
        observables.append(edges / weights.sum())
    assert len(observables) == 3 + types
    return [np.vdot(state, observable @ state).real for observable in observables]


@pytest.mark.parametrize("generators", GENERATORS)
def test_matches_dense_evolution(generators):
    layer, graphs = qgcnn(2, generators), random_graphs(1, 3, 4)
    outputs = layer(graphs)
    expected = [dense_outputs(layer, *graph) for graph in zip(*graphs.values(), strict=True)]
    np.testing.assert_allclose(outputs, expected, atol=1e-11)


@settings(max_examples=15)
@given(st.sampled_from(GENERATORS), st.integers(0, 999), st.permutations(range(5)))
def test_invariant_and_equivariant(generators, seed, order):
    graphs = random_graphs(seed, 2, 5)
    pooled, per_node = qgcnn(2, generators), qgcnn(2, generators, pooling=None)
    np.testing.assert_allclose(pooled(relabelled(graphs, order)), pooled(graphs), atol=1e-11)
    expected = per_node(graphs).numpy()[:, order]
    np.testing.assert_allclose(per_node(relabelled(graphs, order)), expected, atol=1e-11)


def test_the_untied_network_is_not_invariant():
    layer, graphs = qgcnn(2, tied=False), random_graphs(0, 2, 5)
    assert abs(layer(relabelled(graphs, [1, 0, 2, 4, 3])) - layer(graphs)).numpy().max() > 1e-2


@pytest.mark.parametrize("pooling", ["mean", "sum", None])
def test_padding_changes_nothing_wherever_it_is(pooling):
    layer, graphs = qgcnn(2, pooling=pooling), random_graphs(1, 4, 6)
    mask = np.array([[1, 0, 1, 1, 0, 1], [1] * 6, [0, 0, 0, 1, 0, 0], [0, 1, 1, 0, 1, 1]], bool)
    padded = {key: value.copy() for key, value in graphs.items()} | {"mask": mask}
    padded["adjacency"][~mask] = padded["nodes"][~mask] = np.nan
    outputs = layer(padded).numpy()
    for k, live in enumerate(mask):
        alone = layer(relabelled({key: v[k : k + 1] for key, v in graphs.items()}, live))[0]
        np.testing.assert_allclose(outputs[k] if pooling else outputs[k, live], alone, atol=1e-12)
    assert pooling or not outputs[~mask].any()


def test_a_graph_costs_its_own_size_not_the_padded_one():
    layer, adjacency = qgcnn(2), np.zeros((1, 60, 60))
    adjacency[0, :5, :5] = path = nx.to_numpy_array(nx.path_graph(5))
    outputs = layer({"adjacency": adjacency, "mask": np.arange(60)[None] < 5})
    np.testing.assert_allclose(outputs, layer(path[None]), atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{}, {"readout": "X", "pooling": None}, {"generators": ["XX", "ZZ+Z"]}, {"generators": ["XZ"]}],
)
def test_light_cones_agree_with_whole_graphs(options):
    layer, rng = qgcnn(1 if "generators" in options else 2, **options), np.random.default_rng(0)
    forest = nx.disjoint_union(nx.cycle_graph(8), nx.path_graph(6))
    graphs = [nx.path_graph(14), forest, nx.random_labeled_tree(14, seed=0)]
    adjacency = tf.constant(np.array([nx.to_numpy_array(graph) for graph in graphs]) * 0.8)
    nodes, mask = tf.constant(rng.normal(size=(3, 14, 1))), rng.random((3, 14)) < 0.95
    inputs, results = {"adjacency": adjacency, "nodes": nodes, "mask": mask}, []
    for watched in ([nodes], [nodes, adjacency]):
        with tf.GradientTape() as tape:
            tape.watch(watched)
            outputs = layer(inputs)
            loss = tf.reduce_sum(outputs**3)
        results.append([outputs, *tape.gradient(loss, [layer.trainable_weights[0], *watched])])
    assert layer.cost(inputs).method == "light cones"
    assert results[1].pop()[0, 0, 3] != 0, "an absent edge has a gradient too"
    for cones, whole in zip(*results, strict=True):
        np.testing.assert_allclose(cones, whole, atol=1e-10)


def test_light_cones_never_give_a_wrong_gradient_for_edges():
    layer, ring = qgcnn(1), tf.constant(nx.to_numpy_array(nx.cycle_graph(14))[None])
    compiled = tf.function(layer)
    compiled(ring)
    with tf.GradientTape() as tape:
        tape.watch(ring)
        outputs = compiled(ring)
    with pytest.raises(tf.errors.OpError, match="light cones"):
        tape.gradient(outputs, ring)


def test_a_ring_of_hundreds_of_nodes_looks_locally_like_a_small_one():
    layer = qgcnn(3)
    large, small = (layer(nx.to_numpy_array(nx.cycle_graph(n))[None]) for n in (300, 10))
    np.testing.assert_allclose(large, small, atol=1e-12)


def test_an_isolated_node_is_not_padding():
    layer, edge = qgcnn(2), np.array([[[0.0, 1], [1, 0]]])
    with_isolated = layer(np.pad(edge, [(0, 0), (0, 1), (0, 1)]))
    assert with_isolated[0, 0].numpy() == pytest.approx((2 * layer(edge)[0, 0].numpy() + 1) / 3)


def test_poolings_agree():
    graphs = nx.to_numpy_array(nx.lollipop_graph(3, 2))[None]
    mean, total, per_node = (qgcnn(2, pooling=p)(graphs).numpy() for p in ("mean", "sum", None))
    np.testing.assert_allclose(total, mean * [5, 5])
    np.testing.assert_allclose(per_node.sum(1), total * [1, 2])


@pytest.mark.parametrize("options", [{}, {"generators": ["XX+YY", "Z"]}, {"tied": False}])
@pytest.mark.parametrize("sizes", [[4, 4, 4], [4, 1, 3]])
def test_gradients_for_weights_edges_and_nodes(options, sizes):
    layer, graphs = qgcnn(2, pooling="sum", **options), random_graphs(2, 3, 4)
    mask, ways = tf.sequence_mask(sizes), random_graphs(3, 3, 4)
    variables = {key: tf.Variable(value) for key, value in graphs.items()}

    def loss():
        tensors = {key: tf.convert_to_tensor(value) for key, value in variables.items()}
        return tf.reduce_sum(layer(tensors | {"mask": mask}) ** 3)

    with tf.GradientTape() as tape:
        value = loss()
    sources = [*variables.values(), layer.symbol_weights]
    directions = [*ways.values(), np.cos(np.arange(sources[-1].shape[0]))]
    for source, gradient, way in zip(
        sources, tape.gradient(value, sources), directions, strict=True
    ):
        source.assign_add(1e-6 * way)
        above = loss()
        source.assign_sub(2e-6 * way)
        assert np.vdot(gradient, way) == pytest.approx(float(above - loss()) / 2e-6, rel=1e-5)
        source.assign_add(1e-6 * way)


def test_default_readouts_are_informative():
    graphs = np.array([nx.to_numpy_array(nx.gnp_random_graph(6, 0.5, seed)) for seed in range(20)])
    for generators in GENERATORS:
        assert qgcnn(3, generators)(graphs).numpy().std(axis=0).min() > 1e-3


def test_separates_graphs_that_colour_refinement_cannot():
    pair = [nx.circular_ladder_graph(5), nx.petersen_graph()]
    assert len({nx.weisfeiler_lehman_graph_hash(graph) for graph in pair}) == 1
    outputs = tg.layers.QGCNN(4, seed=0)(np.array([nx.to_numpy_array(g) for g in pair])).numpy()
    assert abs(outputs[0] - outputs[1]).max() > 1e-3


def test_fits_batches_of_changing_size():
    graphs = [make(n) for n in range(3, 8) for make in (nx.cycle_graph, nx.path_graph)]
    data = tg.datasets.from_networkx(graphs, [1, 0] * 5).padded_batch(4)
    inputs = {
        key: tf.keras.Input(tuple(spec.shape[1:]), dtype=spec.dtype.name)
        for key, spec in data.element_spec[0].items()
    }
    features = tg.layers.QGCNN(2, seed=0)(inputs)
    model = tf.keras.Model(inputs, tf.keras.layers.Dense(1, kernel_initializer="ones")(features))
    model.compile(tf.keras.optimizers.Adam(0.05), "mse")
    losses = model.fit(data.repeat(10), epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]


EDGE = np.array([[[0.0, 1], [1, 0]]])
BAD_INPUT = {
    r"directed: adjacency\[0, 1\] is 1": lambda: qgcnn(1)(np.triu(EDGE)),
    "self-loop at node 0": lambda: qgcnn(1)(EDGE + np.eye(2)),
    "NaN or infinity in its adjacency": lambda: qgcnn(1)(EDGE * np.nan),
    r"shape \[batch, n, n\]": lambda: qgcnn(1)(np.zeros((1, 2, 3))),
    "real numbers": lambda: qgcnn(1)(EDGE * 1j),
    "optionally 'nodes' and 'mask'": lambda: qgcnn(1)({"adjacency": EDGE, "node": EDGE}),
    "node features": lambda: qgcnn(1)({"adjacency": EDGE, "nodes": np.ones((1, 3, 1))}),
    "The mask must be": lambda: qgcnn(1)({"adjacency": EDGE, "mask": np.ones((1, 3))}),
    "45 nodes.*memory": lambda: qgcnn(1)(np.ones((1, 45, 45)) - np.eye(45)),
    "fixed number of nodes": lambda: qgcnn(1, tied=False)(tf.keras.Input((None, None))),
    "'ZZZ'": lambda: qgcnn(1, ["ZZZ"]),
    "call the layer": lambda: tg.layers.QGCNN(1).blueprint_for(3),
    "depth must": lambda: qgcnn(0),
    "`pooling`": lambda: qgcnn(1, pooling="max"),
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_names_its_cause(cause):
    with pytest.raises((ValueError, TypeError, MemoryError), match=cause):
        BAD_INPUT[cause]()


def padded_path(mark):
    adjacency = np.zeros((1, 5, 5), "float32")
    adjacency[0, :3, :3] = nx.to_numpy_array(nx.path_graph(3))
    adjacency[0, [3, 4], [3, 4]] = mark
    return adjacency


@pytest.mark.parametrize("pooling", ["mean", "sum"])
def test_marked_padding_needs_no_mask(pooling):
    layer = tg.layers.QGCNN(2, pooling=pooling, seed=0)
    np.testing.assert_allclose(layer(padded_path(-1)), layer(padded_path(0)[:, :3, :3]), atol=1e-6)
    np.testing.assert_array_equal(layer(-np.eye(3, dtype="float32")[None]), [[0, 0]])


def test_a_model_cannot_drop_the_mask():
    adjacency = tf.keras.Input((5, 5), name="adjacency")
    model = tf.keras.Model({"adjacency": adjacency}, tg.layers.QGCNN(1)(adjacency))
    graphs = {"adjacency": padded_path(0), "mask": np.arange(5)[None] < 3}
    for call in (model, model.predict):
        with pytest.raises(ValueError, match="'mask'"):
            call(graphs)
    assert model({"adjacency": padded_path(0)}).shape == (1, 2)
