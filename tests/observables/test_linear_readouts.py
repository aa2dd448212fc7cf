"""Probabilities, projectors and matrices as readouts, against Cirq's density matrices."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf
from cirq.contrib.noise_models import ReadoutNoiseModel

import tfq_ginv as tg
from tfq_ginv import layers
from tfq_ginv.observables import Hermitian, Probabilities

w, x = sympy.symbols("w x")
Q = cirq.GridQubit.rect(1, 7)
X = np.array([[0.3], [-1.2]])


def brickwork(qubits):
    turns = [cirq.ry(w * (1 + j % 3) + x)(qubit) for j, qubit in enumerate(qubits)]
    links = [cirq.CZ(*qubits[j : j + 2]) for k in (0, 1) for j in range(k, len(qubits) - 1, 2)]
    return cirq.Circuit(turns, links, cirq.rx(w * x).on_each(qubits))


def hermitian(k):
    return cirq.testing.random_density_matrix(1 << k, random_state=k) * (1 << k) - 0.5


def reduced(rho, qubits):
    kept = cirq.partial_trace(rho.reshape((2,) * 14), [Q.index(qubit) for qubit in qubits])
    return kept.reshape(1 << len(qubits), -1)


WIDE = cirq.ProjectorString(dict(zip(Q, [0, 0, 1, 0, 0, 1, 0], strict=True)), 9)
NARROW = cirq.ProjectorString({Q[3]: 1, Q[0]: 0}, -0.5)
FOUR, TWO = [Q[5], Q[0], Q[2], Q[1]], [Q[4], Q[1]]
READOUTS = {
    "bits": (Probabilities(TWO), lambda rho: reduced(rho, TWO).diagonal()),
    "indices": (Probabilities([4, 1]), lambda rho: reduced(rho, TWO).diagonal()),
    "projector": (NARROW, lambda rho: [np.trace(NARROW.matrix(Q) @ rho)]),
    "projectors": (
        cirq.ProjectorSum.from_projector_strings([WIDE, NARROW]),
        lambda rho: [np.trace((WIDE.matrix(Q) + NARROW.matrix(Q)) @ rho)],
    ),
    "small matrix": (
        Hermitian(hermitian(2), TWO),
        lambda rho: [np.trace(hermitian(2) @ reduced(rho, TWO))],
    ),
    "matrix": (
        Hermitian(hermitian(4), FOUR),
        lambda rho: [np.trace(hermitian(4) @ reduced(rho, FOUR))],
    ),
    "bare matrix": (hermitian(7), lambda rho: [np.trace(hermitian(7) @ rho)]),
}
SINGLES = [*READOUTS.values()]
READOUTS["all together"] = (
    [readout for readout, _ in SINGLES],
    lambda rho: np.hstack([read(rho) for _, read in SINGLES]),
)


def expected(name, weight=0.7, feature=0.3, noise=None):
    circuit = cirq.resolve_parameters(brickwork(Q), {w: weight, x: feature})
    if noise is None:
        rho = cirq.density_matrix_from_state_vector(circuit.final_state_vector())
    else:
        rho = cirq.final_density_matrix(circuit.with_noise(noise), dtype=np.complex128)
    return np.real(READOUTS[name][1](rho))


def pqc(readout, qubits=Q, **options):
    layer = layers.PQC(brickwork(qubits), readout, [x], dtype="float64", **options)
    layer.set_symbol_values({w: 0.7})
    return layer


def derivatives(layer, inputs=X[:1]):
    """The values, and the first two derivatives in w of a mix of them."""
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            values = layer(inputs)[0]
            mixed = tf.reduce_sum(values * np.cos(np.arange(len(values))))
        (slope,) = inner.gradient(mixed, layer.weights)
    return np.hstack([values, slope, *outer.gradient(slope, layer.weights)])


@pytest.mark.parametrize("name", READOUTS)
def test_values_and_two_derivatives_after_saving(name):
    layer = layers.PQC.from_config(pqc(READOUTS[name][0]).get_config())
    layer.set_symbol_values({w: 0.7})
    low, middle, high = (expected(name, 0.7 + step) for step in (-1e-4, 0, 1e-4))
    mix = np.cos(np.arange(len(middle)))
    slopes = (high - low) @ mix / 2e-4, (high - 2 * middle + low) @ mix / 1e-8
    np.testing.assert_allclose(derivatives(layer), [*middle, *slopes], atol=1e-4)


@pytest.mark.parametrize("name", READOUTS)
def test_density_matrices_in_give_what_vectors_do(name):
    layer = pqc(READOUTS[name][0])
    vector = np.eye(1, 128, dtype=complex)
    found = derivatives(layer, [vector[:, None] * vector.T, X[:1]])
    np.testing.assert_allclose(found, derivatives(layer), atol=1e-7)


@pytest.mark.parametrize("name", ["bits", "projectors", "matrix", "all together"])
def test_shots_and_noise(name):
    shots = pqc(READOUTS[name][0], repetitions=10**6, seed=0)(X[:1]).numpy()[0]
    np.testing.assert_allclose(shots, expected(name), atol=0.03)
    assert abs(shots - expected(name)).max() > 1e-7
    noise = cirq.amplitude_damp(0.05)
    found = pqc(READOUTS[name][0], noise=noise)(X[:1])[0]
    np.testing.assert_allclose(found, expected(name, noise=noise), atol=1e-7)


@pytest.mark.parametrize("name", ["bits", "projectors", "matrix"])
def test_samplers_and_export(name):
    sampler, readout = cirq.Simulator(seed=0), READOUTS[name][0]
    found = pqc(readout, backend=sampler, repetitions=4000)(X[:1])
    np.testing.assert_allclose(found[0], expected(name), atol=0.08)
    if name == "bits":
        job = tg.hardware.export(pqc(readout), X[:1], progress=False)
        np.testing.assert_allclose(job.run(sampler, 4000)[0], expected(name), atol=0.04)


def test_probabilities_have_readout_errors_alone_and_in_a_list():
    flip, noise = cirq.Circuit(cirq.X(Q[0]), cirq.I(Q[1])), ReadoutNoiseModel(0.1)
    for readout in ([Probabilities()], [Probabilities(), cirq.Z(Q[0])]):
        found = layers.PQC(flip, readout, noise=noise)()[0]
        np.testing.assert_allclose(found[:4], [0.09, 0.01, 0.81, 0.09], atol=1e-6)


@pytest.mark.parametrize(
    "readout",
    [Probabilities(TWO), Probabilities(Q[4::-1]), Hermitian(hermitian(4), FOUR[1:] + Q[3:4])],
    ids=["two", "five", "matrix"],
)
def test_light_cones_serve_a_wide_register(readout):
    wide = pqc(readout, cirq.GridQubit.rect(1, 60))
    assert wide.cost(X).method == "light cones"
    np.testing.assert_allclose(derivatives(wide), derivatives(pqc(readout)), atol=1e-7)
    if isinstance(readout, Probabilities):
        tg.layers.set_backend(wide, repetitions=10**6)
        np.testing.assert_allclose(wide(X), pqc(readout)(X), atol=0.003)


def test_named_qubits_follow_a_chain_that_pools():
    pool = layers.Pool(tg.groups.Parity(7), [1, 4], dtype="float64")
    u, v = cirq.NamedQubit.range(2, prefix="u")
    last = layers.PQC(cirq.Circuit(), Probabilities([v, u]), dtype="float64")
    first = layers.State(brickwork(Q), [x], dtype="float64")
    first.set_symbol_values({w: 0.7})
    found = layers.Chain([first, pool, last])(X[:1])[0]
    np.testing.assert_allclose(found, expected("bits"), atol=1e-10)


BAD = {
    "not Hermitian: the matrix": lambda: pqc(np.triu(np.ones((128, 128)))),
    "has the size 4, but is to act on 7": lambda: pqc(np.eye(4))(X),
    "has the size 4, but is to act on 1": lambda: Hermitian(np.eye(4), Q[0]),
    "coefficient is not real": lambda: pqc(cirq.ProjectorString({Q[0]: 0}, 1j)),
    "bits 0 and 1": lambda: pqc(cirq.ProjectorString({Q[0]: 2})),
    "none twice": lambda: Probabilities([0, 0]),
    "or else indices": lambda: Probabilities([0, Q[1]]),
    "out of range": lambda: pqc(Probabilities([7, 0])),
    "qubits do not include": lambda: layers.FeatureMap(
        tg.feature_maps.Rotation(2), Probabilities(Q)
    ),
    "listed probabilities": lambda: pqc(Probabilities(), cirq.GridQubit.rect(1, 60))(X),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause(cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        BAD[cause]()
