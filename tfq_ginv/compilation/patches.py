"""Consecutive primitives on a few qubits, seen as one small matrix."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv import paulis
from tfq_ginv.compilation.primitives import Fused, Matrix, Rotation, moved, support
from tfq_ginv.paulis import bits

Factor = Rotation | Matrix | Fused

ROUNDING = 1e-12
"""Entries of a patch's matrix below this are zero, and entries that differ by less are equal."""


class Turn(NamedTuple):
    """A rotation in the rows of a patch's matrix that have `values` on the bits `controls`."""

    rotation: Rotation
    controls: int = 0
    values: int = 0


class Patch(NamedTuple):
    """Factors in the order in which they act, and their product for one choice of the angles.

    Attributes:
        parts: For each bit of the matrix's index, the first most significant, the qubits whose
            parity it is. That is one qubit, or several that only occur together, as a string of Z.
    """

    factors: tuple[Factor, ...]
    parts: tuple[int, ...]
    matrix: np.ndarray

    @classmethod
    def of(
        cls,
        factors: Sequence[Factor],
        angle: Callable[[int], float],
        parts: tuple[int, ...] | None = None,
    ) -> "Patch":
        """`angle` gives the value of each slot."""
        parts = parts_of(factors) if parts is None else parts
        matrices = (_matrix(step, len(parts), angle) for step in steps(factors, parts))
        return cls(tuple(factors), parts, functools.reduce(lambda u, f: f @ u, matrices))

    @property
    def qubits(self) -> int:
        return sum(self.parts)

    def then(self, later: "Patch") -> "Patch":
        """This patch and one that follows it on the same parts."""
        return Patch(self.factors + later.factors, self.parts, later.matrix @ self.matrix)


def parts_of(factors: Iterable[Factor], known: Iterable[int] = ()) -> tuple[int, ...]:
    """The coarsest parts of a patch with these factors, and with others whose parts are `known`."""
    parts = list(known)
    for factor in factors:
        alone = moved(factor) if isinstance(factor, Rotation) else support(factor)
        for mask in (*bits(alone), support(factor) & ~alone):
            pieces = [piece for part in parts for piece in (part & mask, part & ~mask)]
            parts = [piece for piece in (*pieces, mask & ~sum(parts)) if piece]
    return tuple(sorted(parts, reverse=True))


def steps(factors: Iterable[Factor], parts: Sequence[int]) -> list[Turn | np.ndarray]:
    """The factors on the bits of the matrix's index: rotations, and constant matrices."""

    def own(mask: int) -> int:
        return paulis.gather(mask, parts) if mask else 0

    found: list[Turn | np.ndarray] = []
    for factor in factors:
        control = (0, 0) if isinstance(factor, Rotation) else tuple(map(own, factor[2:]))
        for one in factor.factors if isinstance(factor, Fused) else [factor]:
            if isinstance(one, Rotation):
                found.append(Turn(Rotation(own(one.x), own(one.z), *one[2:]), *control))
            else:
                data = one.matrix.astype(complex, copy=False).tobytes()
                found.append(_embedded(data, tuple(map(own, one.targets)), *control, len(parts)))
    return found


def _matrix(step: Turn | np.ndarray, width: int, angle: Callable[[int], float]) -> np.ndarray:
    if not isinstance(step, Turn):
        return step
    x, z, slot, negate = step.rotation
    idle, active, word = _pieces(x, z, step.controls, step.values, width)
    turn = -angle(slot) if negate else angle(slot)
    return idle + np.cos(turn) * active - 1j * np.sin(turn) * word


@functools.lru_cache(maxsize=512)
def _pieces(x: int, z: int, controls: int, values: int, width: int) -> tuple[np.ndarray, ...]:
    """The projectors onto the idle rows and the active ones, and the word within the latter."""
    active = np.diag(np.arange(1 << width) & controls == values).astype(float)
    word = paulis.matrix((x, z), [1 << bit for bit in reversed(range(width))])
    return np.eye(1 << width) - active, active, active @ word


@functools.lru_cache(maxsize=512)
def _embedded(
    data: bytes, targets: tuple[int, ...], controls: int, values: int, width: int
) -> np.ndarray:
    small = np.frombuffer(data, complex).reshape(1 << len(targets), -1)
    index = np.arange(1 << width)
    inner = np.array([paulis.gather(row, targets) for row in range(1 << width)])
    outer = index & ~sum(targets)
    whole = small[np.ix_(inner, inner)] * (outer[:, None] == outer)
    return np.where((index & controls == values)[:, None], whole, np.eye(1 << width))
