import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from tfq_ginv.analysis.classification import misclassification, separability


@pytest.mark.parametrize(
    ("outputs", "kind", "margin"),
    [
        ([0.5, 0.6, 1, 1], "perfect", 0.4),
        ([3, 4, 1, 2], "perfect", 1),
        ([-1, 2, 0, 0], "noisy", -1),
        ([0, 1, 1, 1], "noisy", 0),
        ([1, 1, 1 + 1e-7, 1 + 1e-7], "none", 1e-7),
    ],
)
def test_definition_4(outputs, kind, margin):
    result = separability(np.array(outputs)[:, None], [0, 0, 1, 1])
    assert (result.kind, result.margin) == (kind, pytest.approx(margin))
    assert kind in result.plot(Figure().subplots()).get_title()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(-3, 9), min_size=1, max_size=20), st.sampled_from([0, 0.5, 2]))
def test_lemma_2_counts_the_errors_and_cantelli_bounds_them(zeros, resolution):
    outputs, labels = np.array(zeros + [0] * len(zeros)), np.repeat([0, 1], len(zeros))
    result = misclassification(outputs, labels, resolution)
    assert result.probability == pytest.approx(np.mean(labels[abs(outputs) <= resolution] == 0))
    assert result.probability <= result.collision <= result.bound + 1e-12


def test_cantelli_bound_is_tight_for_two_values():
    result = misclassification([0, 1, 1, 1, 0], [0, 0, 0, 0, 1], resolution=0)
    assert result.bound == pytest.approx(result.collision) == 0.25
    assert "0.25" in result.plot(Figure().subplots()).get_title()


@pytest.mark.parametrize(
    ("outputs", "labels", "message"),
    [
        ([0, 1], [1, 1], "both 0 and 1"),
        ([[0, 1], [1, 0]], [0, 1], "one number"),
        ([0, np.nan], [0, 1], "finite"),
        ([0, 1, 2], [0, 1, 1], "one output for all of class 1"),
    ],
)
def test_bad_input_is_named(outputs, labels, message):
    with pytest.raises(ValueError, match=message):
        misclassification(outputs, labels)
