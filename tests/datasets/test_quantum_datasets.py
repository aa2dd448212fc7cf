import cirq
import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import observables
from tfq_ginv.datasets.entangled_states import entanglement
from tfq_ginv.datasets.isomorphism import graph_isomorphism
from tfq_ginv.datasets.own_data import from_arrays, from_circuits
from tfq_ginv.datasets.random_states import purity, time_reversal_dynamics, time_reversal_states
from tfq_ginv.datasets.trained_states import ntangled, train_entangler
from tfq_ginv.serialization import circuit_from_bytes

PATH, STAR = nx.path_graph(4), nx.star_graph(3)
DOUBLE = {"dtype": "complex128"}
quick = settings(max_examples=8, deadline=None, derandomize=True)


def arrays(dataset):
    return next(dataset.batch(len(dataset)).as_numpy_iterator())


def density_matrices(dataset):
    """A dataset of any form as density matrices, with circuits run by Cirq."""
    data, labels = arrays(dataset)
    if data.ndim == 1:
        return np.array([prepared(element) for element in data]), labels
    return (np.einsum("bi,bj->bij", data, data.conj()) if data.ndim == 2 else data), labels


def prepared(element):
    circuit, qubits = circuit_from_bytes(element)
    order = [*qubits, *sorted(circuit.all_qubits() - set(qubits))]
    factor = circuit.unitary(order)[:, 0].reshape(2 ** len(qubits), -1)
    return factor @ factor.conj().T


@pytest.mark.parametrize(
    "make",
    [
        lambda size, seed: purity(2, size, seed),
        lambda size, seed: purity(2, size, seed, form="circuits", depth=0),
        lambda size, seed: time_reversal_states(2, size, seed),
        lambda size, seed: time_reversal_dynamics(1, size, seed),
        lambda size, seed: entanglement(3, size, seed),
        lambda size, seed: graph_isomorphism(PATH, STAR, size, seed, form="graphs"),
    ],
)
def test_a_seed_fixes_the_data_through_epochs_caching_and_saving(make, tmp_path):
    dataset = make(70, 1)
    data, labels = arrays(dataset)
    assert labels.tolist() == [0, 1] * 35
    dataset.save(str(tmp_path))
    for same in dataset, dataset.cache(), tf.data.Dataset.load(str(tmp_path)), make(99, 1).take(70):
        np.testing.assert_array_equal(arrays(same)[0], data)
    shuffled = arrays(dataset.shuffle(70, seed=0))[0]
    assert not np.array_equal(shuffled, data)
    assert sorted(map(repr, shuffled.tolist())) == sorted(map(repr, data.tolist()))
    assert not np.array_equal(arrays(make(70, 2))[0], data)
    assert not np.array_equal(data[:6], data[64:])


def test_no_seed_gives_fresh_data_that_is_the_same_in_every_epoch():
    first, second = (time_reversal_states(2, 4, seed=None) for _ in range(2))
    np.testing.assert_array_equal(arrays(first)[0], arrays(first)[0])
    assert not np.array_equal(arrays(first)[0], arrays(second)[0])


def test_data_are_streamed_and_a_state_needs_no_matrix():
    states, _ = arrays(time_reversal_states(18, 10**12).take(2))
    np.testing.assert_allclose(np.linalg.norm(states, axis=1), 1, atol=1e-4)


@quick
@given(st.integers(1, 3), st.floats(0, 0.99), st.sampled_from(["density", "circuits"]))
def test_purity_is_b_or_one(n, share, form):
    b = 2.0**-n + share * (1 - 2.0**-n)
    rho, labels = density_matrices(purity(n, 4, b=b, form=form, depth=1, **DOUBLE))
    spectra = np.linalg.eigvalsh(rho)
    assert spectra.min() > -1e-12
    np.testing.assert_allclose(spectra.sum(axis=1), 1)
    np.testing.assert_allclose(np.sum(spectra**2, axis=1), np.where(labels, 1, b))


