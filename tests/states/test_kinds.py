"""Conversions against Kronecker products, and their pull-backs against differences."""

import cirq
import numpy as np
import pytest

from tfq_ginv import engine, states

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape) + 1j * RNG.normal(size=shape)


VECTOR, MATRIX, START, SYMMETRIC = normal(1, 4), normal(1, 4, 4), normal(16), normal(1, 3)
TRIPLET = SYMMETRIC[0, [0, 1, 1, 2]] * [1, 0.5**0.5, 0.5**0.5, 1]
CASES = {
    "outer": (
        states.Vectors(VECTOR),
        lambda s: s.to(states.Densities),
        np.outer(VECTOR, VECTOR.conj()),
    ),
    "dicke": (
        states.Dicke(SYMMETRIC),
        lambda s: s.to(states.Densities),
        np.outer(TRIPLET, TRIPLET.conj()),
    ),
    "vector copies": (
        states.Vectors(VECTOR),
        lambda s: s.copies(3, 1),
        cirq.kron([[1, 0]], *[VECTOR] * 3)[0],
    ),
    "matrix copies": (
        states.Densities(MATRIX),
        lambda s: s.copies(2, 1),
        cirq.kron(np.diag([1, 0]), *[MATRIX[0]] * 2),
    ),
    "partial trace": (
        states.Densities(MATRIX),
        lambda s: s.reduced([1]),
        MATRIX[0, :2, :2] + MATRIX[0, 2:, 2:],
    ),
    "dynamics": (
        states.Unitaries(MATRIX),
        lambda s: s.on_both_halves(START),
        np.kron(MATRIX[0], MATRIX[0]) @ START,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_conversion_and_its_pull_back(name):
    given, convert, wanted = CASES[name]
    result, pull_back = convert(given)
    np.testing.assert_allclose(result.array[0], wanted, atol=1e-12)
    upstream, step = normal(*result.array.shape), normal(*given.array.shape)
    ahead, behind = (convert(given.like(given.array + h * step))[0].array for h in (1e-6, -1e-6))
    change = np.vdot(upstream, ahead - behind).real / 2e-6
    assert np.vdot(pull_back(upstream), step).real == pytest.approx(change, rel=1e-6)


def test_a_kind_is_never_narrowed():
    with pytest.raises(ValueError, match="needs state vectors, but got density matrices"):
        states.Densities(MATRIX).to(states.Vectors)


def test_check_states_names_the_sample():
    engine.check_states(np.eye(2, dtype=complex))
    with pytest.raises(ValueError, match="State 1 of the batch is not normalised"):
        engine.check_states(np.diag([1, 2j]))
