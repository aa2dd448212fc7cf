"""Three studies from start to end, written from the manual alone."""

import cirq
import networkx as nx
import numpy as np
import pytest
import tensorflow as tf
from sklearn.svm import SVC

import tfq_ginv as tg

keras = tf.keras
BONDS = {"single": 1.0, "double": 1.8, "aromatic": 1.4}


@pytest.fixture
def rng():
    keras.utils.set_random_seed(0)
    return np.random.default_rng(0)


def molecule(rng, atoms):
    graph = nx.Graph()
    for atom in range(atoms):
        graph.add_node(atom, element=str(rng.choice([*"CNO"])))
        if atom:
            graph.add_edge(atom, int(rng.integers(atom)), bond=str(rng.choice([*BONDS])))
    return graph


def energy(graph):
    oxygens = sum(element == "O" for _, element in graph.nodes(data="element"))
    return sum(BONDS[bond] for *_, bond in graph.edges(data="bond")) + oxygens / 2


def test_regression_on_molecules_with_bond_types(rng, tmp_path):
    kinds = {"node_label": "element", "edge_type": "bond"}
    fixed = {"node_categories": [*"CNO"], "edge_categories": [*BONDS]}
    molecules = [molecule(rng, 3 + k % 3) for k in range(96)]
    data = tg.datasets.from_networkx(molecules, energy, **kinds, **fixed)
    validation, train = data.take(32).batch(32), data.skip(32).batch(16).cache().repeat(25)
    inputs = {
        key: keras.Input((None,) * (1 + (key == "adjacency")) + tail, dtype=dtype, name=key)
        for key, tail, dtype in [
            ("adjacency", (3,), None),
            ("nodes", (3,), None),
            ("mask", (), "bool"),
        ]
    }
    features = tg.layers.QGCNN(depth=2, pooling="sum")(inputs)
    model = keras.Model(inputs, keras.layers.Dense(1)(features))
    model.compile(keras.optimizers.Adam(0.05), "mse")
    history = model.fit(train, validation_data=validation, shuffle=False, verbose=0).history
    assert history["val_loss"][-1] < np.var([*map(energy, molecules[:32])]) / 4

    model.save(tmp_path / "energy.keras")
    loaded = tg.load_model(tmp_path / "energy.keras")
    larger = tg.datasets.from_networkx([molecule(rng, 7)], **kinds, **fixed)
    graphs = next(iter(larger.batch(1)))
    np.testing.assert_array_equal(loaded(graphs), model(graphs))
    tg.testing.assert_invariant(loaded, tg.groups.Symmetric(7), graphs, samples=1)

    lacks_types = tg.datasets.from_networkx([molecule(rng, 2)], **kinds)
    with pytest.raises(ValueError, match="edge_categories"):
        loaded.get_layer(index=-2)(next(iter(lacks_types.batch(1))))


def test_four_classes_under_a_home_made_group_beside_the_kernels(rng):
    flip = cirq.Circuit(cirq.X.on_each(cirq.LineQubit.range(4)))
    group = tg.groups.Generated([[1, 2, 3, 0], flip])
    necklaces, labels = (
        np.array([[0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 1], [0, 0, 0, 1]]),
        np.arange(120) % 4,
    )
    beads = np.array([np.roll(necklaces[k], rng.integers(4)) ^ rng.integers(2) for k in labels])
    x = (np.pi * beads + rng.normal(0, 0.3, beads.shape)).astype("float32")
    encoding = tg.feature_maps.Rotation(4, num_features=4)

    layers = [tg.layers.Equivariant(group, 1), tg.layers.Invariant(group, units=4, locality=2)]
    model = keras.Sequential([keras.Input((4,)), tg.layers.FeatureMap(encoding), *layers])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.1), loss)
    model.fit(
        tf.data.Dataset.from_tensors((x[:8], labels[:8])).repeat(50), shuffle=False, verbose=0
    )
    circuit = np.mean(np.argmax(model(x[8:]), axis=1) == labels[8:])
    invariant, plain = (
        SVC(kernel=tg.kernels.FidelityKernel(symmetry, encoding), C=10)
        .fit(x[:8], labels[:8])
        .score(x[8:], labels[8:])
        for symmetry in (group, None)
    )
    assert min(circuit, invariant) > 0.9
    assert plain < 0.8
    np.testing.assert_allclose(model(np.pi - np.roll(x, 1, axis=1)), model(x), atol=1e-4)


def test_noisy_two_copy_experiment_from_own_circuits_to_a_processor(rng):
    a, b = qubits = cirq.GridQubit.rect(1, 2)
    labels = np.arange(8) % 2
    circuits = [
        cirq.Circuit(cirq.ry(0.1 + 1.4 * k)(a), cirq.CNOT(a, b), cirq.rx(rng.uniform(0, 6))(a))
        for k in labels
    ]
    data = tg.datasets.from_circuits(circuits, labels).batch(8)
    test = tg.layers.SwapTest(
        [b], qubits=qubits, noise=cirq.depolarize(0.01), repetitions=500, seed=0
    )
    assert test.subset == (1,)
    model = keras.Sequential([keras.Input((), dtype="string"), test, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.3), keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(data.repeat(100), shuffle=False, verbose=0)

    job = tg.hardware.export(model, circuits[:4], processor="rainbow")
    sampler = tg.devices.virtual_sampler("rainbow", seed=0)
    logits, errors = job.run(sampler, 1000, return_errors=True, correct_readout=True)
    assert (logits[:, 0] * (2 * labels[:4] - 1) > 3 * errors[:, 0]).all()
