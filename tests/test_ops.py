"""Each function of `ops` means in every framework what it means in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from tfq_ginv import ops

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(0.1, 1, (2, 2, 4, 4)).astype(np.float32)
Z = (X + 1j * Y).astype(np.complex64)

ELEMENTWISE = "abs arctan cos exp isfinite log ones_like sin sqrt square tanh zeros_like"
CASES = {
    **{name: lambda f, x, z: f(x) for name in [*ELEMENTWISE.split(), "stop_gradient"]},
    **{name: lambda f, x, z: f(z) for name in ("conj", "imag", "real")},
    **{name: lambda f, x, z: f(x > 0.3, axis=1) for name in ("all", "any")},
    **{n: lambda f, x, z: f(x, (1, 2), keepdims=True) for n in ("max", "mean", "min", "sum")},
    **{name: lambda f, x, z: f(x, 0.5) for name in ("maximum", "minimum")},
    **{name: lambda f, x, z: f(x, X[:1]) for name in ("equal", "not_equal")},
    **{name: lambda f, x, z: f([x, 2 * x], axis=-1) for name in ("concatenate", "stack")},
    "diagonal": lambda f, x, z: f(x[..., None], axis1=1, axis2=2),
    "diagonal_matrices": lambda f, x, z: f(x),
    "einsum": lambda f, x, z: f("bij,jk->bik", x, Y[0]),
    "pad": lambda f, x, z: f(x, [(0, 0), (1, 2), (0, 1)], "constant"),
    "reshape": lambda f, x, z: f(x, (-1, 8)),
    "softmax": lambda f, x, z: f(x, axis=1),
    "split": lambda f, x, z: f(x, 4, axis=1)[3],
    "swapaxes": lambda f, x, z: f(x, 0, -1),
    "take": lambda f, x, z: f(f(x, [1, 1, 0], axis=0), np.array([[3, 0], [1, 1]]), axis=-2),
    "transpose": lambda f, x, z: f(x, (1, 2, 0)),
    "where": lambda f, x, z: f(x > 0.5, x, 0),
}


@pytest.fixture(params=["tensorflow", "jax", "torch"])
def convert(request):
    pytest.importorskip(request.param)
    return ops.dialect_of(request.param).convert


@pytest.mark.parametrize("name", sorted(ops.FUNCTIONS))
def test_agrees_with_numpy(name, convert):
    expected = CASES[name](getattr(ops, name), X, Z)
    actual = CASES[name](getattr(ops, name), convert(X), convert(Z))
    assert ops.is_tensor(actual)
    assert not ops.is_tensor(expected)
    assert (ops.shape(actual), ops.dtype(actual)) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(ops.to_numpy(actual), expected, rtol=1e-4, atol=1e-5)


def test_division_by_zero_has_a_finite_gradient(convert):
    def quotient(x):
        return ops.divide_no_nan(ops.ones_like(x), x)

    value, gradient = ops.value_and_gradient(quotient, convert(np.float32([0, 2])))
    assert ops.to_numpy(value).tolist() == [0, 0.5]
    assert ops.to_numpy(gradient).tolist() == [0, -0.25]


def test_require(convert):
    ops.require(convert(X) > 0, "unseen")
    with pytest.raises(ValueError, match="too small"):
        ops.require(convert(X) > 0.5, "too small")


def test_require_checks_when_a_traced_function_runs():
    check = tf.function(lambda x: ops.require(x > 0, "too small"))
    check(tf.ones(2))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too small"):
        check(tf.zeros(2))
