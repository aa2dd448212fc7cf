import itertools
import math

import cirq
import numpy as np
import pytest
from sympy import Rational
from sympy.physics.wigner import clebsch_gordan as exact_coefficient

from tfq_ginv.spin import blocks
from tfq_ginv.spin.coupling import clebsch_gordan, joint_sizes, mean_words, sizes
from tfq_ginv.spin.dicke import kinds
from tfq_ginv.states import Densities, SpinBlocks, Vectors


@pytest.mark.parametrize(("size", "added"), [(1, 5), (2, 2), (4, 6), (101, 4), (60, 13)])
def test_coupling_coefficients_match_the_exact_ones(size, added):
    for new in joint_sizes(size, added)[:: 1 + added // 4]:
        first, second, joint = (Rational(one - 1, 2) for one in (size, added, new))
        levels = sorted({0, new // 3, new - 1})
        expected = np.array(
            [
                [
                    exact_coefficient(first, second, joint, joint - k - m, m, joint - k)
                    for m in (second - a for a in range(added))
                ]
                for k in levels
            ],
            float,
        )
        found = clebsch_gordan(size, added, new)[levels]
        np.testing.assert_allclose(found * np.sign(np.vdot(found, expected)), expected, atol=1e-12)


def test_words_beside_singlets_match_those_coupled_qubit_by_qubit():
    for size, means in mean_words(6, 6).items():
        for kind, mean in zip(kinds(6), means, strict=True):
            np.testing.assert_allclose(blocks.mean_word(6, size, kind), mean, atol=1e-14)
            if not kind[0] + kind[1]:
                expected = math.comb(6, kind[2]) * mean.diagonal()
                np.testing.assert_allclose(blocks.spectrum(6, size, kind[2]), expected, atol=1e-13)


def test_the_spins_fill_the_whole_space():
    assert sum(size * blocks.multiplicity(101, size) for size in sizes(101)) == 2**101
    assert all(SpinBlocks.qubit_count((1, blocks.entry_count(n))) == n for n in range(1, 500))


def test_blocks_are_the_average_over_all_orders_of_the_qubits():
    vector = cirq.testing.random_superposition(16, random_state=0)
    orders = (vector.reshape(2, 2, 2, 2).transpose(p) for p in itertools.permutations(range(4)))
    expected = np.mean([np.outer(one, one.conj()) for one in orders], axis=0)
    found = SpinBlocks.of(Vectors(vector[None]))[0].to(Densities)[0].array[0]
    np.testing.assert_allclose(found, expected, atol=1e-14)
