"""What is built can be saved, copied and loaded as it is, or fails before any file is touched."""

import copy
import json
import pickle
import sys
import zipfile
from pathlib import Path

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv import layers

FIXTURES = Path(__file__).parents[1] / "fixtures"
sys.path.append(str(FIXTURES))
import write_fixtures  # noqa: E402
from write_objects import FEATURES, models  # noqa: E402

keras = tf.keras
OLD = FIXTURES / "0.1.0" / keras.Model.__module__.partition(".")[0]
a, b, c = cirq.LineQubit.range(3)
x, w = sympy.symbols("x w")
ENCODE = cirq.Circuit(cirq.ry(x).on(a))


def model_of(*stack):
    return keras.Sequential([keras.Input((1,)), *stack])


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return tg.load_model(folder / "model.keras")


class Population(tg.observables.Observable):
    """scale |psi_0|^2."""

    def __init__(self, scale: float):
        self.scale = scale

    def value(self, states):
        return self.scale * abs(states[:, :1]) ** 2

    def gradient(self, states, upstream):
        return 2 * self.scale * upstream * states * (np.arange(states.shape[1]) == 0)

    def measurement(self, n):
        zeros = lambda bits: self.scale * ~bits.any(axis=1, keepdims=True)  # noqa: E731
        return [tg.observables.Setting(cirq.Circuit(), cirq.LineQubit.range(n), zeros)]


class Turned(tg.feature_maps.FeatureMap):
    """matrix (cos x, sin x)."""

    qubits, num_features = (a,), 1

    def __init__(self, matrix):
        self.matrix = matrix

    def compute_states(self, x):
        return np.hstack([np.cos(x), np.sin(x)]) @ self.matrix.T

    def compute_gradient(self, x, upstream):
        return (upstream.conj() * self.compute_states(x + np.pi / 2)).real.sum(axis=1)


class Ladder(layers.PQC):
    def __init__(self, n, **kwargs):
        line = cirq.LineQubit.range(n)
        circuit = cirq.Circuit(cirq.ry(w * x).on_each(line), map(cirq.CNOT, line, line[1:]))
        super().__init__(circuit, cirq.Z(line[-1]), qubits=n, **kwargs)
        self.n = n


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.PQC(ENCODE, Population(3.0), [x]),
        lambda: layers.FeatureMap(Turned(cirq.unitary(cirq.H)), cirq.Z(a)),
        lambda: Ladder(2, features=[x]),
        lambda: layers.Chain([layers.State(ENCODE, [x]), layers.TimeReversal(1)]),
        lambda: layers.PQC(ENCODE, cirq.Z(a), [x], noise=cirq.ConstantQubitNoiseModel(cirq.X**0.3)),
    ],
    ids=["observable", "feature map", "layer", "sized by its chain", "noise model"],
)
def test_comes_back_without_registering(make, tmp_path):
    model = model_of(make())
    np.testing.assert_allclose(reloaded(model, tmp_path)(FEATURES), model(FEATURES), atol=1e-6)


class Forgetful(Population):
    def __init__(self, factor):
        super().__init__(factor)


class Doubling(Population):
    def __init__(self, scale):
        super().__init__(2 * scale)


class Calling(Population):
    def __init__(self, function):
        super().__init__(function())
        self.function = function


class Rigid(layers.PQC):
    def __init__(self):
        super().__init__(ENCODE, cirq.Z(a), [x])


@pytest.mark.parametrize("save", [lambda m, path: m.save(path), keras.models.save_model])
@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.PQC(ENCODE, Forgetful(1), [x]),
        lambda: layers.PQC(ENCODE, Doubling(1), [x]),
        lambda: layers.Chain([layers.PQC(ENCODE, Calling(lambda: 1), [x])]),
        Rigid,
    ],
)
def test_a_save_that_cannot_work_leaves_the_earlier_file(make, save, tmp_path):
    path = tmp_path / "model.keras"
    path.write_bytes(b"earlier")
    with pytest.raises(TypeError, match="cannot be saved"):
        save(model_of(make()), str(path))
    assert path.read_bytes() == b"earlier"


def test_shared_layers_stay_shared(tmp_path):
    for model in models().values():
        for twin in (reloaded(model, tmp_path), copy.deepcopy(model)):
            np.testing.assert_allclose(twin(FEATURES), model(FEATURES), atol=1e-6)
            assert len(twin.trainable_weights) == len(model.trainable_weights)


def test_namesakes_in_two_chains_stay_apart(tmp_path):
    inputs, circuit = keras.Input((1,)), cirq.Circuit(cirq.ry(w * x).on(a))
    twins = [layers.PQC(circuit, cirq.Z(a), [x], name="twin") for _ in range(2)]
    model = keras.Model(inputs, [layers.Chain([twin])(inputs) for twin in twins])
    np.testing.assert_allclose(reloaded(model, tmp_path)(FEATURES), model(FEATURES), atol=1e-6)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob(f"*/{OLD.name}/*.npy")), ids=lambda path: path.stem
)
def test_earlier_files_open_and_save_again(path, tmp_path):
    model = tg.load_model(path.with_suffix(".keras"))
    for twin in (model, reloaded(model, tmp_path)):
        np.testing.assert_allclose(twin(FEATURES), np.load(path), atol=1e-5)


