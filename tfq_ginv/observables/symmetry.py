"""Whether a group maps the values of some observables to combinations of each other."""

from collections.abc import Sequence

import numpy as np

from tfq_ginv.groups import Element, Group
from tfq_ginv.observables.base import Observable

_PURE_QUBITS, _MIXED_QUBITS = 20, 10
_MOST_AMPLITUDES = 2**22


def keeps_values(observables: Sequence[Observable], group: Group, *, mixed: bool) -> bool:
    """Tries random states, pure or `mixed`. On many qubits it compares which qubits are read."""
    if group.n > _PURE_QUBITS:
        return _keeps_subsets(observables, group)
    flows = Element.chain(group.n, group.generators[len(group.unitaries) :], "")
    elements = [*group.unitaries, flows] if group.lie_terms else group.unitaries
    mixed = mixed and group.n <= _MIXED_QUBITS and not any(o.needs_pure_states for o in observables)

    def values(states: np.ndarray) -> np.ndarray:
        return np.hstack([observable.value(states) for observable in observables])

    def agree(first: np.ndarray, second: np.ndarray) -> bool:
        return np.allclose(first, second, rtol=1e-7, atol=1e-12)

    states = _random_states(2, group.n, mixed=mixed)
    before = np.sort(values(states))
    if all(agree(np.sort(values(element.act(states))), before) for element in elements):
        return True  # The values stay, or change places.
    count = before.shape[1] + 3
    if count * states[0].size > _MOST_AMPLITUDES:
        return False
    states = _random_states(count, group.n, mixed=mixed)
    span = np.c_[values(states), np.ones(count)]
    after = np.hstack([values(element.act(states)) for element in elements])
    return agree(span @ np.linalg.lstsq(span, after, rcond=1e-10)[0], after)


def _random_states(count: int, n: int, *, mixed: bool) -> np.ndarray:
    # Amplitudes of very different sizes, since Haar-random states all look alike on few qubits.
    shape, rng = (count, 2**n, 2 if mixed else 1), np.random.default_rng(0)
    kets = rng.lognormal(sigma=n / 8, size=shape) * np.exp(2j * np.pi * rng.random(shape))
    kets /= np.linalg.norm(kets, axis=(1, 2), keepdims=True)
    return kets @ kets.conj().swapaxes(1, 2) if mixed else kets[:, :, 0]


def _keeps_subsets(observables: Sequence[Observable], group: Group) -> bool:
    parts = [part for one in observables for part in one.local_parts(group.n) or ()]
    subsets = {frozenset(part.subset) for part in parts}
    moves = [element.permutation for element in group.unitaries if element.permutation]
    return all({move[j] for j in subset} in subsets for move in moves for subset in subsets)
