"""The angles of a circuit's slots for a batch of values, and the gradient back."""

import numpy as np
import scipy.sparse

from tfq_ginv.compilation.slots import Forms


class Angles:
    """Evaluates forms, as sparse products."""

    def __init__(self, forms: Forms) -> None:
        self._left, self._right, count = forms.left, forms.right, len(forms.scales)
        shape = len(forms.periodic), count
        self._sums = scipy.sparse.csr_array((forms.scales, np.arange(count), forms.starts), shape)
        self._shares = self._sums.T.tocsr()
        self._columns, places = np.unique(np.r_[forms.left, forms.right], return_inverse=True)
        self._to_columns = scipy.sparse.csr_array(
            (np.ones(2 * count), (places, np.arange(2 * count))), (len(self._columns), 2 * count)
        )

    def of(self, values: np.ndarray) -> np.ndarray:
        """[batch, slots]."""
        return np.ascontiguousarray((self._sums @ (values.T[self._left] * values.T[self._right])).T)

    def pull_back(self, values: np.ndarray, slopes: np.ndarray, totals: np.ndarray) -> None:
        """Writes the gradient for `values` into `totals`, from that for the slots."""
        shares = self._shares @ slopes.T
        products = [shares * values.T[other] for other in (self._right, self._left)]
        totals[:, self._columns] = (self._to_columns @ np.concatenate(products)).T
