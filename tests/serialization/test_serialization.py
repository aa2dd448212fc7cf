import copy
import dataclasses
import json
import subprocess
import sys

import cirq
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import serialization
from tfq_ginv.gates import ProductFormula, evolve
from tfq_ginv.groups import Cyclic
from tfq_ginv.observables import SwapTest
from tfq_ginv.serialization import circuit_from_bytes, circuit_to_bytes, decode, encode
from tfq_ginv.serialization.expressions import _OPERATORS

x, w = sympy.symbols("x w")
a, b, c = cirq.LineQubit.range(3)
UNITARY = cirq.testing.random_unitary(4, random_state=0)


def round_trip(value):
    return decode(json.loads(json.dumps(encode(value), allow_nan=False)))


def envelope(tree):
    return {**encode(None), "data": tree}


class ByMatrix(cirq.testing.TwoQubitGate):
    def _unitary_(self):
        return UNITARY


class DecompositionDropsPhase(cirq.testing.TwoQubitGate):
    def _unitary_(self):
        return 1j * cirq.unitary(cirq.CZ)

    def _decompose_(self, qubits):
        return cirq.CZ(*qubits)


@dataclasses.dataclass(frozen=True)
class Parameterized(cirq.testing.TwoQubitGate):
    angle: object

    def _decompose_(self, qubits):
        yield ByMatrix().on(*qubits[::-1])
        yield cirq.ry(2 * self.angle).on(qubits[1])
        yield cirq.global_phase_operation(1j)

    def _is_parameterized_(self):
        return cirq.is_parameterized(self.angle)

    def _parameter_names_(self):
        return cirq.parameter_names(self.angle)

    def _resolve_parameters_(self, resolver, recursive):
        return Parameterized(resolver.value_of(self.angle, recursive))


class ByEigenvectors(cirq.EigenGate, cirq.testing.TwoQubitGate):
    def _eigen_components(self):
        return [(0.3 * k, np.outer(v, v.conj())) for k, v in enumerate(UNITARY)]


class WithAncilla(cirq.testing.TwoQubitGate):
    def _decompose_(self, qubits):
        ancilla = cirq.ops.CleanQubit(0)
        return cirq.CCX(*qubits, ancilla), cirq.T(ancilla), cirq.CCX(*qubits, ancilla)


class OwnOperation(cirq.Operation):
    def __init__(self, *qubits):
        self._qubits = qubits

    @property
    def qubits(self):
        return self._qubits

    def with_qubits(self, *qubits):
        return OwnOperation(*qubits)

    def _unitary_(self):
        return UNITARY


class Site(cirq.Qid):
    dimension = 2

    def __init__(self, key):
        self.key = key

    def _comparison_key(self):
        return self.key


@dataclasses.dataclass(frozen=True, order=True)
class Position:
    row: int
    column: int


pytestmark = pytest.mark.filterwarnings("ignore:In cirq 1.6 the default value")

