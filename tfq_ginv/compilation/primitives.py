"""The few operations that every circuit is lowered to.

Sets of qubits are bit masks, and a qubit's bit is the one it has in an amplitude's index.
"""

from typing import NamedTuple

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


Primitive = Rotation | Phase | Evolution | Matrix | Fused | Repeat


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


def support(primitive: Primitive) -> int:
    """The qubits that `primitive` acts on or is controlled by."""
    if isinstance(primitive, Rotation):
        return primitive.x | primitive.z
    if isinstance(primitive, Matrix | Fused):
        return sum(primitive.targets) | primitive.controls
    mask = 0
    for part in primitive[0]:
        mask |= support(part)
    return mask


def mirrored(primitive: Primitive, shift: int, conjugate: bool) -> Primitive:
    """`primitive`, or its complex conjugate, on the qubits `shift` bits higher.

    A density matrix is a state of twice the qubits: gates act on its row's, and their conjugates
    on its column's.
    """
    if isinstance(primitive, Rotation):
        x, z, slot, negate = primitive
        is_real = (x & z).bit_count() % 2 == 0
        return Rotation(x << shift, z << shift, slot, negate ^ (conjugate and is_real))
    if isinstance(primitive, Matrix | Fused):
        targets, content, controls, values = primitive
        if isinstance(content, np.ndarray):
            content = content.conj() if conjugate else content
        else:
            content = tuple(mirrored(factor, shift, conjugate) for factor in content)  # type: ignore[misc]
        targets = tuple(target << shift for target in targets)
        return type(primitive)(targets, content, controls << shift, values << shift)  # type: ignore[arg-type]
    parts = tuple(mirrored(part, shift, conjugate) for part in primitive[0])
    return type(primitive)(parts, *primitive[1:])  # type: ignore[arg-type]
