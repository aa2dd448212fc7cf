"""QGCNN on public graph data, which you download yourself.

python -m benchmarks.graphs pairs FILE.g6     # pairs on lines 1-2, 3-4, ..., as in BREC
python -m benchmarks.graphs molecules FOLDER  # a TU folder with two classes, such as MUTAG
"""

import sys
import time

import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from tqdm.auto import tqdm

import tfq_ginv as tg

keras = tf.keras

# Fixed beforehand, and the same for every fold.
DEPTH, EPOCHS, BATCH, RATE = 2, 60, 32, 0.02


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


def trained_accuracy(graphs, labels, train, test):
    def select(rows):
        return {key: value[rows] for key, value in graphs.items()}

    inputs = {k: keras.Input(v.shape[1:], dtype=v.dtype.name, name=k) for k, v in graphs.items()}
    features = tg.layers.QGCNN(DEPTH, pooling="sum")(inputs)
    features = keras.layers.BatchNormalization(momentum=0.9)(features)
    model = keras.Model(inputs, keras.layers.Dense(1)(features))
    data = tf.data.Dataset.from_tensor_slices((select(train), labels[train]))
    data = data.shuffle(len(train)).batch(BATCH, drop_remainder=True).repeat(EPOCHS)
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(RATE, len(data)))
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(data, shuffle=False, verbose=0)
    return np.mean((model(select(test)).numpy()[:, 0] > 0) == labels[test])


def molecules(path):
    start = time.perf_counter()
    keras.utils.set_random_seed(0)
    data = tg.datasets.from_tu(path)
    graphs, labels = next(data.padded_batch(len(data)).as_numpy_iterator())
    degrees = graphs["adjacency"].reshape(*graphs["adjacency"].shape[:2], -1).sum(axis=2)
    degree_counts = [((degrees == d) & graphs["mask"]).sum(axis=1) for d in np.unique(degrees)]
    counts = np.column_stack([graphs["nodes"].sum(axis=1), *degree_counts])
    folds = list(StratifiedKFold(10, shuffle=True, random_state=0).split(counts, labels))
    ours = [trained_accuracy(graphs, labels, *fold) for fold in tqdm(folds, desc="Folds")]
    baseline = [
        LogisticRegression(max_iter=1000).fit(counts[a], labels[a]).score(counts[b], labels[b])
        for a, b in folds
    ]
    for name, scores in [("QGCNN", ours), ("logistic regression on counts", baseline)]:
        print(f"{name}: {np.mean(scores):.3f}, standard deviation over folds {np.std(scores):.3f}")
    print(f"majority class: {np.bincount(labels).max() / len(labels):.3f}")
    print(f"{time.perf_counter() - start:.0f} s in all")


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("pairs", "molecules"):
        sys.exit(__doc__)
    globals()[sys.argv[1]](sys.argv[2])
