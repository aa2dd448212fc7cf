import cirq
import numpy as np
import pytest
import tensorflow as tf
from backend_cases import CASES, FEATURES, L, QuickSampler, a, assert_agree, b, state, v, w, x

import tfq_ginv as tg

SIMPLE = cirq.Circuit(cirq.ry(x)(a), cirq.ry(w)(a), cirq.CNOT(a, b), cirq.rx(w)(b))


@pytest.mark.parametrize(("differentiator", "sweeps"), [(None, [[10]]), ("spsa", [[2]] * 3)])
def test_a_step_is_batched_and_spends_nothing_on_the_inputs(differentiator, sweeps):
    sampler = QuickSampler()
    layer = L.PQC(SIMPLE, cirq.Z(a) + cirq.Z(b), [x], sampler, 10, differentiator=differentiator)
    model = tf.keras.Sequential([tf.keras.Input((1,)), layer])
    model.compile("sgd", "mse")
    model.train_on_batch(FEATURES, tf.zeros((2, 1)))
    assert sampler.batches == sweeps


def test_spsa_is_right_on_average():
    make, inputs = CASES["PQC"]
    exact, noisy = make(seed=3), make(seed=3, differentiator="spsa")
    for layer in (exact, noisy):
        layer.set_symbol_values({v: 0.1, w: 0.4})

    def gradient(layer):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = layer(inputs)
        return np.concatenate(
            [np.ravel(g) for g in tape.gradient(outputs, [layer.weights[0], inputs])]
        )

    draws = np.array([gradient(noisy) for _ in range(100)])
    assert (abs(draws.mean(0) - gradient(exact)) < 0.4 * draws.std(0) + 0.03).all()


def test_shifts_are_right_for_terms_that_do_not_commute():
    def make(**options):
        return L.QGCNN(1, generators=("ZZ", "XY+Z"), **options)

    assert_agree(make, CASES["QGCNN"][1], 1e-4, differentiator="parameter_shift")


def test_a_plain_sampler_gets_trotter_steps():
    circuit = cirq.Circuit(
        tg.gates.PauliEvolution(["XXI", "ZIY"], [x, 0.5])(*cirq.LineQubit.range(3))
    )
    found = L.PQC(circuit, cirq.Z(b), [x], QuickSampler(), 40_000)(FEATURES)
    np.testing.assert_allclose(found, L.PQC(circuit, cirq.Z(b), [x])(FEATURES), atol=0.025)


def test_the_virtual_machine_gets_native_gates_and_shows_its_noise():
    def make(**options):
        return L.PQC(SIMPLE, cirq.Z(b), [x], **options)

    sampler = tg.devices.virtual_sampler("rainbow", seed=0)
    assert_agree(make, FEATURES[:1], 0.2, backend=sampler, repetitions=1000)
    purity = L.SwapTest(qubits=1, backend=sampler, repetitions=4000)
    assert 0.8 < purity(tg.datasets.to_tensor([cirq.Circuit(cirq.X(a))])) < 0.999


def test_qsim():
    qsimcirq = pytest.importorskip("qsimcirq")
    for make, inputs in CASES.values():
        assert_agree(make, inputs, 0.15, backend=qsimcirq.QSimSimulator(seed=0), repetitions=4000)


def test_states_as_numbers_are_refused_before_any_shot():
    sampler = QuickSampler()
    with pytest.raises(ValueError, match="Chain"):
        L.SwapTest(backend=sampler, repetitions=10)(state()(FEATURES))
    with pytest.raises(ValueError, match="Chain"):
        L.State(SIMPLE, [x], backend=sampler, repetitions=10)
    imaginary = tg.feature_maps.ImaginaryTime(tg.hamiltonians.ising(2))
    with pytest.raises(ValueError, match="not a circuit"):
        L.FeatureMap(imaginary, cirq.Z(a), backend=sampler, repetitions=10)
    assert not sampler.batches


@pytest.mark.parametrize("differentiator", [None, "parameter_shift"])
def test_native_shots_pass_gradients_to_the_layer_that_made_the_states(differentiator):
    def make(**options):
        last = L.PQC(SIMPLE[1:], cirq.Z(b), **options)
        return tf.keras.Sequential([tf.keras.Input((1,)), state(), last])

    assert_agree(make, FEATURES, 5e-3, repetitions=10**6, differentiator=differentiator)


def test_a_gate_without_a_hash_reaches_the_sampler():
    qubit = cirq.LineQubit(0)
    flip = cirq.KrausChannel([cirq.unitary(cirq.X)])
    options = {"backend": cirq.DensityMatrixSimulator(), "repetitions": 5}
    assert tg.layers.PQC(cirq.Circuit(flip.on(qubit)), cirq.Z(qubit), **options)() == -1
