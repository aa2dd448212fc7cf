"""A conserving circuit's steps as patches for the kernels, with the evolutions between them."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse.csgraph

from tfq_ginv import paulis
from tfq_ginv.compilation import patches
from tfq_ginv.compilation.conservation import Angle, Conserving, Loop, Step
from tfq_ginv.compilation.patches import ROUNDING, Factor, Patch, Turn
from tfq_ginv.compilation.primitives import Evolution, Matrix, Rotation, support
from tfq_ginv.engine.methods.number import kernels
from tfq_ginv.engine.methods.number.operators import Flow
from tfq_ginv.engine.methods.number.tables import Table, Tables
from tfq_ginv.paulis import bits

_NOT = np.array([[0, 1], [1, 0]], complex)
# Costs, in visits to one amplitude.
_PATCH_COST = 100
_FLOW_APPLICATIONS = 30
_APPLICATION_COST = 10_000


class _Break(NamedTuple):
    """A flow that acts before order[place], with its slots moved by `shift`."""

    place: int
    flow: Flow
    shift: int


class Schedule:
    """Runs the steps on rows of amplitudes, in place.

    Attributes:
        filled: The ones of the basis state from which a circuit with preparations starts.
        visits: An estimate of a forward pass's time, for one sample.
    """

    def __init__(self, circuit: Conserving, phase: Rotation, tables: Tables) -> None:
        self._tables, self.filled, self.visits = tables, 0, 0
        self._heads: list[tuple[int, int, int, int]] = []
        self._steps: list[tuple[int, ...]] = []
        self._classes: list[tuple[int, int]] = []
        self._members: list[int] = []
        self._constants: dict[bytes, int] = {}
        self._held = 0  # entries of constants
        self._order: list[tuple[int, int]] = []
        self._breaks: list[_Break] = []
        self._add([*circuit.steps, Step(phase)], circuit.angle, range(1))

    def advance(self, angles: np.ndarray, states: np.ndarray) -> None:
        turns, work = _turns(angles), self._work()
        for before, first, last in self._segments:
            if before:
                before.flow.advance(angles, before.shift, states)
            if first < last:
                kernels.advance(self._patches, self._tables.runs, first, last, turns, states, work)

    def rewind(self, angles: np.ndarray, states: np.ndarray, adjoints: np.ndarray) -> np.ndarray:
        """Undoes `advance` on both, and gives the gradient for `angles`."""
        turns, work, slopes = _turns(angles), self._work(), np.zeros(angles.shape)
        for before, first, last in reversed(self._segments):
            if first < last:
                where = self._patches, self._tables.runs, first, last
                kernels.rewind(*where, turns, states, adjoints, slopes, work)
            if before:
                before.flow.rewind(angles, before.shift, states, adjoints, slopes)
        return slopes

    def _add(self, steps: list[Step], angle: Angle, shifts: range) -> None:
        """Adds the steps once for each of `shifts`."""
        body: list[int | Flow] = []
        for step in _fused(steps, angle):
            if isinstance(piece := step.piece, Loop):
                self._repeat(body, shifts)
                _, count, stride = piece.repeat
                body = []
                self._add(piece.body, piece.angle, range(0, count * stride, stride or 1))
            elif isinstance(piece, Evolution):
                body.append(flow := Flow(piece, self._tables))
                each = flow.terms.amplitudes + _APPLICATION_COST
                self.visits += len(shifts) * _FLOW_APPLICATIONS * each
            else:
                assert isinstance(piece, Patch)
                body.append(len(self._heads))
                parts = self._prepared(piece, angle) if step.prepares else self._ordinary(piece)
                self.visits += len(shifts) * self._encode(*parts)
        self._repeat(body, shifts)

    def _repeat(self, body: list[int | Flow], shifts: range) -> None:
        for shift, one in itertools.product(shifts, body):
            if isinstance(one, Flow):
                self._breaks.append(_Break(len(self._order), one, shift))
            else:
                self._order.append((one, shift))

    def _ordinary(self, patch: Patch) -> tuple[Patch, int, list[tuple[int, ...]]]:
        """The patch, the entry that is taken out, and the classes of rows that are visited."""
        sector, matrix = self._tables.sector, patch.matrix
        reference = 0 if 2 * sector.ones <= sector.qubits else len(matrix) - 1
        differs = abs(matrix - matrix[reference, reference] * np.eye(len(matrix))) > ROUNDING
        return patch, reference, _classes(differs.tobytes(), len(matrix))

    def _prepared(self, patch: Patch, angle: Angle) -> tuple[Patch, int, list[tuple[int, ...]]]:
        """It starts from one of the basis states that it ends in, so it stays in the sector."""
        rows = tuple(np.flatnonzero(abs(patch.matrix[:, 0]) > ROUNDING).tolist())
        self.filled |= (ones := paulis.spread(rows[0], patch.parts))
        emptying = [Matrix((qubit,), _NOT) for qubit in bits(ones)]
        whole = Patch.of([*emptying, *patch.factors], angle, patch.parts)
        return (whole, rows[0], []) if len(rows) == 1 else (whole, -1, [rows])

    def _encode(self, patch: Patch, reference: int, classes: list[tuple[int, ...]]) -> int:
        """Appends the patch to the kernels' arrays, and gives its cost."""
        side = len(patch.matrix)
        self._heads.append((side, reference, len(self._steps), len(self._classes)))
        steps = patches.steps(patch.factors, patch.parts)
        for place, step in enumerate(steps):
            if isinstance(step, Turn):
                x, z, slot, negate = step.rotation
                power = (x & z).bit_count() + 2 * negate
                clashes = not all(_commute(step, earlier) for earlier in steps[:place])
                self._steps.append((x, z, slot, power, step.controls, step.values, clashes))
            else:
                if (data := step.tobytes()) not in self._constants:
                    self._constants[data], self._held = self._held, self._held + step.size
                self._steps.append((self._constants[data], 0, -1, 0, 0, 0, True))
        cost = _PATCH_COST + len(steps) * side * side
        for rows in classes:
            table = _table(patch.parts, rows)
            if amplitudes := table.amplitudes(self._tables.sector):
                self._classes.append((self._tables.number(table), len(self._members)))
                self._members += rows
                cost += amplitudes * max(1, len(rows) - 1)
        return cost

    @functools.cached_property
    def _patches(self) -> kernels.Patches:
        ends = (0, 0, len(self._steps), len(self._classes))
        return kernels.Patches(
            order=np.array(self._order, np.int64),
            heads=np.array([*self._heads, ends], np.int64),
            steps=np.array(self._steps, np.int64),
            constants=np.frombuffer(b"".join(self._constants), complex).copy(),
            classes=np.array(self._classes, np.int64).reshape(-1, 2),
            members=np.array(self._members, np.int64),
        )

    @functools.cached_property
    def _segments(self) -> list[tuple[_Break | None, int, int]]:
        """Each range of the order, after the flow that precedes it."""
        cuts = [one.place for one in self._breaks]
        return list(zip([None, *self._breaks], [0, *cuts], [*cuts, len(self._order)], strict=True))

    @functools.cached_property
    def _widest(self) -> int:
        return max(2, *(side for side, *_ in self._heads))

    def _work(self) -> np.ndarray:
        return np.zeros((5, self._widest**2), complex)


