"""Circuits that commute with a group (Eq. 46), from twirled local generators."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import cirq
import numpy as np
import sympy

from tfq_ginv import limits
from tfq_ginv.checks import positive_integer
from tfq_ginv.groups.base import Group, check_group
from tfq_ginv.groups.elements import evolution
from tfq_ginv.groups.twirling import independent_twirls
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.strings import words_commute
from tfq_ginv.paulis.sums import OperatorLike, Terms
from tfq_ginv.progress import task


def equivariant(
    group: Group,
    depth: int,
    copies: int = 1,
    *,
    locality: int = 2,
    generators: Iterable[OperatorLike] | None = None,
    commuting_only: bool = False,
    prefix: str = "theta",
    progress: bool = True,
) -> cirq.Circuit:
    """`depth` layers of exp(-i theta H / 2), one for each H of `equivariant_generators`.

    Each H is one `PauliEvolution` gate, so the circuit commutes with the group exactly, also when
    the terms of an H do not commute with each other. Such a gate has no exact decomposition into
    rotations: see `to_gates`, or pass `commuting_only`.

    Args:
        prefix: The symbols are named `{prefix}_{layer}_{generator}`.

    >>> from tfq_ginv.groups import Symmetric
    >>> len(cirq.parameter_names(equivariant(Symmetric(8), depth=3)))
    18
    """
    positive_integer(depth, "depth")
    with task("Equivariant generators", None, progress):
        chosen = generator_terms(group, copies, locality, generators, commuting_only)
    return layered(chosen, group.on_copies(copies).qubits, depth, prefix)


def layered(
    chosen: Sequence[Terms], qubits: Sequence[cirq.Qid], depth: int, prefix: str = "theta"
) -> cirq.Circuit:
    """`depth` layers of exp(-i theta H / 2), one for each H of `chosen`."""
    evolutions: list = [evolution(terms, qubits, 1.0) for terms in chosen]
    circuit = cirq.Circuit(
        op.gate.with_time(sympy.Symbol(f"{prefix}_{layer}_{index}") / 2).on(*op.qubits)
        for layer in range(depth)
        for index, op in enumerate(evolutions)
    )
    circuit.append(cirq.I.on_each(sorted(set(qubits) - circuit.all_qubits())))
    return circuit


def equivariant_generators(
    group: Group,
    copies: int = 1,
    *,
    locality: int = 2,
    generators: Iterable[OperatorLike] | None = None,
    commuting_only: bool = False,
    progress: bool = True,
) -> list[cirq.PauliSum]:
    """Independent traceless Pauli sums that commute with the group, with largest coefficient 1.

    A sum may have 5,000 terms.

    Args:
        copies: The sums act on `group.on_copies(copies).qubits`.
        locality: The seeds that are twirled are all Pauli words on up to this many neighbouring
            qubits (`group.edges`, and the same qubit in consecutive copies). A result whose terms
            do not commute is left out if commutators of the others give it anyway.
        generators: Your own seeds instead, as Hermitian Pauli sums or matrices.
        commuting_only: Leaves out every sum whose terms do not commute, so that the circuit
            decomposes exactly. It may then have more symmetry than asked for.
    """
    with task("Equivariant generators", None, progress):
        chosen = generator_terms(group, copies, locality, generators, commuting_only)
    return [terms.pauli_sum(group.on_copies(copies).qubits) for terms in chosen]


def generator_terms(
    group: Group,
    copies: int,
    locality: int,
    own: Iterable[OperatorLike] | None,
    commuting_only: bool,
) -> list[Terms]:
    """`equivariant_generators` as arrays."""
    joint = check_group(group).on_copies(copies)
    if own is None:
        seeds = list(_local_words(joint, positive_integer(locality, "locality")))
    else:
        seeds = [
            sums.as_terms(seed, joint.qubits, "A generator").hermitian("A generator").traceless()
            for seed in own
        ]
    limit = limits.ANSATZ_TERMS
    if group.permutes_freely and copies == 1 and (own is not None or locality <= 2):
        limit = limits.PAULI_WORDS  # The engine runs these in the symmetric subspace.
        if own is None and group.n > 2:  # XY and the like would be found redundant, slowly.
            seeds = [seed for seed in seeds if len(set(seed.words.tobytes()) - {0}) == 1]
    twirls = [terms.traceless() for terms in independent_twirls(seeds, group, copies, limit)]
    chosen = [terms.scaled(1 / terms.strength()) for terms in twirls]
    commuting = [words_commute(terms.strings()) for terms in chosen]
    if commuting_only:
        chosen = list(itertools.compress(chosen, commuting))
    elif own is None and not all(commuting):
        chosen = _without_redundant(chosen, commuting)
    if not chosen:
        wanted = "commuting generator" if commuting_only else "generator"
        where = "1 copy" if copies == 1 else f"{copies} copies"
        remedy = "a larger locality" if own is None else "other generators"
        if commuting_only:
            remedy += ", commuting_only=False"
        raise ValueError(
            f"No {wanted} survives the twirl over {group!r} on {where}, so the circuit would be "
            f"the identity. Use {remedy} or copies={copies + 1}."
        )
    return chosen


def _local_words(group: Group, locality: int) -> Iterator[Terms]:
    supports: list[tuple[int, ...]] = [(qubit,) for qubit in range(group.n)]
    for size in range(1, min(locality, group.n) + 1):
        sums.check_word_count(len(supports) * 3**size)
        for support in supports:
            for letters in itertools.product((1, 2, 3), repeat=size):
                word = np.zeros((1, group.n), np.uint8)
                word[0, support] = letters
                yield Terms(word, np.ones(1))
        supports = sorted(
            {
                tuple(sorted({*support, a, b}))
                for support in supports
                for a, b in group.edges
                if (a in support) != (b in support)
            }
        )


def _without_redundant(generators: Sequence[Terms], commuting: Sequence[bool]) -> list[Terms]:
    """Drops costly generators that one-qubit rotations make out of the cheap ones."""
    cheap = list(itertools.compress(generators, commuting))
    costly = [terms for terms, easy in zip(generators, commuting, strict=True) if not easy]
    rotations = [terms for terms in cheap if np.count_nonzero(terms.words, axis=1).max() == 1]
    reachable = cheap + [
        bracket
        for rotation, other in itertools.product(rotations, cheap)
        if len((bracket := sums.commutator(rotation, other)).words)
    ]
    kept = sums.independent(reachable + costly)
    return cheap + [costly[index - len(reachable)] for index in kept if index >= len(reachable)]
