"""Circuits given as data that differ only in their angles, as one circuit with features."""

import dataclasses
import functools
from collections.abc import Hashable, Sequence, Set
from typing import NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.compilation.operations import parameter_names
from tfq_ginv.engine.tables import Batch
from tfq_ginv.serialization.gate_kinds import CODES
from tfq_ginv.serialization.tables import (
    ANGLES,
    COLUMNS,
    CONTROL,
    CONTROL_VALUE,
    EXPRESSION,
    KIND,
    MOMENT,
    QUBIT,
    QUBIT_COLUMNS,
    Table,
    short_text,
)

_RY, _RZ = CODES[cirq.Ry, 0.0], CODES[cirq.Rz, 0.0]
_ROUNDING = 1e-12
_QUARTER = np.pi / 2


@dataclasses.dataclass(frozen=True)
class Shape:
    """A table whose numbers are features wherever `varies`. Equal shapes have equal keys."""

    key: Hashable
    table: Table = dataclasses.field(compare=False)
    varies: np.ndarray = dataclasses.field(compare=False)

    @functools.cached_property
    def features(self) -> tuple[str, ...]:
        return tuple(f"data angle {k}" for k in range(np.count_nonzero(self.varies)))

    @functools.cached_property
    def circuit(self) -> cirq.Circuit:
        table, rows = self.table, self.table.rows.copy()
        rows[:, EXPRESSION:][self.varies] = len(table.expressions) + np.arange(len(self.features))
        numbers = np.where(self.varies, 1.0, table.numbers)
        acts = ~np.isin(rows[:, KIND], (_RY, _RZ)) | (numbers[:, 0] != 0)
        expressions = (*table.expressions, *map(short_text, map(sympy.Symbol, self.features)))
        kept = table._replace(rows=rows[acts], numbers=numbers[acts], expressions=expressions)
        return kept.circuit()

    @functools.cached_property
    def has_channels(self) -> bool:
        return bool(self.table.rest) and holds_channels(self.circuit)

    @functools.cached_property
    def symbols(self) -> Set[str]:
        """Those of the data themselves."""
        has_some = self.table.expressions or self.table.rest
        return parameter_names(self.circuit) - set(self.features) if has_some else set()


class Group(NamedTuple):
    """The places in a batch of the samples of one shape, and their features."""

    shape: Shape
    samples: np.ndarray
    angles: np.ndarray


def by_shape(tables: Sequence[Table]) -> list[Group]:
    """The samples that have the same gates in the same places."""
    return [_group(key, samples, tables) for key, samples in _alike(tables).items()]


def by_circuit(tables: Sequence[Table]) -> list[Group]:
    """The samples that are equal. Their shapes have no features."""
    found: dict[Hashable, list[int]] = {}
    for sample, table in enumerate(tables):
        found.setdefault((_key(table), table.numbers.tobytes()), []).append(sample)
    groups = []
    for key, samples in found.items():
        table = tables[samples[0]]
        shape = _shared(Shape(key, table, np.zeros(table.numbers.shape, bool)))
        groups.append(Group(shape, np.array(samples), np.empty((len(samples), 0))))
    return groups


def count(tables: Sequence[Table]) -> int:
    """How many shapes there are."""
    return len(_alike(tables))


def is_product(table: Table) -> bool:
    """Whether it is known to have only one-qubit gates."""
    return not table.rest and not _joins_qubits(table.rows).any()


def _key(table: Table) -> Hashable:
    factors = table.numbers[table.rows[:, EXPRESSION:] >= 0].tobytes() if table.expressions else b""
    return table.rows.tobytes(), factors, table.depth, table.expressions, table.rest, table.ancillas


def _alike(tables: Sequence[Table]) -> dict[Hashable, list[int]]:
    found: dict[Hashable, list[int]] = {}
    for sample, table in enumerate(tables):
        found.setdefault(_key(table), []).append(sample)
    return found


def _group(key: Hashable, samples: list[int], tables: Sequence[Table]) -> Group:
    """Shared Clifford angles stay in the circuit, where the methods can see them.

    A moment's gates of one kind all vary or all stay, so that few batches need a new circuit.
    """
    table, numbers = tables[samples[0]], np.array([tables[k].numbers for k in samples])
    is_number = table.rows[:, EXPRESSION:] < 0
    is_round = (table.numbers % 0.5 == 0) | (table.numbers % _QUARTER == 0)
    differs = ((numbers != table.numbers).any(axis=0) | ~is_round) & is_number
    layers = table.rows[:, MOMENT].astype(np.int64) * len(CODES) + table.rows[:, KIND]
    classes = ANGLES * layers[:, None] + np.arange(ANGLES)
    varies = np.isin(classes, classes[differs]) & is_number
    own = key, varies.tobytes(), table.numbers[~varies].tobytes()
    return Group(_shared(Shape(own, table, varies)), np.array(samples), numbers[:, varies])


