"""Whether symmetry lets an anneal arrive at the ground state.

An anneal stays in the smallest subspace that holds its start and that H0 and H(x) keep. From the
plus state under H0 = -sum X, the signs of H's coefficients often tell whether the ground state lies
there, by the Perron-Frobenius theorem and on any number of qubits.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tfq_ginv.paulis import independent_count, masks
from tfq_ginv.paulis.strings import Spelled


class SignRules:
    """For the family operators[0] + sum_i x_i operators[i + 1] on n qubits."""

    def __init__(self, operators: Sequence[Spelled], n: int) -> None:
        columns = [{masks(word): value for word, value in terms} for terms in operators]
        fields = [(1 << j, 0) for j in range(n)]
        words = sorted({*fields, (0, 0)}.union(*columns))
        self._n = n
        self._table = np.array([[column.get(word, 0.0) for word in words] for column in columns])
        self._z_masks = [z for _, z in words]
        self._is_diagonal = np.array([x == 0 for x, _ in words])
        self._is_field = np.array([x.bit_count() == 1 and z == 0 for x, z in words])
        self._has_only_x = np.array([z == 0 for _, z in words])
        self._is_imaginary = np.array([(x & z).bit_count() % 2 == 1 for x, z in words])
        # Words that flip the same qubits share their matrix entries. The first run is diagonal.
        self._runs = [k for k in range(1, len(words)) if words[k][0] != words[k - 1][0]]
        self._verdicts: dict[bytes, float] = {}

    def verdicts(self, x: np.ndarray) -> np.ndarray:
        """For each row of x: 1 if the anneal can arrive, 0 if not, and NaN if signs do not tell."""
        coefficients = self._table[0] + x @ self._table[1:]
        verdicts = np.full(len(x), np.nan)

        # With no positive entry off the diagonal, a ground state overlaps the plus state.
        ceilings = np.where(self._has_only_x, coefficients, abs(coefficients))
        highest = np.add.reduceat(ceilings, self._runs, axis=1).max(axis=1)
        is_stoquastic = (highest <= 0) & ~coefficients[:, self._is_imaginary].any(axis=1)
        verdicts[is_stoquastic] = 1

        fields = coefficients[:, self._is_field]
        has_other_flips = coefficients[:, ~self._is_field & ~self._is_diagonal].any(axis=1)
        is_ising = ~has_other_flips & (fields == fields[:, :1]).all(axis=1)
        signs = np.sign(coefficients[:, self._is_diagonal]).astype(np.int8)
        for row in np.flatnonzero(is_ising & ~is_stoquastic):
            if (key := signs[row].tobytes()) not in self._verdicts:
                self._verdicts[key] = self._ising_verdict(signs[row].tolist())
            verdicts[row] = self._verdicts[key]
        return verdicts

    def _ising_verdict(self, signs: list[int]) -> float:
        """For D + h sum X with h > 0, given the sign of each word of the diagonal D.

        Its one ground state is Z...Z times a positive vector. If no product of D's words is Z...Z,
        some X-string commutes with both ends of the anneal, and is -1 on that state. Otherwise, if
        one bit string satisfies every word of D or of -D, the parity is the same on all that do.
        The projector on those, a function of D, then links the plus state to the ground state.
        """
        terms = [(z, sign) for z, sign in zip(self._z_masks, signs, strict=False) if z and sign]
        if not _spans((z for z, _ in terms), (1 << self._n) - 1):
            return 0
        for side in 1, -1:
            # An equation for each word, with its right side as the last bit. Does 0 = 1 follow?
            if not _spans((z << 1 | (sign == side) for z, sign in terms), 1):
                return 1
        return np.nan


def _spans(vectors: Iterable[int], target: int) -> bool:
    """Whether some of these bit vectors add up to `target`, modulo 2."""
    given = list(vectors)
    return independent_count([*given, target]) == independent_count(given)
