import cirq
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg

tfq = pytest.importorskip("tensorflow_quantum")

POWERS = [cirq.X, cirq.Y, cirq.Z, cirq.H, cirq.CZ, cirq.CNOT, cirq.XX, cirq.YY, cirq.ZZ, cirq.ISWAP]


@pytest.mark.parametrize("seed", range(8))
def test_values_and_gradients_agree_on_circuit_tensors(seed):
    rng = np.random.default_rng(seed)
    qubits, symbols = cirq.GridQubit.rect(1, 3 + seed), sympy.symbols("w:6")
    circuit = cirq.Circuit()
    for k in range(30):
        gate = POWERS[rng.integers(len(POWERS))] ** (round(rng.random(), 3) * symbols[k % 6])
        chosen = rng.choice(len(qubits), gate.num_qubits(), replace=False)
        circuit.append(gate.on(*(qubits[j] for j in chosen)))
    readout = [sum(cirq.Z(q) for q in qubits), 0.5 * cirq.X(qubits[0]) * cirq.Y(qubits[-1])]
    data = [cirq.Circuit(cirq.X(q) ** round(rng.random(), 3) for q in qubits) for _ in range(3)]
    layer = tg.layers.PQC(circuit, readout, seed=seed)
    weights = tf.constant([[layer.symbol_values()[symbol] for symbol in symbols]])
    analytic = tfq.get_expectation_op()
    expectation = tfq.differentiators.Adjoint().generate_differentiable_op(analytic_op=analytic)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(weights)
        ours = layer(tfq.convert_to_tensor(data))
        theirs = expectation(
            tfq.convert_to_tensor([start + circuit for start in data]),
            tf.constant([str(symbol) for symbol in symbols]),
            tf.tile(weights, [3, 1]),
            tfq.convert_to_tensor([readout] * 3),
        )
    np.testing.assert_allclose(ours, theirs, atol=2e-4)
    np.testing.assert_allclose(
        tape.gradient(ours, layer.trainable_weights[0]),
        tape.gradient(theirs, weights)[0],
        atol=1e-2,
    )
