"""From primitives to a plan: where each qubit sits, and which gates share a tile."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tfq_ginv import paulis
from tfq_ginv.compilation.primitives import (
    Evolution,
    Fused,
    Matrix,
    Phase,
    Primitive,
    Repeat,
    Rotation,
    moved,
    support,
)
from tfq_ginv.engine.cpu import plan as p
from tfq_ginv.engine.cpu.simd import VECTOR_BYTES
from tfq_ginv.engine.cpu.turns import NEAR_VECTORS, QUBITS_A_PASS
from tfq_ginv.limits import CACHE_BYTES
from tfq_ginv.paulis import bits

# A tile and its cotangent take half of the cache, so they stay while others pass through it.
TILE_BITS = min(max((CACHE_BYTES // (8 * VECTOR_BYTES)).bit_length() - 1, 10), 12)
_UNTILED_BITS = 1  # A state with this many more bits fits there whole.
_CONTIGUOUS = 0b11 << p.LANE_FIELD  # In every tile, so that gathering reads whole runs of memory.
_LOOKAHEAD = 512
_COMPANION_LOOKAHEAD = 32
_LARGE_GROUP = 6  # words that flip the same qubits

TermRow = tuple[int, ...]  # A row of `Plan.terms`.


class Scheduler:
    """Builds the plan for one layout. A *place* is a qubit's bit in a mask of `plan.py`."""

    def __init__(
        self, qubits: int, lane_bits: int, from_zero: bool, varies: Callable[[int], bool]
    ) -> None:
        self._qubits, self._lane_bits, self._varies = qubits, lane_bits, varies
        self._vector_bits = max(qubits - lane_bits, p.BLOCK_BITS)
        self._vectors = ((1 << self._vector_bits) - 1) << p.LANE_FIELD
        fits = self._vector_bits <= TILE_BITS + _UNTILED_BITS
        self._tile_bits = self._vector_bits if fits else TILE_BITS
        # Places whose qubit may have left |0>. The rest of the state is zero, and is skipped.
        self._active = 0 if from_zero else self._vectors
        self._place: dict[int, int] = {}
        self._order: list[int] = []  # The vector places, as the current segment numbers them.
        self._tile = 0
        self._segments: list[np.ndarray] = [np.empty((0, 5), np.int64)]
        self._operations: list[list[int]] = []
        self._terms: list[TermRow] = []
        self._offsets: list[int] = []
        self._matrices: list[np.ndarray] = [np.empty(0)]
        self._matrix_end = self._tile_vectors = self._scratch_vectors = 0
        self.work = 0

    def plan(
        self, primitives: Sequence[Primitive], words: Iterable[Rotation], real: np.dtype
    ) -> p.Plan:
        touched = () if self._active else (bit for one in primitives for bit in bits(moved(one)))
        qubits = dict.fromkeys(itertools.chain(touched, bits((1 << self._qubits) - 1)))
        places = bits((1 << self._lane_bits) - 1 | self._vectors)
        self._place = dict(zip(qubits, places, strict=False))
        first_layout = self._layout()
        for repeats, run in itertools.groupby(primitives, lambda one: isinstance(one, Repeat)):
            if repeats:
                self._segments += [self._repeated(one) for one in run]  # type: ignore[arg-type]
            else:
                self._segments.append(self._tiled(run))
        self._order = [*bits(self._vectors)]
        rows = _as_sum(map(self._term, words))
        self.work += (4 + 2 * len({row[p.X] for row in rows})) << self._vector_bits
        return p.Plan(
            lane_bits=self._lane_bits,
            vector_bits=self._vector_bits,
            used_vectors=1 << (self._qubits - self._lane_bits),
            tile_vectors=self._tile_vectors,
            scratch_vectors=self._scratch_vectors,
            segments=np.concatenate(self._segments),
            operations=np.array(self._operations, np.int64).reshape(-1, p.OPERATION_COLUMNS),
            terms=np.array(self._terms, np.int64).reshape(-1, p.TERM_COLUMNS),
            offsets=np.array(self._offsets, np.int64),
            matrices=np.concatenate(self._matrices).astype(real),
            words=np.array(rows, np.int64).reshape(-1, p.TERM_COLUMNS),
            first_layout=first_layout,
            last_layout=self._layout(),
        )

    def _layout(self) -> np.ndarray:
        held = {place: qubit for qubit, place in self._place.items()}
        lanes = [sum(held.get(bit, 0) for bit in bits(lane)) for lane in range(1 << p.LANE_FIELD)]
        return np.array(lanes + [held.get(place, 0) for place in bits(self._vectors)], np.int64)

    def _places(self, qubits: int) -> int:
        return sum(self._place[qubit] for qubit in bits(qubits))

    def _repeated(self, repeat: Repeat) -> np.ndarray:
        self._active, before = self._vectors, self.work
        once = self._tiled(repeat.body)
        self.work += (self.work - before) * (repeat.steps - 1)
        segments = np.tile(once, (repeat.steps, 1))
        segments[:, p.SLOT_SHIFT] = np.repeat(np.arange(repeat.steps) * repeat.stride, len(once))
        return segments

    def _tiled(self, primitives: Iterable[Primitive]) -> np.ndarray:
        """Cuts the primitives into segments, each taking all that can run on one tile."""
        pending = deque((one, support(one), moved(one)) for one in primitives)
        segments = []
        while pending:
            tile, blocked = _CONTIGUOUS, 0
            taken, skipped = list[Primitive](), list[tuple[Primitive, int, int]]()
            while pending and len(skipped) < _LOOKAHEAD:
                entry = primitive, qubits, moves = pending.popleft()
                wider = tile | self._places(moves) & self._vectors
                if qubits & blocked or (taken and wider.bit_count() > self._tile_bits):
                    blocked |= qubits
                    skipped.append(entry)
                    continue
                taken.append(primitive)
                tile = wider
                if tile.bit_count() > self._tile_bits:
                    break
            pending.extendleft(reversed(skipped))
            dense = (len(one.targets) for one in taken if isinstance(one, Matrix | Fused))
            size = max(self._tile_bits, *dense, 0)
            for place in bits(self._vectors):
                if tile.bit_count() < size or tile.bit_count() > self._tile_bits + 4:
                    tile |= place
            segments.append(self._segment(taken, tile))
        return np.array(segments, np.int64).reshape(-1, 5)

    def _segment(self, primitives: list[Primitive], tile: int) -> list[int]:
        self._tile, self._order = tile, [*bits(tile), *bits(self._vectors & ~tile)]
        rows, pending = list[list[int]](), deque(primitives)
        while pending:
            primitive = pending.popleft()
            if isinstance(primitive, Matrix | Fused):
                rows += self._out_of_lanes(primitive, pending)
            companions = self._companions(primitive, pending)
            self._active |= self._places(sum(map(moved, [primitive, *companions])))
            rows.append(self._operation(primitive, companions))
        start, mask = len(self._operations), tile >> p.LANE_FIELD
        self._operations += rows
        outer = self._mask_of_places(self._active & self._vectors & ~tile) >> p.LANE_FIELD
        tiles = 1 << (outer >> tile.bit_count()).bit_length()
        if mask & (mask + 1):
            self._tile_vectors = max(self._tile_vectors, 1 << tile.bit_count())
        self.work += tiles * sum(row[p.SPAN] * _passes(row) + 30 for row in rows)
        return [start, len(self._operations), mask, tiles, 0]

    def _out_of_lanes(self, gate: Matrix | Fused, pending: deque[Primitive]) -> Iterable[list[int]]:
        """Swaps the gate's lane qubits with those of the tile that dense gates need last."""
        for qubit in gate.targets:
            if self._place[qubit] & p.LANE_MASK:
                free = sum(q for q, place in self._place.items() if place & self._tile)
                free &= ~moved(gate)
                for later in itertools.islice(pending, _LOOKAHEAD):
                    if isinstance(later, Matrix | Fused):
                        free = free & ~moved(later) or free
                other = min(bits(free), key=self._place.__getitem__)
                self._place[qubit], self._place[other] = self._place[other], self._place[qubit]
                self._active |= self._places(qubit | other)
                yield self._row(p.SWAP, targets=self._mask(qubit | other))

    def _mask_of_places(self, places: int) -> int:
        vectors = sum(1 << self._order.index(place) for place in bits(places & self._vectors))
        return vectors << p.LANE_FIELD | places & p.LANE_MASK

    def _mask(self, qubits: int) -> int:
        return self._mask_of_places(self._places(qubits))

    def _row(
        self, kind: int, first: int = 0, last: int = 0, targets: int = 0, span: int = 0
    ) -> list[int]:
        if not span:
            highest = 1 << (self._active & self._tile).bit_length()
            span = max(p.BLOCK, 1 << (self._tile & (highest - 1)).bit_count())
        return [kind, span, first, last, targets, len(self._offsets), 0, 0, 0]

    def _term(self, rotation: Rotation) -> TermRow:
        return _term(self._mask(rotation.x), self._mask(rotation.z), rotation)

    def _operation(self, primitive: Primitive, companions: list[Rotation]) -> list[int]:
        first = len(self._terms)
        if isinstance(primitive, Rotation):
            self._terms += sorted(map(self._term, [primitive, *companions]), key=_turn_order)
            kind = self._turn_kind(primitive) if companions else None
            return self._row(kind or p.ROTATE, first, len(self._terms))
        if isinstance(primitive, Phase | Evolution):
            terms = _as_sum(map(self._term, primitive.terms))
            if isinstance(primitive, Phase):
                terms.sort(key=lambda term: term[p.Z] & p.LANE_MASK != 0)
            self._terms += terms
            row = self._row(p.PHASE, first, len(self._terms))
            if isinstance(primitive, Evolution):
                row[p.KIND], row[p.VARIES] = p.EVOLVE, primitive.ratios_vary
                self._scratch_vectors = max(self._scratch_vectors, row[p.SPAN])
            return row
        assert not isinstance(primitive, Repeat)
        steps = [self._mask(target) >> p.LANE_FIELD for target in primitive.targets]
        if isinstance(primitive, Matrix):
            row = self._matrix(primitive.matrix, steps)
        else:
            factors = [self._factor(factor, primitive.targets) for factor in primitive.factors]
            start = len(self._operations)
            self._operations += factors
            row = self._dense(p.FUSED, start, len(self._operations), steps)
            row[p.VARIES] = any(
                isinstance(factor, Rotation) and self._varies(factor.slot)
                for factor in primitive.factors
            )
        row[p.CONTROLS] = self._mask(primitive.controls)
        row[p.CONTROL_VALUES] = self._mask(primitive.control_values)
        return row

    def _dense(
        self, kind: int, first: int, last: int, steps: list[int], span: int = 0
    ) -> list[int]:
        row = self._row(kind, first, last, sum(steps), span)
        self._offsets += [paulis.spread(index, steps) for index in range(1 << len(steps))]
        return row

    def _matrix(self, matrix: np.ndarray, steps: list[int], span: int = 0) -> list[int]:
        first, size = self._matrix_end, 2 * matrix.size
        self._matrices += [
            np.ravel(m).astype(complex).view(float) for m in (matrix, matrix.conj().T)
        ]
        self._matrix_end += 2 * size
        self._scratch_vectors = max(self._scratch_vectors, len(matrix))
        return self._dense(p.MATRIX, first, first + size, steps, span)

    def _factor(self, factor: Rotation | Matrix, targets: tuple[int, ...]) -> list[int]:
        """The operation that applies `factor` to the rows of a fused gate's matrix."""
        span = 1 << 2 * len(targets)
        if isinstance(factor, Matrix):
            steps = [paulis.gather(target, targets) for target in factor.targets]
            return self._matrix(factor.matrix, steps, span)
        x, z = (paulis.gather(mask, targets) << p.LANE_FIELD for mask in factor[:2])
        self._terms.append(_term(x, z, factor))
        return self._row(p.ROTATE, len(self._terms) - 1, len(self._terms), span=span)

    def _turn_kind(self, primitive: Primitive) -> int | None:
        """The kernel that can take this rotation in one pass with others."""
        if not isinstance(primitive, Rotation) or not primitive.x:
            return None
        if primitive.z and (primitive.x | primitive.z).bit_count() > 1:
            return None
        places = self._places(primitive.x)
        if places > p.LANE_MASK:
            return None if places & p.LANE_MASK else p.TURN
        if places.bit_count() > 1:
            return None
        return p.TURN_LANES_Y if primitive.z else p.TURN_LANES_X

    def _companions(self, first: Primitive, pending: deque[Primitive]) -> list[Rotation]:
        """Takes out the later rotations that can move up to share a pass with `first`."""
        kind, blocked = self._turn_kind(first), support(first)
        if kind is None:
            return []
        # Waking a qubit doubles the work, so few are woken at once, and none before its turn.
        run, skipped, has_woken = [first], list[Primitive](), self._wakes(first)
        while pending and len(skipped) < _COMPANION_LOOKAHEAD:
            one = pending.popleft()
            fits = not support(one) & blocked and self._turn_kind(one) == kind
            if fits and (has_woken or self._wakes(one)):
                fits = len(run) < QUBITS_A_PASS and not (skipped and self._wakes(one))
                has_woken |= fits
            (run if fits else skipped).append(one)
            blocked |= support(one)
        pending.extendleft(reversed(skipped))
        return [one for one in run[1:] if isinstance(one, Rotation)]

    def _wakes(self, primitive: Primitive) -> bool:
        return bool(self._places(moved(primitive)) & self._vectors & ~self._active)


