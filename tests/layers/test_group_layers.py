import functools

import cirq
import networkx as nx
import numpy as np
import pytest
import tensorflow as tf

import tfq_ginv as tg
from tfq_ginv import groups
from tfq_ginv.layers import Equivariant, Invariant
from tfq_ginv.testing import assert_equivariant, assert_invariant

keras = tf.keras
Q = cirq.LineQubit.range(4)
DENSE = groups.Generated([cirq.testing.random_unitary(4, random_state=0)])


def pure(n, count=3):
    return np.array([cirq.testing.random_superposition(2**n, random_state=s) for s in range(count)])


def mixed(n, count=3):
    return np.array(
        [cirq.testing.random_density_matrix(2**n, random_state=s) for s in range(count)]
    )


def asymmetric(n, readout):
    circuit = tg.circuits.hardware_efficient(n, 1)
    return tg.layers.PQC(circuit, readout, seed=0) if readout else tg.layers.State(circuit, seed=0)


@pytest.mark.filterwarnings("ignore:.*pure state")
@pytest.mark.parametrize(
    ("group", "copies", "locality"),
    [
        (groups.Unitary(2), 3, None),
        (groups.Orthogonal(2), 3, None),
        (groups.LocalUnitary(2), 3, None),
        (groups.LocalUnitary(3), 2, 1),
        (groups.Symmetric(3), 1, None),
        (groups.Symmetric(6), 1, None),
        (groups.Symmetric(7), 1, 4),
        (groups.Dihedral(6), 1, None),
        (groups.Symmetric(2), 2, None),
        (groups.Cyclic(3), 2, 1),
        (groups.SU2(2), 2, None),
        (groups.ParticleNumber(4), 1, 2),
        (DENSE, 2, None),
    ],
    ids=repr,
)
def test_invariant_is_the_trace_against_its_basis_on_explicit_copies(group, copies, locality):
    layer = Invariant(group, copies, 2, locality, dtype="float64", seed=0)
    kernel = layer.kernel.numpy()
    observables = np.tensordot(kernel.T, [element.matrix() for element in layer.basis], 1)
    for data in pure(group.n), mixed(group.n):
        states = tf.constant(data)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(states)
            actual = layer(states)
            rho = states if data.ndim == 3 else states[:, :, None] * tf.math.conj(states[:, None])
            factors = [tf.linalg.LinearOperatorFullMatrix(rho)] * copies
            power = tf.linalg.LinearOperatorKronecker(factors).to_dense()
            expected = tf.math.real(tf.einsum("uij,bji->bu", observables, power))
            losses = tf.sin(actual), tf.sin(expected)
        np.testing.assert_allclose(actual, expected, atol=1e-9)
        np.testing.assert_allclose(*(tape.gradient(loss, states) for loss in losses), atol=1e-9)
    assert np.ptp(actual, axis=0).min() > 1e-4
    assert_invariant(layer, group, mixed(group.n), samples=2)
    with pytest.raises(AssertionError, match="not invariant"):
        assert_invariant(asymmetric(group.n, cirq.Z(Q[0])), group, mixed(group.n), samples=0)


@pytest.mark.parametrize(
    ("group", "copies"),
    [
        (groups.Cyclic(2), 2),
        (groups.Orthogonal(1), 3),
        (groups.Orthogonal(2), 2),
        (groups.Symmetric(6), 1),
    ],
    ids=repr,
)
def test_measurement_settings_give_the_exact_values(group, copies):
    state, qubits = pure(group.n, 1), group.on_copies(copies).qubits
    for observable in Invariant(group, copies).blueprint.readout:
        total = 0
        for setting in observable.measurement(group.n):
            order = [*setting.measured, *({*qubits} - {*setting.measured})]
            spare = len(order) - len(qubits)
            start = np.kron(np.eye(2**spare)[0], functools.reduce(np.kron, [state[0]] * copies))
            final = setting.circuit.final_state_vector(initial_state=start, qubit_order=order)
            width = len(setting.measured)
            bits = np.arange(2**width)[:, None] >> np.arange(width)[::-1] & 1
            total = total + (abs(final) ** 2).reshape(2**width, -1).sum(1) @ setting.outcomes(bits)
        np.testing.assert_allclose(total, observable.value(state)[0], atol=1e-6)


def test_all_invariants_of_many_permuted_qubits_on_a_product_state():
    one = pure(1, 1)[0]
    bloch = dict(zip("IXYZ", [1, *cirq.bloch_vector_from_state_vector(one, 0)], strict=True))
    layer = Invariant(groups.Symmetric(14), units=680, initializer="identity")
    expected = [np.prod([bloch[p] for p in element.label[-14:]]) for element in layer.basis]
    state = functools.reduce(np.kron, [one] * 14)[None]
    np.testing.assert_allclose(layer(state)[0], expected, atol=1e-5)


