"""Measurements and classical controls as quantum gates, by the principle of deferred measurement.

A measurement copies each bit to a fresh qubit, its record, and a gate with a condition is
controlled by records. A qubit that nothing disturbs afterwards is its own record.
"""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.compilation import operations
from tfq_ginv.compilation.operations import describe

_RECORD = "tfq_ginv record "


class _Bit(NamedTuple):
    record: cirq.Qid
    is_inverted: bool


class _Step(NamedTuple):
    """An operation that holds no others that measure. It reads only the keys of its own `scope`."""

    operation: cirq.Operation
    conditions: tuple["_Condition", ...] = ()
    scope: tuple["_Scope", ...] = ()


@dataclasses.dataclass(frozen=True)
class _Scope:
    """The tag of operations whose keys mean nothing to those without it."""

    label: Hashable


@dataclasses.dataclass(frozen=True)
class _Condition(cirq.Condition):
    """`original`, on other keys. Cirq 1.5 drops an index and a bit mask when it renames a key."""

    original: cirq.Condition
    renamed: tuple[cirq.MeasurementKey, ...]

    @property
    def keys(self) -> tuple[cirq.MeasurementKey, ...]:
        return self.renamed

    def replace_key(
        self, current: cirq.MeasurementKey, replacement: cirq.MeasurementKey
    ) -> "_Condition":
        keys = (replacement if key == current else key for key in self.renamed)
        return _Condition(self.original, tuple(keys))

    def _with_measurement_key_mapping_(self, key_map: Mapping[str, str]) -> "_Condition":
        keys = (cirq.with_measurement_key_mapping(key, key_map) for key in self.renamed)
        return _Condition(self.original, tuple(keys))

    def resolve(self, classical_data: cirq.ClassicalDataStoreReader) -> bool:
        pairs = zip(self.original.keys, self.renamed, strict=True)
        records = {key: [*classical_data.records[new]] for key, new in pairs}
        qubits = {key: [_line(len(bits)) for bits in found] for key, found in records.items()}
        store = cirq.ClassicalDataDictionaryStore(_records=records, _measured_qubits=qubits)
        return self.original.resolve(store)

    @property
    def qasm(self) -> str:
        return self.original.qasm


def measures(circuit: cirq.AbstractCircuit) -> bool:
    """Whether the circuit makes or reads a measurement."""
    return any(map(_has_keys, circuit.all_operations()))


def measured_last(circuit: cirq.AbstractCircuit) -> set[cirq.Qid]:
    """The qubits that end in a measurement, in a circuit that reads none of them."""
    if any(map(cirq.control_keys, circuit.all_operations())):
        return set()
    last = {qubit: one.gate for one in circuit.all_operations() for qubit in one.qubits}
    return {qubit for qubit, gate in last.items() if isinstance(gate, cirq.MeasurementGate)}


def coherences(sums: Iterable[cirq.PauliSum]) -> set[cirq.Qid]:
    """The qubits on which the sums see more than a bit."""
    letters = (pair for total in sums for term in total for pair in term.items())
    return {qubit for qubit, letter in letters if letter != cirq.Z}


def scoped(circuit: cirq.AbstractCircuit, label: Hashable) -> cirq.AbstractCircuit:
    """The circuit with keys of its own, so that it can be joined to others that have the same."""
    if not measures(circuit):
        return circuit
    return circuit.unfreeze(copy=False).map_operations(
        lambda one: one.with_tags(_Scope(label)) if _has_keys(one) else one
    )


