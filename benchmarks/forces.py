"""Times a step with a force loss beside a plain one: `python -m benchmarks.forces [CASE...]`.

The energy is the workload's one readout, or a Dense layer on Z of each qubit. The forces are its
gradient for the features. The two steps take turns, so that both meet the same machine.
"""

import statistics
import sys

import cirq
import tensorflow as tf

import tfq_ginv as tg
from benchmarks import steps, workloads
from benchmarks.timing import median_seconds

CASES = [f"{family}-{n}" for family in ("hea", "qgcnn", "random") for n in (8, 12, 16)]


def training_steps(work, with_head):
    circuit, readout, xs, _ = steps.cirq_model(work)
    readouts = [*map(cirq.Z, sorted(circuit.all_qubits()))] if with_head else readout
    model = tg.layers.PQC(circuit, readouts, xs, seed=0)
    if with_head:
        model = tf.keras.Sequential([model, tf.keras.layers.Dense(1)])
    x = tf.constant(work.inputs()[0])
    model(x)

    @tf.function
    def plain(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(x) ** 2)
        return tape.gradient(loss, model.trainable_weights)

    @tf.function
    def with_forces(x):
        with tf.GradientTape() as tape:
            with tf.GradientTape() as inner:
                inner.watch(x)
                energies = model(x)
            forces = -inner.gradient(energies, x)
            loss = tf.reduce_mean(energies**2) + tf.reduce_mean((forces - 1) ** 2)
        return tape.gradient(loss, model.trainable_weights)

    return lambda: plain(x), lambda: with_forces(x)


def main():
    print("| case | energy | plain, ms | with forces, ms | ratio |\n|---|---|--:|--:|--:|")
    for case in sys.argv[1:] or CASES:
        for energy in ("one readout", "Dense"):
            pair = training_steps(workloads.workload(case), with_head=energy == "Dense")
            rounds = [[1e3 * median_seconds(step, 0.1) for step in pair] for _ in range(3)]
            plain, forces = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {case} | {energy} | {plain:.3g} | {forces:.3g} | {forces / plain:.1f} |")


if __name__ == "__main__":
    main()
