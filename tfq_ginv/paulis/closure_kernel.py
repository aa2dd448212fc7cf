"""The Numba kernel of the Lie closure: sparse Gauss-Jordan elimination over bit-packed words.

A word is a row of uint64, its X bits and then its Z bits, and gets an integer id from a hash
table. Each coefficient is carried twice: as a float, and exactly, as a residue modulo a prime.
Rounding errors grow along a long chain of commutators until they pass for new directions. The
residues recognise those cancellations, and the floats the ones among irrational coefficients.
Where the floats drift from the residues, the kernel says so, and can run on residues alone.
"""

import heapq

import numpy as np

from tfq_ginv.jit import jit

PRIME = 2**31 - 1
CLOSED, TOO_LARGE, UNSTABLE = range(3)

_CANCELLED = 1e-10
_DRIFT = 1e-9
_DOUBTFUL = 1e-6

ENTRY = np.dtype([("word", np.int64), ("value", np.float64), ("residue", np.int64)])
# For each word: the vector being summed; the row that has it as pivot; and the start of a linked
# list of the rows that have held it. A link is next << 32 | row, and link 0 starts the free list.
_SLOT = np.dtype(
    [
        ("value", np.float64),
        ("scale", np.float64),
        ("residue", np.int64),
        ("row", np.int64),
        ("holders", np.int64),
    ],
    align=True,
)


