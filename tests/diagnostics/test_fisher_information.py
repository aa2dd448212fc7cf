import cirq
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import sympy
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tfq_ginv as tg
from tfq_ginv.circuits.generators import generators
from tfq_ginv.diagnostics import fisher_information, fisher_rank

QUBITS = A, B, C = cirq.LineQubit.range(3)
X, U, V, W = sympy.symbols("x u v w")
TURNS = [
    cirq.ry(X)(A),
    cirq.H(B),
    cirq.X(C) ** U,
    cirq.CNOT(B, A),
    cirq.rz(V * sympy.sin(W + X))(A),
    cirq.ISWAP(A, C) ** W,
    cirq.ry(U + V)(B),
]
EVOLUTION = tg.gates.PauliEvolution(["XZY", "ZZI"], [U, 0.7], V).on(*QUBITS)
CONTROLLED = cirq.rx(W)(C).controlled_by(B)


def by_definition(layer, circuit, features=None, start=0, kept=None, qubits=QUBITS):
    """Tr[rho L_i L_j], with Cirq's density matrices and their central differences."""
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128, split_untangled_states=False)

    def rho(changes):
        values = layer.symbol_values() | (features or {})
        resolved = cirq.resolve_parameters(
            circuit, {k: v + changes.get(k, 0) for k, v in values.items()}
        )
        matrix = simulator.simulate(resolved, None, qubits, start).final_density_matrix
        if kept is None:
            return matrix
        return cirq.partial_trace(matrix.reshape([2] * 6), kept).reshape([2 ** len(kept)] * 2)

    centre = rho({})
    slopes = [(rho({k: 1e-5}) - rho({k: -1e-5})) / 2e-5 for k in layer.symbol_values()]
    regular = centre + 1e-9 * np.eye(len(centre))
    logs = [scipy.linalg.solve_continuous_lyapunov(regular, 2 * one) for one in slopes]
    return np.real([[np.trace(slope @ log) for log in logs] for slope in slopes])


@settings(max_examples=4, phases=[Phase.generate])
@given(st.integers(0, 1000), st.permutations(TURNS), st.sampled_from([[], EVOLUTION, CONTROLLED]))
def test_pure_states_against_cirq(seed, gates, more):
    circuit = cirq.Circuit(gates, more)
    layer = tg.layers.PQC(circuit, cirq.Z(A), [X], seed=seed, dtype="float64")
    found = fisher_information(layer, np.array([[0.3], [1.2]]))
    assert found.shape == (2, 3, 3)
    np.testing.assert_allclose(found[1], by_definition(layer, circuit, {X: 1.2}), atol=2e-6)


def test_noise_and_input_states():
    circuit = cirq.resolve_parameters(cirq.Circuit(TURNS), {X: 0.4})
    vector = cirq.testing.random_superposition(8, random_state=0)
    layer = tg.layers.State(circuit, seed=0)
    for start in (vector, cirq.testing.random_density_matrix(8, random_state=0)):
        expected = by_definition(layer, circuit, start=start.copy())
        np.testing.assert_allclose(fisher_information(layer, start[None])[0], expected, atol=2e-6)
    layer = tg.layers.PQC(circuit, cirq.Z(A), seed=0, repetitions=5)
    np.testing.assert_allclose(
        fisher_information(layer)[0], by_definition(layer, circuit), atol=2e-6
    )
    tg.layers.set_backend(layer, noise=cirq.amplitude_damp(0.1))
    expected = by_definition(layer, circuit.with_noise(cirq.amplitude_damp(0.1)))
    np.testing.assert_allclose(fisher_information(layer)[0], expected, atol=2e-6)


def test_a_chain_with_a_map_that_is_no_circuit_and_pooling():
    circuit = cirq.resolve_parameters(cirq.Circuit(TURNS), {X: 0.4})
    ground = tg.feature_maps.GroundState(tg.hamiltonians.transverse_ising(3))
    pool = tg.layers.Pool(tg.groups.Symmetric(3), [0, 2])
    layers = [tg.layers.FeatureMap(ground), tg.layers.State(circuit, seed=0), pool]
    chain = tg.layers.Chain(layers)
    found = fisher_information(chain, np.array([[0.5]]))[0]
    expected = by_definition(chain, circuit, start=ground.states([0.5])[0], kept=[0, 2])
    np.testing.assert_allclose(found, expected, atol=2e-6)


