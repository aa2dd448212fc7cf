"""Times one simulator on some cases: `python -m benchmarks.steps SIMULATOR CASE...`.

A step gives the loss and its gradient for the weights, in the workload's precision. Each case
prints a JSON line.
"""

import functools
import importlib
import json
import os
import sys

import numpy as np

from benchmarks import specialists, workloads
from benchmarks.timing import median_seconds, timed


@functools.cache
def cirq_model(work):
    """The circuit, its readout, and its feature and weight symbols."""
    import cirq
    import sympy

    def pair(kind):
        return lambda angle: kind(exponent=angle / np.pi, global_shift=-0.5)

    make = {"rx": cirq.rx, "ry": cirq.ry, "rz": cirq.rz}
    make |= {"rxx": pair(cirq.XXPowGate), "rzz": pair(cirq.ZZPowGate)}
    make |= {"cz": lambda _: cirq.CZ, "cnot": lambda _: cirq.CNOT, "x": lambda _: cirq.X}
    make |= {"hop": lambda angle: cirq.ISWAP ** (-angle / np.pi)}
    qubits, (x, w) = cirq.GridQubit.rect(1, work.n), work.inputs()
    xs, ws = sympy.symbols(f"x:{x.shape[1]}"), sympy.symbols(f"w:{len(w)}")
    circuit = cirq.Circuit(
        make[gate.name](gate.angle(xs, ws)).on(*(qubits[q] for q in gate.qubits))
        for gate in work.gates
    )
    return circuit, sum(cirq.Z(qubits[q]) for q in work.readout) / len(work.readout), xs, ws


def tensorflow_step(function, inputs, weights):
    import tensorflow as tf

    @tf.function
    def step(x):
        if not weights:
            return [tf.reduce_mean(function(x))]
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(function(x))
        return [loss, *tape.gradient(loss, weights)]

    inputs = tf.nest.map_structure(tf.constant, inputs)
    return lambda: [part.numpy() for part in step(inputs)]


def layer(work, train=True):
    import tfq_ginv as tg

    x, w = work.inputs()
    if work.steps:
        import cirq

        duration = work.steps * workloads.TIME_STEP
        anneal = tg.feature_maps.Adiabatic(tg.hamiltonians.ising(work.n), duration, work.steps)
        model = tg.layers.FeatureMap(anneal, sum(map(cirq.Z, anneal.qubits)) / work.n)
    else:
        circuit, readout, xs, ws = cirq_model(work)
        model = tg.layers.PQC(circuit, readout, xs, dtype=work.real)
        model.set_symbol_values(dict(zip(ws, w, strict=True)))
    return tensorflow_step(model, x, model.trainable_weights if train else [])


def state_vector(work):
    """Our layer, with no method that uses structure."""
    from tfq_ginv.engine import methods

    methods.METHODS[:] = [methods.StateVector]
    return layer(work)


def graphs(work):
    """QGCNN on another cubic graph in each sample, with its default readouts."""
    import networkx as nx

    import tfq_ginv as tg

    batch = [nx.random_regular_graph(3, work.n, seed) for seed in range(work.batch)]
    adjacency = np.array([nx.to_numpy_array(graph) for graph in batch], np.float32)
    model = tg.layers.QGCNN(workloads.DEPTH, seed=0)
    model.build(adjacency.shape)
    return tensorflow_step(model, adjacency, model.trainable_weights)


def engine(work):
    from tfq_ginv.engine import Program

    (x, w), (circuit, readout, xs, ws) = work.inputs(), cirq_model(work)
    program = Program(circuit, readout, weights=ws, features=xs)

    def step():
        values, slopes, _ = program.linearised(w, x, np.result_type(work.real, np.complex64))
        return values.sum() / len(x), slopes.sum(axis=0) / len(x)

    return step


def empty(work):
    """TensorFlow's own cost for a layer that calls Python and does nothing there."""
    import tensorflow as tf

    x, w = work.inputs()
    weights, zeros = tf.Variable(w), np.zeros((len(x), 1), np.float32)

    @tf.custom_gradient
    def nothing(x, w):
        def gradient(upstream):
            return tf.numpy_function(lambda _, x, w: (x, w), [upstream, x, w], [tf.float32] * 2)

        return tf.numpy_function(lambda x, w: zeros, [x, w], tf.float32), gradient

    class Empty(tf.keras.layers.Layer):
        def call(self, inputs):
            return nothing(inputs, tf.convert_to_tensor(weights))

    return tensorflow_step(Empty(), x, [weights])


def tfq(work):
    import tensorflow as tf
    import tensorflow_quantum as tfq

    (x, w), (circuit, readout, xs, ws) = work.inputs(), cirq_model(work)
    circuits = tf.repeat(tfq.convert_to_tensor([circuit]), len(x))
    readouts = tf.repeat(tfq.convert_to_tensor([[readout]]), len(x), axis=0)
    names, weights = tf.constant([*map(str, xs + ws)]), tf.Variable(w)
    adjoint = tfq.differentiators.Adjoint()
    expectation = adjoint.generate_differentiable_op(analytic_op=tfq.get_expectation_op())

    def model(x):
        values = tf.concat([x, tf.broadcast_to(weights, (len(x), len(w)))], axis=1)
        return expectation(circuits, names, values, readouts)

    return tensorflow_step(model, x, [weights] if len(w) else [])


