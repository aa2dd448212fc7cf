"""QGCNN on public graph data, which you download yourself.

python -m benchmarks.graphs pairs FILE.g6     # pairs on lines 1-2, 3-4, ..., as in BREC
python -m benchmarks.graphs molecules FOLDER  # a TU folder with two classes, such as MUTAG
"""

import itertools
import sys
import time
from functools import partial

import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from tqdm.auto import tqdm

import tfq_ginv as tg

keras = tf.keras

# Fixed beforehand, and the same for every fold.
DEPTH, CIRCUITS, EPOCHS, BATCH, RATE = 1, 4, 40, 42, 0.05
RANDOM_CIRCUITS = 8
EMBEDDINGS = {"node_embedding": 2, "edge_embedding": 1}


def pairs(path):
    """Whether an untrained layer tells each pair apart, by more than relabelling moves it."""
    data = tg.datasets.from_graph6(path)
    adjacency = next(data.batch(len(data)).as_numpy_iterator())
    order = np.random.default_rng(0).permutation(adjacency.shape[1])
    for seed in range(5):
        layer = tg.layers.QGCNN(4, seed=seed)
        outputs = layer(adjacency).numpy()
        noise = np.abs(layer(adjacency[:, order][:, :, order]) - outputs).max()
        gaps = np.abs(outputs[::2] - outputs[1::2]).max(axis=1)
        print(
            f"seed {seed}: {np.sum(gaps > 10 * noise)} of {len(gaps)} pairs separated; smallest "
            f"gap {gaps.min():.1e}, largest change on relabelling {noise:.1e}"
        )


class SumByAtom(keras.layers.Layer):
    """For each type of atom, how many there are and the sums of their readouts."""

    def call(self, inputs):
        atoms, readouts = inputs
        values = tf.concat([tf.ones_like(readouts[..., :1]), readouts], axis=2)
        return tf.matmul(atoms, values, transpose_a=True)


def learned_features(graphs, labels, train):
    """The features of all the graphs, from a network that has seen the rows `train`."""
    keras.utils.set_random_seed(0)
    inputs = {k: keras.Input(v.shape[1:], dtype=v.dtype.name, name=k) for k, v in graphs.items()}
    # One circuit alone often stops in a poor minimum.
    circuits = [tg.layers.QGCNN(DEPTH, pooling=None, **EMBEDDINGS) for _ in range(CIRCUITS)]
    readouts = keras.layers.Concatenate()([circuit(inputs) for circuit in circuits])
    features = keras.layers.Flatten()(SumByAtom()([inputs["nodes"], readouts]))
    centred = keras.layers.Lambda(lambda batch: batch - tf.reduce_mean(batch, axis=0))(features)
    penalty = keras.regularizers.L2(0.5 / len(train))  # That of LogisticRegression.
    model = keras.Model(inputs, keras.layers.Dense(1, kernel_regularizer=penalty)(centred))
    data = tf.data.Dataset.from_tensor_slices(
        ({key: value[train] for key, value in graphs.items()}, labels[train])
    )
    data = data.shuffle(len(train)).batch(BATCH, drop_remainder=True).repeat(EPOCHS)
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(RATE, len(data)))
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(data, shuffle=False, verbose=0)
    return keras.Model(inputs, features)(graphs).numpy()


def untrained_features(graphs):
    """For each depth and each view of the molecules, the summed readouts of random circuits."""
    bonds = {key: graphs[key] for key in ("adjacency", "mask")}
    shape = bonds | {"adjacency": bonds["adjacency"].max(axis=3)}
    views = [(shape, {}), (bonds, {}), (graphs, EMBEDDINGS)]
    rng, found = np.random.default_rng(0), []
    for (view, embeddings), depth in itertools.product(views, (1, 2)):
        layer = tg.layers.QGCNN(depth, pooling="sum", seed=0, **embeddings)
        columns = [layer(view)]
        for _ in range(RANDOM_CIRCUITS - 1):
            names = layer.blueprint.weights
            layer.set_symbol_values({one: rng.uniform(*layer.initial_range(one)) for one in names})
            columns.append(layer(view))
        found.append(np.hstack(columns).astype(float))
    return found


def validated(candidates, labels, train):
    """The features and the penalty with the best log loss in five folds of the rows `train`."""
    inner = StratifiedKFold(5, shuffle=True, random_state=0)

    def score(choice):
        features, model = choice
        rows = features[train], labels[train]
        return cross_val_score(model, *rows, cv=inner, scoring="neg_log_loss").mean()

    models = [LogisticRegression(C=c, solver="newton-cholesky") for c in (0.1, 1, 10)]
    return max(itertools.product(candidates, models), key=score)


def molecules(path):
    """Logistic regression on counts and on the outputs of circuits, in the same ten folds."""
    data = tg.datasets.from_tu(path)
    graphs, labels = next(data.padded_batch(len(data)).as_numpy_iterator())
    degrees = graphs["adjacency"].reshape(*graphs["adjacency"].shape[:2], -1).sum(axis=2)
    degree_counts = [((degrees == d) & graphs["mask"]).sum(axis=1) for d in np.unique(degrees)]
    atoms = graphs["nodes"].sum(axis=1)
    counts = np.column_stack([atoms, *degree_counts])
    folds = list(StratifiedKFold(10, shuffle=True, random_state=0).split(counts, labels))

    def report(name, choose):
        start, scores = time.process_time(), []
        for train, test in tqdm(folds, desc=name, leave=False):
            features, model = choose(train)
            model.fit(features[train], labels[train])
            scores.append(model.score(features[test], labels[test]))
        print(
            f"{name}: {np.mean(scores):.4f}, standard deviation over folds {np.std(scores):.3f}, "
            f"{time.process_time() - start:.0f} s of CPU"
        )

    plain = LogisticRegression(max_iter=1000)
    print(f"majority class: {np.bincount(labels).max() / len(labels):.3f}")
    report("counts of atoms and degrees", lambda train: (counts, plain))
    report("counts of atoms", lambda train: (atoms, plain))
    readouts = untrained_features(graphs)
    for name, given in {"atoms": atoms, "atoms and degrees": counts}.items():
        candidates = [np.hstack([given, one]) for one in readouts]
        report(f"counts of {name}, untrained QGCNN", partial(validated, candidates, labels))
    report("trained QGCNN", lambda train: (learned_features(graphs, labels, train), plain))


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("pairs", "molecules"):
        sys.exit(__doc__)
    globals()[sys.argv[1]](sys.argv[2])
