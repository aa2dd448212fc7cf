"""The nine theorems of Larocca et al., "Group-Invariant Quantum Machine Learning"."""

import itertools

import cirq
import networkx as nx
import numpy as np
import pytest
import tensorflow as tf

import tfq_ginv as tg

keras = tf.keras
N = 3
Q = cirq.LineQubit.range(N)


def batch(dataset):
    return next(iter(dataset.batch(len(dataset))))


def verdict(layer, dataset, **options):
    inputs, labels = batch(dataset)
    return tg.analysis.separability(layer(inputs), labels, **options).kind


def one_copy_model():
    return tg.layers.PQC(tg.circuits.hardware_efficient(N, 2), cirq.Z(Q[-1]) + 0.5, seed=0)


def assert_only_this_is_invariant(layer, group, dataset):
    inputs = batch(dataset.take(4))[0]
    tg.testing.assert_invariant(layer, group, inputs)
    with pytest.raises(AssertionError):
        tg.testing.assert_invariant(one_copy_model(), group, inputs)


def accuracy_after_fit(layer, train, test, steps=300):
    spec = train.element_spec[0]
    head = keras.layers.Dense(1, "sigmoid", kernel_initializer="zeros")
    model = keras.Sequential([keras.Input(tuple(spec.shape), dtype=spec.dtype.name), layer, head])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy", metrics=["accuracy"])
    model.fit(train.batch(len(train)).cache().repeat(steps), shuffle=False, verbose=0)
    return model.evaluate(test.batch(len(test)), verbose=0)[1]


def assert_one_invariant_copy_is_blind(group, dataset):
    # An invariant model equals its average over the Pauli words, which lie in the group. And that
    # average is Tr[O] / d on every state, whatever the circuit.
    model, states = one_copy_model(), batch(dataset)[0].numpy()
    matrices = states if states.ndim == 3 else np.einsum("bi,bj->bij", states, states.conj())
    words = [cirq.unitary(cirq.DensePauliString(w)) for w in itertools.product("IXYZ", repeat=N)]
    average = np.mean([model(word @ matrices @ word) for word in words], axis=0)
    assert tg.analysis.separability(average, batch(dataset)[1]).kind == "none"
    np.testing.assert_allclose(average, 0.5, atol=1e-5)
    assert len(tg.groups.commutant(group)) == 1
    assert verdict(model, dataset) == "noisy"


def test_theorem_1_no_invariant_model_of_one_copy_sees_purity():
    assert_one_invariant_copy_is_blind(tg.groups.Unitary(N), tg.datasets.purity(N, 20))


def test_theorem_2_two_copies_classify_purity_perfectly():
    train, test = (tg.datasets.purity(N, 40, seed) for seed in (0, 1))
    assert_only_this_is_invariant(tg.layers.SwapTest(), tg.groups.Unitary(N), train)
    assert verdict(tg.layers.SwapTest(), train) == "perfect"
    assert accuracy_after_fit(tg.layers.SwapTest(), train, test) == 1


def test_theorem_3_one_copy_classifies_time_reversal_noisily():
    data, layer = tg.datasets.time_reversal_states(N, 60), tg.layers.TimeReversal(2, seed=0)
    real = data.skip(1).shard(2, 0)
    np.testing.assert_allclose(layer(batch(real)[0]), 0, atol=1e-6)
    assert_only_this_is_invariant(layer, tg.groups.Orthogonal(N), real)
    assert verdict(layer, data) == "noisy"


def test_theorem_4_the_bell_projector_classifies_time_reversal_noisily():
    data, layer = tg.datasets.time_reversal_states(N, 200), tg.layers.BellMeasurement()
    states, labels = batch(data)
    np.testing.assert_allclose(layer(states)[labels == 1], 2.0**-N, rtol=1e-5)
    assert_only_this_is_invariant(layer, tg.groups.Orthogonal(N), data)
    with pytest.raises(AssertionError):
        tg.testing.assert_invariant(layer, tg.groups.Unitary(N), states[:4])
    # Haar-random states come arbitrarily near the real states' value, which is the maximum.
    assert verdict(layer, data, resolution=0.05) == "noisy"
    errors = tg.analysis.misclassification(layer(states), labels, resolution=0.05)
    assert 0 < errors.probability < errors.bound < 0.3


