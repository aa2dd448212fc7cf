"""The Lie algebra that some Pauli sums generate."""

import functools
from collections.abc import Sequence
from concurrent import futures
from fractions import Fraction

import numpy as np
import scipy.sparse

from tfq_ginv import limits
from tfq_ginv.paulis import closure_kernel
from tfq_ginv.paulis.closure_kernel import PRIME
from tfq_ginv.paulis.sums import Terms, stack
from tfq_ginv.progress import pulse

MAX_DIMENSION = 100_000


def closure(
    hermitian: Sequence[Terms], n: int, max_dimension: int
) -> tuple[np.ndarray, scipy.sparse.csr_array, np.ndarray]:
    """The words on n qubits, a reduced echelon basis as rows over them, and each row's pivot."""
    if not hermitian:
        return np.zeros((0, n), np.uint8), scipy.sparse.csr_array((0, 0)), np.zeros(0, int)
    scaled = [terms.scaled(1 / abs(terms.coefficients).max()) for terms in hermitian]
    words, generators = stack(scaled)
    terms = np.empty(generators.nnz, closure_kernel.ENTRY)
    terms["word"], terms["value"] = generators.indices, generators.data
    terms["residue"] = [_residue(value) for value in generators.data.tolist()]
    given = np.split(terms, generators.indptr[1:-1])

    def close(masks: np.ndarray, sums: list[np.ndarray], *, exact: bool = False) -> tuple:
        arguments = masks, *_joined(sums), len(given), exact, max_dimension, limits.LIE_TERMS
        masks, rows, status = _watched(arguments)
        if status == closure_kernel.TOO_LARGE:
            raise limits.TooLargeError(
                f"The Lie algebra is too large: it has at least {len(rows):,} dimensions over "
                f"{len(masks):,} Pauli words, and the limits are max_dimension={max_dimension:,} "
                f"and {limits.LIE_TERMS:,} terms."
            )
        return masks, rows, status == closure_kernel.CLOSED

    masks, rows, stable = close(_packed(words), given)
    if not stable:
        # [g, g] usually has a basis of small fractions, whatever the generators' coefficients are.
        # Closing again from there adds the centre, and checks the fractions.
        masks, rows, _ = close(masks, given, exact=True)
        for row in rows:
            residues, positions = np.unique(row["residue"], return_inverse=True)
            row["value"] = np.array([_fraction(r) for r in residues.tolist()])[positions]
        masks, rows, stable = close(masks, rows + given)
    if not stable:
        raise ValueError(
            "The Lie closure is ill-conditioned: rounding cannot be told from new directions. Give "
            "generators with simple rational coefficients, or split them into more generators."
        )
    entries, bounds = _joined(rows)
    shape = (len(rows), len(masks))
    matrix = scipy.sparse.csr_array((entries["value"], entries["word"], bounds), shape, copy=True)
    return _unpacked(masks, n), matrix, entries["word"][bounds[:-1]]


def _watched(arguments: tuple) -> tuple:
    """Runs the kernel on another thread, so that this one shows progress and answers Ctrl-C."""
    stop = np.zeros(1, bool)
    with futures.ThreadPoolExecutor(1) as pool:
        try:
            result = pool.submit(functools.partial(closure_kernel.close, *arguments), stop)
            while futures.wait([result], timeout=0.2).not_done:
                pulse()
        finally:
            stop[0] = True
    return result.result()


def _joined(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    # Joining bytes is much faster than concatenating arrays of records.
    entries = np.frombuffer(bytearray().join(row.tobytes() for row in rows), closure_kernel.ENTRY)
    return entries, np.cumsum([0, *map(len, rows)])


@functools.lru_cache(maxsize=1024)
def _residue(value: float) -> int:
    """The simple fraction that `value` stands for, or else its leading digits, modulo the prime."""
    fraction = Fraction(value).limit_denominator(10**5)
    if abs(fraction - value) > 1e-14 * abs(value):
        fraction = Fraction(f"{value:.11e}")
    return fraction.numerator * pow(fraction.denominator, -1, PRIME) % PRIME


@functools.lru_cache(maxsize=2**16)
def _fraction(residue: int) -> float:
    """The fraction of small integers that has this residue, by Euclid's algorithm."""
    previous, numerator, before, denominator = PRIME, residue, 0, 1
    while 2 * numerator**2 > PRIME:
        quotient = previous // numerator
        previous, numerator = numerator, previous - quotient * numerator
        before, denominator = denominator, before - quotient * denominator
    return numerator / denominator


def _packed(words: np.ndarray) -> np.ndarray:
    padded = np.pad(words, ((0, 0), (0, -words.shape[1] % 64)))
    bits = np.hstack([(padded ^ padded >> 1) & 1, padded >> 1])
    return np.packbits(bits, axis=1).view(np.uint64)


def _unpacked(masks: np.ndarray, n: int) -> np.ndarray:
    x, z = (np.unpackbits(half, axis=1, count=n) for half in np.hsplit(masks.view(np.uint8), 2))
    return x ^ 3 * z
