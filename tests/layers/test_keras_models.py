"""Every layer through one harness, and the ways in which Keras could give a wrong result."""

import importlib.util
import subprocess
import sys

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg

keras = tf.keras
Q = cirq.LineQubit.range(2)
W, V, X = sympy.symbols("w v x")


class HomeMade(cirq.Gate):
    def _num_qubits_(self):
        return 2

    def _unitary_(self):
        return cirq.testing.random_unitary(4, random_state=0)


ANSATZ = cirq.Circuit(cirq.ry(W).on(Q[0]), HomeMade().on(*Q), cirq.rx(sympy.sin(V)).on(Q[1]))
ENCODE = cirq.Circuit(cirq.rx(W * sympy.acos(X)).on_each(Q))
READOUT = [cirq.Y(Q[0]), cirq.Z(Q[0]) * cirq.Y(Q[1]) + 1]
RNG = np.random.default_rng(0)
FEATURES = tf.constant(RNG.uniform(-0.9, 0.9, (8, 1)), tf.float32)
STATES = tf.constant(
    [cirq.testing.random_superposition(4, random_state=k) for k in range(8)], tf.complex64
)
CIRCUITS = tg.datasets.to_tensor([cirq.Circuit(cirq.rx(k).on_each(Q)) for k in range(8)])
UPPER = np.triu(RNG.random((8, 4, 4)) < 0.6, 1)
GRAPHS = tf.constant(UPPER | UPPER.swapaxes(1, 2), tf.float32)
MOLECULES = {
    "adjacency": tf.stack([GRAPHS, GRAPHS[::-1]], -1),
    "nodes": tf.constant(RNG.random((8, 4, 3)), tf.float32),
    "mask": tf.sequence_mask([4, 3, 2, 1] * 2),
}
OPERATORS = tg.datasets.to_tensor([READOUT, READOUT[::-1]] * 4)
MEASURE = cirq.Circuit(cirq.measure(Q[0], key="m"), cirq.rx(V)(Q[1]).with_classical_controls("m"))
MATRICES = [tg.observables.Probabilities(Q[::-1]), np.ones((4, 4)), cirq.ProjectorString({Q[0]: 1})]
TARGETS = RNG.random((8, 1)).astype("float32")


def pqc(**options):
    return tg.layers.PQC(ANSATZ, READOUT, **options)


def twice():
    middle = tg.layers.State(ANSATZ)
    return [tg.layers.Chain([tg.layers.State(ENCODE, [X]), middle, middle, pqc()])]


CASES = {
    "states": (lambda: [pqc(initializer="ones", regularizer="l2", constraint="non_neg")], STATES),
    "circuits": (lambda: [pqc()], CIRCUITS),
    "both": (lambda: [tg.layers.PQC(ENCODE + ANSATZ, READOUT, [X])], [STATES, FEATURES]),
    "stacked": (lambda: [tg.layers.State(ENCODE, [X]), pqc()], FEATURES),
    "operators": (lambda: [tg.layers.Expectation(ANSATZ)], [CIRCUITS, OPERATORS]),
    "unitary": (
        lambda: [tg.layers.Unitary(ENCODE + ANSATZ, [X]), tg.layers.BellDynamics()],
        FEATURES,
    ),
    "measuring": (lambda: [tg.layers.PQC(ANSATZ + MEASURE + ANSATZ, MATRICES)], STATES),
    "chain": (twice, FEATURES),
    "copies": (
        lambda: [tg.layers.Equivariant(tg.groups.SU2(2), 1, copies=2), pqc(qubits=4)],
        STATES,
    ),
    "qgcnn": (lambda: [tg.layers.QGCNN(2)], GRAPHS),
    "qgnn": (lambda: [tg.layers.QGCNN(1, ["XX", "Z"], tied=False, pooling="sum")], GRAPHS),
    "molecules": (lambda: [tg.layers.QGCNN(2)], MOLECULES),
    "graph_chain": (
        lambda: [tg.layers.Chain([tg.layers.QGCNN(1, readout=None), pqc(qubits=4)])],
        GRAPHS,
    ),
}


@keras.utils.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, case, **options):
        super().__init__(**options)
        self.case, self.stack = case, [*CASES[case][0](), keras.layers.Dense(1)]

    def call(self, inputs):
        for layer in self.stack:
            inputs = layer(inputs)
        return inputs

    def get_config(self):
        return {"case": self.case}


def functional(case):
    layers, data = CASES[case]
    inputs = outputs = tf.nest.map_structure(
        lambda tensor: keras.Input(tuple(tensor.shape[1:]), dtype=tensor.dtype.name), data
    )
    for layer in [*layers(), keras.layers.Dense(1)]:
        outputs = layer(outputs)
    return keras.Model(inputs, outputs)


