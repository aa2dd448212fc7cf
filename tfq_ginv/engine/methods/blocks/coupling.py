"""The blocks of a product of clusters, from the blocks of each. For single qubits in O(n^4)."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv.engine.cpu.simd import VECTOR_BYTES
from tfq_ginv.engine.cpu.threads import in_threads
from tfq_ginv.engine.methods.blocks import coupling_kernel as kernel
from tfq_ginv.limits import THREADS, chunks, require_memory
from tfq_ginv.progress import pulse
from tfq_ginv.spin import blocks
from tfq_ginv.spin.coupling import clebsch_gordan, joint_sizes, sizes

_STORED_BYTES = 1 << 27  # for each thread. Past this, blocks are computed again from checkpoints.
_TERMS_FOR_A_THREAD = 100_000


class _Plan(NamedTuple):
    """The first arguments of `kernel.couple`."""

    blocks: np.ndarray
    links: np.ndarray
    tables: np.ndarray


class Coupling:
    """For clusters of these numbers of qubits. It is fastest if the largest come first.

    The blocks of all clusters lie side by side in an array [batch, entries].
    """

    def __init__(self, widths: Sequence[int]) -> None:
        self._widths, self._before = widths, [0, *itertools.accumulate(widths)]
        self._corners = [0, *itertools.accumulate(map(blocks.entry_count, widths))]
        self._n = self._before[-1]
        self._plans: dict[np.dtype, tuple[_Plan, np.ndarray]] = {}

    @functools.cached_property
    def terms(self) -> int:
        """About how many products a sample takes."""
        return sum(
            _held(qubits) * sum(size**3 for size in sizes(width))
            for qubits, width in zip(self._before, self._widths, strict=False)
        )

    def forward(self, clusters: np.ndarray) -> np.ndarray:
        result = np.empty((len(clusters), blocks.entry_count(self._n)), clusters.dtype)

        def work(rows: slice) -> None:
            lanes = _in_lanes(clusters[rows])
            final = self._advance(lanes, _nothing(lanes.dtype), 0, len(self._widths))
            kernel.unpack(final, _triangle_places(self._n), result[rows])

        self._in_groups(work, clusters, stored=0)
        return result

    def backward(self, clusters: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The gradient for the clusters, but for its Hermitian part, from a Hermitian one."""
        result = np.empty_like(clusters)

        def work(rows: slice) -> None:
            lanes = _in_lanes(clusters[rows])
            slopes, upstream = np.zeros_like(lanes), _buffer(self._n, lanes.dtype)
            upstream.fill(0)
            kernel.pack_lower(gradient[rows], _triangle_places(self._n), upstream)
            # The kernel takes entries to be of about the size 1, as those of a state are.
            by_lane = upstream.reshape(-1, lanes.shape[2])
            scales = np.abs(by_lane).max(axis=0)
            by_lane /= np.where(scales > 0, scales, 1)
            self._rewind(lanes, slopes, _nothing(lanes.dtype), upstream, 0, len(self._widths))
            slopes *= 2 * scales
            result[rows] = (slopes[:, 0] + 1j * slopes[:, 1]).T[: rows.stop - rows.start]

        self._in_groups(work, clusters, stored=len(self._widths).bit_length())
        return result

    def _in_groups(self, work: Callable[[slice], None], clusters: np.ndarray, stored: int) -> None:
        groups = chunks(len(clusters), budget=2 * VECTOR_BYTES // clusters.itemsize)
        threads = min(THREADS, len(groups)) if self.terms > _TERMS_FOR_A_THREAD else 1
        size = threads * (3 + stored) * 2 * VECTOR_BYTES * _held(self._n)
        require_memory(size, f"Coupling the spins of {self._n} qubits")

        def task(thread: int) -> None:
            for rows in groups[thread::threads]:
                work(rows)

        in_threads(task, threads)

    def _advance(self, lanes: np.ndarray, state: np.ndarray, first: int, last: int) -> np.ndarray:
        """Adds the clusters from `first` up to `last`."""
        plan, bounds = self._whole_plan(lanes.dtype)
        spares = [_buffer(self._before[last], lanes.dtype) for _ in range(min(2, last - first))]
        kernel.couple_in_turn(
            *plan, bounds[first : last + 1], state, lanes.ravel(), spares[0], spares[-1]
        )
        return spares[(last - first - 1) % 2]

    def _whole_plan(self, real: np.dtype) -> tuple[_Plan, np.ndarray]:
        """The plans of all steps end to end, and their bounds."""
        if real not in self._plans:
            steps = zip(self._before, self._widths, strict=False)
            plans = [_plan(before, width, real, is_back=False) for before, width in steps]
            starts = np.cumsum([(0, 0, 0), *([*map(len, plan)] for plan in plans)], axis=0)
            whole = _Plan(*map(np.concatenate, zip(*plans, strict=True)))
            self._plans[real] = whole, np.c_[starts, self._corners]
        return self._plans[real]

    def _rewind(
        self,
        lanes: np.ndarray,
        slopes: np.ndarray,
        state: np.ndarray,
        upstream: np.ndarray,
        first: int,
        last: int,
    ) -> np.ndarray:
        """From the blocks before `first` and the gradient after `last`, the gradient before."""
        pulse()
        ends = np.cumsum([2 * VECTOR_BYTES * _held(n) for n in self._before[first:last]])
        if last - first > 2 and ends[-1] > _STORED_BYTES:
            # The later part is stored whole if it can be, and else is half of all.
            middle = first + int(np.searchsorted(ends, max(ends[-1] - _STORED_BYTES, 0)) + 1)
            middle = min(middle, first + int(np.searchsorted(ends, 0.75 * ends[-1])), last - 1)
            checkpoint = self._advance(lanes, state, first, middle)
            upstream = self._rewind(lanes, slopes, checkpoint, upstream, middle, last)
            del checkpoint
            return self._rewind(lanes, slopes, state, upstream, first, middle)
        trail = [state]
        for step in range(first, last - 1):
            trail.append(self._advance(lanes, trail[-1], step, step + 1))
        spares = [_buffer(self._before[last - 1], lanes.dtype) for _ in range(2)]
        for step, target in zip(reversed(range(first, last)), itertools.cycle(spares)):
            plan = _plan(self._before[step], self._widths[step], lanes.dtype, is_back=True)
            cluster, own = self._own(lanes, step), self._own(slopes, step)
            kernel.couple(*plan, upstream, cluster, target, trail.pop(), own)
            upstream = target
        return upstream

    def _own(self, lanes: np.ndarray, step: int) -> np.ndarray:
        return lanes[self._corners[step] : self._corners[step + 1]].ravel()


def _in_lanes(rows: np.ndarray) -> np.ndarray:
    """[entries, real or imaginary, lanes]."""
    lanes = np.empty((rows.shape[1], 2, 2 * VECTOR_BYTES // rows.itemsize), rows.real.dtype)
    lanes[:, :, len(rows) :] = 0
    lanes[:, 0, : len(rows)], lanes[:, 1, : len(rows)] = rows.real.T, rows.imag.T
    return lanes


@functools.cache
def _nothing(real: np.dtype) -> np.ndarray:
    """The blocks of no qubits: the number 1."""
    return np.repeat(np.array([1, 0], real), VECTOR_BYTES // real.itemsize)


def _buffer(n: int, real: np.dtype) -> np.ndarray:
    return aligned(_held(n), real)


def aligned(count: int, real: np.dtype) -> np.ndarray:
    """Room for this many complex vectors, none of which straddles two cache lines."""
    size = 2 * VECTOR_BYTES * count
    raw = np.empty(size + VECTOR_BYTES, np.uint8)
    skipped = -raw.ctypes.data % VECTOR_BYTES
    return raw[skipped : skipped + size].view(real)


@functools.cache
def _held(n: int) -> int:
    """The number of entries in the triangles."""
    return sum(math.comb(size + 1, 2) for size in sizes(n))


def _triangle_starts(n: int) -> dict[int, int]:
    return {size: _held(n) - _held(size - 1) for size in sizes(n)}


@functools.lru_cache(maxsize=8)
def _triangle_places(n: int) -> np.ndarray:
    """As `kernel.unpack` takes them."""
    parts = []
    for size, start in _triangle_starts(n).items():
        rows, columns = np.indices((size, size))
        lower = start + rows * (rows + 1) // 2 + columns
        parts.append(np.where(columns <= rows, lower, ~lower.T).ravel())
    return np.concatenate(parts)


@functools.lru_cache(maxsize=2048)
def _plan(before: int, width: int, real: np.dtype, is_back: bool) -> _Plan:
    """For adding a cluster of `width` qubits to `before` others."""
    targets, sources = _triangle_starts(before + width), _triangle_starts(before)
    if is_back:
        targets, sources = sources, targets
    rows, links, tables, filled = [], list[tuple[int, ...]](), [], 0
    for size, start in targets.items():
        first = len(links)
        for added, place in blocks.places(width).items():
            for other in filter(sources.__contains__, joint_sizes(size, added)):
                # The way back has the same coefficients, indexed by the other spin's level.
                old, new = (size, other) if is_back else (other, size)
                table, drop = clebsch_gordan(old, added, new).T, (old + added - 1 - new) // 2
                if is_back:
                    levels = np.arange(old) - drop + np.arange(added)[:, None]
                    table = np.take_along_axis(table, levels.clip(0, new - 1), axis=1)
                shift = -drop if is_back else drop
                links.append((sources[other], other, place.start, added, shift, filled))
                tables.append(table.ravel())
                filled += table.size
        rows.append((start, size, first, len(links)))
    return _Plan(np.array(rows), np.array(links), np.concatenate(tables).astype(real))
