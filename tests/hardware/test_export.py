import cirq
import cirq_google
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv.analysis.ensembles import haar_states
from tfq_ginv.measurement import preparations
from tfq_ginv.states import Dicke

keras, layers, maps = tf.keras, tg.layers, tg.feature_maps
NAMES = list(cirq_google.engine.virtual_engine_factory.MEDIAN_CALIBRATIONS)
A, B, C, D = cirq.LineQubit.range(4)
X, W = sympy.symbols("x w")
POINTS = np.array([[0.3], [1.1]], np.float32)
STATES = haar_states(np.random.default_rng(0), 2, 2).astype(np.complex64)


def first(dataset):
    return next(iter(dataset.batch(2)))[0]


def model_of(inputs, *stack):
    return keras.Sequential(
        [keras.Input(inputs.shape[1:], dtype=inputs.dtype.name), *stack]
    ), inputs


def encoder():
    return layers.State(cirq.Circuit(cirq.ry(X)(A), cirq.CNOT(A, B), cirq.rx(W)(B)), [X], seed=1)


def reader(seed=2):
    circuit = cirq.Circuit(cirq.ry(W)(C), cirq.rx(W)(D).controlled_by(C))
    return layers.PQC(circuit, [cirq.Z(C) * cirq.X(D) + 2, cirq.Y(D)], seed=seed)


def adiabatic(steps=3, **options):
    return maps.Adiabatic(tg.hamiltonians.ising(3), time=1.5, steps=steps, **options)


def dense():
    return keras.layers.Dense(1, "tanh", kernel_initializer=keras.initializers.GlorotUniform(0))


def graphs():
    adjacency = np.array([[[0, 1, 1], [1, 0, 0.5], [1, 0.5, 0]]] * 2, np.float32)
    inputs = {"adjacency": adjacency, "mask": np.array([[1, 1, 1], [1, 0, 1]], bool)}
    entry = {k: keras.Input(v.shape[1:], dtype=v.dtype.name, name=k) for k, v in inputs.items()}
    return keras.Model(entry, dense()(layers.QGCNN(1, seed=0)(entry))), inputs


def branches():
    entry = keras.Input((1,))
    state = encoder()(dense()(entry))
    measured = keras.layers.Concatenate()([reader()(state), layers.SwapTest([0])(state), entry])
    return keras.Model(entry, {"head": dense()(measured), "raw": measured}), POINTS


class Subclassed(keras.Model):
    def build(self, shape):
        self.inner = keras.Sequential([keras.Input((1,)), encoder(), reader()])

    def call(self, inputs):
        return self.inner(inputs) ** 2


NAMED = {
    "swap": lambda: model_of(
        first(tg.datasets.purity(2, 2, form="circuits", depth=1)), layers.SwapTest(qubits=2)
    ),
    "bell": lambda: model_of(STATES, layers.BellMeasurement()),
    "dynamics": lambda: model_of(
        first(tg.datasets.time_reversal_dynamics(2, 2)), layers.BellDynamics()
    ),
    "entanglement": lambda: model_of(STATES, layers.Entanglement("meyer_wallach")),
    "qgcnn": graphs,
    "adiabatic": lambda: model_of(POINTS, layers.FeatureMap(adiabatic(), cirq.Z(A) * cirq.Z(B))),
}
OTHERS = {
    "branches": branches,
    "subclassed": lambda: (Subclassed(), POINTS),
    "chain": lambda: model_of(POINTS, layers.Chain([encoder(), reader()])),
    "densities": lambda: model_of(first(tg.datasets.purity(1, 2)), layers.Moment(3)),
    "amplitude": lambda: model_of(STATES.real, layers.FeatureMap(maps.Amplitude(2)), reader()),
    "invariant": lambda: model_of(STATES, layers.Invariant(tg.groups.LocalUnitary(2), 2, seed=0)),
    "overlap": lambda: (layers.Overlap(), [STATES, STATES[::-1]]),
    "dicke": lambda: (reader(), {"dicke": np.array([[0.6, 0.8j, 0]], np.complex64)}),
    "copies": lambda: model_of(
        POINTS, encoder(), layers.MultiCopy(cirq.Circuit(cirq.CNOT(A, C), cirq.CZ(B, D)), cirq.Z(C))
    ),
    "exact steps": lambda: model_of(
        POINTS[:1], layers.FeatureMap(adiabatic(2, splitting="exact"), cirq.X(A))
    ),
}


