"""Multi-copy observables: speed against TensorFlow Quantum, memory, scaling, and data generation.

Run `python -m benchmarks.multi_copy`. `--smoke` uses tiny sizes. The comparison needs TFQ.
"""

import argparse
import importlib.util
import resource
import sys

import cirq
import networkx as nx
import numpy as np
import tensorflow as tf

import tfq_ginv as tg
from benchmarks.timing import median_seconds
from tfq_ginv.analysis.ensembles import haar_states

BATCH = 32
LAYERS = {
    "purity": tg.layers.SwapTest,
    "bell": tg.layers.BellMeasurement,
    "meyer_wallach": lambda: tg.layers.Entanglement("meyer_wallach"),
}


def milliseconds(function):
    return 1e3 * median_seconds(function, 0.5)


def with_gradient(model, inputs):
    """A compiled function of no arguments that gives the outputs and their gradient."""

    @tf.function(autograph=False)
    def step(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = model(inputs)
        return outputs, tape.gradient(outputs, inputs)

    inputs = tf.constant(inputs)
    return lambda: step(inputs)


def random_states(n, batch):
    return haar_states(np.random.default_rng(0), n, batch).astype(np.complex64)


def two_copy_experiments(n):
    """Each observable, with a circuit on two copies and a Pauli readout that TFQ accepts."""
    data, ancilla = cirq.LineQubit.range(2 * n), cirq.LineQubit(2 * n)
    first, second = data[:n], data[n:]
    basis = tg.circuits.bell_basis(first, second)
    # The whole of a pure state has purity 1 and no gradient to compare, so half of it is tested.
    half = n // 2
    swap_test = tg.circuits.toffoli_swap_test(ancilla, first[:half], second[:half])
    yield "purity", tg.observables.SwapTest(range(half)), swap_test, 1 * cirq.Z(ancilla) + 0
    all_zero = cirq.X(ancilla).controlled_by(*data, control_values=[0] * len(data))
    yield "bell", tg.observables.BellProjector(), basis + all_zero, (1 - cirq.Z(ancilla)) / 2
    singlets = sum((1 - cirq.Z(a)) * (1 - cirq.Z(b)) for a, b in zip(first, second, strict=True))
    yield "meyer_wallach", tg.observables.Entanglement("meyer_wallach"), basis, singlets / n


def against_tfq(n):
    import tensorflow_quantum as tfq

    print(f"\nValue and gradient for the angles of a depth-2 circuit: {n} qubits, batch {BATCH}")
    ansatz = tg.circuits.hardware_efficient(n, 2)
    names = sorted(cirq.parameter_names(ansatz))
    angles = np.random.default_rng(0).uniform(0, 6, (BATCH, len(names))).astype(np.float32)
    both = ansatz + ansatz.transform_qubits(lambda qubit: qubit + n)
    op = tfq.differentiators.Adjoint().generate_differentiable_op(
        analytic_op=tfq.get_expectation_op()
    )
    for name, observable, circuit, readout in two_copy_experiments(n):
        programs = tf.tile(tfq.convert_to_tensor([both + circuit]), [BATCH])
        readouts = tf.tile(tfq.convert_to_tensor([[readout]]), [BATCH, 1])
        theirs = with_gradient(
            lambda values, p=programs, r=readouts: op(p, tf.constant(names), values, r), angles
        )
        ours = with_gradient(tg.layers.PQC(ansatz, observable, names), angles)
        error = max(np.abs(a - b).max() for a, b in zip(ours(), theirs(), strict=True))
        slow, fast = milliseconds(theirs), milliseconds(ours)
        print(
            f"  {name:14} TFQ {slow:8.1f} ms   ours {fast:6.2f} ms   {slow / fast:6.0f}x"
            f"   largest difference {error:.0e}"
        )


def one_large_state(n):
    print(f"\nValue and gradient for one state of {n} qubits, and the whole process's peak memory")
    state = random_states(n, 1)
    for name, make in LAYERS.items():
        duration = milliseconds(with_gradient(make(), state))
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        print(f"  {name:14} {duration:8.1f} ms   {peak / 1e9:.2f} GB")


def scaling(sizes):
    print(f"\nValue and gradient in ms, batch {BATCH}\n   n   concentratable   all purities")
    for n in sizes:
        layers = tg.layers.Entanglement("concentratable"), tg.layers.SubsystemPurities()
        times = [milliseconds(with_gradient(layer, random_states(n, BATCH))) for layer in layers]
        print(f"  {n:2} {times[0]:16.1f} {times[1]:14.1f}")


def generation(n):
    print(
        f"\nMaking a batch of {BATCH} against a depth-4 circuit's value and gradient on it, in ms"
    )
    size, graphs = 8 * BATCH, (nx.path_graph(n), nx.cycle_graph(n))
    datasets = {
        "time_reversal_states": tg.datasets.time_reversal_states(n, size),
        "entanglement": tg.datasets.entanglement(n, size),
        "graph_isomorphism": tg.datasets.graph_isomorphism(*graphs, size),
        "purity": tg.datasets.purity(n // 2, size),
    }
    for name, dataset in datasets.items():
        batches = dataset.batch(BATCH)
        states = next(iter(batches))[0]
        qubits = tg.engine.qubit_count(states.shape)
        model = tg.layers.PQC(tg.circuits.hardware_efficient(qubits, 4), cirq.Z(cirq.q(0)))
        making = milliseconds(lambda batches=batches: list(batches)) / len(batches)
        step = milliseconds(with_gradient(model, states))
        print(f"  {name:22} {qubits:2} qubits   making {making:7.2f}   step {step:7.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="use tiny sizes")
    smoke = parser.parse_args().smoke
    one_large_state(6 if smoke else 22)  # First, before anything else raises the peak.
    if importlib.util.find_spec("tensorflow_quantum"):
        against_tfq(2 if smoke else 8)
    scaling([3] if smoke else [6, 8, 10, 12])
    generation(4 if smoke else 12)


if __name__ == "__main__":
    main()
