"""Local parts add up to their observable, wherever their qubits are put."""

import cirq
import numpy as np
import pytest

from tfq_ginv import observables as obs
from tfq_ginv.observables.base import ANCILLA
from tfq_ginv.observables.permutations import distinct_terms

N = 4
STAY, TURN, BACK = (0, 1, 2), (1, 2, 0), (2, 0, 1)
LOCAL = [
    obs.SwapTest([1, 3]),
    obs.Moment(3, [0, 1, 3]),
    obs.SubsystemPurities([0, 2, 3]),
    obs.Entanglement("impurity", [2]),
    obs.Entanglement("concentratable", [0, 1, 3]),
    obs.Entanglement("n_tangle", [1, 2]),
    obs.Entanglement("meyer_wallach"),
    obs.Entanglement("meyer_wallach", [0, 3]),
    obs.LocalPermutations(distinct_terms(N, 2, 2)),
    obs.LocalPermutations([[STAY] * 4, [TURN, STAY, BACK, (1, 0, 2)]] * 2, [0, 0, 1, 1]),
]
each_observable = pytest.mark.parametrize("observable", LOCAL, ids=lambda one: repr(one)[:50])


def reduced(states, subset):
    return np.array([cirq.density_matrix_from_state_vector(state, subset) for state in states])


def random_states(n):
    return np.array([cirq.testing.random_superposition(2**n, random_state=k) for k in range(2)])


@each_observable
def test_the_parts_add_up(observable):
    states, parts = random_states(N), observable.local_parts(N)
    total = sum(p.observable.value(reduced(states, p.subset)) @ p.weights for p in parts)
    np.testing.assert_allclose(total, observable.value(states), atol=1e-12)
    assert not any(part.observable.needs_pure_states for part in parts)


@each_observable
@pytest.mark.parametrize("places", [(0, 2, 3), (4, 0, 2)])
def test_a_part_reads_any_qubits_of_a_larger_state(observable, places):
    states, rng = random_states(5), np.random.default_rng(0)
    part = observable.local_parts(N)[-1]
    subset = places[: len(part.subset)]
    moved, expected = (
        part.observable.on_subset(subset),
        part.observable.value(reduced(states, subset)),
    )
    np.testing.assert_allclose(moved.value(states), expected, atol=1e-12)
    assert moved.outputs(5) == expected.shape[1]

    upstream, step = rng.normal(size=expected.shape), 1e-6 * states[::-1]
    change = (upstream * (moved.value(states + step) - moved.value(states - step))).sum() / 2
    slope = np.vdot(moved.gradient(states, upstream), step).real
    assert slope == pytest.approx(change, rel=1e-5, abs=1e-14)


@pytest.mark.parametrize(
    "observable", [obs.SubsystemPurities(), obs.LocalPermutations([[TURN, (1, 0, 2)]])]
)
def test_a_moved_observable_is_measured_on_its_new_qubits(observable):
    state, moved = random_states(3)[0], observable.on_subset((2, 0))
    (setting,) = moved.measurement(3)
    qubits = [ANCILLA, *cirq.LineQubit.range(3 * moved.copies)]
    start = cirq.kron([[1, 0]], *[state[None]] * moved.copies)[0]
    final = setting.circuit.final_state_vector(initial_state=start, qubit_order=qubits)
    bits = np.arange(len(final))[:, None] >> np.arange(len(qubits))[::-1] & 1
    mean = abs(final) ** 2 @ setting.outcomes(bits[:, [*map(qubits.index, setting.measured)]])
    np.testing.assert_allclose(mean, moved.value(state[None])[0], atol=1e-10)


@pytest.mark.parametrize(
    "observable",
    [
        obs.SwapTest(),
        obs.BellProjector(),
        obs.Entanglement("n_tangle"),
        obs.LocalPermutations([[TURN] * N]),
    ],
)
def test_an_observable_of_all_qubits_has_no_parts(observable):
    assert observable.local_parts(N) is None
