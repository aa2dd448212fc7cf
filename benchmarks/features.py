"""Times what is not a layer, at a small and a large size: `python -m benchmarks.features [WORD]`.

Each time is one call in milliseconds, after one at a smaller size has loaded the kernels.
`WORD` picks the rows whose titles hold it.
"""

import sys

import cirq
import networkx as nx
import numpy as np
import sympy

import tfq_ginv as tg
from benchmarks.layers import cell, inputs
from benchmarks.timing import timed

SAMPLES = 100
POINTS = np.linspace(0.1, 3, SAMPLES)


def states(n, count=SAMPLES):
    return inputs("states", n, "float32")[:count]


def mean_z(n):
    return sum(map(cirq.Z, cirq.LineQubit.range(n))) / n


def pqc(n, **options):
    qubits, x = cirq.LineQubit.range(n), sympy.symbols(f"x:{n}")
    encode = cirq.Circuit(cirq.ry(one).on(q) for one, q in zip(x, qubits, strict=True))
    circuit = encode + tg.circuits.hardware_efficient(n, 3)
    return tg.layers.PQC(circuit, mean_z(n), x, seed=0, **options)


def datasets():
    d = tg.datasets
    for make, sizes in [
        (d.purity, (3, 7)),
        (d.time_reversal_states, (5, 13)),
        (d.time_reversal_dynamics, (3, 7)),
        (d.entanglement, (5, 13)),
        (d.ntangled, (3, 7)),
        (d.phases, (5, 13)),
        (d.symmetric_states, (5, 101)),
    ]:
        yield f"`{make.__name__}`", sizes, lambda n, make=make: [*make(n, SAMPLES).batch(32)]
    yield (
        "`time_reversal_states` as circuits",
        (5, 13),
        lambda n: [*d.time_reversal_states(n, SAMPLES, form="circuits").batch(32)],
    )
    yield (
        "`from_networkx`",
        (11, 101),
        lambda n: [*d.from_networkx([nx.cycle_graph(n)] * SAMPLES).batch(32)],
    )


def feature_maps():
    f, ising = tg.feature_maps, tg.hamiltonians.ising
    for kind in (f.Adiabatic, f.ImaginaryTime, f.GroundState):
        yield f"`{kind.__name__}`", (5, 11), lambda n, kind=kind: kind(ising(n)).states(POINTS)
    yield "`Variational`", (3, 7), lambda n: f.Variational(ising(n)).states(POINTS)
    for kind in (f.Tower, f.Reuploading, f.Phase, f.Chebyshev):
        yield f"`{kind.__name__}`", (5, 15), lambda n, kind=kind: kind(n).states(POINTS / 3)


def analysis():
    a, ising = tg.analysis, tg.hamiltonians.ising
    for find in (a.mode_spectrum, a.gap_spectrum):
        yield (
            f"`{find.__name__}`, 100 steps",
            (3, 9),
            lambda n, find=find: find(tg.feature_maps.Adiabatic(ising(n), 10, 100)).counts,
        )
    yield "`minimum_gap`", (3, 9), lambda n: a.minimum_gap(tg.feature_maps.Adiabatic(ising(n)), [1])
    yield "`choose_anneal`", (3, 9), lambda n: a.choose_anneal(ising(n), [1.0, 3.0])
    yield (
        "`fourier_series`",
        (3, 9),
        lambda n: a.fourier_series(tg.feature_maps.Tower(n), mean_z(n)),
    )
    yield "`concentration`", (3, 9), lambda n: a.concentration("bell", n)


def symmetry():
    g = tg.groups
    yield "`commutant` of a ring, listed", (3, 7), lambda n: [*g.commutant(g.Dihedral(n))]
    yield "`equivariant`, SU(2)", (5, 31), lambda n: tg.circuits.equivariant(g.SU2(n), 3)
    yield (
        "`assert_invariant`",
        (5, 13),
        lambda n: tg.testing.assert_invariant(
            tg.layers.SwapTest([0]), g.LocalUnitary(n), states(n, 13)
        ),
    )
    yield (
        "`FidelityKernel`, cyclic",
        (5, 13),
        lambda n: tg.kernels.FidelityKernel(g.Cyclic(n))(states(n)),
    )
    yield (
        "`gradient_variance`",
        (5, 13),
        lambda n: tg.diagnostics.gradient_variance(pqc, [n], lambda n: np.ones((1, n))),
    )


def structure():
    ising, xxz = tg.hamiltonians.transverse_ising, tg.hamiltonians.xxz
    yield (
        "`GroundState`, two ones",
        (11, 41),
        lambda n: tg.layers.FeatureMap(tg.feature_maps.GroundState(xxz(n), ones=2))(
            POINTS[:, None]
        ),
    )

    def anneal(n):
        mean_x = sum(map(cirq.X, cirq.LineQubit.range(n))) / n
        return tg.layers.FeatureMap(tg.feature_maps.Adiabatic(ising(n), 10, 100), mean_x)

    yield "anneal on Pauli words", (21, 61), lambda n: anneal(n)(POINTS[:, None])
    yield "`to_blocks`", (5, 13), lambda n: tg.datasets.to_blocks(states(n))
    yield (
        "`fisher_information`, 13 samples",
        (5, 13),
        lambda n: tg.diagnostics.fisher_information(pqc(n), inputs("features", n, "float32")[:13]),
    )
    yield (
        "`minimize`",
        (5, 11),
        lambda n: tg.optimizers.minimize(
            tg.layers.PQC(tg.circuits.real(n, 3), ising(n).fixed + ising(n).terms[0], seed=0)
        ),
    )


def running():
    def features(n, count):
        return inputs("features", n, "float32")[:count]

    noise = cirq.depolarize(0.01)
    yield "noisy `PQC`, 13 samples", (5, 11), lambda n: pqc(n, noise=noise)(features(n, 13))
    yield "export `PQC`", (5, 15), lambda n: tg.hardware.export(pqc(n), features(n, SAMPLES))
    yield (
        "export `QGCNN`, 13 graphs",
        (5, 9),
        lambda n: tg.hardware.export(tg.layers.QGCNN(2), inputs("graphs", n, "float32")[:13]),
    )
    yield (
        "export `SwapTest`, 13 states",
        (3, 5),
        lambda n: tg.hardware.export(tg.layers.SwapTest(), states(n, 13)),
    )
    yield (
        "export a network of points, 13 samples",
        (3, 7),
        lambda n: tg.hardware.export(
            tg.layers.InvariantNetwork(tg.spaces.Points(n), 2), inputs((n, 3), n, "float32")[:13]
        ),
    )
    yield (
        "export and run, 13 samples",
        (3, 7),
        lambda n: tg.hardware.export(pqc(n), features(n, 13)).run(
            tg.devices.virtual_sampler("rainbow", seed=0), 1000
        ),
    )


def main():
    print("| feature | n | ms | n | ms |\n|---|--:|--:|--:|--:|")
    for group in (datasets, feature_maps, analysis, symmetry, structure, running):
        for title, sizes, task in group():
            if all(word in title for word in sys.argv[1:]):
                task(sizes[0] - 1)
                cells = (f"{n} | {cell(timed(task, n)[1])}" for n in sizes)
                print(f"| {title} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
