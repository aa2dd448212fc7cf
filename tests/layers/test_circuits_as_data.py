"""Circuits as data on each of their routes, with symbols, and with gates added."""

import copy

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.datasets import to_tensor
from tfq_ginv.layers import PQC, AddCircuit, Chain, State
from tfq_ginv.measurement import shapes
from tfq_ginv.serialization.circuits import circuit_to_bytes, table_from_bytes

a, b, spare = cirq.LineQubit.range(3)
t, u, w = sympy.symbols("t u w")
BODY = cirq.Circuit(cirq.ry(w * t)(a), cirq.CNOT(a, b))
READOUT = [cirq.Z(b), cirq.X(a) * cirq.Y(b) + 0.5 * cirq.Z(a)]
LINEAR = [
    cirq.Circuit(cirq.rx(t)(a), cirq.XX(a, b) ** (0.3 * u)),
    cirq.Circuit(cirq.H(b), cirq.CZ(a, b) ** u, cirq.ry(t + u)(a), cirq.rx(0.2)(b)),
    cirq.Circuit(cirq.H(a)),
]
CURVED = [cirq.Circuit(cirq.rx(t * sympy.cos(u))(a), cirq.ry(k)(b)) for k in (0.3, 0.9)] + LINEAR[
    :1
]
MIXED = [
    cirq.Circuit(cirq.ry(t)(a), cirq.CNOT(a, spare), cirq.rx(u)(b)),
    cirq.Circuit(cirq.rx(u)(a), cirq.amplitude_damp(0.3)(a)),
    LINEAR[0],
]
VALUES = np.array([[0.4], [-1.1], [0.7]])
WEIGHTS = {"u": 0.6, "w": 1.3}


def expectations(circuit, readout, qubits):
    qubits = sorted({*qubits, *circuit.all_qubits()})
    places = {qubit: k for k, qubit in enumerate(qubits)}
    if cirq.has_unitary(circuit):
        state = circuit.final_state_vector(qubit_order=qubits)
        return [one.expectation_from_state_vector(state, places).real for one in readout]
    state = cirq.final_density_matrix(circuit, qubit_order=qubits, dtype=np.complex128)
    return [one.expectation_from_density_matrix(state, places).real for one in readout]


def on_cirq(circuits, values=VALUES, **weights):
    points = ({**WEIGHTS, **weights, "t": value} for (value,) in values)
    bound = map(cirq.resolve_parameters, (one + BODY for one in circuits), points)
    return np.array([expectations(one, READOUT, [a, b]) for one in bound])


def slopes_on_cirq(circuits, step=1e-5):
    """Of the outputs' sum: for each weight, and for each sample's feature."""

    def slope(moved):
        return (moved(step) - moved(-step)).sum(axis=1) / (2 * step)

    weights = [
        slope(lambda h, k=k: on_cirq(circuits, **{k: WEIGHTS[k] + h})).sum() for k in WEIGHTS
    ]
    return weights, slope(lambda h: on_cirq(circuits, VALUES + h))[:, None]


def symbolic_layer(**options):
    layer = PQC(BODY, READOUT, [t], data_symbols=[t, u], dtype="float64", seed=0, **options)
    layer.set_symbol_values(WEIGHTS)
    return layer


def value_and_slopes(layer, data, values=VALUES):
    values = tf.convert_to_tensor(values)
    with tf.GradientTape() as tape:
        tape.watch(values)
        outputs = layer([data, values])
    return outputs, *tape.gradient(outputs, [*layer.trainable_weights, values])