def lightning(work):
    """The device's adjoint Jacobian, without the cost of a QNode."""
    import pennylane as qml

    x, w = work.inputs()
    device = qml.device("lightning.qubit", wires=work.n, c_dtype=np.complex64)
    readout = qml.Hamiltonian([1 / work.n] * work.n, [*map(qml.Z, range(work.n))])
    turns = {"rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "rxx": qml.IsingXX, "rzz": qml.IsingZZ}

    def operation(gate, row):
        if gate.name in turns:
            return turns[gate.name](gate.angle(row, w), gate.qubits)
        return {"cz": qml.CZ, "cnot": qml.CNOT}[gate.name](gate.qubits)

    sources = [gate.source or ("", 0) for gate in work.gates if gate.name in turns]
    trained = {k: index for k, (kind, index) in enumerate(sources) if kind == "w"}
    tapes = [
        qml.tape.QuantumScript(
            [operation(gate, row) for gate in work.gates],
            [qml.expval(readout)],
            trainable_params=list(trained),
        )
        for row in x
    ]

    def step():
        if not trained:
            return [np.mean(device.execute(tapes))]
        values, slopes = device.execute_and_compute_derivatives(tapes)
        return np.mean(values), np.bincount([*trained.values()], np.mean(slopes, axis=0))

    return step


def tensorcircuit(work, contractor):
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")
    tc.set_contractor(contractor)
    n, (x, w) = work.n, work.inputs()
    mean_z = 1 - 2 * np.array([k.bit_count() for k in range(2**n)], np.float32) / n

    def run(gates, row, w, state=None):
        circuit = tc.Circuit(n, inputs=state)
        for gate in gates:
            options = {"theta": gate.angle(row, w)} if gate.name[0] == "r" else {}
            getattr(circuit, gate.name)(*gate.qubits, **options)
        return circuit.state()

    def expectation(row, w):
        def anneal_step(state, angles):
            gates = [g._replace(scale=angles[int(g.name != "rx")]) for g in work.gates[n : 4 * n]]
            return run(gates, row, w, state), None

        state = run(work.gates[:n] if work.steps else work.gates, row, w)
        if work.steps:
            angles = workloads.anneal_angles(work.steps).astype(np.float32)
            state = jax.lax.scan(anneal_step, state, angles)[0]
        return (state.real**2 + state.imag**2) @ mean_z

    def loss(w, x):
        return jax.vmap(expectation, (0, None))(x, w).mean()

    step = jax.jit(jax.value_and_grad(loss) if len(w) else lambda w, x: [loss(w, x)])
    return lambda: [np.asarray(part) for part in step(w, x)]


def qsim(work):
    """The forward pass alone, as qsim has no gradients."""
    import cirq
    import qsimcirq

    (x, w), (circuit, readout, xs, ws) = work.inputs(), cirq_model(work)
    values = (dict(zip(xs + ws, [*row.tolist(), *w.tolist()], strict=True)) for row in x)
    circuits = [cirq.resolve_parameters(circuit, one) for one in values]
    options = qsimcirq.QSimOptions(max_fused_gate_size=3, cpu_threads=os.cpu_count())
    simulator = qsimcirq.QSimSimulator(options, circuit_memoization_size=len(x))
    return lambda: [
        np.mean([simulator.simulate_expectation_values(c, readout) for c in circuits]).real
    ]


SIMULATORS = {
    "ours": layer,
    "ours-forward": functools.partial(layer, train=False),
    "ours-graphs": graphs,
    "ours-vector": state_vector,
    "engine": engine,
    "empty": empty,
    "tfq": tfq,
    "lightning": lightning,
    "tc-greedy": functools.partial(tensorcircuit, contractor="greedy"),
    "tc-plain": functools.partial(tensorcircuit, contractor="plain"),
    "qsim": qsim,
    "mindquantum": specialists.mindquantum,
    "tencirpauli": specialists.tencirpauli,
    "monoprop": specialists.monoprop,
}


def main():
    simulator, *cases = sys.argv[1:]
    for case in cases:
        work = workloads.workload(case)
        if simulator.startswith("ours"):
            # Neither importing nor building the Cirq circuit counts towards the first step.
            importlib.import_module("tfq_ginv.layers")
            cirq_model(work)
        step, building = timed(SIMULATORS[simulator], work)
        (loss, *gradient), first = timed(step)
        result = {"case": case, "ms": 1e3 * median_seconds(step), "first_s": building + first}
        result["loss"] = float(loss)
        print(json.dumps(result | {"gradient": np.ravel(gradient).tolist()}), flush=True)


if __name__ == "__main__":
    main()
