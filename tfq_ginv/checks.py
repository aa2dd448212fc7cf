"""Checks of arguments that every package takes."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def positive_integer(value: Any, name: str, or_zero: bool = False) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1 - or_zero:
        raise ValueError(f"{name} must be a positive integer{' or 0' * or_zero}, got {value!r}.")
    return int(value)


def sorted_nodes(graph: Iterable[Any]) -> list[Any]:
    """A graph's nodes in the order of their qubits."""
    try:
        return sorted(graph)
    except TypeError as error:
        raise TypeError(
            f"A graph's nodes become qubits in sorted order, but these cannot be sorted: {error}. "
            "Relabel them, for instance with networkx.convert_node_labels_to_integers."
        ) from None
