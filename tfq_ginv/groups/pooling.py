"""What is left of a symmetry when some qubits are traced out.

An element survives if it is V_kept x V_dropped. The reduced state then moves by V_kept.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.checks import integer
from tfq_ginv.groups import orbits
from tfq_ginv.groups.base import Group, check_group
from tfq_ginv.groups.coarsening import coarse_qubits, moves, permutes_freely
from tfq_ginv.groups.continuous import SU2, LocalUnitary, ParticleNumber
from tfq_ginv.groups.elements import Element, is_permutation, matrix_gate, source_order, targets
from tfq_ginv.groups.generated import Generated, Parity, Product
from tfq_ginv.groups.permutations import Cyclic, Dihedral, Symmetric
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.dense import check_matrix_size
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.progress import pulse, task
from tfq_ginv.states import Densities, Vectors


class Pooling(NamedTuple):
    """A group, seen through a partial trace.

    Attributes:
        keep: The indices of the qubits that stay, ascending.
        surviving: The subgroup that does not mix them with the others, on all the qubits.
        output: The way that it acts on the kept ones, which become `cirq.LineQubit`s from 0.
    """

    keep: tuple[int, ...]
    surviving: Group
    output: Group


def pooled(group: Group, keep: Iterable[int] | None = None) -> Pooling:
    """The symmetry that survives when only the qubits `keep` stay.

    A Lie generator survives if none of its terms couples a kept qubit to a dropped one. Unless the
    group is `Symmetric`, it may take the kept qubits to at most 256 other subsystems.

    Args:
        keep: By default every other qubit of a chain or ring, and all of an image's but the
            finest bit of the row and of the column.

    >>> from tfq_ginv.groups import Dihedral
    >>> keep, surviving, output = pooled(Dihedral(8))
    >>> keep, surviving.order, output
    ((0, 2, 4, 6), 8, Dihedral(4))
    """
    kept = _checked(check_group(group), keep)
    with task("Surviving symmetry", None):
        surviving = _surviving(group, kept)
    return Pooling(kept, surviving, _named(group, kept) or _restricted(surviving, kept))


def _checked(group: Group, keep: Iterable[int] | None) -> tuple[int, ...]:
    if keep is None and (keep := coarse_qubits(group)) is None:
        raise ValueError(
            f"{group!r} has no coarser level of two or more qubits that keeps its symmetry. "
            "Choose the qubits with `keep=`."
        )
    if not isinstance(keep, Iterable):
        raise TypeError(f"`keep` must list the indices of the qubits that stay, but is {keep!r}.")
    kept = sorted(integer(index, "An index in `keep`", least=0) for index in keep)
    if not kept or len(set(kept)) < len(kept) or not set(kept) < set(range(group.n)):
        raise ValueError(
            f"`keep` must list some, but not all, of 0 to {group.n - 1}, each once. Got {kept}."
        )
    return tuple(kept)


def _named(group: Group, keep: tuple[int, ...]) -> Group | None:
    """The output, if it is the same kind of group on fewer qubits."""
    is_even = set(np.diff([*keep, keep[0] + group.n])) == {group.n / len(keep)}
    kinds = (SU2, ParticleNumber, LocalUnitary, Symmetric, *[Cyclic, Dihedral] * is_even)
    if type(group) in kinds:
        return type(group)(len(keep))
    if isinstance(group, Parity):
        return Parity(len(keep), group.axis)
    if isinstance(group, Product):
        factors = [named for factor in group.groups if (named := _named(factor, keep))]
        return Product(*factors) if len(factors) == len(group.groups) else None
    return None


def _surviving(group: Group, keep: tuple[int, ...]) -> Group:
    if isinstance(group, Product) and permutes_freely(group):
        return Product(*(_surviving(factor, keep) for factor in group.groups))
    if group.permutes_freely:
        parts = keep, sorted(set(range(group.n)) - set(keep))
        cycles = [cycle for part in parts for cycle in (part, part[:2]) if len(cycle) > 1]
        return Generated([_cycle(cycle, group.n) for cycle in cycles], qubits=group.qubits)
    elements, cosets = _stabiliser(group, keep)
    flows = [orbits.conjugate(terms, v) for terms in group.lie_terms for v in cosets]
    local = [terms for terms in flows if not _couples(terms, keep)]
    if len(cosets) == 1 and len(local) == len(flows):
        return group
    return _generated(elements, local, group.qubits)


def _cycle(places: Sequence[int], n: int) -> list[int]:
    images = np.arange(n)
    images[list(places)] = np.roll(places, -1)
    return images.tolist()


def _couples(terms: Terms, keep: tuple[int, ...]) -> bool:
    inside, outside = terms.words[:, keep], np.delete(terms.words, keep, axis=1)
    return bool((inside.any(axis=1) & outside.any(axis=1)).any())


def _stabiliser(group: Group, keep: tuple[int, ...]) -> tuple[list[Element], list[Element]]:
    """Generators of the surviving elements, by Schreier's lemma, and one element of each coset."""
    on_site = all(element.on_site for element in group.unitaries)
    if not on_site:
        limits.require_at_most(group.n, limits.LISTED_QUBITS, "qubits that such a group entangles")
    mark = _sources_of if on_site else _overlap_on
    cosets, found = [Element(group.n, ())], []
    known = {mark(cosets[0], keep): cosets[0]}
    for coset in cosets:
        pulse()
        for generator in group.unitaries:
            product = _normal_form(Element.chain(group.n, [generator, coset], ""))
            twin = known.setdefault(mark(product, keep), product)
            if twin is product:
                cosets.append(product)
            else:
                found.append(_normal_form(Element.chain(group.n, [twin.inverse(), product], "")))
        what = "subsystems to which the group takes the kept qubits"
        limits.require_at_most(len(cosets), limits.POOLED_COSETS, what, "Choose another `keep`.")
    return found, cosets


