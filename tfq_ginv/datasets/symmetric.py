"""Families of symmetric states to tell apart, on any number of qubits."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfq_ginv import limits
from tfq_ginv.datasets import streams
from tfq_ginv.spin.states import (
    coherent_state,
    dicke_state,
    ghz_state,
    randomly_turned,
    squeezed_state,
)
from tfq_ginv.states import Dicke

_FAMILIES: dict[str, Callable[[int, np.ndarray, np.ndarray], np.ndarray]] = {
    "dicke": lambda n, u, _: dicke_state(n, 1 + np.floor(u * (n - 1))),
    "ghz": lambda n, _, angle: ghz_state(n, angle),
    "coherent": lambda n, _, angle: coherent_state(n, np.pi / 2, angle),
    "squeezed": lambda n, u, angle: squeezed_state(
        n, (1 + u) / 2 * 3 ** (1 / 6) * n ** (-2 / 3), angle
    ),
}


def symmetric_states(
    n: int,
    size: int,
    seed: int | None = 0,
    *,
    families: Sequence[str] = tuple(_FAMILIES),
    rotate: bool = True,
    form: str = "dicke",
    dtype: str = "complex64",
) -> tf.data.Dataset:
    """Symmetric states, each labelled with the place of its family in `families`.

    Args:
        families: "dicke" has 1 to n - 1 ones, and "ghz" a random phase. "coherent" points anywhere
            on the equator, and "squeezed" is that, twisted by half to all of the best amount.
        rotate: Turns all qubits of each state by one random rotation, so that no axis is special.
        form: "dicke" gives {"dicke": [n + 1]}. "states" gives the same states as [2^n].

    >>> symmetric_states(200, size=8).element_spec[0]["dicke"].shape.as_list()
    [201]
    """
    streams.check_request(n, size, form, ("dicke", "states"))
    if not 2 <= n <= limits.DICKE_SAMPLE_QUBITS:
        raise ValueError(f"n must be from 2 to {limits.DICKE_SAMPLE_QUBITS}, got {n}.")
    names = tuple(families)
    if not names or len(set(names) & set(_FAMILIES)) < len(names):
        raise ValueError(f"families must be distinct names from {[*_FAMILIES]}, got {families!r}.")

    def sample(rng: np.random.Generator, label: int, count: int) -> np.ndarray:
        states = _FAMILIES[names[label]](n, rng.random(count), rng.uniform(0, 2 * np.pi, count))
        return randomly_turned(rng, states) if rotate else states

    spec = tf.TensorSpec([n + 1], streams.complex_dtype(dtype))
    dataset = streams.stream(sample, spec, size, seed, len(names))

    @tf.autograph.experimental.do_not_convert
    def shaped(state: tf.Tensor, label: tf.Tensor) -> tuple:
        if form == "dicke":
            return {"dicke": state}, label
        full = tf.numpy_function(_expanded, [state], spec.dtype, stateful=False)
        return tf.ensure_shape(full, [2**n]), label

    return dataset.map(shaped)


def _expanded(state: np.ndarray) -> np.ndarray:
    return Dicke(state[None]).expanded()[0]
