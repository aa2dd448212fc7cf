"""States with a definite number of ones through layers, ground states, datasets and export."""

import pickle

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.feature_maps import GroundState
from tfq_ginv.limits import TooLargeError
from tfq_ginv.measurement.preparations import from_data
from tfq_ginv.observables.collective import CollectiveMoments
from tfq_ginv.states import Sector

W, V = sympy.symbols("w v")


def random_states(n, ones, batch=3):
    kind = Sector.of(n, ones)
    amplitudes = np.random.default_rng(n).normal(size=(batch, kind.size, 2)) @ [1, 1j]
    return kind(amplitudes / np.linalg.norm(amplitudes, axis=1, keepdims=True))


def keyed(states):
    return {states.key: tf.constant(states.array)}


def ring(n):
    qubits = cirq.LineQubit.range(n)
    bonds = [(qubits[j], qubits[(j + 1) % n]) for j in range(n)]
    return qubits, cirq.Circuit(cirq.FSimGate(W, V).on_each(bonds))


def test_the_kind_converts_and_checks():
    states = random_states(6, 2)
    kind, vectors = type(states), states.expanded()
    np.testing.assert_array_equal(kind.bits() @ 2 ** np.arange(6)[::-1], np.flatnonzero(vectors[0]))
    np.testing.assert_array_equal(kind.from_vectors(vectors).array, states.array)
    assert type(pickle.loads(pickle.dumps(states))) is kind is Sector.named("sector_6_2")
    wide = Sector.of(90, 88)
    np.testing.assert_array_equal(wide.places(wide.bits()), np.arange(wide.size))
    for wrong, message in [
        (lambda: kind.from_vectors(vectors + 1e-9), "another number of ones than 2"),
        (lambda: kind.from_bits([[1, 0, 0, 0, 0, 0]]), "with 2 ones a row"),
        (lambda: kind(vectors), r"must be \[batch, C\(6, 2\)\]"),
        (lambda: Sector.of(3, 4), "cannot hold 4 ones"),
        (lambda: tg.layers.SwapTest()({"sector_6_3": states.array}), r"C\(6, 3\)"),
        (lambda: tg.layers.SwapTest()({"sector_6_2": 2 * states.array}), "not normalised"),
    ]:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
            wrong()


@pytest.mark.parametrize(
    ("n", "make"),
    [
        (6, lambda q, c: tg.layers.PQC(c, cirq.X(q[0]) * cirq.X(q[2]), dtype="float64")),
        (6, lambda q, c: tg.layers.PQC(c + cirq.H(q[0]), cirq.Z(q[0]), dtype="float64")),
        (
            4,
            lambda q, c: tg.layers.PQC(
                c, cirq.Z(q[0]), noise=cirq.depolarize(0.1), dtype="float64"
            ),
        ),
        (6, lambda q, c: tg.layers.Entanglement("concentratable", dtype="float64")),
        (14, lambda q, c: tg.layers.Entanglement("meyer_wallach", dtype="float64")),
        (
            6,
            lambda q, c: tg.layers.PQC(
                cirq.Circuit(), CollectiveMoments(2), qubits=q, dtype="float64"
            ),
        ),
        (6, lambda q, c: tg.layers.Invariant(tg.groups.SU2(6), locality=2, dtype="float64")),
    ],
)
def test_layers_agree_with_full_states(n, make):
    layer, states = make(*ring(n)), random_states(n, 2)
    compact, full = tf.constant(states.array), tf.constant(states.expanded())
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([compact, full])
        ours, theirs = layer({states.key: compact}), layer(full)
    np.testing.assert_allclose(ours, theirs, atol=1e-11)
    expected = states.pulled_back(tape.gradient(theirs, full).numpy())
    np.testing.assert_allclose(tape.gradient(ours, compact), expected, atol=1e-10)
    for weight in layer.trainable_weights:
        slopes = (tape.gradient(one, weight) for one in (ours, theirs))
        np.testing.assert_allclose(*slopes, atol=1e-10)


def test_forty_qubits_stack_chain_and_take_shots():
    (qubits, circuit), states = ring(40), random_states(40, 2)
    first, last = (
        tg.layers.State(circuit, seed=0),
        tg.layers.PQC(circuit, cirq.Z(qubits[3]), seed=1),
    )
    between = first(keyed(states))
    assert {key: value.shape for key, value in between.items()} == {"sector_40_2": (3, 780)}
    exact = last(between)
    np.testing.assert_allclose(tg.layers.Chain([first, last])(keyed(states)), exact, atol=1e-5)
    shots = tg.layers.Chain([first, last], repetitions=10**5, seed=0)(keyed(states))
    assert 0 < abs(shots - exact).numpy().max() < 0.01
    assert float(tg.losses.Infidelity()(between, between)) == pytest.approx(0, abs=1e-5)
    with pytest.raises(TooLargeError, match="BellProjector needs all the amplitudes"):
        tg.layers.PQC(circuit, tg.observables.BellProjector())(between)


def test_circuits_as_data_run_in_their_sector():
    qubits, circuit = ring(40)
    starts = [tg.circuits.filled(40, [0, 5]), cirq.Circuit(tg.circuits.singlets(4))]
    layer = tg.layers.PQC(circuit, cirq.Z(qubits[1]), qubits=qubits, seed=0)
    values = layer(tg.datasets.to_tensor(starts, qubits))
    for start, value in zip(starts, values, strict=True):
        whole = tg.layers.PQC(start + circuit, cirq.Z(qubits[1]))
        whole.set_symbol_values(layer.symbol_values())
        np.testing.assert_allclose(value, whole()[0], atol=1e-5)


