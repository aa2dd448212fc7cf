"""Sums of Pauli words as arrays, the form in which the symmetry algebra is done.

A word is a row of letters, 0 to 3 for I, X, Y, Z, so the product of two words is their XOR up to
a phase. Arrays suit sums of many thousands of words; `bitmasks` handles one word at a time.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import cirq
import numpy as np
import numpy.typing as npt
import scipy.sparse
import scipy.sparse.linalg
import sympy

from tfq_ginv import limits
from tfq_ginv.checks import finite
from tfq_ginv.paulis import dense
from tfq_ginv.paulis.dense import GATES

ROUNDING = 1e-12

PauliOperator: TypeAlias = cirq.PauliSum | cirq.PauliString
OperatorLike: TypeAlias = PauliOperator | npt.ArrayLike

# The product of letters a and b is i^_PHASES[a, b] times the letter a ^ b.
_PHASES = np.array([[0, 0, 0, 0], [0, 0, 1, 3], [0, 3, 0, 1], [0, 1, 3, 0]], dtype=np.uint8)


class Terms(NamedTuple):
    """The operator sum_t coefficients[t] words[t], with `words` of shape [terms, qubits]."""

    words: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def parse(cls, words: Iterable[str]) -> "Terms":
        """The plain sum of words such as "XIZ"."""
        letters = np.array([["IXYZ".index(letter) for letter in word] for word in words], np.uint8)
        return cls(letters, np.ones(len(letters)))

    @classmethod
    def single(cls, word: np.ndarray) -> "Terms":
        return cls(word.reshape(1, -1), np.ones(1))

    @classmethod
    def from_pauli_sum(cls, operator: cirq.PauliSumLike, qubits: Sequence[cirq.Qid]) -> "Terms":
        strings = list(cirq.PauliSum.wrap(operator))
        columns = {qubit: column for column, qubit in enumerate(qubits)}
        words = np.zeros((len(strings), len(qubits)), np.uint8)
        for word, string in zip(words, strings, strict=True):
            if isinstance(string.coefficient, sympy.Expr) and string.coefficient.free_symbols:
                raise ValueError(f"Expected numeric coefficients, got {string}.")
            for qubit, gate in string.items():
                if qubit not in columns:
                    raise ValueError(
                        f"The operator acts on {qubit!r}, which is not among the {len(qubits)} "
                        f"qubits {qubits[0]!r} to {qubits[-1]!r}."
                    )
                word[columns[qubit]] = GATES.index(gate)
        coefficients = np.array([complex(string.coefficient) for string in strings], complex)
        finite(coefficients, "Coefficients")
        return cls(words, coefficients)

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Terms":
        coefficients = dense.pauli_traces(matrix) / len(matrix)
        kept = np.flatnonzero(abs(coefficients) > ROUNDING * abs(coefficients).max())
        return cls(spell(kept, len(matrix).bit_length() - 1), coefficients[kept])

    def pauli_sum(self, qubits: Sequence[cirq.Qid]) -> cirq.PauliSum:
        keys = (
            frozenset((qubits[column], GATES[word[column]]) for column in np.flatnonzero(word))
            for word in self.words
        )
        terms: dict = dict(zip(keys, self.coefficients.tolist(), strict=True))
        return cirq.PauliSum(cirq.LinearDict(terms))

    def matrix(self) -> np.ndarray:
        n = self.words.shape[1]
        dense.check_matrix_size(n)
        coefficients = np.zeros(4**n, complex)
        coefficients[rank(self.words)] = self.coefficients
        return dense.pauli_combination(coefficients)

    def strings(self) -> tuple[str, ...]:
        n = self.words.shape[1]
        text = np.frombuffer(b"IXYZ", np.uint8)[self.words].tobytes().decode()
        return tuple(text[row * n : row * n + n] for row in range(len(self.words)))

    def norm(self) -> float:
        """The Hilbert-Schmidt norm, scaled so that a word has norm 1."""
        return float(np.linalg.norm(self.coefficients))

    def strength(self) -> float:
        """The largest size of a coefficient that is not the identity's, or else 1."""
        return abs(self.traceless().coefficients).max(initial=0) or 1.0

    def traceless(self) -> "Terms":
        kept = self.words.any(axis=1)
        return Terms(self.words[kept], self.coefficients[kept])

    def scaled(self, factor: complex) -> "Terms":
        return Terms(self.words, self.coefficients * factor)

    def without_zeros(self, scale: float = 1.0) -> "Terms":
        kept = abs(self.coefficients) > ROUNDING * scale
        return Terms(self.words[kept], self.coefficients[kept])

    def hermitian(self, name: str) -> "Terms":
        """The same terms with real coefficients. `name` says in an error what they are."""
        if np.linalg.norm(self.coefficients.imag) > 1e-7 * self.norm():
            raise ValueError(f"{name} must be Hermitian, but has complex Pauli coefficients.")
        return Terms(self.words, self.coefficients.real)

    def shifted(self, offset: int, n: int) -> "Terms":
        """The same operator, moved `offset` qubits along a register of n."""
        after = n - offset - self.words.shape[1]
        return Terms(np.pad(self.words, ((0, 0), (offset, after))), self.coefficients)


