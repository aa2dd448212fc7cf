"""Circuits that commute with a group (Eq. 46), from twirled local generators."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import cirq
import numpy as np
import sympy

from tfq_ginv import limits
from tfq_ginv.checks import positive_integer
from tfq_ginv.groups import orbits
from tfq_ginv.groups.base import Group, check_group
from tfq_ginv.groups.coarsening import permutes_freely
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
    locality: int | None = None,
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
    locality: int | None = None,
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
            By default the words on two neighbours. If their twirls all commute with each other,
            so that depth would add nothing, then all words within three neighbours, gaps allowed.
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
    locality: int | None,
    own: Iterable[OperatorLike] | None,
    commuting_only: bool,
) -> list[Terms]:
    """`equivariant_generators` as arrays."""
    joint = check_group(group).on_copies(copies)
    may_widen = locality is None and own is None and not commuting_only
    locality = 2 if locality is None else locality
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
    twirls = independent_twirls(seeds, group, copies, limit)
    if may_widen and _is_abelian(twirls):
        twirls = _widened(twirls, joint)
    twirls = [terms.traceless() for terms in twirls]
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


def _is_abelian(generators: Sequence[Terms]) -> bool:
    return sums.all_commute(itertools.combinations(generators, 2))


def _widened(twirls: list[Terms], group: Group) -> list[Terms]:
    """With the words within three neighbours too, if that gives generators that do not commute."""
    if not group.on_site or permutes_freely(group):  # Distance means nothing to such a group.
        return twirls
    with contextlib.suppress(limits.TooLargeError):
        # Gaps matter: on a spin ring the words on three neighbours only give a conserved charge.
        words, _ = sums.stack([*_local_words(group, 3, gaps=True)])
        found = [*twirls, *orbits.invariants_near(group, words)]
        found = [terms for terms in found if len(terms.words) <= limits.ANSATZ_TERMS]
        wider = [found[index] for index in sums.independent(found)] if found else []
        if not _is_abelian(wider):
            return wider
    return twirls


def _local_words(group: Group, locality: int, *, gaps: bool = False) -> Iterator[Terms]:
    supports: list[tuple[int, ...]] = [(qubit,) for qubit in range(group.n)]
    for size in range(1, min(locality, group.n) + 1):
        sums.check_word_count(len(supports) * 3**size)
        for support in supports:
            for letters in itertools.product(range(0 if gaps else 1, 4), repeat=size):
                word = np.zeros((1, group.n), np.uint8)
                word[0, support] = letters
                if word.any():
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