def test_many_copies_of_many_qubits_cost_one_copy():
    state = pure(14, 1)
    layer = Invariant(groups.Orthogonal(14), copies=3, initializer="ones")
    overlap = abs(np.sum(state**2)) ** 2
    np.testing.assert_allclose(layer(state), [[5 + 6 * overlap]], rtol=1e-4)


@pytest.mark.parametrize(
    "group",
    [
        groups.Symmetric(4),
        groups.Cyclic(4),
        groups.Automorphisms(nx.path_graph(3)),
        groups.Product(groups.SU2(4), groups.Cyclic(4)),
        groups.Product(groups.ParticleNumber(3), groups.Dihedral(3)),
        groups.Orthogonal(1).on_copies(2),
        DENSE,
    ],
    ids=repr,
)
def test_equivariant_layers_then_an_invariant_one_are_invariant(group):
    layers = [
        Equivariant(group, 1, strict=False, seed=0),  # Some of the commutants are abelian.
        Equivariant(group, 2, strict=False, seed=1),
        Invariant(group, seed=2),
    ]
    states = pure(group.n).astype(np.complex64)
    assert_equivariant(layers[0], group, states, samples=2)
    assert_equivariant(layers[1], group, mixed(group.n), samples=0)
    stacked = keras.Sequential([keras.Input((2**group.n,), dtype="complex64"), *layers])
    assert_invariant(stacked, group, states, samples=2)
    np.testing.assert_allclose(tg.layers.Chain(layers)(states), stacked(states), atol=1e-5)
    with pytest.raises(AssertionError, match="not equivariant"):
        assert_equivariant(asymmetric(group.n, None), group, states, samples=0)


def test_equivariant_on_copies_is_its_circuit_on_the_tensor_power():
    group = groups.LocalUnitary(2)
    joint = group.on_copies(2)
    layer = Equivariant(group, 1, copies=2, strict=False, dtype="float64", seed=0)
    unitary = cirq.resolve_parameters(layer.circuit, layer.symbol_values()).unitary()
    states = tf.constant(pure(2))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(states)
        outputs = (
            layer(states),
            tf.reshape(states[:, :, None] * states[:, None], (3, 16)) @ unitary.T,
        )
        losses = [tf.sin(tf.math.real(one) + 2 * tf.math.imag(one)) for one in outputs]
    np.testing.assert_allclose(*outputs, atol=1e-9)
    np.testing.assert_allclose(*(tape.gradient(loss, states) for loss in losses), atol=1e-9)
    expected = [unitary @ np.kron(rho, rho) @ unitary.conj().T for rho in mixed(2)]
    np.testing.assert_allclose(layer(mixed(2)), expected, atol=1e-9)

    readout = groups.twirl(cirq.Z(Q[0]) * cirq.Z(Q[2]), joint)
    assert_invariant(
        Equivariant(group, 1, readout, copies=2, strict=False), group, mixed(2), samples=2
    )
    with pytest.raises(ValueError, match="breaks the symmetry"):
        Equivariant(group, 1, cirq.Z(Q[2]), copies=2)
    broken = Equivariant(group, 1, cirq.Z(Q[2]), copies=2, strict=False)
    with pytest.raises(AssertionError, match="not invariant"):
        assert_invariant(broken, group, mixed(2), samples=2)


def test_layers_before_and_after_the_copies_chain_save_and_export(tmp_path):
    group, (a, ancilla) = groups.Parity(1), cirq.GridQubit.rect(1, 2)
    layers = [
        tg.layers.State(tg.circuits.hardware_efficient([a], 1), mixed=True, seed=0),
        Equivariant(group, 1, copies=2, seed=1),
        Invariant(group.on_copies(2), units=2, seed=2),
    ]
    circuits = [cirq.Circuit(cirq.ry(t)(a), cirq.CNOT(a, ancilla) ** 0.7) for t in (0.5, 2)]
    data = tg.datasets.to_tensor(circuits, [a])
    stacked, chained = (
        keras.Sequential([keras.Input((), dtype="string"), *parts])
        for parts in (layers, [tg.layers.Chain(layers)])
    )
    expected = stacked(data)
    assert np.ptp(expected, axis=0).max() > 0.2
    for model in stacked, chained:
        model.save(tmp_path / "model.keras")
        loaded = tg.load_model(tmp_path / "model.keras")
        np.testing.assert_allclose(loaded(data), expected, atol=1e-5)
        job = tg.hardware.export(model, data, "rainbow")
        np.testing.assert_allclose(job.run(cirq.Simulator(seed=0), 20_000), expected, atol=0.04)


