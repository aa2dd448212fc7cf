"""Data from anyone: text never lands where a number belongs, and few bytes never cost much."""

import copy
import json
from pathlib import Path

import cirq
import pytest
import sympy
from test_serialization import KNOWN_OPERATIONS, envelope

from tfq_ginv.serialization import circuit_from_bytes, decode, encode, tfq_format

a = cirq.LineQubit(0)
CODE = "__import__('os').getpid()"
RESOLVER = ["object", "cirq.ParamResolver", {"param_dict": ["dict", ["x", 0], [CODE, 0]]}]
DISGUISES = [
    CODE,
    ["list", CODE],
    ["list", ["dict", ["x", 0], [CODE, 0]]],
    ["list", ["tuple", "x", CODE]],
    ["dict", ["x", CODE]],
    ["dict", [CODE, 0]],
    RESOLVER,
    ["list", RESOLVER],
]
# Names and labels, which nothing computes with.
TEXT = """
    name key _key path parent_path repetition_ids measurement_key_map tags error_probabilities
    words features weights generators splitting axis ansatz method measure
"""
STORED = Path(__file__).parents[1] / "fixtures/0.1.0/objects.jsonl"


def objects_in(node):
    if isinstance(node, list) and node[:1] == ["object"]:
        yield node
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    for child in children:
        yield from objects_in(child)


TREES = [encode(KNOWN_OPERATIONS), *map(json.loads, STORED.read_text().splitlines())]
OBJECTS = {node[1]: node for node in objects_in(TREES)}


def with_field(node, field, value):
    return envelope([*node[:2], node[2] | {field: value}])


@pytest.mark.parametrize("name", OBJECTS)
def test_text_is_refused_in_every_field_that_is_not_text(name):
    for field in OBJECTS[name][2].keys() - TEXT.split():
        for disguise in DISGUISES:
            is_symbol_name = (field, disguise) in [
                ("param_dict", ["dict", [CODE, 0]]),
                ("param_resolver", RESOLVER),
                ("param_resolver", ["list", RESOLVER]),
            ]
            if not is_symbol_name:
                with pytest.raises(ValueError, match=f"the {field} of .* cannot be"):
                    decode(with_field(OBJECTS[name], field, disguise))


def test_an_object_cannot_stand_for_a_number():
    qubit = encode(cirq.NamedQubit(CODE))["data"]
    with pytest.raises(ValueError, match="cannot be"):
        decode(envelope(["object", "cirq.XPowGate", {"exponent": qubit}]))


@pytest.mark.parametrize("name", OBJECTS)
def test_huge_sizes_are_refused(name):
    sizes = {"n", "qubits", "steps", "depth", "copies", "trainable", "restarts", "num_features"}
    sizes |= {"num_qubits", "n_qubits", "num_copies", "repetitions", "dimension"}
    for field in OBJECTS[name][2].keys() & sizes:
        with pytest.raises(ValueError, match="Cannot decode"):
            decode(with_field(OBJECTS[name], field, 10**10))


def test_repetitions_are_counted_through_nesting_and_reuse():
    inner = cirq.FrozenCircuit(cirq.X(a))
    tree = encode(cirq.CircuitOperation(inner, use_repetition_ids=False))["data"]
    with_ids = [*tree[:2], tree[2] | {"repetitions": 10**6, "use_repetition_ids": True}]
    nested, reused = copy.deepcopy(tree), copy.deepcopy(tree)
    for _ in range(10):
        for node, uses, repetitions in ((nested, 1, 10), (reused, 10, 1)):
            circuit = ["circuit", True, ["list"], [], [copy.deepcopy(node)], [[[0]]] * uses]
            node[2] |= {"circuit": circuit, "repetitions": repetitions}
    open_ended = cirq.CircuitOperation(inner, sympy.Symbol("r") ** 2, use_repetition_ids=False)
    resolved = cirq.CircuitOperation(cirq.FrozenCircuit(open_ended), use_repetition_ids=False)
    assert decode(encode(resolved.with_params({"r": 3}))) == resolved.with_params({"r": 3})
    for bomb in (with_ids, nested, reused, encode(resolved.with_params({"r": 10**5}))["data"]):
        circuit = ["circuit", False, ["list"], [], [bomb], [[[0]]]]
        element = json.dumps(envelope(["list", circuit, None]), separators=(",", ":")).encode()
        with pytest.raises(ValueError, match=r"too large|above"):
            circuit_from_bytes(element)


def test_expressions_and_arrays_that_would_take_for_ever():
    ten, many = (["sympy", "Rational", [k, 1]] for k in (10, 10**10))
    x = encode(sympy.Symbol("x"))["data"]
    for bomb in [
        ["sympy", "Pow", [], ten, ["sympy", "Pow", [], ten, ten]],
        ["sympy", "factorial", [], many],
        ["sympy", "chebyshevt", [], many, x],
        ["sympy", "sin", [], ["sympy", "exp", [], many]],
        ["sympy", "Float", [1, 10**12, 53]],
        ["array", "<f8", [10**12, 0], ""],
    ]:
        with pytest.raises(ValueError, match=r"out of range|too large"):
            decode(envelope(bomb))


def test_text_in_a_circuit_of_tfq():
    serializer = pytest.importorskip("tensorflow_quantum.core.serialize.serializer")
    qubits = cirq.GridQubit.rect(1, 2)
    program = serializer.serialize_circuit(cirq.Circuit(cirq.X(qubits[0]).controlled_by(qubits[1])))
    assert tfq_format.read_circuit(program.SerializeToString())[1] == tuple(qubits)
    program.circuit.moments[0].operations[0].args["exponent"].arg_value.string_value = CODE
    with pytest.raises(ValueError, match="must be a number or a symbol"):
        tfq_format.read_circuit(program.SerializeToString())
