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
    # Entries far below rounding are raised to this, as subnormal products would be slow.
    tiny = 1e-14 if target.itemsize == 4 else 1e-30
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
                real, imag = away_from_zero(entry.real, tiny), away_from_zero(entry.imag, tiny)
                store(target, row + j, pack(real, imag))


@jit(**BARE)
def couple_in_turn(
    blocks: Array,
    links: Array,
    tables: Array,
    bounds: Array,
    source: Array,
    clusters: Array,
    first: Array,
    second: Array,
) -> None:
    """`couple` for each row of `bounds` but the last, into `first` and `second` by turns.

    A row has where a step's blocks, links, tables and cluster start, and the next where they end.
    """
    unused = source[:0]
    for step in range(len(bounds) - 1):
        start, end = bounds[step], bounds[step + 1]
        plan = blocks[start[0] : end[0]], links[start[1] : end[1]], tables[start[2] : end[2]]
        cluster = clusters[2 * lane_count(source) * start[3] :]
        couple(plan[0], plan[1], plan[2], source, cluster, first, unused, unused)
        source, first, second = first, second, first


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
