"""The table of forms that a plan's angles, or its readouts' coefficients, are read from."""

from collections.abc import Hashable, Sequence

import numpy as np

from tfq_ginv.engine.expressions import Form, is_constant
from tfq_ginv.engine.plan import Forms


class Slots:
    """Numbers forms. Equal ones share a slot, so a tied weight is evaluated and summed once."""

    def __init__(self) -> None:
        self._known: dict[Hashable, int] = {}
        self._entries: list[tuple[int, int, int, float]] = []
        self._tables: list[np.ndarray] = []
        self._periodic: list[bool] = []
        self.forms: dict[int, Form] = {}

    def __len__(self) -> int:
        return len(self._periodic)

    def add(self, form: Form, periodic: bool = True) -> int:
        slot = self._known.setdefault((periodic, *form.items()), len(self))
        if slot == len(self):
            self._entries += [(slot, *columns, scale) for columns, scale in form.items()]
            self._periodic.append(periodic)
            self.forms[slot] = form
        return slot

    def add_table(self, table: np.ndarray, forms: Sequence[Form], periodic: list[bool]) -> int:
        """Adds sum_j table[step, k, j] forms[j] for every step and k; returns the first slot."""
        first, rows = len(self), table.reshape(len(table) * len(periodic), len(forms))
        for weights, form in zip(rows.T, forms, strict=True):
            used = np.flatnonzero(weights)
            for (left, right), scale in form.items():
                columns = np.broadcast_arrays(first + used, left, right, scale * weights[used])
                self._tables.append(np.stack(columns, axis=1))
        self._periodic += periodic * len(table)
        return first

    def varies(self, slot: int) -> bool:
        return not is_constant(self.forms[slot])

    def arrays(self) -> Forms:
        entries = np.concatenate([np.array(self._entries, float).reshape(-1, 4), *self._tables])
        slots, left, right, scales = entries[np.argsort(entries[:, 0], kind="stable")].T
        return Forms(
            starts=np.searchsorted(slots, np.arange(len(self) + 1)).astype(np.int64),
            left=left.astype(np.uint32),
            right=right.astype(np.uint32),
            scales=scales.copy(),
            periodic=np.array(self._periodic, bool),
        )