SUBCIRCUIT = cirq.FrozenCircuit(cirq.rx(x)(a), cirq.CZ(a, b) ** w)
KNOWN_OPERATIONS = [
    cirq.X(a),
    cirq.rx(w * sympy.acos(x) + 0.1)(cirq.GridQubit(1, 2)),
    cirq.H(cirq.NamedQubit("ancilla")) ** 0.3,
    cirq.XPowGate(dimension=3)(cirq.LineQid(7, 3)),
    cirq.ZZPowGate(exponent=x, global_shift=-0.5)(a, b),
    cirq.FSimGate(x, 0.2)(b, a),
    cirq.PhasedXZGate(x_exponent=0.1, z_exponent=x, axis_phase_exponent=0.3)(a),
    cirq.PhasedISwapPowGate(phase_exponent=0.2, exponent=x)(a, b),
    cirq.ms(0.3)(a, b),
    cirq.MatrixGate(UNITARY)(c, a),
    cirq.MatrixGate(UNITARY.round(4), name="rounded", unitary_check_atol=1e-3)(c, a),
    cirq.global_phase_operation(0.7071 + 0.7071j, atol=1e-4),
    cirq.PauliInteractionGate(cirq.X, True, cirq.Y, False, exponent=x)(a, b),
    cirq.DiagonalGate([0.1, x, 0.3, 0.4])(a, b),
    cirq.CSWAP(a, b, c),
    cirq.TOFFOLI(a, b, c),
    cirq.qft(a, b, c),
    cirq.QubitPermutationGate([2, 0, 1])(a, b, c),
    cirq.IdentityGate(2)(a, b),
    cirq.SingleQubitCliffordGate.X_sqrt(a),
    cirq.ParallelGate(cirq.T, 2)(a, b),
    cirq.global_phase_operation(1j),
    cirq.ry(x)(a).controlled_by(b, c, control_values=[0, 1]),
    cirq.H(a).controlled_by(b, c, control_values=cirq.SumOfProducts([[0, 1], [1, 0]])),
    cirq.X(a) * cirq.Y(b),
    cirq.PauliStringPhasor(cirq.X(a) * cirq.Y(c), exponent_neg=x),
    cirq.CircuitOperation(
        SUBCIRCUIT.with_tags("block"),
        2,
        {a: c},
        param_resolver={"x": 2 * w},
        use_repetition_ids=False,
    ),
    cirq.T(a).with_tags("note", 3, cirq.VirtualTag()),
    cirq.wait(a, nanos=10),
    cirq.depolarize(0.1, 2)(a, b),
    cirq.asymmetric_depolarize(0.1, 0.2, 0.3)(a),
    cirq.amplitude_damp(0.2)(a),
    cirq.X.with_probability(0.2)(a),
    cirq.KrausChannel(cirq.kraus(cirq.phase_damp(0.2)), key="k")(a),
    cirq.MixedUnitaryChannel(cirq.mixture(cirq.bit_flip(0.2)))(a),
    cirq.StatePreparationChannel(np.array([0, 1j]))(a),
    cirq.reset(a),
    cirq.measure(a, b, key="m", invert_mask=(True,)),
    cirq.X(c).with_classical_controls("m", sympy.Symbol("m") > 1),
    evolve(cirq.X(a) * cirq.Y(b) + 0.5 * cirq.Z(a), sympy.sin(x)),
]


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, 2.5, None, True, (1j, "list")], (1, 2): {3, 4}, a: frozenset()},
        [float("inf"), 10**30, 5e-324],
        0.5 * cirq.X(a) * cirq.Z(b) + cirq.PauliString(cirq.Y(c), coefficient=x) - 2,
        cirq.PauliSum(),
        cirq.Circuit(),
        cirq.Circuit(KNOWN_OPERATIONS, cirq.Moment()),
        *KNOWN_OPERATIONS,
    ],
    ids=lambda value: type(getattr(value, "gate", value)).__name__,
)
def test_values_come_back_equal(value):
    restored = round_trip(value)
    assert restored == value
    assert type(restored) is type(value)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, ">f8", complex])
def test_arrays(dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype).T
    restored = round_trip(array)
    np.testing.assert_array_equal(restored, array, strict=True)
    assert restored.flags.writeable


@pytest.mark.parametrize(
    "expression",
    [
        sympy.Piecewise((x, (x > 0) & (w <= 1)), (w, sympy.Eq(x, 2) | ~(w > x)), (0, True)),
        sympy.Min(x, 1) + sympy.Max(x, w, 0.5) * sympy.Heaviside(x) + sympy.Mod(x, 2),
        sympy.pi * sympy.E**x + sympy.I * sympy.sqrt(w) / 3 - sympy.EulerGamma,
        sympy.besselj(1, x) * sympy.chebyshevt(w, x) + sympy.atan2(x, w) + sympy.log(x, 2),
        sympy.Symbol("x", positive=True) + sympy.Symbol("x") + sympy.Dummy("x", real=True),
        sympy.Symbol("__import__('os') + 1"),
        sympy.Float("0.1", 50) * x,
        sympy.Float(0),
    ],
    ids=str,
)
def test_expressions(expression):
    restored = round_trip(expression)
    assert restored == expression
    assert restored.free_symbols == expression.free_symbols


def test_every_listed_function_comes_back():
    functions = [f for f in _OPERATORS.values() if issubclass(f, sympy.Function)]
    for function in set(functions) - {sympy.Piecewise}:
        expression = 2 * function(*sympy.symbols(f"s:{min(function.nargs)}"))
        assert round_trip(expression) == expression
    assert len(functions) > 70


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_floats_are_exact(number):
    assert round_trip([number, number * x]) == [number, number * x]


@settings(max_examples=25)
@given(st.integers(0, 1000))
def test_random_circuits_as_bytes(seed):
    circuit = cirq.testing.random_circuit(4, 8, 0.8, random_state=seed)
    assert circuit_from_bytes(circuit_to_bytes(circuit)) == (
        circuit,
        tuple(sorted(circuit.all_qubits())),
    )


