import cirq
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv.analysis.annealing import fidelity
from tfq_ginv.feature_maps import FastForward, GroundState, ImaginaryTime, Phase, Variational
from tfq_ginv.hamiltonians import Family, cluster, ising, transverse_ising, xxz


def dense(family, x):
    return family(x).matrix(family.qubits)


def test_cooled_magnetisation_has_the_reference_values():
    states = ImaginaryTime(ising(4), tau=20).states([1.0, 1.9, 2.0, 2.5])
    magnetisation = abs(states) ** 2 @ np.diag(ising(4).terms[0].matrix()).real
    expected = [-0.036857, -1.515308, -2.291896, -3.750464]
    np.testing.assert_allclose(magnetisation, expected, atol=1e-6)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.floats(-2, 2), st.floats(0.01, 5))
def test_random_families_agree_with_dense_algebra(seed, x, tau):
    rng, qubits = np.random.default_rng(seed), cirq.LineQubit.range(3)
    strings = [cirq.DensePauliString(rng.integers(4, size=3)).on(*qubits) for _ in range(12)]
    terms = [rng.normal() * string for string in strings]
    family = Family(sum(terms[:9]), sum(terms[9:]), qubits)
    matrix, ground = dense(family, x), GroundState(family)
    (state,) = ground.states([x])
    np.testing.assert_allclose(matrix @ state, np.linalg.eigvalsh(matrix)[0] * state, atol=1e-9)
    start = cirq.testing.random_superposition(8, random_state=seed % 1000)
    cooled = scipy.linalg.expm(-tau * matrix) @ start
    np.testing.assert_allclose(
        ImaginaryTime(family, tau, start=start).states([x])[0],
        cooled / np.linalg.norm(cooled),
        atol=1e-9,
    )


@pytest.mark.parametrize(
    ("family", "x"),
    [(ising(9), 0), (ising(9, periodic=False), 1.9), (xxz(9), 0.5), (cluster(9), [0.3, -1.5])],
)
def test_the_sparse_solver_finds_the_true_ground_state(family, x):
    ground, matrix = GroundState(family), dense(family, x).real
    (state,), lowest = ground.states([x]), np.linalg.eigvalsh(matrix)[0]
    assert ground.energies([x]) == pytest.approx(lowest, abs=1e-10)
    np.testing.assert_allclose(matrix @ state, lowest * state, atol=1e-9)


def test_a_nearly_degenerate_ring_has_the_free_fermion_energy_and_keeps_its_parity():
    ground, momenta = GroundState(transverse_ising(14)), np.pi * np.arange(1, 28, 2) / 14
    assert ground.energies([0.1]) == pytest.approx(-abs(1 - 0.1 * np.exp(1j * momenta)).sum())
    (state,) = ground.states([0.1])
    np.testing.assert_allclose(state, state[::-1], atol=1e-14)


def test_a_degenerate_level_gives_the_projection_of_the_start_state():
    energies = np.diag(dense(ising(6, h=0), 2.0)).real
    expected = (energies == energies.min()) / np.sqrt((energies == energies.min()).sum())
    np.testing.assert_allclose(GroundState(ising(6, h=0)).states([2.0])[0], expected, atol=1e-12)
    energies = np.diag(dense(ising(9, h=0), 0.0)).real
    start = cirq.testing.random_superposition(2**9, random_state=0)
    expected = start * (energies == energies.min())
    state = GroundState(ising(9, h=0), start=start).states([0.0])[0]
    np.testing.assert_allclose(state, expected / np.linalg.norm(expected), atol=1e-10)


def test_a_level_crossing_has_no_derivative():
    ground = GroundState(ising(4, h=0))
    assert ground.gradient([1.0], np.ones((1, 16))) == pytest.approx(0)
    with pytest.raises(ValueError, match="no derivative at x"):
        ground.gradient([2.0], np.ones((1, 16)))


