"""A batch of samples as the circuits to run, plainly or so that their symmetry can be used."""

import collections
import dataclasses
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import cirq
import numpy as np

from tfq_ginv.compilation.operations import resolve_parameters
from tfq_ginv.groups import Group
from tfq_ginv.measurement import postselection
from tfq_ginv.measurement.experiments import Experiment, Experiments
from tfq_ginv.measurement.placements import Order, placements, renamed
from tfq_ginv.measurement.postselection import Check, Selection
from tfq_ginv.measurement.preparations import opened
from tfq_ginv.observables.base import register, to_z_basis
from tfq_ginv.progress import pulse


class Slot(NamedTuple):
    """One circuit whose shots are kept together.

    Attributes:
        circuit: Its place among the samples and their experiments, or -1 for a calibration.
        placement: 0 is the plain circuit, and those from 1 serve its symmetry. For a calibration,
            the bit that is prepared.
        folds: Which of its layers are folded; see `Mitigation.folds`.
        register: The qubits of a calibration.
        flips: Which of its layers run between flips; see `Schedule.sweeps`.
    """

    circuit: int
    placement: int = 0
    folds: int = 0
    register: tuple[cirq.Qid, ...] = ()
    flips: int = 0


class Point(NamedTuple):
    """The label of a point in a sweep. Column j of the slot's bits is the sweep's `columns[j]`."""

    slot: Slot
    columns: tuple[int, ...]


class Symmetry(NamedTuple):
    """How one circuit uses its symmetry.

    Attributes:
        checks: What a shot must pass.
        measured: The experiment's qubits, and then those that only the checks need.
        placements: Those of its slots.
    """

    checks: tuple[Check, ...]
    measured: tuple[cirq.Qid, ...]
    placements: range


class Trial(NamedTuple):
    """Rows that run `start`, their own preparation, `body` on each copy, and `finish`.

    `body` is on the blueprint's qubits, and all else on those of the experiment.
    """

    batch: "Batch"
    experiment: Experiment
    start: cirq.Circuit
    preparations: list[cirq.Circuit]
    body: cirq.AbstractCircuit
    finish: cirq.Circuit
    measured: Sequence[cirq.Qid]
    rows: list[int]
    labels: list[Point]