def _sources_of(element: Element, keep: tuple[int, ...]) -> Hashable:
    """The qubits that the element moves to the kept places."""
    return frozenset(moves(element).sources[list(keep)].tolist())


def _overlap_on(element: Element, keep: tuple[int, ...]) -> Hashable:
    """A generic number that unitaries on either part, applied afterwards, do not change."""
    probes = np.random.default_rng(0).normal(size=(2, 2**element.n, 2)) @ [1, 1j]
    first, second = Vectors(element.apply(probes)).split(keep)
    return f"{np.linalg.norm(first.conj().T @ second):.9e}"


def _normal_form(element: Element) -> Element:
    """Up to a phase the same, as one permutation and then matrices on disjoint qubits."""
    clusters: list[cirq.Circuit] = []
    for op in element.operations:
        if is_permutation(op):
            sources = map(cirq.LineQubit, source_order(op, element.n).tolist())
            moved: dict = dict(zip(sources, cirq.LineQubit.range(element.n), strict=True))
            clusters = [cluster.transform_qubits(moved) for cluster in clusters]
        elif op.qubits:
            met = [one for one in clusters if one.all_qubits() & set(op.qubits)]
            clusters = [one for one in clusters if not one.all_qubits() & set(op.qubits)]
            clusters.append(cirq.Circuit(*met, op))
    gates: list[cirq.Operation] = []
    for cluster in sorted(clusters, key=lambda one: min(one.all_qubits())):
        check_matrix_size(len(cluster.all_qubits()))
        gates += _gate(cluster.unitary(), sorted(cluster.all_qubits()))
    return Element(element.n, (*_permutation(moves(element).sources), *gates))


def _permutation(sources: np.ndarray) -> tuple[cirq.Operation, ...]:
    is_identity = (np.diff(sources) > 0).all()
    return () if is_identity else Element.from_permutation(np.argsort(sources).tolist()).operations


def _gate(matrix: np.ndarray, qubits: Sequence[cirq.Qid]) -> Iterator[cirq.Operation]:
    """The unitary in proportion to `matrix`, with a fixed phase, unless it is the identity."""
    column = matrix[:, 0]
    leading = column[np.argmax(abs(column) > abs(column).max() / math.e)]
    unitary = matrix * (abs(leading) / leading) / np.linalg.norm(column)
    if not np.allclose(unitary, np.eye(len(unitary)), rtol=0, atol=1e-10):
        yield matrix_gate(unitary).on(*qubits)


def _restricted(surviving: Group, keep: tuple[int, ...]) -> Group:
    elements = [_kept_factor(_normal_form(element), keep) for element in surviving.unitaries]
    flows = [Terms(one.words[:, keep], one.coefficients).traceless() for one in surviving.lie_terms]
    return _generated(elements, flows, cirq.LineQubit.range(len(keep)))


def _kept_factor(element: Element, keep: tuple[int, ...]) -> Element:
    """V_kept, of a V_kept x V_dropped in normal form."""
    sources = moves(element).sources[list(keep)]
    gates = [op for op in element.operations if not is_permutation(op)]
    if set(sources) != set(keep):  # A matrix undoes the permutation.
        line = cirq.LineQubit.range(element.n)
        sources, gates = np.array(keep), [matrix_gate(element.matrix()).on(*line)]
    operations = list(_permutation(sources))
    for op in gates:
        inside = [place for place, qubit in enumerate(targets(op)) if qubit in keep]
        blocks = Densities(cirq.unitary(op)[None]).split(inside)[0].transpose(1, 3, 0, 2)
        blocks = blocks.reshape(-1, *blocks.shape[2:])
        qubits = [cirq.LineQubit(keep.index(targets(op)[place])) for place in inside]
        operations += _gate(max(blocks, key=np.linalg.norm), qubits)
    return Element(len(keep), tuple(operations))


def _generated(
    elements: Sequence[Element], flows: Sequence[Terms], qubits: Sequence[cirq.Qid]
) -> Generated:
    distinct = {_rounded(element): element for element in elements if element.operations}
    independent = [flows[index] for index in sums.independent(flows)] if flows else []
    return Generated(
        [element.circuit(qubits) for element in distinct.values()],
        [terms.pauli_sum(qubits) for terms in independent],
        qubits,
    )


def _rounded(element: Element) -> Hashable:
    return tuple(
        op if is_permutation(op) else (op.qubits, (cirq.unitary(op).round(9) + 0).tobytes())
        for op in element.operations
    )
