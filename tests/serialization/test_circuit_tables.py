"""Elements of circuit tensors: round trips, older and foreign formats, and damage."""

import json
import struct
import sys

import cirq
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv.engine import tables as direct
from tfq_ginv.serialization import circuit_from_bytes, circuit_to_bytes, encode, tfq_format
from tfq_ginv.serialization.circuits import frame, table_from_bytes
from tfq_ginv.serialization.gate_kinds import KINDS
from tfq_ginv.serialization.tables import COLUMNS

a, b, c, d = cirq.GridQubit.rect(1, 4)
x, y = sympy.symbols("x y")


def random_circuit(rng, qubits, angle):
    """Every kind of gate that fits, in a random order, and some of them controlled."""
    operations = []
    for place in rng.permutation(len(KINDS)):
        kind, chosen = KINDS[place], [qubits[k] for k in rng.permutation(len(qubits))]
        if kind.arity <= len(qubits):
            operation = kind.build([angle() for _ in kind.fields]).on(*chosen[: kind.arity])
            if kind.arity < len(qubits) and rng.random() < 0.3:
                operation = cirq.ControlledOperation(chosen[-1:], operation, [int(rng.integers(2))])
            operations.append(operation)
    return cirq.Circuit(operations)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 7))
def test_rows_come_back_and_run_as_cirq_runs_them(seed, n):
    rng, qubits = np.random.default_rng(seed), cirq.LineQubit.range(n)
    circuit = random_circuit(rng, qubits, lambda: rng.uniform(-4, 4))
    element = circuit_to_bytes(circuit, qubits)
    table = table_from_bytes(element)
    assert not table.rest
    assert circuit_from_bytes(element) == (circuit, tuple(qubits))
    expected = circuit.unitary(qubits)
    batch = direct.Bound([table])
    np.testing.assert_allclose(batch.unitaries(n, np.dtype(complex))[0], expected, atol=1e-12)
    np.testing.assert_allclose(batch.states(n, np.dtype("F"))[0], expected[:, 0], atol=1e-5)


