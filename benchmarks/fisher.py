"""Times the quantum Fisher matrix of one sample: `python -m benchmarks.fisher [--peers PYTHON]`.

All run in double precision, and must agree. PennyLane and TensorCircuit run only if `--peers` names
the interpreter of an environment with `benchmarks/peers.txt` installed.
"""

import argparse
import json
import subprocess
import sys

import numpy as np

from benchmarks import steps, workloads
from benchmarks.timing import median_seconds, timed


def ours(work, x, w):
    import tfq_ginv as tg

    circuit, readout, xs, ws = steps.cirq_model(work)
    layer = tg.layers.PQC(circuit, readout, xs, dtype="float64")
    layer.set_symbol_values(dict(zip(ws, w, strict=True)))
    return lambda: tg.diagnostics.fisher_information(layer, x[None])[0]


def pennylane_circuit(work, x):
    import pennylane as qml

    turns = {"rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "rxx": qml.IsingXX, "rzz": qml.IsingZZ}

    def circuit(w):
        for gate in work.gates:
            if gate.name in turns:
                turns[gate.name](gate.angle(x, w), gate.qubits)
            else:
                {"cz": qml.CZ, "cnot": qml.CNOT}[gate.name](gate.qubits)
        return qml.state()

    return qml.QNode(circuit, qml.device("default.qubit", wires=work.n))


def pennylane(work, x, w):
    """Its own function, which uses the adjoint method."""
    import pennylane as qml

    fisher = qml.gradients.quantum_fisher(pennylane_circuit(work, x))
    return lambda: np.asarray(fisher(qml.numpy.array(w, requires_grad=True)))


def pennylane_jax(work, x, w):
    """The Jacobian of its state, compiled by JAX."""
    import jax

    jax.config.update("jax_enable_x64", True)
    state = pennylane_circuit(work, x)

    @jax.jit
    def fisher(w):
        slopes = jax.jacfwd(state)(w)
        along = state(w).conj() @ slopes
        return 4 * (slopes.conj().T @ slopes - along.conj()[:, None] * along).real

    return lambda: np.asarray(fisher(w))


def tensorcircuit(work, x, w, contractor):
    import jax
    import tensorcircuit as tc
    from tensorcircuit.experimental import qng

    tc.set_backend("jax")
    tc.set_dtype("complex128")
    tc.set_contractor(contractor)

    def state(w):
        circuit = tc.Circuit(work.n)
        for gate in work.gates:
            options = {"theta": gate.angle(x, w)} if gate.name[0] == "r" else {}
            getattr(circuit, gate.name)(*gate.qubits, **options)
        return circuit.state()

    metric = jax.jit(qng(state, postprocess=None, mode="fwd"))
    return lambda: 4 * np.asarray(metric(w)).real


SIMULATORS = {
    "ours": ours,
    "pennylane": pennylane,
    "pennylane-jax": pennylane_jax,
    "tc-greedy": lambda *inputs: tensorcircuit(*inputs, "greedy"),
    "tc-plain": lambda *inputs: tensorcircuit(*inputs, "plain"),
}


def measure(simulator, case):
    work = workloads.workload(case)
    x, w = (part.astype(float) for part in work.inputs())
    function = SIMULATORS[simulator](work, x[0], w)
    matrix, first = timed(function)
    seconds = first if simulator == "pennylane" else median_seconds(function)  # It takes minutes.
    return {"ms": 1e3 * seconds, "first_s": first, "matrix": matrix.tolist()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", default="hea-12")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--only", choices=SIMULATORS, help="print this one's result as JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.only, options.case)))
        return
    found = {}
    print("| simulator | ms | first call, s | times ours |\n|---|--:|--:|--:|")
    for name in SIMULATORS if options.peers else ["ours"]:
        python = sys.executable if name == "ours" else options.peers
        command = [python, "-m", "benchmarks.fisher", options.case, "--only", name]
        output = subprocess.run(command, capture_output=True, check=True).stdout
        row = found[name] = json.loads(output.splitlines()[-1])
        np.testing.assert_allclose(row["matrix"], found["ours"]["matrix"], atol=1e-9, err_msg=name)
        ratio = row["ms"] / found["ours"]["ms"]
        print(f"| {name} | {row['ms']:,.1f} | {row['first_s']:.2f} | {ratio:,.1f} |", flush=True)


if __name__ == "__main__":
    main()