@pytest.mark.parametrize("family", [ising(3), ising(5, periodic=False), ising(13), xxz(6)])
def test_a_start_orthogonal_to_the_ground_state_is_refused(family):
    plus = cirq.Circuit(cirq.H.on_each(family.qubits))
    for feature_map in ImaginaryTime(family), GroundState(family, start=plus):
        with pytest.raises(ValueError, match="orthogonal to the ground state at x"):
            feature_map.states([0.0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: GroundState(ising(40)), "too large"),
        (lambda: ImaginaryTime(ising(4), tau=-1), "tau must be"),
        (lambda: ImaginaryTime(ising(4), tau=1e12).states([1]), "past the limit"),
        (lambda: GroundState(ising(2), start=[1, 1, 0, 0]), "normalised"),
        (lambda: GroundState(ising(2), start=cirq.Circuit(cirq.X(cirq.q(7)))), "unitary circuit"),
        (lambda: Variational(ising(2), "uccsd"), "ansatz must be"),
        (lambda: FastForward(ising(8)).pauli_decomposition(1), "qubits is too large"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_qaoa_solves_a_ring_at_half_its_length_and_reports_the_error_below_that():
    family, x = transverse_ising(6), [0.3, 1.0, 1.7]
    solved, shallow = Variational(family, depth=3), Variational(family, depth=1)
    assert abs(solved.energy_error(x)).max() < 1e-8
    assert fidelity(solved.states(x), GroundState(family).states(x)).min() > 1 - 1e-8
    excess = [
        np.vdot(state, dense(family, at) @ state).real - np.linalg.eigvalsh(dense(family, at))[0]
        for state, at in zip(shallow.states(x), x, strict=True)
    ]
    assert min(excess) > 1e-2
    np.testing.assert_allclose(shallow.energy_error(x), excess, atol=1e-10)


def test_the_gradient_holds_where_a_search_would_end_in_another_minimum_at_each_x():
    shallow, x = Variational(ising(6)), np.array([1.4, 2.2, 2.6, 2.27248388])
    upstream = np.random.default_rng(0).normal(size=(4, 64, 2)) @ [1, 1j]
    change = (shallow.states(x + 1e-5) - shallow.states(x - 1e-5)) / 2e-5
    expected = (upstream.conj() * change).real.sum(axis=1)
    assert shallow.energy_error(x).max() > 0.1
    np.testing.assert_allclose(shallow.gradient(x, upstream)[:, 0], expected, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize(
    ("family", "x"),
    [
        (ising(6), [2.654155846269971, 2.923360678704274]),
        (ising(4, periodic=False), [2.75571561638]),
    ],
)
def test_the_gradient_holds_in_a_flat_valley(family, x):
    deep, x = Variational(family, depth=6), np.array(x)
    upstream = np.random.default_rng(0).normal(size=(len(x), 2**family.n, 2)) @ [1, 1j]
    change = (deep.states(x + 1e-5) - deep.states(x - 1e-5)) / 2e-5
    expected = (upstream.conj() * change).real.sum(axis=1)
    np.testing.assert_allclose(deep.gradient(x, upstream)[:, 0], expected, rtol=1e-4, atol=1e-4)


def test_qaoa_refuses_a_ground_state_of_another_symmetry():
    for family, x in (transverse_ising(5), -1.5), (xxz(6), 0.5):
        with pytest.raises(ValueError, match="orthogonal to the ground state"):
            Variational(family, depth=2).states([x])
    odd = transverse_ising(5)
    minus = cirq.Circuit(cirq.X.on_each(odd.qubits), cirq.H.on_each(odd.qubits))
    assert Variational(odd, depth=2, start=minus).energy_error([-1.5]) < 1e-8
    # No anneal changes the total spin, but XX, YY and ZZ one after the other do.
    assert Variational(xxz(4), depth=6).energy_error([1.0]) < 1


def test_a_variational_state_passes_a_level_crossing_at_the_right_x():
    q = cirq.LineQubit(0)
    flip = Variational(Family(cirq.Z(q), -cirq.Z(q)), "vqe", depth=1)
    assert abs(flip.energy_error([0.99, 1.01])).max() < 1e-10


@pytest.mark.parametrize("progress", [True, False])
def test_long_work_shows_only_the_outermost_bar(progress, monkeypatch, capsys):
    monkeypatch.setattr("tfq_ginv.progress.DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    FastForward(ising(3)).states([1.0, 2.0], progress=progress)
    shown = capsys.readouterr().err
    assert ("FastForward" in shown) == progress
    assert "GroundState" not in shown


def test_an_unfinished_optimisation_has_no_derivative():
    with pytest.raises(ValueError, match="no minimum"):
        Variational(ising(4), iterations=2).gradient([1.0], np.ones((1, 16)))


def test_fast_forwarding_follows_appendix_a():
    forward = FastForward(Phase(2))
    qubits = (*forward.qubits, forward.ancilla)
    generator = forward.generator(0.4)
    exact = scipy.linalg.expm(-0.7j * generator)
    np.testing.assert_allclose(forward.unitary(0.4, 0.7), exact, atol=1e-12)
    np.testing.assert_allclose(
        forward.pauli_decomposition(0.4).matrix(qubits), generator, atol=1e-12
    )
    groups = forward.commuting_groups(0.4)
    np.testing.assert_allclose(sum(groups).matrix(qubits), generator, atol=1e-12)
    assert all(cirq.commutes(p, q) for group in groups for p in group for q in group)


def test_the_trotter_form_of_fast_forwarding_converges():
    x, exact = [1.9], GroundState(ising(4))
    errors = [
        1 - fidelity(FastForward(ising(4), steps).states(x), exact.states(x))[0]
        for steps in (10, 100)
    ]
    assert errors[0] / errors[1] == pytest.approx(100, rel=0.2)
