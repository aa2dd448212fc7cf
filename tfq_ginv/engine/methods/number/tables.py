"""Where in a sector the amplitudes stand that a gate mixes, listed once for each set of qubits.

Bit strings that agree from some bit upwards, and have equally many ones below it, stand side by
side. So a table lists only where such runs start, and the kernels work on whole runs.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tfq_ginv.limits import require_memory
from tfq_ginv.paulis import bits
from tfq_ginv.states import Sector
from tfq_ginv.states.sector import occupied, ranks


class Table(NamedTuple):
    """Tuples of bit strings that differ only on `qubits`, where they read as one of `groups`.

    The patterns of a group have equally many ones. Without `groups`, every pattern that is half
    ones, the lowest among them, is paired with its complement.

    Attributes:
        parities: Masks, each with the parity that the first string of a tuple has on it.
    """

    qubits: int
    groups: tuple[tuple[int, ...], ...]
    parities: tuple[tuple[int, int], ...] = ()

    @property
    def members(self) -> int:
        return len(self.groups[0]) if self.groups else 2

    def amplitudes(self, sector: type[Sector]) -> int:
        """How many it holds: exactly, or about if it has `parities`."""
        width = self.qubits.bit_count()
        counts = [(group[0].bit_count(), len(group)) for group in self.groups]
        total = sum(
            patterns * math.comb(sector.qubits - width, sector.ones - ones)
            for ones, patterns in counts or [(width // 2, math.comb(width, width // 2))]
            if ones <= sector.ones
        )
        return -(-total >> len(self.parities))


EVERYTHING = Table(0, ((0,),))


class Runs(NamedTuple):
    """All tables, for the kernels. A stretch is the runs of one table that have one length.

    Attributes:
        members: For each table, how many amplitudes a tuple has.
        stretches: Where each table's stretches begin, and the end.
        lengths: For each stretch.
        bounds: Where each stretch's entries begin in `starts`, and the end.
        starts: For each run, the place of each member's first amplitude.
    """

    members: np.ndarray
    stretches: np.ndarray
    lengths: np.ndarray
    bounds: np.ndarray
    starts: np.ndarray

    def listed(self, table: int) -> np.ndarray:
        """Every tuple of a table, [tuples, members]."""
        count = int(self.members[table])
        parts = [np.empty((0, count), np.int32)]
        for stretch in range(self.stretches[table], self.stretches[table + 1]):
            starts = self.starts[self.bounds[stretch] : self.bounds[stretch + 1]].astype(np.int32)
            offsets = np.arange(self.lengths[stretch], dtype=np.int32)[:, None]
            parts.append((starts.reshape(-1, 1, count) + offsets).reshape(-1, count))
        return np.concatenate(parts)


class Tables:
    """Numbers the distinct tables of a circuit, and lists their runs only when asked."""

    def __init__(self, sector: type[Sector]) -> None:
        self.sector = sector
        self._numbers: dict[Table, int] = {}

    def number(self, table: Table) -> int:
        return self._numbers.setdefault(table, len(self._numbers))

    @functools.cached_property
    def runs(self) -> Runs:
        """No table may be added after this."""
        lengths, parts, stretches, held = list[int](), list[np.ndarray](), [0], 0
        for table in self._numbers:
            by_length: dict[int, list[np.ndarray]] = {}
            for length, starts in _runs(table, self.sector):
                by_length.setdefault(length, []).append(starts.astype(np.uint32))
            for length, found in by_length.items():
                starts = np.concatenate(found)
                lengths.append(length)
                parts.append(starts[np.argsort(starts[:, 0], kind="stable")].ravel())
                held += starts.nbytes
            stretches.append(len(lengths))
            require_memory(held, "Listing the amplitudes that the gates mix")
        return Runs(
            members=np.array([table.members for table in self._numbers], np.uint64),
            stretches=np.array(stretches, np.uint64),
            lengths=np.array(lengths, np.uint64),
            bounds=np.cumsum([0, *map(len, parts)]).astype(np.uint64),
            starts=np.concatenate([np.empty(0, np.uint32), *parts]),
        )


def _runs(table: Table, sector: type[Sector]) -> Iterator[tuple[int, np.ndarray]]:
    """Lengths, each with the starts [runs, members] of runs that have it."""
    if not table.groups:
        yield 1, _complements(table, sector)
        return
    n, used = sector.qubits, functools.reduce(int.__or__, dict(table.parities), table.qubits)
    low = (used & -used).bit_length() - 1 if used else n
    free = low + np.flatnonzero(~_flags(table.qubits, n)[low:]).astype(np.min_scalar_type(n))
    for group in table.groups:
        rest = sector.ones - group[0].bit_count()
        for below in range(max(0, rest - len(free)), min(low, rest) + 1):
            above = free[occupied(len(free), rest - below)]
            for mask, parity in table.parities:
                odd = np.logical_xor.reduce(_flags(mask, n)[above], axis=1)
                above = above[odd == (parity + (mask & group[0]).bit_count()) % 2]
            members = (ranks(_merged(above, pattern), n, sector.ones) for pattern in group)
            yield math.comb(low, below), np.stack([*members], axis=1)


def _merged(positions: np.ndarray, pattern: int) -> np.ndarray:
    own = np.array([bit.bit_length() - 1 for bit in bits(pattern)], positions.dtype)
    return np.sort(np.hstack([positions, np.tile(own, (len(positions), 1))]), axis=1)


def _complements(table: Table, sector: type[Sector]) -> np.ndarray:
    """For a wide word, whose patterns are too many to take one by one."""
    n, strings = sector.qubits, sector.bits()[:, ::-1].astype(bool)
    flips = _flags(table.qubits, n)
    chosen = strings[:, flips.argmax()] & (2 * strings[:, flips].sum(axis=1) == flips.sum())
    for mask, parity in table.parities:
        chosen &= strings[:, _flags(mask, n)].sum(axis=1) % 2 == parity
    partners = sector.places((strings[chosen] ^ flips)[:, ::-1])
    return np.stack([np.flatnonzero(chosen), partners], axis=1)


def _flags(mask: int, n: int) -> np.ndarray:
    data = np.frombuffer(mask.to_bytes(n // 8 + 1, "little"), np.uint8)
    return np.unpackbits(data, count=n, bitorder="little").astype(bool)


def patterns(qubits: int, counts: Iterable[int]) -> list[int]:
    """The ways to put each of `counts` ones on `qubits`."""
    return [sum(ones) for count in counts for ones in itertools.combinations(bits(qubits), count)]
