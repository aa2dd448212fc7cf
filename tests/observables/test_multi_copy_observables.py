"""Every observable against dense operators on its copies, its circuit, and finite differences."""

import functools
import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cirq
import numpy as np
import pytest
import threadpoolctl
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group, unitary_group

from tfq_ginv import observables as obs
from tfq_ginv import serialization
from tfq_ginv.observables.collective import CollectiveMoments

N = 3
E, S = (0, 1), (1, 0)
CYCLE, BACK, FIXED = (1, 2, 0), (2, 0, 1), (0, 1, 2)


def random_states(n, mixed, seed=0, batch=2):
    sample = cirq.testing.random_density_matrix if mixed else cirq.testing.random_superposition
    return np.array([sample(2**n, random_state=seed + i) for i in range(batch)])


def density(state):
    return state if state.ndim == 2 else np.outer(state, state.conj())


def copies_of(state, k):
    return functools.reduce(np.kron, [density(state)] * k)


def permutation_matrix(term):
    n, k = len(term), len(term[0])
    sources = [term[j].index(copy) * n + j for copy in range(k) for j in range(n)]
    tensor = np.eye(2 ** (n * k)).reshape((2,) * (n * k) + (-1,))
    return tensor.transpose(*sources, n * k).reshape(2 ** (n * k), -1)


def swap(subset, n=N):
    return permutation_matrix([S if j in subset else E for j in range(n)])


def product(matrices):
    return functools.reduce(np.matmul, matrices)


def hermitian_part(term, imaginary):
    matrix = permutation_matrix(term) * (-1j if imaginary else 1)
    return (matrix + matrix.conj().T) / 2


def local_permutations(terms, imaginary):
    return obs.LocalPermutations(terms, imaginary), list(map(hermitian_part, terms, imaginary))


def cases():
    one = np.eye(4**N)
    phi = np.eye(2**N).reshape(-1) / np.sqrt(2**N)
    yield obs.BellProjector(), [np.outer(phi, phi)]
    yield obs.Moment(3), [permutation_matrix([CYCLE] * N)]
    yield obs.Moment(3, [0, 2]), [permutation_matrix([CYCLE, FIXED, CYCLE])]
    yield local_permutations([[S, E, S], [E, E, E], [S, E, S]], [False] * 3)
    yield local_permutations([[S, E, E], [E, S, S], [E, E, E], [S, S, E]], [0, 0, 0, 1])
    terms = [[CYCLE, BACK, FIXED], [FIXED, (1, 0, 2), FIXED], [CYCLE, (0, 2, 1), (1, 0, 2)]]
    yield local_permutations([*terms, terms[-1]], [0, 0, 0, 1])
    for subset in None, (1,), (0, 2):
        q = subset or range(N)
        measure = functools.partial(obs.Entanglement, subset=subset, allow_mixed=True)
        for method in "bell", "hadamard", "toffoli":
            yield obs.SwapTest(subset, method), [swap(q)]
        parts = itertools.product([0, 1], repeat=len(q))
        yield obs.SubsystemPurities(subset), [swap(list(itertools.compress(q, p))) for p in parts]
        yield measure("meyer_wallach"), [2 * sum(one - swap([j]) for j in q) / len(q)]
        yield measure("concentratable"), [one - product([(one + swap([j])) / 2 for j in q])]
        yield measure("n_tangle"), [product([one - swap([j]) for j in q])]
        if subset:
            yield measure("impurity"), [2 * (one - swap(q))]
            yield measure("concurrence"), [2 * (one - swap(q))]


CASES = dict(cases())
each_observable = pytest.mark.parametrize("observable", CASES, ids=repr)
each_form = pytest.mark.parametrize("mixed", [False, True], ids=["pure", "mixed"])


def mean_outcome(setting, rho, data_qubits):
    """The exact mean of a setting's outcomes, from Cirq's unitary of its circuit."""
    qubits = sorted({*data_qubits, *setting.circuit.all_qubits()})
    # The ancilla sorts first, so the first columns are those in which it starts in |0>.
    isometry = setting.circuit.unitary(qubits)[:, : len(rho)]
    probabilities = np.sum(isometry @ rho * isometry.conj(), axis=1).real
    bits = np.array(list(itertools.product([0, 1], repeat=len(qubits))), np.int8)
    return probabilities @ setting.outcomes(bits[:, [qubits.index(q) for q in setting.measured]])


