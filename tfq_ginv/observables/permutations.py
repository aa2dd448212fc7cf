"""Permutations of k copies, chosen qubit by qubit: the invariants of local unitaries."""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import cirq
import numpy as np

from tfq_ginv import limits
from tfq_ginv.circuits.measurements import hadamard_test
from tfq_ginv.groups.diagrams import expand, of_permutation
from tfq_ginv.observables import subsystems
from tfq_ginv.observables.base import (
    ANCILLA,
    LocalPart,
    Observable,
    OnSubset,
    Setting,
    ancilla_setting,
    bell_setting,
    register,
)
from tfq_ginv.observables.batches import ChunkedObservable
from tfq_ginv.observables.network import CopyNetwork
from tfq_ginv.observables.subsystem_purities import SubsystemPurities
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.states import Dense, Vectors, of
from tfq_ginv.states.base import PullBack

Permutation = tuple[int, ...]
LocalPermutation = tuple[Permutation, ...]


@dataclasses.dataclass(init=False, unsafe_hash=True)
class LocalPermutations(ChunkedObservable):
    """Tr[P rho^(x k)] for operators P that permute the k copies of each qubit (Eq. 33, 39).

    `permutations[t][j][c]` is the copy to which term t moves qubit j of copy c. Output t is the
    real part, or the imaginary part if `imaginary[t]`. These operators span the commutant of local
    unitaries, whose dimension is Catalan(k)^n and not the (k!)^n that Larocca et al. give.

    Each term is a tensor network of one copy, with intermediate tensors of at most 2^26 elements.
    Two copies are measured in the Bell basis, and more by one Hadamard test a term.

    >>> ghz = np.array([[1, 0, 0, 0, 0, 0, 0, 1]]) / np.sqrt(2)
    >>> kempe_invariant = LocalPermutations([[(0, 1, 2), (1, 2, 0), (2, 0, 1)]])
    >>> kempe_invariant.value(ghz).round(6)
    array([[0.25]])
    """

    permutations: tuple[LocalPermutation, ...]
    imaginary: tuple[bool, ...]
    _chunk_elements = 2**19  # Each term takes many NumPy calls a chunk.

    def __init__(
        self,
        permutations: Iterable[Iterable[Iterable[int]]],
        imaginary: Iterable[bool] | None = None,
    ) -> None:
        terms = tuple(tuple(tuple(map(int, p)) for p in term) for term in permutations)
        if not terms or not terms[0] or any(len(term) != len(terms[0]) for term in terms):
            raise ValueError("permutations needs at least one term, each with one entry a qubit.")
        self.copies = len(terms[0][0])
        for permutation in set(itertools.chain(*terms)):
            if not permutation or sorted(permutation) != list(range(self.copies)):
                raise ValueError(f"{permutation} is not a permutation of {self.copies} copies.")
        self.permutations = terms
        self.imaginary = (False,) * len(terms) if imaginary is None else tuple(map(bool, imaginary))
        if len(self.imaginary) != len(terms):
            raise ValueError(f"imaginary has {len(self.imaginary)} entries for {len(terms)} terms.")

    def outputs(self, n: int) -> int:
        if n != len(self.permutations[0]):
            raise ValueError(
                f"The permutations are for {len(self.permutations[0])} qubits, the states have {n}."
            )
        return len(self.permutations)

    def _value(self, states: Dense) -> np.ndarray:
        if self._cheaper_from_all_purities(states.n):
            return SubsystemPurities()._value(states)[:, self._purity_indices(states.n)]
        return np.stack([(phase * one.value(states)).real for phase, one in self._terms(states)], 1)

    def _gradient(self, states: Dense, upstream: np.ndarray) -> np.ndarray:
        if self._cheaper_from_all_purities(states.n):
            slopes = np.zeros((len(states), 2**states.n), upstream.dtype)
            np.add.at(slopes.T, self._purity_indices(states.n), upstream.T)
            return SubsystemPurities()._gradient(states, slopes)
        gradient, columns = np.zeros_like(states.array), upstream.T.astype(states.array.dtype)
        for (phase, contraction), column in zip(self._terms(states), columns, strict=True):
            gradient += contraction.gradient(states, phase * column)
        return gradient

    def _footprint(self, states: Dense) -> int:
        if self._cheaper_from_all_purities(states.n):
            return SubsystemPurities()._footprint(states)
        return max(states.array[0].size, *(one.network.largest for _, one in self._terms(states)))

    def pauli_terms(self, n: int) -> list[Terms]:
        operators, count = [], 0
        for term, imaginary in zip(self.permutations, self.imaginary, strict=True):
            operators.append(expand([*map(of_permutation, term)], imaginary))
            count += len(operators[-1].words)
            advice = "Permute fewer qubits, as with locality=."
            limits.require_at_most(count, limits.INVARIANT_TERMS, "Pauli terms", advice)
        return operators

    def local_parts(self, n: int) -> list[LocalPart] | None:
        """A part for each set of qubits that terms move, unless one moves them all."""
        outputs = self.outputs(n)
        by_subset = collections.defaultdict(list)
        for column, term in enumerate(self.permutations):
            by_subset[_moved(term) or (0,)].append(column)
        if max(map(len, by_subset)) == n:
            return None
        parts = []
        for subset, columns in by_subset.items():
            terms = [[self.permutations[column][j] for j in subset] for column in columns]
            own = LocalPermutations(terms, [self.imaginary[column] for column in columns])
            weights = np.equal.outer(columns, np.arange(outputs)).astype(np.int8)
            parts.append(LocalPart(subset, own, weights))
        return parts

    def on_subset(self, subset: Sequence[int]) -> Observable:
        return _Padded(self, tuple(subset))

    def measurement(self, n: int) -> list[Setting]:
        outputs = self.outputs(n)
        if self.copies == 2:
            swapped, real = self._swapped().T, np.logical_not(self.imaginary)
            return [bell_setting(n, lambda singlets: (1 - 2 * (singlets @ swapped % 2)) * real)]
        terms = zip(self.permutations, self.imaginary, strict=True)
        return [
            ancilla_setting(hadamard_test(ANCILLA, _swaps(term), imaginary), column, outputs)
            for column, (term, imaginary) in enumerate(terms)
        ]

    def _cheaper_from_all_purities(self, n: int) -> bool:
        many = 16 * len(self.permutations) > 2**n and 2 * n <= limits.SUBSYSTEM_QUBITS
        return self.copies == 2 and many and not any(self.imaginary)

    def _swapped(self) -> np.ndarray:
        return np.array(self.permutations)[:, :, 0]

    def _purity_indices(self, n: int) -> np.ndarray:
        return self._swapped() @ 2 ** np.arange(n)[::-1]

    def _terms(self, states: Dense) -> Iterator[tuple[complex, "_Contraction"]]:
        """For each term, the phase that makes its output a real part, and its network."""
        for term, imaginary in zip(self.permutations, self.imaginary, strict=True):
            yield -1j if imaginary else 1, _contraction(term, type(states))


