"""What a job has ordered, sent and received, as entries of a journal."""

import dataclasses
import datetime
import hashlib
import itertools
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import cirq
import numpy as np

from tfq_ginv.devices import Sweep
from tfq_ginv.hardware.journal import Entry, Journal
from tfq_ginv.measurement.plans import Record
from tfq_ginv.measurement.trials import Slot


class Order(NamedTuple):
    """A call for shots. Orders of one `origin` and `run` share theirs.

    Attributes:
        repetitions: 0 if the shots were brought in.
    """

    name: str
    origin: str
    run: int
    repetitions: int
    mitigation: tuple[str, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Shots:
    """The bits that one request gave for one circuit.

    Attributes:
        bits: [shots, columns]. They begin with the columns of `job.circuits[circuit]`.
        circuit: An index into `job.circuits`, or -1 for a readout calibration.
        placement: From 1, the circuit was changed for "symmetry". For a calibration, its bit.
        folds: For "extrapolation", 1 if the even layers were folded, 2 the odd ones, and 3 all.
        flips: Likewise, which layers then ran between flips.
        qubits: Where each column was measured.
        origin: The sampler that gave them.
        run: Which of that origin's runs they belong to, from 0.
        request: On an Engine, the ID of the job and of its program.
        received: When they were stored, in ISO 8601.
    """

    bits: np.ndarray = dataclasses.field(repr=False)
    circuit: int
    placement: int
    folds: int
    flips: int
    qubits: tuple[cirq.Qid, ...]
    origin: str
    run: int
    request: str
    received: str


class Ledger(Journal):
    """A ticket is written before its request is sent, and ends with shots or with a failure."""

    def __init__(self) -> None:
        super().__init__()
        self.entries["about/seed"] = Entry({"seed": uuid.uuid4().hex})

    def orders(self, origin: str | None = None) -> list[Order]:
        orders = (Order(name, **entry.fields) for name, entry in self.of_kind("order").items())
        return [order for order in orders if origin in (None, order.origin)]

    def order(self, origin: str, run: int, repetitions: int, mitigation: tuple[str, ...]) -> Order:
        order = Order(uuid.uuid4().hex, origin, run, repetitions, mitigation)
        fields = order._asdict()
        self.add({f"order/{fields.pop('name')}": Entry(fields)})
        return order

    def finish(self, order: Order) -> None:
        self.add({f"done/{order.name}": Entry({})})

    def is_done(self, order: Order) -> bool:
        return f"done/{order.name}" in self.entries

    def issue(self, order: Order, sweep: Sweep, repetitions: int, live: Collection[str]) -> str:
        """Writes a ticket, and gives its name.

        The name follows from what is asked and from how often that was asked before. So a request
        that may or may not have arrived gets the same one again, and the Engine takes it once.
        """
        fields = ticket(order, sweep, repetitions)
        text = repr((self.entries["about/seed"].fields["seed"], fields))
        stem = f"tg-{hashlib.sha256(text.encode()).hexdigest()[:32]}"
        names = (f"{stem}-{attempt}" for attempt in itertools.count())
        name = next(one for one in names if not self._is_closed(one) and one not in live)
        self.add({f"ticket/{name}": Entry(fields)})
        return name

    def open_tickets(self, origin: str) -> dict[str, dict[str, Any]]:
        tickets = {name: entry.fields for name, entry in self.of_kind("ticket").items()}
        return {
            k: one
            for k, one in tickets.items()
            if one["origin"] == origin and not self._is_closed(k)
        }

    def receive(self, answers: Mapping[str, tuple[dict[str, Any], np.ndarray]]) -> None:
        """Keeps, by name, tickets and their bits [points, shots, measured qubits]."""
        now = {"received": datetime.datetime.now(datetime.timezone.utc).isoformat()}
        self.add(
            {f"shots/{k}": Entry(own | now, {"bits": bits}) for k, (own, bits) in answers.items()}
        )

    def fail(self, name: str, reason: str) -> None:
        self.add({f"failure/{name}": Entry({"reason": reason})})

    def records(self, order: Order) -> list[Record]:
        own = (one for one in self.of_kind("shots").values() if _serves(one.fields, order))
        return [record for entry in own for record in _records(entry)]

    def counts(self, order: Order, live: Collection[str] = ()) -> list[tuple[Slot, tuple, int]]:
        """The slot, qubits and number of the shots that are in, or ordered in `live` tickets."""
        entries = [*self.of_kind("shots").values(), *(self.entries[f"ticket/{k}"] for k in live)]
        return [
            (slot, qubits, entry.fields["repetitions"])
            for entry in entries
            if _serves(entry.fields, order)
            for slot, qubits, _ in _points(entry.fields)
        ]

    def shots(self) -> list[Shots]:
        found = []
        for name, entry in self.of_kind("shots").items():
            origin, run, received = (entry.fields[key] for key in ("origin", "run", "received"))
            for slot, qubits, bits in _records(entry):
                which = slot.circuit, slot.placement, slot.folds, slot.flips
                found.append(Shots(bits, *which, qubits, origin, run, name, received))
        return found

    def _is_closed(self, name: str) -> bool:
        return f"shots/{name}" in self.entries or f"failure/{name}" in self.entries


def ticket(order: Order, sweep: Sweep, repetitions: int) -> dict[str, Any]:
    """All that is needed to read a request's bits, whatever is compiled by then."""
    return {
        "origin": order.origin,
        "run": order.run,
        "repetitions": repetitions,
        "measured": sweep.measured,
        "points": [(tuple(slot), columns) for slot, columns in sweep.labels],
    }


def _serves(fields: dict[str, Any], order: Order) -> bool:
    return (fields["origin"], fields["run"]) == (order.origin, order.run)


def _points(fields: dict[str, Any]) -> Iterator[tuple[Slot, tuple[cirq.Qid, ...], tuple[int, ...]]]:
    for slot, columns in fields["points"]:
        yield Slot(*slot), tuple(fields["measured"][column] for column in columns), columns


def _records(entry: Entry) -> Iterator[Record]:
    for (slot, qubits, columns), bits in zip(
        _points(entry.fields), entry.arrays["bits"], strict=True
    ):
        yield Record(slot, qubits, bits[:, columns])
