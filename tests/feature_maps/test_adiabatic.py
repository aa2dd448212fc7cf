import tracemalloc

import cirq
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import serialization
from tfq_ginv.analysis.annealing import fidelity
from tfq_ginv.feature_maps import Adiabatic, GroundState, ImaginaryTime
from tfq_ginv.hamiltonians import Family, cluster, ising, transverse_ising, xxz

POINTS = [1.0, 1.9, 2.0, 2.5]
QUBITS = cirq.LineQubit.range(4)


@pytest.mark.parametrize(
    ("time", "steps", "splitting", "expected"),
    [
        (10, 100, "exact", [0.950951, 0.003857, 0.003355, 0.895458]),
        (100, 1000, "exact", [0.999961, 0.659795, 0.000223, 0.999800]),
        (1000, 10_000, "exact", [0.999999, 0.999926, 0.000029, 0.999996]),
        (100, 1000, "gates", [0.999631, 0.655199, 0.000197, 0.999677]),
        (1000, 10_000, "gates", [0.999602, 0.999677, 0.000025, 0.999728]),
    ],
)
def test_fidelities_have_the_reference_values(time, steps, splitting, expected):
    states = Adiabatic(ising(4), time, steps, splitting).states(POINTS)
    cooled = ImaginaryTime(ising(4), tau=20).states(POINTS)
    np.testing.assert_allclose(fidelity(states, cooled), expected, atol=1e-6)


def test_any_driver_and_schedule_follow_eq_4():
    family = cluster(4)
    driver = sum(cirq.Y(q) - 0.5 * cirq.Z(q) + 0.2 * cirq.X(q) for q in QUBITS)
    anneal = Adiabatic(family, 1.5, 3, "exact", driver=driver, schedule=np.square, trainable=[0.2])
    first, last = driver.matrix(QUBITS), family([0.3, 0.6]).matrix(QUBITS)
    state = np.linalg.eigh(first)[1][:, 0]
    for t in 1 / 3, 2 / 3, 1:
        s = t**2 + 0.2 * np.sin(np.pi * t)
        state = (
            scipy.linalg.expm(-0.5j * s * last) @ scipy.linalg.expm(-0.5j * (1 - s) * first) @ state
        )
    assert fidelity(anneal.states([[0.3, 0.6]]), [state]) == pytest.approx(1, abs=1e-12)
    untrained = anneal.with_weights({"schedule_1": 0})
    assert fidelity(untrained.states([[0.3, 0.6]]), [state]) < 0.99


def test_an_entangled_driver_starts_in_its_ground_state():
    anneal = Adiabatic(xxz(4), 20, 400, order=2, driver=xxz(4)(0.0))
    assert fidelity(anneal.states([1.5]), GroundState(xxz(4)).states([1.5])) > 0.999


@pytest.mark.parametrize("splitting", ["gates", "exact"])
@pytest.mark.parametrize("order", [1, 2])
def test_the_error_falls_with_the_order(splitting, order):
    family = xxz(3, periodic=False)
    coarse, fine, finest = (
        Adiabatic(family, 2, steps, splitting, order=order, strict=False).states([0.6])
        for steps in (50, 100, 200)
    )
    ratio = np.linalg.norm(coarse - fine) / np.linalg.norm(fine - finest)
    assert ratio == pytest.approx(2**order, rel=0.05)


@pytest.mark.parametrize(
    ("family", "x"),
    [(xxz(14), 0.6), (transverse_ising(5), -1.5), (transverse_ising(201), -1.5), (ising(101), 0.0)],
)
def test_an_x_of_another_symmetry_is_refused(family, x):
    anneal = Adiabatic(family, 2, 2, trainable=1)
    saved = serialization.decode(serialization.encode(anneal))
    for route in anneal.states, anneal.circuit_at, saved.check, anneal.with_weights({}).check:
        with pytest.raises(ValueError, match=rf"No anneal reaches the ground state at x = \[{x}"):
            route([x])