class _Padded(OnSubset):
    """Permutations that leave the other qubits in place, and so need no reduced matrix."""

    def value(self, states: np.ndarray) -> np.ndarray:
        return _padded(self, of(states).n).value(states)

    def gradient(self, states: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return _padded(self, of(states).n).gradient(states, upstream)


@functools.lru_cache(maxsize=1024)
def _padded(placed: _Padded, n: int) -> LocalPermutations:
    own = cast(LocalPermutations, placed.observable)
    terms = np.tile(np.arange(own.copies), (len(own.permutations), n, 1))
    terms[:, placed.subset] = own.permutations
    return LocalPermutations(terms, own.imaginary)


def distinct_terms(n: int, copies: int, locality: int) -> list[LocalPermutation]:
    """The terms that move 1 to `locality` qubits, one of each set with the same real part.

    Renaming the copies leaves a term's value unchanged, and inverting it conjugates the value.
    """
    locality, order = min(locality, n), math.factorial(min(copies, 20))
    candidates = sum(math.comb(n, m) * (order - 1) ** m for m in range(1, locality + 1))
    if candidates > limits.PERMUTATION_TERMS or copies > limits.PERMUTED_COPIES:
        raise limits.TooLargeError(
            f"Permuting {copies} copies of up to {locality} of {n} qubits gives too many terms: "
            f"the limits are {limits.PERMUTATION_TERMS} terms and {limits.PERMUTED_COPIES} copies. "
            "Lower locality or copies."
        )
    identity, *others = everything = list(itertools.permutations(range(copies)))
    terms = []
    for m in range(1, locality + 1):
        seen: set[LocalPermutation] = set()
        for pattern in itertools.product(others, repeat=m):
            if pattern in seen:
                continue
            inverse = tuple(tuple(map(p.index, identity)) for p in pattern)
            for name, version in itertools.product(everything, (pattern, inverse)):
                seen.add(tuple(tuple(name.index(p[c]) for c in name) for p in version))
            for support in itertools.combinations(range(n), m):
                moves = dict(zip(support, pattern, strict=True))
                terms.append(tuple(moves.get(j, identity) for j in range(n)))
    return terms


def _moved(term: LocalPermutation) -> subsystems.Subset:
    return tuple(j for j, moves in enumerate(term) if moves != tuple(sorted(moves)))


def _swaps(term: LocalPermutation) -> Iterator[tuple[cirq.Qid, cirq.Qid]]:
    """Swaps that carry out `term`."""
    for j, permutation in enumerate(term):
        qubits = [register(len(term), copy)[j] for copy in range(len(permutation))]
        targets = list(permutation)
        for here in range(len(targets)):
            while (there := targets[here]) != here:
                yield qubits[here], qubits[there]
                targets[here], targets[there] = targets[there], there


class _Contraction:
    """One term as a network, in which qubits with the same permutation share a leg."""

    def __init__(self, term: LocalPermutation, kind: type[Dense]) -> None:
        moved = _moved(term)
        # The network holds the reduced density matrix, unless the vectors are smaller than that.
        self._vectors = kind is Vectors and 2 * len(moved) > len(term)
        self._qubits = sorted(range(len(term)) if self._vectors else moved, key=term.__getitem__)
        groups = tuple(sorted({term[j] for j in self._qubits}))
        shape = tuple(2 ** term.count(permutation) for permutation in groups)
        self.network = _network(groups, shape, len(term[0]), vectors=self._vectors)

    def value(self, states: Dense) -> np.ndarray:
        return self.network.value(self._operand(states)[0])

    def gradient(self, states: Dense, factor: np.ndarray) -> np.ndarray:
        operand, pull_back = self._operand(states)
        return pull_back(self.network.gradient(operand, factor))

    def _operand(self, states: Dense) -> tuple[np.ndarray, PullBack]:
        if self._vectors:
            return states.split(self._qubits), lambda slope: states.unsplit(slope, self._qubits)
        rho, pull_back = states.reduced(self._qubits)
        return rho.array, pull_back


_contraction = functools.lru_cache(maxsize=8192)(_Contraction)


@functools.lru_cache(maxsize=8192)
def _network(
    groups: Sequence[Permutation], shape: Sequence[int], copies: int, *, vectors: bool
) -> CopyNetwork:
    kets = [tuple((moves, copy) for moves in groups) for copy in range(copies)]
    bras = [tuple((moves, moves.index(copy)) for moves in groups) for copy in range(copies)]
    return CopyNetwork(kets, bras, shape, vectors=vectors)
