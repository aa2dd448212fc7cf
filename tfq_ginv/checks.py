"""Checks of arguments that every package takes."""

from typing import Any

import numpy as np


def positive_integer(value: Any, name: str, or_zero: bool = False) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1 - or_zero:
        raise ValueError(f"{name} must be a positive integer{' or 0' * or_zero}, got {value!r}.")
    return int(value)
