"""Ground states of an Ising ring beside SciPy, and the cost of building and saving a long anneal.

python -m benchmarks.ground_states [--qubits 20] [--steps 10000]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse.linalg
import tensorflow as tf

import tfq_ginv as tg
from benchmarks.timing import timed
from tfq_ginv.paulis import word_matrix

POINTS = [1.0, 1.9, 3.0]


def full_matrices(family):
    return [sum(c * word_matrix(word).real for word, c in terms) for terms in family.operators]


def eigsh_state(matrix):
    start = np.random.default_rng(0).normal(size=matrix.shape[0])
    return scipy.sparse.linalg.eigsh(matrix, 1, which="SA", v0=start, tol=1e-10)[1][:, 0]


def ground_states(n):
    family = tg.hamiltonians.ising(n)
    tg.feature_maps.GroundState(tg.hamiltonians.ising(4)).states([1.0])  # Loads the kernels.
    ground, cooled = tg.feature_maps.GroundState(family), tg.feature_maps.ImaginaryTime(family)
    _, ours_first = timed(ground.states, POINTS[:1])
    (fixed, varying), theirs_setup = timed(full_matrices, family)
    cooled.states(POINTS[:1])
    print(f"Ising ring of {n} qubits, in seconds")
    print(
        f"our first state, set-up included: {ours_first:.2f}; SciPy's matrices: {theirs_setup:.2f}"
    )
    print("   x  GroundState  SciPy eigsh   ratio  energy difference  gradient  ImaginaryTime")
    for x in POINTS:
        matrix = fixed + x * varying
        (state,), ours = timed(ground.states, [x])
        other, theirs = timed(eigsh_state, matrix)
        difference = state.real @ (matrix @ state.real) - other @ (matrix @ other)
        _, backward = timed(ground.gradient, [x], [varying @ state.real])
        _, cooling = timed(cooled.states, [x])
        print(
            f"{x:4} {ours:12.3f} {theirs:12.3f} {theirs / ours:6.1f}x {difference:18.1e} "
            f"{backward:9.3f} {cooling:14.3f}"
        )


def anneal_model(steps):
    family = tg.hamiltonians.ising(4)
    anneal = tg.feature_maps.Adiabatic(family, steps / 10, steps)
    return tf.keras.Sequential([tf.keras.Input((1,)), tg.layers.FeatureMap(anneal, family.terms)])


def long_anneal(steps):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "anneal.keras")
        anneal_model(1).save(path)  # Imports what Keras loads lazily.
        model, building = timed(anneal_model, steps)
        _, saving = timed(model.save, path)
        _, loading = timed(tg.load_model, path)
        print(
            f"\nA model with {steps:,} steps: built in {building:.3f} s, saved in {saving:.3f} s "
            f"({path.stat().st_size:,} bytes), loaded in {loading:.3f} s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=20)
    parser.add_argument("--steps", type=int, default=10_000)
    options = parser.parse_args()
    ground_states(options.qubits)
    long_anneal(options.steps)
