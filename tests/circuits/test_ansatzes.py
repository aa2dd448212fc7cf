import cirq
import networkx as nx
import numpy as np
import pytest

from tfq_ginv import circuits, groups
from tfq_ginv.gates import ProductFormula, evolve

a, b, c, d = cirq.LineQubit.range(4)
HOPPING_RING = groups.Product(groups.ParticleNumber(4), groups.Cyclic(4))


def random_values(circuit, seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(-2, 2) for name in sorted(cirq.parameter_names(circuit))}


def unitary(circuit, values=None):
    return cirq.resolve_parameters(circuit, values or random_values(circuit)).unitary()


def asymmetry(matrix, group):
    elements = [e.matrix() for e in (*group.generators, group.sample(0))]
    return max(np.linalg.norm(v @ matrix - matrix @ v, 2) for v in elements)


@pytest.mark.parametrize(
    ("group", "copies"),
    [
        (groups.Symmetric(4), 1),
        (groups.Symmetric(2), 2),
        (groups.Cyclic(4), 1),
        (groups.Dihedral(5), 1),
        (groups.Automorphisms(nx.star_graph(3)), 1),
        (groups.SU2(4), 1),
        (groups.ParticleNumber(3), 1),
        (groups.Parity(3), 1),
        (HOPPING_RING, 1),
        (groups.Product(groups.SU2(4), groups.Dihedral(4)), 1),
        (groups.DirectProduct(groups.Unitary(1), groups.Symmetric(2)), 1),
        (groups.Unitary(2), 2),
        (groups.Unitary(1), 3),
        (groups.Orthogonal(2), 2),
        (groups.LocalUnitary(2), 2),
        (groups.Generated([cirq.testing.random_unitary(8, random_state=0)]), 1),
        (groups.Generated([cirq.Circuit(cirq.CNOT(a, b), cirq.H(c))]), 1),
    ],
    ids=repr,
)
def test_the_ansatz_commutes_with_the_group_and_the_baseline_does_not(group, copies):
    joint = group.on_copies(copies)
    matrix = unitary(circuits.equivariant(group, 2, copies))
    assert asymmetry(matrix, joint) < 1e-9
    assert abs(np.trace(matrix)) < 0.99 * len(matrix)
    assert asymmetry(unitary(circuits.hardware_efficient(joint.qubits, 1)), joint) > 0.1


def test_a_cyclic_ansatz_is_not_mirror_symmetric():
    assert asymmetry(unitary(circuits.equivariant(groups.Cyclic(4), 1)), groups.Dihedral(4)) > 0.1


@pytest.mark.parametrize("group", [groups.Symmetric(4), groups.Cyclic(3)], ids=repr)
def test_dropping_redundant_generators_keeps_the_lie_algebra(group):
    seeds = [p(a) for p in (cirq.X, cirq.Y, cirq.Z)]
    seeds += [seed * p(b) for seed in seeds for p in (cirq.X, cirq.Y, cirq.Z)]
    everything = circuits.equivariant_generators(group, generators=seeds)
    chosen = circuits.equivariant_generators(group)
    assert len(chosen) < len(everything)
    assert len(groups.lie_closure(chosen)) == len(groups.lie_closure(everything))


def test_commuting_generators_decompose_exactly():
    circuit = circuits.equivariant(HOPPING_RING, 2, commuting_only=True)
    gates, error = circuits.to_gates(circuit)
    assert error == 0
    assert max(len(op.qubits) for op in gates.all_operations()) == 2
    np.testing.assert_allclose(unitary(gates), unitary(circuit), atol=1e-10)