def test_an_earlier_file_that_lacks_its_sampler_opens():
    model = tg.load_model(OLD / "sampler.keras")
    layers.set_backend(model)
    np.testing.assert_allclose(model(FEATURES), np.cos(FEATURES), atol=1e-6)


def test_every_layer_can_be_pickled_and_copied():
    for layer, *arrays in write_fixtures.cases():
        inputs = [*map(tf.constant, arrays)] if len(arrays) > 1 else arrays[0]
        assert type(copy.deepcopy(layer)) is type(layer)
        layer(inputs)
        twins = layer, pickle.loads(pickle.dumps(layer))
        expected, found = (tf.nest.flatten(one(inputs))[-1] for one in twins)
        if expected.dtype == tf.string:
            np.testing.assert_array_equal(found, expected)
        else:
            np.testing.assert_allclose(found, expected, atol=1e-6)


def test_copies_keep_sharing():
    state = layers.State(cirq.Circuit(cirq.ry(w * x).on(a)), [x])
    chains = [layers.Chain([state, layers.SwapTest()], repetitions=5) for _ in range(2)]
    chains[0](FEATURES)
    first, second = copy.deepcopy(chains)
    assert first.layers[0] is second.layers[0] is not state
    assert first.symbol_values() == state.symbol_values()
    np.testing.assert_allclose(second(FEATURES), 1)


def test_what_the_caller_changes_later_does_not_reach_a_model(tmp_path):
    readout, matrix, observable = cirq.PauliSum(), np.eye(2, dtype=complex), Population(1.0)
    circuit, built = cirq.Circuit(cirq.I.on_each(a, b, c), cirq.rx(x).on(a)), []
    for k, qubit in enumerate((a, b, c)):
        readout += cirq.Z(qubit)
        matrix[:] = cirq.unitary(cirq.ry(k))
        observable.scale = k
        turned = circuit + cirq.MatrixGate(matrix).on(b)
        stack = [layers.PQC(turned, [readout, observable], [x])]
        built += [model_of(*stack), model_of(layers.FeatureMap(Turned(matrix), cirq.Z(a)))]
        built[-2:] = [(model, model(FEATURES)) for model in built[-2:]]
        handed_out = stack[0].readout[0]
        handed_out += cirq.X(a)
    for model, expected in built:
        np.testing.assert_allclose(reloaded(model, tmp_path)(FEATURES), expected, atol=1e-6)


def test_generators_are_copied():
    generator = cirq.PauliSum.wrap(cirq.X(a)) + cirq.X(b)
    layer = layers.Equivariant(tg.groups.Symmetric(2), 1, generators=[generator])
    before = layer.get_config()
    generator += cirq.Z(a) * cirq.Z(b)
    assert layer.get_config() == before


def test_a_circuit_handed_out_and_a_channel_handed_in_are_copies():
    operators = [np.array(one) for one in cirq.kraus(cirq.amplitude_damp(0.3))]
    layer = layers.TimeReversal(1, qubits=1, noise=cirq.KrausChannel(operators))
    config, gates = layer.get_config(), len(layer.circuit)
    layer.circuit.append(cirq.X(a))
    operators[0] *= -1
    assert (layer.get_config(), len(layer.circuit)) == (config, gates)


def test_a_huge_size_in_a_file_is_refused():
    with pytest.raises(ValueError, match="too large"):
        layers.SwapTest().build_from_config({"input_shape": {"dicke": (None, 10**10)}})


def test_no_text_of_a_model_file_is_run(tmp_path):
    marker = tmp_path / "ran"
    code = f"open({str(marker)!r},'w')"
    named = sympy.Symbol(f"y={code}")
    repeated = cirq.CircuitOperation(cirq.FrozenCircuit(cirq.rx(w)(a)), param_resolver={"w": 0.5})
    circuit = cirq.Circuit(repeated, cirq.rx(sympy.sin(named * x))(a))
    reloaded(model_of(layers.PQC(circuit, cirq.Z(a), [x])), tmp_path)(FEATURES)
    honest = json.dumps(json.dumps(["dict", ["w", 0.5]]))[1:-1]
    forged = json.dumps(json.dumps(["list", ["dict", ["w", 0], [code, 0]]]))[1:-1]
    with zipfile.ZipFile(tmp_path / "model.keras") as saved:
        parts = {name: saved.read(name) for name in saved.namelist()}
    assert honest.encode() in parts["config.json"]
    with zipfile.ZipFile(tmp_path / "forged.keras", "w") as file:
        for name, part in parts.items():
            file.writestr(name, part.replace(honest.encode(), forged.encode()))
    with pytest.raises(ValueError, match="param_dict"):
        tg.load_model(tmp_path / "forged.keras", safe_mode=True)
    assert not marker.exists()


def test_a_hardware_job_can_be_pickled():
    job = tg.hardware.export(model_of(layers.PQC(ENCODE, cirq.Z(a), [x])), FEATURES)
    twin = pickle.loads(pickle.dumps(job))
    assert twin.circuits == job.circuits
    np.testing.assert_allclose(twin.run(cirq.Simulator(seed=0), 1000), np.cos(FEATURES), atol=0.1)
