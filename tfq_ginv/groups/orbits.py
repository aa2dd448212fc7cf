"""Invariant operators, found among Pauli words without ever building a 2^n x 2^n matrix.

Generators that map words to words (permutations, Paulis, Clifford gates) sort the words into
orbits. Only what the other generators then leave fixed needs a numerical null space, which falls
into small independent blocks.
"""

import functools
from collections.abc import Iterator, Sequence

import cirq
import numpy as np
import scipy.linalg
import scipy.sparse as sparse
from scipy.sparse.csgraph import connected_components

from tfq_ginv import limits
from tfq_ginv.groups.base import Group
from tfq_ginv.groups.elements import (
    Element,
    is_permutation,
    source_order,
    targets,
    transfer_matrix,
)
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.sums import ROUNDING, Terms
from tfq_ginv.progress import pulse

_MAX_GATE_QUBITS = 4

Images = tuple[np.ndarray, Terms]
"""For each of many terms, the index of the word that it came from; and the terms."""


def invariants(group: Group, words: np.ndarray) -> list[Terms]:
    """An orthonormal basis of the invariant combinations of `words`, which the group must keep."""
    return rows_as_terms(words, _invariant_rows(group, words))


def invariants_near(group: Group, words: np.ndarray) -> list[Terms]:
    """A basis of the twirls of all the distinct `words`, from one null space."""
    return invariants(group, _closure(group, words))


def project(terms: Terms, group: Group) -> Terms:
    """The average of V terms V† over the group."""
    words = _closure(group, terms.words)
    rows = _invariant_rows(group, words)
    overlaps = rows[:, : len(terms.words)] @ terms.coefficients
    return Terms(words, rows.T @ overlaps).without_zeros(terms.norm())


def conjugate(terms: Terms, element: Element) -> Terms:
    """V terms V†, for Hermitian terms."""
    if any(map(_is_wide, element.operations)) and element.n <= limits.OPERATOR_MATRIX_QUBITS:
        return Terms.from_matrix(element.act(terms.matrix()[None])[0]).hermitian("An operator")
    return sums.combine(_conjugates(element, terms.words), terms.coefficients)


@functools.lru_cache(maxsize=64)
def is_clifford(group: Group) -> bool:
    """Whether each generator is made of small gates that map Pauli words to Pauli words."""
    return not group.lie_terms and all(
        not _is_wide(op)
        and np.allclose(abs(transfer_matrix(op)).max(axis=1), 1, rtol=0, atol=ROUNDING)
        for element in group.unitaries
        for op in element.operations
        if op.qubits and not is_permutation(op)
    )


def rows_as_terms(words: np.ndarray, rows: sparse.csr_array) -> list[Terms]:
    rows = rows.sorted_indices()
    columns, values = (np.split(array, rows.indptr[1:]) for array in (rows.indices, rows.data))
    pairs = zip(columns[:-1], values[:-1], strict=True)
    return [Terms(words[c], v).without_zeros(abs(v).max(initial=0)) for c, v in pairs]


