"""Counting and indexing without listing. Letter 0 is the identity; small supports come first."""

import collections
import itertools
import math
from collections.abc import Iterable

import numpy as np


def count_by_support(n: int, letters: int, largest: int) -> int:
    """How many words of length n have at most `largest` of the letters 1 to `letters`."""
    return sum(math.comb(n, size) * letters**size for size in range(min(largest, n) + 1))


def support_at(n: int, letters: int, index: int) -> list[int]:
    """The word at `index` among those that `count_by_support` counts."""
    size = 0
    while index >= (shell := math.comb(n, size) * letters**size):
        index, size = index - shell, size + 1
    support, filling = divmod(index, letters**size)
    word = [0] * n
    for position in _combination_at(size, support):
        filling, letter = divmod(filling, letters)
        word[position] = letter + 1
    return word


def count_multisets(letters: int, largest: int) -> int:
    """How many multisets of at most `largest` of the letters 1 to `letters` there are."""
    return math.comb(letters + largest, largest)


def multiset_at(letters: int, index: int) -> list[int]:
    """The multiset at `index` among those that `count_multisets` counts."""
    size = 0
    while index >= count_multisets(letters, size):
        size += 1
    index -= count_multisets(letters, size - 1) if size else 0
    return [value - place + 1 for place, value in enumerate(_combination_at(size, index))]


def count_arrangements(word: Iterable[int]) -> int:
    """How many different words have the letters of this one."""
    counts = collections.Counter(word).values()
    return math.factorial(sum(counts)) // math.prod(map(math.factorial, counts))


def arrangements(word: np.ndarray) -> np.ndarray:
    """The words that `count_arrangements` counts, as rows."""
    words, free = np.zeros((1, len(word)), word.dtype), len(word)
    for letter, count in collections.Counter(word[word > 0].tolist()).items():
        places = np.array([*itertools.combinations(range(free), count)])
        patterns = np.zeros((len(places), free), word.dtype)
        np.put_along_axis(patterns, places, letter, axis=1)
        filling = np.tile(patterns.ravel(), len(words))
        words, free = words.repeat(len(patterns), axis=0), free - count
        words[words == 0] = filling
    return words


def _combination_at(size: int, index: int) -> list[int]:
    """The increasing numbers c_1, ..., c_size with index = sum_i C(c_i, i)."""
    combination = []
    for place in range(size, 0, -1):
        low, high = place - 1, place + index
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if math.comb(middle, place) <= index else (low, middle)
        combination.append(low)
        index -= math.comb(low, place)
    return combination[::-1]
