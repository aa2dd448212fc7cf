from itertools import pairwise

import cirq
import numpy as np
import pytest
from matplotlib.figure import Figure

from tfq_ginv.analysis import anneal_plots
from tfq_ginv.analysis.annealing import approximate_fidelity, choose_anneal, fidelity, minimum_gap
from tfq_ginv.feature_maps import Adiabatic, GroundState
from tfq_ginv.hamiltonians import Family, ising, transverse_ising, xxz


def test_only_the_full_fidelity_sees_phases():
    plus, minus = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    states, reference = [plus, [1, 0]], [minus, plus]
    np.testing.assert_allclose(fidelity(states, reference), [0, 0.5], atol=1e-15)
    np.testing.assert_allclose(approximate_fidelity(states, reference), [1, 0.5])


def test_the_gap_of_a_transverse_ring_is_that_of_a_fermion_pair():
    found = minimum_gap(transverse_ising(8), [0.0])
    assert found.gap == pytest.approx(4 * np.sin(np.pi / 16))
    assert found.s == pytest.approx(0.5, abs=1e-6)


def test_the_gap_ignores_levels_of_other_symmetry():
    family = ising(4)
    driver, target = -sum(map(cirq.X, family.qubits)).matrix(), family(1.0).matrix()
    assert np.ptp(np.linalg.eigvalsh(driver / 6 + 5 * target / 6)[:2]) < 1e-12
    shift = np.eye(16).reshape(16, 2, 8).transpose(0, 2, 1).reshape(16, 16)
    penalty = 100 * (2 * np.eye(16) - shift - shift.T)
    s = np.linspace(0, 1, 2001)[:, None, None]
    gaps = np.ptp(np.linalg.eigvalsh((1 - s) * driver + s * target + penalty)[:, :2], axis=1)
    found = minimum_gap(family, [1.0, 1.9])
    assert found.gap[0] == pytest.approx(gaps.min(), abs=1e-5)
    assert found.gap[1] < found.gap[0] / 5


@pytest.mark.filterwarnings("ignore:No anneal reaches")
def test_the_gap_respects_a_continuous_symmetry():
    qubits = a, b, c, d = cirq.LineQubit.range(4)
    dimers = sum(p(a) * p(b) + p(c) * p(d) for p in (cirq.X, cirq.Y, cirq.Z))
    # Only the two singlets count, not the triplet between them.
    found = minimum_gap(Adiabatic(xxz(4), steps=1, driver=dimers), [1.0])
    assert found.gap == pytest.approx(4 * np.sqrt(3))
    assert minimum_gap(Family(0, sum(map(cirq.X, qubits))), [-1.0]).gap == np.inf


def test_the_gap_respects_a_continuous_symmetry_on_a_large_sector():
    qubits = cirq.LineQubit.range(12)
    bonds = [sum(p(a) * p(b) for p in (cirq.X, cirq.Y, cirq.Z)) for a, b in pairwise(qubits)]
    dimers = sum(bond * (1 + k / 100) for k, bond in enumerate(bonds[::2]))
    singlets = cirq.Circuit(
        [cirq.X(a), cirq.X(b), cirq.H(a), cirq.CNOT(a, b)] for a, b in [*pairwise(qubits)][::2]
    )
    anneal = Adiabatic(Family(dimers, sum(bonds[1::2])), steps=1, driver=dimers, start=singlets)
    # Two dimers become triplets together, at twice the cost of the lowest excitation.
    assert minimum_gap(anneal, [0.01]).gap == pytest.approx(8.04, abs=0.05)


def test_the_chosen_anneal_meets_the_fidelity_everywhere():
    x = np.linspace(0.5, 1.5, 5)
    loose, tight = (choose_anneal(ising(4), x, wanted) for wanted in (0.9, 0.999))
    assert loose.steps < tight.steps
    assert fidelity(tight.states(x), GroundState(ising(4)).states(x)).min() >= 0.999
    with pytest.raises(ValueError, match=r"at x = \[2.0\]"):
        choose_anneal(ising(4), [1.0, 2.0], max_steps=64)
    with pytest.raises(ValueError, match="orthogonal"):
        choose_anneal(ising(3), [0.0])


def test_plots_draw_the_computed_values():
    x, ground, anneal = [0.5, 1.5], GroundState(ising(4)), Adiabatic(ising(4), 2, 10)
    axes = Figure().subplots(3)
    solid, _ = anneal_plots.plot_fidelity(anneal, ground, x, axes[0]).lines
    np.testing.assert_allclose(solid.get_ydata(), fidelity(anneal.states(x), ground.states(x)))
    assert len(anneal_plots.plot_basis_functions(ground, x, axes[1]).lines) == 6
    (line,) = anneal_plots.plot_minimum_gap(anneal, x, axes[2]).lines
    np.testing.assert_allclose(line.get_ydata(), minimum_gap(anneal, x).gap)