def check_word_count(count: int) -> None:
    advice = "Use a smaller locality, or fewer qubits or copies."
    limits.require_at_most(count, limits.PAULI_WORDS, "Pauli words", advice)


def rank(words: np.ndarray) -> np.ndarray:
    """Each word's place in alphabetical order, for words of at most 31 letters."""
    return words @ 4 ** np.arange(words.shape[-1])[::-1]


def spell(ranks: np.ndarray, length: int) -> np.ndarray:
    """The inverse of `rank`."""
    return (ranks[..., None] >> 2 * np.arange(length)[::-1] & 3).astype(np.uint8)


def keys(words: np.ndarray) -> np.ndarray:
    """Each word as one value that can be sorted, or listed as bytes."""
    return np.ascontiguousarray(words).view(f"V{words.shape[1] * words.itemsize}").ravel()


def distinct(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different words, in order of first appearance, and each word's index among them."""
    _, first, inverse = np.unique(keys(words), return_index=True, return_inverse=True)
    order = np.argsort(first)
    return words[first[order]], np.argsort(order)[inverse]


def stack(operators: Sequence[Terms]) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """All the words that occur, and the coefficients as a matrix [operators, words]."""
    words, columns = distinct(np.concatenate([terms.words for terms in operators]))
    rows = np.repeat(np.arange(len(operators)), [len(terms.words) for terms in operators])
    values = np.concatenate([terms.coefficients for terms in operators])
    shape = (len(operators), len(words))
    return words, scipy.sparse.csr_array((values, (rows, columns)), shape=shape)


def add(*operators: Terms) -> Terms:
    words, coefficients = stack(operators)
    scale = max(terms.norm() for terms in operators)
    return Terms(words, coefficients.sum(axis=0)).without_zeros(scale)


def commutators(operator: Terms, words: np.ndarray) -> tuple[np.ndarray, Terms]:
    """The terms of i[operator, P] / 2 for all P in `words`, after the index of the P of each."""
    sources, images, values = [np.zeros(0, int)], [words[:0]], [np.zeros(0)]
    meets = operator.words[:, words.any(axis=0)].any(axis=1)
    for word, coefficient in zip(operator.words[meets], operator.coefficients[meets], strict=True):
        support = np.flatnonzero(word)
        phases = _PHASES[word[support], words[:, support]].sum(axis=1) % 4
        odd = np.flatnonzero(phases % 2)
        sources.append(odd)
        images.append(words[odd] ^ word)
        values.append(coefficient * (phases[odd] - 2.0))
    return np.concatenate(sources), Terms(np.concatenate(images), np.concatenate(values))


def commutator(left: Terms, right: Terms) -> Terms:
    """i[left, right] / 2."""
    return combine(commutators(left, right.words), right.coefficients)


def all_commute(pairs: Iterable[tuple[Terms, Terms]]) -> bool:
    """Whether the two Hermitian operators of each pair do."""
    return all(commutator(a, b).norm() <= 1e-9 * a.norm() * b.norm() for a, b in pairs)


def combine(images: tuple[np.ndarray, Terms], weights: np.ndarray) -> Terms:
    """Adds up the images of words under a linear map, given each word's weight."""
    sources, (words, coefficients) = images
    return add(Terms(words, coefficients * weights[sources]))


def independent(operators: Sequence[Terms]) -> list[int]:
    """The indices of those Hermitian operators that are not combinations of earlier ones."""
    _, rows = stack(operators)
    residual = (rows @ rows.T).toarray().real
    floors = 1e-10 * residual.diagonal()
    kept = []
    for index, floor in enumerate(floors):
        if residual[index, index] > floor:
            kept.append(index)
            linked = np.flatnonzero(residual[index])
            row = residual[index, linked]
            residual[np.ix_(linked, linked)] -= np.outer(row, row) / residual[index, index]
    return kept


def projection(words: np.ndarray, rows: scipy.sparse.csr_array) -> Callable[[Terms], Terms]:
    """The orthogonal projection onto the span of independent real `rows` over `words`."""
    solve = scipy.sparse.linalg.factorized((rows @ rows.T).tocsc())

    def project(terms: Terms) -> Terms:
        _, stacked = stack([Terms(words, np.zeros(len(words))), terms])
        overlaps = rows @ stacked[[1], : len(words)].toarray()[0]
        weights = solve(overlaps.real)
        if np.iscomplexobj(overlaps):
            weights = weights + 1j * solve(overlaps.imag)
        return Terms(words, rows.T @ weights).without_zeros(terms.norm())

    return project


def words_on(sites: int, n: int, copies: int) -> np.ndarray:
    """All words on `copies` registers of n qubits that touch exactly `sites` of the n sites.

    Site j is qubit j of every copy.
    """
    check_word_count(math.comb(n, sites) * (4**copies - 1) ** sites)
    supports = np.array(list(itertools.combinations(range(n), sites)), int)
    fillings = np.array(list(itertools.product(range(1, 4**copies), repeat=sites)), int)
    words = np.zeros((len(supports), len(fillings), n, copies), np.uint8)
    for block, support in zip(words, supports, strict=True):
        block[:, support] = spell(fillings, copies)
    return words.swapaxes(2, 3).reshape(-1, copies * n)


def as_terms(operator: OperatorLike, qubits: Sequence[cirq.Qid], name: str) -> Terms:
    """A Pauli sum, or a matrix on all of `qubits`, as terms."""
    if isinstance(operator, PauliOperator):
        return Terms.from_pauli_sum(operator, qubits)
    return Terms.from_matrix(dense.matrix_on(operator, len(qubits), name))


def measured_together(words: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Splits words into sets that agree on every qubit that they share, longest words first.

    Yields each set's letter on each qubit, and the indices of its words.
    """
    weights = np.count_nonzero(words, axis=1)
    pending = np.argsort(-weights, kind="stable")
    while len(pending):
        axes = np.zeros(words.shape[1], np.uint8)
        # The words that still fit, and how many of each one's qubits have no axis yet.
        chosen, open_letters = pending, weights[pending]
        while open_letters.any():
            word = words[chosen[np.argmax(open_letters > 0)]]
            new = np.flatnonzero((word > 0) & (axes == 0))
            axes[new] = word[new]
            letters = words[np.ix_(chosen, new)]
            fits = ((letters == 0) | (letters == word[new])).all(axis=1)
            chosen = chosen[fits]
            open_letters = (open_letters - np.count_nonzero(letters, axis=1))[fits]
        yield axes, chosen
        pending = pending[~np.isin(pending, chosen, kind="table")]
