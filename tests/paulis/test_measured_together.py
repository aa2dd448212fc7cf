import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tfq_ginv.paulis.sums import Terms, measured_together


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.text("IIXYZ", min_size=4, max_size=4), min_size=1, max_size=20, unique=True))
def test_each_word_joins_the_first_set_that_it_fits(strings):
    def fits(first, second):
        return all("I" in pair or pair[0] == pair[1] for pair in zip(first, second, strict=True))

    expected = []
    for string in sorted(strings, key=lambda string: string.count("I")):
        home = next((one for one in expected if all(fits(string, other) for other in one)), None)
        if home is None:
            expected.append([string])
        else:
            home.append(string)
    words = Terms.parse(strings).words
    found = list(measured_together(words))
    assert [[strings[index] for index in chosen] for _, chosen in found] == expected
    for axes, chosen in found:
        np.testing.assert_array_equal(axes, words[chosen].max(axis=0))
