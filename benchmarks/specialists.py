"""A step on MindQuantum, TenCirPauli and monoprop, each in an environment of its own."""

import os

import numpy as np


def mindquantum(work):
    import mindquantum as mq

    (x, w), circuit = work.inputs(), mq.Circuit()
    turns = {"rx": mq.RX, "ry": mq.RY, "rz": mq.RZ, "rzz": mq.Rzz}
    for gate in work.gates:
        if gate.name == "cz":
            circuit += mq.Z.on(*gate.qubits)
        else:
            kind, index = gate.source
            angle = mq.ParameterResolver({f"{kind}{index}": gate.scale})
            angle = angle.as_encoder() if kind == "x" else angle
            circuit += turns[gate.name](angle).on(list(gate.qubits))
    mean = mq.QubitOperator()
    for q in work.readout:
        mean += mq.QubitOperator(f"Z{q}", 1 / len(work.readout))
    simulator = mq.Simulator("mqvector", work.n, dtype=mq.complex64)
    run = simulator.get_expectation_with_grad(
        mq.Hamiltonian(mean, dtype=mq.complex64), circuit, parallel_worker=os.cpu_count()
    )
    features = [int(name[1:]) for name in circuit.encoder_params_name]
    weights = [int(name[1:]) for name in circuit.ansatz_params_name]
    x, w, back = x[:, features], w[weights], np.argsort(weights)

    def step():
        values, _, slopes = run(x, w)
        return values.real.mean(), slopes.real.mean(axis=(0, 1))[back]

    return step


def tencirpauli(work):
    """`hop`, in the sector of its particle number. The circuit is built once."""
    import tencirpauli as tcp

    n, w = work.n, work.inputs()[1]
    turns = [gate for gate in work.gates if gate.source]
    circuit = tcp.U1Circuit(n, occupied=[g.qubits[0] for g in work.gates if g.name == "x"])
    scales = np.array([-1 / np.pi if gate.name == "hop" else 1 for gate in turns])
    for gate, scale in zip(turns, scales, strict=True):
        add = circuit.iswap if gate.name == "hop" else circuit.rzz
        add(*gate.qubits, theta=float(scale * gate.angle(None, w)))
    terms = [("Z".rjust(q + 1, "I").ljust(n, "I"), 1 / len(work.readout)) for q in work.readout]
    mean = tcp.PauliOperator.from_terms(n, terms)
    order = np.argsort([gate.source[1] for gate in turns])

    def step():
        result = circuit.value_and_grad(mean)
        return result.value, (scales * result.gradient)[order]

    return step


def monoprop(work):
    """`ising`, by Pauli propagation with nothing truncated. Its gates are exp(+i angle P)."""
    import monoprop as mp

    n, w = work.n, work.inputs()[1]
    words = [mp.Pauli(gate.name[1:].upper(), gate.qubits) for gate in work.gates]
    gates = [mp.ExpGate(mp.PauliOperator({word: 1.0}, num_qubits=n)) for word in words]
    mean = {mp.Pauli("Z", q): 1 / len(work.readout) for q in work.readout}
    angles = [-gate.angle(None, w) / 2 for gate in work.gates]
    propagator = mp.PauliPropagator(mp.PauliOperator(mean, num_qubits=n), [], cutoff=n)
    propagator.build_graph(mp.Circuit(gates=gates, system_size=n, parameters=angles))
    run = propagator.expval_and_grad_functional()
    order = np.argsort([gate.source[1] for gate in work.gates])

    def step():
        value, slopes = run(angles)
        return value, -np.asarray(slopes)[order] / 2

    return step