def transform(images: Images, columns: Sequence[int], matrix: np.ndarray) -> Images:
    """Replaces the letters P in `columns` of each word by sum_Q matrix[P, Q] Q."""
    sources, (words, coefficients) = images
    table = sparse.csr_array(np.where(abs(matrix) > ROUNDING, matrix, 0))
    letters = sums.rank(words[:, columns])
    count = int(np.diff(table.indptr)[letters].sum())
    sums.check_word_count(count // 16)
    picked = table[letters].tocoo()
    sources, words = sources[picked.row], words[picked.row]
    words[:, columns] = sums.spell(picked.col, len(columns))
    coefficients = coefficients[picked.row] * picked.data
    if np.diff(table.indptr).max() > 1:
        words, positions = sums.distinct(words)
        shape = (sources.max(initial=0) + 1, len(words) + 1)
        merged = sparse.csr_array((coefficients, (sources, positions)), shape=shape).tocoo()
        kept = abs(merged.data) > ROUNDING * abs(merged.data).max(initial=0)
        sources, words, coefficients = merged.row[kept], words[merged.col[kept]], merged.data[kept]
    return sources, Terms(words, coefficients)


def canonical(rows: np.ndarray) -> np.ndarray:
    """Rotates orthonormal rows into a basis that depends only on their span.

    Saved weights refer to a basis, so it must not depend on an eigensolver's choices. Each row is
    the projection of the earliest word of which much is still uncovered.
    """
    remaining, basis = rows.copy(), np.empty_like(rows)
    for row in basis:
        pulse()
        norms = np.linalg.norm(remaining, axis=0)
        column = np.argmax(norms > norms.max() / np.e)
        direction = remaining[:, column] / norms[column]
        row[:] = direction @ remaining
        remaining -= np.outer(direction, row)
    return basis


def _is_wide(op: cirq.Operation) -> bool:
    return len(op.qubits) > _MAX_GATE_QUBITS and not is_permutation(op)


def _conjugates(element: Element, words: np.ndarray) -> Images:
    images = np.arange(len(words)), Terms(words, np.ones(len(words)))
    for op in element.operations:
        if is_permutation(op):
            sources, terms = images
            images = sources, terms._replace(words=terms.words[:, source_order(op, element.n)])
        elif _is_wide(op):
            raise limits.TooLargeError(
                f"{element.name} has a gate on {len(op.qubits)} qubits, which is too large on a "
                f"register of {element.n}: give it as gates on at most {_MAX_GATE_QUBITS} qubits."
            )
        elif images[1].words[:, targets(op)].any():  # A gate keeps the identity.
            images = transform(images, targets(op), transfer_matrix(op))
    return images


def _actions(group: Group, words: np.ndarray) -> Iterator[tuple[bool, Images]]:
    """For each generator, whether it is discrete, and V P V† or i[H, P] for each word P."""
    for element in group.unitaries:
        pulse()
        yield True, _conjugates(element, words)
    for terms in group.lie_terms:
        pulse()
        yield False, sums.commutators(terms.scaled(1 / terms.strength()), words)


def _closure(group: Group, words: np.ndarray) -> np.ndarray:
    """`words`, followed by all others that the generators lead to."""
    found, seen = [words], set(sums.keys(words).tolist())
    while len(found[-1]):
        fresh = []
        for _, (_, images) in _actions(group, found[-1]):
            new = set(sums.keys(images.words).tolist()) - seen
            fresh += sorted(new)
            seen |= new
            sums.check_word_count(len(seen))
        found.append(np.frombuffer(b"".join(fresh), np.uint8).reshape(-1, group.n))
    return np.concatenate(found)


def _invariant_rows(group: Group, words: np.ndarray) -> sparse.csr_array:
    size = len(words)
    signed_permutations, constraints = [], []
    for discrete, (sources, images) in _actions(group, words):
        positions = sums.distinct(np.concatenate([words, images.words]))[1][size:]
        action = sparse.csr_array((images.coefficients, (sources, positions)), shape=(size, size))
        if discrete and action.nnz == size:
            signed_permutations.append(action)
        else:
            constraints.append(action - sparse.eye_array(size) if discrete else action)
    orbits = _orbit_sums(signed_permutations, size)
    if not constraints or not orbits.shape[0]:
        return orbits
    violations = orbits @ sparse.hstack(constraints, format="csr")
    return _null_space(violations @ violations.T) @ orbits


def _orbit_sums(actions: Sequence[sparse.csr_array], size: int) -> sparse.csr_array:
    """One normalised row for each orbit that does not hold both a word and its negative."""
    # Node 2 w stands for word w, and node 2 w + 1 for its negative.
    entries = [action.tocoo() for action in actions]
    sources = np.concatenate([np.zeros(0, int), *(2 * entry.row for entry in entries)])
    images = np.concatenate([sources[:0], *(2 * entry.col + (entry.data < 0) for entry in entries)])
    ends = np.append(sources, sources ^ 1), np.append(images, images ^ 1)
    graph = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(2 * size, 2 * size))
    plus, minus = connected_components(graph, directed=False)[1].reshape(size, 2).T
    kept = np.flatnonzero(plus != minus)
    _, rows, counts = np.unique(
        np.minimum(plus, minus)[kept], return_inverse=True, return_counts=True
    )
    values = np.sign(minus - plus)[kept] / np.sqrt(counts[rows])
    return sparse.csr_array((values, (rows, kept)), shape=(len(counts), size))


def _null_space(gram: sparse.csr_array) -> sparse.csr_array:
    gram.data[abs(gram.data) < ROUNDING] = 0
    gram.eliminate_zeros()
    labels = connected_components(gram, directed=False)[1]
    sizes = np.bincount(labels)
    advice = "Use a smaller locality, or fewer qubits or copies."
    limits.require_at_most(sizes.max(), limits.LINKED_WORDS, "linked Pauli words", advice)
    order = np.argsort(labels, kind="stable")
    gram = gram[order][:, order]
    solved: dict[bytes, sparse.coo_array] = {}  # Most blocks recur, on other qubits.
    blocks = []
    for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
        block = gram[stop - size : stop, stop - size : stop].toarray()
        if (key := block.tobytes()) not in solved:
            pulse()
            values, vectors = scipy.linalg.eigh(block)
            solved[key] = sparse.coo_array(canonical(vectors[:, values < 1e-11].T))
        blocks.append(solved[key])
    return sparse.csr_array(sparse.block_diag(blocks))[:, np.argsort(order)]
