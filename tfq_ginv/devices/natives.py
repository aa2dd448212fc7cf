"""The native gates that matrices are compiled to, for all the points of a sweep at once.

A two-qubit unitary is exp(i (x XX + y YY + z ZZ)) between one-qubit gates. Closed forms give the
gates between the entanglers that reach those coordinates, and `_around` finds the outer ones.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import cirq
import numpy as np

from tfq_ginv.devices.blocks import ATOL, IDENTITY, Block, dagger, kron

_X, _Y, _Z, _H = (cirq.unitary(gate)[None] for gate in (cirq.X, cirq.Y, cirq.Z, cirq.H))
_ROOT = cirq.unitary(cirq.SQRT_ISWAP)[None]
# In this basis one-qubit gates are real, and XX, YY and ZZ diagonal.
_MAGIC = np.array([[1, 0, 0, 1j], [0, 1j, 1, 0], [0, 1j, -1, 0], [1, 0, 0, -1j]]) / np.sqrt(2)
_SIGNS = np.array([(dagger(_MAGIC) @ kron(p, p)[0] @ _MAGIC).diagonal().real for p in (_X, _Y, _Z)])
_ORDERS = np.array([*itertools.permutations(range(4))])
_ROOT_STEPS = np.array([v for v in itertools.product((-1, 0, 1), repeat=3) if v.count(0) == 1])
# Six pairs of eigenvalues cannot hide in all of seven directions.
_DIRECTIONS = np.exp(1j * (0.3 + np.pi * np.arange(7) / 7))


@dataclasses.dataclass(frozen=True, eq=False)
class Entangler:
    """A two-qubit gate.

    Attributes:
        needed: How many it takes to make unitaries with the coordinates x, y and |z|.
        between: For coordinates [points, 3] and 2 or 3 gates, the matrices between those gates.
        frame: F, where `between` is written for the gate F G F.
        mirror: A gate for each qubit. With their product M, the inverse of G is M^-1 G M.
    """

    gate: cirq.Gate
    needed: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    between: Callable[[np.ndarray, int], list[np.ndarray]]
    frame: np.ndarray
    mirror: tuple[np.ndarray, np.ndarray]

    @functools.cached_property
    def unflip(self) -> list[np.ndarray]:
        """A gate for each qubit. With their product U, the gate G is U G XX, up to a phase."""
        gate = cirq.unitary(self.gate)[None]
        return [one.matrix for one in Block((0, 1), gate @ kron(_X, _X) @ dagger(gate)).factors()]

    def counts(self, blocks: list[Block]) -> list[np.ndarray]:
        """How many gates each matrix of each two-qubit block takes."""
        if not blocks:
            return []
        coordinates = _coordinates(np.concatenate([block.matrix for block in blocks]))
        ends = np.cumsum([len(block.matrix) for block in blocks])
        return np.split(self.needed(*abs(coordinates).T), ends[:-1])

    @staticmethod
    def enough(counts: np.ndarray) -> int:
        """The number of gates that serves all points. It takes two to make none."""
        return 2 if (counts.min(), counts.max()) == (0, 1) else int(counts.max())

    def synthesize(self, block: Block, count: int) -> Iterator[Block]:
        """A two-qubit block as one-qubit blocks, and `count` others that each stand for `gate`."""
        if count == 0:
            yield from block.factors()
            return
        gate, coordinates = cirq.unitary(self.gate)[None], _coordinates(block.matrix)
        if np.ptp(coordinates, axis=0).max() < ATOL / 100:
            coordinates = coordinates[:1]
        inner = self.between(coordinates, count) if count > 1 else []
        inner = [self.frame @ one @ self.frame for one in inner]
        skeleton = gate
        for local in inner:
            skeleton = gate @ local @ skeleton
        before, after = _around(block.matrix, skeleton)
        for local in (before, *inner):
            yield from Block(block.wires, local).factors()
            yield Block(block.wires, gate)
        yield from Block(block.wires, after).factors()


def _coordinates(matrices: np.ndarray) -> np.ndarray:
    return cirq.kak_vector(matrices, check_preconditions=False)


def _interaction(coordinates: np.ndarray) -> np.ndarray:
    return _MAGIC * np.exp(1j * coordinates @ _SIGNS)[..., None, :] @ dagger(_MAGIC)


def _turn(pauli: np.ndarray, angles: np.ndarray) -> np.ndarray:
    halves = angles[:, None, None] / 2
    return np.cos(halves) * IDENTITY - 1j * np.sin(halves) * pauli


def _around(target: np.ndarray, skeleton: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Products B and A of one-qubit gates, with target = A skeleton B up to a phase.

    In the magic basis, U^T U has the same spectrum for both, and B maps its eigenvectors.
    """
    (ours, own), (theirs, other) = _spectrum(target), _spectrum(skeleton)
    signed = np.concatenate([theirs[:, _ORDERS], -theirs[:, _ORDERS]], axis=1)
    order = _ORDERS[abs(signed - ours[:, None]).sum(axis=2).argmin(axis=1) % len(_ORDERS)]
    other = np.take_along_axis(other, order[:, None], axis=2)
    other[:, :, 0] *= np.sign(np.linalg.det(other) * np.linalg.det(own))[:, None]
    before = _MAGIC @ other @ own.swapaxes(1, 2) @ dagger(_MAGIC)
    return before, target @ dagger(skeleton @ before)


