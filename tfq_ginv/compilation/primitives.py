"""The few operations that every circuit is lowered to.

Sets of qubits are bit masks, and a qubit's bit is the one it has in an amplitude's index.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar, cast

import numpy as np


class Rotation(NamedTuple):
    """exp(-i angle P), or its inverse if `negate`. P has X on x & ~z, Y on x & z, Z on z & ~x."""

    x: int
    z: int
    slot: int  # Where the angle is held.
    negate: bool = False


class Phase(NamedTuple):
    """Diagonal rotations, applied in one pass."""

    terms: tuple[Rotation, ...]


class Evolution(NamedTuple):
    """exp(-i sum angle_k P_k) for terms that do not commute."""

    terms: tuple[Rotation, ...]
    ratios_vary: bool


class Matrix(NamedTuple):
    """A constant matrix. The first of `targets` is the most significant qubit of its index."""

    targets: tuple[int, ...]
    matrix: np.ndarray
    controls: int = 0
    control_values: int = 0


class Fused(NamedTuple):
    """Uncontrolled factors on the same one or two qubits, multiplied out before they act."""

    targets: tuple[int, ...]
    factors: tuple[Rotation | Matrix, ...]
    controls: int = 0
    control_values: int = 0


class Repeat(NamedTuple):
    """Rotations and evolutions run `steps` times, their slots moving on by `stride` each time."""

    body: tuple["Primitive", ...]
    steps: int
    stride: int


class Channel(NamedTuple):
    """rho -> sum_k K rho K^dagger, as the matrix sum_k K x conj(K) on rho flattened by rows."""

    targets: tuple[int, ...]
    superoperator: np.ndarray


Primitive = Rotation | Phase | Evolution | Matrix | Fused | Repeat

_Kind = TypeVar("_Kind", bound=Primitive | Channel)


def moved(primitive: Primitive) -> int:
    """The qubits along which `primitive` moves amplitudes."""
    if isinstance(primitive, Rotation):
        return primitive.x
    if isinstance(primitive, Matrix | Fused):
        return sum(primitive.targets)
    mask = 0
    for part in primitive[0]:
        mask |= moved(part)
    return mask


def support(primitive: Primitive | Channel) -> int:
    """The qubits that `primitive` acts on or is controlled by."""
    if isinstance(primitive, Rotation):
        return primitive.x | primitive.z
    if isinstance(primitive, Channel):
        return sum(primitive.targets)
    if isinstance(primitive, Matrix | Fused):
        return sum(primitive.targets) | primitive.controls
    mask = 0
    for part in primitive[0]:
        mask |= support(part)
    return mask


def rotations(primitive: Primitive | Channel) -> Iterator[Rotation]:
    """The rotations within `primitive`; for a `Repeat`, those of its first step."""
    if isinstance(primitive, Rotation):
        yield primitive
    elif not isinstance(primitive, Matrix | Channel):
        for part in primitive.factors if isinstance(primitive, Fused) else primitive[0]:
            yield from rotations(part)


def mapped(
    primitive: _Kind,
    move: Callable[[int], int],
    turn: Callable[[Rotation], Rotation] = lambda rotation: rotation,
    conjugate: bool = False,
) -> _Kind:
    """`primitive`, or its complex conjugate, with every mask moved and every rotation turned."""

    def parts(members: tuple) -> tuple:
        return tuple(mapped(member, move, turn, conjugate) for member in members)

    result: Primitive | Channel
    match primitive:
        case Rotation(x, z, slot, negate):
            is_real = (x & z).bit_count() % 2 == 0
            result = turn(Rotation(move(x), move(z), slot, negate ^ (conjugate and is_real)))
        case Channel(targets, superoperator):
            result = Channel(tuple(map(move, targets)), superoperator)
        case Matrix(targets, matrix, controls, values):
            matrix = matrix.conj() if conjugate else matrix
            result = Matrix(tuple(map(move, targets)), matrix, move(controls), move(values))
        case Fused(targets, factors, controls, values):
            result = Fused(tuple(map(move, targets)), parts(factors), move(controls), move(values))
        case Repeat(body, steps, stride):
            result = Repeat(parts(body), steps, stride)
        case Evolution(terms, ratios_vary):
            result = Evolution(parts(terms), ratios_vary)
        case Phase(terms):
            result = Phase(parts(terms))
    return cast(_Kind, result)


def on_densities(primitive: Primitive | Channel, qubits: int) -> list[Primitive]:
    """The same on a density matrix, which is a state of twice the qubits.

    A gate acts on the row's qubits, and its conjugate on the column's.
    """
    if isinstance(primitive, Channel):
        rows = (target << qubits for target in primitive.targets)
        return [Matrix((*rows, *primitive.targets), primitive.superoperator)]
    on_rows = mapped(primitive, lambda mask: mask << qubits)
    return [on_rows, mapped(primitive, lambda mask: mask, conjugate=True)]