def train(model, case):
    data = CASES[case][1]
    pairs = tf.data.Dataset.from_tensor_slices(
        (tuple(data) if isinstance(data, list) else data, TARGETS)
    )
    model.fit(pairs.batch(5), shuffle=False, verbose=0)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("build", [functional, Subclassed])
def test_trains_saves_and_resumes(build, case, tmp_path):
    model, data = build(case), CASES[case][1]
    model.compile(keras.optimizers.Adam(0.05), "mse")
    model(data)
    before = model.get_weights()
    train(model, case)
    assert all((a != b).any() for a, b in zip(before, model.get_weights(), strict=True))
    model.save(tmp_path / "model.keras")
    loaded = tg.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(data), model(data))
    train(model, case)
    train(loaded, case)
    np.testing.assert_allclose(loaded(data), model(data), atol=1e-6)


def test_loads_and_resumes_in_a_fresh_process(tmp_path):
    models = {case: functional(case) for case in ("chain", "qgcnn")}
    for case, model in models.items():
        model.compile("adam", "mse")
        train(model, case)
        model.save(tmp_path / f"{case}.keras")
        np.savez(tmp_path / case, x=CASES[case][1], y=TARGETS)
        model.train_on_batch(CASES[case][1], TARGETS)
    script = """
import numpy as np, tfq_ginv as tg
for case in ("chain", "qgcnn"):
    model, data = tg.load_model(f"{case}.keras"), np.load(f"{case}.npz")
    model.train_on_batch(data["x"], data["y"])
    np.save(case, model(data["x"]))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for case, model in models.items():
        expected = model(CASES[case][1])
        np.testing.assert_allclose(np.load(tmp_path / f"{case}.npy"), expected, atol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_output_shape_is_known_beforehand(case):
    layer, data = CASES[case][0]()[0], CASES[case][1]
    shapes = tf.nest.map_structure(lambda tensor: tensor.shape, data)
    assert tuple(layer.compute_output_shape(shapes)) == tuple(layer(data).shape)


def test_export_refuses(tmp_path):
    model = functional("qgcnn")
    model(GRAPHS)
    with pytest.raises(ValueError, match=r"model\.keras"):
        model.export(str(tmp_path / "exported"))


def test_a_real_input_is_refused_when_the_model_is_built():
    for shape in [(4,), (4, 4)]:
        with pytest.raises(TypeError, match="imaginary part"):
            pqc()(keras.Input(shape))
        with pytest.raises(TypeError, match="imaginary part"):
            keras.Sequential([keras.Input(shape), pqc()])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda layer: [layer],
        lambda layer: [keras.layers.Identity(), layer],
        lambda layer: [keras.Sequential([layer])],
    ],
    ids=["first", "second", "nested"],
)
def test_sequential_without_an_input_is_right_or_refuses(wrap):
    """The real part of a density matrix is a density matrix, so only the dtype can tell."""
    densities = np.einsum("bi,bj->bij", STATES, np.conj(STATES))
    model = keras.Sequential(wrap(pqc(seed=0)))
    if keras.Model.__module__.startswith("keras."):
        with pytest.raises(TypeError, match="imaginary part"):
            model.predict(densities, verbose=0)
    else:
        outputs = model.predict(densities, verbose=0)
        np.testing.assert_allclose(outputs, pqc(seed=0)(STATES), atol=1e-5)


def test_weights_of_other_names_are_not_loaded_by_position(tmp_path):
    circuits = [ANSATZ, cirq.resolve_parameters(ANSATZ, {W: sympy.Symbol("a")})]
    saved, other = (
        keras.Sequential([keras.Input((4,), dtype="complex64"), tg.layers.PQC(circuit, READOUT)])
        for circuit in circuits
    )
    saved.save_weights(tmp_path / "model.weights.h5")
    with pytest.raises(ValueError, match="saved weights are"):
        other.load_weights(tmp_path / "model.weights.h5")


def test_double_precision_survives_a_pipeline():
    layer = tg.layers.PQC(cirq.Circuit(cirq.rx(X).on(Q[0])), cirq.Z(Q[0]), [X], dtype="float64")
    x = RNG.random((4, 1))
    inputs = keras.Input((1,), dtype="float64")
    for model in (keras.Model(inputs, layer(inputs)), keras.Sequential([inputs, layer])):
        outputs = model.predict(tf.data.Dataset.from_tensor_slices(x).batch(2), verbose=0)
        np.testing.assert_allclose(outputs, np.cos(x), atol=1e-14, rtol=0)


def test_keras_is_told_not_to_use_xla():
    assert not pqc().supports_jit


def test_a_model_of_the_other_keras_is_refused():
    name = "tf_keras" if keras.Model.__module__.startswith("keras.") else "keras"
    if not importlib.util.find_spec(name):
        pytest.skip("only one Keras is installed")
    layer = pqc()

    class Foreign(importlib.import_module(name).Model):
        def call(self, inputs):
            return layer(inputs)

    with pytest.raises(TypeError, match="never train"):
        Foreign()(STATES)