def _spectrum(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and real eigenvectors of U^T U, for U in the magic basis with det U = 1."""
    magic = dagger(_MAGIC) @ matrices @ _MAGIC
    square = magic.swapaxes(1, 2) @ magic / np.sqrt(np.linalg.det(magic))[:, None, None]
    values, vectors = np.empty((len(square), 4), complex), np.empty(square.shape)
    errors = np.full(len(square), np.inf)
    for direction in _DIRECTIONS:
        rows = np.flatnonzero(errors > 1e-12)
        if not len(rows):
            break
        found = np.linalg.eigh((direction * square[rows]).real)[1]
        diagonal = found.swapaxes(1, 2) @ square[rows] @ found
        error = abs(diagonal * (1 - np.eye(4))).max(axis=(1, 2))
        better = error < errors[rows]
        errors[rows[better]], vectors[rows[better]] = error[better], found[better]
        values[rows[better]] = diagonal.diagonal(axis1=1, axis2=2)[better]
    return values, vectors


def _cz_needed(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.select([x < ATOL, abs(x - np.pi / 4) + y < ATOL, z < ATOL], [0, 1, 2], 3)


def _cz_between(coordinates: np.ndarray, count: int) -> list[np.ndarray]:
    """Three gates follow Vatan and Williams, Phys. Rev. A 69, 032315."""
    x, y, z = 2 * coordinates.T
    if count == 2:
        return [kron(_turn(_X, x), _turn(_X, y))]
    first = kron(_turn(_Z, np.pi / 2 - z) @ _H, _H @ _turn(_Y, x - np.pi / 2))
    return [first, kron(_H, _turn(_Y, np.pi / 2 - y) @ _H)]


def _root_needed(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    itself = abs(x - np.pi / 8) + abs(y - np.pi / 8) + z < ATOL
    return np.select([x < ATOL, itself, x + ATOL >= y + z], [0, 1, 2], 3)


def _root_between(coordinates: np.ndarray, count: int) -> list[np.ndarray]:
    """After Huang et al., Phys. Rev. Lett. 130, 070601, in a form that keeps its precision."""
    if count == 3:
        # One gate takes the step that leaves a rest well within the reach of two.
        rests = _interaction(coordinates[:, None] - np.pi / 8 * _ROOT_STEPS)
        reduced = _coordinates(rests)
        best = (abs(reduced) @ [1, -1, -1]).argmax(axis=1)
        rows = np.arange(len(best))
        (inner,) = _root_between(reduced[rows, best], 2)
        _, after = _around(rests[rows, best], _ROOT @ inner @ _ROOT)
        before, _ = _around(_interaction(np.pi / 8 * _ROOT_STEPS[best]), _ROOT)
        return [inner, before @ after]
    x, y, z = coordinates.T
    (sx, sy, sz), (cx, cy, cz) = np.sin(coordinates.T), np.cos(coordinates.T)
    margin = np.sin(x + y - z) * np.sin(x - y + z) * np.sin(x + y + z) * np.sin(x - y - z)
    larger = sx**2 - sy**2 + sz**2 + np.sqrt(margin.clip(0))
    smaller = np.minimum((2 * sx * sz * cy) ** 2 / larger.clip(1e-300), larger)
    alpha, beta = 2 * np.arcsin(np.sqrt(np.clip([smaller, larger], 0, 1)))
    height = np.sqrt(np.cos(2 * coordinates).prod(axis=1).clip(0))
    phase = _turn(_Z, np.arctan2(height, np.where(z < 0, -2, 2) * cx * cz * sy))
    return [kron(phase @ _turn(_X, alpha) @ phase, _turn(_X, beta))]


_PLAIN, _S = kron(IDENTITY, IDENTITY), cirq.unitary(cirq.S)[None]
_TWIST = _S, dagger(_S)
ENTANGLERS = {
    "cz": Entangler(cirq.CZ, _cz_needed, _cz_between, _PLAIN, _TWIST),
    "sqrt_iswap": Entangler(cirq.SQRT_ISWAP, _root_needed, _root_between, _PLAIN, _TWIST),
    "sqrt_iswap_inv": Entangler(
        cirq.SQRT_ISWAP_INV, _root_needed, _root_between, kron(_Z, IDENTITY), _TWIST
    ),
    "cnot": Entangler(cirq.CNOT, _cz_needed, _cz_between, kron(IDENTITY, _H), (_S, _H @ _S @ _H)),
}

Parameter = Callable[[np.ndarray], Any]
"""Gives a number for values that are the same at all points, and otherwise a symbol."""


def _euler(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The angles about Z, Y and Z, in order of time and in half turns."""
    top, bottom = (matrices[:, :, 0] / np.sqrt(np.linalg.det(matrices))[:, None]).T
    total, gap = -np.angle(top) / np.pi, np.angle(bottom) / np.pi
    return total - gap, 2 / np.pi * np.arctan2(abs(bottom), abs(top)), total + gap


def _phased_xz(matrices: np.ndarray, parameter: Parameter) -> list[cirq.Gate]:
    """The one-qubit gate to which Google's noise models give its error."""
    before, turn, after = _euler(matrices)
    x, z, axis = (
        parameter(one) for one in (turn, _wrapped(before + after), _wrapped(0.5 - before))
    )
    return [cirq.PhasedXZGate(x_exponent=x, z_exponent=z, axis_phase_exponent=axis)]


def _wrapped(half_turns: np.ndarray) -> np.ndarray:
    return (half_turns + 1) % 2 - 1


def _zyz(matrices: np.ndarray, parameter: Parameter) -> list[cirq.Gate]:
    before, turn, after = (parameter(np.pi * one) for one in _euler(matrices))
    return [cirq.rz(before), cirq.ry(turn), cirq.rz(after)]


def _zxz(matrices: np.ndarray, parameter: Parameter) -> list[cirq.Gate]:
    angles = np.pi * (np.array(_euler(matrices)) + np.array([[-0.5], [0], [0.5]]))
    before, turn, after = map(parameter, angles)
    return [cirq.rz(before), cirq.rx(turn), cirq.rz(after)]


ROTATIONS = {"phased_xz": _phased_xz, "zyz": _zyz, "zxz": _zxz}
