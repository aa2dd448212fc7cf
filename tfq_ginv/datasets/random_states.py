"""The purity and time-reversal datasets of Larocca et al., Sections IV.1 and IV.2."""

import math

import cirq
import numpy as np
import tensorflow as tf

from tfq_ginv.analysis.ensembles import haar_states, haar_unitaries
from tfq_ginv.circuits.preparations import random_circuit
from tfq_ginv.datasets import streams
from tfq_ginv.states import Vectors


def purity(
    n: int,
    size: int,
    seed: int | None = 0,
    *,
    b: float = 0.6,
    form: str = "density",
    depth: int | None = None,
    dtype: str = "complex64",
) -> tf.data.Dataset:
    """Pure states, label 1, and states of purity `b`, label 0 (Eq. 8).

    Args:
        b: From 2^-n up to, but not including, 1.
        form: "density" gives Haar-random states, depolarised for label 0. "circuits" entangles
            the fewest qubits that suffice with ancillas, then applies `depth` random layers.
        depth: For circuits, the layers of CZ gates. The default is n.
    """
    streams.check_request(n, size, form, ("density", "circuits"))
    if not 2.0**-n <= b < 1:
        raise ValueError(
            f"Purity b={b} is unreachable: a mixed state of {n} qubits has {2.0**-n} <= b < 1."
        )
    if form == "circuits":
        mixed = math.ceil(-math.log2(b))
        # After ry(angle) and a CNOT onto an ancilla, a qubit has purity (1 + cos(angle)^2) / 2.
        angle = math.acos(math.sqrt(max(2 * b ** (1 / mixed) - 1, 0)))

        def circuit(rng: np.random.Generator, label: int) -> cirq.Circuit:
            noisy = cirq.LineQubit.range(0 if label else mixed)
            noise = cirq.Circuit([cirq.ry(angle).on(q), cirq.CNOT(q, q + n)] for q in noisy)
            return noise + random_circuit(rng, n, depth)

        return streams.stream_circuits(circuit, n, size, seed)

    d = 2**n
    signal = math.sqrt((d * b - 1) / (d - 1))

    def sample(rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        weight = 1.0 if label else signal
        matrices = Vectors(math.sqrt(weight) * haar_states(rng, n, count)).widened()[0].array
        matrices[:, range(d), range(d)] += (1 - weight) / d
        return matrices

    return streams.stream(sample, tf.TensorSpec([d, d], streams.complex_dtype(dtype)), size, seed)


def time_reversal_states(
    n: int,
    size: int,
    seed: int | None = 0,
    *,
    form: str = "states",
    depth: int | None = None,
    dtype: str = "complex64",
) -> tf.data.Dataset:
    """Random real states, label 1, and Haar-random states, label 0 (Eq. 16).

    Args:
        form: "states", in time O(2^n) each, "density" or "circuits". The circuits are random
            layers of real or complex gates, which approach the uniform law as they deepen.
        depth: For circuits, the layers of CZ gates. The default is n.
    """
    streams.check_request(n, size, form)
    if form == "circuits":
        return _real_or_complex_circuits(n, size, seed, depth)

    def sample(rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        return haar_states(rng, n, count, real=label == 1)

    return streams.stream_states(sample, n, size, seed, form, dtype)


def time_reversal_dynamics(
    n: int,
    size: int,
    seed: int | None = 0,
    *,
    form: str = "unitaries",
    depth: int | None = None,
    dtype: str = "complex64",
) -> tf.data.Dataset:
    """Random orthogonal matrices, label 1, and Haar-random unitaries, label 0 (Eq. 26).

    Args:
        form: "unitaries", in time O(8^n) each, or "circuits" as in `time_reversal_states`.
        depth: For circuits, the layers of CZ gates. The default is n.
    """
    streams.check_request(n, size, form, ("unitaries", "circuits"))
    if form == "circuits":
        return _real_or_complex_circuits(n, size, seed, depth)
    spec = tf.TensorSpec([2**n, 2**n], streams.complex_dtype(dtype))
    return streams.stream(
        lambda rng, label, count: haar_unitaries(rng, n, count, real=label == 1), spec, size, seed
    )


def _real_or_complex_circuits(
    n: int, size: int, seed: int | None, depth: int | None
) -> tf.data.Dataset:
    return streams.stream_circuits(
        lambda rng, label: random_circuit(rng, n, depth, real=label == 1), n, size, seed
    )
