import itertools

import cirq
import networkx as nx
import numpy as np
import pytest
import sympy
import tensorflow as tf

import tfq_ginv as tg
from benchmarks import mitigation as figures
from tfq_ginv.devices.simulator import Simulator

layers, groups = tg.layers, tg.groups
ALL = ["readout", "symmetry", "extrapolation"]
Q = A, B, C = cirq.LineQubit.range(3)
X = sympy.symbols("x:3")
POINT = np.array([[0.3, 1.1, 2.0]], np.float32)
PATH = np.array([[0, 1, 0], [1, 0, 0.5], [0, 0.5, 0]], np.float32)


def sampler(name="rainbow"):
    return tg.devices.virtual_sampler(name, seed=0)


def encoder():
    return layers.State(cirq.Circuit(cirq.ry(x)(q) for x, q in zip(X, Q, strict=True)), X)


def ring(readout=None):
    readout = readout or [*map(cirq.Z, Q)]
    return layers.Equivariant(
        groups.Cyclic(3), 1, readout, generators=[sum(map(cirq.X, Q))], seed=0
    )


def state(seed=0):
    return cirq.testing.random_superposition(8, random_state=seed)[None].astype(np.complex64)


NOISELESS = {
    "hopping": lambda: figures.hopping(2, n=3, depth=1),
    "graph": lambda: (layers.QGCNN(1, pooling=None, seed=0), PATH[None]),
    "ring": lambda: (tf.keras.Sequential([tf.keras.Input((3,)), encoder(), ring()]), POINT),
    "set": lambda: (layers.InvariantNetwork(tg.spaces.Set(3), 1, seed=0), POINT[..., None]),
    "measurement": lambda: (
        layers.PQC(
            cirq.Circuit(
                cirq.ry(X[0])(A), cirq.measure(A, key="a"), cirq.X(B).with_classical_controls("a")
            ),
            cirq.Z(B),
            X[:1],
        ),
        POINT[:, 1:2],
    ),
    "vector": lambda: (ring(), state()),
    "copies": lambda: (
        layers.Entanglement("meyer_wallach"),
        state()[:, :4] / np.linalg.norm(state()[:, :4]),
    ),
    "mixed": lambda: (layers.SwapTest(), np.diag([0.7, 0.3]).astype(np.complex64)[None]),
    "overlap": lambda: (layers.Overlap(), [np.eye(1, 2, k, np.complex64) for k in (0, 1)]),
    "dynamics": lambda: (
        layers.BellDynamics(),
        cirq.testing.random_unitary(4, random_state=0)[None],
    ),
    "bits": lambda: (
        layers.PQC(cirq.Circuit(cirq.X(A) ** X[0], cirq.ISWAP(A, B) ** 0.3), cirq.Z(A), X[:1]),
        np.array([[0], [1]], np.float32),
    ),
}


@pytest.mark.parametrize("case", NOISELESS)
def test_mitigation_changes_nothing_without_noise(case):
    model, inputs = NOISELESS[case]()
    job = tg.hardware.export(model, inputs)
    expected = model(tf.nest.map_structure(tf.constant, inputs))
    np.testing.assert_allclose(
        job.run(Simulator(seed=0), 40_000, mitigation=ALL), expected, atol=0.05
    )
    np.testing.assert_allclose(job.estimate(mitigation="symmetry"), expected, atol=0.02)
    assert sum(len(one.bits) for one in job.shots) == job.report(40_000, mitigation=ALL).shots


@pytest.mark.parametrize(
    ("make", "gain"),
    [
        (figures.hopping, 4),
        (lambda size: figures.bell_dynamics(size, 2), 2),
        pytest.param(figures.qgcnn, 2, marks=pytest.mark.slow),
    ],
)
def test_the_error_on_a_noisy_processor_falls(make, gain):
    layer, inputs = make(6)
    job, exact = tg.hardware.export(layer, inputs), layer(inputs)
    plain, mitigated = (job.run(sampler(), 50_000, mitigation=one) for one in (None, ALL))
    assert gain * abs(mitigated - exact).numpy().mean() < abs(plain - exact).numpy().mean()