@pytest.mark.parametrize(
    "build",
    [functools.partial(Invariant, groups.Cyclic(2)), tg.layers.LearnedEntanglement],
    ids=["Invariant", "LearnedEntanglement"],
)
def test_a_kernel_takes_the_regularizer_and_the_constraint(build):
    layer = build(qubits=2, initializer="ones", regularizer="l2", constraint="non_neg")
    layer(pure(2))
    np.testing.assert_allclose(sum(layer.losses), 0.01 * np.prod(layer.kernel.shape), rtol=1e-5)
    assert layer.kernel.constraint is layer.constraint is not None


def test_readouts_that_break_the_symmetry_are_refused():
    group = groups.Cyclic(4)
    assert_invariant(Equivariant(group, 1, groups.twirl(cirq.Z(Q[0]), group)), group, pure(4))
    assert_equivariant(Equivariant(group, 1, [cirq.Z(q) for q in Q]), group, pure(4))
    for broken in group, DENSE, groups.SU2(3):
        with pytest.raises(ValueError, match="breaks the symmetry"):
            Equivariant(broken, 1, cirq.Z(Q[0]))


def test_circuits_as_data_on_other_qubits():
    grid = cirq.GridQubit.rect(1, 3)
    group = groups.Symmetric(grid)
    circuits = tg.datasets.to_tensor([cirq.Circuit(cirq.H(grid[0]), cirq.rx(1)(grid[1]))], grid)
    layer = Equivariant(groups.Symmetric(3), 1, sum(map(cirq.X, grid)), seed=0)
    assert_invariant(layer, group, circuits)
    with pytest.raises(AssertionError, match="not invariant"):
        assert_invariant(
            tg.layers.PQC(cirq.Circuit(), cirq.X(grid[0]), qubits=grid), group, circuits
        )


@pytest.mark.parametrize(
    "group", [groups.Product(groups.Parity(2), groups.Cyclic(2)), DENSE], ids=repr
)
def test_training_and_saving(group, tmp_path):
    states = pure(2, 16).astype(np.complex64)
    targets = Invariant(group, 2, seed=5)(states)
    layers = [Equivariant(group, 1, strict=False, seed=0), Invariant(group, 2, seed=0)]
    model = keras.Sequential([keras.Input((4,), dtype="complex64"), *layers])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    before = np.mean(np.square(model(states) - targets))
    model.fit(tf.data.Dataset.from_tensors((states, targets)).repeat(100), shuffle=False, verbose=0)
    assert np.mean(np.square(model(states) - targets)) < before / 10
    model.save(tmp_path / "model.keras")
    loaded = tg.load_model(tmp_path / "model.keras")
    assert loaded.layers[-1].group == group
    np.testing.assert_allclose(loaded(states), model(states), atol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Invariant(groups.Unitary(2)), "constant.*copies=2"),
        (lambda: Invariant(groups.LocalUnitary(3)), "constant.*copies=2"),
        (lambda: Invariant(groups.SU2(3), locality=1), "constant.*or locality=2"),
        (lambda: Invariant(groups.Cyclic(12)), "locality="),
        (lambda: Invariant(groups.LocalUnitary(20), 2), "locality="),
        (lambda: Invariant(groups.Cyclic(3), units=0), "units"),
        (lambda: Invariant(groups.Cyclic(3))(pure(2)), "acts on 3 qubits"),
        (lambda: Equivariant(groups.Cyclic(3), 1, qubits=4), "acts on 3 qubits"),
        (lambda: Equivariant(groups.Cyclic(3), 1, cirq.Z(Q[3])), "not among"),
        (lambda: Equivariant(groups.Cyclic(3), 1, copies=0), "copies"),
        (lambda: tg.layers.LearnedEntanglement(copies=7), "the limit is 6"),
        (lambda: tg.layers.SwapTest(qubits=[Q[0], Q[0]]), "distinct"),
        (lambda: tg.layers.SwapTest([Q[2]], qubits=2), "does not list"),
        (lambda: tg.layers.Chain([Invariant(DENSE)], regularizer="l2"), "to its layers"),
        (
            lambda: tg.layers.Chain([Equivariant(groups.Parity(n), 1, copies=2) for n in (1, 2)]),
            "Only one layer",
        ),
    ],
)
def test_bad_requests_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_unitary_invariant_of_pure_states_is_said_to_be_constant():
    with pytest.warns(UserWarning, match="constant"):
        Invariant(groups.Unitary(1), 2)(pure(1))
