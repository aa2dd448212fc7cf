import copy

import cirq
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfq_ginv as tg
from tfq_ginv.analysis.ensembles import haar_states
from tfq_ginv.groups import SU2, Cyclic, Dihedral, Product
from tfq_ginv.layers import QCNN, Chain, Equivariant, Invariant, Pool

keras, layers = tf.keras, tg.layers
Q = cirq.LineQubit.range(6)
DOUBLE = {"dtype": "float64"}


def states(n, seed=0):
    return haar_states(np.random.default_rng(seed), n, 2)


def model_of(inputs, *stack):
    return keras.Sequential([keras.Input(inputs.shape[1:], dtype=inputs.dtype.name), *stack])


def traced(vectors, keep):
    return np.array([cirq.density_matrix_from_state_vector(one, keep) for one in vectors])


def stack(last, **options):
    pool = Pool(SU2(4), [0, 1, 3], **options)
    first, second = (Equivariant(g, 1, seed=1, **options) for g in (SU2(4), pool.output_group))
    return [first, pool, second, Pool(SU2(3), **options), *last(**options)]


JOINT = cirq.Circuit(cirq.CNOT(Q[0], Q[2]), cirq.H(Q[0]), cirq.CZ(Q[1], Q[3]))
ENDS = {
    "invariant": lambda **k: [Invariant(SU2(2), seed=2, **k)],
    "swap test": lambda **k: [layers.SwapTest([1], **k)],
    "copies": lambda **k: [layers.MultiCopy(JOINT, cirq.Z(Q[0]) * cirq.Z(Q[2]), **k)],
    "state": lambda **k: [],
}


def test_pool_is_the_partial_trace_of_every_kind_of_data():
    pure, pool = states(4), Pool(Cyclic(4), **DOUBLE)
    np.testing.assert_allclose(pool(pure), traced(pure, [0, 2]), atol=1e-12)
    mixed = traced(states(5), range(4))
    np.testing.assert_allclose(pool(mixed), traced(states(5), [0, 2]), atol=1e-12)
    dicke = tg.circuits.dicke(4, 1)
    expected = traced([dicke.final_state_vector(dtype=complex)], [0, 2])
    np.testing.assert_allclose(pool({"dicke": np.eye(1, 5, 1, complex)}), expected, atol=1e-12)
    as_circuit = Pool(Cyclic(4), **DOUBLE)(tg.datasets.to_tensor([dicke]))
    np.testing.assert_allclose(as_circuit, expected, atol=1e-12)


def test_pool_keeps_the_surviving_symmetry_and_no_more():
    group, inputs = Dihedral(6), states(6)
    pool = Pool(group)
    model = Chain([Equivariant(group, 1), pool, Invariant(pool.output_group)])
    tg.testing.assert_invariant(model, pool.surviving, inputs)
    with pytest.raises(AssertionError, match="not invariant"):
        tg.testing.assert_invariant(model, group, inputs)


def value_and_gradients(function, inputs, weights):
    inputs = tf.constant(inputs)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = function(inputs)
        noise = np.random.default_rng(0).normal(size=(*outputs.shape, 2)) @ [1, 1j]
        loss = tf.reduce_sum(tf.math.real(tf.cast(outputs, tf.complex128) * noise))
    return [loss, *tape.gradient(loss, [inputs, *weights])]


@pytest.mark.parametrize("end", ENDS)
def test_a_chain_is_the_stack_and_both_have_true_gradients(end):
    members, inputs = stack(ENDS[end], **DOUBLE), states(4)
    model, chain = model_of(inputs, *members), Chain([Chain(members[:2]), *members[2:]])
    stacked, chained = (value_and_gradients(f, inputs, model.weights) for f in (model, chain))
    for one, other in zip(stacked, chained, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-10)
    step = 1e-6 * states(4, seed=1)
    ahead, behind = (value_and_gradients(model, inputs + s * step, [])[0] for s in (1, -1))
    assert np.vdot(stacked[1], step).real == pytest.approx(float(ahead - behind) / 2, rel=1e-5)


def test_second_derivatives_pass_through_a_pool():
    members, inputs = stack(ENDS["invariant"], **DOUBLE), tf.constant(states(4))
    weights, found = members[0].symbol_weights, []
    for model in model_of(inputs, *members), Chain(members):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                outputs = model(inputs)
            loss = tf.reduce_sum(inner.gradient(outputs, weights) ** 2)
        found.append(outer.gradient(loss, weights))
    assert abs(found[0].numpy()).max() > 1e-4
    np.testing.assert_allclose(*found, atol=1e-8)