def orbit(case):
    if case == "graph":
        orders = map(list, itertools.permutations(range(3)))
        return layers.QGCNN(1, seed=0), np.array([PATH[one][:, one] for one in orders])
    if case == "large graph":
        # No node's degree tells the triangle from the hexagon.
        graph = nx.to_numpy_array(nx.disjoint_union(*map(nx.cycle_graph, (3, 6))), dtype="f")
        orders = np.arange(9), np.random.default_rng(1).permutation(9)
        return layers.QGCNN(1, readout="X", seed=0), np.array([graph[k][:, k] for k in orders])
    if case == "set":
        model, points = NOISELESS[case]()
        return model, np.vstack([points, points[:, ::-1]])
    layer = ring(sum(map(cirq.Z, Q)))
    if case == "features":
        return layers.Chain([encoder(), layer]), np.vstack([np.roll(POINT, k) for k in range(3)])
    return layer, np.vstack([one.act(state()) for one in groups.Cyclic(3).elements()])


@pytest.mark.parametrize("case", ["graph", "large graph", "set", "features", "vectors"])
def test_equivalent_inputs_meet_the_same_noise(case):
    """Every sample gets the same set of circuits, so the mean is exactly invariant."""
    job = tg.hardware.export(*orbit(case))

    def spread(mitigation):
        circuits = job.circuits_for(mitigation)
        size = len(circuits) // len(orbit(case)[1])
        texts = [cirq.Circuit(one[:-1]).to_text_diagram(precision=4) for one in circuits]
        return len({frozenset(texts[k : k + size]) for k in range(0, len(texts), size)})

    assert spread(None) > 1 == spread("symmetry")
    if case not in ("set", "vectors"):
        assert job.report(mitigation="symmetry").sweeps == 1


class OneBadQubit(cirq.NoiseModel):
    def noisy_moment(self, moment, system_qubits):
        return [cirq.amplitude_damp(0.3)(system_qubits[0]), moment]


def test_placements_restore_the_invariance_that_uneven_noise_breaks():
    job = tg.hardware.export(*orbit("features"))
    for mitigation, low, high in (None, 8, np.inf), ("symmetry", 0, 4):
        uneven = Simulator(noise=OneBadQubit(), seed=0)
        values, errors = job.run(uneven, 600_000, mitigation=mitigation, return_errors=True)
        assert low < np.ptp(values) / errors.mean() < high


@pytest.mark.parametrize("shots", [10, 300])
def test_error_bars_cover_the_mitigated_mean(shots):
    layer, inputs = figures.hopping(1, n=3, depth=1)
    job = tg.hardware.export(layer, inputs.repeat(100, axis=0))
    values, errors = job.run(sampler(), shots, mitigation=ALL[1:], return_errors=True)
    mean = tg.hardware.export(layer, inputs).run(sampler(), 300_000, mitigation=ALL[1:])
    distances = abs(values - mean) / errors
    assert 0.6 < np.mean(distances < 1) < (0.78 if shots > 100 else 1)
    assert np.mean(distances < 2) > 0.91


@pytest.mark.parametrize("shots", [1, 20])
def test_few_shots_never_give_no_error(shots):
    job = tg.hardware.export(layers.BellMeasurement(), np.array([[1, 1j]], np.complex64) / 2**0.5)
    values, errors = job.run(cirq.Simulator(seed=0), shots, return_errors=True)
    assert values == 0
    # An outcome with the chance 3 / shots stays unseen in one run of 20.
    assert min(2.4 / shots, 0.9) < 2 * errors < 4 / shots


def test_an_estimate_needs_the_shots_of_its_mitigation():
    layer = layers.PQC(cirq.Circuit(cirq.X(A), cirq.ISWAP(A, B) ** X[0]), cirq.Z(A), X[:1])
    job = tg.hardware.export(layer, POINT[:, :1])
    job.run(sampler(), 10)
    for name in ALL:
        with pytest.raises(ValueError, match=f"did not measure.*{name}"):
            job.estimate(mitigation=name)
    with pytest.raises(ValueError, match="any of"):
        job.run(sampler(), mitigation="zne")


def test_a_run_whose_every_shot_is_rejected_stays_finite():
    job = tg.hardware.export(layers.PQC(cirq.Circuit(cirq.X(A)), cirq.Z(A)))
    job.add_shots([{"0": 3}])
    values, errors = job.estimate(mitigation="symmetry", return_errors=True)
    assert values == 1
    assert errors > 1
