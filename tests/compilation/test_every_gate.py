"""Every gate class of Cirq and cirq-google, through every route, against Cirq's simulator."""

import functools
import importlib.util
import inspect

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf
from gate_examples import CHANNELS, CLOSED_FORMS, REFUSED, UNITARY

import tfq_ginv as tg

a, b, c, d = QUBITS = cirq.LineQubit.range(4)
w, x = sympy.symbols("w x")
W, X = 0.7, 0.4
READOUT = [cirq.Z(a), cirq.Z(b) + 0.5 * cirq.Z(c), cirq.Z(a) * cirq.Z(c) + cirq.Z(d)]
MIX = np.array([1.0, -0.7, 0.4])
NOISE = cirq.depolarize(0.05)
SHOTS = 20_000
EXAMPLES = UNITARY | {name: lambda t, gate=gate: gate for name, gate in CHANNELS.items()}
# Cirq cannot see their symbols, and so refuses to put them under a control.
HIDDEN = ("only parts", "inverse", "subcircuit", "tagged")
HAS_TFQ = importlib.util.find_spec("tensorflow_quantum") is not None


class Quantiles(cirq.Sampler):
    """Bits in the proportions that Cirq's simulator gives, without shot noise."""

    noise = cirq.NO_NOISE

    def run_sweep(self, program, params, repetitions=1):
        return [self._bits(program, point, repetitions) for point in cirq.to_resolvers(params)]

    def _bits(self, program, point, repetitions):
        (measurement,), gates = program[-1], cirq.resolve_parameters(program[:-1], point)
        order = [*measurement.qubits, *sorted(gates.all_qubits() - set(measurement.qubits))]
        shares = density_matrix(gates, order, self.noise).diagonal().real
        outcomes = np.searchsorted(shares.cumsum(), (np.arange(repetitions) + 0.5) / repetitions)
        bits = outcomes[:, None] >> len(order) - 1 - np.arange(len(measurement.qubits)) & 1
        return cirq.ResultDict(params=point, measurements={measurement.gate.key: bits})


class NoisySimulator(cirq.DensityMatrixSimulator):
    run_sweep, _bits = Quantiles.run_sweep, Quantiles._bits


def density_matrix(circuit, order, noise):
    circuit = circuit.with_noise(noise) if noise else circuit
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128, split_untangled_states=False)
    return simulator.simulate(circuit, qubit_order=order).final_density_matrix


def circuit_around(make, weight, feature, controlled):
    """The rotations on both sides make the readouts sensitive to every phase."""
    operation = make(weight * feature + weight)
    if isinstance(operation, cirq.Gate):
        operation = operation.on(*[a, c, b][: cirq.num_qubits(operation)])
    if controlled:
        operation = cirq.ControlledOperation([d], operation)
    turns = [cirq.MatrixGate(cirq.testing.random_unitary(2, random_state=k)) for k in range(8)]
    return cirq.Circuit.from_moments(
        [turn(qubit) for turn, qubit in zip(turns[:4], QUBITS, strict=True)],
        [cirq.rx(feature)(a), cirq.rz(weight)(b)],
        operation,
        [turn(qubit) for turn, qubit in zip(turns[4:], QUBITS, strict=True)],
    )


@functools.cache
def reference(name, controlled, noisy):
    """The values, and the gradient of their mix by central differences."""

    def values(weight, feature):
        make = CLOSED_FORMS.get(name, EXAMPLES[name])
        circuit = circuit_around(make, weight, feature, controlled=False)
        if controlled:  # From the matrix, as Cirq loses phases in some controlled decompositions.
            (operation,) = circuit[2]
            gate = cirq.MatrixGate(cirq.unitary(operation)) if operation.qubits else operation.gate
            circuit[2] = cirq.Moment(cirq.ControlledGate(gate).on(d, *operation.qubits))
        state = density_matrix(circuit, QUBITS, NOISE if noisy else None)
        return np.array([np.trace(one.matrix(QUBITS) @ state).real for one in READOUT])

    steps = 1e-5 * np.eye(2)
    slopes = [(values(W + s, X + t) - values(W - s, X - t)) @ MIX / 2e-5 for s, t in steps]
    return values(W, X), slopes


def saved_and_loaded(layer, folder):
    model = tf.keras.Sequential([tf.keras.Input((1,)), layer])
    model.save(folder / "model.keras")
    return tg.load_model(folder / "model.keras")


