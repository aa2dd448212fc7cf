"""The table of forms that a plan's angles, or its readouts' coefficients, are read from."""

import bisect
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv.compilation.expressions import Form, combine, is_constant


class Forms(NamedTuple):
    """Slot k holds the sum of scale * values[left] * values[right] over its entries."""

    starts: np.ndarray
    left: np.ndarray
    right: np.ndarray
    scales: np.ndarray
    periodic: np.ndarray  # Whether a slot matters only modulo 2 pi.


class _Table(NamedTuple):
    """Slot `first + k` holds sum_j rows[k, j] forms[j]."""

    first: int
    rows: np.ndarray
    forms: Sequence[Form]


class Slots:
    """Numbers forms. Equal ones share a slot, so a tied weight is evaluated and summed once."""

    def __init__(self) -> None:
        self._known: dict[Hashable, int] = {}
        self._forms: dict[int, Form] = {}
        self._tables: list[_Table] = []
        self._periodic: list[bool] = []

    def __len__(self) -> int:
        return len(self._periodic)

    def add(self, form: Form, periodic: bool = True) -> int:
        slot = self._known.setdefault((periodic, *form.items()), len(self))
        if slot == len(self):
            self._periodic.append(periodic)
            self._forms[slot] = form
        return slot

    def add_table(self, table: np.ndarray, forms: Sequence[Form], periodic: list[bool]) -> None:
        """Adds sum_j table[step, k, j] forms[j] for every step and k."""
        rows = table.reshape(len(table) * len(periodic), len(forms))
        self._tables.append(_Table(len(self), rows, forms))
        self._periodic += periodic * len(table)

    def copied(self) -> "Slots":
        """The same slots, to which more can be added."""
        other = Slots()
        other._known, other._forms = dict(self._known), dict(self._forms)
        other._tables, other._periodic = list(self._tables), list(self._periodic)
        return other

    def copy(self, source: "Slots", slot: int, renamed: Callable[[Form], Form]) -> int:
        """Adds a slot of `source`, with its form renamed."""
        return self.add(renamed(source.form(slot)), source._periodic[slot])

    def copy_table(self, source: "Slots", slot: int, renamed: Callable[[Form], Form]) -> int:
        """Adds the whole table that holds a slot of `source`. Returns how far its slots moved."""
        first, rows, forms = source._table(slot)
        start = len(self)
        self._tables.append(_Table(start, rows, [*map(renamed, forms)]))
        self._periodic += source._periodic[first : first + len(rows)]
        return start - first

    def table(self, slot: int) -> tuple[int, np.ndarray, Sequence[Form], list[bool]]:
        """The first slot, rows and forms of the table that holds `slot`, and which are periodic."""
        first, rows, forms = self._table(slot)
        return first, rows, forms, self._periodic[first : first + len(rows)]

    def form(self, slot: int) -> Form:
        if slot in self._forms:
            return self._forms[slot]
        table = self._table(slot)
        return combine(*zip(table.rows[slot - table.first].tolist(), table.forms, strict=True))

    def _table(self, slot: int) -> _Table:
        return self._tables[bisect.bisect(self._tables, slot, key=lambda one: one.first) - 1]

    def varies(self, slot: int) -> bool:
        return not is_constant(self.form(slot))

    def arrays(self) -> Forms:
        singles = [(k, *key, s) for k, form in self._forms.items() for key, s in form.items()]
        parts = [np.array(singles, float).reshape(-1, 4)]
        for first, rows, forms in self._tables:
            for weights, form in zip(rows.T, forms, strict=True):
                used = np.flatnonzero(weights)
                for (left, right), scale in form.items():
                    columns = np.broadcast_arrays(first + used, left, right, scale * weights[used])
                    parts.append(np.stack(columns, axis=1))
        entries = np.concatenate(parts)
        slots, left, right, scales = entries[np.argsort(entries[:, 0], kind="stable")].T
        return Forms(
            starts=np.searchsorted(slots, np.arange(len(self) + 1)).astype(np.int64),
            left=left.astype(np.uint32),
            right=right.astype(np.uint32),
            scales=scales.copy(),
            periodic=np.array(self._periodic, bool),
        )