class TestSymbols:
    @pytest.mark.parametrize("circuits", [LINEAR, CURVED, MIXED], ids=["linear", "curved", "mixed"])
    @pytest.mark.parametrize("differentiator", [None, "parameter_shift"])
    def test_values_and_gradients_are_cirqs(self, circuits, differentiator):
        layer = symbolic_layer(differentiator=differentiator)
        found = value_and_slopes(layer, to_tensor(circuits, [a, b]))
        for one, other in zip(found, [on_cirq(circuits), *slopes_on_cirq(circuits)], strict=True):
            np.testing.assert_allclose(one, other, atol=1e-7)

    @pytest.mark.parametrize("backend", ["native", "tfq", cirq.Simulator(seed=0)])
    def test_shots_on_each_backend(self, backend):
        if backend == "tfq":
            pytest.importorskip("tensorflow_quantum")
        layer, data = symbolic_layer(backend=backend, repetitions=5000), to_tensor(LINEAR)
        expected = value_and_slopes(symbolic_layer(), data)
        for found, exact in zip(value_and_slopes(layer, data), expected, strict=True):
            np.testing.assert_allclose(found, exact, atol=0.15)

    @pytest.mark.parametrize("circuits", [LINEAR, MIXED], ids=["linear", "mixed"])
    def test_second_derivatives(self, circuits):
        layer, data, values = symbolic_layer(), to_tensor(circuits, [a, b]), tf.constant(VALUES)
        with tf.GradientTape() as outer:
            outer.watch(values)
            with tf.GradientTape() as inner:
                inner.watch(values)
                outputs = layer([data, values])
            slopes = inner.gradient(outputs, values)
        for_weights, for_values = outer.gradient(slopes, [layer.symbol_weights, values])
        above, below = (value_and_slopes(layer, data, VALUES + h) for h in (1e-5, -1e-5))
        np.testing.assert_allclose(for_weights, (above[1] - below[1]) / 2e-5, atol=1e-6)
        np.testing.assert_allclose(for_values, (above[2] - below[2]) / 2e-5, atol=1e-6)

    @pytest.mark.parametrize("differentiator", [None, "parameter_shift"])
    def test_copies_in_a_chain_with_noise(self, differentiator):
        def purities(first):
            layers = [
                first,
                tg.layers.MultiCopy(
                    cirq.Circuit(), cirq.Z(a) * cirq.Z(spare), 2, register=cirq.LineQubit.range(4)
                ),
            ]
            return Chain(layers, noise=cirq.bit_flip(0.1), differentiator=differentiator)

        options = {"qubits": [a, b], "dtype": "float64"}
        given = purities(State(cirq.Circuit(cirq.H(b)), [t], data_symbols=[t], **options))
        data = to_tensor([cirq.Circuit(cirq.rx(k * t)(a)) for k in (1.0, 2.0, 3.0)])
        outputs, slopes = value_and_slopes(given, data)
        k = np.array([[1], [2], [3]])
        np.testing.assert_allclose(outputs, (0.8 * np.cos(k * VALUES)) ** 2, atol=1e-9)
        np.testing.assert_allclose(slopes, -0.64 * k * np.sin(2 * k * VALUES), atol=1e-9)

    def test_states_keep_their_phase_and_say_if_they_are_mixed(self):
        options = {"data_symbols": [t, u], "qubits": [a, b], "dtype": "float64"}
        layer = State(cirq.Circuit(), [t, u], **options)
        point = np.array([[0.4, 0.6]] * 3)
        for circuits in (LINEAR, CURVED):
            bound = [cirq.resolve_parameters(one, {t: 0.4, u: 0.6}) for one in circuits]
            expected = [one.unitary([a, b], [a, b])[:, 0] for one in bound]
            np.testing.assert_allclose(layer([to_tensor(circuits), point]), expected, atol=1e-12)
        with pytest.raises(Exception, match="mixed=True"):
            layer([to_tensor(MIXED, [a, b]), point])
        mixed = State(cirq.Circuit(), [t, u], mixed=True, **options)([to_tensor(CURVED), point])
        np.testing.assert_allclose(mixed, [np.outer(k, k.conj()) for k in expected], atol=1e-12)

    def test_refusals(self):
        with pytest.raises(Exception, match=r"unknown symbols \['u'\].*data_symbols"):
            PQC(BODY, READOUT, [t], data_symbols=[t])([to_tensor(LINEAR), VALUES])
        with pytest.raises(Exception, match=r"unknown symbols \['t', 'u'\]"):
            PQC(BODY, READOUT)(to_tensor(LINEAR))
        first = State(cirq.Circuit(cirq.H(a), cirq.H(b)), data_symbols=[w])
        with pytest.raises(ValueError, match="no other layer"):
            Chain([first, PQC(BODY, READOUT)])
        with pytest.raises(ValueError, match="must come first"):
            Chain([State(BODY), PQC(BODY, READOUT, data_symbols=[u])])
        with pytest.raises(ValueError, match=r"circuits read \['u'\]"):
            tg.diagnostics.fisher_information(symbolic_layer(), [to_tensor(LINEAR), VALUES])
        with pytest.raises(Exception, match="far too large"):
            symbolic_layer()([to_tensor(LINEAR), 1e308 * VALUES])
        root = to_tensor([cirq.Circuit(cirq.rx(sympy.sqrt(t))(a))])
        with pytest.raises(tf.errors.InvalidArgumentError, match="no derivative"):
            value_and_slopes(symbolic_layer(), root, np.zeros((1, 1)))

    def test_an_empty_batch(self):
        for options in ({}, {"differentiator": "parameter_shift"}):
            assert symbolic_layer(**options)([to_tensor([]), VALUES[:0]]).shape == (0, 2)