@pytest.mark.parametrize("name", [name for name in dir(cirq) if name.endswith("PowGate")])
def test_every_power_gate_keeps_its_exponent_and_phase(name):
    extra = {"phase_exponent": 0.1} if name.startswith("Phased") else {}
    gate = getattr(cirq, name)(exponent=0.3, global_shift=0.2, **extra)
    np.testing.assert_array_equal(cirq.unitary(round_trip(gate)), cirq.unitary(gate))


def test_gates_that_cirq_calls_equal_keep_their_phases():
    gates = [
        cirq.PhasedXZGate(x_exponent=power, z_exponent=0, axis_phase_exponent=0.1)
        for power in (0.5, -1.5, 2.5)
    ]
    gates += [cirq.rx(0.3), cirq.rx(0.3 + 2 * np.pi), cirq.X, cirq.rx(np.pi)]
    circuit = cirq.Circuit(gate(a) for gate in gates)
    np.testing.assert_array_equal(round_trip(circuit).unitary(), circuit.unitary())


@pytest.mark.parametrize(
    "operation",
    [
        ByMatrix()(c, a),
        DecompositionDropsPhase()(c, a),
        Parameterized(sympy.sin(x))(c, a),
        cirq.inverse(DecompositionDropsPhase()(c, a)),
        ByEigenvectors(exponent=2 * x, global_shift=0.2)(c, a),
        WithAncilla()(c, a),
        OwnOperation(c, a),
        cirq.BooleanHamiltonianGate(["p", "q"], ["p ^ q"], 0.4)(c, a),
    ],
    ids=lambda operation: type(operation.gate).__name__,
)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda op: op,
        lambda op: op.controlled_by(b, control_values=[0]).with_tags(object()),
        lambda op: cirq.CircuitOperation(cirq.FrozenCircuit(op), 2).controlled_by(b),
    ],
    ids=["bare", "controlled", "subcircuit"],
)
def test_unknown_gates_keep_their_matrix_and_phase(operation, wrap):
    circuit = cirq.Circuit(wrap(operation))
    restored = round_trip(circuit)
    assert cirq.parameter_names(restored) == cirq.parameter_names(circuit)
    if isinstance(operation.gate, WithAncilla):
        controlled_t = cirq.MatrixGate(cirq.unitary(cirq.CZ**0.25))
        circuit = cirq.Circuit(wrap(controlled_t(c, a)))
    expected, actual = cirq.resolve_parameters([circuit, restored], {"x": 0.7})
    np.testing.assert_allclose(actual.unitary(), expected.unitary(), atol=1e-10)
    assert round_trip(restored) == restored


@pytest.mark.parametrize(
    ("method", "channel"),
    [("_kraus_", cirq.amplitude_damp(0.3)), ("_mixture_", cirq.bit_flip(0.3))],
)
def test_unknown_channels(method, channel):
    own = type("Own", (cirq.testing.SingleQubitGate,), {method: getattr(channel, method)})
    np.testing.assert_allclose(cirq.kraus(round_trip(own())), cirq.kraus(channel))


@pytest.mark.parametrize("key", [lambda k: (-k, "s"), lambda k: Position(-k, k), cirq.LineQubit])
def test_unknown_qubits_keep_their_order(key):
    qubits = [*(Site(key(k)) for k in (2, 11, 1)), a, cirq.NamedQubit("z"), cirq.ops.CleanQubit(1)]
    restored = [round_trip(qubit) for qubit in qubits]
    assert np.argsort(restored).tolist() == np.argsort(qubits).tolist()
    assert round_trip(restored) == restored


def test_unknown_qubits_equal_their_originals():
    circuit = cirq.Circuit(cirq.CNOT(Site(2), Site(1)))
    assert round_trip(circuit).all_qubits() == circuit.all_qubits()


def test_registered_classes_come_back_as_themselves():
    @serialization.register
    class Registered(Parameterized):
        def _json_dict_(self):
            return {"angle": self.angle}

    assert round_trip(Registered(x)) == Registered(x)
    with pytest.raises(TypeError, match="_json_dict_"):
        serialization.register(Site)


def test_own_classes_load_in_a_fresh_process():
    gate = ProductFormula([[("X", 1)]], [[0]], np.ones((10_000, 1, 1)), [x])
    script = (
        "import json, sys; from tfq_ginv.serialization import decode;"
        "print(decode(json.load(sys.stdin)), 'tensorflow' in sys.modules)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=json.dumps(encode(gate)), text=True
    )
    assert output.strip() == "ProductFormula(10000 steps, x) False"
    assert round_trip(gate) == gate