def test_noise_and_shots_in_a_chain_match_cirq():
    members, inputs, noise = stack(lambda: []), states(4), cirq.amplitude_damp(0.05)
    pair = cirq.Z(Q[0]) * cirq.Z(Q[1])
    exact = Chain([*members, layers.PQC(cirq.Circuit(), pair)], noise=noise)
    circuit = cirq.resolve_parameters(exact.circuit, exact.symbol_values()).with_noise(noise)
    observable = (cirq.Z(Q[0]) * cirq.Z(Q[3])).matrix(Q[:4])
    finals = (cirq.final_density_matrix(circuit, initial_state=one.astype("c8")) for one in inputs)
    expected = [[np.trace(observable @ final).real] for final in finals]
    np.testing.assert_allclose(exact(inputs), expected, atol=1e-5)
    sampled = Chain(exact.layers, noise=noise, repetitions=100_000, seed=0)(inputs)
    assert 0 < abs(sampled.numpy() - expected).max() < 0.015


def test_a_measure_of_pure_states_is_refused_after_pooling():
    with pytest.raises(ValueError, match="pools"):
        Chain([Pool(SU2(4)), layers.Entanglement("meyer_wallach")])


MODELS = {
    "stack": lambda: stack(ENDS["invariant"]),
    "copies": lambda: [Pool(SU2(4)), *ENDS["copies"]()],
    "chain": lambda: [Chain(stack(ENDS["swap test"]))],
    "qcnn": lambda: [QCNN(SU2(4), units=2, keep=[[0, 1, 3]], tied=True, seed=0)],
}


@pytest.mark.parametrize("case", MODELS)
def test_export_and_saving(case, tmp_path):
    inputs = tg.datasets.to_tensor([tg.circuits.singlets(4, [(0, 2), (1, 3)])])
    model = model_of(inputs, *MODELS[case]())
    expected = model(inputs)
    job = tg.hardware.export(model, inputs, "rainbow")
    found = job.run(cirq.Simulator(seed=0), 20_000, progress=False)
    np.testing.assert_allclose(found, expected, atol=0.04)
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(tg.load_model(tmp_path / "model.keras")(inputs), expected)


@pytest.mark.parametrize(
    "group",
    [SU2(6), Cyclic(6), Product(SU2(6), Cyclic(6)), tg.groups.ParticleNumber(5)],
    ids=repr,
)
def test_a_qcnn_is_invariant_for_all_weights_and_a_plain_one_is_not(group):
    layer = QCNN(group, depth=2, units=2, **DOUBLE)

    @settings(max_examples=3, derandomize=True, deadline=None)
    @given(st.integers(0, 2**32))
    def check(seed):
        rng = np.random.default_rng(seed)
        layer.set_weights([rng.normal(size=one.shape) for one in layer.get_weights()])
        assert tg.testing.assert_invariant(layer, group, states(group.n, seed), samples=2) < 1e-12

    check()
    with pytest.raises(AssertionError, match="not invariant"):
        tg.testing.assert_invariant(layer, tg.groups.LocalUnitary(group.n), states(group.n))
    plain = layers.PQC(tg.circuits.qcnn(group.n), cirq.Z(group.qubits[-1]))
    with pytest.raises(AssertionError, match="not invariant"):
        tg.testing.assert_invariant(plain, group, states(group.n))


def test_a_qcnn_matches_cirq_and_every_weight_counts():
    layer, inputs = QCNN(SU2(8), depth=2, seed=0, **DOUBLE), states(8)
    circuit = cirq.resolve_parameters(layer.circuit, layer.symbol_values())
    qubits = cirq.LineQubit.range(8)
    finals = [
        circuit.final_state_vector(initial_state=one, qubit_order=qubits, dtype=complex)
        for one in inputs
    ]
    assert {q for total in layer.blueprint.readout for q in total.qubits} == {qubits[0], qubits[4]}
    matrices = [total.matrix(qubits) for total in layer.blueprint.readout]
    values = np.array([[np.vdot(final, m @ final).real for m in matrices] for final in finals])
    np.testing.assert_allclose(layer(inputs), values @ layer.kernel.numpy(), atol=1e-10)
    assert abs(value_and_gradients(layer, inputs, [layer.symbol_weights])[2].numpy()).min() > 1e-7
    np.testing.assert_array_equal(copy.deepcopy(layer)(inputs), layer(inputs))


def test_a_tied_chain_has_two_weights_for_each_layer():
    assert len(QCNN(SU2(24), depth=2, tied=True).symbol_values()) == 3 * 2 * 2


@pytest.mark.parametrize(
    ("group", "options", "message"),
    [
        (Cyclic(7), {}, "no coarser level"),
        (SU2(4), {"keep": [0, 2]}, "for each pooling"),
        (SU2(4), {"keep": [[0]]}, "no invariant"),
        (tg.groups.LocalUnitary(4), {}, "no invariant"),
        (Product(SU2(4), Cyclic(4)), {}, "change no output"),
    ],
    ids=str,
)
def test_a_network_that_could_learn_nothing_is_refused(group, options, message):
    with pytest.raises(ValueError, match=message):
        QCNN(group, **options)