@pytest.mark.parametrize("form", ["unitaries", "circuits"])
def test_theorem_5_two_uses_classify_dynamics_perfectly(form):
    train, test = (tg.datasets.time_reversal_dynamics(N, 20, seed, form=form) for seed in (0, 1))
    layer, (data, labels) = tg.layers.BellDynamics(qubits=N), batch(train)
    np.testing.assert_allclose(layer(data)[labels == 1], 1, atol=1e-5)
    assert verdict(layer, train, resolution=0.5) == "perfect"
    assert accuracy_after_fit(layer, train, test) == 1


def test_theorem_5_is_a_model_of_hypothesis_class_2_and_only_orthogonally_invariant():
    (setting,) = tg.observables.BellDynamics().measurement(2)
    all_zero = np.prod([(1 + cirq.Z(qubit)) / 2 for qubit in setting.measured])
    general, layer = tg.layers.Dynamics(setting.circuit, all_zero), tg.layers.BellDynamics()
    data = batch(tg.datasets.time_reversal_dynamics(2, 4))[0].numpy()
    np.testing.assert_allclose(general(data), layer(data), atol=1e-5)
    unitary, orthogonal = data[:2]
    np.testing.assert_allclose(layer(orthogonal @ data), layer(data), atol=1e-5)
    assert not np.allclose(layer(unitary @ data), layer(data), atol=0.1)


def test_theorem_6_no_invariant_model_of_one_copy_sees_entanglement():
    assert_one_invariant_copy_is_blind(tg.groups.LocalUnitary(N), tg.datasets.entanglement(N, 20))


@pytest.mark.parametrize(
    ("measure", "subset"),
    [
        ("impurity", [0]),
        ("meyer_wallach", None),
        ("concurrence", [0, 2]),
        ("concentratable", None),
        ("n_tangle", [0, 1]),
    ],
)
def test_theorem_7_two_copies_classify_entanglement_perfectly(measure, subset):
    data = tg.datasets.entanglement(N, 20, measure=measure, subset=subset)
    layer = tg.layers.Entanglement(measure, subset)
    assert_only_this_is_invariant(layer, tg.groups.LocalUnitary(N), data)
    assert verdict(layer, data, resolution=0.1) == "perfect"


@pytest.mark.parametrize("layer", ["concentratable", "learned"])
def test_theorem_7_models_learn_to_classify_unseen_entangled_states(layer):
    train, test = (tg.datasets.entanglement(N, 40, seed) for seed in (0, 1))
    fixed, learned = tg.layers.Entanglement("concentratable"), tg.layers.LearnedEntanglement(seed=0)
    assert accuracy_after_fit(learned if layer == "learned" else fixed, train, test) == 1


def test_theorem_8_an_invariant_observable_learns_isomorphism_from_one_example_a_class():
    # Both graphs are 2-regular, so the Weisfeiler-Lehman test cannot tell them apart.
    graphs = nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    train = tg.datasets.graph_isomorphism(*graphs, size=2, seed=0)
    test = tg.datasets.graph_isomorphism(*graphs, size=60, seed=1)
    layer = tg.layers.Invariant(tg.groups.Symmetric(6), seed=0)
    assert accuracy_after_fit(layer, train, test) == 1
    states = batch(test.take(4))[0]
    tg.testing.assert_invariant(layer, tg.groups.Symmetric(6), states)
    baseline = tg.layers.PQC(tg.circuits.hardware_efficient(6, 1), cirq.Z(cirq.q(5)), seed=0)
    with pytest.raises(AssertionError):
        tg.testing.assert_invariant(baseline, tg.groups.Symmetric(6), states)


@pytest.mark.parametrize("method", ["hadamard", "toffoli"])
def test_theorem_9_an_ancilla_and_two_copies_classify_purity_perfectly(method):
    (setting,) = tg.observables.SwapTest(method=method).measurement(N)
    layer, data = tg.layers.AncillaTest(setting.circuit), tg.datasets.purity(N, 4, b=0.3)
    states, labels = batch(data)
    np.testing.assert_allclose(layer(states)[:, 0], np.where(labels, 1, 0.3), atol=1e-5)
    assert_only_this_is_invariant(layer, tg.groups.Unitary(N), data)
