"""Sums of Pauli words within a sector: read out, applied, and evolved under."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse

from tfq_ginv import limits
from tfq_ginv.compilation.primitives import Evolution
from tfq_ginv.engine.cpu import series
from tfq_ginv.engine.methods.number import kernels
from tfq_ginv.engine.methods.number.tables import EVERYTHING, Table, Tables, patterns
from tfq_ginv.paulis import Word
from tfq_ginv.progress import pulse

_WIDEST_BY_PATTERNS = 4


class Operators:
    """Real combinations of `words`, without the entries that leave the sector.

    An operator is held as one entry for each table: that of the row of a tuple's first member and
    the column of its last. The entries of table 0 are a multiple of the identity.

    Args:
        weights: [operators, words]. By default each word is an operator.

    Attributes:
        amplitudes: How many an application visits.
        off_diagonal: How many entries a matrix has off its diagonal.
    """

    def __init__(
        self, words: Sequence[Word], tables: Tables, weights: scipy.sparse.csr_array | None = None
    ) -> None:
        own = {EVERYTHING: 0}
        entries = [
            (entry, place, own.setdefault(table, len(own)))
            for place, word in enumerate(words)
            for table, entry in _entries(*word)
            if table.amplitudes(tables.sector)
        ]
        values, *places = np.reshape(np.array(entries, complex), (-1, 3)).T
        matrix = scipy.sparse.csr_array(
            (values, np.real(places).astype(int)), (len(words), len(own))
        )
        self._to_operators = matrix if weights is None else weights @ matrix
        self._to_entries = self._to_operators.T.tocsr()
        self._tables, self._chosen = tables, np.array([*map(tables.number, own)], np.uint64)
        self.is_diagonal = np.array([table.members == 1 for table in own])
        self.amplitudes = sum(table.amplitudes(tables.sector) for table in own)
        self.off_diagonal = sum(one.amplitudes(tables.sector) for one in own if one.members > 1)

    def matrix(self, coefficients: np.ndarray) -> scipy.sparse.csr_array:
        """That of one sum. It is real if it can be."""
        entries, size = self._to_entries @ coefficients, self._tables.sector.size
        entries = entries if entries.imag.any() else entries.real
        diagonal, pairs, values = np.zeros(size), [np.empty((0, 2), np.int32)], [entries[:0]]
        for table, entry in zip(self._chosen.tolist(), entries, strict=True):
            if (places := self._tables.runs.listed(table)).shape[1] == 1:
                diagonal[places[:, 0]] += entry.real
            else:
                pairs.append(places)
                values.append(np.full(len(places), entry))
        half = scipy.sparse.csr_array(
            (np.concatenate(values), np.concatenate(pairs).T), (size, size)
        )
        return half + half.conj().T + scipy.sparse.diags_array(diagonal)

    def entries(self, coefficients: np.ndarray) -> np.ndarray:
        """Those of each sample's sum, from its `coefficients` [batch, operators]."""
        return np.ascontiguousarray((self._to_entries @ coefficients.T).T)

    def applied(self, entries: np.ndarray, states: np.ndarray) -> np.ndarray:
        result = np.zeros_like(states)
        kernels.add_applied(self._tables.runs, self._chosen, entries, states, result)
        return result

    def between(self, bras: np.ndarray, kets: np.ndarray) -> np.ndarray:
        """Re <bra| operator |ket>, [batch, operators]."""
        sums = np.empty((len(kets), len(self._chosen)), complex)
        kernels.overlaps(self._tables.runs, self._chosen, bras, kets, sums)
        return (self._to_operators @ sums.T).real.T