def assert_gradient(observable, states, seed=0):
    rng = np.random.default_rng(seed)
    upstream = rng.normal(size=observable.value(states).shape)
    direction = rng.normal(size=states.shape) + 1j * rng.normal(size=states.shape)
    gradient = observable.gradient(states, upstream)
    if states.ndim == 3 and observable != obs.BellDynamics():
        direction += direction.conj().swapaxes(1, 2)
        np.testing.assert_allclose(gradient, gradient.conj().swapaxes(1, 2), atol=1e-12)
    plus, minus = (observable.value(states + step * direction) for step in (1e-6, -1e-6))
    expected = np.sum(upstream * (plus - minus)) / 2e-6
    assert np.vdot(gradient, direction).real == pytest.approx(expected, abs=1e-6)


@each_observable
@each_form
def test_value_is_the_expectation_on_the_copies(observable, mixed):
    states = random_states(N, mixed)
    expected = [
        [np.sum(operator.T * copies_of(state, observable.copies)) for operator in CASES[observable]]
        for state in states
    ]
    np.testing.assert_allclose(observable.value(states), np.real(expected), atol=1e-12)
    assert observable.outputs(N) == len(CASES[observable])


@each_observable
@each_form
def test_measurement_circuit_agrees_with_the_value(observable, mixed):
    states = random_states(N, mixed, batch=1)
    rho, qubits = copies_of(states[0], observable.copies), N * observable.copies
    means = [mean_outcome(s, rho, cirq.LineQubit.range(qubits)) for s in observable.measurement(N)]
    np.testing.assert_allclose(sum(means), observable.value(states)[0], atol=1e-10)


@each_observable
@each_form
def test_gradient_matches_finite_differences(observable, mixed):
    assert_gradient(observable, random_states(N, mixed))


@each_observable
@each_form
def test_single_precision_stays_single_and_input_is_untouched(observable, mixed):
    states = random_states(N, mixed)
    single, upstream = states.astype(np.complex64), np.ones((2, observable.outputs(N)))
    value, gradient = observable.value(single), observable.gradient(single, upstream)
    assert (value.dtype, gradient.dtype) == (np.float32, np.complex64)
    np.testing.assert_allclose(value, observable.value(states), atol=1e-5)
    np.testing.assert_allclose(gradient, observable.gradient(states, upstream), atol=1e-4)
    np.testing.assert_array_equal(single, states.astype(np.complex64))
    assert observable.value(single[:0]).shape == (0, observable.outputs(N))


@pytest.mark.parametrize("observable", [*CASES, CollectiveMoments(3)], ids=repr)
@each_form
def test_chunks_on_threads_give_what_the_whole_batch_does(observable, mixed, monkeypatch):
    states = random_states(N, mixed, batch=7)
    upstream = np.random.default_rng(0).normal(size=(7, observable.outputs(N)))
    value, gradient = observable.value(states), observable.gradient(states, upstream)
    monkeypatch.setattr("tfq_ginv.observables.batches.THREADS", 2)
    monkeypatch.setattr(type(observable), "_chunk_elements", 2 * states[0].size)
    np.testing.assert_allclose(observable.value(states), value, atol=1e-12)
    np.testing.assert_allclose(observable.gradient(states, upstream), gradient, atol=1e-12)


