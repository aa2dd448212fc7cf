"""Finds the words that rotations connect, and turns their expectations.

A word is a row of 64-bit limbs: those of its X mask, then those of its Z mask. A batch of states is
[samples, words], with each word's expectation.
"""

import numpy as np

from tfq_ginv.jit import jit
from tfq_ginv.paulis.closure_kernel import bit_count

Array = np.ndarray

_INSERTION_WORK = 25  # in tests of whether two words commute
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@jit(inline="always")
def _place(words: Array, table: Array, word: Array) -> int:
    """Where the hash table holds the word's number, or the free place for it."""
    mixed = np.uint64(0)
    for limb in word:
        mixed = (mixed ^ limb ^ (mixed >> np.uint64(29))) * _MIXER
    place = np.int64(mixed >> np.uint64(32)) & (len(table) - 1)
    while table[place] >= 0:
        differences = np.uint64(0)
        for k in range(len(word)):
            differences |= words[table[place], k] ^ word[k]
        if not differences:
            break
        place = (place + 1) & (len(table) - 1)
    return int(place)


@jit
def _with_room(words: Array, count: int, needed: int) -> tuple[Array, Array]:
    size = 1024
    while size < needed:
        size *= 4
    larger, table = np.empty((size, words.shape[1]), np.uint64), np.full(2 * size, -1, np.int32)
    for index in range(count):
        for k in range(words.shape[1]):
            larger[index, k] = words[index, k]
        table[_place(larger, table, larger[index])] = index
    return larger, table


@jit
def close(
    readouts: Array,
    generators: Array,
    order: Array,
    most_words: int,
    most_rows: float,
    most_work: float,
) -> tuple[Array, Array, Array]:
    """Carries the readouts' words back through the rotations about `generators[order]`.

    Returns:
        All the words that they can turn into, the readouts' first; none if there are too many.
        The rows (generator P, a, b) for which i P a = b.
        For each rotation, how many of its generator's pairs can matter to the readouts.
    """
    count, limbs = len(readouts), readouts.shape[1] // 2
    words, table = _with_room(readouts, count, 2 * count)
    pairs, used = np.empty((1024, 3), np.int32), 0
    tested, found = np.zeros(len(generators), np.int64), np.zeros(len(generators), np.int64)
    lengths, work = np.zeros(len(order), np.int64), 0
    for step in range(len(order) - 1, -1, -1):
        number, known = order[step], count
        generator = generators[number]
        low, high = 0, limbs
        while low < high and not generator[low] | generator[limbs + low]:
            low += 1
        while low < high and not generator[high - 1] | generator[limbs + high - 1]:
            high -= 1
        for index in range(tested[number], known):
            clashes = np.uint64(0)
            for k in range(low, high):
                clashes ^= generator[k] & words[index, limbs + k]
                clashes ^= generator[limbs + k] & words[index, k]
            if not bit_count(clashes) & 1:
                continue
            if count == len(words):
                words, table = _with_room(words, count, count + 1)
            quarters = _multiply(generator, words[index], words[count])
            place = _place(words, table, words[count])
            if table[place] < 0:
                table[place], count = count, count + 1
            work += _INSERTION_WORK
            if count > most_words or count + used > most_rows or work > most_work:
                return words[:0], pairs[:0], lengths
            if table[place] > index:  # An earlier word has found this pair already.
                if used == len(pairs):
                    pairs = np.concatenate((pairs, pairs))
                first, second = (table[place], index) if quarters else (index, table[place])
                pairs[used, 0], pairs[used, 1], pairs[used, 2] = number, first, second
                used += 1
                found[number] += 1
        work += known - tested[number]
        tested[number], lengths[step] = known, found[number]
    return words[:count], pairs[:used], lengths


@jit(inline="always")
def _multiply(first: Array, second: Array, product: Array) -> int:
    """Writes the product's word. Returns the k for which i * first * second is i^k times that."""
    limbs, quarters = len(first) // 2, 1
    for k in range(limbs):
        x, z = first[k] ^ second[k], first[limbs + k] ^ second[limbs + k]
        product[k], product[limbs + k] = x, z
        quarters += bit_count(first[k] & first[limbs + k]) + bit_count(
            second[k] & second[limbs + k]
        )
        quarters += 2 * bit_count(first[limbs + k] & second[k]) - bit_count(x & z)
    return quarters & 3


@jit(fastmath=True)
def advance(states: Array, steps: Array, pairs: Array, cosines: Array, sines: Array) -> None:
    """Turns the states in place. A step is (its first pair, its last, the column of its sine)."""
    for sample, state in enumerate(states):
        for step in range(len(steps)):
            first, last, column = steps[step, 0], steps[step, 1], steps[step, 2]
            cosine, sine = cosines[sample, column], sines[sample, column]
            for pair in range(np.uint64(first), np.uint64(last)):
                j, k = pairs[pair, 0], pairs[pair, 1]
                a, b = state[j], state[k]
                state[j], state[k] = cosine * a + sine * b, cosine * b - sine * a


@jit(fastmath=True)
def rewind(
    both: Array, steps: Array, pairs: Array, cosines: Array, sines: Array, slopes: Array
) -> None:
    """Undoes `advance`, and adds the gradient for each column's angle to `slopes`.

    `both` has the states as real parts and their cotangents as imaginary ones, so that the two
    share each load and each multiplication.
    """
    for sample, state in enumerate(both):
        for step in range(len(steps) - 1, -1, -1):
            first, last, column = steps[step, 0], steps[step, 1], steps[step, 2]
            cosine, sine = cosines[sample, column], sines[sample, column]
            gains = losses = 0.0
            for pair in range(np.uint64(first), np.uint64(last)):
                j, k = pairs[pair, 0], pairs[pair, 1]
                a, b = state[j], state[k]
                gains += a.imag * b.real
                losses += a.real * b.imag
                state[j] = complex(cosine * a.real - sine * b.real, cosine * a.imag - sine * b.imag)
                state[k] = complex(cosine * b.real + sine * a.real, cosine * b.imag + sine * a.imag)
            slopes[sample, column] += gains - losses


@jit(fastmath=True)
def products(starts: Array, factors: Array, singles: Array) -> Array:
    """Each word's expectation in product states, from `singles`, those of the letters."""
    result = np.empty((len(singles), len(starts) - 1))
    for sample, letters in enumerate(singles):
        for word in range(len(starts) - 1):
            product = 1.0
            for place in range(starts[word], starts[word + 1]):
                product *= letters[factors[place]]
            result[sample, word] = product
    return result


@jit(fastmath=True)
def pull_back_products(starts: Array, factors: Array, singles: Array, upstream: Array) -> Array:
    """The gradient for `singles`. It never divides, as a factor may be 0."""
    slopes, before = np.zeros_like(singles), np.empty(singles.shape[1])
    for sample, letters in enumerate(singles):
        for word in range(len(starts) - 1):
            own, product = factors[starts[word] : starts[word + 1]], 1.0
            for k, factor in enumerate(own):
                before[k], product = product, product * letters[factor]
            after = upstream[sample, word]
            for k in range(len(own) - 1, -1, -1):
                slopes[sample, own[k]] += before[k] * after
                after *= letters[own[k]]
    return slopes
