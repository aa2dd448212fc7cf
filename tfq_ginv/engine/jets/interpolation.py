"""Jets of a polynomial from its values and first gradient alone.

Along each direction the function is evaluated at Chebyshev's nodes, which determine it, and the
interpolant is differentiated. The nodes are far apart, so nothing is lost to cancellation.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfq_ginv.engine.jets.parts import NoDerivativeError, scaled, subsets
from tfq_ginv.paulis import bits
from tfq_ginv.states.base import unchecked

Arrays = Sequence[np.ndarray]

_TOLERANCE = 1e-7


class Function(NamedTuple):
    """A function of some arrays that have a row for each sample.

    Attributes:
        gradient: From the arguments and the upstream gradient, that for each argument.
        degree: The most that it has, as a polynomial in the real and imaginary parts.
        name: What an error calls it.
    """

    value: Callable[[Arrays], np.ndarray]
    gradient: Callable[[Arrays, np.ndarray], Arrays]
    degree: int
    name: str


class Interpolation:
    """`function` on the jets `arguments`, at nodes that lie within `steps`: see `steps_for`."""

    def __init__(self, function: Function, arguments: Arrays, steps: np.ndarray) -> None:
        self._function, self._steps = function, steps
        self._arguments = [scaled(steps, jet) for jet in arguments]
        half = max(1, math.ceil(function.degree / 2))
        positive = np.sin(np.pi * np.arange(1, half + 1) / (2 * half + 1))
        self._nodes = np.r_[positive, -positive, 0.0]
        self._inverse = np.linalg.inv(np.vander(self._nodes, increasing=True))

    def parts(self) -> np.ndarray:
        with unchecked():
            centre = self._function.value(self._at(0, ())[0])
            parts = np.zeros((len(self._steps), *centre.shape), centre.dtype)
            parts[0] = centre
            for part in range(1, len(parts)):
                line = []
                for weight, point, _ in self._grid(part):
                    values = self._function.value(point)
                    parts[part] += weight * values
                    line += [values] * (part.bit_count() == 1)
                if line:
                    self._check(part, [*line, centre])
        return scaled(1 / self._steps, parts)

    def pull_back(self, upstream: np.ndarray) -> list[np.ndarray]:
        """The gradient for each part of each argument, from that for each part of the result."""
        totals = [np.zeros_like(jet) for jet in self._arguments]
        with unchecked():
            for part, seed in enumerate(scaled(1 / self._steps, upstream)):
                for weight, point, factors in self._grid(part) if seed.any() else ():
                    slopes = self._function.gradient(point, seed)
                    for total, slope in zip(totals, slopes, strict=True):
                        for source, factor in factors.items():
                            total[source] += weight * factor * slope
        return [scaled(self._steps, total) for total in totals]

    def _grid(self, part: int) -> Iterator[tuple[float, Arrays, dict[int, float]]]:
        """Each node's weight in `part`, with what `_at` gives for it. The centre's weight is 0."""
        rule = zip(self._inverse[1, :-1].tolist(), self._nodes.tolist(), strict=False)
        for chosen in itertools.product(rule, repeat=part.bit_count()):
            weight = math.prod(weight for weight, _ in chosen)
            yield weight, *self._at(part, [node for _, node in chosen])

    def _at(self, part: int, nodes: Sequence[float]) -> tuple[Arrays, dict[int, float]]:
        """The arguments with numbers in place of the e's of `part`, and each part's factor."""
        number = dict(zip(bits(part), nodes, strict=True))
        factors = {one: math.prod(number[bit] for bit in bits(one)) for one in subsets(part)}
        point = [sum(factor * jet[k] for k, factor in factors.items()) for jet in self._arguments]
        return point, factors  # type: ignore[return-value]

    def _check(self, part: int, line: Arrays) -> None:
        """One more node shows whether the function is the polynomial that it was taken for."""
        found = self._function.value(self._at(part, [1.0])[0])
        expected = np.tensordot(self._inverse.sum(axis=0), line, 1)
        size = max(1.0, *(abs(one).max(initial=0) for one in line))
        if not abs(found - expected).max(initial=0) <= _TOLERANCE * size:
            raise NoDerivativeError(
                f"{self._function.name} has no higher derivatives: its values are sampled, or are "
                f"no polynomial of degree {self._function.degree} in its input."
            )
