"""Circuits of one shape as a list of small matrices on numbered wires."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cirq
import numpy as np

ATOL = 1e-8
SWAP = cirq.unitary(cirq.SWAP)

IDENTITY = np.eye(2, dtype=complex)[None]


class Block(NamedTuple):
    """Unitaries [points, d, d] on one or two wires, the first most significant.

    A gate that is the same at every point of a sweep has one matrix, [1, d, d].
    """

    wires: tuple[int, ...]
    matrix: np.ndarray

    def moved(self, places: Mapping[int, int] | Sequence[int]) -> "Block":
        return Block(tuple(places[wire] for wire in self.wires), self.matrix)

    def on(self, pair: tuple[int, ...]) -> np.ndarray:
        """The matrix on two wires that include this block's."""
        if len(self.wires) == 2:
            return self.matrix if self.wires == pair else SWAP @ self.matrix @ SWAP
        return kron(*(self.matrix if wire in self.wires else IDENTITY for wire in pair))

    def at(self, points: np.ndarray) -> "Block":
        return self if len(self.matrix) == 1 else Block(self.wires, compact(self.matrix[points]))

    def factors(self) -> list["Block"]:
        """A two-qubit block that does not entangle, as a block on each wire."""
        left, _, right = np.linalg.svd(_realigned(self.matrix))
        parts = (np.sqrt(2) * part.reshape(-1, 2, 2) for part in (left[:, :, 0], right[:, 0]))
        return [Block((wire,), part) for wire, part in zip(self.wires, parts, strict=True)]

    def entangles(self) -> np.ndarray:
        """For each matrix of a two-qubit block, whether it is no product."""
        return np.linalg.svd(_realigned(self.matrix), compute_uv=False)[:, 1] > ATOL / 10


def kron(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None, :, None] * right[:, None, :, None, :]).reshape(-1, 4, 4)


def dagger(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)


def compact(array: np.ndarray) -> np.ndarray:
    """Only the first point, if all are the same."""
    return array[:1] if (array == array[0]).all() else array


def _realigned(matrices: np.ndarray) -> np.ndarray:
    return matrices.reshape(-1, 2, 2, 2, 2).swapaxes(2, 3).reshape(-1, 4, 4)


def merged(blocks: Iterable[Block]) -> Iterator[Block]:
    """Multiplies each run of blocks on one pair of wires, and splits those that do not entangle."""
    latest: dict[int, Block] = {}

    def close(wire: int) -> Iterator[Block]:
        pair = latest[wire]
        for one in pair.wires:
            del latest[one]
        if pair.entangles().any():
            yield pair
        else:
            latest.update(zip(pair.wires, pair.factors(), strict=True))

    for wires, matrix in blocks:
        for wire in wires if len(wires) == 2 else ():
            if wire in latest and not set(latest[wire].wires) <= set(wires):
                yield from close(wire)
        earlier = {latest[wire].wires: latest[wire] for wire in wires if wire in latest}
        span = max([wires, *earlier], key=len)
        product = matrix if span == wires else Block(wires, matrix).on(span)
        for block in earlier.values():
            product = product @ (block.matrix if block.wires == span else block.on(span))
        latest.update(dict.fromkeys(span, Block(span, product)))
    for wire in list(latest):
        if wire in latest and len(latest[wire].wires) == 2:
            yield from close(wire)
    yield from latest.values()


def light_cone(blocks: list[Block], wires: Iterable[int]) -> list[Block]:
    """The blocks that can change what is measured on `wires`."""
    live, kept = set(wires), []
    for block in reversed(blocks):
        if live.intersection(block.wires):
            live.update(block.wires)
            kept.append(block)
    return kept[::-1]