class TestAddCircuit:
    FIRST, LAST = cirq.Circuit(cirq.H(a), cirq.CNOT(a, b) ** u), cirq.Circuit(cirq.S(b))

    @pytest.fixture
    def model(self):
        inputs = [tf.keras.Input((), dtype="string"), tf.keras.Input((1,), dtype="float64")]
        longer = AddCircuit(prepend=self.FIRST, append=self.LAST)(inputs[0])
        return tf.keras.Model(inputs, symbolic_layer()([longer, inputs[1]]))

    def test_a_model_trains_saves_copies_and_exports(self, model, tmp_path):
        inputs = [to_tensor(LINEAR), tf.constant(VALUES)]
        expected = on_cirq([self.FIRST + one + self.LAST for one in LINEAR])
        np.testing.assert_allclose(model(inputs), expected, atol=1e-9)
        model.save(tmp_path / "model.keras")
        for other in tg.load_model(tmp_path / "model.keras"), copy.deepcopy(model):
            np.testing.assert_allclose(other(inputs), expected, atol=1e-9)
        tg.hardware.export(model, inputs, processor="rainbow").save(tmp_path / "job")
        estimates = tg.hardware.load(tmp_path / "job").run(cirq.Simulator(seed=0), 4000)
        np.testing.assert_allclose(estimates, expected, atol=0.08)
        model.compile(tf.keras.optimizers.SGD(0.1), "mse")
        losses = model.fit(inputs, np.zeros((3, 2)), epochs=2, verbose=0).history["loss"]
        assert losses[1] < losses[0]

    def test_it_does_what_tfqs_does(self):
        tfq = pytest.importorskip("tensorflow_quantum")
        first, circuit = cirq.Circuit(cirq.H(a), cirq.CZ(a, b)), cirq.Circuit(cirq.X(a) ** 0.25)
        data = tfq.convert_to_tensor([circuit])
        longer = AddCircuit(prepend=first)(data)
        expected = tfq.from_tensor(tfq.append_circuit(tfq.convert_to_tensor([first]), data))[0]
        assert tg.serialization.circuit_from_bytes(longer.numpy()[0]) == (expected, (a, b))

    def test_refusals(self):
        with pytest.raises(ValueError, match="needs a circuit"):
            AddCircuit()
        with pytest.raises(TypeError, match="`prepend` must be a"):
            AddCircuit(prepend=cirq.H(a))
        with pytest.raises(TypeError, match="string tensor"):
            AddCircuit(prepend=self.LAST)(np.eye(2, dtype=complex))


