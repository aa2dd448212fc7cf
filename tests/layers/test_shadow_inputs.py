import functools
import itertools

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfq_ginv as tg
from tfq_ginv import observables
from tfq_ginv.backends import Shadow
from tfq_ginv.layers.keras_glue import keras

a, b = cirq.LineQubit.range(2)
PAULIS = [cirq.unitary(gate) for gate in (cirq.X, cirq.Y, cirq.Z)]


def any_shadow(n, count, repetitions=1, seed=0):
    rng = np.random.default_rng(seed)
    return Shadow(rng.integers(3, size=(count, n)), rng.integers(2, size=(count, repetitions, n)))


def batch(*shadows):
    return next(iter(tg.datasets.from_shadows(shadows, [0] * len(shadows)).batch(9)))[0]


def snapshots(shadow):
    """Each setting's matrix, as Huang, Kueng and Preskill define it."""

    def shot(bases, bits):
        parts = zip(bases, bits, strict=True)
        return cirq.kron(*[(np.eye(2) + 3 * (-1) ** bit * PAULIS[k]) / 2 for k, bit in parts])

    pairs = zip(shadow.bases, shadow.bits, strict=True)
    return [np.mean([shot(bases, bits) for bits in shots], axis=0) for bases, shots in pairs]


def over_different_settings(shadow, copies):
    tuples = itertools.permutations(snapshots(shadow), copies)
    return np.mean([cirq.kron(*matrices) for matrices in tuples], axis=0)


@functools.cache
def invariant(group, copies):
    layer = tg.layers.Invariant(group, copies, units=2, dtype="float64", seed=0)
    matrices = np.array([element.matrix() for element in layer.basis])
    return layer, np.tensordot(layer.get_weights()[0].T, matrices, 1)


@pytest.mark.parametrize(
    ("group", "copies"),
    [
        (tg.groups.Cyclic(3), 1),
        (tg.groups.Symmetric(6), 1),
        (tg.groups.Symmetric(2), 2),
        (tg.groups.Orthogonal(2), 2),
        (tg.groups.LocalUnitary(3), 2),
        (tg.groups.LocalUnitary(2), 3),
        (tg.groups.Unitary(1), 4),
    ],
    ids=str,
)
@settings(max_examples=3)
@given(repetitions=st.integers(1, 3), seed=st.integers(0, 1000))
def test_invariants_take_each_copy_from_another_setting(group, copies, repetitions, seed):
    layer, matrices = invariant(group, copies)
    shadows = [any_shadow(group.n, count, repetitions, seed + count) for count in (4, 5)]
    joint = [over_different_settings(shadow, copies) for shadow in shadows]
    expected = np.einsum("uij,bji->bu", matrices, joint).real
    np.testing.assert_allclose(layer(batch(*shadows)), expected, atol=1e-9)


def test_readouts_of_any_kind_approach_their_values_on_the_state():
    state = cirq.testing.random_density_matrix(4, random_state=1)
    readout = [
        cirq.X(a) * cirq.Y(b),
        observables.SwapTest([1]),
        observables.Moment(3),
        cirq.Z(b) + 1,
        observables.BellProjector(),
        observables.LocalPermutations([[(1, 2, 0), (0, 2, 1)]], imaginary=[True]),
    ]
    layer = tg.layers.PQC(cirq.Circuit(), readout, qubits=2)
    estimates = layer(batch(Shadow.measure(state, 20_000, 20, seed=0)))
    np.testing.assert_allclose(estimates, layer(state[None]), atol=0.015)


def test_probabilities_and_matrices_are_read_after_a_circuit():
    shadow, circuit = any_shadow(2, 6, 2), cirq.Circuit(cirq.H(a), cirq.CNOT(a, b))
    readout = [observables.Probabilities(), np.diag([1.0, 2, 3, 4])]
    final = circuit.unitary() @ over_different_settings(shadow, 1) @ circuit.unitary().conj().T
    shares = final.diagonal().real
    expected = [[*shares, shares @ [1, 2, 3, 4]]]
    np.testing.assert_allclose(tg.layers.PQC(circuit, readout)(batch(shadow)), expected, atol=1e-5)


def test_local_invariants_of_many_qubits():
    shadow = any_shadow(40, 200)
    layer = tg.layers.Invariant(tg.groups.LocalUnitary(40), 2, locality=1, dtype="float64")
    purities = [1, *(shadow.purity([j]) for j in range(40))]
    np.testing.assert_allclose(layer(batch(shadow))[0], purities @ layer.get_weights()[0])


