"""What every shot of an experiment would obey without noise, and how to measure that with it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cirq
import networkx as nx
import numpy as np

from tfq_ginv import engine, limits, paulis
from tfq_ginv.circuits.measurements import bell_basis
from tfq_ginv.compilation.channels import holds_channels
from tfq_ginv.compilation.conservation import conserved
from tfq_ginv.compilation.expressions import Expressions
from tfq_ginv.compilation.lowered import lower
from tfq_ginv.compilation.operations import is_channel, parameter_names
from tfq_ginv.measurement import parities
from tfq_ginv.measurement.experiments import Experiment
from tfq_ginv.measurement.parities import Stabilizer
from tfq_ginv.observables.base import register

_NEGLIGIBLE = 1e-6


class Check(NamedTuple):
    """Among `qubits`, the number of ones or its parity is `value`.

    For "exchange" the qubits are two copies in the Bell basis, and singlets are counted.
    """

    kind: str
    qubits: tuple[cirq.Qid, ...]
    value: int

    def passes(self, bits: np.ndarray, measured: Sequence[cirq.Qid]) -> np.ndarray:
        """For each shot of `bits` [shots, measured]."""
        own = bits[:, [measured.index(qubit) for qubit in self.qubits]]
        count = (np.logical_and(*np.hsplit(own, 2)) if self.kind == "exchange" else own).sum(axis=1)
        return (count if self.kind == "number" else count % 2) == self.value


class Selection(NamedTuple):
    """Checks, and the basis of each qubit that they need but the experiment does not measure."""

    checks: tuple[Check, ...] = ()
    extra: tuple[tuple[cirq.Qid, str], ...] = ()


def selection(
    preparation: cirq.Circuit, rest: cirq.Circuit, measured: Sequence[cirq.Qid]
) -> Selection:
    """The numbers and parities that the state has after `preparation`, and that `rest` conserves.

    Only those count that involve a measured qubit, and can be read together with it. Channels in
    the preparation belong to the data, while those in the rest are the noise to be mitigated.
    """
    if holds_channels(preparation):
        return Selection()
    data = [one for one in preparation.all_operations() if one.qubits]
    gates = [one for one in rest.all_operations() if one.qubits and not is_channel(one)]
    letters, checks = dict.fromkeys(measured, "Z"), []
    for qubits in _parts([*data, *gates], measured):
        first, second = (
            cirq.Circuit(o for o in ops if o.qubits[0] in qubits) for ops in (data, gates)
        )
        is_simulated = first and len(qubits) <= limits.CONSERVING_DATA_QUBITS
        state = engine.prepare(first, qubits) if is_simulated else None
        if (ones := _ones(first, second, qubits, state)) is not None:
            checks.append(Check("number", tuple(qubits), ones))
            letters |= dict.fromkeys(qubits, "Z")
        for word, parity in _words(first, second, qubits, state, letters):
            is_implied = ones is not None and len(word) == len(qubits)
            fits = all(letters.get(qubit, letter) == letter for qubit, letter in word.items())
            if fits and not is_implied and not word.keys().isdisjoint(measured):
                checks.append(Check("parity", tuple(sorted(word)), parity))
                letters |= word
    extra = sorted(item for item in letters.items() if item[0] not in measured)
    return Selection(tuple(checks), tuple(extra))


def exchange(experiment: Experiment, n: int, preparation: cirq.Circuit) -> tuple[Check, ...]:
    """Two copies of one pure state are even under exchange: their number of singlets is even.

    `preparation` must lay down the same datum on each copy.
    """
    setting, both = experiment.setting, register(2 * n, 0)
    if experiment.copies != 2 or list(setting.measured) != both:
        return ()
    basis = bell_basis(both[:n], both[n:])
    is_pure = preparation.all_qubits() <= set(both) and not holds_channels(preparation)
    is_even = not setting.preparation or setting.preparation == basis**-1
    return (Check("exchange", tuple(both), 0),) * (setting.circuit == basis and is_pure and is_even)


def _parts(gates: Iterable[cirq.Operation], measured: Sequence[cirq.Qid]) -> list[list[cirq.Qid]]:
    """The sets of qubits that no gate joins to each other, each with a measured one."""
    graph = nx.empty_graph(measured)
    for gate in gates:
        nx.add_path(graph, gate.qubits)
    return sorted(sorted(one) for one in nx.connected_components(graph) if one & set(measured))


def _ones(
    first: cirq.Circuit, second: cirq.Circuit, qubits: list[cirq.Qid], state: np.ndarray | None
) -> int | None:
    if not first:
        return conserved(second, qubits).ones
    if state is None:
        start = conserved(first, qubits).ones
    else:
        shares = np.bincount(np.bitwise_count(np.arange(len(state))), abs(state) ** 2)
        start = int(shares.argmax()) if shares.max() > 1 - _NEGLIGIBLE else None
    return None if start is None else conserved(second, qubits, ones=start).ones


def _words(
    first: cirq.Circuit,
    second: cirq.Circuit,
    qubits: list[cirq.Qid],
    state: np.ndarray | None,
    in_z: Iterable[cirq.Qid],
) -> Iterator[tuple[dict[cirq.Qid, str], int]]:
    """The words with a definite parity, among those that have only Z on the qubits `in_z`."""
    masks = {qubit: 1 << bit for bit, qubit in enumerate(reversed(qubits))}
    words = [Stabilizer(0, mask) for mask in masks.values()]
    for circuit in (first, second):
        expressions = Expressions(sorted(parameter_names(circuit)))
        words = parities.carried(words, lower(circuit.all_operations(), qubits, expressions))
        if circuit is first and state is not None:
            words += parities.of_state(state, [*masks.values()])
    words = parities.commuting(words, [(0, masks[qubit]) for qubit in in_z if qubit in masks])
    names = {mask: qubit for qubit, mask in masks.items()}
    for word in parities.reduced(words, len(qubits)):
        bits = paulis.bits(word.x | word.z)
        yield {names[b]: "IXZY"[bool(word.x & b) + 2 * bool(word.z & b)] for b in bits}, word.parity
