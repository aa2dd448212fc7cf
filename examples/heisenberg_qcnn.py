"""An SU(2)-invariant QCNN learns the transition of the bond-alternating Heisenberg chain.

python examples/heisenberg_qcnn.py --out heisenberg_qcnn.png
"""

import argparse
from pathlib import Path

import cirq
import matplotlib.pyplot as plt
import numpy as np
import tensorflow as tf
from tqdm.auto import trange

import tfq_ginv as tg

keras = tf.keras


def quantum_layers(n: int, seed: int) -> dict[str, keras.layers.Layer]:
    symmetric = tg.layers.QCNN(tg.groups.SU2(n), depth=2, tied=True, seed=seed)
    last = cirq.Z(cirq.LineQubit(n - 1))
    return {
        "SU(2) QCNN": symmetric,
        "plain QCNN": tg.layers.PQC(tg.circuits.qcnn(n), last, seed=seed),
        "no gates": tg.layers.PQC(cirq.Circuit(), symmetric.blueprint.readout, qubits=n),
    }


def trained(
    layer: keras.layers.Layer, states: np.ndarray, labels: np.ndarray, steps: int
) -> keras.Model:
    """A model from states to the logit of the topological phase."""
    head = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input(states.shape[1:], dtype="complex64"), layer, head])
    model.compile(keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    batches = tf.data.Dataset.from_tensors((states, labels.astype("float32"))).repeat(steps)
    model.fit(batches, shuffle=False, verbose=0)
    return model


def midpoints(count: int) -> np.ndarray:
    """Evenly spaced couplings between 0 and 2."""
    return (np.arange(count) + 0.5) * 2 / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=12)
    parser.add_argument("--samples", type=int, default=8, help="ground states to train on")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=5, help="runs of each model")
    parser.add_argument("--out", type=Path, default=Path("heisenberg_qcnn.png"))
    options = parser.parse_args()
    n, seen, x = options.qubits, midpoints(options.samples), midpoints(100)

    chain = tg.hamiltonians.alternating_heisenberg(n, periodic=False)
    ground = tg.feature_maps.GroundState(chain, start=tg.circuits.singlets(n))
    train, test = (ground.states(points).astype("complex64") for points in (seen, x))

    curves, weights = {}, {}
    for seed in trange(options.seeds, desc="Seeds", leave=False):
        for name, layer in quantum_layers(n, seed).items():
            model = trained(layer, train, seen > 1, options.steps)
            curves.setdefault(name, []).append(tf.sigmoid(model(test)).numpy()[:, 0])
            weights[name] = model.count_params()

    ax = plt.subplots(layout="constrained")[1]
    print(f"{n} qubits, {len(seen)} training states, {len(x)} new ones. The transition is at 1.")
    for number, (name, runs) in enumerate(curves.items()):
        accuracies = np.mean((np.array(runs) > 0.5) == (x > 1), axis=1)
        boundaries = x[np.argmax(np.array(runs) > 0.5, axis=1)]
        print(
            f"{name:10} {weights[name]:3} weights, accuracy {accuracies.mean():.3f} (worst "
            f"{accuracies.min():.2f}), boundary from {min(boundaries):.2f} to {max(boundaries):.2f}"
        )
        ax.plot(x, np.transpose(runs), color=f"C{number}", alpha=0.7)[0].set_label(name)
    ax.plot(seen, seen > 1, "ko", label="training states")
    ax.set(xlabel="ratio x of the two couplings", ylabel="probability of the topological phase")
    ax.legend()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    plt.savefig(options.out, dpi=120)
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
