"""Keras losses on quantum states. Keras's own cast their input to real."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

__all__ = ["Infidelity"]

from tfq_ginv.states import keyed
from tfq_ginv.states.compact import Compact

keras = tf.keras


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

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        # The base class makes its arguments real, so it is left only to weigh and reduce.
        losses = 1 - _fidelity(*_as_states(y_true, y_pred))
        return super().__call__(tf.zeros_like(losses), losses, sample_weight)

    def call(self, zeros: tf.Tensor, losses: tf.Tensor) -> tf.Tensor:
        return losses


def _as_states(target: Any, output: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Both as complex tensors of the output's precision."""
    keys = {key for states in (target, output) if isinstance(states, Mapping) for key in states}
    if len(keys) > 1 or not all(issubclass(keyed(key) or object, Compact) for key in keys):
        raise ValueError(f"Infidelity takes one compact kind of pure state, not {sorted(keys)}.")
    target, output = (
        tf.convert_to_tensor(states[min(keys)] if isinstance(states, Mapping) else states)
        for states in (target, output)
    )
    if not output.dtype.is_complex:
        raise TypeError(f"Infidelity takes a model's complex states, but got {output.dtype.name}.")
    sides = {*target.shape[1:], *output.shape[1:]} - {None}
    if not {target.shape.rank, output.shape.rank} <= {2, 3} or len(sides) > 1:
        raise ValueError(
            "Infidelity takes states [batch, d] or [batch, d, d] with one d, but the target has "
            f"the shape {target.shape} and the output {output.shape}."
        )
    return tf.cast(target, output.dtype), output


def _fidelity(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    first, second = sorted((first, second), key=lambda states: states.shape.rank)
    if second.shape.rank == 2:
        amplitude = tf.reduce_sum(tf.math.conj(first) * second, axis=1)
        overlap = amplitude * tf.math.conj(amplitude)
    elif first.shape.rank == 2:
        overlap = tf.reduce_sum(tf.math.conj(first) * tf.linalg.matvec(second, first), axis=1)
    else:
        overlap = tf.square(_root_fidelity(first, second))
    return tf.math.real(overlap / (_trace(first) * _trace(second)))


def _trace(states: tf.Tensor) -> tf.Tensor:
    if states.shape.rank == 3:
        return tf.linalg.trace(states)
    return tf.reduce_sum(states * tf.math.conj(states), axis=1)


def _root_fidelity(rho: tf.Tensor, sigma: tf.Tensor) -> tf.Tensor:
    """sqrt(F) = (Tr[A rho] + Tr[B sigma]) / 2, where A / 2 and B / 2 are its derivatives.

    With sqrt(rho) sqrt(sigma) = U S V^dagger, A = sqrt(sigma) V S^-1 V^dagger sqrt(sigma), and B is
    the same with rho and U. Differentiating the decompositions would fail at equal eigenvalues.
    """
    root_rho, root_sigma = _square_root(rho), _square_root(sigma)
    values, left, right = tf.linalg.svd(root_rho @ root_sigma)
    inverse = tf.cast(tf.where(values > 1e-10, 1 / values, 0), tf.complex128)[:, None]

    def term(state: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
        slope = tf.stop_gradient(tf.matmul(factor * inverse, factor, adjoint_b=True))
        return tf.reduce_sum(tf.math.conj(slope) * tf.cast(state, tf.complex128), axis=(1, 2))

    return tf.cast((term(rho, root_sigma @ right) + term(sigma, root_rho @ left)) / 2, rho.dtype)


def _square_root(state: tf.Tensor) -> tf.Tensor:
    """In double precision. Eigenvalues that are only rounding would grow by their root."""
    rounding = 4 * np.finfo(state.dtype.as_numpy_dtype).eps
    values, vectors = tf.linalg.eigh(tf.cast(tf.stop_gradient(state), tf.complex128))
    values = tf.math.real(values)
    roots = tf.sqrt(tf.where(values > rounding * values[:, -1:], values, 0))
    return tf.matmul(vectors * tf.cast(roots, tf.complex128)[:, None], vectors, adjoint_b=True)
