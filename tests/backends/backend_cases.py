"""Every named layer with small inputs, and how to compare a backend with the exact result."""

import importlib.util

import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv import states
from tfq_ginv.backends import Signal, Wanted
from tfq_ginv.backends.options import Options

needs_tfq = pytest.mark.skipif(
    importlib.util.find_spec("tensorflow_quantum") is None, reason="TFQ is not installed"
)

a, b, c, d, e = cirq.LineQubit.range(5)
v, w, x = sympy.symbols("v w x")
L = tg.layers


class QuickSampler(cirq.Sampler):
    """Cirq's simulators, without their slow loop over the shots. It notes each batch's sweeps."""

    def __init__(self):
        self.batches, self._rng = [], np.random.default_rng(0)

    def run_batch(self, programs, params_list=None, repetitions=1):
        self.batches.append([len(sweep) for sweep in params_list])
        return super().run_batch(programs, params_list, repetitions)

    def run_sweep(self, program, params, repetitions=1):
        return [self._run(program, point, repetitions) for point in cirq.to_resolvers(params)]

    def _run(self, program, point, repetitions):
        (measurement,), gates = program[-1], cirq.resolve_parameters(program[:-1], point)
        measured = measurement.qubits
        order = [*measured, *sorted(gates.all_qubits().difference(measured))]
        if cirq.has_unitary(gates):
            shares = abs(gates.final_state_vector(qubit_order=order)) ** 2
        else:
            result = cirq.DensityMatrixSimulator().simulate(gates, qubit_order=order)
            shares = result.final_density_matrix.diagonal().real.clip(0).astype(float)
        outcomes = self._rng.choice(len(shares), repetitions, p=shares / shares.sum())
        bits = outcomes[:, None] >> len(order) - 1 - np.arange(len(measured)) & 1
        return cirq.ResultDict(params=point, measurements={measurement.gate.key: bits})


def circuits(seed, n=2, mixed=False):
    """Two random preparations of n qubits. A mixed one has an ancilla."""
    wires = cirq.LineQubit.range(n + mixed)
    gates = [cirq.testing.random_unitary(2 ** len(wires), random_state=seed + k) for k in (0, 9)]
    return tg.datasets.to_tensor(
        [cirq.Circuit(cirq.MatrixGate(g)(*wires)) for g in gates], wires[:n]
    )


FEATURES = tf.constant([[0.3], [-0.6]])
GRAPHS = tf.constant([[[0, 1, 0], [1, 0, 0.5], [0, 0.5, 0]], [[0, 1, 1], [1, 0, 1], [1, 1, 0.0]]])
# Controls, a tied weight and expressions: each breaks the plain two-term rule.
TRICKY = cirq.Circuit(
    cirq.ry(sympy.acos(x) * w).on(a),
    cirq.rx(w).on(b).controlled_by(a),
    cirq.ry(v + w**2).on(a).controlled_by(b, control_values=[0]),
    cirq.ISWAP(a, b) ** v,
)
READOUT = [cirq.Z(a) + 0.5 * cirq.X(a) * cirq.Y(b) - 2, cirq.Z(a) * cirq.Z(b)]
JOINT = cirq.Circuit(cirq.CNOT(a, b), cirq.ry(w).on(a), cirq.ZZ(a, b) ** v, cirq.H(b))
ANCILLA = cirq.Circuit(cirq.ry(w).on(a), cirq.CSWAP(a, b, c), cirq.H(a))


def state():
    return L.State(TRICKY, features=[x], seed=1)


def turned():
    return L.State(cirq.Circuit(cirq.ry(w * x).on(a)), features=[x], seed=1)


def adiabatic():
    return tg.feature_maps.Adiabatic(tg.hamiltonians.ising(2), time=2, steps=2)