@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    """What a measuring layer is asked.

    Attributes:
        data: The distinct data, each a circuit or an element of a circuit tensor for every input.
        owners: For each row, which of them it has.
        values: [rows, the blueprint's weights and then its features].
        group: The layer's symmetry.
        kin: Rows of the same kin share a sweep, even if some would need fewer gates alone.
    """

    experiments: Experiments
    data: Sequence[tuple[Any, ...]]
    owners: Sequence[int]
    values: np.ndarray
    group: Group | None = None
    kin: Sequence[Hashable] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), len(self.experiments.offset)

    @property
    def size(self) -> int:
        """The number of circuits. A row's are consecutive."""
        return len(self.values) * len(self.experiments)

    @property
    def names(self) -> tuple[str, ...]:
        return self.experiments.blueprint.weights + self.experiments.blueprint.features

    def plain(self, first: int) -> Iterator[Trial]:
        """A trial for each experiment. The circuits are numbered from `first`."""
        rows, body = [*range(len(self.values))], self.experiments.blueprint.circuit
        for k, experiment in enumerate(self.experiments):
            setting, ready = experiment.setting, [*map(opened, self._preparations[k])]
            columns = tuple(range(len(setting.measured)))
            labels = [Point(Slot(first + self._index(row, k)), columns) for row in rows]
            preparations = [ready[owner] for owner in self.owners]
            parts = setting.preparation, preparations, body, setting.circuit, setting.measured
            yield Trial(self, experiment, *parts, rows, labels)

    def symmetric(self, first: int) -> Iterator[Trial]:
        """The trials of the slots that `symmetries` names, where those are not the plain ones."""
        for k in range(len(self.experiments)):
            alike = collections.defaultdict(list)
            for row, (found, orders) in enumerate(
                zip(self._selections[k], self._orders, strict=True)
            ):
                index = self._index(row, k)
                for place, order in zip(self.symmetries[index].placements, orders, strict=True):
                    alike[found.extra, order].append((row, Slot(first + index, place)))
            for (extra, order), members in alike.items():
                yield self._trial(k, extra, order, members)

    @functools.cached_property
    def symmetries(self) -> list[Symmetry]:
        """One for each circuit."""
        found = []
        for row, orders in enumerate(self._orders):
            for experiment, selections in zip(self.experiments, self._selections, strict=True):
                checks, extra = selections[row]
                measured = (*experiment.setting.measured, *(qubit for qubit, _ in extra))
                first = int(bool(extra) or orders != [()])
                found.append(Symmetry(checks, measured, range(first, first + len(orders))))
        return found

    def _index(self, row: int, experiment: int) -> int:
        return row * len(self.experiments) + experiment

    @functools.cached_property
    def _preparations(self) -> list[list[cirq.Circuit]]:
        """For each experiment and datum, the gates between the setting's and the blueprint's."""
        return [
            [self.experiments.laid_down(one, datum) for datum in self.data]
            for one in self.experiments
        ]

    @functools.cached_property
    def _selections(self) -> list[list[Selection]]:
        """For each experiment and row.

        Features that are whole numbers, or whole half turns, are put into the circuit first. They
        may set a bit, or leave out an edge.
        """
        blueprint = self.experiments.blueprint
        features = self.values[:, len(blueprint.weights) :]
        halves = np.rint(features / np.pi) * np.pi
        is_angle = np.isclose(features, halves, rtol=0, atol=1e-6).all(axis=0)
        whole = np.flatnonzero(is_angle | (features == np.rint(features)).all(axis=0))
        fixed = np.where(is_angle, halves, features)[:, whole].tolist()

        @functools.cache
        def select(k: int, owner: int, *values: float) -> Selection:
            pulse()
            experiment, names = self.experiments[k], [blueprint.features[j] for j in whole]
            body = resolve_parameters(blueprint.circuit, dict(zip(names, values, strict=True)))
            data = experiment.setting.preparation + opened(self._preparations[k][owner])
            rest = self.experiments.on_copies(body, experiment) + experiment.setting.circuit
            found = postselection.selection(data, rest, experiment.setting.measured)
            if blueprint.inputs > 1:
                return found
            exchange = postselection.exchange(experiment, len(blueprint.qubits), data)
            return found._replace(checks=found.checks + exchange)

        return [
            [select(k, owner, *own) for owner, own in zip(self.owners, fixed, strict=True)]
            for k in range(len(self.experiments))
        ]

    @functools.cached_property
    def _orders(self) -> list[list[Order]]:
        """For each row, its placements. An empty order leaves the circuit as it is."""
        blueprint = self.experiments.blueprint
        found: list[list[Order]] = [[()]] * len(self.values)
        n, size = len(blueprint.qubits), len(blueprint.data_qubits)
        if not self.experiments or self.group is None or self.group.n != size:
            return found
        body = self.experiments.on_copies(blueprint.circuit, self.experiments[0])
        qubits, owners = register(n, 0, range(n - size, n)), np.array(self.owners)
        for owner, preparation in enumerate(self._preparations[0]):
            rows = np.flatnonzero(owners == owner)
            own = placements(self.group, preparation + body, qubits, self.names, self.values[rows])
            for row, orders in zip(rows, own, strict=True):
                found[row] = orders
        return found

    def _trial(
        self,
        k: int,
        extra: tuple[tuple[cirq.Qid, str], ...],
        order: Order,
        members: list[tuple[int, Slot]],
    ) -> Trial:
        pulse()
        blueprint, experiment = self.experiments.blueprint, self.experiments[k]
        n, setting = len(blueprint.qubits), experiment.setting
        # Ancillas come first in the register, and then each use of the datum.
        places = [*range(n - blueprint.uses * len(order))]
        while len(places) < n:
            places += [len(places) + place for place in order]
        lines: dict[cirq.Qid, cirq.Qid] = {
            old: new
            for copy in range(experiment.copies)
            for old, new in zip(register(n, copy), register(n, copy, places), strict=True)
        }
        own = {
            old: blueprint.qubits[new] for old, new in zip(blueprint.qubits, places, strict=True)
        }

        def moved(circuit: Any, moves: dict[cirq.Qid, cirq.Qid]) -> cirq.Circuit:
            return renamed(circuit, moves) if order else circuit

        prepare = functools.cache(lambda owner: opened(moved(self._preparations[k][owner], lines)))
        further = [qubit for qubit, _ in extra]
        finish = setting.circuit + to_z_basis([letter for _, letter in extra], further)
        targets = [lines.get(qubit, qubit) for qubit in (*setting.measured, *further)]
        measured = sorted(targets) if order else targets
        columns, rows = tuple(map(measured.index, targets)), [row for row, _ in members]
        return Trial(
            self,
            experiment,
            start=moved(setting.preparation, lines),
            preparations=[prepare(self.owners[row]) for row in rows],
            body=moved(blueprint.circuit, own),
            finish=moved(finish, lines),
            measured=measured,
            rows=rows,
            labels=[Point(slot, columns) for _, slot in members],
        )