@pytest.mark.parametrize("case", NAMED | OTHERS)
def test_a_noiseless_run_gives_what_the_model_does(case):
    model, inputs = (NAMED | OTHERS)[case]()
    job = tg.hardware.export(model, inputs, "rainbow")
    found = job.run(cirq.Simulator(seed=0), 40_000, progress=False)
    expected = model(tf.nest.map_structure(tf.constant, inputs) if case != "swap" else inputs)
    tf.nest.map_structure(
        lambda got, exact: np.testing.assert_allclose(got, exact, atol=0.03), found, expected
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("case", NAMED)
def test_the_noisy_virtual_processors(case, name):
    model, inputs = NAMED[case]()
    job = tg.hardware.export(model, inputs, name)
    for circuit in job.circuits:
        job.processor.device.validate_circuit(circuit)
        cirq_google.CIRCUIT_SERIALIZER.serialize(circuit)
    found = job.run(tg.devices.virtual_sampler(name, seed=0), 2000, progress=False)
    assert 0 < abs(found - np.asarray(model(inputs))).max() < 0.55


def test_a_dataset_matches_predict_and_leaves_the_model_as_it_was():
    model, _ = model_of(STATES, layers.BellMeasurement())
    dataset = tg.datasets.time_reversal_states(2, 3).batch(2)
    found = tg.hardware.export(model, dataset).run(cirq.Simulator(seed=0), progress=False)
    expected = model.predict(dataset, verbose=0)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("dicke", [False, True])
def test_the_noise_of_a_layer_that_outputs_states_is_left_to_the_device(dicke):
    inputs = {"dicke": np.array([[0.6, 0.8j, 0]], np.complex64)} if dicke else STATES

    def build(noise):
        entry = tf.nest.map_structure(lambda x: keras.Input(x.shape[1:], dtype="complex64"), inputs)
        turns = layers.State(cirq.Circuit(cirq.rx(W).on_each(A, B)), noise=noise, seed=0)
        return keras.Model(entry, reader()(turns(entry)))

    found = tg.hardware.export(build(cirq.depolarize(0.2)), inputs).run(cirq.Simulator(seed=0))
    np.testing.assert_allclose(found, build(None)(inputs), atol=0.03)


@pytest.mark.parametrize(("n", "most"), [(1, 1), (2, 0), (2, 2), (5, 2), (6, 6)])
def test_the_circuit_of_dicke_amplitudes(n, most):
    amplitudes = np.zeros(n + 1, complex)
    amplitudes[: most + 1] = cirq.testing.random_superposition(most + 1, random_state=n)
    circuit = preparations._from_dicke(amplitudes).circuit
    found = circuit.final_state_vector(dtype=np.complex128)
    assert abs(np.vdot(found, Dicke(amplitudes[None]).expanded())) == pytest.approx(1, abs=1e-12)
    assert tg.devices.two_qubit_gates(circuit) <= 6 * most * n


def test_a_w_state_too_large_for_a_vector():
    layer = layers.PQC(cirq.Circuit(), sum(map(cirq.Z, cirq.LineQubit.range(12))))
    job = tg.hardware.export(layer, {"dicke": np.eye(1, 13, 1, dtype=np.complex64)})
    assert job.run(cirq.Simulator(seed=0), 100).tolist() == [[10]]


def test_more_qubits_than_can_be_simulated():
    qubits = cirq.LineQubit.range(40)
    circuit = cirq.Circuit(cirq.ry(X).on_each(qubits), map(cirq.CZ, qubits[::2], qubits[1::2]))
    readout = sum(map(cirq.Z, qubits))
    model, _ = model_of(POINTS, layers.State(circuit, [X]), layers.PQC(cirq.Circuit(), readout))
    job = tg.hardware.export(model, POINTS[:1], "weber")
    assert job.report().qubits >= 40


def feeding_forward():
    head = layers.PQC(cirq.Circuit(cirq.rx(X)(A)), cirq.Z(A), [X])
    return model_of(POINTS, encoder(), reader(), dense(), keras.layers.ReLU(), head)


def between(function):
    return model_of(POINTS, encoder(), keras.layers.Lambda(function, dtype="complex64"), reader())


def mapped(feature_map):
    return model_of(POINTS / 2, layers.FeatureMap(feature_map, cirq.Z(A)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mapped(maps.ImaginaryTime(tg.hamiltonians.ising(2))), "ImaginaryTime has no circ"),
        (lambda: mapped(maps.Chebyshev(2)), "post-selected"),
        (lambda: mapped(adiabatic(10_000)), "too deep"),
        (lambda: between(tf.math.conj), "cannot be a circuit: a classical layer"),
        (lambda: between(lambda s: s * np.ones((2, 4))), "cannot be a circuit: a classical layer"),
        (lambda: model_of(POINTS, encoder()), "must measure"),
        (feeding_forward, "depends on what an earlier"),
        (lambda: model_of(POINTS, dense()), "nothing to export"),
        (lambda: (layers.SwapTest(qubits=12), [cirq.Circuit(cirq.H(A))]), "needs 24.*has 23"),
        (lambda: (layers.SwapTest(), np.eye(1, 2**11, dtype=np.complex64)), "as circuits"),
        (lambda: (layers.SwapTest(), {"dicke": np.eye(1, 61, 60, np.complex64)}), "60 ones"),
        (lambda: (layers.SwapTest(), STATES[:0]), "no sample"),
        (lambda: (layers.SwapTest(), 2 * STATES), "normalised"),
        (lambda: (layers.Entanglement("n_tangle"), first(tg.datasets.purity(2, 2))), "is mixed"),
        (lambda: (layers.SwapTest(qubits=1), [cirq.Circuit(cirq.bit_flip(0.1)(A))]), "ancillas"),
        (lambda: (model_of(POINTS, encoder(), reader())[0], POINTS * np.nan), "NaN"),
    ],
)
def test_refusals(build, message):
    model, inputs = build()
    with pytest.raises(ValueError, match=message):
        tg.hardware.export(model, inputs, "rainbow")
