"""Which errors of a device to mitigate."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

MitigationLike: TypeAlias = str | Iterable[str] | None

# The parabola through 1, 2 and 3 times the noise, taken at zero. Twice is the mean of folding the
# even layers and the odd ones. Larger multiples let a coherent error grow past what it can follow.
_RICHARDSON = {0b00: 3.0, 0b01: -1.5, 0b10: -1.5, 0b11: 1.0}


class Mitigation(NamedTuple):
    """Whether each method is on."""

    readout: bool = False
    symmetry: bool = False
    extrapolation: bool = False

    @classmethod
    def of(cls, given: MitigationLike) -> "Mitigation":
        """From one name or several.

        >>> Mitigation.of(["symmetry", "readout"]).names
        ('readout', 'symmetry')
        """
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        names = [] if given is None else [given] if is_one else [*given]
        if not all(isinstance(name, str) and name in cls._fields for name in names):
            raise ValueError(f"`mitigation` must be any of {[*cls._fields]}, but is {given!r}.")
        return cls(*(name in names for name in cls._fields))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, is_on in zip(self._fields, self, strict=True) if is_on)

    @property
    def folds(self) -> dict[int, float]:
        """Which layers to fold, and the weight of that circuit. Its shots are in proportion."""
        return _RICHARDSON if self.extrapolation else {0: 1.0}
