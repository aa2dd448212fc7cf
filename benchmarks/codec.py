"""Times the circuit codec beside Cirq's JSON and TFQ's tensors: python -m benchmarks.codec"""

import argparse
import importlib.util

import cirq
import numpy as np
import sympy

from benchmarks.timing import median_seconds
from tfq_ginv import serialization
from tfq_ginv.gates import ProductFormula
from tfq_ginv.serialization.circuits import table_from_bytes


def milliseconds(task):
    return 1e3 * median_seconds(task, 0.2)


def layered_circuit(layers):
    qubits, rng = cirq.GridQubit.rect(1, 10), np.random.default_rng(0)
    return cirq.Circuit(
        [[cirq.ry(rng.normal()).on(q) for q in qubits], map(cirq.CZ, qubits, qubits[1:])]
        for _ in range(layers)
    )


def codecs():
    yield "tfq_ginv", serialization.circuit_to_bytes, serialization.circuit_from_bytes
    yield "as arrays", serialization.circuit_to_bytes, table_from_bytes
    yield "Cirq JSON", cirq.to_json, lambda text: cirq.read_json(json_text=text)
    if importlib.util.find_spec("tensorflow_quantum"):
        import tensorflow_quantum as tfq

        yield "TFQ", lambda circuit: tfq.convert_to_tensor([circuit]), tfq.from_tensor
        yield "TFQ arrays", lambda one: tfq.convert_to_tensor([one]).numpy()[0], table_from_bytes


def round_trip_milliseconds(circuit, write, read):
    stored = write(circuit)
    return milliseconds(lambda: write(circuit)), milliseconds(lambda: read(stored))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=50)
    parser.add_argument("--steps", type=int, default=10_000)
    options = parser.parse_args()

    circuit = layered_circuit(options.layers)
    print(f"{len(list(circuit.all_operations()))} gates")
    for name, write, read in codecs():
        writing, reading = round_trip_milliseconds(circuit, write, read)
        print(f"{name:10} write {writing:8.2f} ms   read {reading:8.2f} ms")

    schedule = np.random.default_rng(0).normal(size=(options.steps, 2, 2))

    def build_hash_and_encode():
        generators = [[("XI", 1), ("IX", 1)], [("ZZ", 1)]]
        gate = ProductFormula(generators, [[0], [1]], schedule, [1, sympy.Symbol("x")])
        return hash(gate), serialization.encode(gate)

    print(
        f"Build, hash, encode {options.steps} steps: {milliseconds(build_hash_and_encode):.2f} ms"
    )


if __name__ == "__main__":
    main()
