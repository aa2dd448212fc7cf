"""Arithmetic on jets whose parts lie along the first axis of an array."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sympy.utilities.iterables import multiset_partitions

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


def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Leibniz's rule."""
    return np.array(
        [
            sum(first[part] * second[whole ^ part] for part in subsets(whole))
            for whole in range(len(first))
        ]
    )


def composed(
    derivative: Callable[[Sequence[np.ndarray]], np.ndarray], jet: np.ndarray, part: int
) -> np.ndarray:
    """One part of a function of `jet`, from its mixed derivatives there (Faa di Bruno's rule)."""
    splits = multiset_partitions([*bits(part)]) if part else [[]]
    return sum(derivative([jet[sum(block)] for block in blocks]) for blocks in splits)  # type: ignore[return-value]


def elementwise(derivative: Callable[[int], np.ndarray], jet: np.ndarray) -> np.ndarray:
    """A function of each number of `jet`, from its derivative of each order at the first part."""
    known = [*map(derivative, range(order_of(jet) + 1))]

    def mixed(directions: Sequence[np.ndarray]) -> np.ndarray:
        return math.prod(directions, start=known[len(directions)])

    return np.array([composed(mixed, jet, part) for part in range(len(jet))])


def inverse_norm(vectors: np.ndarray) -> np.ndarray:
    """1 / |vector| along the last axis, which is kept."""
    squares = product(vectors.conj(), vectors).real.sum(axis=-1, keepdims=True)
    return elementwise(lambda k: np.prod(-0.5 - np.arange(k)) * squares[0] ** (-0.5 - k), squares)


def normalised(vectors: np.ndarray) -> np.ndarray:
    return product(vectors, inverse_norm(vectors))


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