def _turns(angles: np.ndarray) -> np.ndarray:
    turns = np.empty(angles.shape, complex)
    turns.real, turns.imag = np.cos(angles), np.sin(angles)
    return turns


def _commute(turn: Turn, other: Turn | np.ndarray) -> bool:
    if not isinstance(other, Turn) or turn.controls or other.controls:
        return False
    return not paulis.anticommute(turn.rotation, other.rotation)


def _fused(steps: list[Step], angle: Angle) -> Iterator[Step]:
    """The steps with rotations as patches, and each run on one pair of qubits as one patch."""
    runs: list[Step | list[Factor]] = []
    latest: dict[int, tuple[int, list[Factor]]] = {}  # qubit -> its open run's qubits, and the run
    for step in steps:
        piece = step.piece
        if isinstance(piece, Patch):
            qubits, factors = piece.qubits, [*piece.factors]
        elif isinstance(piece, Rotation):
            qubits, factors = support(piece), [piece]
        else:
            qubits, factors = support(piece.repeat if isinstance(piece, Loop) else piece), []
        before = [latest.pop(qubit, (0, [])) for qubit in bits(qubits)]
        if step.prepares or not factors or not 0 < len(before) <= 2:
            runs.append(factors if isinstance(piece, Rotation) else step)
            continue
        if before[0] is before[-1] and before[0][0]:
            run = before[0]
        else:
            run = qubits, []
            runs.append(run[1])
            for owners, earlier in before:
                if owners.bit_count() == 1:
                    run[1].extend(earlier)
                    earlier.clear()
        run[1].extend(factors)
        latest.update(dict.fromkeys(bits(qubits), run))
    for one in filter(None, runs):
        yield one if isinstance(one, Step) else Step(Patch.of(one, angle))


@functools.lru_cache(maxsize=512)
def _classes(differs: bytes, side: int) -> list[tuple[int, ...]]:
    """The sets of rows that a matrix mixes, where it differs from a multiple of the identity."""
    links = np.frombuffer(differs, bool).reshape(side, side)
    count, labels = scipy.sparse.csgraph.connected_components(links, directed=False)
    members = (np.flatnonzero(labels == label) for label in range(count))
    return [tuple(rows.tolist()) for rows in members if links[rows].any()]


def _table(parts: tuple[int, ...], rows: tuple[int, ...]) -> Table:
    single = sum(part for part in parts if part.bit_count() == 1)
    masks = [paulis.spread(row, parts) for row in rows]
    parities = tuple((part, int(masks[0] & part > 0)) for part in parts if part & ~single)
    return Table(single, (tuple(mask & single for mask in masks),), parities)
