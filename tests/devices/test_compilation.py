import itertools

import cirq
import cirq_google
import networkx as nx
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import gates
from tfq_ginv.circuits.measurements import bell_basis
from tfq_ginv.circuits.preparations import random_circuit, random_rotations
from tfq_ginv.devices import (
    Limits,
    Processor,
    compile_circuit,
    draw_layout,
    noise_model,
    two_qubit_gates,
    virtual_sampler,
)

NAMES = list(cirq_google.engine.virtual_engine_factory.MEDIAN_CALIBRATIONS)
RAINBOW = Processor("rainbow")
Q = cirq.LineQubit.range(30)


def distribution(circuit):
    *operations, measurement = circuit.all_operations()
    order = [*measurement.qubits, *sorted(circuit.all_qubits() - set(measurement.qubits))]
    state = cirq.Circuit(operations).final_state_vector(qubit_order=order, dtype=np.complex128)
    return (abs(state) ** 2).reshape(2 ** len(measurement.qubits), -1).sum(1)


def measured(n, *operations, seed=0):
    """Random rotations on both sides make the bits sensitive to every phase."""
    rng = np.random.default_rng(seed)
    before, after = random_rotations(rng, n), random_rotations(rng, n)
    return cirq.Circuit(before, operations, after, cirq.Moment(cirq.measure(*Q[:n], key="m")))


def assert_same_bits(circuit, processor=RAINBOW, atol=1e-6, **options):
    compiled = compile_circuit(circuit, processor, **options)
    np.testing.assert_allclose(distribution(compiled), distribution(circuit), atol=atol)
    return compiled


def all_pairs(n):
    return measured(n, [cirq.ZZ(a, b) ** 0.3 for a, b in itertools.combinations(Q[:n], 2)])


class Toy(cirq.Device):
    def __init__(self, graph, *allowed):
        self._graph = nx.relabel_nodes(graph, cirq.LineQubit)
        self._gates = cirq.Gateset(cirq.MeasurementGate, *allowed)

    @property
    def metadata(self):
        return cirq.DeviceMetadata(self._graph.nodes, self._graph)

    def validate_operation(self, operation):
        coupling = len(operation.qubits) > 1 and not cirq.is_measurement(operation)
        if operation not in self._gates or (coupling and operation.qubits not in self._graph.edges):
            raise ValueError(f"Not on this device: {operation}")


@settings(max_examples=12)
@given(st.integers(2, 6), st.integers(0, 1000))
def test_random_circuits_keep_their_bits_and_never_cost_more_than_cirq(n, seed):
    circuit = measured(n, cirq.testing.random_circuit(Q[:n], 6, 0.9, random_state=seed), seed=seed)
    compiled = assert_same_bits(circuit)
    routed = cirq.RouteCQC(RAINBOW.device.metadata.nx_graph)(circuit[:-1])
    plain = cirq.optimize_for_target_gateset(routed, gateset=cirq.SqrtIswapTargetGateset())
    assert two_qubit_gates(compiled) <= two_qubit_gates(plain)


@pytest.mark.parametrize(
    "operation",
    [
        cirq.CSWAP(Q[2], Q[0], Q[1]),
        cirq.ThreeQubitDiagonalGate([0.1, 0.7, 0.3, 2, 1, 2, 3, 0.5]).on(Q[0], Q[2], Q[1]),
        cirq.XPowGate(exponent=0.3, global_shift=0.4).on(Q[0]).controlled_by(Q[1], Q[2]),
        cirq.MatrixGate(cirq.testing.random_unitary(8, random_state=1)).on(*Q[:3]),
        cirq.CircuitOperation(cirq.FrozenCircuit(cirq.H(Q[0]), cirq.CCZ(*Q[:3])), repetitions=3),
        gates.PauliEvolution(["XYZ", "ZZZ", "III"], [0.3, 0.4, 1]).on(*Q[:3]),
        gates.PauliEvolution(["ZZI", "IZZ", "IXI"], [0.3, 0.4, 0.5]).on(*Q[:3]),
        gates.PauliEvolution(["ZZI", "IXI"], [0.3, 0.5]).trotterized(2).on(*Q[:3]),
        cirq.global_phase_operation(1j),
    ],
    ids=lambda operation: type(operation.gate).__name__,
)
def test_any_unitary_gate(operation):
    assert_same_bits(measured(3, operation))


def test_a_wide_evolution_needs_a_tolerance():
    hamiltonian = sum(cirq.Z(a) * cirq.Z(b) + cirq.X(a) for a, b in itertools.pairwise(Q[:6]))
    circuit = measured(6, gates.evolve(hamiltonian, 0.1))
    with pytest.raises(ValueError, match=r"do not commute.*tolerance="):
        compile_circuit(circuit, RAINBOW)
    assert_same_bits(circuit, atol=0.01, tolerance=0.005)
    narrow = gates.PauliEvolution(["IZIIZI", "IXIIII", "XXXXXX"], [0.3, 0.5, 0]).on(*Q[:6])
    assert two_qubit_gates(assert_same_bits(measured(6, narrow))) <= 3