def scattered(rng, qubits):
    """One-qubit gates on some of the qubits."""
    gates = [cirq.X, cirq.H, cirq.Z, cirq.Y, cirq.T, cirq.rx(rng.normal()), cirq.ry(rng.normal())]
    return cirq.Circuit(rng.choice(gates)(qubits[k]) for k in rng.integers(len(qubits), size=6))


@pytest.mark.parametrize("seed", range(8))
def test_folding_changes_only_the_global_phase_and_leaves_one_shape(seed):
    rng, qubits = np.random.default_rng(seed), [a, b, spare]
    fixed = [cirq.CZ(a, b), cirq.ISWAP(spare, b) ** 0.3]
    circuits = [
        cirq.Circuit([scattered(rng, qubits), one] for one in [*fixed, []]) for _ in range(3)
    ]
    tables = [shapes.folded(table_from_bytes(circuit_to_bytes(one, qubits))) for one in circuits]
    ((shape, _, angles),) = shapes.by_shape(tables)
    for circuit, row in zip(circuits, angles, strict=True):
        bound = cirq.resolve_parameters(shape.circuit, dict(zip(shape.features, row, strict=True)))
        states = (one.unitary(qubits, qubits)[:, 0] for one in (bound, circuit))
        cirq.testing.assert_allclose_up_to_global_phase(*states, atol=1e-10)


