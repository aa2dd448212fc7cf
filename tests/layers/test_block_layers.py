import itertools

import cirq
import networkx as nx
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.limits import TooLargeError
from tfq_ginv.states import Densities

keras = tf.keras
DOUBLE = {"dtype": "float64", "seed": 0}
w, v = sympy.symbols("w v")


def twist(qubits):
    pairs = itertools.combinations(qubits, 2)
    coupling = cirq.PauliSum.from_pauli_strings([cirq.Z(a) * cirq.Z(b) for a, b in pairs])
    return cirq.Circuit(tg.gates.evolve(coupling, w / len(qubits)), cirq.rx(v).on_each(qubits))


def mean(pauli, qubits):
    return sum(map(pauli, qubits)) / len(qubits)


def set_layer(n, **options):
    qubits, xs = cirq.LineQubit.range(n), sympy.symbols(f"x:{n}")
    encoding = cirq.Circuit(cirq.ry(x).on(qubit) for x, qubit in zip(xs, qubits, strict=True))
    layer = tg.layers.PQC(encoding + twist(qubits), mean(cirq.Y, qubits), xs, **options)
    layer.set_symbol_values({w: 0.7, v: 0.0})
    return layer


def twisted_y(polar, twist=0.7):
    angle = 2 * twist / polar.shape[1]
    factors = np.cos(angle) + 1j * np.sin(angle) * np.cos(polar)
    return (np.sin(polar) * factors.prod(axis=1, keepdims=True) / factors).imag.mean(axis=1)


def vectors(n, batch=3):
    states = np.random.default_rng(n).normal(size=(batch, 2**n, 2)) @ [1, 1j]
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def graph_state(graph):
    qubits = cirq.LineQubit.range(len(graph))
    edges = (cirq.CZ(qubits[a], qubits[b]) for a, b in graph.edges)
    return cirq.Circuit(cirq.H.on_each(qubits), edges)


@pytest.mark.parametrize("traced", [False, True])
def test_a_set_of_thirty_has_its_closed_form_with_both_gradients(traced):
    layer, polar = set_layer(30, **DOUBLE), np.random.default_rng(0).uniform(0, 2, (4, 30))

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            values = layer(x)[:, 0]
        return values, *tape.gradient(values, [x, layer.trainable_weights[0]])

    values, for_x, for_weights = (tf.function(step) if traced else step)(tf.constant(polar))
    np.testing.assert_allclose(values, twisted_y(polar), atol=1e-12)
    nudge = 1e-6 * np.eye(30)[3]
    slopes = (twisted_y(polar + nudge) - twisted_y(polar - nudge)) / 2e-6
    np.testing.assert_allclose(for_x[:, 3], slopes, atol=1e-8)
    slope = (twisted_y(polar, 0.7 + 1e-6) - twisted_y(polar, 0.7 - 1e-6)).sum() / 2e-6
    np.testing.assert_allclose(for_weights[1], slope, atol=1e-7)


def test_shots_and_noise_on_a_set_of_thirty():
    polar = np.random.default_rng(0).uniform(0, 2, (200, 30))
    errors = set_layer(30, repetitions=50, seed=0)(polar)[:, 0] - twisted_y(polar)
    spread = np.sqrt(np.mean(1 - twisted_y(polar) ** 2) / (50 * 30))
    assert abs(np.mean(errors)) < 4 * spread / 200**0.5
    assert 0.8 < np.std(errors) / spread < 1.2

    # Dephasing commutes with the coupling, and each of the three moments shrinks Y alike.
    noisy = set_layer(30, noise=cirq.phase_flip(0.05), **DOUBLE)(polar[:2])[:, 0]
    np.testing.assert_allclose(noisy, 0.9**3 * twisted_y(polar[:2]), atol=1e-11)


def test_the_most_general_invariant_readout_after_a_different_state_on_each_qubit():
    n, xs = 30, sympy.symbols("x:30")
    encoding = cirq.Circuit(cirq.ry(x).on(cirq.LineQubit(k)) for k, x in enumerate(xs))
    head = tg.layers.Invariant(tg.groups.Symmetric(n), locality=1, units=4, dtype="float64")
    head.kernel.assign(np.eye(4))
    middle = tg.layers.State(twist(cirq.LineQubit.range(n)), dtype="float64")
    middle.set_symbol_values({w: 0.7, v: 0.0})
    chain = tg.layers.Chain([tg.layers.State(encoding, xs, dtype="float64"), middle, head])
    polar = np.random.default_rng(0).uniform(0, 2, (2, n))
    expected = np.c_[np.ones(2), twisted_y(polar), np.cos(polar).mean(axis=1)]
    np.testing.assert_allclose(chain(polar).numpy()[:, [0, 2, 3]], expected, atol=1e-6)


@pytest.mark.parametrize("noise", [None, cirq.amplitude_damp(0.1)], ids=str)
def test_layers_take_blocks_and_give_them(noise):
    group, states = tg.groups.Symmetric(5), vectors(5)
    first = tg.layers.State(twist(group.qubits), noise=noise, **DOUBLE)
    last = tg.layers.Invariant(group, units=2, **DOUBLE)

    def run(data):
        with tf.GradientTape() as tape:
            between = first(data)
            values = last(between)
        return between, [values, *tape.gradient(values, [*first.weights, *last.weights])]

    between, found = run(tg.datasets.to_blocks(states, dtype="complex128"))
    assert between["blocks"].shape == (3, 56)
    for one, expected in zip(found, run(states)[1], strict=True):
        np.testing.assert_allclose(one, expected, atol=1e-11)


