"""Pauli words as pairs of bit masks (x, z): X on x & ~z, Y on x & z and Z on z & ~x.

A qubit is the mask of its one bit, called a target. In a matrix the first target is the most
significant.
"""

import collections
import functools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import scipy.linalg
import scipy.sparse

Word = tuple[int, int]

_NEGLIGIBLE = 1e-14
_LETTER = re.compile("[XYZ]")
_X_BITS, _Z_BITS = str.maketrans("IXYZ", "0110"), str.maketrans("IXYZ", "0011")


def bits(mask: int) -> Iterator[int]:
    """The set bits of `mask`, each as a mask, lowest first."""
    while mask:
        yield mask & -mask
        mask &= mask - 1


def spread(mask: int, targets: Sequence[int]) -> int:
    """Moves a matrix index's bits onto `targets`."""
    return sum(targets[-bit.bit_length()] for bit in bits(mask))


def gather(mask: int, targets: Sequence[int]) -> int:
    """The inverse of `spread`."""
    return sum(1 << k for k, target in enumerate(reversed(targets)) if mask & target)


def independent_count(vectors: Iterable[int]) -> int:
    """The rank of some bit vectors, modulo 2."""
    pivots: dict[int, int] = {}
    for vector in vectors:
        while vector.bit_length() in pivots:
            vector ^= pivots[vector.bit_length()]
        if vector:
            pivots[vector.bit_length()] = vector
    return len(pivots)


def masks(string: str) -> Word:
    """The word of a string such as "XIZ", on the bits of its matrix's index."""
    return int("0" + string.translate(_X_BITS), 2), int("0" + string.translate(_Z_BITS), 2)


def word(letters: Iterable[object], targets: Iterable[int]) -> Word:
    """The word with each of `letters`, a string or Cirq's Pauli gates, on its target."""
    x = z = 0
    for letter, target in zip(map(str, letters), targets, strict=True):
        x |= target * (letter in "XY")
        z |= target * (letter in "ZY")
    return x, z


@functools.lru_cache(maxsize=32)
def words(strings: tuple[str, ...], targets: tuple[int, ...]) -> list[Word]:
    """Each string's `word`, in a time set by the letters that are not I."""
    found = ([*_LETTER.finditer(string)] for string in strings)
    return [
        word([m[0] for m in letters], [targets[m.start()] for m in letters]) for letters in found
    ]


def row_entries(pauli: Word, rows: np.ndarray) -> np.ndarray:
    """The one entry that the word's matrix has in each of `rows`. Its column is row ^ x."""
    x, z = pauli
    phase = (1 + 0j, -1j, -1 + 0j, 1j)[(x & z).bit_count() % 4]
    return np.where(np.bitwise_count(rows & z) & 1, -phase, phase)


def matrix(pauli: Word, targets: Sequence[int]) -> np.ndarray:
    x, z = gather(pauli[0], targets), gather(pauli[1], targets)
    rows = np.arange(1 << len(targets))
    result = np.zeros((len(rows), len(rows)), complex)
    result[rows, rows ^ x] = row_entries((x, z), rows)
    return result


def word_matrix(string: str) -> scipy.sparse.csr_array:
    """The sparse matrix of a string such as "XIZ"."""
    pauli, bounds = masks(string), np.arange(2 ** len(string) + 1)
    rows = bounds[:-1]
    entries = row_entries(pauli, rows)
    return scipy.sparse.csr_array((entries, rows ^ pauli[0], bounds), shape=(len(rows),) * 2)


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


def anticommute(first: Sequence, second: Sequence) -> bool:
    """Whether two words do. Anything after their two masks is ignored."""
    return ((first[0] & second[1]) ^ (first[1] & second[0])).bit_count() % 2 == 1


@functools.lru_cache(maxsize=1 << 16)
def positions(mask: int) -> tuple[int, ...]:
    """Numbers for the set bits, which unlike their masks stay small in a wide register."""
    return tuple(bit.bit_length() for bit in bits(mask))


class WordSet:
    """Words that can be held against another all at once, in a time set by its letters."""

    def __init__(self, words: Iterable[Word] = ()) -> None:
        self._words: set[Word] = set()
        self._next = 1
        # Bit k of `_with_x[position]` says whether word k has X or Y there.
        self._with_x: dict[int, int] = collections.defaultdict(int)
        self._with_z: dict[int, int] = collections.defaultdict(int)
        for pauli in words:
            self._append(pauli)

    def add(self, words: Iterable[Word]) -> None:
        """Appends those that are new."""
        for pauli in words:
            if pauli not in self._words:
                self._append(pauli)

    def _append(self, pauli: Word) -> None:
        self._words.add(pauli)
        for mask, table in zip(pauli, (self._with_x, self._with_z), strict=True):
            for position in positions(mask):
                table[position] |= self._next
        self._next <<= 1

    def clashing(self, pauli: Word) -> int:
        """A mask with bit k set if `pauli` anticommutes with word k."""
        found = 0
        for position in positions(pauli[0]):
            found ^= self._with_z[position]
        for position in positions(pauli[1]):
            found ^= self._with_x[position]
        return found

    def clashes(self, words: Iterable[Word]) -> bool:
        """Whether any of `words` anticommutes with any of these."""
        return any(map(self.clashing, words))


def commute(words: Sequence[Word]) -> bool:
    """Whether every two of these words commute."""
    return not WordSet(words).clashes(words)


def clusters(words: Sequence[Word]) -> list[list[int]]:
    """Splits the words' indices as finely as leaves every two parts commuting."""
    clashes, parts, unseen = WordSet(words).clashing, [], (1 << len(words)) - 1
    while unseen:
        part, frontier = [], unseen & -unseen
        while frontier:
            unseen &= ~frontier
            k = (frontier & -frontier).bit_length() - 1
            part.append(k)
            frontier = frontier & (frontier - 1) | clashes(words[k]) & unseen
        parts.append(part)
    return parts


def commuting_parts(pieces: Sequence[Sequence[Word]]) -> list[list[int]]:
    """Puts each piece's index into the first part with whose words all of its own commute."""
    clashes, start = WordSet(pauli for piece in pieces for pauli in piece).clashing, 0
    parts: list[list[int]] = []
    held: list[int] = []
    for index, piece in enumerate(pieces):
        barred = functools.reduce(int.__or__, map(clashes, piece), 0)
        home = next((k for k, members in enumerate(held) if not members & barred), len(held))
        if home == len(held):
            parts.append([])
            held.append(0)
        parts[home].append(index)
        held[home] |= (1 << len(piece)) - 1 << start
        start += len(piece)
    return parts
