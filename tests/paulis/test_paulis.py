import itertools

import cirq
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv import paulis
from tfq_ginv.paulis.strings import pauli_terms, to_pauli_sum, words_commute

STRINGS = st.lists(st.text("IXYZ", min_size=3, max_size=3), min_size=1, max_size=7)


def commute(first, second):
    return cirq.commutes(cirq.DensePauliString(first), cirq.DensePauliString(second))


def test_matrices_are_cirqs_on_any_targets():
    targets = (2, 2**70, 8)
    for string in map("".join, itertools.product("IXYZ", repeat=3)):
        expected, word = cirq.unitary(cirq.DensePauliString(string)), paulis.word(string, targets)
        assert paulis.words((string,), targets) == [word]
        assert tuple(paulis.spread(mask, targets) for mask in paulis.masks(string)) == word
        np.testing.assert_array_equal(paulis.matrix(word, targets), expected)
        np.testing.assert_array_equal(paulis.word_matrix(string).toarray(), expected)
        assert paulis.expansion(-2 * expected) == [(paulis.masks(string), -2)]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(STRINGS)
def test_commutation_is_cirqs(strings):
    words, indices = [*map(paulis.masks, strings)], range(len(strings))
    clashing = {(j, k) for j in indices for k in indices if not commute(strings[j], strings[k])}
    assert clashing == {
        (j, k) for j in indices for k in indices if paulis.anticommute(words[j], words[k])
    }
    assert words_commute(tuple(strings)) == (not clashing)
    clusters, parts = paulis.clusters(words), paulis.commuting_parts([[word] for word in words])
    assert sorted(itertools.chain(*clusters)) == sorted(itertools.chain(*parts)) == [*indices]
    for j, k in clashing:
        assert any({j, k} <= {*cluster} for cluster in clusters)
        assert not any({j, k} <= {*part} for part in parts)
    for earlier, later in itertools.combinations(parts, 2):
        assert all(any((j, k) in clashing for j in earlier) for k in later)


def test_terms_and_sums_are_inverses():
    qubits, words, weights = cirq.LineQubit.range(3)[::-1], ("XIZ", "III", "IYI"), (0.5, 2.0, -1.0)
    total = to_pauli_sum(zip(words, weights, strict=True), qubits)
    assert total == 0.5 * cirq.X(qubits[0]) * cirq.Z(qubits[2]) + 2 - cirq.Y(qubits[1])
    assert pauli_terms(total, qubits) == (words, weights)
