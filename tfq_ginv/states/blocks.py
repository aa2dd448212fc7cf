"""States averaged over all orders of their qubits."""

from collections.abc import Sequence

import numpy as np

from tfq_ginv.limits import require_memory
from tfq_ginv.spin import blocks
from tfq_ginv.spin.coupling import by_spin, change_basis_in_place, sizes, spin_rows
from tfq_ginv.states import arrays
from tfq_ginv.states.base import PullBack, States, unchanged
from tfq_ginv.states.dense import Dense, Densities, Vectors
from tfq_ginv.states.dicke import Dicke


class SpinBlocks(States):
    """Density matrices that no permutation of the qubits changes, [batch, (n + 3 choose 3)].

    A row holds a block for each total spin j, the largest first and each by rows. A block has the
    size 2j + 1, its index k is that of J_z = j - k, and its trace is the probability of j.

    >>> singlet = Vectors(np.array([[0, 1, -1, 0j]]) / 2**0.5)
    >>> SpinBlocks.of(singlet)[0].probabilities().round(6).tolist()
    [[0.0, 1.0]]
    """

    description, key, is_mixed = "spin blocks", "blocks", True

    @classmethod
    def of(cls, states: States) -> "tuple[SpinBlocks, PullBack]":
        """The average of `states`. The pull-back takes Hermitian blocks.

        It takes time O(n 2^n) for a vector, and O(n 4^n) for a density matrix.
        """
        if isinstance(states, SpinBlocks):
            return states, unchanged
        if isinstance(states, Dicke):
            return _from_dicke(states)
        if states.n == 1:  # The one block is the density matrix.
            matrices, way_back = states.to(Densities)
            return cls(matrices.array.reshape(-1, 4)), lambda slope: way_back(
                slope.reshape(-1, 2, 2)
            )
        dense, way_back = states.to(Dense)
        averages = cls(_projected(dense))
        return averages, lambda gradient: way_back(projection_gradient(dense, gradient))

    @property
    def n(self) -> int:
        return self.qubit_count(self.array.shape)

    @staticmethod
    def qubit_count(shape: Sequence[int | None]) -> int:
        entries = (shape[1] or 0) if len(shape) == 2 else 0
        n = round((6 * entries) ** (1 / 3)) - 2
        if n < 1 or blocks.entry_count(n) != entries:
            raise ValueError(
                "Spin blocks must be [batch, (n + 1)(n + 2)(n + 3) / 6], as "
                f"tfq_ginv.datasets.to_blocks gives them, but are {list(shape)}."
            )
        return n

    @property
    def blocks(self) -> list[np.ndarray]:
        """For each spin, the largest first, [batch, 2j + 1, 2j + 1]."""
        return blocks.split(self.array, self.n)

    def probabilities(self) -> np.ndarray:
        """Of each total spin, the largest first."""
        traces = [np.trace(block, axis1=1, axis2=2).real for block in self.blocks]
        return np.stack(traces, axis=1)

    def check(self) -> None:
        arrays.require_unit(self.probabilities().sum(axis=1), "trace", self.array)
        for block in self.blocks:
            arrays.require_positive(block)

    def widened(self) -> tuple[Densities, PullBack]:
        n = self.n
        size = 3 * len(self) * self.array.itemsize << 2 * n
        require_memory(size, f"Leaving the spin blocks of {n} qubits")
        shares = [np.full(size**2, 1 / blocks.multiplicity(n, size)) for size in sizes(n)]
        scales = np.concatenate(shares).astype(self.array.real.dtype)
        matrices = _applied(self.array * scales, _identity(n, self.array.dtype), n)
        return Densities(matrices), lambda gradient: _projected(Densities(gradient)) * scales


def projection_gradient(states: Dense, gradient: np.ndarray) -> np.ndarray:
    """The pull-back of `SpinBlocks.of` alone, for a caller that needs no blocks."""
    if isinstance(states, Vectors):
        return _applied(2 * gradient, states.array, states.n)
    return _applied(gradient, _identity(states.n, states.array.dtype), states.n)


def _projected(states: Dense) -> np.ndarray:
    array, n = states.array, states.n
    if not len(states):
        return np.empty((0, blocks.entry_count(n)), array.dtype)
    require_memory(3 * array.nbytes, f"Finding the spin blocks of {len(states)} such states")
    kets = by_spin(array, n)
    bras = kets if isinstance(states, Vectors) else by_spin(_identity(n, array.dtype), n)
    reduced = [arrays.long_product(kets[size], arrays.dagger(bras[size])) for size in kets]
    return np.hstack([one.reshape(len(states), -1) for one in reduced])


def _applied(operators: np.ndarray, columns: np.ndarray, n: int) -> np.ndarray:
    """Operators, given by their blocks, times vectors or matrices. One matrix may serve all."""
    batch, rows, rest = len(operators), spin_rows(n), columns.shape[2:]
    coupled = np.empty((2**n, batch, *rest), columns.dtype)
    if batch:
        pairs = zip(by_spin(columns, n).items(), blocks.split(operators, n), strict=True)
        for (size, part), block in pairs:
            coupled[rows[size].ravel()] = (block @ part).reshape(batch, -1, *rest).swapaxes(0, 1)
        change_basis_in_place(coupled, reversed(range(n)))
    return np.ascontiguousarray(coupled.swapaxes(0, 1))


def _identity(n: int, dtype: np.dtype) -> np.ndarray:
    return np.eye(1 << n, dtype=dtype)[None]


def _from_dicke(states: Dicke) -> tuple[SpinBlocks, PullBack]:
    shape, kets = (len(states), blocks.entry_count(states.n)), states.array[:, :, None]
    require_memory(shape[0] * shape[1] * kets.itemsize, f"The spin blocks of {states.n} qubits")
    averages = SpinBlocks(np.zeros(shape, kets.dtype))
    averages.blocks[0][:] = kets * arrays.dagger(kets)
    return averages, lambda gradient: 2 * (averages.like(gradient).blocks[0] @ kets)[:, :, 0]
