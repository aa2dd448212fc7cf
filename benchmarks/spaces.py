"""Invariant models of classical data, beside their baselines.

python -m benchmarks.spaces digits         # scikit-learn's 8 x 8 digits
python -m benchmarks.spaces forces FOLDER  # train.xyz and validation.xyz, with energies and forces
python -m benchmarks.spaces build          # a network for 32 x 32 images
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC

import tfq_ginv as tg
from benchmarks.timing import timed

keras = tf.keras

SEEDS = range(3)
FORCE_UNIT = 30.0  # about the spread of the forces


def trained(model, samples, loss, *, epochs, batch, rate, decay=None, **options):
    batches = samples.repeat(epochs).batch(batch)
    schedule = keras.optimizers.schedules.CosineDecay(rate, len(batches))
    model.compile(keras.optimizers.Adam(schedule, weight_decay=decay), loss, **options)
    model.fit(batches, shuffle=False, verbose=0)
    return model


def over_seeds(name, run):
    """Prints the scores of `run` for each seed, and the longest time that it took."""
    results = []
    for seed in SEEDS:
        keras.utils.set_random_seed(seed)
        results.append(timed(run))
    scores = "; ".join(", ".join(f"{one:.4g}" for one in np.ravel(found)) for found, _ in results)
    print(f"  {name}: {scores}, in at most {max(seconds for _, seconds in results):.0f} s")


def digits():
    """Settings were chosen among the images that both splits train on."""
    images, labels = load_digits(return_X_y=True)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    for name, order in ("shuffled", shuffled), ("in order", np.sort(shuffled)):
        print(f"1,200 upright to train, 597 turned and mirrored to test, {name}. Accuracy:")
        compare_on_digits(images[order].reshape(-1, 8, 8), labels[order])


def compare_on_digits(images, labels):
    space, rng = tg.spaces.Image(8, 8), np.random.default_rng(0)
    images = np.float32((images - images[:1200].mean()) / images[:1200].std())
    x, y, test_y = images[:1200], labels[:1200], labels[1200:]
    test_x = np.vstack([space.sample(rng).act(image[None]) for image in images[1200:]])
    upright = tf.data.Dataset.from_tensor_slices((x, np.eye(10, dtype="f")[y])).shuffle(len(x))

    def accuracy(layer, samples, rate):
        model = keras.Sequential([keras.Input((8, 8)), keras.layers.GaussianNoise(0.5), layer])
        loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1)
        trained(model, samples, loss, epochs=100, batch=32, rate=rate, decay=0.02)
        return np.mean(np.argmax(model(test_x), axis=1) == test_y)

    def network():
        return tg.layers.InvariantNetwork(space, depth=4, units=10)

    def dense():
        hidden = [keras.layers.Dense(64, "silu") for _ in range(2)]
        return keras.Sequential([keras.layers.Flatten(), *hidden, keras.layers.Dense(10)])

    def averaged():
        return tg.layers.GroupAverage(dense(), space)

    over_seeds("InvariantNetwork", lambda: accuracy(network(), upright, 0.04))
    over_seeds("dense, averaged", lambda: accuracy(averaged(), upright, 0.01))
    over_seeds(
        "dense, augmented", lambda: accuracy(dense(), tg.datasets.augment(upright, space), 0.01)
    )
    over_seeds("dense", lambda: accuracy(dense(), upright, 0.01))

    kernel = tg.kernels.FidelityKernel(space, copies=4, normalize=True)
    machine = SVC(kernel="precomputed", C=10).fit(kernel(x), y)
    print(f"  fidelity kernel: {machine.score(kernel(test_x, x), test_y):.3f}")
    orbit = np.vstack([transform.act(x) for transform in space.elements()]).reshape(-1, 64)
    linear = LogisticRegression(max_iter=1000).fit(orbit, np.tile(y, space.order))
    print(f"  logistic regression, augmented: {linear.score(test_x.reshape(-1, 64), test_y):.3f}")


class WithoutCircuit(tg.layers.InvariantNetwork):
    """The same network with all readouts zero, which leaves a learned pair potential."""

    def call(self, inputs, training=None):
        batch = self.space.read(inputs, tf.zeros(()))
        return self.finish(self.in_place_of_readouts(self.angles(batch)), batch._asdict())

    def in_place_of_readouts(self, angles):
        return tf.zeros((tf.shape(angles)[0], len(self.blueprint.readout)))


class WithSums(WithoutCircuit):
    """A pair reads its three couplings, and an atom their sums: one step of message passing."""

    def in_place_of_readouts(self, angles):
        n, pairs = self.space.n, np.transpose(np.triu_indices(self.space.n, 1))
        couplings = tf.reshape(angles, (-1, self.depth, 2 * n + len(pairs)))[:, :, 2 * n :]
        to_rows = np.vstack([np.eye(n)[pairs].sum(axis=1).T, np.eye(len(pairs))])
        rows = tf.einsum("rp,blp->brl", np.float32(to_rows), couplings)
        return tf.reshape(rows, (-1, len(self.blueprint.readout)))


def forces(folder):
    """Settings were chosen on a fifth of the training file, held out from the rest."""
    import ase.io

    files = [ase.io.read(Path(folder) / f"{name}.xyz", ":") for name in ("train", "validation")]
    n = max(len(atoms) for molecules in files for atoms in molecules)
    (x, y), (test_x, test_y) = (
        next(tg.datasets.from_atoms(molecules, n).batch(len(molecules)).as_numpy_iterator())
        for molecules in files
    )
    space = tg.spaces.Points(n, species=x["kinds"][x["mask"]])

    # Most of an energy is that of the atoms alone, so the models learn the rest.
    def counts(data):
        return (data["kinds"][..., None] == space.species).sum(axis=1)

    atomic = np.linalg.lstsq(counts(x), y["energy"])[0]
    rest = {"energy": y["energy"] - counts(x) @ atomic, "forces": y["forces"]}
    targets = {key: np.float32(value / FORCE_UNIT) for key, value in rest.items()}
    samples = tf.data.Dataset.from_tensor_slices((x, targets)).shuffle(len(files[0]))

    def errors(energy, forces):
        energy_error = abs(energy + counts(test_x) @ atomic - test_y["energy"]).mean()
        return abs(forces - test_y["forces"])[test_x["mask"]].mean(), energy_error

    def run(network_class):
        inputs = {k: keras.Input(v.shape[1:], dtype=v.dtype.name, name=k) for k, v in x.items()}
        field = tg.layers.Forces(network_class(space, depth=3, hidden=32))
        model = keras.Model(inputs, field(inputs))
        losses = {key: keras.losses.Huber(0.1) for key in targets}
        shares = {"energy": 0.05, "forces": 1.0}
        trained(model, samples, losses, epochs=100, batch=8, rate=0.004, loss_weights=shares)
        found = tf.nest.map_structure(np.asarray, model(test_x))
        return errors(FORCE_UNIT * found["energy"], FORCE_UNIT * found["forces"])

    print("Mean absolute errors of the force components, and of the energies:")
    print("  atoms alone: {:.1f}, {:.1f}".format(*errors(0, 0)))
    print(f"  pair potential: {pair_potential(space, x, y, test_x, test_y):.1f}")
    over_seeds("InvariantNetwork", lambda: run(tg.layers.InvariantNetwork))
    over_seeds("circuit removed", lambda: run(WithoutCircuit))
    over_seeds("sums in its place", lambda: run(WithSums))


def pair_potential(space, x, y, test_x, test_y):
    """The force error of 24 Gaussians of distance a pair of elements, by ridge regression."""
    centres, width = np.linspace(0.8, 5.0, 24, retstep=True)

    def design(data):
        offsets = data["points"][:, :, None] - data["points"][:, None]
        distances = np.linalg.norm(offsets, axis=3, keepdims=True)
        scaled = (distances - centres) / width
        pulls = scaled / width * np.exp(-(scaled**2) / 2) / np.where(distances > 0, distances, 1)
        columns = []
        for first, second in itertools.combinations_with_replacement(space.species, 2):
            ordered = (data["kinds"] == first)[:, :, None] & (data["kinds"] == second)[:, None]
            linked = ordered | ordered.swapaxes(1, 2)
            columns.append(np.einsum("bjk,bjkg,bjkx->bjxg", linked, pulls, offsets))
        return np.concatenate(columns, axis=3)[data["mask"]].reshape(-1, 24 * len(columns))

    ridge = Ridge(0.1, fit_intercept=False).fit(design(x), y["forces"][x["mask"]].ravel())
    return abs(ridge.predict(design(test_x)) - test_y["forces"][test_x["mask"]].ravel()).mean()


def build():
    tg.layers.InvariantNetwork(tg.spaces.Image(2, 2), depth=1)(np.zeros((1, 2, 2)))  # the imports
    for shifts in False, True:
        space = tg.spaces.Image(32, 32, shifts=shifts)
        layer, making = timed(tg.layers.InvariantNetwork, space, depth=4, units=10)
        calling = timed(layer, np.zeros((1, 32, 32)))[1]
        print(f"{space}, depth 4: built and called once in {making + calling:.2f} s")


if __name__ == "__main__":
    tasks = {"digits": digits, "forces": forces, "build": build}
    if len(sys.argv) != 2 + ("forces" in sys.argv) or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
