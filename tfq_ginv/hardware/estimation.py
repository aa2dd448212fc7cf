"""Mean scores from bits, with readout errors undone, and bootstrap replicas of them.

Every result has a first axis of replicas. Replica 0 comes from the shots as they are, and each
other one from shots drawn from them with replacement.
"""

from collections.abc import Callable

import numpy as np

from tfq_ginv.measurement.experiments import bits_of

_MAX_EXACT_PAIRS = 1 << 16
_LEAST_CONTRAST = 0.2


def inverse_confusion(
    zeros: np.ndarray, ones: np.ndarray, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """[replica, qubit, true bit, read bit], from the bits read after preparing 0s and 1s."""
    rises, falls = (mean_scores(np.asarray, b, None, resamples, rng) for b in (zeros, 1 - ones))
    contrast = 1 - rises - falls
    if contrast[0].min() < _LEAST_CONTRAST:
        raise ValueError(
            f"A qubit reads 0 as 1 in {rises[0, contrast[0].argmin()]:.0%} of the shots and 1 as "
            f"0 in {falls[0, contrast[0].argmin()]:.0%}, which is too often to correct. The shots "
            "are kept: job.estimate(correct_readout=False) gives the outputs."
        )
    inverse = np.array([[1 - falls, -falls], [-rises, 1 - rises]]) / contrast
    return inverse.transpose(2, 3, 0, 1)


def mean_scores(
    score: Callable[[np.ndarray], np.ndarray],
    bits: np.ndarray,
    inverse: np.ndarray | None,
    resamples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """[replica, outputs]. With `inverse`, as if each qubit had been read without error.

    A read string y then scores sum_x score(x) prod_j inverse[j, x_j, y_j]. Where the x are too
    many to list, one is drawn for each shot. That is unbiased too, at any number of qubits.
    """
    seen, shares = _histograms(bits, resamples, rng)
    if inverse is None:
        return shares @ score(seen)
    width = bits.shape[1]
    qubits = np.arange(width)
    if len(seen) << width <= _MAX_EXACT_PAIRS:
        owners = np.repeat(np.arange(len(seen)), 1 << width)
        read, true = seen[owners], np.tile(bits_of(np.arange(1 << width), width), (len(seen), 1))
        chances = np.ones(len(read))
    else:
        proposal = abs(inverse[0]) / abs(inverse[0]).sum(axis=1, keepdims=True)
        drawn = (rng.random(bits.shape) < proposal[qubits, 1, bits]).astype(bits.dtype)
        pairs, shares = _histograms(np.hstack([bits, drawn]), resamples, rng)
        owners, (read, true) = np.arange(len(pairs)), np.hsplit(pairs, 2)
        chances = proposal[qubits, true, read].prod(axis=1)
    scores, entries = score(true) / chances[:, None], 4 * qubits + 2 * true + read
    return np.array(
        [
            (share[owners] * table.take(entries).prod(axis=1)) @ scores
            for share, table in zip(shares, inverse, strict=True)
        ]
    )


def _histograms(
    bits: np.ndarray, resamples: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `bits`, and the share of each in each replica."""
    packed = np.ascontiguousarray(np.packbits(bits, axis=1))
    rows = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, counts = np.unique(rows, return_index=True, return_counts=True)
    drawn = rng.multinomial(len(bits), counts / len(bits), resamples)
    return bits[first].astype(np.int64), np.vstack([counts, drawn]) / len(bits)
