"""Trains a QGCNN to tell connected seven-node graphs from the rest: `python -m tfq_ginv.demo`."""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

import tfq_ginv as tg
from tfq_ginv.progress import task

keras = tf.keras

NODES, TRAINING_GRAPHS, BATCH = 7, 800, 32


def trained_model(
    graphs: tf.data.Dataset, epochs: int, seed: int
) -> tuple[tf.keras.Model, list[float]]:
    """The model, and its training loss in each epoch."""
    keras.utils.set_random_seed(seed)
    model = keras.Sequential(
        [
            keras.Input((NODES, NODES)),
            tg.layers.QGCNN(depth=3, readout=["X", "XX", "YY", "ZZ", "YZ"]),
            keras.layers.Rescaling(30.0),  # Averages over a graph differ little between graphs.
            keras.layers.Dense(1),
        ]
    )
    rate = keras.optimizers.schedules.CosineDecay(0.1, epochs * TRAINING_GRAPHS // BATCH)
    model.compile(keras.optimizers.Adam(rate), keras.losses.BinaryCrossentropy(from_logits=True))
    with task("Training", epochs) as advance:
        progress = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: advance(1))
        batches = graphs.shuffle(TRAINING_GRAPHS, seed=seed).batch(BATCH)
        history = model.fit(batches, epochs=epochs, callbacks=[progress], shuffle=False, verbose=0)
    return model, history.history["loss"]


def draw(losses: list[float], logits: np.ndarray, labels: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(np.arange(1, len(losses) + 1), losses)
    left.set(xlabel="epoch", ylabel="cross-entropy", title="Training")
    classes = [logits[labels == label] for label in (0, 1)]
    right.hist(classes, bins=30, stacked=True, label=["disconnected", "connected"])
    right.axvline(0, color="black", linewidth=0.8)
    right.set(xlabel="model output (logit)", ylabel="graphs", title="Held-out graphs")
    right.legend()
    figure.savefig(path, dpi=110)


def main(arguments: list[str] | None = None) -> float:
    """Runs the demo, and returns the test accuracy."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("demo_output"), help="a folder")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    options.output.mkdir(parents=True, exist_ok=True)

    graphs = tg.datasets.atlas(NODES, "connected")
    model, losses = trained_model(graphs.take(TRAINING_GRAPHS), options.epochs, options.seed)

    adjacency, labels = next(graphs.skip(TRAINING_GRAPHS).batch(len(graphs)).as_numpy_iterator())
    logits = model(adjacency).numpy()[:, 0]
    accuracy = float(np.mean((logits > 0) == labels))
    order = np.random.default_rng(options.seed).permutation(NODES)
    change = np.abs(model(adjacency[:, order][:, :, order]).numpy()[:, 0] - logits).max()

    model.save(options.output / "connectivity.keras")
    draw(losses, logits, labels, options.output / "connectivity.png")
    print(f"Test accuracy on {len(labels)} held-out graphs: {accuracy:.3f}")
    print(f"Always guessing the majority class:   {max(labels.mean(), 1 - labels.mean()):.3f}")
    print(f"Largest change on relabelling nodes:  {change:.1e} (outputs span {np.ptp(logits):.1f})")
    print(f"Saved connectivity.keras and connectivity.png in {options.output}")
    return accuracy


if __name__ == "__main__":
    main()
