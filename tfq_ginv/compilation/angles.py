"""The angles of a circuit's slots for a batch of values, and the gradient back."""

import numpy as np

from tfq_ginv.compilation.slots import Forms
from tfq_ginv.jit import jit

Array = np.ndarray


class Angles:
    """Evaluates forms."""

    def __init__(self, forms: Forms) -> None:
        self._entries = forms.starts, forms.left, forms.right, forms.scales

    def of(self, values: np.ndarray) -> np.ndarray:
        """[batch, slots]."""
        return _evaluate(*self._entries, np.ascontiguousarray(values))

    def pull_back(self, values: np.ndarray, slopes: np.ndarray, totals: np.ndarray) -> None:
        """Adds the gradient for `values` to `totals`, from that for the slots."""
        totals += _pull_back(*self._entries, *map(np.ascontiguousarray, (values, slopes)))


@jit
def _evaluate(starts: Array, left: Array, right: Array, scales: Array, values: Array) -> Array:
    angles = np.zeros((len(values), len(starts) - 1))
    for row in range(len(values)):
        for slot in range(len(starts) - 1):
            for k in range(starts[slot], starts[slot + 1]):
                angles[row, slot] += scales[k] * values[row, left[k]] * values[row, right[k]]
    return angles


@jit
def _pull_back(
    starts: Array, left: Array, right: Array, scales: Array, values: Array, slopes: Array
) -> Array:
    totals = np.zeros(values.shape)
    for row in range(len(values)):
        for slot in range(len(starts) - 1):
            for k in range(starts[slot], starts[slot + 1]):
                share = scales[k] * slopes[row, slot]
                totals[row, left[k]] += share * values[row, right[k]]
                totals[row, right[k]] += share * values[row, left[k]]
    return totals
