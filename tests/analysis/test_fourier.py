import cirq
import numpy as np
import pytest
from matplotlib.figure import Figure

from tfq_ginv import feature_maps as fm
from tfq_ginv.analysis.fourier import fourier_series
from tfq_ginv.hamiltonians import cluster, ising, xxz

a, b = cirq.LineQubit.range(2)
READOUT = [cirq.Z(a) + cirq.Z(b), cirq.Y(a) * cirq.Z(b) + 0.5]


def expectations(feature_map, x):
    states = feature_map.states(x)
    matrices = [observable.matrix(feature_map.qubits) for observable in READOUT]
    return np.einsum("bi,kij,bj->bk", states.conj(), matrices, states).real


@pytest.mark.parametrize(
    "feature_map",
    [
        fm.Adiabatic(ising(4), 100, 100),
        fm.Adiabatic(ising(3, periodic=False), 7, 9, order=2),
        fm.Adiabatic(xxz(4), 3, 6, order=2),
        fm.Adiabatic(ising(9, periodic=False), 2, 3),
        fm.Adiabatic(ising(2), 2, 2, trainable=[2**0.5 / 10]),
        fm.Reuploading(2, 3),
        fm.Phase(3),
        fm.Rotation(3, "X", [1, 2**0.5, np.pi]),
    ],
)
def test_the_series_reproduces_the_model_at_random_points(feature_map):
    x = np.random.default_rng(0).uniform(-50, 50, 20)
    series = fourier_series(feature_map, READOUT)
    np.testing.assert_allclose(series(x), expectations(feature_map, x), atol=1e-8, rtol=0)


def test_carrying_and_sampling_give_the_same_coefficients():
    anneal = fm.Adiabatic(ising(4), 10, 12)
    carried = fourier_series(anneal, READOUT)
    sampled = fourier_series(anneal, lambda x: expectations(anneal, x))
    assert len(carried.frequencies) == 4 * 12 * 13 + 1
    assert 2 * np.pi / np.diff(carried.frequencies) == pytest.approx(np.pi * 12**2 / 10)
    np.testing.assert_allclose(carried.frequencies, sampled.frequencies)
    np.testing.assert_allclose(carried.coefficients, sampled.coefficients, atol=1e-12)


def test_a_rotation_has_the_coefficients_of_cosine_and_sine():
    series = fourier_series(fm.Rotation(1), [cirq.Z(a), cirq.X(a)])
    np.testing.assert_allclose(series.coefficients.T, [[0.5, 0, 0.5], [-0.5j, 0, 0.5j]], atol=1e-12)
    lines = series.plot(Figure().subplots()).collections[0].get_segments()
    np.testing.assert_allclose([top for _, top in lines], [(-1, 0.5), (0, 0), (1, 0.5)], atol=1e-12)
    assert repr(series) == "<FourierSeries of degree 1: 3 frequencies, 2 output(s)>"
    assert series._repr_png_().startswith(b"\x89PNG")


def test_other_features_are_held_where_asked():
    anneal = fm.Adiabatic(cluster(4), 3, 4)
    series = fourier_series(anneal, READOUT, 1, at=[0.7, 0])
    np.testing.assert_allclose(series([2.3]), expectations(anneal, [[0.7, 2.3]]), atol=1e-10)


def test_a_model_that_is_no_fourier_series_is_refused():
    tower = fm.Tower(2)
    with pytest.raises(ValueError, match="misses the model"):
        fourier_series(tower, lambda x: np.tanh(expectations(tower, x)))
    with pytest.raises(ValueError, match="real outputs"):
        fourier_series(tower, tower.states)
    with pytest.raises(ValueError, match=r"amplitude updates .* too large"):
        fourier_series(fm.Adiabatic(ising(14), 10, 300), READOUT)
    with pytest.raises(ValueError, match="has no spectrum"):
        fourier_series(fm.GroundState(ising(2)), READOUT)
