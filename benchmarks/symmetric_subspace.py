"""Times an S_n-equivariant model on symmetric states: building it, and a step of `fit`."""

import argparse
import time

import tensorflow as tf

import tfq_ginv as tg

STEPS = 20


def measure(n: int, depth: int, batch: int) -> None:
    states = tg.datasets.symmetric_states(n, batch).batch(batch)
    data = tf.data.Dataset.from_tensors(next(iter(states)))
    start = time.perf_counter()
    group = tg.groups.Symmetric(n)
    inputs = {"dicke": tf.keras.Input((n + 1,), dtype="complex64", name="dicke")}
    evolved = tg.layers.Equivariant(group, depth, seed=0)(inputs)
    model = tf.keras.Model(inputs, tg.layers.Invariant(group, units=4, locality=2)(evolved))
    model.compile("adam", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(data, verbose=0)
    built, steps = time.perf_counter() - start, []
    for _ in range(5):
        start = time.perf_counter()
        model.fit(data.repeat(STEPS), verbose=0)
        steps.append((time.perf_counter() - start) / STEPS)
    print(f"{n:4} qubits: {built:5.1f} s to the first step, then {1e3 * min(steps):6.1f} ms a step")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="+", default=[20, 100, 200])
    parser.add_argument("--depth", type=int, default=20)
    parser.add_argument("--batch", type=int, default=32)
    options = parser.parse_args()
    for count in options.qubits:
        measure(count, options.depth, options.batch)