def _entries(x: int, z: int) -> Iterator[tuple[Table, complex]]:
    if not x:
        yield EVERYTHING, 1
        if z.bit_count() > _WIDEST_BY_PATTERNS:
            yield Table(0, ((0,),), ((z, 1),)), -2
        elif z:
            yield Table(z, tuple((one,) for one in patterns(z, (1, 3)))), -2
        return
    if (width := x.bit_count()) % 2:
        return
    phase, string = (-1j) ** ((x & z).bit_count() % 4), z & ~x
    if width > _WIDEST_BY_PATTERNS:
        yield from ((Table(x, (), ((z, odd),)), phase * (-1) ** odd) for odd in (0, 1))
        return
    for pattern in (one for one in patterns(x, [width // 2]) if one & x & -x):
        for odd in (0, 1) if string else (0,):
            table = Table(x, ((pattern, pattern ^ x),), ((string, odd),) if string else ())
            yield table, phase * (-1) ** (odd + (pattern & z).bit_count())


class Flow:
    """exp(-i H) for terms that do not commute, as a product of factors 1 + f H.

    Its methods take each sample's angles for all slots, and how far a repeat has moved its own.
    They work in place.
    """

    def __init__(self, evolution: Evolution, tables: Tables) -> None:
        self.terms = Operators([term[:2] for term in evolution.terms], tables)
        self._slots = np.array([term.slot for term in evolution.terms])
        self._signs = np.array([-1.0 if term.negate else 1.0 for term in evolution.terms])
        self._ratios_vary = evolution.ratios_vary

    def advance(self, angles: np.ndarray, shift: int, states: np.ndarray) -> None:
        entries, centres, norm = self._centred(angles, shift, states)
        self._evolve(entries, norm, 1.0, states)
        states *= np.exp(-1j * centres)[:, None]

    def rewind(
        self,
        angles: np.ndarray,
        shift: int,
        states: np.ndarray,
        adjoints: np.ndarray,
        slopes: np.ndarray,
    ) -> None:
        """An angle's slope is the mean, along the way, of Im <adjoint| its word |state>."""
        entries, centres, norm = self._centred(angles, shift, states)
        pieces, count = 1, 1
        if self._ratios_vary:
            pieces = max(1, math.ceil(norm / series.QUADRATURE_NORM))
            count = series.NODES_DOUBLE if states.dtype == complex else series.NODES_SINGLE
        nodes, weights = series.QUADRATURE[count, :, :count]
        times = (np.arange(pieces)[:, None] + nodes).ravel() / pieces
        total = np.zeros((len(states), len(self._slots)))
        shares = [*np.tile(weights / pieces, pieces), 0]
        for time, share in zip(np.diff([0, *times, 1]), shares, strict=True):
            for part in (states, adjoints):
                self._evolve(entries, norm, -time, part)
            if share:
                total += share * self.terms.between(adjoints, -1j * states)
        np.add.at(slopes.T, self._slots + shift, (total * self._signs).T)
        for part in (states, adjoints):
            part *= np.exp(1j * centres)[:, None]

    def _centred(
        self, angles: np.ndarray, shift: int, states: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The entries of H - centre, each sample's centre, and Gershgorin's bound on the norm."""
        terms, ones = self.terms, np.ones_like(states)
        entries = terms.entries(angles[:, self._slots + shift] * self._signs)
        diagonal = terms.applied(entries * terms.is_diagonal, ones).real
        radii = terms.applied(abs(entries) * ~terms.is_diagonal + 0j, ones).real
        low, high = (diagonal - radii).min(axis=1), (diagonal + radii).max(axis=1)
        centres, norm = (low.astype(float) + high) / 2, float((high - low).max()) / 2
        if not norm <= limits.EVOLUTION_NORM:
            raise limits.TooLargeError(
                f"An evolution has |time| ||H|| = {norm:.3g}, and the limit is "
                f"{limits.EVOLUTION_NORM:.0e}."
            )
        entries[:, 0] -= centres
        return entries, centres, norm

    def _evolve(self, entries: np.ndarray, norm: float, time: float, states: np.ndarray) -> None:
        if not time:
            return
        pieces = max(1, math.ceil(abs(time) * norm / series.NORMS[-1]))
        row = np.searchsorted(series.NORMS[:-1], abs(time) * norm / pieces)
        factors = np.trim_zeros(series.FACTORS[int(states.dtype == complex), row])
        for _ in range(pieces):
            pulse()
            for factor in (factors * time / pieces).tolist():
                change = self.terms.applied(entries, states)
                change *= factor
                states += change