@pytest.mark.parametrize("form", ["states", "density", "circuits"])
def test_only_time_reversal_symmetric_states_are_real(form):
    rho, labels = density_matrices(time_reversal_states(3, 8, form=form, **DOUBLE))
    np.testing.assert_allclose(rho @ rho, rho, atol=1e-12)
    np.testing.assert_array_equal(abs(rho.imag).max(axis=(1, 2)) < 1e-12, labels)


@pytest.mark.parametrize("form", ["unitaries", "circuits"])
def test_only_time_reversal_symmetric_dynamics_are_real(form):
    data, labels = arrays(time_reversal_dynamics(2, 8, form=form, **DOUBLE))
    if form == "circuits":
        data = np.array([circuit_from_bytes(element)[0].unitary() for element in data])
    assert all(map(cirq.is_unitary, data))
    np.testing.assert_array_equal(abs(data.imag).max(axis=(1, 2)) < 1e-12, labels)


@pytest.mark.parametrize("form", ["states", "circuits"])
@pytest.mark.parametrize(
    ("n", "measure", "subset", "b"),
    [
        (3, "meyer_wallach", None, 0.05),
        (3, "meyer_wallach", [2], 1.0),
        (3, "impurity", [1], 0.7),
        (4, "concurrence", [0, 1], 1.5),
        (4, "n_tangle", None, 0.9),
        (4, "n_tangle", [0, 1, 3], 0.5),
        (4, "concentratable", [1, 2], 0.4),
        (6, "concentratable", None, 23 / 32),
    ],
)
def test_entanglement_is_b_or_zero(n, measure, subset, b, form):
    dataset = entanglement(n, 6, measure=measure, subset=subset, b=b, form=form, **DOUBLE)
    rho, labels = density_matrices(dataset)
    values = observables.Entanglement(measure, subset).value(rho)[:, 0]
    np.testing.assert_allclose(values, b * labels, atol=1e-9)


@pytest.mark.parametrize(("n", "b"), [(2, 1e-4), (2, 0.999), (7, 0.5), (12, 0.01), (12, 1.0)])
def test_entanglement_is_b_in_single_precision_too(n, b):
    states, labels = arrays(entanglement(n, 128, b=b))
    values = observables.Entanglement("meyer_wallach").value(states.astype(complex))[:, 0]
    np.testing.assert_allclose(values, b * labels, atol=1e-5)


def test_entangled_states_are_not_all_local_rotations_of_one():
    states, labels = arrays(entanglement(4, 20))
    assert observables.SwapTest([0]).value(states[labels == 1]).std() > 1e-3


@pytest.mark.parametrize("form", ["states", "density", "circuits"])
def test_graph_states_are_exact_evolutions_of_the_relabelled_graphs(form):
    adjacencies, labels = arrays(graph_isomorphism(PATH, STAR, 6, form="graphs"))
    found, _ = density_matrices(graph_isomorphism(PATH, STAR, 6, time=0.7, form=form, **DOUBLE))
    q = cirq.LineQubit.range(4)
    for adjacency, label, rho in zip(adjacencies, labels, found, strict=True):
        graph = nx.from_numpy_array(adjacency)
        assert nx.is_isomorphic(graph, [PATH, STAR][label])
        h = sum(cirq.Z(q[u]) * cirq.Z(q[v]) for u, v in graph.edges) + sum(map(cirq.X, q))
        psi = scipy.linalg.expm(-0.7j * h.matrix(q)) @ np.full(16, 0.25)
        np.testing.assert_allclose(rho, np.outer(psi, psi.conj()), atol=1e-10)


def test_trained_entangler_hits_its_target_on_unseen_inputs():
    circuit = train_entangler(3, 0.25)
    inputs = [
        cirq.kron(*(cirq.testing.random_superposition(2, random_state=3 * i + j) for j in range(3)))
        for i in range(100)
    ]
    states = np.reshape(inputs, (100, 8)) @ circuit.unitary().T
    assert np.mean(abs(observables.Entanglement("concentratable").value(states) - 0.25) < 0.1) > 0.9