def deferred(
    circuit: cirq.AbstractCircuit, seen: Collection[cirq.Qid]
) -> tuple[cirq.AbstractCircuit, tuple[cirq.Qid, ...]]:
    """A circuit without measurements, and the qubits in |0> that it takes besides its own.

    With those traced out it gives the mean state over all outcomes, but for the coherences of
    measured qubits that are not among `seen`.

    >>> a, b = cirq.LineQubit.range(2)
    >>> circuit = cirq.Circuit(cirq.measure(a, key="m"), cirq.X(b).with_classical_controls("m"))
    >>> [len(deferred(circuit, seen)[1]) for seen in ([b], [a, b])]
    [0, 1]
    """
    if not measures(circuit):
        return circuit, ()
    moments = [
        [step for one in moment for step in _steps(_Step(_with_own_conditions(one)))]
        for moment in operations.corrected(circuit)
    ]
    steps = [*itertools.chain(*moments)]
    uses = collections.Counter(qubit for step in steps for qubit in step.operation.qubits)
    uses.update(seen)
    records = _Records(uses)
    parts = [cirq.Circuit([[*records.gates(step)] for step in moment]) for moment in moments]
    # Noise may follow each moment, so one that is left empty stays.
    joined = (moment for part in parts for moment in part.moments or [cirq.Moment()])
    return cirq.Circuit.from_moments(*joined), tuple(records.added)


def _has_keys(operation: cirq.Operation) -> bool:
    if isinstance(operation.gate, cirq.EigenGate):
        return False
    return cirq.is_measurement(operation) or bool(cirq.control_keys(operation))


def _with_own_conditions(operation: cirq.Operation) -> cirq.Operation:
    inner = operation.untagged
    if isinstance(inner, cirq.CircuitOperation) and _has_keys(inner):
        if inner.repeat_until is not None:
            raise ValueError("A loop with `repeat_until` has no fixed length, so it cannot run.")
        moments = (cirq.Moment(map(_with_own_conditions, moment)) for moment in inner.circuit)
        inner = inner.replace(circuit=cirq.FrozenCircuit.from_moments(*moments))
    elif isinstance(inner, cirq.ClassicallyControlledOperation):
        conditions = (_Condition(one, tuple(one.keys)) for one in inner.classical_controls)
        inner = _with_own_conditions(inner.without_classical_controls())
        inner = inner.with_classical_controls(*conditions)
    return inner.with_tags(*operation.tags)


def _steps(step: _Step) -> Iterator[_Step]:
    operation = step.operation.untagged
    scope = step.scope + tuple(tag for tag in step.operation.tags if isinstance(tag, _Scope))
    parts, conditions = None, step.conditions
    if isinstance(operation, cirq.ClassicallyControlledOperation):
        parts = [operation.without_classical_controls()]
        conditions += tuple(operation.classical_controls)  # type: ignore[arg-type]
    elif isinstance(operation, cirq.CircuitOperation) and (conditions or _has_keys(operation)):
        parts = [*operation.mapped_circuit().all_operations()]
    elif _has_keys(operation) and not isinstance(operation.gate, cirq.MeasurementGate):
        parts = cirq.decompose_once(operation, None)
        if parts is None:
            raise ValueError(f"Cannot run {describe(operation)}: its key is no measurement's.")
    if parts is None:
        yield step._replace(scope=scope)
    for part in parts or ():
        yield from _steps(_Step(part, conditions, scope))


