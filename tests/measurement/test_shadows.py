import cirq
import numpy as np
import pytest

from tfq_ginv import observables
from tfq_ginv.backends import Shadow

PURE = cirq.testing.random_superposition(8, random_state=3)
MIXED = 0.7 * np.outer(PURE, PURE.conj()) + 0.3 * np.eye(8) / 8


@pytest.mark.parametrize("state", [PURE, MIXED])
def test_estimates_from_few_shots_are_unbiased(state):
    whole = Shadow.measure(state, 300 * 20, 4, seed=0)
    parts = list(map(Shadow, whole.bases.reshape(300, 20, 3), whole.bits.reshape(300, 20, 4, 3)))

    def check(draws, observable):
        error = np.std(draws) / len(draws) ** 0.5
        assert abs(np.mean(draws) - observable.value(state[None]).item()) < 4 * error < 0.25

    for method in ("shadow", "randomized"):
        check([one.purity(method=method) for one in parts], observables.SwapTest())
        for measure in ("impurity", "meyer_wallach", "concentratable", "n_tangle"):
            draws = [one.entanglement(measure, [0, 2], method, allow_mixed=True) for one in parts]
            check(draws, observables.Entanglement(measure, [0, 2], allow_mixed=True))


@pytest.mark.parametrize("sampler", [None, cirq.Simulator(seed=0)])
def test_a_circuit_with_an_ancilla(sampler):
    a, b, ancilla = cirq.LineQubit.range(3)
    circuit = cirq.Circuit(cirq.H(a), cirq.S(a), cirq.H(b), cirq.CNOT(b, ancilla))
    shadow = Shadow.measure(circuit, 3000, 2, qubits=[a, b], sampler=sampler, seed=0)
    assert shadow.copies == 6000
    assert not shadow.bits[shadow.bases[:, 0] == 1, :, 0].any()
    assert [shadow.purity([0]), shadow.purity([1])] == pytest.approx([1, 0.5], abs=0.1)


@pytest.mark.parametrize("sampler", [None, cirq.Simulator(seed=0)])
def test_entanglement_refuses_a_state_known_to_be_mixed(sampler):
    a, b, c = cirq.LineQubit.range(3)
    ghz = cirq.Circuit(cirq.H(a), cirq.CNOT(a, b), cirq.CNOT(b, c))
    shadows = [
        Shadow.measure(ghz, 4, qubits=[a, b], sampler=sampler, seed=0),
        Shadow.measure(MIXED, 4, seed=0),
    ]
    for shadow in shadows:
        with pytest.raises(ValueError, match=r"only in pure states.*allow_mixed=True"):
            shadow.entanglement("impurity", [0])
    whole = Shadow.measure(ghz, 2000, sampler=sampler, seed=0)
    assert whole.entanglement("impurity", [0]) == pytest.approx(1, abs=0.1)


def test_shots_alone_tell_mixed_from_pure():
    circuit = cirq.Circuit(cirq.H.on_each(cirq.LineQubit.range(2)))
    sampler = cirq.DensityMatrixSimulator(noise=cirq.depolarize(0.1), seed=0)
    noisy = Shadow.measure(circuit, 2000, sampler=sampler, seed=0)
    for shadow in noisy, Shadow(*Shadow.measure(MIXED, 2000, seed=0)[:2]):
        with pytest.raises(ValueError, match="the shots show a purity"):
            shadow.entanglement("meyer_wallach")
    for seed in range(200):
        state = [np.eye(8)[0], PURE][seed % 2]
        shadow = Shadow.measure(state, 180 + seed, seed=seed)
        from_shots = Shadow(shadow.bases, shadow.bits).entanglement("meyer_wallach")
        assert from_shots == shadow.entanglement("meyer_wallach")


