"""The gates and readouts of a quantum convolutional network that commutes with a group."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cirq
import numpy as np
import sympy

from tfq_ginv import limits
from tfq_ginv.circuits.symmetric import generator_terms
from tfq_ginv.groups import Group, commutant
from tfq_ginv.groups.coarsening import coarse_qubits
from tfq_ginv.groups.elements import evolution
from tfq_ginv.groups.pooling import pooled
from tfq_ginv.groups.twirling import independent_twirls
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.sums import Terms

_FULLY_READ = 3  # qubits; on so few, the readouts span every invariant


class Level(NamedTuple):
    """The indices of the qubits that are still in use, and the symmetry that survives on them."""

    places: tuple[int, ...]
    group: Group


def levels_of(group: Group, keep: Iterable[Iterable[int]] | None) -> list[Level]:
    """The whole register, and what each pooling leaves of it."""
    levels = [Level(tuple(range(group.n)), group)]

    def defaults() -> Iterator[list[int] | None]:
        yield None
        while levels[-1].group.n > _FULLY_READ and (chosen := coarse_qubits(levels[-1].group)):
            yield chosen

    for chosen in defaults() if keep is None else keep:
        pooling = pooled(levels[-1].group, chosen)
        places = tuple(levels[-1].places[index] for index in pooling.keep)
        levels.append(Level(places, pooling.output))
    return levels


def convolutional_network(
    levels: Sequence[Level],
    qubits: Sequence[cirq.Qid],
    depth: int,
    locality: int | None,
    *,
    tied: bool,
) -> tuple[cirq.Circuit, list[cirq.PauliSum]]:
    """`depth` layers of gates on each level but the last, and the invariants of that.

    Each generator and readout is twirled over the first level's group. That repeats it, with the
    same weight, on every set of qubits to which the group takes those of its level.
    """
    whole, last = levels[0].group, levels[-1]
    basis = commutant(last.group, locality=None if last.group.n <= _FULLY_READ else 2)
    readouts = _twirled([element.terms for element in basis], last, whole)
    if len(readouts) == 1:
        raise ValueError(
            f"The qubits {list(last.places)} of one copy have no invariant under {whole!r} but the "
            "constant. Keep more qubits, or use an Invariant layer on two copies."
        )
    steps = {}
    for number, level in enumerate(levels[:-1]):
        rows = _brickwork(generator_terms(level.group, 1, locality, None, commuting_only=False))
        seeds = [sums.add(*row) for row in rows] if tied else [*itertools.chain(*rows)]
        generators = [one.scaled(1 / one.strength()) for one in _twirled(seeds, level, whole)]
        for layer, (index, terms) in itertools.product(range(depth), enumerate(generators)):
            steps[f"theta_{number}_{layer}_{index}"] = terms
    if not (steps := _effective(steps, readouts)):
        raise ValueError(
            f"Every gate that commutes with {whole!r} commutes with the readouts too, so the "
            "circuit could change no output. Use an Invariant layer, or a smaller group."
        )
    circuit = cirq.Circuit(
        evolution(terms, qubits, sympy.Symbol(name) / 2) for name, terms in steps.items()
    )
    return circuit, [terms.pauli_sum(qubits) for terms in readouts]


def _twirled(operators: Sequence[Terms], level: Level, whole: Group) -> list[Terms]:
    placed = []
    for terms in operators:
        words = np.zeros((len(terms.words), whole.n), np.uint8)
        words[:, level.places] = terms.words
        placed.append(Terms(words, terms.coefficients))
    return independent_twirls(placed, whole, 1, limits.ANSATZ_TERMS)


def _brickwork(generators: Sequence[Terms]) -> list[list[Terms]]:
    """Rows of generators that are the same but for a shift, and share no qubit."""
    rows: dict[tuple, list[Terms]] = {}
    ends: dict[tuple, int] = {}
    for terms in generators:
        first, last = np.flatnonzero(terms.words.any(axis=0))[[0, -1]]
        shape = terms.words[:, first : last + 1].tobytes(), *terms.coefficients.round(9)
        row = next((shape, k) for k in itertools.count() if ends.get((shape, k), -1) < first)
        rows.setdefault(row, []).append(terms)
        ends[row] = last
    return list(rows.values())


def _effective(steps: dict[str, Terms], readouts: Sequence[Terms]) -> dict[str, Terms]:
    """Without the steps that commute with all that follows, whose weights would change nothing."""
    later, names = list(readouts), []
    for name, terms in reversed(steps.items()):
        if not sums.all_commute((terms, other) for other in reversed(later)):
            later.append(terms)
            names.append(name)
    return {name: steps[name] for name in reversed(names)}