class _Records:
    """Where each outcome is held, as steps are taken in turn. `uses` counts those yet to come."""

    def __init__(self, uses: collections.Counter[cirq.Qid]) -> None:
        self._uses = uses
        self._outcomes: dict[tuple, list[list[_Bit]]] = collections.defaultdict(list)
        self.added: list[cirq.Qid] = []

    def gates(self, step: _Step) -> Iterator[cirq.Operation]:
        operation = step.operation
        self._uses.subtract(operation.qubits)
        if isinstance(gate := operation.gate, cirq.MeasurementGate):
            records = [self._record(qubit, gate) for qubit in operation.qubits]
            bits = [*map(_Bit, records, gate.full_invert_mask())]
            self._outcomes[step.scope, gate.mkey].append(bits)
            pairs = zip(operation.qubits, records, strict=True)
            yield from (cirq.CNOT(*pair) for pair in pairs if pair[0] != pair[1])
            for places, chances in gate.confusion_map.items():
                yield _confusion(chances).on(*(records[place] for place in places))
        elif step.conditions:
            yield from _controlled(operation.untagged, *self._truth_table(step))
        else:
            yield operation

    def _record(self, qubit: cirq.Qid, gate: cirq.MeasurementGate) -> cirq.Qid:
        if qubit.dimension != 2:
            raise ValueError(f"Only qubits can be simulated, and {qubit} is not one.")
        if not self._uses[qubit] and not gate.confusion_map:
            return qubit
        self.added.append(cirq.NamedQubit(f"{_RECORD}{len(self.added)}"))
        return self.added[-1]

    def _truth_table(self, step: _Step) -> tuple[list[cirq.Qid], np.ndarray]:
        """The records that decide the step's conditions, and whether all hold, an axis each."""
        history = {key: self._outcomes[step.scope, key] for c in step.conditions for key in c.keys}
        records = [*dict.fromkeys(self._read(step, history))]
        limits.require_at_most(len(records), limits.CONDITION_BITS, "bits that one gate depends on")
        table = np.empty([2] * len(records), bool)
        for values in np.ndindex(table.shape):
            found = dict(zip(records, values, strict=True))
            outcomes = {
                key: [tuple(found.get(b.record, 0) ^ b.is_inverted for b in bits) for bits in made]
                for key, made in history.items()
            }
            store = cirq.ClassicalDataDictionaryStore(_records=outcomes)
            table[values] = all(condition.resolve(store) for condition in step.conditions)
        idle = [k for k in range(table.ndim) if not np.diff(table, axis=k).any()]
        return [one for k, one in enumerate(records) if k not in idle], table.any(tuple(idle))

    @staticmethod
    def _read(
        step: _Step, history: Mapping[cirq.MeasurementKey, list[list[_Bit]]]
    ) -> Iterator[cirq.Qid]:
        for condition in step.conditions:
            original = condition.original
            mask = getattr(original, "bitmask", None)
            for key in condition.keys:
                made, index = history[key], getattr(original, "index", -1)
                if not -len(made) <= index < len(made):
                    raise ValueError(
                        f"The gate {describe(step.operation)} has the condition {original}, but "
                        f"its layer has made {len(made)} measurements with the key '{key}' by then."
                    )
                # A condition of the user's own may look at any of them.
                is_cirqs = type(original).__module__.startswith("cirq")
                for bits in [made[index]] if is_cirqs else made:
                    places = enumerate(reversed(bits))
                    yield from (bit.record for k, bit in places if mask is None or mask >> k & 1)


def _controlled(
    operation: cirq.Operation, controls: Sequence[cirq.Qid], table: np.ndarray
) -> Iterator[cirq.Operation]:
    if not controls:
        yield from [operation] if table else []
    elif operations.is_channel(operation):
        width = len(controls) + len(operation.qubits)
        limits.require_at_most(width, limits.CHANNEL_QUBITS, "a channel's qubits and conditions")
        acts, identity = np.diag(table.ravel()), np.eye(1 << len(operation.qubits))
        kraus = [np.kron(acts, one) for one in cirq.kraus(operation)]
        kraus.append(np.kron(np.diag(~table.ravel()), identity))
        yield cirq.KrausChannel(kraus).on(*controls, *operation.qubits)
    else:
        for values in np.argwhere(table).tolist():
            yield cirq.ControlledOperation(controls, operation, values)


def _confusion(chances: np.ndarray) -> cirq.KrausChannel:
    """From the chances [true outcome, reported outcome]."""
    basis = np.eye(len(chances))
    pairs = np.argwhere(chances > 0)
    return cirq.KrausChannel(
        [chances[i, j] ** 0.5 * np.outer(basis[j], basis[i]) for i, j in pairs]
    )


def _line(count: int) -> tuple[cirq.Qid, ...]:
    return tuple(cirq.LineQubit.range(count))
