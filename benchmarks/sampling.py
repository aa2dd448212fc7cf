"""Sampled expectations beside TFQ's op: python -m benchmarks.sampling [--qubits 4 6 8 10]."""

import argparse
import functools
import itertools

import cirq
import numpy as np
import sympy
import tensorflow as tf
import tensorflow_quantum as tfq

import tfq_ginv as tg
from benchmarks.timing import median_seconds


def ansatz(qubits, depth):
    features = sympy.symbols(f"x:{len(qubits)}")
    weights = (sympy.Symbol(f"w{k}") for k in itertools.count())
    circuit = cirq.Circuit(cirq.X(q) ** x for q, x in zip(qubits, features, strict=True))
    for _ in range(depth):
        circuit += [gate(q) ** next(weights) for gate in (cirq.Y, cirq.Z) for q in qubits]
        circuit += [cirq.CZ(*pair) for pair in itertools.pairwise(qubits)]
    return circuit, features


def readouts(qubits):
    bonds = sum(cirq.Z(a) * cirq.Z(b) for a, b in itertools.pairwise(qubits))
    return {
        "one Z": [cirq.PauliSum.wrap(cirq.Z(qubits[0]))],
        "each Z": [cirq.PauliSum.wrap(cirq.Z(q)) for q in qubits],
        "Ising energy": [bonds + sum(map(cirq.X, qubits))],
    }


def compare(circuit, features, readout, batch, shots):
    """Both run in a tf.function, with TFQ's circuits serialized beforehand."""
    layer = tg.layers.PQC(circuit, readout, features, repetitions=shots, seed=0)
    weights = layer.symbol_values()
    names = tf.constant([str(symbol) for symbol in (*features, *weights)])
    values = tf.constant([list(weights.values())] * batch)
    programs = tf.tile(tfq.convert_to_tensor([circuit]), [batch])
    operators = tf.tile(tfq.convert_to_tensor([readout]), [batch, 1])
    counts, op = tf.fill([batch, len(readout)], shots), tfq.get_sampled_expectation_op()
    theirs = tf.function(
        lambda x: op(programs, names, tf.concat([x, values], 1), operators, counts)
    )
    ours = tf.function(layer)
    inputs = tf.constant(np.random.default_rng(0).random((batch, len(features)), np.float32))
    spread = max(len(total) for total in readout) * (2 / shots) ** 0.5
    np.testing.assert_allclose(ours(inputs), theirs(inputs), atol=5 * spread)
    return [median_seconds(functools.partial(one, inputs), 0.3) for one in (ours, theirs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 6, 8, 10])
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--shots", type=int, default=1000)
    options = parser.parse_args()
    print(f"Depth {options.depth}, batch {options.batch}, {options.shots} shots.\n")
    print("| qubits | readout | native, ms | TFQ, ms | TFQ / native |\n|---|---|---|---|---|")
    for n in options.qubits:
        qubits = cirq.GridQubit.rect(1, n)
        circuit, features = ansatz(qubits, options.depth)
        for name, readout in readouts(qubits).items():
            ours, theirs = compare(circuit, features, readout, options.batch, options.shots)
            print(f"| {n} | {name} | {ours * 1e3:.2f} | {theirs * 1e3:.1f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
