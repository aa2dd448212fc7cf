"""Which qubits a pooling layer keeps by default, read from the way that a group acts."""

import itertools
from collections.abc import Hashable, Sequence

import numpy as np
from sympy.combinatorics import Permutation, PermutationGroup

from tfq_ginv.groups.base import Group
from tfq_ginv.groups.elements import Element, is_permutation, targets
from tfq_ginv.groups.generated import Product


def coarse_qubits(group: Group) -> list[int] | None:
    """Fewer qubits, on which as much as possible of the group survives; None if there are none.

    Qubits that the group leaves idle, such as an image's channels, always stay.
    """
    if permutes_freely(group):
        return list(range(0, group.n, 2)) if group.n > 2 else None
    roles = [_role(group, qubit) for qubit in range(group.n)]
    active = [qubit for qubit, role in enumerate(roles) if role] or list(range(group.n))
    only_permutes = all(element.permutation for element in group.unitaries)
    if len(active) < group.n and not group.lie_terms and not only_permutes:
        kept = _coarse_addresses(active, roles) or _coarse_sites(group, active)
    else:
        kept = _coarse_sites(group, active)
    dropped = set(active) - set(kept)
    return [qubit for qubit in range(group.n) if qubit not in dropped] if len(kept) > 1 else None


def permutes_freely(group: Group) -> bool:
    """Whether the group, or a factor of it, is that of all permutations."""
    factors = group.groups if isinstance(group, Product) else ()
    return group.permutes_freely or any(map(permutes_freely, factors))


def moves(element: Element) -> Element:
    """The element's permutations of qubits, without its other gates."""
    return Element(element.n, tuple(filter(is_permutation, element.operations)))


def _role(group: Group, qubit: int) -> list[Hashable]:
    """What the generators do to a qubit. It is the same for all the bits of one address."""
    role: list[Hashable] = [
        index for index, terms in enumerate(group.lie_terms) if terms.words[:, qubit].any()
    ]
    for index, element in enumerate(group.unitaries):
        if step := moves(element).sources[qubit] - qubit:
            role.append((index, step))
        role += (
            (index, op.qubits if len(op.qubits) > 1 else "turned")
            for op in element.operations
            if not is_permutation(op) and qubit in targets(op)
        )
    return role


def _coarse_addresses(active: Sequence[int], roles: Sequence[list[Hashable]]) -> list[int]:
    """Each run of alike qubits without its last, the finest bit; nothing if all runs are single."""
    runs = [list(run) for _, run in itertools.groupby(active, key=roles.__getitem__)]
    kept = [qubit for run in runs for qubit in run[:-1] or run]
    return kept if len(kept) < len(active) else []


def _coarse_sites(group: Group, active: Sequence[int]) -> list[int]:
    """Every other orbit of the qubits or, of a single orbit, a block without neighbours."""
    places = {qubit: place for place, qubit in enumerate(active)}
    sources = [moves(element).sources for element in group.unitaries] or [np.arange(group.n)]
    permutations = PermutationGroup([Permutation([places[q] for q in s[active]]) for s in sources])
    orbits = sorted(permutations.orbits(), key=min)
    if len(orbits) > 1:
        return [active[place] for orbit in orbits[::2] for place in orbit]
    block = {0}
    for place in range(1, len(active)):
        if place not in block:
            labels = permutations.minimal_block([*block, place])
            grown = {other for other, label in enumerate(labels) if label == labels[0]}
            linked = (places.get(a) in grown and places.get(b) in grown for a, b in group.edges)
            if len(grown) < len(active) and not any(linked):
                block = grown
    return [active[place] for place in block]
