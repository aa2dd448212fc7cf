"""Seeded random circuits over every kind of gate, and Cirq as their reference."""

import cirq
import numpy as np
import sympy

from tfq_ginv import gates

WEIGHTS = sympy.symbols("w0:3")
FEATURES = sympy.symbols("x0:2")


def random_angle(rng):
    w, v, x = rng.choice(WEIGHTS), rng.choice(WEIGHTS), rng.choice(FEATURES)
    angles = [w, x, 0.7 * w, v + w * x, w * sympy.acos(x), sympy.sin(w * v * x + 0.3)]
    return [*angles, rng.uniform(-7, 7), 1.0][rng.integers(len(angles) + 2)]


def random_words(rng, width, count):
    return ["".join(rng.choice(list("IXYZ"), width)) for _ in range(count)]


def random_gate(rng, most):
    def angle():
        return random_angle(rng)

    def width(limit):
        return int(rng.integers(1, min(limit, most) + 1))

    def evolution():
        words = random_words(rng, width(6), 3)
        weights = [angle() if rng.random() < 0.3 else rng.normal() for _ in words]
        return gates.PauliEvolution(words, weights, angle())

    def product_formula():
        size = width(5)
        generators = [[(w, rng.normal()) for w in random_words(rng, size, 2)] for _ in range(3)]
        schedule = rng.normal(size=(3, 3, 2)) / 2
        return gates.ProductFormula(generators, [(0,), (1, 2)], schedule, [1.0, angle()])

    def controlled():
        count = int(rng.integers(1, min(4, most - 1) + 1))
        values = rng.integers(2, size=count).tolist()
        return cirq.ControlledGate(random_gate(rng, most - count), control_values=values)

    def phasor():
        word = cirq.DensePauliString(rng.choice(list("XYZ"), width(7)).tolist())
        return cirq.PauliStringPhasorGate(word, exponent_neg=angle(), exponent_pos=angle())

    makers = [
        lambda: cirq.rx(angle()),
        lambda: cirq.ry(angle()),
        lambda: cirq.rz(angle()),
        lambda: cirq.H ** angle(),
        lambda: cirq.XPowGate(exponent=angle(), global_shift=0.3),
        lambda: cirq.PhasedXZGate(x_exponent=angle(), z_exponent=0.2, axis_phase_exponent=angle()),
        lambda: cirq.MatrixGate(cirq.testing.random_unitary(2 ** width(5), random_state=seed)),
        evolution,
        product_formula,
        phasor,
    ]
    if most >= 2:
        makers += [controlled, controlled, lambda: cirq.FSimGate(angle(), angle())]
        makers += [
            lambda gate=gate: gate ** angle()
            for gate in (cirq.CZ, cirq.CNOT, cirq.ZZ, cirq.XX, cirq.YY, cirq.SWAP, cirq.ISWAP)
        ]
    if most >= 3:
        makers += [lambda: cirq.CSWAP, lambda: cirq.TOFFOLI ** angle(), lambda: cirq.CCZ ** angle()]
    seed = int(rng.integers(2**31))
    return makers[rng.integers(len(makers))]()


def random_circuit(rng, qubits, length):
    operations = []
    for _ in range(length):
        if rng.random() < 0.15:
            turn, angle = [cirq.rx, cirq.ry, cirq.rz][rng.integers(3)], random_angle(rng)
            operations += turn(angle).on_each(qubits)
        else:
            gate = random_gate(rng, len(qubits))
            chosen = rng.choice(len(qubits), cirq.num_qubits(gate), replace=False)
            operations.append(gate.on(*(qubits[k] for k in chosen)))
    return cirq.Circuit(operations)


def random_readouts(rng, qubits):
    def term(word):
        return rng.normal() * cirq.DensePauliString(word).on(*qubits)

    sums = [sum(map(term, random_words(rng, len(qubits), 3)), cirq.PauliSum()) for _ in range(2)]
    return [*sums, sum(cirq.Z(q) for q in qubits) + 0.5]


def random_states(rng, batch, n, mixed=False):
    shape = (batch, 2**n, 2) if mixed else (batch, 2**n, 1)
    states = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    states /= np.linalg.norm(states, axis=(1, 2), keepdims=True)
    return states @ states.conj().transpose(0, 2, 1) if mixed else states[..., 0]


def reference(circuit, qubits, values, state=None, readouts=None):
    """One sample's output, from each gate's Cirq matrix in double precision."""
    resolved = cirq.resolve_parameters(circuit, values)
    size = 2 ** len(qubits)

    def evolved(columns):
        tensor = columns.astype(complex).reshape((2,) * len(qubits) + (-1,))
        for operation in resolved.all_operations():
            matrix = cirq.unitary(operation).reshape((2, 2) * len(operation.qubits))
            axes = [qubits.index(q) for q in operation.qubits]
            tensor = cirq.targeted_left_multiply(matrix, tensor, axes)
        return tensor.reshape(columns.shape)

    state = evolved(np.eye(1, size)[0] if state is None else state)
    if state.ndim == 2:
        state = evolved(state.conj().T).conj().T
    if readouts is None:
        return state
    order = {q: k for k, q in enumerate(qubits)}
    method = "expectation_from_" + ("density_matrix" if state.ndim == 2 else "state_vector")
    sums = map(cirq.PauliSum.wrap, readouts)
    return np.real([getattr(s, method)(state, order, check_preconditions=False) for s in sums])
