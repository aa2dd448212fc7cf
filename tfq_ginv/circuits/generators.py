"""The Hamiltonians that a circuit's gates evolve under, which generate its Lie algebra."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import cirq
import numpy as np
import scipy.linalg
import sympy

from tfq_ginv import paulis
from tfq_ginv.compilation import operations
from tfq_ginv.engine import Program
from tfq_ginv.gates import PauliEvolution
from tfq_ginv.paulis import Word, WordSet
from tfq_ginv.states import Vectors

Terms = dict[Word, float]

_NARROW = 4  # Wider gates are decomposed.
_GENERIC = 0.3719  # for every symbol, where a generator depends on it
_DIGITS = 12


def generators(circuit: cirq.AbstractCircuit, weights: Collection[str]) -> list[cirq.PauliSum]:
    """Those of the gates with `weights`, and of any gates between them.

    Gates that share a symbol and can be moved together have one generator: their sum.
    """
    qubits = sorted(circuit.all_qubits())
    masks = {qubit: 1 << place for place, qubit in enumerate(qubits)}
    gates = [one for one in circuit.all_operations() if not operations.is_channel(one)]
    groups: list[tuple[str | None, Terms]] = []
    for gate in _from_first(_from_first(gates[::-1], weights)[::-1], weights):
        for symbol, terms in _pieces(gate.untagged, masks):
            _join(groups, symbol, {word: c for word, c in terms.items() if c and any(word)})

    def string(word: Word) -> cirq.PauliString:
        letters = ("IXZY"[bool(word[0] & bit) + 2 * bool(word[1] & bit)] for bit in masks.values())
        return cirq.DensePauliString(letters).on(*qubits)

    distinct = {tuple(sorted(terms.items())) for _, terms in groups if terms}
    strings = ([c * string(word) for word, c in one] for one in sorted(distinct))
    return [*map(cirq.PauliSum.from_pauli_strings, strings)]


def _from_first(gates: Sequence[cirq.Operation], weights: Collection[str]) -> list[cirq.Operation]:
    """The gates that have a weight or come after one that has."""
    kept, reached = [], set[cirq.Qid]()
    for gate in gates:
        if reached.intersection(gate.qubits) or operations.parameter_names(gate) & set(weights):
            kept.append(gate)
            reached.update(gate.qubits)
    return kept


def _join(groups: list[tuple[str | None, Terms]], symbol: str | None, terms: Terms) -> None:
    words = WordSet(terms)
    for other, total in reversed(groups) if symbol else ():
        if words.clashes(total):
            break
        if other == symbol:
            total.update({word: total.get(word, 0) + c for word, c in terms.items()})
            return
    groups.append((symbol, terms))


def _pieces(gate: cirq.Operation, masks: dict[cirq.Qid, int]) -> Iterator[tuple[str | None, Terms]]:
    """The generator for each of the gate's symbols, or for None if it has none."""
    symbols, targets = sorted(operations.parameter_names(gate)), [masks[q] for q in gate.qubits]
    if isinstance(evolution := gate.gate, PauliEvolution):
        angles = [sympy.S.One * evolution.time * one for one in evolution.coefficients]
        words = paulis.words(evolution.words, tuple(targets))
        for symbol in symbols or [None]:  # type: ignore[list-item]
            yield symbol, dict(zip(words, (_slope(one, symbol) for one in angles), strict=True))
    elif (len(targets) > _NARROW or len(symbols) > 1) and (parts := operations.parts(gate)):
        for part in parts:
            yield from _pieces(part.untagged, masks)
    elif not symbols:
        yield None, _placed(1j * scipy.linalg.logm(operations.unitary(gate)), targets)
    elif targets:
        program = Program(cirq.Circuit(gate), qubits=gate.qubits, weights=symbols)
        basis, point = np.eye(1 << len(targets), dtype=complex), np.full(len(symbols), _GENERIC)
        for symbol, unit in zip(symbols, np.eye(len(symbols)), strict=True):
            start = [Vectors(basis), Vectors(0 * basis)]
            columns, slopes = program.jets(point, None, [(unit, 0)], start)[0]
            yield symbol, _placed(1j * slopes.T @ columns.conj(), targets)


def _slope(angle: sympy.Expr, name: str | None) -> float:
    slope = (
        sum(angle.diff(one) for one in angle.free_symbols if one.name == name) if name else angle
    )
    return float(sympy.S(slope).subs(dict.fromkeys(angle.free_symbols, _GENERIC)))


def _placed(hermitian: np.ndarray, targets: Sequence[int]) -> Terms:
    found: Iterable[tuple[Word, float]] = paulis.expansion(hermitian)
    return {
        (paulis.spread(x, targets), paulis.spread(z, targets)): round(c, _DIGITS)
        for (x, z), c in found
    }