@pytest.mark.parametrize("n", [2, 5])
def test_rows_have_the_gradient_of_their_symbols(n):
    rng, qubits = np.random.default_rng(n), cirq.LineQubit.range(n)
    angles = [x, 0.7 * y, x - 2 * y + 1, sympy.pi / 3, 0.4]
    circuits = [random_circuit(rng, qubits, lambda: rng.choice(angles)) for _ in range(2)]
    tables = [table_from_bytes(circuit_to_bytes(one, qubits)) for one in circuits]
    values, upstream = rng.normal(size=(2, 2)), rng.normal(size=(2, 2**n, 2)) @ [1, 1j]

    def states(values):
        return direct.Bound(tables, ("x", "y"), values).states(n, np.dtype(complex))

    for circuit, point, state in zip(circuits, values, states(values), strict=True):
        bound = cirq.resolve_parameters(circuit, dict(zip("xy", point, strict=True)))
        np.testing.assert_allclose(state, bound.unitary(qubits)[:, 0], atol=1e-10)
    changes = [(states(values + step) - states(values - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    found = direct.Bound(tables, ("x", "y"), values).gradient(states(values), upstream)
    np.testing.assert_allclose(found, (upstream.conj() * changes).real.sum(-1).T, atol=1e-6)


def test_other_gates_and_expressions_keep_their_moments():
    circuit = cirq.Circuit(
        cirq.Moment(cirq.rx(sympy.acos(x) * y)(a), cirq.depolarize(0.1)(b)),
        cirq.Moment(),
        cirq.Moment(cirq.H(a).with_tags("own"), cirq.X(b) ** (0.3 * x), cirq.Y(c) ** (x / 3)),
        cirq.Moment(cirq.XPowGate(exponent=0.2, global_shift=0.1)(a), cirq.I(b)),
        cirq.Moment(cirq.ry(1)(a).controlled_by(b, c)),
        cirq.Moment(cirq.IdentityGate(2)(a, b), cirq.rz(np.float64(0.5))(c)),
    )
    assert circuit_from_bytes(circuit_to_bytes(circuit, [d, a])) == (circuit, (d, a))
    qutrit = cirq.Circuit(cirq.XPowGate(dimension=3)(cirq.LineQid(0, 3)), cirq.X(a))
    assert circuit_from_bytes(circuit_to_bytes(qutrit))[0] == qutrit
    for empty in cirq.Circuit(), cirq.Circuit([cirq.Moment()] * 200):
        assert circuit_from_bytes(circuit_to_bytes(empty)) == (empty, ())


def test_frames_nest_round_an_element_of_format_1():
    inner = cirq.Circuit(cirq.rx(x)(a), cirq.CNOT(a, d), cirq.bit_flip(0.1)(a))
    old = json.dumps(encode([inner, (a,)]), separators=(",", ":")).encode()
    assert circuit_from_bytes(old) == (inner, (a,))
    first, last = (
        cirq.Circuit(cirq.ry(y)(b), cirq.H(d)),
        cirq.Circuit(cirq.reset(c), cirq.X(a) ** y),
    )
    circuit, data = circuit_from_bytes(frame(last, cirq.Circuit()) + frame(first, last) + old)
    assert circuit == last + first + inner + last
    assert set(data) == {a, b, c}


def test_no_damage_reaches_compiled_code():
    circuit = cirq.Circuit(cirq.rx(x)(a), cirq.H(c), cirq.CZ(a, b), cirq.Y(c) ** 0.2)
    element, gates, head = circuit_to_bytes(circuit), 4, 24
    refused = 0
    for place in [12, 16, 20, *range(head + 24 * gates, head + (24 + 4 * COLUMNS) * gates, 4)]:
        for value in (-2, 77, 2**31 - 1):
            damaged = element[:place] + struct.pack("<i", value) + element[place + 4 :]
            try:
                assert table_from_bytes(damaged).depth == 77  # Further empty moments do no harm.
            except ValueError:
                refused += 1
    assert refused == 3 * (3 + COLUMNS * gates) - 1
    for end in range(len(element)):
        with pytest.raises(ValueError, match=r"damaged|Expected a circuit"):
            circuit_from_bytes(element[:end])
    with pytest.raises(ValueError, match="not finite"):
        table_from_bytes(element[:head] + struct.pack("<d", np.nan) + element[head + 8 :])
    with pytest.raises(ValueError, match="Upgrade"):
        table_from_bytes(element[:10] + b"\3" + element[11:])


class TestTfqTensors:
    @pytest.fixture
    def convert(self):
        tfq = pytest.importorskip("tensorflow_quantum")
        return lambda circuit: tfq.convert_to_tensor([circuit]).numpy()[0]

    @pytest.fixture
    def usual(self):
        line = cirq.LineQubit(3)
        return cirq.Circuit(
            [gate(c) ** 0.3 for gate in (cirq.X, cirq.Y, cirq.Z, cirq.H)],
            [gate(b, a) ** (0.5 * x) for gate in (cirq.XX, cirq.YY, cirq.ZZ, cirq.CZ, cirq.CX)],
            [gate(c, line) ** -1.25 for gate in (cirq.SWAP, cirq.ISWAP)],
            cirq.rx(y)(a).controlled_by(b, control_values=[0]),
            cirq.ry(0.123)(a).controlled_by(line),
            cirq.PhasedXPowGate(phase_exponent=x, exponent=0.4)(b),
            cirq.PhasedISwapPowGate(phase_exponent=0.1, exponent=2 * y)(a, c),
            cirq.FSimGate(0.25, y)(a, b),
            cirq.I(d),
        )

    def test_usual_gates_are_read_without_tfq_as_it_reads_them(self, convert, usual, monkeypatch):
        data = convert(usual)
        expected, qubits = tfq_format.read_circuit(data)
        unusual = convert(cirq.Circuit(cirq.ry(1)(a).controlled_by(b, c)))
        monkeypatch.setitem(sys.modules, "tensorflow_quantum.core.proto", None)
        found, own_qubits = circuit_from_bytes(data)
        assert own_qubits == qubits
        assert len(found) == len(expected)
        matrices = [
            cirq.resolve_parameters(k, {x: 0.3, y: 0.8}).unitary() for k in (found, expected)
        ]
        np.testing.assert_allclose(*matrices, atol=1e-12)
        assert circuit_from_bytes(convert(cirq.Circuit())) == (cirq.Circuit(), ())
        with pytest.raises(ImportError, match="pip install"):
            circuit_from_bytes(unusual)

    def test_channels_are_read_without_tfq(self, convert, monkeypatch):
        simple = (
            cirq.depolarize,
            cirq.amplitude_damp,
            cirq.phase_damp,
            cirq.bit_flip,
            cirq.phase_flip,
        )
        channels = [make(1.234567e-7) for make in simple] + [cirq.ResetChannel()]
        channels += (
            cirq.asymmetric_depolarize(0.1, 0.2, 0.3),
            cirq.generalized_amplitude_damp(0.1, 0.4),
        )
        data = convert(cirq.Circuit([one(b), cirq.X(a)] for one in channels))
        expected = tfq_format.read_circuit(data)
        monkeypatch.setitem(sys.modules, "tensorflow_quantum.core.proto", None)
        assert circuit_from_bytes(data) == expected

    def test_unusual_gates_are_left_to_tfq(self, convert):
        shifted = cirq.ZPowGate(exponent=0.5, global_shift=0.25)(a)
        for gate in (cirq.ry(1)(a).controlled_by(b, c), shifted):
            data = convert(cirq.Circuit(cirq.H(b), gate))
            assert circuit_from_bytes(data) == tfq_format.read_circuit(data)

    def test_damage_is_refused_or_gives_a_valid_table(self, convert, usual):
        data, rng = convert(usual + cirq.bit_flip(0.1).on_each(a, b)), np.random.default_rng(0)
        for damaged in (b"", b"not a circuit", data[:-3]):
            with pytest.raises(ValueError, match="Expected a circuit"):
                circuit_from_bytes(damaged)
        for place, byte in rng.integers((len(data), 256), size=(200, 2)):
            try:
                table = table_from_bytes(data[:place] + bytes([byte]) + data[place + 1 :])
            except ValueError:
                continue
            assert table.is_valid()
