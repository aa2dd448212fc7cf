"""The time-reversal dynamics classifier on the noisy virtual processors, beside plain Cirq.

Run `python -m benchmarks.hardware`. Plain Cirq is `RouteCQC` and then `optimize_for_target_gateset`
for the same two-qubit gate. The figures are seeded, and are not timings.
"""

import argparse
import warnings

import cirq
import numpy as np
from cirq_google.engine.virtual_engine_factory import MEDIAN_CALIBRATIONS

import tfq_ginv as tg
from tfq_ginv.measurement.experiments import KEY, Experiments

SHOTS = 1000
GATESETS = {cirq.CZ: cirq.CZTargetGateset(), cirq.SQRT_ISWAP: cirq.SqrtIswapTargetGateset()}


def plain(circuit, processor):
    routed = cirq.RouteCQC(processor.device.metadata.nx_graph)(circuit)
    return cirq.optimize_for_target_gateset(routed, gateset=GATESETS[processor.entangler.gate])


def scores(values, labels):
    """The class means, and the accuracy of a threshold fitted to all the other samples."""
    right = []
    for held in np.eye(len(labels), dtype=bool):
        threshold = np.mean([values[~held & (labels == label)].mean() for label in (0, 1)])
        right.append((values[held] > threshold) == labels[held])
    return (
        f"{np.mean(right):.0%} ({values[labels == 1].mean():.2f}, {values[labels == 0].mean():.2f})"
    )


def row(name, n, size, noisy):
    processor, layer = tg.devices.Processor(name), tg.layers.BellDynamics(qubits=n)
    data, labels = next(
        iter(tg.datasets.time_reversal_dynamics(n, size, form="circuits").batch(size))
    )
    labels = labels.numpy()
    job = tg.hardware.export(layer, data, processor)
    experiments = Experiments(layer.blueprint)
    theirs = [plain(experiments.circuits([element])[0], processor) for element in data.numpy()]
    gates = np.array([[*map(tg.devices.two_qubit_gates, one)] for one in (job.circuits, theirs)])
    if (gates[0] > gates[1]).any():
        raise SystemExit(f"Plain Cirq takes fewer gates on {name}, n={n}: {gates}")
    cells = [name, n, *(f"{mean:.0f}" for mean in gates.mean(axis=1))]
    if not noisy:
        return [*cells, "", "", ""]
    sampler = tg.devices.virtual_sampler(name, seed=0)
    ours = job.run(sampler, SHOTS, progress=False)[:, 0]
    bits = (sampler.run(circuit, repetitions=SHOTS).measurements[KEY] for circuit in theirs)
    others = np.array([experiments.estimate([one])[0][0] for one in bits])
    return [*cells, *(scores(v, labels) for v in (ours, others, layer(data).numpy()[:, 0]))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="use tiny sizes")
    parser.add_argument("--processors", nargs="+", default=list(MEDIAN_CALIBRATIONS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    cases = [(2, 6, True)] if arguments.smoke else [(2, 40, True), (3, 20, True), (5, 2, False)]
    print("| processor | n | gates | plain gates | accuracy | plain accuracy | exact accuracy |")
    print("|---" * 7 + "|")
    for name in arguments.processors:
        for case in cases:
            print("|", " | ".join(map(str, row(name, *case))), "|", flush=True)


if __name__ == "__main__":
    main()
