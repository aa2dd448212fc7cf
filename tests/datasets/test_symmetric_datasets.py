import functools

import cirq
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfq_ginv import datasets
from tfq_ginv.engine import Dicke

angles = st.floats(-7, 7, allow_subnormal=False)


def full(state):
    return Dicke(state[None]).expanded()[0]


def arrays(dataset):
    inputs, labels = next(dataset.batch(10_000).as_numpy_iterator())
    return inputs["dicke"] if isinstance(inputs, dict) else inputs, labels


def spin_moments(states):
    """<J_a> and <J_a J_b>, from the ladder operator."""
    n = states.shape[1] - 1
    ones = np.arange(n + 1)
    up = np.diag(np.sqrt(ones[1:] * (n + 1 - ones[1:])), 1)
    turned = np.array([(up + up.T) / 2, (up - up.T) / 2j, np.diag(n / 2 - ones)]) @ states.T
    means = np.einsum("sk,aks->sa", states.conj(), turned).real
    return means, np.einsum("aks,bks->sab", turned.conj(), turned).real


@given(st.integers(1, 5), angles, angles)
def test_a_coherent_state_is_a_product(n, polar, azimuth):
    one = [np.cos(polar / 2), np.exp(1j * azimuth) * np.sin(polar / 2)]
    found = full(datasets.coherent_state(n, polar, azimuth))
    np.testing.assert_allclose(found, functools.reduce(np.kron, [one] * n), atol=1e-13)


def test_named_states_are_those_that_circuits_prepare():
    q = cirq.LineQubit.range(3)
    ghz = cirq.Circuit(cirq.H(q[0]), cirq.S(q[0]), cirq.CNOT(*q[:2]), cirq.CNOT(*q[1:]))
    np.testing.assert_allclose(full(datasets.ghz_state(3, np.pi / 2)), ghz.unitary()[:, 0])
    np.testing.assert_allclose(full(datasets.dicke_state(3, 1)) * 3**0.5, [0, 1, 1, 0, 1, 0, 0, 0])
    twist = (cirq.ZZ ** (0.4 / np.pi)).on_each(q[:2], q[1:], q[::2])
    expected = cirq.Circuit(cirq.H.on_each(q), twist).unitary()[:, 0]
    cirq.testing.assert_allclose_up_to_global_phase(
        full(datasets.squeezed_state(3, 0.4)), expected, atol=1e-12
    )


def test_arguments_broadcast_and_norms_hold_on_thousands_of_qubits():
    states = datasets.coherent_state(4000, [[0], [1], [np.pi]], [0.1, 0.2])
    assert states.shape == (3, 2, 4001)
    np.testing.assert_allclose(np.linalg.norm(states, axis=-1), 1, atol=1e-12)


@pytest.mark.parametrize("rotate", [False, True])
def test_each_family_has_its_spin_moments(rotate):
    n = 100
    states, labels = arrays(datasets.symmetric_states(n, 400, rotate=rotate, dtype="complex128"))
    assert labels.tolist() == [0, 1, 2, 3] * 100
    means, seconds = spin_moments(states)
    lengths = np.linalg.norm(means, axis=1)
    variances = np.linalg.eigvalsh(seconds - means[:, :, None] * means[:, None])
    dicke, ghz, coherent, squeezed = (labels == label for label in range(4))
    np.testing.assert_allclose(variances[dicke, 0], 0, atol=1e-8)
    assert lengths[dicke].max() < n / 2 - 0.5
    np.testing.assert_allclose(variances[ghz], [[n / 4, n / 4, n**2 / 4]] * 100)
    np.testing.assert_allclose(lengths[coherent], n / 2)
    assert (n * variances[squeezed, 0] / lengths[squeezed] ** 2).max() < 0.25
    heights = means[coherent, 2] / (n / 2)
    assert np.mean(heights**2) == pytest.approx(rotate / 3, abs=0.1)


def test_forms_hold_the_same_states_and_seeds_decide_them():
    make = functools.partial(datasets.symmetric_states, 5, 9, families=["ghz", "squeezed"])
    compact, labels = arrays(make())
    assert (compact.dtype, len(make()), labels.max()) == (np.complex64, 9, 1)
    np.testing.assert_array_equal(arrays(make(form="states"))[0], Dicke(compact).expanded())
    assert not np.allclose(arrays(make(seed=1))[0], compact)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.symmetric_states(1, 4), "from 2"),
        (lambda: datasets.symmetric_states(4, 0), "size"),
        (lambda: datasets.symmetric_states(40, 4, form="states"), "at most 26"),
        (lambda: datasets.symmetric_states(4, 4, families="ghz"), "distinct names"),
        (lambda: datasets.symmetric_states(4, 4, families=["ghz", "ghz"]), "distinct names"),
        (lambda: datasets.dicke_state(4, [1, 5]), "0 to 4"),
        (lambda: datasets.ghz_state(4, 1j), "real"),
        (lambda: datasets.squeezed_state(4, np.nan), "finite"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
