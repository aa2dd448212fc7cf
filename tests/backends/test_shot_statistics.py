"""Native shots have the distribution of the circuits that a device would run."""

import cirq
import numpy as np
import pytest
from backend_cases import native_run

from tfq_ginv import observables
from tfq_ginv.measurement.blueprint import Blueprint
from tfq_ginv.measurement.experiments import Experiments, bits_of

a, b, c = QUBITS = tuple(cirq.LineQubit.range(3))
STATE = cirq.testing.random_superposition(8, random_state=1)
MIXTURE = 0.8 * np.outer(STATE, STATE.conj()) + 0.2 * cirq.testing.random_density_matrix(
    8, random_state=2
)
ROWS = 3000
READOUTS = {
    "word": [2 * cirq.X(a) * cirq.Y(c) + 1],
    "sums": [cirq.Z(a) + cirq.Z(a) * cirq.Z(b) + 0.5 * cirq.Y(a), cirq.X(c) - cirq.Z(b)],
    "swap": [observables.SwapTest([0, 2])],
    "shared": [observables.SwapTest([0]), observables.SwapTest([1]), observables.BellProjector()],
    "ancilla": [observables.SwapTest([1], "hadamard")],
    "projector": [observables.BellProjector()],
    "purities": [observables.SubsystemPurities()],
    **{
        name: [observables.Entanglement(name, [0, 1], allow_mixed=True)]
        for name in ("impurity", "meyer_wallach", "concentratable", "n_tangle")
    },
}


def moments_of_one_shot(experiments, rho):
    """The mean and the covariance, from Cirq's matrix of each whole experiment."""
    mean, covariance = experiments.offset.copy(), np.zeros((len(experiments.offset),) * 2)
    for one in experiments:
        wires, measured = cirq.LineQubit.range(-1, 3 * one.copies), one.setting.measured
        joint = cirq.kron(np.diag([1, 0]), *[rho] * one.copies)
        unitary = one.setting.circuit.unitary(wires, qubits_that_should_be_present=wires)
        shares = np.diag(unitary @ joint @ unitary.conj().T).real
        bits = bits_of(np.arange(len(shares)), len(wires))[:, [wires.index(q) for q in measured]]
        scores = one.scores(bits)
        mean[one.columns] += shares @ scores
        spread = np.cov(scores.T, aweights=shares.clip(0), bias=True)
        covariance[np.ix_(one.columns, one.columns)] += spread
    return mean, covariance


@pytest.mark.parametrize(("data", "shots"), [(STATE, 2), (STATE, 50), (MIXTURE, 50)])
@pytest.mark.parametrize("name", READOUTS)
def test_mean_and_covariance_are_those_of_the_real_circuits(name, data, shots):
    blueprint = Blueprint(QUBITS, readout=READOUTS[name])
    rho = data if data.ndim == 2 else np.outer(data, data.conj())
    mean, covariance = moments_of_one_shot(Experiments(blueprint), rho)
    exact = native_run(blueprint)(data=data[None])[0][0]
    np.testing.assert_allclose(mean, exact, atol=1e-9)
    draws = native_run(blueprint, repetitions=shots)(data=np.array([data] * ROWS))[0]
    errors = np.sqrt(np.diag(covariance) / shots / ROWS)
    assert (abs(draws.mean(axis=0) - mean) <= 4.5 * errors + 1e-9).all()
    found = np.atleast_2d(np.cov(draws.T)) * shots
    np.testing.assert_allclose(found, covariance, atol=0.15 * covariance.max())


def test_commuting_terms_and_equal_circuits_share_an_experiment():
    counts = {k: len(Experiments(Blueprint(QUBITS, readout=v))) for k, v in READOUTS.items()}
    assert (counts["word"], counts["sums"], counts["shared"]) == (1, 2, 1)


def test_standard_errors_are_those_of_a_mean():
    experiments = Experiments(Blueprint(QUBITS, readout=[3 * cirq.Z(a) + 1]))
    values, errors = experiments.estimate([np.array([[0], [0], [0], [1]])])
    np.testing.assert_allclose([*values, *errors], [2.5, 1.5])


def test_two_copies_of_eighteen_qubits_are_never_built():
    ghz = np.zeros((1, 2**18), complex)
    ghz[0, [0, -1]] = 0.5**0.5
    readout = [observables.Entanglement("meyer_wallach"), observables.SwapTest()]
    blueprint = Blueprint(tuple(cirq.LineQubit.range(18)), readout=readout)
    ((measure, purity),) = native_run(blueprint, repetitions=100)(data=ghz)[0]
    assert purity == 1
    assert abs(measure - 1) < 0.5


def test_shots_on_sixty_qubits_use_light_cones():
    qubits = tuple(cirq.LineQubit.range(60))
    circuit = cirq.Circuit(cirq.ry(1.0).on_each(qubits))
    blueprint = Blueprint(qubits, circuit, [sum(map(cirq.Z, qubits)) + 1, cirq.PauliSum()])
    draws = native_run(blueprint, repetitions=100)(features=np.empty((200, 0)))[0]
    assert draws[:, 0].mean() == pytest.approx(60 * np.cos(1) + 1, abs=0.25)
    assert draws[:, 0].std() == pytest.approx(np.sin(1) * 0.6**0.5, rel=0.2)
    assert not draws[:, 1].any()