def _shared(shape: Shape) -> Shape:
    """An equal shape that may already have built its circuit."""
    return _first_seen(shape.table.qubits, shape)


@functools.lru_cache(maxsize=256)
def _first_seen(qubits: tuple[cirq.Qid, ...], shape: Shape) -> Shape:
    return shape


def _joins_qubits(rows: np.ndarray) -> np.ndarray:
    return (rows[:, QUBIT + 1] >= 0) | (rows[:, CONTROL] >= 0)


def folded(table: Table) -> Table:
    """The same up to a global phase, in a shape that its constant one-qubit gates do not affect.

    Each gap between a qubit's other gates holds Rz, Ry and Rz. So all product states are one shape.
    """
    if table.rest:
        return table
    stays = _joins_qubits(table.rows) | (table.rows[:, EXPRESSION:] >= 0).any(axis=1)
    n = len(table.qubits)
    gap_qubits, gap_levels, open_gaps = [*range(n)], [0] * n, [*range(n)]
    gaps, levels = [], []  # of the gates that are folded, and of those that stay
    for qubits, is_kept in zip(table.rows[:, QUBIT_COLUMNS].tolist(), stays.tolist(), strict=True):
        if not is_kept:
            gaps.append(open_gaps[qubits[0]])
            continue
        qubits = [qubit for qubit in qubits if qubit >= 0]
        levels.append(max(gap_levels[open_gaps[qubit]] for qubit in qubits))
        for qubit in qubits:
            open_gaps[qubit] = len(gap_qubits)
            gap_qubits.append(qubit)
            gap_levels.append(levels[-1] + 1)
    last = max(gap_levels, default=0)
    for gap in open_gaps:
        gap_levels[gap] = last if gap >= n else 0

    order = np.flatnonzero(~stays)[np.argsort(gaps, kind="stable")]
    local = table.rows[order]
    local[:, QUBIT] = 0
    counts = np.bincount(gaps, minlength=len(gap_qubits)).tolist()
    matrices = Batch(local, table.numbers[order], counts).unitaries(1, np.dtype(complex))

    turns = np.full((len(gap_qubits), 3, COLUMNS), -1, np.int32)
    turns[..., KIND], turns[..., CONTROL_VALUE] = (_RZ, _RY, _RZ), 0
    turns[..., QUBIT] = np.reshape(gap_qubits, (-1, 1))
    turns[..., MOMENT] = 4 * np.reshape(gap_levels, (-1, 1)) + np.arange(3)
    angles = np.zeros((3 * len(turns), ANGLES))
    angles[:, 0] = _euler_angles(matrices, from_zero=np.arange(len(turns)) < n).ravel()
    others = table.rows[stays]
    others[:, MOMENT] = 4 * np.array(levels) + 3
    rows = np.concatenate([turns.reshape(-1, COLUMNS), others])
    order = np.lexsort((rows[:, QUBIT], rows[:, MOMENT]))
    numbers = np.concatenate([angles, table.numbers[stays]])
    return table._replace(depth=4 * last + 3, rows=rows[order], numbers=numbers[order])


def basis_state(table: Table) -> np.ndarray | None:
    """The bits that a folded table prepares, if it only flips some of its data qubits."""
    if table.rest or table.ancillas or len(table.rows) != 3 * table.data:
        return None
    tilts = abs(table.numbers[table.rows[:, KIND] == _RY, 0])
    return (tilts > 0).astype(np.int8) if (tilts % np.pi == 0).all() else None


def _euler_angles(matrices: np.ndarray, from_zero: np.ndarray) -> np.ndarray:
    """[matrices, 3]: the angles of Rz, Ry and Rz as they act, with as many zeros as can be."""
    (stay, down), (up, other) = matrices.transpose(1, 2, 0)
    tilt = 2 * np.arctan2(abs(up), abs(stay))
    keeps, flips = abs(up) < _ROUNDING, abs(stay) < _ROUNDING
    after = np.angle(up * stay.conj()) * ~(keeps | flips)
    only = np.where(keeps, other * stay.conj(), -down * up.conj())
    before = np.angle(np.where(keeps | flips, only, -down * stay.conj()))
    # Rz(pi) Ry(b) = Ry(-b) Rz(pi), which brings the last angle into (-pi / 2, pi / 2].
    halves = np.ceil(after / np.pi - 0.5 - _ROUNDING)
    before = np.pi - (np.pi - before - np.pi * halves + _ROUNDING) % (2 * np.pi) + _ROUNDING
    angles = np.stack([before * ~from_zero, tilt * (-1) ** halves, after - np.pi * halves], axis=1)
    nearest = _QUARTER * np.rint(angles / _QUARTER) + 0.0
    return np.where(abs(angles - nearest) < _ROUNDING, nearest, angles)
