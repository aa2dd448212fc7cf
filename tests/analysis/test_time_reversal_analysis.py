import numpy as np
import pytest
from matplotlib.figure import Figure

from tfq_ginv.analysis.ensembles import haar_states, haar_unitaries
from tfq_ginv.analysis.time_reversal import MODELS, concentration, haar_moments, shots_needed


@pytest.mark.parametrize("model", MODELS)
def test_outputs_concentrate_as_the_closed_forms_say(model):
    result = concentration(model, [1, 2, 3], samples=4000)
    assert np.all(abs(result.mean - result.exact_mean) < 4 * np.sqrt(result.exact_variance / 4000))
    np.testing.assert_allclose(result.variance, result.exact_variance, rtol=0.12)
    assert len(result.plot(Figure().subplots()).lines) == 2


def test_variance_of_a_pauli_word_on_mixed_states():
    spectrum = np.array([0.5, 0.3, 0.2, 0])
    rotations = haar_unitaries(np.random.default_rng(0), 2, 4000)
    outputs = [1, 1, -1, -1] @ abs(rotations) ** 2 @ spectrum
    assert outputs.var() == pytest.approx(haar_moments("pauli", 2, spectrum @ spectrum)[1], rel=0.1)


@pytest.mark.parametrize("model", ["pauli", "bell"])
def test_theorems_3_and_4_need_exponentially_many_shots(model):
    result = shots_needed(model, [8, 9, 10, 20])
    np.testing.assert_allclose(result.shots[1:] / result.shots[:-1], [2, 2, 1024], rtol=0.05)
    assert result.plot(Figure().subplots()).get_yscale() == "log"


def test_theorem_5_needs_constantly_many_shots():
    assert shots_needed("dynamics", range(4, 25), accuracy=0.99).shots.tolist() == [1] * 21


@pytest.mark.parametrize(("model", "n"), [("pauli", 2), ("bell", 3), ("dynamics", 1)])
def test_that_many_shots_reach_the_accuracy_in_a_simulated_experiment(model, n):
    rng, d, trials = np.random.default_rng(0), 2**n, 20_000
    psi = haar_states(rng, n, trials)
    if model == "pauli":
        real, haar = 0.5, np.sum(abs(psi[:, ::2]) ** 2, axis=1)
    elif model == "bell":
        real, haar = 1 / d, abs(np.sum(psi**2, axis=1)) ** 2 / d
    else:
        # The rows of a Haar-random element of SU(2) are (a, b) and (-b*, a*).
        real, haar = 1.0, np.sum(psi**2, axis=1).real ** 2

    def accuracy(shots):
        counts = [rng.binomial(shots, p, trials) for p in (real, haar)]
        return np.maximum(*(np.bincount(c, minlength=shots + 1) for c in counts)).sum() / trials / 2

    (shots,) = shots_needed(model, [n], accuracy=0.88).shots
    assert accuracy(shots) > 0.875 > accuracy(shots // 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: shots_needed("swap", [2]), "model must be"),
        (lambda: shots_needed("bell", [2], accuracy=1), "accuracy must"),
        (lambda: shots_needed("pauli", [24], accuracy=0.9999), "shots at 24 qubits is too large"),
        (lambda: concentration("dynamics", [13]), "from 1 to 12"),
        (lambda: haar_moments("pauli", 1, purity=0.2), "purity must"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
