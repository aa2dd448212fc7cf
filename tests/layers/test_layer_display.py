"""What a notebook shows of a layer."""

import html

import cirq
import numpy as np
import sympy

import tfq_ginv as tg

A, B = cirq.LineQubit.range(2)


def shown(layer):
    return html.unescape(layer._repr_html_())


def test_a_layer_shows_its_gates_and_readouts():
    x, w = sympy.symbols("x w")
    circuit = cirq.Circuit(cirq.ry(x * w).on(A), cirq.CNOT(A, B))
    text = shown(tg.layers.PQC(circuit, [cirq.Z(B), tg.observables.SwapTest([0])], [x], name="p"))
    assert "PQC 'p'</b>: 2 qubits, 1 weight, 1 feature" in text
    assert str(circuit) in text
    assert "Z(q(1))" in text
    assert "reads SwapTest" in text
    assert "outputs the state" in shown(tg.layers.State(circuit))


def test_names_are_escaped():
    circuit = cirq.Circuit(cirq.rx(sympy.Symbol("<i>")).on(A))
    assert "<i>" not in tg.layers.State(circuit)._repr_html_()


def test_a_layer_without_a_size_leaves_the_display_to_keras():
    layer = tg.layers.QGCNN(1)
    assert layer._repr_html_() is None
    layer(np.zeros((1, 5, 5)))
    assert "on its smallest input" in shown(layer)


def test_a_large_circuit_is_cut_short():
    line = cirq.LineQubit.range(30)
    circuit = cirq.Circuit([cirq.Moment(cirq.X.on_each(line))] * 50)
    text = shown(tg.layers.PQC(circuit, [sum(map(cirq.Z, line))] * 10))
    assert text.count("X") == 16 * 40
    assert all(note in text for note in ("40 of 50 moments", "16 qubits", "+ ...", "and 4 more"))