def test_blocks_are_cached_trained_on_saved_and_exported(tmp_path):
    qubits = cirq.LineQubit.range(3)
    data = tg.datasets.from_arrays(vectors(3, 8), np.arange(8.0)).batch(4)
    cached = data.map(lambda x, y: (tg.datasets.to_blocks(x), y)).cache()
    assert cached.element_spec[0]["blocks"].shape.as_list() == [None, 20]
    inputs = {"blocks": keras.Input((20,), dtype="complex64", name="blocks")}
    layer = tg.layers.PQC(twist(qubits), mean(cirq.Y, qubits), seed=0)
    model = keras.Model(inputs, layer(inputs))
    model.compile(keras.optimizers.SGD(0.01), "mse")
    losses = model.fit(cached, epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0]
    model.save(tmp_path / "model.keras")
    blocks, expected = next(iter(cached))[0], layer(vectors(3, 8)[:4].astype(np.complex64))
    np.testing.assert_allclose(tg.load_model(tmp_path / "model.keras")(blocks), expected, atol=1e-5)
    job = tg.hardware.export(model, {"blocks": blocks["blocks"][:1]}, processor="rainbow")
    estimates = job.run(cirq.Simulator(seed=0), repetitions=4000)
    np.testing.assert_allclose(estimates, expected[:1], atol=0.05)


def test_graph_states_on_fifty_qubits_as_circuits():
    # A triangle has the stabilizer YY on each edge, and a square XX on each diagonal.
    graph = nx.disjoint_union_all(map(nx.cycle_graph, [3, 3, 4, 4, 4, 5, 7, 8, 12]))
    graph = nx.relabel_nodes(graph, dict(enumerate(np.random.default_rng(0).permutation(50))))
    qubits = cirq.LineQubit.range(50)
    circuits = tg.datasets.to_tensor([graph_state(graph)], progress=False)
    totals = [
        cirq.PauliSum.from_pauli_strings(
            [p(a) * p(b) for a, b in itertools.combinations(qubits, 2)]
        )
        for p in (cirq.X, cirq.Y, cirq.Z)
    ]
    layer = tg.layers.PQC(cirq.Circuit(), totals, qubits=qubits)
    np.testing.assert_allclose(layer(circuits), [[6, 6, 0]], atol=2e-3)
    np.testing.assert_allclose(
        layer(tg.datasets.to_blocks(circuits, qubits)), [[6, 6, 0]], atol=2e-3
    )
    path = tg.datasets.to_tensor([graph_state(nx.path_graph(50))], progress=False)
    with pytest.raises(TooLargeError, match="links 50 qubits in one cluster"):
        tg.datasets.to_blocks(path, qubits)


def test_every_form_of_a_state_has_the_same_blocks():
    a, b, c, d, ancilla, idle = cirq.LineQubit.range(6)
    circuit = cirq.Circuit(
        cirq.H.on_each(a, b, c),
        cirq.CNOT(a, ancilla) ** 0.3,
        cirq.CNOT(b, d),
        cirq.amplitude_damp(0.3).on(c),
        cirq.X(idle),
    )
    qubits = [a, b, c, d]
    found = tg.datasets.to_blocks(tg.datasets.to_tensor([circuit], qubits), qubits)
    expected = tg.datasets.to_blocks(tg.engine.prepare(circuit, qubits)[None])
    np.testing.assert_allclose(found["blocks"], expected["blocks"], atol=1e-6)
    amplitudes = tg.datasets.squeezed_state(4, [0.3])
    found = tg.datasets.to_blocks({"dicke": amplitudes})
    expected = tg.datasets.to_blocks(tg.engine.Dicke(amplitudes).expanded())
    np.testing.assert_allclose(found["blocks"], expected["blocks"], atol=1e-6)


def test_bad_blocks_are_refused():
    layer = tg.layers.Invariant(tg.groups.Symmetric(2))
    good = tg.datasets.to_blocks(vectors(2))["blocks"].numpy()
    negative = np.zeros_like(good)
    negative[:, [0, 9]] = 1.5, -0.5
    for blocks, reason in [
        (good[:, :9], "Spin blocks must be"),
        (2 * good, "not normalised"),
        (good + 0.1 * np.eye(10, dtype="f4")[1], "not Hermitian"),
        (negative, "negative eigenvalue"),
    ]:
        with pytest.raises(ValueError, match=reason):
            layer({"blocks": blocks})
    tg.testing.assert_invariant(layer, tg.groups.Symmetric(2), {"blocks": good})
    with pytest.raises(ValueError, match="kind of pure state"):
        tg.losses.Infidelity()({"blocks": good}, {"blocks": good})
    with pytest.raises(ValueError, match="only in pure states"):
        tg.layers.Entanglement("meyer_wallach")({"blocks": good})
    with pytest.raises(ValueError, match="not normalised"):
        tg.datasets.to_blocks(2 * vectors(2))
    with pytest.raises(ValueError, match="need `qubits`"):
        tg.datasets.to_blocks(tg.datasets.to_tensor([graph_state(nx.path_graph(2))]))


def test_second_derivatives_and_pooling_from_blocks():
    qubits, states = cirq.LineQubit.range(4), vectors(4)
    layer = tg.layers.PQC(twist(qubits), mean(cirq.Y, qubits), **DOUBLE)
    blocks = tg.datasets.to_blocks(states, dtype="complex128")

    def curvature(data):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                values = layer(data)
            slope = inner.gradient(values, layer.trainable_weights[0])[1]
        return outer.gradient(slope, layer.trainable_weights[0])

    np.testing.assert_allclose(curvature(blocks), curvature(states), atol=1e-8)
    average = tg.states.SpinBlocks(blocks["blocks"].numpy()).to(Densities)[0].array
    pool = tg.layers.Pool(tg.groups.Cyclic(4))
    np.testing.assert_allclose(pool(blocks), pool(average), atol=1e-6)
