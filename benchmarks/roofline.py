"""The main kernels beside this machine's arithmetic and memory: `python -m benchmarks.roofline`."""

from concurrent.futures import ThreadPoolExecutor

import cirq
import numba
import numpy as np

from benchmarks.timing import median_seconds
from tfq_ginv import gates
from tfq_ginv.engine import Program, methods
from tfq_ginv.engine.cpu.simd import VECTOR_BYTES, load, load_real, store
from tfq_ginv.limits import THREADS

ROUNDS, LAYERS = 20_000_000, 24


@numba.njit(nogil=True)
def multiply_adds(buffer):
    """Twelve independent chains, enough to fill the pipelines."""
    a, b, c = load(buffer, 0), load(buffer, 1), load(buffer, 2)
    d, e, f = load(buffer, 3), load(buffer, 4), load(buffer, 5)
    scale, shift = load_real(buffer, 12), load(buffer, 7)
    for _ in range(ROUNDS):
        a, b, c = scale * a + shift, scale * b + shift, scale * c + shift
        d, e, f = scale * d + shift, scale * e + shift, scale * f + shift
    store(buffer, 0, a + b + c + d + e + f)


def on_every_core(function, arguments):
    with ThreadPoolExecutor(THREADS) as pool:
        return median_seconds(lambda: list(pool.map(function, arguments)))


def repeated(words):
    schedule = np.full((LAYERS, 1, 1), 0.1)
    return gates.ProductFormula([[(word, 1.0) for word in words]], [(0,)], schedule, [1.0])


def kernels(n):
    """Each kernel's circuit, and the multiplies or multiply-adds that it spends on an amplitude."""
    qubits = cirq.LineQubit.range(n)
    dense = cirq.MatrixGate(cirq.testing.random_unitary(4, random_state=0))
    bricks = [dense.on(*qubits[q : q + 2]) for k in range(LAYERS) for q in range(k % 2, n - 1, 2)]
    turns = repeated([f"{'I' * q}X".ljust(n, "I") for q in range(n)])
    bonds = repeated([f"{'I' * q}ZZ".ljust(n, "I") for q in range(n - 1)])
    yield "one-qubit rotations", turns.on(*qubits), (2 * n + 2) * LAYERS
    yield "diagonal", bonds.on(*qubits), 8 * LAYERS
    yield "two-qubit matrices", bricks, 16 * len(bricks)


def main():
    methods.METHODS[:] = [methods.StateVector]  # Others would need no kernel for these circuits.
    lanes = VECTOR_BYTES // 4
    buffers = [np.full(16 * lanes, 0.5, np.float32) for _ in range(THREADS)]
    peak = THREADS * 12 * lanes * ROUNDS / on_every_core(multiply_adds, buffers)
    arrays = [np.ones(2**27, np.float32) for _ in range(THREADS)]
    bandwidth = THREADS * 2**30 / on_every_core(lambda array: np.negative(array, array), arrays)
    print(f"{peak / 1e9:.0f} G multiply-adds a second; {bandwidth / 1e9:.0f} GB/s read and written")
    print("| kernel | qubits | share of arithmetic peak | time a layer, in passes over memory |")
    print("|---|--:|--:|--:|")
    for n, batch in [(16, 16), (25, 1)]:
        for name, operations, arithmetic in kernels(n):
            qubits = cirq.LineQubit.range(n)
            # It commutes with no gate, so none is dropped.
            word = cirq.PauliString({q: cirq.Y if q.x % 2 else cirq.Z for q in qubits})
            start = (cirq.ry(0.1 * q.x + 1).on(q) for q in qubits)
            program = Program(cirq.Circuit(start, operations), word)
            inputs = None, np.empty((batch, 0)), None, np.complex64
            seconds = median_seconds(lambda program=program, inputs=inputs: program.run(*inputs))
            share = arithmetic * batch * 2**n / seconds / peak
            passes = seconds / LAYERS / (16 * batch * 2**n / bandwidth)
            print(f"| {name} | {n} | {share:.0%} | {f'{passes:.1f}' if batch == 1 else ''} |")


if __name__ == "__main__":
    main()
