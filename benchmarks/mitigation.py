"""How much of the error on the noisy virtual processors each mitigation removes.

Run `python -m benchmarks.mitigation`. The figures are seeded, and are not timings. An error is the
mean distance of the outputs from the exact ones, shot noise included. With `--coverage`, it counts
instead how often the mitigated mean lies within one and two error bars.
"""

import argparse
import warnings

import cirq
import numpy as np
import sympy
from cirq_google.engine.virtual_engine_factory import MEDIAN_CALIBRATIONS

import tfq_ginv as tg

ALL = ("readout", "symmetry", "extrapolation")
COLUMNS = [(), *((name,) for name in ALL), ALL[:2], ALL]
SHOTS = {"willow_pink": 500_000}  # Its errors would otherwise hide in the shot noise.


def first(dataset, size):
    return next(iter(dataset.batch(size)))[0]


def hopping(size, n=4, depth=2):
    """Two particles on a chain: a layer of hops by the features, and `depth` by the weights."""
    qubits, features = cirq.LineQubit.range(n), sympy.symbols(f"x:{n - 1}")
    circuit = cirq.Circuit(cirq.X.on_each(qubits[::2]))
    for layer in range(depth + 1):
        for j in [*range(0, n - 1, 2), *range(1, n - 1, 2)]:
            angle = sympy.Symbol(f"w_{layer}_{j}") if layer else features[j]
            circuit.append(cirq.givens(angle).on(*qubits[j : j + 2]))
    layer = tg.layers.PQC(circuit, [*map(cirq.Z, qubits)], features, seed=0)
    return layer, np.random.default_rng(0).uniform(0, np.pi, (size, n - 1)).astype(np.float32)


def bell_dynamics(size, n):
    data = tg.datasets.time_reversal_dynamics(n, size, form="circuits")
    return tg.layers.BellDynamics(qubits=n), first(data, size)


def bell_states(size):
    data = tg.datasets.time_reversal_states(2, size, form="circuits")
    return tg.layers.BellMeasurement(qubits=2), first(data, size)


def swap_test(size):
    data = tg.datasets.purity(2, size, form="circuits", depth=1)
    return tg.layers.SwapTest(qubits=2), first(data, size)


def qgcnn(size):
    return tg.layers.QGCNN(2, seed=0), first(tg.datasets.atlas(4, "connected"), size)


MODELS = {
    "hopping, 4 qubits": hopping,
    "`BellDynamics`, n = 2": lambda size: bell_dynamics(size, 2),
    "`BellDynamics`, n = 3": lambda size: bell_dynamics(size, 3),
    "`BellMeasurement`, n = 2": bell_states,
    "`SwapTest`, n = 2": swap_test,
    "`QGCNN(2)`, 4 nodes": qgcnn,
}


def errors(name, make, size, shots):
    layer, inputs = make(size)
    exact, job = np.asarray(layer(inputs)), tg.hardware.export(layer, inputs, name)
    sampler = tg.devices.virtual_sampler(name, seed=0)
    found = [abs(job.run(sampler, shots, mitigation=one) - exact).mean() for one in COLUMNS]
    extra = job.report(shots, mitigation=ALL).shots / job.report(shots).shots
    return [*(f"{error:.4f}" for error in found), f"{found[0] / found[-1]:.1f}", f"{extra:.1f}"]


def coverage(name, make, size, shots, runs):
    """The mitigated mean is taken from a run with 2,000 times the shots, or a million."""
    job = tg.hardware.export(*make(size), name)
    sampler = tg.devices.virtual_sampler(name, seed=0)
    mean = job.run(sampler, min(2000 * shots, 1_000_000), mitigation=ALL)
    results = [job.run(sampler, shots, mitigation=ALL, return_errors=True) for _ in range(runs)]
    distances = np.array([abs(values - mean) / bars for values, bars in results])
    return [f"{shots:,}", *(f"{np.mean(distances <= k):.0%}" for k in (1, 2)), distances.size]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="use tiny sizes")
    parser.add_argument("--processors", nargs="+", default=list(MEDIAN_CALIBRATIONS))
    parser.add_argument("--models", nargs="+", default=[""], help="parts of their names")
    parser.add_argument("--coverage", type=int, nargs="+", metavar="SHOTS")
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    size = 1 if arguments.smoke else 11
    columns = [*(" + ".join(one) or "none" for one in COLUMNS), "gain", "times the shots"]
    if arguments.coverage:
        columns = ["shots", "within 1 bar", "within 2", "estimates"]
    print("| model | processor |", " | ".join(columns), "|\n" + "|---" * (2 + len(columns)) + "|")
    for model, make in MODELS.items():
        for name in arguments.processors if any(k in model for k in arguments.models) else ():
            shots = 100 if arguments.smoke else SHOTS.get(name, 50_000)
            counted = [
                coverage(name, make, size, k, arguments.runs) for k in arguments.coverage or ()
            ]
            for cells in counted or [errors(name, make, size, shots)]:
                print(f"| {model} | `{name}` |", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
