"""Images under turns, mirrors and cyclic shifts."""

import functools
import itertools
from typing import NamedTuple

import cirq
import numpy as np
import scipy.fft
import scipy.linalg

from tfq_ginv import limits, ops
from tfq_ginv.checks import positive_integer
from tfq_ginv.groups.base import Seed
from tfq_ginv.groups.elements import Element, matrix_gate
from tfq_ginv.ops import Tensor
from tfq_ginv.spaces.addresses import AddressedSpace, Modes, bits_for, orbit_labels
from tfq_ginv.spaces.base import Batch, Shape, Transform

_COARSE_BITS = 3  # Networks read, and filter, at most 8 x 8 regions.


class _Move(NamedTuple):
    """Pixel (r, c) gets pixel (row_sign r, column_sign c), transposed or not, about the centre."""

    transposed: bool = False
    row_sign: int = 1
    column_sign: int = 1


_NAMES = {
    _Move(): "no turn",
    _Move(False, 1, -1): "the left-right mirror",
    _Move(False, -1, 1): "the up-down mirror",
    _Move(False, -1, -1): "a half turn",
    _Move(True, -1, 1): "a quarter turn",
    _Move(True, 1, -1): "three quarter turns",
    _Move(True, 1, 1): "the diagonal mirror",
    _Move(True, -1, -1): "the antidiagonal mirror",
}


