"""A refusal for size says what stood in the way of the cheaper methods."""

import itertools

import cirq
import numpy as np
import pytest
import sympy

from tfq_ginv import engine, gates
from tfq_ginv.compilation.expressions import Expressions
from tfq_ginv.compilation.lowered import lower
from tfq_ginv.engine import Dicke, Program
from tfq_ginv.limits import TooLargeError
from tfq_ginv.states import Zero

QUBITS = cirq.LineQubit.range(60)
W = sympy.Symbol("w")


def scrambler():
    layer = [cirq.T.on_each(QUBITS), cirq.CZ.on_each(itertools.pairwise(QUBITS))]
    return cirq.Circuit([cirq.ry(W).on_each(QUBITS), layer] * 40)


def test_every_primitive_knows_its_gate():
    a, b = QUBITS[:2]
    evolution = gates.PauliEvolution(["XZ", "YI"], [1.0, W]).on(a, b)
    operations = [cirq.H(a), cirq.rx(W)(b), cirq.X(b) ** W, cirq.bit_flip(0.1)(a), evolution]
    circuit = lower(operations, [a, b], Expressions(["w"]))
    names = [circuit.named(one) for one in circuit.primitives]
    assert names[:3] == ["The gate H(q(0))", "The gate Rx(w)(q(1))", "The gate X**w(q(1))"]
    assert names[3] == f"The channel {operations[3]}"
    assert names[4].startswith(f"The gate {str(evolution)[:20]}")
    assert circuit.named(circuit.primitives[4].terms[0]) == names[4]
    assert circuit.only(circuit.gates).named(circuit.gates[0]) == "A gate"


def test_the_nearest_method_comes_first(monkeypatch):
    class Nearly(engine.Method):
        name, takes = "nearly", (Zero,)
        cost = forward = backward = None

        def applies(self):
            circuit = self.problem.circuit
            self.obstacle, self.nearness = f"{circuit.named(circuit.gates[0])} is wrong.", 1.0
            return False

    monkeypatch.setattr(engine.methods, "METHODS", [*engine.METHODS, Nearly])
    program = Program(scrambler(), cirq.Z(QUBITS[30]), weights=[W])
    for call in (
        lambda: program.run([0.3]),
        lambda: program.gradient([[1.0]], [0.3]),
        lambda: program.linearised([0.3], None),
    ):
        with pytest.raises(TooLargeError, match="GiB") as refusal:
            call()
        lines = str(refusal.value).splitlines()
        assert lines[2] == "- nearly: The gate Ry(w)(q(0)) is wrong."
        assert any(line.startswith("- light cones: The gate CZ(") for line in lines)


def test_compact_data_that_cannot_be_widened_say_why_they_had_to_be():
    program = Program(scrambler(), cirq.Z(QUBITS[30]), weights=[W])
    with pytest.raises(TooLargeError, match="- symmetric subspace: "):
        program.run([0.3], states=Dicke(np.eye(1, 61, dtype=complex)))


def test_a_gate_that_is_no_free_fermion_is_named():
    layer = [(cirq.XX**W).on_each(itertools.pairwise(QUBITS)), cirq.rz(W).on_each(QUBITS)]
    odd = cirq.ZZ(QUBITS[20], QUBITS[40]) ** W
    program = Program(
        cirq.Circuit([layer] * 20, odd, [layer] * 20), cirq.Z(QUBITS[30]), weights=[W]
    )
    with pytest.raises(TooLargeError) as refusal:
        program.run([0.3])
    assert (
        str(refusal.value).splitlines()[2].startswith("- Pauli words: The gate ZZ**w(q(20), q(40))")
    )
