"""Pauli words as pairs of bit masks (x, z): X on x & ~z, Y on x & z and Z on z & ~x."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import scipy.linalg

from tfq_ginv.engine.primitives import bits
from tfq_ginv.gates.words import LETTER

Word = tuple[int, int]

_NEGLIGIBLE = 1e-14


def word(letters: Iterable[object], targets: Iterable[int]) -> Word:
    """The word with each of `letters`, a string or Cirq's Pauli gates, on its target."""
    x = z = 0
    for letter, target in zip(map(str, letters), targets, strict=True):
        x |= target * (letter in "XY")
        z |= target * (letter in "ZY")
    return x, z


@functools.lru_cache(maxsize=32)
def words(strings: tuple[str, ...], targets: tuple[int, ...]) -> list[Word]:
    """Each string's `word`."""
    found = ([*LETTER.finditer(string)] for string in strings)
    return [
        word([m[0] for m in letters], [targets[m.start()] for m in letters]) for letters in found
    ]


def spread(mask: int, targets: Sequence[int]) -> int:
    """Moves a matrix index's bits onto `targets`, the first of which is the most significant."""
    return sum(targets[-bit.bit_length()] for bit in bits(mask))


def gather(mask: int, targets: Sequence[int]) -> int:
    """The inverse of `spread`."""
    return sum(1 << k for k, target in enumerate(reversed(targets)) if mask & target)


def matrix(pauli: Word, targets: Sequence[int]) -> np.ndarray:
    x, z, rows = gather(pauli[0], targets), gather(pauli[1], targets), 1 << len(targets)
    result = np.zeros((rows, rows), complex)
    for row in range(rows):
        result[row, row ^ x] = (-1j) ** (x & z).bit_count() * (-1) ** (row & z).bit_count()
    return result


def expansion(hermitian: np.ndarray) -> list[tuple[Word, float]]:
    """The words of a Hermitian matrix, on the bits of its index, with their coefficients."""
    return _expansion(hermitian.astype(complex).tobytes(), len(hermitian))


@functools.lru_cache(maxsize=1024)
def _expansion(data: bytes, size: int) -> list[tuple[Word, float]]:
    hermitian, index = np.frombuffer(data, complex).reshape(size, size), np.arange(size)
    table = hermitian[index, index ^ index[:, None]] @ scipy.linalg.hadamard(size) / size
    return [
        ((x, z), (table[x, z] * 1j ** (x & z).bit_count()).real)
        for x, z in np.argwhere(np.abs(table) > _NEGLIGIBLE).tolist()
    ]


def clusters(words: Sequence[Word]) -> list[list[int]]:
    """Splits the words' indices as finely as leaves every two parts commuting."""
    touching: dict[tuple[bool, int], int] = {}
    for k, (x, z) in enumerate(words):
        for key in (*((True, bit) for bit in bits(x)), *((False, bit) for bit in bits(z))):
            touching[key] = touching.get(key, 0) | 1 << k
    parts, unseen = [], (1 << len(words)) - 1
    while unseen:
        part, frontier = [], unseen & -unseen
        while frontier:
            unseen &= ~frontier
            k = (frontier & -frontier).bit_length() - 1
            part.append(k)
            clashes, (x, z) = 0, words[k]
            for key in (*((False, bit) for bit in bits(x)), *((True, bit) for bit in bits(z))):
                clashes ^= touching.get(key, 0)
            frontier = frontier & (frontier - 1) | clashes & unseen
        parts.append(part)
    return parts