def _term(x: int, z: int, rotation: Rotation) -> TermRow:
    return x, z, rotation.slot, rotation.negate ^ ((x & z).bit_count() >> 1 & 1), 0


def _as_sum(terms: Iterable[TermRow]) -> list[TermRow]:
    """The terms in the order, and with the groups, that the kernels for Pauli sums rely on."""
    groups: dict[tuple[int, ...], list[TermRow]] = {}
    for term in sorted(terms, key=_row_order):
        x, is_even = term[p.X], (term[p.X] & term[p.Z]).bit_count() % 2 == 0
        groups.setdefault((is_even, not x & p.LANE_MASK, x), []).append(term)
    ordered = sorted(groups.items(), key=lambda item: (len(item[1]) < _LARGE_GROUP, item[0]))
    return [
        (*term[:4], len(group) * (len(group) >= _LARGE_GROUP))
        for _, group in ordered
        for term in group
    ]


def _turn_order(term: TermRow) -> tuple[bool, bool]:
    """As `turn_vectors` takes them: far before near, and those about one axis together."""
    return term[p.X] >> p.LANE_FIELD < NEAR_VECTORS, term[p.Z] == 0


def _row_order(term: TermRow) -> tuple[int, ...]:
    vectors = term[p.Z] >> p.LANE_FIELD
    return vectors & (p.BLOCK - 1), vectors & (p.WIDE_BLOCK - 1), term[p.SLOT]


def _passes(row: list[int]) -> int:
    """Roughly how many simple passes an operation costs."""
    if row[p.KIND] == p.EVOLVE:
        return 20 * (row[p.LAST] - row[p.FIRST])
    if row[p.KIND] in (p.MATRIX, p.FUSED):
        return 1 << row[p.TARGETS].bit_count()
    return 5 if row[p.KIND] == p.PHASE else 1 + row[p.LAST] - row[p.FIRST]
