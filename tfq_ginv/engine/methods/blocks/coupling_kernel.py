"""Couples a cluster's spin to that of the qubits before it, with a sample in each lane.

The blocks of the qubits so far are Hermitian, so only their lower triangles are held, by rows.
"""

import numpy as np

from tfq_ginv.engine.cpu.simd import (
    BARE,
    away_from_zero,
    conjugate,
    inlined,
    lane_count,
    load,
    pack,
    splat,
    store,
    zero,
)
from tfq_ginv.jit import jit

Array = np.ndarray

_TINY = 1e-18  # Smaller entries would lead to subnormal numbers, which are slow.


@jit(**BARE)
def couple(
    blocks: Array,
    links: Array,
    tables: Array,
    source: Array,
    cluster: Array,
    target: Array,
    earlier: Array,
    slopes: Array,
) -> None:
    """target[k, j] = sum table[a, k] table[b, j] cluster[a, b] source[k + s(a), j + s(b)].

    The way back is the same sum with other tables, from the gradient for the result. It takes the
    `earlier` blocks, and adds to `slopes` a matrix that with its adjoint makes the cluster's
    gradient. On the way there both are empty.

    Args:
        blocks: For each block of the target: its start, its size, and the range of its `links`.
        links: The start and size of a block of the source, and of one of the cluster; s(0); and
            the start of the table.
    """
    is_back = len(earlier) > 0
    direction = 1 if is_back else -1
    for block in range(len(blocks)):
        size = blocks[block, 1]
        for k in range(size):
            row = blocks[block, 0] + k * (k + 1) // 2
            for j in range(k + 1):
                store(target, row + j, zero(target))
            for link in range(blocks[block, 2], blocks[block, 3]):
                start, extent = links[link, 0], links[link, 1]
                corner, added = links[link, 2], links[link, 3]
                shift, table = links[link, 4], links[link, 5]
                for a in range(added):
                    r = k + shift + direction * a
                    if not 0 <= r < extent:
                        continue
                    left = splat(target, tables[table + a * size + k])
                    own = start + r * (r + 1) // 2
                    for b in range(added):
                        move, column = shift + direction * b, table + b * size
                        first, last = max(0, -move), min(k + 1, extent - move)
                        factor = left * load(cluster, corner + a * added + b)
                        if not is_back:
                            for j in range(first, last):
                                entry = _entry(source, start, own, r, j + move)
                                entry = splat(target, tables[column + j]) * entry
                                store(target, row + j, load(target, row + j) + factor * entry)
                            continue
                        factor, total = conjugate(factor), zero(target)
                        for j in range(first, last):
                            entry = _entry(source, start, own, r, j + move)
                            entry = splat(target, tables[column + j]) * entry
                            store(target, row + j, load(target, row + j) + factor * entry)
                            term = entry * conjugate(load(earlier, row + j))
                            total += splat(target, 0.5) * term if j == k else term
                        place = corner + a * added + b
                        store(slopes, place, load(slopes, place) + left * total)
            for j in range(k + 1):
                entry = load(target, row + j)
                real, imag = away_from_zero(entry.real, _TINY), away_from_zero(entry.imag, _TINY)
                store(target, row + j, pack(real, imag))


@inlined
def _entry(source: Array, start: int, own: int, row: int, column: int) -> object:
    if column <= row:
        return load(source, own + column)
    return conjugate(load(source, start + column * (column + 1) // 2 + row))


@jit(**BARE)
def unpack(triangles: Array, places: Array, rows: Array) -> None:
    """Fills complex `rows`. An entry above the diagonal has its mirror image's place p as ~p."""
    lanes = lane_count(triangles)
    for entry in range(len(places)):
        place, sign = (places[entry], 1) if places[entry] >= 0 else (~places[entry], -1)
        for lane in range(len(rows)):
            real = 2 * lanes * place + lane
            rows[lane, entry] = complex(triangles[real], sign * triangles[real + lanes])


@jit(**BARE)
def pack_lower(rows: Array, places: Array, triangles: Array) -> None:
    """The reverse of `unpack`, for Hermitian blocks."""
    lanes = lane_count(triangles)
    for entry in range(len(places)):
        if places[entry] >= 0:
            for lane in range(len(rows)):
                real = 2 * lanes * places[entry] + lane
                triangles[real] = rows[lane, entry].real
                triangles[real + lanes] = rows[lane, entry].imag
