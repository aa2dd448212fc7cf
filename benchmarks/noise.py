"""Times noisy expectations beside TFQ's trajectories: python -m benchmarks.noise

Each time is for one batch. TFQ's estimate is checked against the exact value.
"""

import argparse
import importlib.util
import itertools

import cirq
import numpy as np
import sympy

from benchmarks.timing import median_seconds
from tfq_ginv.engine import NoisyProgram

CHANNELS = {"depolarize": cirq.depolarize(0.005), "amplitude_damp": cirq.amplitude_damp(0.005)}


def noisy_circuit(qubits, layers, channel):
    """Layers of ry, rz and a ladder of CZ, with the channel on each qubit after each moment."""
    symbols = sympy.numbered_symbols("x")
    moments = []
    for _ in range(layers):
        moments += [[turn(next(symbols))(q) for q in qubits] for turn in (cirq.ry, cirq.rz)]
        moments += [list(map(cirq.CZ, qubits[k::2], qubits[k + 1 :: 2])) for k in (0, 1)]
    return cirq.Circuit.from_moments(*moments).with_noise(channel)


def tfq_task(circuit, readout, names, features, trajectories):
    import tensorflow_quantum as tfq

    batch = len(features)
    circuits = tfq.convert_to_tensor([circuit] * batch)
    sums, samples = tfq.convert_to_tensor([[readout]] * batch), [[trajectories]] * batch
    return lambda: tfq.noise.expectation(circuits, names, features, sums, samples).numpy()


def measure(n, channel, options):
    qubits = cirq.GridQubit.rect(1, n)
    circuit, readout = noisy_circuit(qubits, options.layers, channel), sum(map(cirq.Z, qubits)) / n
    names = sorted(cirq.parameter_names(circuit))
    features = np.random.default_rng(0).normal(size=(options.batch, len(names))).astype("float32")
    inputs = {"features": features, "dtype": np.complex64}
    exact = NoisyProgram(circuit, readout, features=names)
    sampled = NoisyProgram(
        circuit, readout, features=names, trajectories=options.trajectories, seed=0
    )
    tasks = [
        lambda: exact.run(**inputs),
        lambda: exact.gradient(np.ones((options.batch, 1)), **inputs),
        lambda: sampled.run(**inputs),
    ]
    ours, gradient, ours_sampled = (1e3 * median_seconds(task, 0.5) for task in tasks)
    row = f"{ours:10.2f} {gradient:10.2f} {ours_sampled:13.2f}"
    if importlib.util.find_spec("tensorflow_quantum"):
        task = tfq_task(circuit, readout, names, features, options.trajectories)
        error, theirs = abs(task() - exact.run(**inputs)).max(), 1e3 * median_seconds(task, 0.5)
        if error > 5 / options.trajectories**0.5:
            raise AssertionError(f"TFQ's estimate is off by {error:.3g}.")
        row += f" {theirs:10.1f} {theirs / ours:9.1f} {theirs / ours_sampled:17.1f} {error:10.4f}"
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 6, 8, 10])
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--trajectories", type=int, default=1000)
    options = parser.parse_args()
    print(f"Milliseconds a batch of {options.batch}, {options.trajectories} trajectories a sample")
    print(
        "channel        qubits      exact   gradient  trajectories        TFQ TFQ/exact"
        "  TFQ/trajectories  TFQ error"
    )
    for name, n in itertools.product(CHANNELS, options.qubits):
        print(f"{name:14} {n:6} {measure(n, CHANNELS[name], options)}", flush=True)


if __name__ == "__main__":
    main()
