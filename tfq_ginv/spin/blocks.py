"""Operators that treat all qubits alike, as one block for each total spin j, of size 2j + 1.

A block is the Dicke basis of 2j qubits beside singlets on all the others. The blocks of an operator
lie in one row, the largest first and each by rows: (n + 1)(n + 2)(n + 3) / 6 entries in all.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from tfq_ginv.spin import dicke
from tfq_ginv.spin.coupling import clebsch_gordan, sizes
from tfq_ginv.spin.dicke import Kind


def entry_count(n: int) -> int:
    return math.comb(n + 3, 3)


@functools.lru_cache(maxsize=1024)
def places(n: int) -> dict[int, slice]:
    """Where the block of each size lies in a row."""
    ends = itertools.accumulate(size**2 for size in sizes(n))
    return {size: slice(end - size**2, end) for size, end in zip(sizes(n), ends, strict=True)}


def split(rows: np.ndarray, n: int) -> list[np.ndarray]:
    """Views [batch, size, size] of the blocks of [batch, entries]."""
    return [rows[:, place].reshape(len(rows), size, size) for size, place in places(n).items()]


def hermitian_part(rows: np.ndarray, n: int) -> np.ndarray:
    result = np.empty(rows.shape, rows.dtype)
    for block, part in zip(split(rows, n), split(result, n), strict=True):
        part[:] = (block + block.conj().swapaxes(1, 2)) / 2
    return result


def multiplicity(n: int, size: int) -> int:
    """In how many ways n qubits make this spin."""
    return math.comb(n + 1, (n + 1 - size) // 2) * size // (n + 1)


def _beside_singlets(n: int, size: int, kind: Kind) -> Iterator[tuple[int, Kind]]:
    """The sum of all words of a kind, as multiples of such sums on the qubits in no singlet.

    A word has a value on a singlet only if it has the same letter on both qubits, and XX, YY and ZZ
    all have the value -1.
    """
    singlets = (n + 1 - size) // 2
    for x, y, z in itertools.product(*(range(count // 2 + 1) for count in kind)):
        rest = kind[0] - 2 * x, kind[1] - 2 * y, kind[2] - 2 * z
        if x + y + z <= singlets and sum(rest) < size:
            yield (-1) ** (x + y + z) * dicke.word_count(singlets, (x, y, z)), rest


def spectrum(n: int, size: int, weight: int) -> np.ndarray:
    """The diagonal, in one block, of the sum of all products of `weight` Zs."""
    total = np.zeros(size, object)
    for count, (_, _, rest) in _beside_singlets(n, size, (0, 0, weight)):
        total += count * dicke.whole_spectrum(size - 1, rest)
    return total.astype(float)


def mean_word(n: int, size: int, kind: Kind) -> np.ndarray:
    """The mean of all words of a kind, in one block. No term of the sum is larger than 1."""
    matrix, words = np.zeros((size, size), complex), dicke.word_count(n, kind)
    for count, rest in _beside_singlets(n, size, kind):
        share = count * dicke.word_count(size - 1, rest) / words
        matrix += share * dicke.kind_matrix(size - 1, rest).toarray()
    return matrix


def summed_over_qubits(n: int, superoperator: np.ndarray) -> scipy.sparse.csr_array:
    """The sum over the qubits of a one-qubit map, as a matrix on the blocks of a state.

    On a state that treats all qubits alike, that is n times: split a qubit off, apply the map, and
    couple the qubit back. So it links each spin only to its neighbours.
    """
    joins, splits = _last_qubit(n)
    terms = (
        n * superoperator[after, before] * (joins[after] @ splits[before])
        for after, before in np.argwhere(superoperator)
    )
    return sum(terms, scipy.sparse.csr_array((entry_count(n),) * 2))


@functools.lru_cache(maxsize=2)
def _last_qubit(n: int) -> tuple[list[scipy.sparse.csr_array], list[scipy.sparse.csr_array]]:
    """For each entry of the last qubit's matrix: from blocks of the others to all, and back."""
    joins, splits = [], []
    for bits in itertools.product((0, 1), repeat=2):
        parts = []
        for size, place in places(n - 1).items():
            for new in {size - 1, size + 1} - {0}:
                table, drop = clebsch_gordan(size, 2, new), int(new < size)
                rows, columns = np.nonzero(np.outer(*(table[:, bit] for bit in bits)))
                targets = places(n)[new].start + rows * new + columns
                sources = place.start + (rows + drop - bits[0]) * size + columns + drop - bits[1]
                entries = table[rows, bits[0]] * table[columns, bits[1]]
                share = multiplicity(n - 1, size) / multiplicity(n, new)
                parts.append((targets, sources, entries, share * entries))
        targets, sources, up, down = map(np.concatenate, zip(*parts, strict=True))
        shape = entry_count(n), entry_count(n - 1)
        joins.append(scipy.sparse.csr_array((up, (targets, sources)), shape))
        splits.append(scipy.sparse.csr_array((down, (sources, targets)), shape[::-1]))
    return joins, splits
