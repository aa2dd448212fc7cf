"""Pauli algebra."""

from tfq_ginv.paulis.bitmasks import (
    Word,
    anticommute,
    bits,
    clashes_with,
    clusters,
    commute,
    commuting_parts,
    expansion,
    gather,
    masks,
    matrix,
    row_entries,
    spread,
    word,
    word_matrix,
    words,
)

__all__ = [
    "Word",
    "anticommute",
    "bits",
    "clashes_with",
    "clusters",
    "commute",
    "commuting_parts",
    "expansion",
    "gather",
    "masks",
    "matrix",
    "row_entries",
    "spread",
    "word",
    "word_matrix",
    "words",
]