def test_circuit_bytes_name_their_data_qubits():
    circuit = cirq.Circuit(cirq.H(a), cirq.CNOT(a, b))
    data = circuit_to_bytes(circuit.freeze(), [a, c])
    assert circuit_from_bytes(data) == (circuit, (a, c))
    with pytest.raises(ValueError, match="distinct"):
        circuit_to_bytes(circuit, [a, a])
    for damaged in (b"", data[:-5], data[:20] + b',"data":' + b"[" * 100_000):
        with pytest.raises(ValueError, match=r"damaged|Expected a circuit"):
            circuit_from_bytes(damaged)


def test_what_cannot_be_stored_is_named():
    class Opaque(Parameterized):
        def _decompose_(self, qubits):
            return None

    for value, name in [(Opaque(x), "Opaque"), (sympy.Function("f")(x), "f"), (len, "len")]:
        with pytest.raises(TypeError, match=f"Cannot store .*{name}"):
            encode(value)
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nested"):
        encode(endless)


def test_text_in_the_data_is_never_run(tmp_path):
    marker = tmp_path / "ran"
    code = f"open({str(marker)!r}, 'w')"
    for tree in [
        ["sympy", "sin", [], code],
        ["sympy", "sympify", [code]],
        ["sympy", "Rational", [code, 1]],
        ["object", "cirq.FSimGate", {"theta": code, "phi": 0}],
        ["object", "cirq.DiagonalGate", {"diag_angles_radians": ["list", code, 0]}],
        ["object", "cirq.ParamResolver", {"param_dict": ["dict", ["x", code]]}],
        ["object", "cirq.sympy.Not", {"args": ["list", code]}],
        ["object", "cirq.pandas.DataFrame", {}],
        ["object", "cirq.BooleanHamiltonianGate", {"boolean_strs": ["list", code]}],
        ["object", "builtins.eval", {}],
        ["object", "tfq_ginv.serialization.classes.Any", {}],
        ["object", "tfq_ginv.gates.PauliEvolution", {"words": ["list", "X"], "coefficients": code}],
        ["array", "O", [1], "AAAAAAAAAAA="],
    ]:
        with pytest.raises(ValueError, match="Cannot decode"):
            decode(envelope(tree))
    assert not marker.exists()


def test_bad_data_gets_a_clear_error():
    deep = ["list"]
    for _ in range(2000):
        deep = ["list", deep]
    for data, message in [
        ([], "not written by"),
        ({**encode(1), "version": 2}, "Upgrade"),
        ({**encode(1), "version": "1"}, "format version"),
        (envelope(deep), "nested"),
        (envelope(["array", "<f8", [10**12], ""]), "reshape"),
        (envelope(["object", "cirq.IdentityGate", {"num_qubits": 10**10}]), "above"),
        (envelope(["object", "registered.Missing", {}]), "register"),
    ]:
        with pytest.raises(ValueError, match=message):
            decode(data)


ENCODED = encode(cirq.Circuit(KNOWN_OPERATIONS[:12]))


@given(st.lists(st.integers(0, 50), min_size=9, max_size=9), st.integers(1, 9), st.data())
def test_damage_anywhere_gives_a_value_error_or_a_circuit(path, depth, data):
    damaged = copy.deepcopy(ENCODED)
    parent, key = damaged, "data"
    for step in path[:depth]:
        child = parent[key]
        if isinstance(child, list | dict) and child:
            keys = list(child) if isinstance(child, dict) else range(len(child))
            parent, key = child, keys[step % len(child)]
    parent[key] = data.draw(st.sampled_from([None, -1, 99, 0.5, "text", [], {}, ["list"]]))
    try:
        restored = decode(damaged)
    except ValueError:
        return
    assert isinstance(restored, cirq.AbstractCircuit)


def test_no_argument_of_a_users_class_is_left_at_its_default():
    @serialization.register
    class Tilted(cirq.testing.SingleQubitGate):
        def __init__(self, angle=0.0):
            self.angle = angle

    class Stepped(Cyclic):
        def __init__(self, n, step=1):
            super().__init__(n)
            self.step = step

    class Labelled(SwapTest):
        def __init__(self, label, **kwargs):
            super().__init__(**kwargs)
            self.label = label

    assert round_trip(Tilted(0.3)).angle == 0.3
    group = round_trip(Stepped([b, c], 2))
    assert (group.qubits, group.step) == ((b, c), 2)
    observable = round_trip(Labelled("text", subset=[1]))
    assert (observable.label, observable.subset) == ("text", (1,))
