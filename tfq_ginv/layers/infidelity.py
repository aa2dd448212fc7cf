"""The infidelity as a Keras loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfq_ginv import ops
from tfq_ginv.layers import functions
from tfq_ginv.layers.frameworks import as_tensor, keras
from tfq_ginv.states import keyed
from tfq_ginv.states.compact import Compact

_ONCE = "The infidelity of two density matrices has a gradient, but no other derivative."


@keras.utils.register_keras_serializable("tfq_ginv")
class Infidelity(keras.losses.Loss):  # type: ignore[name-defined]
    """1 - F, with the fidelity F = (Tr sqrt(sqrt(rho) sigma sqrt(rho)))^2 of target and output.

    F is |<psi|phi>|^2 for pure states, so a global phase does not count. Each side is vectors
    [batch, d] or density matrices [batch, d, d], or both are Dicke states or of one sector. States
    are normalised first. Two density matrices take time O(d^3) a sample, and have only a first
    derivative. The arguments are those of `keras.losses.Loss`.

    >>> zero, plus = np.array([[1, 0j]]), np.array([[1, 1j]]) / np.sqrt(2)
    >>> round(float(Infidelity()(zero, plus)), 6)
    0.5
    """

    def __init__(self, name: str = "infidelity", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> ops.Tensor:
        # The base class makes its arguments real, so it is left only to weigh and reduce.
        losses = 1 - _fidelity(*_as_states(y_true, y_pred))
        return super().__call__(ops.zeros_like(losses), losses, sample_weight)

    def call(self, zeros: ops.Tensor, losses: ops.Tensor) -> ops.Tensor:
        return losses


def _as_states(target: Any, output: Any) -> tuple[ops.Tensor, ops.Tensor]:
    """Both as complex tensors of the output's precision."""
    keys = {key for states in (target, output) if isinstance(states, Mapping) for key in states}
    if len(keys) > 1 or not all(issubclass(keyed(key) or object, Compact) for key in keys):
        raise ValueError(f"Infidelity takes one compact kind of pure state, not {sorted(keys)}.")
    target, output = (x[min(keys)] if isinstance(x, Mapping) else x for x in (target, output))
    output = as_tensor(output)
    dtype = ops.dtype(output)
    target = as_tensor(target, keep_precision=dtype == np.complex128)
    if dtype.kind != "c":
        raise TypeError(f"Infidelity takes a model's complex states, but got {dtype}.")
    sides = {*ops.shape(target)[1:], *ops.shape(output)[1:]} - {None}
    if not {len(target.shape), len(output.shape)} <= {2, 3} or len(sides) > 1:
        raise ValueError(
            "Infidelity takes states [batch, d] or [batch, d, d] with one d, but the target has "
            f"the shape {ops.shape(target)} and the output {ops.shape(output)}."
        )
    return ops.cast(target, dtype), output


def _fidelity(first: ops.Tensor, second: ops.Tensor) -> ops.Tensor:
    first, second = sorted((first, second), key=lambda states: len(states.shape))
    if len(second.shape) == 2:
        amplitude = ops.sum(ops.conj(first) * second, axis=1)
        overlap = amplitude * ops.conj(amplitude)
    elif len(first.shape) == 2:
        overlap = ops.sum(ops.conj(first) * (second @ first[..., None])[..., 0], axis=1)
    else:
        first, second = first + ops.zeros_like(second), second + ops.zeros_like(first)  # Broadcast.
        shape, real = (second.shape[0],), np.finfo(ops.dtype(second)).dtype
        overlap = functions.apply(_root_fidelity, [first, second], shape, real, refusal=_ONCE) ** 2
    return ops.real(overlap) / ops.real(_trace(first) * _trace(second))


def _trace(states: ops.Tensor) -> ops.Tensor:
    if len(states.shape) == 3:
        return ops.sum(ops.diagonal(states, axis1=1, axis2=2), axis=1)
    return ops.sum(states * ops.conj(states), axis=1)


def _root_fidelity(rho: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, functions.PullBack]:
    """sqrt(F) = Tr S, where sqrt(rho) sqrt(sigma) = U S V^dagger.

    Its gradient for rho is sqrt(sigma) V S^-1 V^dagger sqrt(sigma) / 2, and that for sigma is the
    same with rho and U. Differentiating the decompositions would fail at equal eigenvalues.
    """
    root_rho, root_sigma = _square_root(rho), _square_root(sigma)
    left, values, right_adjoint = np.linalg.svd(root_rho @ root_sigma)

    def pull_back(upstream: np.ndarray) -> list[np.ndarray]:
        inverse = np.divide(1, values, out=np.zeros_like(values), where=values > 1e-10)
        scales = (upstream[:, None] * inverse / 2)[:, None]
        factors = root_sigma @ right_adjoint.conj().mT, root_rho @ left
        return [(factor * scales) @ factor.conj().mT for factor in factors]

    return values.sum(axis=1), pull_back


def _square_root(state: np.ndarray) -> np.ndarray:
    """In double precision. Eigenvalues that are only rounding would grow by their root."""
    rounding = 4 * np.finfo(state.dtype).eps
    values, vectors = np.linalg.eigh(state.astype(complex))
    roots = np.sqrt(np.where(values > rounding * values[:, -1:], values, 0))
    return (vectors * roots[:, None]) @ vectors.conj().mT