def test_one_copy_at_a_time_needs_more_copies_as_qubits_are_added():
    def spread(n):
        state = np.eye(2**n) / 2**n
        return np.std([Shadow.measure(state, 50, seed=k).purity() for k in range(20)])

    # A swap test on the same 50 copies has a spread of at most 25 ** -0.5 for any n.
    assert spread(1) < 25**-0.5 < spread(5) / 2


def test_bad_input_is_refused():
    shadow = Shadow.measure(PURE, 1, seed=0)
    for method, cause in [("shadow", "settings"), ("randomized", "repetitions"), ("x", "method")]:
        with pytest.raises(ValueError, match=cause):
            shadow.purity(method=method)
    with pytest.raises(ValueError, match="pass a circuit"):
        Shadow.measure(PURE, 2, sampler=cirq.Simulator())
    with pytest.raises(ValueError, match="normalised"):
        Shadow.measure(2 * PURE, 2)


def test_expectations_are_unbiased_and_their_errors_are_their_spread():
    a, b, c = qubits = cirq.GridQubit.rect(1, 3)
    readout = [cirq.Y(a), 2 * cirq.X(a) * cirq.Z(c) - cirq.Y(b) + 3, cirq.X(b) * cirq.Y(c)]
    exact = [np.trace(MIXED @ cirq.PauliSum.wrap(one).matrix(qubits)).real for one in readout]
    whole = Shadow.measure(MIXED, 200 * 150, 3, seed=0)
    parts = map(Shadow, whole.bases.reshape(200, -1, 3), whole.bits.reshape(200, -1, 3, 3))
    values, errors = np.transpose([one.expectation(readout, qubits) for one in parts], (1, 0, 2))
    assert (abs(values.mean(axis=0) - exact) < 4 * values.std(axis=0) / 200**0.5).all()
    np.testing.assert_allclose(errors.mean(axis=0), values.std(axis=0), rtol=0.15)
    np.testing.assert_allclose(whole.density_matrix(), MIXED, atol=0.02)
    reduced = cirq.partial_trace(MIXED.reshape([2] * 6), [0, 2]).reshape(4, 4)
    np.testing.assert_allclose(whole.density_matrix([0, 2]), reduced, atol=0.02)


def test_shots_from_a_device_of_many_qubits():
    rng, qubits = np.random.default_rng(0), cirq.LineQubit.range(100)
    bases = rng.choice(list("XYZ"), (3000, 100))
    bits = np.where(bases == "Z", 1, rng.integers(2, size=bases.shape))  # |1...1>
    shadow = Shadow.from_shots([*map("".join, bases)], bits)
    np.testing.assert_array_equal(shadow.bases, Shadow.from_shots(bases, bits).bases)
    value, error = shadow.expectation(sum(map(cirq.Z, qubits)))
    assert abs(value + 100) < 4 * error < 1.2
    # No setting fits this word, so the shadow knows nothing of it.
    assert shadow.expectation(2 * cirq.PauliString(map(cirq.Z, qubits))) == (0, 2)


@pytest.mark.parametrize(
    ("bases", "bits", "cause"),
    [
        (["XQ"], [[0, 0]], "only X, Y and Z"),
        ([[1, 3]], [[0, 0]], "only X, Y and Z"),
        (["XZ"], [[1, -1]], "only 0 and 1"),
        (["XZ"], [[0, 0, 0]], r"\[settings, n\]"),
        (["ZZ"] * 100, np.zeros((100, 2)), "uniformly"),
        (["XX", "YY", "ZZ"] * 100, np.zeros((300, 2)), "uniformly"),
    ],
)
def test_bad_shots_are_refused(bases, bits, cause):
    with pytest.raises(ValueError, match=cause):
        Shadow.from_shots(bases, bits)


def test_only_the_method_that_ignores_the_bases_takes_any():
    shadow = Shadow(np.full((100, 2), 2), np.zeros((100, 2, 2), int))
    assert shadow.purity(method="randomized") == pytest.approx(4)
    for estimate in shadow.purity, shadow.density_matrix:
        with pytest.raises(ValueError, match="uniformly"):
            estimate()