# For each route: the layer's options, and the tolerance.
ROUTES = {
    "native": (dict, 2e-5),
    "shift": (lambda: {"differentiator": "parameter_shift"}, 1e-4),
    "noise": (lambda: {"noise": NOISE}, 2e-5),
    "sampler": (lambda: {"backend": Quantiles(), "repetitions": SHOTS}, 5e-3),
    "noisy sampler": (lambda: {"backend": NoisySimulator(noise=NOISE), "repetitions": SHOTS}, 5e-3),
    "tfq": (lambda: {"backend": "tfq"}, 2e-3),
    "export": (dict, 2e-3),
    "saved": (dict, 2e-5),
}


def check(name, route, folder, controlled=False):
    if route == "tfq" and not HAS_TFQ:
        pytest.skip("TFQ is not installed")
    options, tolerance = ROUTES[route]
    circuit = circuit_around(EXAMPLES[name], w, x, controlled)
    model = tg.layers.PQC(circuit, READOUT, [x], **options())
    model.set_symbol_values({w: W})
    inputs = tf.constant([[X]])
    values, slopes = reference(name, controlled, route.startswith("nois"))
    if route == "export":
        found = tg.hardware.export(model, inputs.numpy(), progress=False).run(Quantiles(), SHOTS)
        np.testing.assert_allclose(found[0], values, atol=tolerance)
        return
    model = saved_and_loaded(model, folder) if route == "saved" else model
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        found = model(inputs)
        loss = tf.reduce_sum(found * MIX)
    gradients = tape.gradient(loss, [*model.trainable_weights, inputs])
    np.testing.assert_allclose(found[0], values, atol=tolerance)
    np.testing.assert_allclose(
        [one.numpy().item() for one in gradients], slopes, atol=2 * tolerance
    )


def test_every_class_has_an_example():
    def descendants(kind):
        return {kind}.union(*map(descendants, kind.__subclasses__()))

    names = {
        kind.__name__
        for kind in descendants(cirq.Gate)
        if kind.__module__.startswith("cirq")
        # Which of these exist depends on what other tests have imported.
        if not kind.__module__.startswith(("cirq.testing", "cirq.contrib"))
        if not inspect.isabstract(kind) and not kind.__name__.startswith("_")
    }
    assert len(names) > 60
    # test_deferral.py has the two that measure.
    assert names - {*EXAMPLES, *REFUSED} == {"MeasurementGate", "PauliMeasurementGate"}


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_gate_on_the_engine(name, tmp_path):
    check(name, "native", tmp_path)


@pytest.mark.parametrize("route", [route for route in ROUTES if route != "native"])
@pytest.mark.parametrize("name", ["PhasedFSimGate", "idle phasor", "only parts"])
def test_the_gates_that_cirq_misreads_on_every_route(name, route, tmp_path):
    check(name, route, tmp_path)


@pytest.mark.parametrize(
    ("name", "route", "controlled"),
    [
        ("Rx", "shift", True),
        ("XPowGate", "shift", True),
        ("subcircuit", "shift", False),
        ("CircularShiftGate", "saved", False),
        ("UniformSuperpositionGate", "export", False),
    ],
)
def test_one_gate_of_each_special_kind(name, route, controlled, tmp_path):
    check(name, route, tmp_path, controlled)


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("name", "controlled"),
    [(name, False) for name in UNITARY] + [(name, True) for name in UNITARY if name not in HIDDEN],
    ids=lambda value: {False: "alone", True: "controlled"}.get(value),
)
def test_every_unitary_on_every_route(name, controlled, route, tmp_path):
    check(name, route, tmp_path, controlled)


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CHANNELS)
def test_every_channel_on_every_route(name, route, tmp_path):
    if route in ("export", "tfq"):
        # A device has no channels, and TFQ has no exact values with them.
        with pytest.raises(ValueError, match=r"channel|repetitions"):
            check(name, route, tmp_path)
    else:
        check(name, route, tmp_path)


@pytest.mark.parametrize("route", ["native", "shift", "noise", "sampler", "noisy sampler"])
@pytest.mark.parametrize("name", REFUSED)
def test_what_is_no_gate_or_channel_is_refused(name, route):
    circuit = circuit_around(lambda t: REFUSED[name], w, x, controlled=False)
    with pytest.raises(ValueError, match="neither a matrix"):
        tg.layers.PQC(circuit, READOUT, [x], **ROUTES[route][0]())(tf.constant([[X]]))