def test_a_gate_that_leaves_the_sector_is_named():
    qubits, circuit = ring(6)
    with pytest.raises(ValueError, match=r"The gate H\(q\(2\)\) changes the number of ones"):
        tg.layers.State(circuit + cirq.H(qubits[2]))(keyed(random_states(6, 2)))


def test_second_derivatives_agree_with_full_states():
    qubits, circuit = ring(8)
    layer, states = tg.layers.PQC(circuit, cirq.Z(qubits[1]), dtype="float64"), random_states(8, 2)

    def curvature(data):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                value = layer(data)
            size = tf.reduce_sum(inner.gradient(value, layer.trainable_weights)[0] ** 2)
        return outer.gradient(size, layer.trainable_weights)[0]

    np.testing.assert_allclose(curvature(keyed(states)), curvature(states.expanded()), atol=1e-8)


def test_ground_states_agree_with_the_full_solver():
    family, x = tg.hamiltonians.xxz(12), [0.3, 1.7]
    compact, full = GroundState(family, ones=6), GroundState(family)
    np.testing.assert_allclose(compact.energies(x), full.energies(x), atol=1e-10)
    signs = (compact.states(x).conj() * full.states(x)).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(abs(signs), 1, atol=1e-10)
    upstream = np.random.default_rng(0).normal(size=(2, 2**12))
    expected = full.gradient(x, signs * upstream)
    np.testing.assert_allclose(compact.gradient(x, upstream), expected, atol=1e-8)


def test_two_magnons_on_a_ring_of_seventy():
    """At x = 0 they are free fermions, whose two lowest momenta are pi +- pi / n."""
    energy = GroundState(tg.hamiltonians.xxz(70), ones=2).energies([0.0])
    np.testing.assert_allclose(energy, -8 * np.cos(np.pi / 70), atol=1e-9)
    with pytest.raises(ValueError, match="`fixed` changes the number of ones"):
        GroundState(tg.hamiltonians.ising(6), ones=3)
    with pytest.raises(TooLargeError, match="entries of the Hamiltonian"):
        GroundState(tg.hamiltonians.xxz(60), ones=30)


def test_ground_states_feed_a_model_past_the_reach_of_vectors(tmp_path):
    (qubits, circuit), keras = ring(40), tf.keras
    source = tg.layers.FeatureMap(GroundState(tg.hamiltonians.xxz(40), ones=2), dtype="float64")
    reader = tg.layers.PQC(circuit, cirq.Z(qubits[0]) * cirq.Z(qubits[1]), dtype="float64", seed=0)
    inputs = keras.Input((1,), dtype="float64")
    model, x = keras.Model(inputs, reader(source(inputs))), tf.constant([[-0.5]], tf.float64)
    with tf.GradientTape() as tape:
        tape.watch(x)
        value = model(x)
    change = (model(x + 1e-4) - model(x - 1e-4)) / 2e-4
    np.testing.assert_allclose(tape.gradient(value, x), change, rtol=1e-5)
    np.testing.assert_allclose(tg.layers.Chain([source, reader])(x), value, atol=1e-12)
    model.save(path := tmp_path / "model.keras")
    np.testing.assert_allclose(tg.load_model(path)(x), value, atol=1e-12)


def test_an_su2_model_trains_on_the_phases_of_xxz_and_is_saved(tmp_path):
    data, group = tg.datasets.phases(8, 8, model="xxz", form="sector").batch(8), tg.groups.SU2(8)
    inputs = {"sector_8_4": tf.keras.Input((70,), dtype="complex64", name="sector_8_4")}
    states = tg.layers.Equivariant(group, depth=1, seed=0)(inputs)
    model = tf.keras.Model(inputs, tg.layers.Invariant(group, locality=2, seed=0)(states))
    model.compile(tf.keras.optimizers.SGD(1e-3), "mse")
    losses = model.fit(data, epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]
    model.save(path := tmp_path / "model.keras")
    batch = next(iter(data))[0]
    np.testing.assert_allclose(tg.load_model(path)(batch), model(batch), atol=1e-6)


def test_permutations_and_phases_act_on_a_sector():
    states, qubits = random_states(5, 2), cirq.LineQubit.range(5)
    gates = cirq.QubitPermutationGate([1, 2, 0, 4, 3])(*qubits), cirq.CZ(*qubits[1:3]) ** 0.3
    element = tg.groups.Element(5, gates)
    turned = states.like(element.act(keyed(states))[states.key].numpy())
    np.testing.assert_allclose(turned.expanded(), element.act(states.expanded()), atol=1e-12)
    with pytest.raises(ValueError, match="Only permutations and diagonal gates"):
        tg.groups.Element(5, (cirq.H(qubits[0]),)).act(keyed(states))


@pytest.mark.parametrize(("n", "ones"), [(5, 0), (12, 1), (6, 2), (11, 3)])
def test_preparations_for_hardware_give_the_states(n, ones):
    states = random_states(n, ones, batch=1)
    ((circuit, qubits),) = from_data(states, ())
    final = tg.engine.prepare(circuit, qubits)
    assert abs(np.vdot(final, states.expanded()[0])) == pytest.approx(1, abs=1e-10)


def test_export_estimates_what_the_layer_gives():
    (qubits, circuit), states = ring(4), random_states(4, 2, batch=1)
    layer = tg.layers.PQC(circuit, cirq.Z(qubits[0]), seed=0)
    job = tg.hardware.export(layer, keyed(states), processor="rainbow")
    estimate = job.run(cirq.Simulator(seed=0), repetitions=4000)
    np.testing.assert_allclose(estimate, layer(keyed(states)), atol=0.06)
