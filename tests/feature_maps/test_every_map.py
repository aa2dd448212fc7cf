import cirq
import numpy as np
import pytest
import sympy

from tfq_ginv import feature_maps as fm
from tfq_ginv import serialization
from tfq_ginv.hamiltonians import Family, cluster, ising, xxz

a, b, c = cirq.LineQubit.range(3)
COMPLEX = Family(
    cirq.X(a) * cirq.Y(b) + 0.7 * cirq.Z(b) * cirq.Z(c) + 0.4 * cirq.Y(c) - 0.3 * cirq.X(b),
    [cirq.Z(a) + 0.5 * cirq.X(c), cirq.Y(a) * cirq.X(c)],
)
ANSATZ = cirq.Circuit(
    cirq.ry(sympy.Symbol("u")).on(a), cirq.CNOT(a, c), cirq.rx(sympy.Symbol("v")).on(c)
)
MAPS = {
    "adiabatic": lambda: fm.Adiabatic(ising(3), 2, 5),
    "adiabatic-exact": lambda: fm.Adiabatic(COMPLEX, 2, 4, "exact", order=2),
    "adiabatic-own": lambda: fm.Adiabatic(cluster(4), 2, 3, schedule=np.sqrt, trainable=[0.1]),
    "ground": lambda: fm.GroundState(COMPLEX),
    "ground-sparse": lambda: fm.GroundState(ising(10, periodic=False)),
    "ground-without-plus": lambda: fm.GroundState(xxz(10)),
    "ground-degenerate": lambda: fm.GroundState(xxz(5)),
    "cooled": lambda: fm.ImaginaryTime(COMPLEX, 1.5),
    "cooled-ring": lambda: fm.ImaginaryTime(ising(4)),
    "qaoa": lambda: fm.Variational(ising(4, h=-0.7), depth=2, restarts=2),
    "vqe": lambda: fm.Variational(COMPLEX, "vqe", depth=3, restarts=2),
    "own-ansatz": lambda: fm.Variational(COMPLEX, ANSATZ, start=np.eye(8)[2], restarts=2),
    "fast-forward": lambda: fm.FastForward(COMPLEX),
    "fast-forward-trotter": lambda: fm.FastForward(COMPLEX, steps=2),
    "rotation": lambda: fm.Rotation(3, "Z", [1, 2, 0.5], num_features=2),
    "tower": lambda: fm.Tower(3),
    "reuploading": lambda: fm.Reuploading(2, 3, seed=4),
    "phase": lambda: fm.Phase(3),
    "amplitude": lambda: fm.Amplitude(3, num_features=6),
    "chebyshev": lambda: fm.Chebyshev(3),
}


@pytest.fixture(params=MAPS, scope="module")
def case(request):
    feature_map = MAPS[request.param]()
    return feature_map, np.random.default_rng(1).uniform(-0.9, 0.9, (2, feature_map.num_features))


def test_states_are_normalised_and_independent_of_the_batch(case):
    feature_map, x = case
    states = feature_map.states(x)
    assert states.dtype == np.complex128
    np.testing.assert_allclose(np.linalg.norm(states, axis=1), 1, atol=1e-12)
    np.testing.assert_allclose(feature_map.states(x[1:]), states[1:], atol=1e-7)
    assert feature_map.states(x[:0]).shape == (0, 2**feature_map.n)


def test_each_higher_derivative_is_the_slope_of_the_one_before(case):
    feature_map, x = case
    rng, x, step = np.random.default_rng(3), x[:1], 1e-4
    *directions, last = rng.uniform(0.5, 1, (3, *x.shape))
    parts = feature_map.jets(x, [*directions, last])
    np.testing.assert_allclose(parts[0], feature_map.states(x), atol=1e-9)
    ahead, behind = (feature_map.jets(x + side * last, directions) for side in (step, -step))
    tolerance = 2e-5 * abs(parts).max()
    np.testing.assert_allclose(parts[4:], (ahead - behind) / (2 * step), atol=tolerance)
    upstream = rng.normal(size=(*ahead.shape, 2)) @ [1, 1j]
    slope = np.sum(feature_map.jets_gradient(x, directions, upstream) * last)
    assert slope == pytest.approx(np.vdot(upstream, parts[4:]).real, abs=tolerance / 100)


def test_the_gradient_matches_finite_differences(case):
    feature_map, x = case
    upstream = np.random.default_rng(2).normal(size=(2, 2**feature_map.n, 2)) @ [1, 1j]
    expected = [
        (upstream.conj() * (feature_map.states(x + step) - feature_map.states(x - step))).sum(1)
        for step in 1e-4 * np.eye(feature_map.num_features)
    ]
    np.testing.assert_allclose(
        feature_map.gradient(x, upstream), np.real(expected).T / 2e-4, rtol=1e-4, atol=1e-4
    )


def test_a_saved_map_gives_the_same_states(case):
    feature_map, x = case
    loaded = serialization.decode(serialization.encode(feature_map))
    assert type(loaded) is type(feature_map)
    np.testing.assert_allclose(loaded.states(x), feature_map.states(x), atol=1e-7)


def test_cirq_prepares_the_same_state_from_the_circuit(case):
    feature_map, x = case
    if isinstance(feature_map, fm.GroundState | fm.ImaginaryTime):
        with pytest.raises(ValueError, match="has no circuit"):
            feature_map.circuit_at(x[0])
        return
    (expected,) = feature_map.states(x[:1])
    state = feature_map.circuit_at(x[0]).final_state_vector(dtype=np.complex128)
    if hasattr(feature_map, "ancilla"):
        state = state[::2] if isinstance(feature_map, fm.Chebyshev) else 1j * state[1::2]
        state = state / np.sqrt(feature_map.success_probability(x[:1]))
    if isinstance(feature_map, fm.Variational):
        state = state * np.vdot(state, expected)
    np.testing.assert_allclose(state, expected, atol=1e-7)


def test_a_notebook_shows_the_arguments_and_the_circuit(case):
    feature_map, _ = case
    page = feature_map._repr_html_()
    assert f"{type(feature_map).__name__}: {feature_map.num_features} feature" in page
    assert "<Family" not in page
    assert ("<pre" in page) == (feature_map.circuit is not None)


def test_bad_features_are_refused(case):
    feature_map, x = case
    for bad, message in [(x * np.nan, "finite"), (x * 1j, "real"), (np.hstack([x, x]), "shape")]:
        with pytest.raises(ValueError, match=message):
            feature_map.states(bad)


def test_a_circuit_with_channels_has_no_pure_states():
    noisy = ANSATZ + cirq.depolarize(0.1).on(a)
    for feature_map in fm.CircuitMap(noisy, ["u", "v"]), fm.Variational(COMPLEX, noisy):
        with pytest.raises(ValueError, match="noise channels"):
            feature_map.states([[0.1, 0.2]])
