"""The time to export 100 samples of a 15-qubit `PQC`, and the two-qubit gates that they get.

Run `python -m benchmarks.export`. It uses only what version 0.1.0 has too, so
`PYTHONPATH=<a checkout> python <this file>` gives the figures of any version.
"""

import argparse
import time
import warnings

import cirq
import numpy as np
import sympy

import tfq_ginv as tg


def pqc(n):
    qubits, x = cirq.LineQubit.range(n), sympy.symbols(f"x:{n}")
    encode = cirq.Circuit(cirq.ry(one).on(q) for one, q in zip(x, qubits, strict=True))
    circuit = encode + tg.circuits.hardware_efficient(n, 3)
    return tg.layers.PQC(circuit, sum(map(cirq.Z, qubits)) / n, x, seed=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="use tiny sizes")
    n, samples = (3, 2) if parser.parse_args().smoke else (15, 100)
    warnings.simplefilter("ignore", FutureWarning)
    tg.hardware.export(pqc(2), np.ones((1, 2), np.float32))  # Loads what any export needs.
    layer = pqc(n)
    inputs = np.random.default_rng(0).uniform(0, np.pi, (samples, n)).astype(np.float32)
    start = time.process_time()
    job = tg.hardware.export(layer, inputs, "rainbow")
    exported = time.process_time()
    circuits = job.circuits
    resolved = time.process_time()
    gates = [*map(tg.devices.two_qubit_gates, circuits)]
    print(f"export: {exported - start:.2f} s of CPU; with job.circuits: {resolved - start:.2f} s")
    print(f"two-qubit gates: at most {max(gates)}, and {sum(gates):,} in all")


if __name__ == "__main__":
    main()
