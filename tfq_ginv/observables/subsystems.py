"""Subsets of qubits, and whether a state is pure: the checks that observables share."""

import operator
from collections.abc import Iterable, Sequence

from tfq_ginv.states import Densities, SpinBlocks, States, arrays
from tfq_ginv.states.base import IS_CHECKED

Subset = tuple[int, ...]

_PURITY_TOLERANCE = 1e-4


def require_pure(states: States) -> None:
    """Raises if a density matrix among `states` is mixed."""
    if isinstance(states, Densities) and IS_CHECKED.get():
        for index, purity in enumerate(arrays.inner(states.array, states.array)[:, 0].tolist()):
            check_purity(purity, f"state {index} of the batch")
    elif isinstance(states, SpinBlocks):
        raise not_pure("spin blocks hold an average over all orders of the qubits, which is mixed")


def check_purity(purity: float, state: str) -> None:
    if purity < 1 - _PURITY_TOLERANCE:
        raise not_pure(f"{state} is mixed, with purity {purity:.4g}")


def not_pure(reason: str) -> ValueError:
    return ValueError(
        f"The readout measures entanglement only in pure states, but {reason}. Pass "
        "allow_mixed=True for the operator's expectation, which then counts classical noise too."
    )


def as_subset(subset: Iterable[int] | int | None) -> Subset | None:
    """A user's choice of qubit indices as a sorted tuple. None stands for all qubits."""
    if subset is None:
        return None
    try:
        indices = sorted(map(operator.index, subset if isinstance(subset, Iterable) else [subset]))
    except TypeError:
        raise TypeError(f"subset must hold integer qubit indices, got {subset!r}.") from None
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(f"subset must name at least one qubit and none twice, got {indices}.")
    if indices[0] < 0:
        raise ValueError(f"subset {indices} is out of range: qubit indices start at 0.")
    return tuple(indices)


def resolve(subset: Subset | None, n: int) -> Subset:
    """The indices that `subset` stands for in a state of `n` qubits."""
    if subset is None:
        return tuple(range(n))
    if subset[-1] >= n:
        raise ValueError(
            f"subset {list(subset)} is out of range: a state of {n} qubits has indices "
            f"0 to {n - 1}."
        )
    return subset


def complement(subset: Sequence[int], n: int) -> Subset:
    return tuple(j for j in range(n) if j not in subset)