def test_several_callers_and_a_failure_leave_blas_as_it_was(monkeypatch):
    states, observable = random_states(10, mixed=False, batch=200), obs.SwapTest([0, 3, 4])
    expected = np.vstack([observable.value(state[None]) for state in states])
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            for found in pool.map(observable.value, [states] * 12):
                np.testing.assert_allclose(found, expected, atol=1e-12)
        monkeypatch.setattr(observable, "_value", lambda states: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            observable.value(states)
        assert threadpoolctl.threadpool_info() == before


def test_meyer_wallach_on_states_of_several_tiles():
    states, subset = random_states(12, mixed=False), [0, 1, 2, 7, 11]
    states[:, 1:] *= np.random.default_rng(0).random(4095) < 0.01
    observable, upstream = obs.Entanglement("meyer_wallach", subset), np.array([[1.0], [-2.0]])
    parts = [obs.Entanglement("impurity", [j]) for j in subset]
    value = np.mean([part.value(states) for part in parts], axis=0)
    gradient = np.mean([part.gradient(states, upstream) for part in parts], axis=0)
    np.testing.assert_allclose(observable.value(states), value, atol=1e-15, rtol=1e-14)
    np.testing.assert_allclose(observable.gradient(states, upstream), gradient, atol=1e-15)


@pytest.mark.parametrize(("n", "mixed"), [(4, True), (5, False), (18, False)])
def test_collective_moments_of_copies_of_one_qubit(n, mixed):
    qubit = random_states(1, mixed, batch=1)[0]
    states, observable = functools.reduce(np.kron, [qubit] * n)[None], CollectiveMoments(3)
    bloch = {p: np.trace(cirq.unitary(p) @ density(qubit)).real for p in (cirq.X, cirq.Y, cirq.Z)}
    words = observable.on_symmetric_states(cirq.LineQubit.range(n))
    expected = [np.prod([bloch[p] for p in word.values()]) for (word,) in words]
    np.testing.assert_allclose(observable.value(states)[0], expected, atol=1e-12)
    single = observable.value(states.astype(np.complex64))
    np.testing.assert_allclose(single[0], expected, atol=1e-5)
    assert_gradient(observable, random_states(n, mixed))


@each_observable
def test_survives_serialization(observable):
    assert serialization.decode(serialization.encode(observable)) == observable


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.data(), st.integers(1, 4), st.booleans())
def test_any_local_permutation(data, k, mixed):
    n = data.draw(st.integers(1, 8 // max(k, 2)))
    term = data.draw(st.lists(st.permutations(range(k)), min_size=n, max_size=n))
    observable = obs.LocalPermutations([term, term], [False, True])
    states = random_states(n, mixed)
    expected = [np.sum(permutation_matrix(term).T * copies_of(state, k)) for state in states]
    np.testing.assert_allclose(observable.value(states) @ [1, 1j], expected, atol=1e-12)
    assert_gradient(observable, states)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.data(), st.integers(1, 7), st.sampled_from(["meyer_wallach", "concentratable", "n_tangle"])
)
def test_vectors_and_their_density_matrices_agree_on_any_subset(data, n, measure):
    observable = obs.Entanglement(measure, data.draw(st.sets(st.integers(0, n - 1), min_size=1)))
    states = random_states(n, mixed=False)
    matrices = np.array([density(state) for state in states])
    np.testing.assert_allclose(observable.value(states), observable.value(matrices), atol=1e-12)
    assert_gradient(observable, states)


@pytest.mark.parametrize(
    ("n", "ghz_values", "w_values"),
    [(3, [1, 3 / 8, 0], [8 / 9, 1 / 3, 0]), (4, [1, 7 / 16, 1], [3 / 4, 3 / 8, 0])],
)
def test_measures_of_ghz_and_w_states(n, ghz_values, w_values):
    states = np.zeros((2, 2**n))
    states[0, [0, -1]] = 0.5**0.5
    states[1, 2 ** np.arange(n)] = n**-0.5
    measures = ["meyer_wallach", "concentratable", "n_tangle"]
    values = np.hstack([obs.Entanglement(measure).value(states) for measure in measures])
    np.testing.assert_allclose(values, [ghz_values, w_values], atol=1e-12)


def test_concentratable_entanglement_of_twelve_qubits_is_accurate_in_single_precision():
    circular = functools.reduce(np.kron, [np.array([1, 1j]) / np.sqrt(2)] * 12)
    ghz = np.zeros(2**12)
    ghz[[0, -1]] = 0.5**0.5
    values = obs.Entanglement("concentratable").value(np.array([circular, ghz], np.complex64))
    np.testing.assert_allclose(values[:, 0], [0, 0.5 - 2.0**-12], atol=1e-5)


def test_one_set_of_bell_shots_gives_every_two_copy_value():
    states = random_states(N, mixed=False, batch=1)
    first = obs.SwapTest().measurement(N)[0]
    final = first.circuit.final_state_vector(initial_state=np.kron(states[0], states[0]))
    bits = cirq.sample_state_vector(final, list(range(2 * N)), repetitions=20_000, seed=0)
    for observable in CASES:
        if observable.copies == 2 and getattr(observable, "method", "bell") == "bell":
            (setting,) = observable.measurement(N)
            assert (setting.circuit, setting.measured) == (first.circuit, first.measured)
            estimate = setting.outcomes(bits).mean(axis=0)
            np.testing.assert_allclose(estimate, observable.value(states)[0], atol=0.05)


def test_bell_dynamics_agrees_with_its_circuit_and_finite_differences():
    unitaries = np.array([unitary_group.rvs(4, random_state=0), ortho_group.rvs(4, random_state=0)])
    (setting,) = obs.BellDynamics().measurement(2)
    start = setting.preparation.final_state_vector(dtype=np.complex128)
    rhos = [density(np.kron(w, w) @ start) for w in unitaries]
    means = [mean_outcome(setting, rho, setting.measured) for rho in rhos]
    np.testing.assert_allclose(obs.BellDynamics().value(unitaries), means, atol=1e-12)
    assert means[0] < 0.9 < means[1]
    assert_gradient(obs.BellDynamics(), unitaries)


@pytest.mark.parametrize(
    ("observable", "expected"),
    [
        (obs.SwapTest(), 1),
        (obs.SwapTest([3, 20]), 1),
        (obs.BellProjector(), 2.0**-22),
        (obs.Entanglement("meyer_wallach"), 0),
    ],
    ids=repr,
)
def test_twenty_two_qubits_need_a_few_copies_of_one_state(observable, expected):
    state = functools.reduce(np.kron, [np.array([[0.6, 0.8]])] * 22).astype(np.complex64)
    tracemalloc.start()
    try:
        value, gradient = observable.value(state), observable.gradient(state, np.ones((1, 1)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert value[0, 0] == pytest.approx(expected, rel=1e-4, abs=1e-5 * (expected == 0))
    # Each is a constant plus a polynomial of degree 4 in the state.
    quartic = expected or -2
    np.testing.assert_allclose(gradient[0, ::999], 4 * quartic * state[0, ::999], rtol=1e-3)
    assert peak < 6 * state.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: obs.SwapTest([3]).outputs(3), "out of range"),
        (lambda: obs.SwapTest([-1]), "out of range"),
        (lambda: obs.SwapTest([1, 1]), "none twice"),
        (lambda: obs.SwapTest([]), "at least one"),
        (lambda: obs.SwapTest(method="fast"), "method must be"),
        (lambda: obs.SwapTest().value(np.ones((1, 6))), "must have the shape"),
        (lambda: obs.SwapTest().gradient(np.eye(2), np.ones((1, 1))), "values' shape"),
        (lambda: obs.Moment(1), "at least 2"),
        (lambda: obs.Entanglement("entropy"), "measure must be"),
        (lambda: obs.Entanglement("concurrence"), "needs a subset"),
        (lambda: obs.Entanglement("n_tangle").value(np.eye(4)[None] / 4), "is mixed"),
        (lambda: obs.Entanglement("concentratable").outputs(16), "smaller subset"),
        (lambda: obs.BellDynamics().value(np.ones((1, 4, 4)) / 2), "not unitary"),
        (lambda: obs.BellDynamics().value(np.full((1, 2, 2), np.nan)), "not unitary"),
        (lambda: obs.BellDynamics().value(np.eye(4)), "must be unitaries"),
        (lambda: obs.LocalPermutations([[(0, 0)]]), "not a permutation"),
        (lambda: obs.LocalPermutations([[S, S]]).outputs(3), "for 2 qubits"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