@jit
def close(
    masks: np.ndarray,
    terms: np.ndarray,
    bounds: np.ndarray,
    generators: int,
    exact: bool,
    max_rows: int,
    max_entries: int,
    stop: np.ndarray,
) -> tuple[np.ndarray, list[np.ndarray], int]:
    """Closes the sums `terms[bounds[s]:bounds[s + 1]]` under commutators with the last few.

    Nested commutators with the generators alone span the algebra. Word ids index `masks`. The
    shortest row that waits goes next, which keeps all rows short.

    Args:
        generators: How many of the sums, at the end, are the generators.
        exact: Uses only the residues, and leaves out the sums themselves, which gives [g, g].
        stop: One flag, which another thread sets to abandon the work.

    Returns:
        All words; the rows in reduced echelon form, pivot first; and how it ended.
    """
    count = len(masks)
    words, slots, table, touched = _grown(masks, np.zeros(0, _SLOT), count, 4 * count)
    sums = [terms[bounds[s] : bounds[s + 1]] for s in range(len(bounds) - 1)]
    rows = sums[:0]
    product = np.empty(masks.shape[1], np.uint64)
    # A heap of (length, row), with an entry for each length that a row has had. Sums come first.
    waiting = [(0, index) for index in range(-len(sums) if exact else 0, 0)]
    stored, done, links = 0, {-1}, [0]
    for given in sums[:0] if exact else sums:
        size = _add_row(slots, touched, 0, given, 1.0, 1)
        stable, gained = _insert(rows, waiting, links, slots, touched, size, exact)
        if not stable:
            return words[:count], rows, UNSTABLE
    while waiting and len(rows) <= max_rows and not stop[0]:
        length, source = heapq.heappop(waiting)
        row = sums[source] if source < 0 else rows[source]
        if source >= 0 and (length != len(row) or source in done):
            continue
        done.add(source)
        for generator in sums[-generators:]:
            size = 0
            for term in generator:
                if len(row) == 1 and not _anticommute(words, term.word, row[0].word):
                    continue  # Most do commute, and this is far cheaper than the call below.
                if count + len(row) > len(words):
                    pending = touched
                    words, slots, table, touched = _grown(words, slots, count, count + len(row))
                    for index in range(size):
                        touched[index] = pending[index]
                size, count = _add_commutator(
                    words, slots, table, touched, product, size, count, term, row
                )
                if max(stored, count * words.shape[1] // 2) > max_entries:
                    return words[:count], rows, TOO_LARGE
            if size == 0:
                continue
            stable, gained = _insert(rows, waiting, links, slots, touched, size, exact)
            if not stable:
                return words[:count], rows, UNSTABLE
            stored += gained
    return words[:count], rows, CLOSED if len(rows) <= max_rows else TOO_LARGE


@jit
def _grown(words: np.ndarray, slots: np.ndarray, count: int, needed: int) -> tuple:
    capacity = 64
    while capacity < needed:
        capacity *= 2
    new_words = np.empty((capacity, words.shape[1]), np.uint64)
    new_slots = np.zeros(capacity, _SLOT)
    table = np.full(2 * capacity, -1, np.int64)
    for word in range(capacity):
        new_slots[word].row = -1
    for word in range(count):
        for limb in range(words.shape[1]):
            new_words[word, limb] = words[word, limb]
        table[_place(new_words, table, new_words[word])] = word
        if word < len(slots):
            new_slots[word] = slots[word]
    return new_words, new_slots, table, np.empty(capacity, np.int64)


@jit(inline="always")
def _place(words: np.ndarray, table: np.ndarray, word: np.ndarray) -> int:
    """Where `word` is in the hash table, or the free place where it belongs."""
    mixed = np.uint64(0)
    for bits in word:
        mixed = (mixed ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    place = np.int64(mixed >> np.uint64(33)) & (len(table) - 1)
    while table[place] >= 0:
        difference = np.uint64(0)
        for limb in range(len(word)):
            difference |= words[table[place], limb] ^ word[limb]
        if not difference:
            break
        place = (place + 1) & (len(table) - 1)
    return int(place)


@jit
def bit_count(bits: np.uint64) -> int:
    count = 0
    while bits:  # The compiler turns this loop into one instruction.
        bits &= bits - np.uint64(1)
        count += 1
    return count


@jit(inline="always")
def _anticommute(words: np.ndarray, a: int, b: int) -> bool:
    half, clashes = words.shape[1] // 2, np.uint64(0)
    for x in range(half):
        clashes ^= (words[a, x] & words[b, half + x]) ^ (words[a, half + x] & words[b, x])
    return bit_count(clashes) % 2 == 1


@jit
def _add_commutator(
    words: np.ndarray,
    slots: np.ndarray,
    table: np.ndarray,
    touched: np.ndarray,
    product: np.ndarray,
    size: int,
    count: int,
    term: np.record,
    row: np.ndarray,
) -> tuple[int, int]:
    """Adds [term, row] / 2i to the vector being summed, and new words to the table."""
    half, a = words.shape[1] // 2, term.word
    for entry in row:
        b = entry.word
        if not _anticommute(words, a, b):
            continue
        phase = 0  # A word is i^(x.z) X^x Z^z.
        for x in range(half):
            z = half + x
            product[x], product[z] = words[a, x] ^ words[b, x], words[a, z] ^ words[b, z]
            phase += bit_count(words[a, x] & words[a, z]) + bit_count(words[b, x] & words[b, z])
            phase += 2 * bit_count(words[a, z] & words[b, x]) - bit_count(product[x] & product[z])
        place = _place(words, table, product)
        if table[place] < 0:
            for limb in range(2 * half):
                words[count, limb] = product[limb]
            table[place] = count
            count += 1
        sign = 2 - phase % 4
        value, residue = term.value * entry.value, term.residue * entry.residue
        size = _add(slots, touched, size, table[place], sign * value, sign * residue)
    return size, count


@jit(inline="always")
def _add(
    slots: np.ndarray, touched: np.ndarray, size: int, word: int, value: float, residue: int
) -> int:
    slot = slots[word]
    if slot.scale == 0:
        touched[size] = word
        size += 1
    slot.value += value
    slot.scale += abs(value) + 1e-300
    slot.residue = (slot.residue + residue) % PRIME
    return size


@jit
def _add_row(
    slots: np.ndarray, touched: np.ndarray, size: int, row: np.ndarray, value: float, residue: int
) -> int:
    for entry in row:
        size = _add(slots, touched, size, entry.word, value * entry.value, residue * entry.residue)
    return size


@jit(inline="always")
def _cancelled(slot: np.record, exact: bool) -> bool:
    return slot.residue == 0 or (not exact and abs(slot.value) <= _CANCELLED * slot.scale)


@jit
def _collect(slots: np.ndarray, touched: np.ndarray, size: int, exact: bool) -> tuple:
    """Takes out the vector being summed, and says whether its floats can still be trusted."""
    row, kept = np.empty(size, ENTRY), 0
    drift, largest, scale = 0.0, 0.0, 0.0
    for word in touched[:size]:
        slot = slots[word]
        scale = max(scale, slot.scale)
        if _cancelled(slot, exact):
            drift = max(drift, abs(slot.value))
        else:
            largest = max(largest, abs(slot.value))
            row[kept].word, row[kept].residue = word, slot.residue
            row[kept].value = 1.0 if exact else slot.value
            kept += 1
        slot.value, slot.scale, slot.residue = 0.0, 0.0, 0
    stable = drift <= _DRIFT * scale and (kept == 0 or largest > _DOUBTFUL * scale)
    return exact or stable, row[:kept].copy()


@jit
def _insert(
    rows: list[np.ndarray],
    waiting: list[tuple[int, int]],
    links: list[int],
    slots: np.ndarray,
    touched: np.ndarray,
    size: int,
    exact: bool,
) -> tuple[bool, int]:
    """Reduces the vector being summed and keeps what is left. Also returns the entries gained."""
    for index in range(size):
        slot = slots[touched[index]]
        if slot.row >= 0 and not _cancelled(slot, exact):
            size = _add_row(slots, touched, size, rows[slot.row], -slot.value, -slot.residue)
    stable, new = _collect(slots, touched, size, exact)
    if len(new) == 0 or not stable:
        return stable, 0
    largest = 0
    for index in range(len(new)):
        if abs(new[index].value) > abs(new[largest].value):
            largest = index
    pivot, value, inverse = new[largest].word, new[largest].value, _inverse(new[largest].residue)
    new[largest] = new[0]
    new[0].word = pivot
    for entry in new:
        entry.value, entry.residue = entry.value / value, entry.residue * inverse % PRIME
    new[0].value, new[0].residue = 1.0, 1
    gained = len(new)
    while slots[pivot].holders:
        link = slots[pivot].holders
        slots[pivot].holders, index = links[link] >> 32, links[link] & 0xFFFFFFFF
        links[link], links[0] = links[0], link << 32
        old = rows[index]
        for entry in old:
            if entry.word == pivot:
                size = _add_row(slots, touched, 0, old, 1.0, 1)
                size = _add_row(slots, touched, size, new, -entry.value, -entry.residue)
                for word in touched[len(old) : size]:
                    _link(links, slots[word], index)
                updated, rows[index] = _collect(slots, touched, size, exact)
                stable &= updated
                gained += len(rows[index]) - len(old)
                heapq.heappush(waiting, (len(rows[index]), index))
                break
    for entry in new[1:]:
        _link(links, slots[entry.word], len(rows))
    heapq.heappush(waiting, (len(new), len(rows)))
    slots[pivot].row = len(rows)
    rows.append(new)
    return stable, gained


@jit
def _link(links: list[int], slot: np.record, row: int) -> None:
    link = links[0] >> 32
    if link:
        links[0] = links[link]
    else:
        link = len(links)
        links.append(0)
    links[link], slot.holders = slot.holders << 32 | row, link


@jit
def _inverse(residue: int) -> int:
    """By Fermat's little theorem."""
    result, exponent = 1, PRIME - 2
    while exponent:
        if exponent % 2:
            result = result * residue % PRIME
        residue, exponent = residue * residue % PRIME, exponent // 2
    return result
