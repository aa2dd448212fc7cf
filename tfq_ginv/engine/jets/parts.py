"""Arithmetic on jets whose parts lie along the first axis of an array."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tfq_ginv.paulis import bits

_LEAST_EXPONENT = -40  # so that two steps together fit single precision


class NoDerivativeError(ValueError):
    """A derivative was needed that something in the model does not have."""


def order_of(parts: Sequence[object] | np.ndarray) -> int:
    return len(parts).bit_length() - 1


def subsets(mask: int) -> Iterator[int]:
    return (part for part in range(mask + 1) if part & mask == part)


def along(point: np.ndarray, directions: Sequence[np.ndarray]) -> np.ndarray:
    """The jet point + sum_i e_i directions[i]."""
    jet = np.zeros((1 << len(directions), *point.shape), point.dtype)
    jet[0] = point
    for i, direction in enumerate(directions):
        jet[1 << i] = direction
    return jet


def only_last(part: np.ndarray, count: int) -> np.ndarray:
    """The jet of `count` parts that are zero but for the last."""
    jet = np.zeros((count, *part.shape), part.dtype)
    jet[-1] = part
    return jet


def product(
    first: np.ndarray, second: np.ndarray, times: Callable[..., np.ndarray] = np.multiply
) -> np.ndarray:
    """Leibniz's rule, for any bilinear `times`."""
    return np.array(
        [
            sum(times(first[part], second[whole ^ part]) for part in subsets(whole))
            for whole in range(len(first))
        ]
    )


def power(jet: np.ndarray, exponent: float) -> np.ndarray:
    """The binomial series, which ends at the jet's order."""
    small = jet / jet[0]
    small[0] = 0
    term = along(jet[0] ** exponent, [0 * jet[0]] * order_of(jet))
    total = term
    for k in range(order_of(jet)):
        term = product(term, small) * (exponent - k) / (k + 1)
        total = total + term
    return total


def norms(parts: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Of each part's samples, [parts, batch]."""
    flat = (part.reshape(len(part), part[:1].size) for part in parts)
    return np.array([np.sqrt(np.square(abs(one), dtype=float).sum(axis=1)) for one in flat])


def steps_for(sizes: np.ndarray) -> np.ndarray:
    """For each part and sample, a product of steps t_i that keeps t * sizes within 1.

    The steps are powers of two, so scaling by them rounds nothing.
    """
    rates = np.zeros((order_of(sizes), sizes.shape[1]))
    for part in range(1, len(sizes)):
        members = [bit.bit_length() - 1 for bit in bits(part)]
        rates[members] = np.maximum(rates[members], sizes[part] ** (1 / len(members)))
    steps = np.ones((1, sizes.shape[1]))
    for exponents in np.frexp(rates)[1].clip(_LEAST_EXPONENT):
        steps = np.concatenate([steps, np.ldexp(steps, -exponents)])
    return steps


def scaled(factors: np.ndarray, array: np.ndarray) -> np.ndarray:
    """`array` times a factor for each index of its leading axes, in its own precision."""
    shape = factors.shape + (1,) * (array.ndim - factors.ndim)
    return array * factors.astype(array.real.dtype).reshape(shape)
