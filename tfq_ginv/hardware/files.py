"""Which job a file belongs to, and the compiled circuits in it."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tfq_ginv import serialization
from tfq_ginv.devices import Processor, Sweep, storage
from tfq_ginv.hardware.journal import Entry, Journal
from tfq_ginv.hardware.recording import Trace
from tfq_ginv.measurement.plans import Compiled
from tfq_ginv.measurement.quantum_data import read_circuit
from tfq_ginv.measurement.trials import Point, Slot

IDENTITY = "about/identity"

_FLOAT = re.compile(rb"-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e[-+]?\d+")
_ROUNDING = 1e-5


def identity(traces: Iterable[Trace], tolerance: float) -> Entry:
    """What the quantum layers are asked, before any compiling: a hash, and numbers that may round.

    So a job is still itself under another calibration, and on another CPU.
    """
    digest, numbers = hashlib.sha256(), [np.array([tolerance], float)]
    for part in (part for trace in traces for part in _parts(trace)):
        if isinstance(part, bytes):
            digest.update(_FLOAT.sub(b"#", part))
            numbers.append(np.array([*map(float, _FLOAT.findall(part))]))
        else:
            digest.update(str(part.shape).encode())
            numbers += (
                [part.real.ravel(), part.imag.ravel()] if np.iscomplexobj(part) else [part.ravel()]
            )
    return Entry(
        {"digest": digest.hexdigest(), "tolerance": tolerance}, {"numbers": np.concatenate(numbers)}
    )


def _parts(trace: Trace) -> Iterator[bytes | np.ndarray]:
    for blueprint, weights, arrays in trace.calls:
        yield _text([blueprint.circuit, blueprint.readout, blueprint.start, blueprint.encoder])
        yield _text([blueprint.qubits, blueprint.kept, blueprint.draws])
        for array in (weights, *arrays):
            if array.dtype.kind in "OS":
                yield from (_text(read_circuit(bytes(one), blueprint.data_qubits)) for one in array)
            else:
                yield array


def _text(value: Any) -> bytes:
    return json.dumps(serialization.encode(value)).encode()


def is_same(ours: Entry, theirs: Entry | None) -> bool:
    if theirs is None or ours.fields["digest"] != theirs.fields["digest"]:
        return False
    left, right = ours.arrays["numbers"], theirs.arrays["numbers"]
    return left.shape == right.shape and np.allclose(left, right, _ROUNDING, _ROUNDING)


def store_compiled(journal: Journal, processor: Processor, compiled: Compiled) -> None:
    """The processor gets a new entry whenever it is not the last one, and sweeps only once."""
    last = [*journal.of_kind("processor").items()][-1:]
    fields = storage.stored(processor)
    name = last[0][0] if last and _gist(last[0][1].fields) == _gist(fields) else uuid.uuid4().hex
    entries = {f"processor/{name}": Entry(fields)}
    for (symmetric, folds, flips), sweeps in compiled.items():
        if (key := f"sweeps/{name}/{int(symmetric)}/{folds}/{flips}") not in journal.entries:
            stored = [
                (one.circuit, one.names, [(tuple(slot), own) for slot, own in one.labels])
                for one in sweeps
            ]
            values = {str(place): sweep.values for place, sweep in enumerate(sweeps)}
            entries[key] = Entry({"sweeps": stored}, values)
    journal.add(entries)


def _gist(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Google's specification lists its qubits in no fixed order, and a gate set is not restored."""
    return {key: value for key, value in fields.items() if key not in ("specification", "gateset")}


def last_compiled(entries: Mapping[str, Entry]) -> tuple[Processor, Compiled]:
    """The processor that was last compiled for, with its sweeps."""
    key = [key for key in entries if key.startswith("processor/")][-1]
    compiled: Compiled = {}
    for other, (fields, arrays) in entries.items():
        if other.startswith(f"sweeps/{key.partition('/')[2]}/"):
            symmetric, folds, flips = map(int, other.split("/")[2:])
            compiled[bool(symmetric), folds, flips] = [
                Sweep(circuit, names, arrays[str(k)], tuple(Point(Slot(*a), b) for a, b in labels))
                for k, (circuit, names, labels) in enumerate(fields["sweeps"])
            ]
    return storage.restored(entries[key].fields), compiled


def still_runs(stored: Processor, compiled: Compiled, present: Processor) -> bool:
    """Whether the present processor is the stored one, with all that its circuits need."""
    if any(getattr(stored, key) != getattr(present, key) for key in ("name", "echoes")):
        return False
    circuits = [sweep.circuit for sweeps in compiled.values() for sweep in sweeps]
    return (
        present.gateset is None
        and stored.entangler.gate == present.entangler.gate
        and all(
            present.has(circuit.all_qubits())
            and all(map(present.accepts, circuit.all_operations()))
            for circuit in circuits
        )
    )
