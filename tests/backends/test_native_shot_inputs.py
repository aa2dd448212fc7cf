"""Shots on the inputs and layers that only the engine takes."""

import cirq
import numpy as np
import pytest
import tensorflow as tf
from backend_cases import FEATURES, GRAPHS, L, a, assert_agree, b, x

import tfq_ginv as tg

SHOTS = 100_000


def states(n):
    vectors = [cirq.testing.random_superposition(2**n, random_state=k) for k in range(2)]
    return tf.constant(np.array(vectors, np.complex64))


def dicke(n):
    vector = cirq.testing.random_superposition(n + 1, random_state=0)
    return {"dicke": tf.constant(vector[None].astype(np.complex64))}


def imaginary_time(**options):
    feature_map = tg.feature_maps.ImaginaryTime(tg.hamiltonians.ising(2))
    return L.FeatureMap(feature_map, [cirq.X(a) + cirq.Z(a) * cirq.Z(b)], **options)


def spins(n):
    readout = sum(map(cirq.Z, cirq.LineQubit.range(n))) / n
    return lambda **options: L.Equivariant(tg.groups.Symmetric(n), 1, readout, **options)


CASES = {
    "no circuit": (imaginary_time, FEATURES),
    "three copies": (lambda **k: L.Invariant(tg.groups.LocalUnitary(2), 3, **k), states(2)),
    "orthogonal": (lambda **k: L.Invariant(tg.groups.Orthogonal(2), 2, **k), states(2)),
    "cyclic on copies": (lambda **k: L.Invariant(tg.groups.Cyclic(2), 2, 1, 1, **k), states(2)),
    "few spins": (spins(3), dicke(3)),
    "many spins": (spins(30), dicke(30)),
}


@pytest.mark.parametrize("case", CASES)
def test_shots_agree_with_the_exact_result(case):
    exact, found = assert_agree(*CASES[case], 10 / SHOTS**0.5, repetitions=SHOTS)
    assert not np.array_equal(exact[0], found[0])


def test_padded_graphs_train_by_shifts():
    graphs = {"adjacency": GRAPHS, "mask": tf.constant([[True, True, False], [True] * 3])}

    def gradient(**options):
        layer = L.QGCNN(1, seed=0, **options)
        layer(graphs)

        @tf.function
        def step():
            with tf.GradientTape() as tape:
                outputs = layer(graphs)
            return tape.gradient(outputs, layer.symbol_weights)

        return step()

    found = gradient(repetitions=SHOTS, differentiator="parameter_shift")
    np.testing.assert_allclose(found, gradient(), atol=0.03)


def test_shots_do_not_hide_that_a_state_is_mixed():
    with pytest.raises(ValueError, match="mixed"):
        L.Entanglement("meyer_wallach", repetitions=10)(np.eye(4, dtype=np.complex64)[None] / 4)


def test_shots_on_a_large_noisy_register_use_trajectories():
    circuit = cirq.Circuit(cirq.rx(x).on_each(cirq.LineQubit.range(13)))
    options = {"noise": cirq.bit_flip(0.25), "trajectories": 200, "repetitions": 1000, "seed": 0}
    found = L.PQC(circuit, sum(map(cirq.Z, circuit.all_qubits())) / 13, [x], **options)(FEATURES)
    np.testing.assert_allclose(found, np.cos(FEATURES) / 2, atol=0.08)
