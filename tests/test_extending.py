"""A user's own layer, observable, backend and method, with public names alone."""

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg

keras, (w, x) = tf.keras, sympy.symbols("w x")
INPUTS = np.linspace(-1, 1, 5, dtype="float32")[:, None]


class AllZero(tg.observables.Observable):
    def value(self, states):
        return tg.states.of(states).probabilities()[:, :1]

    def gradient(self, states, upstream):
        matrices, pull_back = tg.states.of(states).to(tg.states.Densities)
        slope = np.zeros_like(matrices.array)
        slope[:, 0, 0] = upstream[:, 0]
        return pull_back(slope)

    def measurement(self, n):
        qubits = cirq.LineQubit.range(n)
        return [tg.observables.Setting(cirq.Circuit(), qubits, lambda bits: ~bits.any(1)[:, None])]


class Tilt(tg.layers.QuantumLayer):
    """gain * (the readout after Ry(w x) on each qubit)."""

    def __init__(self, readout, **options):
        super().__init__(**options)
        self.readout = readout

    def blueprint_for(self, n):
        qubits = self.register_for(n)
        circuit = cirq.Circuit(cirq.ry(w * x).on_each(qubits))
        return tg.backends.Blueprint(qubits, circuit, [self.readout], features=("x",))

    def initial_range(self, name):
        return 0.7, 0.7

    def make_weights(self):
        super().make_weights()
        self.gain = self.new_weight("gain", (), keras.initializers.Constant(3.0))

    def finish(self, outputs, operands):
        return outputs * self.gain


@tg.serialization.register
class OnCirq(tg.backends.EstimatingBackend):
    def _json_dict_(self):
        return {}

    def estimator(self, blueprint, context):
        places = {qubit: j for j, qubit in enumerate(blueprint.qubits)}

        def sample(values):
            bound = dict(zip(blueprint.weights + blueprint.features, values, strict=True))
            circuit = cirq.resolve_parameters(blueprint.circuit, bound)
            state = circuit.final_state_vector(qubit_order=blueprint.qubits)
            return [
                one.expectation_from_state_vector(state, places).real for one in blueprint.readout
            ]

        return lambda batch: np.array([sample([*batch.weights, *row]) for row in batch.features])


class Unmoved(tg.engine.Method):
    """Diagonal rotations leave |0...0> as it is, on any number of qubits."""

    name, takes = "unmoved", (tg.states.Zero,)

    def applies(self):
        is_diagonal = (getattr(one, "x", 1) == 0 for one in self.problem.circuit.primitives)
        return self.problem.readouts.count > 0 and all(is_diagonal)

    def least_operations(self, batch):
        return 0

    def cost(self, batch):
        return tg.engine.Cost(self.name, 1, batch)

    def forward(self, values, states, keep):
        diagonal = [word for word in self.problem.readouts.columns if not word[0]]
        totals = self.problem.readouts.weights([diagonal]).toarray().T
        return totals.repeat(len(values), axis=0), None

    def backward(self, values, states, kept, upstream, for_states):
        return np.zeros_like(values), None


def reloaded(layer, folder):
    keras.Sequential([keras.Input((1,)), layer]).save(folder / "model.keras")
    return tg.load_model(folder / "model.keras")


def value_and_slopes(model):
    with tf.GradientTape() as tape:
        outputs = model(INPUTS)
    slopes = tape.gradient(outputs, model.trainable_weights)
    return np.hstack([np.ravel(one) for one in (outputs, *slopes)])


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 1e-5), ({"differentiator": "parameter_shift"}, 1e-5), ({"repetitions": 10**6}, 0.01)],
)
def test_a_layer_with_an_observable(options, tolerance, tmp_path):
    model = reloaded(Tilt(AllZero(), qubits=2, seed=0, **options), tmp_path)
    half = 0.35 * INPUTS[:, 0]
    slope = -6 * INPUTS[:, 0] * np.cos(half) ** 3 * np.sin(half)
    wanted = [*3 * np.cos(half) ** 4, slope.sum(), (np.cos(half) ** 4).sum()]
    np.testing.assert_allclose(value_and_slopes(model), wanted, atol=tolerance)
    exported = tg.hardware.export(model, INPUTS[:1]).run(cirq.Simulator(seed=0), 4000)
    np.testing.assert_allclose(exported, [wanted[:1]], atol=0.1)


def test_a_backend(tmp_path):
    readout = cirq.Z(cirq.q(0)) * cirq.Z(cirq.q(1)) + cirq.X(cirq.q(1))
    model = reloaded(Tilt(readout, qubits=2, backend=OnCirq()), tmp_path)
    assert isinstance(model.layers[0].backend, OnCirq)
    wanted = value_and_slopes(Tilt(readout, qubits=2))
    np.testing.assert_allclose(value_and_slopes(model), wanted, atol=1e-5)


def test_a_method(tmp_path):
    qubits = cirq.LineQubit.range(50)
    circuit = cirq.Circuit(cirq.ZZ(a, b) ** (w * x) for a in qubits[:5] for b in qubits[5:])
    readout = 2 * cirq.Z(qubits[0]) + cirq.X(qubits[1])
    tg.engine.METHODS.append(Unmoved)
    try:
        model = reloaded(tg.layers.PQC(circuit, readout, [x]), tmp_path)
        assert model.layers[0].cost(INPUTS).method == "unmoved"
        np.testing.assert_array_equal(value_and_slopes(model), [2] * 5 + [0])
    finally:
        tg.engine.METHODS.remove(Unmoved)