# For each case, the layer from the keywords that every layer takes, and its input.
CASES = {
    "PQC": (lambda **k: L.PQC(TRICKY, READOUT, [x], **k), FEATURES),
    "PQC-data": (lambda **k: L.PQC(TRICKY, READOUT, [x], **k), [circuits(0, 2, True), FEATURES]),
    "Chain": (lambda **k: L.Chain([state(), L.SwapTest([0])], **k), FEATURES),
    "Chain-copies": (
        lambda **k: L.Chain([turned(), L.AncillaTest(ANCILLA, seed=2)], **k),
        FEATURES,
    ),
    "QGCNN": (lambda **k: L.QGCNN(1, **k), GRAPHS),
    "QCNN": (lambda **k: L.QCNN(tg.groups.SU2(3), 2, units=2, **k), circuits(16, 3)),
    "Pool": (
        lambda **k: L.Chain([state(), L.Pool(tg.groups.SU2(2), [1]), L.Moment(2)], **k),
        FEATURES,
    ),
    "SwapTest": (lambda **k: L.SwapTest(qubits=2, **k), circuits(1, 2, True)),
    "SwapTest-toffoli": (lambda **k: L.SwapTest([1], "toffoli", qubits=2, **k), circuits(1)),
    "Moment": (lambda **k: L.Moment(3, qubits=1, **k), circuits(2, 1, True)),
    "SubsystemPurities": (lambda **k: L.SubsystemPurities(qubits=2, **k), circuits(3, 2, True)),
    "BellMeasurement": (lambda **k: L.BellMeasurement(qubits=2, **k), circuits(4)),
    "BellDynamics": (lambda **k: L.BellDynamics(qubits=1, **k), circuits(5, 1)),
    "Entanglement": (lambda **k: L.Entanglement("meyer_wallach", qubits=2, **k), circuits(6)),
    "Entanglement-tangle": (lambda **k: L.Entanglement("n_tangle", qubits=2, **k), circuits(6)),
    "LearnedEntanglement": (lambda **k: L.LearnedEntanglement(qubits=2, **k), circuits(7)),
    "TimeReversal": (lambda **k: L.TimeReversal(1, qubits=2, **k), circuits(8)),
    "Overlap": (lambda **k: L.Overlap(qubits=1, **k), [circuits(9, 1), circuits(10, 1, True)]),
    "Invariant": (
        lambda **k: L.Invariant(tg.groups.Symmetric(1), 2, locality=1, **k),
        circuits(11, 1),
    ),
    "Equivariant": (
        lambda **k: L.Equivariant(tg.groups.Symmetric(2), 1, cirq.Z(a) + cirq.Z(b), **k),
        circuits(12),
    ),
    "InvariantNetwork": (
        lambda **k: L.InvariantNetwork(tg.spaces.Set(2), 1, hidden=4, **k),
        tf.stack([FEATURES, 1 - FEATURES]),
    ),
    "FeatureMap": (lambda **k: L.FeatureMap(adiabatic(), cirq.X(a), **k), FEATURES),
    "MultiCopy": (lambda **k: L.MultiCopy(JOINT, READOUT, **k), circuits(13, 1, True)),
    "AncillaTest": (lambda **k: L.AncillaTest(ANCILLA, **k), circuits(14, 1, True)),
    "Dynamics": (lambda **k: L.Dynamics(JOINT, READOUT, **k), circuits(15, 1)),
}


def values_and_gradients(layer, inputs):
    """The outputs, and the gradient of a weighted sum of them for the weights and real inputs."""
    varying = [one for one in tf.nest.flatten(inputs) if one.dtype != tf.string]
    with tf.GradientTape() as tape:
        tape.watch(varying)
        outputs = layer(inputs)
        loss = tf.reduce_mean(outputs * np.cos(np.arange(1, 1 + outputs.shape[1])), axis=1)
    gradients = tape.gradient(loss, [*layer.trainable_weights, *varying])
    return outputs.numpy(), np.concatenate([[], *(np.ravel(one) for one in gradients)])


def assert_agree(make, inputs, tolerance, reference=None, **options):
    """Gradients add up many estimates, so they are allowed twice the values' `tolerance`."""
    exact = values_and_gradients(make(seed=3, **reference or {}), inputs)
    found = values_and_gradients(make(seed=3, **reference or {}, **options), inputs)
    np.testing.assert_allclose(found[0], exact[0], atol=tolerance)
    np.testing.assert_allclose(found[1], exact[1], atol=2 * tolerance)
    return exact, found


def native_run(blueprint, **options):
    """The blueprint in double precision, as a function of arrays that also gives its pull-back."""
    chosen = Options(**options)
    context = chosen.context(np.dtype(complex), np.random.default_rng(0), mixed=False)
    stage = chosen.stage(blueprint, context)

    def run(weights=(), features=None, data=None):
        if features is None:
            features = np.empty((1 if data is None else len(data), 0))
        if data is None:
            start = states.Zero(len(features), len(blueprint.qubits))
        else:
            start = states.Unitaries(data) if blueprint.unitaries else states.of(data)
        wanted = Wanted.WEIGHTS | Wanted.FEATURES | Wanted.STATES
        output, back = stage.forward(Signal(np.array(weights), features, (start,), wanted=wanted))

        def pull_back(upstream):
            found = back(
                Signal(values=upstream, states=(*(s.like(upstream) for s in output.states),))
            )
            for_data = found.states[0].array if found.states else None
            return {"weights": found.weights, "features": found.features, "data": for_data}

        return output.states[0].array if output.states else output.values, pull_back

    return run
