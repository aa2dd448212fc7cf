"""States with a definite number of ones."""

import functools
import math
import re
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import numpy.typing as npt

from tfq_ginv import limits
from tfq_ginv.checks import integer, positive_integer
from tfq_ginv.states import arrays
from tfq_ginv.states.base import PullBack
from tfq_ginv.states.compact import Compact, ones_of_indices
from tfq_ginv.states.dense import Vectors, of

_KEY = re.compile(r"sector_([1-9][0-9]{0,5})_(0|[1-9][0-9]{0,5})")


class Sector(Compact):
    """The amplitudes of the bit strings that have `ones` ones, in the order of a state vector.

    C(n, ones) does not tell n, so each sector is a kind of its own: `Sector.of(n, ones)`.

    Attributes:
        key: What layers call it, such as "sector_40_2" for two ones on 40 qubits.
        size: The number of amplitudes, C(n, ones).

    >>> kind = Sector.of(3, 1)
    >>> kind.key, kind.size, kind.bits().tolist()
    ('sector_3_1', 3, [[0, 0, 1], [0, 1, 0], [1, 0, 0]])
    >>> kind.from_bits([[0, 1, 0]]).expanded().real.tolist()
    [[0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0]]
    """

    description = "a sector's amplitudes"
    key: ClassVar[str]
    qubits: ClassVar[int]
    ones: ClassVar[int]
    size: ClassVar[int]

    def __init__(self, amplitudes: npt.ArrayLike) -> None:
        if type(self) is Sector:
            raise TypeError("Say which sector these are in: Sector.of(n, ones)(amplitudes).")
        super().__init__(amplitudes)
        self.qubit_count(self.array.shape)

    @staticmethod
    def of(n: int, ones: int) -> "type[Sector]":
        """The kind of the states that have `ones` ones on `n` qubits."""
        n, ones = positive_integer(n, "n"), integer(ones, "ones", least=0)
        limits.require_at_most(n, limits.REGISTER_QUBITS, "qubits")
        if ones > n:
            raise ValueError(f"{n} qubits cannot hold {ones} ones.")
        return _kind(n, ones)

    @staticmethod
    def named(key: str) -> "type[Sector] | None":
        """The kind that has this `key`, if it is a sector's."""
        match = _KEY.fullmatch(key)
        return Sector.of(*map(int, match.groups())) if match else None

    @property
    def n(self) -> int:
        return self.qubits

    @classmethod
    def qubit_count(cls, shape: Sequence[int | None]) -> int:
        if len(shape) != 2 or shape[1] != cls.size:
            raise ValueError(
                f"The amplitudes of {cls.ones} ones on {cls.qubits} qubits must be "
                f"[batch, C({cls.qubits}, {cls.ones})], but are {list(shape)}."
            )
        return cls.qubits

    @classmethod
    def bits(cls) -> np.ndarray:
        """The bit string of each amplitude, [size, n]."""
        limits.require_memory(cls.size * cls.qubits, "Listing the bit strings of a sector")
        found = np.zeros((cls.size, cls.qubits), np.int8)
        np.put_along_axis(found[:, ::-1], occupied(cls.qubits, cls.ones), 1, axis=1)
        return found

    @classmethod
    def places(cls, bits: np.ndarray) -> np.ndarray:
        """Where the amplitude of each row of `bits` stands: the inverse of `bits()`."""
        positions = np.nonzero(bits[:, ::-1])[1].reshape(len(bits), cls.ones)
        return ranks(positions, cls.qubits, cls.ones)

    @classmethod
    def from_bits(cls, bits: npt.ArrayLike) -> "Sector":
        """A basis state for each row of `bits`, [batch, n]."""
        bits = np.asarray(bits)
        is_binary = bits.shape[1:] == (cls.qubits,) and np.isin(bits, (0, 1)).all()
        if not is_binary or (bits.sum(axis=1) != cls.ones).any():
            raise ValueError(f"`bits` must be [batch, {cls.qubits}], with {cls.ones} ones a row.")
        limits.require_memory(16 * len(bits) * cls.size, f"A batch of {len(bits)} such states")
        amplitudes = np.zeros((len(bits), cls.size), complex)
        amplitudes[np.arange(len(bits)), cls.places(bits)] = 1
        return cls(amplitudes)

    @classmethod
    def from_vectors(cls, vectors: npt.ArrayLike) -> "Sector":
        """The same states without their zeros. They are [batch, 2^n], and lie in this sector."""
        states = of(vectors)
        if not isinstance(states, Vectors) or states.n != cls.qubits:
            shape = list(states.array.shape)
            raise ValueError(f"`vectors` must be [batch, 2^{cls.qubits}], but are {shape}.")
        kept = cls(states.array[:, cls.indices()])
        lost = np.sqrt(arrays.squared_norms(states.array - kept.expanded()))
        for sample in np.flatnonzero(~(lost <= 1e3 * np.finfo(states.array.dtype).eps)):
            raise ValueError(
                f"State {sample} of the batch has a part of norm {lost[sample]:.2g} with another "
                f"number of ones than {cls.ones}."
            )
        return kept

    @classmethod
    def indices(cls) -> np.ndarray:
        """Where each amplitude stands in a state vector."""
        return np.flatnonzero(ones_of_indices(cls.qubits) == cls.ones)

    def widened(self) -> tuple[Vectors, PullBack]:
        size = (len(self) * self.array.itemsize + 3) << self.n
        limits.require_memory(size, f"Leaving the sector of {self.ones} ones on {self.n} qubits")
        indices, vectors = self.indices(), np.zeros((len(self), 1 << self.n), self.array.dtype)
        vectors[:, indices] = self.array
        return Vectors(vectors), lambda gradient: gradient[:, indices]