class TestLargeRegisters:
    @staticmethod
    def layer(qubits, **options):
        pairs = zip(qubits[::2], qubits[1::2], strict=True)
        body = cirq.Circuit((cirq.XX(*pair) ** w for pair in pairs), cirq.ry(u).on_each(qubits))
        readout = [cirq.Z(qubits[0]), cirq.X(qubits[0]) * cirq.Z(qubits[1])]
        layer = PQC(body, readout, qubits=qubits, dtype="float64", **options)
        layer.set_symbol_values(WEIGHTS)
        return layer

    @pytest.mark.parametrize("n", [12, 60])
    @pytest.mark.parametrize("kind", ["products", "cluster", "two shapes", "ancilla"])
    def test_local_readouts_are_those_of_a_small_register(self, n, kind):
        rng, qubits, ancilla = np.random.default_rng(0), cirq.LineQubit.range(n), cirq.q("ancilla")
        starts = [scattered(rng, qubits[:4]) for _ in range(3)]

        def results(qubits):
            ladder = cirq.Circuit(cirq.H.on_each(qubits), map(cirq.CZ, qubits, qubits[1:]))
            circuits = {
                "products": [
                    one + cirq.X.on_each(qubits[4 + k :: 3]) for k, one in enumerate(starts)
                ],
                "cluster": [ladder + one for one in starts],
                "two shapes": [starts[0] + ladder, starts[1], starts[2] + ladder],
                "ancilla": [cirq.H(a) + one + cirq.CNOT(a, ancilla) for one in starts],
            }[kind]
            layer, data = self.layer(qubits), to_tensor(circuits, qubits)
            with tf.GradientTape() as tape:
                outputs = layer(data)
            return outputs, tape.gradient(outputs, layer.symbol_weights), layer.cost(data)

        *found, cost = results(qubits)
        for one, other in zip(found, results(qubits[:4]), strict=False):
            np.testing.assert_allclose(one, other, atol=1e-10)
        assert cost.amplitudes <= (64 if n == 60 else 2**13)

    def test_symbols_shots_and_second_derivatives(self):
        def results(n, **options):
            qubits = cirq.LineQubit.range(n)
            layer = self.layer(qubits, features=[t], data_symbols=[t, u], seed=0, **options)
            data, values = to_tensor(LINEAR), tf.constant(VALUES)
            with tf.GradientTape() as tape:
                tape.watch(values)
                outputs, weights, slopes = value_and_slopes(layer, data, values)
            return outputs, weights, slopes, tape.gradient(slopes, layer.symbol_weights)

        expected = results(2)
        for options, tolerance in ({}, 1e-10), ({"repetitions": 10**6}, 0.01):
            for one, other in zip(results(40, **options), expected, strict=True):
                np.testing.assert_allclose(one, other, atol=tolerance)

    def test_basis_states_run_in_their_own_sectors(self):
        """One particle hops as a matrix of n x n says, and free fermions add their densities."""
        qubits, ones = cirq.LineQubit.range(24), [[11], [9, 12], [], [14, 10]]
        bonds = [(k, k + 1) for layer in range(14) for k in range(layer % 2, 23, 2)]
        body = cirq.Circuit(cirq.FSimGate(w, u)(qubits[j], qubits[k]) for j, k in bonds)
        layer = PQC(body, cirq.Z(qubits[12]), dtype="float64")
        layer.set_symbol_values({w: 0.4, u: 0.0})
        data = to_tensor([cirq.Circuit(cirq.Y(qubits[k]) for k in one) for one in ones])
        hops = np.eye(24, dtype=complex)
        for bond in map(list, bonds):
            hops[bond] = cirq.unitary(cirq.rx(0.8)) @ hops[bond]
        expected = [[1 - 2 * np.sum(abs(hops[12, one]) ** 2)] for one in ones]
        np.testing.assert_allclose(layer(data), expected, atol=1e-10)
        assert layer.cost(data)[:2] == ("particle number", 276)

        def slopes():
            with tf.GradientTape() as tape:
                outputs = layer(data)
            return tape.gradient(outputs, layer.symbol_weights)

        with tf.GradientTape() as tape:
            before = slopes()[1]
        curvature = tape.gradient(before, layer.symbol_weights)[1]
        layer.set_symbol_values({w: 0.4 + 1e-7})
        np.testing.assert_allclose(curvature, (slopes()[1] - before) / 1e-7, rtol=1e-4)

    @pytest.mark.parametrize("noise", [[], [cirq.bit_flip(0.1)]], ids=["pure", "noisy"])
    @pytest.mark.parametrize("is_symmetric", [True, False])
    def test_product_states_of_many_qubits(self, is_symmetric, noise):
        qubits, angles = cirq.LineQubit.range(16), np.random.default_rng(0).normal(size=(3, 16))
        circuits = [
            cirq.Circuit(
                [cirq.ry(t)(q), *(one(q) for one in noise)]
                for t, q in zip(row, qubits, strict=True)
            )
            for row in angles
        ]
        read = qubits if is_symmetric else qubits[:5]
        layer = PQC(cirq.Circuit(cirq.H.on_each(qubits)), sum(map(cirq.X, read)))
        expected = np.cos(angles[:, : len(read)]).sum(axis=1) * (0.8 if noise else 1)
        np.testing.assert_allclose(layer(to_tensor(circuits))[:, 0], expected, atol=1e-4)

    @pytest.mark.parametrize("form", ["one shape", "all differ", "matrices"])
    def test_entangled_states_keep_their_order_and_phase(self, form):
        qubits, rng = cirq.LineQubit.range(15), np.random.default_rng(0)

        def circuit(k):
            turn = cirq.X ** rng.normal()
            turn = cirq.MatrixGate(cirq.unitary(turn)) if form == "matrices" and k % 2 else turn
            last = qubits[-1 - k if form == "all differ" else -1]
            return cirq.Circuit(turn(a), cirq.CNOT(a, last), cirq.Y(last) ** rng.normal())

        circuits = [*map(circuit, range(8))]
        expected = [one.final_state_vector(qubit_order=qubits) for one in circuits]
        found = State(cirq.Circuit(), qubits=qubits)(to_tensor(circuits))
        np.testing.assert_allclose(found, expected, atol=1e-6)
