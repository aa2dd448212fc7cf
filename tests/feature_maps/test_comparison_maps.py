import functools

import cirq
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import feature_maps as fm
from tfq_ginv.compilation.synthesis import state_circuit


def test_rotations_and_towers_are_product_states():
    def product(half_angles):
        return functools.reduce(np.kron, [[np.cos(t), np.sin(t)] for t in half_angles])

    rotation = fm.Rotation(3, num_features=2).states([[0.4, 1.0]])
    np.testing.assert_allclose(rotation[0], product([0.2, 0.5, 0.2]), atol=1e-12)
    np.testing.assert_allclose(fm.Tower(3).states([0.4])[0], product([0.4, 0.8, 1.2]), atol=1e-12)


def test_the_phase_map_turns_integers_into_basis_states():
    np.testing.assert_allclose(fm.Phase(3).states(np.arange(8)), np.eye(8), atol=1e-12)
    waves = np.exp(2j * np.pi * 0.3 * np.arange(8) / 8) / np.sqrt(8)
    np.testing.assert_allclose(fm.Phase(3, fourier=False).states([0.3])[0], waves, atol=1e-12)


def test_chebyshev_states_are_orthonormal_at_the_nodes():
    chebyshev, nodes = fm.Chebyshev(3), np.polynomial.chebyshev.chebpts1(8)
    states = chebyshev.states(nodes)
    np.testing.assert_allclose(states @ states.T, np.eye(8), atol=1e-12)
    np.testing.assert_allclose(chebyshev.success_probability(nodes), 0.5)
    polynomials = np.polynomial.chebyshev.chebvander(nodes, 7)
    np.testing.assert_allclose(2 * states[:, 1:], polynomials[:, 1:], atol=1e-12)


@pytest.mark.parametrize("end", [-1.0, 1.0])
def test_the_chebyshev_gradient_holds_at_the_ends(end):
    chebyshev, upstream = fm.Chebyshev(2), np.array([[1.0, -2, 0.5, 3]])
    inner, outer = chebyshev.states([end * (1 - 1e-7), end]).real @ upstream[0]
    expected = (outer - inner) / (end * 1e-7)
    assert chebyshev.gradient([end], upstream).item() == pytest.approx(expected, rel=1e-4)


@settings(max_examples=30)
@given(
    st.lists(st.sampled_from([0, 0, 1, -1, -0.3, 2j, 1 - 1j]), min_size=8, max_size=8).filter(any)
)
def test_any_state_can_be_prepared(amplitudes):
    state = np.divide(amplitudes, np.linalg.norm(amplitudes))
    circuit = state_circuit(state, cirq.LineQubit.range(3))
    np.testing.assert_allclose(circuit.final_state_vector(dtype=np.complex128), state, atol=1e-12)


def test_amplitudes_of_any_size_are_normalised():
    states = fm.Amplitude(1).states([[3e200, 4e200], [3e-200, -4e-200]])
    np.testing.assert_allclose(states, [[0.6, 0.8], [0.6, -0.8]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fm.Amplitude(1).states([[1, 0], [0, 0]]), "Row 1 of x is the zero vector"),
        (lambda: fm.Amplitude(1, num_features=3), "hold 2 features"),
        (lambda: fm.Chebyshev(2).states([1.01]), "outside"),
        (lambda: fm.Rotation(2, "W"), "axis must be"),
        (lambda: fm.Rotation(2, num_features=3), "cannot read"),
        (lambda: fm.Rotation(35).states([0]), "too large"),
        (
            lambda: fm.CircuitMap(cirq.Circuit(cirq.X(cirq.q(0)) ** sympy.Symbol("w")), ["x"]),
            "name",
        ),
    ],
)
def test_bad_input_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
