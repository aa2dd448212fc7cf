"""Unbiased estimates of Pauli sums, on one copy or on several, from shots in random bases.

Shots are [settings, repetitions, n], coded as in `states.Shadows`. A setting's snapshot of a word
on w qubits is 3^w times its mean outcome if the bases fit the word, and otherwise 0.
"""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from sympy.utilities.iterables import multiset_partitions

from tfq_ginv import limits
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.sums import Terms
from tfq_ginv.spin.dicke import kinds, sign_sums, word_count

_ELEMENTS_AT_ONCE = 2**22


def snapshots(shots: np.ndarray, words: np.ndarray) -> scipy.sparse.csr_array:
    """Each word's snapshot in each setting, [words, settings]."""
    settings, repetitions, n = shots.shape
    weights = np.count_nonzero(words, axis=1)
    # A shorter word is filled up with identities, which fit every setting and give the outcome 1.
    supports = np.argsort(words == 0, axis=1, kind="stable")[:, : weights.max(initial=1)]
    codes = 4 * supports + np.take_along_axis(words, supports, axis=1)
    outcomes = np.ones((n, 4, settings, repetitions), np.int8)
    for letter in 1, 2, 3:
        outcomes[:, letter] = (np.sign(shots) * (abs(shots) == letter)).transpose(2, 0, 1)
    outcomes = outcomes.reshape(4 * n, settings, repetitions)
    parts = []
    for rows in limits.chunks(len(words), settings * repetitions, budget=_ELEMENTS_AT_ONCE):
        signs = functools.reduce(operator.mul, (outcomes[column] for column in codes[rows].T))
        word, setting = np.nonzero(signs[:, :, 0])
        values = signs[word, setting].mean(axis=1) * 3.0 ** weights[rows][word]
        parts.append(scipy.sparse.csr_array((values, (word, setting)), (len(signs), settings)))
    return scipy.sparse.vstack(parts, format="csr")


class CopyEstimator:
    """Estimates Tr[O rho^(x k)] for Pauli sums O on k copies, by a U-statistic.

    The k copies take their snapshots from k different settings, in all possible ways. Inclusion
    and exclusion, over which copies share a setting, makes that cost time linear in the settings.
    """

    def __init__(self, operators: Sequence[Terms], copies: int) -> None:
        self._copies = copies
        words, self._rows = sums.stack(operators)
        self._parts, places = sums.distinct(words.reshape(-1, words.shape[1] // copies))
        self._places = places.reshape(-1, copies)
        self._partitions = [[*map(tuple, one)] for one in multiset_partitions([*range(copies)])]

    def __call__(self, shots: np.ndarray) -> np.ndarray:
        if len(shots) < self._copies:
            raise ValueError(
                f"An estimate on {self._copies} copies needs a shadow of as many settings, but "
                f"this has {len(shots)}."
            )
        single = snapshots(shots, self._parts)
        blocks = {block for partition in self._partitions for block in partition}
        totals = {block: self._in_one_setting(single, block) for block in blocks}
        in_different = sum(
            math.prod(_moebius(len(block)) * totals[block] for block in partition)
            for partition in self._partitions
        )
        return (self._rows @ in_different).real / float(math.perm(len(shots), self._copies))

    def _in_one_setting(self, single: scipy.sparse.csr_array, block: Sequence[int]) -> np.ndarray:
        """For each word, the sum over settings of the product of these copies' snapshots."""
        if len(block) == 1:
            return single.sum(axis=1)[self._places[:, block[0]]]
        places = self._places[:, block]
        longest = np.diff(single.indptr)[places].max(axis=1).mean()
        chunks = limits.chunks(len(places), math.ceil(longest), budget=_ELEMENTS_AT_ONCE)
        factors = ((single[part] for part in places[rows].T) for rows in chunks)
        products = (functools.reduce(operator.mul, some) for some in factors)
        return np.concatenate([product.sum(axis=1) for product in products])


def collective_moments(shots: np.ndarray, locality: int) -> np.ndarray:
    """Estimates `observables.CollectiveMoments` from counts of letters, without its words."""
    n, counts = shots.shape[2], np.array(kinds(min(locality, shots.shape[2])))
    tallies = np.stack([(shots == code).sum(axis=2).ravel() for code in (1, -1, 2, -2, 3, -3)], 1)
    tallies, repeats = np.unique(tallies, axis=0, return_counts=True)
    total = np.zeros(len(counts))
    for tally, share in zip(tallies.reshape(-1, 3, 2), repeats / repeats.sum(), strict=True):
        sums_of = [_sums_of_products(*pair, locality) for pair in tally.tolist()]
        total += share * math.prod(map(np.take, sums_of, counts.T))
    odds = [3 ** sum(kind) / word_count(n, kind) for kind in counts.tolist()]
    return total * odds


@functools.lru_cache(maxsize=4096)
def _sums_of_products(plus: int, minus: int, longest: int) -> np.ndarray:
    """For each w up to `longest`, the sum of all products of w of so many signs."""
    return np.pad(sign_sums(plus + minus, minus).astype(float), (0, longest))


def _moebius(size: int) -> int:
    return (-1) ** (size - 1) * math.factorial(size - 1)