def test_signs_decide_past_any_eigensolver():
    x = np.linspace(-3, 3, 7)
    assert Adiabatic(transverse_ising(200), steps=1).can_reach(x).all()
    assert Adiabatic(ising(100), steps=1).can_reach(x).all()
    assert Adiabatic(ising(101), steps=1).can_reach(x).tolist() == (x != 0).tolist()
    with pytest.raises(ValueError, match=r"limit is 24\. Pass strict=False"):
        Adiabatic(xxz(40), steps=1).check([0.5])


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(2, 4), st.booleans())
def test_can_reach_agrees_with_the_closure_of_the_start(seed, n, is_ising):
    rng, qubits = np.random.default_rng(seed), QUBITS[:n]
    letters = rng.choice(list("IZ" if is_ising else "IIXXYZ"), (rng.integers(1, 5), n))
    fixed = sum(
        int(rng.choice([-1, 1])) * cirq.DensePauliString("".join(w)).on(*qubits) for w in letters
    )
    family, x = Family(fixed, sum(map(cirq.X, qubits)), qubits), rng.choice([-1.5, -0.7, 0, 0.9])
    ends = family.terms[0].matrix(qubits), family(x).matrix(qubits)
    space = np.ones((2**n, 1))
    for _ in range(2**n):
        space = scipy.linalg.orth(np.hstack([space, *(end @ space for end in ends)]), rcond=1e-8)
    energies, vectors = np.linalg.eigh(ends[1])
    share = np.linalg.norm(vectors[:, energies < energies[0] + 1e-9].conj().T @ space)
    assert Adiabatic(family, steps=1, splitting="exact").can_reach([x]) == (share > 1e-6)


@pytest.mark.filterwarnings("error")
def test_a_start_of_the_wrong_symmetry_is_noticed():
    plus = cirq.Circuit(cirq.H.on_each(xxz(6).qubits))
    with pytest.warns(UserWarning, match=r"No anneal reaches the ground state at x = \[0.6\]"):
        stuck = Adiabatic(xxz(6), 50, 500, start=plus)
    assert fidelity(stuck.states([0.6]), GroundState(xxz(6)).states([0.6])) < 1e-20
    assert Adiabatic(xxz(6), driver=xxz(6)(0.0)).can_reach([0.6, -2]).tolist() == [True, False]
    # At x = 0 the odd ring gains a spin flip, and the Heisenberg ring keeps the total spin.
    assert Adiabatic(ising(3)).can_reach([0.0, 0.1]).tolist() == [False, True]
    assert Adiabatic(xxz(4)).can_reach([1.0, 1.1]).tolist() == [False, True]
    assert Adiabatic(transverse_ising(13)).can_reach([-1.0, 1.0]).tolist() == [False, True]


def test_the_gate_splitting_keeps_a_ring_s_symmetry():
    def asymmetry(family):
        state = Adiabatic(family, 3, 3, strict=False).states([0.6]).reshape([2] * 5)
        return abs(state - np.moveaxis(state, 0, -1)).max()

    assert asymmetry(xxz(5)) < 1e-12 < 1e-2 < asymmetry(xxz(5, periodic=False))


def test_a_long_anneal_s_gradient_stores_no_state_for_each_step():
    anneal = Adiabatic(ising(8), 1000, 10_000)
    x = np.reshape(POINTS, (4, 1))
    states = anneal.states(x)
    anneal.gradient(x, states)
    tracemalloc.start()
    anneal.gradient(x, states)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < anneal.steps * states.nbytes / 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": 0}, "time must be"),
        ({"steps": 2.5}, "steps must be"),
        ({"steps": 10**9}, "steps times terms is too large"),
        ({"splitting": "trotter"}, "splitting must be"),
        ({"order": 3}, "order must be"),
        ({"schedule": [0, 1]}, "each of 1000 steps"),
        ({"schedule": lambda t: np.nan}, "finite"),
        ({"driver": 1j * cirq.X(QUBITS[0])}, "driver is not a Hermitian"),
        ({"start": cirq.Circuit(cirq.X(QUBITS[0]), cirq.H.on_each(QUBITS))}, "orthogonal"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Adiabatic(ising(4), **options)
