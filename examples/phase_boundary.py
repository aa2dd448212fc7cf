"""Learns the transition of the transverse-field Ising ring from a few ground states.

python examples/phase_boundary.py --out phase_boundary.png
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
    ring = tg.hamiltonians.transverse_ising(n)
    last = cirq.Z(ring.qubits[-1])
    return {
        "equivariant": tg.layers.Equivariant(tg.groups.Dihedral(n), 2, ring.fixed / n, seed=seed),
        "QCNN": tg.layers.PQC(tg.circuits.qcnn(n), last, seed=seed),
    }


def trained(name: str, layer: keras.layers.Layer, data: tf.data.Dataset, steps: int) -> keras.Model:
    """A model from states to the logit of the paramagnetic phase."""
    states = keras.Input(data.element_spec[0].shape, dtype="complex64")
    model = keras.Sequential([states, layer, keras.layers.Dense(1, kernel_initializer="ones")])
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.05), loss)
    with trange(steps, desc=name, leave=False) as bar:
        progress = keras.callbacks.LambdaCallback(on_batch_end=lambda batch, logs: bar.update())
        batches = data.batch(len(data)).repeat(steps)
        model.fit(batches, shuffle=False, verbose=0, callbacks=[progress])
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=8)
    parser.add_argument("--samples", type=int, default=8, help="ground states to train on")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("phase_boundary.png"))
    options = parser.parse_args()
    n, seed = options.qubits, options.seed

    train = tg.datasets.phases(n, options.samples, margin=0.2, seed=seed)
    x = np.linspace(0, 2, 200)
    ground = tg.feature_maps.GroundState(tg.hamiltonians.transverse_ising(n))
    states = tg.layers.FeatureMap(ground)(x[:, None])

    ax = plt.subplots(layout="constrained")[1]
    print(f"{n} qubits, {options.samples} training states. An infinite ring turns at x = 1.")
    for name, layer in quantum_layers(n, seed).items():
        model = trained(name, layer, train, options.steps)
        probability = tf.sigmoid(model(states)).numpy()[:, 0]
        accuracy = np.mean((probability > 0.5) == (x > 1))
        print(
            f"{name:12} {model.count_params():3} weights, accuracy {accuracy:.3f} on {len(x)} new "
            f"states, boundary at x = {x[abs(probability - 0.5).argmin()]:.2f}"
        )
        ax.plot(x, probability, label=name)

    seen = tg.datasets.phases(n, options.samples, margin=0.2, seed=seed, form="features")
    ax.plot(*next(iter(seen.batch(options.samples))), "ko", label="training states")
    ax.axvline(1, color="gray", linestyle=":", label="transition of the infinite ring")
    ax.set(xlabel="transverse field x", ylabel="probability of the paramagnetic phase")
    ax.legend()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    plt.savefig(options.out, dpi=120)
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
