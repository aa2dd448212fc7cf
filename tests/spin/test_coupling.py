import itertools

import cirq
import numpy as np
import pytest

from tfq_ginv.spin import coupling, dicke


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_a_mean_of_words_is_one_block_for_each_spin(n):
    change = np.eye(2**n)
    coupling.change_basis_in_place(change, range(n))
    blocks = coupling.mean_words(n, n)
    for index, (x, y, z) in enumerate(dicke.kinds(n)):
        words = set(itertools.permutations(("X" * x + "Y" * y + "Z" * z).ljust(n, "I")))
        assert len(words) == dicke.word_count(n, (x, y, z))
        mean = np.mean([cirq.unitary(cirq.DensePauliString(word)) for word in words], axis=0)
        expected = np.zeros_like(mean)
        for size, rows in coupling.spin_rows(n).items():
            for copy in rows.T:
                expected[np.ix_(copy, copy)] = blocks[size][index]
        np.testing.assert_allclose(change @ mean @ change.T, expected, atol=1e-12)
        largest = dicke.kind_matrix(n, (x, y, z)).toarray()
        np.testing.assert_allclose(blocks[n + 1][index], largest, atol=1e-12)