@pytest.mark.parametrize(("n", "form"), [(3, "states"), (3, "circuits"), (6, "density")])
def test_ntangled_states_lie_near_their_targets(n, form):
    targets = np.array([0.05, 0.15, 0.3])
    rho, labels = density_matrices(ntangled(n, 9, targets=targets, tolerance=0.03, form=form))
    values = observables.Entanglement("concentratable").value(rho)[:, 0]
    assert labels.tolist() == [0, 1, 2] * 3
    np.testing.assert_allclose(values, targets[labels], atol=0.03)


def test_own_arrays_keep_their_imaginary_parts_and_real_ones_become_complex():
    data, labels = arrays(from_arrays([[0.6, 0.8j]], [2.5], **DOUBLE))
    assert (data.tolist(), labels.tolist()) == ([[0.6, 0.8j]], [2.5])
    assert arrays(from_arrays([np.eye(2) / 2], [0]))[0].dtype == np.complex64
    assert arrays(from_arrays([np.eye(2)], [0], form="unitaries"))[0].shape == (1, 2, 2)


def test_own_circuits_in_every_form():
    a, b = cirq.LineQubit.range(2)
    circuits = [cirq.Circuit(cirq.H(a), cirq.CNOT(a, b)), cirq.Circuit(cirq.rx(1).on(b))]
    unitaries = np.array([circuit.unitary([a, b]) for circuit in circuits])
    found = arrays(from_circuits(circuits, [0, 1], form="unitaries"))[0]
    np.testing.assert_allclose(found, unitaries, atol=1e-6)
    expected = [np.outer(u[:, 0], u[:, 0].conj()) for u in unitaries]
    for form in "states", "density", "circuits":
        found = density_matrices(from_circuits(circuits, [0, 1], form=form))[0]
        np.testing.assert_allclose(found, expected, atol=1e-6)
    reduced = arrays(from_circuits(circuits, [0, 1], form="density", qubits=[a]))[0]
    np.testing.assert_allclose(reduced, [np.eye(2) / 2, np.diag([1, 0])], atol=1e-6)
    with pytest.raises(ValueError, match="mixed"):
        from_circuits(circuits, [0, 1], form="states", qubits=[a])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: purity(2, 4, b=0.2), "unreachable"),
        (lambda: purity(2, 4, b=1), "unreachable"),
        (lambda: purity(2, 4, form="states"), "form must be"),
        (lambda: purity(20, 4), "at most 13 qubits"),
        (lambda: purity(2, 0), "size must be"),
        (lambda: purity(2, 4, dtype="float32"), "dtype must be"),
        (lambda: purity(2, 4, form="circuits", depth=-1), "depth must"),
        (lambda: entanglement(3, 4, b=1.1), "unreachable"),
        (lambda: entanglement(3, 4, b=0), "unreachable"),
        (lambda: entanglement(1, 4), "unreachable"),
        (lambda: entanglement(3, 4, measure="n_tangle"), "unreachable"),
        (lambda: entanglement(3, 4, measure="concentratable", b=0.4), r"is 0\.375"),
        (lambda: entanglement(3, 4, measure="impurity", subset=[3]), "out of range"),
        (lambda: ntangled(3, 4, targets=[0.1, 0.6]), "unreachable"),
        (lambda: graph_isomorphism(PATH, nx.Graph([(0, 2), (2, 1), (1, 3)]), 4), "isomorphic"),
        (lambda: graph_isomorphism(PATH, nx.path_graph(5), 4), "equally many"),
        (lambda: graph_isomorphism(PATH, nx.DiGraph(STAR), 4), "undirected"),
        (lambda: graph_isomorphism(PATH, STAR, 4, time=0), "time must"),
        (lambda: from_arrays([[1, 1]], [0]), "norm"),
        (lambda: from_arrays([np.eye(2)], [0]), "trace"),
        (lambda: from_arrays([[[0.5, 0.5], [0, 0.5]]], [0]), "Hermitian"),
        (lambda: from_arrays([np.diag([1.5, -0.5])], [0]), "negative eigenvalue"),
        (lambda: from_arrays([np.eye(2) / 2], [0], form="unitaries"), "not unitary"),
        (lambda: from_arrays([[1, 0]], [0, 1]), "labels"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
