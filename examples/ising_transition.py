"""Finds the transition of the transverse Ising ring on 200 qubits, from the slope of its anneal.

The gates are free fermions, so the engine carries Pauli words and never the 2^200 amplitudes. The
slope of the mean X in the field x peaks at the critical point, which is x = 1. Below it the anneal
has crossed the transition, and the excitations that this leaves make the slope ripple.
"""

import argparse
import time

import cirq
import numpy as np
import tensorflow as tf

import tfq_ginv as tg


def exact_mean_x(n: int, x: float) -> float:
    """In the ground state, from the ring's momentum modes."""
    k = np.pi * np.arange(1, n, 2) / n
    return np.mean((x - np.cos(k)) / np.hypot(x - np.cos(k), np.sin(k)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=200)
    parser.add_argument("--time", type=int, default=100, help="the length of the anneal")
    options = parser.parse_args()
    n, started = options.qubits, time.perf_counter()

    # A schedule that starts and ends gently leaves few excitations.
    anneal = tg.feature_maps.Adiabatic(
        tg.hamiltonians.transverse_ising(n),
        time=options.time,
        steps=8 * options.time,
        schedule=lambda t: np.sin(np.pi * t / 2) ** 2,
    )
    layer = tg.layers.FeatureMap(anneal, sum(map(cirq.X, anneal.qubits)) / n, dtype="float64")
    fields = tf.constant(np.linspace(0.7, 1.3, 13)[:, None])
    with tf.GradientTape() as tape:
        tape.watch(fields)
        mean_x = layer(fields)
    slopes = tape.gradient(mean_x, fields)

    print("    x  mean X   exact   slope")
    for x, value, slope in np.hstack([fields, mean_x, slopes]):
        print(f"{x:5.2f} {value:7.4f} {exact_mean_x(n, x):7.4f} {slope:7.3f}")
    cost = layer.cost(fields)
    print(
        f"Method: {cost.method}, {cost.amplitudes:,} of them, {time.perf_counter() - started:.0f} s"
    )
    print(f"The slope peaks at x = {fields[np.argmax(slopes), 0]:.2f}.")


if __name__ == "__main__":
    main()
