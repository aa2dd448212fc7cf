"""The commutant of any group, numerically, from its decomposition into irreducible sectors.

The operators that commute with all generators form the null space of a 4^n x 4^n matrix. It is
cheaper to find the basis in which the group is a direct sum of V_s x 1 over sectors s, where the
commutant is the direct sum of 1 x M_s with any M_s. That takes time 8^n rather than 64^n.
"""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from scipy.sparse import csgraph

from tfq_ginv import limits
from tfq_ginv.groups.base import Group
from tfq_ginv.progress import pulse

_ATTEMPTS = (4, 8, 16, 32, 64, 64, 64, 64)
_DEGENERATE = 2e-7
_NEGLIGIBLE = 1e-5


@functools.lru_cache(maxsize=8)
def sectors(group: Group, copies: int) -> list[np.ndarray]:
    """An orthonormal basis [2^n, dimension, multiplicity] for each irreducible representation."""
    if group.n * copies > limits.NUMERICAL_COMMUTANT_QUBITS:
        raise limits.TooLargeError(
            f"The commutant of {group!r} on {group.n * copies} qubits is too large to compute "
            f"numerically: the limit is {limits.NUMERICAL_COMMUTANT_QUBITS} qubits over all "
            "copies. Use fewer qubits or copies; or bound a commutant with locality=, and twirl "
            "Pauli sums, not matrices."
        )
    rng = np.random.default_rng(0)
    generators = [element.matrix() for element in group.generators] or [np.eye(2**group.n)]
    for products in _ATTEMPTS:
        found = _split(*_generic_pair(generators, copies, products, rng))
        # A pair that is not generic enough finds too much, so check against the generators.
        if found is not None:
            probe = project(rng.normal(size=(2 ** (group.n * copies),) * 2), found)
            probe /= abs(probe).max()
            powers = (_power(generator, copies) for generator in generators)
            if all(abs(v @ probe - probe @ v).max() < _NEGLIGIBLE for v in powers):
                return found
    raise ValueError(
        f"The generators of {group!r} almost have a symmetry that they do not have exactly, so "
        "its commutant is ill-conditioned. Give them in double precision."
    )


def project(matrix: np.ndarray, bases: Sequence[np.ndarray]) -> np.ndarray:
    """The part of `matrix` that lies in the commutant."""
    change = np.hstack([basis.reshape(len(matrix), -1) for basis in bases])
    rotated = change.conj().T @ matrix @ change
    blocks, start = [], 0
    for _, dimension, multiplicity in (basis.shape for basis in bases):
        span = slice(start, start + dimension * multiplicity)
        start = span.stop
        block = rotated[span, span].reshape(dimension, multiplicity, dimension, multiplicity)
        blocks.append(np.kron(np.eye(dimension), np.trace(block, axis1=0, axis2=2) / dimension))
    return change @ scipy.linalg.block_diag(*blocks) @ change.conj().T


def _power(matrix: np.ndarray, copies: int) -> np.ndarray:
    return functools.reduce(np.kron, [matrix] * copies)


def _generic_pair(
    generators: Sequence[np.ndarray], copies: int, products: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Two random Hermitian combinations of the generators and of random products of them."""
    pool = list(generators)
    pair = np.zeros((2, *[len(pool[0]) ** copies] * 2), complex)
    for step in range(len(pool) + products):
        pulse()
        if step >= len(generators):
            pool[step % len(pool)] = pool[step % len(pool)] @ pool[rng.integers(len(pool))]
        weights = rng.normal(size=(2, 2)) @ [1, 1j]
        pair += weights[:, None, None] * _power(pool[step % len(pool)], copies)
    return [(half + half.conj().T) / np.sqrt(len(pool) + products) for half in pair]


def _split(first: np.ndarray, second: np.ndarray) -> list[np.ndarray] | None:
    """Each eigenspace of `first` is one row of a sector; `second` links and aligns the rows."""
    values, vectors = np.linalg.eigh(first)
    pulse()
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > _DEGENERATE)
    spaces = np.split(vectors, starts[1:], axis=1)
    indices = np.split(np.arange(len(values)), starts[1:])
    coupling = vectors.conj().T @ second @ vectors
    strength = np.add.reduceat(np.add.reduceat(abs(coupling) ** 2, starts), starts, axis=1)
    tree = csgraph.minimum_spanning_tree(np.where(strength > _NEGLIGIBLE**2, -strength, 0) * 1e12)
    labels = csgraph.connected_components(tree, directed=False)[1]
    bases = []
    for root in np.unique(labels, return_index=True)[1]:
        order, parents = csgraph.breadth_first_order(tree, root, directed=False)
        if len({len(indices[row]) for row in order}) > 1:
            return None
        rotations = {root: np.eye(len(indices[root]))}
        for row in order[1:]:
            link = coupling[np.ix_(indices[row], indices[parents[row]])]
            rotations[row] = scipy.linalg.polar(link)[0] @ rotations[parents[row]]
        bases.append(np.stack([spaces[row] @ rotations[row] for row in order], axis=1))
    return bases
