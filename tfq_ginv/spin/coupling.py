"""The basis of total spin, reached by coupling the qubits one by one.

There an operator that treats all qubits alike is one small matrix for each spin, repeated for each
way in which that spin arises. A spin j is named by its size 2j + 1.
"""

import functools
from collections.abc import Iterable

import numpy as np

from tfq_ginv.jit import jit
from tfq_ginv.spin.dicke import kinds

Spins = dict[int, np.ndarray]
"""An array for each size of a spin."""

_LETTERS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


@functools.cache
def spin_rows(n: int) -> Spins:
    """Where the basis of total spin has each spin's levels: indices [size, multiplicity]."""
    if n == 0:
        return {1: np.zeros((1, 1), np.int32)}

    def grown(rows: np.ndarray, new: int) -> np.ndarray:
        return np.vstack([2 * rows, 2 * rows[-1] + 1]) if new > len(rows) else 2 * rows[:-1] + 1

    return {
        new: np.hstack([grown(spin_rows(n - 1)[size], new) for size in _parents(new, n - 1)])
        for new in sizes(n)
    }


def by_spin(states: np.ndarray, n: int) -> Spins:
    """Each sample's columns in the basis of total spin: [batch, size, multiplicity x columns]."""
    columns = states.swapaxes(0, 1).copy()
    change_basis_in_place(columns, range(n))
    coupled = np.ascontiguousarray(columns.swapaxes(0, 1))
    return {
        size: coupled.take(rows, axis=1).reshape(len(states), size, -1)
        for size, rows in spin_rows(n).items()
    }


def change_basis_in_place(columns: np.ndarray, order: Iterable[int]) -> None:
    """Takes [2^n, ...] to the basis of total spin qubit by qubit, or back in reverse `order`."""
    for qubit in order:
        data = columns.reshape(2 << qubit, -1).view(columns.real.dtype)
        for rows in spin_rows(qubit).values():
            _couple_in_place(data, rows)


def mean_words(n: int, locality: int) -> Spins:
    """For each of `kinds(locality)`, the mean of its words in each spin: [kinds, size, size].

    A mean of words is the mean, over its last letter, of a shorter mean times that letter. This
    recursion adds no cancellation, so it is accurate at any n.
    """
    tables = {1: np.ones((1, 1, 1), complex)}
    for done in range(n):
        shorter = {count: row for row, count in enumerate(kinds(min(locality, done)))}
        counts = np.array(kinds(min(locality, done + 1)))
        shares = np.c_[done + 1 - counts.sum(axis=1), counts] / (done + 1)
        rows = [[shorter.get(tuple(c - last), 0) for last in np.eye(4, 3, -1)] for c in counts]
        earlier, tables = tables, {}
        for new in sizes(done + 1):
            size = _parents(new, done)[0]
            joint = np.einsum(
                "el,elij,lst->eisjt", shares, earlier[size][rows], _LETTERS, optimize=True
            )
            change = _with_qubit(size, new).reshape(new, -1)
            tables[new] = change @ joint.reshape(-1, 2 * size, 2 * size) @ change.T
    return tables


@functools.lru_cache(maxsize=1 << 14)
def clebsch_gordan(size: int, added: int, new: int) -> np.ndarray:
    """[new, added], up to one sign: how much level K of the joint spin has of level a of the added.

    The first spin is then at level K + drop - a, where drop = (size + added - 1 - new) / 2.
    """
    if added == 1:
        return np.ones((new, 1))

    def by_way_of(middle: int) -> np.ndarray:
        """The added spin is a smaller one and a qubit, which are coupled one after the other."""
        table, levels = np.zeros((new, added)), np.arange(added - 1)
        first, second = clebsch_gordan(size, added - 1, middle), _with_qubit(middle, new)
        for bit, shares in enumerate(np.sqrt([added - 1 - levels, levels + 1])):
            table[:, bit : bit + added - 1] += second[:, :, bit] @ first * shares
        return table

    # Either way gives a multiple of the same table. The larger has the more digits.
    ways = (by_way_of(one) for one in (new - 1, new + 1) if one in joint_sizes(size, added - 1))
    table = max(ways, key=np.linalg.norm)
    return table / np.linalg.norm(table, axis=1, keepdims=True)


def joint_sizes(first: int, second: int) -> range:
    """The spins that two spins make."""
    return range(first + second - 1, abs(first - second), -2)


def _with_qubit(size: int, new: int) -> np.ndarray:
    """[new, size, 2], for adding a qubit to a spin. An index counts ones."""
    k, matrix = np.arange(min(size, new)), np.zeros((new, size, 2))
    if new > size:
        matrix[k, k, 0], matrix[k + 1, k, 1] = np.sqrt(size - k), np.sqrt(k + 1)
    else:
        matrix[k, k + 1, 0], matrix[k, k, 1] = np.sqrt(k + 1), -np.sqrt(size - 1 - k)
    return matrix / np.sqrt(size)


def sizes(qubits: int) -> range:
    """The spins that this many qubits make, the largest first."""
    return range(qubits + 1, 0, -2)


def _parents(new: int, qubits: int) -> list[int]:
    """The spins of `qubits` that give the spin `new` with one qubit more."""
    return [size for size in (new - 1, new + 1) if size in sizes(qubits)]


@jit(fastmath={"reassoc", "contract"})
def _couple_in_place(data: np.ndarray, rows: np.ndarray) -> None:
    """Adds a qubit to each copy of a spin, or takes it off again: the change is its own inverse.

    `data` is real, with a row for each value of the qubits so far and of the new one. Level k of
    a copy of the spin, which counts ones, is at 2 rows[k, copy] + the new bit. Afterwards the
    larger spin is where the new bit was 0, with its last level in the last place where it was 1.
    The smaller spin is in the other places.
    """
    size, copies = rows.shape
    for k in range(1, size):
        cos, sin = data.dtype.type(np.sqrt(1 - k / size)), data.dtype.type(np.sqrt(k / size))
        for copy in range(copies):
            first, second = data[2 * rows[k, copy]], data[2 * rows[k - 1, copy] + 1]
            for i in range(len(first)):
                a, b = first[i], second[i]
                first[i], second[i] = cos * a + sin * b, sin * a - cos * b
