"""A circuit as a list of small matrices on numbered wires."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cirq
import numpy as np

ATOL = 1e-8
SWAP = cirq.unitary(cirq.SWAP)

_IDENTITY = np.eye(2)


class Block(NamedTuple):
    """A unitary on one or two wires, the first most significant."""

    wires: tuple[int, ...]
    matrix: np.ndarray

    def moved(self, places: Mapping[int, int] | Sequence[int]) -> "Block":
        return Block(tuple(places[wire] for wire in self.wires), self.matrix)

    def on(self, pair: tuple[int, ...]) -> np.ndarray:
        """The matrix on two wires that include this block's."""
        if len(self.wires) == 2:
            return self.matrix if self.wires == pair else SWAP @ self.matrix @ SWAP
        left, right = (self.matrix if wire in self.wires else _IDENTITY for wire in pair)
        return (left[:, None, :, None] * right[None, :, None, :]).reshape(4, 4)


def merged(blocks: Iterable[Block]) -> Iterator[Block]:
    """Multiplies each run of blocks on one pair of wires, and splits those that do not entangle."""
    latest: dict[int, Block] = {}

    def close(wire: int) -> Iterator[Block]:
        pair = latest[wire]
        for one in pair.wires:
            del latest[one]
        if _entangles(pair.matrix):
            yield pair
        else:
            _, *factors = cirq.kron_factor_4x4_to_2x2s(pair.matrix)
            latest.update({w: Block((w,), m) for w, m in zip(pair.wires, factors, strict=True)})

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


def _entangles(matrix: np.ndarray) -> bool:
    realigned = matrix.reshape(2, 2, 2, 2).swapaxes(1, 2).reshape(4, 4)
    return np.linalg.svd(realigned, compute_uv=False)[1] > ATOL / 10


def light_cone(blocks: list[Block], wires: Iterable[int]) -> list[Block]:
    """The blocks that can change what is measured on `wires`."""
    live, kept = set(wires), []
    for block in reversed(blocks):
        if live.intersection(block.wires):
            live.update(block.wires)
            kept.append(block)
    return kept[::-1]
