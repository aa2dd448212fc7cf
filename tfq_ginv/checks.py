"""Checks of arguments that every package takes."""

import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any

import cirq
import numpy as np

from tfq_ginv import limits


def integer(value: object, name: str, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        special = {0: "a positive integer or 0", 1: "a positive integer"}
        expected = special.get(least, f"an integer of at least {least}")
        raise ValueError(f"{name} must be {expected}, got {value!r}.")
    return int(value)


def positive_integer(value: object, name: str, or_zero: bool = False) -> int:
    return integer(value, name, least=0 if or_zero else 1)


def optional_positive_integer(value: object, name: str) -> int | None:
    return None if value is None else positive_integer(value, name)


def positive_number(value: object, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number, but is {value!r}.")
    return float(value)


def non_negative(value: float, name: str) -> None:
    if not value >= 0:
        raise ValueError(f"{name} must be zero or positive, got {value!r}.")


def between(value: float, name: str, low: float, high: float) -> None:
    if not low < value < high:
        raise ValueError(f"{name} must lie strictly between {low} and {high}, got {value!r}.")


def one_of(value: object, name: str, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}.")


def finite(array: np.ndarray, name: str) -> None:
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers, not NaN or infinity.")


def finite_reals(array: np.ndarray, name: str) -> None:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold finite real numbers, but has dtype {array.dtype}.")
    finite(array, name)


def as_qubits(qubits: int | Iterable[cirq.Qid], name: str = "qubits") -> tuple[cirq.Qid, ...]:
    """Distinct Cirq qubits in the order given, or that many line qubits."""
    if isinstance(qubits, numbers.Number):
        count = positive_integer(qubits, f"The number of `{name}`")
        limits.require_at_most(count, limits.REGISTER_QUBITS, "qubits")
        return tuple(cirq.LineQubit.range(count))
    found = tuple(qubits) if isinstance(qubits, Iterable) else None
    if found is None or not all(isinstance(q, cirq.Qid) for q in found):
        raise TypeError(f"`{name}` must be a number or Cirq's qubits, but is {qubits!r}.")
    if not found or len(set(found)) < len(found) or any(q.dimension != 2 for q in found):
        raise ValueError(f"`{name}` must be one or more distinct qubits, but is {qubits!r}.")
    return found


def sorted_nodes(graph: Iterable[Any]) -> list[Any]:
    """A graph's nodes in the order of their qubits."""
    try:
        return sorted(graph)
    except TypeError as error:
        raise TypeError(
            f"A graph's nodes become qubits in sorted order, but these cannot be sorted: {error}. "
            "Relabel them, for instance with networkx.convert_node_labels_to_integers."
        ) from None
