"""A job's file, and the shots that it holds."""

import contextlib
import functools
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cirq
import numpy as np

from tfq_ginv import devices
from tfq_ginv.checks import integer
from tfq_ginv.hardware import files, imports, journal, models
from tfq_ginv.hardware.exported import Exported
from tfq_ginv.hardware.journal import Entry
from tfq_ginv.hardware.ledger import Ledger, Order, Shots, ticket
from tfq_ginv.hardware.queues import origin_of
from tfq_ginv.measurement.mitigation import Mitigation, MitigationLike
from tfq_ginv.measurement.plans import CALIBRATION
from tfq_ginv.measurement.trials import Point, Slot

_CHECKPOINT = "shots.job"


class Stored(Exported):
    """The part of a `Job` that keeps shots.

    Attributes:
        path: The job's file, which gets every request and answer from now on; None until `save`.
    """

    def __init__(self, model: Any, batches: list[Any], tolerance: float, progress: bool) -> None:
        super().__init__(model, batches, tolerance, progress)
        self._ledger = Ledger()
        self.path: Path | None = None

    def save(
        self, path: str | os.PathLike, *, with_model: bool = True, overwrite: bool = False
    ) -> None:
        """Writes the job to one file, and keeps that up to date from now on.

        If the file already holds this job, its shots and waiting requests are taken over. So a
        script that exports, saves and submits can be run again after any failure.

        Args:
            with_model: False leaves out a model that Keras cannot save. `load` then needs it.
            overwrite: Whether to replace whatever is there. Without it, shots are never replaced.
        """
        self._check_weights()
        path = Path(path).absolute()
        parts = {
            "model/inputs": models.stored_inputs(self._batches),
            "model/weights": models.stored_weights(self._weights),
            "model/model": models.stored_model(self.model) if with_model else Entry({}),
        }
        self._ledger.entries |= parts
        self._join(path, overwrite=overwrite)
        # The classical layers may have been trained further since the file was made.
        journal.write(path, parts, replacing=True)
        self._ledger.files, self.path = [path], path
        self._synchronize()

    @functools.cached_property
    def _identity(self) -> Entry:
        return files.identity(self._traces, self._tolerance)

    def _join(self, path: Path, *, overwrite: bool = False) -> list[Order]:
        """Takes in the file's entries, or makes the file. Gives the orders that it held."""
        ledger, theirs = self._ledger, Ledger()
        theirs.entries = journal.read(path) if path.exists() and not overwrite else {}
        if not (theirs.of_kind("ticket") or theirs.of_kind("shots")):
            ledger.entries[files.IDENTITY] = self._identity
            files.store_compiled(ledger, self.processor, self._plan.compiled)
            journal.create(path, ledger.entries)
            return []
        if not files.is_same(self._identity, theirs.entries.get(files.IDENTITY)):
            raise ValueError(
                f"{path} holds the shots of other circuits. Export the same model and inputs, or "
                "name another place."
            )
        # Shots of one circuit belong on the same qubits, for as long as those are there.
        processor, compiled = files.last_compiled(theirs.entries)
        if files.still_runs(processor, compiled, self.processor):
            self._compile(processor, compiled, progress=False)
        own = {key: one for key, one in ledger.entries.items() if not key.startswith("processor/")}
        ledger.entries = own | {k: one for k, one in theirs.entries.items() if k not in own}
        ledger.entries["about/seed"] = theirs.entries["about/seed"]
        return theirs.orders()

    def _synchronize(self) -> None:
        if self._ledger.files:
            self._ledger.synchronize()
            files.store_compiled(self._ledger, self.processor, self._plan.compiled)

    @contextlib.contextmanager
    def _checkpoint(self, folder: str | os.PathLike | None) -> Iterator[list[Order]]:
        """Keeps a folder up to date too, and gives the orders that it held."""
        if folder is None:
            yield []
            return
        path = Path(folder, _CHECKPOINT).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        known = {*self._ledger.entries, *(journal.keys(path) if path.exists() else ())}
        if any(f"shots/{name}" not in known for name in imports.checkpoint_parts(path.parent)):
            raise ValueError(
                f"The checkpoint {folder} is of version 0.1.0, which did not record its model or "
                "its sampler. If its shots are this job's, and from this sampler, first call "
                "job.add_checkpoint(folder, sampler)."
            )
        orders = self._join(path)
        self._ledger.files.append(path)
        try:
            yield orders
        finally:
            self._ledger.files.remove(path)

    @property
    def shots(self) -> list[Shots]:
        """All raw bits, with where they come from: those of every run and every sampler."""
        return self._ledger.shots()

    def bits(self, index: int, origin: cirq.Sampler | str | None = None) -> np.ndarray:
        """The bits [shots, measured qubits] of `circuits[index]`, in the last run of `origin`."""
        index = range(self._plan.size)[index]
        width = len(self._points(Mitigation())[index][0].measured)
        orders = self._orders(origin)
        records = self._ledger.records(orders[-1]) if orders else []
        own = [
            one.bits[:, :width]
            for one in records
            if (one.slot.circuit, one.slot.folds) == (index, 0)
        ]
        return np.concatenate([np.empty((0, width), np.uint8), *own])

    def _orders(self, origin: cirq.Sampler | str | None) -> list[Order]:
        return self._ledger.orders(None if origin is None else origin_of(origin))

    def add_shots(
        self,
        shots: Sequence[Any] | Mapping[int, Any],
        origin: cirq.Sampler | str = "imported",
        *,
        mitigation: MitigationLike = None,
        last_first: bool = False,
    ) -> None:
        """Brings in shots that were taken elsewhere, for `estimate`. They add to those of `origin`.

        Args:
            shots: For each of `circuits_for(mitigation)`, or for some by index: bits [shots,
                measured qubits], a `cirq.Result`, or counts: {"01": 7}, {1: 7} or {(0, 1): 7}.
            origin: A name, or a sampler, whose next run then takes only the missing shots.
            last_first: Whether the last column comes first in the bits, as in Qiskit's counts.
        """
        points = [sweep.at([point]) for sweep, point in self._points(Mitigation.of(mitigation))]
        if not isinstance(shots, Mapping) and len(shots) != len(points):
            raise ValueError(f"Got shots for {len(shots)} circuits, but there are {len(points)}.")
        given = shots.items() if isinstance(shots, Mapping) else enumerate(shots)
        parts = {uuid.uuid4().hex: item for item in given}
        self._bring_in(parts, points, origin_of(origin), last_first=last_first)

    def add_checkpoint(
        self,
        folder: str | os.PathLike,
        origin: cirq.Sampler | str = "imported",
        *,
        circuits: Sequence[cirq.Circuit] | None = None,
    ) -> None:
        """Brings in the shots of a checkpoint folder of version 0.1.0, each only once.

        The folder does not say what it measured, so the job must have the same model and inputs.

        Args:
            origin: As in `add_shots`.
            circuits: The old job's, from its `to_json`. Readout mitigation needs them if that job
                had other qubits than this one, as under another calibration.
        """
        parts = imports.checkpoint_parts(Path(folder))
        if not parts:
            raise ValueError(f"{folder} holds no shots of version 0.1.0.")
        points = [sweep.at([point]) for sweep, point in self._points(Mitigation(readout=True))]
        if circuits is not None:
            if len(circuits) != self._plan.size:
                raise ValueError(
                    f"Got {len(circuits)} circuits, but the job has {self._plan.size}."
                )
            points = _old_points(circuits)
        self._bring_in(parts, points, origin_of(origin))

    def _bring_in(
        self,
        parts: Mapping[str, tuple[int, Any]],
        points: list[devices.Sweep],
        origin: str,
        *,
        last_first: bool = False,
    ) -> None:
        """All or nothing."""
        checked = {}
        for name, (index, given) in parts.items():
            if integer(index, "A circuit's index", least=0) >= len(points):
                raise ValueError(
                    f"Got shots for circuit {index}, but there are only {len(points)}."
                )
            width = len(points[index].measured)
            checked[name] = (
                points[index],
                imports.as_bits(given, width, index, last_first=last_first),
            )
        self._synchronize()
        run = next((order.run for order in reversed(self._ledger.orders(origin))), 0)
        order = self._ledger.order(origin, run, 0, ())
        self._ledger.receive(
            {k: (ticket(order, one, len(bits)), bits[None]) for k, (one, bits) in checked.items()}
        )


def _old_points(circuits: Sequence[cirq.Circuit]) -> list[devices.Sweep]:
    """Version 0.1.0 numbered two calibrations for each set of qubits after its circuits."""
    measured = [circuit[-1].operations[0].qubits for circuit in circuits]
    slots = [(Slot(index), qubits) for index, qubits in enumerate(measured)]
    for register in dict.fromkeys(tuple(sorted(qubits)) for qubits in measured):
        slots += [(Slot(CALIBRATION, bit, 0, register), register) for bit in (0, 1)]
    return [
        devices.Sweep(
            cirq.Circuit(cirq.measure(*qubits)),
            (),
            np.empty((1, 0)),
            (Point(slot, (*range(len(qubits)),)),),
        )
        for slot, qubits in slots
    ]