@functools.cache
def _kind(n: int, ones: int) -> type[Sector]:
    key = f"sector_{n}_{ones}"
    fields = {"key": key, "qubits": n, "ones": ones, "size": math.comb(n, ones)}
    place = {"__module__": __name__, "__qualname__": key}
    return type(f"Sector.of({n}, {ones})", (Sector,), fields | place)


def __getattr__(name: str) -> type[Sector]:
    """Each kind stands in this module under its key, where pickle looks for it."""
    if kind := Sector.named(name):
        return kind
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def occupied(n: int, ones: int) -> np.ndarray:
    """For each bit string of a sector, in order, the ascending positions of its ones.

    Position 0 is the least significant bit, which is the last qubit.
    """
    size = math.comb(n, ones)
    dtype = np.min_scalar_type(n)
    limits.require_memory(size * (ones * dtype.itemsize + 24), "Listing the states of a sector")
    table, rest = _binomials(n, ones), np.arange(size)
    positions = np.empty((ones, size), dtype)
    for k in reversed(range(ones)):
        positions[k] = np.searchsorted(table[k + 1], rest, side="right") - 1
        rest -= table[k + 1, positions[k]]
    return positions.T


def ranks(positions: np.ndarray, n: int, ones: int) -> np.ndarray:
    """The inverse of `occupied`. Rows with fewer columns have their other ones as low as can be."""
    table, total = _binomials(n, ones), np.zeros(len(positions), np.int64)
    for k, column in enumerate(positions.T, ones - positions.shape[1] + 1):
        total += table[k, column]
    return total


@functools.lru_cache(maxsize=16)
def _binomials(n: int, ones: int) -> np.ndarray:
    """C(p, k) as [k, p]. No rank holds one above the sector's size, so those are cut off."""
    size = math.comb(n, ones)
    limits.require_at_most(size, limits.SECTOR_AMPLITUDES, "amplitudes in the sector")
    table = np.zeros((ones + 1, n + 1), np.int64)
    table[0] = 1
    for k in range(1, ones + 1):
        table[k, 1:] = np.minimum(np.cumsum(table[k - 1, :-1]), size)
    return table