def test_a_circuit_runs_on_the_mean_snapshot_with_its_derivatives():
    t, shadow = sympy.Symbol("t"), any_shadow(2, 6, 2)
    circuit = cirq.Circuit(cirq.ry(t)(a), cirq.CNOT(a, b), cirq.depolarize(0.1)(b))
    layer = tg.layers.Chain(
        [tg.layers.State(circuit), tg.layers.PQC(cirq.Circuit(), cirq.Z(b), qubits=2)]
    )

    def expected(angle):
        turn = cirq.unitary(cirq.CNOT) @ cirq.kron(cirq.unitary(cirq.ry(angle)), np.eye(2))
        final = turn @ over_different_settings(shadow, 1) @ turn.conj().T
        return (1 - 0.4 / 3) * np.trace(final @ cirq.kron(np.eye(2), PAULIS[2])).real

    layer.set_symbol_values({t: 0.7})
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            value = layer(batch(shadow))
        (slope,) = inner.gradient(value, layer.trainable_weights)
    (curvature,) = outer.gradient(slope, layer.trainable_weights)
    found = [one.numpy().item() for one in (value, slope, curvature)]
    assert found == pytest.approx([expected(0.7 + k * np.pi / 2) for k in range(3)], abs=1e-5)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_model_that_is_trained_on_shadows_classifies_states(dtype, tmp_path):
    states, labels = next(tg.datasets.purity(2, 24, seed=0).batch(24).as_numpy_iterator())
    shadows = [Shadow.measure(state, 300, 10, seed=k) for k, state in enumerate(states)]
    data = tg.datasets.from_shadows(shadows, labels).batch(4)
    layer = tg.layers.Invariant(tg.groups.Unitary(2), copies=2, seed=0)
    inputs = {"shadow": keras.Input((None, None, 2), dtype=dtype)}
    model = keras.Model(inputs, layer(inputs))
    model.compile(keras.optimizers.Adam(0.3), keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(data, epochs=12, verbose=0)
    np.testing.assert_array_equal(layer(states)[:, 0] > 0, labels)
    model.save(tmp_path / "model.keras")
    loaded = tg.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(batch(*shadows[:3])), model(batch(*shadows[:3])))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tg.layers.SwapTest(repetitions=10), "measured already"),
        (lambda: tg.layers.Invariant(tg.groups.Cyclic(2), repetitions=10), "measured already"),
        (lambda: tg.layers.SwapTest(noise=cirq.depolarize(0.1)), "measured already"),
        (lambda: tg.layers.SwapTest(backend=cirq.Simulator(), repetitions=9), "runs circuits"),
        (lambda: tg.layers.Equivariant(tg.groups.Cyclic(2), 1), "Chain"),
        (lambda: tg.layers.PQC(cirq.Circuit(cirq.CZ(a, b)), observables.SwapTest()), "one copy"),
        (lambda: tg.layers.Entanglement("meyer_wallach"), "was pure"),
        (lambda: tg.layers.Moment(4), "as many settings"),
        (lambda: tg.layers.Invariant(tg.groups.Cyclic(3)), "2 qubits"),
    ],
)
def test_what_shadows_cannot_give_is_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()(batch(any_shadow(2, 3)))


def test_bad_data_are_refused():
    for shots in np.full((1, 3, 1, 2), 4), np.zeros((1, 3, 1, 2)), [[[[1], [2]]] * 2]:
        with pytest.raises(ValueError, match="1, 2 or 3"):
            tg.layers.SwapTest()({"shadow": np.array(shots)})
    with pytest.raises(ValueError, match="repetitions, n"):
        tg.layers.SwapTest()({"shadow": np.ones((1, 3, 2))})
    with pytest.raises(ValueError, match="the same"):
        batch(any_shadow(2, 3), any_shadow(3, 3))
    with pytest.raises(TypeError, match="list"):
        tg.datasets.from_shadows(any_shadow(2, 3), [0])


def test_permutations_act_on_shadows():
    data, ring = batch(any_shadow(3, 30), any_shadow(3, 20, seed=1)), tg.groups.Cyclic(3)
    tg.testing.assert_invariant(tg.layers.Invariant(ring), ring, data)
    with pytest.raises(AssertionError, match="not invariant"):
        tg.testing.assert_invariant(tg.layers.Invariant(ring), tg.groups.Symmetric(3), data)
    with pytest.raises(ValueError, match="Only permutations"):
        tg.groups.SU2(3).sample(0).act(data)