@pytest.mark.parametrize("name", NAMES)
def test_every_gate_is_one_whose_error_the_noise_model_knows(name):
    compiled = assert_same_bits(all_pairs(4), name)
    Processor(name).device.validate_circuit(compiled)
    serializer = cirq_google.CIRCUIT_SERIALIZER
    returned = serializer.deserialize(serializer.serialize(compiled))
    np.testing.assert_allclose(distribution(returned), distribution(compiled), atol=1e-5)
    known = noise_model(name)._noise_properties.gate_pauli_errors
    for op in compiled[:-1].all_operations():
        assert cirq.OpIdentifier(type(op.gate), *op.qubits) in known


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_two_copies_lie_side_by_side_without_swaps(n):
    copy = random_circuit(np.random.default_rng(0), n, 1)
    both = copy + copy.transform_qubits(lambda qubit: qubit + n)
    circuit = both + bell_basis(Q[:n], Q[n : 2 * n]) + cirq.measure(*Q[: 2 * n], key="m")
    compiled = compile_circuit(circuit, "weber")
    ends = compiled[-1].operations[0].qubits
    assert all(a.is_adjacent(b) for a, b in zip(ends[:n], ends[n:], strict=True))
    assert two_qubit_gates(compiled) == 2 * two_qubit_gates(circuit)


def test_one_gate_goes_to_the_best_pair():
    compiled = compile_circuit(measured(2, cirq.CZ(*Q[:2])), RAINBOW)
    noise = noise_model("rainbow")._noise_properties

    def error(pair):
        gate = noise.gate_pauli_errors[cirq.OpIdentifier(cirq.ISwapPowGate, *pair)]
        return 2 * gate + sum(np.mean(noise.readout_errors[qubit]) for qubit in pair)

    assert compiled.all_qubits() == set(min(RAINBOW.couplers.edges, key=error))


def test_gates_that_cannot_change_the_bits_take_no_qubits():
    circuit = cirq.Circuit(cirq.H.on_each(Q), cirq.CZ(*Q[:2]), cirq.measure(Q[0], key="m"))
    assert len(compile_circuit(circuit, RAINBOW).all_qubits()) == 2


@pytest.mark.parametrize(
    "device",
    [
        Toy(nx.path_graph(5), cirq.CZ, cirq.PhasedXZGate),
        Toy(nx.star_graph(4), cirq.SQRT_ISWAP_INV, cirq.ZPowGate, cirq.YPowGate),
        Toy(nx.path_graph(4, nx.DiGraph), cirq.CNOT, cirq.ZPowGate, cirq.XPowGate),
        Toy(nx.disjoint_union(nx.path_graph(2), nx.path_graph(4)), cirq.CZ, cirq.PhasedXZGate),
        cirq_google.Sycamore23,
    ],
)
def test_own_devices(device):
    device.validate_circuit(assert_same_bits(all_pairs(4), device))


def test_own_gateset_and_qubits():
    qubits = RAINBOW.qubits[:6]
    processor = Processor("rainbow", gateset=cirq_google.SycamoreTargetGateset(), qubits=qubits)
    compiled = assert_same_bits(all_pairs(3), processor)
    assert compiled.all_qubits() <= set(qubits)
    assert {op.gate for op in compiled.all_operations() if len(op.qubits) == 2} == {cirq_google.SYC}


LADDER = [cirq.CNOT(*Q[:2]), cirq.CNOT(*Q[1:3])] * 20
ISLANDS = Toy(nx.Graph([(0, 1), (2, 3)]), cirq.CZ, cirq.PhasedXZGate)


@pytest.mark.parametrize(
    ("circuit", "processor", "message"),
    [
        (measured(24), RAINBOW, "needs 24.*has 23"),
        (all_pairs(3), ISLANDS, "connected part"),
        (measured(3, LADDER), Processor("rainbow", limits=Limits(moments=50)), "too deep"),
        (measured(3, LADDER), Processor("rainbow", limits=Limits(moments=100)), "too deep"),
        (measured(2), Processor("rainbow", limits=Limits(program_bytes=10)), "too large"),
        (measured(1, cirq.depolarize(0.1)(Q[0])), RAINBOW, "not a unitary"),
        (measured(1, cirq.rx(sympy.Symbol("t"))(Q[0])), RAINBOW, "resolve"),
        (measured(1, cirq.rx(np.nan)(Q[0])), RAINBOW, "NaN"),
        (measured(1, cirq.measure(Q[0], key="early")), RAINBOW, "only at its end"),
        (measured(1)[:-1], RAINBOW, "must measure"),
        (measured(1), "sycamore9000", "Unknown processor"),
        (measured(1), cirq.UNCONSTRAINED_DEVICE, "no metadata"),
        (measured(1), Toy(nx.path_graph(2), cirq.ISWAP), "gateset="),
    ],
)
def test_refusals(circuit, processor, message):
    with pytest.raises(ValueError, match=message):
        compile_circuit(circuit, processor)


@pytest.mark.parametrize("name", NAMES)
def test_the_virtual_machine_is_noisy_and_seeded(name):
    bell = cirq.Circuit(cirq.H(Q[0]), cirq.CNOT(*Q[:2]), cirq.measure(*Q[:2], key="m"))
    compiled = compile_circuit(bell, name)
    bits, again = (
        virtual_sampler(name, seed=1).run(compiled, repetitions=4000).measurements["m"]
        for _ in range(2)
    )
    np.testing.assert_array_equal(bits, again)
    assert 0.002 < np.mean(bits[:, 0] != bits[:, 1]) < 0.12


def test_the_drawing_labels_columns_and_gates():
    from matplotlib.figure import Figure

    compiled = compile_circuit(measured(2, cirq.CZ(*Q[:2])), RAINBOW)
    ax = draw_layout(compiled, RAINBOW, Figure().subplots())
    assert sorted(text.get_text() for text in ax.texts) == ["0", "1", "2"]