def test_an_approximate_decomposition_is_refused_or_bounded():
    circuit = circuits.equivariant(HOPPING_RING, 1, generators=[cirq.X(a) * cirq.X(b)])
    values = {"theta_0_0": 0.7}
    with pytest.raises(ValueError, match="do not commute"):
        circuits.to_gates(circuit, values)
    with pytest.raises(ValueError, match="resolve"):
        circuits.to_gates(circuit, tolerance=0.05)
    gates, error = circuits.to_gates(circuit, values, tolerance=0.05)
    assert max(len(op.qubits) for op in gates.all_operations()) == 2
    assert np.linalg.norm(gates.unitary() - unitary(circuit, values), 2) <= error <= 0.05
    assert 1e-6 < asymmetry(gates.unitary(), HOPPING_RING) <= 2 * error


def test_an_ansatz_for_many_qubits_has_few_weights():
    assert len(circuits.equivariant_generators(groups.Symmetric(20))) == 6


def test_the_real_ansatz_fills_the_orthogonal_group():
    circuit = circuits.real(3, 12)
    values = random_values(circuit)
    matrix = unitary(circuit, values)
    np.testing.assert_allclose(matrix.imag, 0, atol=1e-12)
    # A half turn of one rotation is twice the derivative.
    slopes = [unitary(circuit, {**values, k: v + np.pi}).ravel() for k, v in values.items()]
    assert np.linalg.matrix_rank(slopes, tol=1e-8) == 8 * 7 // 2


@pytest.mark.parametrize(("n", "levels"), [(2, 1), (4, 2), (5, 3), (8, 3)])
def test_qcnn_ties_its_weights_and_pools_into_the_last_qubit(n, levels):
    circuit = circuits.qcnn(n)
    assert len(cirq.parameter_names(circuit)) == 21 * levels
    pools = [op.qubits for op in circuit.all_operations() if op.gate == cirq.CNOT]
    assert sorted(source for source, _ in pools) == cirq.LineQubit.range(n - 1)
    for source, sink in pools:
        last = circuit.prev_moment_operating_on([source])
        assert circuit.operation_at(source, last) == cirq.CNOT(source, sink)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: circuits.equivariant(groups.Unitary(2), 1), "copies=2"),
        (lambda: circuits.equivariant(groups.SU2(3), 1, locality=1), "locality"),
        (lambda: circuits.equivariant(groups.SU2(3), 0), "depth"),
        (lambda: circuits.equivariant(groups.SU2(3), 1, generators=[cirq.X(d)]), "not among"),
        (lambda: circuits.equivariant(groups.Unitary(7), 1, copies=2), "too large"),
        (lambda: circuits.qcnn(1), "at least 2"),
    ],
)
def test_bad_requests_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_evolutions_are_decomposed_wherever_they_stand():
    clash = evolve(cirq.Z(a) * cirq.Z(b) + 0.5 * cirq.X(a) + 0.3, 0.4)
    easy = evolve(cirq.X(a) * cirq.X(b) + cirq.Z(a) * cirq.Z(b) + 0.2, 0.7)
    formula = ProductFormula([[("ZZ", 1)], [("XI", 1)]], [[0, 1]], np.full((2, 2, 1), 0.1), [1])
    circuit = cirq.Circuit(
        clash.controlled_by(c, control_values=[0]),
        easy.controlled_by(c).with_tags("tag"),
        cirq.CircuitOperation(cirq.FrozenCircuit(clash, cirq.H(b)), repetitions=2),
        formula.on(b, c),
    )
    with pytest.raises(ValueError, match="do not commute"):
        circuits.to_gates(circuit[:1])
    gates, error = circuits.to_gates(circuit, tolerance=0.01)
    assert "tfq_ginv" not in repr(gates)
    assert np.linalg.norm(gates.unitary() - circuit.unitary(), 2) <= error <= 0.01


def test_a_graph_encoding_has_the_graphs_symmetry_in_whatever_order_its_nodes_came():
    graph = nx.Graph([(2, 0), (2, 1), (3, 1)])
    state = circuits.graph_encoding(graph).final_state_vector(dtype=np.complex128)[None]
    (mirror,) = groups.Automorphisms(graph).generators
    assert mirror.permutation == (3, 2, 1, 0)
    np.testing.assert_allclose(mirror.act(state), state, atol=1e-12)