class _Side:
    """The rows, or the columns, centred in a register so that X on all its qubits mirrors them.

    An odd side holds its middle pixel twice, unless it is a ring.
    """

    def __init__(self, size: int, *, is_ring: bool) -> None:
        self.size, self.bits, self.is_ring = size, bits_for(size), is_ring
        used = np.arange(size)
        if size % 2 and size > 1 and not is_ring:
            used = np.insert(used, size // 2, size // 2)
        margin = (2**self.bits - len(used)) // 2
        self.places = margin + np.arange(len(used))
        self.pixels = np.full(2**self.bits, -1)
        self.pixels[self.places] = used

    def addresses_from(self, pixels_from: np.ndarray) -> np.ndarray:
        sources = np.arange(2**self.bits)
        if not self.is_ring:
            return sources[::-1] if pixels_from[0] else sources
        sources[self.places] = self.places[pixels_from]
        return sources

    def basis(self) -> np.ndarray:
        """Cosines on a line and plane waves on a ring, as columns, and then the padding."""
        if not self.is_ring:
            return scipy.fft.idct(np.eye(2**self.bits), axis=0, norm="ortho")
        padding = np.flatnonzero(self.pixels < 0)
        waves = scipy.linalg.dft(self.size, scale="sqrtn")
        basis = scipy.linalg.block_diag(waves, np.eye(len(padding)))
        return basis[np.argsort(np.concatenate([self.places, padding]))]

    def modes_from(self, sign: int) -> np.ndarray:
        """A mirror keeps each cosine, up to its sign, and reverses each wave."""
        modes = np.arange(2**self.bits)
        return np.where(self.is_ring & (modes < self.size), sign * modes % self.size, modes)

    def coarse(self) -> np.ndarray:
        """For each index, the first of its region."""
        fine = max(0, self.bits - _COARSE_BITS)
        return np.arange(2**self.bits) >> fine << fine


class Image(AddressedSpace):
    """Images [batch, height, width], or [batch, height, width, channels].

    `Encode` takes log2(height) + log2(width) + log2(channels) + 1 qubits, each rounded up. Sides
    that are no power of two are padded symmetrically.

    Args:
        turns: Quarter turns. An image that is not square has only half turns.
        mirrors: Both mirrors, or only the "left-right" or the "up-down" one.
        shifts: Cyclic shifts along both sides.

    >>> Image(2, 2).generators[0].act(np.array([[[1, 2], [3, 4]]]))
    array([[[2, 4],
            [1, 3]]])
    >>> Image(28, 28).order, Image(28, 28).group.n
    (8, 11)
    """

    def __init__(
        self,
        height: int,
        width: int,
        turns: bool = True,
        mirrors: bool | str = True,
        shifts: bool = False,
        *,
        channels: int = 1,
    ) -> None:
        self.height = positive_integer(height, "height")
        self.width = positive_integer(width, "width")
        self.channels = positive_integer(channels, "channels")
        if turns not in (True, False) or shifts not in (True, False):
            raise ValueError(
                f"`turns` and `shifts` must be True or False, but are {turns!r} and {shifts!r}. "
                "Give the number of channels as `channels=`."
            )
        if mirrors not in (True, False, "left-right", "up-down"):
            raise ValueError(
                f"`mirrors` must be True, False, 'left-right' or 'up-down', but is {mirrors!r}."
            )
        self.turns, self.shifts = bool(turns), bool(shifts)
        self.mirrors = mirrors if isinstance(mirrors, str) else bool(mirrors)
        self.sites = (self.height, self.width)
        limits.require_at_most(max(self.sites), limits.ENCODED_VALUES, "pixels along a side")
        self.shape = self.sites if self.channels == 1 else (*self.sites, self.channels)
        self._rows, self._columns = (_Side(size, is_ring=self.shifts) for size in self.sites)
        self.bits = self._rows.bits + self._columns.bits

    def _fits(self, found: Shape, expected: tuple[int, ...]) -> bool:
        return found in (expected, (*self.sites, self.channels))

    @functools.cached_property
    def _moves(self) -> list[_Move]:
        """The turns and mirrors, first a turn if there is one."""
        if self.turns:
            turns = [_Move(True, -1, 1), _Move(False, -1, -1), _Move(True, 1, -1), _Move()]
            moves = turns + [move for move in _NAMES if self.mirrors and move not in turns]
            return [move for move in moves if self.height == self.width or not move.transposed]
        row_signs = (-1, 1) if self.mirrors in (True, "up-down") else (1,)
        column_signs = (-1, 1) if self.mirrors in (True, "left-right") else (1,)
        return [_Move(False, *signs) for signs in itertools.product(row_signs, column_signs)]

    @functools.cached_property
    def _distinct_moves(self) -> list[_Move]:
        """On a side of one or two pixels, a mirror may be no more than a shift, or nothing."""
        distinct: dict[tuple[bytes, bytes], _Move] = {}
        for move in reversed(self._moves):
            rows, columns = np.divmod(np.asarray(self._transform(move).sources), self.width)
            if self.shifts:
                rows, columns = (rows - rows[0]) % self.height, (columns - columns[0]) % self.width
            distinct.setdefault((rows.tobytes(), columns.tobytes()), move)
        return list(distinct.values())

    @functools.cached_property
    def generators(self) -> tuple[Transform, ...]:
        moves = [self._transform(move) for move in self._moves if move != _Move()]
        steps = [self._transform(_Move(), *step) for step in ((1, 0), (0, 1)) if self.shifts]
        return (*moves, *steps)

    @property
    def _shift_counts(self) -> tuple[int, int]:
        return (self.height, self.width) if self.shifts else (1, 1)

    @property
    def order(self) -> int:
        return len(self._distinct_moves) * self._shift_counts[0] * self._shift_counts[1]

    def sample(self, seed: Seed = None) -> Transform:
        rng = np.random.default_rng(seed)
        move = self._moves[rng.integers(len(self._moves))]
        return self._transform(move, *rng.integers(self._shift_counts))

    def elements(self) -> list[Transform]:
        limits.require_at_most(self.order, limits.LISTED_PERMUTATIONS, "listed transforms")
        limits.require_memory(8 * self.order * self.height * self.width, "Listing the transforms")
        steps = list(np.ndindex(self._shift_counts))
        return [self._transform(move, *step) for move in self._distinct_moves for step in steps]

    def _transform(self, move: _Move, down: int = 0, right: int = 0) -> Transform:
        rows = np.roll(np.arange(self.height)[:: move.row_sign], down)
        columns = np.roll(np.arange(self.width)[:: move.column_sign], right)
        name = _NAMES[move] + (f" and a shift by ({down}, {right})" if down or right else "")
        return Transform(self, name, _on_grid(rows, columns, transposed=move.transposed))

    def _factors(self, transform: Transform) -> tuple[np.ndarray, np.ndarray, bool]:
        """The arguments of `_on_grid` that permute the addresses as `transform` does the pixels."""
        assert transform.sources is not None
        rows, columns = np.divmod(transform.sources.reshape(self.sites), self.width)
        transposed = bool(rows[0, 0] != rows[0, -1])
        rows, columns = (columns[:, 0], rows[0]) if transposed else (rows[:, 0], columns[0])
        return self._rows.addresses_from(rows), self._columns.addresses_from(columns), transposed

    def on_qubits(self, transform: Transform) -> Element:
        *sides, transposed = self._factors(transform)
        line, split = cirq.LineQubit.range(self.bits), self._rows.bits
        operations: list[cirq.Operation] = []
        if transposed:
            swap = np.roll(np.arange(self.bits), split).tolist()
            operations.append(cirq.QubitPermutationGate(swap).on(*line))
        for sources, qubits in zip(sides, (line[:split], line[split:]), strict=True):
            if np.array_equal(sources[::-1], np.arange(len(sources))):
                operations += cirq.X.on_each(qubits)
            elif (np.diff(sources) < 0).any():
                operations.append(matrix_gate(np.eye(len(sources))[sources]).on(*qubits))
        return Element(self.qubit_count, tuple(operations), transform.name)

    def at_addresses(self, batch: Batch) -> Tensor:
        rows, columns = self._rows.pixels, self._columns.pixels
        used = np.outer(rows >= 0, columns >= 0).ravel()
        pixels = used * (self.width * rows[:, None] + columns).ravel()
        flat = ops.reshape(batch.values, (-1, self.height * self.width, self.channels))
        return ops.take(flat, pixels, axis=1) * ops.like(used[:, None], flat)

    def seen_by_networks(self, batch: Batch) -> Tensor:
        own = self.at_addresses(batch)
        if self.mirrors or self.shifts or not self._moves[0].transposed:
            return own
        # Up to 3 x 3, turns have the same orbits as turns and mirrors. This tells them apart.
        turned = self.at_addresses(Batch(self.generators[0].act(batch.values)))
        return ops.concatenate([own, turned], axis=2)

    @functools.cached_property
    def _address_moves(self) -> list[np.ndarray]:
        factors = map(self._factors, self.generators)
        return [_on_grid(rows, columns, transposed=swap) for rows, columns, swap in factors]

    @functools.cached_property
    def orbits(self) -> np.ndarray:
        return orbit_labels(2**self.bits, self._address_moves)

    @functools.cached_property
    def regions(self) -> np.ndarray:
        if self.shifts:
            return np.zeros(2**self.bits, int)
        coarse = _on_grid(self._rows.coarse(), self._columns.coarse(), transposed=False)
        return orbit_labels(2**self.bits, [*self._address_moves, coarse])

    @functools.cached_property
    def modes(self) -> Modes:
        rows, columns = self._rows, self._columns
        moves = [
            _on_grid(rows.modes_from(down), columns.modes_from(right), transposed=transposed)
            for transposed, down, right in self._moves
        ]
        if not self.shifts:
            moves.append(_on_grid(rows.coarse(), columns.coarse(), transposed=False))
        return Modes([rows.basis(), columns.basis()], orbit_labels(2**self.bits, moves))


def _on_grid(rows: np.ndarray, columns: np.ndarray, *, transposed: bool) -> np.ndarray:
    """The flat sources with which (r, c) gets (rows[r], columns[c]), or (columns[c], rows[r])."""
    if transposed:
        return (rows[:, None] + len(rows) * columns).ravel()
    return (len(columns) * rows[:, None] + columns).ravel()
