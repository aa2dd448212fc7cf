"""Groups that permute qubits."""

import functools
import math

import numpy as np

from tfq_ginv.groups import counting
from tfq_ginv.groups.base import Group
from tfq_ginv.groups.bases import Basis, Operator
from tfq_ginv.groups.elements import Element
from tfq_ginv.paulis import sums
from tfq_ginv.paulis.sums import Terms


class Cyclic(Group):
    """The rotations of n qubits on a ring."""

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        return (_rotation(self.n),)


class Dihedral(Group):
    """The rotations and reflections of n qubits on a ring."""

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        return _rotation(self.n), Element.from_permutation(range(self.n)[::-1])


class Symmetric(Group):
    """S_n, all permutations of n qubits. Nothing here enumerates its n! elements.

    >>> Symmetric(3).generators[0].act(np.array([[10, 20, 30]]))
    array([[30, 10, 20]])
    """

    permutes_freely = True

    @functools.cached_property
    def unitaries(self) -> tuple[Element, ...]:
        if self.n <= 2:
            return (_rotation(self.n),)
        return _rotation(self.n), Element.from_permutation([1, 0, *range(2, self.n)])

    @property
    def order(self) -> int:
        return math.factorial(self.n)

    def known_commutant(self, copies: int, locality: int | None) -> Basis:
        """An orbit of words is a multiset of letters, which can be indexed directly."""
        letters, qubits = 4**copies - 1, self.on_copies(copies).qubits

        def element(index: int) -> Operator:
            chosen = counting.multiset_at(letters, index)
            sites = chosen + [0] * (self.n - len(chosen))
            word = [[letter >> 2 * copy & 3 for letter in sites] for copy in range(copies)]
            seed = Terms.single(np.array(word, np.uint8))
            label = f"mean of the orbit of {seed.strings()[0]}"
            return Operator(qubits, label, lambda: self.known_twirl(seed, copies))

        return Basis(qubits, counting.count_multisets(letters, locality or self.n), element)

    def known_twirl(self, terms: Terms, copies: int) -> Terms:
        """Shares each coefficient among all orders of its word's sites."""
        letters = terms.words.reshape(-1, copies, self.n).swapaxes(1, 2)
        kinds, sites = np.arange(4, dtype=np.uint8)[:, None], terms.words
        if copies > 1:  # Numbers the kinds of site that occur, with the identity as 0.
            listed = np.vstack([np.zeros(copies, np.uint8), letters.reshape(-1, copies)])
            kinds, labels = sums.distinct(listed)
            sites = labels[1:].reshape(-1, self.n).astype(np.min_scalar_type(len(kinds)))
        multisets, members = sums.distinct(np.sort(sites, axis=1))
        totals = np.zeros(len(multisets), terms.coefficients.dtype)
        np.add.at(totals, members, terms.coefficients)
        multisets, totals = Terms(multisets, totals).without_zeros(terms.norm())
        sizes = [*map(counting.count_arrangements, multisets.tolist())]
        sums.check_word_count(sum(sizes))
        sites = np.concatenate([multisets[:0], *map(counting.arrangements, multisets)])
        words = kinds[sites].swapaxes(1, 2).reshape(-1, copies * self.n)
        return Terms(words, np.repeat(totals / sizes, np.array(sizes, int)))

    def _sample(self, rng: np.random.Generator) -> Element:
        return Element.from_permutation(rng.permutation(self.n).tolist())


def _rotation(n: int) -> Element:
    return Element.from_permutation([*range(1, n), 0])