def test_a_hundred_qubits_that_are_treated_alike():
    qubits = cirq.LineQubit.range(100)
    layer = tg.layers.PQC(
        cirq.Circuit(cirq.ry(U).on_each(qubits), cirq.rz(V).on_each(qubits)), cirq.Z(A)
    )
    expected = np.diag([100, 100 * np.sin(layer.symbol_values()[U]) ** 2])
    np.testing.assert_allclose(fisher_information(layer)[0], expected, atol=1e-8)


def test_padding_adds_nothing_to_a_graph():
    layer, path = tg.layers.QGCNN(2, seed=0), nx.to_numpy_array(nx.path_graph(3))
    batch = {"adjacency": np.pad(path, (0, 1))[None].repeat(2, 0), "mask": np.tri(2, 4, 2, bool)}
    batch["mask"][1] = False
    found = fisher_information(layer, batch)
    blueprint = layer.blueprint_for(3)
    edges = dict(zip(map(sympy.Symbol, blueprint.features), [1, 0, 1], strict=True))
    expected = by_definition(layer, blueprint.circuit, edges, qubits=blueprint.qubits)
    np.testing.assert_allclose(found, [expected, 0 * expected], atol=2e-5)


def test_layers_without_weights_and_bad_input():
    layer = tg.layers.PQC(cirq.Circuit(TURNS), cirq.Z(A), [X])
    assert fisher_information(layer, np.zeros((0, 1))).shape == (0, 3, 3)
    assert fisher_information(tg.layers.SwapTest(), np.eye(2, dtype=complex)).shape == (2, 0, 0)
    with pytest.raises(ValueError, match=r"shape \[batch, 1\]"):
        fisher_information(layer)
    with pytest.raises(TypeError, match="Chain"):
        fisher_information(tg.layers.base.keras.Sequential([layer]))
    wide = cirq.Circuit(cirq.ry(U * k)(q) for k, q in enumerate(cirq.LineQubit.range(44)))
    with pytest.raises(MemoryError, match="44 qubits"):
        fisher_information(tg.layers.PQC(wide, cirq.Z(B)))


def ising_layers(depth, n=4):
    qubits, gates = cirq.LineQubit.range(n), []
    for gamma, beta in np.reshape(sympy.symbols(f"w:{2 * depth}"), (-1, 2)):
        gates += [cirq.ZZ(q, qubits[k - 1]) ** gamma for k, q in enumerate(qubits)]
        gates += cirq.rx(beta).on_each(qubits)
    return tg.layers.State(cirq.Circuit(cirq.H.on_each(qubits), gates))


def test_the_rank_stops_below_the_lie_algebras_dimension():
    """The ring is n / 2 free modes, each a Bloch sphere. Its algebra has 3 n - 1 dimensions."""
    found = fisher_rank(ising_layers, [1, 2, 3, 4])
    assert (found.ranks.tolist(), found.weights.tolist()) == ([2, 4, 4, 4], [2, 4, 6, 8])
    assert found.algebra == 11
    assert "11" in found.plot().get_legend().get_texts()[-1].get_text()
    plt.close()
    assert fisher_rank(ising_layers, [1], max_dimension=5).algebra is None


def test_generators_hold_the_fixed_gates_between_weights():
    turns = cirq.ry(U)(A), cirq.ry(V)(B)
    assert len(generators(cirq.Circuit(cirq.H(A), turns, cirq.CZ(A, B)), "uv")) == 2
    found = generators(cirq.Circuit(turns, cirq.CZ(A, B), turns), "uv")
    expected = [cirq.Y(A), cirq.Y(B), cirq.Z(A) + cirq.Z(B) - cirq.Z(A) * cirq.Z(B)]
    assert len(tg.groups.lie_closure(found)) == len(tg.groups.lie_closure(expected + found)) > 3
