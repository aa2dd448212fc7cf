"""First calls, the largest gradient, and symmetry beside TFQ: `python -m benchmarks.limits`."""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks import steps, workloads
from benchmarks.timing import median_seconds, timed


def first_call():
    """From after `import tensorflow` to the first value and gradient of qgcnn-12."""
    import tensorflow as tf

    assert tf.keras.layers.Layer
    start = time.perf_counter()
    import cirq  # noqa: F401

    imported = time.perf_counter()
    steps.layer(workloads.workload("qgcnn-12"))()
    print(f"{time.perf_counter() - start:.2f} s, of which importing Cirq {imported - start:.2f} s")


def large_gradient():
    step = steps.layer(workloads.workload("random-28-1"))
    seconds = timed(step)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{seconds:.0f} s, {peak:.2f} GiB for the process (a state is 2 GiB)")


def symmetric():
    import cirq

    import tfq_ginv as tg

    n, start = 100, time.perf_counter()
    readout = sum(map(cirq.Z, cirq.LineQubit.range(n))) / n
    layer = tg.layers.Equivariant(tg.groups.Symmetric(n), 20, readout, seed=0)
    amplitudes = np.random.default_rng(0).normal(size=(32, 2 * n + 2)).view(complex)
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    states = {"dicke": amplitudes.astype(np.complex64)}
    layer(states)
    built = time.perf_counter() - start
    step = steps.tensorflow_step(layer, states, layer.trainable_weights)
    peer = steps.tfq(workloads.workload("qgcnn-12"))
    ours, theirs = median_seconds(step), median_seconds(peer)
    print(
        f"{1e3 * ours:.1f} ms, built in {built:.1f} s; TFQ's qgcnn-12 takes {1e3 * theirs:.0f} ms"
    )


def main():
    with tempfile.TemporaryDirectory() as cache:
        for title, name in [
            ("First call after installation", "first_call"),
            ("First call in a later process", "first_call"),
            ("100 symmetric qubits, depth 20, batch 32", "symmetric"),
            ("Value and gradient of random-28", "large_gradient"),
        ]:
            print(f"{title}: ", end="", flush=True)
            command = [sys.executable, "-m", "benchmarks.limits", name]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run(command, env=environment, check=True, timeout=900)


if __name__ == "__main__":
    globals()[sys.argv[1]]() if sys.argv[1:] else main()
