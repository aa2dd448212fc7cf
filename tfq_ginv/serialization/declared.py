"""Checks stored fields against their declared types, before a constructor sees them.

Cirq and sympy evaluate text that stands in the place of an angle. So text is taken only where
`str` is declared, and only numbers and expressions are taken where a number is.
"""

import collections.abc
import functools
import inspect
import math
import numbers
import types
import typing
from collections.abc import Mapping
from typing import Any

import cirq
import numpy as np
import sympy
from numpy.typing import ArrayLike

from tfq_ginv import limits, values


class Numeric:
    """Declares a number, an expression or an array, or collections of them."""


_COLLECTIONS = (list, tuple, set, frozenset)
_NUMBERS = (numbers.Number, sympy.Basic, np.generic, np.ndarray)
# Constructors allocate in proportion to the product of these.
_SIZES = {
    *("n", "qubits", "num_qubits", "num_controls", "dimension", "copies", "num_copies"),
    *("ancillas", "depth", "steps", "restarts", "trainable", "units"),
    *("features", "channels", "hidden"),
}


def check_arguments(cls: type, arguments: Mapping[str, Any]) -> None:
    """Checks the arguments for one of our classes, or a user's, against its annotations."""
    hints = _hints(cls)
    for field, value in arguments.items():
        # What a user's class does not declare is its own affair.
        check_field(cls, field, value, hints.get(field, Any if values.is_ours(cls) else object))
    if values.is_ours(cls):
        check_sizes(cls, arguments)


def check_field(cls: type, field: str, value: object, hint: Any) -> None:
    is_plain_number = hint is Numeric and type(value) in (int, float)
    if not is_plain_number and not _fits(value, hint):
        raise ValueError(f"the {field} of {cls.__name__} cannot be {value!r:.80}")


def check_sizes(cls: type, arguments: Mapping[str, Any]) -> None:
    """Refuses the few bytes that would make a constructor exhaust the memory."""
    if _SIZES.isdisjoint(arguments):
        return
    sizes = {
        field: abs(value)
        for field, value in arguments.items()
        if field in _SIZES and isinstance(value, int | float | sympy.Number)
    }
    if math.prod(max(size, 1) for size in sizes.values()) > limits.STORED_SIZE:
        raise ValueError(f"the sizes {sizes} of {cls.__name__} are above {limits.STORED_SIZE:,}")


@functools.cache
def _hints(cls: type) -> dict[str, Any]:
    """The type of each argument that the class's constructor, or one of its bases', declares."""
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if "__init__" not in vars(base) or not (base is cls or values.is_ours(base)):
            continue
        for name, parameter in inspect.signature(vars(base)["__init__"]).parameters.items():
            hint = parameter.annotation
            if isinstance(parameter.default, str) and hint in (Any, object):
                hints[name] = object
            elif hint is parameter.empty or isinstance(hint, str) or not values.is_ours(base):
                hints[name] = _loose(hint, base)
            else:
                hints[name] = hint
    return hints


def _loose(hint: Any, owner: type) -> Any:
    """Nothing holds a user's annotations true, so only those that name a number count."""
    if hint in (int, float, complex):
        return hint
    return Any if values.is_ours(owner) else object


def _fits(value: object, hint: Any) -> bool:
    """`object` takes all. `Any`, and a class that is no number, take all that holds no text."""
    if hint is cirq.Condition:  # Cirq takes anything for one, and fails only when it is used.
        return isinstance(value, hint)
    if value is None or hint is object:
        return True
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, part) for part in _alternatives(hint))
    if isinstance(value, str):
        return hint is str or (origin is typing.Literal and value in parts)
    # Iterating over a resolver gives text.
    if isinstance(value, cirq.ParamResolver):
        return hint is cirq.ParamResolver
    if isinstance(value, dict):
        if not _declares(origin, collections.abc.Mapping):
            return _fits([*value.items()], hint if _is_numeric(hint) else Any)
        return all(_fits(key, parts[0]) and _fits(item, parts[1]) for key, item in value.items())
    if isinstance(value, _COLLECTIONS):
        if origin is tuple and ... not in parts:
            return len(value) == len(parts) and all(map(_fits, value, parts))
        if _declares(origin, collections.abc.Mapping):
            return False
        inner = parts[0] if _declares(origin, collections.abc.Iterable) else hint
        return all(_fits(item, inner) for item in value)
    return isinstance(value, _NUMBERS) or not (_is_numeric(hint) or hint in (str, type(None)))


@functools.cache
def _alternatives(union: Any) -> list[Any]:
    """NumPy's `ArrayLike` lists `str` too, which no array of ours is."""
    parts, array_like = set(typing.get_args(union)), set(typing.get_args(ArrayLike))
    return [*parts - array_like, Numeric] if array_like and array_like <= parts else [*parts]


def _declares(origin: object, kind: type) -> bool:
    return isinstance(origin, type) and origin is not np.ndarray and issubclass(origin, kind)


def _is_numeric(hint: Any) -> bool:
    is_class = isinstance(hint, type) and typing.get_origin(hint) is None
    return is_class and issubclass(hint, (Numeric, *_NUMBERS))
