"""Shots, unitaries and operators as input beside TFQ: python -m benchmarks.sampling.

TFQ's side is the op that its layer calls, so it pays for no Python.
"""

import argparse
import functools
import itertools
import statistics

import cirq
import numpy as np
import sympy
import tensorflow as tf
import tensorflow_quantum as tfq

import tfq_ginv as tg
from benchmarks.timing import median_seconds, timed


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


class Task:
    """One circuit on a batch of features. TFQ's circuits are serialized beforehand."""

    def __init__(self, n, depth, batch):
        self.qubits, self.batch = cirq.GridQubit.rect(1, n), batch
        self.circuit, self.features = ansatz(self.qubits, depth)
        self.inputs = tf.constant(np.random.default_rng(0).random((batch, n), np.float32))

    def both(self, layer, op, circuit=None):
        """The layer and TFQ's op with its weights, each in a tf.function."""
        weights = layer.symbol_values()
        names = tf.constant([str(symbol) for symbol in (*self.features, *weights)])
        values = tf.constant([list(weights.values())] * self.batch)
        programs = tf.tile(tfq.convert_to_tensor([circuit or self.circuit]), [self.batch])

        def theirs(x, *more):
            return op(programs, names, tf.concat([x, values], 1), *more)

        return tf.function(lambda x, *more: layer([x, *more] if more else x)), tf.function(theirs)

    def seconds(self, functions, atol, summary=np.asarray):
        results = [function(self.inputs) for function in functions]
        dense = (one.to_tensor() if isinstance(one, tf.RaggedTensor) else one for one in results)
        np.testing.assert_allclose(*map(summary, dense), atol=atol)
        return [median_seconds(functools.partial(one, self.inputs), 0.3) for one in functions]

    def sampled_expectation(self, readout, shots):
        layer = tg.layers.PQC(self.circuit, readout, self.features, repetitions=shots, seed=0)
        operators = tf.tile(tfq.convert_to_tensor([readout]), [self.batch, 1])
        counts, op = tf.fill([self.batch, len(readout)], shots), tfq.get_sampled_expectation_op()
        spread = max(len(total) for total in readout) * (2 / shots) ** 0.5
        return self.seconds(self.both(layer, lambda *a: op(*a, operators, counts)), 5 * spread)

    def sample(self, shots, noise=None):
        circuit = self.circuit.with_noise(noise) if noise else self.circuit
        layer = tg.layers.Sample(circuit, shots, self.features, seed=0)
        op = tfq.noise.samples if noise else tfq.get_sampling_op()
        functions = self.both(layer, lambda *a: op(*a, [shots]), circuit)
        return self.seconds(functions, 4 / shots**0.5, functools.partial(np.mean, axis=1))

    def unitary(self):
        layer = tg.layers.Unitary(self.circuit, self.features, seed=0)
        return self.seconds(self.both(layer, tfq.get_unitary_op()), 1e-4)

    def operators(self, convert, *, are_new):
        """Each sample has two random sums of five words. New ones have never been seen before."""
        layer, rng = tg.layers.Expectation(self.circuit, self.features), np.random.default_rng(0)

        def word():
            letters = "".join(rng.choice([*"IXYZ"], len(self.qubits)))
            return rng.normal() * cirq.DensePauliString(letters).on(*self.qubits)

        def total():
            return cirq.PauliSum.from_pauli_strings([word() for _ in range(5)])

        sums = [[[total(), total()] for _ in range(self.batch)] for _ in range(8 if are_new else 1)]
        functions, results, times = self.both(layer, tfq.get_expectation_op()), [], []
        for function, to_tensor in zip(functions, (convert, tfq.convert_to_tensor), strict=True):
            first, *others = tensors = [*map(to_tensor, sums)]
            results.append(function(self.inputs, first))
            calls = [timed(function, self.inputs, one)[1] for one in others or tensors * 7]
            times.append(statistics.median(calls))
        np.testing.assert_allclose(*results, atol=1e-3)
        return times

    def rows(self, shots):
        for name, readout in readouts(self.qubits).items():
            yield f"shots of {name}", self.sampled_expectation(readout, shots)
        yield "Sample", self.sample(shots)
        yield f"Sample, {shots // 10} noisy shots", self.sample(shots // 10, cirq.depolarize(0.005))
        if len(self.qubits) <= 8:
            yield "Unitary", self.unitary()
        for name, convert in ("our", tg.datasets.to_tensor), ("TFQ's", tfq.convert_to_tensor):
            yield f"Expectation, {name} operators, new", self.operators(convert, are_new=True)
        yield "Expectation, operators seen before", self.operators(convert, are_new=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 6, 8, 10])
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--shots", type=int, default=1000)
    options = parser.parse_args()
    print(f"Depth {options.depth}, batch {options.batch}, {options.shots} shots.\n")
    print("| qubits | task | native, ms | TFQ, ms | TFQ / native |\n|---|---|---|---|---|")
    for n in options.qubits:
        for name, (ours, theirs) in Task(n, options.depth, options.batch).rows(options.shots):
            print(f"| {n} | {name} | {ours * 1e3:.2f} | {theirs * 1e3:.1f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
