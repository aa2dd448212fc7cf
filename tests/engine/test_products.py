import functools

import cirq
import numpy as np
import sympy

from tfq_ginv.engine import Program
from tfq_ginv.engine.methods.products import ProductStart, leading
from tfq_ginv.states import Densities

Q = cirq.LineQubit.range(6)
X = sympy.symbols("x:6")


def test_a_rotation_passes_only_those_that_it_commutes_with():
    gates = [cirq.ZZ(Q[0], Q[1]) ** 0.3, cirq.rz(0.1).on(Q[0]), cirq.rx(0.2).on(Q[1])]
    circuit = Program(cirq.Circuit(gates))._problem.circuit
    coupling, passing, held = circuit.primitives
    assert leading(2, circuit.primitives, widest=1) == ([passing], [coupling, held])
    assert leading(2, circuit.primitives, widest=2) == (circuit.primitives, [])


def test_clusters_multiply_to_the_whole_state_and_give_its_gradient():
    circuit = cirq.Circuit(
        [cirq.ry(x).on(qubit) for x, qubit in zip(X, Q[:5], strict=False)],
        cirq.CNOT(Q[0], Q[1]),
        cirq.CNOT(Q[2], Q[3]),
        cirq.amplitude_damp(0.2).on(Q[4]),
    )
    problem = Program(circuit, qubits=Q, features=X)._problem
    start = ProductStart(problem, problem.circuit.primitives)
    assert [shape.masks for shape in start.shapes] == [[1], [2], [12, 48]]

    rng = np.random.default_rng(0)
    values = np.c_[np.ones(2), rng.normal(size=(2, 6))]
    states = start.forward(values, complex)
    idle, damped, pairs = (one.to(Densities)[0].array for one in states)
    resolved = cirq.resolve_parameters(circuit, dict(zip(X, values[1, 1:], strict=True)))
    expected = cirq.final_density_matrix(resolved, qubit_order=Q, dtype=np.complex128)
    product = functools.reduce(np.kron, [pairs[3], pairs[2], damped[1], idle[1]])
    np.testing.assert_allclose(product, expected, atol=1e-12)

    upstream = [rng.normal(size=(*one.array.shape, 2)) @ [1, 1j] for one in states]

    def loss(at):
        pairs = zip(upstream, start.forward(at, complex), strict=True)
        return sum(np.vdot(slope, one.array).real for slope, one in pairs)

    step = 1e-6 * np.c_[np.zeros(2), rng.normal(size=(2, 6))]
    change = (loss(values + step) - loss(values - step)) / 2
    np.testing.assert_allclose(np.vdot(start.backward(values, upstream), step), change, rtol=1e-6)
